//! What drivers are made of: products and sums on views that may be flipped, and temporary matrices.

use std::ops::Range;

use num_complex::Complex64;

use super::frame::Frame;
use super::{ONE, ZERO};
use crate::data::call::Call;
use crate::data::dims::{Operand, PerOperand};
use crate::data::error::{Error, Result};
use crate::data::layout::{Cyclic, Grid, Layout, Triangle};
use crate::data::routine::Routine;
use crate::data::scalar::{Kind, Op};
use crate::data::view::View;
use crate::engine::Engine;
use crate::planning::plan::{ALIGN, Problem};

/// The smallest budget that a driver works in.
const LEAST_BUDGET: usize = 64 << 10;
/// Temporary matrices, and the workspace of a driver's products, take at least this much if they can use it.
const AMPLE_SCRATCH: usize = 32 << 20;
const AMPLE_WORKSPACE: usize = 96 << 20;
/// Columns that lie a multiple of this many bytes apart compete for a few sets of the cache.
const ALIASING_STRIDE: usize = 1024;

pub(super) struct Driver<'a> {
    pub engine: &'a mut Engine,
    pub call: &'a Call<'a>,
    pub frame: Frame,
    /// The call's larger products would run on GPUs.
    pub has_gpus: bool,
    /// The scratch memory that is free. All ranks have the same amount.
    next: *mut u8,
    room: usize,
    /// This rank's fate so far, if the ranks have not agreed that all are ready. After a fault it goes on
    /// to the end, as a small product does, so that the others do not hang.
    unagreed: Option<Result<()>>,
}

/// The most elements that a rank holds of a layout on a grid.
pub(super) fn local_size(layout: &Layout) -> usize {
    layout.axes[0].longest_class().saturating_mul(layout.axes[1].longest_class())
}

/// No temporary matrix in a layout takes more elements of the scratch memory than this.
pub(super) fn padded_size(layout: &Layout) -> usize {
    local_size(layout).saturating_add(16 * (layout.axes[1].longest_class() + 1))
}

/// The layout for a temporary twin of a matrix.
pub(super) fn twin(layout: &Layout, ranks: usize) -> Result<Layout> {
    if layout.is_plain_grid() {
        Ok(layout.clone())
    } else {
        Layout::block_cyclic(layout.shape(), (64, 64), &Grid::squarest(ranks))
    }
}

/// `0..n` in two halves, cut where blocks are likely to end.
pub(super) fn halves(n: usize) -> [Range<usize>; 2] {
    let middle = (n / 2).next_multiple_of(1 << (n / 8).clamp(1, 64).ilog2());
    [0..middle, middle..n]
}

