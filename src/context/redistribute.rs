//! Moving a matrix from one layout to another.

use num_complex::Complex64;

use super::Context;
use super::cache::Key;
use crate::error::{Error, Result};
use crate::layout::Layout;
use crate::matrix::Matrix;
use crate::observe::Observer;
use crate::pipeline::Call;
use crate::scalar::Scalar;
use crate::schedule::Redistribution;
use crate::view::{MatMut, MatRef};

impl Context {
    /// Collective: copies `a`, after its [`Op`](crate::Op), into the layout of `c`. Bits are copied exactly.
    pub fn redistribute<'a, 'c, T: Scalar>(
        &mut self,
        a: impl Into<MatRef<'a, T>>,
        c: impl Into<MatMut<'c, T>>,
    ) -> Result<()> {
        self.add(T::narrow(Complex64::ONE), a, T::default(), c)
    }

    /// Collective: `c = alpha * a + beta * c`, in any two layouts, where `a` carries its own [`Op`](crate::Op).
    /// With `beta = 0`, `c` is not read; with `alpha = 0`, `a` is not.
    pub fn add<'a, 'c, T: Scalar>(
        &mut self,
        alpha: T,
        a: impl Into<MatRef<'a, T>>,
        beta: T,
        c: impl Into<MatMut<'c, T>>,
    ) -> Result<()> {
        let (a, c) = (a.into(), c.into());
        self.transfer(&Call {
            kind: T::KIND,
            alpha: alpha.widen(),
            beta: beta.widen(),
            views: [&a.view, &a.view, &c.view],
        })
    }

    /// Collective: spreads a column-major matrix that `root` holds whole. Other ranks' `whole` is not used.
    pub fn scatter<T: Scalar>(&mut self, root: usize, whole: &[T], layout: &Layout) -> Result<Matrix<T>> {
        let (source, rank) = (Layout::on_rank(layout.shape(), root), self.rank());
        source.check_fits("root", self.ranks())?;
        let (rows, cols) = layout.shape();
        let made = match rows.checked_mul(cols) {
            size if rank == root && size != Some(whole.len()) => Err(Error::argument(
                "whole",
                format!("it has {} elements, but the layout is {rows} x {cols}", whole.len()),
            )),
            _ => Matrix::zeros(self, layout),
        };
        self.agree(made.as_ref().map(drop).map_err(Error::clone))?;
        let mut matrix = made?;
        self.redistribute(MatRef::from_slice(&source, rank, whole, rows)?, &mut matrix)?;
        Ok(matrix)
    }

    /// Collective: the whole of `a`, column-major, on `root`; and `None` on the other ranks.
    pub fn gather<'a, T: Scalar>(&mut self, root: usize, a: impl Into<MatRef<'a, T>>) -> Result<Option<Vec<T>>> {
        let a = a.into();
        let target = Layout::on_rank(a.shape(), root);
        target.check_fits("root", self.ranks())?;
        let made = Matrix::zeros(self, &target);
        self.agree(made.as_ref().map(drop).map_err(Error::clone))?;
        let mut whole = made?;
        self.redistribute(a, &mut whole)?;
        Ok((self.rank() == root).then(|| whole.into_local()))
    }

    fn transfer(&mut self, call: &Call) -> Result<()> {
        self.transport.check_alive()?;
        if self.options.check_arguments {
            self.compare_arguments("redistribute", call)?;
        }
        let [a, _, c] = call.views;
        let (from, to) = (a.shape(), c.shape());
        if from != to {
            return Err(Error::argument(
                "c",
                format!("C is {} x {}, but op(A) is {} x {}", to[0], to[1], from[0], from[1]),
            ));
        }
        a.layout.check_fits("a", self.ranks())?;
        c.layout.check_fits("c", self.ranks())?;
        self.meter.stats.calls += 1;
        if self.observer.is_some() {
            Observer::watch_transfer(self, call, Context::move_matrix)
        } else {
            self.move_matrix(call)
        }
    }

    /// Runs a redistribution whose global arguments have been checked.
    fn move_matrix(&mut self, call: &Call) -> Result<()> {
        let [a, _, c] = call.views;
        if let Some(outcome) = self.scale_only(call, call.alpha == Complex64::ZERO) {
            return outcome;
        }
        let schedule = self.schedule(Key::Transfer(Redistribution {
            kind: call.kind,
            from: a.layout.clone(),
            op: a.op,
            to: c.layout.clone(),
        }))?;
        self.run(&schedule, call, None)
    }
}
