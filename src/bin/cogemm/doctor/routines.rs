//! Which of a program's routines cogemm would take, and why not the others.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::files::Files;
use crate::drop_in::{DropIn, IntegerModel};
use crate::elf::{Elf, ElfKind};

const LINE: usize = 100;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Takeover {
    /// A drop-in is linked, and comes first.
    Already(PathBuf),
    Preloaded(DropIn),
    /// The drop-in that has the routine is not there.
    Missing(String),
    /// The caller is bound to a copy in this file, which the loader cannot replace.
    LinkedInto(PathBuf),
    /// The loader ignores `LD_PRELOAD` for such a program.
    Privileged,
    Unknown,
}

/// The routines that have one verdict.
pub struct RoutineGroup {
    pub verdict: Takeover,
    pub names: BTreeSet<String>,
    reason: String,
}

pub fn judge(files: &Files, folder: Option<&Path>) -> Vec<RoutineGroup> {
    let width = files.width();
    let mut groups: BTreeMap<Takeover, BTreeSet<String>> = BTreeMap::new();
    for caller in files.callers() {
        for routine in caller.bound_late.union(&caller.defined) {
            if let Some(verdict) = verdict(files, caller, routine, width, folder) {
                groups.entry(verdict).or_default().insert(routine.clone());
            }
        }
    }
    let group = |(verdict, names)| RoutineGroup { reason: reason(&verdict, files, width), verdict, names };
    groups.into_iter().map(group).collect()
}

/// `None` for a symbol that is no routine of ScaLAPACK or COSMA.
fn verdict(files: &Files, caller: &Elf, routine: &str, width: IntegerModel, folder: Option<&Path>) -> Option<Takeover> {
    let Some(drop_in) = DropIn::of(routine) else {
        let is_scalapacks = routine.starts_with('p') && files.scalapacks().any(|file| file.exported.contains(routine));
        return is_scalapacks.then_some(Takeover::Unknown);
    };
    // `cogemm run` loads both of these, so they make one group.
    let shown = if drop_in == DropIn::Cosma { DropIn::Pxgemm } else { drop_in };
    let is_late = caller.bound_late.contains(routine);
    let source = if is_late { files.source(routine) } else { Some(caller) };
    Some(match source {
        Some(file) if file.forwards(routine) => Takeover::Already(file.path.clone()),
        // The loader searches the program before any preloaded library.
        Some(file) if !is_late || files.is_own(file) && file.kind != ElfKind::SharedObject => {
            Takeover::LinkedInto(file.path.clone())
        }
        _ if files.all[0].is_privileged && files.all[0].kind == ElfKind::Program => Takeover::Privileged,
        _ => drop_in.find(width, folder).map_or_else(Takeover::Missing, |_| Takeover::Preloaded(shown)),
    })
}

/// The command that loads `drop_in` for this program.
pub fn command(drop_in: DropIn, files: &Files, width: IntegerModel) -> String {
    // `cogemm run` looks only at the libraries that the program's own file names.
    let program = &files.all[0];
    let sees_width = program.kind == ElfKind::Program && IntegerModel::of_needed(&program.needed) == width;
    let wide = (width == IntegerModel::Ilp64 && !sees_width).then(|| "--ilp64".into());
    let words: Vec<String> = ["cogemm run".into()].into_iter().chain(drop_in.flag()).chain(wide).collect();
    format!("`{}`", words.join(" "))
}

fn reason(verdict: &Takeover, files: &Files, width: IntegerModel) -> String {
    match verdict {
        Takeover::Already(file) => format!("already, by {}", file.display()),
        Takeover::Preloaded(drop_in) => format!("by {}", command(*drop_in, files, width)),
        Takeover::Missing(why) => format!("because {why}"),
        Takeover::LinkedInto(file) => format!("because {} is bound to a copy of its own", file.display()),
        Takeover::Privileged => "because the program is set-user-ID or set-group-ID".into(),
        Takeover::Unknown => "because cogemm has no such routine".into(),
    }
}

impl RoutineGroup {
    pub fn is_taken(&self) -> bool {
        matches!(self.verdict, Takeover::Already(_) | Takeover::Preloaded(_))
    }

    pub fn has(&self, drop_in: DropIn) -> bool {
        self.names.iter().any(|name| DropIn::of(name) == Some(drop_in))
    }

    pub fn text(&self) -> String {
        let mut lines = vec![format!("{:<11}{}:", if self.is_taken() { "taken" } else { "not taken" }, self.reason)];
        for name in &self.names {
            match lines.last_mut() {
                Some(line) if line.len() + name.len() < LINE => *line += &format!(" {name}"),
                _ => lines.push(format!("{:13}{name}", "")),
            }
        }
        lines.join("\n")
    }

    pub fn json(&self) -> impl Iterator<Item = Value> {
        self.names.iter().map(|name| json!({ "name": name, "taken": self.is_taken(), "reason": self.reason }))
    }
}
