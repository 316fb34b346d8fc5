//! Reads and checks arguments in the manner of PBLAS. The checks are local, so one rank can fail
//! alone, and an illegal argument goes to `PB_Cabort`, which ends the job.

use cogemm::{Context, Diag, Kind, Op, Scalar, Side, Uplo};

use super::call::ScalapackCall;
use super::descriptor::{Descriptor, REPLICATED, Seat, Submatrix};
use super::hand_back::{BodyOutcome, SmallCall};
use super::illegal::{ELEVEN, Faults, Illegal, Rule, code};
use crate::blacs::Member;

/// A call that is being read. Values come back even if they are illegal, and [`Pblas::run`] refuses.
pub struct Pblas<'a, 'c> {
    call: &'a mut ScalapackCall<'c>,
    faults: Faults,
    /// The grid of the first matrix, or the fault that it is none. `None` before that matrix.
    grid: Option<Result<Member, Illegal>>,
    /// The size of all submatrices so far, over all ranks.
    elements: usize,
    /// What a descriptor suggests about the width of the caller's integers.
    hint: &'static str,
}

impl<'a, 'c> Pblas<'a, 'c> {
    #[inline]
    pub fn new(call: &'a mut ScalapackCall<'c>) -> Self {
        Self { call, faults: Faults::default(), grid: None, elements: 0, hint: "" }
    }

    #[inline]
    fn letter(&mut self, legal: &'static str) -> u8 {
        let letter = self.call.letter();
        self.faults.one_of(self.call.position(), letter, legal);
        letter
    }

    /// A TRANS argument that may be one of the `legal` letters. For real types C means T.
    #[inline]
    pub fn op(&mut self, kind: Kind, legal: &'static str) -> Op {
        match self.letter(legal) {
            b'N' => Op::Plain,
            b'C' if kind.is_complex() => Op::ConjTranspose,
            _ => Op::Transpose,
        }
    }

    #[inline]
    pub fn side(&mut self) -> Side {
        if self.letter("LR") == b'L' { Side::Left } else { Side::Right }
    }

    #[inline]
    pub fn uplo(&mut self) -> Uplo {
        if self.letter("UL") == b'U' { Uplo::Upper } else { Uplo::Lower }
    }

    #[inline]
    pub fn diag(&mut self) -> Diag {
        if self.letter("NU") == b'N' { Diag::NonUnit } else { Diag::Unit }
    }

    #[inline]
    pub fn size(&mut self) -> i64 {
        let size = self.call.int();
        self.faults.at_least(100 * self.call.position(), size, 0);
        size
    }

    #[inline]
    pub fn scalar<T: Scalar>(&mut self) -> T {
        self.call.scalar()
    }

    /// A submatrix that has `rows` and `cols` after `op`.
    #[inline(always)]
    pub fn matrix(&mut self, op: Op, [rows, cols]: [i64; 2]) -> Submatrix {
        let window = self.call.window(if op.transposes() { [cols, rows] } else { [rows, cols] });
        self.admit(&window);
        window
    }

    /// Checks a submatrix that has been read.
    pub fn admit(&mut self, window: &Submatrix) {
        let (blacs, handle) = (self.call.blacs(), window.descriptor.handle);
        let grid =
            self.grid.get_or_insert_with(|| blacs.member(handle).ok_or(Illegal::dead_grid(window.position, handle)));
        if let Ok(member) = grid {
            check_window(&mut self.faults, member, window, 1);
        }
        if grid.is_err() || self.faults.first.is_some() {
            self.hint = window.descriptor.width_hint(blacs.width);
        }
        self.elements = self.elements.saturating_add(window.elements());
    }

    /// Refuses the call, or returns if it is `idle`, or does as [`ScalapackCall::run`] does. So `body` runs
    /// only if every submatrix has passed its checks.
    #[inline]
    pub fn run<T>(
        &self,
        idle: bool,
        small: Option<SmallCall>,
        body: impl FnOnce(&mut Context, &Seat) -> cogemm::Result<()>,
    ) -> BodyOutcome {
        match (self.grid.as_ref().expect("every routine has a matrix"), &self.faults.first) {
            (Err(fault), _) => self.refuse(fault.value, fault),
            (Ok(member), Some(fault)) => self.refuse(member.handle(), fault),
            (Ok(member), None) if idle && !self.call.blacs().checks_arguments(member)? => Ok(None),
            (Ok(member), None) => self.call.run(member, small, self.elements.saturating_mul(size_of::<T>()), body),
        }
    }

    #[cold]
    fn refuse(&self, handle: i64, fault: &Illegal) -> BodyOutcome {
        let (routine, blacs) = (self.call.routine(), self.call.blacs());
        blacs.abort(handle, routine.name, code(fault.key), &(fault.describe(routine, ELEVEN) + self.hint));
        Ok(None)
    }
}

/// Checks a submatrix's descriptor, and the two offsets that stand before it, as `PB_Cchkmat` does.
#[inline]
pub fn check_window(faults: &mut Faults, member: &Member, window: &Submatrix, least_stride: i64) {
    let (Descriptor { dtype, handle, ref axes, lld }, entry) = (window.descriptor, 100 * window.position);
    for which in 0..2 {
        faults.at_least(window.offset_key(which), window.start[which], 1);
    }
    if !faults.demand(matches!(dtype, 1 | 2), entry + 1, dtype, Rule::Other("must be 1 or 2"))
        || !faults.demand(handle == member.handle(), entry + 2, handle, Rule::SameGrid)
    {
        return;
    }

    let (mut sized, mut dealt) = (true, true);
    for (which, axis) in axes.iter().enumerate() {
        let entry = entry + which as i64;
        sized &= faults.at_least(entry + 3, axis.len, (!window.is_empty()).into());
        dealt &= faults.at_least(entry + 5, axis.first_block, 1)
            & faults.at_least(entry + 7, axis.block, 1)
            & faults.between(entry + 9, axis.source, REPLICATED, member.shape[which] - 1);
    }
    faults.at_least(entry + 11, lld, least_stride);
    if window.is_empty() || !sized {
        return;
    }

    for (which, axis) in axes.iter().enumerate() {
        let (start, most) = (window.start[which], (axis.len - window.size[which].max(1)) + 1);
        faults.demand(start <= most || window.size[which] < 0, window.offset_key(which), start, Rule::Fits(most));
    }
    if dealt {
        check_stride(faults, entry + 11, member, &window.descriptor);
    }
}

/// Demands a stride that clears this rank's rows. A rank with rows but no columns stores nothing, and is spared.
#[inline]
pub fn check_stride(faults: &mut Faults, key: i64, member: &Member, descriptor: &Descriptor) {
    let local = |which: usize| descriptor.axes[which].local_len(member.place[which], member.shape[which]);
    if descriptor.lld < descriptor.axes[0].len && descriptor.lld < local(0) && local(1) > 0 {
        faults.at_least(key, descriptor.lld, local(0));
    }
}

/// Whether `c = alpha * (a sum of k terms) + beta * c` leaves `c` as it is.
#[inline]
pub fn changes_nothing<T: Scalar, U: Scalar>(alpha: T, k: i64, beta: U, c: &Submatrix) -> bool {
    c.is_empty() || (k == 0 || alpha == T::default()) && beta.widen() == cogemm::Complex64::ONE
}
