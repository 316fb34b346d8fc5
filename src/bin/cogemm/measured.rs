//! A figure from repeated timings, and whether two such figures clearly differ.

use std::ops::Add;

/// What several samples say of a time or a speed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Measured {
    pub median: f64,
    /// From the least sample to the greatest, without a sixth of them at each end. One sample has none.
    pub spread: Option<f64>,
}

impl Measured {
    /// There is at least one sample.
    pub fn of(samples: &[f64]) -> Measured {
        let (mut sorted, count) = (samples.to_vec(), samples.len());
        sorted.sort_by(f64::total_cmp);
        Measured {
            median: (sorted[count / 2] + sorted[(count - 1) / 2]) / 2.0,
            spread: (count > 1).then(|| sorted[count - 1 - count / 6] - sorted[count / 6]),
        }
    }

    pub fn exact(value: f64) -> Measured {
        Measured { median: value, spread: Some(0.0) }
    }

    pub fn times(self, factor: f64) -> Measured {
        Measured { median: self.median * factor, spread: self.spread.map(|spread| spread * factor) }
    }

    /// Whether the medians are further apart than both spreads together.
    pub fn clearly_differs_from(self, other: Measured) -> bool {
        (self + other).spread.is_some_and(|spread| (self.median - other.median).abs() > spread)
    }

    /// The spread in the words of `show`, or `?` if there is none.
    pub fn show_spread(self, show: impl Fn(f64) -> String) -> String {
        self.spread.map_or("?".into(), show)
    }
}

/// Spreads add up in full, since whatever disturbs one timing may disturb the next too.
impl Add for Measured {
    type Output = Measured;

    fn add(self, other: Measured) -> Measured {
        Measured { median: self.median + other.median, spread: self.spread.zip(other.spread).map(|(a, b)| a + b) }
    }
}

#[cfg(test)]
mod tests {
    use super::Measured;

    #[test]
    fn a_difference_is_clear_only_beyond_both_spreads() {
        let ours = Measured::of(&[11.0, 9.0, 10.0]);
        assert_eq!(ours, Measured { median: 10.0, spread: Some(2.0) });
        assert!(!ours.clearly_differs_from(Measured::of(&[12.0, 13.0, 13.0])));
        assert!(ours.clearly_differs_from(Measured::of(&[13.0, 14.0, 14.0])));
        assert!(!ours.clearly_differs_from(Measured::of(&[1000.0])));
    }

    #[test]
    fn one_disturbed_sample_in_six_does_not_count() {
        assert_eq!(Measured::of(&[5.0, 4.0, 90.0, 5.0, 6.0, 4.0]).spread, Some(2.0));
    }
}
