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

use crate::index::{Span, Stride, gcd};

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
    pub fn whole(len: usize) -> Axis {
        Axis { len, classes: 1, pattern: Pattern::Whole }
    }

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
    pub fn block_sizes(&self) -> Option<(usize, usize)> {
        match self.pattern {
            Pattern::Whole => Some((self.len.max(1), self.len.max(1))),
            Pattern::Cyclic { first, block } => Some((first, block)),
            Pattern::Cuts(_) => None,
        }
    }

    /// The usual number of consecutive indices in one class.
    pub fn grain(&self) -> usize {
        self.block_sizes().map_or(self.len / self.classes, |(_, block)| block)
    }

    /// The position of a class's first index. `classes()` gives the length.
    pub fn class_start(&self, class: usize) -> usize {
        match &self.pattern {
            _ if class == 0 => 0,
            _ if class == self.classes => self.len,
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

    pub fn class_len(&self, class: usize) -> usize {
        self.class_start(class + 1) - self.class_start(class)
    }

    /// The size of the largest class.
    pub fn longest_class(&self) -> usize {
        // Cyclic classes shrink from class 1 on; only class 0, with the first block, is special.
        let rivals = if matches!(self.pattern, Pattern::Cuts(_)) { self.classes } else { self.classes.min(2) };
        (0..rivals).map(|class| self.class_len(class)).max().unwrap_or(0)
    }

    /// The class that holds a position.
    pub fn class_at(&self, position: usize) -> usize {
        let (mut low, mut high) = (0, self.classes);
        while high - low > 1 {
            let middle = (low + high) / 2;
            if self.class_start(middle) <= position { low = middle } else { high = middle }
        }
        low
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

    /// The global index from which the pattern repeats, and its period.
    fn rhythm(&self) -> Option<(usize, usize)> {
        match self.pattern {
            Pattern::Whole => Some((0, 1)),
            Pattern::Cyclic { first, block } => Some((first, block * self.classes)),
            Pattern::Cuts(_) => None,
        }
    }

    /// Splits the indices at `positions` of this axis by their class in `other`.
    ///
    /// Spans number their indices from the start of `positions`, and by `other`'s local order.
    /// Two cyclic axes repeat together, so only one common period is walked.
    pub fn intersect(&self, positions: Range<usize>, other: &Axis, mut emit: impl FnMut(usize, Span)) {
        if positions.is_empty() {
            return;
        }
        let alike = self == other;
        let rhythm =
            self.rhythm().zip(other.rhythm()).filter(|_| !alike).and_then(|((from, mine), (other_from, theirs))| {
                Some((from.max(other_from), (mine / gcd(mine, theirs)).checked_mul(theirs)?))
            });
        let (mut class, mut position) = (self.class_at(positions.start), positions.start);
        while position < positions.end {
            let (start, end) = (self.class_start(class), self.class_start(class + 1).min(positions.end));
            if alike {
                emit(class, Span::run(position - positions.start, position - start, end - position));
                position = end;
            }
            let entry = position;
            let segment = |position: usize, end: usize| {
                let (global, run) = self.global(class, position - start);
                let spot = other.locate(global);
                (
                    global,
                    spot.class,
                    Span::run(position - positions.start, spot.local, run.min(spot.run).min(end - position)),
                )
            };
            while position < end {
                let (global, theirs, span) = segment(position, end);
                // The first segment may start in mid-run, so a period starts at a later one.
                match rhythm.filter(|&(from, period)| {
                    position > entry && global >= from && (end - position) / 2 >= period / self.classes
                }) {
                    None => {
                        emit(theirs, span);
                        position += span.len;
                    }
                    Some((_, period)) => {
                        let (step, local_step) = (period / self.classes, period / other.classes);
                        let (count, period_end) = ((end - position) / step, position + step);
                        while position < period_end {
                            let (_, theirs, Span { len, tile, local, .. }) = segment(position, period_end);
                            let (tile, local) = (Stride { step, ..tile }, Stride { step: local_step, ..local });
                            emit(theirs, Span { len, count, tile, local });
                            position += len;
                        }
                        position += (count - 1) * step;
                    }
                }
            }
            class += 1;
        }
    }
}
