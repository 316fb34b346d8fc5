"""Arrays in the memory of the CUDA stand-in, with the protocols of CuPy's."""

import atexit
import ctypes
from ctypes import POINTER, byref, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p

import numpy as np

driver = ctypes.CDLL("libcuda.so.1")
driver.cuda_stand_in_count.restype = ctypes.c_double
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
NAMES = b"dltensor", b"dltensor_versioned"


def cuda(name, *arguments):
    assert getattr(driver, name)(*arguments) == 0


def make(name, *arguments):
    handle = c_void_p()
    cuda(name, byref(handle), *arguments)
    return handle


def bytes_over_the_link():
    return driver.cuda_stand_in_count(b"uploaded") + driver.cuda_stand_in_count(b"downloaded")


# What this module takes goes back at exit, last first, so that any leak is cogemm's.
cuda("cuInit", 0)
cuda("cuCtxSetCurrent", make("cuDevicePrimaryCtxRetain", 0))
atexit.register(cuda, "cuDevicePrimaryCtxRelease_v2", 0)
# The stand-in runs work as late as it may, so an upload in this stream happens only if somebody waits for it.
STREAM = make("cuStreamCreate", 1)
atexit.register(cuda, "cuStreamDestroy_v2", STREAM)


class Tensor(ctypes.Structure):
    _fields_ = [
        *[("data", c_void_p), ("device_type", c_int32), ("device", c_int32), ("ndim", c_int32)],
        *[("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)],
        *[("shape", POINTER(c_int64)), ("strides", POINTER(c_int64)), ("offset", c_uint64)],
    ]


class Unversioned(ctypes.Structure):
    _fields_ = [("tensor", Tensor), ("owner", c_void_p * 2)]


class Versioned(ctypes.Structure):
    _fields_ = [("version", c_uint32 * 2), ("owner", c_void_p * 2), ("flags", c_uint64), ("tensor", Tensor)]


class DeviceArray:
    """A copy of `host[part]` that keeps its strides."""

    def __init__(self, host, part=..., read_only=False):
        self.size = c_size_t(max(host.nbytes, 1))
        self.device, self.pinned = make("cuMemAlloc_v2", self.size), make("cuMemHostAlloc", self.size, 0)
        atexit.register(cuda, "cuMemFree_v2", self.device)
        atexit.register(cuda, "cuMemFreeHost", self.pinned)
        atexit.register(cuda, "cuStreamSynchronize", STREAM)
        buffer = (c_uint8 * self.size.value).from_address(self.pinned.value)
        around = np.ndarray(host.shape, host.dtype, buffer, order="F" if np.isfortran(host) else "C")
        around[...] = host
        self.view, self.read_only = around[part], read_only
        self.offset = self.view.ctypes.data - self.pinned.value
        cuda("cuMemcpyHtoDAsync_v2", self.device, self.pinned, self.size, STREAM)

    def get(self):
        cuda("cuMemcpyDtoHAsync_v2", self.pinned, self.device, self.size, STREAM)
        cuda("cuStreamSynchronize", STREAM)
        return self.view.copy()

    def __array_function__(self, function, types, arguments, keywords):
        assert function is np.empty_like
        return DeviceArray(np.full_like(self.view, np.nan, **keywords))

    @property
    def __cuda_array_interface__(self):
        data = (self.device.value + self.offset, self.read_only)
        return self.view.__array_interface__ | {"data": data, "stream": STREAM.value}

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream=None, max_version=None):
        assert stream == 1
        event, view, pair = make("cuEventCreate", 2), self.view, c_int64 * 2
        cuda("cuEventRecord", event, STREAM)
        cuda("cuStreamWaitEvent", None, event, 0)
        cuda("cuEventDestroy_v2", event)
        dtype = {"f": 2, "c": 5}[view.dtype.kind], 8 * view.itemsize, 1
        strides = None if view.flags.c_contiguous else pair(*(stride // view.itemsize for stride in view.strides))
        tensor = Tensor(self.device, 2, 0, 2, *dtype, pair(*view.shape), strides, self.offset)
        self.record = Versioned((1, 0), flags=self.read_only, tensor=tensor) if max_version else Unversioned(tensor)
        return new_capsule(ctypes.addressof(self.record), NAMES[bool(max_version)], None)
