//! COSMA's `?multiply_using_layout`, to which `forward.c` hands its calls.
//!
//! These routines return nothing, so a fault ends the job. Their context hangs on the caller's
//! communicator, like that of a BLACS grid.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_void};

use cogemm::{Error, Layout, MatMut, MatRef, Result, Scalar};
use mpi::ffi::MPI_Comm;

use crate::api::{count, counts, fortran_handle_of, op, read, slice, with_type};
use crate::guard::{self, Fault};
use crate::registry;

/// COSMA's `struct block`.
#[derive(Clone, Copy)]
#[repr(C)]
struct CosmaBlock {
    data: *mut c_void,
    ld: c_int,
    row: c_int,
    col: c_int,
}

/// COSMA's `struct layout`: the cuts and owners of a matrix as it is stored, and this rank's blocks in any order.
#[derive(Clone, Copy)]
#[repr(C)]
struct Description {
    row_blocks: c_int,
    col_blocks: c_int,
    row_cuts: *const c_int,
    col_cuts: *const c_int,
    owners: *const c_int,
    block_count: c_int,
    blocks: *const CosmaBlock,
}

/// A layout, and the pointer and leading dimension of each of a rank's local blocks.
type Decoded<T> = (Layout, Vec<(*mut T, usize)>);

/// # Safety
/// `description` is null or is readable with all its lists.
unsafe fn decode<T>(name: &str, description: *const Description, rank: usize) -> Result<Decoded<T>> {
    let field = |field: &str| format!("{name}->{field}");
    // SAFETY: the caller's promise.
    let (row_cuts, col_cuts, owners, blocks) = unsafe {
        let given = read(name, description)?;
        let (height, width) =
            (count(&field("rowblocks"), given.row_blocks)?, count(&field("colblocks"), given.col_blocks)?);
        (
            counts(&field("rowsplit"), given.row_cuts, height + 1)?,
            counts(&field("colsplit"), given.col_cuts, width + 1)?,
            counts(&field("owners"), given.owners, height * width)?,
            slice(&field("localblocks"), given.blocks, count(&field("nlocalblocks"), given.block_count)?)?,
        )
    };
    let layout =
        Layout::blocks(&row_cuts, &col_cuts, &owners).map_err(|error| Error::argument(name, error.to_string()))?;

    let by_place: BTreeMap<_, _> = blocks.iter().map(|block| ((block.row, block.col), block)).collect();
    let width = col_cuts.len() - 1;
    let mine = (0..owners.len()).filter(|&place| owners[place] == rank).map(|place| (place / width, place % width));
    let stored = mine.filter(|&(row, col)| row_cuts[row] < row_cuts[row + 1] && col_cuts[col] < col_cuts[col + 1]);
    let arrays = stored.map(|(row, col)| match by_place.get(&(row as c_int, col as c_int)) {
        Some(block) => Ok((block.data.cast(), count(&field("localblocks->ld"), block.ld)?)),
        None => Err(Error::argument(
            field("localblocks"),
            format!("rank {rank} owns block ({row}, {col}) but does not list it"),
        )),
    });
    Ok((layout, arrays.collect::<Result<_>>()?))
}

/// # Safety
/// The arguments are those of COSMA's routine for the type `T`.
unsafe fn multiply<T: Scalar>(
    comm: MPI_Comm,
    [transa, transb]: [*const c_char; 2],
    [alpha, beta]: [*const c_void; 2],
    [a, b, c]: [*const Description; 3],
) -> Result<(), Fault> {
    // SAFETY: the caller's promise.
    registry::with(unsafe { fortran_handle_of(comm) }?, |context| {
        let rank = context.rank();
        // SAFETY: the caller's promise.
        unsafe {
            let input = |name, description, trans_name, trans| -> Result<MatRef<T>> {
                let (layout, arrays) = decode::<T>(name, description, rank)?;
                let arrays: Vec<_> = arrays.into_iter().map(|(data, ld)| (data.cast_const(), ld)).collect();
                Ok(MatRef::from_raw_blocks(&layout, rank, &arrays).op(op(trans_name, read(trans_name, trans)?)?))
            };
            let (a, b) = (input("layout_a", a, "transa", transa)?, input("layout_b", b, "transb", transb)?);
            let (layout, arrays) = decode("layout_c", c, rank)?;
            let c = MatMut::from_raw_blocks(&layout, rank, &arrays);
            Ok(context.gemm(read("alpha", alpha.cast())?, a, b, read("beta", beta.cast())?, c)?)
        }
    })
}

/// The four routines in one, for `libcogemm_cosma` alone. `element_type` is `COGEMM_F32` or its like.
#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_internal_multiply_using_layout(
    element_type: c_int,
    comm: MPI_Comm,
    transa: *const c_char,
    transb: *const c_char,
    alpha: *const c_void,
    a: *const Description,
    b: *const Description,
    beta: *const c_void,
    c: *const Description,
) {
    guard::or_abort("multiply_using_layout", || {
        with_type!(element_type, T => {
            // SAFETY: `forward.c` passes on the arguments of the routine for this type.
            unsafe { multiply::<T>(comm, [transa, transb], [alpha, beta], [a, b, c]) }
        }, Err("unknown element type".into()))
    });
}
