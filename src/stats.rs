//! What a context has done and holds.

use std::time::{Duration, Instant};

use crate::schedule::Group;

/// One rank's figures since its context was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Products and redistributions.
    pub calls: u64,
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
    /// Messages sent.
    pub messages_sent: u64,
    /// Plans made, because the cache did not have them.
    pub plans_made: u64,
    /// Plans in the cache now.
    pub plans_cached: usize,
    /// Time spent making plans and schedules.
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
pub(crate) enum Stream {
    Upload,
    Compute,
    Download,
}

impl Stream {
    pub const ALL: [Stream; 3] = [Stream::Upload, Stream::Compute, Stream::Download];

    pub fn name(self) -> &'static str {
        ["upload", "compute", "download"][self as usize]
    }
}

/// What a stretch of the timeline was spent on. Only phases exclude each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activity {
    Host(Phase),
    /// A group of messages, from the start of its first to the end of the wait for it.
    Messages(Group),
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
    Gpu(Stream),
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
    pub events: Option<Vec<Event>>,
    current: Option<(Phase, Instant)>,
    /// When the first open message of each group was started. Kept only for a timeline.
    open: Vec<(Group, Instant)>,
}

impl Meter {
    /// Ends the present phase and begins `next`.
    pub fn enter(&mut self, next: Option<Phase>) {
        if self.current.map(|current| current.0) == next {
            return;
        }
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

    /// A message of `group` is being started.
    pub fn posted(&mut self, group: Group) {
        if self.is_tracing() && self.open.iter().all(|open| open.0 != group) {
            self.open.push((group, Instant::now()));
        }
    }

    /// The messages of `group` have been waited for.
    pub fn landed(&mut self, group: Group) {
        if let Some(index) = self.open.iter().position(|open| open.0 == group) {
            let (_, start) = self.open.swap_remove(index);
            self.note(Activity::Messages(group), start, Instant::now());
        }
    }
}
