//! The panels of a right-looking driver, and their temporary matrices.
//!
//! Such a driver goes down a matrix `x`, some rows at a time. It works on a panel with its columns spread over all ranks,
//! and then gives each rank the parts that it needs to update its own part of `x`.

use std::ops::Range;

use super::columns::{columns_near_owners, columns_on};
use super::driver::{Driver, local_size, padded_size};
use super::frame::Frame;
use super::list::List;
use crate::data::error::Result;
use crate::data::index::overlap;
use crate::data::layout::{Cyclic, Grid, Layout};
use crate::data::scalar::Op;
use crate::data::view::View;

const FEWEST_ROWS: usize = 8;
/// Blocks up to this size deal any matrix evenly enough.
const FINE_BLOCK: usize = 128;

/// The temporary matrices of one panel; or their layouts, each with its operation.
pub(super) struct Stock<T = View> {
    /// The panel, in whole columns; and on every rank that has those columns of `x`.
    pub spread: T,
    pub above: T,
    /// What multiplies it from the left, on every rank that has those rows of `x`.
    pub beside: T,
    /// A diagonal block, on every rank; and room for another, which only one uses.
    pub diagonal: T,
    pub pivot: T,
}

impl Stock {
    /// The room for a diagonal block, as a matrix that only `owner` holds.
    pub fn pivot_on(&self, owner: usize) -> View {
        let (&View { op, rank, .. }, [order, _], array) = (&self.pivot, self.pivot.shape(), self.pivot.arrays.first());
        let (whole, line) = (Cyclic::new(order, order), Grid::new(1, self.pivot.layout.ranks()));
        let layout = Layout::cyclic(whole, whole.source(owner), &line).expect("the owner is one of the ranks");
        View {
            op,
            ..View::single(&layout, rank, array.map_or(std::ptr::null(), |it| it.ptr), array.map_or(1, |it| it.ld))
        }
    }
}

impl<T> Stock<T> {
    fn map<U>(&self, mut change: impl FnMut(&T) -> U) -> Stock<U> {
        let [spread, above, beside, diagonal, pivot] = self.all().map(&mut change);
        Stock { spread, above, beside, diagonal, pivot }
    }

    fn all(&self) -> [&T; 5] {
        [&self.spread, &self.above, &self.beside, &self.diagonal, &self.pivot]
    }
}

/// How a matrix is cut into panels.
pub(super) struct Panels {
    rows: usize,
    layouts: Stock<(Layout, Op)>,
}

/// The layouts for panels of `rows` rows of `x`, which is on a plain grid. `beside` is the operation of that temporary.
fn layouts(frame: Frame, x: &View, rows: usize, beside: Op, ranks: usize) -> Option<Stock<(Layout, Op)>> {
    let (stored_rows, stored_cols, grid) = x.layout.as_cyclic()?;
    let [down, across] = x.op.orient([stored_rows, stored_cols]);
    let copied = Cyclic::new(rows, rows).replicated();
    // The part of a panel that is worked on may shrink, so its columns are dealt in small blocks in any case.
    let dealt = Cyclic::new(across.len, across.len.div_ceil(ranks).min(FINE_BLOCK / 4));
    let near = columns_near_owners(x, rows, ranks)
        .filter(|near| near.axes[usize::from(!x.op.transposes())].grain() <= FINE_BLOCK);
    let spread = near.or_else(|| columns_on(x.op, [Cyclic::new(rows, rows), dealt], &Vec::from_iter(0..ranks)).ok())?;
    let layout = |op: Op, axes: [Cyclic; 2], grid: &Grid| {
        let [rows, cols] = op.orient(axes);
        Some((Layout::cyclic(rows, cols, grid).ok()?, op))
    };
    let turned = (beside.transposes() != x.op.transposes()).then(|| grid.transposed());
    let (line, op) = (Grid::new(1, ranks), if beside.transposes() { frame.mirror } else { Op::Plain });
    let block = (Layout::cyclic(copied, copied, &line).ok()?, op);
    Some(Stock {
        spread: (spread, x.op),
        above: layout(x.op, [copied, across], grid)?,
        beside: layout(beside, [down, copied], turned.as_ref().unwrap_or(grid))?,
        diagonal: block.clone(),
        pivot: block,
    })
}

