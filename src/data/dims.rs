//! The three dimensions and the three matrices of a product, and containers with a value for each.

use std::ops::{Index, IndexMut};

/// A dimension of `C (m × n) = A (m × k) B (k × n)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Dim {
    M,
    N,
    K,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operand {
    A,
    B,
    C,
}

impl Dim {
    pub const ALL: [Dim; 3] = [Dim::M, Dim::N, Dim::K];

    /// The two operands that have this dimension.
    pub fn operands(self) -> [Operand; 2] {
        PerDim([[Operand::A, Operand::C], [Operand::B, Operand::C], [Operand::A, Operand::B]])[self]
    }

    /// The operand that does not have it.
    pub fn lacking(self) -> Operand {
        PerDim([Operand::B, Operand::A, Operand::C])[self]
    }
}

impl Operand {
    pub const ALL: [Operand; 3] = [Operand::A, Operand::B, Operand::C];
    pub const INPUTS: [Operand; 2] = [Operand::A, Operand::B];

    /// The dimensions of its rows and columns, after any transposition.
    pub fn dims(self) -> [Dim; 2] {
        PerOperand([[Dim::M, Dim::K], [Dim::K, Dim::N], [Dim::M, Dim::N]])[self]
    }

    /// The dimension that it lacks. Bricks that differ only along it need the same part of this operand.
    pub fn across(self) -> Dim {
        PerOperand([Dim::N, Dim::M, Dim::K])[self]
    }

    pub fn name(self) -> &'static str {
        PerOperand(["A", "B", "C"])[self]
    }

    /// Its name in the API, for error messages.
    pub fn argument(self) -> &'static str {
        PerOperand(["a", "b", "c"])[self]
    }
}

macro_rules! container {
    ($(#[$doc:meta])* $name:ident, $key:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub(crate) struct $name<T>(pub [T; 3]);

        impl<T> $name<T> {
            #[inline(always)]
            pub fn new(mut value: impl FnMut($key) -> T) -> Self {
                Self([value($key::ALL[0]), value($key::ALL[1]), value($key::ALL[2])])
            }
        }

        impl<T> Index<$key> for $name<T> {
            type Output = T;
            #[inline(always)]
            fn index(&self, key: $key) -> &T {
                &self.0[key as usize]
            }
        }

        impl<T> IndexMut<$key> for $name<T> {
            #[inline(always)]
            fn index_mut(&mut self, key: $key) -> &mut T {
                &mut self.0[key as usize]
            }
        }
    };
}

container!(
    /// A value for each of m, n and k.
    PerDim,
    Dim
);
container!(
    /// A value for each of A, B and C.
    PerOperand,
    Operand
);

impl PerDim<usize> {
    pub const ONES: Self = PerDim([1; 3]);

    pub fn product(&self) -> usize {
        self.0.iter().fold(1, |product, &factor| product.saturating_mul(factor))
    }

    /// Every triple below this one.
    pub fn range(self) -> impl Iterator<Item = PerDim<usize>> {
        let [m, n, k] = self.0;
        (0..m).flat_map(move |i| (0..n).flat_map(move |j| (0..k).map(move |l| PerDim([i, j, l]))))
    }

    /// Where a triple stands in [`PerDim::range`].
    pub fn offset(&self, PerDim([i, j, l]): Self) -> usize {
        (i * self[Dim::N] + j) * self[Dim::K] + l
    }

    pub fn real(self) -> PerDim<f64> {
        PerDim::new(|dim| real(self[dim]))
    }
}

/// A count, which is below 2⁶³. The signed conversion is one instruction.
#[inline(always)]
pub(crate) fn real(count: usize) -> f64 {
    count as i64 as f64
}

/// The larger of two numbers. Unlike [`f64::max`] it spends nothing on NaN.
#[inline(always)]
pub(crate) fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

impl PerDim<f64> {
    /// The elements of an operand in a product of this size.
    pub fn face(&self, operand: Operand) -> f64 {
        let [rows, cols] = operand.dims();
        self[rows] * self[cols]
    }
}
