#!/usr/bin/env python3
"""Races cogemm, ScaLAPACK and other libraries, and prints Markdown tables. `make bench` runs this.

Each case is one MPI job, in which the libraries take turns on the same matrices. A figure is the median of a
library's turns. Results are checked: products and copies exactly, solvers by their residual. The exit status is 1 if
cogemm or ScaLAPACK gave a wrong answer or none.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import results
from groups import Case, Figure, Group, all_groups
from results import BASELINE, LIMIT, OURS, WIDE, Row, Table, Timing

TEST_HOSTS = Path(__file__).absolute().parent.parent / "scripts/test-hosts"
SECONDS_PER_CASE = 300

# Open MPI and MPICH each ignore the other's variables.
ANYWHERE = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
}
UNPINNED = {"OMPI_MCA_hwloc_base_binding_policy": "none"}
OVER_LOOPBACK = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "tcp,self",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "MPIR_CVAR_NOLOCAL": "1",
    "UCX_TLS": "tcp,self",
    "UCX_NET_DEVICES": "lo",
    "COGEMM_SHARED_MEMORY": "off",
}
# Slow motion has a price only for the BLAS's dgemm, and puts a blocked rank to sleep where Open MPI yields.
IN_SLOW_MOTION = {"COGEMM_KERNEL": "blas", "COGEMM_DEVICE": "cpu", "OMPI_MCA_mpi_yield_when_idle": "1"}


@dataclass(frozen=True)
class Setup:
    program: Path
    mpirun: list[str]
    libraries: dict[str, str]
    rate: str
    host_rate: str
    overrides: list[str]


def on_slow_link(rate: str) -> list[str]:
    """A prefix that runs a command in a network of its own, whose loopback carries `rate` in all."""
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    script = 'ip link set lo up && tc qdisc add dev lo root tbf rate "$0" burst 512k latency 100ms && exec "$@"'
    return ["unshare", "--net", *as_root, "sh", "-c", script, rate]


def launcher(setup: Setup, group: Group) -> list[str]:
    if group.hosts > 1:
        shape = [str(group.hosts), str(group.ranks // group.hosts), setup.host_rate]
        return ["env", f"MPIEXEC={setup.mpirun[0]}", str(TEST_HOSTS), *shape]
    return [*(on_slow_link(setup.rate) if group.slow_link else []), *setup.mpirun, "-n", str(group.ranks)]


def obstacle(setup: Setup, group: Group) -> str | None:
    """Why this machine cannot give the group its network."""
    if not group.slow_link and group.hosts == 1:
        return None
    trial = launcher(setup, replace(group, ranks=group.hosts)) if group.hosts > 1 else on_slow_link(setup.rate)
    works, output = launch([*trial, "true"], {})
    return None if works else f"it needs unshare, ip and tc to work: {output.strip()}"


def launch(command: list[str], env: dict[str, str]) -> tuple[bool, str]:
    try:
        job = subprocess.Popen(
            command,
            env=os.environ | env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    except OSError as error:
        return False, str(error)
    try:
        output = job.communicate(timeout=SECONDS_PER_CASE)[0]
    except subprocess.TimeoutExpired:
        job.terminate()  # unlike a kill, this lets mpirun end its ranks
        return False, job.communicate()[0] + f"\nno answer within {SECONDS_PER_CASE} s"
    return job.returncode == 0, output


def timings_in(output: str) -> dict[str, Timing]:
    """Of the ways to run the limit, the fastest counts."""
    timings: dict[str, Timing] = {}
    for name, status, seconds, samples, mib, work, *rest in re.findall(r"^result" + r" (\S+)" * 8, output, re.M):
        host_mb, residual = (None if float(text) < 0 else float(text) for text in rest)
        if name not in timings or float(seconds) < timings[name].seconds:
            timings[name] = Timing(status, float(seconds), int(samples), float(mib), float(work), host_mb, residual)
    return timings


def run_case(setup: Setup, group: Group, case: Case) -> Row:
    """A library that crashes or hangs in its first call is marked as failed, and the others race without it."""
    wanted = {OURS: True, BASELINE: True, WIDE: group.with_wide}
    # A peer may bring a BLAS of its own, which slow motion would not charge.
    with_peers = group.with_peers and not group.slow_motion
    names = [name for name in setup.libraries if wanted.get(name, with_peers)]
    env = ANYWHERE | dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "COGEMM_THREADS"), str(group.threads))
    env |= (UNPINNED if group.threads > 1 else {}) | (OVER_LOOPBACK if group.slow_link else {}) | case.env
    program = [str(setup.program)]
    if group.slow_motion:
        env |= IN_SLOW_MOTION
        program = ["env", f"LD_PRELOAD={setup.program.with_name('libslow.so')}", *program, "slow=1"]
    command = [*launcher(setup, group), *program, *case.arguments.split(), *setup.overrides]
    command += [f"limit={int('share' in group.figure)}", *(["link=uplink"] if group.hosts > 1 else [])]

    timings: dict[str, Timing] = {}
    while running := [name for name in names if name not in timings]:
        ended_well, output = launch([*command, "--", *(setup.libraries[name] for name in running)], env)
        timings |= timings_in(output)
        if ended_well:
            break
        print(f"{case.label}: the job failed; its output ends:\n{output[-1500:]}", file=sys.stderr)
        if "\nresult " in output:
            break
        last = re.findall(r"^(?:start (\S+)|timing)$", output, re.M)[-1:]
        timings |= dict.fromkeys(last if last and last[0] in running else running, Timing("failed"))
    order = [LIMIT, *names]
    return Row(case.label, case.arguments, {name: timings[name] for name in order if name in timings})


def run_group(setup: Setup, group: Group) -> Table:
    rows = []
    for number, case in enumerate(group.cases, 1):
        if sys.stderr.isatty():
            print(f"{group.name} {number}/{len(group.cases)}: {case.label}", file=sys.stderr)
        rows.append(run_case(setup, group, case))
    setting = f"Ranks: {group.ranks}. Threads a rank: {group.threads}"
    if group.slow_link:
        setting += f". TCP over a loopback held to {setup.rate}/s in all"
    if group.hosts > 1:
        setting += f". Hosts: {group.hosts}. Each one's link: {setup.host_rate}"
    if group.slow_motion:
        setting += ". In slow motion"
    return Table(group.name, group.title, setting, group.figure, group.with_memory, rows)


def library_files(text: str) -> str:
    paths = [Path(part).absolute() for part in text.split(":")]
    for path in paths:
        if not path.is_file():
            raise argparse.ArgumentTypeError(f"there is no file {path}")
    return ":".join(map(str, paths))


def peer(text: str) -> tuple[str, str]:
    name, _, files = text.partition("=")
    if not re.fullmatch(r"[\w.+-]+", name) or not files or name in (OURS, BASELINE, WIDE, LIMIT):
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=FILE[:FILE] with a name of its own")
    return name, library_files(files)


def parse_arguments() -> argparse.Namespace:
    names = [group.name for group in all_groups(2)]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"{', '.join(names)}; all by default")
    parser.add_argument("--program", type=Path, required=True, help="the race program, with libslow.so beside it")
    parser.add_argument("--cogemm", type=library_files, required=True, metavar="FILE[:FILE]", help="the drop-ins")
    parser.add_argument(
        "--peer",
        type=peer,
        action="append",
        default=[],
        metavar="NAME=FILE[:FILE]",
        help="another library; one in many files, like MKL, is given as an empty shared library linked to them all",
    )
    parser.add_argument("--case", action="append", default=[], help="a case of your own: 'm=900 k=50 grid=1x2'")
    parser.add_argument("--set", default="", help="arguments added to every case: 'rounds=7 seconds=5'")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rate", default="2gbit", help="of the slow link, as tc writes it")
    parser.add_argument("--hosts", type=int, default=1, help="pretend hosts among which your own cases' ranks lie")
    parser.add_argument("--host-rate", default="200mbit", help="of each pretend host's link, or 'unlimited'")
    parser.add_argument("--slow-motion", action="store_true", help="give each rank of your own cases a slow core")
    parser.add_argument("--mpirun", default="mpirun")
    parser.add_argument("--results", type=Path, help="a JSON file for publish.py and plot.py; it keeps other groups")
    args = parser.parse_args()
    if unknown := [name for name in args.groups if name not in names]:
        parser.error(f"there is no group {unknown[0]}; choose from {', '.join(names)}")
    if args.ranks < 1:
        parser.error("--ranks must be at least 1")
    if args.hosts < 1 or args.ranks % args.hosts:
        parser.error("--hosts must divide --ranks")
    return args


def main() -> int:
    args = parse_arguments()
    libraries = {OURS: f"{OURS}={args.cogemm}", BASELINE: BASELINE, WIDE: WIDE}
    libraries |= {name: f"{name}={files}" for name, files in args.peer}
    mpirun = shlex.split(args.mpirun)
    setup = Setup(args.program.absolute(), mpirun, libraries, args.rate, args.host_rate, args.set.split())
    chosen = [group for group in all_groups(args.ranks) if group.name in args.groups or not (args.groups or args.case)]
    if args.case:
        figure: Figure = "residual" if all("condition=" in case for case in args.case) else "time"
        cases = [Case(case, case) for case in args.case]
        own = Group("own", "Your cases", figure, cases, args.ranks, hosts=args.hosts)
        chosen.append(replace(own, figure="share", slow_motion=True) if args.slow_motion else own)

    kept = {table.name: table for table in results.load(args.results)} if args.results and args.results.exists() else {}
    all_right = True
    for group in chosen:
        if why := obstacle(setup, group):
            print(f"skipping {group.name}: {why}", file=sys.stderr)
            all_right &= group.name not in [*args.groups, "own"]
            continue
        table = kept[group.name] = run_group(setup, group)
        print(results.markdown(table), flush=True)
        if args.results:
            results.save(args.results, list(kept.values()))
        all_right &= all(row.ratio(OURS, BASELINE) for row in table.rows)
        all_right &= all(row.ratio(OURS, WIDE) for row in table.rows if WIDE in row.timings)
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
