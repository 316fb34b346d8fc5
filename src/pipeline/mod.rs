//! Runs a schedule on real memory.
//!
//! A rank that has failed goes on to the end of its schedule, but computes nothing and sends empty
//! messages. Ranks that receive one fail in turn. So no rank hangs, and none takes bad data for good.

mod staircase;

use num_complex::Complex64;

use crate::backend::{Backend, Gemm, Job, Memory};
use crate::call::Call;
use crate::dims::{Operand, PerOperand};
use crate::error::{Error, Result};
use crate::index::Span;
use crate::layout::Stairs;
use crate::pack::{Mask, Move, Numbering};
use crate::scalar::Op;
use crate::schedule::{Blend, Local, Multiply, Place, Schedule, Step, Storage, Tables};
use crate::stats::{Meter, Phase};
use crate::transport::{Message, Transport};
use crate::view::{Array, Location, View};

/// What a call runs on.
pub(crate) struct Pipeline<'a> {
    pub transport: &'a mut dyn Transport,
    pub backend: &'a mut dyn Backend,
    pub meter: &'a mut Meter,
    pub workspace: *mut u8,
}

struct Run<'a> {
    on: Pipeline<'a>,
    call: &'a Call<'a>,
    schedule: Schedule<'a>,
    rank: usize,
    outcome: Result<()>,
}

