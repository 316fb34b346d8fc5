//! What a context has done and holds.

mod report;

use std::time::{Duration, Instant};

use crate::data::dims::Operand;
use crate::planning::schedule::Message;
use crate::system::transport::Token;

/// One rank's figures since its context was made.
///
/// Calls of less than about 1 ms add to the times only if a summary or another diagnostic is on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Products, sums and all other operations.
    pub calls: u64,
    /// Those in which this rank copied an input, because it overlapped the output.
    pub overlapping_calls: u64,
    /// Host workspace held now.
    pub bytes_held: usize,
    /// The most host workspace that was held at once.
    pub peak_bytes_held: usize,
    /// GPU memory held now.
    pub gpu_bytes_held: usize,
    /// The most GPU memory that was held at once.
    pub peak_gpu_bytes_held: usize,
    /// How often the workspace had to grow.
    pub allocations: u64,
    /// Bytes sent to other ranks.
    pub bytes_sent: u64,
    /// Bytes received from them.
    pub bytes_received: u64,
    /// Of the bytes sent, those that left the node.
    pub bytes_sent_to_other_nodes: u64,
    /// Of the bytes received, those that entered it.
    pub bytes_received_from_other_nodes: u64,
    /// Messages sent.
    pub messages_sent: u64,
    /// Plans searched for, because the cache did not have them. Those of small products come from a formula.
    pub plans_made: u64,
    /// Plans in the cache now.
    pub plans_cached: usize,
    /// Time spent searching for plans.
    pub planning: Duration,
    /// Time spent in local products, or waiting for the GPU.
    pub computing: Duration,
    /// Time spent packing, unpacking and adding.
    pub packing: Duration,
    /// Time spent starting transfers and waiting for them.
    pub waiting: Duration,
}

/// What a rank is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Planning,
    Computing,
    Packing,
    Waiting,
}

/// One of a GPU's queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GpuTrack {
    Upload,
    Compute,
    Download,
}

impl GpuTrack {
    pub const ALL: [GpuTrack; 3] = [GpuTrack::Upload, GpuTrack::Compute, GpuTrack::Download];

    pub fn name(self) -> &'static str {
        ["upload", "compute", "download"][self as usize]
    }
}

/// What a stretch of the timeline was spent on. Only phases exclude each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activity {
    Host(Phase),
    /// The messages of one buffer, from the start of the first until the last is seen to have ended.
    Messages(Operand),
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
    Gpu(GpuTrack),
}

/// A stretch of the timeline.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Event {
    pub activity: Activity,
    pub start: Instant,
    pub end: Instant,
}

/// Adds up [`Stats`], and reads the clock only when the phase changes.
#[derive(Debug, Default)]
pub(crate) struct Meter {
    pub stats: Stats,
    /// Every stretch, if a timeline is wanted.
    events: Option<Vec<Event>>,
    /// Somebody wants the times of all calls; the present call is timed.
    observed: bool,
    timing: bool,
    current: Option<(Phase, Instant)>,
    /// For each buffer with open messages: their operand, their number, and when the first was started.
    /// Kept only for a timeline.
    open: Vec<(u32, Operand, usize, Instant)>,
}

impl Meter {
    pub fn observe(&mut self, times: bool, timeline: bool) {
        (self.observed, self.events) = (times, timeline.then(Vec::new));
    }

    /// A call begins, between phases. Reading the clock would slow a `small` one, so that is done only on request.
    pub fn begin(&mut self, small: bool) {
        self.timing = self.observed || !small;
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        self.events.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// Ends the present phase and begins `next`.
    #[inline]
    pub fn enter(&mut self, next: Option<Phase>) {
        if self.timing && self.current.map(|current| current.0) != next {
            self.switch(next);
        }
    }

    fn switch(&mut self, next: Option<Phase>) {
        let end = Instant::now();
        if let Some((phase, start)) = std::mem::replace(&mut self.current, next.map(|phase| (phase, end))) {
            *match phase {
                Phase::Planning => &mut self.stats.planning,
                Phase::Computing => &mut self.stats.computing,
                Phase::Packing => &mut self.stats.packing,
                Phase::Waiting => &mut self.stats.waiting,
            } += end - start;
            self.note(Activity::Host(phase), start, end);
        }
    }

    /// Whether a timeline is wanted.
    pub fn is_tracing(&self) -> bool {
        self.events.is_some()
    }

    /// Adds a stretch to the timeline, if there is one.
    pub fn note(&mut self, activity: Activity, start: Instant, end: Instant) {
        if let Some(events) = &mut self.events {
            events.push(Event { activity, start, end });
        }
    }

    /// A message is being started, perhaps with a peer on a node `apart`.
    #[inline]
    pub fn posted(&mut self, message: &Message, [buffer, _]: Token, sends: bool, apart: bool) {
        let (stats, bytes) = (&mut self.stats, message.bytes as u64);
        let (all, crossing) = match sends {
            true => (&mut stats.bytes_sent, &mut stats.bytes_sent_to_other_nodes),
            false => (&mut stats.bytes_received, &mut stats.bytes_received_from_other_nodes),
        };
        (*all, *crossing) = (*all + bytes, *crossing + if apart { bytes } else { 0 });
        stats.messages_sent += u64::from(sends);
        if self.is_tracing() {
            match self.open.iter_mut().find(|open| open.0 == buffer) {
                Some(open) => open.2 += 1,
                None => self.open.push((buffer, message.operand, 1, Instant::now())),
            }
        }
    }

    /// A message has ended.
    #[inline]
    pub fn landed(&mut self, [buffer, _]: Token) {
        if let Some(index) = self.open.iter().position(|open| open.0 == buffer) {
            self.open[index].2 -= 1;
            if self.open[index].2 == 0 {
                let (_, operand, _, start) = self.open.swap_remove(index);
                self.note(Activity::Messages(operand), start, Instant::now());
            }
        }
    }
}
