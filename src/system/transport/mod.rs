//! Moves bytes between ranks: MPI processes, or threads of one process.

#[cfg_attr(not(feature = "mpi"), allow(dead_code))]
pub(crate) mod link;
#[cfg(feature = "mpi")]
pub(crate) mod mpi;
#[cfg(feature = "mpi")]
mod requests;
pub(crate) mod threads;

use self::link::NodeLink;
use crate::data::error::{Error, Result};
use crate::data::nodes::Nodes;
use crate::planning::schedule::Message;
use crate::system::fork::Origin;

/// What the caller wants to be told when a transfer ends.
pub(crate) type Token = [u32; 2];

/// One rank's end of a private communicator. Only the thread that made it calls it.
pub(crate) trait Transport {
    fn rank(&self) -> usize;

    fn nodes(&self) -> &Nodes;

    fn ranks(&self) -> usize {
        self.nodes().ranks()
    }

    /// This rank's number among the ranks that share its memory and cores, and how many those are.
    fn node(&self) -> (usize, usize);

    /// This process's rank in `MPI_COMM_WORLD`; `None` for threads.
    fn world_rank(&self) -> Option<usize> {
        None
    }

    /// The link of this rank's node, if its messages go through one.
    fn link(&self) -> Option<NodeLink> {
        None
    }

    /// Whether messages may lie in GPU memory, given what the user has said of that.
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
    fn takes_device_memory(&self, _given: Option<bool>) -> bool {
        false
    }

    /// Fails if messages can no longer be sent.
    fn check_alive(&self) -> Result<()> {
        Ok(())
    }

    /// Starts a transfer of `message.bytes` bytes, which is less than 2³¹. A rank that has failed has no `data`.
    ///
    /// # Safety
    /// `data` stays valid and unchanged until the transfer has been reported as ended.
    unsafe fn send(&mut self, message: Message, data: Option<*const u8>, token: Token);

    /// # Safety
    /// `data` stays valid and unused until the transfer has been reported as ended.
    unsafe fn receive(&mut self, message: Message, data: *mut u8, token: Token);

    /// Lets the open transfers advance, of which there is at least one, and reports those that have ended: each
    /// with whether it is intact, which it is not if its sender had failed. If it `waits`, it may block for one.
    fn advance(&mut self, waits: bool, ended: &mut dyn FnMut(Token, bool));

    /// Collective: replaces each value by its maximum over the ranks.
    fn max(&mut self, values: &mut [u64]) -> Result<()>;

    /// Collective: replaces each value by its sum over the ranks.
    fn sum(&mut self, values: &mut [f64]) -> Result<()>;
}

/// Refuses a child of `fork` the use of its parent's connection to other ranks. A rank that is alone needs none.
#[inline]
fn check_not_forked(origin: &Origin, ranks: usize) -> Result<()> {
    if ranks > 1 && origin.is_inherited() {
        let problem = format!("this process is a child of fork, which cannot reach the other {} rank(s)", ranks - 1);
        return Err(Error::argument("context", problem + "; it can use only a context or grid of one rank"));
    }
    Ok(())
}

impl dyn Transport + '_ {
    /// Collective: if any rank failed, all return the error of the lowest such rank. Otherwise each keeps its value.
    pub fn agree<T>(&mut self, outcome: Result<T>) -> Result<T> {
        const LONGEST: usize = 1024;
        let mine = (self.ranks() - self.rank()) as u64;
        let mut first = [if outcome.is_err() { mine } else { 0 }];
        self.max(&mut first)?;
        if first == [0] {
            return outcome;
        }
        let mut text = [0; LONGEST];
        if let (Err(error), true) = (outcome, first == [mine]) {
            text.iter_mut().zip(error.encode().chars()).for_each(|(slot, letter)| *slot = letter.into());
        }
        self.max(&mut text)?;
        Err(Error::decode(&text.iter().filter_map(|&letter| char::from_u32(letter as u32)).collect::<String>()))
    }

    /// Collective: the index of the first value that is not the same on all ranks.
    pub fn first_difference(&mut self, values: &[u64]) -> Result<Option<usize>> {
        let mut extremes: Vec<u64> = values.iter().flat_map(|&value| [value, !value]).collect();
        self.max(&mut extremes)?;
        Ok(extremes.chunks(2).position(|pair| pair[0] != !pair[1]))
    }
}
