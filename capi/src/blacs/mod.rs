//! The host's BLACS: how wide its integers are, which grid a context handle names, and the
//! communicator behind it.
//!
//! libcogemm must load without ScaLAPACK, so it refers to these routines weakly. Unlike `dlsym`,
//! a weak reference also finds a ScaLAPACK that was linked statically.

mod width;

use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::transmute;
use std::ptr::NonNull;
use std::sync::OnceLock;

use mpi::ffi;
use smallvec::SmallVec;

use crate::guard::{self, Fault};
use crate::{host, registry};
pub use width::Width;
pub(crate) use width::with_int;

std::arch::global_asm!(
    ".weak Cblacs_gridinfo, blacs_get_, PB_Cabort, pxerbla_",
    ".pushsection .data.rel.ro.cogemm_weak_blacs, \"aw\"",
    ".balign 8",
    ".globl cogemm_weak_blacs",
    ".hidden cogemm_weak_blacs",
    "cogemm_weak_blacs: .dc.a Cblacs_gridinfo, blacs_get_, PB_Cabort, pxerbla_",
    ".popsection",
);

/// One of the host's routines. Its signature depends on the width of the integers.
type Untyped = unsafe extern "C" fn();

unsafe extern "C" {
    safe static cogemm_weak_blacs: [Option<Untyped>; 4];
}

type GridInfo<Int> = extern "C" fn(Int, &mut Int, &mut Int, &mut Int, &mut Int);
type BlacsGet<Int> = unsafe extern "C" fn(&Int, &Int, &mut Int);
type Abort<Int> = unsafe extern "C" fn(Int, *const c_char, Int);
type Xerbla<Int> = unsafe extern "C" fn(&Int, *const c_char, &Int, usize);

/// What `blacs_get` is asked for the Fortran handle of a grid's communicator.
const COMMUNICATOR: u8 = 10;

/// The routines of the host's ScaLAPACK that we call.
#[derive(Clone, Copy)]
pub struct Blacs {
    pub width: Width,
    grid_info: Untyped,
    get: Untyped,
    abort: Option<Untyped>,
    xerbla: Option<Untyped>,
}

/// A live BLACS grid that this rank belongs to.
#[derive(Clone, Copy)]
pub struct Member {
    /// Private, because `blacs_get` does not check it. Only [`Blacs::member`] gives it a grid.
    handle: i64,
    live: bool,
    /// Rows and columns of the grid.
    pub shape: [i64; 2],
    /// This rank's row and column.
    pub place: [i64; 2],
}

impl Member {
    /// What BLACS says of a handle that names no grid: -1 rows and columns.
    pub fn of_no_grid(handle: i64) -> Self {
        Member { handle, live: false, shape: [-1; 2], place: [-1; 2] }
    }

    /// The BLACS handle, which means nothing to other ranks.
    #[inline]
    pub fn handle(&self) -> i64 {
        self.handle
    }

    /// This rank's number in the grid's communicator, which is always in row-major order.
    pub fn rank(&self) -> usize {
        (self.place[0] * self.shape[1] + self.place[1]) as usize
    }

    /// How many ranks the grid has.
    pub fn ranks(&self) -> usize {
        (self.shape[0] * self.shape[1]) as usize
    }
}

impl Blacs {
    /// For tests that only read arguments.
    #[cfg(test)]
    pub const UNCALLED: Blacs = {
        extern "C" fn never() {
            unreachable!("the test calls no BLACS");
        }
        Blacs { width: Width::Narrow, grid_info: never, get: never, abort: None, xerbla: None }
    };

