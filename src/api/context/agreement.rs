//! What the ranks of a context must have in common: its settings and, if that is asked for, each call's arguments.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::data::call::Call;
use crate::data::error::{Error, Result};
use crate::data::nodes::Nodes;
use crate::planning::plan::{Budget, Machine, Rates, Source};
use crate::system::config::Options;
use crate::system::transport::Transport;
use crate::system::transport::link::NodeLink;

/// A hash that is the same in every process of one build.
pub(crate) fn fingerprint(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Collective: makes the settings that shape plans or collectives equal on all ranks: the least of each limit,
/// and a switch that any rank has on. The rates are those of the slowest rank and link.
pub(super) fn agree_on_settings(transport: &mut dyn Transport, options: &mut Options) -> Result<Machine> {
    let least = |limit: Option<usize>| !limit.unwrap_or(usize::MAX) as u64;
    let recipe = options.plan.map_or(0, |recipe| fingerprint(&recipe));
    let switches = [options.verify, options.check_arguments, options.summary, options.log].map(u64::from);
    let limits = [options.max_memory, options.threads, options.count_limit, Some(options.scalapack_below.unwrap_or(0))]
        .map(least);
    let others = [recipe, !recipe, (options.shared_memory == Some(false)).into(), !options.network.unwrap_or(u64::MAX)];
    // A link whose rate is not known counts as the slowest.
    let link = transport.link().unwrap_or(NodeLink { rate: None, has_rdma: true });
    let mut values = [switches, limits, others, [!link.rate.unwrap_or(0), link.has_rdma.into(), 0, 0]];
    transport.max(values.as_flattened_mut())?;
    [options.verify, options.check_arguments, options.summary, options.log] = values[0].map(|on| on != 0);
    let [budget, threads, count_limit, scalapack_below] = values[1].map(|limit| !limit as usize);
    (options.max_memory, options.count_limit, options.scalapack_below) =
        (Some(budget), Some(count_limit), Some(scalapack_below).filter(|&size| size > 0));
    let [recipe, complement, apart, network] = values[2];
    if recipe != !complement {
        return Err(Error::setting("COGEMM_PLAN", "it is not the same on all ranks"));
    }
    options.network = (network != 0).then_some(!network);
    let nodes = if apart == 0 { transport.nodes().clone() } else { Nodes::even(transport.ranks(), 1) };
    let budget = Budget { host: budget.min(isize::MAX as usize), device: None };
    let (reported, has_rdma) = (Some(!values[3][0]).filter(|&rate| rate > 0 && apart == 0), values[3][1] != 0);
    let link = options.network.map(|rate| (rate, Source::Given)).or(reported.map(|rate| (rate, Source::System)));
    let rates = Rates::new(nodes.largest(), threads, link);
    Ok(Machine { rates: if has_rdma { rates } else { rates.over_sockets() }, nodes, budget, recipe: options.plan })
}

/// Collective: names the first global argument that differs between ranks.
pub(super) fn compare_arguments(transport: &mut dyn Transport, call: &Call) -> Result<()> {
    let [a, b, c] = call.views.0;
    let scalar = |value: num_complex::Complex64| fingerprint(&[value.re + 0.0, value.im + 0.0].map(f64::to_bits));
    let arguments = [
        ("the routine that they call", fingerprint(&call.routine.name())),
        ("side, uplo or diag", fingerprint(&call.routine)),
        ("the element type", call.kind as u64),
        ("the operation on A (transa)", a.op as u64),
        ("the operation on B (transb)", b.op as u64),
        ("m (the rows of C)", c.shape()[0] as u64),
        ("n (the columns of C)", c.shape()[1] as u64),
        ("k (the columns of op(A))", a.shape()[1] as u64),
        ("alpha", scalar(call.alpha)),
        ("beta", scalar(call.beta)),
        ("the storage order of an operand", fingerprint(&[a, b, c].map(|view| view.layout.order()))),
        ("the layout of A (its descriptor or offsets)", fingerprint(&a.layout)),
        ("the layout of B (its descriptor or offsets)", fingerprint(&b.layout)),
        ("the layout of C (its descriptor or offsets)", fingerprint(&c.layout)),
    ];
    match transport.first_difference(&arguments.map(|argument| argument.1))? {
        Some(first) => Err(Error::Mismatch { argument: arguments[first].0.into() }),
        None => Ok(()),
    }
}
