"""The benchmark's cases, in groups that each give one table.

A case is a label and the arguments of the race program:

    kind     gemm (the default), lu, inverse, gemr2d, tran or geadd
    m n k    sizes; n and k default to m
    type     s, d (the default), c or z; gemm only
    op       two of N, T and C; one for geadd
    beta     0 by default
    block    block size of all matrices; ablock, bblock and cblock set one each
    grid     ROWSxCOLS; cgrid is the grid of gemr2d's result
    fresh    1 gives every call sizes and offsets of its own
    rounds   fewest samples of each library; one that takes seconds and is ten times behind gives only one
    seconds  further samples are taken until this much time has passed
    pause    seconds of rest before each sample
"""

import math
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Case:
    label: str
    arguments: str
    env: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Group:
    name: str
    title: str
    figure: Literal["mean share", "share", "time"]
    cases: list[Case]
    ranks: int
    threads: int = 1
    slow_link: bool = False
    with_peers: bool = True
    with_memory: bool = False


def all_groups(ranks: int) -> list[Group]:
    """The sizes suit a few cores: a large case takes each library well under a second on two."""
    rows = max(r for r in range(1, math.isqrt(ranks) + 1) if ranks % r == 0)
    wide, tall = f"grid={rows}x{ranks // rows}", f"grid={ranks // rows}x{rows}"
    other_grid = f"cgrid={ranks}x1"

    classes = [
        Case("square, 2400³", f"m=2400 {wide}"),
        Case("square TN, 2400³", f"m=2400 op=TN block=32 {tall}"),
        Case("large k TN, 512 × 512 × 48000", f"m=512 k=48000 op=TN block=32 {tall}"),
        Case("large m, 48000 × 512 × 512", f"m=48000 n=512 k=512 block=32 {wide}"),
        Case("flat, 5000 × 5000 × 400", f"m=5000 k=400 beta=1 {wide}"),
    ]
    awkward = [
        Case("complex CN, 320 × 320 × 24000", f"m=320 k=24000 type=z op=CN block=32 {tall}"),
        Case("single TT, 2800³", f"m=2800 type=s op=TT {wide}"),
        Case("blocks of 1, NT, 1200³", f"m=1200 op=NT block=1 {wide}"),
        Case("blocks 40, 96 and 25, 1800³", f"m=1800 ablock=40 bblock=96 cblock=25 beta=1 {tall}"),
    ]
    sweep = [Case(f"{n}³", f"m={n} block={min(32, n // 2)} {wide}") for n in (16 << i for i in range(8))]
    fresh = [
        Case("about 16³", f"m=16 block=8 fresh=1 {wide}"),
        Case("about 64³", f"m=64 block=16 fresh=1 {wide}"),
        Case("about 100 × 100 × 8, NT", f"m=100 k=8 op=NT block=32 fresh=1 {tall}"),
        Case("about 200 × 200 × 32", f"m=200 k=32 block=32 beta=1 fresh=1 {wide}"),
    ]
    kernels = [
        Case(f"{kernel}, {name}, {n}³", f"m={n} type={letter} {wide}", {"COGEMM_KERNEL": kernel})
        for name, letter, n in (("f32", "s", 2200), ("f64", "d", 1800), ("c32", "c", 1400), ("c64", "z", 1100))
        for kernel in ("blas", "builtin")
    ]
    threads = [
        Case(f"{kernel}, {label}{bound}", f"{sizes} grid=1x1 pause=0.1", {"COGEMM_KERNEL": kernel} | binding)
        for label, sizes in (("2000³", "m=2000"), ("400 × 400 × 40000, TN", "m=400 k=40000 op=TN"))
        for kernel in ("blas", "builtin")
        for bound, binding in (("", {"OMP_PROC_BIND": "false"}), (", bound", {"OMP_PROC_BIND": "true"}))
    ]
    solvers = [
        Case(f"{name}, n = {n}, blocks of {block}", f"kind={kind} m={n} block={block} {wide}")
        for name, kind, largest in (("LU", "lu", 3000), ("inversion", "inverse", 2000))
        for n, block in ((128, 16), (600, 32), (largest, 64))
    ]
    moves = [
        Case(f"{label}, n = {n}", f"{arguments} m={n} seconds=0.5")
        for label, arguments in (
            ("pdgemr2d, blocks 32 to 32, other grid", f"kind=gemr2d block=32 {wide} {other_grid}"),
            ("pdgemr2d, blocks 2 to 50", f"kind=gemr2d ablock=2 cblock=50 {tall}"),
            ("pdtran, blocks 32", f"kind=tran block=32 {wide}"),
            ("pdtran, blocks 3 to 20", f"kind=tran ablock=3 cblock=20 {wide}"),
            ("pdgeadd, blocks 32", f"kind=geadd block=32 beta=1 {wide}"),
            ("pdgeadd, blocks 4 to 30", f"kind=geadd ablock=4 cblock=30 beta=1 {tall}"),
        )
        for n in (64, 3000)
    ]
    return [
        Group("shapes", "Shape classes", "mean share", classes + awkward, ranks, with_memory=True),
        Group("sweep", "Squares from 16 up", "time", sweep, ranks),
        Group("fresh", "A new shape in every call", "time", fresh, ranks),
        Group("kernel", "The built-in kernel against the BLAS", "share", kernels, ranks, with_peers=False),
        Group("threads", "One rank with two threads, free or bound by OpenMP", "share", threads, 1, threads=2),
        Group("link", "A slow link", "mean share", classes, ranks, slow_link=True),
        Group("solvers", "LU and inversion on each library's pdgemm", "time", solvers, ranks),
        Group("moves", "Redistribution", "time", moves, ranks),
    ]
