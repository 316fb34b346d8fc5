//! How one axis is cut: into a part for each brick, and each part into blocks.

use std::ops::Range;

use crate::index::mul_div;
use crate::layout::Axis;

/// The positions of `order`, cut into `parts * blocks` slots. Part boundaries do not depend on `blocks`.
#[derive(Clone, Debug)]
pub(crate) struct Split {
    /// Indices are listed class by class of this axis.
    pub order: Axis,
    pub parts: usize,
    pub blocks: usize,
    /// Each slot gets the same number of classes, rather than of indices.
    pub aligned: bool,
    /// The size of the largest part.
    pub longest_part: usize,
    longest_class: usize,
}

impl Split {
    pub fn new(order: Axis, parts: usize, aligned: bool) -> Split {
        let longest_class = order.longest_class();
        let mut split = Split { order, parts, blocks: 1, aligned, longest_part: 0, longest_class };
        split.longest_part = match split.order.classes() {
            classes if !aligned || classes == 1 || parts == 1 => split.order.len().div_ceil(parts),
            classes if parts.is_multiple_of(classes) => longest_class.div_ceil(parts / classes),
            _ => (0..parts).map(|part| split.part(part).len()).max().unwrap_or(0),
        };
        split
    }

    /// The position at which slot `slot` of `slots` starts.
    fn cut(&self, slot: usize, slots: usize) -> usize {
        let classes = self.order.classes();
        match slot {
            0 => 0,
            _ if slot == slots => self.order.len(),
            _ if !self.aligned => mul_div(self.order.len(), slot, slots),
            _ if slots == classes => self.order.class_start(slot),
            _ => {
                let class = mul_div(slot, classes, slots);
                let share = slot.wrapping_mul(classes).wrapping_sub(class.wrapping_mul(slots));
                self.order.class_start(class) + mul_div(self.order.class_len(class), share, slots)
            }
        }
    }

    pub fn part(&self, part: usize) -> Range<usize> {
        self.cut(part, self.parts)..self.cut(part + 1, self.parts)
    }

    pub fn slots(&self) -> usize {
        self.parts * self.blocks
    }

    /// Block `slot % blocks` of part `slot / blocks`.
    pub fn slot(&self, slot: usize) -> Range<usize> {
        self.cut(slot, self.slots())..self.cut(slot + 1, self.slots())
    }

    /// No block is larger than this, if each part has `blocks` of them.
    pub fn longest_block(&self, blocks: usize) -> usize {
        let total =
            if self.aligned { self.longest_class.saturating_mul(self.order.classes()) } else { self.order.len() };
        if blocks == 1 { self.longest_part } else { total.div_ceil(self.parts * blocks).min(self.longest_part) }
    }

    /// Whether each block lies within one class, if each part has `blocks` of them.
    pub fn is_pure(&self, blocks: usize) -> bool {
        self.order.classes() == 1 || self.aligned && (self.parts * blocks).is_multiple_of(self.order.classes())
    }

    /// The number of whole classes in each part, if that is the same for all; else 1.
    pub fn classes_per_part(&self) -> usize {
        let classes = self.order.classes();
        if self.aligned && classes.is_multiple_of(self.parts) { classes / self.parts } else { 1 }
    }
}
