//! Gives every run of a job the same standard input, as `pw.x < input` needs.
//!
//! It is read only as fast as a run takes it, because it may be a pipe that never ends.

use std::io::{BufRead, Write};
use std::process::ChildStdin;
use std::sync::{Arc, Mutex};

/// What has been read so far.
static CHUNKS: Mutex<Vec<Arc<[u8]>>> = Mutex::new(Vec::new());

/// Copies all of standard input to `run` in the background, until either ends.
pub fn feed(mut run: ChildStdin) {
    std::thread::spawn(move || (0..).map_while(chunk).try_for_each(|chunk| run.write_all(&chunk)));
}

/// `None` at the end. The thread of an earlier run may still be waiting for input, and then stores it for this one.
fn chunk(index: usize) -> Option<Arc<[u8]>> {
    let stored = || CHUNKS.lock().ok()?.get(index).cloned();
    stored().or_else(|| {
        let mut input = std::io::stdin().lock();
        stored().or_else(|| {
            let chunk: Arc<[u8]> = input.fill_buf().ok().filter(|bytes| !bytes.is_empty())?.into();
            input.consume(chunk.len());
            CHUNKS.lock().ok()?.push(chunk.clone());
            Some(chunk)
        })
    })
}
