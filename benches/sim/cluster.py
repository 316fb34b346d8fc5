"""A cluster as the simulator sees it, and the replay of a list of actions on it."""

import hashlib
import math
import subprocess
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

# Links carry exactly their rate: no fitted factors, no TCP window, and no acknowledgements that flow back.
SETTINGS = ["network/model:CM02", "network/crosstraffic:0", "network/TCP-gamma:0"]
# Events within 1 µs count as simultaneous, which spares many rounds of sharing links.
SETTINGS += ["surf/precision:1e-6"]
# A ring for staging has this many bytes for every four threads, as in src/system/backend/cuda/reserve.rs.
RING_BYTES = 8 << 20


@dataclass(frozen=True)
class Cluster:
    """Nodes that each have one full-duplex link to a switch that never blocks. Rates are per second."""

    nodes: int
    ranks_per_node: int
    threads: int
    flops: float
    """Of all the cores of a rank."""
    copy_rate: float
    """Bytes that they pack, add or stage together."""
    message_rate: float
    """Bytes that one of them takes from a rank of its own node."""
    link_rate: float
    """Bytes each way."""
    latency: float
    """Seconds from one node to another."""
    gpus_per_node: int = 0
    gpu_flops: float = 0
    """Of a whole card, like the next two."""
    gpu_link_rate: float = 0
    """Bytes each way."""
    gpu_memory_rate: float = 1.5e12
    """Bytes that it reads and writes when it clears or mirrors a tile. The planner has no such rate."""

    @staticmethod
    def assumed_by(plan: dict[str, Any], threads: int, latency: float) -> "Cluster":
        """The cluster that a report of `cogemm plan` was made for, at the planner's own rates."""
        rate, sharers = {name: it["value"] for name, it in plan["rates"].items()}, plan["ranks_per_gpu"] or 0
        return Cluster(
            nodes=plan["nodes"],
            ranks_per_node=plan["ranks"] // plan["nodes"],
            threads=threads,
            flops=rate["core"] * threads,
            copy_rate=rate["copy"] * math.sqrt(threads),
            message_rate=rate["message"],
            link_rate=plan["network_bytes_per_second"],
            latency=latency,
            gpus_per_node=plan["gpus_per_node"] or 0,
            gpu_flops=rate["gpu_double"] * sharers,
            gpu_link_rate=rate["gpu_link"] * sharers,
        )

    def peak(self) -> float:
        """The operations of all its cards in a second, or else of all its cores."""
        return self.nodes * (self.gpus_per_node * self.gpu_flops or self.ranks_per_node * self.flops)

    def replay(
        self, lines: Iterable[str], terms: int, folder: Path, remember: bool = False, leeway: float = 1e-12
    ) -> float:
        """The simulated seconds until the last rank has finished. The list must do `terms` multiply-adds,
        but for a share of `leeway`.

        With `remember`, the result is stored in `folder`, and used again for the same simulator, cluster and list.
        """
        values = asdict(self) | {"ring_bytes": RING_BYTES * math.ceil(self.threads / 4)}
        arguments = [*(f"--cfg={it}" for it in SETTINGS), "--log=root.thresh:warning"]
        arguments += [f"{name}={float(value)}" for name, value in values.items()]
        program, text = folder / "replay", "".join(lines)
        stored = folder / "results" / hashlib.sha256(program.read_bytes() + f"{arguments}{text}".encode()).hexdigest()
        result = stored.read_text() if remember and stored.exists() else ""
        if not result:
            done = subprocess.run([program, *arguments], input=text, capture_output=True, text=True, check=False)
            if done.returncode:
                raise RuntimeError(f"the replay failed: {done.stderr[-2000:].strip()}")
            result = done.stdout
            if remember:
                stored.parent.mkdir(exist_ok=True)
                stored.write_text(result)
        seconds, done_terms = map(float, result.split())
        if not math.isclose(done_terms, terms, rel_tol=leeway):
            raise ValueError(f"the list has {done_terms:.0f} multiply-adds, but its product needs {terms}")
        return seconds
