//! ScaLAPACK's array descriptors, of both kinds, and the layouts that they describe.

use std::cmp::Ordering;

use cogemm::{Cyclic, Grid, Layout, MatMut, MatRef, Scalar};

use super::{Operand, null_argument, required};
use crate::guard::Fault;

/// The source coordinate that gives every process along an axis a copy.
pub const REPLICATED: i32 = -1;

/// How the rows, or the columns, of a whole matrix are dealt out. Unchecked.
#[derive(Clone, Copy, Debug, Default)]
pub struct Axis {
    pub len: i32,
    pub first_block: i32,
    pub block: i32,
    pub source: i32,
}

/// A descriptor as the caller wrote it. With an unknown `dtype`, only `handle` means anything.
#[derive(Clone, Copy, Debug, Default)]
pub struct Descriptor {
    pub dtype: i32,
    pub handle: i32,
    pub axes: [Axis; 2],
    pub lld: i32,
}

/// The part of a matrix that a call names. Unchecked.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub descriptor: Descriptor,
    /// The first row and column, counted from 1.
    pub start: [i32; 2],
    /// Rows and columns, as stored.
    pub size: [i32; 2],
}

/// Where a rank sits.
pub struct Seat<'a> {
    /// The matrix's grid.
    pub grid: &'a Grid,
    /// Its number in the context's communicator.
    pub rank: usize,
    /// Its row and column in the grid; any, if it is outside.
    pub place: [i32; 2],
}

impl Axis {
    /// How many indices the process at `place` holds, of `processes` along this axis.
    /// The axis must be valid.
    #[inline]
    pub fn local_len(&self, place: i32, processes: i32) -> i32 {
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

    /// The `len` indices after the first `skipped`, as an axis of their own, and how many of the
    /// skipped ones the process at `place` holds.
    #[inline]
    fn part(&self, skipped: i32, len: i32, place: i32, processes: i32) -> (Cyclic, usize) {
        let axis = Cyclic::new(len as usize, self.block as usize);
        let before = if skipped == 0 { 0 } else { Self { len: skipped, ..*self }.local_len(place, processes) as usize };
        if self.source == REPLICATED {
            return (axis.replicated(), before);
        }
        let (first, source) = match skipped - self.first_block {
            short @ ..0 => (-short, self.source as u32),
            rest => (
                self.block - rest % self.block,
                (self.source as u32 + 1 + (rest / self.block) as u32) % processes as u32,
            ),
        };
        (axis.first(first as usize).source(source as usize), before)
    }
}

impl Descriptor {
    /// Reads no more entries than the descriptor's type has.
    ///
    /// # Safety
    /// `entries` is null or points to a descriptor.
    #[inline]
    pub unsafe fn read(name: &str, entries: *const i32) -> Result<Self, Fault> {
        if entries.is_null() {
            return Err(null_argument(name));
        }
        // SAFETY: every descriptor starts with its type and context, and the type gives its length.
        Ok(unsafe {
            match entries.cast::<[i32; 2]>().read() {
                [1, _] => Self::from_nine(entries.cast::<[i32; 9]>().read()),
                [2, _] => Self::from_eleven(entries.cast::<[i32; 11]>().read()),
                [dtype, handle] => Self { dtype, handle, ..Self::default() },
            }
        })
    }

    #[inline]
    pub fn from_nine([dtype, handle, m, n, mb, nb, rsrc, csrc, lld]: [i32; 9]) -> Self {
        Self::from_eleven([dtype, handle, m, n, mb, nb, mb, nb, rsrc, csrc, lld])
    }

