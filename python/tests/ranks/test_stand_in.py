"""Operands in GPU memory, against the stand-in of docs/stand-in.md."""

import os
from types import SimpleNamespace

import numpy as np
import pytest
from mpi4py import MPI
from support import OnlyCudaInterface, OnlyDLPack, close, definite, last, rank, rows_of, same, whole

import cogemm

if "CUDA_STAND_IN" not in os.environ:
    pytest.skip("needs the CUDA stand-in; run make test-python", allow_module_level=True)

from stand_in import DeviceArray, bytes_over_the_link

PROTOCOLS = {"DLPack": OnlyDLPack, "old DLPack": lambda x: OnlyDLPack(x, old=True), "interface": OnlyCudaInterface}


@pytest.fixture(params=PROTOCOLS)
def through(request):
    return PROTOCOLS[request.param]


@pytest.mark.parametrize("orders", ["CCC", "FFF", "CFC", "FCF"])
def test_products(through, orders, dtype):
    a, b = whole(30, 25, dtype), whole(25, 20, dtype)
    hosts = [rows_of(x, order) for x, order in zip([a, b, np.nan * (a @ b)], orders)]
    my_a, my_b, out = map(DeviceArray, hosts)
    cogemm.matmul(through(my_a), through(my_b), out=through(out))
    same(out.get(), rows_of(a @ b))


def test_slices_stay_on_the_gpu(through):
    a, part = whole(40, 40), np.s_[3:33, 5:35]
    my_a, out = DeviceArray(a, part), DeviceArray(np.asfortranarray(a), part)
    my_a.get()
    before = bytes_over_the_link()
    cogemm.matmul(through(my_a), through(my_a), MPI.COMM_SELF, out=through(out))
    assert bytes_over_the_link() == before
    same(out.get(), a[part] @ a[part])


def test_the_result_is_of_the_library_of_a():
    a = whole(12, 12)
    same(cogemm.matmul(DeviceArray(rows_of(a)), rows_of(a)).get(), rows_of(a @ a))
    same(cogemm.matmul(rows_of(a), DeviceArray(rows_of(a))), rows_of(a @ a))
    with pytest.raises(TypeError, match="cannot make a result of type OnlyDLPack"):
        cogemm.matmul(OnlyDLPack(DeviceArray(rows_of(a))), rows_of(a))


def test_ranks_on_the_host_take_the_order_of_one_on_a_gpu():
    a, mine = whole(7 * (last + 1), 5), slice(7 * rank, 7 * rank + 7)
    my_a, out = DeviceArray(np.asfortranarray(a[mine])) if rank == last else a[mine], np.empty((7, 5))
    same(cogemm.matmul(my_a, rows_of(a[:5]), out=out), a[mine] @ a[:5])


def test_a_solver(context, through):
    a, b = definite(24), whole(24, 5)
    my_a, x = (context.matrix(through(DeviceArray(rows_of(host)))) for host in (a, b))
    context.potrf(my_a)
    context.trsm(my_a, x)
    context.trsm(my_a.T, x)
    context.scale_columns(x, range(5))
    wanted, gathered = np.linalg.solve(a, b) * range(5), context.gather(x)
    close(context.column_norms(x), np.linalg.norm(wanted, axis=0))
    if rank == 0:
        close(gathered, wanted)


def test_faults_of_one_rank(context):
    host = np.ones((4, 4 * (last + 1)))
    for odd, pattern in [
        (DeviceArray(np.repeat(host, 2, axis=1), np.s_[:, ::2]), "must have a unit stride"),
        (DeviceArray(host, read_only=True), "read-only"),
        (OnlyCudaInterface(DeviceArray(host, read_only=True)), "read-only"),
        (SimpleNamespace(__cuda_array_interface__=host.__array_interface__), "is host memory"),
    ]:
        with pytest.raises(ValueError, match=f"on rank {last}, .*{pattern}"):
            context.gemm(host, host, odd if rank == last else DeviceArray(host))
