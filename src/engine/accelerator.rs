//! One rank's GPU state: which device it takes, how much of it, and the back end of a call.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::data::call::Call;
use crate::data::error::{Bytes, Error, Result};
use crate::planning::plan::Rates;
use crate::planning::schedule::Schedule;
use crate::system::backend::Offloader;
use crate::system::backend::cuda::{self, Card, Gpu, Outcome, Request, Sharers};
use crate::system::config::{Device, Options, Share};
use crate::system::say;
use crate::system::stats::Meter;
use crate::system::transport::Transport;

/// The pinned ring takes at most this much, and at most an eighth of the host budget.
const LARGEST_RING: usize = 128 << 20;
/// Left free on the device, for the kernels and workspace that cuBLAS loads on demand.
const HEADROOM: usize = 256 << 20;
/// Under `auto`, all contexts of the process together keep at most this much GPU memory between calls.
const KEPT_UNDER_AUTO: usize = 32 << 20;

/// Which products are offloaded. It is the same on all ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Policy {
    Never,
    IfItPays,
    Always,
}

pub(crate) struct Accelerator {
    pub(super) policy: Policy,
    /// This rank's own setting.
    pub(super) choice: Device,
    limit: Option<usize>,
    share: Option<Share>,
    /// This rank's number on its node, and how many ranks that has.
    node: (usize, usize),
    pub(super) gpu: Option<Gpu>,
    /// Why `auto` found no GPU, so that it is not sought again in every call.
    missing: Option<Error>,
    /// The ranks on this rank's device, once they have been counted.
    pub(super) sharers: Option<Sharers>,
    /// The ranks have agreed on the rates of their GPUs. That outlasts `release`, which is local.
    knows_rates: bool,
    pub(super) largest_ring: usize,
    /// Every rank's MPI takes device memory.
    mpi_takes_device: bool,
}

impl Accelerator {
    /// Collective. Only a rank that is told to use CUDA starts it here.
    pub fn new(transport: &mut dyn Transport, options: &Options, node: (usize, usize)) -> Result<Accelerator> {
        let choice = options.device;
        let is_plain = !transport.takes_device_memory(options.gpu_aware_mpi);
        let mut wishes = [matches!(choice, Device::Cuda(_)), choice == Device::Auto, is_plain].map(u64::from);
        transport.max(&mut wishes)?;
        let policy = match wishes {
            [0, 0, _] => Policy::Never,
            [0, ..] => Policy::IfItPays,
            _ => Policy::Always,
        };
        if policy == Policy::Always {
            let found = if let Device::Cuda(ordinal) = choice { cuda::probe(ordinal) } else { Ok(()) };
            let rank = transport.rank();
            transport.agree(found.map_err(|fault| unusable(rank, &fault.message)))?;
        }
        let largest_ring = options.max_memory.map_or(LARGEST_RING, |budget| LARGEST_RING.min(budget / 8));
        let limit = options.gpu_max_memory;
        Ok(Accelerator {
            policy,
            choice,
            limit,
            share: options.gpu_memory_share,
            node,
            gpu: None,
            missing: None,
            sharers: None,
            knows_rates: false,
            largest_ring,
            mpi_takes_device: wishes[2] == 0,
        })
    }

    /// The bytes of pinned host memory and of GPU memory that are held.
    pub fn held(&self) -> (usize, usize) {
        self.gpu.as_ref().map_or((0, 0), |gpu| (gpu.pinned_bytes(), gpu.device_bytes()))
    }

    pub fn release(&mut self) {
        (self.gpu, self.missing, self.sharers) = (None, None, None);
    }

    /// A program that did not ask for the GPU may need the memory itself before its next call.
    #[inline]
    pub fn end_call(&mut self) {
        if let (Some(gpu), Device::Auto) = (&mut self.gpu, self.choice)
            && cuda::device_bytes_of_process() > KEPT_UNDER_AUTO
        {
            gpu.free_tiles();
        }
    }

    /// Like `release`, but leaves the GPU's set-up for the next context of the process that needs one.
    pub fn park(&mut self) {
        if let Some(gpu) = self.gpu.take() {
            gpu.park();
        }
        self.release();
    }

    pub fn release_parked() {
        cuda::release_parked();
    }

    /// Makes room in the host budget for a call that does not use the pinned workspace.
    pub fn keep_pinned_below(&mut self, bytes: usize) {
        if let Some(gpu) = self.gpu.as_mut().filter(|gpu| gpu.pinned_bytes() > bytes) {
            gpu.free_pinned();
        }
    }

    /// The GPU that this rank has, or would take.
    fn card(&self) -> Outcome<Card> {
        match (&self.gpu, self.choice) {
            (Some(gpu), _) => Ok(gpu.card()),
            (None, Device::Cpu) => Err(cuda::CudaFault::new("COGEMM_DEVICE is cpu")),
            (None, Device::Auto) => Card::choose(None, self.node.0),
            (None, Device::Cuda(ordinal)) => Card::choose(ordinal, self.node.0),
        }
    }

