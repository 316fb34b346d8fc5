//! The panels of a right-looking driver, and their temporary matrices.
//!
//! Such a driver goes down a matrix `x`, some rows at a time. It works on a panel with its columns spread over all ranks,
//! and then gives each rank the parts that it needs to update its own part of `x`.

use std::collections::BTreeSet;
use std::ops::Range;

use super::columns::{columns_near_owners, columns_on};
use super::driver::Driver;
use super::frame::Frame;
use super::list::List;
use super::scratch::{Scratch, local_size, padded_size};
use crate::data::error::Result;
use crate::data::index::overlap;
use crate::data::layout::{Cyclic, Grid, Layout, Triangle};
use crate::data::scalar::Op;
use crate::data::view::{Location, View};
use crate::planning::plan::{PanelForm, PanelWork};
use crate::system::backend::cpu::Apply;

const FEWEST_ROWS: usize = 8;
/// Blocks up to this size deal any matrix evenly enough.
const FINE_BLOCK: usize = 128;

/// The temporary matrices of one panel. On GPUs, only the diagonal blocks lie in host memory.
pub(super) struct Stock {
    /// The panel, in whole columns; and on every rank that has those columns of `x`.
    pub spread: View,
    pub above: View,
    /// What multiplies it from the left, on every rank that has those rows of `x`.
    pub beside: View,
    /// A diagonal block, on every rank; and room for another.
    pub diagonal: View,
    pub pivot: View,
    /// On many nodes, the way by which it gets there: its columns, dealt to one rank each of some nodes.
    pub dealt: Option<View>,
    /// The GPU's copy of the first.
    uploaded: Option<View>,
    /// The panel has its columns whole already, so `spread` is the panel itself. Only its holders have `diagonal`.
    pub is_in_place: bool,
}

/// A square of which every rank has a copy, as one that only some rows and columns of a grid hold. `None` is all.
fn held_by(square: &View, grid: &Grid, sources: [Option<usize>; 2]) -> View {
    let ([order, _], array) = (square.shape(), square.arrays.first());
    let [rows, cols] = sources.map(|source| Cyclic { source, ..Cyclic::new(order, order) });
    let layout = Layout::cyclic(rows, cols, grid).expect("the sources lie on the grid");
    let view =
        View::single(&layout, square.rank, array.map_or(std::ptr::null(), |it| it.ptr), array.map_or(1, |it| it.ld));
    View { op: square.op, ..view }
}

impl Stock {
    /// The room for a diagonal block, as a matrix that only `owner` holds.
    pub fn pivot_on(&self, owner: usize) -> View {
        held_by(&self.pivot, &Grid::new(1, self.pivot.layout.ranks()), [Some(0), Some(owner)])
    }

    /// Copies between the panel and `spread`, if those are two.
    pub fn shift(&self, list: &mut List, from: &View, to: &View) {
        if !self.is_in_place {
            list.copy(from, to, None);
        }
    }

    /// Gives a triangle to all that use the diagonal block.
    pub fn share(&self, list: &mut List, from: &View, triangle: Option<Triangle>) {
        self.dealt.iter().for_each(|dealt| list.copy(from, dealt, triangle));
        list.copy(self.dealt.as_ref().unwrap_or(from), &self.diagonal, triangle);
    }

    /// Applies a triangle of the diagonal block to some columns of the spread panel.
    pub fn apply(&self, list: &mut List, apply: Apply, triangle: Triangle, columns: &View) {
        self.uploaded.iter().for_each(|uploaded| list.copy(&self.diagonal, uploaded, None));
        list.apply(apply, (self.uploaded.as_ref().unwrap_or(&self.diagonal), triangle), columns);
    }
}

/// How a matrix is cut into panels.
pub(super) struct Panels {
    rows: usize,
    /// Those of `spread`, `above`, `beside` and a diagonal block, each with its operation.
    layouts: [(Layout, Op); 4],
    /// That of the matrix's twin on the GPUs, if they do the work.
    twin: Option<Layout>,
    /// If each panel is a block of the matrix's rows and is worked on in place, the rows that the first one lacks.
    skew: Option<usize>,
}

