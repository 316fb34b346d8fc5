//! The real CUDA back end, run against the stand-in in `tests/cuda-stand-in`.
#![cfg(feature = "cuda")]

mod between;
mod case;
mod devices;
mod failures;
mod gram;
mod guest;
mod level3;
mod memory;
mod ordering;
mod products;
#[allow(dead_code, reason = "it has random plans too")]
#[path = "../engine/random.rs"]
mod random;
mod resident;
mod staging;
mod stand_in;
mod strictness;
mod timing;

use cogemm::{Cyclic, Grid, Layout, Recipe};
