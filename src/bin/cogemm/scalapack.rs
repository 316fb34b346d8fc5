//! ScaLAPACK as a rival, loaded at run time so that the command works without it.

use std::ffi::{CStr, CString, c_int, c_void};
use std::mem::transmute_copy;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cogemm::{Complex64, Grid, Kind, Matrix, Problem, Scalar};

use crate::Fault;
use crate::team::{FAMILY, Handle, Team};

type Int = *const c_int;
type Data = *const c_void;
#[rustfmt::skip]
type Gemm = unsafe extern "C" fn(
    *const u8, *const u8, Int, Int, Int, Data,
    Data, Int, Int, Int, Data, Int, Int, Int,
    Data, *mut c_void, Int, Int, Int, usize, usize,
);

/// Which ScaLAPACK to compare with.
#[derive(clap::Args)]
pub struct Choice {
    /// The ScaLAPACK library to compare with [default: the system's, if there is one]
    #[arg(long, value_name = "FILE")]
    scalapack: Option<PathBuf>,
    /// Do not load ScaLAPACK, nor its BLAS
    #[arg(long, conflicts_with = "scalapack")]
    no_scalapack: bool,
}

impl Choice {
    /// The library, or why there is none. That is an error only if one was named.
    pub fn load(&self, team: &Team) -> Result<Result<Scalapack, String>, Fault> {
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
    gemms: [Gemm; 4],
    start: unsafe extern "C" fn(*mut c_int, *mut c_int),
    map_grid: unsafe extern "C" fn(*mut c_int, Int, Int, Int, Int),
    exit_grid: unsafe extern "C" fn(Int),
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
                let gemm = |name| symbol(library, name);
                Ok(Scalapack {
                    name: path.display().to_string(),
                    gemms: [gemm(c"psgemm_")?, gemm(c"pdgemm_")?, gemm(c"pcgemm_")?, gemm(c"pzgemm_")?],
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

    /// Collective: makes the BLACS grid for a product, and gives the BLAS as many threads as cogemm has.
    /// Fails on all ranks alike if `p?gemm` cannot express the product.
    pub fn prepare(&self, problem: &Problem, comm: Handle, rank: usize, threads: usize) -> Result<Rival<'_>, String> {
        let grid = common_grid(problem)?;
        let mut blacs = comm.ok_or("it needs MPI ranks")?;
        let (rows, cols) = grid.shape();
        let mut map = vec![0; rows * cols];
        for rank in 0..problem.layouts()[2].ranks() {
            grid.position(rank).into_iter().for_each(|(row, col)| map[col * rows + row] = rank as c_int);
        }
        // SAFETY: the map has `rows` × `cols` ranks of the live communicator, and both setters take a plain number.
        unsafe {
            for name in [c"openblas_set_num_threads", c"MKL_Set_Num_Threads"] {
                let _ =
                    symbol::<unsafe extern "C" fn(c_int)>(libc::RTLD_DEFAULT, name).map(|set| set(threads as c_int));
            }
            (self.start)(&mut 0, &mut 0);
            (self.map_grid)(&mut blacs, map.as_ptr(), &(rows as c_int), &(rows as c_int), &(cols as c_int));
        }
        let descriptor = |x: usize| {
            let layout = &problem.layouts()[x];
            let ld = layout.local_blocks(rank).first().map_or(layout.shape().0, |block| block.shape().0).max(1);
            layout.as_cyclic().map_or([0; 11], |(rows, cols, _)| {
                let [m, n, imb, inb, mb, nb, ld] =
                    [rows.len, cols.len, rows.first, cols.first, rows.block, cols.block, ld].map(|x| x as c_int);
                let [rsrc, csrc] = [rows, cols].map(|axis| axis.source.map_or(-1, |source| source as c_int));
                [2, blacs, m, n, imb, inb, mb, nb, rsrc, csrc, ld]
            })
        };
        Ok(Rival {
            library: self,
            blacs: grid.position(rank).map(|_| blacs),
            kind: problem.kind(),
            ops: problem.ops().map(|op| op.letter() as u8),
            sizes: problem.sizes().map(|size| size as c_int),
            descriptors: [0, 1, 2].map(descriptor),
        })
    }
}

fn common_grid(problem: &Problem) -> Result<&Grid, &'static str> {
    let [Some(a), Some(b), Some(c)] = problem.layouts().each_ref().map(|layout| layout.as_cyclic()) else {
        return Err("it takes only block-cyclic layouts");
    };
    let too_large = |rank: usize| {
        let blocks = problem.layouts().iter().flat_map(|layout| layout.local_blocks(rank));
        blocks.map(|block| block.shape()).any(|(rows, cols)| rows.saturating_mul(cols) > c_int::MAX as usize / 16 * 15)
    };
    if a.2 != c.2 || b.2 != c.2 {
        Err("it needs the three matrices on one process grid")
    } else if problem.sizes().iter().any(|&size| size > c_int::MAX as usize)
        || (0..problem.layouts()[2].ranks()).any(too_large)
    {
        Err("a size or a local array is too large for its 32-bit integers")
    } else {
        Ok(c.2)
    }
}

/// One product, ready for `p?gemm`. Dropping it ends its grid.
pub struct Rival<'a> {
    library: &'a Scalapack,
    /// `None` on a rank outside the grid.
    blacs: Option<c_int>,
    kind: Kind,
    ops: [u8; 2],
    sizes: [c_int; 3],
    descriptors: [[c_int; 11]; 3],
}

impl Rival<'_> {
    /// Collective.
    ///
    /// # Safety
    /// The matrices have the type and layouts of the product that was prepared.
    pub unsafe fn gemm<T: Scalar>(&self, alpha: T, a: &Matrix<T>, b: &Matrix<T>, beta: T, c: &mut Matrix<T>) {
        let ([m, n, k], [da, db, dc], one) = (&self.sizes, self.descriptors.each_ref().map(|d| d.as_ptr()), &1);
        // A rank without elements still passes addresses that may be read.
        let mut spare = [Complex64::ZERO; 2];
        let spare = spare.as_mut_ptr().cast::<c_void>();
        let [a, b] = [a, b].map(|x| if x.local().is_empty() { spare.cast_const() } else { x.local().as_ptr().cast() });
        let c = if c.local().is_empty() { spare } else { c.local_mut().as_mut_ptr().cast() };
        if self.blacs.is_some() {
            let (gemm, [op_a, op_b]) = (self.library.gemms[self.kind as usize], &self.ops);
            let (alpha, beta) = ((&raw const alpha).cast(), (&raw const beta).cast());
            // SAFETY: the caller's promise; the descriptors were made from those layouts.
            unsafe { gemm(op_a, op_b, m, n, k, alpha, a, one, one, da, b, one, one, db, beta, c, one, one, dc, 1, 1) }
        }
    }
}

impl Drop for Rival<'_> {
    fn drop(&mut self) {
        if let Some(blacs) = &self.blacs {
            // SAFETY: the grid is live, and this rank is in it.
            unsafe { (self.library.exit_grid)(blacs) }
        }
    }
}
