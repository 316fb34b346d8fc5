//! A call's arguments, which a routine's body reads one after another, and its way into the engine.

use cogemm::{Complex64, Context, Scalar};

use super::blacs::{Blacs, Member};
use super::descriptor::{Descriptor, Seat, Window};
use super::entry::{Outcome, Pointer, Routine};
use super::width::{Width, with_int};
use crate::guard;

/// One call of a routine. Each method that reads takes the next argument, or the next four.
pub struct Call<'a> {
    pub routine: &'static Routine,
    pub blacs: &'static Blacs,
    arguments: &'a [Pointer],
    taken: usize,
}

impl<'a> Call<'a> {
    /// # Safety
    /// The arguments keep ScaLAPACK's contract for the routine, with the integers of `blacs`, and
    /// each of them will be taken as the kind of argument that it is.
    #[inline]
    pub unsafe fn new(routine: &'static Routine, blacs: &'static Blacs, arguments: &'a [Pointer]) -> Self {
        Self { routine, blacs, arguments, taken: 0 }
    }

    /// The position of the argument that was taken last, counted from 1 as error codes count.
    #[inline]
    pub fn position(&self) -> i64 {
        self.taken as i64
    }

    /// An array, which may be null on a rank that holds nothing.
    #[inline]
    pub fn array(&mut self) -> Pointer {
        self.taken += 1;
        self.arguments[self.taken - 1]
    }

    /// Any other argument. A null pointer ends the job.
    #[inline]
    pub fn pointer(&mut self) -> Pointer {
        let pointer = self.array();
        if pointer.is_null() {
            self.refuse_null();
        }
        pointer
    }

    #[cold]
    fn refuse_null(&self) -> ! {
        let name = self.routine.parameter(self.position());
        guard::abort(self.routine.name, &format_args!("the argument {name} is a null pointer"), 1)
    }

    #[inline]
    pub fn int(&mut self) -> i64 {
        // SAFETY: the promise of `new`.
        unsafe { self.blacs.width.read::<1>(self.pointer())[0] }
    }

    /// The first letter of a word, in capitals. The rest never counts.
    #[inline]
    pub fn letter(&mut self) -> u8 {
        // SAFETY: the promise of `new`.
        unsafe { self.pointer().cast::<u8>().read() }.to_ascii_uppercase()
    }

    #[inline]
    pub fn scalar<T: Scalar>(&mut self) -> T {
        // SAFETY: the promise of `new`.
        unsafe { self.pointer().cast::<T>().read() }
    }

    /// The four arguments that name a submatrix of `size`, with a descriptor of either type.
    #[inline]
    pub fn window(&mut self, size: [i64; 2]) -> Window {
        let (data, start, entries) = (self.array(), [self.int(), self.int()], self.pointer());
        // SAFETY: the promise of `new`.
        let descriptor = unsafe { Descriptor::read(self.blacs.width, entries) };
        Window { data, start, size, descriptor, position: self.position() }
    }

    /// The same for the routines that read nine entries, whatever type the descriptor claims.
    pub fn window_of_nine(&mut self, size: [i64; 2]) -> Window {
        let (data, start, entries) = (self.array(), [self.int(), self.int()], self.pointer());
        // SAFETY: the promise of `new`.
        let descriptor = Descriptor::from_nine(unsafe { self.blacs.width.read(entries) });
        Window { data, start, size, descriptor, position: self.position() }
    }

    /// An argument that receives a number.
    pub fn output(&mut self) -> Output {
        Output { place: self.pointer(), width: self.blacs.width }
    }

    /// Runs `body`, whose matrices have `bytes`, on the grid's context. The call goes back to
    /// ScaLAPACK instead if `smallest`, the least of its sizes, is below what the user has set.
    #[inline]
    pub fn run(
        &self,
        member: &Member,
        smallest: Option<i64>,
        bytes: usize,
        body: impl FnOnce(&mut Context, &Seat) -> cogemm::Result<()>,
    ) -> Outcome {
        self.blacs.with_context(member, bytes, |context, seat| {
            if context.options().scalapack_below.zip(smallest).is_some_and(|(below, size)| (size as usize) < below)
                && let Some(original) = self.routine.original()
            {
                context.note_handed_back(self.routine.name);
                return Ok(Some(original));
            }
            body(context, seat)?;
            Ok(None)
        })
    }
}

/// Where the caller wants a number. It is set as the kind of number that ScaLAPACK's contract names.
#[derive(Clone, Copy)]
pub struct Output {
    place: Pointer,
    width: Width,
}

impl Output {
    pub fn set_int(self, value: i64) {
        // SAFETY: the promise of `Call::new`.
        with_int!(self.width, Int => unsafe { self.place.cast::<Int>().write(value as Int) });
    }

    pub fn set_scalar<T: Scalar>(self, value: f64) {
        // SAFETY: the promise of `Call::new`.
        unsafe { self.place.cast::<T>().write(T::narrow(Complex64::from(value))) };
    }
}
