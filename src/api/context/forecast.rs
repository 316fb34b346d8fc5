//! The operations besides `gemm`, forecast without a context.

use num_complex::Complex64;

use super::operations::check_sum;
use super::structured::check_shapes;
use crate::data::call::Call;
use crate::data::dims::{Operand, PerOperand};
use crate::data::error::{Error, Result};
use crate::data::layout::Layout;
use crate::data::routine::Routine;
use crate::data::scalar::{Kind, Op};
use crate::data::view::View;
use crate::engine::{Forecast, Forecaster, Performer};
use crate::level3;
use crate::planning::plan::Planner;

impl Planner {
    /// Counts the products, moves and local kernels that any routine but `gemm` would issue.
    ///
    /// `output` is the matrix that it writes. `inputs` are the others, in the order of the [`Context`](crate::Context)
    /// method's arguments. The time that this takes grows with the messages of all ranks.
    ///
    /// ```
    /// use cogemm::{Grid, Kind, Layout, Planner, Routine, Uplo};
    ///
    /// let a = Layout::block_cyclic((2000, 2000), (64, 64), &Grid::new(2, 2))?;
    /// let forecast = Planner::new(4).forecast(Routine::Potrf(Uplo::Lower), Kind::F64, &[], &a)?;
    /// assert!(forecast.traffic.iter().all(|rank| rank.received > 0));
    /// # Ok::<(), cogemm::Error>(())
    /// ```
    pub fn forecast(
        &self,
        routine: Routine,
        kind: Kind,
        inputs: &[(&Layout, Op)],
        output: &Layout,
    ) -> Result<Forecast> {
        let (machine, wanted) = (self.machine()?, routine.inputs().len());
        if routine == Routine::Gemm {
            return Err(Error::argument("routine", "gemm has one plan, which Planner::plan makes"));
        }
        if inputs.len() != wanted {
            return Err(Error::argument("inputs", format!("{routine} takes {wanted}, not {}", inputs.len())));
        }
        let ranks = machine.ranks();
        let view = |(layout, op)| View { op, ..View::single::<u8>(layout, ranks, std::ptr::null(), 1) };
        let output = (output, Op::Plain);
        let [a, b, c] = [inputs.first(), inputs.last(), None].map(|input| view(input.copied().unwrap_or(output)));
        let (views, alpha, beta) = (PerOperand([&a, &b, &c]), Complex64::ONE, Complex64::ZERO);
        for &x in routine.inputs().iter().chain([&Operand::C]) {
            views[x].layout.check_fits(routine.argument(x), ranks)?;
        }
        let call = Call { routine, kind, alpha, beta, views, triangle: None };
        let mut forecaster = Forecaster::new(machine);
        match routine {
            Routine::Add => check_sum(&call).and_then(|()| forecaster.operate(&call, None, Ok(())))?,
            _ => check_shapes(&call).and_then(|()| level3::perform(&mut forecaster, &call, Ok(())))?,
        }
        Ok(forecaster.forecast)
    }
}
