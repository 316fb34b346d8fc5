//! Row-major operands on the device, and what a solver does to them between products.

use cogemm::{Complex64, Context, Diag, Grid, Layout, MatMut, MatRef, Matrix, Op, Order, Side, Symmetry, Uplo};

use crate::case::on_ranks;
use crate::stand_in::{Application, StandIn};

const N: usize = 70;

/// Runs every step on `a` and a second matrix in host memory. Returns all that comes of it but `a`.
fn steps(context: &mut Context, a: &mut MatMut<Complex64>) -> (Vec<Complex64>, Vec<f64>, Matrix<Complex64>) {
    let factors = Vec::from_iter((0..N).map(|i| Complex64::new((i % 3) as f64, 1.0)));
    context.mirror(Symmetry::Hermitian, Uplo::Upper, &mut *a).unwrap();
    context.scale_rows(&factors, &mut *a).unwrap();
    context.add_identity(Complex64::I, a.reborrow().sub(3..N, 0..N - 9).unwrap()).unwrap();
    context.scale_columns(&factors, &mut *a).unwrap();
    let mut c = Matrix::zeros(context, &Layout::column_slabs((N, N), context.ranks()).unwrap()).unwrap();
    let adjoint = MatRef::from(&*a).op(Op::ConjTranspose);
    context.gemm(Complex64::ONE, &adjoint, &*a, Complex64::ZERO, &mut c).unwrap();
    let norms = context.column_norms(adjoint).unwrap();
    context.herk(Uplo::Lower, 2.0, &*a, 1.0, &mut c).unwrap();
    context.trmm(Side::Right, Uplo::Upper, Diag::Unit, Complex64::I, &c, &mut *a).unwrap();
    (context.diagonal(&*a).unwrap(), norms, c)
}

#[test]
fn the_device_gives_what_the_host_gives_in_both_orders() {
    let _stand_in = StandIn::new("order=2");
    // With the small budget, a rank's part goes to the host in several pieces.
    for (order, settings) in [(Order::ColumnMajor, ""), (Order::RowMajor, ""), (Order::RowMajor, "max_memory=64K")] {
        on_ranks(2, settings, |context| {
            let (mut application, rank) = (Application::on(0), context.rank());
            let layout = Layout::block_cyclic((N, N), (5, 8), &Grid::new(2, 1)).unwrap().with_order(order);
            let mut on_host = Matrix::from_fn(context, &layout, |i, j| Complex64::new(i as f64, j as f64)).unwrap();
            let (mut fetched, data) = (on_host.clone(), application.upload(on_host.local()));
            let ld = if order == Order::RowMajor { N } else { N / 2 };
            // SAFETY: it was just uploaded.
            let mut a = unsafe { MatMut::from_raw_parts(&layout, rank, data, ld).on_device(application.stream.cast()) };
            assert!(steps(context, &mut a) == steps(context, &mut on_host.view_mut()), "{order} {settings}");
            application.download(data, fetched.local_mut());
            assert!(fetched == on_host, "{order} {settings}");
        });
    }
}
