//! One axis of a layout: how its indices fall into classes.
//!
//! A class is a set of indices that always stay together: those of one grid row, or of one custom
//! block row. Within a class, indices have *local* numbers in global order. Listing class after
//! class gives each index a *position*.
//!
//! Axes are kept in a normal form: no class is empty (unless the axis is), and class 0 holds
//! index 0. So two axes that group their indices alike compare equal, wherever the classes live.

use std::ops::Range;
use std::sync::Arc;

use crate::data::index::{Span, Stride, gcd};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Axis {
    len: usize,
    classes: usize,
    pattern: Pattern,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Pattern {
    Whole,
    Cyclic {
        first: usize,
        block: usize,
    },
    /// Strictly increasing, from 0 to the length.
    Cuts(Arc<[usize]>),
}

/// Where a global index lives.
pub(crate) struct Spot {
    pub class: usize,
    pub local: usize,
    /// How many indices, from this one on, are neighbours both globally and locally.
    pub run: usize,
}

impl Axis {
    #[inline]
    pub fn whole(len: usize) -> Axis {
        Axis { len, classes: 1, pattern: Pattern::Whole }
    }

    #[inline]
    pub fn cyclic(len: usize, first: usize, block: usize, procs: usize) -> Axis {
        if procs == 1 || len <= first {
            return Axis::whole(len);
        }
        let block = block.min(len);
        let classes = procs.min(1 + (len - first).div_ceil(block));
        Axis { len, classes, pattern: Pattern::Cyclic { first, block } }
    }

    /// `cuts` start at 0 and increase strictly.
    pub fn cuts(cuts: Vec<usize>) -> Axis {
        let len = cuts[cuts.len() - 1];
        if cuts.len() <= 2 {
            Axis::whole(len)
        } else {
            Axis { len, classes: cuts.len() - 1, pattern: Pattern::Cuts(cuts.into()) }
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn classes(&self) -> usize {
        self.classes
    }

    /// The first block and the later ones, of an axis that is not made of custom cuts.
    #[inline]
    pub fn block_sizes(&self) -> Option<(usize, usize)> {
        match self.pattern {
            Pattern::Whole => Some((self.len.max(1), self.len.max(1))),
            Pattern::Cyclic { first, block } => Some((first, block)),
            Pattern::Cuts(_) => None,
        }
    }

    /// Whether this axis deals the same blocks as `other`, to a multiple of its classes.
    #[inline]
    pub fn refines(&self, other: &Axis) -> bool {
        matches!(self.pattern, Pattern::Cyclic { .. })
            && self.pattern == other.pattern
            && self.classes.is_multiple_of(other.classes)
    }

    /// The usual number of consecutive indices in one class.
    pub fn grain(&self) -> usize {
        self.block_sizes().map_or(self.len / self.classes, |(_, block)| block)
    }

    /// The position of a class's first index. From `classes()` on, it is the length.
    #[inline]
    pub fn class_start(&self, class: usize) -> usize {
        match &self.pattern {
            _ if class == 0 => 0,
            _ if class >= self.classes => self.len,
            Pattern::Whole => self.len,
            Pattern::Cuts(cuts) => cuts[class],
            Pattern::Cyclic { first, block } => {
                let (blocks, tail) = (1 + (self.len - first) / block, (self.len - first) % block);
                let (cycles, tail_class) = (blocks / self.classes, blocks % self.classes);
                let full_before = cycles * class + tail_class.min(class) - 1;
                first + full_before * block + if tail_class < class { tail } else { 0 }
            }
        }
    }

    #[inline]
    pub fn class_len(&self, class: usize) -> usize {
        if self.classes == 1 { self.len } else { self.count_below(class, self.len) }
    }

    /// The size of the largest class.
    #[inline]
    pub fn longest_class(&self) -> usize {
        // Cyclic classes shrink from class 1 on; only class 0, with the first block, is special.
        match self.pattern {
            Pattern::Whole => self.len,
            Pattern::Cyclic { first, block } if first == block => self.class_len(0),
            Pattern::Cyclic { .. } => self.class_len(0).max(self.class_len(1)),
            Pattern::Cuts(ref cuts) => cuts.windows(2).fold(0, |longest, pair| longest.max(pair[1] - pair[0])),
        }
    }

    /// How many indices of a class lie below a global index.
    pub fn count_below(&self, class: usize, global: usize) -> usize {
        let global = global.min(self.len);
        match &self.pattern {
            Pattern::Whole => global,
            Pattern::Cuts(cuts) => global.clamp(cuts[class], cuts[class + 1]) - cuts[class],
            Pattern::Cyclic { first, .. } if global < *first => usize::from(class == 0) * global,
            Pattern::Cyclic { first, block } => {
                let (number, inside) = (1 + (global - first) / block, (global - first) % block);
                let (cycle, turn) = (number / self.classes, number % self.classes);
                let whole = (cycle + usize::from(class < turn)) * block;
                (if class == 0 { whole + first - block } else { whole }) + usize::from(class == turn) * inside
            }
        }
    }

    pub fn locate(&self, global: usize) -> Spot {
        match &self.pattern {
            Pattern::Whole => Spot { class: 0, local: global, run: self.len - global },
            Pattern::Cyclic { first, .. } if global < *first => Spot { class: 0, local: global, run: first - global },
            Pattern::Cyclic { first, block } => {
                let (number, inside) = (1 + (global - first) / block, (global - first) % block);
                let (cycle, class) = (number / self.classes, number % self.classes);
                let before = if class == 0 { first + (cycle - 1) * block } else { cycle * block };
                Spot { class, local: before + inside, run: block - inside }
            }
            Pattern::Cuts(cuts) => {
                let class = cuts.partition_point(|&cut| cut <= global) - 1;
                Spot { class, local: global - cuts[class], run: cuts[class + 1] - global }
            }
        }
    }

    /// The global index of a local one, and how many indices from it on are global neighbours.
    pub fn global(&self, class: usize, local: usize) -> (usize, usize) {
        match &self.pattern {
            Pattern::Whole => (local, self.len - local),
            Pattern::Cuts(cuts) => (cuts[class] + local, cuts[class + 1] - cuts[class] - local),
            Pattern::Cyclic { first, .. } if class == 0 && local < *first => (local, first - local),
            Pattern::Cyclic { first, block } => {
                let local = if class == 0 { local - first + block } else { local };
                let (number, inside) = (local / block * self.classes + class, local % block);
                (first + (number - 1) * block + inside, block - inside)
            }
        }
    }

    /// A non-empty range of this axis as an axis of its own, and the old class of its class 0.
    pub fn sub(&self, range: Range<usize>) -> (Axis, usize) {
        let start = self.locate(range.start);
        let axis = match &self.pattern {
            Pattern::Whole => Axis::whole(range.len()),
            Pattern::Cyclic { block, .. } => Axis::cyclic(range.len(), start.run, *block, self.classes),
            Pattern::Cuts(cuts) => {
                let inner = cuts[start.class + 1..].iter().take_while(|&&cut| cut < range.end);
                Axis::cuts([0].into_iter().chain(inner.map(|cut| cut - range.start)).chain([range.len()]).collect())
            }
        };
        (axis, start.class)
    }

    /// An axis of the same length that deals blocks to at most `parts` classes in turn. With `alike`, its classes
    /// are unions or parts of this axis's where that is possible. Otherwise its blocks are short enough to even out.
    pub fn dealt(&self, parts: usize, alike: bool) -> Axis {
        match self.pattern {
            Pattern::Cyclic { first, block } if alike => {
                let joined = if self.classes.is_multiple_of(parts) { self.classes / parts } else { 1 };
                Axis::cyclic(self.len, first + (joined - 1) * block, joined * block, parts)
            }
            _ => {
                let block = 1 << (self.len / (16 * parts)).clamp(1, 64).ilog2();
                Axis::cyclic(self.len, block, block, parts)
            }
        }
    }

    /// The global index from which a cyclic axis repeats, its block, and its period.
    fn rhythm(&self) -> Option<(usize, usize, usize)> {
        let Pattern::Cyclic { first, block } = self.pattern else { return None };
        Some((first, block, block.saturating_mul(self.classes)))
    }

    /// Splits some local indices of a class by their class in `other`.
    ///
    /// Spans number their indices from `offset` on, and by `other`'s local order. Where the pattern repeats, one
    /// repetition is walked and becomes strided spans. So their number grows at most as the root of the length.
    pub fn intersect(
        &self,
        (class, locals): (usize, Range<usize>),
        offset: usize,
        other: &Axis,
        mut emit: impl FnMut(usize, Span),
    ) {
        let (mine, theirs) = (self.rhythm(), other.rhythm());
        let common = mine.zip(theirs).and_then(|((from, _, period), (other_from, _, other_period))| {
            Some((from.max(other_from), (period / gcd(period, other_period)).checked_mul(other_period)?))
        });
        let common = common.map(|(from, period)| (from, period / self.classes, period / other.classes));
        let segment = |local: usize, end: usize| {
            let (global, run) = self.global(class, local);
            let spot = other.locate(global);
            let span = Span::run(offset + local - locals.start, spot.local, run.min(spot.run).min(end - local));
            (global, run, spot, span)
        };
        let mut local = locals.start;
        while local < locals.end {
            let (global, run, spot, span) = segment(local, locals.end);
            let left = locals.end - local;
            // The first segment may start in mid-run, so a repetition starts at a later one.
            let repeats = |(from, step, other_step): (usize, usize, usize), room: usize| {
                (local > locals.start && global >= from && room / 2 >= step).then(|| (room / step, step, other_step))
            };
            let within_their_run = mine.and_then(|rhythm @ (_, block, period)| {
                repeats(rhythm, if spot.run / 2 < period { 0 } else { left.min(spot.run / period * block) })
            });
            let within_my_run = theirs.and_then(|(from, block, period)| repeats((from, period, block), left.min(run)));
            let together = common.and_then(|common| repeats(common, left));
            let Some((count, step, other_step)) = within_their_run.max(within_my_run).max(together) else {
                emit(spot.class, span);
                local += span.len;
                continue;
            };
            let end = local + step;
            while local < end {
                let (_, _, spot, span) = segment(local, end);
                let (tile, theirs) = (Stride { step, ..span.tile }, Stride { step: other_step, ..span.local });
                emit(spot.class, Span { len: span.len, count, tile, local: theirs });
                local += span.len;
            }
            local += (count - 1) * step;
        }
    }
}
