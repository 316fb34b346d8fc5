"""The benchmark's cases, in groups that each give one table.

A case is a label and the arguments of the race program:

    kind     gemm (the default); symm, hemm, syrk, herk, syr2k, her2k, trmm or trsm; potrf, potri, trtri, lauum,
             sygst or hegst; lu or inverse; gemr2d, tran or geadd
    m n k    sizes; n and k default to m, and a square result has the order m
    type     d (the default) or z, and for gemm also s or c; the last two sets of kinds have only d
    op       two of N, T and C for gemm, and one for the others
    side     L (the default) or R
    uplo     U (the default) or L
    gram     1 passes gemm one array as A and B
    condition  the condition number of the matrix of trsm or potrf, whose residual is then given
    beta     0 by default
    block    block size of all matrices; ablock, bblock and cblock set one each
    grid     ROWSxCOLS; cgrid is the grid of gemr2d's result
    fresh    1 gives every call sizes and offsets of its own
    limit    0 leaves the limit out
    link     the network interface whose incoming bytes are counted
    slow     1 runs the timed calls in slow motion; run.py sets it, and preloads the library for it
    rounds   fewest samples of each library; one that takes seconds and is ten times behind gives only one
    seconds  further samples are taken until this much time has passed
    pause    seconds of rest before each sample
"""

import math
from dataclasses import dataclass, field
from typing import Literal

Figure = Literal["mean share", "share", "time", "residual"]