    fn open(&self) -> Outcome<Gpu> {
        Gpu::open(self.card()?)
    }

    pub fn describe(&self) -> Result<String, String> {
        let describe = |gpu: &Gpu| -> Outcome<String> {
            let (free, total) = gpu.memory()?;
            let (free, total) = (Bytes(free as u64), Bytes(total as u64));
            Ok(format!("{}, one of {} visible, with {free} of {total} free", gpu.describe(), gpu.card().visible))
        };
        self.gpu
            .as_ref()
            .filter(|gpu| gpu.is_alive())
            .map_or_else(|| describe(&self.open()?), describe)
            .map_err(|fault| fault.message)
    }

    /// The GPU that this rank has opened, and what it holds there.
    pub fn in_use(&self) -> Option<String> {
        self.gpu.as_ref().map(|gpu| format!("{}, in {}", gpu.describe(), Bytes(gpu.device_bytes() as u64)))
    }

    /// This rank's GPU, opened if need be. Device operands take the rank to the caller's current device.
    pub(super) fn acquire(&mut self, has_resident: bool) -> Result<&mut Gpu> {
        let named = matches!(self.choice, Device::Cuda(Some(_)));
        let was_reset = self.gpu.as_ref().is_some_and(|gpu| !gpu.is_alive());
        if was_reset || has_resident && !named && self.gpu.as_ref().is_none_or(Gpu::is_left_behind) {
            self.release();
        }
        if self.gpu.is_none() && self.missing.is_none() {
            match self.open() {
                Ok(gpu) => self.gpu = Some(gpu),
                Err(fault) if matches!(self.choice, Device::Cuda(_)) => return Err(fault.into()),
                Err(fault) => {
                    if self.choice == Device::Auto && !has_resident && cuda::sees_a_device() {
                        warn_once(&fault.message);
                    }
                    self.missing = Some(fault.into());
                }
            }
        }
        self.gpu.as_mut().ok_or_else(|| self.missing.clone().expect("a GPU that is not there has a reason"))
    }

    /// Collective: counts the ranks on each rank's device.
    pub(super) fn count_sharers(&mut self, transport: &mut dyn Transport) -> Result<()> {
        self.sharers = Sharers::count(transport, self.gpu.as_ref().map(Gpu::card), self.node.1)?;
        Ok(())
    }

    /// Collective the first time: puts into `rates` the slowest card, and the most ranks on one. Work is split evenly,
    /// so those set the pace. This starts no CUDA context.
    pub(super) fn agree_on_rates(&mut self, transport: &mut dyn Transport, rates: &mut Rates) -> Result<()> {
        if std::mem::replace(&mut self.knows_rates, true) {
            return Ok(());
        }
        let card = self.card().ok();
        let sharers = Sharers::count(transport, card, self.node.1)?.map(|sharers| sharers.likely as u64);
        // A card that cannot be asked is left out here. Opening it will say what is wrong.
        let own = card.and_then(|card| card.rates().ok()).zip(sharers);
        // The greatest complement belongs to the least rate.
        let [single, double, link, ranks] =
            own.map_or([0; 4], |([single, double, link], ranks)| [!single, !double, !link, ranks]);
        let mut values = [single, double, link, ranks, card.is_some().into()];
        transport.max(&mut values)?;
        if values[4] == 0 && self.policy == Policy::IfItPays {
            self.policy = Policy::Never;
        }
        if let [single, double, link, sharers @ (1..), _] = values {
            rates.share_gpu(Some([!single, !double, !link]), sharers as usize);
        }
        Ok(())
    }

    fn sharers_of(&self, gpu: &Gpu) -> Sharers {
        self.sharers.unwrap_or_else(|| Sharers::alone(gpu.card(), self.node.1))
    }

    /// The device memory that this rank may hold now; no limit if it has no GPU.
    pub(super) fn budget(&self) -> Result<usize> {
        let Some(gpu) = &self.gpu else { return Ok(usize::MAX) };
        let ((free, total), sharers) = (gpu.memory()?, self.sharers_of(gpu));
        let ceiling = self.limit.unwrap_or(self.share.map_or(total / 2, |share| share.of(total)) / sharers.likely);
        // Even if all ranks on the card ask at the same moment, together they get no more than is free.
        let available = gpu.device_bytes() + (free - HEADROOM.min(free / 4)) / sharers.most;
        // Three significant bits, so that small changes in free memory do not change the plan.
        let coarse = available.max(4).ilog2() - 2;
        Ok(if available >= ceiling { ceiling } else { available >> coarse << coarse })
    }

