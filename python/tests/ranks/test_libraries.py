"""Real CuPy and PyTorch arrays. Each case is skipped where its library, or a GPU, is missing."""

import contextlib
import os
from types import SimpleNamespace

import numpy as np
import pytest
from support import OnlyCudaInterface, OnlyDLPack, close, definite, last, rank, rows_of, same, whole

import cogemm


@pytest.fixture(params=["cupy", "torch on a GPU", "torch"])
def library(request):
    """How to make an array of it, to read one back, and to work in a stream of one's own."""
    on_gpu = request.param != "torch"
    if on_gpu and "CUDA_STAND_IN" in os.environ:
        pytest.skip("the stand-in hides any GPU")
    module = pytest.importorskip(request.param.split()[0])
    if on_gpu and not module.cuda.is_available():
        pytest.skip("there is no GPU")
    if request.param == "cupy":
        return SimpleNamespace(
            put=module.asarray, get=module.asnumpy, on_gpu=True, stream=lambda: module.cuda.Stream(non_blocking=True)
        )
    return SimpleNamespace(
        put=lambda x: module.from_numpy(x).to("cuda" if on_gpu else "cpu"),
        get=lambda x: x.cpu().numpy(),
        on_gpu=on_gpu,
        stream=(lambda: module.cuda.stream(module.cuda.Stream())) if on_gpu else contextlib.nullcontext,
    )


@pytest.mark.parametrize("orders", ["CC", "FF", "CF"])
def test_matmul_returns_the_librarys_array(library, orders, dtype):
    a, b = whole(150, 130, dtype), whole(130, 70, dtype)
    my_a, my_b = library.put(rows_of(a, orders[0])), library.put(rows_of(b, orders[1]))
    c = cogemm.matmul(my_a, my_b)
    assert type(c) is type(my_a) and c.device == my_a.device
    same(library.get(c), rows_of(a @ b))


@pytest.mark.parametrize("through", [OnlyDLPack, OnlyCudaInterface])
def test_slices_through_each_protocol(library, through):
    if through is OnlyCudaInterface and not library.on_gpu:
        pytest.skip("that protocol is for GPUs")
    a = whole(60, 70)
    my_a, out = library.put(rows_of(a)), library.put(rows_of(a))
    cogemm.matmul(through(my_a[:, 3:63]), through(my_a[:, 1:41]), out=through(out[:, 10:50]))
    a[:, 10:50] = a[:, 3:63] @ a[:, 1:41]
    same(library.get(out), rows_of(a))


def test_work_in_the_callers_stream_comes_first(library):
    a, side = whole(64, 64), 4000 if library.on_gpu else 4
    my_a, busy = library.put(rows_of(a)), library.put(np.zeros((side, side)))
    library.get(cogemm.matmul(my_a, my_a))
    with library.stream():
        for _ in range(20):
            busy = busy @ busy
        late = my_a * 2 + busy[0, 0]
        same(library.get(cogemm.matmul(late, my_a)), rows_of(2 * a @ a))


def test_a_solver(library, context, dtype):
    a, b = definite(300, dtype), whole(300, 40, dtype)
    my_a, x = (context.matrix(library.put(rows_of(host))) for host in (a, b))
    same(library.get(context.gemm(x.H, x, "replicated").local), b.conj().T @ b)
    context.potrf(my_a)
    context.trsm(my_a, x)
    context.trsm(my_a.H, x)
    close(library.get(context.redistribute(x, "replicated").local), np.linalg.solve(a, b))


def test_faults_of_one_rank(library):
    host = np.ones((2, 2 * (last + 1)))
    with pytest.raises(TypeError, match=f"on rank {last}, a has the dtype float16"):
        cogemm.matmul(library.put(host.astype("float16") if rank == last else host), library.put(host))


def test_a_tensor_with_a_gradient_or_a_lazy_conjugate_is_refused():
    torch = pytest.importorskip("torch")
    a = torch.ones((2, 2 * (last + 1)), dtype=torch.complex64)
    for odd in [a.conj(), a.clone().requires_grad_()]:
        with pytest.raises(ValueError, match="a cannot be exported"):
            cogemm.matmul(odd, a)
