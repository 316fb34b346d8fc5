//! The options that describe a product: sizes, type, operations, layouts and limits.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use cogemm::{Cyclic, Grid, Kind, Layout, Op, Plan, Planner, Problem, Recipe, Result};
use serde_json::{Value, json};

use crate::output;

const DEFAULT_BLOCK: usize = 64;
type Pair = (usize, usize);

#[derive(clap::Args)]
#[command(next_help_heading = "The product")]
pub struct ProductArgs {
    /// Rows of op(A) and of C
    #[arg(short, value_parser = positive)]
    m: usize,
    /// Columns of op(B) and of C [default: M]
    #[arg(short, value_parser = positive)]
    n: Option<usize>,
    /// Columns of op(A), rows of op(B) [default: M]
    #[arg(short, value_parser = positive)]
    k: Option<usize>,
    /// Element type: f32, f64, c32, c64, or s, d, c, z
    #[arg(long = "type", value_name = "TYPE", default_value = "f64", value_parser = kind)]
    kind: Kind,
    /// Operations on A and B: two of N, T and C, or one for both
    #[arg(long, default_value = "NN", value_parser = ops)]
    pub op: [Op; 2],
    /// Layout of all three matrices: native, cyclic[:BLOCK[:GRID]], rows, columns, single or replicated
    #[arg(long, value_parser = spread)]
    layout: Option<Spread>,
    /// Layout of A alone
    #[arg(long, value_name = "LAYOUT", value_parser = spread)]
    layout_a: Option<Spread>,
    /// Layout of B alone
    #[arg(long, value_name = "LAYOUT", value_parser = spread)]
    layout_b: Option<Spread>,
    /// Layout of C alone
    #[arg(long, value_name = "LAYOUT", value_parser = spread)]
    layout_c: Option<Spread>,
    /// Block of cyclic layouts, such as 32 or 32x64; implies --layout cyclic [default: 64]
    #[arg(long, value_parser = block)]
    block: Option<Pair>,
    /// Process grid of cyclic layouts, such as 4x8; implies --layout cyclic [default: the squarest]
    #[arg(long, value_parser = pair)]
    grid: Option<Pair>,
    /// Most workspace per rank, such as 512M
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub max_memory: Option<usize>,
    /// Threads per rank
    #[arg(long, value_name = "COUNT", value_parser = positive)]
    pub threads: Option<usize>,
    /// Force a printed recipe, a grid such as 2x2x4, or COSMA steps such as sm2,pn2,pk2
    #[arg(long, value_name = "RECIPE")]
    pub plan: Option<Recipe>,
}

/// A layout that has no size or rank count yet.
#[derive(Clone, Copy, PartialEq)]
pub enum Spread {
    Native,
    Cyclic { block: Option<Pair>, grid: Option<Pair> },
    Rows,
    Columns,
    Single,
    Replicated,
}

impl Spread {
    pub const CYCLIC: Spread = Spread::Cyclic { block: None, grid: None };

    /// For a matrix of `shape`. Only a whole product has native layouts.
    pub fn layout(self, shape: Pair, ranks: usize) -> Result<Layout> {
        let (block, grid) = match self {
            Spread::Native => return Err(cogemm::Error::argument("layout", "only gemm has native layouts")),
            Spread::Cyclic { block: Some(block), grid: Some(grid) } => (block, grid),
            Spread::Replicated => {
                let whole = |len| Cyclic::new(len, len).replicated();
                return Layout::cyclic(whole(shape.0), whole(shape.1), &Grid::new(1, ranks));
            }
            Spread::Rows => ((shape.0.div_ceil(ranks), shape.1), (ranks, 1)),
            Spread::Columns => ((shape.0, shape.1.div_ceil(ranks)), (1, ranks)),
            _ => (shape, (1, ranks)),
        };
        if grid.0.saturating_mul(grid.1) > ranks {
            let problem = format!("{} x {} is more than the {ranks} ranks that there are", grid.0, grid.1);
            return Err(cogemm::Error::argument("grid", problem));
        }
        Layout::block_cyclic(shape, block, &Grid::new(grid.0, grid.1))
    }
}

