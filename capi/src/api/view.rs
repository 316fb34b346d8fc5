//! `cogemm_matrix`: a value that records what the caller said about an operand.
//!
//! Nothing is checked until an operation decodes it, because only there can all ranks be told.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use cogemm::{Error, Layout, MatMut, MatRef, Op, Order, Result, Scalar};
use smallvec::SmallVec;

use super::args;
use super::context::HeldContext;
use super::handles::CHandle;
use super::layout::LAYOUTS;

/// `cogemm_array`
#[derive(Clone, Copy)]
#[repr(C)]
struct CArray {
    data: *mut c_void,
    ld: i64,
}

/// `cogemm_matrix`. Its size is fixed for ever, its fields are not. Any bits are a valid value.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct CMatrix {
    layout: CHandle,
    /// Bits that say which of the fields below count.
    flags: u64,
    single: CArray,
    arrays: *const CArray,
    array_count: i64,
    element_type: i64,
    size: i64,
    /// The submatrix, within the whole matrix: first row and column, then rows and columns.
    origin: [i64; 2],
    extent: [i64; 2],
    /// The shape that the submatrix did not fit.
    parent: [i64; 2],
    stream: *mut c_void,
    spare: [i64; 5],
}

const _: () = assert!(size_of::<CMatrix>() == 20 * size_of::<i64>());

const LISTED: u64 = 1;
const SIZED: u64 = 2;
const SUB: u64 = 4;
const OUTSIDE: u64 = 8;
const ON_DEVICE: u64 = 16;
const TYPED: u64 = 32;
const ROW_MAJOR: u64 = 64;

#[unsafe(no_mangle)]
pub extern "C" fn cogemm_view(layout: CHandle, data: *mut c_void, ld: i64) -> CMatrix {
    // SAFETY: every field is an integer or a raw pointer.
    CMatrix { layout, single: CArray { data, ld }, ..unsafe { std::mem::zeroed() } }
}

#[unsafe(no_mangle)]
extern "C" fn cogemm_view_checked(
    layout: CHandle,
    data: *mut c_void,
    ld: i64,
    element_type: c_int,
    size: i64,
) -> CMatrix {
    CMatrix { flags: SIZED | TYPED, element_type: element_type.into(), size, ..cogemm_view(layout, data, ld) }
}

#[unsafe(no_mangle)]
extern "C" fn cogemm_view_arrays(layout: CHandle, arrays: *const CArray, array_count: i64) -> CMatrix {
    CMatrix { flags: LISTED, arrays, array_count, ..cogemm_view(layout, std::ptr::null_mut(), 0) }
}

#[unsafe(no_mangle)]
extern "C" fn cogemm_view_arrays_checked(
    layout: CHandle,
    arrays: *const CArray,
    count: i64,
    element_type: c_int,
) -> CMatrix {
    CMatrix { flags: LISTED | TYPED, element_type: element_type.into(), ..cogemm_view_arrays(layout, arrays, count) }
}

#[unsafe(no_mangle)]
extern "C" fn cogemm_sub(matrix: CMatrix, row: i64, col: i64, rows: i64, cols: i64) -> CMatrix {
    let parent = match LAYOUTS.with("", matrix.layout, |layout| layout.shape()) {
        _ if matrix.has(OUTSIDE) => return matrix,
        _ if matrix.has(SUB) => matrix.extent,
        Ok((rows, cols)) => [rows as i64, cols as i64],
        Err(_) => return matrix,
    };
    let (start, extent) = ([row, col], [rows, cols]);
    let fits = |side: usize| {
        (0..=parent[side]).contains(&start[side]) && (0..=parent[side] - start[side]).contains(&extent[side])
    };
    if fits(0) && fits(1) {
        let origin = [0, 1].map(|side| matrix.origin[side].saturating_add(start[side]));
        CMatrix { flags: matrix.flags | SUB, origin, extent, ..matrix }
    } else {
        CMatrix { flags: matrix.flags | OUTSIDE, origin: start, extent, parent, ..matrix }
    }
}

#[unsafe(no_mangle)]
extern "C" fn cogemm_on_device(matrix: CMatrix, stream: *mut c_void) -> CMatrix {
    CMatrix { flags: matrix.flags | ON_DEVICE, stream, ..matrix }
}

#[unsafe(no_mangle)]
extern "C" fn cogemm_row_major(matrix: CMatrix) -> CMatrix {
    CMatrix { flags: matrix.flags | ROW_MAJOR, ..matrix }
}

/// An operand on the way to becoming a view.
pub struct GivenOperand<'a> {
    matrix: &'a CMatrix,
    name: &'a str,
    layout: Layout,
}

/// The two kinds of view have these methods in common, but no trait.
macro_rules! view_of {
    ($operand:expr, $View:ident, $rank:expr, $arrays:expr) => {{
        let mut view = $View::from_raw_blocks(&$operand.layout, $rank, $arrays);
        if $operand.matrix.has(ON_DEVICE) {
            view = view.on_device($operand.matrix.stream);
        }
        match $operand.window()? {
            Some([rows, cols]) => view.sub(rows, cols),
            None => Ok(view),
        }
    }};
}

impl CMatrix {
    fn has(&self, flag: u64) -> bool {
        self.flags & flag != 0
    }

    pub fn order(&self) -> Order {
        if self.has(ROW_MAJOR) { Order::RowMajor } else { Order::ColumnMajor }
    }

