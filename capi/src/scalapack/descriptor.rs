//! ScaLAPACK's array descriptors, of both kinds, and the layouts that they describe.

use std::cmp::Ordering;
use std::ops::Range;

use cogemm::{Cyclic, Grid, Layout, MatMut, MatRef, Scalar};

use super::routine::Pointer;
use crate::blacs::Width;

/// The source coordinate that gives every process along an axis a copy.
pub const REPLICATED: i64 = -1;

/// How the rows, or the columns, of a whole matrix are dealt out. Unchecked.
#[derive(Clone, Copy, Debug, Default)]
pub struct DescriptorAxis {
    pub len: i64,
    pub first_block: i64,
    pub block: i64,
    pub source: i64,
}

/// A descriptor as the caller wrote it. With an unknown `dtype`, only `handle` means anything.
#[derive(Clone, Copy, Debug, Default)]
pub struct Descriptor {
    pub dtype: i64,
    pub handle: i64,
    pub axes: [DescriptorAxis; 2],
    pub lld: i64,
}

/// The part of a matrix that a call names. Unchecked.
#[derive(Clone, Copy, Debug)]
pub struct Submatrix {
    /// This rank's local array of the whole matrix.
    pub data: Pointer,
    pub descriptor: Descriptor,
    /// The first row and column, counted from 1.
    pub start: [i64; 2],
    /// Rows and columns, as stored.
    pub size: [i64; 2],
    /// The descriptor's position among the arguments. The row and the column stand before it.
    pub position: i64,
}

/// Where a rank sits.
pub struct Seat<'a> {
    /// The matrix's grid.
    pub grid: &'a Grid,
    /// Its number in the context's communicator.
    pub rank: usize,
    /// Its row and column in the grid; any, if it is outside.
    pub place: [i64; 2],
}

impl DescriptorAxis {
    /// How many indices the process at `place` holds, of `processes` along this axis.
    /// The axis must be valid.
    #[inline]
    pub fn local_len(&self, place: i64, processes: i64) -> i64 {
        if self.source == REPLICATED || processes == 1 {
            return self.len;
        }
        let behind_source = place - self.source;
        let turn = behind_source + if behind_source < 0 { processes } else { 0 };
        let first = if turn == 0 { self.first_block.min(self.len) } else { 0 };
        // After the first block, dealing starts at the process behind the source.
        let turn = if turn == 0 { processes } else { turn } - 1;
        let rest = (self.len - self.first_block).max(0);
        let blocks = rest / self.block;
        let last = match turn.cmp(&(blocks % processes)) {
            Ordering::Less => self.block,
            Ordering::Equal => rest % self.block,
            Ordering::Greater => 0,
        };
        first + blocks / processes * self.block + last
    }

    /// The `len` indices after the first `skipped`, as an axis of their own.
    #[inline]
    fn part(&self, skipped: i64, len: i64, processes: i64) -> Self {
        match skipped - self.first_block {
            _ if self.source == REPLICATED => Self { len, first_block: self.block, ..*self },
            short @ ..0 => Self { len, first_block: -short, ..*self },
            rest => {
                let source = ((self.source as u64 + 1 + (rest / self.block) as u64) % processes as u64) as i64;
                Self { len, first_block: self.block - rest % self.block, block: self.block, source }
            }
        }
    }

    #[inline]
    fn cyclic(&self) -> Cyclic {
        let axis = Cyclic::new(self.len as usize, self.block as usize).first(self.first_block as usize);
        if self.source == REPLICATED { axis.replicated() } else { axis.source(self.source as usize) }
    }
}

impl Descriptor {
    /// Reads no more entries than the descriptor's type has.
    ///
    /// # Safety
    /// `entries` points to a descriptor whose integers have this width.
    #[inline]
    pub unsafe fn read(width: Width, entries: Pointer) -> Self {
        // SAFETY: every descriptor starts with its type and context, and the type gives its length.
        unsafe {
            match width.read(entries) {
                [1, _] => Self::from_nine(width.read(entries)),
                [2, _] => Self::from_eleven(width.read(entries)),
                [dtype, handle] => Self { dtype, handle, ..Self::default() },
            }
        }
    }

    #[inline]
    pub fn from_nine([dtype, handle, m, n, mb, nb, rsrc, csrc, lld]: [i64; 9]) -> Self {
        Self::from_eleven([dtype, handle, m, n, mb, nb, mb, nb, rsrc, csrc, lld])
    }

    #[inline]
    fn from_eleven(entries: [i64; 11]) -> Self {
        let axis = |which: usize| DescriptorAxis {
            len: entries[2 + which],
            first_block: entries[4 + which],
            block: entries[6 + which],
            source: entries[8 + which],
        };
        Self { dtype: entries[0], handle: entries[1], axes: [axis(0), axis(1)], lld: entries[10] }
    }

    /// Words to add to a refusal if this descriptor, read with `width`, seems to have the other width.
    pub fn width_hint(&self, width: Width) -> &'static str {
        let [rows, cols] = self.axes;
        match width {
            // Every second entry is then the upper half of a small number.
            Width::Narrow if rows.first_block > 0 && [self.handle, cols.len, cols.first_block] == [0; 3] => {
                "; the program seems to pass 64-bit integers, but its ScaLAPACK has 32-bit ones"
            }
            // CTXT is then made of M and N.
            Width::Wide if self.handle > i32::MAX.into() => {
                "; the program seems to pass 32-bit integers, but its ScaLAPACK has 64-bit ones"
            }
            _ => "",
        }
    }
}

