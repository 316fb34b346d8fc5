//! A call without its data, and how cogemm makes it.

use cogemm::{Context, Diag, Form, Kind, Layout, Matrix, Op, Problem, Scalar, Side, Uplo};
use serde_json::{Value, json};

use crate::CommandFault;
use crate::product::Spread;
use crate::routine::MATRICES;
use crate::routine::RoutineName::{self, *};

/// What a routine does not take keeps the value that [`TrialCase::new`] gives it.
#[derive(Clone)]
pub struct TrialCase {
    pub routine: RoutineName,
    pub kind: Kind,
    /// The result is m x n, and k is the length of its sums.
    pub sizes: [usize; 3],
    pub side: Side,
    pub uplo: Uplo,
    pub diag: Diag,
    pub form: Form,
    /// On `a` and `b`.
    pub ops: [Op; 2],
    /// The factors are integers, so that the result is exact.
    pub alpha: i8,
    pub beta: i8,
    /// Of `a`, `b` and `c`, as they are stored. One that is not taken is empty.
    pub layouts: [Layout; 3],
    /// A product whose `b` is `a` again.
    pub twice: bool,
}

impl TrialCase {
    pub fn new(routine: RoutineName, kind: Kind) -> TrialCase {
        TrialCase {
            routine,
            kind,
            sizes: [0; 3],
            side: Side::Left,
            uplo: Uplo::Lower,
            diag: Diag::NonUnit,
            form: Form::Inverse,
            ops: [Op::Plain; 2],
            alpha: 1,
            beta: 0,
            layouts: std::array::from_fn(|_| Layout::on_rank((0, 0), 0)),
            twice: false,
        }
    }

    /// Finishes a case whose other fields are set: from the sizes that the routine takes, it finds the others, and
    /// the shape in which each matrix is stored. `layout` is asked for each, with its number.
    pub fn lay_out(
        mut self,
        [m, n, k]: [usize; 3],
        mut layout: impl FnMut(usize, (usize, usize)) -> Result<Layout, CommandFault>,
    ) -> Result<TrialCase, CommandFault> {
        let routine = self.routine;
        let m = if routine.takes("m") { m } else { n };
        let k = [if self.side == Side::Left { m } else { n }, k][usize::from(routine.takes("k"))];
        self.sizes = [m, n, k];
        let shapes = match routine {
            Gemm => [(m, k), (k, n), (m, n)],
            Add | Redistribute => [(m, n); 3],
            Syrk | Herk | Syr2k | Her2k => [(n, k), (n, k), (n, n)],
            _ => [(k, k), (m, n), (m, n)],
        };
        let allowed = [Op::Plain, routine.mirror()];
        if let Some(op) = self.ops.iter().find(|op| !allowed.contains(op))
            && self.is_update()
            && self.kind.is_complex()
        {
            let [op, other] = [op, &allowed[1]].map(|op| op.letter());
            return Err(format!("op is {op}, but {routine} takes N or {other} for a complex type").into());
        }
        for x in routine.matrices() {
            let (rows, cols) = shapes[x];
            self.layouts[x] = layout(x, if self.op(x).transposes() { (cols, rows) } else { (rows, cols) })?;
        }
        Ok(self)
    }

    /// Whether it is an update of rank k or 2k.
    pub fn is_update(&self) -> bool {
        matches!(self.routine, Syrk | Herk | Syr2k | Her2k)
    }

    pub fn op(&self, x: usize) -> Op {
        if x < self.routine.letters("op") { self.ops[x] } else { Op::Plain }
    }

    /// The product, if that is what it is.
    pub fn problem(&self) -> Option<Problem> {
        let [a, b, c] = &self.layouts;
        (self.routine == Gemm).then(|| Problem::new(self.kind, (a, self.ops[0]), (b, self.ops[1]), c).ok())?
    }

    pub fn flops(&self) -> f64 {
        self.sizes.iter().fold(self.routine.share() * self.kind.flops() as f64, |flops, &size| flops * size as f64)
    }

    /// An argument that is a size.
    pub fn size(&self, argument: &str) -> Option<usize> {
        ["m", "n", "k"].iter().position(|&name| name == argument).map(|index| self.sizes[index])
    }