    /// Fails unless the program has a BLACS with integers of this width, and a running MPI that we can talk to.
    #[inline]
    pub fn of_host(width: Width) -> Result<&'static Self, Fault> {
        static FOUND: OnceLock<Result<Blacs, String>> = OnceLock::new();
        registry::check_mpi()?;
        match cogemm::fork::once(&FOUND, Self::find) {
            Ok(blacs) if blacs.width == width => Ok(blacs),
            Ok(blacs) => Err(blacs.describe_other_width(width)),
            Err(missing) => Err(missing.as_str().into()),
        }
    }

    #[cold]
    fn describe_other_width(&self, ours: Width) -> Fault {
        let (theirs, ours) = (self.width.bits(), ours.bits());
        let with = if self.width == Width::Wide { "with" } else { "without" };
        format!(
            "the program's ScaLAPACK has {theirs}-bit integers, but this routine takes {ours}-bit ones; \
             use the drop-in library, or the cogemm_ routine, {with} _ilp64 at the end of its name"
        )
        .into()
    }

    /// The program's BLACS, of either width, if it has one now and MPI is running. It may load one later.
    pub fn if_present() -> Result<Option<Self>, String> {
        match host::check_mpi().map(|()| Self::find()) {
            // A static link has taken only a part of the library, and the message says how to get the rest.
            Ok(Err(missing)) if cogemm_weak_blacs[..2].iter().any(Option::is_some) => Err(missing),
            found => Ok(found.ok().and_then(Result::ok)),
        }
    }

    /// Whether the program was linked with a BLACS.
    pub fn is_linked() -> bool {
        cogemm_weak_blacs[0].is_some()
    }

    fn find() -> Result<Self, String> {
        let find = |weak: Option<Untyped>, name: &CStr| {
            // SAFETY: each of these names is a function.
            let found = || host::symbol(name).map(|address| unsafe { transmute::<NonNull<c_void>, Untyped>(address) });
            weak.or_else(found).ok_or_else(|| {
                let name = name.to_string_lossy();
                format!(
                    "the program has no {name}; link it with ScaLAPACK, and if that is a static \
                     library add -Wl,-u,{name}"
                )
            })
        };
        let [grid_info, get, abort, xerbla] = cogemm_weak_blacs;
        let grid_info = find(grid_info, c"Cblacs_gridinfo")?;
        // BLACS answers -1 about the handle -1, and so fills as many bytes as its integers have.
        let [mut rows, mut cols, mut row, mut col] = [0; 4];
        // SAFETY: a narrow BLACS reads half of the register, and writes to half of each result.
        let wide = unsafe { transmute::<Untyped, GridInfo<i64>>(grid_info) };
        wide(-1, &mut rows, &mut cols, &mut row, &mut col);
        Ok(Self {
            width: if row == -1 { Width::Wide } else { Width::Narrow },
            grid_info,
            get: find(get, c"blacs_get_")?,
            abort: find(abort, c"PB_Cabort").ok(),
            xerbla: find(xerbla, c"pxerbla_").ok(),
        })
    }

    /// The grid that `handle` names, if it is alive and this rank is in it.
    #[inline]
    pub fn member(&self, handle: i64) -> Option<Member> {
        let [rows, cols, row, col] = with_int!(self.width, Int => {
            let [mut rows, mut cols, mut row, mut col] = [-1; 4];
            // SAFETY: every BLACS gives the routine this signature.
            let grid_info = unsafe { transmute::<Untyped, GridInfo<Int>>(self.grid_info) };
            grid_info(handle as Int, &mut rows, &mut cols, &mut row, &mut col);
            [rows, cols, row, col].map(i64::from)
        });
        let inside = (0..rows).contains(&row) && (0..cols).contains(&col);
        inside.then_some(Member { handle, live: true, shape: [rows, cols], place: [row, col] })
    }

    /// The Fortran handle of the grid's communicator. The C interface would do too, but adds an
    /// entry to a table that BLACS never cleans.
    #[inline]
    pub fn communicator(&self, member: &Member) -> i32 {
        assert!(member.live, "only a grid has a communicator");
        with_int!(self.width, Int => {
            let mut comm = 0;
            // SAFETY: every BLACS gives the routine this signature. The handle is live, which
            // `blacs_get` does not check.
            unsafe { transmute::<Untyped, BlacsGet<Int>>(self.get)(&(member.handle as Int), &COMMUNICATOR.into(), &mut comm) };
            comm as _
        })
    }

    /// The rank in `MPI_COMM_WORLD` of each of the grid's processes, row after row. Local.
    pub fn world_ranks(&self, member: &Member) -> Vec<i32> {
        let cells: Vec<i32> = (0..member.ranks() as i32).collect();
        let mut ranks = cells.clone();
        // SAFETY: MPI is running, the communicator belongs to a live grid, and both lists have the given length.
        unsafe {
            let [mut grid, mut world] = [ffi::RSMPI_GROUP_NULL; 2];
            ffi::MPI_Comm_group(ffi::RSMPI_Comm_f2c(self.communicator(member)), &mut grid);
            ffi::MPI_Comm_group(ffi::RSMPI_COMM_WORLD, &mut world);
            ffi::MPI_Group_translate_ranks(grid, cells.len() as i32, cells.as_ptr(), world, ranks.as_mut_ptr());
            ffi::MPI_Group_free(&mut grid);
            ffi::MPI_Group_free(&mut world);
        }
        ranks
    }

    /// Whether the ranks compare their arguments, so that none may skip a call that looks empty to it.
    pub fn checks_arguments(&self, member: &Member) -> Result<bool, Fault> {
        registry::checks_arguments(self.communicator(member))
    }

    /// Collective: each entry's maximum over the grid. A collective cannot meet BLACS's own messages.
    pub fn greatest(&self, member: &Member, mine: &[i64]) -> Result<SmallVec<[i64; 128]>, Fault> {
        let mut all = SmallVec::from_slice(mine);
        // SAFETY: MPI is running, the communicator belongs to a live grid, and both buffers have `count` entries.
        let status = unsafe {
            let (count, comm) = (i32::try_from(mine.len())?, ffi::RSMPI_Comm_f2c(self.communicator(member)));
            let (from, to): (*const i64, *mut i64) = (mine.as_ptr(), all.as_mut_ptr());
            ffi::MPI_Allreduce(from.cast(), to.cast(), count, ffi::RSMPI_INT64_T, ffi::RSMPI_MAX, comm)
        };
        match status {
            0 => Ok(all),
            _ => Err(format!("MPI_Allreduce failed with the code {status}").into()),
        }
    }

    /// Reports an illegal argument as PBLAS does. Returns only if the host has replaced
    /// `PB_Cabort` with a routine that returns, as ScaLAPACK's testers do.
    #[cold]
    pub fn abort(&self, handle: i64, routine: &str, code: i64, reason: &str) {
        let message = format!("{reason} (code {code})");
        let Some(abort) = self.abort else { guard::abort(routine, &message, code as i32) };
        guard::report(routine, &message);
        let name = CString::new(routine).expect("a routine's name has no NUL");
        // SAFETY: PB_Cabort has this signature, accepts any handle, and only reads the name.
        with_int!(self.width, Int => unsafe { transmute::<Untyped, Abort<Int>>(abort)(handle as Int, name.as_ptr(), code as Int) });
    }

    /// Reports an illegal argument as ScaLAPACK's solvers do, and returns. A rank that knows the `reason` gives it.
    #[cold]
    pub fn warn(&self, handle: i64, routine: &str, info: i64, reason: Option<String>) {
        if let Some(reason) = reason {
            guard::report(routine, &format_args!("{reason} (INFO = {info})"));
        }
        let Some(xerbla) = self.xerbla else { return };
        let name = CString::new(routine).expect("a routine's name has no NUL");
        // SAFETY: PXERBLA has this signature, with the name's length last, and accepts any handle.
        with_int!(self.width, Int => unsafe {
            transmute::<Untyped, Xerbla<Int>>(xerbla)(&(handle as Int), name.as_ptr(), &(-info as Int), routine.len());
        });
    }
}
