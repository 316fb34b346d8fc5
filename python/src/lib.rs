//! `cogemm._native`: the Rust API without its types. `python/cogemm/_native.pyi` declares it.
//!
//! It takes addresses on trust. The package around it finds them, checks them and keeps their arrays alive.
#![cfg(feature = "extension")]

mod dlpack;
mod engine;
mod error;
mod layout;
mod routines;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::dlpack::read_dlpack;
    #[pymodule_export]
    use crate::engine::Engine;
    #[pymodule_export]
    use crate::layout::Owners;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
