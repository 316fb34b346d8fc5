//! Chooses a plan, and turns it into one rank's tasks. Nothing here calls MPI or CUDA.

pub(crate) mod plan;
pub(crate) mod schedule;
