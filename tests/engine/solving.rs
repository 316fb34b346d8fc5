//! What a solver needs besides products: reductions, filling, ready-made layouts and local access.

use cogemm::{Complex64, Context, Cyclic, Error, Grid, Layout, MatMut, MatRef, Matrix, Op, Options, Scalar};

use crate::{on_threads, options, square};

#[cfg(feature = "mpi")]
#[allow(dead_code, reason = "its main function starts MPI")]
#[path = "../../examples/purify.rs"]
mod purify;

const OPS: [Op; 3] = [Op::Plain, Op::Transpose, Op::ConjTranspose];

/// Layouts of an n x n matrix on up to four ranks, with and without copies.
fn layouts(n: usize) -> Vec<Layout> {
    let shifted = Cyclic::new(n, 2).first(5).source(1);
    let grid = Grid::with_ranks(2, 2, &[3, 0, 2, 1]).unwrap();
    vec![
        square(n, 3, 4),
        Layout::cyclic(shifted.replicated(), shifted, &grid).unwrap(),
        Layout::blocks(&[0, 1, n / 2, n], &[0, n / 3, n], &[1, 1, 0, 3, 3, 1]).unwrap(),
        Layout::row_slabs((n, n), 3).unwrap(),
        Layout::column_slabs((n, n), 4).unwrap(),
        Layout::replicated((n, n), 4).unwrap(),
    ]
}

/// Small integers, so that every order of summation gives the same result.
fn entry<T: Scalar>(seed: usize, op: Op, i: usize, j: usize) -> T {
    let (i, j) = if op.transposes() { (j, i) } else { (i, j) };
    let mixed = i * 7 + j * j * 3 + i * j + seed * 31;
    let value = T::narrow(Complex64::new((mixed % 11) as f64 - 5.0, (mixed % 13) as f64 - 6.0));
    if op == Op::ConjTranspose { value.conjugate() } else { value }
}

fn reductions_are_exact<T: Scalar>(context: &mut Context, n: usize) {
    let places = || (0..n * n).map(|at| (at % n, at / n));
    let layouts = layouts(n);
    for (turn, (layout_a, layout_b)) in layouts.iter().flat_map(|a| layouts.iter().map(move |b| (a, b))).enumerate() {
        let (op_a, op_b) = (OPS[turn % 3], OPS[turn / 4 % 3]);
        let a = Matrix::from_fn(context, layout_a, |i, j| entry::<T>(1, Op::Plain, i, j)).unwrap();
        let b = Matrix::from_fn(context, layout_b, |i, j| entry::<T>(2, Op::Plain, i, j)).unwrap();
        let at = |seed, op, (i, j)| entry::<T>(seed, op, i, j).widen();
        let dot: Complex64 = places().map(|place| at(1, op_a, place).conj() * at(2, op_b, place)).sum();
        let trace: Complex64 = (0..n).map(|i| at(2, op_b, (i, i))).sum();
        let squares: f64 = places().map(|place| at(2, op_b, place).norm_sqr()).sum();
        assert_eq!(context.dot(a.op(op_a), b.op(op_b)), Ok(T::narrow(dot)), "turn {turn}");
        assert_eq!(context.trace(b.op(op_b)), Ok(T::narrow(trace)), "turn {turn}");
        assert_eq!(context.norm(b.op(op_b)), Ok(squares.sqrt()), "turn {turn}");
    }
}

#[test]
fn reductions_count_each_element_once_in_any_layouts() {
    on_threads(4, Options::default(), |context| {
        reductions_are_exact::<f32>(context, 11);
        reductions_are_exact::<Complex64>(context, 14);
    });
}

#[test]
fn a_dot_product_that_exceeds_the_budget_is_taken_in_pieces() {
    on_threads(4, options(&[("max_memory", "256K")]), |context| {
        let (n, rank) = (400, context.rank());
        let a = Matrix::from_fn(context, &Layout::on_rank((n, n), 2), |i, j| (i * n + j) as f64).unwrap();
        let b = Matrix::from_fn(context, &square(n, 7, 4), |i, j| if j == 1 { (i % 2) as f64 } else { 0.0 }).unwrap();
        let wanted = (1..n).step_by(2).map(|j| (n + j) as f64).sum();
        assert_eq!(context.dot(&a, b.op(Op::Transpose)), Ok(wanted), "rank {rank}");
        assert!(context.stats().calls >= (n * n * 8 / (64 << 10)) as u64);
    });
}

