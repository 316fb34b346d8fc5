"""A cluster as SimGrid sees it, and the replay of schedules on it."""

import math
import re
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from schedules import Action, Product

# Links carry exactly their rate: no fitted factors, no TCP window, and no acknowledgements that flow back.
SETTINGS = ["network/model:CM02", "network/crosstraffic:0", "network/TCP-gamma:0"]
# Events within 10 µs count as simultaneous. That changes a result by under 1%, and spares many rounds of sharing links.
SETTINGS += ["surf/precision:1e-5"]
# A simulated core does this much work in a second, so work is given in nanoseconds.
SPEED = 1e9


@dataclass(frozen=True)
class Cluster:
    """Nodes that each have one full-duplex link to a switch that never blocks."""

    ranks_per_node: int
    flops: float
    """Of one rank, in a second."""
    copy_rate: float
    """Bytes that a rank packs in a second, or takes from a rank of its own node."""
    link_rate: float
    """Bytes in a second, each way."""
    latency: float
    """Seconds from one node to another."""

    def options(self, nodes: int) -> list[str]:
        """What `cogemm plan` is told about this many nodes."""
        ranks, each = str(nodes * self.ranks_per_node), str(self.ranks_per_node)
        return ["--ranks", ranks, "--ranks-per-node", each, "--network", f"{self.link_rate / 1e6}MB"]

    def platform(self, nodes: int) -> str:
        return f"""<?xml version='1.0'?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
  <cluster id="cluster" prefix="node" suffix="" radical="0-{nodes - 1}" speed="{SPEED}f" core="{self.ranks_per_node}"
    bw="{self.link_rate}Bps" lat="{self.latency / 2}s" sharing_policy="SPLITDUPLEX"
    loopback_bw="1000TBps" loopback_lat="0s"/>
</platform>
"""

    def trace(self, product: Product, actions: Iterable[Action]) -> Iterator[str]:
        """SimGrid's lines for `actions`. It waits for single messages, so each gets a tag of its own."""
        seen: Counter[tuple[str, int, int, int]] = Counter()
        waits: defaultdict[tuple[int, int], list[str]] = defaultdict(list)
        terms = 0
        for rank, verb, numbers in actions:
            if verb in ("send", "receive"):
                peer, tag, group, size = numbers
                seen[verb, rank, peer, tag] += 1
                tag += 256 * seen[verb, rank, peer, tag]
                call, source, target = ("isend", rank, peer) if verb == "send" else ("irecv", peer, rank)
                yield f"{rank} {call} {peer} {tag} {size}\n"
                waits[rank, group].append(f"{rank} wait {source} {target} {tag}\n")
                # Within a node no network card moves the data, so the receiver does.
                if verb == "receive" and rank // self.ranks_per_node == peer // self.ranks_per_node:
                    waits[rank, group].append(work(rank, size / self.copy_rate))
            elif verb == "wait":
                yield from waits.pop((rank, numbers[0]), [])
            elif verb == "copy":
                yield work(rank, numbers[0] / self.copy_rate)
            elif verb == "multiply":
                terms += math.prod(numbers)
                yield work(rank, 2 * math.prod(numbers) / self.flops)
            else:
                raise ValueError(f"rank {rank} has an unknown action, {verb}")
        if waits:
            raise ValueError(f"nothing waits for these ranks' groups: {list(waits)[:4]}")
        if terms != product.terms():
            raise ValueError(f"the schedule has {terms} multiplications, but {product} needs {product.terms()}")

    def replay(self, nodes: int, product: Product, actions: Iterable[Action], folder: Path) -> float:
        """The simulated seconds until the last rank has finished."""
        ranks = range(nodes * self.ranks_per_node)
        (folder / "platform.xml").write_text(self.platform(nodes))
        (folder / "hosts").write_text("".join(f"node{rank // self.ranks_per_node}\n" for rank in ranks))
        with (folder / "trace").open("w") as trace:
            trace.writelines(f"{rank} init\n" for rank in ranks)
            trace.writelines(self.trace(product, actions))
            trace.writelines(f"{rank} finalize\n" for rank in ranks)
        (folder / "traces").write_text("trace\n")
        command = ["smpirun", "-np", str(len(ranks)), "-platform", "platform.xml", "-hostfile", "hosts"]
        command += ["-replay", "traces", *(f"--cfg={setting}" for setting in SETTINGS)]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        found = re.search(r"Simulation time (\S+)", done.stderr)
        if done.returncode or not found:
            raise RuntimeError(f"SimGrid did not finish the replay:\n{done.stderr[-2000:]}")
        return float(found[1])


def work(rank: int, seconds: float) -> str:
    return f"{rank} compute {seconds * SPEED:.0f}\n"
