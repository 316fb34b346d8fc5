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
use crate::engine::{Forecast, Forecaster, Performer, Recorder};
use crate::level3;
use crate::planning::plan::Planner;

const MOST_BYTES: usize = usize::MAX >> 8;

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
        let mut forecaster = Forecaster::new(self.machine()?);
        imagine(&mut forecaster, (routine, kind), inputs, output).map(|()| forecaster.forecast)
    }

    /// A rank's tasks in such a routine, as the lines of `cogemm plan --actions`.
    ///
    /// # Errors
    /// The routine does not go by panels alone, or the planner has GPUs.
    pub fn list_tasks(
        &self,
        routine: Routine,
        kind: Kind,
        inputs: &[(&Layout, Op)],
        output: &Layout,
        rank: usize,
    ) -> Result<String> {
        let machine = self.machine()?;
        if machine.has_gpus() {
            return Err(Error::argument("routine", format!("the tasks of {routine} are listed only for the cores")));
        }
        let mut recorder = Recorder::new(machine, rank);
        imagine(&mut recorder, (routine, kind), inputs, output).and_then(|()| recorder.lines(kind))
    }
}

/// Gives a call on matrices that have no memory to a performer that needs none.
fn imagine(
    performer: &mut dyn Performer,
    (routine, kind): (Routine, Kind),
    inputs: &[(&Layout, Op)],
    output: &Layout,
) -> Result<()> {
    let (ranks, rank, wanted) = (performer.machine().ranks(), performer.rank(), routine.inputs().len());
    if routine == Routine::Gemm {
        return Err(Error::argument("routine", "gemm has one plan, which Planner::plan makes"));
    }
    if inputs.len() != wanted {
        return Err(Error::argument("inputs", format!("{routine} takes {wanted}, not {}", inputs.len())));
    }
    let view = |x: usize, (layout, op): (&Layout, Op)| {
        let ld = layout.shape().0.max(layout.shape().1);
        View { op, ..View::single(layout, rank, Recorder::address(x), ld) }
    };
    let c = view(2, (output, Op::Plain));
    let [a, b] = [(0, inputs.first()), (1, inputs.last())].map(|(x, it)| it.map_or(c.clone(), |&it| view(x, it)));
    let (views, alpha, beta) = (PerOperand([&a, &b, &c]), Complex64::ONE, Complex64::ZERO);
    for &x in routine.inputs().iter().chain([&Operand::C]) {
        views[x].layout.check_fits(routine.argument(x), ranks)?;
        if views[x].shape().iter().fold(kind.bytes(), |bytes, &len| bytes.saturating_mul(len)) > MOST_BYTES {
            return Err(Error::argument(routine.argument(x), "it has over 64 PiB, which is too much to count"));
        }
    }
    let call = Call { routine, kind, alpha, beta, views, triangle: None };
    if routine == Routine::Add { check_sum(&call) } else { check_shapes(&call) }?;
    let mut perform = |call: &Call| match routine {
        Routine::Add => performer.operate(call, None, Ok(())),
        _ => level3::perform(performer, call, Ok(())),
    };
    call.as_stored(&mut perform)
}
