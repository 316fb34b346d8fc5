//! The tasks of a redistribution: one stream that gathers tiles straight into the target's cells.

use smallvec::SmallVec;

use super::stream::{Direction, Relays, TileStream, size};
use super::task::{Blend, Queue, Task};
use super::writer::{Local, Writer};
use crate::data::dims::Operand;
use crate::data::layout::Cell;
use crate::data::nodes::Nodes;
use crate::data::pack::Numbering;
use crate::planning::plan::{TRANSFER_DEPTH, Tile, Tiling, Transfer};

const LEAST_SLICE: usize = if cfg!(test) { 64 } else { 64 << 10 };

struct Rounds<'a> {
    transfer: &'a Transfer<'a>,
    tiling: &'a Tiling,
    nodes: &'a Nodes,
    local: Local<'a>,
    stream: TileStream<'a>,
    /// This rank's cells of the target. It fills them one after another.
    targets: SmallVec<[Cell; 1]>,
    /// The ranks that relay those to each other. Only a layout on a grid has copies, and there a rank has one cell.
    group: SmallVec<[usize; 8]>,
    /// Each local block of the source with each target cell that it meets, sorted by when that cell is filled.
    duties: SmallVec<[(usize, usize, Cell); 8]>,
}

pub(super) fn write(transfer: &Transfer, out: &mut Writer) {
    let (&Transfer { from, op, to, .. }, local @ Local { rank, .. }) = (transfer, out.local);
    let Some(tiling) = &transfer.tiling else {
        for (array, cell) in to.cells(rank).into_iter().enumerate() {
            let indices = out.tables().whole(to.cell_shape(cell));
            let end = |operand: Operand| (local.array(operand, array, [0, 0]), Numbering::Local);
            out.push(Task::copy(
                Queue::Copies(Operand::A),
                indices,
                end(Operand::A),
                end(Operand::C),
                Blend::Transform,
            ));
        }
        return;
    };
    let splits = (op.orient(tiling.splits.each_ref()), tiling.rounds);
    let mut stream = TileStream::new(
        (Operand::A, Direction::Gather),
        (from, &local),
        splits,
        (&tiling.buffers, [0, 0], tiling.relayed && !tiling.in_place),
    );
    stream.nodes = (from.replicas() > 1).then_some(&transfer.nodes);
    let mut duties = SmallVec::<[_; 8]>::new();
    for array in 0..stream.cells.len() {
        let mut cols = SmallVec::<[usize; 16]>::new();
        stream.parts_meeting(array, 1, |col| cols.push(col));
        stream.parts_meeting(array, 0, |row| {
            duties.extend(cols.iter().map(|&col| op.orient([row, col])).map(|cell| (to.ordinal(cell), array, cell)))
        });
    }
    duties.sort_unstable();
    let (nodes, targets) = (&transfer.nodes, to.cells(rank));
    let group = match targets.first().filter(|_| tiling.relayed) {
        Some(&cell) => nodes.mates(rank).filter(|&mate| to.home(mate) == Some(cell)).collect(),
        None => SmallVec::from_slice(&[rank]),
    };
    let rounds = Rounds { transfer, tiling, nodes, local, stream, targets, group, duties };
    for tick in 0..tiling.rounds + TRANSFER_DEPTH {
        let at = |behind: usize| tick.checked_sub(behind).filter(|&round| round < tiling.rounds);
        if let Some(round) = at(0) {
            rounds.request(round, out);
            rounds.serve(round, out);
        }
        if let Some(round) = at(TRANSFER_DEPTH - 1).filter(|_| tiling.relayed) {
            rounds.forward(round, out);
        }
        if let Some(round) = at(TRANSFER_DEPTH).filter(|_| !tiling.in_place) {
            rounds.with_own_tile(round, |tile, (array, origin), _| {
                rounds.stream.unpack(tile, round, local.array(Operand::C, array, origin), Blend::Transform, out)
            });
        }
        out.pause(TRANSFER_DEPTH);
    }
}

/// What a member gets from the owners of a tile that is relayed in place, if anything.
fn columns_for(tile: &Tile, relays: Relays, member: usize) -> Option<Tile> {
    let (cols, left) = (relays.columns(tile, member), tile[1].start);
    (!cols.is_empty()).then(|| [tile[0].clone(), left + cols.start..left + cols.end])
}

