//! Times copies and products for the timeline. While it is off, it makes no CUDA call.

use std::sync::Arc;
use std::time::Instant;

use super::device::PrimaryContext;
use super::driver::Outcome;
use super::stream::{Stream, StreamEvent};
use crate::system::stats::{self, Activity, Meter};

/// Events are made before a call starts, so a call's later stretches go untimed.
const MOST_STRETCHES: usize = 2048;

/// A stretch that has begun, if it is timed.
#[derive(Clone, Copy, Default)]
pub(super) struct Started(Option<usize>);

#[derive(Default)]
pub(super) struct Stopwatch {
    /// The origin, then a start and an end for each stretch.
    events: Vec<StreamEvent>,
    /// When the host saw the origin pass. `None` while it is off.
    origin: Option<Instant>,
    stretches: Vec<stats::GpuTrack>,
}

impl Stopwatch {
    /// Times the call that begins. `idle` is a stream without work.
    pub fn switch_on(&mut self, device: &Arc<PrimaryContext>, idle: &Stream) -> Outcome {
        while self.events.len() <= 2 * MOST_STRETCHES {
            self.events.push(StreamEvent::timed(device)?);
        }
        self.events[0].record(idle)?;
        idle.synchronize()?;
        self.stretches.clear();
        self.origin = Some(Instant::now());
        Ok(())
    }

    pub fn start(&mut self, lane: stats::GpuTrack, stream: &Stream) -> Outcome<Started> {
        let index = self.stretches.len();
        if self.origin.is_none() || index == MOST_STRETCHES {
            return Ok(Started(None));
        }
        self.stretches.push(lane);
        self.events[2 * index + 1].record(stream).map(|()| Started(Some(index)))
    }

    pub fn stop(&self, started: Started, stream: &Stream) -> Outcome {
        started.0.map_or(Ok(()), |index| self.events[2 * index + 2].record(stream))
    }

    /// Switches off. The stretches of a call that has ended well go to `meter`.
    pub fn report(&mut self, meter: Option<&mut Meter>) -> Outcome {
        let Some((origin, meter)) = self.origin.take().zip(meter) else { return Ok(()) };
        let moment = |event: &StreamEvent| event.since(&self.events[0]).map(|elapsed| origin + elapsed);
        for (&lane, ends) in self.stretches.iter().zip(self.events[1..].chunks(2)) {
            meter.note(Activity::Gpu(lane), moment(&ends[0])?, moment(&ends[1])?);
        }
        Ok(())
    }
}
