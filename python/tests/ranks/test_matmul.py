import threading
import tracemalloc

import numpy as np
import pytest
from mpi4py import MPI
from support import OnlyDLPack, comm, last, mine, part_of, rank, ranks, rows_of, same, whole

import cogemm
from cogemm import Layout


def padded(array, order):
    """The same elements, as a slice of a larger array."""
    around = np.full((array.shape[0] + 3, array.shape[1] + 5), np.nan, array.dtype, order)
    around[1:-2, 2:-3] = array
    return around[1:-2, 2:-3]


def misaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


USED_IN_PLACE = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "slice of C": lambda x: padded(x, "C"),
    "slice of F": lambda x: padded(x, "F"),
    "every other row": lambda x: np.repeat(x, 2, axis=0)[::2],
}
COPIED = {
    "no unit stride": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "backwards": lambda x: x[::-1].copy()[::-1],
    "other byte order": lambda x: x.astype(x.dtype.newbyteorder()),
    "misaligned": misaligned,
}
STORAGE = USED_IN_PLACE | COPIED


@pytest.mark.parametrize("seed", range(25))
def test_any_sizes_counts_and_storage(seed, dtype):
    m, n, k = np.random.default_rng(seed).choice([0, 1, 2, 7, 33, 70], 3)
    # Odd seeds let the ranks differ in how they store an operand.
    stores = np.random.default_rng([seed, rank * (seed % 2)]).choice(list(STORAGE.values()), 3)
    a, b = whole(m, k, dtype), whole(k, n, dtype, 1)
    my_a, my_b, wanted = stores[0](a[mine(m, seed)]), stores[1](b[mine(k, seed + 1)]), (a @ b)[mine(m, seed)]

    c = cogemm.matmul(my_a, my_b, comm)
    same(c, wanted)
    assert c.flags.c_contiguous

    out = stores[2](np.full_like(wanted, np.nan))
    assert cogemm.matmul(my_a, my_b, comm, out=out) is out
    same(out.astype(dtype), wanted)


@pytest.mark.parametrize("name", STORAGE)
def test_which_arrays_are_copied(name):
    a, b, out = (STORAGE[name](np.ones(shape)) for shape in [(100, 100 * ranks), (100, 100), (100, 100)])
    tracemalloc.start()
    cogemm.matmul(a, b, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (out == 100 * ranks).all()
    assert (peak < out.nbytes) == (name in USED_IN_PLACE)


@pytest.mark.parametrize("order", "CF")
def test_nothing_around_a_slice_is_written(order):
    a = whole(20, 20)
    out = padded(rows_of(a), order)
    cogemm.matmul(rows_of(a), rows_of(a), out=out)
    assert np.count_nonzero(~np.isnan(out.base)) == out.size


def test_an_input_may_be_the_output():
    a = whole(30, 30)
    my_a = rows_of(a)
    same(cogemm.matmul(my_a, my_a, out=my_a), rows_of(a @ a))


def test_a_broadcast_array_is_an_input():
    a, b = np.broadcast_to(np.arange(9.0), (12, 9)), whole(9, 4)
    same(cogemm.matmul(a[mine(12)], rows_of(b)), rows_of(a @ b))


def test_named_layouts(dtype):
    a, b = whole(17, 23, dtype), whole(23, 11, dtype)
    same(cogemm.matmul(a[:, mine(23)], b[:, mine(11)], layout="columns"), (a @ b)[:, mine(11)])
    same(cogemm.matmul(a, b, layout="replicated"), a @ b)
    same(cogemm.matmul(rows_of(a), b, layout=("rows", "replicated", "rows")), rows_of(a @ b))
    same(cogemm.matmul(a, b, layout=("replicated", "replicated", "rows")), np.array_split(a @ b, ranks)[rank])
    tall = rows_of(b)
    same(cogemm.matmul(tall.T, tall, layout=("columns", "rows", "replicated")), b.T @ b)


@pytest.mark.parametrize("grid", [ranks, (ranks, 1), [[last]], [list(reversed(range(ranks)))]])
def test_block_cyclic_layouts(grid):
    a, b, layout = whole(19, 19), whole(19, 19, seed=1), Layout.block_cyclic((19, 19), (3, 2), grid)
    same(cogemm.matmul(part_of(a, layout), part_of(b, layout), layout=layout), part_of(a @ b, layout))


def test_custom_blocks_are_lists():
    a, layout = whole(9, 9), Layout.blocks([0, 2, 9], [0, 4, 4, 9], [[last, 0, 0], [0, 0, last]])
    places = [np.ix_(*indices) for indices in layout.block_indices(rank)]
    blocks = [a[place] for place in places]
    c = cogemm.matmul(blocks, blocks, layout=layout)
    assert comm.allreduce(len(c)) == 4
    for block, place in zip(c, places, strict=True):
        same(block, (a @ a)[place])


@pytest.mark.parametrize("old", [False, True])
def test_dlpack_on_the_host(old, dtype):
    a = whole(14, 14, dtype)
    my_a, out = rows_of(a, "F"), COPIED["no unit stride"](rows_of(a))
    same(cogemm.matmul(OnlyDLPack(my_a, old), my_a), rows_of(a @ a))
    cogemm.matmul(my_a, my_a, out=OnlyDLPack(out, old))
    same(out, rows_of(a @ a))


def test_each_communicator_keeps_a_context_until_it_is_freed():
    half = comm.Split(rank % 2)
    same(cogemm.matmul(np.ones((2, half.size)), np.ones((1, 3)), half), np.full((2, 3), float(half.size)))
    context = cogemm.Context.of(half)
    assert context.stats.calls == 1 and context is not cogemm.Context.of(comm)
    half.Free()
    with pytest.raises(ValueError, match="closed"):
        context.release()


def test_a_closed_context_is_replaced():
    cogemm.Context.of(comm).close()
    same(cogemm.matmul(np.ones((1, ranks)), np.ones((1, 1))), np.full((1, 1), float(ranks)))


def test_python_runs_while_another_thread_multiplies():
    a, started, seen = np.ones((700, 700)), threading.Event(), []
    with cogemm.Context(MPI.COMM_SELF, threads=1) as context:
        engine = context._session.engine

        class Announcing:
            def run(self, call):
                started.set()
                return engine.run(call)

        context._session.engine = Announcing()
        # A try can miss the product on a busy machine. With the GIL held, all would.
        for _ in range(50):
            worker = threading.Thread(target=context.gemm, args=(a, a))
            started.clear()
            worker.start()
            started.wait()
            try:
                engine.stats()
            except RuntimeError as error:
                seen.append(str(error))
            worker.join()
            if seen:
                break
    assert seen == ["Already borrowed"]
