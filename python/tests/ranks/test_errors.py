"""A fault of one rank is raised on all, and the next call works."""

from contextlib import contextmanager

import numpy as np
import pytest
from mpi4py import MPI
from support import OnlyDLPack, comm, definite, last, rank, ranks, rows_of, same, several_ranks, whole

import cogemm
from cogemm import Layout

N = 2 * ranks


def square():
    return np.ones((2, N))


def on_last(odd, usual):
    return odd if rank == last else usual


def read_only(array):
    array.flags.writeable = False
    return array


@contextmanager
def raises_everywhere(kind, pattern, context=None):
    with pytest.raises(kind, match=pattern) as caught:
        yield caught
    assert len(set(comm.allgather(str(caught.value)))) == 1
    same((context or cogemm.Context.of(comm)).gemm(square(), square()).local, N * square())


class OnAnotherDevice(OnlyDLPack):
    def __dlpack_device__(self):
        return 10, 0


class Unexportable(OnlyDLPack):
    def __dlpack__(self, **arguments):
        raise BufferError("it requires a gradient")


class Broken:
    @property
    def __cuda_array_interface__(self):
        raise KeyError("data")


@pytest.mark.parametrize(
    "odd, kind, pattern",
    [
        (square().astype(np.int64), TypeError, "b has the dtype int64; convert it"),
        (square().astype(np.float16), TypeError, "b has the dtype float16"),
        (square().astype(object), TypeError, "b has the dtype object"),
        (OnlyDLPack(square().astype(np.int32)), TypeError, "b has the dtype int32"),
        (square().tolist(), TypeError, "b is of type list"),
        (None, TypeError, "b is of type NoneType"),
        (np.ma.masked_equal(square(), 1), TypeError, "b is a masked array"),
        (np.ones(N), ValueError, r"two dimensions; for one column, pass b\[:, None\]"),
        (np.ones((2, N, 1)), ValueError, "two dimensions"),
        (OnAnotherDevice(square()), TypeError, "only host and CUDA memory"),
        (Unexportable(square()), ValueError, "b cannot be exported: it requires a gradient"),
        (Broken(), RuntimeError, "data"),
    ],
)
def test_one_rank_passes_no_matrix(odd, kind, pattern):
    with raises_everywhere(kind, f"on rank {last}, .*{pattern}"):
        cogemm.matmul(square(), on_last(odd, square()), comm)


def test_dtypes_differ():
    with raises_everywhere(TypeError, f"a on rank 0 is float64 and b on rank {last} is float32"):
        cogemm.matmul(square(), on_last(square().astype(np.float32), square()))


def test_shapes_do_not_agree():
    with raises_everywhere(ValueError, f"{N + 1}"):
        cogemm.matmul(square(), on_last(np.ones((3, N)), square()))
    with raises_everywhere(ValueError, f"{N + 1}"):
        cogemm.matmul(square(), square(), out=on_last(np.ones((3, N)), square()))


@several_ranks
def test_columns_differ():
    with raises_everywhere(ValueError, f"a has {N} columns on rank 0 and 1 on rank {last}"):
        cogemm.matmul(on_last(np.ones((2, 1)), square()), square())


def test_an_array_does_not_fit_its_layout():
    layout = Layout.rows([2] * ranks, N)
    with raises_everywhere(ValueError, rf"a holds \(1, {N}\), but its layout gives this rank \(2, {N}\)"):
        cogemm.matmul(on_last(square()[:1], square()), square(), layout=layout)


@pytest.mark.parametrize(
    "layout, pattern",
    [
        ("row", "the layout of a is 'row'"),
        (("rows", "rows"), "the layout of a"),
        (Layout.on_rank((2, 2), 99), "rank 99"),
    ],
)
def test_a_bad_layout(layout, pattern):
    with raises_everywhere(ValueError, pattern):
        cogemm.matmul(square(), square(), layout=on_last(layout, "rows"))


def test_outputs_must_be_writable(context):
    with raises_everywhere(ValueError, "out is written, but is read-only"):
        cogemm.matmul(square(), square(), out=on_last(read_only(square()), square()))
    with raises_everywhere(ValueError, "cannot be a transposed Matrix", context):
        context.potrf(context.matrix(square()).T)


def test_one_rank_has_no_memory_for_its_result(context):
    with raises_everywhere(MemoryError, f"on rank {last}", context):
        context.gemm(np.ones((on_last(1 << 28, 0), 0)), np.ones((0, 1 << 28)))