#[test]
fn reductions_overflow_and_underflow_only_if_their_results_do() {
    on_threads(2, Options::default(), |context| {
        let layout = Layout::column_slabs((4, 4), 2).unwrap();
        let diagonal = |context: &Context, values: [f64; 4]| {
            Matrix::from_fn(context, &layout, |i, j| if i == j { values[i] } else { 0.0 }).unwrap()
        };
        for size in [2f64.powi(1000), 2f64.powi(-1000), f64::from_bits(1), 0.0] {
            assert_eq!(context.norm(&diagonal(context, [3.0 * size, 0.0, -4.0 * size, 0.0])), Ok(5.0 * size));
        }
        let (huge, ones) = (2f64.powi(1023), diagonal(context, [1.0; 4]));
        let cancelling = diagonal(context, [huge, huge, -huge, -huge / 2.0]);
        assert_eq!(context.trace(&cancelling), Ok(huge / 2.0));
        assert_eq!(context.dot(&cancelling, &ones), Ok(huge / 2.0));
        assert_eq!(context.dot(&cancelling, &cancelling), Ok(f64::INFINITY));
        assert_eq!(context.norm(&diagonal(context, [1.0, f64::NEG_INFINITY, 1.0, 1.0])), Ok(f64::INFINITY));
        assert!(context.norm(&diagonal(context, [1.0, 1.0, 1.0, f64::NAN])).unwrap().is_nan());
        assert_eq!(context.norm(ones.view().sub(1..1, 0..4).unwrap()), Ok(0.0));
        assert_eq!(context.trace(cancelling.view().sub(2..4, 1..3).unwrap()), Ok(0.0));
    });
}

#[test]
fn a_fault_in_a_reduction_reaches_every_rank() {
    on_threads(2, options(&[("check_arguments", "on")]), |context| {
        let (layout, rank) = (square(6, 2, 2), context.rank());
        let a = Matrix::from_fn(context, &layout, |_, _| 1.0).unwrap();
        let message = |error: Error| error.to_string();
        let wide = a.view().sub(0..2, 0..6).unwrap();
        assert!(context.trace(wide.clone()).map_err(message).unwrap_err().contains("it is 2 x 6"));
        assert!(context.dot(&a, wide).map_err(message).unwrap_err().contains("argument b"));
        let start = if rank == 1 { std::ptr::null() } else { a.local().as_ptr() };
        // SAFETY: the pointer is null, or that of a matrix in this layout.
        let broken = unsafe { MatRef::from_raw_parts(&layout, rank, start, 6) };
        assert!(context.norm(broken).map_err(message).unwrap_err().contains("on rank 1, the pointer is null"));
        assert!(matches!(context.norm(a.view().sub(0..2 + rank, 0..6).unwrap()), Err(Error::Mismatch { .. })));
        assert_eq!(context.norm(&a), Ok(6.0));
    });
}

#[test]
fn filling_a_submatrix_counts_from_its_corner_and_leaves_the_rest() {
    on_threads(4, Options::default(), |context| {
        for layout in layouts(9) {
            let mut a = Matrix::from_fn(context, &layout, |_, _| -1.0).unwrap();
            a.view_mut().sub(2..8, 3..9).unwrap().fill(|i, j| (10 * i + j) as f64).unwrap();
            let wanted = |i, j| if (2..8).contains(&i) && j >= 3 { (10 * (i - 2) + j - 3) as f64 } else { -1.0 };
            assert!(a.entries().all(|(i, j, value)| value == wanted(i, j)));
        }
        // SAFETY: a null pointer is allowed.
        let mut nowhere = unsafe { MatMut::from_raw_parts(&square(9, 3, 4), context.rank(), std::ptr::null_mut(), 9) };
        assert!(nowhere.fill(|_, _| 0.0).is_err());
    });
}