    /// `name` is the argument that held this value.
    pub fn operand<'a>(&'a self, context: &HeldContext, name: &'a str) -> Result<GivenOperand<'a>> {
        let layout = LAYOUTS.get(name, self.layout)?.in_context(name, &context.processes)?;
        Ok(self.operand_in(name, layout.with_order(self.order())))
    }

    /// The same memory, with `layout` in place of the value's own.
    pub fn operand_in<'a>(&'a self, name: &'a str, layout: Layout) -> GivenOperand<'a> {
        GivenOperand { matrix: self, name, layout }
    }
}

impl GivenOperand<'_> {
    fn window(&self) -> Result<Option<[Range<usize>; 2]>> {
        let CMatrix { origin: [row, col], extent: [rows, cols], parent: [height, width], .. } = *self.matrix;
        if self.matrix.has(OUTSIDE) {
            let problem =
                format!("a {rows} x {cols} submatrix at offset ({row}, {col}) does not fit in {height} x {width}");
            return Err(Error::argument(self.name, problem));
        }
        let range = |start: i64, len: i64| start as usize..start.saturating_add(len) as usize;
        Ok(self.matrix.has(SUB).then(|| [range(row, rows), range(col, cols)]))
    }

    /// The layout of the submatrix.
    pub fn layout(self) -> Result<Layout> {
        match self.window()? {
            Some([rows, cols]) => self.layout.sub(rows, cols),
            None => Ok(self.layout),
        }
    }

    /// This rank's arrays, checked against the layout. If they are not `used`, they are all null.
    ///
    /// # Safety
    /// A list of arrays in the matrix is readable.
    unsafe fn arrays<T: Scalar>(&self, context: &HeldContext, used: bool) -> Result<SmallVec<[(*mut T, usize); 1]>> {
        let (matrix, blocks) = (self.matrix, self.layout.local_blocks(context.rank()));
        let fault = |problem: String| Error::argument(self.name, problem);
        if self.layout.ranks() > context.ranks() {
            let (last, ranks) = (self.layout.ranks() - 1, context.ranks());
            return Err(fault(format!("its layout uses rank {last}, but there are {ranks} ranks")));
        }
        if matrix.has(TYPED) {
            let kind = args::kind(matrix.element_type as c_int)?;
            if kind != T::KIND {
                return Err(fault(format!("its elements are {kind}, but the call is for {}", T::KIND)));
            }
        }
        // An array is made of runs of neighbouring elements, which are its columns or its rows.
        let is_row_major = self.layout.order() == Order::RowMajor;
        let (runs_are, run_counts) = if is_row_major { ("rows", "columns") } else { ("columns", "rows") };
        let in_runs = |(rows, cols)| if is_row_major { (cols, rows) } else { (rows, cols) };
        if !used {
            return Ok(blocks.iter().map(|block| (std::ptr::null_mut(), in_runs(block.shape()).0)).collect());
        }
        let given = if matrix.has(LISTED) { matrix.array_count } else { blocks.len().min(1) as i64 };
        if given != blocks.len() as i64 {
            return Err(fault(format!("the rank stores {} arrays, but the view has {given}", blocks.len())));
        }
        let arrays = match matrix.has(LISTED) {
            // SAFETY: the caller's promise.
            true => unsafe { args::slice(self.name, matrix.arrays, blocks.len()) }?,
            false => std::slice::from_ref(&matrix.single),
        };
        let check = |(block, &CArray { data, ld }): (&cogemm::LocalBlock, &CArray)| {
            let ((rows, cols), (run, runs)) = (block.shape(), in_runs(block.shape()));
            let reach = i128::from(ld) * (runs as i128 - 1) + run as i128;
            if matrix.has(SIZED) && ld < 0 {
                return Err(fault("the array is not made of contiguous columns in ascending order".into()));
            }
            if ld < run as i64 {
                return Err(fault(format!("the leading dimension {ld} is less than the {run} local {run_counts}")));
            }
            if matrix.has(SIZED) && reach > matrix.size.into() {
                return Err(fault(format!("the array is too small for the {rows} x {cols} local elements")));
            }
            if reach > (isize::MAX as usize / size_of::<T>()) as i128 {
                return Err(fault(format!("{runs} {runs_are} with the leading dimension {ld} cannot fit in memory")));
            }
            Ok((args::pointer(self.name, data.cast::<T>())?.as_ptr(), ld as usize))
        };
        blocks.iter().zip(arrays).map(check).collect()
    }

    /// A view to read, if it is `used`.
    ///
    /// # Safety
    /// The matrix describes this rank's memory truly for `'v`, as [`MatRef::from_raw_blocks`] demands.
    pub unsafe fn input<'v, T: Scalar>(self, context: &HeldContext, op: Op, used: bool) -> Result<MatRef<'v, T>> {
        // SAFETY: the caller's promise.
        unsafe {
            let arrays = self.arrays::<T>(context, used)?;
            let arrays: SmallVec<[_; 1]> = arrays.iter().map(|&(data, ld)| (data.cast_const(), ld)).collect();
            view_of!(self, MatRef, context.rank(), &arrays).map(|view| view.op(op))
        }
    }

    /// A view to write.
    ///
    /// # Safety
    /// The matrix describes this rank's memory truly for `'v`, as [`MatMut::from_raw_blocks`] demands.
    pub unsafe fn output<'v, T: Scalar>(self, context: &HeldContext) -> Result<MatMut<'v, T>> {
        // SAFETY: the caller's promise.
        unsafe { view_of!(self, MatMut, context.rank(), &self.arrays::<T>(context, true)?) }
    }
}
