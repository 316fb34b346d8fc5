//! A product of small integers, so that every type gives the exact answer.
//!
//! Each operand is a window of a larger matrix whose border is NaN, and C is NaN where beta is 0.

use cogemm::{Complex32, Complex64, Context, Grid, Kind, Layout, MatMut, MatRef, Matrix, Op, Options, Result, Scalar};

use crate::stand_in::Application;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Pageable,
    Pinned,
    Device,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Right,
    Unchanged,
    Wrong,
}

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub kind: Kind,
    pub sizes: [usize; 3],
    pub ops: [Op; 2],
    pub alpha: f64,
    pub beta: f64,
    pub block: usize,
    pub places: [Place; 3],
    /// B is A's array.
    pub is_gram: bool,
}

pub const OPS: [Op; 3] = [Op::Plain, Op::Transpose, Op::ConjTranspose];
const BORDER: usize = 2;
const NAN: Complex64 = Complex64::new(f64::NAN, f64::NAN);

/// `COGEMM_DEVICE=cuda`, changed by `name=value` words.
pub fn options(settings: &str) -> Options {
    let mut options = Options::default();
    for word in ["device=cuda", "threads=1"].into_iter().chain(settings.split_whitespace()) {
        let (name, value) = word.split_once('=').unwrap();
        options.set(name, value).unwrap();
    }
    options
}

pub fn on_ranks<R: Send>(ranks: usize, settings: &str, body: impl Fn(&mut Context) -> R + Sync) -> Vec<R> {
    Context::on_threads(ranks, options(settings), body).unwrap()
}

/// The setting that cuts each rank's brick of `grid` into `blocks`.
pub fn plan(grid: &str, [m, n, k]: [usize; 3], outer: char) -> String {
    format!("plan=grid={grid},order=CCA,aligned=-,place=mnk,blocks={m}x{n}x{k},outer={outer},keep=-,depth=1")
}

impl Case {
    pub fn new(sizes: [usize; 3]) -> Case {
        Case {
            kind: Kind::F64,
            sizes,
            ops: [Op::Plain; 2],
            alpha: 2.0,
            beta: -1.0,
            block: 5,
            places: [Place::Pageable; 3],
            is_gram: false,
        }
    }

    pub fn random(random: &mut fastrand::Rng, longest: usize, places: &[Place]) -> Case {
        Case {
            kind: Kind::ALL[random.usize(..4)],
            sizes: [(); 3].map(|()| random.usize(1..=longest)),
            ops: [(); 2].map(|()| OPS[random.usize(..3)]),
            alpha: [1.0, -2.0][random.usize(..2)],
            beta: [0.0, 1.0, 3.0][random.usize(..3)],
            block: [1, 3, 8, 64][random.usize(..4)],
            places: [(); 3].map(|()| places[random.usize(..places.len())]),
            is_gram: false,
        }
    }

    /// The Gram product that is most like this one. `op` is the operation on its A.
    pub fn gram(self, op: Op, mirror: Op) -> Case {
        let (Case { sizes: [n, _, k], places: [a, _, c], .. }, other) =
            (self, if op.transposes() { Op::Plain } else { mirror });
        Case { sizes: [n, n, k], ops: [op, other], places: [a, a, c], is_gram: true, ..self }
    }

    #[track_caller]
    pub fn check(&self, context: &mut Context) {
        assert_eq!(
            self.run(context),
            (Ok(()), Verdict::Right),
            "rank {} of {}: {self:?}",
            context.rank(),
            context.ranks()
        );
    }

    /// The call's outcome, and the state of this rank's part of C.
    pub fn run(&self, context: &mut Context) -> (Result<()>, Verdict) {
        let mut application = (self.places != [Place::Pageable; 3]).then(|| Application::on(0));
        self.run_in(context, application.as_mut())
    }

    pub fn run_in(&self, context: &mut Context, application: Option<&mut Application>) -> (Result<()>, Verdict) {
        match self.kind {
            Kind::F32 => self.run_as::<f32>(context, application),
            Kind::F64 => self.run_as::<f64>(context, application),
            Kind::C32 => self.run_as::<Complex32>(context, application),
            _ => self.run_as::<Complex64>(context, application),
        }
    }

    fn number(&self, re: f64, im: f64) -> Complex64 {
        Complex64::new(re, if self.kind.is_complex() { im } else { 0.0 })
    }

