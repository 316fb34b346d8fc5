//! The part of a product that all ranks share: its type, layouts and operations.

use crate::error::{Error, Result};
use crate::layout::{Axis, Layout};
use crate::scalar::{Kind, Op};

/// An axis of the m × n × k volume, as an index into arrays of three.
pub(crate) type Dim = usize;
pub(crate) const M: Dim = 0;
pub(crate) const N: Dim = 1;
pub(crate) const K: Dim = 2;
pub(crate) const DIMS: [Dim; 3] = [M, N, K];

/// One of the three matrices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Operand {
    A,
    B,
    C,
}

impl Operand {
    pub const ALL: [Operand; 3] = [Operand::A, Operand::B, Operand::C];

    /// The axis that this operand lacks. Bricks that differ only along it share a face of the operand.
    pub fn across(self) -> Dim {
        [N, M, K][self]
    }

    /// The operand that lacks an axis.
    pub fn lacking(dim: Dim) -> Operand {
        [Operand::B, Operand::A, Operand::C][dim]
    }

    /// The two operands that have an axis.
    pub fn having(dim: Dim) -> [Operand; 2] {
        [[Operand::A, Operand::C], [Operand::B, Operand::C], [Operand::A, Operand::B]][dim]
    }

    pub fn name(self) -> &'static str {
        ["A", "B", "C"][self]
    }
}

impl<T> std::ops::Index<Operand> for [T; 3] {
    type Output = T;
    fn index(&self, operand: Operand) -> &T {
        &self[operand as usize]
    }
}

impl<T> std::ops::IndexMut<Operand> for [T; 3] {
    fn index_mut(&mut self, operand: Operand) -> &mut T {
        &mut self[operand as usize]
    }
}

/// A product `C = op(A) op(B)` without its data: all that a plan depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub(crate) kind: Kind,
    pub(crate) layouts: [Layout; 3],
    /// C's is always plain.
    pub(crate) ops: [Op; 3],
}

impl Problem {
    /// Checks that the shapes agree. Layouts describe the matrices as they are stored.
    pub fn new(kind: Kind, a: (&Layout, Op), b: (&Layout, Op), c: &Layout) -> Result<Problem> {
        let problem = Problem { kind, layouts: [a.0.clone(), b.0.clone(), c.clone()], ops: [a.1, b.1, Op::Plain] };
        let [[m, k], [b_rows, n], c] = Operand::ALL.map(|x| problem.ops[x].orient(problem.layouts[x].shape().into()));
        if b_rows != k {
            return Err(Error::argument(
                "b",
                format!("op(B) is {b_rows} x {n}, but op(A) is {m} x {k}, so it needs {k} rows"),
            ));
        }
        if c != [m, n] {
            return Err(Error::argument("c", format!("C is {} x {}, but op(A) op(B) is {m} x {n}", c[0], c[1])));
        }
        Ok(problem)
    }

    /// The element type.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// `[m, n, k]`.
    pub fn sizes(&self) -> [usize; 3] {
        let (m, n) = self.layouts[Operand::C].shape();
        [m, n, self.axis(Operand::A, K).len()]
    }

    /// The layouts of A, B and C.
    pub fn layouts(&self) -> &[Layout; 3] {
        &self.layouts
    }

    /// The operations on A and B.
    pub fn ops(&self) -> [Op; 2] {
        [self.ops[0], self.ops[1]]
    }

    /// Real floating-point operations in the product.
    pub fn flops(&self) -> f64 {
        self.sizes().iter().fold(self.kind.flops() as f64, |flops, &size| flops * size as f64)
    }

    pub(crate) fn check_fits(&self, ranks: usize) -> Result<()> {
        self.layouts.iter().zip(["a", "b", "c"]).try_for_each(|(layout, name)| layout.check_fits(name, ranks))
    }

    /// The axes that an operand's stored rows and columns lie along.
    pub(crate) fn dims(&self, operand: Operand) -> [Dim; 2] {
        self.ops[operand].orient([[M, K], [K, N], [M, N]][operand])
    }

    /// Whether `dim` is the operand's stored rows (0) or columns (1).
    pub(crate) fn side(&self, operand: Operand, dim: Dim) -> usize {
        usize::from(self.dims(operand)[1] == dim)
    }

    pub(crate) fn axis(&self, operand: Operand, dim: Dim) -> &Axis {
        &self.layouts[operand].axes[self.side(operand, dim)]
    }
}
