//! `p?gemr2d`: copies a submatrix of A to one of B, which may lie on another grid.
//!
//! Every member of a third grid, which covers both, calls. A rank outside A's or B's grid knows
//! nothing of that matrix, so the call starts with one reduction that tells everybody everything.

use cogemm::{Grid, Scalar};
use mpi::ffi;
use num_complex::{Complex32, Complex64};
use smallvec::{SmallVec, smallvec};

use super::blacs::{Blacs, Member};
use super::check::Checker;
use super::descriptor::{Descriptor, REPLICATED, Seat, Window, bytes};
use super::{Int, Operand, null_argument, required};
use crate::guard::{self, Fault};

const ARGUMENTS: &str = "M N A IA JA DESCA B IB JB DESCB ICTXT";

/// Loses every maximum, so it stands for what a rank does not know.
const UNKNOWN: i32 = i32::MIN;
/// A matrix is told as these facts, then each rank's cell of its grid.
const FACTS: usize = 10;

/// A rank's own part in A or B.
struct Held {
    member: Member,
    window: Window,
}

/// # Safety
/// The arguments are those of a `p?gemr2d` call.
unsafe fn copy<T: Scalar>(
    mn: [Int<'_>; 2],
    a: Operand<'_, *const T>,
    b: Operand<'_, *mut T>,
    handle: Int<'_>,
) -> Result<(), Fault> {
    let size = [required("M", mn[0])?, required("N", mn[1])?];
    if size.contains(&0) {
        return Ok(());
    }
    if size[0] < 0 || size[1] < 0 {
        return Err(format!("M and N are {} and {}, but must not be negative", size[0], size[1]).into());
    }
    let blacs = Blacs::of_host()?;
    let handle = required("ICTXT", handle)?;
    let all = blacs.member(handle).ok_or_else(|| format!("ICTXT is {handle}, but this rank is in no such grid"))?;
    // SAFETY: the caller's promise.
    let held = unsafe {
        [Held::read(blacs, ["IA", "JA", "DESCA"], 6, a, size)?, Held::read(blacs, ["IB", "JB", "DESCB"], 10, b, size)?]
    };

    let len = FACTS + all.ranks();
    let mut known: SmallVec<[i32; 128]> = smallvec![UNKNOWN; 2 * len];
    for (held, known) in held.iter().zip(known.chunks_mut(len)) {
        if let Some(held) = held {
            held.tell(all.rank(), known);
        }
    }
    let known = greatest(blacs.communicator(&all), &known)?;
    let (grid_a, from) = learn("A", &known[..len], size, held[0].as_ref())?;
    let (grid_b, to) = learn("B", &known[len..], size, held[1].as_ref())?;

    blacs.with_context(&all, bytes::<T>(&[&from, &to]), |context, _| {
        let seat = |grid, held: &Option<Held>| Seat {
            grid,
            rank: all.rank(),
            place: held.as_ref().map_or([0, 0], |held| held.member.place),
        };
        let (seat_a, seat_b) = (seat(&grid_a, &held[0]), seat(&grid_b, &held[1]));
        // SAFETY: a rank that holds a part of a window has checked it against its own descriptor.
        let (from, to) = unsafe { (from.view(&seat_a, a.0)?, to.view_mut(&seat_b, b.0)?) };
        Ok(context.redistribute(from, to)?)
    })
}

impl Held {
    /// Checks the matrix whose descriptor is at `position`. `None` if this rank is not in its grid.
    ///
    /// # Safety
    /// The descriptor is null or has 9 entries, of which a rank outside the grid needs only two.
    unsafe fn read<P>(
        blacs: &Blacs,
        [row_name, col_name, name]: [&str; 3],
        position: i32,
        (_, row, col, entries): Operand<'_, P>,
        size: [i32; 2],
    ) -> Result<Option<Self>, Fault> {
        if entries.is_null() {
            return Err(null_argument(name));
        }
        // SAFETY: the caller's promise.
        let Some(member) = blacs.member(unsafe { entries.add(1).read() }) else {
            return Ok(None);
        };
        // SAFETY: the caller's promise.
        let descriptor = Descriptor::from_nine(unsafe { entries.cast::<[i32; 9]>().read() });
        let window = Window {
            // ScaLAPACK ignores the type here, so programs leave anything in it.
            descriptor: Descriptor { dtype: 1, ..descriptor },
            start: [required(row_name, row)?, required(col_name, col)?],
            size,
        };
        let mut check = Checker::new(&member);
        check.window(position, &window);
        check.finish().map_err(|fault| fault.describe(ARGUMENTS))?;
        if descriptor.axes.iter().any(|axis| axis.source == REPLICATED) {
            return Err(format!("RSRC or CSRC of {name} is -1, but this routine copies no replicated matrix").into());
        }
        Ok(Some(Self { member, window }))
    }

    fn facts(&self) -> [i32; FACTS] {
        let ([rows, cols], [row, col]) = (self.window.descriptor.axes, self.window.start);
        let [grid_rows, grid_cols] = self.member.shape;
        [grid_rows, grid_cols, row, col, rows.len, cols.len, rows.block, cols.block, rows.source, cols.source]
    }

    fn tell(&self, rank: usize, known: &mut [i32]) {
        known[..FACTS].copy_from_slice(&self.facts());
        known[FACTS + rank] = self.member.rank() as i32;
    }
}

/// The grid and the window of the matrix `name`, from what its holders told.
fn learn(name: &str, known: &[i32], size: [i32; 2], held: Option<&Held>) -> Result<(Grid, Window), Fault> {
    let (facts, cells) = known.split_first_chunk::<FACTS>().expect("the facts come first");
    let [grid_rows, grid_cols, row, col, m, n, mb, nb, rsrc, csrc] = *facts;
    if grid_rows == UNKNOWN {
        return Err(format!("DESC{name} names a grid on no rank of ICTXT").into());
    }
    // The size of the whole matrix moves no element, and ScaLAPACK lets it differ.
    let placing = |facts: &[i32; FACTS]| [0, 1, 2, 3, 6, 7, 8, 9].map(|fact| facts[fact]);
    if held.is_some_and(|held| placing(&held.facts()) != placing(facts)) {
        return Err(format!("the ranks that hold {name} disagree on its grid, offsets, block sizes or sources").into());
    }

    let (grid_rows, grid_cols) = (grid_rows as usize, grid_cols as usize);
    let mut ranks: SmallVec<[usize; 64]> = smallvec![usize::MAX; grid_rows * grid_cols];
    let mut members = 0;
    for (rank, &cell) in cells.iter().enumerate().filter(|&(_, &cell)| cell != UNKNOWN) {
        ranks[cell as usize] = rank;
        members += 1;
    }
    if members != ranks.len() || ranks.contains(&usize::MAX) {
        return Err(format!(
            "DESC{name} names a {grid_rows} x {grid_cols} grid on {members} ranks of ICTXT, but \
             ICTXT must cover that grid, and ranks outside it must set CTXT to -1"
        )
        .into());
    }
    let lld = held.map_or(1, |held| held.window.descriptor.lld);
    let window =
        Window { descriptor: Descriptor::from_nine([1, -1, m, n, mb, nb, rsrc, csrc, lld]), start: [row, col], size };
    Ok((Grid::with_ranks(grid_rows, grid_cols, &ranks)?, window))
}

/// Each entry's maximum over the ranks of `comm`. A collective cannot meet BLACS's own messages.
fn greatest(comm: i32, mine: &[i32]) -> Result<SmallVec<[i32; 128]>, Fault> {
    let mut all = SmallVec::<[i32; 128]>::from_slice(mine);
    // SAFETY: MPI is running, `comm` belongs to a live grid, and both buffers have `count` entries.
    let status = unsafe {
        let (count, comm) = (i32::try_from(mine.len())?, ffi::RSMPI_Comm_f2c(comm));
        ffi::MPI_Allreduce(
            mine.as_ptr().cast(),
            all.as_mut_ptr().cast(),
            count,
            ffi::RSMPI_INT32_T,
            ffi::RSMPI_MAX,
            comm,
        )
    };
    match status {
        0 => Ok(all),
        _ => Err(format!("MPI_Allreduce failed with the code {status}").into()),
    }
}

macro_rules! entry_point {
    ($name:ident, $routine:literal, $t:ty) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            m: Int,
            n: Int,
            a: *const $t,
            ia: Int,
            ja: Int,
            desca: *const i32,
            b: *mut $t,
            ib: Int,
            jb: Int,
            descb: *const i32,
            ictxt: Int,
        ) {
            let (a, b) = ((a, ia, ja, desca), (b, ib, jb, descb));
            // SAFETY: the C or Fortran caller keeps the contract of p?gemr2d.
            guard::or_abort($routine, || unsafe { copy([m, n], a, b, ictxt) });
        }
    };
}

entry_point!(cogemm_psgemr2d, "PSGEMR2D", f32);
entry_point!(cogemm_pdgemr2d, "PDGEMR2D", f64);
entry_point!(cogemm_pcgemr2d, "PCGEMR2D", Complex32);
entry_point!(cogemm_pzgemr2d, "PZGEMR2D", Complex64);
// A redistribution copies bits and does no arithmetic, so integers travel as floats.
entry_point!(cogemm_pigemr2d, "PIGEMR2D", f32);