impl Driver<'_> {
    /// The panels of `x`, if it is dealt evenly over many ranks, has several, and there is room for two.
    pub fn panels_for(&self, x: &View, beside: Op) -> Option<Panels> {
        let (ranks, [order, width]) = (self.ranks(), x.shape());
        if !self.can_list() || !x.layout.is_plain_grid() {
            return None;
        }
        let (rows, cols, grid) = x.layout.as_cyclic()?;
        let is_even = |axis: Cyclic, procs: usize| {
            procs == 1 || axis.first.max(axis.block) <= FINE_BLOCK.max(axis.len / (4 * procs))
        };
        if !is_even(rows, grid.shape[0]) || !is_even(cols, grid.shape[1]) || 2 * grid.shape[0] * grid.shape[1] <= ranks
        {
            return None;
        }
        let choices = self.panel_heights(order, width);
        let mut panels =
            choices.filter_map(|rows| Some(Panels { rows, layouts: layouts(self.frame, x, rows, beside, ranks)? }));
        panels.find(|panels| 2 * panels.layouts.all().map(|it| padded_size(&it.0)).iter().sum::<usize>() <= self.room())
    }

    /// The best height of a panel, and then ever smaller ones for want of room. None if one panel would be all.
    pub fn panel_heights(&self, order: usize, width: usize) -> impl Iterator<Item = usize> + use<> {
        let best = self.engine.machine.panel_rows(self.frame.kind, order, width);
        std::iter::successors(Some(best), |rows| Some(rows / 2))
            .take_while(move |&rows| rows >= FEWEST_ROWS && rows < order)
    }

    /// Runs the operations that `body` lists. Returns what a kernel that failed has given.
    pub fn by_panels(&mut self, panels: &Panels, body: impl FnOnce(&mut List, &Sweep)) -> Result<Option<usize>> {
        self.freeing(|driver| {
            let stocks = [(); 2].map(|()| panels.layouts.map(|(layout, op)| driver.temporary(layout, *op)));
            let largest = panels.layouts.all().map(|it| local_size(&it.0)).into_iter().max().unwrap_or(0);
            driver.list(largest, |list| body(list, &Sweep { rows: panels.rows, stocks }))
        })
    }
}

/// One panel: its rows of `x`, the rows that it updates, and its temporary matrices, which are cut to its height.
pub(super) struct Panel {
    pub rows: Range<usize>,
    pub rest: Range<usize>,
    /// Those of `rest` that the next panel needs.
    pub next: Range<usize>,
    pub stock: Stock,
}

impl Panel {
    /// The others of `rest`.
    pub fn later(&self) -> Range<usize> {
        match &self.next {
            next if next.is_empty() => self.rest.clone(),
            next if next.start == self.rest.start => next.end..self.rest.end,
            next => self.rest.start..next.start,
        }
    }
}

/// The panels of a matrix, with the temporary matrices of two.
pub(super) struct Sweep {
    rows: usize,
    stocks: [Stock; 2],
}

impl Sweep {
    /// Goes through the panels of `order` rows, downwards or upwards. Each is prepared, and then updates its `rest`.
    /// It updates the next panel first, so that that is prepared and sent during the other updates.
    pub fn run(
        &self,
        list: &mut List,
        (order, is_downwards): (usize, bool),
        rest: impl Fn(&Range<usize>) -> Range<usize>,
        mut prepare: impl FnMut(&mut List, &Panel),
        mut update: impl FnMut(&mut List, &Panel, Range<usize>, bool),
    ) {
        let (count, height, frame, stocks) = (order.div_ceil(self.rows), self.rows, list.frame, &self.stocks);
        let rows = |turn: usize| {
            let number = if is_downwards { turn } else { (count - 1).checked_sub(turn).unwrap_or(count) };
            order.min(number * height)..order.min((number + 1) * height)
        };
        let panel = |turn: usize| {
            let (Stock { spread, above, beside, diagonal, pivot }, own) = (&stocks[turn % 2], &(0..rows(turn).len()));
            let [spread, above] = [spread, above].map(|view| frame.sub(view, own, &(0..view.shape()[1])));
            let [diagonal, pivot] = [diagonal, pivot].map(|view| frame.sub(view, own, own));
            let stock = Stock { spread, above, beside: frame.sub(beside, &(0..order), own), diagonal, pivot };
            let (rest, next) = (rest(&rows(turn)), rows(turn + 1));
            Panel {
                rows: rows(turn),
                next: Some(overlap(&rest, &next)).filter(|it| !it.is_empty()).unwrap_or(0..0),
                rest,
                stock,
            }
        };
        let mut last = None;
        for panel in list.turns(count).map(panel) {
            prepare(list, &panel);
            last.inspect(|last: &Panel| update(list, last, last.later(), false));
            update(list, &panel, panel.next.clone(), true);
            last = Some(panel);
        }
        last.inspect(|last| update(list, last, last.later(), false));
    }
}
