//! How one rank uses its GPU's memory in one call. Unlike a plan, this depends on where the rank's operands lie, and
//! other ranks need not know it: their messages are the same in any case.
//!
//! An operand that lies on the device has its share of the workspace in the arena, so that its elements stay there.
//! Behind those come the *slots*, in which tiles from host memory are multiplied.

use super::buffers::Buffers;
use super::nest::SMALLEST;
use super::{Plan, Transfer, offload};
use crate::data::dims::{Operand, PerDim, PerOperand};
use crate::data::layout::Uplo;

/// The kind of memory that an array lies in, from the furthest from a GPU to the nearest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Place {
    /// Host memory that a GPU cannot reach. What goes between it and a GPU is staged.
    #[default]
    Pageable,
    /// Host memory that a GPU copies from and to by itself.
    Pinned,
    Device,
}

/// What a rank finds when a call begins.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Site {
    pub operands: PerOperand<Place>,
    pub workspace: Place,
    /// Every rank's MPI takes device memory.
    pub mpi_takes_device: bool,
    /// Beta is not zero.
    pub reads_old: bool,
}

/// Which of an operand's buffers lie in the arena, and at which offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Home {
    #[default]
    Host,
    /// Those that GEMM uses. Messages go through the host's workspace.
    Tiles(usize),
    /// All, in the order that they have in the workspace, where they would begin at the second offset.
    All { start: usize, in_workspace: usize },
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Arena {
    pub site: Site,
    /// The largest product that the slots hold. A plan for the cores may have larger ones, which are then cut.
    pub block: PerDim<usize>,
    pub slot_bytes: PerOperand<usize>,
    pub slots: PerOperand<usize>,
    pub homes: PerOperand<Home>,
    pub bytes: usize,
}

#[cfg_attr(not(any(feature = "cuda", test)), allow(dead_code, reason = "only a GPU has an arena of its own"))]
impl Arena {
    /// The arena of a call that multiplies nothing and sends nothing.
    pub fn empty(site: Site) -> Arena {
        Arena { site, ..Arena::default() }
    }

    /// The buffers of a sum lie on the device if nothing in it needs the host.
    pub fn for_sum(transfer: &Transfer, site: Site, budget: usize) -> Arena {
        let is_resident = [Operand::A, Operand::C].iter().all(|&x| site.operands[x] == Place::Device);
        let mut arena = Arena::empty(site);
        if let Some(tiling) = transfer.tiling.as_ref().filter(|_| is_resident && site.mpi_takes_device) {
            arena.house(Operand::A, &[tiling.buffers]);
        }
        if arena.bytes <= budget { arena } else { Arena::empty(site) }
    }

    /// The best arena that fits `budget`, or else the smallest.
    pub fn for_product(plan: &Plan, site: Site, budget: usize) -> Arena {
        let mut block = PerDim(plan.block());
        let mut arena = Arena::with(plan, site, block, true, budget);
        if arena.bytes > budget {
            arena = Arena::with(plan, site, block, false, budget);
        }
        while let Some(longest) = block.0.into_iter().max().filter(|&longest| longest > SMALLEST)
            && arena.bytes > budget
            && !plan.is_for_gpus()
        {
            block = PerDim(block.0.map(|size| size.min(longest.next_power_of_two() / 2)));
            arena = Arena::with(plan, site, block, false, budget);
        }
        arena
    }

    fn with(plan: &Plan, site: Site, block: PerDim<usize>, has_homes: bool, budget: usize) -> Arena {
        let (is_folded, is_cut) = (plan.division.is_folded(&plan.nest), block.0 != plan.block());
        let is_housed = |x: Operand| site.operands[x] == Place::Device && has_homes && plan.buffers[x].bytes > 0;
        let mut arena =
            Arena { block, slot_bytes: offload::slot_bytes(plan.problem.kind, block), ..Arena::empty(site) };
        Operand::ALL.into_iter().filter(|&x| is_housed(x)).for_each(|x| arena.house(x, &plan.buffers.0));
        for x in Operand::ALL {
            let from = if x == Operand::B && is_folded { Operand::A } else { x };
            let stays = site.operands[from] == Place::Device && (is_housed(from) || plan.buffers[from].bytes == 0);
            if stays && !(x == Operand::C && plan.needs_slot()) || x == Operand::B && is_folded && !is_cut {
                arena.slot_bytes[x] = 0;
            }
        }
        arena.slots = match is_cut {
            true => offload::PIPELINE_SLOTS,
            false => offload::slots(arena.slot_bytes, &plan.nest, budget.saturating_sub(arena.bytes)),
        };
        if plan.halves_twins() {
            arena.slots[Operand::C] = offload::PIPELINE_SLOTS[Operand::C];
        }
        arena.bytes = arena.bytes.saturating_add(offload::arena_bytes(arena.slot_bytes, arena.slots));
        arena
    }

    fn house(&mut self, operand: Operand, all: &[Buffers]) {
        let (buffers, in_workspace) =
            (&all[operand as usize], all[..operand as usize].iter().map(Buffers::total).sum());
        let (home, count) = match self.site.mpi_takes_device {
            true => (Home::All { start: self.bytes, in_workspace }, buffers.count()),
            false => (Home::Tiles(self.bytes), buffers.tiles),
        };
        let end = self.bytes.saturating_add(count.saturating_mul(buffers.bytes));
        (self.homes[operand], self.bytes) = (home, end.checked_next_multiple_of(256).unwrap_or(usize::MAX));
    }

    /// The number of one of an operand's slots among all, and its offset.
    pub fn slot(&self, operand: Operand, index: usize) -> [usize; 2] {
        let (earlier, slots) = (&Operand::ALL[..operand as usize], self.slots);
        let first = self.bytes - offload::arena_bytes(self.slot_bytes, slots);
        let skipped = earlier.iter().map(|&x| self.slot_bytes[x] * slots[x]).sum::<usize>();
        [earlier.iter().map(|&x| slots[x]).sum::<usize>() + index, first + skipped + index * self.slot_bytes[operand]]
    }
}

impl Plan {
    /// The triangle that is computed of a tile of which only one is.
    pub(crate) fn half(&self) -> Uplo {
        self.problem.triangle.map_or(Uplo::Lower, |triangle| triangle.uplo)
    }

    /// Whether a tile of C goes through a slot even if it lies on the device: to be mirrored, or to be kept to a triangle.
    pub(crate) fn needs_slot(&self) -> bool {
        self.halves_twins() || self.problem.triangle.is_some() && !self.is_for_gpus()
    }

    /// Whether a GPU multiplies only a triangle of a tile of C that has one tile as both its A and its B.
    pub(crate) fn halves_twins(&self) -> bool {
        self.is_for_gpus() && offload::halves_twins(&self.division, &self.nest)
    }
}
