import ast
from pathlib import Path

import numpy as np
import pytest
from support import close, comm, definite, everywhere, last, mine, part_of, rank, ranks, rows_of, same, whole

import cogemm
from cogemm import Layout

TRIANGLES = {"lower": np.tril, "upper": np.triu}
either_triangle = pytest.mark.parametrize("uplo", TRIANGLES)
either_side = pytest.mark.parametrize("side", ["left", "right"])


@pytest.fixture(params=["rows", "cyclic"])
def spread(request, context):
    """Makes a Matrix of a whole array: in C-ordered slabs, or block-cyclic in Fortran's order."""

    def spread(array):
        if request.param == "rows":
            return context.matrix(rows_of(array))
        layout = Layout.block_cyclic(array.shape, 4, ranks)
        return context.matrix(np.asfortranarray(part_of(array, layout)), layout)

    return spread


def stored(array, uplo):
    """One triangle, with NaN in the other."""
    return np.where(TRIANGLES[uplo](np.ones(array.shape, bool)), array, np.nan).astype(array.dtype)


def adjoint(array):
    return array.conj().T


def test_a_matrix_wraps_its_array(context):
    local = rows_of(whole(10, 4))
    matrix = context.matrix(local)
    assert matrix.local is local and matrix.shape == (10, 4) and matrix.T[1:, :-3].shape == (3, 7)
    assert matrix.layout == Layout.rows(comm.allgather(len(local)), 4)
    same(part_of(whole(10, 4), matrix.layout), local)


def test_gemm_with_factors_transposes_and_slices(context, spread, dtype):
    a, b, c = whole(20, 15, dtype), whole(9, 22, dtype), whole(18, 12, dtype)
    alpha, my_c = 2j if a.dtype.kind == "c" else 2, spread(c)
    context.gemm(spread(a).H[2:], spread(b)[:, 1:-1].T, my_c[5:, 1:10], alpha=alpha, beta=-1)
    c[5:, 1:10] = alpha * adjoint(a)[2:] @ b[:, 1:-1].T - c[5:, 1:10]
    same(everywhere(context, my_c), c)


def test_gemm_makes_its_result(context):
    a = whole(20, 6)
    my_a = context.matrix(rows_of(a))
    same(context.gemm(my_a.T, my_a, "replicated", beta=3).local, a.T @ a)
    same(context.gemm(my_a, my_a.T, "columns").local, (a @ a.T)[:, mine(20)])
    same(context.gemm(my_a[:7], my_a[:6]).local, np.array_split(a[:7] @ a[:6], ranks)[rank])


def test_add(context, spread):
    a, c = whole(8, 13), whole(13, 8)
    my_c = rows_of(c)
    context.add(spread(a).T, my_c, alpha=3)
    same(my_c, rows_of(3 * a.T + c))


@pytest.mark.parametrize("root", {0, last})
def test_scatter_redistribute_and_gather(context, root, dtype):
    a, layout = whole(13, 10, dtype), Layout.block_cyclic((10, 13), 3, (ranks, 1), source=(last, 0))
    slabs = context.scatter(np.asfortranarray(a) if rank == root else None, root=root)
    same(slabs.local, np.array_split(a, ranks)[rank])
    cyclic = context.zeros(layout, dtype, "F")
    context.redistribute(slabs.H, cyclic)
    same(cyclic.local, part_of(adjoint(a), layout))
    assert layout.indices(last)[0][0] == 0
    for gathered, wanted in [(context.gather(cyclic, root), adjoint(a)), (context.gather(slabs.local, root), a)]:
        assert gathered is None if rank != root else np.array_equal(gathered, wanted)


@either_side
@either_triangle
def test_symm_and_hemm(context, spread, side, uplo):
    half, b, c = (whole(11, 11, "complex128", seed) for seed in range(3))
    for routine, a in [(context.symm, half + half.T), (context.hemm, half + adjoint(half))]:
        my_c = spread(c)
        routine(spread(stored(a, uplo)), spread(b), my_c, side=side, uplo=uplo, alpha=1j, beta=2)
        same(everywhere(context, my_c), 1j * (a @ b if side == "left" else b @ a) + 2 * c)


@either_triangle
def test_rank_updates(context, spread, uplo):
    a, b, c = whole(6, 10, "complex128"), whole(6, 10, "complex128", 1), definite(10, "complex128")
    my_a, my_b = spread(a), spread(b)
    for routine, inputs, alpha, term in [
        (context.syrk, [my_a.T], 1j, 1j * a.T @ a),
        (context.herk, [my_a.H], 3, 3 * adjoint(a) @ a),
        (context.syr2k, [my_a.T, my_b.T], 1j, 1j * (a.T @ b + b.T @ a)),
        (context.her2k, [my_a.H, my_b.H], 1j, 1j * (adjoint(a) @ b - adjoint(b) @ a)),
    ]:
        my_c = spread(stored(c, uplo))
        routine(*inputs, my_c, uplo=uplo, alpha=alpha, beta=2)
        same(everywhere(context, my_c), stored(term + 2 * c, uplo))


