//! What a program is made of: its operations, and the room in which they run.

use num_complex::Complex64;

use crate::data::call::Call;
use crate::data::dims::PerOperand;
use crate::data::error::Result;
use crate::data::layout::Triangle;
use crate::data::routine::Routine;
use crate::data::scalar::Kind;
use crate::data::view::{Location, View};
use crate::planning::plan::{ALIGN, Budget, CORNER, Machine};
use crate::planning::schedule::{PROGRAM_BUFFERS, STREAMS, Window};
use crate::system::backend::cpu::{Apply, Cpu};

/// A kernel for the cores, which gets C. If it gives a number, the program has failed: on this rank, later kernels
/// and products are left out, and the cores' substitutions give zeros, with which other ranks can go on safely.
pub(crate) type Kernel = Box<dyn Fn(&mut Cpu, &View) -> Option<usize>>;

/// What an [`Operation`] does with its views. A sum's and an update's C has no operation.
pub(crate) enum Step {
    /// `c := alpha a`, in any two layouts and places. A *dense* `c` is scratch memory on the host, with no gap between its
    /// columns on any rank, so that messages can go straight from one copy of it to another.
    Sum { alpha: Complex64, is_dense: bool },
    /// `c := c + alpha a b`, where each rank holds the rows of `a` and the columns of `b` that its part of `c` needs.
    /// One that is not urgent runs only while the rank has nothing else to do. With a triangle, `b` is the mirror
    /// image of `a`, and a GPU may spoil the rest of `c`.
    Update { alpha: Complex64, is_urgent: bool },
    /// Applies a triangle of `a`, of which each rank has a copy, to the whole columns that it has of `c`.
    Apply(Apply, Triangle),
    /// It changes `c`, which is `a` too. The busiest rank does so many multiply-adds.
    Local { kernel: Kernel, terms: f64 },
}

/// One entry of a program.
pub(crate) struct Operation {
    pub step: Step,
    pub a: View,
    /// Only an update has one.
    pub b: Option<View>,
    pub c: View,
    /// The part of C that a sum or an update writes, if not all.
    pub triangle: Option<Triangle>,
    /// In a forecast, how many operations it stands for.
    pub weight: f64,
}

impl Operation {
    /// As a call that reads and writes the same views.
    pub fn call(&self, kind: Kind) -> Call<'_> {
        let (routine, alpha, beta) = match self.step {
            Step::Sum { alpha, .. } => (Routine::Add, alpha, Complex64::ZERO),
            Step::Update { alpha, .. } => (Routine::Gemm, alpha, Complex64::ONE),
            Step::Apply(..) | Step::Local { .. } => (Routine::Add, Complex64::ONE, Complex64::ONE),
        };
        let views = PerOperand([&self.a, self.b.as_ref().unwrap_or(&self.a), &self.c]);
        Call { routine, kind, alpha, beta, views, triangle: self.triangle }
    }

    pub fn is_dense(&self) -> bool {
        matches!(self.step, Step::Sum { is_dense: true, .. })
    }

    /// Whether its arithmetic is the GPU's.
    pub fn is_offloaded(&self) -> bool {
        self.c.location == Location::Arena
    }

    /// The multiply-adds of the busiest rank.
    pub fn terms(&self) -> f64 {
        let area = self.c.layout.axes.iter().map(|axis| axis.longest_class() as f64).product::<f64>();
        let product = area * self.a.shape()[1] as f64;
        match self.step {
            Step::Sum { .. } => 0.0,
            Step::Update { .. } if self.triangle.is_none() => product,
            Step::Update { .. } | Step::Apply(..) => 0.5 * product,
            Step::Local { terms, .. } => terms,
        }
    }
}

/// Gives a program's operations to a function, until that refuses one.
pub(crate) type Listing<'a> = &'a mut dyn FnMut(&mut dyn FnMut(Operation) -> Result<()>) -> Result<()>;

/// The machine that the sums of a program are planned for, and the bytes of each buffer and of all.
#[derive(Clone)]
pub(crate) struct Room {
    pub machine: Machine,
    pub(super) stride: usize,
    pub bytes: usize,
}

impl Room {
    /// The least budget for a program.
    pub const LEAST: usize = 1 << 20;

    /// `largest` is the most bytes that a rank holds of the target of any sum. `device` is as in a [`Budget`].
    pub fn new(machine: &Machine, kind: Kind, largest: usize, device: Option<usize>) -> Room {
        let corner = CORNER * kind.bytes();
        let most = (machine.budget.for_workspace() - corner) / PROGRAM_BUFFERS;
        let stride = most.min(largest.max(4096).saturating_add(ALIGN)) / ALIGN * ALIGN;
        let budget = Budget { device, ..machine.budget.with_workspace(stride * PROGRAM_BUFFERS / STREAMS) };
        Room { machine: Machine { budget, ..machine.clone() }, stride, bytes: stride * PROGRAM_BUFFERS + corner }
    }

    /// The most tasks that the window holds.
    pub(super) fn window_tasks(&self) -> usize {
        self.bytes.min(32 << 20) / 16 / Window::TASK_BYTES
    }
}
