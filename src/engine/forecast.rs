//! Forecasts a routine. Its driver runs on a rank that holds nothing, and whatever it asks for is planned and counted
//! for all ranks instead of being done.

use std::num::NonZeroUsize;

use lru::LruCache;

use super::operation::Listing;
use super::performer::Body;
use super::{Operation, Performer, Room, Step, Wish};
use crate::data::call::Call;
use crate::data::dims::Operand;
use crate::data::error::{Error, Result};
use crate::data::layout::{Layout, Triangle};
use crate::data::scalar::{Kind, Op};
use crate::data::view::View;
use crate::planning::plan::{Budget, Machine, Moves, Prediction, Problem, Rates, Traffic, Transfer};
use crate::planning::schedule::{Local, Schedule, Storage, Tables, Task, Work};
use crate::system::backend::cpu::Cpu;

/// About this many panels are counted, over all ranks.
const SAMPLED: usize = 1024;
/// The most steps that are walked for one product, and that are counted for a whole call, over all ranks.
const MOST_WALKED: usize = 1 << 22;
const MOST_COUNTED: usize = 1 << 27;
/// The most operations of a routine, over all ranks; but any number of ranks may have the second count.
const MOST_OPERATIONS: [usize; 2] = [1 << 17, 1 << 13];
/// The most steps of a rank that are walked, and the most rounds of a sum.
const MOST_STEPS: usize = 512;
const MOST_ROUNDS: usize = 8;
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
enum Counted {
    Product(Problem),
    Move(Layout, Op, Layout, Option<Triangle>, bool),
}

pub(crate) struct Forecaster {
    pub forecast: Forecast,
    /// As an engine has it, without its GPUs; and the memory of each of those.
    machine: Machine,
    device: Option<usize>,
    /// The bytes of a driver's temporary matrices.
    scratch: usize,
    operations: usize,
    counted: usize,
    /// How many parts the next one stands for.
    weight: f64,
    /// Recursion on a cyclic layout meets the same small blocks again and again.
    known: LruCache<Counted, Part>,
}

impl Forecaster {
    fn hold(&mut self, workspace: usize) {
        self.forecast.workspace_bytes = self.forecast.workspace_bytes.max(self.scratch.saturating_add(workspace));
    }

