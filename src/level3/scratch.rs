//! The memory of a driver's temporary matrices. All ranks have the same amount, and take the same from it.

use crate::data::layout::Layout;
use crate::data::scalar::{Kind, Op};
use crate::data::view::{Location, View};
use crate::engine::Performer;
use crate::planning::plan::{ALIGN, offload};

/// Columns that lie a multiple of this many bytes apart compete for a few sets of the cache.
const ALIASING_STRIDE: usize = 1024;

/// The most elements that a rank holds of a layout on a grid.
pub(super) fn local_size(layout: &Layout) -> usize {
    layout.axes[0].longest_class().saturating_mul(layout.axes[1].longest_class())
}

/// No temporary matrix in a layout takes more elements than this.
pub(super) fn padded_size(layout: &Layout) -> usize {
    local_size(layout).saturating_add(32 * (layout.axes[1].longest_class() + 2))
}

/// The part of it that is free.
#[derive(Clone, Copy)]
pub(super) struct Scratch {
    kind: Kind,
    rank: usize,
    location: Location,
    is_real: bool,
    next: *mut u8,
    bytes: usize,
}

impl Scratch {
    pub fn new(engine: &dyn Performer, kind: Kind, location: Location, (next, bytes): (*mut u8, usize)) -> Scratch {
        Scratch { kind, rank: engine.rank(), location, is_real: engine.is_real(), next, bytes }
    }

    /// In elements.
    pub fn room(&self) -> usize {
        self.bytes / self.kind.bytes()
    }

    /// A matrix on a grid, for which there is room. It holds nothing yet.
    pub fn take(&mut self, layout: &Layout, op: Op) -> View {
        let ([rows, cols], element) = (layout.axes.each_ref().map(|axis| axis.longest_class()), self.kind.bytes());
        let is_aliased = (rows * element).is_multiple_of(ALIASING_STRIDE) && 3 * rows * cols <= self.room();
        let (ld, alignment) = match self.location {
            Location::Host => (rows + if is_aliased { ALIGN / element } else { 0 }, ALIGN),
            _ => (offload::device_ld(self.kind, rows), 256),
        };
        let bytes = (ld * cols * element).next_multiple_of(alignment);
        assert!(bytes <= self.bytes, "a temporary matrix of {bytes} bytes exceeds the scratch memory");
        let cell = layout.first_cell(self.rank);
        if cfg!(debug_assertions) && self.is_real && self.location == Location::Host {
            let poison: u64 =
                if matches!(self.kind, Kind::F32 | Kind::C32) { 0x7fa0_0000_7fa0_0000 } else { 0x7ff4 << 48 };
            // SAFETY: the bytes are free scratch memory, and aligned. They now read as signalling NaNs, so that tests
            // notice if they are used, even if the result is dropped.
            (0..bytes / 8).for_each(|word| unsafe { self.next.cast::<u64>().add(word).write(poison) });
        }
        let own_ld = |cell| if self.location == Location::Host { ld - rows + layout.cell_shape(cell)[0] } else { ld };
        let view = View::single(layout, self.rank, self.next, cell.map_or(1, own_ld));
        (self.next, self.bytes) = (self.next.wrapping_add(bytes), self.bytes - bytes);
        View { op, location: self.location, ..view }
    }
}
