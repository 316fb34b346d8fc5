//! Runs a schedule on real memory.
//!
//! A rank that has failed goes on to the end of its schedule, but computes nothing and sends empty
//! messages. Ranks that receive one fail in turn. So no rank hangs, and none takes bad data for good.

mod messages;

use messages::Unpacked;
use num_complex::Complex64;

use crate::backend::{Backend, Gemm, Job, Memory};
use crate::error::{Error, Result};
use crate::index::Span;
use crate::pack::{Move, Numbering};
use crate::plan::Operand;
use crate::scalar::{Kind, Op};
use crate::schedule::{Blend, Multiply, Place, Schedule, Step, Tables};
use crate::stats::{Meter, Phase};
use crate::transport::Transport;
use crate::view::{Array, View};

/// The arguments of a product or, with B the same as A, of a redistribution.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Call<'a> {
    pub kind: Kind,
    pub alpha: Complex64,
    pub beta: Complex64,
    /// A, B and C.
    pub views: [&'a View; 3],
}

/// What a call runs on.
pub(crate) struct Pipeline<'a> {
    pub transport: &'a mut dyn Transport,
    pub backend: &'a mut dyn Backend,
    pub meter: &'a mut Meter,
    pub workspace: *mut u8,
    /// Longer messages are split.
    pub message_limit: usize,
}

struct Run<'a> {
    on: Pipeline<'a>,
    call: &'a Call<'a>,
    tables: &'a Tables,
    outcome: Result<()>,
    /// The piece that `SendOffered` steps send from.
    offered: *mut u8,
    unpacked: Option<Unpacked>,
    single_step: bool,
}

impl<'a> Pipeline<'a> {
    /// `ready` is an error if this rank cannot use its arguments.
    ///
    /// # Safety
    /// The workspace has the schedule's size. Unless `ready` is an error, the views have been checked
    /// and are those that the schedule was made for.
    pub unsafe fn run(self, schedule: &'a Schedule, call: &'a Call<'a>, ready: Result<()>) -> Result<()> {
        let single_step = schedule.plan().is_some_and(|plan| plan.steps() == 1);
        let mut run = Run {
            offered: self.workspace,
            unpacked: None,
            single_step,
            on: self,
            call,
            tables: schedule.tables(),
            outcome: ready,
        };
        // SAFETY: the caller's promise.
        schedule.for_each_step(|step| unsafe { run.step(step) });
        let finished = run.on.backend.finish();
        run.on.meter.enter(None);
        let outcome = std::mem::replace(&mut run.outcome, Ok(()));
        std::mem::forget(run);
        outcome.and(finished)
    }
}

