//! What drivers are made of: products and sums on views that may be flipped, and temporary matrices.

use std::ops::Range;

use num_complex::Complex64;

use super::frame::Frame;
use super::scratch::{Scratch, padded_size};
use super::symmetric::{gram_scratch, whole_term};
use super::{ONE, ZERO};
use crate::data::call::Call;
use crate::data::dims::{Operand, PerOperand};
use crate::data::error::{Error, Result};
use crate::data::layout::{Cyclic, Grid, Layout, Triangle};
use crate::data::routine::Routine;
use crate::data::scalar::Op;
use crate::data::view::{Location, View};
use crate::engine::{Performer, Room, Wish};
use crate::planning::plan::{ALIGN, Machine, Problem};
use crate::system::memory::RESERVE;

/// The smallest budget that a driver works in.
const LEAST_BUDGET: usize = 64 << 10;
/// Temporary matrices, the workspace of a driver's products, and its part of a GPU take at least this much if they can use it.
const AMPLE_SCRATCH: usize = 32 << 20;
const AMPLE_WORKSPACE: usize = 96 << 20;
const AMPLE_DEVICE: usize = 512 << 20;

pub(super) struct Driver<'a> {
    pub engine: &'a mut dyn Performer,
    pub call: &'a Call<'a>,
    pub frame: Frame,
    /// The call's larger steps run on GPUs, and its matrices may lie there.
    pub has_gpus: bool,
    pub scratch: Scratch,
    /// This rank's fate so far, if the ranks have not agreed that all are ready. After a fault it goes on
    /// to the end, as a small product does, so that the others do not hang.
    unagreed: Option<Result<()>>,
}

