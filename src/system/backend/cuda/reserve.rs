//! Finds out where a call's operands lie, and takes all that it needs of the GPU and of pinned memory.

use super::cublas::CublasHandle;
use super::driver::{CudaFault, Outcome};
use super::memory::{Allocation, Residence, residence};
use super::ring::CHUNKS;
use super::stream::Patch;
use super::tracks::Track;
use super::{Gpu, grow};
use crate::data::call::Call;
use crate::data::dims::{Operand, PerOperand};
use crate::data::view::{Location, View};
use crate::planning::plan::{Arena, Place, Site};
use crate::planning::schedule::Schedule;

/// A chunk of a ring has this many bytes for every four threads: enough for the link to run at its full rate.
const CHUNK_BYTES: usize = 2 << 20;
/// Rings that cannot be had are halved, down to this size.
const LEAST_RINGS: usize = 64 << 10;

/// A call whose views have been checked, and what its rank may use for it.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub schedule: Schedule<'a>,
    pub call: &'a Call<'a>,
    pub workspace: *mut u8,
    pub mpi_takes_device: bool,
    pub threads: usize,
    /// The most bytes of device memory, and of pinned memory for the rings.
    pub budget: usize,
    pub largest_rings: usize,
    /// It is a step of a routine for which [`Gpu::pledge`] has taken everything.
    pub is_pledged: bool,
}

fn patches(view: &View, element: usize) -> impl Iterator<Item = Patch> {
    view.blocks().map(move |(cell, array)| Patch { array, shape: view.layout.cell_shape(cell), element })
}

impl Gpu {
    /// If device memory is refused, it tries with fewer tiles that stay, and under a plan for the cores with smaller ones.
    pub fn reserve(&mut self, request: &Request) -> Outcome {
        let _bound = self.device.bind()?;
        let (&Request { schedule, call, budget, .. }, site) = (request, self.survey(request)?);
        let arena = |room: usize| match (schedule, schedule.plan()) {
            (_, Some(plan)) => Arena::for_product(plan, site, room),
            (Schedule::Transfer(transfer), _) => Arena::for_sum(transfer, site, room),
            _ => Arena::empty(site),
        };
        self.arena = arena(budget);
        if self.arena.bytes > budget {
            let message = format!("tiles need {} bytes of GPU memory, but {budget} are available", self.arena.bytes);
            return Err(CudaFault { message, out_of_memory: true });
        }
        if request.is_pledged {
            return Ok(());
        }
        while let Err(fault) =
            grow(&mut self.tiles, self.arena.bytes, |bytes| Allocation::on_device(&self.device, bytes))
        {
            match arena(self.arena.bytes / 2) {
                smaller if fault.out_of_memory && smaller.bytes < self.arena.bytes => self.arena = smaller,
                _ => return Err(fault),
            }
        }
        self.reserve_rings(call, request.threads, request.largest_rings)?;
        self.warm_up(call.kind, schedule.plan(), budget)
    }

    /// Takes all that the steps of a level-3 routine can need: so many bytes of the device, the rings, and cuBLAS's
    /// kernels. Returns where those bytes start.
    pub fn pledge(&mut self, call: &Call, bytes: usize, threads: usize, largest_rings: usize) -> Outcome<*mut u8> {
        let (_bound, streams) = (self.device.bind()?, &mut self.queue.streams);
        if streams.bulk.is_none() {
            streams.bulk = Some(CublasHandle::new(&self.device, streams.tracks.stream(Track::Bulk))?);
        }
        let start = grow(&mut self.tiles, bytes, |bytes| Allocation::on_device(&self.device, bytes))?;
        self.arena = Arena::default();
        self.reserve_rings(call, threads, largest_rings)?;
        self.warm_up_for_level3(call.kind, bytes).map(|()| start)
    }

    /// Prepares a program, which has no arena and whose operations each find their own places.
    pub fn prepare_program(&mut self, workspace: *mut u8) {
        let workspace = if self.has_pinned(workspace) { Place::Pinned } else { Place::Pageable };
        self.arena = Arena::empty(Site { workspace, ..Site::default() });
    }

    fn has_pinned(&self, workspace: *mut u8) -> bool {
        self.workspace.as_ref().is_some_and(|ours| ours.ptr() == workspace)
    }

    /// Whether the GPU copies from and to these bytes of host memory by itself.
    fn reaches(&self, start: *mut u8, bytes: usize) -> Outcome<bool> {
        Ok(self.card().is_coherent()? || residence(start, bytes)? == Residence::Pinned)
    }

    /// Where the operands lie that a call uses. Its views have been checked.
    pub fn places(&self, call: &Call) -> Outcome<PerOperand<Place>> {
        let (_bound, mut places) = (self.device.bind()?, PerOperand([Place::Pageable; 3]));
        for &x in call.inputs().iter().chain(call.operands().next().map(|_| &Operand::C)) {
            let mut answers = patches(call.views[x], call.kind.bytes()).map(|it| self.reaches(it.array.ptr, it.span()));
            places[x] = match call.views[x].location {
                Location::Device(_) | Location::Arena => Place::Device,
                _ if answers.try_fold(true, |all, one| one.map(|one| all && one))? => Place::Pinned,
                _ => Place::Pageable,
            };
        }
        Ok(places)
    }

    fn survey(&self, &Request { schedule, call, workspace, mpi_takes_device, .. }: &Request) -> Outcome<Site> {
        let operands = self.places(call)?;
        // Where an operand lies on the device, cuBLAS reads the workspace, so that counts as pinned only if it is ours.
        let is_pinned = self.has_pinned(workspace)
            || !operands.0.contains(&Place::Device) && self.reaches(workspace, schedule.workspace_bytes())?;
        let workspace = if is_pinned { Place::Pinned } else { Place::Pageable };
        Ok(Site { operands, workspace, mpi_takes_device, reads_old: call.beta != num_complex::Complex64::ZERO })
    }

    fn reserve_rings(&mut self, call: &Call, threads: usize, largest_rings: usize) -> Outcome {
        let blocks = call.operands().flat_map(|(_, view)| patches(view, call.kind.bytes()));
        let sizes = blocks.map(|it| it.shape[0] * it.shape[1] * it.element).chain(self.arena.slot_bytes.0);
        // Rounded up, so that slowly growing calls do not each pin memory anew.
        let useful = 2 * sizes.fold(LEAST_RINGS, usize::max).min(largest_rings).next_power_of_two();
        let mut bytes = (2 * CHUNKS * CHUNK_BYTES * threads.div_ceil(4)).min(useful).min(largest_rings);
        loop {
            match self.queue.reserve_rings(&self.device, bytes) {
                Err(fault) if fault.out_of_memory && bytes >= 2 * LEAST_RINGS => bytes /= 2,
                outcome => return outcome,
            }
        }
    }
}
