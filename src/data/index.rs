//! Strided index sets, and the integer arithmetic that cuts ranges into parts.

use std::ops::Range;

/// `count` runs of `len` indices along one axis, each index known by two numbers:
/// its position in a tile, and its position in the owner's local array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub len: usize,
    pub count: usize,
    pub tile: Stride,
    pub local: Stride,
}

/// Where the first run starts, and the distance from one run to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stride {
    pub start: usize,
    pub step: usize,
}

impl Span {
    /// One contiguous run.
    pub fn run(tile: usize, local: usize, len: usize) -> Span {
        Span { len, count: 1, tile: Stride { start: tile, step: len }, local: Stride { start: local, step: len } }
    }

    /// The number of indices.
    pub fn size(&self) -> usize {
        self.len * self.count
    }

    /// The parts of it whose local numbers lie in `range`: the end of a run, whole runs, and the start of one.
    #[cfg(feature = "cuda")]
    pub fn clip(&self, range: &Range<usize>) -> impl Iterator<Item = Span> + use<> {
        let (Span { len, count, tile, local }, step) = (*self, self.local.step.max(self.len));
        let first = range.start.saturating_sub(local.start).div_ceil(step).min(count);
        let end = ((range.end + step).saturating_sub(local.start + len) / step).min(count);
        let runs = |runs: Range<usize>| {
            let [tile, local] = [tile, local].map(|it| Stride { start: it.start + runs.start * it.step, ..it });
            Span { len, count: runs.len(), tile, local }
        };
        let part = |run: usize| {
            let Span { tile, local, .. } = runs(run..run + 1);
            let within = overlap(&(local.start..local.start + len), range);
            Span::run(tile.start + (within.start - local.start), within.start, within.len())
        };
        let [head, tail] = [first.checked_sub(1), Some(end).filter(|end| (first..count).contains(end))];
        [head.map(part), Some(runs(first..end)), tail.map(part)].into_iter().flatten().filter(|it| it.size() > 0)
    }

    /// Appends `next` if the two together are still one span.
    pub fn absorb(&mut self, next: &Span) -> bool {
        let gaps = next.tile.start.checked_sub(self.tile.start).zip(next.local.start.checked_sub(self.local.start));
        let (Some((tile, local)), 1) = (gaps, next.count) else { return false };
        if self.count == 1 && tile == self.len && local == self.len {
            *self = Span::run(self.tile.start, self.local.start, self.len + next.len);
        } else if self.len != next.len {
            return false;
        } else if self.count == 1 {
            (self.tile.step, self.local.step, self.count) = (tile, local, 2);
        } else if tile == self.count * self.tile.step && local == self.count * self.local.step {
            self.count += 1;
        } else {
            return false;
        }
        true
    }
}

/// `value * numerator / denominator`, rounded down, without overflow in the product.
pub(crate) fn mul_div(value: usize, numerator: usize, denominator: usize) -> usize {
    match value.checked_mul(numerator) {
        Some(product) => product / denominator,
        None => (value as u128 * numerator as u128 / denominator as u128) as usize,
    }
}

/// Part `part` of `0..len` cut into `parts` nearly equal parts.
pub(crate) fn even_part(len: usize, part: usize, parts: usize) -> Range<usize> {
    if parts == 1 { 0..len } else { mul_div(len, part, parts)..mul_div(len, part + 1, parts) }
}

/// The common part of two ranges.
pub(crate) fn overlap(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.max(b.start)..a.end.min(b.end)
}

/// The greatest common divisor.
pub(crate) fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
