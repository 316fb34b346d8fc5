//! Every rank's schedule as lines of text, for a simulator to replay.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use cogemm::Plan;

use super::cannot_write;
use crate::CommandFault;

/// The steps of all ranks together. Each takes several lines, so more would make a file of gigabytes.
const MOST_STEPS: usize = 1 << 24;

pub fn save(plan: &Plan, path: &Path) -> Result<(), CommandFault> {
    let (steps, ranks) = (plan.steps(), plan.ranks());
    if steps.saturating_mul(ranks) > MOST_STEPS {
        return Err(format!("--actions lists at most {MOST_STEPS} steps, but {ranks} ranks take {steps} each").into());
    }
    write(path, |out| (0..ranks).try_for_each(|rank| plan.list_tasks(rank, &mut *out)))
}

/// The same for another routine. If that has no list, no file is made.
pub fn save_routine(
    ranks: usize,
    lines: impl Fn(usize) -> cogemm::Result<String>,
    path: &Path,
) -> Result<(), CommandFault> {
    lines(0)?;
    write(path, |out| (0..ranks).try_for_each(|rank| out.write_all(lines(rank).map_err(io::Error::other)?.as_bytes())))
}

fn write(path: &Path, ranks: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<(), CommandFault> {
    let fill = |mut out: BufWriter<File>| {
        writeln!(out, "cogemm-actions 2")?;
        ranks(&mut out).and_then(|()| out.flush())
    };
    File::create(path).map(BufWriter::new).and_then(fill).map_err(|error| cannot_write(path, &error))
}
