//! Decides which tiles of A and B stay in the GPU's slots.
//!
//! A loop nest reads tiles in cycles, for which evicting the least recently used tile keeps nothing.
//! Since the nest says when each tile is needed again, the one needed last is evicted instead.

/// The tiles of this many steps are being multiplied or uploaded, or are about to be.
const STEPS_UNDER_WAY: usize = 3;

/// Where a tile's block of m or n starts, its length, and where its block of k starts.
pub(super) type TileId = [usize; 3];

#[derive(Clone, Copy, Default)]
struct Entry {
    tile: Option<TileId>,
    last_use: usize,
    next_use: usize,
}

pub(super) struct Slots(Vec<Entry>);

impl Slots {
    pub fn new(count: usize) -> Slots {
        Slots(vec![Entry::default(); count])
    }

    /// The slot for a tile that is read at `step` and again at `next_use`, and whether it is there already.
    pub fn find(&mut self, tile: TileId, step: usize, next_use: Option<usize>) -> (usize, bool) {
        let present = self.0.iter().position(|entry| entry.tile == Some(tile));
        let index = present.unwrap_or_else(|| self.victim(step));
        self.0[index] = Entry { tile: Some(tile), last_use: step, next_use: next_use.unwrap_or(usize::MAX) };
        (index, present.is_some())
    }

    fn victim(&self, step: usize) -> usize {
        let merit = |entry: &Entry| match entry.tile {
            None => (true, usize::MAX, usize::MAX),
            // Overwriting what the last steps read would make the upload wait for them.
            Some(_) if step - entry.last_use < STEPS_UNDER_WAY => (false, 0, step - entry.last_use),
            Some(_) => (true, entry.next_use, step - entry.last_use),
        };
        (0..self.0.len()).max_by_key(|&index| merit(&self.0[index])).expect("an operand that is uploaded has a slot")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn uploads(slots: usize, tiles: usize, passes: usize) -> usize {
        let mut slots = Slots::new(slots);
        let next_use = |step: usize| (step / tiles + 1 < passes).then_some(step + tiles);
        (0..tiles * passes).filter(|&step| !slots.find([step % tiles, 1, 0], step, next_use(step)).1).count()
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
