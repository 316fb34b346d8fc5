//! Every rank's schedule as lines of text, for a simulator to replay.

use std::fs::File;
use std::io::{BufWriter, Write};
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
    File::create(path).and_then(|file| write(plan, BufWriter::new(file))).map_err(|error| cannot_write(path, &error))
}

fn write(plan: &Plan, mut out: impl Write) -> std::io::Result<()> {
    writeln!(out, "cogemm-actions 2")?;
    (0..plan.ranks()).try_for_each(|rank| plan.list_tasks(rank, &mut out))?;
    out.flush()
}
