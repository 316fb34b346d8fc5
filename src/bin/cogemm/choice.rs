//! The options that choose a routine, and the call that they make with a product's sizes and layouts.

use cogemm::{Diag, Form, Side, Uplo};

use crate::CommandFault;
use crate::case::TrialCase;
use crate::product::{ProductArgs, Spread};
use crate::routine::{self, RoutineName};

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "The routine")]
pub struct RoutineChoice {
    /// The routine. Its result is M x N
    #[arg(long, value_name = "NAME", default_value = "gemm", ignore_case = true)]
    pub routine: RoutineName,
    /// The side on which a symmetric or triangular A stands: L or R [default: L]
    #[arg(long, value_parser = routine::side)]
    side: Option<Side>,
    /// The triangle that is stored: L or U [default: L]
    #[arg(long, value_parser = routine::uplo)]
    uplo: Option<Uplo>,
    /// U for a unit diagonal, or N [default: N]
    #[arg(long, value_parser = routine::diag)]
    diag: Option<Diag>,
    /// The type of the eigenproblem that hegst reduces: 1, 2 or 3 [default: 1]
    #[arg(long, value_parser = routine::form)]
    form: Option<Form>,
}

impl RoutineChoice {
    /// Refuses what the routine does not take. Each option comes with its argument, and whether it is given.
    pub fn admit<const N: usize>(&self, options: [(&str, &str, bool); N]) -> Result<(), CommandFault> {
        let routine = self.routine;
        match options.into_iter().find(|&(_, argument, given)| given && !routine.takes(argument)) {
            Some((option, ..)) => {
                Err(format!("{routine} does not take {option}; leave it out, or see --routine").into())
            }
            None => Ok(()),
        }
    }

    pub fn admit_letters(&self) -> Result<(), CommandFault> {
        self.admit([
            ("--side", "side", self.side.is_some()),
            ("--uplo", "uplo", self.uplo.is_some()),
            ("--diag", "diag", self.diag.is_some()),
            ("--form", "form", self.form.is_some()),
        ])
    }

    pub fn case(&self, product: &ProductArgs, spreads: [Spread; 3], ranks: usize) -> Result<TrialCase, CommandFault> {
        let (routine, sizes @ [m, n, _]) = (self.routine, product.sizes());
        self.admit_letters()?;
        self.admit(product.optional())?;
        if m != n && !routine.takes("m") {
            return Err(format!("the result of {routine} is square, not {m} x {n}; give its order as -m alone").into());
        }
        if routine.letters("op") == 1 && product.op[0] != product.op[1] {
            return Err(format!("{routine} takes one letter for --op").into());
        }
        let default = TrialCase::new(routine, product.kind());
        let case = TrialCase {
            side: self.side.unwrap_or(default.side),
            uplo: self.uplo.unwrap_or(default.uplo),
            diag: self.diag.unwrap_or(default.diag),
            form: self.form.unwrap_or(default.form),
            ops: product.op,
            ..default
        };
        let problem = (routine == RoutineName::Gemm).then(|| product.problem(spreads, ranks)).transpose()?;
        case.lay_out(sizes, |x, shape| match &problem {
            Some(problem) => Ok(problem.layouts()[x].clone()),
            None => Ok(spreads[x].layout(shape, ranks)?),
        })
    }
}
