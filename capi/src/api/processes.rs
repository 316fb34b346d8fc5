//! Which process is which rank, for the layouts of BLACS grids.
//!
//! A layout names ranks of the context that it is used with, but BLACS knows only which process sits where in its
//! grid. Such a layout therefore keeps its processes, as ranks of `MPI_COMM_WORLD`, and is numbered when it is used.

use std::ffi::c_int;
use std::sync::Arc;

use cogemm::{Error, Grid, Layout, Result};
use mpi::ffi;

use crate::blacs::Blacs;

/// Some processes, each with a number: its rank in a context.
pub struct Processes {
    /// Each one's rank in `MPI_COMM_WORLD` and its number, sorted.
    numbers: Vec<(i32, usize)>,
}

impl Processes {
    /// The processes of these world ranks, numbered in this order.
    fn new(world_ranks: impl IntoIterator<Item = i32>) -> Self {
        let mut numbers: Vec<(i32, usize)> = world_ranks.into_iter().zip(0..).collect();
        numbers.sort_unstable();
        Processes { numbers }
    }

    /// Collective: those of a communicator.
    ///
    /// # Safety
    /// `comm` is the Fortran handle of a communicator of the running MPI, with `ranks` ranks.
    pub unsafe fn of_communicator(comm: i32, ranks: usize) -> Self {
        let (mut mine, mut all) = (0, vec![0; ranks]);
        // SAFETY: the caller's promise, and the list has room for a number from each rank.
        unsafe {
            ffi::MPI_Comm_rank(ffi::RSMPI_COMM_WORLD, &mut mine);
            let (int, comm) = (ffi::RSMPI_INT32_T, ffi::RSMPI_Comm_f2c(comm));
            ffi::MPI_Allgather((&raw const mine).cast(), 1, int, all.as_mut_ptr().cast(), 1, int, comm);
        }
        Processes::new(all)
    }

    fn count(&self) -> usize {
        self.numbers.len()
    }

    /// `None` too if two have this rank, as after `MPI_Comm_spawn`, where each has a world of its own.
    fn number(&self, world_rank: i32) -> Option<usize> {
        let rest = &self.numbers[self.numbers.partition_point(|entry| entry.0 < world_rank)..];
        let is_it = |index: usize| rest.get(index).is_some_and(|entry| entry.0 == world_rank);
        (is_it(0) && !is_it(1)).then(|| rest[0].1)
    }
}

/// What a `cogemm_layout` handle stands for.
#[derive(Clone)]
pub struct HeldLayout {
    /// Its ranks mean nothing if there is a BLACS grid.
    layout: Layout,
    blacs: Option<Arc<BlacsGrid>>,
}

struct BlacsGrid {
    shape: (usize, usize),
    /// Row after row.
    world_ranks: Vec<i32>,
    /// The grid that the caller described, by which the ranks outside it have to go.
    stated: Option<Grid>,
}

impl From<Layout> for HeldLayout {
    fn from(layout: Layout) -> Self {
        HeldLayout { layout, blacs: None }
    }
}

impl HeldLayout {
    /// The layout of a ScaLAPACK descriptor. Its BLACS grid decides, if this process is in it; else the `stated` one.
    pub fn of_descriptor(entries: &[c_int], stated: Option<Grid>) -> Result<Self> {
        let (fault, handle) = (|problem: String| Error::argument("descriptor", problem), entries[1]);
        let blacs = if handle < 0 { None } else { Blacs::if_present().map_err(fault)? };
        let Some((blacs, member)) = blacs.and_then(|blacs| Some((blacs, blacs.member(handle.into())?))) else {
            let problem = || fault(format!("its CTXT is {handle}, but this process is in no such BLACS grid"));
            return Ok(Layout::from_descriptor(entries, &stated.ok_or_else(problem)?)?.into());
        };
        let shape @ (rows, cols) = (member.shape[0] as usize, member.shape[1] as usize);
        if let Some((height, width)) = stated.as_ref().map(Grid::shape).filter(|stated| *stated != shape) {
            return Err(fault(format!(
                "its CTXT names a {rows} x {cols} BLACS grid, but the stated grid is {height} x {width}; \
                 for a grid that is not of BLACS, set CTXT to -1"
            )));
        }
        let layout = Layout::from_descriptor(entries, &Grid::new(rows, cols))?;
        Ok(HeldLayout {
            layout,
            blacs: Some(Arc::new(BlacsGrid { shape, world_ranks: blacs.world_ranks(&member), stated })),
        })
    }

    pub fn shape(&self) -> (usize, usize) {
        self.layout.shape()
    }

    /// The layout in the ranks of a context with these `processes`. `name` is the argument that held it.
    pub fn in_context(self, name: &str, processes: &Processes) -> Result<Layout> {
        let Some(blacs) = &self.blacs else { return Ok(self.layout) };
        let grid = blacs.among(processes).ok_or_else(|| {
            Error::argument(name, "the BLACS grid of its descriptor has a process that the context lacks")
        })?;
        if processes.count() > blacs.world_ranks.len() && blacs.stated.as_ref().is_some_and(|stated| *stated != grid) {
            let problem = "the BLACS grid of its descriptor is not in the stated order, which the context's ranks \
                           outside that grid cannot know; create the context on the grid's processes alone, or \
                           list their ranks with cogemm_layout_cyclic";
            return Err(Error::argument(name, problem));
        }
        self.on(&grid)
    }

    /// The layout for a question that names no context: in the ranks of the smallest of the `contexts` that has its
    /// whole grid. If none has, the grid's processes count from 0 in the order of `MPI_COMM_WORLD`.
    pub fn in_smallest_of(self, contexts: impl FnOnce() -> Vec<Arc<Processes>>) -> Result<Layout> {
        let Some(blacs) = &self.blacs else { return Ok(self.layout) };
        let (mut candidates, mut sorted) = (contexts(), blacs.world_ranks.clone());
        candidates.sort_by_key(|processes| processes.count());
        sorted.sort_unstable();
        candidates.push(Arc::new(Processes::new(sorted)));
        let grid = candidates.iter().find_map(|processes| blacs.among(processes));
        self.on(&grid.ok_or_else(|| Error::argument("layout", "its BLACS grid reaches beyond MPI_COMM_WORLD"))?)
    }

    fn on(&self, grid: &Grid) -> Result<Layout> {
        let (rows, cols, _) = self.layout.as_cyclic().expect("a descriptor's layout is block-cyclic");
        Layout::cyclic(rows, cols, grid)
    }
}

impl BlacsGrid {
    /// The grid in the numbers of these `processes`. `None` if it has one that is not among them.
    fn among(&self, processes: &Processes) -> Option<Grid> {
        let ranks: Vec<usize> = self.world_ranks.iter().map(|&rank| processes.number(rank)).collect::<Option<_>>()?;
        let (rows, cols) = self.shape;
        // Where the caller was right, this is the very grid that the ranks outside it have.
        let is_true = |stated: &&Grid| {
            ranks.iter().enumerate().all(|(cell, &rank)| stated.position(rank) == Some((cell / cols, cell % cols)))
        };
        self.stated.as_ref().filter(is_true).cloned().or_else(|| Grid::with_ranks(rows, cols, &ranks).ok())
    }
}
