//! Seeded random calls, and an exact check of their results. The same cases run on threads and on MPI.

use cogemm::{Complex64, Context, Grid, Kind, Layout, Matrix, Op, Scalar};
use fastrand::Rng;

use crate::random;

pub const OPS: [Op; 3] = [Op::Plain, Op::Transpose, Op::ConjTranspose];

/// A submatrix of a larger matrix.
#[derive(Clone, Debug)]
pub struct Window {
    pub layout: Layout,
    pub origin: (usize, usize),
    pub shape: (usize, usize),
    pub op: Op,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub kind: Kind,
    pub alpha: Complex64,
    pub beta: Complex64,
    pub windows: [Window; 3],
}

impl Window {
    pub fn random(rng: &mut Rng, (rows, cols): (usize, usize), op: Op, ranks: usize) -> Window {
        let shape = if op.transposes() { (cols, rows) } else { (rows, cols) };
        let mut margin = || rng.usize(..9) * rng.usize(..2);
        let origin = (margin(), margin());
        let whole = (origin.0 + shape.0 + margin(), origin.1 + shape.1 + margin());
        Window { layout: random::layout(rng, whole, ranks), origin, shape, op }
    }

    pub fn whole(layout: &Layout, op: Op) -> Window {
        Window { layout: layout.clone(), origin: (0, 0), shape: layout.shape(), op }
    }

    pub fn ranges(&self) -> [std::ops::Range<usize>; 2] {
        [self.origin.0..self.origin.0 + self.shape.0, self.origin.1..self.origin.1 + self.shape.1]
    }

    fn contains(&self, i: usize, j: usize) -> bool {
        self.ranges()[0].contains(&i) && self.ranges()[1].contains(&j)
    }

    /// The whole matrix. If `unread`, the window holds NaN.
    fn fill<T: Scalar>(&self, context: &Context, seed: usize, unread: bool) -> Matrix<T> {
        let nan = T::narrow(f64::NAN.into());
        Matrix::from_fn(
            context,
            &self.layout,
            |i, j| if unread && self.contains(i, j) { nan } else { entry(seed, i, j) },
        )
        .unwrap()
    }

    /// Element (i, j) of the window after its operation.
    fn at<T: Scalar>(&self, seed: usize, i: usize, j: usize) -> T {
        let (i, j) = if self.op.transposes() { (j, i) } else { (i, j) };
        let value: T = entry(seed, self.origin.0 + i, self.origin.1 + j);
        if self.op == Op::ConjTranspose { value.conjugate() } else { value }
    }
}

/// Small integers, so that every order of summation gives the same bits.
pub fn entry<T: Scalar>(seed: usize, i: usize, j: usize) -> T {
    let hash = ((i * 7919 + j * 104_729 + seed * 31) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
    T::narrow(Complex64::new((hash % 7) as f64 - 3.0, (hash / 7 % 5) as f64 - 2.0))
}

/// The first element that is not as expected. NaN is never as expected.
pub fn first_wrong<T: Scalar>(c: &Matrix<T>, expected: impl Fn(usize, usize) -> T) -> Result<(), String> {
    c.entries()
        .find(|&(i, j, value)| value != expected(i, j))
        .map_or(Ok(()), |(i, j, value)| Err(format!("C({i}, {j}) is {value:?}, not {:?}", expected(i, j))))
}

impl Case {
    pub fn random(rng: &mut Rng, ranks: usize, longest: usize) -> Case {
        let [m, n, k] = [(); 3].map(|()| if rng.u8(..6) == 0 { rng.usize(..3) } else { rng.usize(1..longest) });
        let mut scalar =
            || [(0.0, 0.0), (1.0, 0.0), (1.0, 0.0), (-0.5, 0.0), (2.0, 1.0), (1.0, -1.0), (3.0, 0.0)][rng.usize(..7)];
        let [alpha, beta] = [scalar(), scalar()].map(|(re, im)| Complex64::new(re, im));
        let operands = [((m, k), OPS[rng.usize(..3)]), ((k, n), OPS[rng.usize(..3)]), ((m, n), Op::Plain)];
        let (alike, grid, block) = (rng.u8(..4) == 0, Grid::squarest(ranks), rng.usize(1..9));
        let windows = operands.map(|(shape, op)| {
            let window = Window::random(rng, shape, op, ranks);
            if alike {
                Window::whole(&Layout::block_cyclic(window.shape, (block, block), &grid).unwrap(), op)
            } else {
                window
            }
        });
        Case { kind: Kind::ALL[rng.usize(..4)], alpha, beta, windows }
    }

    /// `C = 2 A B - C` in f64.
    pub fn of(layouts: &[Layout; 3]) -> Case {
        Case {
            kind: Kind::F64,
            alpha: 2.0.into(),
            beta: (-1.0).into(),
            windows: layouts.each_ref().map(|layout| Window::whole(layout, Op::Plain)),
        }
    }

    /// Makes A the source of `C = alpha op(A) + beta C`.
    pub fn into_sum(mut self, rng: &mut Rng, ranks: usize) -> Case {
        self.windows[0] = Window::random(rng, self.windows[2].shape, self.windows[0].op, ranks);
        self
    }

    pub fn multiply(&self, context: &mut Context) -> Result<(), String> {
        self.run(context, true)
    }

    pub fn add(&self, context: &mut Context) -> Result<(), String> {
        self.run(context, false)
    }

    fn run(&self, context: &mut Context, product: bool) -> Result<(), String> {
        let outcome = match self.kind {
            Kind::F32 => self.run_as::<f32>(context, product),
            Kind::F64 => self.run_as::<f64>(context, product),
            Kind::C32 => self.run_as::<cogemm::Complex32>(context, product),
            _ => self.run_as::<Complex64>(context, product),
        };
        outcome.map_err(|fault| {
            format!(
                "rank {}: {fault}\n{self:?}\n{:?}",
                context.rank(),
                context.options().plan.map(|plan| plan.to_string())
            )
        })
    }

    fn run_as<T: Scalar>(&self, context: &mut Context, product: bool) -> Result<(), String> {
        let (alpha, beta, zero) = (T::narrow(self.alpha), T::narrow(self.beta), T::default());
        let [a, b, c] = &self.windows;
        let (whole_a, whole_b) = (a.fill::<T>(context, 0, alpha == zero), b.fill::<T>(context, 1, alpha == zero));
        let mut whole_c = c.fill::<T>(context, 2, beta == zero);
        let [view_a, view_b] = [(a, &whole_a), (b, &whole_b)].map(|(window, whole)| {
            let [rows, cols] = window.ranges();
            whole.view().sub(rows, cols).unwrap().op(window.op)
        });
        let ([rows, cols], k) = (c.ranges(), view_a.shape().1);
        let view_c = whole_c.view_mut().sub(rows, cols).unwrap();
        let outcome = if product {
            context.gemm(alpha, view_a, view_b, beta, view_c)
        } else {
            context.add(alpha, view_a, beta, view_c)
        };
        outcome.map_err(|error| error.to_string())?;
        first_wrong(&whole_c, |row, col| {
            if !c.contains(row, col) {
                return entry(2, row, col);
            }
            let (i, j) = (row - c.origin.0, col - c.origin.1);
            let term = if product {
                (0..k).fold(zero, |sum, l| sum + a.at::<T>(0, i, l) * b.at(1, l, j))
            } else {
                a.at(0, i, j)
            };
            alpha * term + beta * entry(2, row, col)
        })
    }
}
