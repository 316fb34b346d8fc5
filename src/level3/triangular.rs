//! Multiplies by a triangular matrix, or solves with one. Solving is by substitution throughout, because
//! inverted diagonal blocks would lose backward stability.

use std::ops::Range;

use num_complex::Complex64;

use super::driver::{Driver, halves};
use super::scratch::local_size;
use super::sweeps::{MULTIPLY, SOLVE};
use super::{ONE, ZERO};
use crate::data::error::Result;
use crate::data::layout::{Cyclic, Layout, Triangle, Uplo};
use crate::data::routine::Side;
use crate::data::view::View;
use crate::system::backend::cpu::{Apply, Block};

/// What stays in cache: a block that every rank gets a copy of, or the right-hand sides that come, are solved and leave.
const CACHED_BYTES: usize = 8 << 20;
/// Substitution goes block by block only if the blocks are at least this long, or there are only two.
const LONG_BLOCK: usize = 32;

/// A triangular matrix. A strict triangle stands for one with a unit diagonal.
pub(super) struct Factor {
    pub view: View,
    pub triangle: Triangle,
}

impl Factor {
    pub fn lower(view: &View) -> Factor {
        Factor { view: view.clone(), triangle: Triangle::of(Uplo::Lower) }
    }
}

/// Whether a triangle should go to the right-hand sides `b`. With very few of those it should stay.
pub(super) fn is_worth_sending(b: &View) -> bool {
    let [order, width] = b.shape();
    8 * width >= order
}

