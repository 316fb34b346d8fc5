//! A large f64 product of which every element is checked exactly, at little cost and without a message.
//!
//! The rows of op(A) and the columns of B are small integers that repeat with a prime period. So C repeats one small
//! table, which a tile in the wrong place does not match.

use cogemm::{Context, Grid, Layout, MatMut, MatRef, Op};
use rayon::prelude::*;

use crate::Outcome;
use crate::trial::small_integer;

const PERIOD: usize = 61;
const BLOCK: (usize, usize) = (32, 32);

/// C is n × n, and A and B are stored as k × n. It is either Bᵀ B, or A B with k = n.
#[derive(Clone, Copy)]
pub struct Shape {
    pub n: usize,
    pub k: usize,
    pub is_gram: bool,
}

impl Shape {
    pub fn square(n: usize) -> Shape {
        Shape { n, k: n, is_gram: false }
    }

    /// A Gram product counts as a full one.
    pub fn gflop(self) -> f64 {
        2e-9 * self.n as f64 * self.n as f64 * self.k as f64
    }

    pub fn bytes(self) -> usize {
        size_of::<f64>() * self.n * (self.n + if self.is_gram { self.k } else { 2 * self.k })
    }

    /// Halved until the matrices take at most half of the node's memory.
    pub fn that_fits(mut self) -> Shape {
        while self.bytes() > cogemm::node_memory() / 2 {
            self.n /= if self.k > self.n { 1 } else { 2 };
            self.k = (self.k / 2).max(1);
        }
        self
    }
}

/// One rank's parts of the matrices.
pub struct Product {
    pub shape: Shape,
    /// None in a Gram product.
    pub a: Option<Vec<f64>>,
    pub b: Vec<f64>,
    pub c: Vec<f64>,
    rank: usize,
    inputs: Layout,
    output: Layout,
    /// The period of C, row after row.
    wanted: Vec<f64>,
}

/// The global rows and columns of a rank's part.
pub fn indices(layout: &Layout, rank: usize) -> Outcome<(Vec<usize>, Vec<usize>)> {
    let block = layout.local_blocks(rank).pop().map(|block| (block.rows().collect(), block.cols().collect()));
    let is_filled = |(rows, cols): &(Vec<usize>, Vec<usize>)| !rows.is_empty() && !cols.is_empty();
    Ok(block.filter(is_filled).ok_or(format!("the matrices are too small for rank {rank} to hold a part"))?)
}

pub fn matrix(layout: &Layout, rank: usize, element: impl Fn(usize, usize) -> f64 + Sync) -> Outcome<Vec<f64>> {
    let ((rows, cols), mut data) = (indices(layout, rank)?, Vec::new());
    let len = rows.len() * cols.len();
    data.try_reserve_exact(len)?;
    data.spare_capacity_mut()[..len].par_chunks_mut(rows.len()).zip(cols).for_each(|(column, j)| {
        column.iter_mut().zip(&rows).for_each(|(place, &i)| _ = place.write(element(i, j)));
    });
    // SAFETY: every column has been written.
    unsafe { data.set_len(len) };
    Ok(data)
}

impl Product {
    pub fn new(shape: Shape, rank: usize, ranks: usize) -> Outcome<Product> {
        let Shape { n, k, is_gram } = shape;
        let layout = |shape| match ranks {
            1 => Ok(Layout::on_rank(shape, 0)),
            _ => Layout::block_cyclic(shape, BLOCK, &Grid::squarest(ranks)),
        };
        let (inputs, output) = (layout((k, n))?, layout((n, n))?);
        let lines = |first: usize| -> Vec<Vec<i8>> {
            (first..first + PERIOD).map(|line| (0..k).map(|l| small_integer(line * k + l) as i8).collect()).collect()
        };
        let (rows, cols) = (lines(if is_gram { 0 } else { PERIOD }), lines(0));
        let dot = |x: &[i8], y: &[i8]| x.iter().zip(y).map(|(&x, &y)| i32::from(x * y)).sum::<i32>().into();
        let wanted = (0..PERIOD * PERIOD).into_par_iter().map(|at| dot(&rows[at / PERIOD], &cols[at % PERIOD]));
        Ok(Product {
            wanted: wanted.collect(),
            a: (!is_gram).then(|| matrix(&inputs, rank, |i, l| rows[i % PERIOD][l].into())).transpose()?,
            b: matrix(&inputs, rank, |l, j| cols[j % PERIOD][l].into())?,
            c: matrix(&output, rank, |_, _| f64::NAN)?,
            shape,
            rank,
            inputs,
            output,
        })
    }

    pub fn multiply(&mut self, context: &mut Context) -> Outcome {
        let ld = |layout: &Layout| layout.local_blocks(self.rank)[0].shape().0;
        let input = |data| MatRef::from_slice(&self.inputs, self.rank, data, ld(&self.inputs));
        let a = match &self.a {
            Some(a) => input(a)?,
            None => input(&self.b)?.op(Op::Transpose),
        };
        let c = MatMut::from_slice(&self.output, self.rank, &mut self.c, ld(&self.output))?;
        Ok(context.gemm(1.0, a, input(&self.b)?, 0.0, c)?)
    }

    /// Checks what `name` has left in C, and spoils it for the next contestant.
    pub fn check(&mut self, name: &str) -> Outcome {
        let (rows, cols) = indices(&self.output, self.rank)?;
        self.c.par_chunks_mut(rows.len()).zip(cols).try_for_each(|(column, j)| {
            for (place, i) in column.iter_mut().zip(&rows) {
                let (found, wanted) =
                    (std::mem::replace(place, f64::NAN), self.wanted[i % PERIOD * PERIOD + j % PERIOD]);
                if found != wanted {
                    let Shape { n, k, .. } = self.shape;
                    return Err(
                        format!("{name} is wrong for n = {n}, k = {k}: C({i}, {j}) is {found}, not {wanted}").into()
                    );
                }
            }
            Ok(())
        })
    }
}
