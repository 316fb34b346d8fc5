//! How one dimension is cut: into a part for each brick, and each part into blocks.

use std::ops::Range;
use std::sync::Arc;

use crate::data::index::{Span, mul_div, overlap};
use crate::data::layout::Axis;

/// The indices of an axis, listed class after class. An index's place in that list is its *position*,
/// and a class's place is its *seat*.
#[derive(Clone, Debug)]
pub(crate) struct Order {
    pub axis: Axis,
    /// At least the number of classes. Seats beyond those are empty.
    seats: usize,
    /// `None` if each class has the seat of its own number.
    seating: Option<Arc<Seating>>,
}

#[derive(Debug)]
struct Seating {
    classes: Vec<usize>,
    seats: Vec<usize>,
    starts: Vec<usize>,
}

impl Order {
    pub fn new(axis: Axis) -> Order {
        Order { seats: axis.classes(), axis, seating: None }
    }

    /// Seats the classes by their keys.
    pub fn sorted(axis: Axis, key: impl Fn(usize) -> usize) -> Order {
        if (0..axis.classes()).is_sorted_by_key(&key) {
            return Order::new(axis);
        }
        let mut classes: Vec<usize> = (0..axis.classes()).collect();
        classes.sort_by_cached_key(|&class| key(class));
        let (mut seats, mut starts) = (vec![0; classes.len()], vec![0]);
        for (seat, &class) in classes.iter().enumerate() {
            seats[class] = seat;
            starts.push(starts[seat] + axis.class_len(class));
        }
        Order { seating: Some(Arc::new(Seating { classes, seats, starts })), ..Order::new(axis) }
    }

    /// The order for a dimension of a triangle, with one seat for each of `parts`. A part's indices then rise
    /// through the whole axis, so all parts have a like share of the triangle, and it is a staircase in each tile.
    pub fn dealt(&self, parts: usize, alike: bool) -> Order {
        let axis = self.axis.dealt(parts, alike);
        let key = |class: usize| self.seat(self.axis.locate(axis.global(class, 0).0).class);
        Order { seats: parts, ..Order::sorted(axis.clone(), key) }
    }

    #[inline(always)]
    pub fn seat(&self, class: usize) -> usize {
        self.seating.as_ref().map_or(class, |seating| seating.seats[class])
    }

    /// An empty seat has a class that the axis lacks.
    #[inline(always)]
    pub fn class(&self, seat: usize) -> usize {
        self.seating.as_ref().and_then(|seating| seating.classes.get(seat).copied()).unwrap_or(seat)
    }

    #[inline(always)]
    fn start(&self, seat: usize) -> usize {
        match &self.seating {
            Some(seating) => seating.starts[seat.min(seating.classes.len())],
            None => self.axis.class_start(seat),
        }
    }

    #[inline(always)]
    pub fn positions(&self, class: usize) -> Range<usize> {
        let seat = self.seat(class);
        self.start(seat)..self.start(seat + 1)
    }

    /// Visits the classes that have some of `positions`: each with its local indices, and how many positions came before.
    #[inline(always)]
    pub fn for_each_class(&self, positions: &Range<usize>, mut visit: impl FnMut(usize, Range<usize>, usize)) {
        let mut seat = self.seat_at(positions.start);
        let (mut start, mut done) = (self.start(seat), positions.start);
        while done < positions.end {
            let end = self.start(seat + 1);
            let common = overlap(&(start..end), positions);
            visit(self.class(seat), common.start - start..common.end - start, done - positions.start);
            (seat, start, done) = (seat + 1, end, common.end);
        }
    }

    /// Splits the indices at `positions` by their class in `other`. Spans count from the start of `positions`.
    pub fn intersect(&self, positions: &Range<usize>, other: &Axis, mut emit: impl FnMut(usize, Span)) {
        let alike = self.axis == *other;
        self.for_each_class(positions, |class, locals, before| match alike {
            true => emit(class, Span::run(before, locals.start, locals.len())),
            false => self.axis.intersect((class, locals), before, other, &mut emit),
        });
    }

    /// The classes of `other` that `positions` meet, in order, and in how many indices. Also the spans that were walked.
    pub fn shares(&self, positions: &Range<usize>, other: &Axis) -> (Vec<(usize, usize)>, usize) {
        let mut sizes = Vec::new();
        self.intersect(positions, other, |class, span| sizes.push((class, span.size())));
        let walked = sizes.len();
        sizes.sort_unstable();
        sizes.dedup_by(|later, first| (later.0 == first.0).then(|| first.1 += later.1).is_some());
        (sizes, walked)
    }

    /// The class and the local index at a position.
    pub fn locate(&self, position: usize) -> (usize, usize) {
        let seat = self.seat_at(position);
        (self.class(seat), position - self.start(seat))
    }

    #[inline(always)]
    fn seat_at(&self, position: usize) -> usize {
        if position == 0 { 0 } else { last_at_or_below(self.seats, position, |seat| self.start(seat)) }
    }
}

/// The last of `0..count` whose `start`, which never decreases and begins at 0, is at most `position`.
fn last_at_or_below(count: usize, position: usize, start: impl Fn(usize) -> usize) -> usize {
    let (mut low, mut high) = (0, count);
    while high - low > 1 {
        let middle = (low + high) / 2;
        if start(middle) <= position { low = middle } else { high = middle }
    }
    low
}

/// The positions of an order, cut into `parts * blocks` blocks. The cuts between parts do not depend on `blocks`.
#[derive(Clone, Debug)]
pub(crate) struct Split {
    pub order: Order,
    pub parts: usize,
    pub blocks: usize,
    /// Each block gets the same number of seats, rather than of indices.
    pub aligned: bool,
    /// Blocks are multiples of [`round_size`], but for the last of a part or class.
    pub is_round: bool,
    /// The size of the largest part.
    pub longest_part: usize,
    pub(super) longest_class: usize,
}

