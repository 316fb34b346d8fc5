//! The host's BLACS: which grid a context handle names, and the communicator behind it.
//!
//! libcogemm must load without ScaLAPACK, so it refers to these routines weakly. Unlike `dlsym`,
//! a weak reference also finds a ScaLAPACK that was linked statically.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::transmute;
use std::ptr::NonNull;
use std::sync::OnceLock;

use cogemm::{Context, Grid};

use super::descriptor::Seat;
use crate::guard::Fault;
use crate::{host, registry};

std::arch::global_asm!(
    ".weak Cblacs_gridinfo, blacs_get_, PB_Cabort",
    ".pushsection .data.rel.ro.cogemm_weak_blacs, \"aw\"",
    ".balign 8",
    ".globl cogemm_weak_blacs",
    ".hidden cogemm_weak_blacs",
    "cogemm_weak_blacs: .dc.a Cblacs_gridinfo, blacs_get_, PB_Cabort",
    ".popsection",
);

unsafe extern "C" {
    safe static cogemm_weak_blacs: [Option<NonNull<c_void>>; 3];
}

type GridInfo = extern "C" fn(c_int, &mut c_int, &mut c_int, &mut c_int, &mut c_int);
type Get = unsafe extern "C" fn(&c_int, &c_int, &mut c_int);
type Abort = unsafe extern "C" fn(c_int, *const c_char, c_int);

/// What `blacs_get` is asked for the Fortran handle of a grid's communicator.
const COMMUNICATOR: c_int = 10;

/// The routines of the host's BLACS and PBLAS that we call.
pub struct Blacs {
    grid_info: GridInfo,
    get: Get,
    abort: Option<Abort>,
}

/// A live BLACS grid that this rank belongs to.
#[derive(Clone, Copy)]
pub struct Member {
    /// The BLACS handle, which means nothing to other ranks.
    pub handle: i32,
    /// Rows and columns of the grid.
    pub shape: [i32; 2],
    /// This rank's row and column.
    pub place: [i32; 2],
}

impl Member {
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
    /// Fails unless the program has a BLACS, and a running MPI that we can talk to.
    #[inline]
    pub fn of_host() -> Result<&'static Self, Fault> {
        static FOUND: OnceLock<Result<Blacs, String>> = OnceLock::new();
        registry::check_mpi()?;
        FOUND.get_or_init(Self::find).as_ref().map_err(|missing| missing.as_str().into())
    }

    /// Whether the program was linked with a BLACS.
    pub fn is_linked() -> bool {
        cogemm_weak_blacs[0].is_some()
    }

    fn find() -> Result<Self, String> {
        let find = |weak: Option<_>, name: &CStr| {
            weak.or_else(|| host::symbol(name)).ok_or_else(|| {
                let name = name.to_string_lossy();
                format!(
                    "the program has no {name}; link it with ScaLAPACK, and if that is a static \
                     library add -Wl,-u,{name}"
                )
            })
        };
        let [grid_info, get, abort] = cogemm_weak_blacs;
        // SAFETY: every BLACS and PBLAS gives these names these signatures.
        unsafe {
            Ok(Self {
                grid_info: transmute::<NonNull<c_void>, GridInfo>(find(grid_info, c"Cblacs_gridinfo")?),
                get: transmute::<NonNull<c_void>, Get>(find(get, c"blacs_get_")?),
                abort: find(abort, c"PB_Cabort").ok().map(|address| transmute::<NonNull<c_void>, Abort>(address)),
            })
        }
    }

    /// The grid that `handle` names, if it is alive and this rank is in it.
    #[inline]
    pub fn member(&self, handle: i32) -> Option<Member> {
        let [mut rows, mut cols, mut row, mut col] = [-1; 4];
        (self.grid_info)(handle, &mut rows, &mut cols, &mut row, &mut col);
        ((0..rows).contains(&row) && (0..cols).contains(&col)).then_some(Member {
            handle,
            shape: [rows, cols],
            place: [row, col],
        })
    }

    /// The Fortran handle of the grid's communicator. The C interface would do too, but adds an
    /// entry to a table that BLACS never cleans.
    #[inline]
    pub fn communicator(&self, member: &Member) -> i32 {
        let mut comm = 0;
        // SAFETY: a `Member` holds a live handle, which `blacs_get` does not check.
        unsafe { (self.get)(&member.handle, &COMMUNICATOR, &mut comm) };
        comm
    }

    /// Runs `body`, whose matrices have `bytes`, on the grid's context.
    /// The first call for a grid is collective over it.
    #[inline]
    pub fn with_context<R>(
        &self,
        member: &Member,
        bytes: usize,
        body: impl FnOnce(&mut Context, &Seat) -> Result<R, Fault>,
    ) -> Result<R, Fault> {
        registry::with_state(self.communicator(member), bytes, |state| {
            let [rows, cols] = member.shape.map(|len| len as usize);
            let grid = state.grid.get_or_insert_with(|| Grid::new(rows, cols));
            body(&mut state.context, &Seat { grid, rank: member.rank(), place: member.place })
        })
    }

    /// Whether the ranks compare their arguments, so that none may skip a call that looks empty to it.
    pub fn checks_arguments(&self, member: &Member) -> Result<bool, Fault> {
        registry::checks_arguments(self.communicator(member))
    }

    /// Reports an illegal argument as PBLAS does. Returns only if the host has replaced
    /// `PB_Cabort` with a routine that returns, as ScaLAPACK's testers do.
    #[cold]
    pub fn refuse(&self, handle: i32, routine: &CStr, code: i32, reason: &str) {
        let name = routine.to_string_lossy();
        let message = format_args!("{reason} (code {code})");
        let Some(abort) = self.abort else { crate::guard::abort(&name, &message, code) };
        crate::guard::report(&name, &message);
        // SAFETY: PB_Cabort accepts any handle, and only reads the name.
        unsafe { abort(handle, routine.as_ptr(), code) }
    }
}
