//! Products with a symmetric or Hermitian matrix as their input or their result.

use num_complex::Complex64;

use super::driver::{self, Driver, halves, twin};
use super::elements::{make_diagonal_real, visit_diagonal};
use super::scratch::{local_size, padded_size};
use super::{ONE, ZERO};
use crate::data::call::Call;
use crate::data::dims::{Operand, PerOperand};
use crate::data::error::Result;
use crate::data::layout::{Layout, Triangle, Uplo};
use crate::data::routine::{Routine, Symmetry};
use crate::data::scalar::Op;
use crate::data::view::View;
use crate::engine::{Engine, Performer};
use crate::planning::plan::{Moves, Problem};

pub(super) const LOWER: Option<Triangle> = Some(Triangle { uplo: Uplo::Lower, strict: false });
pub(super) const ABOVE: Option<Triangle> = Some(Triangle { uplo: Uplo::Upper, strict: true });

/// Halving a Gram product repays a reduction and a transposition from these sizes on: its operations for each
/// rank, its order, and its k. On GPUs, the plans' prices decide.
const GRAM_FLOPS: f64 = 2e7;
const GRAM_ORDER: usize = 192;
const GRAM_DEPTH: usize = 256;

impl Driver<'_> {
    /// Runs `body` with a temporary matrix that is filled in whole from the lower triangle of `a`.
    pub fn with_mirrored(
        &mut self,
        a: &View,
        (layout, op): (&Layout, Op),
        body: impl FnOnce(&mut Self, &View) -> Result<()>,
    ) -> Result<()> {
        self.with_temporary(layout, op, |driver, whole| {
            driver.copy(a, whole, LOWER)?;
            driver.copy(&driver.frame.flip(a), whole, ABOVE)?;
            if driver.frame.turn(Complex64::I) != Complex64::I {
                // SAFETY: a temporary matrix is this rank's own scratch memory.
                unsafe { make_diagonal_real(driver.engine, driver.frame.kind, whole)? };
            }
            body(driver, whole)
        })
    }

    /// `c := alpha a b + beta c`, where `a` is given by its lower triangle.
    pub fn symm(&mut self, alpha: Complex64, a: &View, b: &View, beta: Complex64, c: &View) -> Result<()> {
        let ([order, width], layout) = (c.shape(), twin(&a.layout, self.ranks())?);
        // Filling in A moves all of it, a part from each rank. Halving it moves B and C again, in more operations.
        if order <= 2 * width.max(self.leaf_order() * self.ranks().isqrt()) && local_size(&layout) <= self.room() {
            return self
                .with_mirrored(a, (&layout, c.op), |driver, whole| driver.product(alpha, [whole, b], beta, c, None));
        }
        let ([a11, a21, a22], rows) = (self.frame.lower_blocks(a), halves(order));
        let [[b1, b2], [c1, c2]] =
            [b, c].map(|view| rows.each_ref().map(|rows| self.frame.sub(view, rows, &(0..width))));
        // C1 := α (A11 B1 + A21ᴴ B2) + β C1
        self.symm(alpha, &a11, &b1, beta, &c1)?;
        self.product(alpha, [&self.frame.flip(&a21), &b2], ONE, &c1, None)?;
        // C2 := α (A22 B2 + A21 B1) + β C2
        self.symm(alpha, &a22, &b2, beta, &c2)?;
        self.product(alpha, [&a21, &b1], ONE, &c2, None)
    }

    /// The lower triangle of `c := alpha a b`, where `b` is `a` flipped.
    fn gram(&mut self, alpha: Complex64, [a, b]: [&View; 2], c: &View) -> Result<()> {
        let views = PerOperand([a, b, c]);
        let call = Call { routine: Routine::Gemm, kind: self.frame.kind, alpha, beta: ZERO, views, triangle: LOWER };
        driver::product(self.engine, &call, true, Ok(()))
    }

    /// `c := alpha a bᴴ + conj(alpha) b aᴴ + beta c` within a triangle, or the same with transposes.
    pub fn syr2k(
        &mut self,
        alpha: Complex64,
        [a, b]: [&View; 2],
        beta: Complex64,
        c: &View,
        triangle: Option<Triangle>,
    ) -> Result<()> {
        if let Some(layout) = whole_term(a, c, self.ranks(), self.has_gpus)?.filter(|it| padded_size(it) <= self.room())
        {
            // The second term is the mirror image of the first.
            return self.with_temporary(&layout, c.op, |driver, term| {
                driver.product(alpha, [a, &driver.frame.flip(b)], ZERO, term, None)?;
                driver.sum_with_mirror(ONE, term, beta, c, triangle)
            });
        }
        self.product(alpha, [a, &self.frame.flip(b)], beta, c, triangle)?;
        self.product(self.frame.turn(alpha), [b, &self.frame.flip(a)], ONE, c, triangle)
    }

    /// `c := alpha (a + aᴴ) + beta c`, within `triangle`.
    pub fn sum_with_mirror(
        &mut self,
        alpha: Complex64,
        a: &View,
        beta: Complex64,
        c: &View,
        triangle: Option<Triangle>,
    ) -> Result<()> {
        self.sum(alpha, a, beta, c, triangle)?;
        self.sum(alpha, &self.frame.flip(a), ONE, c, triangle)
    }
}

