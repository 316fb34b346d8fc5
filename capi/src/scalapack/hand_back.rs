//! Small calls, which go back to ScaLAPACK if the user asks for that.
//!
//! ScaLAPACK's result is wrong if the output overlaps an input, and only a rank that holds a shared element can
//! tell. Such a rank gives ScaLAPACK a private copy of its part of that input. So the ranks need no message to
//! agree: whether a call goes back depends on its sizes alone.

use std::mem::MaybeUninit;
use std::ops::Range;

use cogemm::Scalar;

use super::descriptor::Submatrix;
use super::routine::{Original, Pointer};
use crate::blacs::Member;
use crate::guard::Fault;

/// How a routine's body ends: with the call that ScaLAPACK is to make in its place, if any.
pub type BodyOutcome = Result<Option<HandedBack>, Fault>;

/// A call that may go back.
#[derive(Clone, Copy)]
pub struct SmallCall<'a> {
    /// The least of its sizes.
    pub smallest: i64,
    inputs: [Option<&'a Submatrix>; 2],
    output: &'a Submatrix,
    element_bytes: usize,
}

/// A call that does go back. It must outlive ScaLAPACK's work, since it owns the copies.
pub struct HandedBack {
    pub original: Original,
    copies: Vec<PrivateInput>,
}

/// What takes the place of an input's array.
struct PrivateInput {
    /// The array's index among the arguments.
    argument: usize,
    /// Where the whole local array would start. Only the elements of the window are there.
    data: Pointer,
    _memory: Vec<MaybeUninit<u128>>,
}

/// This rank's elements of a window, as rows and columns of its local array.
struct LocalWindow {
    data: *mut u8,
    stride: usize,
    rows: Range<usize>,
    cols: Range<usize>,
    element_bytes: usize,
}

impl<'a> SmallCall<'a> {
    /// A call that writes `output`, and reads no other matrix.
    pub fn in_place(smallest: i64, output: &'a Submatrix) -> Self {
        Self { smallest, inputs: [None; 2], output, element_bytes: 0 }
    }

    /// A call that writes `output`, and reads `inputs` unless `alpha` is zero.
    ///
    /// # Safety
    /// If the call gets to run, which it does only once its windows have passed their checks, then
    /// the caller's arrays hold the inputs, in elements of `T`.
    #[inline]
    pub unsafe fn new<T: Scalar>(smallest: i64, alpha: T, inputs: &[&'a Submatrix], output: &'a Submatrix) -> Self {
        let inputs = [0, 1].map(|which| inputs.get(which).copied().filter(|_| alpha != T::default()));
        Self { smallest, inputs, output, element_bytes: size_of::<T>() }
    }

    /// Gives the call to `original`, with a copy of each input that overlaps the output on this rank.
    pub fn hand_back(&self, original: Original, member: &Member) -> Result<HandedBack, Fault> {
        let mut copies = Vec::new();
        for window in self.inputs.into_iter().flatten() {
            if let [Some(input), Some(output)] = [window, self.output].map(|window| self.local(window, member))
                && input.meets(&output)
            {
                // The array stands three places before its descriptor, whose position counts from 1.
                // SAFETY: the promise of `new`.
                copies.push(unsafe { input.copy(window.position as usize - 4) }?);
            }
        }
        Ok(HandedBack { original, copies })
    }

    /// `None` if this rank holds nothing of the window.
    fn local(&self, window: &Submatrix, member: &Member) -> Option<LocalWindow> {
        let [rows, cols] = [0, 1].map(|which| window.local_range(which, member.place[which], member.shape[which]));
        let (data, stride) = (window.data.cast::<u8>(), window.descriptor.lld as usize);
        let is_held = !(rows.is_empty() || cols.is_empty() || data.is_null());
        is_held.then_some(LocalWindow { data, stride, rows, cols, element_bytes: self.element_bytes })
    }
}

impl HandedBack {
    /// The caller's arguments, with the copies in place of their arrays.
    pub fn arguments<const N: usize>(&self, mut arguments: [Pointer; N]) -> [Pointer; N] {
        self.copies.iter().for_each(|copy| arguments[copy.argument] = copy.data);
        arguments
    }
}

impl LocalWindow {
    /// The bytes of local column `col` that belong to the window, counted from the start of the array.
    fn column(&self, col: usize) -> Range<usize> {
        let offset = |row: usize| (col * self.stride + row) * self.element_bytes;
        offset(self.rows.start)..offset(self.rows.end)
    }

    /// From the first of these bytes to the last.
    fn span(&self) -> Range<usize> {
        self.column(self.cols.start).start..self.column(self.cols.end - 1).end
    }

    /// Exact for windows of one array, as ScaLAPACK's solvers pass them. Others count as meeting if they interleave.
    fn meets(&self, other: &Self) -> bool {
        let cross = |a: &Range<usize>, b: &Range<usize>| a.start < b.end && b.start < a.end;
        if (self.data, self.stride) == (other.data, other.stride) {
            return cross(&self.rows, &other.rows) && cross(&self.cols, &other.cols);
        }
        let addresses = |it: &Self| it.data.addr() + it.span().start..it.data.addr() + it.span().end;
        cross(&addresses(self), &addresses(other))
    }

    /// The copy keeps the stride, so that the caller's descriptor fits it too.
    ///
    /// # Safety
    /// The window's elements can be read.
    unsafe fn copy(&self, argument: usize) -> Result<PrivateInput, Fault> {
        let (span, mut memory) = (self.span(), Vec::<MaybeUninit<u128>>::new());
        memory.try_reserve_exact(span.len().div_ceil(size_of::<u128>())).map_err(|_| {
            format!("an input overlaps the output, and the system refuses the {} bytes for its copy", span.len())
        })?;
        let data = memory.as_mut_ptr().cast::<u8>().wrapping_sub(span.start);
        for column in self.cols.clone().map(|col| self.column(col)) {
            // SAFETY: the caller's promise, and the new memory has room for the span, in which the column lies.
            unsafe {
                self.data.add(column.start).copy_to_nonoverlapping(data.wrapping_add(column.start), column.len())
            };
        }
        Ok(PrivateInput { argument, data: data.cast(), _memory: memory })
    }
}
