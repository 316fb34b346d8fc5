//! All that touches the machine: other ranks, kernels, memory, the environment and files.

pub(crate) mod backend;
pub(crate) mod config;
pub mod fork;
pub(crate) mod memory;
pub(crate) mod observe;
pub(crate) mod stats;
pub(crate) mod transport;

/// Writes a line to standard error in one piece, so that ranks do not interleave. A closed stream is no reason to fail.
pub(crate) fn say(text: std::fmt::Arguments) {
    use std::io::Write;
    let _fork_waits = fork::delay();
    let _ = std::io::stderr().write_all(format!("cogemm: {text}\n").as_bytes());
}
