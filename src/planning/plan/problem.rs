//! The part of a product that all ranks share: its type, layouts and operations.

use super::Place;
use crate::data::dims::{Dim, Operand, PerDim, PerOperand};
use crate::data::error::{Error, Result};
use crate::data::layout::{Axis, Layout, Order, Triangle};
use crate::data::scalar::{Kind, Op};
use crate::data::stored::stored_product;

/// A product `C = op(A) op(B)` without its data: all that a plan depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub(crate) kind: Kind,
    pub(crate) layouts: PerOperand<Layout>,
    /// C's is always plain.
    pub(crate) ops: PerOperand<Op>,
    /// The part of C that is computed, if not all.
    pub(crate) triangle: Option<Triangle>,
    /// B is A's own array, with the mirrored operation. If that conjugates, alpha is real.
    pub(crate) is_gram: bool,
    /// For a plan for GPUs: no operand of any rank lies further from them than this.
    pub(crate) place: Place,
}

impl Problem {
    /// Checks that the shapes agree. Layouts describe the matrices before their operations.
    ///
    /// A problem has only column-major layouts. A row-major matrix becomes its transpose, and with a row-major C
    /// the product becomes Cᵀ = Bᵀ Aᵀ.
    #[inline]
    pub fn new(kind: Kind, a: (&Layout, Op), b: (&Layout, Op), c: &Layout) -> Result<Problem> {
        let (layouts, ops) = (PerOperand([a.0, b.0, c]), PerOperand([a.1, b.1, Op::Plain]));
        let [[m, k], [b_rows, n], c] = PerOperand::new(|x| ops[x].orient(layouts[x].shape().into())).0;
        if b_rows != k {
            return Err(Error::argument(
                "b",
                format!("op(B) is {b_rows} x {n}, but op(A) is {m} x {k}, so it needs {k} rows"),
            ));
        }
        if c != [m, n] {
            return Err(Error::argument("c", format!("C is {} x {}, but op(A) op(B) is {m} x {n}", c[0], c[1])));
        }
        if layouts.0.iter().any(|layout| layout.order() == Order::RowMajor) {
            return Problem::as_stored(kind, [a, b, (layouts[Operand::C], Op::Plain)]);
        }
        Ok(Problem {
            kind,
            layouts: PerOperand::new(|x| layouts[x].clone()),
            ops,
            triangle: None,
            is_gram: false,
            place: Place::Pageable,
        })
    }

    #[cold]
    fn as_stored(kind: Kind, operands: [(&Layout, Op); 3]) -> Result<Problem> {
        let [a, b, c] = stored_product(kind, operands);
        Problem::new(kind, (&a.0, a.1), (&b.0, b.1), &c.0)
    }

    /// The same product if one matrix is passed as both A and B, as in Aᵀ A. A plan may then move it only once.
    pub fn gram(self) -> Result<Problem> {
        let [a, b] = self.ops();
        if a.transposes() == b.transposes() || self.layouts[Operand::A] != self.layouts[Operand::B] {
            let problem = "in a Gram product A and B have one layout, and exactly one of them is transposed";
            return Err(Error::argument("b", problem));
        }
        Ok(Problem { is_gram: true, ..self })
    }

    /// The element type.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// `[m, n, k]`.
    pub fn sizes(&self) -> [usize; 3] {
        let (m, n) = self.layouts[Operand::C].shape();
        [m, n, self.axis(Operand::A, Dim::K).len()]
    }

    /// The layouts of A, B and C.
    pub fn layouts(&self) -> &[Layout; 3] {
        &self.layouts.0
    }

    /// The operations on A and B.
    pub fn ops(&self) -> [Op; 2] {
        Operand::INPUTS.map(|x| self.ops[x])
    }

    /// Real floating-point operations in the product.
    pub fn flops(&self) -> f64 {
        self.sizes().iter().fold(self.kind.flops() as f64, |flops, &size| flops * size as f64)
    }

    pub(crate) fn check_fits(&self, ranks: usize) -> Result<()> {
        Operand::ALL.into_iter().try_for_each(|x| self.layouts[x].check_fits(x.argument(), ranks))
    }

    pub(crate) fn size(&self) -> PerDim<usize> {
        PerDim(self.sizes())
    }

    pub(crate) fn layout(&self, operand: Operand) -> &Layout {
        &self.layouts[operand]
    }

    /// The dimensions that an operand's stored rows and columns lie along.
    pub(crate) fn dims(&self, operand: Operand) -> [Dim; 2] {
        self.ops[operand].orient(operand.dims())
    }

    /// Whether `dim` is the operand's stored rows (0) or columns (1).
    pub(crate) fn side(&self, operand: Operand, dim: Dim) -> usize {
        usize::from(self.dims(operand)[1] == dim)
    }

    pub(crate) fn axis(&self, operand: Operand, dim: Dim) -> &Axis {
        &self.layouts[operand].axes[self.side(operand, dim)]
    }
}
