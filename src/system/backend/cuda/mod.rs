//! The CUDA back end: one rank's hold on one GPU.
//!
//! A call first reserves all that it needs, and then runs in a [`Session`], which allocates nothing
//! and waits only for its own streams. Dropping the [`Gpu`] gives everything back.

mod cache;
mod card;
mod cublas;
mod current;
mod device;
mod driver;
mod library;
mod link;
mod memory;
mod parking;
mod queue;
mod resident;
mod session;
mod sharers;
mod stopwatch;
mod stream;
mod warm_up;

use std::sync::Arc;

pub(crate) use card::Card;
use device::{Bound, PrimaryContext};
pub(crate) use driver::{CudaFault, Outcome};
pub(crate) use memory::device_bytes_of_process;
use memory::{Allocation, Residence, residence};
pub(crate) use parking::release_parked;
use queue::{GpuQueue, GpuTiling};
pub(crate) use session::Session;
pub(crate) use sharers::Sharers;

use super::cpu::Cpu;
use crate::data::dims::{Operand, PerDim, PerOperand};
use crate::data::error::{Error, Result};
use crate::data::scalar::{Kind, Op};
use crate::data::view::{Location, View};
use crate::planning::plan::{Plan, offload};
use crate::system::stats::Meter;

/// A ring that cannot be had is halved, down to this size.
const LEAST_RING: usize = 64 << 10;

/// Whether the driver shows a device, usable or not.
pub(crate) fn sees_a_device() -> bool {
    driver::start().is_ok()
}

/// Checks that the libraries are there, and the device if one is named.
pub(crate) fn probe(named: Option<usize>) -> Outcome {
    Card::choose(named, 0)?;
    cublas::load().map(drop)
}

pub(crate) struct Gpu {
    queue: GpuQueue,
    arena: Option<Allocation>,
    workspace: Option<Allocation>,
    device: Arc<PrimaryContext>,
    name: String,
}

impl Gpu {
    /// Sets the card up, or takes over the set-up that was parked for it.
    pub fn open(card: Card) -> Outcome<Gpu> {
        cublas::load()?;
        let name = card.name()?;
        let (queue, device) = match parking::take(card.ordinal) {
            Some(parked) => parked,
            None => {
                let device = PrimaryContext::open(card)?;
                (device.bind().and_then(|_bound| GpuQueue::new(&device))?, device)
            }
        };
        Ok(Gpu { queue, arena: None, workspace: None, device, name })
    }

    /// Frees the memory, and keeps the rest for the next [`Gpu::open`] of this card.
    pub fn park(mut self) {
        self.free_pinned();
        parking::put(self.queue, self.device);
    }

    pub fn card(&self) -> Card {
        self.device.card
    }

    /// False once the program has reset the device.
    pub fn is_alive(&self) -> bool {
        self.device.check_alive().is_ok()
    }

    /// Whether the caller has made another device current.
    pub fn is_left_behind(&self) -> bool {
        current::ordinal().is_ok_and(|current| current.is_some_and(|ordinal| ordinal != self.card().ordinal))
    }

    pub fn describe(&self) -> String {
        format!("GPU {} ({})", self.card().ordinal, self.name)
    }

    /// The device's free and total bytes.
    pub fn memory(&self) -> Outcome<(usize, usize)> {
        self.device.memory()
    }

    pub fn device_bytes(&self) -> usize {
        self.arena.as_ref().map_or(0, Allocation::len)
    }

    pub fn pinned_bytes(&self) -> usize {
        self.queue.link.pinned_bytes() + self.workspace.as_ref().map_or(0, Allocation::len)
    }

    /// No call may be running. The next one reserves its tiles anew.
    pub fn free_tiles(&mut self) {
        self.arena = None;
    }

    pub fn free_pinned(&mut self) {
        self.workspace = None;
        self.queue.link.free_ring();
    }

    /// Pinned memory for the schedule's buffers, so that what MPI receives is uploaded from where it is.
    pub fn reserve_workspace(&mut self, bytes: usize) -> Outcome<*mut u8> {
        grow(&mut self.workspace, bytes, |bytes| Allocation::pinned(&self.device, bytes))
    }

    /// A ring through which tiles of `tile` bytes pass in a few pieces, but of at most `most` bytes.
    pub fn reserve_ring(&mut self, tile: usize, most: usize) -> Outcome {
        // Rounded up, so that slowly growing calls do not each pin memory anew.
        let mut bytes = tile.min(most).max(LEAST_RING).next_power_of_two().saturating_mul(2).min(most);
        loop {
            match self.queue.link.reserve(&self.device, bytes) {
                Err(fault) if fault.out_of_memory && bytes >= 2 * LEAST_RING => bytes /= 2,
                outcome => return outcome,
            }
        }
    }

