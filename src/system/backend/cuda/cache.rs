//! Decides which A or B tiles stay on the device.
//!
//! A loop nest reads tiles in cycles, for which evicting the least recently used tile keeps nothing.
//! Since the nest says when each tile is needed again, the one needed last is evicted instead.

use super::stream::Mark;

/// The tile being multiplied, the one being uploaded, and one to spare.
pub(super) const LEAST_SLOTS: usize = 3;

/// A tile that no later step reads.
pub(super) const NEVER: usize = usize::MAX;

/// Equal within a call only for tiles of equal content.
pub(super) type TileId = [usize; 2];

#[derive(Clone, Copy, Default)]
struct TileSlot {
    tile: Option<TileId>,
    /// Counts lookups from 1.
    last_use: usize,
    next_use: usize,
    last_reader: Option<Mark>,
}

#[derive(Default)]
pub(super) struct TileCache {
    slots: Vec<TileSlot>,
    lookups: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lookup {
    Present,
    /// The tile must be uploaded, after this product has read the slot's old one.
    Missing(Option<Mark>),
}

impl TileCache {
    pub fn reset(&mut self, slots: usize) {
        self.slots.clear();
        self.slots.resize(slots, TileSlot::default());
        self.lookups = 0;
    }

    /// The slot for a tile that step `next_use` will read again.
    pub fn find(&mut self, tile: TileId, next_use: usize) -> (usize, Lookup) {
        self.lookups += 1;
        let present = self.slots.iter().position(|slot| slot.tile == Some(tile));
        let index = present.unwrap_or_else(|| self.victim());
        let slot = &mut self.slots[index];
        *slot = TileSlot { tile: Some(tile), last_use: self.lookups, next_use, ..*slot };
        (index, if present.is_some() { Lookup::Present } else { Lookup::Missing(slot.last_reader) })
    }

    fn victim(&self) -> usize {
        let merit = |slot: &TileSlot| match slot.tile {
            None => (true, NEVER, usize::MAX),
            // Overwriting what the last steps read would make the upload wait for them.
            Some(_) if self.lookups - slot.last_use < LEAST_SLOTS => (false, 0, usize::MAX - slot.last_use),
            Some(_) => (true, slot.next_use, usize::MAX - slot.last_use),
        };
        (0..self.slots.len())
            .max_by_key(|&index| merit(&self.slots[index]))
            .expect("an operand that is uploaded has a slot")
    }

    pub fn note_reader(&mut self, index: usize, product: Mark) {
        self.slots[index].last_reader = Some(product);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn uploads(slots: usize, tiles: usize, passes: usize) -> usize {
        let mut cache = TileCache::default();
        cache.reset(slots);
        let next_use = |step: usize| if step / tiles + 1 < passes { step + tiles } else { NEVER };
        (0..tiles * passes).filter(|&step| cache.find([step % tiles, 0], next_use(step)).1 != Lookup::Present).count()
    }

    #[test]
    fn a_cycle_that_fits_is_uploaded_once() {
        assert_eq!(uploads(10, 10, 5), 10);
    }

    #[test]
    fn a_cycle_that_does_not_fit_is_kept_in_part() {
        // Each later pass uploads at most the tiles that do not fit beside the three in transit.
        assert!(uploads(13, 20, 5) <= 20 + 4 * 10);
    }
}