    /// Adds a part to the forecast. It is counted only if it is not known.
    fn add(&mut self, key: Counted, count: impl FnOnce(&mut Forecaster) -> Result<Part>) -> Result<()> {
        self.operations += 1;
        let part = self.known.pop(&key).map_or_else(|| count(self), Ok)?;
        self.hold(part.workspace);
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

    /// Keeps a forecast to a time that somebody will wait for.
    fn spend(&mut self, steps: usize) -> Result<()> {
        self.counted = self.counted.saturating_add(steps);
        let most = (MOST_OPERATIONS[0] / self.machine.ranks().max(2)).max(MOST_OPERATIONS[1]);
        if self.counted > MOST_COUNTED || self.operations > most {
            let problem = "it makes too many messages to count them; try a smaller size, or fewer ranks";
            return Err(Error::argument("routine", problem));
        }
        Ok(())
    }

    /// Counts the messages of every rank's schedule, and prices them as a move. Each really goes in so many `parts`.
    fn walk(&mut self, schedule: Schedule, (machine, kind): (&Machine, Kind), parts: usize) -> Result<Part> {
        let nodes = &machine.nodes;
        let [mut by_rank, mut by_node] = [nodes.ranks(), nodes.count()].map(|len| vec![Traffic::default(); len]);
        let (mut most, mut storage, mut met_by) = (Moves::default(), Storage::default(), vec![None; nodes.ranks()]);
        for (rank, traffic) in by_rank.iter_mut().enumerate() {
            let (mut own, node) = (Moves::default(), &mut by_node[nodes.of(rank)]);
            let local = Local { rank, message_limit: usize::MAX, stride: &|_, _| None, arena: None };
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
            (most.messages, most.peers) =
                (most.messages.max(own.messages.saturating_mul(parts)), most.peers.max(own.peers));
        }
        let busiest = |all: &[Traffic]| all.iter().map(|it| it.sent.max(it.received)).max().unwrap_or(0);
        let time = Moves { rank_bytes: busiest(&by_rank), node_bytes: busiest(&by_node), ..most }.price(machine, kind);
        Ok(Part { ranks: by_rank, nodes: by_node, workspace: schedule.workspace_bytes(), time })
    }

    pub fn new(mut machine: Machine) -> Forecaster {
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
        let known = LruCache::new(NonZeroUsize::MIN.saturating_add(MOST_KNOWN / ranks.max(256)));
        Forecaster {
            device: machine.budget.device.take(),
            machine,
            forecast,
            scratch: 0,
            operations: 0,
            counted: 0,
            weight: 1.0,
            known,
        }
    }

    fn count_product(&mut self, problem: &Problem) -> Result<()> {
        let machine = Machine { budget: Budget { device: self.device, ..self.machine.budget }, ..self.machine.clone() };
        self.forecast.products += 1;
        self.add(Counted::Product(problem.clone()), |forecaster| {
            let plan = machine.plan(problem)?;
            let time = plan.prediction();
            if plan.steps() <= MOST_STEPS.min(MOST_WALKED / plan.ranks()) {
                return Ok(Part { time, ..forecaster.walk(Schedule::Product(&plan), (&machine, problem.kind), 1)? });
            }
            // This count does not skip the tiles outside a triangle.
            forecaster.forecast.is_exact = false;
            forecaster.spend(plan.ranks())?;
            Ok(Part { ranks: plan.traffic(), nodes: plan.node_traffic(), workspace: plan.workspace_bytes(), time })
        })
    }

    fn count_sum(&mut self, call: &Call, machine: &Machine, is_dense: bool) -> Result<()> {
        let (a, c) = (call.views[Operand::A], call.views[Operand::C]);
        self.forecast.moves += self.weight.round() as usize;
        self.add(Counted::Move(a.layout.clone(), a.op, c.layout.clone(), call.triangle, is_dense), |forecaster| {
            let mut transfer = Transfer::new(machine, call.kind, (&a.layout, a.op), &c.layout, call.triangle)?;
            if is_dense {
                transfer.relay_in_place();
            }
            let (workspace, parts) = (transfer.workspace_bytes(), transfer.coarsen(MOST_ROUNDS));
            forecaster.forecast.is_exact &= parts == 1 || call.triangle.is_none();
            forecaster.spend(transfer.tiling.as_ref().map_or(0, |it| it.rounds.saturating_mul(machine.ranks())))?;
            Ok(Part { workspace, ..forecaster.walk(Schedule::Transfer(&transfer), (machine, call.kind), parts)? })
        })
    }

    fn count_terms(&mut self, kind: Kind, terms: f64, on_gpu: bool) {
        let seconds = self.weight * terms * self.machine.rates.term_seconds(kind, on_gpu);
        self.forecast.prediction.seconds += seconds;
        self.forecast.prediction.arithmetic_seconds += seconds;
    }

    fn count_operation(&mut self, operation: &Operation, machine: &Machine, kind: Kind) -> Result<()> {
        self.weight = operation.weight;
        self.forecast.is_exact &= operation.weight == 1.0;
        self.count_terms(kind, operation.terms(), operation.is_offloaded());
        match (&operation.step, operation.call(kind)) {
            (Step::Sum { .. }, call) if !call.inputs().is_empty() => {
                return self.count_sum(&call, machine, operation.is_dense());
            }
            (Step::Update { .. }, _) => self.forecast.products += operation.weight.round() as usize,
            _ => {}
        }
        Ok(())
    }
}

impl Performer for Forecaster {
    fn machine(&self) -> &Machine {
        &self.machine
    }

    /// One past the last, so that no layout has a block there.
    fn rank(&self) -> usize {
        self.machine.ranks()
    }

    fn gpu_memory(&self) -> Option<(*mut u8, usize)> {
        self.device.map(|bytes| (std::ptr::null_mut(), bytes))
    }

    fn most_turns(&self) -> usize {
        (SAMPLED / self.machine.ranks()).max(3)
    }

    fn with_scratch(&mut self, wish: Wish, _: Result<()>, body: Body) -> Result<()> {
        self.scratch = wish.scratch;
        self.hold(wish.workspace);
        (self.machine.recipe, self.machine.budget.host) = (None, wish.workspace);
        self.device = self.device.map(|bytes| bytes.min(wish.device));
        body(self, std::ptr::null_mut(), None)
    }

    fn operate(&mut self, call: &Call, problem: Option<&Problem>, _: Result<()>) -> Result<()> {
        match problem {
            _ if call.inputs().is_empty() => Ok(()),
            Some(problem) => self.count_product(problem),
            None => self.count_sum(call, &self.machine.clone(), false),
        }
    }

    /// The operations are counted one after another, so the time is predicted as if none overlapped.
    fn program(&mut self, (room, call): (&Room, &Call), _: Result<()>, list: Listing) -> Result<Option<usize>> {
        let outcome = list(&mut |operation| self.count_operation(&operation, &room.machine, call.kind));
        self.weight = 1.0;
        outcome.map(|()| None)
    }

    fn locally(&mut self, (kind, _): (Kind, &View), terms: f64, _: &mut dyn FnMut(&mut Cpu, &View)) -> Result<()> {
        self.count_terms(kind, terms, false);
        self.spend(1)
    }
}
