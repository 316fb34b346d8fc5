//! Moves one operand between its layout and tiles. This is the only place that writes messages.
//!
//! A tile is a block of rows × a block of columns. What it has of one cell is a *piece*, and its pieces, packed
//! side by side, fill a buffer. A and B are *gathered*: owners send pieces, and the tile's rank unpacks them.
//! C is *added back*, which is the same with every arrow reversed, so old C never travels.
//!
//! On the relayed route, ranks that need the same tile form a group, and the packed tile is cut into a slice for
//! each. Only that rank exchanges the slice with the owners. It passes it on to the others; or, for C, first sums
//! their terms of it. Terms are always added in the order of the schedule, so a run repeats bit for bit.

use std::ops::Range;

use smallvec::SmallVec;

use super::tables::{AxisOrder, Share};
use super::task::{Access, Address, Blend, Buffer, Indices, Queue, Task, Work};
use super::writer::{Channel, Local, Writer};
use crate::data::dims::Operand;
use crate::data::index::{Span, even_part, mul_div, overlap};
use crate::data::layout::{Cell, Layout};
use crate::data::nodes::Nodes;
use crate::data::pack::Numbering;
use crate::planning::plan::{Buffers, Home, Place, Split, Tile};

const SUM_ROWS: usize = if cfg!(test) { 4 } else { 4096 };

pub(super) fn size(tile: &Tile) -> usize {
    tile[0].len() * tile[1].len()
}

/// The elements of some columns of a tile that has no gaps, and has `skip` others before it.
fn elements(tile: &Tile, cols: Range<usize>, skip: usize) -> Range<usize> {
    skip + cols.start * tile[0].len()..skip + cols.end * tile[0].len()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Direction {
    Gather,
    AddBack,
}

/// The ranks that relay a tile for each other. On the direct route it is the tile's rank alone.
#[derive(Clone, Copy)]
pub(super) struct Relays<'a> {
    pub len: usize,
    /// So many of them, from the first on, have a slice.
    pub slices: usize,
    /// Which of them this rank is, if the tile is its own.
    pub own: usize,
    pub rank: &'a dyn Fn(usize) -> usize,
}

impl Relays<'_> {
    /// Runs `body` with the direct route to a rank.
    pub fn alone(rank: usize, body: impl FnOnce(Relays)) {
        body(Relays { len: 1, slices: 1, own: 0, rank: &|_| rank });
    }

    /// A member's slice of a tile that is relayed in place, as a range of its columns.
    pub fn columns(&self, tile: &Tile, member: usize) -> Range<usize> {
        if member < self.slices { even_part(tile[1].len(), member, self.slices) } else { 0..0 }
    }

    fn slice(&self, tile: &Tile, member: usize) -> Range<usize> {
        if member < self.slices { even_part(size(tile), member, self.slices) } else { size(tile)..size(tile) }
    }

    /// Starting behind this rank, so that all do not turn to the same one at once.
    fn others(&self) -> impl Iterator<Item = usize> + use<> {
        (self.own + 1..self.len).chain(0..self.own)
    }
}

#[derive(Clone, Copy, Debug)]
struct Piece {
    cell: Cell,
    indices: [Indices; 2],
    /// Where it starts in the packed tile, in elements.
    start: usize,
}

impl Piece {
    fn new(tile: &Tile, rows: Share, cols: Share) -> Piece {
        let start = cols.before * tile[0].len() + rows.before * cols.indices.len;
        Piece { cell: [rows.class, cols.class], indices: [rows.indices, cols.indices], start }
    }

    fn range(&self) -> Range<usize> {
        self.start..self.start + self.indices[0].len * self.indices[1].len
    }
}

/// A buffer of the workspace, and where it starts there.
#[derive(Clone, Copy)]
struct Slot {
    place: Place,
    buffer: Buffer,
    offset: usize,
}

impl Slot {
    /// The array that starts `skip` bytes into it.
    fn at(self, skip: usize, ld: usize) -> Address {
        Address::Workspace { place: self.place, buffer: self.buffer, offset: self.offset + skip, ld }
    }
}

