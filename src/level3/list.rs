//! Lists the operations of a driver for the engine, which runs them in one window.

use num_complex::Complex64;

use super::driver::Driver;
use super::frame::Frame;
use super::{ONE, ZERO};
use crate::data::call::Call;
use crate::data::dims::PerOperand;
use crate::data::error::Result;
use crate::data::index::mul_div;
use crate::data::layout::Triangle;
use crate::data::routine::Routine;
use crate::data::view::View;
use crate::engine::{Operation, Room, Step};
use crate::system::backend::cpu::{Apply, Cpu};

/// On fewer ranks than this, the large products of a recursion on halves are faster.
const FEWEST_RANKS: usize = 4;

impl Driver<'_> {
    /// Whether there is memory for a list; and if its products are the cores', enough ranks for it to gain.
    pub fn can_list(&self, on_gpus: bool) -> bool {
        (on_gpus || self.ranks() >= FEWEST_RANKS && !self.has_gpus) && self.engine.machine().budget.host >= Room::LEAST
    }

    /// Runs the operations that `body` lists, whose copies have targets of at most `largest` elements on a rank.
    /// Returns what a kernel that failed has given.
    pub fn list(&mut self, largest: usize, body: impl Fn(&mut List)) -> Result<Option<usize>> {
        let (frame, call, machine, mut failure) = (self.frame, self.call, self.engine.machine(), None);
        let (largest, device) = (largest.saturating_mul(frame.kind.bytes()), self.engine.gpu_memory().map(|it| it.1));
        let (room, nodes) = (Room::new(machine, frame.kind, largest, device), machine.nodes.count());
        let most_turns = self.engine.most_turns();
        let list = &mut |emit: &mut dyn FnMut(Operation) -> Result<()>| {
            let mut list = List { frame, nodes, most_turns, weight: 1.0, emit, outcome: Ok(()) };
            body(&mut list);
            list.outcome
        };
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
    emit: &'a mut dyn FnMut(Operation) -> Result<()>,
    /// After an operation has been refused, no more are listed.
    outcome: Result<()>,
}

impl List<'_> {
    /// Runs `body` on the turns of a driver's loop over `count` panels, and then on `None`. A forecast takes a sample,
    /// which stands for all.
    pub fn turns(&mut self, count: usize, mut body: impl FnMut(&mut Self, Option<usize>)) {
        let taken = count.min(self.most_turns);
        self.weight = count as f64 / taken as f64;
        for turn in (0..taken).map(|turn| Some(mul_div(count, 2 * turn + 1, 2 * taken))).chain([None]) {
            if self.outcome.is_err() {
                break;
            }
            body(self, turn);
        }
        self.weight = 1.0;
    }

    fn push(&mut self, step: Step, (a, b, c): (&View, Option<&View>, &View), triangle: Option<Triangle>) {
        if self.outcome.is_ok() && !c.shape().contains(&0) && !a.shape().contains(&0) {
            self.outcome = (self.emit)(Operation {
                step,
                a: a.clone(),
                b: b.cloned(),
                c: c.clone(),
                triangle,
                weight: self.weight,
            });
        }
    }

    /// A sum or an update, with a real `alpha`.
    fn push_upright(&mut self, step: Step, views: [&View; 3], triangle: Option<Triangle>) {
        let (frame, is_sum) = (self.frame, matches!(step, Step::Sum { .. }));
        let routine = if is_sum { Routine::Add } else { Routine::Gemm };
        let call = Call { routine, kind: frame.kind, alpha: ONE, beta: ONE, views: PerOperand(views), triangle };
        frame.upright(&call, |&Call { views: PerOperand([a, b, c]), triangle, .. }| {
            self.push(step, (a, (!is_sum).then_some(b), c), triangle)
        });
    }

    pub fn copy(&mut self, from: &View, to: &View, triangle: Option<Triangle>) {
        self.push_upright(Step::Sum { alpha: ONE, is_dense: false }, [from, from, to], triangle);
    }

    /// Copies into a temporary matrix that is [dense](Frame::dense).
    pub fn broadcast(&mut self, from: &View, to: &View) {
        self.push_upright(Step::Sum { alpha: ONE, is_dense: true }, [from, from, to], None);
    }

    pub fn clear(&mut self, view: &View, triangle: Option<Triangle>) {
        self.push_upright(Step::Sum { alpha: ZERO, is_dense: false }, [view; 3], triangle);
    }

    /// `c := c + alpha a b`, as in [`Step::Update`].
    pub fn update(&mut self, (alpha, is_urgent): (f64, bool), views: [&View; 3], triangle: Option<Triangle>) {
        self.push_upright(Step::Update { alpha: Complex64::from(alpha), is_urgent }, views, triangle);
    }

    /// Applies a triangle of which each rank has a copy to whole columns.
    pub fn apply(&mut self, apply: Apply, (t, triangle): (&View, Triangle), b: &View) {
        self.push(Step::Apply(apply, triangle), (t, None, b), None);
    }

    /// Runs `kernel` on the ranks that hold some of a matrix in host memory.
    pub fn locally(&mut self, view: &View, terms: f64, kernel: impl Fn(&mut Cpu, &View) -> Option<usize> + 'static) {
        self.push(Step::Local { kernel: Box::new(kernel), terms }, (view, None, view), None);
    }
}