impl Rounds<'_> {
    /// Which of its cells each rank fills in a round, and which block of its rows and of its columns.
    fn place(&self, round: usize) -> (usize, [usize; 2]) {
        let [rows, cols] = self.tiling.splits.each_ref().map(|split| split.blocks);
        if round == 0 { (0, [0, 0]) } else { (round / (rows * cols), [round % rows, round / rows % cols]) }
    }

    /// A block of a target cell as a tile of the source, less the rows outside the triangle; and its local origin.
    fn tile(&self, cell: Cell, blocks: [usize; 2]) -> Option<(Tile, [usize; 2])> {
        let splits = &self.tiling.splits;
        let mut tile = [0, 1].map(|side| splits[side].block(cell[side], blocks[side]));
        let mut origin = [0, 1].map(|side| tile[side].start - splits[side].part(cell[side]).start);
        if let Some(triangle) = self.transfer.triangle.filter(|_| !tile[1].is_empty()) {
            let [rows, _] =
                self.transfer.to.stairs(triangle, cell, origin).reach(&(0..tile[0].len()), &(0..tile[1].len()));
            (origin[0], tile[0]) = (origin[0] + rows.start, tile[0].start + rows.start..tile[0].start + rows.end);
        }
        tile.iter().all(|side| !side.is_empty()).then(|| (self.transfer.op.orient(tile), origin))
    }

    /// A short tile has few slices, since each costs every member of its relay group a message.
    fn slices(&self, tile: &Tile, members: usize) -> usize {
        (size(tile) * self.transfer.kind.bytes() / LEAST_SLICE).clamp(1, members)
    }

    /// Runs `body` with a relay group, given in the order of its ranks. The slices go to other members for each cell.
    fn with_relays(&self, group: &[usize], (cell, tile): (Cell, &Tile), body: impl FnOnce(Relays)) {
        let (len, slices) = (group.len(), self.slices(tile, group.len()));
        let first = (cell[0] + cell[1]) % len;
        let own = (group.partition_point(|&member| member < self.local.rank) + len - first) % len;
        body(Relays { len, slices, own, rank: &|member| group[(first + member) % len] });
    }

    /// Runs `body` if this rank fills a tile in a round. It also gets the target's local block, and the origin there.
    fn with_own_tile(&self, round: usize, mut body: impl FnMut(&Tile, (usize, [usize; 2]), Relays)) {
        let (array, blocks) = self.place(round);
        if let Some(&cell) = self.targets.get(array)
            && let Some((tile, origin)) = self.tile(cell, blocks)
        {
            self.with_relays(&self.group, (cell, &tile), |relays| body(&tile, (array, origin), relays));
        }
    }

    fn request(&self, round: usize, out: &mut Writer) {
        self.with_own_tile(round, |tile, (array, [_, left]), relays| {
            if !self.tiling.in_place {
                return self.stream.request(tile, round, relays, out);
            }
            if let Some(own) = columns_for(tile, relays, relays.own) {
                Relays::alone(self.local.rank, |alone| self.stream.request(&own, round, alone, out));
            }
            let target = self.local.array(Operand::C, array, [0, 0]);
            self.stream.expect_columns(tile, (target, left * tile[0].len()), relays, out);
        });
    }

    fn forward(&self, round: usize, out: &mut Writer) {
        self.with_own_tile(round, |tile, (array, [_, left]), relays| {
            if !self.tiling.in_place {
                self.stream.forward(tile, round, relays, out);
            } else if let Some(own) = columns_for(tile, relays, relays.own) {
                let target = |col: usize| self.local.array(Operand::C, array, [0, col]);
                self.stream.unpack(&own, round, target(left + own[1].start - tile[1].start), Blend::Transform, out);
                self.stream.pass_columns_on(tile, round, (target(0), left * tile[0].len()), relays, out);
            }
        });
    }

    fn serve(&self, round: usize, out: &mut Writer) {
        let (ordinal, blocks) = self.place(round);
        let due = self.duties[self.duties.partition_point(|duty| duty.0 < ordinal)..]
            .iter()
            .take_while(|duty| duty.0 == ordinal);
        for (array, cell, (tile, _)) in
            due.filter_map(|&(_, array, cell)| Some((array, cell, self.tile(cell, blocks)?)))
        {
            let (mut holders, mut offer) = (SmallVec::<[usize; 32]>::from_iter(self.transfer.to.holders(cell)), None);
            if self.tiling.relayed {
                holders.sort_unstable_by_key(|&rank| (self.nodes.of(rank), rank));
            }
            let groups = holders.chunk_by(|&a, &b| self.tiling.relayed && !self.nodes.are_apart(a, b));
            let mut serve = |tile: &Tile, relays: Relays| {
                self.stream.serve(array, tile, relays, (round, Blend::Replace, None), &mut offer, out)
            };
            if !self.tiling.in_place {
                groups.for_each(|group| self.with_relays(group, (cell, &tile), |relays| serve(&tile, relays)));
                continue;
            }
            // Groups of one size cut the tile alike, so each slice is packed once for all of them.
            for member in 0..self.slices(&tile, self.nodes.largest()) {
                for group in groups.clone() {
                    self.with_relays(group, (cell, &tile), |relays| {
                        if let Some(slice) = columns_for(&tile, relays, member) {
                            Relays::alone((relays.rank)(member), |alone| serve(&slice, alone));
                        }
                    });
                }
            }
        }
        out.write_held(Operand::A);
    }
}
