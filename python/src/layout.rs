//! Layouts.

use cogemm::{Cyclic, Grid, Layout, LocalBlock, Result};
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::error::exception;

type Pair = (usize, usize);
type Bytes<'py> = Bound<'py, PyByteArray>;

/// What a `cogemm.Layout` wraps. Its hash is the same in every process.
#[pyclass(module = "cogemm._native", frozen, eq, hash)]
#[derive(PartialEq, Eq, Hash)]
pub struct Owners(pub Layout);

fn wrap(layout: Result<Layout>) -> PyResult<Owners> {
    layout.map(Owners).map_err(exception)
}

#[pymethods]
impl Owners {
    #[staticmethod]
    fn block_cyclic(shape: Pair, block: Pair, source: Pair, grid: Pair, ranks: Option<Vec<usize>>) -> PyResult<Self> {
        let rows = Cyclic::new(shape.0, block.0).source(source.0);
        let cols = Cyclic::new(shape.1, block.1).source(source.1);
        let grid = ranks.map_or(Ok(Grid::new(grid.0, grid.1)), |ranks| Grid::with_ranks(grid.0, grid.1, &ranks));
        wrap(grid.and_then(|grid| Layout::cyclic(rows, cols, &grid)))
    }

    #[staticmethod]
    fn squarest_grid(ranks: u32) -> Pair {
        Grid::squarest(ranks as usize).shape()
    }

    #[staticmethod]
    fn row_slabs(counts: Vec<usize>, cols: usize) -> PyResult<Self> {
        wrap(Layout::uneven_row_slabs(&counts, cols))
    }

    #[staticmethod]
    fn column_slabs(rows: usize, counts: Vec<usize>) -> PyResult<Self> {
        wrap(Layout::uneven_column_slabs(rows, &counts))
    }

    #[staticmethod]
    fn replicated(shape: Pair, ranks: usize) -> PyResult<Self> {
        wrap(Layout::replicated(shape, ranks))
    }

    #[staticmethod]
    fn on_rank(shape: Pair, rank: usize) -> Self {
        Owners(Layout::on_rank(shape, rank))
    }

    #[staticmethod]
    fn blocks(row_cuts: Vec<usize>, col_cuts: Vec<usize>, owners: Vec<usize>) -> PyResult<Self> {
        wrap(Layout::blocks(&row_cuts, &col_cuts, &owners))
    }

    #[getter]
    fn shape(&self) -> Pair {
        self.0.shape()
    }

    #[getter]
    fn ranks(&self) -> usize {
        self.0.ranks()
    }

    fn local_shapes(&self, rank: usize) -> Vec<Pair> {
        self.0.local_blocks(rank).iter().map(|block| block.shape()).collect()
    }

    /// The global rows and columns of each local block, as the bytes of `intp` arrays.
    fn local_indices<'py>(&self, py: Python<'py>, rank: usize) -> PyResult<Vec<(Bytes<'py>, Bytes<'py>)>> {
        let of_block = |block: &LocalBlock| Ok((bytes(py, block.rows())?, bytes(py, block.cols())?));
        self.0.local_blocks(rank).iter().map(of_block).collect()
    }
}

/// Python allocates them, so that too long an axis is a `MemoryError`.
fn bytes(py: Python<'_>, indices: impl ExactSizeIterator<Item = usize>) -> PyResult<Bytes<'_>> {
    PyByteArray::new_with(py, indices.len().saturating_mul(size_of::<usize>()).min(isize::MAX as usize), |bytes| {
        bytes.iter_mut().zip(indices.flat_map(usize::to_ne_bytes)).for_each(|(slot, byte)| *slot = byte);
        Ok(())
    })
}
