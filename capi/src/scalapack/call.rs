//! A call's arguments, which a routine's body reads one after another, and its way into the engine.

use cogemm::{Complex64, Context, Grid, Scalar};

use super::descriptor::{Descriptor, Seat, Submatrix};
use super::hand_back::{BodyOutcome, SmallCall};
use super::routine::{Parameter, Pointer, ScalapackRoutine};
use crate::blacs::{Blacs, Member, with_int};
use crate::{guard, registry};

/// One call of a routine. Each method that reads takes the next argument, or the next four, and
/// panics if that is not what the routine has in this place.
pub struct ScalapackCall<'a> {
    routine: &'static ScalapackRoutine,
    blacs: &'static Blacs,
    arguments: &'a [Pointer],
    taken: usize,
}

impl<'a> ScalapackCall<'a> {
    /// # Safety
    /// During `'a`, each argument is null or points to what the routine's parameter in its place
    /// says, with the integers of `blacs`.
    #[inline]
    pub unsafe fn new(routine: &'static ScalapackRoutine, blacs: &'static Blacs, arguments: &'a [Pointer]) -> Self {
        Self { routine, blacs, arguments, taken: 0 }
    }

    #[inline]
    pub fn routine(&self) -> &'static ScalapackRoutine {
        self.routine
    }

    #[inline]
    pub fn blacs(&self) -> &'static Blacs {
        self.blacs
    }

    /// The position of the argument that was taken last, counted from 1 as error codes count.
    #[inline]
    pub fn position(&self) -> i64 {
        self.taken as i64
    }

    /// The next argument. Only an array may be null, as on a rank that holds nothing; any other null ends the job.
    #[inline(always)]
    fn take(&mut self, wanted: Parameter) -> Pointer {
        assert!(self.routine.parameters[self.taken] == wanted, "a routine takes its arguments as what they are");
        let pointer = self.arguments[self.taken];
        self.taken += 1;
        if pointer.is_null() && wanted != Parameter::Array {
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
        // SAFETY: the promise of `new`, and `take` has checked the parameter.
        unsafe { self.blacs.width.read::<1>(self.take(Parameter::Int))[0] }
    }

    /// The first letter of a word, in capitals. The rest never counts.
    #[inline]
    pub fn letter(&mut self) -> u8 {
        // SAFETY: as in `int`.
        unsafe { self.take(Parameter::Letter).cast::<u8>().read() }.to_ascii_uppercase()
    }

    #[inline]
    pub fn scalar<T: Scalar>(&mut self) -> T {
        // SAFETY: as in `int`.
        unsafe { self.take(Parameter::Number(T::KIND)).cast::<T>().read() }
    }

    /// The four arguments that name a submatrix of `size`, with a descriptor of either type.
    #[inline]
    pub fn window(&mut self, size: [i64; 2]) -> Submatrix {
        let (data, start) = (self.take(Parameter::Array), [self.int(), self.int()]);
        // SAFETY: as in `int`.
        let descriptor = unsafe { Descriptor::read(self.blacs.width, self.take(Parameter::Descriptor)) };
        Submatrix { data, start, size, descriptor, position: self.position() }
    }

    /// The same for the routines that read nine entries, whatever type the descriptor claims.
    pub fn window_of_nine(&mut self, size: [i64; 2]) -> Submatrix {
        let (data, start) = (self.take(Parameter::Array), [self.int(), self.int()]);
        // SAFETY: as in `int`.
        let descriptor =
            Descriptor::from_nine(unsafe { self.blacs.width.read(self.take(Parameter::DescriptorOfNine)) });
        Submatrix { data, start, size, descriptor, position: self.position() }
    }

    /// An argument that receives an integer, as the function that sets it.
    pub fn int_output(&mut self) -> impl Fn(i64) + use<'a> {
        let (place, width) = (self.take(Parameter::IntOutput), self.blacs.width);
        // SAFETY: as in `int`, and the function does not outlive `'a`.
        move |value| with_int!(width, Int => unsafe { place.cast::<Int>().write(value as Int) })
    }

    /// The same for a number of the type `T`.
    pub fn number_output<T: Scalar>(&mut self) -> impl Fn(f64) + use<'a, T> {
        let place = self.take(Parameter::NumberOutput(T::KIND));
        // SAFETY: as in `int_output`.
        move |value| unsafe { place.cast::<T>().write(T::narrow(Complex64::from(value))) }
    }

    /// Runs `body`, whose matrices have `bytes`, on the grid's context. The first call for a grid is collective
    /// over it. A `small` call goes back to ScaLAPACK instead, if it is below the size that the user has set.
    #[inline]
    pub fn run(
        &self,
        member: &Member,
        small: Option<SmallCall>,
        bytes: usize,
        body: impl FnOnce(&mut Context, &Seat) -> cogemm::Result<()>,
    ) -> BodyOutcome {
        registry::with_state(self.blacs.communicator(member), bytes, |state| {
            if let Some((below, small)) = state.context.options().scalapack_below.zip(small)
                && (small.smallest as usize) < below
                && let Some(original) = self.routine.original()
            {
                state.context.note_handed_back(self.routine.name);
                return small.hand_back(original, member).map(Some);
            }
            let [rows, cols] = member.shape.map(|len| len as usize);
            let grid = state.grid.get_or_insert_with(|| Grid::new(rows, cols));
            body(&mut state.context, &Seat { grid, rank: member.rank(), place: member.place })?;
            Ok(None)
        })
    }
}

#[cfg(test)]
mod tests {
    use cogemm::Complex64;

    use super::*;

    #[test]
    #[should_panic = "a routine takes its arguments as what they are"]
    fn a_real_factor_cannot_be_read_as_a_complex_one() {
        static HERK: ScalapackRoutine =
            ScalapackRoutine::new(b"PZHERK", "alpha", &[Parameter::named("pzherk", "alpha")]);
        let mut alpha = 2.0_f64;
        let arguments = [(&raw mut alpha).cast()];
        // SAFETY: the one argument is the real number that the routine takes.
        let call = || unsafe { ScalapackCall::new(&HERK, &Blacs::UNCALLED, &arguments) };
        assert_eq!(call().scalar::<f64>(), 2.0);
        call().scalar::<Complex64>();
    }
}