/// Whether a matrix is dealt evenly over a plain grid of most ranks.
fn is_well_dealt(layout: &Layout, ranks: usize) -> bool {
    let is_even =
        |axis: Cyclic, procs: usize| procs == 1 || axis.first.max(axis.block) <= FINE_BLOCK.max(axis.len / (4 * procs));
    layout.as_cyclic().filter(|_| layout.is_plain_grid()).is_some_and(|(rows, cols, &Grid { shape, .. })| {
        is_even(rows, shape[0]) && is_even(cols, shape[1]) && 2 * shape[0] * shape[1] > ranks
    })
}

/// The layouts for panels of `rows` rows of a matrix on a plain grid. `beside` is the operation of that temporary.
fn layouts(frame: Frame, x: (&Layout, Op), rows: usize, beside: Op, ranks: usize) -> Option<[(Layout, Op); 4]> {
    let (stored_rows, stored_cols, grid) = x.0.as_cyclic()?;
    let [down, across] = x.1.orient([stored_rows, stored_cols]);
    let copied = Cyclic::new(rows, rows).replicated();
    // The part of a panel that is worked on may shrink, so its columns are dealt in small blocks in any case.
    let dealt = Cyclic::new(across.len, across.len.div_ceil(ranks).min(FINE_BLOCK / 4));
    let near = columns_near_owners(x, rows, ranks)
        .filter(|near| near.axes[usize::from(!x.1.transposes())].grain() <= FINE_BLOCK);
    let spread = near.or_else(|| columns_on(x.1, [Cyclic::new(rows, rows), dealt], &Vec::from_iter(0..ranks)).ok())?;
    let layout = |op: Op, axes: [Cyclic; 2], grid: &Grid| {
        let [rows, cols] = op.orient(axes);
        Some((Layout::cyclic(rows, cols, grid).ok()?, op))
    };
    let turned = (beside.transposes() != x.1.transposes()).then(|| grid.transposed());
    let op = if beside.transposes() { frame.mirror } else { Op::Plain };
    Some([
        (spread, x.1),
        layout(x.1, [copied, across], grid)?,
        layout(beside, [down, copied], turned.as_ref().unwrap_or(grid))?,
        layout(op, [copied; 2], &Grid::new(1, ranks))?,
    ])
}

fn elements(layouts: &[(Layout, Op)]) -> usize {
    layouts.iter().fold(0, |sum, it| padded_size(&it.0).saturating_add(sum))
}

