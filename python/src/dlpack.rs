//! Reads a DLPack capsule. It is not consumed, so its memory lives exactly as long as the capsule does.

use dlpk::sys::{
    DLDataTypeCode, DLManagedTensor, DLManagedTensorVersioned, DLPACK_FLAG_BITMASK_IS_COPIED,
    DLPACK_FLAG_BITMASK_READ_ONLY, DLPACK_MAJOR_VERSION,
};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

/// The keys of NumPy's array interface, but with strides in elements and a type by its name.
#[derive(IntoPyObject)]
pub struct Tensor {
    /// The address, and whether writing there would be wrong.
    data: (usize, bool),
    shape: Vec<i64>,
    strides: Option<Vec<i64>>,
    typestr: String,
}

#[pyfunction]
pub fn read_dlpack(capsule: &Bound<'_, PyCapsule>) -> PyResult<Tensor> {
    const VERSIONED: Option<&std::ffi::CStr> = Some(c"dltensor_versioned");
    // SAFETY: a capsule of either name holds a live record of that type, whose shape and strides have `ndim` entries.
    // In a record of another major version, only the version is read.
    unsafe {
        let (tensor, flags) = if capsule.is_valid_checked(VERSIONED) {
            let record = capsule.pointer_checked(VERSIONED)?.cast::<DLManagedTensorVersioned>().as_ptr();
            match (*record).version.major {
                DLPACK_MAJOR_VERSION => (&(*record).dl_tensor, (*record).flags),
                other => return Err(PyTypeError::new_err(format!("version {other} of DLPack is not supported"))),
            }
        } else {
            (&capsule.pointer_checked(Some(c"dltensor"))?.cast::<DLManagedTensor>().as_ref().dl_tensor, 0)
        };
        let list = |entries: *mut i64| (0..tensor.ndim as isize).map(|axis| *entries.offset(axis)).collect();
        let read_only = flags & (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED) != 0;
        Ok(Tensor {
            data: (tensor.data as usize + tensor.byte_offset as usize, read_only),
            shape: list(tensor.shape),
            strides: (!tensor.strides.is_null()).then(|| list(tensor.strides)),
            typestr: match (tensor.dtype.code, tensor.dtype.lanes) {
                (DLDataTypeCode::kDLFloat, 1) => format!("float{}", tensor.dtype.bits),
                (DLDataTypeCode::kDLInt, 1) => format!("int{}", tensor.dtype.bits),
                _ => tensor.dtype.to_string(),
            },
        })
    }
}