@dataclass(frozen=True)
class Case:
    label: str
    arguments: str
    env: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Group:
    name: str
    title: str
    figure: Figure
    cases: list[Case]
    ranks: int
    threads: int = 1
    slow_link: bool = False
    hosts: int = 1  # pretend hosts, among which the ranks are divided
    slow_motion: bool = False  # every rank seems to have a slow core of its own
    with_wide: bool = True  # ScaLAPACK runs a second time, with wide panels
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
    small = [
        Case("gemm TN, 20 × 20 × 230", f"m=20 k=230 op=TN block=32 {tall}"),
        Case("syrk, 64 × 16", f"kind=syrk m=64 k=16 beta=1 block=16 {wide}"),
        Case("trsm, 64 × 20", f"kind=trsm m=64 n=20 block=32 {tall}"),
        Case("potrf, 100", f"kind=potrf m=100 block=32 {tall}"),
        Case("potri, 200", f"kind=potri m=200 block=16 {wide}"),
        Case("sygst, 150", f"kind=sygst m=150 block=32 {tall}"),
    ]
    level3 = [
        Case("syrk, 2800 × 2800", f"kind=syrk m=2800 {wide}"),
        Case("syrk T, 700 × 40000", f"kind=syrk m=700 k=40000 op=T block=32 {tall}"),
        Case("herk, 1600 × 1600", f"kind=herk m=1600 uplo=L block=32 {tall}"),
        Case("syr2k, 2200 × 2200", f"kind=syr2k m=2200 uplo=L beta=1 block=32 {tall}"),
        Case("symm, 2200 × 2200", f"kind=symm m=2200 block=32 {tall}"),
        Case("hemm from the right, 1300 × 1300", f"kind=hemm m=1300 side=R uplo=L block=32 {wide}"),
        Case("trmm, 2700 × 2700", f"kind=trmm m=2700 block=32 {tall}"),
        Case("trsm T, 2700 × 2700", f"kind=trsm m=2700 op=T block=32 {tall}"),
        Case("trsm from the right, 30000 × 700", f"kind=trsm m=30000 n=700 side=R block=32 {wide}"),
    ]
    cholesky = [
        Case("potrf, upper, 3800", f"kind=potrf m=3800 block=32 {tall}"),
        Case("potrf, lower, 3800", f"kind=potrf m=3800 uplo=L {wide}"),
        Case("potrf, complex, 2300", f"kind=potrf m=2300 type=z uplo=L block=32 {tall}"),
        Case("trtri, 3600", f"kind=trtri m=3600 block=32 {tall}"),
        Case("lauum, 3600", f"kind=lauum m=3600 uplo=L {wide}"),
        Case("potri, 2800", f"kind=potri m=2800 block=32 {tall}"),
        Case("sygst, 2400", f"kind=sygst m=2400 block=32 {tall}"),
        Case("hegst, 1500", f"kind=hegst m=1500 block=32 {wide}"),
    ]
    gram = [
        Case("AᵀA, 700 × 700 × 30000", f"m=700 k=30000 op=TN gram=1 block=32 {tall}"),
        Case("C + AAᵀ, 1100 × 1100 × 12000", f"m=1100 k=12000 op=NT beta=1 gram=1 block=32 {wide}"),
        Case("complex AᴴA, 450 × 450 × 18000", f"m=450 k=18000 type=z op=CN gram=1 {tall}"),
        Case("AAᵀ, 2400³", f"m=2400 op=NT gram=1 {wide}"),
    ]
    accuracy = [
        Case(f"{label}, condition 1e{power}", f"{arguments} m=1200 condition=1e{power} block=32 rounds=1 seconds=0")
        for label, arguments in (
            ("trsm, left, upper", f"kind=trsm {tall}"),
            ("trsm, right, lower", f"kind=trsm side=R uplo=L {wide}"),
            ("potrf, upper", f"kind=potrf {tall}"),
            ("potrf, lower", f"kind=potrf uplo=L {wide}"),
        )
        for power in (2, 8, 14)
    ]
    # The link sets the pace here, and is steady, so two samples are enough.
    on_hosts = [
        Case("square, 2048³, grid 4 × 8", "m=2048 grid=4x8 rounds=2"),
        Case("square TN, 2048³, grid 8 × 4", "m=2048 op=TN block=32 grid=8x4 rounds=2"),
        Case("large k TN, 512 × 512 × 30000, grid 4 × 8", "m=512 k=30000 op=TN block=32 grid=4x8 rounds=2"),
        Case("large m, 30000 × 512 × 512, grid 8 × 4", "m=30000 n=512 k=512 block=32 grid=8x4 rounds=2"),
    ]
    level3_on_hosts = [
        Case(f"{kind}, 2048, grid 4 × 8", f"kind={kind} m=2048 grid=4x8 rounds=2")
        for kind in ("syrk", "symm", "trsm", "potrf")
    ]
    # What must enter a host keeps its link of 200 Mbit/s busy for about half as long as the arithmetic takes. The
    # blocks are dealt evenly, so that ScaLAPACK's ranks all have the same work.
    many = [
        Case("square, 2880³", "m=2880 block=60 grid=4x8 rounds=1 seconds=0"),
        Case("square TN, 2816³", "m=2816 op=TN block=32 grid=8x4 rounds=1 seconds=0"),
        Case("large k TN, 720 × 720 × 46080", "m=720 k=46080 op=TN block=30 grid=4x8 rounds=1 seconds=0"),
        Case("flat, 3840 × 3840 × 480", "m=3840 k=480 beta=1 block=60 grid=4x8 rounds=1 seconds=0"),
    ]
    many_level3 = [
        Case(label, f"{arguments} rounds=1 seconds=0")
        for label, arguments in (
            ("syrk, 3584", "kind=syrk m=3584 block=32 grid=4x8"),
            ("trsm, 3584", "kind=trsm m=3584 uplo=L block=32 grid=4x8"),
            ("potrf, 4608", "kind=potrf m=4608 block=32 grid=8x4"),
            ("potri, 3072", "kind=potri m=3072 block=32 grid=8x4"),
            ("sygst, 2304", "kind=sygst m=2304 block=32 grid=4x8"),
        )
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
        Group("small", "Small calls", "time", small, ranks),
        Group("level3", "The other level-3 routines", "mean share", level3, ranks),
        Group("cholesky", "The Cholesky family", "mean share", cholesky, ranks),
        Group("gram", "Gram products", "time", gram, ranks),
        Group("accuracy", "Residuals", "residual", accuracy, ranks),
        Group("hosts", "Products on several hosts", "time", on_hosts, 32, hosts=4, with_peers=False),
        Group("hosts-level3", "Level 3 on several hosts", "time", level3_on_hosts, 32, hosts=4, with_peers=False),
        Group("many", "Many ranks, in slow motion", "mean share", many, 32, hosts=8, slow_motion=True),
        Group("many-level3", "Level 3 on many ranks", "mean share", many_level3, 32, hosts=8, slow_motion=True),
        Group("kernel", "The built-in kernel and the BLAS", "share", kernels, ranks, with_wide=False, with_peers=False),
        Group("threads", "One rank with two threads, free or bound by OpenMP", "share", threads, 1, threads=2),
        Group("link", "A slow link", "mean share", classes, ranks, slow_link=True),
        Group("solvers", "LU and inversion on each library's pdgemm", "time", solvers, ranks),
        Group("moves", "Redistribution", "time", moves, ranks, with_wide=False),
    ]
