//! Which libraries `run` and `compare` preload, and the variables that make the loader do it.

use std::ffi::OsString;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use crate::CommandFault;
use crate::drop_in::{DropIn, IntegerModel, find_library};

/// The variable that tells the stopwatch where to write its reports. It is no setting, so it lacks their prefix.
pub const REPORTS: &str = "_COGEMM_STOPWATCH";

/// The drop-ins that are loaded besides those for `p?gemm`.
#[derive(clap::Args, Clone, Copy, Default, PartialEq, Eq)]
#[group(skip)]
pub struct DropInSet {
    /// Take over all that cogemm can: the same as --pblas --cholesky --redist
    #[arg(long)]
    all: bool,
    /// Take over p?symm, p?hemm, p?syrk, p?herk, p?syr2k, p?her2k, p?trmm and p?trsm too
    #[arg(long)]
    pblas: bool,
    /// Take over p?potrf, p?potri, p?trtri, p?lauum, p?sygst, p?hegst, p?syngst and p?hengst too
    #[arg(long)]
    cholesky: bool,
    /// Take over p?gemr2d, p?tran and p?geadd too
    #[arg(long)]
    redist: bool,
}

impl DropInSet {
    pub fn has(self, drop_in: DropIn) -> bool {
        match drop_in {
            DropIn::Pxgemm | DropIn::Cosma => true,
            DropIn::Pblas => self.all || self.pblas,
            DropIn::Cholesky => self.all || self.cholesky,
            DropIn::Redist => self.all || self.redist,
        }
    }

    pub fn with(self, drop_in: DropIn) -> DropInSet {
        let [pblas, cholesky, redist] = OPTIONAL.map(|it| self.has(it) || it == drop_in);
        DropInSet { all: false, pblas, cholesky, redist }
    }

    /// The fewest flags of `cogemm run` that ask for it.
    pub fn flags(self) -> Vec<String> {
        let flags: Vec<String> = OPTIONAL.into_iter().filter(|&it| self.has(it)).filter_map(DropIn::flag).collect();
        if flags.len() == OPTIONAL.len() { vec!["--all".into()] } else { flags }
    }

    pub fn files(self, width: IntegerModel, folder: Option<&Path>) -> Result<Vec<PathBuf>, CommandFault> {
        // libcogemm_pblas has p?gemm too.
        let products = if self.has(DropIn::Pblas) { DropIn::Pblas } else { DropIn::Pxgemm };
        let wanted = [products, DropIn::Cholesky, DropIn::Redist].into_iter().filter(|&it| self.has(it));
        let mut files = wanted.map(|it| it.find(width, folder).map_err(with_cure)).collect::<Result<Vec<_>, _>>()?;
        // A call of COSMA may hide in any library of the program, or behind a script, so its names are always taken.
        // Nobody asks for them, and so a folder that lacks them is no error.
        if width == IntegerModel::Lp64 {
            files.extend(DropIn::Cosma.find(width, files[0].parent()));
        }
        Ok(files)
    }
}

const OPTIONAL: [DropIn; 3] = [DropIn::Pblas, DropIn::Cholesky, DropIn::Redist];

/// The command that loads it.
impl Display for DropInSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cogemm run")?;
        self.flags().iter().try_for_each(|flag| write!(f, " {flag}"))
    }
}

/// The library of `capi/stopwatch`. It must come before the drop-ins.
pub fn stopwatch(folder: Option<&Path>) -> Result<PathBuf, CommandFault> {
    find_library("libcogemm-stopwatch.so", folder).map_err(with_cure)
}

fn with_cure(why: String) -> CommandFault {
    format!("{why}; build it with make, or give its folder with --lib-dir").into()
}

/// The variables that put `libraries` in front of whatever is preloaded already.
pub fn variables(libraries: &[PathBuf]) -> Result<Vec<(&'static str, OsString)>, CommandFault> {
    let (mut names, mut folders) = (Vec::new(), Vec::new());
    for library in libraries {
        let has = |letter: u8| library.as_os_str().as_encoded_bytes().contains(&letter);
        match library.parent().zip(library.file_name()) {
            _ if has(b':') => {
                return Err(format!("the loader cannot take the colon in {}; move it", library.display()).into());
            }
            // The loader splits LD_PRELOAD at spaces, but not its search path.
            Some((folder, name)) if has(b' ') => {
                folders.push(folder.as_os_str());
                names.push(name);
            }
            _ => names.push(library.as_os_str()),
        }
    }
    folders.dedup();
    let lists = [("LD_PRELOAD", names), ("LD_LIBRARY_PATH", folders)].into_iter().filter(|list| !list.1.is_empty());
    Ok(lists.map(|(variable, list)| (variable, before(list.join(":".as_ref()), variable))).collect())
}

/// Puts `first` in front of the list that a variable holds.
fn before(mut first: OsString, variable: &str) -> OsString {
    if let Some(rest) = std::env::var_os(variable).filter(|rest| !rest.is_empty()) {
        first.push(":");
        first.push(rest);
    }
    first
}