    fn stored(&self, operand: usize, i: usize, j: usize) -> Complex64 {
        let operand = if self.is_gram && operand == 1 { 0 } else { operand };
        let hash = ((i * 7919 + j * 104_729 + operand * 31 + 1) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let hash = (hash ^ hash >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        if operand == 2 && self.beta == 0.0 {
            NAN
        } else {
            self.number((hash >> 61) as f64 - 3.0, (hash >> 58 & 7) as f64 - 4.0)
        }
    }

    fn input(&self, operand: usize, i: usize, j: usize) -> Complex64 {
        match self.ops[operand] {
            Op::Plain => self.stored(operand, i, j),
            Op::Transpose => self.stored(operand, j, i),
            Op::ConjTranspose => self.stored(operand, j, i).conj(),
        }
    }

    fn run_as<T: Scalar>(
        &self,
        context: &mut Context,
        mut application: Option<&mut Application>,
    ) -> (Result<()>, Verdict) {
        let ([m, n, k], rank) = (self.sizes, context.rank());
        let (alpha, beta) = (
            self.number(self.alpha, if self.alpha == 1.0 { 0.0 } else { self.alpha }),
            self.number(self.beta, if self.beta == 1.0 { 0.0 } else { self.beta }),
        );
        let turn = |op: Op, rows, cols| if op.transposes() { (cols, rows) } else { (rows, cols) };
        let shapes = [turn(self.ops[0], m, k), turn(self.ops[1], k, n), (m, n)];
        let windows = shapes.map(|(rows, cols)| (BORDER..BORDER + rows, BORDER..BORDER + cols));
        let inside =
            |x: usize, i, j| (windows[x].0.contains(&i) && windows[x].1.contains(&j)).then(|| (i - BORDER, j - BORDER));
        let initial = |x: usize, i, j| inside(x, i, j).map_or(NAN, |(i, j)| self.stored(x, i, j));
        let mut matrices = [0, 1, 2].map(|x| {
            let shape = (shapes[x].0 + 2 * BORDER, shapes[x].1 + 2 * BORDER);
            let layout =
                Layout::block_cyclic(shape, (self.block, self.block), &Grid::squarest(context.ranks())).unwrap();
            Matrix::from_fn(context, &layout, |i, j| T::narrow(initial(x, i, j))).unwrap()
        });
        let mut pointers = [0, 1, 2].map(|x| match &mut application {
            Some(application) => application.place(matrices[x].local_mut(), self.places[x]),
            None => matrices[x].local_mut().as_mut_ptr(),
        });
        pointers[1] = pointers[usize::from(!self.is_gram)];
        let stream = |x: usize| {
            application
                .as_ref()
                .filter(|_| self.places[x] == Place::Device)
                .map(|application| application.stream.cast())
        };
        let layouts = [0, 1, 2].map(|x| matrices[x].layout().clone());
        let ld = |x: usize| layouts[x].local_blocks(rank).first().map_or(1, |block| block.shape().0);
        // SAFETY: each pointer holds this rank's part of its layout, in the place that `stream` says.
        let outcome = unsafe {
            let [a, b] = [0, 1].map(|x| {
                let view = MatRef::from_raw_parts(&layouts[x], rank, pointers[x], ld(x));
                let view = view.sub(windows[x].0.clone(), windows[x].1.clone()).unwrap().op(self.ops[x]);
                if let Some(stream) = stream(x) { view.on_device(stream) } else { view }
            });
            let c = MatMut::from_raw_parts(&layouts[2], rank, pointers[2], ld(2))
                .sub(windows[2].0.clone(), windows[2].1.clone())
                .unwrap();
            context.gemm(
                T::narrow(alpha),
                a,
                b,
                T::narrow(beta),
                if let Some(stream) = stream(2) { c.on_device(stream) } else { c },
            )
        };

        let c = &mut matrices[2];
        application.inspect(|application| application.fetch(pointers[2], c.local_mut(), self.places[2]));
        let product = |i, j| {
            inside(2, i, j).map_or(NAN, |(i, j)| {
                let sum: Complex64 = (0..k).map(|l| self.input(0, i, l) * self.input(1, l, j)).sum();
                alpha * sum + if self.beta == 0.0 { Complex64::ZERO } else { beta * self.stored(2, i, j) }
            })
        };
        let same = |found: Complex64, wanted: Complex64| found == wanted || found.is_nan() && wanted.is_nan();
        let is = |wanted: &dyn Fn(usize, usize) -> Complex64| {
            c.entries().all(|(i, j, value)| same(value.widen(), wanted(i, j)))
        };
        let verdict = match () {
            () if outcome.is_err() && is(&|i, j| initial(2, i, j)) => Verdict::Unchanged,
            () if is(&product) => Verdict::Right,
            () => Verdict::Wrong,
        };
        (outcome, verdict)
    }
}

/// Multiplies untouched matrices of zeros, for tests that look only at what the device was asked to do.
pub fn multiply_zeros(context: &mut Context, [m, n, k]: [usize; 3]) -> Result<()> {
    let grid = Grid::squarest(context.ranks());
    let [a, b, mut c] = [(m, k), (k, n), (m, n)]
        .map(|shape| Matrix::<f64>::zeros(context, &Layout::block_cyclic(shape, (64, 64), &grid).unwrap()).unwrap());
    context.gemm(1.0, &a, &b, 0.0, &mut c)
}
