//! Ranks as threads of one process.
//!
//! Nothing is buffered: a message is copied once both ends have posted it, as MPI does with large
//! messages. So a schedule that could deadlock, or that reuses a buffer early, shows it here too.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use super::{Token, Transport, check_not_forked};
use crate::data::error::{Error, Result};
use crate::data::nodes::Nodes;
use crate::planning::schedule::Message;
use crate::system::fork::Origin;

/// One end of a message.
struct Post {
    data: *mut u8,
    bytes: usize,
    rank: usize,
    token: Token,
    sends: bool,
}

// SAFETY: the poster does not touch the buffer until the post has been matched or withdrawn.
unsafe impl Send for Post {}

struct TeamState {
    /// Unmatched posts by (sender, receiver, tag). Those of one queue are all sends or all receives.
    queues: HashMap<(usize, usize, u8), VecDeque<Post>>,
    /// For each rank, the transfers that have ended since it last asked, and whether they are intact.
    ended: Vec<Vec<(Token, bool)>>,
    gone: Vec<bool>,
    /// The values given to the collective that is under way, and the result of the last one.
    given: Vec<Option<Vec<u64>>>,
    result: Vec<u64>,
    collectives: u64,
}

struct World {
    state: Mutex<TeamState>,
    changed: Vec<Condvar>,
    nodes: Nodes,
    origin: Origin,
}

pub(crate) struct Threads {
    world: Arc<World>,
    rank: usize,
}

impl Threads {
    /// One end for each rank.
    pub fn connect(nodes: Nodes) -> Vec<Threads> {
        let ranks = nodes.ranks();
        let state = TeamState {
            queues: HashMap::new(),
            ended: vec![Vec::new(); ranks],
            gone: vec![false; ranks],
            given: vec![None; ranks],
            result: Vec::new(),
            collectives: 0,
        };
        let changed = (0..ranks).map(|_| Condvar::new()).collect();
        let world = Arc::new(World { state: Mutex::new(state), changed, nodes, origin: Origin::new() });
        world.origin.note();
        (0..ranks).map(|rank| Threads { world: world.clone(), rank }).collect()
    }

    fn lock(&self) -> MutexGuard<'_, TeamState> {
        self.world.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_while<'a>(
        &self,
        state: MutexGuard<'a, TeamState>,
        condition: impl FnMut(&mut TeamState) -> bool,
    ) -> MutexGuard<'a, TeamState> {
        self.world.changed[self.rank].wait_while(state, condition).unwrap_or_else(PoisonError::into_inner)
    }

    fn end(&self, state: &mut TeamState, post: &Post, intact: bool) {
        state.ended[post.rank].push((post.token, intact));
        self.world.changed[post.rank].notify_one();
    }

    /// # Safety
    /// As for [`Transport::send`] and [`Transport::receive`].
    unsafe fn post(&mut self, message: Message, data: *mut u8, token: Token, sends: bool) {
        let (Message { peer, bytes, .. }, tag) = (message, message.tag());
        let (mine, mut state) = (Post { data, bytes, rank: self.rank, token, sends }, self.lock());
        if state.gone[peer] {
            return self.end(&mut state, &mine, false);
        }
        let queue =
            state.queues.entry(if sends { (self.rank, peer, tag) } else { (peer, self.rank, tag) }).or_default();
        if queue.front().is_none_or(|theirs| theirs.sends == sends) {
            return queue.push_back(mine);
        }
        let theirs = queue.pop_front().expect("the queue has a front");
        drop(state);
        let (from, to) = if sends { (&mine, &theirs) } else { (&theirs, &mine) };
        // SAFETY: both posts are still open, so their buffers are valid and unused.
        unsafe { to.data.copy_from(from.data, from.bytes.min(to.bytes)) };
        let mut state = self.lock();
        self.end(&mut state, from, true);
        self.end(&mut state, to, from.bytes == to.bytes);
    }

    /// Combines the ranks' values in rank order.
    fn reduce(&mut self, values: Vec<u64>, combine: fn(u64, u64) -> u64) -> Result<Vec<u64>> {
        let mut state = self.lock();
        let before = state.collectives;
        state.given[self.rank] = Some(values);
        if state.given.iter().all(Option::is_some) {
            let given = state.given.iter_mut().filter_map(Option::take);
            state.result =
                given.reduce(|a, b| a.into_iter().zip(b).map(|(a, b)| combine(a, b)).collect()).unwrap_or_default();
            state.collectives += 1;
            self.world.changed.iter().for_each(Condvar::notify_one);
        }
        let mut state = self.wait_while(state, |state| state.collectives == before && !state.gone.contains(&true));
        state.given[self.rank].take().map_or_else(|| Ok(state.result.clone()), |_| Err(Error::PeerFailed))
    }
}

impl Transport for Threads {
    fn rank(&self) -> usize {
        self.rank
    }

    fn nodes(&self) -> &Nodes {
        &self.world.nodes
    }

    fn node(&self) -> (usize, usize) {
        (self.rank, self.ranks())
    }

    fn check_alive(&self) -> Result<()> {
        check_not_forked(&self.world.origin, self.ranks())
    }

    unsafe fn send(&mut self, message: Message, data: Option<*const u8>, token: Token) {
        let (data, bytes) = data.map_or((std::ptr::dangling(), 0), |data| (data, message.bytes));
        // SAFETY: the caller's promise; a send's buffer is only read.
        unsafe { self.post(Message { bytes, ..message }, data.cast_mut(), token, true) }
    }

    unsafe fn receive(&mut self, message: Message, data: *mut u8, token: Token) {
        // SAFETY: the caller's promise.
        unsafe { self.post(message, data, token, false) }
    }

    fn advance(&mut self, waits: bool, ended: &mut dyn FnMut(Token, bool)) {
        let mut state = self.wait_while(self.lock(), |state| waits && state.ended[self.rank].is_empty());
        state.ended[self.rank].drain(..).for_each(|(token, intact)| ended(token, intact));
    }

    fn max(&mut self, values: &mut [u64]) -> Result<()> {
        let result = self.reduce(values.to_vec(), u64::max)?;
        values.iter_mut().zip(result).for_each(|(value, max)| *value = max);
        Ok(())
    }

    fn sum(&mut self, values: &mut [f64]) -> Result<()> {
        let add = |a: u64, b: u64| (f64::from_bits(a) + f64::from_bits(b)).to_bits();
        let result = self.reduce(values.iter().map(|value| value.to_bits()).collect(), add)?;
        values.iter_mut().zip(result).for_each(|(value, sum)| *value = f64::from_bits(sum));
        Ok(())
    }
}

impl Drop for Threads {
    /// Fails the transfers that still wait for this rank, so that its peers do not hang.
    fn drop(&mut self) {
        if self.check_alive().is_err() {
            return;
        }
        let mut state = self.lock();
        state.gone[self.rank] = true;
        let stranded: Vec<_> =
            state.queues.extract_if(|&(from, to, _), _| from == self.rank || to == self.rank).collect();
        stranded.iter().flat_map(|entry| &entry.1).for_each(|post| self.end(&mut state, post, false));
        self.world.changed.iter().for_each(Condvar::notify_one);
    }
}
