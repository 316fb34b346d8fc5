//! A rank's six streams, and the events that keep their work in the schedule's order.
//!
//! Work that uses a buffer which only the GPU sees waits for the last use of that buffer in each other stream. So the
//! host need not wait for it at all. Any other buffer is held until an event has shown that the work has ended.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::Arc;

use super::device::PrimaryContext;
use super::driver::Outcome;
use super::stopwatch::{Started, Stopwatch};
use super::stream::{Stream, StreamEvent};
use crate::planning::schedule::Buffer;
use crate::system::stats::GpuTrack;

/// A stream's events are used in turn. A wait for a mark whose event has been reused waits for the oldest one.
const EVENTS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Track {
    Up,
    Down,
    Compute,
    /// For copies within the device and packing for other ranks, which must not queue behind whole tiles.
    Side,
    /// For pieces from the ring, which must not queue behind an upload that waits for its slot.
    Staged,
    /// For the products of a program that nothing waits for. It gives way to all others.
    Bulk,
}

impl Track {
    const ALL: [Track; 6] = [Track::Up, Track::Down, Track::Compute, Track::Side, Track::Staged, Track::Bulk];
}

/// A point in a stream: how many had been marked there by then. The default is the start, which has always passed.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Mark(usize);

struct Timeline {
    stream: Stream,
    events: Vec<StreamEvent>,
    marked: usize,
    passed: usize,
    held: VecDeque<(Mark, Buffer)>,
}

impl Timeline {
    fn new(device: &Arc<PrimaryContext>, track: Track) -> Outcome<Timeline> {
        let stream = Stream::new(device, track != Track::Bulk)?;
        let events = (0..EVENTS).map(|_| StreamEvent::new(device)).collect::<Outcome<_>>()?;
        Ok(Timeline { stream, events, marked: 0, passed: 0, held: VecDeque::new() })
    }

    /// The first mark from this one on that still has its event, and that event. `None` if it is known to have passed.
    fn event(&self, Mark(mark): Mark) -> Option<(usize, &StreamEvent)> {
        let kept = mark.max((self.marked + 1).saturating_sub(EVENTS));
        (mark > self.passed).then(|| (kept, &self.events[kept % EVENTS]))
    }

    fn has_passed(&mut self, mark: Mark) -> Outcome<bool> {
        if let Some((kept, event)) = self.event(mark)
            && event.passed()?
        {
            self.passed = kept;
        }
        Ok(mark.0 <= self.passed)
    }
}

pub(super) struct Tracks {
    lines: Vec<Timeline>,
    /// For the work of the caller's streams.
    foreign: StreamEvent,
    /// For each buffer that only the GPU sees, by its number: its last use in each stream.
    uses: Vec<[Mark; 6]>,
    pub freed: Vec<Buffer>,
    pub stopwatch: Stopwatch,
}

impl Tracks {
    pub fn new(device: &Arc<PrimaryContext>) -> Outcome<Tracks> {
        let lines = Track::ALL.into_iter().map(|track| Timeline::new(device, track)).collect::<Outcome<_>>()?;
        let foreign = StreamEvent::new(device)?;
        Ok(Tracks { lines, foreign, uses: Vec::new(), freed: Vec::new(), stopwatch: Stopwatch::default() })
    }

    pub fn stream(&self, track: Track) -> &Stream {
        &self.lines[track as usize].stream
    }

    /// Times the call that begins.
    pub fn switch_on_stopwatch(&mut self, device: &Arc<PrimaryContext>) -> Outcome {
        self.stopwatch.switch_on(device, &self.lines[Track::Side as usize].stream)
    }

    /// Makes all later work wait for what is now in one of the caller's streams.
    ///
    /// # Safety
    /// `stream` is null or a stream of this context.
    pub unsafe fn follow(&mut self, stream: *mut c_void) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe { self.foreign.record_foreign(stream)? };
        self.lines.iter().try_for_each(|line| line.stream.wait(&self.foreign))
    }

    pub fn mark(&mut self, track: Track) -> Outcome<Mark> {
        let line = &mut self.lines[track as usize];
        line.events[(line.marked + 1) % EVENTS].record(&line.stream)?;
        line.marked += 1;
        Ok(Mark(line.marked))
    }

    pub fn has_passed(&mut self, (track, mark): (Track, Mark)) -> Outcome<bool> {
        self.lines[track as usize].has_passed(mark)
    }

    /// Comes before the work of a task that uses these buffers.
    pub fn begin(&mut self, track: Track, buffers: [Buffer; 3]) -> Outcome<Started> {
        let stream = &self.lines[track as usize].stream;
        for other in Track::ALL.into_iter().filter(|&other| other != track) {
            let uses = buffers.iter().filter_map(|buffer| self.uses.get(buffer.0 as usize));
            let last = Mark(uses.map(|uses| uses[other as usize].0).max().unwrap_or(0));
            self.lines[other as usize].event(last).map_or(Ok(()), |(_, event)| stream.wait(event))?;
        }
        let shown = match track {
            Track::Up | Track::Staged => GpuTrack::Upload,
            Track::Down | Track::Side => GpuTrack::Download,
            Track::Compute | Track::Bulk => GpuTrack::Compute,
        };
        self.stopwatch.start(shown, stream)
    }

    /// Comes after it. Unless this fails, the buffers will be freed.
    pub fn end(&mut self, track: Track, started: Started, buffers: &[Buffer]) -> Outcome {
        self.stopwatch.stop(started, self.stream(track))?;
        let mark = self.mark(track)?;
        for &buffer in buffers.iter().filter(|&&buffer| buffer != Buffer::INPUTS) {
            if buffer.on_device() {
                self.uses.resize(self.uses.len().max(buffer.0 as usize + 1), Default::default());
                self.uses[buffer.0 as usize][track as usize] = mark;
                self.freed.push(buffer);
            } else {
                self.lines[track as usize].held.push_back((mark, buffer));
            }
        }
        Ok(())
    }

    pub fn holds_buffers(&self) -> bool {
        self.lines.iter().any(|line| !line.held.is_empty())
    }

    /// Frees the buffers of work that has ended.
    pub fn collect(&mut self) -> Outcome {
        for line in &mut self.lines {
            while let Some(&(mark, buffer)) = line.held.front()
                && line.has_passed(mark)?
            {
                line.held.pop_front();
                self.freed.push(buffer);
            }
        }
        Ok(())
    }

    /// Waits for every stream, whatever fails, because they hold the caller's addresses. Then it frees all buffers.
    pub fn drain(&mut self) -> Outcome {
        let order = [Track::Compute, Track::Up, Track::Down, Track::Side, Track::Staged, Track::Bulk];
        let outcomes = order.map(|track| self.stream(track).synchronize());
        for line in &mut self.lines {
            line.passed = line.marked;
            self.freed.extend(line.held.drain(..).map(|held| held.1));
        }
        outcomes.into_iter().collect()
    }
}
