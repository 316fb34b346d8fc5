//! A dry run of level 3. The real drivers run on a rank that holds nothing, and whatever they ask of the engine is
//! planned and counted for all ranks instead of being done.

use super::{Accelerator, Engine};
use crate::backend::cpu::Cpu;
use crate::call::Call;
use crate::config::{Device, Kernel, Options};
use crate::dims::Operand;
use crate::error::{Error, Result};
use crate::memory::{Pool, RESERVE};
use crate::nodes::Nodes;
use crate::plan::{Budget, Machine, Moves, Prediction, Problem, Traffic, Transfer};
use crate::scalar::Kind;
use crate::schedule::{Local, Schedule, Step, Storage};
use crate::transport::{Group, Message, Transport};

/// The most steps that are walked for one product, and that are counted for a whole call, over all ranks.
const MOST_WALKED: usize = 1 << 22;
const MOST_COUNTED: usize = 1 << 26;

/// What a call of level 3 or of the Cholesky family would cost; see [`Planner::forecast`](crate::Planner::forecast).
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
    /// Whether the traffic is exact. If a product has too many steps to walk, it is an upper bound.
    pub is_exact: bool,
    /// What each rank reserves for messages and temporary matrices.
    pub workspace_bytes: usize,
    /// The bytes per second of a node's link that the plans assume.
    pub network_rate: f64,
    /// The sum of the predictions for its products, moves and local kernels.
    pub prediction: Prediction,
}

pub(super) struct Rehearsal {
    forecast: Forecast,
    /// The bytes of a driver's temporary matrices.
    scratch: usize,
    counted: usize,
}

impl Rehearsal {
    pub fn reserve(&mut self, scratch: usize, workspace: usize) {
        self.scratch = scratch;
        self.forecast.workspace_bytes = self.forecast.workspace_bytes.max(scratch.saturating_add(workspace));
    }

    fn add_time(&mut self, time: Prediction) {
        let total = &mut self.forecast.prediction;
        total.seconds += time.seconds;
        total.arithmetic_seconds += time.arithmetic_seconds;
        total.copying_seconds += time.copying_seconds;
        total.network_seconds += time.network_seconds;
        total.messages += time.messages;
    }

    fn add_traffic(&mut self, ranks: &[Traffic], nodes: &[Traffic]) {
        let forecast = &mut self.forecast;
        for (sum, more) in forecast.traffic.iter_mut().zip(ranks).chain(forecast.node_traffic.iter_mut().zip(nodes)) {
            sum.sent = sum.sent.saturating_add(more.sent);
            sum.received = sum.received.saturating_add(more.received);
        }
    }

    /// Keeps a dry run to a time that somebody will wait for.
    fn spend(&mut self, steps: usize) -> Result<()> {
        self.counted = self.counted.saturating_add(steps);
        if self.counted > MOST_COUNTED {
            let problem = format!("its ranks take over {MOST_COUNTED} steps in all, which is too many to count");
            return Err(Error::argument("routine", problem));
        }
        Ok(())
    }