impl Driver<'_> {
    /// `b := alpha t b` or `b := alpha t⁻¹ b`, or the same from the right.
    pub fn triangular(&mut self, apply: Apply, side: Side, alpha: Complex64, t: &Factor, b: &View) -> Result<()> {
        if side == Side::Right {
            return self.triangular(
                apply,
                Side::Left,
                self.frame.turn(alpha),
                &self.frame.flip_factor(t),
                &self.frame.flip(b),
            );
        }
        if let Some(streaming) = self.streaming_for(t, b)? {
            self.sum(ZERO, b, alpha, b, None)?;
            return self.stream(&streaming, apply, t, b);
        }
        // Panels send the triangle along the rows of the grid.
        let ([order, width], work) = (b.shape(), if apply == Apply::Solve { SOLVE } else { MULTIPLY });
        if (is_worth_sending(b) || self.ranks() == 1)
            && let Some(panels) = self.panels_or_blocks_for(b, t.view.op, work)
        {
            self.sum(ZERO, b, alpha, b, None)?;
            return self.by_panels(&panels, (b, None), |list, sweep| list.triangular(sweep, apply, t)).map(drop);
        }
        // Right-hand sides that are too many for the GPUs go there in parts.
        let columns = |cols: &Range<usize>| self.frame.sub(b, &(0..order), cols);
        if self.has_gpus && width > order && self.panels_for(&columns(&(0..order)), t.view.op, work).is_some() {
            let parts = halves(width).each_ref().map(columns);
            return parts.iter().try_for_each(|part| self.triangular(apply, side, alpha, t, part));
        }
        // A copied block costs every rank its whole area, so with few right-hand sides for each it must be small. So must it
        // beside GPUs, which cannot help with it.
        let most = if self.has_gpus { 0 } else { (CACHED_BYTES / self.frame.kind.bytes()).isqrt() };
        let largest = (width / self.ranks().isqrt()).min(most).max(self.leaf_order());
        let cut = self.boundary(b);
        if cut.is_none() && order <= largest && order * order <= self.room() / 2 {
            return self.apply_block(apply, alpha, t, b);
        }
        if cut.is_none()
            && let Some(columns) = self.columns_for_nodes(b)?
        {
            return self.with_temporary(&columns, b.op, |driver, spread| {
                driver.sum(alpha, b, ZERO, spread, None)?;
                driver.triangular(apply, side, ONE, t, spread)?;
                driver.copy(spread, b, None)
            });
        }
        // Half 1 is the one that does not depend on the other.
        let [top, bottom] = cut.map_or_else(|| halves(order), |cut| [0..cut, cut..order]);
        let [one, two] = &if t.triangle.uplo == Uplo::Lower { [top, bottom] } else { [bottom, top] };
        let [t11, t22] = [one, two].map(|half| Factor { view: self.frame.sub(&t.view, half, half), ..*t });
        let (t21, [b1, b2]) =
            (self.frame.sub(&t.view, two, one), [one, two].map(|half| self.frame.sub(b, half, &(0..width))));
        if apply == Apply::Solve {
            // B1 := α T11⁻¹ B1;  B2 := T22⁻¹ (α B2 − T21 B1)
            self.triangular(apply, side, alpha, &t11, &b1)?;
            self.product(-ONE, [&t21, &b1], alpha, &b2, None)?;
            self.triangular(apply, side, ONE, &t22, &b2)
        } else {
            // B2 := α T22 B2 + α T21 B1;  B1 := α T11 B1
            self.triangular(apply, side, alpha, &t22, &b2)?;
            self.product(alpha, [&t21, &b1], ONE, &b2, None)?;
            self.triangular(apply, side, alpha, &t11, &b1)
        }
    }

    /// The same from the left, for a small `t`. It is copied to the ranks that will need it, unless it is there.
    fn apply_block(&mut self, apply: Apply, alpha: Complex64, t: &Factor, b: &View) -> Result<()> {
        let order = b.shape()[0];
        let with_copy = |driver: &mut Self, copy: &View| {
            driver.copy(&t.view, copy, Some(t.triangle))?;
            driver.apply_copy(apply, alpha, &Factor { view: copy.clone(), ..*t }, b)
        };
        let Some((rows, cols, grid)) = b.layout.as_cyclic().filter(|_| self.stays(b)) else {
            return self.with_copies([order; 2], t.view.op, with_copy);
        };
        let whole = |side: usize, axis: Cyclic| Cyclic {
            source: axis.source.filter(|_| b.layout.axes[side].classes() == 1),
            ..Cyclic::new(order, order)
        };
        match Layout::cyclic(whole(0, rows), whole(1, cols), grid)? {
            layout if layout == t.view.layout => self.apply_copy(apply, alpha, t, b),
            layout => self.with_temporary(&layout, t.view.op, with_copy),
        }
    }

    /// Each halving sends half of `b` between the nodes that share its columns. If it costs less to send the triangle
    /// to every node instead, and there is room, this is a layout in which no node shares a column.
    fn columns_for_nodes(&self, b: &View) -> Result<Option<Layout>> {
        let ([order, width], [rows, _]) = (b.shape(), b.op.orient(b.layout.axes.each_ref()));
        let nodes = self.engine.machine().nodes.count();
        if nodes == 1 || rows.classes() == 1 || order * nodes.isqrt() > 2 * width {
            return Ok(None);
        }
        Ok(Some(self.whole_columns(b)?).filter(|columns| local_size(columns) <= self.room() / 2))
    }

    /// With few right-hand sides it is cheaper to move those than the triangle, by substituting block after block of
    /// their rows. If so, this is the boundary between two blocks that is nearest to the middle.
    fn boundary(&self, b: &View) -> Option<usize> {
        let ([order, width], [rows, _]) = (b.shape(), b.op.orient(b.layout.axes.each_ref()));
        let (first, block) = rows.block_sizes().filter(|_| rows.classes() > 1)?;
        let terms = 0.5 * block as f64 * block as f64 * width as f64;
        let is_light = width <= order && self.engine.machine().rates.is_not_worth_sharing(self.frame.kind, terms, 0.0);
        let between = ((order / 2).saturating_sub(first) + block / 2).min(order - first - 1) / block;
        (is_light && (block >= LONG_BLOCK || order <= first + block)).then_some(first + between * block)
    }

    /// Whether the columns of `b` are whole, and are best dealt with where they are.
    fn stays(&self, b: &View) -> bool {
        let ([order, width], [rows, cols]) = (b.shape(), b.op.orient(b.layout.axes.each_ref()));
        let elements = order as f64 * width as f64;
        let is_trifling =
            self.engine.machine().rates.is_not_worth_sharing(self.frame.kind, 0.5 * order as f64 * elements, elements);
        let is_spread = || 2 * cols.longest_class() * self.ranks() <= 3 * width;
        // Each holder of a replicated column would compute its own, and their copies could differ. Beside GPUs, the
        // cores may not reach the columns.
        rows.classes() == 1 && b.layout.replicas() == 1 && !self.has_gpus && (is_trifling || is_spread())
    }

    /// The same for a `t` that is whole on every rank that needs it. Each rank takes whole columns of `b`.
    fn apply_copy(&mut self, apply: Apply, alpha: Complex64, t: &Factor, b: &View) -> Result<()> {
        let [order, width] = b.shape();
        if self.stays(b) {
            self.sum(ZERO, b, alpha, b, None)?;
            return self.apply_locally(apply, t, b);
        }
        // A rank's share of a panel may be twice an even one.
        let most = ((CACHED_BYTES / self.frame.kind.bytes()).min(self.room() / 2) / order).max(1) * self.ranks();
        let step = width.div_ceil(width.div_ceil(most));
        for start in (0..width).step_by(step) {
            let panel = self.frame.sub(b, &(0..order), &(start..width.min(start + step)));
            self.with_temporary(&self.whole_columns(&panel)?, b.op, |driver, spread| {
                driver.sum(alpha, &panel, ZERO, spread, None)?;
                driver.apply_locally(apply, t, spread)?;
                driver.copy(spread, &panel, None)
            })?;
        }
        Ok(())
    }

    /// Applies a `t` of which this rank has a copy to the whole columns that it holds of `b`.
    pub fn apply_locally(&mut self, apply: Apply, t: &Factor, b: &View) -> Result<()> {
        let (frame, [rows, cols], has_failed) = (self.frame, b.op.orient(b.layout.axes.each_ref()), self.has_failed());
        let terms = 0.5 * (rows.len() as f64).powi(2) * cols.longest_class() as f64;
        self.engine.locally((frame.kind, b), terms, &mut |cpu, b| {
            for block in Block::of(frame.kind, b).filter(|_| !has_failed) {
                // SAFETY: the views are sound, lie in host memory, and do not overlap.
                unsafe { cpu.apply(apply, (frame.block(&t.view), t.triangle), block) };
            }
        })
    }
}
