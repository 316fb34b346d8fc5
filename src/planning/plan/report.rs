//! A plan as people read it.

use std::fmt::{self, Display};

use super::{Plan, Traffic};
use crate::data::dims::Operand;
use crate::data::error::Bytes;

impl Plan {
    /// The product: `f64 NT 100 x 200 x 300`.
    pub(crate) fn title(&self) -> String {
        let ([m, n, k], [a, b]) = (self.problem.sizes(), self.problem.ops());
        format!("{} {}{} {m} x {n} x {k}", self.problem.kind, a.letter(), b.letter())
    }

    fn route(&self, operand: Operand) -> String {
        let (buffers, passes) = (&self.buffers[operand], self.division.passes(&self.nest, operand));
        let route = match buffers.lanes {
            _ if passes == 0 => return "shares A's tiles".into(),
            _ if buffers.bytes == 0 => return "in place".into(),
            0 => "copied locally",
            _ if self.division.is_relayed(operand) => {
                &format!("relayed in groups of {}", self.division.relays[operand])
            }
            _ => "direct",
        };
        match passes {
            1 => route.into(),
            passes => format!("{route}, {passes} times"),
        }
    }
}

impl Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let triple = |[m, n, k]: [usize; 3]| format!("{m} x {n} x {k}");
        let idle = self.ranks() - self.grid().iter().product::<usize>();
        let most = |traffic: Vec<Traffic>| {
            let most = |bytes: fn(&Traffic) -> u64| Bytes(traffic.iter().map(bytes).max().unwrap_or(0));
            format!("at most {} received and {} sent", most(|it| it.received), most(|it| it.sent))
        };
        let routes = Operand::ALL.map(|operand| format!("{} {}", operand.name(), self.route(operand)));
        writeln!(f, "product    {} on {} ranks", self.title(), self.ranks())?;
        writeln!(f, "grid       {} (parts of m, n, k), {idle} idle", triple(self.grid()))?;
        writeln!(f, "brick      {}, in {} steps of {}", triple(self.brick()), self.steps(), triple(self.block()))?;
        writeln!(f, "operands   {}", routes.join("; "))?;
        writeln!(f, "traffic    {} per rank", most(self.traffic()))?;
        if (2..self.ranks()).contains(&self.nodes()) {
            let (nodes, each) = (self.nodes(), triple(self.grid_per_node()));
            writeln!(f, "nodes      {nodes}, in blocks of {each} bricks; {} per node", most(self.node_traffic()))?;
        }
        writeln!(f, "workspace  {} per rank", Bytes(self.workspace as u64))?;
        writeln!(f, "bound      touches {:.3} times the lower bound", self.ratio_to_bound())?;
        write!(f, "recipe     {}", self.recipe())
    }
}