    /// Device memory for a plan that was made for `budget`. If that much is refused, no tile is kept for later steps.
    pub fn reserve_for_plan(&mut self, plan: &Plan, views: PerOperand<&View>, budget: usize) -> Outcome {
        let (block, nest) = (plan.block(), plan.nest);
        let mut bytes = offload::slot_bytes(plan.problem.kind, PerDim(block));
        for operand in
            Operand::ALL.into_iter().filter(|&x| views[x].location != Location::Host && plan.buffers[x].bytes == 0)
        {
            bytes[operand] = 0;
        }
        let tiling =
            |budget: usize| GpuTiling { block, bytes, slots: offload::slots(bytes, &nest, budget), nest: Some(nest) };
        match self.reserve_tiles(tiling(budget)) {
            Err(fault) if fault.out_of_memory => self.reserve_tiles(tiling(0)),
            outcome => outcome,
        }?;
        self.warm_up(plan.problem.kind, Operand::INPUTS.map(|x| views[x].op), budget)
    }

    /// Device memory for products of up to `block`, in any order; they are cut into parts that fit `budget`.
    pub fn reserve_for_parts(&mut self, kind: Kind, ops: [Op; 2], block: [usize; 3], budget: usize) -> Outcome {
        let mut side = 4 * offload::EFFICIENT;
        loop {
            let block = block.map(|size| size.clamp(1, side));
            let tiling = GpuTiling {
                block,
                bytes: offload::slot_bytes(kind, PerDim(block)),
                slots: offload::PIPELINE_SLOTS,
                nest: None,
            };
            let outcome = match tiling.arena_bytes() {
                needed if needed <= budget => self.reserve_tiles(tiling).and_then(|()| self.warm_up(kind, ops, budget)),
                needed => Err(CudaFault {
                    message: format!("tiles need {needed} bytes of GPU memory, but {budget} are available"),
                    out_of_memory: true,
                }),
            };
            match outcome {
                Err(fault) if fault.out_of_memory && side > 8 => side /= 2,
                outcome => return outcome,
            }
        }
    }

    fn reserve_tiles(&mut self, tiling: GpuTiling) -> Outcome {
        let arena = grow(&mut self.arena, tiling.arena_bytes(), |bytes| Allocation::on_device(&self.device, bytes))?;
        self.queue.begin(arena, tiling);
        Ok(())
    }

    /// Refuses a view that claims to be on this device and is not. It has passed [`View::check`].
    pub fn check_view(&self, name: &str, view: &View, kind: Kind) -> Result<()> {
        if view.location == Location::Host {
            return Ok(());
        }
        let _bound = self.device.bind()?;
        for (&cell, array) in view.layout.cells(view.rank).iter().zip(&view.arrays) {
            let last = array.at(view.layout.cell_shape(cell).map(|len| len.saturating_sub(1)), kind.bytes());
            let here = Residence::Device(self.card().ordinal);
            let problem = match [residence(array.ptr, 1)?, residence(last.ptr, 1)?] {
                [Residence::Device(other), _] if other != self.card().ordinal => {
                    format!("it lies on GPU {other}, but the rank uses {}", self.describe())
                }
                [first, _] if first != here => "it is marked as GPU memory, but is host memory".into(),
                [_, last] if last != here => "its last element lies outside GPU memory".into(),
                _ if !(array.ptr as usize).is_multiple_of(kind.bytes()) => {
                    format!("cuBLAS needs it aligned to {} bytes", kind.bytes())
                }
                _ => continue,
            };
            return Err(Error::argument(name, format!("on rank {}, {problem}", view.rank)));
        }
        Ok(())
    }

    /// Starts a call for which the ring, and the tiles if it multiplies, have been reserved.
    pub fn begin(&mut self, views: &[&View], traced: bool) -> Outcome<Bound> {
        let bound = self.device.bind()?;
        if traced {
            self.queue.link.stopwatch.switch_on(&self.device, &self.queue.side)?;
        }
        for view in views.iter().filter(|view| !view.arrays.is_empty()) {
            if let Location::Device(stream) = view.location {
                // SAFETY: whoever marked the view answers for its stream.
                unsafe { self.queue.follow(stream)? };
            }
        }
        Ok(bound)
    }

    /// The back end of the call that has begun.
    pub fn session<'a>(&'a mut self, cpu: &'a mut Cpu, bound: Bound) -> Session<'a> {
        Session::new(&mut self.queue, cpu, bound)
    }

    /// Ends the timing of a call, and adds it to the timeline of `meter`.
    pub fn end_timing(&mut self, meter: Option<&mut Meter>) -> Outcome {
        let _bound = self.device.bind()?;
        self.queue.link.stopwatch.report(meter)
    }
}

/// Makes `buffer` hold at least `bytes`. The old memory goes first, so the two are never held together.
fn grow(
    buffer: &mut Option<Allocation>,
    bytes: usize,
    allocate: impl FnOnce(usize) -> Outcome<Allocation>,
) -> Outcome<*mut u8> {
    if buffer.as_ref().map_or(0, Allocation::len) < bytes {
        *buffer = None;
        *buffer = Some(allocate(bytes)?);
    }
    Ok(buffer.as_ref().map_or(std::ptr::dangling_mut(), Allocation::ptr))
}