    /// Adds to the planner's complaint what the user needs to know about this rank's device.
    pub(super) fn explain_shortage(&self, rank: usize, complaint: &str) -> Result<Error> {
        let Some(gpu) = &self.gpu else { return Ok(Error::Device(complaint.into())) };
        let (name, (free, _), sharers) = (gpu.describe(), gpu.memory()?, self.sharers_of(gpu));
        let limit = self.limit.map_or(String::new(), |limit| format!(", and COGEMM_GPU_MAX_MEMORY is {limit}"));
        Ok(Error::Device(format!(
            "{complaint} to rank {rank}: {name} has {free} bytes free and is used by {sharers}{limit}"
        )))
    }

    /// Checks the operands that lie in GPU memory.
    pub(super) fn check_resident(gpu: &Gpu, call: &Call) -> Result<()> {
        call.operands().try_for_each(|(name, view)| gpu.check_view(name, view, call.kind))
    }

    /// Opens the GPU for a call that the ranks do not offload together, but of which this rank has operands in
    /// GPU memory. This is local, so the other ranks need not know where its operands are.
    pub fn take_for_resident(&mut self, call: &Call) -> Result<()> {
        let cannot = |error| match error {
            Error::Device(reason) => Error::Device(format!("an operand lies in GPU memory, but {reason}")),
            other => other,
        };
        Self::check_resident(self.acquire(true).map_err(cannot)?, call)
    }

    /// Reserves what a call needs of this rank's GPU, if it has one, within the bytes that have been `pledged` there.
    /// False if that refuses the memory of a plan for GPUs.
    pub(super) fn reserve(
        &mut self,
        (schedule, call): (Schedule, &Call),
        workspace: *mut u8,
        threads: usize,
        pledged: Option<usize>,
    ) -> Result<bool> {
        let planned = schedule.plan().and_then(|plan| plan.machine.budget.device);
        let (budget, mpi_takes_device) =
            (planned.or(pledged).map_or_else(|| self.budget(), Ok)?, self.mpi_takes_device);
        let (largest_rings, is_pledged) = (self.largest_ring, pledged.is_some());
        let request =
            Request { schedule, call, workspace, mpi_takes_device, threads, budget, largest_rings, is_pledged };
        match self.gpu.as_mut().map_or(Ok(()), |gpu| gpu.reserve(&request)) {
            Err(fault) if fault.out_of_memory && planned.is_some() => Ok(false),
            outcome => Ok(outcome.map(|()| true)?),
        }
    }

    /// Takes all that a routine needs of this rank's GPU, if it has one. `None` if that refuses.
    pub(super) fn pledge(&mut self, call: &Call, bytes: usize, threads: usize) -> Result<Option<*mut u8>> {
        let Some(gpu) = &mut self.gpu else { return Ok(Some(std::ptr::null_mut())) };
        match gpu.pledge(call, bytes, threads, self.largest_ring) {
            Err(fault) if fault.out_of_memory => Ok(None),
            outcome => Ok(Some(outcome?)),
        }
    }

    pub fn prepare_program(&mut self, workspace: *mut u8) {
        self.gpu.iter_mut().for_each(|gpu| gpu.prepare_program(workspace));
    }

    /// Runs `body`, with the GPU if `on_gpu` gives the call that it serves.
    /// `body` runs even if the GPU fails at once, because the other ranks wait for its messages.
    #[inline]
    pub fn drive(
        &mut self,
        meter: &mut Meter,
        on_gpu: Option<&Call>,
        ready: Result<()>,
        body: impl FnOnce(Option<&mut dyn Offloader>, &mut Meter, Result<()>) -> Result<()>,
    ) -> Result<()> {
        let Some((gpu, call)) = self.gpu.as_mut().zip(on_gpu).filter(|_| ready.is_ok()) else {
            return body(None, meter, ready);
        };
        let mut outcome = match gpu.begin(call.operands().map(|(_, view)| view), meter.is_tracing()) {
            Ok(mut session) => body(Some(&mut session), meter, ready),
            Err(fault) => body(None, meter, Err(fault.into())),
        };
        if meter.is_tracing() {
            let timed = gpu.end_timing(outcome.is_ok().then_some(meter));
            outcome = outcome.and(timed.map_err(Error::from));
        }
        if matches!(outcome, Err(Error::Device(_))) {
            // Whatever state the fault left, the next call starts afresh.
            self.release();
        }
        outcome
    }
}

/// A GPU that is there but goes unused should not be a secret.
pub(super) fn warn_once(reason: &str) {
    static WARNED: AtomicBool = AtomicBool::new(false);
    if !WARNED.swap(true, Relaxed) {
        say(format_args!("warning: multiplying on the CPU, because {reason}"));
    }
}

pub(super) fn unusable(rank: usize, reason: &str) -> Error {
    Error::Device(format!("COGEMM_DEVICE asks for CUDA, but on rank {rank}: {reason}"))
}