    /// Adds the messages of every rank's schedule, and returns the most that any rank or node has to do.
    fn walk(&mut self, schedule: Schedule, nodes: &Nodes) -> Result<Moves> {
        let [mut by_rank, mut by_node] = [nodes.ranks(), nodes.count()].map(|len| vec![Traffic::default(); len]);
        let (mut most, mut storage, mut met_by) = (Moves::default(), Storage::default(), vec![None; nodes.ranks()]);
        for (rank, traffic) in by_rank.iter_mut().enumerate() {
            let (mut own, node) = (Moves::default(), &mut by_node[nodes.of(rank)]);
            let local = Local { rank, message_limit: i32::MAX as usize, stride: &|_, _| None };
            schedule.write(local, &mut storage, &mut |step, _| {
                let (message, of_rank, of_node) = match *step {
                    Step::Send { message, .. } => (message, &mut traffic.sent, &mut node.sent),
                    Step::Receive { message, .. } => (message, &mut traffic.received, &mut node.received),
                    Step::Copy { indices: [rows, cols], .. } => return own.copied += rows.len * cols.len,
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
        self.add_traffic(&by_rank, &by_node);
        let busiest = |all: &[Traffic]| all.iter().map(|it| it.sent.max(it.received)).max().unwrap_or(0);
        Ok(Moves { rank_bytes: busiest(&by_rank), node_bytes: busiest(&by_node), ..most })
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
            prediction: Prediction::default(),
        };
        let (mut transport, options) =
            (Bystander(machine.nodes.clone()), Options { device: Device::Cpu, ..Options::default() });
        let pool = || Pool::new().ok_or(Error::OutOfMemory { rank: 0, needed: RESERVE, allowed: machine.budget.host });
        let parts =
            (Cpu::new(Kernel::Builtin, 1, 1)?, Accelerator::new(&mut transport, &options, (0, 1))?, [pool()?, pool()?]);
        let mut engine = Engine::new(Box::new(transport), machine, parts, &options);
        #[cfg(feature = "cuda")]
        if engine.machine.budget.device.is_some() {
            engine.accelerator.policy = super::accelerator::Policy::Always;
        }
        engine.rehearsal = Some(Box::new(Rehearsal { forecast, scratch: 0, counted: 0 }));
        body(&mut engine)?;
        Ok(engine.rehearsal.expect("it was set above").forecast)
    }

    #[cold]
    pub(super) fn rehearse_product(&mut self, problem: &Problem, call: &Call) -> Result<()> {
        if call.inputs().is_empty() {
            return Ok(());
        }
        let plan = match self.machine.budget.device {
            None => self.plan(problem)?,
            device => self.cached(problem, Budget { host: self.limit, device })?,
        };
        let (Some(rehearsal), nodes) = (&mut self.rehearsal, &self.machine.nodes) else { return Ok(()) };
        rehearsal.forecast.products += 1;
        rehearsal.reserve(rehearsal.scratch, plan.workspace_bytes());
        rehearsal.add_time(plan.prediction());
        if plan.steps().saturating_mul(nodes.ranks()) <= MOST_WALKED {
            return rehearsal.walk(Schedule::Product(&plan), nodes).map(drop);
        }
        // This count does not skip the tiles outside a triangle.
        rehearsal.forecast.is_exact = false;
        rehearsal.add_traffic(&plan.traffic(), &plan.node_traffic());
        rehearsal.spend(MOST_WALKED / 64)
    }

    #[cold]
    pub(super) fn rehearse_sum(&mut self, call: &Call) -> Result<()> {
        let (Some(rehearsal), false) = (&mut self.rehearsal, call.inputs().is_empty()) else { return Ok(()) };
        let (a, c, machine) = (call.views[Operand::A], call.views[Operand::C], &self.machine);
        let transfer = Transfer::new(machine, call.kind, (&a.layout, a.op), &c.layout, call.triangle)?;
        rehearsal.spend(transfer.tiling.as_ref().map_or(0, |tiling| tiling.rounds.saturating_mul(machine.ranks())))?;
        let moves = rehearsal.walk(Schedule::Transfer(&transfer, machine), &machine.nodes)?;
        rehearsal.forecast.moves += 1;
        rehearsal.add_time(moves.price(machine, call.kind));
        Ok(())
    }

    /// In a dry run, counts a local kernel in which the busiest rank does `terms` multiply-adds, and returns true.
    pub fn rehearses_kernel(&mut self, kind: Kind, terms: impl FnOnce() -> f64) -> bool {
        let Some(rehearsal) = &mut self.rehearsal else { return false };
        let seconds = terms() * self.machine.cpu_term_seconds(kind);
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

    unsafe fn send(&mut self, _: Message, _: *const u8) {
        unreachable!("a dry run runs no schedule")
    }

    unsafe fn receive(&mut self, _: Message, _: *mut u8) {
        unreachable!("a dry run runs no schedule")
    }

    fn wait(&mut self, _: Group) -> bool {
        true
    }

    fn poll(&mut self) {}

    fn max(&mut self, _: &mut [u64]) -> Result<()> {
        Ok(())
    }

    fn sum(&mut self, _: &mut [f64]) -> Result<()> {
        Ok(())
    }
}
