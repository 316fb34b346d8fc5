//! Test matrices. Any element of one follows from its place, and no routine has a rounding error on them.
//!
//! Most hold small integers. The triangular one is L = D + N. D has 1 and 2 on its diagonal. N is uᵢ v̄ⱼ where
//! i is odd, j is even and i > j, for random signs or quarter turns u and v, and otherwise zero. As N D⁻¹ N = 0,
//! L⁻¹ = D⁻¹ − D⁻¹ N D⁻¹, which holds small multiples of ¼, and L Lᴴ has a formula too.

use cogemm::{Complex64, Diag, Op, Uplo};

use crate::case::TrialCase;
use crate::routine::RoutineName::*;

/// The output function of SplitMix64, on a seed and two indices.
pub fn hash(seed: u64, i: usize, j: usize) -> u64 {
    let x = (i as u64 * 8 + seed).wrapping_mul(0x9E37_79B9_7F4A_7C15) ^ (j as u64).wrapping_mul(0xD1B5_4A32_D192_ED03);
    let x = (x ^ x >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let x = (x ^ x >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ x >> 31
}

#[derive(Clone, Copy, PartialEq)]
pub enum TestPattern {
    /// The parts of its elements are -3, -1, 1 or 3: sums stay small, as the mean is 0.
    Noise,
    /// One triangle of the same, and its mirror image.
    Mirrored,
    /// L, L⁻¹ and L Lᴴ.
    Factor,
    Inverse,
    Square,
}

/// A whole matrix of one case, after an operation.
#[derive(Clone, Copy)]
pub struct TestMatrix<'a> {
    case: &'a TrialCase,
    seed: u64,
    pub pattern: TestPattern,
    transposed: bool,
    conjugated: bool,
}

impl<'a> TestMatrix<'a> {
    /// What matrix `x` stands for before the call, without its operation.
    pub fn of(case: &'a TrialCase, x: usize) -> Self {
        let pattern = match (case.routine, x) {
            (Symm | Hemm | Hegst, 0) | (Syrk | Herk | Syr2k | Her2k, 2) => TestPattern::Mirrored,
            (Trmm | Trsm | Potri | Trtri | Lauum, 0) | (Hegst, 1) => TestPattern::Factor,
            (Potrf, _) => TestPattern::Square,
            _ => TestPattern::Noise,
        };
        let seed = if case.twice && x == 1 { 1 } else { x as u64 + 1 };
        let whole = TestMatrix { case, seed, pattern, transposed: false, conjugated: false };
        if pattern == TestPattern::Factor { whole.in_its_triangle() } else { whole }
    }

    /// L or L⁻¹.
    pub fn lower(case: &'a TrialCase, pattern: TestPattern) -> Self {
        TestMatrix { case, seed: 0, pattern, transposed: false, conjugated: false }
    }

    /// A lower triangular matrix, or its adjoint if the case stores the upper triangle.
    pub fn in_its_triangle(self) -> Self {
        self.op(if self.case.uplo == Uplo::Lower { Op::Plain } else { Op::ConjTranspose })
    }

    pub fn op(self, op: Op) -> Self {
        let conjugated = self.conjugated != (op == Op::ConjTranspose);
        TestMatrix { transposed: self.transposed != op.transposes(), conjugated, ..self }
    }

    /// Whether the routine may touch the stored element (i, j).
    pub fn is_referenced(&self, i: usize, j: usize) -> bool {
        match self.pattern {
            TestPattern::Noise => true,
            _ if i == j => self.case.diag == Diag::NonUnit,
            _ => (i > j) == (self.case.uplo == Uplo::Lower),
        }
    }

    /// What is stored at (i, j). Where the routine must not look, that is noise.
    pub fn stored(&self, i: usize, j: usize) -> Complex64 {
        if self.is_referenced(i, j) { self.at(i, j) } else { self.noise(i, j) }
    }

    #[inline]
    pub fn at(&self, i: usize, j: usize) -> Complex64 {
        let (i, j) = if self.transposed { (j, i) } else { (i, j) };
        let value = match self.pattern {
            TestPattern::Noise => self.noise(i, j),
            TestPattern::Mirrored => self.mirrored(i, j),
            TestPattern::Factor => self.factor(i, j),
            TestPattern::Inverse if i == j => self.pivot(i).recip().into(),
            TestPattern::Inverse => -self.factor(i, j) / (self.pivot(i) * self.pivot(j)),
            TestPattern::Square if i < j => self.square(j, i).conj(),
            TestPattern::Square => self.square(i, j),
        };
        if self.conjugated { value.conj() } else { value }
    }

    #[inline]
    fn noise(&self, i: usize, j: usize) -> Complex64 {
        let (bits, part) = (hash(self.seed, i, j), |bits: u64| (bits & 3) as f64 * 2.0 - 3.0);
        Complex64::new(part(bits), if self.case.kind.is_complex() { part(bits >> 2) } else { 0.0 })
    }

    fn mirrored(&self, i: usize, j: usize) -> Complex64 {
        match self.noise(i.max(j), i.min(j)) {
            value if i > j || self.case.routine.mirror() == Op::Transpose => value,
            value if i == j => value.re.into(),
            value => value.conj(),
        }
    }

    fn pivot(&self, i: usize) -> f64 {
        if self.case.diag == Diag::Unit { 1.0 } else { 1.0 + (hash(6, i, 0) & 1) as f64 }
    }

    /// uᵢ for an odd index, and vᵢ for an even one.
    fn turn(&self, i: usize) -> Complex64 {
        let turns = [Complex64::ONE, -Complex64::ONE, Complex64::I, -Complex64::I];
        turns[hash(7, i, 0) as usize % if self.case.kind.is_complex() { 4 } else { 2 }]
    }

    fn factor(&self, i: usize, j: usize) -> Complex64 {
        match (i % 2, j % 2) {
            _ if i == j => self.pivot(i).into(),
            (1, 0) if i > j => self.turn(i) * self.turn(j).conj(),
            _ => Complex64::ZERO,
        }
    }

    /// For i ≥ j. Two odd rows of L are alike in the even columns before both.
    fn square(&self, i: usize, j: usize) -> Complex64 {
        let shared = (i % 2 * (j % 2) * j.div_ceil(2)) as f64;
        self.factor(i, j) * self.pivot(j) + self.turn(i) * self.turn(j).conj() * shared
    }
}
