//! Layouts: making them, and asking what a rank stores.

use std::ffi::{c_char, c_int};

use cogemm::{Context, Cyclic, Error, Grid, Layout, LocalBlock, Order, Result};

use super::args::{self, count, counts};
use super::collective::{agree, collective};
use super::context::{processes_of_all, with_context};
use super::handles::{CHandle, Table};
use super::processes::HeldLayout;
use super::status::status_of;

pub static LAYOUTS: Table<HeldLayout> = Table::new("layout");

/// `cogemm_axis`
#[derive(Clone, Copy)]
#[repr(C)]
struct CAxis {
    length: i64,
    first_block: i64,
    block: i64,
    processes: c_int,
    source: c_int,
}

impl CAxis {
    const REPLICATED: c_int = -1;

    /// The axis, and the grid's extent along it.
    fn decode(self, name: &str) -> Result<(Cyclic, usize)> {
        let field = |field: &str, value: i64| count(&format!("{name}.{field}"), value);
        let axis = Cyclic::new(field("length", self.length)?, field("block", self.block)?)
            .first(field("first_block", self.first_block)?);
        let axis = match self.source {
            Self::REPLICATED => axis.replicated(),
            source => axis.source(field("source", source.into())?),
        };
        Ok((axis, field("processes", self.processes.into())?))
    }
}

/// Stores a handle for each layout that `make` gives in its named place, or null in all places.
///
/// # Safety
/// Each place is null or writable.
unsafe fn create<L: Into<HeldLayout>, const N: usize>(
    routine: &str,
    places: [(&str, *mut CHandle); N],
    make: impl FnOnce() -> Result<[L; N]>,
) -> c_int {
    // SAFETY: the caller's promise.
    let store = |(name, place), handle| unsafe { args::write(name, place, handle) };
    status_of(routine, || {
        places.map(|place| store(place, CHandle::NULL)).into_iter().collect::<Result<()>>()?;
        places.into_iter().zip(make()?).try_for_each(|(place, layout)| store(place, LAYOUTS.add(layout.into())))
    })
}

