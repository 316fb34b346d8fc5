//! Writes steps, and tracks which transfers are open and how full the owner's lanes are.
//!
//! A rank's brick has room for all its transfers, so it posts them without waiting. As an owner a
//! rank may serve any number of bricks, so it passes their pieces through a fixed ring of lanes,
//! and waits for the oldest lane when the ring is full. In each phase every rank posts for its brick
//! before it serves, and waits only for that phase or earlier ones: so no cycle of waits can form.

use super::matrix::Matrix;
use super::step::{Blend, Group, Message, Piece, Place, Step, elements};
use crate::pack::Numbering;
use crate::plan::{MAX_DEPTH, Operand};

/// The hop that a message makes.
#[derive(Clone, Copy, Debug)]
pub(super) enum Hop {
    /// Between a cell's owner and a brick.
    Owner,
    /// Between the bricks that share a face.
    Relay,
}

/// What a group of transfers is for.
#[derive(Clone, Copy, Debug)]
pub(super) enum Purpose {
    /// Filling or draining a tile.
    Tile,
    /// Filling a relay's own slice of a tile.
    Slice,
    /// Passing that slice on.
    Forward,
    Lane,
}

const RING: usize = MAX_DEPTH + 1;
/// All groups are below this number.
pub(crate) const GROUPS: usize = 3 * 4 * RING;

/// The group of the `turn`-th transfers for one purpose. Fewer than `RING` turns are open at once.
pub(super) fn group(operand: Operand, purpose: Purpose, turn: usize) -> Group {
    (operand as usize * 4 + purpose as usize) * RING + turn % RING
}

/// A piece of this rank's data, and the range of its packed elements that one peer exchanges.
#[derive(Clone, Copy, Debug)]
pub(super) struct Order {
    pub cell: usize,
    pub piece: Piece,
    /// Tells apart the bricks' terms of a C piece. Readers of A and B share one packed piece.
    pub term: usize,
    pub peer: usize,
    pub start: usize,
    pub len: usize,
}

#[derive(Clone, Copy, Default)]
struct Lanes {
    current: usize,
    filled: usize,
    /// The step that each lane's pieces are for.
    steps: [usize; RING],
}

pub(super) struct Writer {
    pub steps: Vec<Step>,
    pub orders: Vec<Order>,
    /// The size of an element.
    pub element: usize,
    open: u64,
    lanes: [Lanes; 3],
    /// Additions into C that wait for the messages of their lane, oldest first.
    deferred: std::collections::VecDeque<(Group, Step)>,
}

impl Writer {
    pub fn new(element: usize) -> Writer {
        Writer {
            steps: Vec::with_capacity(16),
            orders: Vec::new(),
            element,
            open: 0,
            lanes: Default::default(),
            deferred: Default::default(),
        }
    }

    /// Posts a transfer of the elements `range` of the buffer at `offset`, unless there are none.
    pub fn post(
        &mut self,
        step: fn(Message) -> Step,
        (operand, hop): (Operand, Hop),
        peer: usize,
        group: Group,
        offset: usize,
        range: std::ops::Range<usize>,
    ) {
        if !range.is_empty() {
            self.open |= 1 << group;
            let (offset, bytes) = (offset + range.start * self.element, range.len() * self.element);
            self.steps.push(step(Message { peer, tag: 2 * operand as u8 + hop as u8, group, offset, bytes }));
        }
    }

    pub fn wait(&mut self, group: Group) {
        if self.open & 1 << group != 0 {
            self.open &= !(1 << group);
            self.steps.push(Step::Wait(group));
        }
    }

    pub fn is_busy(&self) -> bool {
        self.open != 0
    }

    /// A piece that is packed `start` elements into the buffer at `offset`.
    pub fn packed(&self, offset: usize, start: usize, piece: &Piece) -> (Place, Numbering) {
        (Place::Work { offset: offset + start * self.element, ld: piece[0].len }, Numbering::Packed)
    }

    /// Waits for a lane's messages and does the additions that they were for.
    fn drain(&mut self, lane: Group) {
        self.wait(lane);
        while let Some(&(_, step)) = self.deferred.front().filter(|entry| entry.0 == lane) {
            self.steps.push(step);
            self.deferred.pop_front();
        }
    }

    /// Room for a piece in the operand's lanes. Each step starts a lane of its own.
    fn reserve(&mut self, matrix: &Matrix, piece: &Piece, step: usize) -> (usize, Group) {
        let (operand, bytes) = (matrix.operand, elements(piece) * self.element);
        let Lanes { mut current, mut filled, mut steps } = self.lanes[operand];
        if filled + bytes > matrix.buffers.bytes || steps[current] != step {
            (current, filled) = ((current + 1) % matrix.buffers.lanes, 0);
            self.drain(group(operand, Purpose::Lane, current));
        }
        steps[current] = step;
        self.lanes[operand] = Lanes { current, filled: filled + bytes, steps };
        (matrix.lane(current) + filled, group(operand, Purpose::Lane, current))
    }

    /// Ends this rank's service for the steps up to `step`.
    ///
    /// Many transports move a message only while both ends are inside MPI. A rank that went off to
    /// multiply with such a message open would make its peer wait for the whole of that product.
    pub fn settle(&mut self, matrix: &Matrix, step: usize) {
        let (Lanes { current, steps, .. }, lanes) = (self.lanes[matrix.operand], matrix.buffers.lanes);
        for lane in (current + 1..lanes).chain(0..lanes.min(current + 1)).filter(|&lane| steps[lane] <= step) {
            self.drain(group(matrix.operand, Purpose::Lane, lane));
        }
    }

    /// Carries out `self.orders`: sends pieces of A or B, or receives terms of C and later blends them in.
    pub fn serve(&mut self, matrix: &Matrix, rank: usize, step: usize, blend: Option<Blend>) {
        let mut orders = std::mem::take(&mut self.orders);
        // Cell by cell, as the bricks list them. Each owner starts with the peers after itself, to spread the load.
        orders.sort_unstable_by_key(|order| (order.cell, order.piece, order.term, order.peer.wrapping_sub(rank)));
        for same in orders.chunk_by(|a, b| (a.cell, a.piece, a.term) == (b.cell, b.piece, b.term)) {
            let (operand, piece) = (matrix.operand, same[0].piece);
            let (offset, lane) = self.reserve(matrix, &piece, step);
            let local = Place::Caller { operand, cell: same[0].cell, origin: [0, 0] };
            match blend {
                None => self.steps.push(Step::Offer { piece, from: local, offset }),
                Some(blend) => self.deferred.push_back((
                    lane,
                    Step::Copy { piece, from: self.packed(offset, 0, &piece), to: (local, Numbering::Local), blend },
                )),
            }
            let (step, offset): (fn(Message) -> Step, usize) =
                if blend.is_some() { (Step::Receive, offset) } else { (Step::SendOffered, 0) };
            for order in same {
                self.post(step, (operand, Hop::Owner), order.peer, lane, offset, order.start..order.start + order.len);
            }
        }
        orders.clear();
        self.orders = orders;
    }

    /// Ends all transfers.
    pub fn finish(&mut self) {
        while let Some(&(lane, _)) = self.deferred.front() {
            self.drain(lane);
        }
        while self.open != 0 {
            self.wait(self.open.trailing_zeros() as Group);
        }
    }
}
