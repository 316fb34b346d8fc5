//! The drivers for many ranks and for GPUs: right-looking, by panels, and one panel ahead.

use std::ops::Range;

use super::elements::for_each_diagonal;
use super::list::List;
use super::panels::{Panel, Stock, Sweep};
use super::symmetric::{ABOVE, LOWER};
use super::triangular::Factor;
use super::{ONE, ZERO};
use crate::data::layout::{Triangle, Uplo};
use crate::data::view::{Location, View};
use crate::planning::plan::PanelWork;
use crate::system::backend::cpu::{self, Apply};

pub(super) const UPPER: Option<Triangle> = Some(Triangle { uplo: Uplo::Upper, strict: false });
/// What the drivers below list for a panel. In place, most ranks pass over those of `potrf`'s diagonal block, and no
/// panel of a product waits for another, so only its moves count.
pub(super) const SOLVE: PanelWork = PanelWork { operations: [8, 6], is_triangle: false, factorises: false };
pub(super) const MULTIPLY: PanelWork = PanelWork { operations: [8, 3], ..SOLVE };
pub(super) const INVERT: PanelWork = PanelWork { operations: [11; 2], is_triangle: true, factorises: false };
pub(super) const POTRF: PanelWork = PanelWork { operations: [12, 7], is_triangle: true, factorises: true };
pub(super) const LAUUM: PanelWork = PanelWork { operations: [8; 2], is_triangle: true, factorises: false };
/// One link sends a block to up to this many nodes sooner than the matrix's owners could after getting it back.
const FEW_NODES: usize = 3;

/// The rows on which those of a triangular matrix's panel act.
pub(super) fn dependents(uplo: Uplo, order: usize) -> impl Fn(&Range<usize>) -> Range<usize> {
    move |rows| if uplo == Uplo::Lower { rows.end..order } else { 0..rows.start }
}

/// What to copy for a triangle into a temporary matrix. A GPU is done sooner with a square.
fn at_least(triangle: Triangle, from: &View) -> Option<Triangle> {
    (from.location != Location::Arena).then_some(triangle)
}