/// The layout for one whole term of a rank-2k update, if mirroring that moves less than a second product would.
/// Beside GPUs, the host's transposition would take longer than either product.
pub(super) fn whole_term(a: &View, c: &View, ranks: usize, has_gpus: bool) -> Result<Option<Layout>> {
    let [n, k] = a.shape().map(|len| len as f64);
    (!has_gpus && k * (ranks as f64).sqrt() >= n).then(|| twin(&c.layout, ranks)).transpose()
}

/// The rank-k and rank-2k updates.
pub(super) fn update(
    engine: &mut dyn Performer,
    call: &Call,
    symmetry: Symmetry,
    uplo: Uplo,
    mut ready: Result<()>,
) -> Result<()> {
    let ([a, b, c], triangle, vanishes) = (call.views.0, Some(Triangle::of(uplo)), call.inputs().is_empty());
    let hermitian =
        symmetry == Symmetry::Hermitian && call.kind.is_complex() && ready.is_ok() && !(vanishes && call.beta == ONE);
    if hermitian && call.beta != ZERO {
        // Multiplying by beta would carry these into the real parts.
        // SAFETY: C is the output, and `ready` says that it has passed its check.
        ready = unsafe {
            visit_diagonal(engine, call.kind, c, |_, value| (!value.im.is_finite()).then(|| value.re.into()))
        };
    }
    if vanishes || matches!(call.routine, Routine::Syrk(..)) {
        let mirrored = View { op: if a.op.transposes() { Op::Plain } else { symmetry.mirror() }, ..a.clone() };
        driver::product(
            engine,
            &Call { routine: Routine::Gemm, views: PerOperand([a, &mirrored, c]), triangle, ..*call },
            !vanishes,
            ready,
        )?;
    } else {
        Driver::run(engine, call, symmetry.mirror(), ready, |driver| {
            driver.syr2k(call.alpha, [a, b], call.beta, c, triangle)
        })?;
    }
    if hermitian {
        // SAFETY: as above.
        unsafe { make_diagonal_real(engine, call.kind, c)? };
    }
    Ok(())
}

/// Whether alpha times a Gram product is still symmetric, or Hermitian.
fn has_symmetric_term(call: &Call) -> bool {
    call.alpha.im == 0.0 || Operand::INPUTS.iter().all(|&x| call.views[x].op != Op::ConjTranspose)
}

/// The bytes of scratch memory for a Gram product. Its triangle can go straight to C only if C will be symmetric.
pub(super) fn gram_scratch(call: &Call, ranks: usize) -> Result<usize> {
    Ok(if call.beta == ZERO && has_symmetric_term(call) {
        0
    } else {
        local_size(&twin(&call.views[Operand::C].layout, ranks)?).saturating_mul(call.kind.bytes())
    })
}