#[test]
fn local_data_is_taken_over_and_lent_to_faer() {
    on_threads(4, Options::default(), |context| {
        let layout = &layouts(9)[2];
        let data = Matrix::from_fn(context, layout, |i, j| (10 * i + j) as f64).unwrap().into_local();
        assert!(Matrix::from_local(context, layout, vec![0.0; data.len() + 1]).is_err());
        let mut a = Matrix::from_local(context, layout, data).unwrap();
        a.faer_blocks_mut().for_each(|(_, mut elements)| elements *= cogemm::faer::Scale(2.0));
        assert_eq!(a.faer_blocks().count(), [1, 3, 0, 2][context.rank()]);
        for (block, elements) in a.faer_blocks() {
            let (i, j) = (block.rows().last().unwrap(), block.cols().next().unwrap());
            assert_eq!(
                (elements.shape(), elements[(elements.nrows() - 1, 0)]),
                (block.shape(), (20 * i + 2 * j) as f64)
            );
        }
    });
}

#[test]
fn ready_made_layouts_put_elements_where_the_manual_says() {
    let shapes =
        |layout: Layout| (0..4).map(|rank| layout.local_block(rank, 0).map(|block| block.shape())).collect::<Vec<_>>();
    assert_eq!(shapes(Layout::row_slabs((5, 3), 4).unwrap()), [Some((2, 3)), Some((2, 3)), Some((1, 3)), None]);
    assert_eq!(shapes(Layout::column_slabs((5, 3), 2).unwrap()), [Some((5, 2)), Some((5, 1)), None, None]);
    assert_eq!(shapes(Layout::replicated((5, 3), 3).unwrap()), [Some((5, 3)), Some((5, 3)), Some((5, 3)), None]);
    assert_eq!(shapes(Layout::row_slabs((0, 0), 2).unwrap()), [None; 4]);
    assert!(Layout::row_slabs((5, 3), 0).is_err() && Layout::replicated((5, 3), 0).is_err());

    let grid = Grid::column_major(2, 2);
    let nine = Layout::cyclic(Cyclic::new(20, 3).source(1), Cyclic::new(30, 4), &grid);
    assert_eq!(Layout::from_descriptor(&[1, 77, 20, 30, 3, 4, 1, 0, 12], &grid), nine);
    let eleven = Layout::cyclic(Cyclic::new(20, 3).replicated(), Cyclic::new(30, 4).first(6).source(1), &grid);
    assert_eq!(Layout::from_descriptor(&[2i64, 77, 20, 30, 5, 6, 3, 4, -1, 1, 20], &grid), eleven);
    for bad in
        [&[2, 0, 20, 30, 3, 4, 1, 0, 12][..], &[1, 0, -20, 30, 3, 4, 1, 0, 12], &[1, 0, 20, 30, 3, 4, 2, 0, 12], &[]]
    {
        assert!(Layout::from_descriptor(bad, &grid).is_err(), "{bad:?}");
    }
}

#[test]
fn one_local_block_is_the_one_in_the_list() {
    for (layout, rank) in
        layouts(9).iter().chain(&[Layout::on_rank((0, 4), 1)]).flat_map(|layout| (0..5).map(move |rank| (layout, rank)))
    {
        let (listed, count) = (layout.local_blocks(rank), layout.local_block_count(rank));
        assert_eq!((0..=count).filter_map(|index| layout.local_block(rank, index)).collect::<Vec<_>>(), listed);
        assert_eq!(count, listed.len());
    }
}

#[test]
fn statistics_print_their_figures() {
    let mut stats = cogemm::Stats::default();
    (stats.calls, stats.bytes_sent, stats.peak_bytes_held) = (7, 3 << 20, 2048);
    stats.computing = std::time::Duration::from_millis(1500);
    let text = stats.to_string();
    assert!(
        ["calls      7", "3.0 MiB sent", "2.0 KiB at the peak", "1.5s computing"]
            .iter()
            .all(|part| text.contains(part)),
        "{text}"
    );
    assert!(!text.contains("GPU"));
}

#[cfg(feature = "mpi")]
#[test]
fn the_purification_example_finds_the_exact_energy() {
    let results = on_threads(4, Options::default(), |context| purify::purified_energy(context, 100).unwrap());
    let (energy, steps) = results[0];
    assert!((energy - purify::exact_energy(100)).abs() < 1e-9 && steps < 100, "{energy} after {steps} steps");
    assert!(results.iter().all(|other| other.0.to_bits() == energy.to_bits()));
}
