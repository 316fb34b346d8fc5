//! The Cholesky factorisation, the product of its factors, and the reduction of a generalised eigenproblem, on lower triangles.

use super::driver::{Driver, twin};
use super::scratch::{local_size, padded_size};
use super::sweeps::{LAUUM, POTRF, SOLVE, UPPER};
use super::symmetric::LOWER;
use super::triangular::Factor;
use super::{ONE, ZERO};
use crate::data::error::{Error, Result};
use crate::data::layout::{Cyclic, Grid, Layout};
use crate::data::routine::Form;
use crate::data::routine::Side::{Left, Right};
use crate::data::scalar::Op;
use crate::data::view::View;
use crate::system::backend::cpu::Apply::{self, Multiply, Solve};
use crate::system::backend::cpu::{Block, Cpu, LARGEST_TRANSFORM, Transform};

/// A rank takes at least this many columns of a small block, if it takes any.
const FEWEST_COLUMNS: usize = 24;

impl Driver<'_> {
    /// Whether a matrix is left to a local kernel, which then costs less than the messages of one more halving.
    /// There must be room for three copies and a few more columns.
    pub fn is_small(&self, a: &View) -> bool {
        a.shape()[0] <= self.leaf_order().min(LARGEST_TRANSFORM).min((self.room() / 4).isqrt())
    }

    /// Replaces a small triangle. The rank that holds its first element does all the work, and sends the others their
    /// parts. Only that rank learns the order of a minor that is not positive definite.
    pub fn transform_on_one_rank(&mut self, transform: Transform, t: &Factor) -> Result<Option<usize>> {
        let (layout, [order, _]) = (&t.view.layout, t.view.shape());
        let work = |driver: &mut Self, whole: &View| {
            let (kind, mut failure) = (driver.frame.kind, None);
            // SAFETY: the block is the call's output, which has passed its check, or this rank's scratch memory.
            let transform = |block: Block| unsafe { block.transform(transform, t.triangle) };
            let kernel = &mut |_: &mut Cpu, whole: &View| failure = Block::of(kind, whole).find_map(transform);
            driver.engine.locally((kind, whole), (order as f64).powi(3) / 6.0, kernel).map(|()| failure)
        };
        if layout.replicas() == 1 && layout.axes.iter().all(|axis| axis.classes() == 1) && !self.has_gpus {
            return work(self, &t.view);
        }
        let (whole, owner) = (Cyclic::new(order, order), layout.supplier([0, 0], 0));
        let on_owner = Layout::cyclic(whole, whole.source(owner), &Grid::new(1, self.ranks()))?;
        self.with_temporary(&on_owner, t.view.op, |driver, copy| {
            driver.copy(&t.view, copy, Some(t.triangle))?;
            let failure = work(driver, copy)?;
            driver.copy(copy, &t.view, Some(t.triangle)).map(|()| failure)
        })
    }

    /// `a := l`, where `a = l lᴴ`. `before` rows of the whole matrix lie above `a`. After a failure, the rows above
    /// the failed pivot are those of `l`.
    pub fn potrf(&mut self, a: &View, before: usize) -> Result<()> {
        let upper = self.frame.flip(a);
        let failure = if self.is_small(a) {
            self.transform_on_one_rank(Transform::Cholesky, &Factor::lower(a))?
        } else if let Some(panels) = self.panels_or_blocks_for(&upper, a.op, POTRF) {
            self.by_panels(&panels, (&upper, UPPER), |list, sweep| list.potrf(sweep))?
        } else {
            let [a11, a21, a22] = self.frame.lower_blocks(a);
            self.potrf(&a11, before)?;
            // A21 := A21 L11⁻ᴴ
            self.triangular(Solve, Right, ONE, &self.frame.flip_factor(&Factor::lower(&a11)), &a21)?;
            // A22 := A22 − A21 A21ᴴ
            self.product(-ONE, [&a21, &self.frame.flip(&a21)], ONE, &a22, LOWER)?;
            return self.potrf(&a22, before + a11.shape()[0]);
        };
        // The complement of the first failure is the largest.
        let mut first = [failure.map_or(0, |order| !(order as u64))];
        self.engine.max(&mut first)?;
        if first == [0] { Ok(()) } else { Err(Error::NotPositiveDefinite { order: before + !first[0] as usize }) }
    }

    /// `a := lᴴ l`, where `l` is `a`.
    pub fn lauum(&mut self, a: &View) -> Result<()> {
        if self.is_small(a) {
            return self.transform_on_one_rank(Transform::Gram, &Factor::lower(a)).map(drop);
        }
        if let Some(panels) = self.panels_for(a, self.frame.flip(a).op, LAUUM) {
            return self.by_panels(&panels, (a, LOWER), |list, sweep| list.lauum(sweep)).map(drop);
        }
        let [a11, a21, a22] = self.frame.lower_blocks(a);
        // A11 := L11ᴴ L11 + L21ᴴ L21
        self.lauum(&a11)?;
        self.product(ONE, [&self.frame.flip(&a21), &a21], ONE, &a11, LOWER)?;
        // A21 := L22ᴴ L21
        self.triangular(Multiply, Left, ONE, &self.frame.flip_factor(&Factor::lower(&a22)), &a21)?;
        self.lauum(&a22)
    }

    /// `a := l⁻¹ a l⁻ᴴ` or `a := lᴴ a l`, where `a` is Hermitian.
    pub fn hegst(&mut self, form: Form, a: &View, l: &View) -> Result<()> {
        if self.is_small(a) {
            return self.with_copies(a.shape(), Op::Plain, |driver, copy| {
                driver.copy(l, copy, LOWER)?;
                let ((apply, t), [order, _], ranks) = (driver.sandwiching(form, copy), a.shape(), driver.ranks());
                let [rows, cols] =
                    [order, order.div_ceil(ranks).max(FEWEST_COLUMNS)].map(|block| Cyclic::new(order, block));
                let columns = Layout::cyclic(rows, cols, &Grid::new(1, ranks))?;
                driver.on_both_sides(a, (&columns, Op::Plain), |driver, b| driver.apply_locally(apply, &t, b))
            });
        }
        if self.is_bound_by_messages(a) {
            let t = self.sandwiching(form, l);
            let columns = self.streaming_for(&t.1, a)?.map(|streaming| streaming.columns);
            let layout = columns.map_or_else(|| twin(&a.layout, self.ranks()), Ok)?;
            if 4 * padded_size(&layout) <= self.room() {
                // This is twice the arithmetic of the recursion, but in two lists.
                return self.on_both_sides(a, (&layout, a.op), |driver, b| driver.triangular(t.0, Left, ONE, &t.1, b));
            }
        }
        let ([a11, a21, a22], [l11, l21, l22]) = (self.frame.lower_blocks(a), self.frame.lower_blocks(l));
        let ([a12, l12], [t11, t22]) =
            ([&a21, &l21].map(|view| self.frame.flip(view)), [&l11, &l22].map(Factor::lower));
        self.hegst(form, &a11, &l11)?;
        if form == Form::Inverse {
            // A21 := A21 L11⁻ᴴ − ½ L21 A11;  A22 := A22 − A21 L21ᴴ − L21 A21ᴴ;  A21 := L22⁻¹ (A21 − ½ L21 A11)
            self.triangular(Solve, Right, ONE, &self.frame.flip_factor(&t11), &a21)?;
            self.add_twice(-0.5, [&a11, &l12], &a12, |driver| driver.syr2k(-ONE, [&a21, &l21], ONE, &a22, LOWER))?;
            self.triangular(Solve, Left, ONE, &t22, &a21)?;
        } else {
            // A21 := A21 L11 + ½ A22 L21;  A11 := A11 + A21ᴴ L21 + L21ᴴ A21;  A21 := L22ᴴ (A21 + ½ A22 L21)
            self.triangular(Multiply, Right, ONE, &t11, &a21)?;
            self.add_twice(0.5, [&a22, &l21], &a21, |driver| driver.syr2k(ONE, [&a12, &l12], ONE, &a11, LOWER))?;
            self.triangular(Multiply, Left, ONE, &self.frame.flip_factor(&t22), &a21)?;
        }
        self.hegst(form, &a22, &l22)
    }

    /// What `hegst` does with `l` from the left.
    fn sandwiching(&self, form: Form, l: &View) -> (Apply, Factor) {
        let l = Factor::lower(l);
        if form == Form::Inverse { (Solve, l) } else { (Multiply, self.frame.flip_factor(&l)) }
    }

    /// `a := t a tᴴ`, where `from_left` multiplies a temporary matrix in this layout by `t`.
    fn on_both_sides(
        &mut self,
        a: &View,
        (layout, op): (&Layout, Op),
        from_left: impl Fn(&mut Self, &View) -> Result<()>,
    ) -> Result<()> {
        self.with_mirrored(a, (layout, op), |driver, half| {
            from_left(driver, half)?;
            driver.with_temporary(layout, op, |driver, whole| {
                driver.copy(&driver.frame.flip(half), whole, None)?;
                from_left(driver, whole)?;
                // The two triangles have different rounding errors, and only their mean has a small backward error.
                driver.sum_with_mirror(ONE / 2.0, whole, ZERO, a, LOWER)
            })
        })
    }

    /// Whether moving a matrix a few times would take longer than multiplying two of its size.
    fn is_bound_by_messages(&self, a: &View) -> bool {
        let (order, machine) = (a.shape()[0] as f64, self.engine.machine());
        let arithmetic = order.powi(3) * machine.rates.term_seconds(self.frame.kind, false) / self.ranks() as f64;
        self.panels_for(a, a.op, SOLVE).is_some()
            && arithmetic < 8.0 * machine.spreading_seconds(self.frame.kind, order * order)
    }

    /// Adds `alpha a b` to `c` before `between` and after it. The Hermitian product is computed once if there is room to keep it.
    fn add_twice(
        &mut self,
        alpha: f64,
        [a, b]: [&View; 2],
        c: &View,
        between: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let (alpha, layout) = (alpha.into(), twin(&c.layout, self.ranks())?);
        if 4 * local_size(&layout) > 3 * self.room() {
            self.symm(alpha, a, b, ONE, c)?;
            between(self)?;
            return self.symm(alpha, a, b, ONE, c);
        }
        self.with_temporary(&layout, c.op, |driver, term| {
            driver.symm(alpha, a, b, ZERO, term)?;
            driver.sum(ONE, term, ONE, c, None)?;
            between(driver)?;
            driver.sum(ONE, term, ONE, c, None)
        })
    }
}
