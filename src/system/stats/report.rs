//! A rank's figures as text.

use std::fmt::{self, Display};

use super::Stats;
use crate::data::error::Bytes;

/// A few lines for people to read. Programs use the fields.
impl Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sent, received) = (Bytes(self.bytes_sent), Bytes(self.bytes_received));
        let held = |now: usize, peak: usize| format!("{} now, {} at the peak", Bytes(now as u64), Bytes(peak as u64));
        writeln!(f, "calls      {}", self.calls)?;
        writeln!(
            f,
            "time       {:.1?} computing, {:.1?} packing, {:.1?} waiting, {:.1?} planning",
            self.computing, self.packing, self.waiting, self.planning
        )?;
        writeln!(f, "traffic    {sent} sent in {} messages, {received} received", self.messages_sent)?;
        write!(f, "workspace  {}", held(self.bytes_held, self.peak_bytes_held))?;
        if self.peak_gpu_bytes_held > 0 {
            write!(f, "\nGPU memory {}", held(self.gpu_bytes_held, self.peak_gpu_bytes_held))?;
        }
        Ok(())
    }
}
