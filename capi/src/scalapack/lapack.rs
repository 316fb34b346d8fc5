//! Reads and checks arguments in the manner of ScaLAPACK's solvers. The ranks of the grid compare
//! their arguments and agree on the first fault, which sets INFO and goes to `PXERBLA`. Then the
//! routine returns.

use cogemm::{Context, Diag, Error, Form, Uplo};
use smallvec::SmallVec;

use super::call::ScalapackCall;
use super::descriptor::{Descriptor, Seat, Submatrix};
use super::hand_back::{BodyOutcome, SmallCall};
use super::illegal::{Faults, Illegal, Rule, code};
use super::pblas::check_stride;
use crate::blacs::Member;
use crate::guard::Fault;

const NINE: &[&str] = &["DTYPE", "CTXT", "M", "N", "MB", "NB", "RSRC", "CSRC", "LLD"];

/// A call that is being read. Values come back even if they are illegal, and [`Lapack::run`] refuses.
pub struct Lapack<'a, 'c> {
    pub call: &'a mut ScalapackCall<'c>,
    /// Faults that `CHK1MAT` finds. They hide all others.
    in_matrices: Faults,
    /// The first of the routine's own rules that is broken, in the order of the demands.
    broken: Option<Illegal>,
    /// The key and value of each argument that the ranks must share.
    shared: SmallVec<[(i64, i64); 24]>,
    /// The order of the matrices, and its position among the arguments.
    order: (i64, i64),
    /// The grid of the first matrix, or the fault that it is none. `None` before that matrix.
    grid: Option<Result<Member, Illegal>>,
    elements: usize,
    /// What a descriptor suggests about the width of the caller's integers.
    hint: &'static str,
}

impl<'a, 'c> Lapack<'a, 'c> {
    pub fn new(call: &'a mut ScalapackCall<'c>) -> Self {
        let (in_matrices, shared) = Default::default();
        Self { call, in_matrices, broken: None, shared, order: (0, 0), grid: None, elements: 0, hint: "" }
    }

    /// One of the routine's own rules.
    pub fn demand(&mut self, holds: bool, key: i64, value: i64, rule: Rule) {
        if !holds {
            self.broken.get_or_insert(Illegal { key, value, rule });
        }
    }

    /// Whether the next argument is the first of its two `legal` letters.
    fn is_first_of(&mut self, legal: &'static str) -> bool {
        let (letter, key) = (self.call.letter(), 100 * self.call.position());
        let is_first = letter == legal.as_bytes()[0];
        self.demand(legal.as_bytes().contains(&letter), key, letter.into(), Rule::Letters(legal));
        self.shared.push((key, is_first.into()));
        is_first
    }

    pub fn uplo(&mut self) -> Uplo {
        if self.is_first_of("UL") { Uplo::Upper } else { Uplo::Lower }
    }

    pub fn diag(&mut self) -> Diag {
        if self.is_first_of("NU") { Diag::NonUnit } else { Diag::Unit }
    }

    pub fn form(&mut self) -> Form {
        let (ibtype, key) = (self.call.int(), 100 * self.call.position());
        self.demand((1..=3).contains(&ibtype), key, ibtype, Rule::Between(1, 3));
        self.shared.push((key, ibtype));
        if ibtype == 1 { Form::Inverse } else { Form::Product }
    }

    /// N, the order of the matrices that follow.
    pub fn order(&mut self) -> i64 {
        self.order = (self.call.int(), self.call.position());
        self.shared.push((100 * self.order.1, self.order.0));
        self.order.0
    }

    pub fn matrix(&mut self) -> Submatrix {
        let window = self.call.window_of_nine([self.order.0; 2]);
        let Descriptor { dtype, handle, axes: [rows, cols], .. } = window.descriptor;
        let member = self.call.blacs().member(handle);
        self.grid.get_or_insert(member.ok_or(Illegal::dead_grid(window.position, handle)));
        // ScaLAPACK checks B against B's own grid, to which BLACS gives -1 rows and columns if it is dead.
        let member = member.unwrap_or(Member::of_no_grid(handle));
        check_matrix(&mut self.in_matrices, &member, &window, 100 * self.order.1);

        let entries = [
            (1, dtype),
            (3, rows.len),
            (4, cols.len),
            (5, rows.block),
            (6, cols.block),
            (7, rows.source),
            (8, cols.source),
        ];
        self.shared.extend([0, 1].map(|which| (window.offset_key(which), window.start[which])));
        self.shared.extend(entries.map(|(entry, value)| (100 * window.position + entry, value)));
        self.elements = self.elements.saturating_add(window.elements());
        self.hint = window.descriptor.width_hint(self.call.blacs().width);
        window
    }

