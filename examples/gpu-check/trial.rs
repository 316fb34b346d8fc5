//! Calls of level 3 and Cholesky on small integers, for which every step is exact. The stand-in's tests make them too.
//!
//! The triangle has ones on its diagonal, and other numbers only in odd rows and even columns. So its inverse has the
//! same with the other sign. What a routine must not read is NaN.

use std::ffi::c_void;

use cogemm::{Complex64, Context, Diag, Form, Layout, MatMut, MatRef, Matrix, Op, Result, Scalar, Side, Uplo};

pub const ROUTINES: [&str; 10] = ["potrf", "trsm", "trmm", "trtri", "lauum", "potri", "hegst", "herk", "her2k", "hemm"];

pub fn small_integer(seed: usize) -> f64 {
    let hash = (seed as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((hash ^ hash >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 61) as f64 - 3.0
}

/// Equal, or NaN in both.
pub fn are_alike<T: Scalar>(found: &[T], wanted: &[T]) -> bool {
    let is_alike = |(a, b): (&T, &T)| a.widen() == b.widen() || a.widen().is_nan() && b.widen().is_nan();
    found.len() == wanted.len() && found.iter().zip(wanted).all(is_alike)
}

/// An array that holds a rank's blocks one after another, and its stream if it lies on the GPU.
pub type Array<T> = (*mut T, Option<*mut c_void>);

#[derive(Clone, Copy, Debug)]
pub struct Trial {
    pub routine: &'static str,
    /// The order of the triangle, and the other side of a general matrix.
    pub order: usize,
    pub width: usize,
    pub side: Side,
    pub uplo: Uplo,
    pub diag: Diag,
    pub op: Op,
}

impl Trial {
    /// Successive numbers go through the routines, with other choices each time.
    pub fn new(number: usize, order: usize, width: usize) -> Trial {
        let pick = |choice: usize, count: usize| (small_integer(4 * number + choice) + 3.0) as usize % count;
        Trial {
            routine: ROUTINES[number % ROUTINES.len()],
            order,
            width,
            side: [Side::Left, Side::Right][pick(0, 2)],
            uplo: [Uplo::Lower, Uplo::Upper][pick(1, 2)],
            diag: [Diag::NonUnit, Diag::Unit][pick(2, 2)],
            op: [Op::Plain, Op::Transpose, Op::ConjTranspose][pick(3, 3)],
        }
    }

    /// Those of A, B and the output.
    pub fn shapes(&self) -> [(usize, usize); 3] {
        let square = (self.order, self.order);
        let general = if self.side == Side::Left { (self.order, self.width) } else { (self.width, self.order) };
        match self.routine {
            "trsm" | "trmm" | "hemm" => [square, general, general],
            "herk" | "her2k" => [general, general, square],
            _ => [square; 3],
        }
    }

    pub fn matrices<T: Scalar>(&self, context: &Context, layouts: &[Layout; 3]) -> Result<[Matrix<T>; 3]> {
        let number = |x: usize, i: usize, j: usize| {
            let [re, im] = [0, 1].map(|part| small_integer(((i * 50_000 + j) * 3 + x) * 2 + part));
            T::narrow(Complex64::new(re, im)).widen()
        };
        let factor =
            |i: usize, j: usize| if i % 2 > j % 2 && i > j { number(0, i, j) } else { f64::from(i == j).into() };
        let terms = if self.routine == "potrf" { self.order } else { 0 };
        let rows: Vec<Vec<Complex64>> = (0..terms).map(|i| (0..=i).map(|l| factor(i, l)).collect()).collect();
        let has_unit = self.diag == Diag::Unit && matches!(self.routine, "trsm" | "trmm" | "trtri");
        let lower = |x: usize, i: usize, j: usize| match (self.routine, x) {
            _ if i < j || i == j && has_unit => f64::NAN.into(),
            ("potrf", 2) => rows[i].iter().zip(&rows[j]).map(|(a, b)| a * b.conj()).sum(),
            ("hemm", _) | ("hegst" | "herk" | "her2k", 2) => {
                if i == j {
                    2.0.into()
                } else {
                    number(x, i, j)
                }
            }
            _ => factor(i, j),
        };
        let element = |x: usize, i: usize, j: usize| match (self.routine, x, self.uplo) {
            ("trsm" | "trmm" | "hemm", 1 | 2, _) | ("herk" | "her2k", 0 | 1, _) => number(x, i, j),
            (.., Uplo::Lower) => lower(x, i, j),
            (.., Uplo::Upper) => lower(x, j, i).conj(),
        };
        let [a, b, c] = [0, 1, 2].map(|x| Matrix::from_fn(context, &layouts[x], |i, j| T::narrow(element(x, i, j))));
        Ok([a?, b?, c?])
    }

    /// # Safety
    /// The arrays are this rank's parts of matrices in these layouts.
    pub unsafe fn call<T: Scalar>(
        &self,
        context: &mut Context,
        layouts: &[Layout; 3],
        arrays: [Array<T>; 3],
    ) -> Result<()> {
        let (&Trial { side, uplo, diag, op, .. }, rank) = (self, context.rank());
        let [a, b, c] = [0, 1, 2].map(|x| {
            let mut next = arrays[x].0;
            let mut take = |(rows, cols): (usize, usize)| {
                next = next.wrapping_add(rows * cols);
                (next.wrapping_sub(rows * cols), rows)
            };
            let blocks: Vec<_> = layouts[x].local_blocks(rank).iter().map(|block| take(block.shape())).collect();
            // SAFETY: the caller's promise.
            unsafe {
                let view = MatMut::from_raw_blocks(&layouts[x], rank, &blocks);
                if let Some(stream) = arrays[x].1 { view.on_device(stream) } else { view }
            }
        });
        let ([a, b], [alpha, beta]) = ([&a, &b].map(MatRef::from), [1.0, -2.0].map(|it| T::narrow(it.into())));
        let turn = if side == Side::Left { Op::Plain } else { Op::ConjTranspose };
        match self.routine {
            "potrf" => context.potrf(uplo, c),
            "trsm" => context.trsm(side, uplo, diag, alpha, a.op(op), c),
            "trmm" => context.trmm(side, uplo, diag, beta, a.op(op), c),
            "trtri" => context.trtri(uplo, diag, c),
            "lauum" => context.lauum(uplo, c),
            "potri" => context.potri(uplo, c),
            "hegst" => context.hegst(if side == Side::Left { Form::Inverse } else { Form::Product }, uplo, c, a),
            "herk" => context.herk(uplo, 1.0, a.op(turn), -2.0, c),
            "her2k" => context.her2k(uplo, alpha, a.op(turn), b.op(turn), -2.0, c),
            _ => context.hemm(side, uplo, alpha, a, b, beta, c),
        }
    }
}