impl Driver<'_> {
    /// Collective: reserves what a call can use of its budget, and runs `body`.
    pub fn run(
        engine: &mut Engine,
        call: &Call,
        mirror: Op,
        ready: Result<()>,
        body: impl FnOnce(&mut Driver) -> Result<()>,
    ) -> Result<()> {
        let share = Driver::whole(call) / engine.machine.ranks();
        Driver::run_in(engine, call, (mirror, AMPLE_SCRATCH.max(share / 4)), ready, body)
    }

    /// The bytes of a call's largest matrix.
    fn whole(call: &Call) -> usize {
        let bytes = |view: &View| view.shape().iter().fold(call.kind.bytes(), |bytes, &len| bytes.saturating_mul(len));
        call.views.0.map(bytes).into_iter().max().unwrap_or(0)
    }

    /// The most scratch memory that a driver can get; none if the budget is too small for a driver.
    pub fn most_scratch(engine: &Engine) -> usize {
        Some(engine.machine.budget.host)
            .filter(|&budget| budget >= LEAST_BUDGET)
            .map_or(0, |budget| budget / 2 / ALIGN * ALIGN)
    }

    /// The same, with at most `scratch` bytes for temporary matrices.
    pub fn run_in(
        engine: &mut Engine,
        call: &Call,
        (mirror, scratch): (Op, usize),
        ready: Result<()>,
        body: impl FnOnce(&mut Driver) -> Result<()>,
    ) -> Result<()> {
        let (budget, whole) = (engine.machine.budget.host, Driver::whole(call));
        if budget < LEAST_BUDGET {
            return Err(Error::Budget { needed: LEAST_BUDGET, allowed: budget });
        }
        let useful = whole.saturating_mul(6).saturating_add(LEAST_BUDGET / 2);
        let room = scratch.min(useful).next_multiple_of(ALIGN).min(Driver::most_scratch(engine));
        let workspace = AMPLE_WORKSPACE.max(2 * (whole / engine.machine.ranks())).min(useful).min(budget - room);
        // The other routines read their matrices themselves, or need an agreement in any case.
        let can_go_on = matches!(call.routine, Routine::Trmm(..) | Routine::Trsm(..));
        let has_gpus = engine.finds_gpus_for(call.kind, call.sizes().map(|size| size.div_ceil(2)))?;
        engine.with_scratch([room, workspace], (ready, can_go_on), |engine, next, unagreed| {
            let mut driver =
                Driver { engine, call, frame: Frame { kind: call.kind, mirror }, has_gpus, next, room, unagreed };
            body(&mut driver).and(driver.unagreed.unwrap_or(Ok(())))
        })
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.unagreed, Some(Err(_)))
    }

    /// Runs one of the engine's operations, which is told of this rank's fault.
    pub fn step(&mut self, operation: impl FnOnce(&mut Engine, Result<()>) -> Result<()>) -> Result<()> {
        let Some(fate) = &mut self.unagreed else { return operation(self.engine, Ok(())) };
        let outcome = operation(self.engine, fate.clone());
        if fate.is_ok() {
            *fate = outcome;
        }
        Ok(())
    }

    pub fn ranks(&self) -> usize {
        self.engine.machine.ranks()
    }

    /// The elements of scratch memory that are free.
    pub fn room(&self) -> usize {
        self.room / self.frame.kind.bytes()
    }

    /// `c := alpha a b + beta c`, within `triangle` if there is one.
    pub fn product(
        &mut self,
        alpha: Complex64,
        [a, b]: [&View; 2],
        beta: Complex64,
        c: &View,
        triangle: Option<Triangle>,
    ) -> Result<()> {
        if c.op.transposes() {
            return self.product(
                self.frame.turn(alpha),
                [&self.frame.flip(b), &self.frame.flip(a)],
                self.frame.turn(beta),
                &self.frame.flip(c),
                triangle.map(Triangle::mirrored),
            );
        }
        let call =
            Call { routine: Routine::Gemm, kind: self.frame.kind, alpha, beta, views: PerOperand([a, b, c]), triangle };
        self.step(|engine, ready| product(engine, &call, false, ready))
    }

    /// `c := alpha a + beta c`, within `triangle` if there is one.
    pub fn sum(
        &mut self,
        alpha: Complex64,
        a: &View,
        beta: Complex64,
        c: &View,
        triangle: Option<Triangle>,
    ) -> Result<()> {
        if c.op.transposes() {
            return self.sum(
                self.frame.turn(alpha),
                &self.frame.flip(a),
                self.frame.turn(beta),
                &self.frame.flip(c),
                triangle.map(Triangle::mirrored),
            );
        }
        let call =
            Call { routine: Routine::Add, kind: self.frame.kind, alpha, beta, views: PerOperand([a, a, c]), triangle };
        self.step(|engine, ready| engine.sum(&call, ready))
    }

    pub fn copy(&mut self, from: &View, to: &View, triangle: Option<Triangle>) -> Result<()> {
        self.sum(ONE, from, ZERO, to, triangle)
    }

    /// Runs `body` with a temporary matrix on a grid, for which there is room. It holds nothing yet.
    pub fn with_temporary<T>(&mut self, layout: &Layout, op: Op, body: impl FnOnce(&mut Self, &View) -> T) -> T {
        self.freeing(|driver| {
            let view = driver.temporary(layout, op);
            body(driver, &view)
        })
    }

    /// Runs `body`, and then frees the temporary matrices that it has taken.
    pub fn freeing<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        let before = (self.next, self.room);
        let outcome = body(self);
        (self.next, self.room) = before;
        outcome
    }

    pub fn temporary(&mut self, layout: &Layout, op: Op) -> View {
        let ([rows, cols], element) =
            (layout.axes.each_ref().map(|axis| axis.longest_class()), self.frame.kind.bytes());
        let is_padded = (rows * element).is_multiple_of(ALIASING_STRIDE) && 3 * rows * cols <= self.room();
        let padding = if is_padded { ALIGN / element } else { 0 };
        let bytes = ((rows + padding) * cols * element).next_multiple_of(ALIGN);
        let rank = self.engine.transport.rank();
        assert!(bytes <= self.room, "a temporary matrix of {bytes} bytes exceeds the scratch memory");
        if cfg!(debug_assertions) && rank < self.ranks() {
            let single = matches!(self.frame.kind, Kind::F32 | Kind::C32);
            let poison: u64 = if single { 0x7fa0_0000_7fa0_0000 } else { 0x7ff4 << 48 };
            // SAFETY: the bytes are free scratch memory, and aligned. They now read as signalling NaNs, so that tests
            // notice if they are used, even if the result is dropped.
            (0..bytes / 8).for_each(|word| unsafe { self.next.cast::<u64>().add(word).write(poison) });
        }
        let ld = layout.cells(rank).first().map_or(1, |&cell| layout.cell_shape(cell)[0] + padding);
        let view = View { op, ..View::single(layout, rank, self.next, ld) };
        (self.next, self.room) = (self.next.wrapping_add(bytes), self.room - bytes);
        view
    }

    /// Runs `body` with a temporary matrix of `shape`, as it is stored, of which every rank has a copy.
    pub fn with_copies<T>(
        &mut self,
        shape: [usize; 2],
        op: Op,
        body: impl FnOnce(&mut Self, &View) -> Result<T>,
    ) -> Result<T> {
        let [rows, cols] = shape.map(|len| Cyclic::new(len, 1).replicated());
        self.with_temporary(&Layout::cyclic(rows, cols, &Grid::new(1, self.ranks()))?, op, body)
    }
}

/// Runs a product whose shapes agree, within the call's triangle. `is_gram` is as in [`Problem`].
pub(super) fn product(engine: &mut Engine, call: &Call, is_gram: bool, ready: Result<()>) -> Result<()> {
    let [a, b] = Operand::INPUTS.map(|x| (&call.views[x].layout, call.views[x].op));
    let mut problem = Problem::new(call.kind, a, b, &call.views[Operand::C].layout)?;
    (problem.triangle, problem.is_gram) = (call.triangle, is_gram);
    engine.product(&problem, call, ready, None)
}
