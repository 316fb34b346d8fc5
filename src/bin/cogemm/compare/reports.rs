//! Reads what `capi/stopwatch` wrote in one run: a file for each rank, named by its number.
//!
//! Each process that made a call adds the line `cogemm-stopwatch 1 RANKS`, and then `NAME CALLS NANOSECONDS LIBRARY`
//! for each routine. RANKS is 0 if the launcher does not tell.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::CommandFault;
use crate::drop_in::{DropIn, IntegerModel};
use crate::preload::{DropInSet, REPORTS};

/// A routine's calls and seconds, as means over the ranks. Both are 0 if only other timed routines call it.
#[derive(Clone, Copy, Default)]
pub struct Spent {
    pub calls: f64,
    pub seconds: f64,
}

#[derive(Default)]
pub struct RoutineTimes {
    pub spent: BTreeMap<String, Spent>,
    /// The file names of the libraries that served the calls.
    servers: BTreeSet<String>,
}

pub fn read(folder: &Path) -> Result<RoutineTimes, CommandFault> {
    let (mut times, mut present, mut size) = (RoutineTimes::default(), BTreeSet::new(), 0);
    for file in folder.read_dir()? {
        let path = file?.path();
        // A network file system may leave files of its own.
        let Some(rank) = path.file_name().and_then(|name| name.to_str()?.parse::<usize>().ok()) else { continue };
        present.insert(rank);
        for line in String::from_utf8_lossy(&std::fs::read(&path)?).lines() {
            let unreadable = || format!("{} is damaged, or from another version of cogemm: {line:?}", path.display());
            times.add(line, &mut size).ok_or_else(unreadable)?;
        }
    }
    // With the drop-ins on only some of its ranks, the job would hang.
    if let Some(rank) = (0..size).find(|rank| !present.contains(rank)) {
        return Err(format!(
            "rank {rank} of {size} left no report in {}; all nodes must see that folder (--output-dir) and cogemm's \
             libraries, and the launcher must pass LD_PRELOAD and {REPORTS} to all ranks",
            folder.display()
        )
        .into());
    }
    let ranks = if size > 0 { size } else { present.len() } as f64;
    times.spent.values_mut().for_each(|it| *it = Spent { calls: it.calls / ranks, seconds: it.seconds / ranks });
    Ok(times)
}

impl RoutineTimes {
    fn add(&mut self, line: &str, size: &mut usize) -> Option<()> {
        match line.splitn(4, ' ').collect::<Vec<_>>()[..] {
            ["cogemm-stopwatch", "1", ranks] => *size = ranks.parse::<usize>().ok()?.max(*size),
            [name, calls, nanoseconds, library] => {
                let spent = self.spent.entry(name.into()).or_default();
                spent.calls += calls.parse::<u64>().ok()? as f64;
                spent.seconds += nanoseconds.parse::<u64>().ok()? as f64 * 1e-9;
                self.servers.insert(library.into());
            }
            _ => return None,
        }
        Some(())
    }

    /// Whether the job calls a routine of `drop_in`. COSMA's count for `p?gemm`, since they are loaded together.
    pub fn reach(&self, drop_in: DropIn) -> bool {
        let mut called = self.spent.keys().filter_map(|name| DropIn::of(name));
        called.any(|it| it == drop_in || (it, drop_in) == (DropIn::Cosma, DropIn::Pxgemm))
    }

    pub fn width(&self) -> IntegerModel {
        IntegerModel::of_needed(&Vec::from_iter(self.servers.iter().cloned()))
    }

    /// Two sides that are really the same must not pass for "no clear difference".
    pub fn check_servers(&self, set: Option<DropInSet>) -> Result<(), String> {
        match (self.servers.iter().find(|library| library.starts_with("libcogemm")), set) {
            (Some(library), None) => Err(format!(
                "the job uses {library} already; give compare one that neither links nor preloads a drop-in"
            )),
            (None, Some(set)) => Err(format!("no call reached cogemm as under `{set}`; {DOCTOR}")),
            _ => Ok(()),
        }
    }

    pub fn why_nothing_is_taken(&self) -> String {
        let called: Vec<&str> = self.spent.keys().map(String::as_str).collect();
        match called[..] {
            [] => format!(
                "there is nothing to compare: no call of ScaLAPACK or COSMA was seen. The job makes none, has them \
                 linked statically, does not pass LD_PRELOAD on to its program, or runs on nodes that do not see the \
                 output's folder; {DOCTOR}"
            ),
            _ => format!(
                "there is nothing to compare: these drop-ins take none of the job's calls of {}",
                called.join(", ")
            ),
        }
    }
}

const DOCTOR: &str = "cogemm doctor PROGRAM tells which routines can be taken";