impl Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Spread::Native => f.write_str("native"),
            Spread::Rows => f.write_str("rows"),
            Spread::Columns => f.write_str("columns"),
            Spread::Single => f.write_str("single"),
            Spread::Replicated => f.write_str("replicated"),
            Spread::Cyclic { block, grid } => {
                f.write_str("cyclic")?;
                block.iter().chain(grid).try_for_each(|(rows, cols)| write!(f, ":{rows}x{cols}"))
            }
        }
    }
}

impl ProductArgs {
    pub fn sizes(&self) -> [usize; 3] {
        [self.m, self.n.unwrap_or(self.m), self.k.unwrap_or(self.m)]
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The options that not every routine takes, each with its argument and whether it is given.
    pub fn optional(&self) -> [(&'static str, &'static str, bool); 4] {
        [
            ("-k", "k", self.k.is_some()),
            ("--op", "op", self.op != [Op::Plain; 2]),
            ("--layout-b", "b", self.layout_b.is_some()),
            ("--layout-c", "c", self.layout_c.is_some()),
        ]
    }

    /// The layouts of A, B and C, with every default filled in.
    pub fn spreads(&self, default: Spread, ranks: usize) -> [Spread; 3] {
        let shared = self.layout.or(self.block.or(self.grid).map(|_| Spread::CYCLIC)).unwrap_or(default);
        [self.layout_a, self.layout_b, self.layout_c].map(|own| match own.unwrap_or(shared) {
            Spread::Cyclic { block, grid } => Spread::Cyclic {
                block: block.or(self.block).or(Some((DEFAULT_BLOCK, DEFAULT_BLOCK))),
                grid: grid.or(self.grid).or(Some(Grid::squarest(ranks).shape())),
            },
            other => other,
        })
    }

    pub fn planner(&self, machine: Planner) -> Planner {
        let planner = machine.threads(self.threads.unwrap_or(1));
        self.plan.map_or(planner, |recipe| planner.force(recipe))
    }

    /// The plan for a `machine` of `ranks` ranks.
    pub fn plan(&self, spreads: [Spread; 3], ranks: usize, machine: Planner) -> Result<Plan> {
        let planner = self.planner(machine);
        if spreads == [Spread::Native; 3] && self.op == [Op::Plain; 2] {
            planner.plan_native(self.kind, self.sizes())
        } else {
            planner.plan(&self.problem_on(spreads, ranks, machine)?)
        }
    }

    pub fn problem(&self, spreads: [Spread; 3], ranks: usize) -> Result<Problem> {
        self.problem_on(spreads, ranks, Planner::new(ranks))
    }

    /// Native layouts follow the nodes of `machine`, but not its memory.
    pub fn problem_on(&self, spreads: [Spread; 3], ranks: usize, machine: Planner) -> Result<Problem> {
        let machine = machine.max_memory(usize::MAX);
        let [m, n, k] = self.sizes();
        // Native layouts follow a forced grid only if all three can. Otherwise a printed recipe,
        // typed back in, would change its own problem.
        let planner = if spreads == [Spread::Native; 3] { self.planner(machine) } else { machine };
        let native = spreads.contains(&Spread::Native).then(|| planner.plan_native(self.kind, [m, n, k]));
        let native = native.transpose()?;
        let layout = |x: usize, (rows, cols): Pair, op: Op| {
            let shape = if op.transposes() { (cols, rows) } else { (rows, cols) };
            match (spreads[x], native.as_ref().map(|plan| &plan.problem().layouts()[x])) {
                (Spread::Native, Some(layout)) if op.transposes() => transposed(layout),
                (Spread::Native, Some(layout)) => Ok(layout.clone()),
                (spread, _) => spread.layout(shape, ranks),
            }
        };
        let [op_a, op_b] = self.op;
        let (a, b, c) = (layout(0, (m, k), op_a)?, layout(1, (k, n), op_b)?, layout(2, (m, n), Op::Plain)?);
        Problem::new(self.kind, (&a, op_a), (&b, op_b), &c)
    }
}

/// The layout of the transpose of a matrix in custom blocks.
fn transposed(layout: &Layout) -> Result<Layout> {
    let mut owners = BTreeMap::new();
    for rank in 0..layout.ranks() {
        owners.extend(layout.local_blocks(rank).iter().map(|block| ([block.cols().next(), block.rows().next()], rank)));
    }
    let cuts = |side: usize, len: usize| -> Vec<usize> {
        owners.keys().filter_map(|corner| corner[side]).chain([len]).collect::<BTreeSet<_>>().into_iter().collect()
    };
    let (rows, cols) = layout.shape();
    Layout::blocks(&cuts(0, cols), &cuts(1, rows), &owners.values().copied().collect::<Vec<_>>())
}

/// Which product it is, as the fields of a JSON object.
fn json(problem: &Problem) -> Value {
    let [m, n, k] = problem.sizes();
    json!({ "m": m, "n": n, "k": k, "type": problem.kind().to_string(), "op": op_letters(problem) })
}

/// The JSON object of a command that is about one product: which product it is, and then `figures`.
pub fn report(plan: &Plan, spreads: [Spread; 3], figures: Value) -> Value {
    let spread = json!({ "layouts": spreads.map(|spread| spread.to_string()), "ranks": plan.ranks() });
    output::join([json!({ "version": 1 }), json(plan.problem()), spread, figures])
}

fn op_letters(problem: &Problem) -> String {
    problem.ops().iter().map(|op| op.letter()).collect()
}

/// One name if the three layouts are alike.
pub fn describe([a, b, c]: [Spread; 3]) -> String {
    if a == b && b == c { a.to_string() } else { format!("A {a}; B {b}; C {c}") }
}

/// The bytes of these matrices that one rank stores.
pub fn local_bytes(kind: Kind, layouts: &[Layout], rank: usize) -> f64 {
    let shapes = layouts.iter().flat_map(|layout| layout.local_blocks(rank)).map(|block| block.shape());
    shapes.fold(0.0, |sum, (rows, cols)| sum + rows as f64 * cols as f64) * kind.bytes() as f64
}

pub fn positive(text: &str) -> Result<usize, String> {
    text.parse().ok().filter(|&number| number > 0).ok_or_else(|| "it must be a whole number, at least 1".into())
}

pub fn size(text: &str) -> Result<usize, String> {
    cogemm::parse_size(text).map_err(cause)
}

pub fn rate(text: &str) -> Result<u64, String> {
    cogemm::parse_rate(text).map_err(cause)
}

/// An error without the name of its argument, which the option's own name replaces.
fn cause(error: cogemm::Error) -> String {
    match error {
        cogemm::Error::Argument { problem, .. } => problem,
        other => other.to_string(),
    }
}

pub fn kind(text: &str) -> Result<Kind, String> {
    let named = |kind: &Kind| [kind.to_string(), kind.letter().into()].contains(&text.to_ascii_lowercase());
    Kind::ALL.iter().copied().find(named).ok_or_else(|| "the types are f32, f64, c32 and c64, or s, d, c and z".into())
}

pub fn ops(text: &str) -> Result<[Op; 2], String> {
    match text.chars().map(Op::from_letter).collect::<Vec<_>>()[..] {
        [Some(a), Some(b)] => Ok([a, b]),
        [Some(both)] => Ok([both; 2]),
        _ => Err("give one or two of the letters N, T and C, such as NT".into()),
    }
}

pub fn pair(text: &str) -> Result<Pair, String> {
    let numbers = text.split_once(['x', 'X', ',']).and_then(|(a, b)| positive(a).ok().zip(positive(b).ok()));
    numbers.ok_or_else(|| "give two numbers above 0, such as 4x8".into())
}

fn block(text: &str) -> Result<Pair, String> {
    positive(text).map(|side| (side, side)).or_else(|_| pair(text))
}

fn spread(text: &str) -> Result<Spread, String> {
    Ok(match text.to_ascii_lowercase().split(':').collect::<Vec<_>>()[..] {
        ["native"] => Spread::Native,
        ["rows"] => Spread::Rows,
        ["columns" | "cols"] => Spread::Columns,
        ["single"] => Spread::Single,
        ["replicated"] => Spread::Replicated,
        ["cyclic" | "block-cyclic", ref rest @ ..] if rest.len() <= 2 => Spread::Cyclic {
            block: rest.first().map(|text| block(text)).transpose()?,
            grid: rest.get(1).map(|text| pair(text)).transpose()?,
        },
        _ => {
            return Err(
                "the layouts are native, rows, columns, single, replicated and cyclic, as in cyclic:32:4x8".into()
            );
        }
    })
}
