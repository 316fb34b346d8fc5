//! The optional check that all ranks make the same call.

use super::{Context, fingerprint};
use crate::error::{Error, Result};
use crate::pipeline::Call;

impl Context {
    /// Collective: names the first global argument that differs between ranks, and shares any rank's local fault.
    pub(super) fn compare_arguments(&mut self, routine: &str, call: &Call) -> Result<()> {
        let [a, b, c] = call.views;
        let scalar = |value: num_complex::Complex64| fingerprint(&[value.re + 0.0, value.im + 0.0].map(f64::to_bits));
        let arguments = [
            ("the routine that they call", fingerprint(&routine)),
            ("the element type", call.kind as u64),
            ("the operation on A (transa)", a.op as u64),
            ("the operation on B (transb)", b.op as u64),
            ("m (the rows of C)", c.shape()[0] as u64),
            ("n (the columns of C)", c.shape()[1] as u64),
            ("k (the columns of op(A))", a.shape()[1] as u64),
            ("alpha", scalar(call.alpha)),
            ("beta", scalar(call.beta)),
            ("the layout of A (its descriptor or offsets)", fingerprint(&a.layout)),
            ("the layout of B (its descriptor or offsets)", fingerprint(&b.layout)),
            ("the layout of C (its descriptor or offsets)", fingerprint(&c.layout)),
        ];
        match self.transport.first_difference(&arguments.map(|argument| argument.1))? {
            Some(first) => Err(Error::Mismatch { argument: arguments[first].0.into() }),
            None => Ok(()),
        }
    }
}