/// How a product uses the fact that its B is its A.
pub(crate) enum Gram {
    No,
    /// It is one product, whose plan for GPUs knows that.
    Whole(Box<Problem>),
    /// Its lower triangle is computed, and then mirrored.
    Halved,
}

/// Whether a product has one matrix as both A and B, and what to make of it. Pointers are local, so if the global
/// arguments allow it, this is collective. A rank with no data has no say, and one that is not `willing` says no.
#[inline]
pub(crate) fn is_gram(engine: &mut Engine, problem: &Problem, call: &Call, willing: bool) -> Result<Gram> {
    let [a, b, _] = call.views.0;
    if a.op.transposes() == b.op.transposes() || a.layout != b.layout || call.inputs().is_empty() {
        return Ok(Gram::No);
    }
    weigh_gram(engine, problem, call, willing)
}

fn weigh_gram(engine: &mut Engine, problem: &Problem, call: &Call, willing: bool) -> Result<Gram> {
    let ([a, b, _], [n, _, k], ranks) = (call.views.0, problem.sizes(), engine.machine.ranks());
    let is_large = n >= GRAM_ORDER && k >= GRAM_DEPTH && problem.flops() >= GRAM_FLOPS * ranks as f64;
    if !is_large && !engine.may_offload(problem.kind, problem.sizes()) {
        return Ok(Gram::No);
    }
    let mut votes = [!willing || !a.is_same_matrix(b) || a.location != b.location, call.is_resident()].map(u64::from);
    engine.transport.max(&mut votes)?;
    if votes[0] != 0 {
        return Ok(Gram::No);
    }
    let can_halve = votes[1] == 0
        && engine.machine.recipe.is_none()
        && gram_scratch(call, ranks)? < Driver::most_scratch(&engine.machine);
    let whole = Problem { is_gram: has_symmetric_term(call), ..problem.clone() };
    let Some(plan) = engine.plan_for_gpus(&whole, call, &Ok(()), usize::MAX)? else {
        return Ok(if can_halve && is_large { Gram::Halved } else { Gram::No });
    };
    if can_halve && n >= GRAM_ORDER && !plan.halves_twins() {
        let half = Problem { is_gram: true, triangle: LOWER, ..problem.clone() };
        let half = engine.plan_for_gpus(&half, call, &Ok(()), usize::MAX)?;
        // The mirror image is packed, sent and unpacked; with a temporary matrix the triangle is copied too.
        let words = n.saturating_mul(n) / 2 / ranks;
        let bytes = words.saturating_mul(call.kind.bytes()) as u64;
        let copied = words.saturating_mul(if gram_scratch(call, ranks)? == 0 { 2 } else { 3 });
        let node_bytes = bytes.saturating_mul(engine.machine.nodes.largest() as u64);
        let mirror =
            Moves { copied, rank_bytes: bytes, node_bytes, ..Moves::default() }.price(&engine.machine, call.kind);
        if half.is_some_and(|half| half.prediction().seconds + mirror.seconds < plan.prediction().seconds) {
            return Ok(Gram::Halved);
        }
    }
    Ok(Gram::Whole(Box::new(whole)))
}

/// Collective: computes the lower triangle of a Gram product, and mirrors it.
pub(crate) fn gram(engine: &mut Engine, call: &Call) -> Result<()> {
    let ([a, b, c], scratch) = (call.views.0, gram_scratch(call, engine.machine.ranks())?);
    Driver::run(engine, call, a.op.max(b.op), Ok(()), |driver| {
        if scratch == 0 {
            driver.gram(call.alpha, [a, b], c)?;
            return driver.copy(&driver.frame.flip(c), c, ABOVE);
        }
        driver.with_temporary(&twin(&c.layout, driver.ranks())?, Op::Plain, |driver, half| {
            driver.gram(ONE, [a, b], half)?;
            driver.sum(call.alpha, half, call.beta, c, LOWER)?;
            driver.sum(call.alpha, &driver.frame.flip(half), call.beta, c, ABOVE)
        })
    })
}
