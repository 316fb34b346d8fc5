//! Turns C arguments into Rust values, or into errors that name them.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::NonNull;

use cogemm::{Error, Kind, Op, Result};

/// A size, index or rank.
pub fn count(name: &str, value: impl Into<i64>) -> Result<usize> {
    let value = value.into();
    usize::try_from(value).map_err(|_| Error::argument(name, format!("{value} is negative")))
}

/// A list of sizes, indices or ranks.
///
/// # Safety
/// As for [`slice`].
pub unsafe fn counts<T: Copy + Into<i64>>(name: &str, list: *const T, len: usize) -> Result<Vec<usize>> {
    // SAFETY: the caller's promise.
    let list = unsafe { slice(name, list, len) }?;
    list.iter().map(|&value| count(name, value)).collect()
}

pub fn op(name: &str, letter: c_char) -> Result<Op> {
    let letter = character(letter);
    Op::from_letter(letter).ok_or_else(|| Error::argument(name, format!("{letter:?} is not 'N', 'T' or 'C'")))
}

/// The value that stands beside `letter`, in either case, among the `choices`.
pub fn choice<T: Copy>(name: &str, letter: c_char, choices: &[(char, T)]) -> Result<T> {
    let letter = character(letter);
    choices.iter().find(|choice| choice.0 == letter.to_ascii_uppercase()).map(|choice| choice.1).ok_or_else(|| {
        let legal: Vec<String> = choices.iter().map(|choice| format!("{:?}", choice.0)).collect();
        Error::argument(name, format!("{letter:?} is not {}", legal.join(" or ")))
    })
}

pub fn character(letter: c_char) -> char {
    letter.to_ne_bytes()[0].into()
}

/// The element type that `COGEMM_F32` and its like stand for.
pub fn kind(code: c_int) -> Result<Kind> {
    let known = usize::try_from(code).ok().and_then(|code| Kind::ALL.get(code.checked_sub(1)?));
    let problem = || format!("{code} is not COGEMM_F32, COGEMM_F64, COGEMM_C32 or COGEMM_C64");
    known.copied().ok_or_else(|| Error::argument("type", problem()))
}

/// Evaluates `$body` with `$T` as the element type of the C code `$code`, or `$unknown` if there is none.
macro_rules! with_type {
    ($code:expr, $T:ident => $body:expr, $unknown:expr) => {
        match $code {
            1 => {
                type $T = f32;
                $body
            }
            2 => {
                type $T = f64;
                $body
            }
            3 => {
                type $T = num_complex::Complex32;
                $body
            }
            4 => {
                type $T = num_complex::Complex64;
                $body
            }
            _ => $unknown,
        }
    };
}
pub(crate) use with_type;

/// A pointer that is neither null nor misaligned.
pub fn pointer<T>(name: &str, pointer: *const T) -> Result<NonNull<T>> {
    if !pointer.is_aligned() {
        return Err(Error::argument(name, format!("the pointer is not aligned to {} bytes", align_of::<T>())));
    }
    NonNull::new(pointer.cast_mut()).ok_or_else(|| Error::argument(name, "the pointer is null"))
}

/// # Safety
/// `value` is null, misaligned or readable.
pub unsafe fn read<T: Copy>(name: &str, value: *const T) -> Result<T> {
    // SAFETY: the caller's promise.
    Ok(unsafe { pointer(name, value)?.read() })
}

/// # Safety
/// `place` is null, misaligned or writable.
pub unsafe fn write<T>(name: &str, place: *mut T, value: T) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { pointer(name, place)?.write(value) };
    Ok(())
}

/// # Safety
/// `list` is null, misaligned, or readable for `len` items while the result is used.
pub unsafe fn slice<'a, T>(name: &str, list: *const T, len: usize) -> Result<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    if std::alloc::Layout::array::<T>(len).is_err() {
        return Err(Error::argument(name, format!("{len} items cannot fit in memory")));
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts(pointer(name, list)?.as_ptr(), len) })
}

/// # Safety
/// `text` is null or NUL-terminated.
pub unsafe fn text(name: &str, text: *const c_char) -> Result<String> {
    // SAFETY: the caller's promise.
    let text = unsafe { CStr::from_ptr(pointer(name, text)?.as_ptr()) };
    Ok(text.to_string_lossy().into_owned())
}
