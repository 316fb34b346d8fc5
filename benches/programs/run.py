"""Runs unmodified programs as they are and under `cogemm run`, compares their energies, and prints their times."""

import argparse
import os
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
LAUNCH = HERE.parents[1] / "scripts" / "launch"
LOG = "output.txt"
TOLERANCE = 1e-10


@dataclass(frozen=True)
class Program:
    ranks: int
    command: list[str]
    # Finds the energy in the file `report`. The last match counts.
    energy: str
    report: str = LOG


def cp2k(name: str) -> Program:
    command = shlex.split(os.environ.get("CP2K") or "cp2k.psmp")
    return Program(2, [*command, "-i", str(HERE / name)], r"ENERGY\| Total FORCE_EVAL .* (\S+)$")


PROGRAMS = {
    "cp2k": cp2k("cp2k.inp"),
    "cp2k-rpa": cp2k("cp2k-rpa.inp"),
    # Its standard output has too few digits.
    "espresso": Program(4, ["pw.x", "-ndiag", "4", "-i", str(HERE / "espresso.in")], "<etot>(.*)</etot>", "pwscf.xml"),
    "gpaw": Program(2, ["gpaw", "python", str(HERE / "gpaw_silicon.py")], r"^final energy (\S+)"),
}


@dataclass
class Routine:
    """Calls and seconds are means over the ranks."""

    calls: float = 0
    seconds: float = 0
    is_cogemms: bool = False


@dataclass
class Run:
    energy: float
    seconds: float
    routines: dict[str, Routine]


def read_stopwatches(folder: Path, ranks: int) -> dict[str, Routine]:
    routines: dict[str, Routine] = defaultdict(Routine)
    for file in folder.iterdir():
        for name, calls, nanoseconds, library in re.findall(r"(?m)^(\S+) ([1-9]\d*) (\d+) (.*)", file.read_text()):
            routine = routines[name]
            routine.calls += int(calls) / ranks
            routine.seconds += int(nanoseconds) * 1e-9 / ranks
            routine.is_cogemms = library.startswith("libcogemm")
    return routines


def run(program: Program, wrapper: list[str], stopwatch: Path, folder: Path) -> Run:
    shutil.rmtree(folder, ignore_errors=True)
    times = folder.resolve() / "times"
    times.mkdir(parents=True)
    # `cogemm run` puts its libraries first, so the stopwatch is added after it has run.
    script = 'times=$1; shift; _COGEMM_STOPWATCH=$times LD_PRELOAD=$0:$LD_PRELOAD exec "$@"'
    timed = ["sh", "-c", script, str(stopwatch), str(times), *program.command]
    environment = {"LAUNCH_SECONDS": "900", **os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    log = folder / LOG
    start = time.perf_counter()
    with log.open("w") as output:
        command = [str(LAUNCH), str(program.ranks), *wrapper, *timed]
        status = subprocess.call(command, cwd=folder, env=environment, stdout=output, stderr=output)
    seconds = time.perf_counter() - start
    report = folder / program.report
    energies = re.findall(program.energy, report.read_text(errors="replace") if report.exists() else "", re.MULTILINE)
    if status != 0 or not energies:
        sys.exit(f"{program.command[0]} {f'ended with status {status}' if status else 'gave no energy'}; see {log}")
    return Run(float(energies[-1]), seconds, read_stopwatches(times, program.ranks))


def table(before: list[Run], after: list[Run]) -> str:
    """Medians over the runs. The routines are those that cogemm served."""

    def row(label: str, calls: str, times: list[list[float]]) -> str:
        old, new = map(statistics.median, times)
        return f"| {label} | {calls} | {old:.2f} | {new:.2f} | {f'{new / old:.2f}' if old else ''} |"

    def spent(names: list[str]) -> list[list[float]]:
        return [[sum(one.routines[name].seconds for name in names) for one in runs] for runs in (before, after)]

    taken = [name for name, routine in after[0].routines.items() if routine.is_cogemms]
    taken.sort(key=lambda name: -before[0].routines[name].seconds)
    lines = ["| | calls | plain, s | with cogemm, s | ratio |", "|---|---|---|---|---|"]
    lines.append(row("whole program", "", [[one.seconds for one in runs] for runs in (before, after)]))
    lines.append(row("all replaced routines", "", spent(taken)))
    lines += [row(f"`{name}`", f"{after[0].routines[name].calls:.0f}", spent([name])) for name in taken]
    return "\n".join(lines)


def faults(before: list[Run], after: list[Run]) -> list[str]:
    reference = before[0].energy
    # Written so that NaN fails.
    wrong = [one.energy for one in after if not abs(one.energy - reference) <= TOLERANCE * abs(reference)]
    found = [f"the energy is {energy!r} with cogemm, but {reference!r} without" for energy in wrong]
    if not any(routine.is_cogemms for routine in after[0].routines.values()):
        found.append("cogemm served no call")
    if any(routine.is_cogemms for routine in before[0].routines.values()):
        found.append("cogemm served the plain run too")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+", choices=PROGRAMS)
    parser.add_argument("--cogemm", type=Path, required=True, help="the command")
    parser.add_argument("--flags", default="--all", help="of cogemm run")
    parser.add_argument("--stopwatch", type=Path, required=True, help="libcogemm-stopwatch.so")
    parser.add_argument("--folder", type=Path, required=True, help="where the programs run, and leave their output")
    parser.add_argument("--repeat", type=int, default=1, help="how often each side runs; the two take turns")
    args = parser.parse_args()
    if args.repeat < 1:
        parser.error("--repeat must be at least 1")
    wrapper = [str(args.cogemm.resolve()), "run", *shlex.split(args.flags), "--"]

    failures = []
    for name in args.programs:
        program, stopwatch = PROGRAMS[name], args.stopwatch.resolve()
        before, after = [], []
        for _ in range(args.repeat):
            before.append(run(program, [], stopwatch, args.folder / name / "plain"))
            after.append(run(program, wrapper, stopwatch, args.folder / name / "cogemm"))
        difference = max(abs(one.energy / before[0].energy - 1) for one in after)
        print(f"\n{name} on {program.ranks} ranks: energy {before[0].energy!r}, relative difference {difference:.1e}\n")
        print(table(before, after), flush=True)
        failures += [f"{name}: {fault}" for fault in faults(before, after)]
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
