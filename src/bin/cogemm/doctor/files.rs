//! The files that would make up a program's process.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::Findings;
use crate::CommandFault;
use crate::drop_in::{DropIn, IntegerModel};
use crate::elf::{Elf, ElfKind};

/// In the order in which the loader searches them for a symbol.
pub struct Files {
    pub all: Vec<Elf>,
    /// How many of the first are the program itself: one file, or the compiled modules of a Python program.
    pub own: usize,
}

/// What the loader would do for one file.
#[derive(Default)]
pub struct Listing {
    pub libraries: Vec<PathBuf>,
    /// Why it would not load, each with its cure.
    faults: Vec<(String, &'static str)>,
}

impl Listing {
    pub fn of(file: &Elf) -> Result<Listing, CommandFault> {
        let mut listing = Listing::default();
        if file.kind == ElfKind::StaticProgram {
            return Ok(listing);
        }
        let ldd = Command::new("ldd").arg("--").arg(&file.path).env("LC_ALL", "C").stdin(Stdio::null()).output();
        let ldd = ldd.map_err(|error| format!("cannot run ldd to list the program's libraries: {error}"))?;
        for line in String::from_utf8_lossy(&[ldd.stdout, ldd.stderr].concat()).lines().map(str::trim) {
            let (name, place) = line.split_once(" => ").unwrap_or((line, line));
            match place.rsplit_once(" (0x") {
                Some((path, _)) if path.contains('/') => listing.libraries.push(path.into()),
                _ if place == "not found" => listing.faults.push((
                    format!("the program needs {name}, which is not found"),
                    "load its module, or add its folder to LD_LIBRARY_PATH",
                )),
                _ if line.contains("' not found (required by ") && !line.contains("weak version") => {
                    listing.faults.push((
                        format!("a library is too old: {}", line.split_once(": ").map_or(line, |parts| parts.1)),
                        "put a newer one first, or use a build of the program for this system",
                    ));
                }
                _ => {}
            }
        }
        Ok(listing)
    }
}

impl Files {
    /// `own`, followed by the libraries of `listings`.
    pub fn new(own: Vec<Elf>, listings: &[&Listing], findings: &mut Findings) -> Files {
        let mut files = Files { own: own.len(), all: own };
        for listing in listings {
            listing.faults.iter().for_each(|(problem, cure)| findings.problem(problem, *cure));
            for path in &listing.libraries {
                if files.all.iter().all(|file| file.path != *path) {
                    files.all.extend(Elf::read(path));
                }
            }
        }
        files
    }

    /// The file in which the loader would find `symbol`.
    pub fn source(&self, symbol: &str) -> Option<&Elf> {
        self.all.iter().find(|file| file.exported.contains(symbol))
    }

    pub fn is_own(&self, file: &Elf) -> bool {
        self.all[..self.own].iter().any(|own| own.path == file.path)
    }

    /// The libraries that export a `p?gemm` that is not ours.
    pub fn scalapacks(&self) -> impl Iterator<Item = &Elf> {
        self.all[self.own..].iter().filter(|file| {
            file.defines(DropIn::Pxgemm).is_some_and(|gemm| file.exported.contains(gemm) && !file.forwards(gemm))
        })
    }

    /// The files whose calls are the program's: all but cogemm, and the libraries that serve it these routines.
    /// A library that has a ScaLAPACK linked into it for its own use counts as part of the program.
    pub fn callers(&self) -> impl Iterator<Item = &Elf> {
        let serves = |library: &Elf| {
            let mut routines = library.exported.iter().filter(|routine| DropIn::of(routine).is_some());
            let is_named_so = ["scalapack", "libcosma"].iter().any(|word| library.file_name().contains(word));
            let imports = |file: &Elf, routine| file.bound_late.contains(routine) && !file.defined.contains(routine);
            is_named_so || routines.any(|routine| self.all.iter().any(|file| imports(file, routine)))
        };
        self.all.iter().filter(move |file| self.is_own(file) || !file.is_ours() && !serves(file))
    }

    pub fn width(&self) -> IntegerModel {
        let real = |file: &Elf| file.path.canonicalize().unwrap_or_default();
        let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        IntegerModel::of_needed(
            &self.scalapacks().flat_map(|file| [file.file_name(), name(&real(file))]).collect::<Vec<_>>(),
        )
    }
}
