//! cogemm's errors as Python's exceptions.

use cogemm::Error;
use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

pyo3::import_exception!(numpy.linalg, LinAlgError);

pub fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Argument { .. } | Error::Setting { .. } | Error::Mismatch { .. } => PyValueError::new_err(message),
        Error::Budget { .. } | Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
        Error::NotPositiveDefinite { order, .. } | Error::Singular { order, .. } => Python::attach(|py| {
            let exception = LinAlgError::new_err(message);
            exception.value(py).setattr("order", order).err().unwrap_or(exception)
        }),
        _ => PyRuntimeError::new_err(message),
    }
}
