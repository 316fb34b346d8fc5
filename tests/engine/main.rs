//! The engine as its Rust users see it.

mod accuracy;
mod between;
mod cases;
mod errors;
#[cfg(target_arch = "x86_64")]
mod floating_point;
mod hiding;
mod level3;
mod memory;
mod nodes;
mod orders;
#[cfg(feature = "mpi")]
mod over_mpi;
mod overlap;
mod planner;
mod products;
mod random;
mod solving;

use cogemm::{Context, Cyclic, Grid, Layout, Options, Recipe};

fn options(settings: &[(&str, &str)]) -> Options {
    let mut options = Options::default();
    settings.iter().for_each(|(name, value)| options.set(name, value).unwrap());
    options
}

fn on_threads<R: Send>(ranks: usize, options: Options, body: impl Fn(&mut Context) -> R + Sync) -> Vec<R> {
    Context::on_threads(ranks, options, body).unwrap()
}

fn in_nodes<R: Send>(nodes: &[usize], options: Options, body: impl Fn(&mut Context) -> R + Sync) -> Vec<R> {
    Context::on_threads_in_nodes(nodes, options, body).unwrap()
}

fn square(size: usize, block: usize, ranks: usize) -> Layout {
    Layout::block_cyclic((size, size), (block, block), &Grid::squarest(ranks)).unwrap()
}