impl Submatrix {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.size[0] == 0 || self.size[1] == 0
    }

    /// The number of elements over all ranks. It means something only if the sizes are legal.
    #[inline]
    pub fn elements(&self) -> usize {
        (self.size[0] as usize).saturating_mul(self.size[1] as usize)
    }

    /// The key of a fault in the first row (0) or the first column (1).
    #[inline]
    pub fn offset_key(&self, which: usize) -> i64 {
        100 * (self.position - 2 + which as i64)
    }

    /// Whether the first row (0) or column (1) is the first of a block. The descriptor must be valid.
    pub fn starts_a_block(&self, which: usize) -> bool {
        (self.start[which] - 1) % self.descriptor.axes[which].block == 0
    }

    /// How many rows (0) or columns (1) of the matrix come before the window. An empty one may start anywhere.
    #[inline]
    fn skipped(&self, which: usize) -> i64 {
        if self.is_empty() { 0 } else { self.start[which] - 1 }
    }

    /// The window's rows (0) or columns (1) as an axis of their own. The descriptor must be valid.
    #[inline]
    pub fn part(&self, which: usize, processes: i64) -> DescriptorAxis {
        self.descriptor.axes[which].part(self.start[which] - 1, self.size[which], processes)
    }

    /// The local rows (0) or columns (1) of the window on the process at `place`. The descriptor must be valid.
    pub fn local_range(&self, which: usize, place: i64, processes: i64) -> Range<usize> {
        let held_of_first =
            |len| DescriptorAxis { len, ..self.descriptor.axes[which] }.local_len(place, processes) as usize;
        held_of_first(self.skipped(which))..held_of_first(self.skipped(which) + self.size[which])
    }

    /// The window in the engine's terms.
    ///
    /// # Safety
    /// The window has passed the checks, and its array can be read during `'a` wherever it holds a
    /// part of the window.
    #[inline]
    pub unsafe fn view<'a, T: Scalar>(&self, seat: &Seat) -> cogemm::Result<MatRef<'a, T>> {
        let (layout, first) = self.locate::<T>(seat)?;
        // SAFETY: the caller's promise.
        Ok(unsafe { MatRef::from_raw_parts(&layout, seat.rank, first, self.descriptor.lld as usize) })
    }

    /// # Safety
    /// As [`Self::view`], and the window can be written too.
    #[inline]
    pub unsafe fn view_mut<'a, T: Scalar>(&self, seat: &Seat) -> cogemm::Result<MatMut<'a, T>> {
        let (layout, first) = self.locate(seat)?;
        // SAFETY: the caller's promise.
        Ok(unsafe { MatMut::from_raw_parts(&layout, seat.rank, first, self.descriptor.lld as usize) })
    }

    /// The window's rows (0) or columns (1), and how many local ones come before them.
    #[inline(always)]
    fn side(&self, which: usize, seat: &Seat, processes: i64) -> (Cyclic, usize) {
        let (whole, skipped) = (self.descriptor.axes[which], self.skipped(which));
        let before = if skipped == 0 {
            0
        } else {
            DescriptorAxis { len: skipped, ..whole }.local_len(seat.place[which], processes)
        };
        (whole.part(skipped, self.size[which], processes).cyclic(), before as usize)
    }

    /// The window's layout, and the address of this rank's first element in it. This is what the
    /// engine's `sub` would find from the whole matrix, at a fraction of the cost.
    #[inline(always)]
    fn locate<T>(&self, seat: &Seat) -> cogemm::Result<(Layout, *mut T)> {
        let (grid_rows, grid_cols) = seat.grid.shape();
        let ((rows, row), (cols, col)) = (self.side(0, seat, grid_rows as i64), self.side(1, seat, grid_cols as i64));
        // Null stays null, so that the engine can report it.
        let offset =
            if self.data.is_null() { 0 } else { col.wrapping_mul(self.descriptor.lld as usize).wrapping_add(row) };
        Ok((Layout::cyclic(rows, cols, seat.grid)?, self.data.cast::<T>().wrapping_add(offset)))
    }
}

#[cfg(test)]
mod tests {
    use super::DescriptorAxis;

    #[test]
    fn local_len_counts_the_indices_that_a_process_owns() {
        for code in 0..20 * 7 * 4 * 4 {
            let (len, first_block) = (code % 20, code / 20 % 7 + 1);
            let (block, processes) = (code / 140 % 4 + 1, code / 560 + 1);
            for (source, place) in (0..processes * processes).map(|i| (i / processes, i % processes)) {
                let block_of = |i| if i < first_block { 0 } else { 1 + (i - first_block) / block };
                let owned = (0..len).filter(|&i| (source + block_of(i)) % processes == place);
                let axis = DescriptorAxis { len, first_block, block, source };
                assert_eq!(axis.local_len(place, processes), owned.count() as i64, "{axis:?}");
            }
        }
    }

    #[test]
    fn local_len_does_not_overflow_on_the_longest_axis() {
        let axis = DescriptorAxis { len: i64::MAX, first_block: 1, block: i64::MAX, source: 2 };
        assert_eq!([0, 1, 2].map(|place| axis.local_len(place, 3)), [i64::MAX - 1, 0, 1]);
    }
}
