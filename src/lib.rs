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

mod api;
mod data;
mod engine;
mod level3;
mod planning;
mod system;

pub use api::context::Context;
pub use api::matrix::Matrix;
pub use data::error::{Error, Result};
pub use data::layout::{Cyclic, Grid, Layout, LocalBlock, Order, Uplo};
pub use data::routine::{Diag, Form, Routine, Side, Symmetry};
pub use data::scalar::{Kind, Op, Scalar};
pub use data::view::{MatMut, MatRef};
pub use engine::Forecast;
/// The version of faer that [`Matrix::faer_blocks`] lends to.
pub use faer;
/// The version of the `mpi` crate that [`Context::new`] takes its communicator from.
#[cfg(feature = "mpi")]
pub use mpi;
/// The version of ndarray that [`MatRef::from_ndarray`] borrows from.
#[cfg(feature = "ndarray")]
pub use ndarray;
pub use num_complex::{Complex32, Complex64};
pub use planning::plan::{Plan, Planner, Prediction, Problem, Rate, Rates, Recipe, Source, Traffic};
pub use planning::schedule::{Action, Census};
pub use system::config::{Device, Kernel, Options, parse_rate, parse_size};
#[doc(hidden)]
pub use system::fork;
pub use system::memory::limits::node_memory;
#[doc(hidden)]
pub use system::observe::stopwatch;
pub use system::stats::Stats;

/// Runs the manual's Rust code as doctests.
#[cfg(all(doctest, feature = "mpi"))]
#[doc = include_str!("../docs/rust.md")]
#[doc = include_str!("../docs/memory.md")]
struct Manual;
