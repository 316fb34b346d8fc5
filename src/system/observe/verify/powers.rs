//! The checks' arithmetic: scaling by powers of two, the range of each element type, and random numbers.

use std::hash::{DefaultHasher, Hash, Hasher};

use num_complex::Complex64;

use crate::data::scalar::Kind;

/// The exponents of zero, and of NaN or infinity. They stay far from all others when a few are added up.
pub(super) const NOTHING: i32 = -100_000;
pub(super) const NOT_FINITE: i32 = 100_000;

/// Both parts of `value` are below 2 to this power.
pub(super) fn exponent(value: Complex64) -> i32 {
    match value.re.abs().to_bits().max(value.im.abs().to_bits()) {
        0 => NOTHING,
        bits if bits >= f64::INFINITY.to_bits() => NOT_FINITE,
        bits => (bits >> 52) as i32 - 1022,
    }
}

/// `value` times 2 to any power.
#[inline]
pub(super) fn scale(value: Complex64, power: i32) -> Complex64 {
    let factor = |power: i32| f64::from_bits(((power + 1023) as u64) << 52);
    if power.abs() < 1000 {
        return value * factor(power);
    }
    let power = power.clamp(-3000, 3000);
    value * factor(power / 3) * factor(power / 3) * factor(power - power / 3 * 2)
}

/// A number of either sign and of size 1 to 2, the same on all ranks and in every run.
pub(super) fn random(seed: u64, index: usize) -> f64 {
    let mut hasher = DefaultHasher::new();
    (seed, index).hash(&mut hasher);
    f64::from_bits(hasher.finish() & !(0x7ff << 52) | 1f64.to_bits())
}

/// An element type's precision and range.
pub(super) struct Limits {
    pub epsilon: f64,
    pub digits: i32,
    pub min: i32,
    pub max: i32,
}

impl Limits {
    /// The smallest and the largest normal number, to a factor of two.
    pub fn range(&self) -> [f64; 2] {
        [self.min, self.max - 1].map(|power| scale(Complex64::ONE, power).re)
    }

    pub fn of(kind: Kind) -> Limits {
        match kind {
            Kind::F32 | Kind::C32 => {
                Limits { epsilon: f32::EPSILON.into(), digits: 24, min: f32::MIN_EXP, max: f32::MAX_EXP }
            }
            Kind::F64 | Kind::C64 => Limits { epsilon: f64::EPSILON, digits: 53, min: f64::MIN_EXP, max: f64::MAX_EXP },
        }
    }
}
