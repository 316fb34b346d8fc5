//! Turns a step's product into the tasks of a GPU: uploads into its slots, the product there, and a download.
//!
//! A tile that lies on the device already is multiplied where it is. A tile of C stays in its slot for all its terms.

use super::slots::Slots;
use super::task::{Address, Blend, Buffer, Multiply, Queue, Task, Work};
use super::writer::Writer;
use crate::data::dims::Dim::{K, M, N};
use crate::data::dims::Operand::{A, B, C};
use crate::data::dims::{Operand, PerDim, PerOperand};
use crate::data::pack::Numbering;
use crate::planning::plan::{Arena, Place, Plan, Tile, offload};

/// A product as the cores would run it, and its place among the terms of its tile of C.
#[derive(Clone, Copy)]
pub(super) struct Term {
    pub multiply: Multiply,
    pub step: usize,
    /// How the first term meets the tile.
    pub opening: Blend,
    pub first: bool,
    pub last: bool,
}

pub(super) struct Offload<'a> {
    plan: &'a Plan,
    arena: &'a Arena,
    /// The slots of A, and of B. If the two have the same tiles, the first has all.
    inputs: [Slots; 2],
    is_pooled: bool,
    /// The products, and the tiles of C, that have been written.
    products: usize,
    sums: usize,
    /// The finished tile of C, if that is brought back in slabs.
    total: Option<Address>,
}

impl<'a> Offload<'a> {
    pub fn new(plan: &'a Plan, arena: &'a Arena) -> Self {
        let is_pooled = offload::pools_inputs(&plan.division, &plan.nest) && arena.slot_bytes[A] == arena.slot_bytes[B];
        let [a, b, _] = arena.slots.0;
        let inputs = if is_pooled { [a + b, 0] } else { [a, b] }.map(Slots::new);
        Offload { plan, arena, inputs, is_pooled, products: 0, sums: 0, total: None }
    }

    /// A plan for the cores may have blocks that the slots cannot hold. Each part of such a product is brought back.
    pub fn write(&mut self, term: Term, out: &mut Writer) {
        let (whole, block) = (term.multiply, self.arena.block);
        if block.0 == self.plan.block() {
            return self.write_part(term, out);
        }
        let counts = PerDim::new(|dim| whole.size[dim].div_ceil(block[dim]));
        for at in counts.range() {
            let skip = PerDim::new(|dim| at[dim] * block[dim]);
            let origin = |x: Operand| self.plan.problem.dims(x).map(|dim| skip[dim]);
            let multiply = Multiply {
                tiles: PerOperand::new(|x| whole.tiles[x].at(origin(x), out.element)),
                start: PerDim::new(|dim| whole.start[dim] + skip[dim]),
                size: PerDim::new(|dim| block[dim].min(whole.size[dim] - skip[dim])),
                blend: if at[K] == 0 { whole.blend } else { Blend::Add },
                ..whole
            };
            let (first, last) = (at[K] == 0, at[K] + 1 == counts[K]);
            self.write_part(Term { multiply, opening: whole.blend, first, last, ..term }, out);
        }
    }

