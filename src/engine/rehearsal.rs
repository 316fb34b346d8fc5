//! A dry run of level 3. The real drivers run on a rank that holds nothing, and whatever they ask of the engine is
//! planned and counted for all ranks instead of being done.

use std::num::NonZeroUsize;

use lru::LruCache;

use super::{Accelerator, Engine, HostMemory, Operation, Room, Step};
use crate::data::call::Call;
use crate::data::dims::Operand;
use crate::data::error::{Error, Result};
use crate::data::layout::{Layout, Triangle};
use crate::data::nodes::Nodes;
use crate::data::scalar::{Kind, Op};
use crate::planning::plan::{Machine, Moves, Prediction, Problem, Rates, Traffic, Transfer};
use crate::planning::schedule::Message;
use crate::planning::schedule::{Local, Schedule, Storage, Tables, Task, Work};
use crate::system::backend::cpu::Cpu;
use crate::system::config::{Device, Kernel, Options};
use crate::system::memory::RESERVE;
use crate::system::transport::{Token, Transport};

/// The most steps that are walked for one product, and that are counted for a whole call, over all ranks.
const MOST_WALKED: usize = 1 << 22;
const MOST_COUNTED: usize = 1 << 27;
/// The traffic of this many ranks is remembered, over all parts.
const MOST_KNOWN: usize = 1 << 22;

/// What a call other than `gemm` would cost; see [`Planner::forecast`](crate::Planner::forecast).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Forecast {
    /// The distributed products that the call is made of.
    pub products: usize,
    /// Its distributed copies and sums.
    pub moves: usize,
    /// The traffic of each rank.
    pub traffic: Vec<Traffic>,
    /// What each node exchanges with other nodes.
    pub node_traffic: Vec<Traffic>,
    /// Whether the traffic is exact. It is an estimate if a product has too many steps to walk, or a routine too many panels.
    pub is_exact: bool,
    /// What each rank reserves for messages and temporary matrices.
    pub workspace_bytes: usize,
    /// The bytes per second of a node's link that the plans assume.
    pub network_rate: f64,
    /// All that they assume of the machine.
    pub rates: Rates,
    /// The sum of the predictions for its products, moves and local kernels.
    pub prediction: Prediction,
}

/// What one product or move adds to a forecast.
struct Part {
    ranks: Vec<Traffic>,
    nodes: Vec<Traffic>,
    workspace: usize,
    time: Prediction,
}

/// All that a part depends on.
#[derive(PartialEq, Eq, Hash)]
enum Rehearsed {
    Product(Problem),
    Move(Layout, Op, Layout, Option<Triangle>),
}

pub(super) struct Rehearsal {
    forecast: Forecast,
    /// The bytes of a driver's temporary matrices.
    scratch: usize,
    counted: usize,
    /// How many parts the next one stands for.
    weight: f64,
    /// Recursion on a cyclic layout meets the same small blocks again and again.
    known: LruCache<Rehearsed, Part>,
}

impl Rehearsal {
    pub fn reserve(&mut self, scratch: usize, workspace: usize) {
        self.scratch = scratch;
        self.forecast.workspace_bytes = self.forecast.workspace_bytes.max(scratch.saturating_add(workspace));
    }

    /// Adds a part to the forecast. It is counted only if it is not known.
    fn add(&mut self, key: Rehearsed, count: impl FnOnce(&mut Rehearsal) -> Result<Part>) -> Result<()> {
        let part = self.known.pop(&key).map_or_else(|| count(self), Ok)?;
        self.reserve(self.scratch, part.workspace);
        let weight = self.weight;
        let weighed = |bytes: u64| if weight == 1.0 { bytes } else { (weight * bytes as f64) as u64 };
        let Forecast { traffic, node_traffic, prediction: total, .. } = &mut self.forecast;
        for (sum, more) in traffic.iter_mut().zip(&part.ranks).chain(node_traffic.iter_mut().zip(&part.nodes)) {
            sum.sent = sum.sent.saturating_add(weighed(more.sent));
            sum.received = sum.received.saturating_add(weighed(more.received));
        }
        total.seconds += weight * part.time.seconds;
        total.arithmetic_seconds += weight * part.time.arithmetic_seconds;
        total.copying_seconds += weight * part.time.copying_seconds;
        total.gpu_link_seconds += weight * part.time.gpu_link_seconds;
        total.network_seconds += weight * part.time.network_seconds;
        total.messages += weight * part.time.messages;
        let effort = 16 + part.ranks.len() / 32;
        self.known.put(key, part);
        self.spend(effort)
    }

