//! A Python program is its compiled modules. The interpreter lists those that the script can import.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::Findings;
use super::files::{Files, Listing};
use crate::CommandFault;
use crate::drop_in::DropIn;
use crate::elf::{Elf, MPI};

pub struct Python {
    /// The interpreter, perhaps behind `env`, with its options.
    command: Vec<OsString>,
    /// A file, or the name of a module.
    script: PathBuf,
}

pub fn is_interpreter(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.strip_prefix("python").is_some_and(|version| !version.starts_with(|letter: char| !letter.is_ascii_digit()))
}

impl Python {
    pub fn new(interpreter: &Path, script: &Path) -> Python {
        Python { command: vec![interpreter.into()], script: script.into() }
    }

    /// By its `#!` line, or else by its extension.
    pub fn of_script(script: &Path) -> Option<Python> {
        let mut line = String::new();
        BufReader::new(std::fs::File::open(script).ok()?.take(4096)).read_line(&mut line).ok()?;
        let words: Vec<&str> = line.strip_prefix("#!").unwrap_or_default().split_whitespace().collect();
        if words.iter().any(|word| is_interpreter(word.as_ref())) {
            return Some(Python { command: words.iter().map(OsString::from).collect(), script: script.into() });
        }
        (script.extension()? == "py").then(|| Python::new("python3".as_ref(), script))
    }

    fn modules(&self) -> Result<Vec<Elf>, CommandFault> {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).arg("-c").arg(include_str!("imports.py")).arg(&self.script);
        // Otherwise a file of the current folder could stand in for a standard module, and be run.
        command.env("PYTHONSAFEPATH", "1").stdin(Stdio::null());
        let output = command.output().map_err(|error| format!("cannot run {}: {error}", self.command[0].display()))?;
        if !output.status.success() {
            let complaint = String::from_utf8_lossy(&output.stderr);
            let why = complaint.lines().last().unwrap_or("Python failed");
            return Err(format!("cannot list the imports of {}: {why}", self.script.display()).into());
        }
        let paths = output.stdout.split(|&byte| byte == 0).map(OsStr::from_bytes);
        Ok(paths.filter_map(|path| Elf::read(path.as_ref()).ok()).collect())
    }

    /// The modules that use MPI, ScaLAPACK, COSMA or cogemm, with their libraries. `None` if there is no such module.
    pub fn files(&self, findings: &mut Findings) -> Result<Option<Files>, CommandFault> {
        let matters = |file: &Elf| {
            let mut symbols = file.defined.union(&file.bound_late);
            file.uses_cogemm() || symbols.any(|symbol| symbol == MPI || DropIn::of(symbol).is_some())
        };
        // A process has one library of each name, so modules that need the same ones share a listing.
        let mut listings: BTreeMap<Vec<String>, (Listing, bool)> = BTreeMap::new();
        let (mut libraries, mut modules) = (BTreeMap::new(), Vec::new());
        for module in self.modules()? {
            if !listings.contains_key(&module.needed) {
                let listing = Listing::of(&module)?;
                let one_matters = listing.libraries.iter().any(|path| {
                    *libraries.entry(path.clone()).or_insert_with(|| Elf::read(path).is_ok_and(|file| matters(&file)))
                });
                listings.insert(module.needed.clone(), (listing, one_matters));
            }
            if listings[&module.needed].1 || matters(&module) {
                modules.push(module);
            }
        }
        if modules.is_empty() {
            return Ok(None);
        }
        let names: Vec<String> = modules.iter().map(|module| module.path.display().to_string()).collect();
        findings.fact("modules", format!("it can import {}", names.join(", ")));
        let listings: Vec<&Listing> = modules.iter().map(|module| &listings[&module.needed].0).collect();
        Ok(Some(Files::new(modules, &listings, findings)))
    }
}
