//! Whether the kernel that a BLAS has chosen uses narrower vectors than the built-in one would.
//!
//! A library that is older than the processor, or was built for another, falls back to a kernel for an earlier one.
//! The rule goes by the kernel's name and not by a timing, so every run makes the same choice.

use std::ffi::{CStr, c_char, c_int};

use super::loaded::Scope;

/// The x86 instructions of a kernel. Each can do twice the arithmetic of the one before in an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Vectors {
    Sse,
    Avx,
    Avx2WithFma,
    Avx512,
}

/// The names that OpenBLAS and BLIS give to kernels without AVX-512. Any other is taken to suit its processor.
const KERNELS: [(Vectors, &str); 3] = [
    (
        Vectors::Sse,
        "unknown generic katmai coppermine northwood prescott banias atom core2 penryn dunnington nehalem \
         athlon opteron opteron_sse3 barcelona nano bobcat",
    ),
    (Vectors::Avx, "sandybridge bulldozer piledriver steamroller"),
    (Vectors::Avx2WithFma, "haswell excavator zen zen2 zen3"),
];

/// Whether the library in `home` reports a kernel that the built-in one outdoes on this processor.
pub(super) fn are_narrow_in(home: &Scope) -> bool {
    kernel_of(home).is_some_and(|kernel| is_narrower(&kernel, of_builtin()))
}

fn is_narrower(kernel: &str, builtin: Option<Vectors>) -> bool {
    let is_listed = |names: &str| names.split(' ').any(|name| name.eq_ignore_ascii_case(kernel));
    KERNELS.iter().any(|&(vectors, names)| Some(vectors) < builtin && is_listed(names))
}

/// What faer's fast kernels use on this processor; `None` if it has none for it.
fn of_builtin() -> Option<Vectors> {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512f") {
        return Some(Vectors::Avx512);
    } else if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        return Some(Vectors::Avx2WithFma);
    }
    None
}

fn kernel_of(home: &Scope) -> Option<String> {
    // SAFETY: each function is given the type that its library documents, and the names are static strings.
    unsafe {
        let name = match home.function::<unsafe extern "C" fn() -> *const c_char>(c"openblas_get_corename") {
            Some(name) => name(),
            None => {
                let start: unsafe extern "C" fn() = home.function(c"bli_init")?;
                let number: unsafe extern "C" fn() -> c_int = home.function(c"bli_arch_query_id")?;
                let name: unsafe extern "C" fn(c_int) -> *const c_char = home.function(c"bli_arch_string")?;
                start();
                name(number())
            }
        };
        Some(CStr::from_ptr(name.as_ref()?).to_string_lossy().into_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::Vectors::*;
    use super::is_narrower;

    #[test]
    fn a_kernel_loses_only_to_wider_vectors() {
        let loses = |kernel| [None, Some(Avx2WithFma), Some(Avx512)].map(|builtin| is_narrower(kernel, builtin));
        for kernel in ["Prescott", "NEHALEM", "Sandybridge", "generic"] {
            assert_eq!(loses(kernel), [false, true, true], "{kernel}");
        }
        for kernel in ["Haswell", "Zen", "zen3"] {
            assert_eq!(loses(kernel), [false, false, true], "{kernel}");
        }
        for kernel in ["SkylakeX", "Cooperlake", "SapphireRapids", "skx", "zen4", "zen5", "neoversev2", ""] {
            assert_eq!(loses(kernel), [false; 3], "{kernel}");
        }
    }
}
