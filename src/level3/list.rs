//! Lists the operations of a driver for the engine, which runs them in one window.

use num_complex::Complex64;

use super::driver::Driver;
use super::frame::Frame;
use super::{ONE, ZERO};
use crate::data::dims::PerOperand;
use crate::data::error::Result;
use crate::data::index::mul_div;
use crate::data::layout::Triangle;
use crate::data::view::View;
use crate::engine::{Operation, Room, Step};
use crate::system::backend::cpu::{Apply, Cpu};

/// On fewer ranks than this, the large products of a recursion on halves are faster.
const FEWEST_RANKS: usize = 4;
/// A dry run counts about this many panels, over all ranks.
const REHEARSED: usize = 4096;

impl Driver<'_> {
    /// Whether there are enough ranks for a list to gain, and enough memory. Its products run on the cores.
    pub fn can_list(&self) -> bool {
        self.ranks() >= FEWEST_RANKS && !self.has_gpus && self.engine.machine.budget.host >= Room::LEAST
    }

    /// Runs the operations that `body` lists, whose copies have targets of at most `largest` elements on a rank.
    /// Returns what a kernel that failed has given.
    pub fn list(&mut self, largest: usize, body: impl FnOnce(&mut List)) -> Result<Option<usize>> {
        let (frame, call, machine, mut failure) = (self.frame, self.call, &self.engine.machine, None);
        let (room, nodes) = (Room::new(machine, frame.kind, largest * frame.kind.bytes()), machine.nodes.count());
        let most_turns = if self.engine.is_rehearsing() { (REHEARSED / machine.ranks()).max(3) } else { usize::MAX };
        let list = |emit: &mut dyn FnMut(Operation)| body(&mut List { frame, nodes, most_turns, weight: 1.0, emit });
        self.step(|engine, ready| engine.program((&room, call), ready, list).map(|found| failure = found))?;
        Ok(failure)
    }
}

/// Takes the operations of a driver, on views that may be flipped.
pub(super) struct List<'a> {
    pub frame: Frame,
    pub nodes: usize,
    most_turns: usize,
    weight: f64,
    emit: &'a mut dyn FnMut(Operation),
}

impl List<'_> {
    /// The turns of a driver's loop over `count` panels. A long dry run takes a sample, which stands for all.
    pub fn turns(&mut self, count: usize) -> impl Iterator<Item = usize> + use<> {
        let taken = count.min(self.most_turns);
        self.weight = count as f64 / taken as f64;
        (0..taken).map(move |turn| mul_div(count, 2 * turn + 1, 2 * taken))
    }

    fn push(&mut self, step: Step, [a, b, c]: [&View; 3], triangle: Option<Triangle>) {
        if !c.shape().contains(&0) {
            (self.emit)(Operation {
                step,
                views: PerOperand([a.clone(), b.clone(), c.clone()]),
                triangle,
                weight: self.weight,
            });
        }
    }

    fn sum(&mut self, alpha: Complex64, from: &View, to: &View, triangle: Option<Triangle>) {
        if to.op.transposes() {
            return self.sum(alpha, &self.frame.flip(from), &self.frame.flip(to), triangle.map(Triangle::mirrored));
        }
        self.push(Step::Sum { alpha, beta: ZERO }, [from, from, to], triangle);
    }

    pub fn copy(&mut self, from: &View, to: &View, triangle: Option<Triangle>) {
        self.sum(ONE, from, to, triangle);
    }

    pub fn clear(&mut self, view: &View, triangle: Option<Triangle>) {
        self.sum(ZERO, view, view, triangle);
    }

    /// `c := c + alpha a b`, where each rank holds what its part of `c` needs.
    pub fn update(&mut self, (alpha, is_urgent): (f64, bool), [a, b, c]: [&View; 3], triangle: Option<Triangle>) {
        if c.op.transposes() {
            let [a, b, c] = [b, a, c].map(|view| self.frame.flip(view));
            return self.update((alpha, is_urgent), [&a, &b, &c], triangle.map(Triangle::mirrored));
        }
        if a.shape()[1] > 0 {
            self.push(Step::Update { alpha: alpha.into(), is_urgent }, [a, b, c], triangle);
        }
    }

    /// Applies a triangle of which each rank has a copy to whole columns.
    pub fn apply(&mut self, apply: Apply, (t, triangle): (&View, Triangle), b: &View) {
        let (frame, [rows, cols]) = (self.frame, b.op.orient(b.layout.axes.each_ref()));
        let terms = 0.5 * (rows.len() as f64).powi(2) * cols.longest_class() as f64;
        self.locally([t, b], terms, move |cpu, [t, b]| {
            // SAFETY: a kernel runs only if the views are sound, and these do not overlap.
            frame.blocks(b).for_each(|block| unsafe { cpu.apply(apply, (frame.block(t), triangle), block) });
            None
        });
    }

    /// Runs `kernel` on the ranks that hold some of `target`. It may read `source` too, and gets both.
    pub fn locally(
        &mut self,
        [source, target]: [&View; 2],
        terms: f64,
        kernel: impl Fn(&mut Cpu, [&View; 2]) -> Option<usize> + 'static,
    ) {
        let views = [source.clone(), target.clone()];
        self.push(
            Step::Local { kernel: Box::new(move |cpu| kernel(cpu, views.each_ref())), terms },
            [source, source, target],
            None,
        );
    }
}