    #[inline]
    pub fn from_eleven(entries: [i32; 11]) -> Self {
        let axis = |which: usize| Axis {
            len: entries[2 + which],
            first_block: entries[4 + which],
            block: entries[6 + which],
            source: entries[8 + which],
        };
        Self { dtype: entries[0], handle: entries[1], axes: [axis(0), axis(1)], lld: entries[10] }
    }
}

impl Window {
    /// # Safety
    /// The operand's descriptor is null or points to one.
    #[inline]
    pub unsafe fn read<P>(
        [row_name, col_name, name]: [&str; 3],
        (_, row, col, entries): Operand<'_, P>,
        size: [i32; 2],
    ) -> Result<Self, Fault> {
        Ok(Self {
            // SAFETY: the caller's promise.
            descriptor: unsafe { Descriptor::read(name, entries) }?,
            start: [required(row_name, row)?, required(col_name, col)?],
            size,
        })
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.size[0] == 0 || self.size[1] == 0
    }

    /// The window in the engine's terms.
    ///
    /// # Safety
    /// The window has passed the checks, and `data` is this rank's local array, which can be read
    /// during `'a` wherever it holds a part of the window.
    #[inline]
    pub unsafe fn view<'a, T: Scalar>(&self, seat: &Seat, data: *const T) -> cogemm::Result<MatRef<'a, T>> {
        let (layout, first) = self.locate(seat, data)?;
        // SAFETY: the caller's promise.
        Ok(unsafe { MatRef::from_raw_parts(&layout, seat.rank, first, self.descriptor.lld as usize) })
    }

    /// # Safety
    /// As [`Self::view`], and the window can be written too.
    #[inline]
    pub unsafe fn view_mut<'a, T: Scalar>(&self, seat: &Seat, data: *mut T) -> cogemm::Result<MatMut<'a, T>> {
        let (layout, first) = self.locate(seat, data)?;
        // SAFETY: the caller's promise.
        Ok(unsafe { MatMut::from_raw_parts(&layout, seat.rank, first.cast_mut(), self.descriptor.lld as usize) })
    }

    /// The window's layout, and the address of this rank's first element in it. This is what the
    /// engine's `sub` would find from the whole matrix, at a fraction of the cost.
    #[inline]
    fn locate<T>(&self, seat: &Seat, data: *const T) -> cogemm::Result<(Layout, *const T)> {
        let (grid_rows, grid_cols) = seat.grid.shape();
        let part = |which: usize, processes: usize| {
            // An empty window may start anywhere.
            let skipped = if self.is_empty() { 0 } else { self.start[which] - 1 };
            self.descriptor.axes[which].part(skipped, self.size[which], seat.place[which], processes as i32)
        };
        let ((rows, row), (cols, col)) = (part(0, grid_rows), part(1, grid_cols));
        // Null stays null, so that the engine can report it.
        let offset = if data.is_null() { 0 } else { row + col * self.descriptor.lld as usize };
        Ok((Layout::cyclic(rows, cols, seat.grid)?, data.wrapping_add(offset)))
    }
}

/// The size of these checked windows, over all ranks.
#[inline]
pub fn bytes<T>(windows: &[&Window]) -> usize {
    let elements: usize = windows.iter().map(|window| window.size[0] as usize * window.size[1] as usize).sum();
    elements.saturating_mul(size_of::<T>())
}

#[cfg(test)]
mod tests {
    use super::Axis;

    #[test]
    fn local_len_counts_the_indices_that_a_process_owns() {
        for code in 0..20 * 7 * 4 * 4 {
            let (len, first_block) = (code % 20, code / 20 % 7 + 1);
            let (block, processes) = (code / 140 % 4 + 1, code / 560 + 1);
            for (source, place) in (0..processes * processes).map(|i| (i / processes, i % processes)) {
                let block_of = |i| if i < first_block { 0 } else { 1 + (i - first_block) / block };
                let owned = (0..len).filter(|&i| (source + block_of(i)) % processes == place);
                let axis = Axis { len, first_block, block, source };
                assert_eq!(axis.local_len(place, processes), owned.count() as i32, "{axis:?}");
            }
        }
    }

    #[test]
    fn local_len_does_not_overflow_on_the_longest_axis() {
        let axis = Axis { len: i32::MAX, first_block: 1, block: i32::MAX, source: 2 };
        assert_eq!([0, 1, 2].map(|place| axis.local_len(place, 3)), [i32::MAX - 1, 0, 1]);
    }
}
