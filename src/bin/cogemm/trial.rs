//! Checks and times one product, with cogemm and with ScaLAPACK in turn, on the same matrices.

use std::time::Instant;

use cogemm::{Complex32, Complex64, Context, Kind, Matrix, Scalar};

use crate::check::{self, Case};
use crate::scalapack::Scalapack;
use crate::team::{self, Handle};
use crate::{Fault, room};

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
    pub fn median(&self) -> f64 {
        (self.samples[self.samples.len() / 2] + self.samples[(self.samples.len() - 1) / 2]) / 2.0
    }
}

pub struct Outcome {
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
    pub case: &'a Case,
    pub effort: Effort,
    pub scalapack: &'a Result<Scalapack, String>,
    pub comm: Handle,
}

/// Runs one library's product on C.
type Contender<'a, T> = &'a dyn Fn(&mut Context, &mut Matrix<T>) -> cogemm::Result<()>;

impl Trial<'_> {
    /// Collective. `tick` is called after each round of samples.
    pub fn run(&self, context: &mut Context, tick: &dyn Fn()) -> Result<Outcome, Fault> {
        room::check(context, &self.case.problem)?;
        let missing = self.scalapack.as_ref().map(drop).map_err(|why| cogemm::Error::argument("scalapack", why));
        let scalapack = match context.agree(missing) {
            Err(cogemm::Error::Argument { problem, .. }) => Err(problem),
            _ => self.scalapack.as_ref().map_err(String::clone),
        };
        match self.case.problem.kind() {
            Kind::F32 => self.race::<f32>(context, scalapack, tick),
            Kind::F64 => self.race::<f64>(context, scalapack, tick),
            Kind::C32 => self.race::<Complex32>(context, scalapack, tick),
            _ => self.race::<Complex64>(context, scalapack, tick),
        }
    }

    /// Collective: operand `x`, on all ranks or on none.
    fn matrix<T: Scalar>(&self, context: &mut Context, x: usize) -> cogemm::Result<Matrix<T>> {
        let made = Matrix::from_fn(context, &self.case.problem.layouts()[x], |i, j| check::element(x, i, j));
        context.agree(made.as_ref().map(drop).map_err(Clone::clone)).and(made)
    }

    fn race<T: Scalar>(
        &self,
        context: &mut Context,
        scalapack: Result<&Scalapack, String>,
        tick: &dyn Fn(),
    ) -> Result<Outcome, Fault> {
        let Case { problem, alpha, beta } = self.case;
        let [alpha, beta] = [alpha, beta].map(|&factor| T::narrow(f64::from(factor).into()));
        let (a, b, [op_a, op_b]) = (self.matrix::<T>(context, 0)?, self.matrix::<T>(context, 1)?, problem.ops());
        let threads = context.options().threads.unwrap_or(1);
        let rival = scalapack.and_then(|library| library.prepare(problem, self.comm, context.rank(), threads));
        let ours: Contender<T> = &|context, c| context.gemm(alpha, a.op(op_a), b.op(op_b), beta, c);
        let theirs: Contender<T> = &|_, c| {
            // SAFETY: the matrices were made from the same problem.
            rival.iter().for_each(|rival| unsafe { rival.gemm(alpha, &a, &b, beta, c) });
            Ok(())
        };
        let contenders = &[ours, theirs][..1 + usize::from(rival.is_ok())];

        let (mut timings, mut c, mut held) = (Vec::new(), None, [0; 3]);
        for (index, &contender) in contenders.iter().enumerate() {
            drop(c.take());
            let c = c.insert(self.matrix(context, 2)?);
            let mut figures = [0; 3];
            let first = time(context, 1, &mut |context| {
                let before = context.stats();
                contender(context, c)?;
                let after = context.stats();
                let planning = (after.planning - before.planning).as_nanos() as u64;
                figures = [after.bytes_received - before.bytes_received, after.peak_bytes_held as u64, planning];
                Ok(())
            })?;
            if index == 0 {
                held = team::reduce(context, figures, u64::max)?;
            }
            timings.push(Timing { right: check::is_right(context, self.case, c)?, first, samples: Vec::new() });
        }
        let mut c = c.ok_or("no library ran")?;
        let mut calls = vec![1; contenders.len()];
        for (index, contender) in contenders.iter().enumerate().filter(|(i, _)| timings[*i].first < 0.05) {
            // The first call was slowed by setting up, so a second tells how many make a sample.
            let once = time(context, 1, &mut |context| contender(context, &mut c))?;
            calls[index] = (self.effort.sample_seconds / once).clamp(1.0, 1e4) as usize;
        }
        for _ in 0..self.effort.samples {
            for ((contender, timing), &calls) in contenders.iter().zip(&mut timings).zip(&calls) {
                timing.samples.push(time(context, calls, &mut |context| contender(context, &mut c))?);
            }
            tick();
        }
        timings.iter_mut().for_each(|timing| timing.samples.sort_by(f64::total_cmp));
        let ours = timings.remove(0);
        let theirs = rival.as_ref().map(|_| timings.remove(0)).map_err(String::clone);
        Ok(Outcome { ours, theirs, bytes_received: held[0], workspace_bytes: held[1], planning: held[2] as f64 * 1e-9 })
    }
}

/// Collective: the slowest rank's seconds a call, over `calls` calls.
fn time(
    context: &mut Context,
    calls: usize,
    call: &mut dyn FnMut(&mut Context) -> cogemm::Result<()>,
) -> cogemm::Result<f64> {
    context.agree(Ok(()))?;
    let start = Instant::now();
    let outcome = (0..calls).try_for_each(|_| call(context));
    let nanos = start.elapsed().as_nanos() as u64;
    context.agree(outcome)?;
    Ok(team::reduce(context, [nanos], u64::max)?[0] as f64 * 1e-9 / calls as f64)
}
