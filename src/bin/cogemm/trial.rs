//! Checks and times one call, with cogemm and with ScaLAPACK in turn, on the same matrices.

use std::cell::Cell;
use std::time::{Duration, Instant};

use cogemm::{Complex32, Complex64, Context, Kind, Layout, Matrix, Scalar};

use crate::case::TrialCase;
use crate::measured::Measured;
use crate::scalapack::Scalapack;
use crate::team::{self, CommHandle};
use crate::{CommandFault, check, room};

/// How thoroughly to time.
#[derive(Clone, Copy)]
pub struct Effort {
    /// Samples for each library.
    pub samples: usize,
    /// A sample repeats a short call until about this many seconds have passed.
    pub sample_seconds: f64,
}

/// One library's result. Times are the slowest rank's, in seconds a call.
pub struct Timing {
    pub right: bool,
    pub first: f64,
    /// In increasing order.
    pub samples: Vec<f64>,
}

impl Timing {
    pub fn seconds(&self) -> Measured {
        Measured::of(&self.samples)
    }
}

pub struct TrialOutcome {
    pub ours: Timing,
    /// Or why ScaLAPACK did not run.
    pub theirs: Result<Timing, String>,
    /// The most that a rank received in one of cogemm's calls.
    pub bytes_received: u64,
    /// The most workspace that a rank held.
    pub workspace_bytes: u64,
    /// The most seconds that a rank spent on the plan and its schedule.
    pub planning: f64,
}

pub struct Trial<'a> {
    pub case: &'a TrialCase,
    pub effort: Effort,
    pub scalapack: &'a Result<Scalapack, String>,
    pub comm: CommHandle,
}

/// Makes one library's call on `a`, `b` and `c`.
type Contender<'a, T> = &'a dyn Fn(&mut Context, &mut [Matrix<T>; 3]) -> cogemm::Result<()>;

/// The matrices of a call.
struct TrialMatrices<T> {
    matrices: [Matrix<T>; 3],
    output: usize,
    /// The input that the result replaces, if there is one. A factor cannot be factorised again.
    original: Option<Matrix<T>>,
}

