//! A triangle and many right-hand sides: each rank takes whole columns, and the triangle streams past them by panels.
//!
//! No rank's work waits for another's. It looks left, so rows are spread just before they are needed, and are sent
//! back as soon as they are done.

use super::driver::Driver;
use super::list::List;
use super::scratch::{local_size, padded_size};
use super::sweeps::dependents;
use super::triangular::{Factor, is_worth_sending};
use crate::data::error::Result;
use crate::data::layout::{Cyclic, Grid, Layout, Uplo};
use crate::data::view::View;
use crate::planning::plan::{PanelForm, PanelWork};
use crate::system::backend::cpu::Apply;

/// With fewer columns than this for each, a rank would spend more time on copying the triangle than on using it.
const FEWEST_COLUMNS: usize = 64;
/// Streaming has no chain of messages, and so is worth this much more traffic between nodes.
const WORTH: f64 = 1.3;

/// The panels that are under way at once.
const STOCKS: usize = 3;
const WORK: PanelWork = PanelWork { operations: [6; 2], is_triangle: false, factorises: false };

pub(super) struct Streaming {
    /// The layout in which the right-hand sides are worked on. It may be their own.
    pub columns: Layout,
    /// Some rows of the triangle, on every rank.
    panel: Layout,
}

impl Driver<'_> {
    /// How `t` streams past `b`, if that costs no more than keeping `b` on a grid, and there is room.
    pub fn streaming_for(&self, t: &Factor, b: &View) -> Result<Option<Streaming>> {
        let ([order, width], ranks, nodes) = (b.shape(), self.ranks(), self.engine.machine().nodes.count() as f64);
        // A node gets the whole triangle, and its columns. On a square grid of nodes it would get its share of both.
        let [triangle, sides] = [0.5 * order as f64, width as f64];
        let is_lean = triangle * (nodes - 1.0) / nodes + sides / nodes <= WORTH * (triangle + sides) / nodes.sqrt();
        // A long and thin grid would bring each rank as much.
        let [rows, cols] = b.op.orient(b.layout.axes.each_ref());
        let on_grid = triangle / rows.classes() as f64 + sides / cols.classes() as f64;
        let pays = width >= FEWEST_COLUMNS * ranks || triangle <= on_grid && width >= ranks && is_worth_sending(b);
        if !self.can_list(false) || !pays || !is_lean {
            return Ok(None);
        }
        let stays = rows.classes() == 1 && b.layout.is_plain_grid() && 4 * cols.longest_class() * ranks <= 5 * width;
        let columns = if stays { b.layout.clone() } else { self.whole_columns(b)? };
        let (room, share) =
            (self.room().saturating_sub(if stays { 0 } else { padded_size(&columns) }), local_size(&columns) / order);
        let panel = |rows: usize| {
            let [rows, cols] = t.view.op.orient([rows, order]).map(|len| Cyclic::new(len, len).replicated());
            Layout::cyclic(rows, cols, &Grid::new(1, ranks))
        };
        for rows in self.panel_heights([order, width], WORK, PanelForm::Streaming) {
            let panel = panel(rows)?;
            if STOCKS * (padded_size(&panel) + (rows + 16) * (share + rows + 32)) <= room {
                return Ok(Some(Streaming { columns, panel }));
            }
        }
        Ok(None)
    }

    /// `b := t b` or `b := t⁻¹ b`.
    pub fn stream(
        &mut self,
        Streaming { columns, panel }: &Streaming,
        apply: Apply,
        t: &Factor,
        b: &View,
    ) -> Result<()> {
        let (frame, [order, width], uplo) = (self.frame, b.shape(), t.triangle.uplo);
        let ([height, _], stays, all) = (t.view.op.orient(panel.shape().into()), *columns == b.layout, &(0..width));
        // In place, a product must go towards the rows that it still needs as they were.
        let is_downwards = (uplo == Uplo::Lower) != (apply == Apply::Multiply && stays);
        let (count, [top, left]) = (order.div_ceil(height), b.op.orient([0..height, 0..width]));
        let rows = |turn: usize| {
            let start = height * if is_downwards { turn } else { count - 1 - turn };
            start..order.min(start + height)
        };
        let (earlier, short) = (dependents(uplo.mirrored(), order), columns.sub(top, left)?);
        let square = panel.sub(0..height, 0..height)?;
        self.freeing(|driver| {
            let x = if stays { b.clone() } else { driver.scratch.take(columns, b.op) };
            let layouts = [(panel, t.view.op), (&square, t.view.op), (&short, b.op)];
            let stocks = [(); STOCKS].map(|()| layouts.map(|(layout, op)| driver.scratch.take(layout, op)));
            // T10, T11, and room for a result.
            let stock = |turn: usize| {
                let ([t10, t11, x1], rows) = (&stocks[turn % STOCKS], &rows(turn));
                let (own, terms) = (&(0..rows.len()), earlier(rows).len());
                [frame.dense(t10, [own.len(), terms]), frame.sub(t11, own, own), frame.sub(x1, own, all)]
            };
            let fetch = |list: &mut List, turn: usize| {
                let ([t10, t11, _], rows) = (stock(turn), &rows(turn));
                list.copy(&frame.sub(&t.view, rows, rows), &t11, Some(t.triangle));
                list.broadcast(&frame.sub(&t.view, rows, &earlier(rows)), &t10);
                (!stays).then(|| list.copy(&frame.sub(b, rows, all), &frame.sub(&x, rows, all), None));
            };
            let work = |list: &mut List, turn: usize| {
                let ([t10, t11, result], rows) = (stock(turn), &rows(turn));
                let t11 = (&t11, t.triangle);
                let (x0, mut x1) = (frame.sub(&x, &earlier(rows), all), frame.sub(&x, rows, all));
                if apply == Apply::Solve {
                    // X1 := T11⁻¹ (B1 − T10 X0)
                    list.update((-1.0, true), [&t10, &x0, &x1], None);
                    list.apply(apply, t11, &x1);
                } else {
                    // X1 := T11 B1 + T10 B0
                    if !stays {
                        let old = std::mem::replace(&mut x1, result);
                        list.copy(&old, &x1, None);
                    }
                    list.apply(apply, t11, &x1);
                    list.update((1.0, true), [&t10, &x0, &x1], None);
                }
                (!stays).then(|| list.copy(&x1, &frame.sub(b, rows, all), None));
            };
            driver.list(local_size(panel).max(local_size(&short)), |list| {
                let mut last = None;
                list.turns(count, |list, turn| {
                    turn.inspect(|&turn| fetch(list, turn));
                    std::mem::replace(&mut last, turn).inspect(|&last| work(list, last));
                })
            })
        })
        .map(drop)
    }
}