    /// Keeps a dry run to a time that somebody will wait for.
    fn spend(&mut self, steps: usize) -> Result<()> {
        self.counted = self.counted.saturating_add(steps);
        if self.counted > MOST_COUNTED {
            let problem = "it makes too many messages to count them; try a smaller size, or fewer ranks";
            return Err(Error::argument("routine", problem));
        }
        Ok(())
    }

    /// Counts the messages of every rank's schedule, and prices them as a move.
    fn walk(&mut self, schedule: Schedule, machine: &Machine, kind: Kind) -> Result<Part> {
        let nodes = &machine.nodes;
        let [mut by_rank, mut by_node] = [nodes.ranks(), nodes.count()].map(|len| vec![Traffic::default(); len]);
        let (mut most, mut storage, mut met_by) = (Moves::default(), Storage::default(), vec![None; nodes.ranks()]);
        for (rank, traffic) in by_rank.iter_mut().enumerate() {
            let (mut own, node) = (Moves::default(), &mut by_node[nodes.of(rank)]);
            let local = Local { rank, message_limit: i32::MAX as usize, stride: &|_, _| None, arena: None };
            schedule.write(local, &mut storage, &mut |task: &Task, _: &Tables| {
                let (message, of_rank, of_node) = match task.work {
                    Work::Send { message, .. } => (message, &mut traffic.sent, &mut node.sent),
                    Work::Receive { message, .. } => (message, &mut traffic.received, &mut node.received),
                    Work::Copy { indices: [rows, cols], .. } => return own.copied += rows.len * cols.len,
                    _ => return,
                };
                *of_rank += message.bytes as u64;
                *of_node += if nodes.are_apart(rank, message.peer) { message.bytes as u64 } else { 0 };
                own.messages += 1;
                own.peers += usize::from(met_by[message.peer].replace(rank) != Some(rank));
            });
            self.spend(1 + own.messages / 2)?;
            most.copied = most.copied.max(own.copied);
            (most.messages, most.peers) = (most.messages.max(own.messages), most.peers.max(own.peers));
        }
        let busiest = |all: &[Traffic]| all.iter().map(|it| it.sent.max(it.received)).max().unwrap_or(0);
        let time = Moves { rank_bytes: busiest(&by_rank), node_bytes: busiest(&by_node), ..most }.price(machine, kind);
        Ok(Part { ranks: by_rank, nodes: by_node, workspace: schedule.workspace_bytes(), time })
    }
}

impl Engine {
    /// Counts what `body` asks of an engine for `machine`. Its rank is one past the last, so no layout has a block there.
    pub fn rehearse(machine: Machine, body: impl FnOnce(&mut Engine) -> Result<()>) -> Result<Forecast> {
        let (ranks, nodes) = (machine.ranks(), machine.nodes.count());
        let forecast = Forecast {
            products: 0,
            moves: 0,
            traffic: vec![Traffic::default(); ranks],
            node_traffic: vec![Traffic::default(); nodes],
            is_exact: true,
            workspace_bytes: 0,
            network_rate: machine.link_rate(),
            rates: machine.rates,
            prediction: Prediction::default(),
        };
        let (mut transport, options) =
            (Bystander(machine.nodes.clone()), Options { device: Device::Cpu, ..Options::default() });
        let memory =
            HostMemory::new().ok_or(Error::OutOfMemory { rank: 0, needed: RESERVE, allowed: machine.budget.host })?;
        let parts = (Cpu::new(Kernel::Builtin, 1, 1)?, Accelerator::new(&mut transport, &options, (0, 1))?, memory);
        let mut engine = Engine::new(Box::new(transport), machine, parts, &options);
        #[cfg(feature = "cuda")]
        if engine.machine.budget.device.is_some() {
            engine.accelerator.policy = super::accelerator::Policy::Always;
        }
        let known = LruCache::new(NonZeroUsize::MIN.saturating_add(MOST_KNOWN / ranks.max(256)));
        engine.rehearsal = Some(Box::new(Rehearsal { forecast, scratch: 0, counted: 0, weight: 1.0, known }));
        body(&mut engine)?;
        Ok(engine.rehearsal.expect("it was set above").forecast)
    }

    pub fn is_rehearsing(&self) -> bool {
        self.rehearsal.is_some()
    }

    /// Counts a product, or without a `problem` a sum, instead of running it.
    #[cold]
    pub(super) fn count(&mut self, call: &Call, problem: Option<&Problem>) -> Result<()> {
        match problem {
            Some(problem) => self.rehearse_product(problem, call),
            None => self.rehearse_sum(call),
        }
    }

