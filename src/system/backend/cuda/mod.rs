//! The CUDA back end: one rank's hold on one GPU.
//!
//! A call first reserves all that it needs, and then runs in a [`Session`], which allocates nothing
//! and waits only for its own streams. Dropping the [`Gpu`] gives everything back.

mod blocks;
mod card;
mod cublas;
mod current;
mod device;
mod driver;
mod library;
mod memory;
mod parking;
mod queue;
mod reserve;
mod ring;
mod session;
mod sharers;
mod stairs;
mod stopwatch;
mod stream;
mod tracks;
mod warm_up;

use std::sync::Arc;

pub(crate) use card::Card;
use device::PrimaryContext;
pub(crate) use driver::{CudaFault, Outcome};
pub(crate) use memory::device_bytes_of_process;
use memory::{Allocation, Residence, residence};
pub(crate) use parking::release_parked;
use queue::GpuQueue;
pub(crate) use reserve::Request;
pub(crate) use session::Session;
pub(crate) use sharers::Sharers;

use crate::data::error::{Error, Result};
use crate::data::scalar::Kind;
use crate::data::view::{Location, View};
use crate::planning::plan::Arena;
use crate::system::stats::Meter;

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
    /// The device memory, and how the call that was last reserved for uses it.
    tiles: Option<Allocation>,
    arena: Arena,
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
        Ok(Gpu { queue, tiles: None, arena: Arena::default(), workspace: None, device, name })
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
        self.tiles.as_ref().map_or(0, Allocation::len)
    }

    pub fn pinned_bytes(&self) -> usize {
        self.queue.pinned_bytes() + self.workspace.as_ref().map_or(0, Allocation::len)
    }

    /// No call may be running. The next one reserves its tiles anew.
    pub fn free_tiles(&mut self) {
        self.tiles = None;
    }

    pub fn free_pinned(&mut self) {
        self.workspace = None;
        self.queue.free_rings();
    }

    /// Pinned memory for the schedule's buffers, so that what MPI receives is uploaded from where it is.
    pub fn reserve_workspace(&mut self, bytes: usize) -> Outcome<*mut u8> {
        grow(&mut self.workspace, bytes, |bytes| Allocation::pinned(&self.device, bytes))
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

    /// Starts the call that was last reserved for.
    pub fn begin<'a>(&mut self, views: impl Iterator<Item = &'a View>, traced: bool) -> Outcome<Session<'_>> {
        let (bound, tracks) = (self.device.bind()?, &mut self.queue.streams.tracks);
        if traced {
            tracks.switch_on_stopwatch(&self.device)?;
        }
        for view in views.filter(|view| !view.arrays.is_empty()) {
            if let Location::Device(stream) = view.location {
                // SAFETY: whoever marked the view answers for its stream.
                unsafe { tracks.follow(stream)? };
            }
        }
        Ok(Session { gpu: self, is_finished: false, _bound: bound })
    }

    /// Ends the timing of a call, and adds it to the timeline of `meter`.
    pub fn end_timing(&mut self, meter: Option<&mut Meter>) -> Outcome {
        let _bound = self.device.bind()?;
        self.queue.streams.tracks.stopwatch.report(meter)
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
