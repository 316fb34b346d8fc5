//! The drop-in libraries: their files, their flags of `cogemm run`, and the routines that each takes over.

use std::path::{Path, PathBuf};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum DropIn {
    Pxgemm,
    Cosma,
    Pblas,
    Cholesky,
    Redist,
}

/// The integers of a ScaLAPACK. Both kinds have the same names for their routines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IntegerModel {
    Lp64,
    Ilp64,
}

impl IntegerModel {
    /// The file name of a ScaLAPACK, or of a drop-in, is all that tells.
    pub fn of_library(name: &str) -> IntegerModel {
        let is_wide = ["scalapack64", "scalapack_64", "scalapack-64"].iter().any(|word| name.contains(word))
            || name.contains("ilp64") && (name.contains("scalapack") || name.starts_with("libcogemm"));
        if is_wide { IntegerModel::Ilp64 } else { IntegerModel::Lp64 }
    }

    /// As far as the libraries that a program names itself show it.
    pub fn of_needed(names: &[String]) -> IntegerModel {
        let is_wide = names.iter().any(|name| IntegerModel::of_library(name) == IntegerModel::Ilp64);
        if is_wide { IntegerModel::Ilp64 } else { IntegerModel::Lp64 }
    }

    pub fn bits(self) -> usize {
        if self == IntegerModel::Ilp64 { 64 } else { 32 }
    }
}

impl DropIn {
    /// The smallest drop-in that has `routine`, which is in lower case and has no underscore at its end.
    pub fn of(routine: &str) -> Option<DropIn> {
        let without_type = |name| str::strip_prefix(name, ['s', 'd', 'c', 'z', 'i']);
        if without_type(routine) == Some("multiply_using_layout")
            || routine.strip_prefix("cosma_p").and_then(without_type) == Some("gemm")
        {
            return Some(DropIn::Cosma);
        }
        match without_type(routine.strip_prefix('p')?)? {
            "gemr2d" => Some(DropIn::Redist),
            _ if routine.starts_with("pi") => None,
            "gemm" => Some(DropIn::Pxgemm),
            "symm" | "hemm" | "syrk" | "herk" | "syr2k" | "her2k" | "trmm" | "trsm" => Some(DropIn::Pblas),
            "potrf" | "potri" | "trtri" | "lauum" | "sygst" | "hegst" | "syngst" | "hengst" => Some(DropIn::Cholesky),
            "geadd" | "tran" | "tranu" | "tranc" => Some(DropIn::Redist),
            _ => None,
        }
    }

    fn name(self) -> &'static str {
        match self {
            DropIn::Pxgemm => "pxgemm",
            DropIn::Cosma => "cosma",
            DropIn::Pblas => "pblas",
            DropIn::Cholesky => "cholesky",
            DropIn::Redist => "redist",
        }
    }

    /// What follows `libcogemm_` in its file's name, and `cogemm-` in its name for pkg-config.
    pub fn full_name(self, width: IntegerModel) -> String {
        // COSMA's interface has 32-bit integers only.
        let suffix = if width == IntegerModel::Ilp64 && self != DropIn::Cosma { "_ilp64" } else { "" };
        format!("{}{suffix}", self.name())
    }

    /// `None` for those that `cogemm run` always loads.
    pub fn flag(self) -> Option<String> {
        (!matches!(self, DropIn::Pxgemm | DropIn::Cosma)).then(|| format!("--{}", self.name()))
    }

    /// Its file in `folder`, or else beside this command or on the library path.
    pub fn find(self, width: IntegerModel, folder: Option<&Path>) -> Result<PathBuf, String> {
        find_library(&format!("libcogemm_{}.so", self.full_name(width)), folder)
    }
}

/// The same for any of the installed libraries.
pub fn find_library(name: &str, folder: Option<&Path>) -> Result<PathBuf, String> {
    let folders = folder.map_or_else(usual_folders, |folder| vec![folder.into()]);
    let mut files = folders.iter().filter_map(|folder| std::path::absolute(folder.join(name)).ok());
    files.find(|file| file.is_file()).ok_or_else(|| {
        format!("{name} is not in {}", folders.first().map_or(Path::new("sight"), |folder| folder).display())
    })
}

fn usual_folders() -> Vec<PathBuf> {
    let prefix = std::env::current_exe().ok().and_then(|command| Some(command.parent()?.parent()?.to_owned()));
    let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    let installed = prefix.iter().flat_map(|prefix| ["lib", "lib64", &multiarch].map(|lib| prefix.join(lib)));
    let path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    installed.chain(std::env::split_paths(&path).filter(|folder| folder.is_absolute())).collect()
}