    fn rehearse_product(&mut self, problem: &Problem, call: &Call) -> Result<()> {
        let (Some(rehearsal), false) = (&mut self.rehearsal, call.inputs().is_empty()) else { return Ok(()) };
        // An offloaded product is planned for all the host memory that a driver leaves.
        let mut machine = self.machine.clone();
        machine.budget.host = machine.budget.device.map_or(machine.budget.host, |_| self.memory.limit);
        rehearsal.forecast.products += 1;
        rehearsal.add(Rehearsed::Product(problem.clone()), |rehearsal| {
            let plan = machine.plan(problem)?;
            let time = plan.prediction();
            if plan.steps().saturating_mul(plan.ranks()) <= MOST_WALKED {
                return Ok(Part { time, ..rehearsal.walk(Schedule::Product(&plan), &machine, call.kind)? });
            }
            // This count does not skip the tiles outside a triangle.
            rehearsal.forecast.is_exact = false;
            rehearsal.spend(MOST_WALKED / 64)?;
            Ok(Part { ranks: plan.traffic(), nodes: plan.node_traffic(), workspace: plan.workspace_bytes(), time })
        })
    }

    fn rehearse_sum(&mut self, call: &Call) -> Result<()> {
        let (Some(rehearsal), false) = (&mut self.rehearsal, call.inputs().is_empty()) else { return Ok(()) };
        let (a, c, machine) = (call.views[Operand::A], call.views[Operand::C], &self.machine);
        rehearsal.forecast.moves += rehearsal.weight.round() as usize;
        rehearsal.add(Rehearsed::Move(a.layout.clone(), a.op, c.layout.clone(), call.triangle), |rehearsal| {
            let transfer = Transfer::new(machine, call.kind, (&a.layout, a.op), &c.layout, call.triangle)?;
            rehearsal.spend(transfer.tiling.as_ref().map_or(0, |it| it.rounds.saturating_mul(machine.ranks())))?;
            rehearsal.walk(Schedule::Transfer(&transfer), machine, call.kind)
        })
    }

    /// Counts the operations of a program one after another, so its time is predicted as if none overlapped.
    pub(super) fn count_program(
        &mut self,
        room: &Room,
        kind: Kind,
        list: impl FnOnce(&mut dyn FnMut(Operation)),
    ) -> Result<()> {
        let (whole, mut outcome) = (std::mem::replace(&mut self.machine, room.machine.clone()), Ok(()));
        list(&mut |operation| {
            if let Some(rehearsal) = &mut self.rehearsal {
                rehearsal.weight = operation.weight;
                rehearsal.forecast.is_exact &= operation.weight == 1.0;
            }
            let [rows, cols] =
                operation.views[Operand::C].layout.axes.each_ref().map(|axis| axis.longest_class() as f64);
            let share = if operation.triangle.is_some() { 0.5 } else { 1.0 };
            let terms = match operation.step {
                _ if outcome.is_err() => return,
                Step::Sum { .. } => return outcome = self.rehearse_sum(&operation.call(kind)),
                Step::Update { .. } => share * rows * cols * operation.views[Operand::A].shape()[1] as f64,
                Step::Local { terms, .. } => terms,
            };
            self.rehearses_kernel(kind, || terms);
            let products =
                if matches!(operation.step, Step::Update { .. }) { operation.weight.round() as usize } else { 0 };
            self.rehearsal.iter_mut().for_each(|rehearsal| rehearsal.forecast.products += products);
        });
        self.machine = whole;
        self.rehearsal.iter_mut().for_each(|rehearsal| rehearsal.weight = 1.0);
        outcome
    }

    /// In a dry run, counts a local kernel in which the busiest rank does `terms` multiply-adds, and returns true.
    pub fn rehearses_kernel(&mut self, kind: Kind, terms: impl FnOnce() -> f64) -> bool {
        let Some(rehearsal) = &mut self.rehearsal else { return false };
        let seconds = rehearsal.weight * terms() * self.machine.rates.term_seconds(kind, false);
        rehearsal.forecast.prediction.seconds += seconds;
        rehearsal.forecast.prediction.arithmetic_seconds += seconds;
        true
    }
}

/// The transport of a rank that takes no part. Whatever it proposes is agreed.
struct Bystander(Nodes);

impl Transport for Bystander {
    fn rank(&self) -> usize {
        self.0.ranks()
    }

    fn nodes(&self) -> &Nodes {
        &self.0
    }

    fn node(&self) -> (usize, usize) {
        (0, 1)
    }

    unsafe fn send(&mut self, _: Message, _: Option<*const u8>, _: Token) {
        unreachable!("a dry run runs no schedule")
    }

    unsafe fn receive(&mut self, _: Message, _: *mut u8, _: Token) {
        unreachable!("a dry run runs no schedule")
    }

    fn advance(&mut self, _: bool, _: &mut dyn FnMut(Token, bool)) {}

    fn max(&mut self, _: &mut [u64]) -> Result<()> {
        Ok(())
    }

    fn sum(&mut self, _: &mut [f64]) -> Result<()> {
        Ok(())
    }
}
