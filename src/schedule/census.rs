//! Counts what one rank's schedule does, without running it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Schedule, Step};
use crate::plan::Plan;

/// One rank's messages in one product.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Census {
    /// Messages sent.
    pub messages_sent: u64,
    /// Messages received.
    pub messages_received: u64,
    /// Bytes sent to each peer.
    pub sent_to: BTreeMap<usize, u64>,
    /// Bytes received from each peer.
    pub received_from: BTreeMap<usize, u64>,
    /// The memory that the schedule itself takes, in bytes.
    pub schedule_bytes: usize,
}

impl Census {
    /// The number of distinct ranks sent to or received from.
    pub fn peers(&self) -> usize {
        self.sent_to.len() + self.received_from.keys().filter(|peer| !self.sent_to.contains_key(peer)).count()
    }
}

impl Plan {
    /// Builds a rank's schedule and counts its messages, in time proportional to their number.
    pub fn census(&self, rank: usize) -> Census {
        let schedule = Schedule::product(Arc::new(self.clone()), rank);
        let mut census = Census { schedule_bytes: schedule.heap_bytes(), ..Census::default() };
        schedule.for_each_step(|step| {
            let (count, bytes, message) = match step {
                Step::Send(message) | Step::SendOffered(message) => {
                    (&mut census.messages_sent, &mut census.sent_to, message)
                }
                Step::Receive(message) => (&mut census.messages_received, &mut census.received_from, message),
                _ => return,
            };
            *count += 1;
            *bytes.entry(message.peer).or_default() += message.bytes as u64;
        });
        census
    }
}
