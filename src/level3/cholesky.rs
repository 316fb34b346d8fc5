//! The Cholesky factorisation, inverses, and the reduction of a generalised eigenproblem, on lower triangles.

use super::driver::{Driver, for_each_diagonal, local_size, make_diagonal_real, twin};
use super::symmetric::LOWER;
use super::triangular::Apply::{self, Multiply, Solve};
use super::triangular::Factor;
use super::{ONE, ZERO};
use crate::error::{Error, Result};
use crate::layout::{Cyclic, Grid, Layout, Triangle, Uplo};
use crate::routine::Side::{Left, Right};
use crate::routine::{Diag, Form};
use crate::scalar::Op;
use crate::view::View;

/// Every rank does all the work on a block of up to this order. That costs less than the messages of one more halving.
const SMALL_BLOCK: usize = 160;
/// A triangle within such a block is taken this many columns at a time.
const PANEL: usize = 24;

impl Driver<'_> {
    /// Whether a matrix is dealt with locally. There must be room for three copies and a few more columns.
    fn is_small(&self, a: &View) -> bool {
        a.shape()[0] <= SMALL_BLOCK.min((self.room() / 4).isqrt())
    }

    /// Collective: the first `order` that any rank has found, if one has.
    fn first_of(&mut self, order: Option<usize>) -> Result<Option<usize>> {
        let mut least = [order.map_or(0, |order| !(order as u64))];
        self.engine.transport.max(&mut least)?;
        Ok((least != [0]).then_some(!least[0] as usize))
    }

    /// `a := l`, where `a = l lᴴ`. `before` rows of the whole matrix lie above `a`.
    pub fn potrf(&mut self, a: &View, before: usize) -> Result<()> {
        if self.is_small(a) {
            return self.with_copies(a.shape(), Op::Plain, |driver, copy| {
                driver.copy(a, copy, LOWER)?;
                make_diagonal_real(driver.kind, copy);
                if driver.engine.rehearses_kernel(driver.kind, || (a.shape()[0] as f64).powi(3) / 6.0) {
                    return driver.copy(copy, a, LOWER);
                }
                let block = driver.block(copy);
                // SAFETY: the copy is this rank's own scratch memory.
                let failure = driver.engine.compute(|cpu| unsafe { cpu.cholesky(block) });
                // Unlike processors may round differently, so the ranks must agree on where it failed.
                let failure = driver.first_of(failure)?;
                failure.map_or_else(
                    || driver.copy(copy, a, LOWER),
                    |order| Err(Error::NotPositiveDefinite { order: before + order }),
                )
            });
        }
        let [a11, a21, a22] = self.lower_blocks(a);
        self.potrf(&a11, before)?;
        // A21 := A21 L11⁻ᴴ
        self.triangular(Solve, Right, ONE, &self.flip_factor(&Factor::lower(&a11)), &a21)?;
        // A22 := A22 − A21 A21ᴴ
        self.product(-ONE, [&a21, &self.flip(&a21)], ONE, &a22, LOWER)?;
        self.potrf(&a22, before + a11.shape()[0])
    }

    /// `a := a⁻¹`, unless it is singular.
    pub fn invert(&mut self, a: &View, diag: Diag) -> Result<()> {
        if diag == Diag::NonUnit {
            let mut first = usize::MAX;
            for_each_diagonal(self.kind, a, |index, value| {
                first = if value == ZERO { first.min(index + 1) } else { first };
                None
            });
            self.first_of((first != usize::MAX).then_some(first))?
                .map_or(Ok(()), |order| Err(Error::Singular { order }))?;
        }
        self.trtri(a, Triangle { uplo: Uplo::Lower, strict: diag == Diag::Unit })
    }

    fn trtri(&mut self, a: &View, triangle: Triangle) -> Result<()> {
        let factor = |view: &View| Factor { view: view.clone(), triangle };
        if self.is_small(a) {
            return self.with_copy_and_zeros(a, triangle, |driver, copy, inverse| {
                for_each_diagonal(driver.kind, inverse, |_, _| Some(ONE));
                driver.apply_below_diagonal(Solve, &factor(copy), inverse)?;
                driver.copy(inverse, a, Some(triangle))
            });
        }
        let [a11, a21, a22] = self.lower_blocks(a);
        // A21 := −A22⁻¹ A21 A11⁻¹
        self.triangular(Solve, Right, -ONE, &factor(&a11), &a21)?;
        self.triangular(Solve, Left, ONE, &factor(&a22), &a21)?;
        self.trtri(&a11, triangle)?;
        self.trtri(&a22, triangle)
    }

    /// The lower triangle of `t⁻¹ b` for a lower `t`, or of `t b` for an upper one. `b` is lower, and both are copies.
    fn apply_below_diagonal(&mut self, apply: Apply, t: &Factor, b: &View) -> Result<()> {
        let order = b.shape()[0];
        (0..order).step_by(PANEL).try_for_each(|start| {
            let (rows, cols) = (&(start..order), &(start..order.min(start + PANEL)));
            self.apply_locally(apply, &Factor { view: self.sub(&t.view, rows, rows), ..*t }, &self.sub(b, rows, cols))
        })
    }

    /// Runs `body` with a triangle of `a` on every rank, and with a second matrix there that is zero.
    fn with_copy_and_zeros(
        &mut self,
        a: &View,
        triangle: Triangle,
        body: impl FnOnce(&mut Self, &View, &View) -> Result<()>,
    ) -> Result<()> {
        self.with_copies(a.shape(), Op::Plain, |driver, copy| {
            driver.copy(a, copy, Some(triangle))?;
            driver.with_copies(a.shape(), Op::Plain, |driver, zeros| {
                driver.sum(ZERO, zeros, ZERO, zeros, None)?;
                body(driver, copy, zeros)
            })
        })
    }

    /// `a := lᴴ l`, where `l` is `a`.
    pub fn lauum(&mut self, a: &View) -> Result<()> {
        self.lauum_blocks(a).map(|()| make_diagonal_real(self.kind, a))
    }

    fn lauum_blocks(&mut self, a: &View) -> Result<()> {
        if self.is_small(a) {
            return self.with_copy_and_zeros(a, Triangle::of(Uplo::Lower), |driver, copy, product| {
                driver.copy(copy, product, LOWER)?;
                driver.apply_below_diagonal(Multiply, &driver.flip_factor(&Factor::lower(copy)), product)?;
                driver.copy(product, a, LOWER)
            });
        }
        let [a11, a21, a22] = self.lower_blocks(a);
        // A11 := L11ᴴ L11 + L21ᴴ L21
        self.lauum_blocks(&a11)?;
        self.product(ONE, [&self.flip(&a21), &a21], ONE, &a11, LOWER)?;
        // A21 := L22ᴴ L21
        self.triangular(Multiply, Left, ONE, &self.flip_factor(&Factor::lower(&a22)), &a21)?;
        self.lauum_blocks(&a22)
    }

    /// `a := l⁻¹ a l⁻ᴴ` or `a := lᴴ a l`, where `a` is Hermitian.
    pub fn hegst(&mut self, form: Form, a: &View, l: &View) -> Result<()> {
        self.hegst_blocks(form, a, l).map(|()| make_diagonal_real(self.kind, a))
    }

    fn hegst_blocks(&mut self, form: Form, a: &View, l: &View) -> Result<()> {
        if self.is_small(a) {
            return self.with_copies(a.shape(), Op::Plain, |driver, copy| {
                driver.copy(l, copy, LOWER)?;
                let l = Factor::lower(copy);
                let (apply, t) = if form == Form::Inverse { (Solve, l) } else { (Multiply, driver.flip_factor(&l)) };
                driver.apply_to_both_sides(apply, &t, a)
            });
        }
        let ([a11, a21, a22], [l11, l21, l22]) = (self.lower_blocks(a), self.lower_blocks(l));
        let ([a12, l12], [t11, t22]) = ([&a21, &l21].map(|view| self.flip(view)), [&l11, &l22].map(Factor::lower));
        self.hegst_blocks(form, &a11, &l11)?;
        if form == Form::Inverse {
            // A21 := A21 L11⁻ᴴ − ½ L21 A11;  A22 := A22 − A21 L21ᴴ − L21 A21ᴴ;  A21 := L22⁻¹ (A21 − ½ L21 A11)
            self.triangular(Solve, Right, ONE, &self.flip_factor(&t11), &a21)?;
            self.add_twice(-0.5, [&a11, &l12], &a12, |driver| driver.syr2k(-ONE, [&a21, &l21], ONE, &a22, LOWER))?;
            self.triangular(Solve, Left, ONE, &t22, &a21)?;
        } else {
            // A21 := A21 L11 + ½ A22 L21;  A11 := A11 + A21ᴴ L21 + L21ᴴ A21;  A21 := L22ᴴ (A21 + ½ A22 L21)
            self.triangular(Multiply, Right, ONE, &t11, &a21)?;
            self.add_twice(0.5, [&a22, &l21], &a21, |driver| driver.syr2k(ONE, [&a12, &l12], ONE, &a11, LOWER))?;
            self.triangular(Multiply, Left, ONE, &self.flip_factor(&t22), &a21)?;
        }
        self.hegst_blocks(form, &a22, &l22)
    }

    /// `a := t a tᴴ` or `a := t⁻¹ a t⁻ᴴ`, for a small `t` of which every rank has a copy. The ranks share the columns.
    fn apply_to_both_sides(&mut self, apply: Apply, t: &Factor, a: &View) -> Result<()> {
        let ([order, _], ranks) = (a.shape(), self.ranks());
        let [rows, cols] = [order, order.div_ceil(ranks).max(PANEL)].map(|block| Cyclic::new(order, block));
        let columns = Layout::cyclic(rows, cols, &Grid::new(1, ranks))?;
        self.with_temporary(&columns, Op::Plain, |driver, half| {
            driver.mirror_into(a, half)?;
            driver.apply_locally(apply, t, half)?;
            driver.with_temporary(&columns, Op::Plain, |driver, whole| {
                driver.copy(&driver.flip(half), whole, None)?;
                driver.apply_locally(apply, t, whole)?;
                // The two triangles have different rounding errors, and only their mean has a small backward error.
                driver.sum(ONE / 2.0, whole, ZERO, a, LOWER)?;
                driver.sum(ONE / 2.0, &driver.flip(whole), ONE, a, LOWER)
            })
        })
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
