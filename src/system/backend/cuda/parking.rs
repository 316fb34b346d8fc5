//! Keeps one set-up for each device between the contexts that use it.
//!
//! A ScaLAPACK program may make a grid for every product. Starting a CUDA context and cuBLAS for each
//! would take far longer than the product. A parked set-up holds no tiles and no pinned memory.

use std::sync::Arc;

use super::device::PrimaryContext;
use super::queue::GpuQueue;
use crate::system::fork::Lock;

struct Parked(GpuQueue, Arc<PrimaryContext>);

// SAFETY: streams, events and handles are not tied to a thread, and an idle queue uses none of its addresses.
unsafe impl Send for Parked {}

/// A static is never dropped, so nothing here calls CUDA while the process exits.
static PARKED: Lock<Vec<Parked>> = Lock::new(Vec::new());

/// The set-up that is parked for this device, unless the program has reset the device since.
pub(super) fn take(ordinal: usize) -> Option<(GpuQueue, Arc<PrimaryContext>)> {
    let mut parked = PARKED.lock();
    let index = parked.iter().position(|Parked(_, device)| device.card.ordinal == ordinal)?;
    let Parked(queue, device) = parked.swap_remove(index);
    device.check_alive().is_ok().then_some((queue, device))
}

/// Parks an idle queue in place of any other for its device.
pub(super) fn put(queue: GpuQueue, device: Arc<PrimaryContext>) {
    let mut parked = PARKED.lock();
    parked.retain(|Parked(_, other)| other.card.ordinal != device.card.ordinal);
    parked.push(Parked(queue, device));
}

pub(crate) fn release_parked() {
    PARKED.lock().clear();
}
