//! What a program or library defines and needs, read from its file without running it.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use object::{Object, ObjectSymbol, ObjectSymbolTable, ReadCache, RelocationTarget};

use crate::Fault;

pub const GEMMS: [&str; 4] = ["psgemm_", "pdgemm_", "pcgemm_", "pzgemm_"];
/// Symbols that only one family of MPI libraries has.
pub const FAMILIES: [(&str, &str); 2] = [("ompi_mpi_comm_world", "Open MPI"), ("MPIR_Dup_fn", "MPICH")];
pub const MPI: &str = "PMPI_Init";
pub const BLAS: &str = "dgemm_";
/// Every way of linking cogemm brings this symbol.
pub const COGEMM: &str = "cogemm_pdgemm";

/// Only the symbols named above are kept.
pub struct Elf {
    pub path: PathBuf,
    pub defined: BTreeSet<&'static str>,
    /// Those that it uses through the loader, so that a preloaded library can replace them.
    pub bound_late: BTreeSet<&'static str>,
    pub is_static: bool,
    pub is_privileged: bool,
}

fn known(name: Result<&str, object::Error>) -> Option<&'static str> {
    let mut all = GEMMS.into_iter().chain(FAMILIES.map(|family| family.0)).chain([MPI, BLAS, COGEMM]);
    all.find(|&known| name == Ok(known))
}

/// The file that a shell would run for `program`.
pub fn which(program: &Path) -> Option<PathBuf> {
    if program.components().count() > 1 {
        return program.is_file().then(|| program.into());
    }
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path).map(|folder| folder.join(program)).find(|file| file.is_file())
}

impl Elf {
    pub fn read(path: &Path) -> Result<Elf, Fault> {
        let file = std::fs::File::open(path)?;
        let mode = file.metadata()?.mode();
        let cache = ReadCache::new(file);
        let elf = object::File::parse(&cache)?;
        let (defined, needed): (Vec<_>, Vec<_>) = elf.dynamic_symbols().partition(|symbol| !symbol.is_undefined());
        let linked_in = elf.symbols().filter(|symbol| symbol.is_definition());
        let defined: BTreeSet<_> =
            defined.into_iter().chain(linked_in).filter_map(|symbol| known(symbol.name())).collect();
        let mut bound_late: BTreeSet<_> = needed.iter().filter_map(|symbol| known(symbol.name())).collect();
        if GEMMS.iter().any(|name| defined.contains(name)) {
            let targets =
                elf.dynamic_relocations().into_iter().flatten().filter_map(|(_, entry)| match entry.target() {
                    RelocationTarget::Symbol(index) => elf.dynamic_symbol_table()?.symbol_by_index(index).ok(),
                    _ => None,
                });
            bound_late.extend(targets.filter_map(|symbol| known(symbol.name())));
        }
        let is_static = elf.sections().next().is_some() && elf.section_by_name(".interp").is_none();
        Ok(Elf { path: path.into(), defined, bound_late, is_static, is_privileged: mode & 0o6000 != 0 })
    }

    pub fn defines_gemm(&self) -> bool {
        GEMMS.iter().any(|name| self.defined.contains(name))
    }

    pub fn calls_gemm(&self) -> bool {
        GEMMS.iter().any(|name| self.bound_late.contains(name))
    }

    /// For a program that does not have cogemm linked in: a predicate, as in "it is linked statically".
    pub fn why_preloading_fails(&self) -> Option<&'static str> {
        match self {
            _ if self.defined.contains(COGEMM) => None,
            _ if self.defines_gemm() => Some("has p?gemm linked into it"),
            Elf { is_static: true, .. } => Some("is linked statically"),
            Elf { is_privileged: true, .. } => Some("is set-user-ID or set-group-ID"),
            _ => None,
        }
    }
}
