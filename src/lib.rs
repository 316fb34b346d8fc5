//! Multiplies dense matrices that are spread over MPI ranks, on CPUs and NVIDIA GPUs, moving as few
//! bytes as the caller's layouts allow.
//!
//! A [`Layout`] says who owns what, a [`Matrix`] or a borrowed [`MatRef`] or [`MatMut`] holds a
//! rank's share, and a [`Context`] multiplies. Ranks are MPI processes or, as here, threads:
//!
//! ```
//! use cogemm::{Context, Grid, Layout, Matrix, Options};
//!
//! let corners = Context::on_threads(4, Options::default(), |context| -> cogemm::Result<_> {
//!     let layout = Layout::block_cyclic((100, 100), (8, 8), &Grid::new(2, 2))?;
//!     let a = Matrix::from_fn(context, &layout, |i, j| (i + j) as f64)?;
//!     let b = Matrix::from_fn(context, &layout, |_, _| 1.0)?;
//!     let mut c = Matrix::zeros(context, &layout)?;
//!     context.gemm(1.0, &a, &b, 0.0, &mut c)?;
//!     Ok(context.gather(0, &c)?.map(|whole| whole[0]))
//! })?;
//! assert_eq!(corners[0], Ok(Some(4950.0)));
//! # Ok::<(), cogemm::Error>(())
//! ```
//!
//! A [`Planner`] shows how a product would be split, for any number of ranks and with no MPI.

mod backend;
mod call;
mod config;
mod context;
mod dims;
mod engine;
mod error;
mod executor;
#[doc(hidden)]
pub mod fork;
mod index;
mod layout;
mod level3;
mod matrix;
mod memory;
mod nodes;
mod observe;
mod pack;
mod plan;
mod routine;
mod scalar;
mod schedule;
mod stats;
mod transport;
mod traps;
mod view;

pub use config::{Device, Kernel, Options, parse_rate, parse_size};
pub use context::Context;
pub use engine::Forecast;
pub use error::{Error, Result};
/// The version of faer that [`Matrix::faer_blocks`] lends to.
pub use faer;
pub use layout::{Cyclic, Grid, Layout, LocalBlock, Uplo};
pub use matrix::Matrix;
pub use memory::limits::node_memory;
/// The version of the `mpi` crate that [`Context::new`] takes its communicator from.
#[cfg(feature = "mpi")]
pub use mpi;
pub use num_complex::{Complex32, Complex64};
pub use plan::{Plan, Planner, Prediction, Problem, Rate, Rates, Recipe, Source, Traffic};
pub use routine::{Diag, Form, Routine, Side, Symmetry};
pub use scalar::{Kind, Op, Scalar};
pub use schedule::{Action, Census};
pub use stats::Stats;
pub use view::{MatMut, MatRef};

/// Runs the manual's Rust code as doctests.
#[cfg(all(doctest, feature = "mpi"))]
#[doc = include_str!("../docs/rust.md")]
#[doc = include_str!("../docs/memory.md")]
struct Manual;
