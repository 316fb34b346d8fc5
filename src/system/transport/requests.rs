//! The open MPI requests of a rank.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use mpi::ffi;

use super::Token;

/// A poll ends after this many calls of MPI in which nothing ended. The first may only have let the transfers advance.
const IDLE_ROUNDS: usize = 2;

#[derive(Default)]
pub(super) struct Requests {
    /// Side by side: each request; its token, and the bytes that it must bring if it is a receive.
    requests: Vec<ffi::MPI_Request>,
    purposes: Vec<(Token, Option<c_int>)>,
    /// Transfers that MPI refused to start. That shows only if the communicator's errors return.
    refused: Vec<Token>,
    /// Room for MPI's answers.
    indices: Vec<c_int>,
    statuses: Vec<MaybeUninit<ffi::MPI_Status>>,
}

impl Requests {
    /// `post` starts a request, and returns MPI's code.
    #[inline]
    pub fn start(&mut self, token: Token, expected: Option<c_int>, post: impl FnOnce(*mut ffi::MPI_Request) -> c_int) {
        // SAFETY: MPI's constants are never written.
        let mut request = unsafe { ffi::RSMPI_REQUEST_NULL };
        if post(&mut request) != 0 {
            return self.refused.push(token);
        }
        self.requests.push(request);
        self.purposes.push((token, expected));
    }

    /// As [`Transport::advance`](super::Transport::advance).
    pub fn advance(&mut self, waits: bool, ended: &mut dyn FnMut(Token, bool)) {
        if !self.refused.is_empty() {
            return self.refused.drain(..).for_each(|token| ended(token, false));
        }
        if waits && self.requests.len() == 1 {
            return self.wait_for_last(ended);
        }
        let mut rounds = IDLE_ROUNDS;
        while !self.requests.is_empty() && rounds > 0 {
            let found = self.collect(waits, ended);
            rounds = if waits { 0 } else { rounds - usize::from(!found) };
        }
    }

    /// Waits for the only open request, which MPI does with less ado than for some of several.
    fn wait_for_last(&mut self, ended: &mut dyn FnMut(Token, bool)) {
        if let Some((mut request, (token, expected))) = self.requests.pop().zip(self.purposes.pop()) {
            let mut status = MaybeUninit::zeroed();
            // SAFETY: the request is open, and MPI fills in the status.
            ended(token, unsafe {
                ffi::MPI_Wait(&mut request, status.as_mut_ptr()) == 0 && is_whole(&status, expected)
            });
        }
    }

    /// Asks MPI once. True if a request ended.
    fn collect(&mut self, waits: bool, ended: &mut dyn FnMut(Token, bool)) -> bool {
        let (open, mut count) = (self.requests.len(), 0);
        if self.indices.len() < open {
            self.indices.resize(open, 0);
            self.statuses.resize(open, MaybeUninit::zeroed());
        }
        let (ask, statuses) = (if waits { ffi::MPI_Waitsome } else { ffi::MPI_Testsome }, self.statuses.as_mut_ptr());
        // SAFETY: the requests are open, and there is room for an answer about each.
        let code = unsafe {
            ask(open as c_int, self.requests.as_mut_ptr(), &mut count, self.indices.as_mut_ptr(), statuses.cast())
        };
        let indices = &mut self.indices[..count.max(0) as usize];
        for (&index, status) in indices.iter().zip(&self.statuses) {
            let (token, expected) = self.purposes[index as usize];
            // SAFETY: MPI has filled in this status.
            ended(token, code == 0 && unsafe { is_whole(status, expected) });
        }
        indices.sort_unstable();
        for &index in indices.iter().rev() {
            self.requests.swap_remove(index as usize);
            self.purposes.swap_remove(index as usize);
        }
        count > 0
    }
}

/// Whether a receive brought the bytes that were `expected` of it.
///
/// # Safety
/// MPI has filled in the status.
unsafe fn is_whole(status: &MaybeUninit<ffi::MPI_Status>, expected: Option<c_int>) -> bool {
    expected.is_none_or(|expected| {
        let mut bytes = 0;
        // SAFETY: the caller's promise.
        unsafe { ffi::MPI_Get_count(status.as_ptr(), ffi::RSMPI_UINT8_T, &mut bytes) };
        bytes == expected
    })
}
