//! The timeline, in the Chrome trace format: a process for each rank, and in it a track for the host, for
//! each GPU stream, and for messages in flight.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::Range;
use std::time::{Instant, SystemTime};

use super::journal::Format;
use crate::data::dims::PerOperand;
use crate::system::stats::{Activity, Event, GpuTrack, Phase};

const ORIGIN: &str = "\"origin_unix_ns\":\"";
const ORIGIN_DIGITS: usize = 20;

/// Each later event begins with a comma. The trailer tells later processes when the run's time 0 was.
pub(super) static FORMAT: Format = Format {
    setting: "COGEMM_TRACE",
    header: "{\"traceEvents\":[\n\
             {\"ph\":\"M\",\"pid\":0,\"tid\":0,\"name\":\"process_name\",\"args\":{\"name\":\"rank 0\"}}",
    magic: "{\"traceEvents\":[",
    trailer: || format!("\n],\"otherData\":{{\"version\":1,{ORIGIN}{:0ORIGIN_DIGITS$}\"}}}}\n", unix_nanos()),
    limit: 256 << 20,
};

/// Track 0 is the host's, and the GPU's follow.
const FIRST_LANE: usize = 1 + GpuTrack::ALL.len();

fn unix_nanos() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as u64)
}

/// One rank's part of the timeline.
pub(super) struct RankTimeline {
    rank: usize,
    /// A moment, and its nanoseconds since time 0.
    anchor: (Instant, u64),
    named: BTreeSet<usize>,
}

impl RankTimeline {
    pub fn new(rank: usize, trailer: &str) -> RankTimeline {
        let origin = trailer.split_once(ORIGIN).and_then(|(_, rest)| rest.get(..ORIGIN_DIGITS)?.parse().ok());
        let anchor = (Instant::now(), origin.map_or(0, |origin| unix_nanos().saturating_sub(origin)));
        RankTimeline { rank, anchor, named: BTreeSet::new() }
    }

    /// The text for one call and the stretches within it.
    pub fn call(&mut self, name: &str, span: Range<Instant>, mut events: Vec<Event>) -> String {
        let mut text = String::new();
        self.slice(&mut text, 0, name, span);
        events.sort_by_key(|event| event.start);
        // Slices of one track must not overlap, so each group of messages takes the first lane that is free.
        let mut lanes: Vec<Instant> = Vec::new();
        for Event { activity, start, end } in events {
            let (track, name) = match activity {
                Activity::Host(Phase::Planning) => (0, "plan"),
                Activity::Host(Phase::Computing) => (0, "compute"),
                Activity::Host(Phase::Packing) => (0, "pack"),
                Activity::Host(Phase::Waiting) => (0, "wait"),
                Activity::Gpu(stream) => (1 + stream as usize, stream.name()),
                Activity::Messages(operand) => {
                    let lane = lanes.iter().position(|&free| free <= start).unwrap_or(lanes.len());
                    lanes.resize(lanes.len().max(lane + 1), end);
                    lanes[lane] = end;
                    (FIRST_LANE + lane, PerOperand(["A in flight", "B in flight", "C in flight"])[operand])
                }
            };
            self.slice(&mut text, track, name, start..end);
        }
        text
    }

    fn slice(&mut self, text: &mut String, track: usize, name: &str, span: Range<Instant>) {
        let rank = self.rank;
        let mut event = |rest: std::fmt::Arguments| {
            let _ = write!(text, ",\n{{\"pid\":{rank},\"tid\":{track},{rest}}}");
        };
        if self.named.insert(track) {
            let title = match track {
                0 => "host".into(),
                1..FIRST_LANE => format!("GPU {}", GpuTrack::ALL[track - 1].name()),
                _ => format!("messages {}", track - FIRST_LANE + 1),
            };
            if track == 0 {
                event(format_args!(r#""ph":"M","name":"process_name","args":{{"name":"rank {rank}"}}"#));
            }
            event(format_args!(r#""ph":"M","name":"thread_name","args":{{"name":"{title}"}}"#));
        }
        let nanos = |moment: Instant| self.anchor.1 + moment.saturating_duration_since(self.anchor.0).as_nanos() as u64;
        let [start, length] = [nanos(span.start), nanos(span.end).saturating_sub(nanos(span.start))];
        let [start, length] = [start, length].map(|nanos| format!("{}.{:03}", nanos / 1000, nanos % 1000));
        event(format_args!(r#""ph":"X","name":"{name}","ts":{start},"dur":{length}"#));
    }
}