/// The [`Local::stride`] of a call whose views may or may not be `sound`.
pub(crate) fn strides<'a>(
    schedule: Schedule,
    call: &'a Call,
    sound: bool,
) -> impl Fn(Operand, usize) -> Option<usize> + use<'a> {
    // Of a triangle's source, the rest must not even be read.
    let (views, whole) =
        (call.views.0 as [&'a View; 3], sound && (call.triangle.is_none() || schedule.plan().is_some()));
    move |x, array| (whole && views[x as usize].location == Location::Host).then(|| views[x as usize].arrays[array].ld)
}

impl<'a> Pipeline<'a> {
    /// `ready` is an error if this rank cannot use its arguments. Longer messages than `message_limit` are split.
    ///
    /// # Safety
    /// The workspace has the schedule's size. Unless `ready` is an error, the views have been checked
    /// and are those that the schedule was made for.
    pub unsafe fn run(
        self,
        schedule: Schedule<'a>,
        call: &'a Call<'a>,
        ready: Result<()>,
        (storage, message_limit): (&mut Storage, usize),
    ) -> Result<()> {
        let (rank, stride) = (self.transport.rank(), strides(schedule, call, ready.is_ok()));
        let mut run = Run { on: self, call, schedule, rank, outcome: ready };
        // SAFETY: the caller's promise.
        schedule.write(Local { rank, message_limit, stride: &stride }, storage, &mut |step, tables| unsafe {
            run.step(step, tables)
        });
        let finished = run.on.backend.finish();
        run.on.meter.enter(None);
        let outcome = std::mem::replace(&mut run.outcome, Ok(()));
        std::mem::forget(run);
        outcome.and(finished)
    }
}

impl<'a> Run<'a> {
    /// # Safety
    /// This is the next step of the schedule that [`Pipeline::run`] was given.
    unsafe fn step(&mut self, step: &Step, tables: &Tables) {
        // SAFETY: a schedule addresses only its workspace and the views' own elements, and waits
        // for a buffer's transfers before it uses the buffer again.
        let outcome = unsafe {
            match *step {
                Step::Send { message, from, skip } => return self.send(message, from, skip),
                Step::Receive { message, offset } => {
                    self.post(&message, false);
                    return self.on.transport.receive(message, self.work(offset, message.bytes));
                }
                Step::Wait(group) => {
                    self.on.meter.enter(Some(Phase::Waiting));
                    let intact = self.on.transport.wait(group);
                    self.on.meter.landed(group);
                    if intact { Ok(()) } else { Err(Error::PeerFailed) }
                }
                _ if self.outcome.is_err() => return,
                Step::Multiply(ref multiply) => self.multiply(multiply),
                Step::Copy { indices: [rows, cols], from, to, blend } => {
                    self.copy([tables.spans(rows), tables.spans(cols)], from, to, blend)
                }
                Step::Scale { target, shape, zero } => {
                    self.scale(target, shape, if zero { Complex64::ZERO } else { self.call.beta })
                }
                Step::Sum { from, to, len } => {
                    let [from, to] = [from, to].map(|offset| (Place::Work { offset, ld: len }, Numbering::Packed));
                    self.copy([&[Span::run(0, 0, len)], &[Span::run(0, 0, 1)]], from, to, Blend::Add)
                }
                Step::ReleaseInputs(step) => {
                    self.on.meter.enter(Some(Phase::Computing));
                    self.on.backend.release_inputs(step, &mut || self.on.transport.poll())
                }
                Step::Collect(step) => {
                    self.on.meter.enter(Some(Phase::Computing));
                    self.on.backend.collect(step, &mut || self.on.transport.poll())
                }
            }
        };
        if outcome.is_err() && self.outcome.is_ok() {
            self.outcome = outcome;
        }
    }

    /// The address of some bytes of the workspace.
    fn work(&self, offset: usize, bytes: usize) -> *mut u8 {
        debug_assert!(
            offset + bytes <= self.schedule.workspace_bytes(),
            "{bytes} bytes at {offset} pass the workspace"
        );
        self.on.workspace.wrapping_add(offset)
    }

    /// `shape` is what will be used of the array, or less.
    fn resolve(&self, place: Place, [rows, cols]: [usize; 2]) -> (Array, Memory) {
        let element = self.call.kind.bytes();
        match place {
            Place::Work { offset, ld } => {
                let ptr = self.work(offset, (cols.saturating_sub(1) * ld + rows) * element);
                (Array { ptr, ld }, Memory::Workspace)
            }
            Place::Caller { operand, array, origin } => {
                let view = self.call.views[operand];
                (view.arrays[array].at(origin, element), Memory::Caller(view.location))
            }
        }
    }

    /// The triangle that may be touched of one of the caller's arrays, if not all may.
    fn stairs(&self, place: Place) -> Option<Stairs<'a>> {
        let (Some(triangle), Place::Caller { operand, array, origin }) = (self.call.triangle, place) else {
            return None;
        };
        let view = self.call.views[operand];
        let triangle = if view.op.transposes() { triangle.mirrored() } else { triangle };
        (operand == Operand::C || self.schedule.plan().is_none())
            .then(|| view.layout.stairs(triangle, view.layout.cells(self.rank)[array], origin))
    }

    fn beta(&self, blend: Blend) -> Complex64 {
        match blend {
            Blend::Replace => Complex64::ZERO,
            Blend::Add => Complex64::ONE,
            Blend::Beta | Blend::Transform => self.call.beta,
        }
    }

    fn post(&mut self, message: &Message, sends: bool) {
        let apart = self.on.transport.nodes().are_apart(self.rank, message.peer);
        self.on.meter.enter(Some(Phase::Waiting));
        self.on.meter.posted(message, sends, apart);
    }

    unsafe fn send(&mut self, mut message: Message, from: Place, skip: usize) {
        let data = match from {
            _ if self.outcome.is_err() => {
                message.bytes = 0;
                self.on.workspace
            }
            Place::Work { offset, .. } => self.work(offset + skip, message.bytes),
            Place::Caller { .. } => self.resolve(from, [0, 0]).0.ptr.wrapping_add(skip),
        };
        self.post(&message, true);
        // SAFETY: see `step`.
        unsafe { self.on.transport.send(message, data) };
    }

    unsafe fn multiply(&mut self, multiply: &Multiply) -> Result<()> {
        self.on.meter.enter(Some(Phase::Computing));
        let (&Multiply { step, tiles, start, size, blend, first, last, overlapped }, call) = (multiply, self.call);
        let tiles =
            PerOperand::new(|x| self.resolve(tiles[x], call.views[x].op.orient(x.dims().map(|dim| size[dim])))).0;
        let (ops, arrays) = (Operand::INPUTS.map(|x| call.views[x].op), tiles.map(|tile| tile.0));
        let gemm = Gemm { kind: call.kind, ops, sizes: size.0, alpha: call.alpha, beta: self.beta(blend), arrays };
        let memory = tiles.map(|tile| tile.1);
        let job = Job { gemm, memory, step, blocks: start.0, first, last, overlapped, diagonal: false };
        // SAFETY: see `step`.
        unsafe {
            match self.schedule.plan().filter(|plan| plan.division.triangular && plan.division.lag == 0) {
                Some(plan) => self.multiply_triangle(plan, &job),
                None => self.on.backend.multiply(&job, &mut || self.on.transport.poll()),
            }
        }
    }

    unsafe fn copy(
        &mut self,
        spans: [&[Span]; 2],
        from: (Place, Numbering),
        to: (Place, Numbering),
        blend: Blend,
    ) -> Result<()> {
        self.on.meter.enter(Some(Phase::Packing));
        let (call, len) = (self.call, |side: usize| spans[side].iter().map(Span::size).sum());
        let shape = if cfg!(debug_assertions) { [len(0), len(1)] } else { [0, 0] };
        let (source, target) = (self.resolve(from.0, shape), self.resolve(to.0, shape));
        let (alpha, op) = if blend == Blend::Transform {
            (call.alpha, call.views[Operand::A].op)
        } else {
            (Complex64::ONE, Op::Plain)
        };
        let stairs = [to.0, from.0].map(|place| self.stairs(place));
        let job = Move {
            transpose: op.transposes(),
            conjugate: op == Op::ConjTranspose && call.kind.is_complex(),
            alpha,
            beta: self.beta(blend),
            mask: stairs[0].as_ref().map(Mask::Target).or(stairs[1].as_ref().map(Mask::Source)),
            ..Move::copy(call.kind, spans, (source.0, from.1), (target.0, to.1))
        };
        // SAFETY: see `step`.
        unsafe { self.on.backend.copy(&job, [source.1, target.1]) }
    }

    unsafe fn scale(&mut self, target: Place, shape: [usize; 2], factor: Complex64) -> Result<()> {
        if factor == Complex64::ONE {
            return Ok(());
        }
        self.on.meter.enter(Some(Phase::Packing));
        let (array, stairs) = (self.resolve(target, shape), self.stairs(target));
        // SAFETY: see `step`.
        unsafe { self.on.backend.scale_within(self.call.kind, array, shape, stairs, factor) }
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