impl Trial<'_> {
    /// Collective. `tick` is called after each round of samples.
    pub fn run(&self, context: &mut Context, tick: &dyn Fn()) -> Result<TrialOutcome, CommandFault> {
        room::check(context, self.case)?;
        let missing = self.scalapack.as_ref().map(drop).map_err(|why| cogemm::Error::argument("scalapack", why));
        let scalapack = match context.agree(missing) {
            Err(cogemm::Error::Argument { problem, .. }) => Err(problem),
            _ => self.scalapack.as_ref().map_err(String::clone),
        };
        match self.case.kind {
            Kind::F32 => self.race::<f32>(context, scalapack, tick),
            Kind::F64 => self.race::<f64>(context, scalapack, tick),
            Kind::C32 => self.race::<Complex32>(context, scalapack, tick),
            _ => self.race::<Complex64>(context, scalapack, tick),
        }
    }

    /// Collective: makes matrix `x` anew, on all ranks or on none.
    fn fill<T: Scalar>(&self, context: &mut Context, x: usize, matrix: &mut Matrix<T>) -> cogemm::Result<()> {
        *matrix = nothing(context)?;
        let made = check::matrix(context, self.case, x).map(|made| *matrix = made);
        context.agree(made)
    }

    /// Collective.
    fn operands<T: Scalar>(&self, context: &mut Context) -> cogemm::Result<TrialMatrices<T>> {
        let (empty, routine) = (nothing(context)?, self.case.routine);
        let (mut original, output) = (routine.is_in_place().then(|| empty.clone()), routine.output());
        let mut matrices = [empty.clone(), empty.clone(), empty];
        self.case.stored().try_for_each(|x| self.fill(context, x, &mut matrices[x]))?;
        original.iter_mut().try_for_each(|original| self.fill(context, output, original))?;
        Ok(TrialMatrices { matrices, output, original })
    }

    fn race<T: Scalar>(
        &self,
        context: &mut Context,
        scalapack: Result<&Scalapack, String>,
        tick: &dyn Fn(),
    ) -> Result<TrialOutcome, CommandFault> {
        let (case, mut operands) = (self.case, self.operands::<T>(context)?);
        let rival = scalapack.and_then(|library| {
            library.set_threads(context.options().threads.unwrap_or(1));
            library.prepare(case, self.comm, [context.rank(), context.ranks()])
        });
        let ours: Contender<T> = &|context, matrices| case.run(context, matrices);
        let theirs: Contender<T> = &|_, matrices| {
            // SAFETY: the matrices were made from the same case.
            rival.iter().for_each(|rival| unsafe { rival.run(matrices) });
            Ok(())
        };
        let contenders = &[ours, theirs][..1 + usize::from(rival.is_ok())];

        let (mut timings, mut held) = (Vec::new(), [0; 3]);
        for (index, &contender) in contenders.iter().enumerate() {
            if index > 0 && operands.original.is_none() {
                self.fill(context, operands.output, &mut operands.matrices[operands.output])?;
            }
            let figures = Cell::new([0; 3]);
            let first = operands.time(context, 1, &|context, matrices| {
                let before = context.stats();
                contender(context, matrices)?;
                let after = context.stats();
                let planning = (after.planning - before.planning).as_nanos() as u64;
                figures.set([after.bytes_received - before.bytes_received, after.peak_bytes_held as u64, planning]);
                Ok(())
            })?;
            if index == 0 {
                held = team::reduce(context, figures.get(), u64::max)?;
            }
            let right = check::is_right(context, case, &operands.matrices[operands.output])?;
            timings.push(Timing { right, first, samples: Vec::new() });
        }
        let mut calls = vec![1; contenders.len()];
        for (index, contender) in contenders.iter().enumerate().filter(|(i, _)| timings[*i].first < 0.05) {
            // The first call was slowed by setting up, so a second tells how many make a sample.
            let once = operands.time(context, 1, contender)?;
            calls[index] = (self.effort.sample_seconds / once).clamp(1.0, 1e4) as usize;
        }
        for _ in 0..self.effort.samples {
            for ((contender, timing), &calls) in contenders.iter().zip(&mut timings).zip(&calls) {
                timing.samples.push(operands.time(context, calls, contender)?);
            }
            tick();
        }
        timings.iter_mut().for_each(|timing| timing.samples.sort_by(f64::total_cmp));
        let ours = timings.remove(0);
        let theirs = rival.as_ref().map(|_| timings.remove(0)).map_err(String::clone);
        Ok(TrialOutcome {
            ours,
            theirs,
            bytes_received: held[0],
            workspace_bytes: held[1],
            planning: held[2] as f64 * 1e-9,
        })
    }
}

fn nothing<T: Scalar>(context: &Context) -> cogemm::Result<Matrix<T>> {
    Matrix::zeros(context, &Layout::on_rank((0, 0), 0))
}

impl<T: Scalar> TrialMatrices<T> {
    fn restore(&mut self) {
        if let Some(original) = &self.original {
            self.matrices[self.output].local_mut().copy_from_slice(original.local());
        }
    }

    /// Collective: the slowest rank's seconds a call, over `calls` calls. The clock stops while an input is restored.
    fn time(&mut self, context: &mut Context, calls: usize, call: Contender<T>) -> cogemm::Result<f64> {
        self.restore();
        context.agree(Ok(()))?;
        let (start, mut restoring) = (Instant::now(), Duration::ZERO);
        let outcome = (0..calls).try_for_each(|index| {
            if index > 0 && self.original.is_some() {
                let start = Instant::now();
                self.restore();
                restoring += start.elapsed();
            }
            call(context, &mut self.matrices)
        });
        let nanos = (start.elapsed() - restoring).as_nanos() as u64;
        context.agree(outcome)?;
        Ok(team::reduce(context, [nanos], u64::max)?[0] as f64 * 1e-9 / calls as f64)
    }
}