impl Run<'_> {
    /// # Safety
    /// This is the next step of the schedule that [`Pipeline::run`] was given.
    unsafe fn step(&mut self, step: &Step) {
        // SAFETY: a schedule addresses only its workspace and the views' own elements, and waits
        // for a buffer's transfers before it uses the buffer again.
        unsafe {
            match *step {
                Step::Send(message) => self.send(message, false),
                Step::SendOffered(message) => self.send(message, true),
                Step::Receive(message) => self.receive(message),
                Step::Wait(group) => {
                    self.on.meter.enter(Some(Phase::Waiting));
                    if !self.on.transport.wait(group) && self.outcome.is_ok() {
                        self.outcome = Err(Error::PeerFailed);
                    }
                    self.on.meter.landed(group);
                }
                _ if self.outcome.is_err() => {}
                Step::Multiply(ref multiply) => self.outcome = self.multiply(multiply),
                Step::Copy { piece, from, to, blend } => {
                    self.outcome = self.copy(piece.map(|indices| self.tables.spans(indices)), from, to, blend)
                }
                Step::Offer { piece, from, offset } => self.outcome = self.offer(piece, from, offset),
                Step::Scale { target, shape, zero } => {
                    self.outcome = self.scale(target, shape, if zero { Complex64::ZERO } else { self.call.beta })
                }
                Step::Sum { from, to, len } => {
                    let [from, to] = [from, to].map(|offset| (Place::Work { offset, ld: len }, Numbering::Packed));
                    self.outcome = self.copy([&[Span::run(0, 0, len)], &[Span::run(0, 0, 1)]], from, to, Blend::Add);
                }
                Step::ReleaseInputs(step) => {
                    self.on.meter.enter(Some(Phase::Computing));
                    self.outcome = self.on.backend.release_inputs(step, &mut || self.on.transport.poll());
                }
                Step::Collect(step) => {
                    self.on.meter.enter(Some(Phase::Computing));
                    self.outcome = self.on.backend.collect(step, &mut || self.on.transport.poll());
                }
            }
        }
    }

    fn resolve(&self, place: Place) -> (Array, Memory) {
        match place {
            Place::Work { offset, ld } => {
                (Array { ptr: self.on.workspace.wrapping_add(offset), ld }, Memory::Workspace)
            }
            Place::Caller { operand, cell, origin } => {
                let view = self.call.views[operand];
                (view.arrays[cell].at(origin, self.call.kind.bytes()), Memory::Caller(view.location))
            }
        }
    }

    fn beta(&self, blend: Blend) -> Complex64 {
        match blend {
            Blend::Replace => Complex64::ZERO,
            Blend::Add => Complex64::ONE,
            Blend::Beta | Blend::Transform => self.call.beta,
        }
    }

    unsafe fn multiply(&mut self, multiply: &Multiply) -> Result<()> {
        self.on.meter.enter(Some(Phase::Computing));
        let &Multiply { step, tiles, slots, sizes, blend, first, last, overlapped } = multiply;
        let (tiles, Call { kind, alpha, views, .. }) = (tiles.map(|place| self.resolve(place)), *self.call);
        let gemm = Gemm {
            kind,
            ops: [views[0].op, views[1].op],
            sizes,
            alpha,
            beta: self.beta(blend),
            arrays: tiles.map(|tile| tile.0),
        };
        let job = Job { gemm, memory: tiles.map(|tile| tile.1), step, blocks: slots, first, last, overlapped };
        // SAFETY: see `step`.
        unsafe { self.on.backend.multiply(&job, &mut || self.on.transport.poll()) }
    }

    unsafe fn copy(
        &mut self,
        spans: [&[Span]; 2],
        from: (Place, Numbering),
        to: (Place, Numbering),
        blend: Blend,
    ) -> Result<()> {
        self.on.meter.enter(Some(Phase::Packing));
        let (source, target, kind) = (self.resolve(from.0), self.resolve(to.0), self.call.kind);
        let (alpha, op) = if blend == Blend::Transform {
            (self.call.alpha, self.call.views[Operand::A].op)
        } else {
            (Complex64::ONE, Op::Plain)
        };
        let (transpose, conjugate) = (op.transposes(), op == Op::ConjTranspose && kind.is_complex());
        let job = Move {
            kind,
            spans,
            from: (source.0, from.1),
            to: (target.0, to.1),
            transpose,
            conjugate,
            alpha,
            beta: self.beta(blend),
        };
        // SAFETY: see `step`.
        unsafe { self.on.backend.copy(&job, [source.1, target.1]) }
    }

    unsafe fn scale(&mut self, target: Place, shape: [usize; 2], factor: Complex64) -> Result<()> {
        if factor == Complex64::ONE {
            return Ok(());
        }
        self.on.meter.enter(Some(Phase::Packing));
        let (array, memory) = self.resolve(target);
        // SAFETY: see `step`.
        unsafe { self.on.backend.scale(self.call.kind, array, memory, shape, factor) }
    }
}

impl Drop for Run<'_> {
    /// Only a panic gets here. Open transfers still point into memory that is about to be freed, and the
    /// peers may never complete them. Neither leaving nor waiting is safe, so the process ends.
    fn drop(&mut self) {
        if self.on.transport.ranks() > 1 {
            std::process::abort();
        }
    }
}
