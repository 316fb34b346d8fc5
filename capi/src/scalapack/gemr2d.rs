//! `p?gemr2d`: copies a submatrix of A to one of B, which may lie on another grid.
//!
//! Every member of a third grid, which covers both, calls. A rank outside A's or B's grid knows
//! nothing of that matrix, so the call starts with one reduction that tells everybody everything.

use cogemm::{Complex32, Complex64, Grid, Scalar};
use smallvec::{SmallVec, smallvec};

use super::call::ScalapackCall;
use super::descriptor::{Descriptor, DescriptorAxis, REPLICATED, Seat, Submatrix};
use super::entry::routines;
use super::hand_back::BodyOutcome;
use super::illegal::{ELEVEN, Faults};
use super::pblas::check_window;
use crate::blacs::Member;
use crate::guard::Fault;

routines! {
    { m n a ia ja desca b ib jb descb ictxt }
    psgemr2d => copy::<f32>,
    pdgemr2d => copy::<f64>,
    pcgemr2d => copy::<Complex32>,
    pzgemr2d => copy::<Complex64>,
    // A redistribution copies bits and does no arithmetic, so integers travel as floats.
    pigemr2d => |call| if call.blacs().width.bits() == 64 { copy::<f64>(call) } else { copy::<f32>(call) },
}

/// Loses every maximum, so it stands for what a rank does not know.
const UNKNOWN: i64 = i64::MIN;
/// A matrix is told as four facts for each axis, then each rank's cell of its grid.
const FACTS: usize = 8;

/// A rank's own part in A or B.
struct OwnPart {
    member: Member,
    window: Submatrix,
}

fn copy<T: Scalar>(call: &mut ScalapackCall) -> BodyOutcome {
    let size = [call.int(), call.int()];
    if size.contains(&0) {
        return Ok(None);
    }
    if size[0] < 0 || size[1] < 0 {
        return Err(format!("M and N are {} and {}, but must not be negative", size[0], size[1]).into());
    }
    let held = [OwnPart::take(call, size)?, OwnPart::take(call, size)?];
    let (blacs, handle) = (call.blacs(), call.int());
    let all = blacs.member(handle).ok_or_else(|| format!("ICTXT is {handle}, but this rank is in no such grid"))?;

    let len = FACTS + all.ranks();
    let mut known: SmallVec<[i64; 128]> = smallvec![UNKNOWN; 2 * len];
    for (held, known) in held.iter().zip(known.chunks_mut(len)) {
        if let Some(held) = held {
            known[..FACTS].copy_from_slice(&held.facts());
            known[FACTS + all.rank()] = held.member.rank() as i64;
        }
    }
    let known = blacs.greatest(&all, &known)?;
    let (grid_a, from) = learn("A", &known[..len], size, held[0].as_ref())?;
    let (grid_b, to) = learn("B", &known[len..], size, held[1].as_ref())?;

    call.run(&all, None, from.elements().saturating_mul(2 * size_of::<T>()), |context, _| {
        let seat = |grid, held: &Option<OwnPart>| Seat {
            grid,
            rank: all.rank(),
            place: held.as_ref().map_or([0, 0], |held| held.member.place),
        };
        let (seat_a, seat_b) = (seat(&grid_a, &held[0]), seat(&grid_b, &held[1]));
        // SAFETY: a rank that holds a part of a window has checked it against its own descriptor.
        let (from, to) = unsafe { (from.view::<T>(&seat_a)?, to.view_mut(&seat_b)?) };
        context.redistribute(from, to)
    })
}

impl OwnPart {
    /// Takes the next matrix from the call and checks it. `None` if this rank is not in its grid.
    fn take(call: &mut ScalapackCall, size: [i64; 2]) -> Result<Option<Self>, Fault> {
        let mut window = call.window_of_nine(size);
        let Some(member) = call.blacs().member(window.descriptor.handle) else { return Ok(None) };
        // ScaLAPACK ignores the type here, and lets a rank with no rows pass a stride of 0.
        window.descriptor.dtype = 1;
        let mut faults = Faults::default();
        check_window(&mut faults, &member, &window, 0);
        if let Some(fault) = faults.first {
            return Err(
                (fault.describe(call.routine(), ELEVEN) + window.descriptor.width_hint(call.blacs().width)).into()
            );
        }
        if window.descriptor.axes.iter().any(|axis| axis.source == REPLICATED) {
            let name = call.routine().parameter(window.position);
            return Err(format!("RSRC or CSRC of {name} is -1, but this routine copies no replicated matrix").into());
        }
        Ok(Some(Self { member, window }))
    }

    /// What decides where the window's elements lie. ScaLAPACK lets the ranks differ on the rest,
    /// such as the size of the whole matrix, or the block size along an axis that one process has whole.
    fn facts(&self) -> [i64; FACTS] {
        let along = |which: usize| match (self.member.shape[which], self.window.part(which, self.member.shape[which])) {
            (processes, DescriptorAxis { len, first_block, source, .. }) if processes == 1 || len <= first_block => {
                [processes, len, len, source]
            }
            (processes, DescriptorAxis { first_block, block, source, .. }) => [processes, first_block, block, source],
        };
        let along = [along(0), along(1)];
        std::array::from_fn(|fact| along[fact / 4][fact % 4])
    }
}

/// The grid and the window of the matrix `name`, from what its holders told.
fn learn(name: &str, known: &[i64], size: [i64; 2], held: Option<&OwnPart>) -> Result<(Grid, Submatrix), Fault> {
    let (facts, cells) = known.split_first_chunk::<FACTS>().expect("the facts come first");
    if facts[0] == UNKNOWN {
        return Err(format!("DESC{name} names a grid on no rank of ICTXT").into());
    }
    if held.is_some_and(|held| held.facts() != *facts) {
        return Err(format!("the ranks that hold {name} disagree on its grid, offsets, block sizes or sources").into());
    }

    let (grid_rows, grid_cols) = (facts[0] as usize, facts[4] as usize);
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
    let from_outside = || {
        let axis =
            |len, facts: &[i64]| DescriptorAxis { len, first_block: facts[1], block: facts[2], source: facts[3] };
        let axes = [axis(size[0], &facts[..4]), axis(size[1], &facts[4..])];
        let descriptor = Descriptor { axes, lld: 1, ..Descriptor::default() };
        Submatrix { data: std::ptr::null_mut(), descriptor, start: [1, 1], size, position: 0 }
    };
    Ok((Grid::with_ranks(grid_rows, grid_cols, &ranks)?, held.map_or_else(from_outside, |held| held.window)))
}