    /// The grid, if the matrices so far are sound. Only then may a rule compute with their descriptors.
    pub fn sound_grid(&self) -> Option<Member> {
        self.grid?.ok().filter(|_| self.in_matrices.first.is_none())
    }

    /// Takes INFO, which is the last argument. Refuses the call, or returns if it is `idle`, or does
    /// as [`ScalapackCall::run`] does. So `body` runs only if every submatrix has passed its checks.
    pub fn run<T>(
        &mut self,
        idle: bool,
        small: Option<SmallCall>,
        body: impl FnOnce(&mut Context, &Seat) -> cogemm::Result<()>,
    ) -> BodyOutcome {
        let (set_info, routine, blacs) = (self.call.int_output(), self.call.routine(), self.call.blacs());
        let refuse = |handle: i64, key: i64, fault: Option<String>| {
            set_info(code(key));
            blacs.warn(handle, routine.name, code(key), fault.map(|fault| fault + self.hint));
            Ok(None)
        };
        let member = match self.grid.expect("every routine has a matrix") {
            Ok(member) => member,
            Err(fault) => return refuse(fault.value, fault.key, Some(fault.describe(routine, NINE))),
        };
        if let Some((key, fault)) = self.agree(&member)? {
            return refuse(member.handle(), key, fault.map(|fault| fault.describe(routine, NINE)));
        }
        set_info(0);
        if idle {
            return Ok(None);
        }
        let bytes = self.elements.saturating_mul(size_of::<T>());
        self.call.run(&member, small, bytes, |context, seat| match body(context, seat) {
            Err(Error::NotPositiveDefinite { order, .. } | Error::Singular { order, .. }) => {
                set_info(order as i64);
                Ok(())
            }
            other => other,
        })
    }

    /// Collective, as `PCHK1MAT` is: the smallest key of a fault on any rank, or of an argument on which
    /// the ranks differ. One rank also gets the fault itself, to describe it.
    fn agree(&self, member: &Member) -> Result<Option<(i64, Option<Illegal>)>, Fault> {
        let (mine, ranks) = (self.in_matrices.first.or(self.broken), member.ranks() as i64);
        // The greatest of the complements is the complement of the least.
        let mut values: SmallVec<[i64; 128]> = self.shared.iter().flat_map(|&(_, value)| [value, !value]).collect();
        values.push(!mine.map_or(i64::MAX, |fault| fault.key * ranks + member.rank() as i64));
        let values = self.call.blacs().greatest(member, &values)?;

        let first = Some(!values[values.len() - 1]).filter(|&first| first != i64::MAX);
        let found = first.map(|first| (first / ranks, mine.filter(|_| first % ranks == member.rank() as i64)));
        let differing = self.shared.iter().zip(values.chunks_exact(2)).filter(|(_, pair)| pair[0] != !pair[1]);
        let differing = differing.map(|(&(key, value), _)| {
            let fault = Illegal { key, value, rule: Rule::Other("must be the same on all ranks") };
            (key, Some(fault).filter(|_| member.rank() == 0))
        });
        Ok(found.into_iter().chain(differing).min_by_key(|&(key, _)| key))
    }
}

/// Checks a square submatrix, whose order has the key `order_key`, as `CHK1MAT` does.
fn check_matrix(faults: &mut Faults, member: &Member, window: &Submatrix, order_key: i64) {
    let Descriptor { dtype, axes: [rows, cols], lld, .. } = window.descriptor;
    let (entry, order, [row, col]) = (100 * window.position, window.size[0], window.start);
    let dealt = faults.demand(dtype == 1, entry + 1, dtype, Rule::Other("must be 1"))
        && faults.at_least(order_key, order, 0)
        && faults.at_least(window.offset_key(0), row, 1)
        && faults.at_least(window.offset_key(1), col, 1)
        && faults.at_least(entry + 5, rows.block, 1)
        && faults.at_least(entry + 6, cols.block, 1)
        && faults.between(entry + 7, rows.source, 0, member.shape[0] - 1)
        && faults.between(entry + 8, cols.source, 0, member.shape[1] - 1)
        && faults.at_least(entry + 9, lld, 1);
    let least = (order != 0).into();
    let sized = faults.at_least(entry + 3, rows.len, least) && faults.at_least(entry + 4, cols.len, least);
    if dealt && sized {
        check_stride(faults, entry + 9, member, &window.descriptor);
    }
    let starts_inside = |faults: &mut Faults| {
        faults.demand(row <= rows.len, window.offset_key(0), row, Rule::Fits(rows.len))
            && faults.demand(col <= cols.len, window.offset_key(1), col, Rule::Fits(cols.len))
    };
    if order != 0 && sized && starts_inside(faults) {
        let most = rows.len.saturating_sub(row).min(cols.len.saturating_sub(col)).saturating_add(1);
        faults.demand(order <= most, order_key, order, Rule::Fits(most));
    }
}
