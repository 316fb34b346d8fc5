//! Every rank's schedule as lines of text, for a simulator to replay.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use cogemm::{Action, Plan};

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
    writeln!(out, "cogemm-actions 1")?;
    for rank in 0..plan.ranks() {
        let mut outcome = Ok(());
        plan.walk(rank, |action| {
            if outcome.is_ok() {
                outcome = line(&mut out, rank, action);
            }
        });
        outcome?;
    }
    out.flush()
}

fn line(out: &mut impl Write, rank: usize, action: Action) -> std::io::Result<()> {
    match action {
        Action::Send { peer, tag, group, bytes, .. } => writeln!(out, "{rank} send {peer} {tag} {group} {bytes}"),
        Action::Receive { peer, tag, group, bytes, .. } => writeln!(out, "{rank} receive {peer} {tag} {group} {bytes}"),
        Action::Wait { group, .. } => writeln!(out, "{rank} wait {group}"),
        Action::Copy { bytes, .. } => writeln!(out, "{rank} copy {bytes}"),
        Action::Multiply { sizes: [m, n, k], .. } => writeln!(out, "{rank} multiply {m} {n} {k}"),
        other => Err(std::io::Error::other(format!("the format has no line for {other:?}"))),
    }
}
