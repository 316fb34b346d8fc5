//! The ranks that a command runs on: the processes of an MPI launcher, or else threads.

use cogemm::{Context, Cyclic, Grid, Layout, Matrix, Options};

use crate::CommandFault;

/// What launchers call a process's rank and the job's size.
const LAUNCHERS: [(&str, &str); 5] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("PMIX_RANK", "SLURM_STEP_NUM_TASKS"),
    ("PALS_RANKID", "PMI_SIZE"),
    ("ALPS_APP_PE", "PMI_SIZE"),
];

/// This process's rank, and the job's size if it is known; `None` without a launcher.
pub fn launched() -> Option<(usize, Option<usize>)> {
    let number = |name: &str| std::env::var(name).ok()?.parse::<usize>().ok();
    let slurm = || Some((number("SLURM_PROCID")?, Some(number("SLURM_STEP_NUM_TASKS")?)));
    LAUNCHERS.iter().find_map(|(rank, size)| Some((number(rank)?, number(size)))).or_else(slurm)
}

/// This process's rank as far as it is known without MPI. Rank 0 speaks for the job.
pub fn launched_rank() -> usize {
    launched().map_or(0, |(rank, _)| rank)
}

/// The MPI family of this build. Only MPICH's handles are integers.
#[cfg(feature = "mpi")]
pub const FAMILY: Option<&str> = Some(if size_of::<cogemm::mpi::ffi::MPI_Comm>() == 4 { "MPICH" } else { "Open MPI" });
#[cfg(not(feature = "mpi"))]
pub const FAMILY: Option<&str> = None;

pub enum Team {
    Threads(usize),
    #[cfg(feature = "mpi")]
    Processes(cogemm::mpi::environment::Universe),
}

/// The Fortran handle of a context's ranks, if they are MPI processes.
pub type CommHandle = Option<i32>;

impl Team {
    /// The launcher's processes, or without one `threads` threads.
    pub fn start(threads: usize) -> Result<Team, CommandFault> {
        launched().map_or(Ok(Team::Threads(threads)), |(_, size)| Team::join(size))
    }

    #[cfg(feature = "mpi")]
    fn join(size: Option<usize>) -> Result<Team, CommandFault> {
        let started = cogemm::mpi::initialize_with_threading(cogemm::mpi::Threading::Funneled);
        let team = Team::Processes(started.ok_or("MPI does not start")?.0);
        match size {
            Some(size) if size > 1 && team.ranks() == 1 => Err(format!(
                "the launcher started {size} processes, but each is alone: it does not belong to {}, which this \
                 cogemm was built for; use that MPI's mpirun, or rebuild with make MPICC=/path/to/mpicc",
                FAMILY.unwrap_or_default()
            )
            .into()),
            _ => Ok(team),
        }
    }

    #[cfg(not(feature = "mpi"))]
    fn join(_: Option<usize>) -> Result<Team, CommandFault> {
        Err("this cogemm was built without MPI; start it without a launcher".into())
    }

    pub fn ranks(&self) -> usize {
        match self {
            Team::Threads(ranks) => *ranks,
            #[cfg(feature = "mpi")]
            Team::Processes(universe) => cogemm::mpi::topology::Communicator::size(&universe.world()) as usize,
        }
    }

    pub fn is_mpi(&self) -> bool {
        !matches!(self, Team::Threads(_))
    }

    /// Whether this process has rank 0.
    pub fn leads(&self) -> bool {
        match self {
            Team::Threads(_) => true,
            #[cfg(feature = "mpi")]
            Team::Processes(universe) => cogemm::mpi::topology::Communicator::rank(&universe.world()) == 0,
        }
    }

    /// Collective: if a process has a fault, all get the first such. Nodes may differ in their files.
    pub fn agree<T>(&self, outcome: Result<T, CommandFault>) -> Result<T, CommandFault> {
        match self {
            Team::Threads(_) => outcome,
            #[cfg(feature = "mpi")]
            Team::Processes(universe) => {
                use cogemm::mpi::traits::{Communicator, CommunicatorCollectives, Root};

                let world = universe.world();
                let (mine, mut first) = (if outcome.is_err() { world.rank() } else { i32::MAX }, 0);
                world.all_reduce_into(&mine, &mut first, cogemm::mpi::collective::SystemOperation::min());
                if first == i32::MAX {
                    return outcome;
                }
                let mut text = outcome.err().map(|fault| fault.to_string().into_bytes()).unwrap_or_default();
                text.resize(4096, 0);
                world.process_at_rank(first).broadcast_into(&mut text[..]);
                let place = if first == 0 { String::new() } else { format!("on rank {first}: ") };
                Err((place + String::from_utf8_lossy(&text).trim_end_matches('\0')).into())
            }
        }
    }

