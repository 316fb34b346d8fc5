//! Vector arithmetic in either precision, on whichever instructions the processor has.

use pulp::Simd;

/// `f32` or `f64`.
pub trait Real: Copy + Default + PartialEq + Into<f64> {
    /// One register of them. All-zero bits are a vector of zeros.
    type Vector<S: Simd>: Copy;

    fn nearest(value: f64) -> Self;
    fn splat<S: Simd>(self, simd: S) -> Self::Vector<S>;
    fn negate<S: Simd>(simd: S, a: Self::Vector<S>) -> Self::Vector<S>;
    fn multiply<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn divide<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    /// `sum + a b`, or `sum − a b` if it `subtracts`.
    fn add_product<S: Simd>(
        simd: S,
        sum: Self::Vector<S>,
        subtracts: bool,
        ab: [Self::Vector<S>; 2],
    ) -> Self::Vector<S>;
}

macro_rules! real {
    ($type:ty, $vector:ident, $splat:ident, $neg:ident, $mul:ident, $div:ident, $add:ident, $subtract:ident) => {
        impl Real for $type {
            type Vector<S: Simd> = S::$vector;

            #[inline(always)]
            fn nearest(value: f64) -> Self {
                value as $type
            }
            #[inline(always)]
            fn splat<S: Simd>(self, simd: S) -> S::$vector {
                simd.$splat(self)
            }
            #[inline(always)]
            fn negate<S: Simd>(simd: S, a: S::$vector) -> S::$vector {
                simd.$neg(a)
            }
            #[inline(always)]
            fn multiply<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$mul(a, b)
            }
            #[inline(always)]
            fn divide<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$div(a, b)
            }
            #[inline(always)]
            fn add_product<S: Simd>(simd: S, sum: S::$vector, subtracts: bool, [a, b]: [S::$vector; 2]) -> S::$vector {
                if subtracts { simd.$subtract(a, b, sum) } else { simd.$add(a, b, sum) }
            }
        }
    };
}

real!(f32, f32s, splat_f32s, neg_f32s, mul_f32s, div_f32s, mul_add_e_f32s, negate_mul_add_e_f32s);
real!(f64, f64s, splat_f64s, neg_f64s, mul_f64s, div_f64s, mul_add_e_f64s, negate_mul_add_e_f64s);