@several_ranks
@pytest.mark.parametrize(
    "odd, pattern",
    [
        (lambda context, a: context.gemm(a, a, a, alpha=2), "alpha must be the same"),
        (lambda context, a: context.gemm(a.T, a, a), "the transposition of a must be"),
        (lambda context, a: context.gemm(a, a[:1], a), "the slice of b must be"),
        (lambda context, a: context.gemm(a, a.local, a), "the layout of b must be"),
        (lambda context, a: context.gemm(a, a, a.layout), "whether c is to be made"),
        (lambda context, a: context.potrf(a), f"routine .* 'gemm' on rank 0 and 'potrf' on rank {last}"),
        (lambda context, a: context.gather(a), "routine"),
    ],
)
def test_ranks_make_different_calls(context, odd, pattern):
    a = context.matrix(square())
    with raises_everywhere(ValueError, pattern, context):
        on_last(odd, lambda context, a: context.gemm(a, a, a))(context, a)
    same(a.local, square())


@pytest.mark.parametrize(
    "call, kind, pattern",
    [
        (lambda context, a: context.potrf(a, uplo=on_last("top", "L")), ValueError, "'lower' or 'upper'"),
        (lambda context, a: context.add(a, a, alpha=on_last("2", 2)), TypeError, "alpha is '2'"),
        (lambda context, a: context.add(a, a, beta=1j), TypeError, "beta is 1j, but must be real"),
        (lambda context, a: context.herk(a + 0j, a + 0j, alpha=1j), TypeError, "must be real in herk"),
        (lambda context, a: context.scale_rows(a, np.ones(on_last(N + 1, N))), ValueError, f"must pass all {N}"),
        (lambda context, a: context.scale_columns(a, [on_last(1j, 1)] * N), TypeError, "cannot scale"),
        (lambda context, a: context.gather(a, on_last(-1, 0)), ValueError, "root is -1"),
        (lambda context, a: context.scatter(None), TypeError, "on rank 0, whole is of type NoneType"),
        (lambda context, a: context.scatter(a, Layout.on_rank((1, 1), 0)), ValueError, "1 x 1"),
        (lambda context, a: context.zeros(Layout.on_rank((1, 1), 0), on_last(int, float)), TypeError, "int64"),
        (lambda context, a: context.potrf(a[:, :1]), ValueError, "potrf needs"),
    ],
)
def test_other_bad_arguments(context, call, kind, pattern):
    with raises_everywhere(kind, pattern, context):
        call(context, square())


def test_a_matrix_that_is_not_positive_definite(context):
    a = definite(9)
    a[5, 5] = -1
    with raises_everywhere(np.linalg.LinAlgError, "order 6 is not positive definite", context) as caught:
        context.potrf(rows_of(a))
    assert caught.value.order == 6
    with raises_everywhere(np.linalg.LinAlgError, "singular", context):
        context.trtri(rows_of(np.tril(whole(5, 5), -1)))


def test_a_bad_setting_on_one_rank():
    with raises_everywhere(ValueError, "did you mean COGEMM_THREADS"):
        cogemm.Context(comm, **on_last({"thread": 1}, {}))


@several_ranks
def test_too_small_a_budget():
    with cogemm.Context(comm, max_memory="8B") as context, raises_everywhere(MemoryError, "8 are allowed"):
        context.gemm(np.ones((50, 50 * ranks)), np.ones((50, 50)))


def test_no_communicator():
    with pytest.raises(TypeError, match="comm is of type str"):
        cogemm.matmul(square(), square(), "rows")
    with pytest.raises(ValueError, match="COMM_NULL"):
        cogemm.Context(MPI.COMM_NULL)


def test_a_context_has_one_user_at_a_time(context):
    class Reentering(OnlyDLPack):
        def __dlpack_device__(self):
            context.release()

    with raises_everywhere(RuntimeError, "another thread is using this context", context):
        context.norm(Reentering(square()))


@pytest.mark.parametrize(
    "make, kind, pattern",
    [
        (lambda: Layout.rows([1, -1], 3), ValueError, "counts takes integers from 0"),
        (lambda: Layout.replicated((2.0, 2), 1), TypeError, "shape takes integers, not 2.0"),
        (lambda: Layout.on_rank((2, 2, 2), 0), ValueError, "shape must be two integers"),
        (lambda: Layout.block_cyclic((4, 4), 0, 2), ValueError, "block"),
        (lambda: Layout.block_cyclic((4, 4), 2, 0), ValueError, "grid"),
        (lambda: Layout.block_cyclic((4, 4), 2, [[1, 1]]), ValueError, "more than once"),
        (lambda: Layout.blocks([0, 1, 2], [0, 2], [[0, 0]]), ValueError, "each row of owners needs 1"),
        (lambda: Layout.blocks([0, 1, 2], [0, 2], [[0], [0]]).indices(0), ValueError, "has 2 local arrays"),
        (lambda: Layout.on_rank((1 << 55, 2), 0).indices(0), MemoryError, None),
        (lambda: cogemm.Matrix(None, Layout.on_rank((2, 2), 0))[0, 0], TypeError, "slices without steps"),
    ],
)
def test_local_mistakes(make, kind, pattern):
    with pytest.raises(kind, match=pattern):
        make()
