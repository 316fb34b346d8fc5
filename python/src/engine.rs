//! A context, whose calls run without the GIL.

use cogemm::{Complex32, Complex64, Context, Error, Options};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::error::exception;
use crate::routines::Call;

/// What a `cogemm.Context` wraps; empty once it is closed.
#[pyclass(module = "cogemm._native")]
pub struct Engine(Option<Context>);

// SAFETY: a context's MPI handles belong to the process, not to a thread. Which threads may use them is the
// program's choice of thread level.
unsafe impl Send for Engine {}
// SAFETY: every method takes `&mut self`, which PyO3 gives to one thread at a time.
unsafe impl Sync for Engine {}

impl Engine {
    fn without_gil<R: Send>(
        &mut self,
        py: Python<'_>,
        body: impl FnOnce(&mut Context) -> cogemm::Result<R> + Send,
    ) -> PyResult<R> {
        let engine = &mut *self;
        let outcome = py.detach(move || {
            let Engine(context) = engine;
            context.as_mut().map(body)
        });
        outcome.ok_or_else(|| PyValueError::new_err("the context is closed"))?.map_err(exception)
    }
}

#[pymethods]
impl Engine {
    #[new]
    fn new(py: Python<'_>, fortran_handle: i32, settings: Vec<(String, String)>) -> PyResult<Self> {
        let options = Options::from_env().and_then(|mut options| {
            settings.iter().try_for_each(|(name, value)| options.set(name, value)).map(|()| options)
        });
        // SAFETY: the package passes the handle of a live communicator of the MPI that this module is linked to.
        let start = || unsafe { Context::from_fortran_handle(fortran_handle, options) };
        py.detach(|| start().map(|context| Engine(Some(context)))).map_err(exception)
    }

    fn run(&mut self, py: Python<'_>, call: Call) -> PyResult<Vec<u8>> {
        self.without_gil(py, |context| {
            // SAFETY: the package describes arrays of this type truly, and holds them until the call returns.
            let outcome = unsafe {
                match call.dtype {
                    'f' => call.run::<f32>(context),
                    'd' => call.run::<f64>(context),
                    'F' => call.run::<Complex32>(context),
                    'D' => call.run::<Complex64>(context),
                    other => Err(Error::argument("dtype", format!("{other} is none of f, d, F and D"))),
                }
            };
            // The engine may find a fault on one rank only, such as an array on another GPU. All raise that one.
            let cause = outcome.as_ref().err().filter(|&error| *error != Error::PeerFailed);
            context.agree(cause.cloned().map_or(Ok(()), Err)).and(outcome)
        })
    }

    fn kernel(&mut self, py: Python<'_>) -> PyResult<String> {
        self.without_gil(py, |context| Ok(context.kernel()))
    }

    fn stats(&mut self, py: Python<'_>) -> PyResult<[u64; 7]> {
        let stats = self.without_gil(py, |context| Ok(context.stats()))?;
        let [a, b, c, d] = [stats.bytes_held, stats.peak_bytes_held, stats.gpu_bytes_held, stats.peak_gpu_bytes_held];
        Ok([stats.calls, stats.bytes_sent, stats.bytes_received, a as u64, b as u64, c as u64, d as u64])
    }

    fn release(&mut self, py: Python<'_>) -> PyResult<()> {
        self.without_gil(py, |context| {
            context.release();
            Ok(())
        })
    }

    fn close(&mut self) -> PyResult<()> {
        self.0.take().map_or(Ok(()), Context::finalize).map_err(exception)
    }
}
