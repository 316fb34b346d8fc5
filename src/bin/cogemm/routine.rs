//! The routines that can be timed, and the arguments that each takes.

use std::fmt::{self, Display};

use clap::ValueEnum;
use cogemm::{Diag, Form, Op, Side, Uplo};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum RoutineName {
    Gemm,
    Symm,
    Hemm,
    Syrk,
    Herk,
    Syr2k,
    Her2k,
    Trmm,
    Trsm,
    Potrf,
    Potri,
    Trtri,
    Lauum,
    #[value(alias = "sygst")]
    Hegst,
    Add,
    Redistribute,
}
use RoutineName::*;

/// The names of the matrices, as in the API. Their places here number them.
pub const MATRICES: [&str; 3] = ["a", "b", "c"];

impl RoutineName {
    pub fn named(name: &str) -> Option<RoutineName> {
        RoutineName::from_str(name, false).ok()
    }

    /// In ScaLAPACK's order.
    pub fn arguments(self) -> &'static [&'static str] {
        match self {
            Gemm => &["op", "m", "n", "k", "alpha", "a", "b", "beta", "c"],
            Symm | Hemm => &["side", "uplo", "m", "n", "alpha", "a", "b", "beta", "c"],
            Syrk | Herk => &["uplo", "op", "n", "k", "alpha", "a", "beta", "c"],
            Syr2k | Her2k => &["uplo", "op", "n", "k", "alpha", "a", "b", "beta", "c"],
            Trmm | Trsm => &["side", "uplo", "op", "diag", "m", "n", "alpha", "a", "b"],
            Potrf | Potri | Lauum => &["uplo", "n", "a"],
            Trtri => &["uplo", "diag", "n", "a"],
            Hegst => &["form", "uplo", "n", "a", "b"],
            Add => &["op", "m", "n", "alpha", "a", "beta", "c"],
            Redistribute => &["op", "m", "n", "a", "c"],
        }
    }

    pub fn takes(self, argument: &str) -> bool {
        self.arguments().contains(&argument)
    }

    pub fn matrices(self) -> impl Iterator<Item = usize> {
        (0..3).filter(move |&x| self.takes(MATRICES[x]))
    }

    /// The matrix that it writes.
    pub fn output(self) -> usize {
        match self {
            _ if self.takes("c") => 2,
            Trmm | Trsm => 1,
            _ => 0,
        }
    }

    /// Whether the result replaces an input.
    pub fn is_in_place(self) -> bool {
        !self.takes("c")
    }

    /// Whether it belongs to the Cholesky family.
    pub fn is_lapack(self) -> bool {
        self.output() == 0
    }

    /// What takes one triangle of its symmetric or Hermitian matrix to the other.
    pub fn mirror(self) -> Op {
        if matches!(self, Symm | Syrk | Syr2k) { Op::Transpose } else { Op::ConjTranspose }
    }

    /// How many letters the argument has; 0 for one that is not made of letters, or is not taken.
    pub fn letters(self, argument: &str) -> usize {
        match argument {
            _ if !self.takes(argument) => 0,
            "op" if matches!(self, Gemm | Syr2k | Her2k) => 2,
            "op" | "side" | "uplo" | "diag" | "form" => 1,
            _ => 0,
        }
    }

    /// The leading term of its operations, as a share of those of an m x n x k product.
    pub fn share(self) -> f64 {
        match self {
            Add | Redistribute => 0.0,
            Gemm | Symm | Hemm | Syr2k | Her2k => 1.0,
            Syrk | Herk | Trmm | Trsm | Hegst => 0.5,
            Potri => 1.0 / 3.0,
            Potrf | Trtri | Lauum => 1.0 / 6.0,
        }
    }
}

impl Display for RoutineName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

fn choice<T: Copy>(text: &str, choices: &[(&str, T)], help: &str) -> Result<T, String> {
    let is_named = |name: &str| text.eq_ignore_ascii_case(name) || text.eq_ignore_ascii_case(&name[..1]);
    choices.iter().find(|choice| is_named(choice.0)).map(|choice| choice.1).ok_or_else(|| format!("give {help}"))
}

pub fn side(text: &str) -> Result<Side, String> {
    choice(text, &[("left", Side::Left), ("right", Side::Right)], "L for left or R for right")
}

pub fn uplo(text: &str) -> Result<Uplo, String> {
    choice(text, &[("lower", Uplo::Lower), ("upper", Uplo::Upper)], "L for lower or U for upper")
}

pub fn diag(text: &str) -> Result<Diag, String> {
    choice(text, &[("non-unit", Diag::NonUnit), ("unit", Diag::Unit)], "N for non-unit or U for unit")
}

pub fn form(text: &str) -> Result<Form, String> {
    choice(text, &[("1", Form::Inverse), ("2", Form::Product), ("3", Form::Product)], "LAPACK's type: 1, 2 or 3")
}
