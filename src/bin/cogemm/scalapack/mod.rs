//! ScaLAPACK as a rival, loaded at run time so that the command works without it.

mod rival;

use std::ffi::{CStr, CString, c_int, c_void};
use std::mem::transmute_copy;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cogemm::Grid;

use crate::CommandFault;
use crate::team::{FAMILY, Team};

type IntPointer = *const c_int;

/// Which ScaLAPACK to compare with.
#[derive(clap::Args)]
pub struct RivalChoice {
    /// The ScaLAPACK library to compare with [default: the system's, if there is one]
    #[arg(long, value_name = "FILE")]
    scalapack: Option<PathBuf>,
    /// Do not load ScaLAPACK, nor its BLAS
    #[arg(long, conflicts_with = "scalapack")]
    no_scalapack: bool,
}

impl RivalChoice {
    /// The library, or why there is none. That is an error only if one was named.
    pub fn load(&self, team: &Team) -> Result<Result<Scalapack, String>, CommandFault> {
        let found = match &self.scalapack {
            _ if self.no_scalapack => Err("--no-scalapack is given".into()),
            _ if !team.is_mpi() => Err("it needs MPI ranks; start this command with mpirun".into()),
            Some(path) => Scalapack::open(path),
            None => Scalapack::find(),
        };
        match found {
            Err(why) if self.scalapack.is_some() => Err(format!("cannot use ScaLAPACK: {why}").into()),
            found => Ok(found),
        }
    }
}

pub struct Scalapack {
    pub name: String,
    /// The address of its handle from `dlopen`.
    handle: usize,
    start: unsafe extern "C" fn(*mut c_int, *mut c_int),
    map_grid: unsafe extern "C" fn(*mut c_int, IntPointer, IntPointer, IntPointer, IntPointer),
    exit_grid: unsafe extern "C" fn(IntPointer),
}

/// # Safety
/// `library` is open or `RTLD_DEFAULT`, and `F` is the symbol's pointer type.
unsafe fn symbol<F>(library: *mut c_void, name: &CStr) -> Result<F, String> {
    // SAFETY: the caller's promise.
    unsafe {
        let address = libc::dlsym(library, name.as_ptr());
        if address.is_null() {
            Err(format!("it has no {}", name.to_string_lossy()))
        } else {
            Ok(transmute_copy(&address))
        }
    }
}

impl Scalapack {
    fn find() -> Result<Scalapack, String> {
        let family = if FAMILY == Some("MPICH") { "-mpich" } else { "-openmpi" };
        let names = [family, ""].map(|tag| ["", ".2.2", ".2.1", ".2"].map(|end| format!("libscalapack{tag}.so{end}")));
        let found = names.as_flattened().iter().find_map(|name| Scalapack::open(name.as_ref()).ok());
        found.ok_or_else(|| "none was found for this MPI; name one with --scalapack FILE".into())
    }

    /// Loads it for good. Its BLAS becomes the process's, as in a program that links it.
    fn open(path: &Path) -> Result<Scalapack, String> {
        let file = CString::new(path.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
        // SAFETY: the user asked for this library, and each symbol gets the type that ScaLAPACK documents.
        unsafe {
            let library = libc::dlopen(file.as_ptr(), libc::RTLD_LAZY);
            if library.is_null() {
                return Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into_owned());
            }
            let bind = || {
                if symbol::<usize>(library, c"PMPI_Init")
                    .is_ok_and(|its| Ok(its) != symbol(libc::RTLD_DEFAULT, c"PMPI_Init"))
                {
                    return Err(format!("it was built for another MPI than this {}", FAMILY.unwrap_or_default()));
                }
                symbol::<usize>(library, c"pdgemm_")?;
                Ok(Scalapack {
                    name: path.display().to_string(),
                    handle: library.expose_provenance(),
                    start: symbol(library, c"blacs_pinfo_")?,
                    map_grid: symbol(library, c"blacs_gridmap_")?,
                    exit_grid: symbol(library, c"blacs_gridexit_")?,
                })
            };
            let scalapack = bind().map_err(|why| format!("{}: {why}", path.display()))?;
            libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_GLOBAL);
            Ok(scalapack)
        }
    }

    /// # Safety
    /// `F` is the symbol's pointer type.
    unsafe fn symbol<F>(&self, name: &CStr) -> Result<F, String> {
        // SAFETY: the library is never closed.
        unsafe { symbol(std::ptr::with_exposed_provenance_mut(self.handle), name) }
    }

    /// Gives its BLAS this many threads.
    pub fn set_threads(&self, threads: usize) {
        for name in [c"openblas_set_num_threads", c"MKL_Set_Num_Threads"] {
            // SAFETY: both setters take a plain number.
            let _ = unsafe {
                symbol::<unsafe extern "C" fn(c_int)>(libc::RTLD_DEFAULT, name).map(|set| set(threads as c_int))
            };
        }
    }

    /// Collective over the `ranks` ranks of the live communicator `comm`, which has those of `grid`: this rank's
    /// handle on that grid, or -1 if it is outside.
    fn make_grid(&self, comm: c_int, grid: &Grid, [rank, ranks]: [usize; 2]) -> c_int {
        let ((rows, cols), mut blacs) = (grid.shape(), comm);
        let mut map = vec![0; rows * cols];
        for rank in 0..ranks {
            grid.position(rank).into_iter().for_each(|(row, col)| map[col * rows + row] = rank as c_int);
        }
        // SAFETY: the map has `rows` × `cols` ranks of the communicator.
        unsafe {
            (self.start)(&mut 0, &mut 0);
            (self.map_grid)(&mut blacs, map.as_ptr(), &(rows as c_int), &(rows as c_int), &(cols as c_int));
        }
        grid.position(rank).map_or(-1, |_| blacs)
    }
}