    /// Collective: runs `body` on the first `ranks` ranks, and gives rank 0's result to the process that has that rank.
    /// `body` fails on all its ranks or on none.
    pub fn run<R: Send>(
        &self,
        ranks: usize,
        options: cogemm::Result<Options>,
        body: impl Fn(&mut Context, CommHandle) -> Result<R, CommandFault> + Sync,
    ) -> Result<Option<R>, CommandFault> {
        match self {
            Team::Threads(_) => {
                let results = Context::on_threads(ranks, options?, |context| body(context, None))?;
                Ok(results.into_iter().collect::<Result<Vec<R>, CommandFault>>()?.into_iter().next())
            }
            #[cfg(feature = "mpi")]
            Team::Processes(universe) => {
                use cogemm::mpi::topology::{Color, Communicator};
                use cogemm::mpi::traits::AsRaw;

                let world = universe.world();
                let color = if (world.rank() as usize) < ranks { Color::with_value(0) } else { Color::undefined() };
                let outcome = world.split_by_color(color).map(|comm| {
                    let mut context = Context::with_options(&comm, options)?;
                    // SAFETY: the communicator is live.
                    let result = body(&mut context, Some(unsafe { cogemm::mpi::ffi::RSMPI_Comm_c2f(comm.as_raw()) }))?;
                    context.finalize()?;
                    Ok::<R, CommandFault>(result)
                });
                // The ranks that sit out must learn of a failure, or they would wait in the next collective.
                Ok(self.agree(outcome.transpose())?.filter(|_| self.leads()))
            }
        }
    }
}

/// Collective: the ranks' `values`, of one length above 0, one after another on rank 0. The others get nothing.
pub fn gather(context: &mut Context, values: &[u64]) -> cogemm::Result<Vec<u64>> {
    let (len, ranks) = (values.len(), context.ranks());
    let layout = Layout::block_cyclic((len, ranks), (len, 1), &Grid::new(1, ranks))?;
    let mine = Matrix::from_fn(context, &layout, |i, _| f64::from_bits(values[i]))?;
    Ok(context.unobserved(|context| context.gather(0, &mine))?.into_iter().flatten().map(f64::to_bits).collect())
}

/// Collective: each rank's text, on rank 0.
pub fn gather_text(context: &mut Context, text: &str) -> cogemm::Result<Vec<String>> {
    let len = reduce(context, [text.len() as u64 + 1], u64::max)?[0] as usize;
    let padded: Vec<u64> = text.bytes().map(u64::from).chain(std::iter::repeat(0)).take(len).collect();
    let bytes: Vec<u8> = gather(context, &padded)?.into_iter().map(|byte| byte as u8).collect();
    Ok(bytes.chunks(len).map(|text| String::from_utf8_lossy(text).trim_end_matches('\0').into()).collect())
}

/// Collective: folds the ranks' `values` one by one, and gives all the result.
pub fn reduce<const N: usize>(
    context: &mut Context,
    values: [u64; N],
    fold: fn(u64, u64) -> u64,
) -> cogemm::Result<[u64; N]> {
    let all = gather(context, &values)?;
    let folded = |i: usize, _| f64::from_bits(all.chunks(N).map(|rank| rank[i]).reduce(fold).unwrap_or(0));
    let root = Matrix::from_fn(context, &Layout::on_rank((N, 1), 0), folded)?;
    let everywhere = Layout::cyclic(Cyclic::new(N, N), Cyclic::new(1, 1).replicated(), &Grid::new(1, context.ranks()))?;
    let mut copies = Matrix::zeros(context, &everywhere)?;
    context.unobserved(|context| context.redistribute(&root, &mut copies))?;
    Ok(std::array::from_fn(|i| copies.local()[i].to_bits()))
}