impl Driver<'_> {
    /// The panels of `x`, if there is room for two. The cores need a matrix that is well dealt over many
    /// ranks. GPUs need room for a twin of it too.
    pub fn panels_for(&self, x: &View, beside: Op, work: PanelWork) -> Option<Panels> {
        let (ranks, kind, [order, width]) = (self.ranks(), self.frame.kind, x.shape());
        let on_gpus = self.has_gpus && self.engine.offloads(kind, [order, width, order].map(|size| size.div_ceil(2)));
        let layout = match self.can_list(on_gpus).then(|| is_well_dealt(&x.layout, ranks))? {
            true => x.layout.clone(),
            false if on_gpus => {
                Layout::block_cyclic(x.layout.shape(), (FINE_BLOCK, FINE_BLOCK), &Grid::squarest(ranks)).ok()?
            }
            false => return None,
        };
        let choices = self.panel_heights(x.shape(), work, if on_gpus { PanelForm::OnGpus } else { PanelForm::Spread });
        let (rows, layouts) = choices
            .filter_map(|rows| Some((rows, layouts(self.frame, (&layout, x.op), rows, beside, ranks)?)))
            .find(|(_, layouts)| self.has_room_for(layouts, on_gpus))?;
        let on_device = padded_size(&layout).saturating_add(elements(&layouts).saturating_mul(2));
        let has_room = self.engine.gpu_memory().is_none_or(|(_, room)| on_device <= room / kind.bytes());
        has_room.then(|| Panels { rows, layouts, twin: on_gpus.then_some(layout), skew: None })
    }

    /// The same for a driver that can leave a panel where it is. That saves most of its moves, but it must be one of the
    /// matrix's blocks, and only the ranks that hold it solve and send.
    pub fn panels_or_blocks_for(&self, x: &View, beside: Op, work: PanelWork) -> Option<Panels> {
        let (panels, machine) = (self.panels_for(x, beside, work)?, self.engine.machine());
        let in_place = || {
            let (stored_rows, stored_cols, grid) = x.layout.as_cyclic().filter(|_| panels.twin.is_none())?;
            let ([Cyclic { first, block, .. }, _], [lines, holders]) =
                (x.op.orient([stored_rows, stored_cols]), x.op.orient(grid.shape));
            let nodes = |side: usize, len: usize| {
                let place = |at: usize| x.op.orient(if side == 0 { [at, 0] } else { [0, at] });
                BTreeSet::from_iter((0..len).map(|at| machine.nodes.of(grid.rank(place(at))))).len()
            };
            let form = PanelForm::InPlace { holders, senders: nodes(1, holders), readers: nodes(0, lines) };
            let seconds = |rows, form| machine.panel_seconds(self.frame.kind, x.shape(), work, rows, form);
            let pays = lines > 1 && first <= block && seconds(block, form) < seconds(panels.rows, PanelForm::Spread);
            let layouts = pays.then(|| layouts(self.frame, (&x.layout, x.op), block, beside, self.ranks()))??;
            self.has_room_for(&layouts, false).then(|| Panels {
                rows: block,
                layouts,
                twin: None,
                skew: Some(block - first),
            })
        };
        Some(in_place().unwrap_or(panels))
    }

    /// Whether the host has room for its part of two panels.
    fn has_room_for(&self, layouts: &[(Layout, Op); 4], on_gpus: bool) -> bool {
        let blocks = elements(&layouts[3..]);
        (if on_gpus { blocks } else { elements(layouts) }).saturating_add(2 * blocks) <= self.room() / 2
    }

    /// The layout of [`Stock::dealt`], if that pays for a diagonal block of this order.
    fn dealt_block(&self, order: usize) -> Option<Layout> {
        let machine = self.engine.machine();
        let (count, nodes) = (machine.dealers(self.frame.kind, order)?, &machine.nodes);
        let ranks = Vec::from_iter((0..count).map(|dealer| nodes.first(dealer * nodes.count() / count)));
        columns_on(Op::Plain, [order, order.div_ceil(count)].map(|block| Cyclic::new(order, block)), &ranks).ok()
    }

    /// The best height of a panel, and then ever smaller ones for want of room. The cores gain nothing from one panel.
    pub fn panel_heights(
        &self,
        shape @ [order, _]: [usize; 2],
        work: PanelWork,
        form: PanelForm,
    ) -> impl Iterator<Item = usize> + use<> {
        let best = self.engine.machine().panel_rows(self.frame.kind, shape, work, form).min(order);
        std::iter::successors(Some(best), |rows| Some(rows / 2).filter(|&rows| rows >= FEWEST_ROWS))
            .take_while(move |&rows| rows < order || matches!(form, PanelForm::OnGpus))
    }

    /// Runs the operations that `body` lists for a matrix, of which only a triangle may be stored. Returns what a
    /// kernel that failed has given.
    pub fn by_panels(
        &mut self,
        Panels { rows, layouts, twin, skew }: &Panels,
        (home, triangle): (&View, Option<Triangle>),
        body: impl Fn(&mut List, &Sweep),
    ) -> Result<Option<usize>> {
        self.freeing(|driver| {
            let on_gpu = |memory| Scratch::new(driver.engine, driver.frame.kind, Location::Arena, memory);
            let (mut device, block) = (driver.engine.gpu_memory().map(on_gpu), &layouts[3]);
            let x =
                twin.as_ref().zip(device.as_mut()).map_or(home.clone(), |(twin, device)| device.take(twin, home.op));
            let dealt = skew.is_none().then(|| driver.dealt_block(*rows)).flatten();
            let stocks = [(); 2].map(|()| {
                let scratch = device.as_mut().unwrap_or(&mut driver.scratch);
                let [spread, above, beside] = [0, 1, 2].map(|it| scratch.take(&layouts[it].0, layouts[it].1));
                let [diagonal, pivot] = [(); 2].map(|()| driver.scratch.take(&block.0, block.1));
                let uploaded = device.as_mut().map(|device| device.take(&block.0, block.1));
                let dealt = dealt.as_ref().map(|layout| driver.scratch.take(layout, block.1));
                Stock { spread, above, beside, diagonal, pivot, dealt, uploaded, is_in_place: skew.is_some() }
            });
            let sweep = Sweep { x, home, triangle, rows: *rows, skew: skew.unwrap_or(0), stocks };
            driver.list(layouts.iter().map(|it| local_size(&it.0)).max().unwrap_or(0), |list| {
                twin.iter().for_each(|_| list.copy(home, &sweep.x, triangle));
                body(list, &sweep)
            })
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
pub(super) struct Sweep<'a> {
    /// The matrix that is worked on, and the one that gets the result. On GPUs the first is a twin of the second.
    pub x: View,
    pub home: &'a View,
    triangle: Option<Triangle>,
    rows: usize,
    skew: usize,
    pub stocks: [Stock; 2],
}

impl Sweep<'_> {
    /// Ends a driver that has left its result in `x`.
    pub fn bring_home(&self, list: &mut List) {
        if self.x.location == Location::Arena {
            list.copy(&self.x, self.home, self.triangle);
        }
    }

    /// The temporary matrices of a turn, cut to the height of these rows.
    fn stock(&self, frame: Frame, turn: usize, rows: &Range<usize>) -> Stock {
        let (stock, own, [order, width]) = (&self.stocks[turn % 2], &(0..rows.len()), self.x.shape());
        let (square, strip) = (|view| frame.sub(view, own, own), |view, rows| frame.sub(view, rows, &(0..width)));
        let spread = if stock.is_in_place { strip(&self.x, rows) } else { strip(&stock.spread, own) };
        let mut diagonal = square(&stock.diagonal);
        if let Some((stored_rows, stored_cols, grid)) = spread.layout.as_cyclic().filter(|_| stock.is_in_place) {
            let [line, _] = spread.op.orient([stored_rows.source, stored_cols.source]);
            let sources = spread.op.orient([line, None]);
            diagonal = held_by(&diagonal, grid, sources);
        }
        Stock {
            spread,
            above: strip(&stock.above, own),
            beside: frame.sub(&stock.beside, &(0..order), own),
            diagonal,
            pivot: square(&stock.pivot),
            dealt: stock.dealt.as_ref().map(square),
            uploaded: stock.uploaded.as_ref().map(square),
            is_in_place: stock.is_in_place,
        }
    }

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
        let (count, frame) = ((order + self.skew).div_ceil(self.rows), list.frame);
        let edge = |number: usize| order.min((number * self.rows).saturating_sub(self.skew));
        let rows = |turn: usize| {
            let number = if is_downwards { turn } else { (count - 1).checked_sub(turn).unwrap_or(count) };
            edge(number)..edge(number + 1)
        };
        let panel = |turn: usize| {
            let stock = self.stock(frame, turn, &rows(turn));
            let (rest, next) = (rest(&rows(turn)), rows(turn + 1));
            Panel {
                rows: rows(turn),
                next: Some(overlap(&rest, &next)).filter(|it| !it.is_empty()).unwrap_or(0..0),
                rest,
                stock,
            }
        };
        let mut last = None;
        list.turns(count, |list, turn| {
            let panel = turn.map(panel);
            panel.iter().for_each(|panel| prepare(list, panel));
            last.iter().for_each(|last: &Panel| update(list, last, last.later(), false));
            panel.iter().for_each(|panel| update(list, panel, panel.next.clone(), true));
            last = panel;
        });
    }
}