/// What a length of at least `len` is made a multiple of on a GPU, where cuBLAS works in squares of up to 128.
pub(super) fn round_size(len: usize) -> usize {
    1 << len.clamp(1, 128).ilog2()
}

impl Split {
    #[inline(always)]
    pub fn new(order: Order, parts: usize, aligned: bool) -> Split {
        let longest_class = order.axis.longest_class();
        let mut split = Split { order, parts, blocks: 1, aligned, is_round: false, longest_part: 0, longest_class };
        split.longest_part = match split.order.seats {
            _ if parts == 1 => split.order.axis.len(),
            seats if aligned && seats == parts => longest_class,
            seats if !aligned || seats == 1 => split.order.axis.len().div_ceil(parts),
            seats if parts.is_multiple_of(seats) => longest_class.div_ceil(parts / seats),
            _ => (0..parts).map(|part| split.part(part).len()).max().unwrap_or(0),
        };
        split
    }

    /// The position at which piece `index` of `count` starts.
    #[inline(always)]
    fn cut(&self, index: usize, count: usize) -> usize {
        match index {
            0 => 0,
            _ if index == count => self.order.axis.len(),
            _ => self.inner_cut(index, count),
        }
    }

    fn inner_cut(&self, index: usize, count: usize) -> usize {
        let (order, seats) = (&self.order, self.order.seats);
        match index {
            _ if !self.aligned => mul_div(order.axis.len(), index, count),
            _ if count == seats => order.start(index),
            _ => {
                let seat = mul_div(index, seats, count);
                let (start, share) =
                    (order.start(seat), index.wrapping_mul(seats).wrapping_sub(seat.wrapping_mul(count)));
                start + mul_div(order.start(seat + 1) - start, share, count)
            }
        }
    }

    #[inline(always)]
    pub fn part(&self, part: usize) -> Range<usize> {
        self.parts_together(part..part + 1)
    }

    pub fn parts_together(&self, parts: Range<usize>) -> Range<usize> {
        self.cut(parts.start, self.parts)..self.cut(parts.end, self.parts)
    }

    #[inline(always)]
    pub fn block(&self, part: usize, block: usize) -> Range<usize> {
        let (index, count) = (part * self.blocks + block, self.parts * self.blocks);
        let even = self.cut(index, count)..self.cut(index + 1, count);
        if self.is_round { self.rounded(even, part, index) } else { even }
    }

    /// Moves the ends of block number `index` up, within its part; and within its class, if it lies in one.
    fn rounded(&self, even: Range<usize>, part: usize, index: usize) -> Range<usize> {
        let (mut bounds, count) = (self.part(part), self.parts * self.blocks);
        if self.is_pure(self.blocks) {
            let seat = mul_div(index, self.order.seats, count);
            bounds = overlap(&bounds, &(self.order.start(seat)..self.order.start(seat + 1)));
        }
        let size = round_size(self.longest_even_block(self.blocks) / 4);
        let up = |at: usize| (bounds.start + (at - bounds.start).next_multiple_of(size)).min(bounds.end);
        up(even.start)..up(even.end)
    }

    /// Visits, in order, parts among which are all that have indices of a class of `axis`.
    pub fn parts_meeting(&self, axis: &Axis, class: usize, mut visit: impl FnMut(usize)) {
        let (order, mut next) = (&self.order, 0);
        if self.parts == 1 || axis.classes() == 1 {
            return (0..self.parts).for_each(visit);
        }
        let part_at = |position: usize| last_at_or_below(self.parts, position, |part| self.cut(part, self.parts));
        let mut cover = |positions: Range<usize>| {
            if next < self.parts && positions.end > self.cut(next, self.parts) {
                let end = part_at(positions.end - 1) + 1;
                (part_at(positions.start).max(next)..end).for_each(&mut visit);
                next = end;
            }
        };
        if order.axis == *axis {
            return cover(order.positions(class));
        }
        let mut stretches = smallvec::SmallVec::<[(usize, usize); 8]>::new();
        axis.intersect((class, 0..axis.class_len(class)), 0, &order.axis, |theirs, Span { len, count, local, .. }| {
            let start = order.positions(theirs).start + local.start;
            stretches.push((start, start + (count - 1) * local.step + len));
        });
        stretches.sort_unstable();
        stretches.into_iter().for_each(|(start, end)| cover(start..end));
    }

    /// No block is larger than this, if each part has `blocks` of them.
    pub fn longest_block(&self, blocks: usize) -> usize {
        let even = self.longest_even_block(blocks);
        if self.is_round { even.next_multiple_of(round_size(even / 4)).min(self.longest_part) } else { even }
    }

    fn longest_even_block(&self, blocks: usize) -> usize {
        let total =
            if self.aligned { self.longest_class.saturating_mul(self.order.seats) } else { self.order.axis.len() };
        if blocks == 1 { self.longest_part } else { total.div_ceil(self.parts * blocks).min(self.longest_part) }
    }

    /// Whether each block lies within one class, if each part has `blocks` of them.
    pub fn is_pure(&self, blocks: usize) -> bool {
        let (seats, count) = (self.order.seats, self.parts * blocks);
        seats == 1 || self.aligned && (count == seats || count.is_multiple_of(seats))
    }

    /// The class of a part that lies within one.
    pub fn class_of(&self, part: usize) -> usize {
        self.order.class(part * self.order.seats / self.parts)
    }

    /// The number of whole classes in each part, if that is the same for all; else 1.
    pub fn classes_per_part(&self) -> usize {
        let seats = self.order.seats;
        if self.aligned && seats.is_multiple_of(self.parts) { seats / self.parts } else { 1 }
    }
}
