//! One operand as one rank sees it: the pieces of the tiles it uses, and the parts its own cells serve.

use std::ops::Range;

use smallvec::SmallVec;

use super::step::{Piece, Place};
use super::tables::{Share, Table, Tables};
use crate::layout::{Cell, Layout};
use crate::plan::{Buffers, Operand, Split};

#[derive(Debug)]
pub(super) struct Matrix {
    pub operand: Operand,
    tables: [Table; 2],
    pub held: SmallVec<[Held; 1]>,
    pub buffers: Buffers,
    /// Where its buffers start in the workspace.
    base: usize,
}

/// A cell of this rank, and the parts of the row and column splits that meet it.
#[derive(Debug)]
pub(super) struct Held {
    pub cell: Cell,
    parts: [SmallVec<[usize; 4]>; 2],
}

impl Held {
    /// The pairs of a row part and a column part that have elements of the cell.
    pub fn faces(&self) -> impl Iterator<Item = [usize; 2]> {
        self.parts[0].iter().flat_map(|&row| self.parts[1].iter().map(move |&col| [row, col]))
    }
}

/// The elements that a tile has of one cell.
#[derive(Clone, Copy, Debug)]
pub(super) struct Portion {
    pub cell: Cell,
    pub piece: Piece,
    /// Where the piece starts when all the tile's pieces are packed side by side, and their total, in elements.
    pub start: usize,
    pub total: usize,
}

impl Portion {
    fn new(rows: &Share, cols: &Share) -> Portion {
        let start = cols.before * rows.total + rows.before * cols.indices.len;
        Portion {
            cell: [rows.class, cols.class],
            piece: [rows.indices, cols.indices],
            start,
            total: rows.total * cols.total,
        }
    }

    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.piece[0].len * self.piece[1].len
    }
}

/// The distinct classes of one side of some cells, in order.
pub(super) fn classes(cells: &[Cell], side: usize) -> SmallVec<[usize; 1]> {
    let mut classes: SmallVec<[usize; 1]> = cells.iter().map(|cell| cell[side]).collect();
    classes.sort_unstable();
    classes.dedup();
    classes
}

impl Matrix {
    /// `splits` and `reads`, the parts that this rank works on, are for the stored rows and columns.
    pub fn new(
        operand: Operand,
        layout: &Layout,
        rank: usize,
        splits: [&Split; 2],
        reads: [&[usize]; 2],
        (buffers, base): (Buffers, usize),
        tables: &mut Tables,
    ) -> Matrix {
        let cells = layout.cells(rank);
        // Cells that no other rank needs serve nobody.
        let serving = if buffers.lanes > 0 { &cells[..] } else { &[] };
        let sides =
            [0, 1].map(|side| tables.add(splits[side], &layout.axes[side], reads[side], &classes(serving, side)));
        let parts = |cell: Cell| {
            [0, 1].map(|side| {
                if serving.is_empty() {
                    SmallVec::new()
                } else {
                    tables.parts_meeting(&sides[side], cell[side], splits[side].blocks)
                }
            })
        };
        let held = cells.iter().map(|&cell| Held { cell, parts: parts(cell) }).collect();
        Matrix { operand, tables: sides, held, buffers, base }
    }

    /// The portions of a tile that this rank works on, in the order of their cells.
    pub fn portions<'a>(&self, tables: &'a Tables, slots: [usize; 2]) -> impl Iterator<Item = Portion> + use<'a> {
        let [rows, cols] = [0, 1].map(|side| tables.of_slot(&self.tables[side], slots[side]));
        rows.iter().flat_map(move |row| cols.iter().map(move |col| Portion::new(row, col)))
    }

    /// The shape of a tile that this rank works on.
    pub fn shape(&self, tables: &Tables, slots: [usize; 2]) -> [usize; 2] {
        [0, 1].map(|side| tables.of_slot(&self.tables[side], slots[side]).first().map_or(0, |share| share.total))
    }

    /// What any rank's tile has of one of this rank's cells.
    pub fn portion(&self, tables: &Tables, slots: [usize; 2], cell: Cell) -> Option<Portion> {
        Some(Portion::new(
            tables.get(&self.tables[0], slots[0], cell[0])?,
            tables.get(&self.tables[1], slots[1], cell[1])?,
        ))
    }

    /// The caller's array of a cell, if this rank holds it.
    pub fn local(&self, cell: Cell) -> Option<Place> {
        let cell = self.held.binary_search_by_key(&cell, |held| held.cell).ok()?;
        Some(Place::Caller { operand: self.operand, cell, origin: [0, 0] })
    }

    /// A tile in the caller's memory, if it is a plain submatrix of one of this rank's cells.
    pub fn borrowed(&self, tables: &Tables, slots: [usize; 2]) -> Option<Place> {
        let [[rows], [cols]] = [0, 1].map(|side| tables.of_slot(&self.tables[side], slots[side])) else { return None };
        let Place::Caller { operand, cell, .. } =
            self.local([rows.class, cols.class]).filter(|_| self.buffers.may_borrow)?
        else {
            return None;
        };
        Some(Place::Caller {
            operand,
            cell,
            origin: [tables.run_start(rows.indices)?, tables.run_start(cols.indices)?],
        })
    }

    /// The offset of the tile buffer for the `turn`-th tile.
    pub fn tile(&self, turn: usize) -> usize {
        self.base + turn % self.buffers.tiles * self.buffers.bytes
    }

    /// The offset of the buffer in which the `turn`-th tile is packed.
    pub fn transit(&self, turn: usize) -> usize {
        let Buffers { tiles, transit, bytes, landing, .. } = self.buffers;
        if landing { self.tile(turn) } else { self.base + (tiles + turn % transit) * bytes }
    }

    pub fn lane(&self, lane: usize) -> usize {
        self.base + (self.buffers.tiles + self.buffers.transit + lane) * self.buffers.bytes
    }

    pub fn relay(&self) -> usize {
        self.lane(self.buffers.lanes)
    }
}