impl List<'_> {
    /// Some columns of a panel, or of any matrix.
    fn columns(&self, view: &View, cols: &Range<usize>) -> View {
        self.frame.sub(view, &(0..view.shape()[0]), cols)
    }

    /// Gives the ranks of each row of the grid their rows of `left`, which are `rows` of the matrix.
    fn place_beside(&mut self, left: &View, stock: &Stock, rows: &Range<usize>) {
        self.copy(left, &self.frame.sub(&stock.beside, rows, &(0..left.shape()[1])), None);
    }

    /// `x := x + alpha beside above`, on these rows and columns. A triangle's diagonal starts at the first of both.
    fn update_from(
        &mut self,
        how: (f64, bool),
        (x, stock): (&View, &Stock),
        [rows, cols]: [&Range<usize>; 2],
        triangle: Option<Triangle>,
    ) {
        let (frame, terms) = (self.frame, &(0..stock.above.shape()[0]));
        let views =
            [frame.sub(&stock.beside, rows, terms), frame.sub(&stock.above, terms, cols), frame.sub(x, rows, cols)];
        self.update(how, views.each_ref(), triangle);
    }

    /// `b := t b` or `b := t⁻¹ b`.
    pub fn triangular(&mut self, sweep: &Sweep, apply: Apply, t: &Factor) {
        let (frame, b, [order, width], is_solve) = (self.frame, &sweep.x, sweep.x.shape(), apply == Apply::Solve);
        let prepare = |list: &mut List, Panel { rows, rest, stock, .. }: &Panel| {
            let own = frame.sub(b, rows, &(0..width));
            stock.share(list, &frame.sub(&t.view, rows, rows), Some(t.triangle));
            list.place_beside(&frame.sub(&t.view, rest, rows), stock, rest);
            if is_solve {
                // B1 := T11⁻¹ B1;  B2 := B2 − T21 B1
                stock.shift(list, &own, &stock.spread);
                stock.apply(list, apply, t.triangle, &stock.spread);
                list.copy(&stock.spread, &stock.above, None);
                stock.shift(list, &stock.above, &frame.sub(sweep.home, rows, &(0..width)));
            } else {
                // B2 := B2 + T21 B1;  B1 := T11 B1
                list.copy(&own, &stock.above, None);
                stock.shift(list, &stock.above, &stock.spread);
                stock.apply(list, apply, t.triangle, &stock.spread);
                stock.shift(list, &stock.spread, &own);
            }
        };
        let update = |list: &mut List, panel: &Panel, rows: Range<usize>, is_urgent: bool| {
            list.update_from(
                (if is_solve { -1.0 } else { 1.0 }, is_urgent),
                (b, &panel.stock),
                [&rows, &(0..width)],
                None,
            );
        };
        let uplo = t.triangle.uplo;
        sweep.run(self, (order, is_solve == (uplo == Uplo::Lower)), dependents(uplo, order), prepare, update);
        if !is_solve {
            sweep.bring_home(self);
        }
    }

    /// `t := t⁻¹`, by solving `t x = 1` in place. A panel of `x` reaches as far as its diagonal block.
    pub fn invert(&mut self, sweep: &Sweep, triangle: Triangle) {
        let (frame, x, order, uplo) = (self.frame, &sweep.x, sweep.x.shape()[0], triangle.uplo);
        for identity in sweep.stocks.iter().map(|stock| &stock.pivot) {
            self.clear(identity, None);
            self.locally(identity, 0.0, move |_, identity| {
                // SAFETY: it is this rank's scratch memory.
                unsafe { for_each_diagonal(frame.kind, identity, |_, _| Some(ONE)) };
                None
            });
        }
        let reach = |rows: &Range<usize>| if uplo == Uplo::Lower { 0..rows.end } else { rows.start..order };
        let prepare = |list: &mut List, Panel { rows, rest, stock, .. }: &Panel| {
            let (done, [t11, t21]) =
                (dependents(uplo.mirrored(), order)(rows), [rows, rest].map(|it| frame.sub(x, it, rows)));
            let [sides, unit, spread] = [&done, rows, &reach(rows)].map(|cols| list.columns(&stock.spread, cols));
            stock.share(list, &t11, at_least(triangle, &t11));
            list.place_beside(&t21, stock, rest);
            list.clear(&t21, None);
            // X1 := T11⁻¹ [X10 1];  X2 := X2 − T21 X1
            list.copy(&frame.sub(x, rows, &done), &sides, None);
            list.copy(&stock.pivot, &unit, None);
            stock.apply(list, Apply::Solve, triangle, &spread);
            list.copy(&spread, &list.columns(&stock.above, &reach(rows)), None);
            list.copy(&list.columns(&stock.above, &done), &frame.sub(sweep.home, rows, &done), None);
            list.copy(&list.columns(&stock.above, rows), &frame.sub(sweep.home, rows, rows), Some(triangle));
        };
        let update = |list: &mut List, panel: &Panel, rows: Range<usize>, is_urgent: bool| {
            list.update_from((-1.0, is_urgent), (x, &panel.stock), [&rows, &reach(&panel.rows)], None);
        };
        sweep.run(self, (order, uplo == Uplo::Lower), dependents(uplo, order), prepare, update);
    }

    /// `a := u`, where `a = uᴴ u`. If a minor is not positive definite, a kernel fails with its order: on every
    /// rank, or in place on those that hold its panel.
    pub fn potrf(&mut self, sweep: &Sweep) {
        let (frame, a, order) = (self.frame, &sweep.x, sweep.x.shape()[0]);
        let prepare = |list: &mut List, panel @ Panel { rows, rest, stock, .. }: &Panel| {
            let (a12, spread) = (frame.sub(a, rows, rest), list.columns(&stock.spread, rest));
            let a11 = [a, sweep.home].map(|it| frame.flip(&frame.sub(it, rows, rows)));
            list.factorise(&a11, stock, rows.start, |list| stock.shift(list, &a12, &spread));
            // A12 := U11⁻ᴴ A12;  A22 := A22 − A12ᴴ A12
            stock.apply(list, Apply::Solve, Triangle::of(Uplo::Lower), &spread);
            list.place_beside(&frame.flip(&list.columns(&stock.spread, &panel.next)), stock, &panel.next);
            list.copy(&spread, &list.columns(&stock.above, rest), None);
            // By now each node has a part of what it needs.
            list.place_beside(&frame.flip(&list.columns(&stock.above, &panel.later())), stock, &panel.later());
            stock.shift(list, &list.columns(&stock.above, rest), &frame.sub(sweep.home, rows, rest));
        };
        let update = |list: &mut List, panel: &Panel, rows: Range<usize>, is_urgent: bool| {
            list.update_from((-1.0, is_urgent), (a, &panel.stock), [&rows, &(rows.start..order)], UPPER);
        };
        sweep.run(self, (order, true), dependents(Uplo::Lower, order), prepare, update);
    }

    /// Factorises a lower diagonal block on one rank, and gives it to all and to its `home`. `before` rows lie above it.
    /// A pivot that fails is sent as zero, which no other is, so the ranks need not ask each other.
    fn factorise(&mut self, [a11, home]: &[View; 2], stock: &Stock, before: usize, meanwhile: impl FnOnce(&mut Self)) {
        let (frame, order) = (self.frame, a11.shape()[0]);
        let pivot = &stock.pivot_on(a11.layout.supplier([0, 0], 0));
        self.copy(a11, pivot, at_least(Triangle::of(Uplo::Lower), a11));
        meanwhile(self);
        self.locally(pivot, (order as f64).powi(3) / 6.0, move |cpu, pivot| {
            let (block, rest) =
                (frame.block(pivot), ABOVE.map(|it| if pivot.op.transposes() { it.mirrored() } else { it }));
            // SAFETY: it is this rank's scratch memory, and has been filled.
            unsafe {
                let stairs = rest.map(|rest| pivot.layout.stairs(rest, [0, 0], [0, 0]));
                cpu::scale(frame.kind, block.array, block.shape, stairs, ZERO);
                let failed = cpu.factorise(block)?;
                for_each_diagonal(frame.kind, pivot, |index, _| (index + 1 == failed).then_some(ZERO));
            }
            None
        });
        if self.nodes <= FEW_NODES || stock.is_in_place || stock.dealt.is_some() {
            stock.share(self, pivot, LOWER);
            self.copy(&stock.diagonal, home, LOWER);
        } else {
            self.copy(pivot, home, LOWER);
            stock.share(self, home, LOWER);
        }
        self.locally(&stock.diagonal, 0.0, move |_, diagonal| {
            let mut failed = None;
            let look = |index: usize, value| {
                failed = failed.or((value == ZERO).then_some(before + index + 1));
                None
            };
            // SAFETY: it is this rank's scratch memory, and its triangle has been filled.
            unsafe { for_each_diagonal(frame.kind, diagonal, look) };
            failed
        });
    }

    /// `a := lᴴ l`, where `l` is `a`: the sum of that product over the panels of `l`.
    pub fn lauum(&mut self, sweep: &Sweep) {
        let (frame, a) = (self.frame, &sweep.x);
        let prepare = |list: &mut List, Panel { rows, rest, stock, .. }: &Panel| {
            for (cols, triangle) in [(&(0..rows.start), None), (rows, LOWER)] {
                let (own, copy) = (frame.sub(a, rows, cols), list.columns(&stock.above, cols));
                triangle.inspect(|_| list.clear(&copy, None));
                list.copy(&own, &copy, triangle);
                list.clear(&own, triangle);
            }
            list.place_beside(&frame.flip(&list.columns(&stock.above, rest)), stock, rest);
        };
        let update = |list: &mut List, panel: &Panel, rows: Range<usize>, is_urgent: bool| {
            list.update_from((1.0, is_urgent), (a, &panel.stock), [&rows, &rows], LOWER);
        };
        sweep.run(self, (a.shape()[0], true), |rows| 0..rows.end, prepare, update);
        sweep.bring_home(self);
    }
}
