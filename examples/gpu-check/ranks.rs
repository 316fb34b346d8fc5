//! The ranks that a check runs on: threads of this process, or the processes of an MPI job.

use std::time::Instant;

use cogemm::{Context, Options};

use crate::Outcome;

const CALLS: usize = 7;
/// From the second call on, a contestant stops once it has had this long.
const ENOUGH_SECONDS: f64 = 3.0;

/// All processes make the same calls, except of the first two methods.
pub trait Ranks: Sync {
    fn count(&self) -> usize;

    /// The lowest rank of this process.
    fn first(&self) -> usize;

    /// Runs `body` with a new context on each rank, and returns the results of this process's ranks.
    fn run<R: Send>(&self, options: Options, body: impl Fn(&mut Context) -> Outcome<R> + Sync) -> Outcome<Vec<R>>;

    /// The largest `value` of any process.
    fn largest(&self, value: f64) -> f64;

    /// Prints the line once, when all processes have come this far.
    fn say(&self, line: &str) {
        self.largest(0.0);
        if self.first() == 0 {
            println!("{line}");
        }
    }

    /// The shortest of a few calls, each timed on its slowest process.
    fn best_seconds(&self, mut call: impl FnMut() -> Outcome) -> Outcome<f64> {
        let (mut total, mut best) = (0.0, f64::INFINITY);
        self.largest(0.0);
        for done in 1..=CALLS {
            let start = Instant::now();
            call()?;
            let seconds = self.largest(start.elapsed().as_secs_f64());
            (total, best) = (total + seconds, best.min(seconds));
            if done >= 2 && total >= ENOUGH_SECONDS {
                break;
            }
        }
        Ok(best)
    }
}

pub struct Threads(pub usize);

impl Ranks for Threads {
    fn count(&self) -> usize {
        self.0
    }

    fn first(&self) -> usize {
        0
    }

    fn run<R: Send>(&self, options: Options, body: impl Fn(&mut Context) -> Outcome<R> + Sync) -> Outcome<Vec<R>> {
        Context::on_threads(self.0, options, body)?.into_iter().collect()
    }

    fn largest(&self, value: f64) -> f64 {
        value
    }
}

#[cfg(feature = "mpi")]
pub mod job {
    use cogemm::mpi::collective::SystemOperation;
    use cogemm::mpi::topology::SimpleCommunicator;
    use cogemm::mpi::traits::*;

    use super::*;

    /// It exists only while MPI runs.
    pub struct Job(());

    /// A failure ends the whole job, since the other ranks would wait for this one.
    pub fn run(body: impl FnOnce(&Job) -> Outcome) -> Outcome {
        let mpi = cogemm::mpi::initialize().ok_or("MPI did not start")?;
        body(&Job(())).inspect_err(|error| {
            eprintln!("gpu-check: FAILED on rank {}: {error}", mpi.world().rank());
            mpi.world().abort(1)
        })
    }

    impl Ranks for Job {
        fn count(&self) -> usize {
            SimpleCommunicator::world().size() as usize
        }

        fn first(&self) -> usize {
            SimpleCommunicator::world().rank() as usize
        }

        fn run<R: Send>(&self, options: Options, body: impl Fn(&mut Context) -> Outcome<R> + Sync) -> Outcome<Vec<R>> {
            let body = |context: &mut Context| body(context).map_err(|error| error as Box<dyn std::error::Error>);
            Ok(vec![Context::on_mpi(&SimpleCommunicator::world(), options, body)])
        }

        fn largest(&self, value: f64) -> f64 {
            let mut largest = value;
            SimpleCommunicator::world().all_reduce_into(&value, &mut largest, SystemOperation::max());
            largest
        }
    }
}
