//! Times cogemm beside its rivals, and beside the plain copies that bound it.

use std::sync::Mutex;

use cogemm::Options;
use rayon::prelude::*;

use crate::cuda::{Current, OnDevice, Pinned, Registered};
use crate::product::{Product, Shape};
use crate::ranks::{Ranks, Threads};
use crate::{Outcome, rivals};

/// The most that a plain copy moves: far more than any cache holds.
const COPY_BYTES: usize = 1 << 30;

const HEADING: &str = "\
GFLOP/s in f64. cuBLAS works on resident data (NaN: it does not fit). GB/s: the matrices' bytes over cogemm's time.
     n        k    memory  ranks  threads    cogemm    cuBLAS  cublasXt  of cuBLAS  of cublasXt   GB/s";

/// Prints the rates of the link, and of these numbers of threads that copy from pageable to pinned memory.
fn copies(bytes: usize, thread_counts: &[usize]) -> Outcome {
    let source = vec![1u8; bytes];
    let (mut pinned, device) = (Pinned::copy_of(&source)?, OnDevice::new(&source)?);
    let rate = |seconds: f64| 1e-9 * bytes as f64 / seconds;
    let up = rate(Threads(1).best_seconds(|| device.write(&pinned))?);
    let down = rate(Threads(1).best_seconds(|| device.read(&mut pinned))?);
    println!("link, with pinned memory: {up:.1} GB/s up, {down:.1} GB/s down");
    for &threads in thread_counts {
        let (pool, share) = (rayon::ThreadPoolBuilder::new().num_threads(threads).build()?, bytes.div_ceil(threads));
        let target = &mut pinned[..];
        let seconds = Threads(1).best_seconds(|| {
            let shares = target.par_chunks_mut(share).zip(source.par_chunks(share));
            pool.install(|| shares.for_each(|(to, from)| to.copy_from_slice(from)));
            Ok(())
        })?;
        println!("host, pageable to pinned memory: {:.1} GB/s with {threads} thread(s)", rate(seconds));
    }
    Ok(())
}

/// Times cogemm and prints its row. If there is to be a timeline, further calls make it, so that it costs no speed.
fn row(
    ranks: &impl Ranks,
    options: &Options,
    product: &mut Product,
    memory: &str,
    [resident, xt]: [f64; 2],
) -> Outcome {
    let (shape, product, mut timed) = (product.shape, Mutex::new(product), options.clone());
    let product = || product.lock().expect("a process has one rank");
    timed.trace = None;
    let (seconds, threads) = ranks.run(timed, |context| {
        let seconds = ranks.best_seconds(|| product().multiply(context))?;
        product().check("cogemm").map(|()| (seconds, context.options().threads.unwrap_or(1)))
    })?[0];
    let (Shape { n, k, .. }, ours) = (shape, shape.gflop() / seconds);
    let case = format!("{n:>6} {k:>8} {memory:>9} {:>6} {threads:>8}", ranks.count());
    let ratios =
        format!("{:>10.2} {:>12.2} {:>6.1}", ours / resident, ours / xt, 1e-9 * shape.bytes() as f64 / seconds);
    ranks.say(&format!("{case} {ours:>9.0} {resident:>9.0} {xt:>9.0} {ratios}"));
    if options.trace.is_some() {
        // The first call of a context also allocates.
        ranks.run(options.clone(), |context| (0..2).try_for_each(|_| product().multiply(context)))?;
        product().check("cogemm with a timeline")?;
    }
    Ok(())
}

fn fitted(ranks: &impl Ranks, asked: Shape) -> Shape {
    let shape = asked.that_fits();
    if shape.bytes() < asked.bytes() {
        ranks.say(&format!(
            "n = {}, k = {} needs more than half of the host's memory, so it is cut down",
            asked.n, asked.k
        ));
    }
    shape
}

/// Squares on one rank. Of the pageable ones, only those with the most threads go into the timeline.
pub fn squares(options: &Options, sizes: &[usize]) -> Outcome {
    let (_gpu, alone) = (Current::new()?, Threads(1));
    let most = alone.run(options.clone(), |context| Ok(context.options().threads.unwrap_or(1)))?[0];
    let counts: Vec<usize> = [1, 4, 16].into_iter().filter(|&count| count < most).chain([most]).collect();
    let with = |threads: usize, is_traced: bool| {
        let mut options = options.clone();
        (options.threads, options.trace) = (Some(threads), options.trace.filter(|_| is_traced));
        options
    };
    copies(sizes.iter().map(|&size| Shape::square(size).bytes()).max().unwrap_or(1).min(COPY_BYTES), &counts)?;
    println!("{HEADING}");
    for &size in sizes {
        let mut product = Product::new(fitted(&alone, Shape::square(size)), 0, 1)?;
        let (resident, xt) = (rivals::resident(&mut product)?, rivals::xt(&mut product)?);
        for &threads in &counts {
            row(&alone, &with(threads, threads == most), &mut product, "pageable", [resident, xt])?;
        }
        let arrays = product.a.iter_mut().chain([&mut product.b, &mut product.c]);
        // SAFETY: `product` was declared first, so it is dropped last.
        let _pinned = arrays.map(|array| unsafe { Registered::new(array) }).collect::<Outcome<Vec<_>>>()?;
        let xt = rivals::xt(&mut product)?;
        row(&alone, &with(1, true), &mut product, "pinned", [resident, xt])?;
    }
    Ok(())
}

/// Aᵀ A from pageable memory, with a rank in each process. Before that, rank 0 gives the whole of A to the rivals.
#[cfg(feature = "mpi")]
pub fn gram(ranks: &impl Ranks, options: &Options, [k, n]: [usize; 2]) -> Outcome {
    let (_gpu, shape, mut rates) = (Current::new()?, fitted(ranks, Shape { n, k, is_gram: true }), [0.0; 2]);
    if ranks.first() == 0 {
        let mut whole = Product::new(shape, 0, 1)?;
        rates = [rivals::resident(&mut whole)?, rivals::xt(&mut whole)?];
    }
    ranks.say(HEADING);
    row(ranks, options, &mut Product::new(shape, ranks.first(), ranks.count())?, "pageable", rates)
}