fn grid(rows: c_int, cols: c_int, order: c_char) -> Result<Grid> {
    let (rows, cols) = (count("grid_rows", rows)?, count("grid_cols", cols)?);
    let by_rows = args::choice("order", order, &[('R', true), ('C', false)])?;
    Ok(if by_rows { Grid::new(rows, cols) } else { Grid::column_major(rows, cols) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_layout_block_cyclic(
    rows: i64,
    cols: i64,
    block_rows: i64,
    block_cols: i64,
    grid_rows: c_int,
    grid_cols: c_int,
    order: c_char,
    layout: *mut CHandle,
) -> c_int {
    let make = || {
        let shape = (count("rows", rows)?, count("cols", cols)?);
        let block = (count("block_rows", block_rows)?, count("block_cols", block_cols)?);
        Ok([Layout::block_cyclic(shape, block, &grid(grid_rows, grid_cols, order)?)?])
    };
    // SAFETY: `layout` is null or writable.
    unsafe { create("cogemm_layout_block_cyclic", [("layout", layout)], make) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_layout_cyclic(
    rows: CAxis,
    cols: CAxis,
    ranks: *const c_int,
    layout: *mut CHandle,
) -> c_int {
    let make = || {
        let ((rows, grid_rows), (cols, grid_cols)) = (rows.decode("rows")?, cols.decode("cols")?);
        let grid = if ranks.is_null() {
            Grid::new(grid_rows, grid_cols)
        } else {
            // SAFETY: the list has a rank for each place of the grid.
            let ranks = unsafe { counts("ranks", ranks, grid_rows.saturating_mul(grid_cols)) }?;
            Grid::with_ranks(grid_rows, grid_cols, &ranks)?
        };
        Ok([Layout::cyclic(rows, cols, &grid)?])
    };
    // SAFETY: `layout` is null or writable.
    unsafe { create("cogemm_layout_cyclic", [("layout", layout)], make) }
}

/// # Safety
/// The descriptor is null, or has as many entries as its first one implies.
unsafe fn of_descriptor(descriptor: *const c_int, stated: Option<Grid>) -> Result<[HeldLayout; 1]> {
    // SAFETY: the caller's promise.
    let entries = unsafe {
        let len = if args::read("descriptor", descriptor)? == 2 { 11 } else { 9 };
        args::slice("descriptor", descriptor, len)
    }?;
    Ok([HeldLayout::of_descriptor(entries, stated)?])
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_layout_blacs(descriptor: *const c_int, layout: *mut CHandle) -> c_int {
    // SAFETY: the header's contract.
    unsafe { create("cogemm_layout_blacs", [("layout", layout)], || of_descriptor(descriptor, None)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_layout_descriptor(
    descriptor: *const c_int,
    grid_rows: c_int,
    grid_cols: c_int,
    order: c_char,
    layout: *mut CHandle,
) -> c_int {
    // SAFETY: the header's contract.
    let make = || unsafe { of_descriptor(descriptor, Some(grid(grid_rows, grid_cols, order)?)) };
    // SAFETY: `layout` is null or writable.
    unsafe { create("cogemm_layout_descriptor", [("layout", layout)], make) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_layout_row_slabs(rows: i64, cols: i64, ranks: c_int, layout: *mut CHandle) -> c_int {
    let make = || Ok([Layout::row_slabs((count("rows", rows)?, count("cols", cols)?), count("ranks", ranks)?)?]);
    // SAFETY: `layout` is null or writable.
    unsafe { create("cogemm_layout_row_slabs", [("layout", layout)], make) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_layout_column_slabs(rows: i64, cols: i64, ranks: c_int, layout: *mut CHandle) -> c_int {
    let make = || Ok([Layout::column_slabs((count("rows", rows)?, count("cols", cols)?), count("ranks", ranks)?)?]);
    // SAFETY: `layout` is null or writable.
    unsafe { create("cogemm_layout_column_slabs", [("layout", layout)], make) }
}

/// Collective: stores a handle for the layout that `make` gives for this rank's own shape, or null.
///
/// # Safety
/// `place` is null or writable.
unsafe fn of_own_shape(
    (routine, context): (&str, CHandle),
    [rows, cols]: [i64; 2],
    place: *mut CHandle,
    make: fn(&mut Context, (usize, usize), Order) -> Result<Layout>,
) -> c_int {
    // SAFETY: the caller's promise.
    let store = |handle| unsafe { args::write("layout", place, handle) };
    let cleared = store(CHandle::NULL);
    collective(routine, context, |context| {
        let shape = agree(context, [], |_| cleared.and_then(|()| Ok((count("rows", rows)?, count("cols", cols)?))))?;
        store(LAYOUTS.add(make(context, shape, Order::ColumnMajor)?.into()))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_context_row_slabs(context: CHandle, rows: i64, cols: i64, layout: *mut CHandle) -> c_int {
    // SAFETY: `layout` is null or writable.
    unsafe { of_own_shape(("cogemm_context_row_slabs", context), [rows, cols], layout, Context::row_slabs) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_context_column_slabs(
    context: CHandle,
    rows: i64,
    cols: i64,
    layout: *mut CHandle,
) -> c_int {
    // SAFETY: `layout` is null or writable.
    unsafe { of_own_shape(("cogemm_context_column_slabs", context), [rows, cols], layout, Context::column_slabs) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_layout_replicated(rows: i64, cols: i64, ranks: c_int, layout: *mut CHandle) -> c_int {
    let make = || Ok([Layout::replicated((count("rows", rows)?, count("cols", cols)?), count("ranks", ranks)?)?]);
    // SAFETY: `layout` is null or writable.
    unsafe { create("cogemm_layout_replicated", [("layout", layout)], make) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_layout_blocks(
    row_blocks: i64,
    row_cuts: *const i64,
    col_blocks: i64,
    col_cuts: *const i64,
    owners: *const c_int,
    layout: *mut CHandle,
) -> c_int {
    let make = || {
        let (height, width) = (count("row_blocks", row_blocks)?, count("col_blocks", col_blocks)?);
        // SAFETY: the lists have the lengths that the numbers of blocks imply.
        unsafe {
            let (rows, cols) = (counts("row_cuts", row_cuts, height + 1)?, counts("col_cuts", col_cuts, width + 1)?);
            Ok([Layout::blocks(&rows, &cols, &counts("owners", owners, height.saturating_mul(width))?)?])
        }
    };
    // SAFETY: `layout` is null or writable.
    unsafe { create("cogemm_layout_blocks", [("layout", layout)], make) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_layout_native(
    m: i64,
    n: i64,
    k: i64,
    ranks: c_int,
    a: *mut CHandle,
    b: *mut CHandle,
    c: *mut CHandle,
) -> c_int {
    let make = || Layout::native(count("m", m)?, count("n", n)?, count("k", k)?, count("ranks", ranks)?);
    // SAFETY: each of the three is null or writable.
    unsafe { create("cogemm_layout_native", [("a", a), ("b", b), ("c", c)], make) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_context_native_layouts(
    context: CHandle,
    m: i64,
    n: i64,
    k: i64,
    a: *mut CHandle,
    b: *mut CHandle,
    c: *mut CHandle,
) -> c_int {
    let make = || with_context(context, |it| it.native_layouts(count("m", m)?, count("n", n)?, count("k", k)?));
    // SAFETY: each of the three is null or writable.
    unsafe { create("cogemm_context_native_layouts", [("a", a), ("b", b), ("c", c)], make) }
}

#[unsafe(no_mangle)]
extern "C" fn cogemm_layout_destroy(layout: CHandle) -> c_int {
    status_of("cogemm_layout_destroy", || {
        LAYOUTS.remove(layout);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_layout_shape(layout: CHandle, rows: *mut i64, cols: *mut i64) -> c_int {
    // SAFETY: both are null or writable.
    status_of("cogemm_layout_shape", || unsafe {
        write_shape(LAYOUTS.with("layout", layout, |it| it.shape())?, rows, cols)
    })
}

/// # Safety
/// Both places are null or writable.
unsafe fn write_shape(shape: (usize, usize), rows: *mut i64, cols: *mut i64) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { args::write("rows", rows, shape.0 as i64).and(args::write("cols", cols, shape.1 as i64)) }
}

/// The layout behind a handle, for a question about a rank of no named context.
fn for_question(layout: CHandle) -> Result<Layout> {
    LAYOUTS.get("layout", layout)?.in_smallest_of(processes_of_all)
}

/// `None` for array 0 of a rank that stores nothing, which spares block-cyclic callers a special case.
fn local_block(layout: CHandle, rank: c_int, array: i64) -> Result<Option<LocalBlock>> {
    let (layout, rank, index) = (for_question(layout)?, count("rank", rank)?, count("array", array)?);
    match layout.local_block(rank, index) {
        None if index > 0 => {
            Err(Error::argument("array", format!("rank {rank} stores only {} arrays", layout.local_block_count(rank))))
        }
        block => Ok(block),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_local_count(layout: CHandle, rank: c_int, count: *mut i64) -> c_int {
    status_of("cogemm_local_count", || {
        let blocks = for_question(layout)?.local_block_count(args::count("rank", rank)?);
        // SAFETY: `count` is null or writable.
        unsafe { args::write("count", count, blocks as i64) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_local_shape(
    layout: CHandle,
    rank: c_int,
    array: i64,
    rows: *mut i64,
    cols: *mut i64,
) -> c_int {
    status_of("cogemm_local_shape", || {
        let shape = local_block(layout, rank, array)?.map_or((0, 0), |block| block.shape());
        // SAFETY: both are null or writable.
        unsafe { write_shape(shape, rows, cols) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_local_indices(
    layout: CHandle,
    rank: c_int,
    array: i64,
    rows: *mut i64,
    cols: *mut i64,
) -> c_int {
    status_of("cogemm_local_indices", || {
        let Some(block) = local_block(layout, rank, array)? else { return Ok(()) };
        let (rows, cols) = (args::pointer("rows", rows)?, args::pointer("cols", cols)?);
        // SAFETY: the lists have room for the block's shape.
        let store = |list: std::ptr::NonNull<i64>, (local, global)| unsafe { list.add(local).write(global as i64) };
        block.rows().enumerate().for_each(|pair: (usize, usize)| store(rows, pair));
        block.cols().enumerate().for_each(|pair| store(cols, pair));
        Ok(())
    })
}
