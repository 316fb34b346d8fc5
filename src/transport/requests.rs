//! The open MPI requests of a rank. A transfer may consist of several, and ends with the last of them.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ops::Range;

use mpi::ffi;

use super::Token;

/// A poll ends after this many calls of MPI in which nothing ended. Some transports move only one fragment a call.
const IDLE_ROUNDS: usize = 8;

struct OpenTransfer {
    token: Token,
    requests: usize,
    intact: bool,
}

#[derive(Default)]
pub(super) struct Requests {
    /// Side by side: each request; its transfer, and the bytes that it must bring if it is a receive.
    requests: Vec<ffi::MPI_Request>,
    purposes: Vec<(usize, Option<c_int>)>,
    transfers: Vec<OpenTransfer>,
    vacant: Vec<usize>,
    /// Transfers of which MPI refused every request. That shows only if the communicator's errors return.
    refused: Vec<Token>,
    /// Room for MPI's answers.
    indices: Vec<c_int>,
    statuses: Vec<MaybeUninit<ffi::MPI_Status>>,
}

impl Requests {
    /// Starts a transfer of `bytes`, which are at least one, in requests of at most `part`. `post` starts each.
    #[inline]
    pub fn start(
        &mut self,
        [bytes, part]: [usize; 2],
        receives: bool,
        token: Token,
        mut post: impl FnMut(Range<usize>, *mut ffi::MPI_Request) -> c_int,
    ) {
        let (number, mut start) = (self.vacant.last().copied().unwrap_or(self.transfers.len()), 0);
        let mut transfer = OpenTransfer { token, requests: 0, intact: true };
        while start < bytes {
            // SAFETY: MPI's constants are never written.
            let (mut request, end) = (unsafe { ffi::RSMPI_REQUEST_NULL }, bytes.min(start + part));
            if post(start..end, &mut request) == 0 {
                self.requests.push(request);
                self.purposes.push((number, receives.then_some((end - start) as c_int)));
                transfer.requests += 1;
            } else {
                transfer.intact = false;
            }
            start = end;
        }
        if transfer.requests == 0 {
            self.refused.push(token);
        } else if self.vacant.pop().is_some() {
            self.transfers[number] = transfer;
        } else {
            self.transfers.push(transfer);
        }
    }

    /// As [`Transport::advance`](super::Transport::advance).
    pub fn advance(&mut self, waits: bool, ended: &mut dyn FnMut(Token, bool)) {
        if !self.refused.is_empty() {
            return self.refused.drain(..).for_each(|token| ended(token, false));
        }
        static X: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
        let mut rounds = *X.get_or_init(|| std::env::var("X_ROUNDS").map_or(IDLE_ROUNDS, |it| it.parse().unwrap()));
        while !self.requests.is_empty() && rounds > 0 {
            let found = self.collect(waits, ended);
            rounds = if waits { 0 } else { rounds - usize::from(!found) };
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
            let ((number, expected), mut bytes) = (self.purposes[index as usize], 0);
            let transfer = &mut self.transfers[number];
            transfer.intact &= code == 0
                && expected.is_none_or(|expected| {
                    // SAFETY: MPI has filled in this status.
                    unsafe { ffi::MPI_Get_count(status.as_ptr(), ffi::RSMPI_UINT8_T, &mut bytes) };
                    bytes == expected
                });
            transfer.requests -= 1;
            if transfer.requests == 0 {
                ended(transfer.token, transfer.intact);
                self.vacant.push(number);
            }
        }
        indices.sort_unstable();
        for &index in indices.iter().rev() {
            self.requests.swap_remove(index as usize);
            self.purposes.swap_remove(index as usize);
        }
        count > 0
    }
}