    /// An argument that is made of letters, if the routine takes it.
    pub fn letters(&self, argument: &str) -> Option<String> {
        Some(match argument {
            _ if self.routine.letters(argument) == 0 => return None,
            "side" => if self.side == Side::Left { "L" } else { "R" }.into(),
            "uplo" => self.uplo.letter().into(),
            "diag" => if self.diag == Diag::Unit { "U" } else { "N" }.into(),
            "form" => if self.form == Form::Inverse { "1" } else { "2" }.into(),
            _ => self.ops[..self.routine.letters("op")].iter().map(|op| op.letter()).collect(),
        })
    }

    /// `f64 LUTN 300 x 20`: the letters and sizes are in the order of the arguments, as in the summary.
    pub fn title(&self) -> String {
        let arguments = || self.routine.arguments().iter();
        let letters: String = arguments().filter_map(|name| self.letters(name)).collect();
        let sizes: Vec<String> = arguments().filter_map(|name| Some(self.size(name)?.to_string())).collect();
        format!("{} {letters} {}", self.kind, sizes.join(" x "))
    }

    /// The same as the fields of a JSON object, with `null` for what the routine does not take.
    pub fn json(&self) -> Value {
        let [m, n, k] = ["m", "n", "k"].map(|name| self.size(name).filter(|_| self.routine.takes(name)));
        let [op, side, uplo, diag, form] = ["op", "side", "uplo", "diag", "form"].map(|name| self.letters(name));
        json!({
            "routine": self.routine.to_string(), "m": m, "n": n, "k": k, "type": self.kind.to_string(),
            "op": op, "side": side, "uplo": uplo, "diag": diag, "form": form,
        })
    }

    /// The layouts of the matrices that it takes, as options spell them.
    pub fn spread_names(&self, spreads: [Spread; 3]) -> Vec<String> {
        self.routine.matrices().map(|x| spreads[x].to_string()).collect()
    }

    /// The same in one line, with one name if they are alike.
    pub fn describe(&self, spreads: [Spread; 3]) -> String {
        let (layouts, names) =
            (self.spread_names(spreads), self.routine.matrices().map(|x| MATRICES[x].to_uppercase()));
        if layouts.iter().all(|layout| *layout == layouts[0]) {
            return layouts[0].clone();
        }
        names.zip(layouts).map(|(name, layout)| format!("{name} {layout}")).collect::<Vec<_>>().join("; ")
    }

    /// What a message calls its result.
    pub fn result(&self) -> String {
        if self.routine == Gemm { "product".into() } else { format!("result of {}", self.routine) }
    }

    /// The matrices that take memory of their own.
    pub fn stored(&self) -> impl Iterator<Item = usize> {
        self.routine.matrices().filter(|&x| !(self.twice && x == 1))
    }

    /// Collective: makes the call.
    pub fn run<T: Scalar>(&self, context: &mut Context, [a, b, c]: &mut [Matrix<T>; 3]) -> cogemm::Result<()> {
        let TrialCase { side, uplo, diag, ops: [op_a, op_b], .. } = *self;
        let [real_alpha, real_beta] = [self.alpha, self.beta].map(f64::from);
        let [alpha, beta] = [real_alpha, real_beta].map(|factor| T::narrow(factor.into()));
        match self.routine {
            Gemm => context.gemm(alpha, a.op(op_a), if self.twice { a.op(op_b) } else { b.op(op_b) }, beta, c),
            Symm => context.symm(side, uplo, alpha, &*a, &*b, beta, c),
            Hemm => context.hemm(side, uplo, alpha, &*a, &*b, beta, c),
            Syrk => context.syrk(uplo, alpha, a.op(op_a), beta, c),
            Herk => context.herk(uplo, real_alpha, a.op(op_a), real_beta, c),
            Syr2k => context.syr2k(uplo, alpha, a.op(op_a), b.op(op_b), beta, c),
            Her2k => context.her2k(uplo, alpha, a.op(op_a), b.op(op_b), real_beta, c),
            Trmm => context.trmm(side, uplo, diag, alpha, a.op(op_a), b),
            Trsm => context.trsm(side, uplo, diag, alpha, a.op(op_a), b),
            Potrf => context.potrf(uplo, a),
            Potri => context.potri(uplo, a),
            Trtri => context.trtri(uplo, diag, a),
            Lauum => context.lauum(uplo, a),
            Hegst => context.hegst(self.form, uplo, a, &*b),
            Add | Redistribute => context.add(alpha, a.op(op_a), beta, c),
        }
    }
}