    fn write_part(&mut self, Term { mut multiply, step, opening, first, last }: Term, out: &mut Writer) {
        let (plan, target, Multiply { start, size, .. }) = (self.plan, multiply.tiles[C], multiply);
        let is_twin = plan.division.has_twins && (start[M], size[M]) == (start[N], size[N]);
        multiply.half = (is_twin && plan.halves_twins()).then_some(plan.half());
        multiply.tiles[A] = self.upload(A, &multiply, step, out);
        multiply.tiles[B] = if is_twin { multiply.tiles[A] } else { self.upload(B, &multiply, step, out) };
        self.products += 1;
        if target.place() == Place::Device && multiply.half.is_none() && (plan.is_for_gpus() || !plan.needs_slot()) {
            return out.push(Task::multiply(multiply));
        }

        // Old C goes to the slot if the sum can then come back without the host's help. Otherwise beta is applied on
        // the way back. Only a plan for GPUs makes sure that no other term is added to the old values meanwhile.
        let is_refilled = opening != Blend::Replace
            && target.place() == Place::Pinned
            && self.arena.site.reads_old
            && plan.is_for_gpus()
            && multiply.half.is_none();
        self.sums += usize::from(first);
        let shape = [size[M], size[N]];
        let mut sum = self.slot(C, self.sums % self.arena.slots[C], shape);
        if first && is_refilled {
            copy(Queue::Products, shape, [target, sum], Blend::Replace, out);
        } else if first && multiply.half.is_some() {
            out.push(Task::new(
                Queue::Products,
                [sum.buffer().write()],
                Work::Scale { target: sum, shape, zero: true },
            ));
            multiply.blend = Blend::Add;
        } else if first {
            multiply.blend = Blend::Replace;
        }
        multiply.tiles[C] = sum;
        out.push(Task::multiply(multiply));
        if last && multiply.half.is_some() && plan.problem.triangle.is_none() {
            let (from, to) = (sum, self.slot(C, (self.sums + 1) % self.arena.slots[C], shape));
            let accesses = [from.buffer().read(), to.buffer().write()];
            out.push(Task::new(Queue::Products, accesses, Work::Mirror { from, to, order: size[M] }));
            sum = to;
        }
        if last && plan.division.slabs(&plan.nest) > 1 {
            self.total = Some(sum);
        } else if last {
            copy(Queue::Tiles(C), shape, [sum, target], if is_refilled { Blend::Replace } else { opening }, out);
        }
    }

    /// Brings back a slab of the finished tile of C, unless that has had no term.
    pub fn write_slab(&self, slab: &Tile, target: Address, out: &mut Writer) {
        if let Some(total) = self.total {
            let ends = [total.at([0, slab[1].start], out.element), target];
            copy(Queue::Tiles(C), slab.clone().map(|side| side.len()), ends, Blend::Replace, out);
        }
    }

    /// Where a product finds its tile of A or B on the device.
    fn upload(&mut self, operand: Operand, multiply: &Multiply, step: usize, out: &mut Writer) -> Address {
        let (from, Multiply { start, size, .. }) = (multiply.tiles[operand], multiply);
        if from.place() == Place::Device {
            return from;
        }
        let (own, pool) = if operand == A { (M, A) } else { (N, if self.is_pooled { A } else { B }) };
        let (tile, next_use) = ([start[own], size[own], start[K]], offload::next_use(&self.plan.nest, operand, step));
        let (index, is_there) = self.inputs[pool as usize].find(tile, self.products, next_use);
        let shape = self.plan.problem.dims(operand).map(|dim| size[dim]);
        let to = self.slot(pool, index, shape);
        if !is_there {
            copy(Queue::Copies(operand), shape, [from, to], Blend::Replace, out);
        }
        to
    }

    fn slot(&self, operand: Operand, index: usize, [rows, cols]: [usize; 2]) -> Address {
        let [number, offset] = self.arena.slot(operand, index);
        let ld = offload::device_ld(self.plan.problem.kind, rows);
        assert!(
            ld * cols * self.plan.problem.kind.bytes() <= self.arena.slot_bytes[operand],
            "a tile exceeds its slot"
        );
        Address::Workspace { place: Place::Device, buffer: Buffer::of_slot(number), offset, ld }
    }
}

/// Copies a tile to or from a slot. The tiles of the caller's C that a rank multiplies do not overlap, so a copy need
/// not be alone there, and one tile goes up while another comes down.
fn copy(queue: Queue, shape: [usize; 2], [from, to]: [Address; 2], blend: Blend, out: &mut Writer) {
    let access = |address: Address, otherwise: fn(Buffer) -> _| match address.buffer() {
        Buffer::OUTPUT => Buffer::OUTPUT.part(),
        buffer => otherwise(buffer),
    };
    let (accesses, indices) = ([access(from, Buffer::read), access(to, Buffer::write)], out.tables().whole(shape));
    let (from, to) = ((from, Numbering::Tile), (to, Numbering::Tile));
    out.push(Task::new(queue, accesses, Work::Copy { indices, from, to, blend }));
}
