//! The C, Fortran and ScaLAPACK interfaces of cogemm.
//!
//! All code and state end up in `libcogemm`. The drop-in libraries only forward to it, so they
//! share one state however many are loaded. `capi/exports` lists what each library exports.

mod api;
mod blacs;
mod cosma;
pub mod guard;
pub mod host;
pub mod registry;
mod scalapack;
mod variants;