/// A piece of this rank's data that is being sent, perhaps to several readers.
pub(super) struct Offer {
    tile: Tile,
    piece: Piece,
    from: Address,
    /// What a message for it uses.
    access: Access,
    /// The columns that are ready to be sent.
    packed: usize,
}

pub(super) struct TileStream<'a> {
    operand: Operand,
    direction: Direction,
    layout: &'a Layout,
    splits: [&'a Split; 2],
    sides: [AxisOrder<'a>; 2],
    pub buffers: &'a Buffers,
    /// Where its buffers start in the workspace: in bytes, and in buffers.
    base: [usize; 2],
    /// The places of the caller's arrays and of its buffers.
    places: [Place; 2],
    /// Where the buffers for GEMM start in the arena, if they lie there and the others do not.
    twins: Option<usize>,
    relayed: bool,
    /// Its one tile is this rank's one cell, and is used where it is.
    is_whole_cell: bool,
    /// If they are given, all copies of a cell share the readers on other nodes.
    pub nodes: Option<&'a Nodes>,
    /// This rank's cells, in the order of its local blocks.
    pub cells: SmallVec<[Cell; 1]>,
}

impl<'a> TileStream<'a> {
    /// `splits` are for the stored rows and columns. A rank has `tiles` tiles of the operand.
    #[inline(always)]
    pub fn new(
        (operand, direction): (Operand, Direction),
        (layout, local): (&'a Layout, &Local),
        (splits, tiles): ([&'a Split; 2], usize),
        (buffers, mut base, relayed): (&'a Buffers, [usize; 2], bool),
    ) -> Self {
        let side = |side: usize| {
            let (axis, order) = (&layout.axes[side], &splits[side].order);
            AxisOrder { name: (operand, side as u8), axis, order, follows: *axis == order.axis }
        };
        let is_class = |split: &Split| tiles == 1 && split.aligned && split.parts == split.order.axis.classes();
        let (mut places, mut twins) = ([Place::Pageable; 2], None);
        if let Some(arena) = local.arena {
            places = [arena.site.operands[operand], arena.site.workspace];
            match arena.homes[operand] {
                Home::Host => {}
                Home::Tiles(offset) => twins = Some(offset),
                Home::All { start, .. } => (places[1], base[0]) = (Place::Device, start),
            }
        }
        TileStream {
            places,
            twins,
            is_whole_cell: buffers.bytes == 0 && is_class(splits[0]) && is_class(splits[1]) && layout.is_plain_grid(),
            operand,
            direction,
            layout,
            splits,
            sides: [side(0), side(1)],
            buffers,
            base,
            relayed,
            nodes: None,
            cells: layout.cells(local.rank),
        }
    }

    /// The `turn`-th of `count` buffers that follow `first` others.
    fn slot(&self, first: usize, turn: usize, count: usize) -> Slot {
        let number = first + if turn < count { turn } else { turn % count };
        let (buffer, offset) =
            (Buffer::of_workspace(self.base[1] + number), self.base[0] + number * self.buffers.bytes);
        Slot { place: self.places[1], buffer, offset }
    }

    /// The buffer in which GEMM finds the `turn`-th tile.
    pub fn tile_buffer(&self, tile: &Tile, turn: usize) -> Address {
        let slot @ Slot { buffer, offset, .. } = self.slot(0, turn, self.buffers.tiles);
        let twin =
            |start: usize| Slot { place: Place::Device, buffer: buffer.twin(), offset: start + offset - self.base[0] };
        self.twins.map_or(slot, twin).at(0, tile[0].len())
    }

    /// Whether pieces are copied between a tile and its messages.
    fn is_repacked(&self) -> bool {
        self.buffers.lanes > 0 && (!self.buffers.landing || self.twins.is_some())
    }

    /// The first and the number of the buffers in which tiles are packed.
    fn packed_ring(&self) -> [usize; 2] {
        let Buffers { tiles, packed, landing, .. } = *self.buffers;
        if landing { [0, tiles] } else { [tiles, packed.max(1)] }
    }

    fn packed(&self, turn: usize) -> Slot {
        let [first, count] = self.packed_ring();
        self.slot(first, turn, count)
    }

    /// A message to or from an owner, or as one.
    fn direct(&self, peer: usize, queue: Queue, accesses: [Access; 2]) -> Channel {
        Channel { operand: self.operand, relayed: false, peer, queue, accesses }
    }

    /// A message within a relay group.
    fn relay(&self, peer: usize, queue: Queue, access: Access) -> Channel {
        Channel { relayed: true, ..self.direct(peer, queue, [access, Buffer::INPUTS.read()]) }
    }

    fn array(&self, array: usize, origin: [usize; 2]) -> Address {
        Address::Caller { place: self.places[0], operand: self.operand, array, origin }
    }

    #[inline]
    fn supplier(&self, cell: Cell, reader: usize) -> usize {
        let near = self.layout.supplier(cell, reader);
        let is_far = self.nodes.is_some_and(|nodes| nodes.are_apart(near, reader));
        if is_far { self.layout.skewed_supplier(cell, reader) } else { near }
    }

    /// The number of the local block of a cell that needs no message to reach this rank's tile.
    fn at_hand(&self, cell: Cell) -> Option<usize> {
        let copied = self.direction == Direction::AddBack && self.layout.replicas() > 1;
        self.cells.binary_search(&cell).ok().filter(|_| !self.relayed && !copied)
    }

    #[inline]
    fn for_each_piece(&self, tile: &Tile, out: &mut Writer, mut visit: impl FnMut(&mut Writer, Piece)) {
        let (rows, cols) =
            (out.tables().shares(&self.sides[0], &tile[0]), out.tables().shares(&self.sides[1], &tile[1]));
        for row in rows {
            for col in cols.clone() {
                let piece = Piece::new(tile, out.tables().share(row), out.tables().share(col));
                visit(out, piece);
            }
        }
    }

    /// A tile in the caller's memory, if it is a plain submatrix of one of this rank's cells and may be used there.
    pub fn borrowed(&self, tile: &Tile, out: &mut Writer) -> Option<Address> {
        if self.is_whole_cell {
            return Some(self.array(0, [0, 0]));
        }
        let mut locate = |side: usize| {
            let numbers = out.tables().shares(&self.sides[side], &tile[side]);
            let share = (numbers.len() == 1).then(|| out.tables().share(numbers.start))?;
            Some((share.class, out.tables().run_start(share.indices)?))
        };
        let ((row, top), (col, left)) = (self.buffers.may_borrow.then(|| locate(0))??, locate(1)?);
        Some(self.array(self.at_hand([row, col])?, [top, left]))
    }

    /// This rank's end of the messages between its slice of a packed tile and the owners.
    fn meet_owners(&self, tile: &Tile, packed: Slot, relays: Relays, queue: Queue, out: &mut Writer) {
        let (slice, buffers) = (relays.slice(tile, relays.own), [packed.buffer, packed.buffer.slice()]);
        self.for_each_piece(tile, out, |out, piece| {
            let part = overlap(&piece.range(), &slice);
            match self.direction {
                _ if part.is_empty() || self.at_hand(piece.cell).is_some() => {}
                Direction::Gather => {
                    let owner = self.supplier(piece.cell, (relays.rank)(0));
                    out.receive(self.direct(owner, queue, buffers.map(Buffer::part)), packed.at(0, 0), part)
                }
                Direction::AddBack => self.layout.holders(piece.cell).for_each(|owner| {
                    out.send(self.direct(owner, queue, buffers.map(Buffer::read)), packed.at(0, 0), part.clone())
                }),
            }
        });
    }

    /// Copies pieces to or from the tile at `address`: those at hand, or with a `packed` buffer the others.
    fn copy_pieces(&self, tile: &Tile, address: Address, packed: Option<Slot>, blend: Blend, out: &mut Writer) {
        let is_packing = self.direction == Direction::AddBack && packed.is_some();
        let queue = if is_packing { Queue::Tiles(self.operand) } else { Queue::Copies(self.operand) };
        self.for_each_piece(tile, out, |out, Piece { cell, indices, start }| {
            let other = match (self.at_hand(cell), packed) {
                (Some(array), None) => (self.array(array, [0, 0]), Numbering::Local),
                (None, Some(packed)) => (packed.at(start * out.element, indices[0].len), Numbering::Packed),
                _ => return,
            };
            let tile = (address, Numbering::Tile);
            let (from, to) = if self.direction == Direction::Gather { (other, tile) } else { (tile, other) };
            out.push(Task::copy(queue, indices, from, to, blend));
        });
    }

    /// Gathering, first phase: the receives for this rank's tile.
    pub fn request(&self, tile: &Tile, turn: usize, relays: Relays, out: &mut Writer) {
        let (packed, queue) = (self.packed(turn), Queue::Tiles(self.operand));
        if turn >= self.packed_ring()[1] {
            // The last tile in this buffer may have had other slices, or may never have been read.
            out.push(Task::new(queue, [packed.buffer.write(), packed.buffer.slice().write()], Work::Fence));
        }
        self.meet_owners(tile, packed, relays, queue, out);
        for member in relays.others() {
            let channel = self.relay((relays.rank)(member), queue, packed.buffer.part());
            out.receive(channel, packed.at(0, 0), relays.slice(tile, member));
        }
    }

    /// Whether a tile that is at hand is copied into its buffer, and is both uploaded and sent from there.
    /// Otherwise it would be staged for the GPU, and packed for its other readers too.
    pub fn is_worth_staging(&self, tile: &Tile, out: &mut Writer) -> bool {
        let Some(Address::Caller { place: Place::Pageable, array, .. }) = self.borrowed(tile, out) else {
            return false;
        };
        let is_run =
            (out.local.stride)(self.operand, array).is_some_and(|ld| ld == tile[0].len() || tile[1].len() == 1);
        self.buffers.landing && self.buffers.lanes > 0 && self.places[1] == Place::Pinned && !is_run
    }

    /// Gathering, second phase of the relayed route: passes this rank's slice on, as soon as that has come.
    pub fn forward(&self, tile: &Tile, turn: usize, relays: Relays, out: &mut Writer) {
        let packed = self.packed(turn);
        for member in relays.others() {
            let channel = self.relay((relays.rank)(member), Queue::Relay(self.operand), packed.buffer.slice().read());
            out.send(channel, packed.at(0, 0), relays.slice(tile, relays.own));
        }
    }

    /// Relaying in place: receives the other members' columns of a tile that starts `skip` elements into the target.
    pub fn expect_columns(&self, tile: &Tile, (target, skip): (Address, usize), relays: Relays, out: &mut Writer) {
        for member in relays.others() {
            let channel = self.relay((relays.rank)(member), Queue::Tiles(self.operand), target.buffer().write());
            out.receive(channel, target, elements(tile, relays.columns(tile, member), skip));
        }
    }

    /// The same: sends this rank's columns, once those have been unpacked.
    pub fn pass_columns_on(
        &self,
        tile: &Tile,
        turn: usize,
        (target, skip): (Address, usize),
        relays: Relays,
        out: &mut Writer,
    ) {
        let unpacked = self.packed(turn).buffer.slice();
        out.push(Task::new(Queue::Copies(self.operand), [unpacked.write()], Work::Fence));
        for member in relays.others() {
            let channel = self.relay((relays.rank)(member), Queue::Relay(self.operand), unpacked.read());
            let channel = Channel { accesses: [unpacked.read(), target.buffer().read()], ..channel };
            out.send(channel, target, elements(tile, relays.columns(tile, relays.own), skip));
        }
    }

    /// Gathering, last phase: blends the tile into the array at `address`.
    pub fn unpack(&self, tile: &Tile, turn: usize, address: Address, blend: Blend, out: &mut Writer) {
        self.copy_pieces(tile, address, None, blend, out);
        if self.is_repacked() {
            self.copy_pieces(tile, address, Some(self.packed(turn)), blend, out);
        }
    }

    /// Adding back, first phase: sends off this rank's finished tile, and blends in the pieces that are at hand.
    pub fn dispatch(&self, tile: &Tile, turn: usize, relays: Relays, blend: Blend, out: &mut Writer) {
        let (address, packed, queue) = (self.tile_buffer(tile, turn), self.packed(turn), Queue::Tiles(self.operand));
        if self.is_repacked() {
            self.copy_pieces(tile, address, Some(packed), Blend::Replace, out);
        }
        if !self.relayed {
            self.meet_owners(tile, packed, relays, queue, out);
            return self.copy_pieces(tile, address, None, blend, out);
        }
        let (len, terms) = (relays.slice(tile, relays.own).len(), self.terms());
        for member in relays.others() {
            let (peer, term) = ((relays.rank)(member), member * len..(member + 1) * len);
            out.receive(self.relay(peer, Queue::Relay(self.operand), terms.buffer.part()), terms.at(0, 0), term);
            out.send(self.relay(peer, queue, packed.buffer.read()), packed.at(0, 0), relays.slice(tile, member));
        }
    }

    fn terms(&self) -> Slot {
        self.slot(self.buffers.tiles + self.buffers.packed + self.buffers.lanes, 0, 1)
    }

    /// Adding back, second phase of the relayed route: sums this rank's slice, and sends it to the owners.
    pub fn deliver(&self, tile: &Tile, turn: usize, relays: Relays, out: &mut Writer) {
        let (packed, terms, slice) = (self.packed(turn), self.terms(), relays.slice(tile, relays.own));
        let (queue, len) = (Queue::Relay(self.operand), slice.len());
        let accesses = [terms.buffer.read(), packed.buffer.read(), packed.buffer.slice().write()];
        // Threads share a copy by its columns, so the slice is taken as several, and one for what is left over.
        let parts = [(0, [SUM_ROWS, len / SUM_ROWS]), (len - len % SUM_ROWS, [len % SUM_ROWS, 1])];
        for (member, (skip, shape)) in relays.others().flat_map(|member| parts.map(|part| (member, part))) {
            if !shape.contains(&0) {
                let [from, to] = [(terms, member * len), (packed, slice.start)]
                    .map(|(slot, start)| (slot.at((start + skip) * out.element, shape[0]), Numbering::Tile));
                let indices = out.tables().whole(shape);
                out.push(Task::new(queue, accesses, Work::Copy { indices, from, to, blend: Blend::Add }));
            }
        }
        self.meet_owners(tile, packed, relays, queue, out);
    }

    /// Visits parts of the rows (0) or columns (1), among which are all that meet a local block.
    pub fn parts_meeting(&self, array: usize, side: usize, visit: impl FnMut(usize)) {
        self.splits[side].parts_meeting(self.sides[side].axis, self.cells[array][side], visit);
    }

    /// The owner's end: exchanges what a tile has of a local block with the tile's ranks. A term of C is blended
    /// in later. `offer` is empty at first, and lets successive readers of one piece of the block share its packing.
    /// `staged` is this rank's own tile of the step, if that has been copied into a buffer.
    pub fn serve(
        &self,
        array: usize,
        tile: &Tile,
        relays: Relays,
        (step, blend, staged): (usize, Blend, Option<&(Tile, Address)>),
        offer: &mut Option<Offer>,
        out: &mut Writer,
    ) {
        let (cell, rank, reader) = (self.cells[array], out.local.rank, (relays.rank)(0));
        let elsewhere =
            self.direction == Direction::Gather && self.layout.replicas() > 1 && self.supplier(cell, reader) != rank;
        if elsewhere || reader == rank && self.at_hand(cell).is_some() {
            return;
        }
        if self.direction == Direction::AddBack || offer.as_ref().is_none_or(|offer| offer.tile != *tile) {
            out.trim();
            *offer = self.open(array, tile, step, staged.filter(|it| it.0 == *tile).map(|it| it.1), out);
        }
        let Some(offer) = offer else { return };
        let (piece, range, local) = (offer.piece, offer.piece.range(), self.array(array, [0, 0]));
        let (queue, accesses) = (Queue::Owner(self.operand), [offer.access, Buffer::INPUTS.read()]);
        let first = if relays.slices == 1 { 0 } else { mul_div(range.start, relays.slices, size(tile)) };
        for member in (first..relays.slices).take_while(|&member| relays.slice(tile, member).start < range.end) {
            let part = overlap(&relays.slice(tile, member), &range);
            let part = part.start - range.start..part.end.saturating_sub(range.start);
            let channel = self.direct((relays.rank)(member), queue, accesses);
            match self.direction {
                Direction::AddBack => out.receive(channel, offer.from, part),
                Direction::Gather => out.cut(channel, part, |out, message, skip| {
                    offer.pack(self.operand, local, skip + message.bytes, out);
                    let send = Task::new(queue, accesses, Work::Send { message, from: offer.from, skip });
                    if local.place() == Place::Device { out.hold(send) } else { out.push(send) }
                }),
            }
        }
        if self.direction == Direction::AddBack {
            let (from, to) = ((offer.from, Numbering::Packed), (local, Numbering::Local));
            out.defer(Task::copy(Queue::Copies(self.operand), piece.indices, from, to, blend));
        }
    }

    /// Finds a tile's piece of a local block, and room for it in a lane; or none, if it can be sent from where it is.
    fn open(&self, array: usize, tile: &Tile, step: usize, staged: Option<Address>, out: &mut Writer) -> Option<Offer> {
        let mut share = |side: usize| {
            out.tables().share_of(&self.sides[side], &tile[side], self.cells[array][side], self.cells.len() == 1)
        };
        let piece = Piece::new(tile, share(0)?, share(1)?);
        let ([rows, cols], stride) = (piece.indices, (out.local.stride)(self.operand, array));
        if let Some(from) = staged {
            return Some(Offer { tile: tile.clone(), piece, from, access: from.buffer().read(), packed: cols.len });
        }
        let contiguous =
            self.direction == Direction::Gather && stride.is_some_and(|ld| ld == rows.len || cols.len == 1);
        let origin = out.tables().run_start(rows).zip(out.tables().run_start(cols)).filter(|_| contiguous);
        let bytes = if origin.is_some() { 0 } else { piece.range().len() * out.element };
        let (first, count) = (self.buffers.tiles + self.buffers.packed, self.buffers.lanes);
        let [lane, offset] = out.reserve(self.operand, [self.base[1] + first, count, self.buffers.bytes], bytes, step);
        let lane = self.slot(first, lane, count);
        let (from, packed) = match origin {
            Some(origin) => (self.array(array, origin.into()), cols.len),
            None => (lane.at(offset, rows.len), 0),
        };
        Some(Offer { tile: tile.clone(), piece, from, access: lane.buffer.part(), packed })
    }
}

impl Offer {
    /// Makes sure that the first `bytes` are packed. Columns that are one run are packed as messages need them.
    fn pack(&mut self, operand: Operand, local: Address, bytes: usize, out: &mut Writer) {
        let ([rows, cols], done) = (self.piece.indices, self.packed);
        let column = rows.len * out.element;
        if bytes <= done * column {
            return;
        }
        let cols = match out.tables().run_start(cols) {
            Some(first) => out.tables().run(Span::run(0, first + done, bytes.div_ceil(column) - done)),
            None => cols,
        };
        self.packed += cols.len;
        let to = (self.from.at([0, done], out.element), Numbering::Packed);
        let mut task = Task::copy(Queue::Owner(operand), [rows, cols], (local, Numbering::Local), to, Blend::Replace);
        if local.place() == Place::Device {
            task.accesses[2] = Buffer::packing(operand).part();
        }
        out.push(task);
    }
}