/// A size for memory that is worth keeping from call to call.
fn coarse(bytes: usize) -> usize {
    bytes.max(Room::LEAST).checked_next_power_of_two().unwrap_or(bytes)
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
    /// The most scratch memory that a driver can get; none if the budget is too small for a driver.
    pub fn most_scratch(machine: &Machine) -> usize {
        Some(machine.budget.host)
            .filter(|&budget| budget >= LEAST_BUDGET)
            .map_or(0, |budget| budget / 2 / ALIGN * ALIGN)
    }

    /// What a call can use of its budget.
    pub fn wish(machine: &Machine, call: &Call, has_gpus: bool) -> Result<Wish> {
        let bytes = |view: &View| view.shape().iter().fold(call.kind.bytes(), |bytes, &len| bytes.saturating_mul(len));
        let (budget, whole) = (machine.budget.host, call.views.0.map(bytes).into_iter().max().unwrap_or(0));
        if budget < LEAST_BUDGET {
            return Err(Error::Budget { needed: LEAST_BUDGET, allowed: budget });
        }
        // A rank needs no more than a few rows and columns of its grid hold. Within the reserve, more costs nothing.
        let (share, all) = (whole / machine.ranks(), whole.saturating_mul(6).saturating_add(LEAST_BUDGET / 2));
        let useful = (all / machine.ranks().isqrt()).max(all.min(RESERVE));
        let scratch = match call.routine {
            Routine::Gemm => gram_scratch(call, machine.ranks())?,
            Routine::Syr2k(..) => {
                whole_term(call.views[Operand::A], call.views[Operand::C], machine.ranks(), has_gpus)?
                    .map(|layout| padded_size(&layout).saturating_mul(call.kind.bytes()))
                    .filter(|&bytes| bytes <= Driver::most_scratch(machine))
                    .unwrap_or(0)
            }
            _ => AMPLE_SCRATCH.max(share / 4),
        };
        // Beside GPUs, an eighth of the budget is for staging. Their memory is slow to get, and so is pinned memory,
        // so both grow in large steps.
        let (ring, useful, workspace) = match has_gpus {
            true if machine.ranks() == 1 => (budget / 8, coarse(useful), AMPLE_WORKSPACE),
            true => (budget / 8, coarse(useful), AMPLE_WORKSPACE.max(coarse(share / 4))),
            false => (0, useful, AMPLE_WORKSPACE.max(share.saturating_mul(2))),
        };
        let most = (Driver::most_scratch(machine) - ring) / ALIGN * ALIGN;
        let scratch = scratch.min(useful).min(most).next_multiple_of(ALIGN);
        Ok(Wish {
            scratch,
            workspace: workspace.min(useful).min(budget - scratch - ring),
            device: share.saturating_mul(3).max(useful.min(AMPLE_DEVICE)),
            // The other routines read their matrices themselves, or need an agreement in any case.
            can_go_on: matches!(call.routine, Routine::Trmm(..) | Routine::Trsm(..)) && !has_gpus,
        })
    }

    /// Collective: reserves that, and runs `body`.
    pub fn run(
        engine: &mut dyn Performer,
        call: &Call,
        mirror: Op,
        ready: Result<()>,
        body: impl Fn(&mut Driver) -> Result<()>,
    ) -> Result<()> {
        let has_gpus = engine.gpu_memory().is_some();
        let (wish, frame) = (Driver::wish(engine.machine(), call, has_gpus)?, Frame { kind: call.kind, mirror });
        engine.with_scratch(wish, ready, &mut |engine, next, unagreed| {
            let scratch = Scratch::new(engine, call.kind, Location::Host, (next, wish.scratch));
            let mut driver = Driver { engine, call, frame, has_gpus, scratch, unagreed };
            body(&mut driver).and(driver.unagreed.unwrap_or(Ok(())))
        })
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.unagreed, Some(Err(_)))
    }

    /// Runs one of the engine's operations, which is told of this rank's fault.
    pub fn step(&mut self, operation: impl FnOnce(&mut dyn Performer, Result<()>) -> Result<()>) -> Result<()> {
        let Some(fate) = &mut self.unagreed else { return operation(self.engine, Ok(())) };
        let outcome = operation(self.engine, fate.clone());
        if fate.is_ok() {
            *fate = outcome;
        }
        Ok(())
    }

    pub fn ranks(&self) -> usize {
        self.engine.machine().ranks()
    }

    pub fn leaf_order(&self) -> usize {
        self.engine.machine().leaf_order(self.frame.kind)
    }

    /// The elements of scratch memory that are free.
    pub fn room(&self) -> usize {
        self.scratch.room()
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
        let call =
            Call { routine: Routine::Gemm, kind: self.frame.kind, alpha, beta, views: PerOperand([a, b, c]), triangle };
        let frame = self.frame;
        frame.upright(&call, |call| self.step(|engine, ready| product(engine, call, false, ready)))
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
        let call =
            Call { routine: Routine::Add, kind: self.frame.kind, alpha, beta, views: PerOperand([a, a, c]), triangle };
        let frame = self.frame;
        frame.upright(&call, |call| self.step(|engine, ready| engine.operate(call, None, ready)))
    }

    pub fn copy(&mut self, from: &View, to: &View, triangle: Option<Triangle>) -> Result<()> {
        self.sum(ONE, from, ZERO, to, triangle)
    }

    /// Runs `body` with a temporary matrix on a grid, for which there is room. It holds nothing yet.
    pub fn with_temporary<T>(&mut self, layout: &Layout, op: Op, body: impl FnOnce(&mut Self, &View) -> T) -> T {
        self.freeing(|driver| {
            let view = driver.scratch.take(layout, op);
            body(driver, &view)
        })
    }

    /// Runs `body`, and then frees the temporary matrices that it has taken.
    pub fn freeing<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.scratch;
        let outcome = body(self);
        self.scratch = before;
        outcome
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
pub(super) fn product(engine: &mut dyn Performer, call: &Call, is_gram: bool, ready: Result<()>) -> Result<()> {
    let [a, b] = Operand::INPUTS.map(|x| (&call.views[x].layout, call.views[x].op));
    let mut problem = Problem::new(call.kind, a, b, &call.views[Operand::C].layout)?;
    (problem.triangle, problem.is_gram) = (call.triangle, is_gram);
    engine.operate(call, Some(&problem), ready)
}
