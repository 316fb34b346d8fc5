//! Checks a call's result at O(n²) cost, by what both sides of its equation make of a random vector.
//!
//! The checks read the caller's elements themselves, only those that the routine may read, and share no code with
//! the engine. A routine that multiplies is held to [`product`]'s equation, and one that solves to [`residual`]'s.
//! They let sums overflow and compare NaN on purpose, so they run with the host's traps off, and leave it no flag.

mod elements;
mod growth;
mod powers;
mod product;
mod residual;
mod scales;
#[cfg(test)]
mod tests;
mod verdict;

use num_complex::Complex64;

use crate::data::call::Call;
use crate::data::dims::Operand::C;
use crate::data::error::Result;
use crate::data::traps::untrapped;
use crate::data::view::Location;
use crate::system::transport::Transport;
use elements::UsedTerms;
use product::Sums;
use residual::Residual;
use verdict::solves;
pub(super) use verdict::{CheckVerdict, show};

pub(super) enum Check {
    Settled(CheckVerdict),
    Product(Box<Sums>),
    Residual(Box<Residual>),
}

impl Check {
    /// Collective: reads the inputs. The routine is not a sum.
    pub fn before(transport: &mut dyn Transport, call: &Call, seed: u64) -> Result<Check> {
        untrapped(|| Check::read_inputs(transport, call, seed))
    }

    fn read_inputs(transport: &mut dyn Transport, call: &Call, seed: u64) -> Result<Check> {
        if call.views[C].shape().contains(&0) || !UsedTerms::of(call).product && call.beta == Complex64::ONE {
            return Ok(Check::Settled(CheckVerdict::Passed));
        }
        let mut obstacles = [
            call.operands().any(|(_, view)| view.location != Location::Host),
            call.check(transport.rank()).is_err() || !(call.alpha.is_finite() && call.beta.is_finite()),
        ]
        .map(u64::from);
        transport.max(&mut obstacles)?;
        Ok(match obstacles {
            [0, 0] if solves(call) => Check::Residual(Box::new(Residual::before(transport, call, seed)?)),
            [0, 0] => Check::Product(Box::new(Sums::before(transport, call, seed)?)),
            [0, _] => Check::Settled(CheckVerdict::Unchecked),
            _ => Check::Settled(CheckVerdict::OnDevice),
        })
    }

    /// Collective: reads the result, unless it is not `sound` to do so on some rank.
    pub fn after(self, transport: &mut dyn Transport, call: &Call, sound: bool) -> Result<CheckVerdict> {
        let mut failed = [u64::from(!sound)];
        if !matches!(self, Check::Settled(_)) {
            transport.max(&mut failed)?;
        }
        let verdict = match self {
            Check::Settled(verdict) => return Ok(verdict),
            _ if failed != [0] => return Ok(CheckVerdict::Unchecked),
            Check::Product(sums) => untrapped(|| sums.after(transport, call)),
            Check::Residual(residual) => untrapped(|| residual.after(transport, call)),
        };
        // Ranks may round the sums differently, and must still fail together.
        transport.agree(verdict)
    }
}