@either_side
@either_triangle
@pytest.mark.parametrize("unit", [False, True])
def test_trmm_and_trsm(context, spread, side, uplo, unit):
    a, b = TRIANGLES[uplo](definite(9, "complex128")) / 256, whole(9, 9, "complex128")
    my_a, my_b, choices = spread(stored(a, uplo)), spread(b), {"side": side, "uplo": uplo, "unit_diagonal": unit}
    if unit:
        np.fill_diagonal(a, 1)
    context.trmm(my_a.H, my_b, alpha=2, **choices)
    close(everywhere(context, my_b), 2 * (adjoint(a) @ b if side == "left" else b @ adjoint(a)))
    context.trsm(my_a.H, my_b, alpha=0.5, **choices)
    close(everywhere(context, my_b), b)


@either_triangle
def test_the_cholesky_family(context, spread, uplo, dtype):
    b, half = definite(21, dtype), whole(21, 21, dtype, 1)
    a, lower, triangle = half + adjoint(half), np.linalg.cholesky(b), TRIANGLES[uplo]
    factor, inverse = lower if uplo == "lower" else adjoint(lower), np.linalg.inv(lower)
    for routine, start, choices, wanted in [
        (context.potrf, b, {}, factor),
        (context.potri, factor, {}, np.linalg.inv(b)),
        (context.trtri, factor, {}, np.linalg.inv(factor)),
        (context.lauum, factor, {}, adjoint(lower) @ lower),
        (context.hegst, a, {"b": spread(factor)}, inverse @ a @ adjoint(inverse)),
        (context.hegst, a, {"b": spread(factor), "inverse": False}, adjoint(lower) @ a @ lower),
    ]:
        matrix = spread(stored(start, uplo))
        routine(matrix, uplo=uplo[0].upper(), **choices)
        close(triangle(everywhere(context, matrix)), triangle(wanted))


def test_numbers_from_matrices(context, spread, dtype):
    a, b = whole(12, 7, dtype), whole(12, 7, dtype, 1)
    my_a = spread(a)
    assert context.trace(my_a[:7]) == np.trace(a) and context.dot(my_a, rows_of(b)) == np.vdot(a, b)
    assert context.norm(my_a) == pytest.approx(np.linalg.norm(a))
    same(context.diagonal(my_a.H), a.diagonal().conj())
    close(context.column_norms(my_a), np.linalg.norm(a.astype("complex128"), axis=0))
    close(context.column_norms(my_a.T), np.linalg.norm(a.astype("complex128"), axis=1))


def test_scaling_and_shifting(context, spread, dtype):
    a, down, across = whole(12, 7, dtype), whole(12, 2, dtype)[:, 0], list(range(7))
    my_a = spread(a)
    context.scale_rows(my_a, down)
    context.scale_columns(my_a, across)
    context.add_identity(my_a[:7], -2)
    same(everywhere(context, my_a), (down[:, None] * a * across - 2 * np.eye(12, 7)).astype(dtype))


@either_triangle
def test_mirror(context, spread, uplo):
    half = whole(10, 10, "complex64")
    for hermitian, a in [(True, half + adjoint(half)), (False, half + half.T)]:
        my_a = spread(stored(a, uplo))
        context.mirror(my_a, uplo=uplo, hermitian=hermitian)
        same(everywhere(context, my_a), a)


def test_settings_and_release():
    a = whole(200, 200)
    with cogemm.Context(comm, max_memory=100_000, kernel="builtin", verify=False, threads=None) as context:
        same(context.gemm(rows_of(a), rows_of(a)).local, rows_of(a @ a))
        assert "built-in" in context.kernel and context.stats.peak_bytes_held <= 100_000
        assert comm.allreduce(context.stats.bytes_sent) == comm.allreduce(context.stats.bytes_received)
        context.release()
        assert context.stats.bytes_held == 0 and context.stats.calls == 1


def test_the_blas_of_numpys_wheel_is_found():
    if not list(Path(np.__file__).parents[1].glob("numpy.libs/libscipy_openblas64_*")):
        pytest.skip("this NumPy has another BLAS")
    with cogemm.Context(comm, kernel="blas") as context:
        assert context.kernel.startswith("OpenBLAS") and "numpy.libs" in context.kernel


def test_the_stubs_name_what_the_extension_has():
    def public(names):
        return {name for name in names if not name.startswith("_")}

    stubs = ast.parse(Path(cogemm.__file__).with_name("_native.pyi").read_text())
    classes = [node for node in stubs.body if isinstance(node, ast.ClassDef)]
    assert {node.name for node in classes} | {"VERSION", "read_dlpack"} == public(dir(cogemm._native))
    for node in classes:
        assert public(method.name for method in node.body) == public(dir(getattr(cogemm._native, node.name)))
