//! Lets the host work on a matrix wherever it lies: in place, or on copies of pieces of it.

use super::Matrix;
use crate::api::context::{Context, fingerprint};
use crate::data::error::{Error, Result};
use crate::data::layout::Layout;
use crate::data::scalar::{Op, Scalar};
use crate::data::view::{Location, MatMut, MatRef, View};

/// The most that a rank holds of a piece that is copied, unless a quarter of the budget is less.
const PIECE_BYTES: usize = 32 << 20;

/// What is done to the elements of a matrix.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Read,
    Change,
}

/// Gets the first row and column of a piece, and a sound view of it in host memory.
pub(super) type Visit<'a> = &'a mut dyn FnMut([usize; 2], &View);

impl Context {
    /// Collective: if that is asked for, checks that all ranks make the same `call`.
    pub(super) fn admit_alike(&mut self, call: impl std::hash::Hash) -> Result<()> {
        self.engine.transport.check_alive()?;
        if self.options().check_arguments && self.engine.transport.first_difference(&[fingerprint(&call)])?.is_some() {
            let argument = "the routine, the element type, a layout, an operation or a factor".into();
            return Err(Error::Mismatch { argument });
        }
        Ok(())
    }

    /// Whether a rank could hold too much of `copies` matrices in this layout.
    pub(super) fn exceeds_a_piece<T>(&self, layout: &Layout, copies: usize) -> bool {
        let allowed = self.options().max_memory.map_or(PIECE_BYTES, |budget| PIECE_BYTES.min(budget / 4));
        let share =
            layout.axes.iter().fold(layout.most_cells(), |share, axis| share.saturating_mul(axis.longest_class()));
        layout.shape().0.max(layout.shape().1) > 1 && share > allowed / size_of::<T>() / copies
    }

    /// Collective: a copy of `a` in host memory, in this layout.
    pub(super) fn copy_to_host<T: Scalar>(&mut self, a: &MatRef<T>, layout: &Layout) -> Result<Matrix<T>> {
        let made = Matrix::zeros(self, layout);
        let mut made = self.agree_on(made)?;
        self.redistribute(a, &mut made).map(|()| made)
    }

    /// Collective: if no rank has a fault in `ready` or in its view, shows `visit` all of `a` as it is stored, which
    /// makes it column-major. If only its diagonal matters, the pieces are squares along that.
    pub(super) fn visit<T: Scalar>(
        &mut self,
        (a, ready): (&View, Result<()>),
        (access, only_diagonal): (Access, bool),
        visit: Visit,
    ) -> Result<()> {
        a.layout.check_fits("a", self.ranks())?;
        let ready = ready.and_then(|()| a.check("a", self.rank()));
        let mut votes = [ready.is_err(), a.location != Location::Host].map(u64::from);
        self.engine.transport.max(&mut votes)?;
        if votes[0] != 0 {
            return self.agree(ready);
        }
        let mut a = View { op: Op::Plain, ..a.stored() };
        if only_diagonal {
            let order = a.shape()[0].min(a.shape()[1]);
            a = a.sub(0..order, 0..order, size_of::<T>())?;
        }
        if votes[1] == 0 {
            visit([0, 0], &a);
            return Ok(());
        }
        self.visit_copies::<T>(&a, [0, 0], (access, only_diagonal), visit)
    }

    fn visit_copies<T: Scalar>(
        &mut self,
        a: &View,
        corner: [usize; 2],
        how: (Access, bool),
        visit: Visit,
    ) -> Result<()> {
        if self.exceeds_a_piece::<T>(&a.layout, 1) {
            return halves(a.shape(), how.1).into_iter().try_for_each(|[rows, cols]| {
                let corner = [corner[0] + rows.start, corner[1] + cols.start];
                self.visit_copies::<T>(&a.sub(rows, cols, size_of::<T>())?, corner, how, visit)
            });
        }
        let mut copy = self.copy_to_host::<T>(&MatRef::wrap(a.clone()), &a.layout)?;
        visit(corner, &copy.view_mut().view);
        if how.0 == Access::Change { self.redistribute(&copy, MatMut::wrap(a.clone())) } else { Ok(()) }
    }
}

/// The rows and columns of two halves of a matrix, or of the two squares along its diagonal.
pub(super) fn halves([m, n]: [usize; 2], only_diagonal: bool) -> [[std::ops::Range<usize>; 2]; 2] {
    match () {
        () if only_diagonal => [[0..m / 2, 0..m / 2], [m / 2..m, m / 2..m]],
        () if m > n => [[0..m / 2, 0..n], [m / 2..m, 0..n]],
        () => [[0..m, 0..n / 2], [0..m, n / 2..n]],
    }
}
