//! Times `potrf`, `trsm` and `syrk` in f64, and checks every element of their results exactly.
//!
//! The factor has a(i) b(j) below its diagonal of ones, where each of a and b is one of −1, 0 and 1, and b is zero in odd
//! places and a in even ones. So products with it follow from running sums, and no step of a solve rounds.

use std::time::Instant;

use cogemm::{Context, Diag, Grid, Layout, MatMut, MatRef, Options, Side, Uplo};
use rayon::prelude::*;

use crate::Outcome;
use crate::cuda::{Current, OnDevice, Place, Registered};
use crate::product::{indices, matrix};
use crate::ranks::Ranks;
use crate::trial::small_integer;

const CALLS: usize = 3;

struct Factor {
    a: Vec<f64>,
    b: Vec<f64>,
    /// The sum of b² below each index.
    squares: Vec<f64>,
}

impl Factor {
    fn new(order: usize) -> Factor {
        let side = |parity: usize| {
            (0..order).map(|i| small_integer(i).clamp(-1.0, 1.0) * f64::from(i % 2 == parity)).collect()
        };
        let (a, b): (Vec<f64>, Vec<f64>) = (side(1), side(0));
        let squares = b.iter().scan(0.0, |sum, b| Some(std::mem::replace(sum, *sum + b * b))).collect();
        Factor { a, b, squares }
    }

    fn at(&self, i: usize, j: usize) -> f64 {
        if i > j { self.a[i] * self.b[j] } else { f64::from(i == j) }
    }

    /// An element of L Lᵀ.
    fn square(&self, i: usize, j: usize) -> f64 {
        let (i, j) = (i.max(j), i.min(j));
        self.a[i] * self.a[j] * self.squares[j] + self.at(i, j)
    }
}

/// GFLOP/s of the best of a few calls: `potrf` takes L Lᵀ to L, `trsm` takes it to Lᵀ, and `syrk` makes it from L.
fn rate(ranks: &impl Ranks, context: &mut Context, routine: &str, order: usize, place: Place) -> Outcome<f64> {
    let (l, rank) = (Factor::new(order), context.rank());
    let layout = Layout::block_cyclic((order, order), (32, 32), &Grid::squarest(context.ranks()))?;
    let (rows, cols) = indices(&layout, rank)?;
    let mut factor = if routine == "potrf" { vec![0.0] } else { matrix(&layout, rank, |i, j| l.at(i, j))? };
    let mut output = matrix(&layout, rank, |_, _| 0.0)?;
    let arrays = [&mut factor, &mut output];
    let copies =
        arrays.iter().filter(|_| place == Place::Device).map(|it| OnDevice::new(it)).collect::<Outcome<Vec<_>>>()?;
    // SAFETY: the arrays were declared first, so they are dropped last.
    let _pinned = arrays
        .into_iter()
        .filter(|_| place == Place::Pinned)
        .map(|it| unsafe { Registered::new(it) })
        .collect::<Outcome<Vec<_>>>()?;
    let mut best = f64::INFINITY;
    for _ in 0..CALLS {
        output.par_chunks_mut(rows.len()).zip(&cols).for_each(|(column, &j)| {
            column
                .iter_mut()
                .zip(&rows)
                .for_each(|(value, &i)| *value = if routine == "syrk" { -1.0 } else { l.square(i, j) });
        });
        copies.last().map_or(Ok(()), |copy| copy.write(&output))?;
        let arrays = if let [a, c] = &copies[..] { [a.0, c.0] } else { [factor.as_mut_ptr(), output.as_mut_ptr()] };
        // SAFETY: the arrays hold this rank's parts, in that place.
        let [a, c] = arrays.map(|array| unsafe {
            let view = MatMut::from_raw_parts(&layout, rank, array, rows.len());
            if place == Place::Device { view.on_device(std::ptr::null_mut()) } else { view }
        });
        ranks.largest(0.0);
        let start = Instant::now();
        match routine {
            "potrf" => context.potrf(Uplo::Lower, c),
            "trsm" => context.trsm(Side::Left, Uplo::Lower, Diag::NonUnit, 1.0, MatRef::from(&a), c),
            _ => context.syrk(Uplo::Lower, 1.0, MatRef::from(&a), 0.0, c),
        }?;
        best = best.min(ranks.largest(start.elapsed().as_secs_f64()));
    }
    copies.last().map_or(Ok(()), |copy| copy.read(&mut output))?;
    let wanted = |i: usize, j: usize| match (routine, i >= j) {
        ("potrf", true) => l.at(i, j),
        ("trsm", _) => l.at(j, i),
        ("syrk", false) => -1.0,
        _ => l.square(i, j),
    };
    let is_right = |(column, &j): (&[f64], &usize)| column.iter().zip(&rows).all(|(&found, &i)| found == wanted(i, j));
    if !output.par_chunks(rows.len()).zip(&cols).all(is_right) {
        return Err(format!("{routine} is wrong for n = {order} in {place:?} memory").into());
    }
    Ok(1e-9 * (order as f64).powi(3) / if routine == "potrf" { 3.0 } else { 1.0 } / best)
}

/// Each process has one rank.
pub fn race(ranks: &impl Ranks, options: &Options, orders: &[usize]) -> Outcome {
    let _gpu = Current::new()?;
    ranks.say("GFLOP/s in f64, for matrices in each kind of memory.\nroutine      n  ranks  threads  pageable    pinned    device");
    let table = |context: &mut Context| {
        for (&order, routine) in orders.iter().flat_map(|order| ["potrf", "trsm", "syrk"].map(|name| (order, name))) {
            let threads = context.options().threads.unwrap_or(1);
            let mut row = format!("{routine:<7} {order:>6} {:>6} {threads:>8}", ranks.count());
            for place in Place::ALL {
                row += &format!(" {:>9.0}", rate(ranks, context, routine, order, place)?);
            }
            ranks.say(&row);
        }
        Ok(())
    };
    ranks.run(options.clone(), table).map(drop)
}
