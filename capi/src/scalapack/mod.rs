//! ScaLAPACK's routines on BLACS grids, under the prefix `cogemm_`. The drop-in libraries in
//! `capi/libs` give them ScaLAPACK's own names.
//!
//! Every argument of these routines is a pointer, so [`entry`] turns each call into a list of
//! pointers, and one body for each family of routines reads that list from left to right.
//!
//! Inside ScaLAPACK most calls are tiny, so the way from an entry point to the engine allocates
//! nothing and looks up no symbol or setting.

mod add;
mod call;
mod cholesky;
mod descriptor;
mod entry;
mod gemr2d;
mod hand_back;
mod illegal;
mod lapack;
mod level3;
mod lifetime;
mod pblas;
mod routine;
