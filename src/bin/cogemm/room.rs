//! Whether a call's test matrices fit their nodes. The system would grant too much memory, and
//! then kill a process for using it.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use cogemm::{Context, Error, Result};

use crate::case::TrialCase;
use crate::output::{bytes, count};
use crate::team;

/// Collective: fails on all ranks if those of one node together need more memory than it has free.
pub fn check(context: &mut Context, case: &TrialCase) -> Result<()> {
    // An input that the result replaces is kept for the next call.
    let held = case.stored().chain(case.routine.is_in_place().then(|| case.routine.output()));
    let shapes = held.flat_map(|x| case.layouts[x].local_blocks(context.rank())).map(|block| block.shape());
    let elements = shapes.fold(0.0, |sum, (rows, cols)| sum + rows as f64 * cols as f64);
    let (matrices, free) = (elements * case.kind.bytes() as f64, free_memory());
    // Sizing the workspace takes a plan. A small product is left to make its own, as that is timed.
    let matters = matrices <= free && matrices * context.ranks() as f64 > free / 2.0;
    let workspace =
        case.problem().filter(|_| matters).map_or(0, |problem| context.workspace_bytes(&problem).unwrap_or(0));
    let all = team::gather(context, &[node_name(), (matrices + workspace as f64).to_bits(), free.to_bits()])?;
    context.agree(judge(&all))
}

/// `ranks` has three numbers for each: its node, the bytes that it needs, and those that its node has free.
fn judge(ranks: &[u64]) -> Result<()> {
    let mut nodes: BTreeMap<u64, Vec<usize>> = BTreeMap::new();
    ranks.iter().step_by(3).enumerate().for_each(|(rank, &node)| nodes.entry(node).or_default().push(rank));
    for sharing in nodes.values() {
        let needed: f64 = sharing.iter().map(|rank| f64::from_bits(ranks[3 * rank + 1])).sum();
        let (first, free) = (sharing[0], f64::from_bits(ranks[3 * sharing[0] + 2]));
        if needed > free {
            let (who, needed, free) = (count(sharing.len(), "rank"), bytes(needed), bytes(free));
            let problem = format!(
                "the {who} on the node of rank {first} would hold {needed}, but it has {free} free; \
                 use more nodes, and see cogemm plan --fit"
            );
            return Err(Error::argument("size", problem));
        }
    }
    Ok(())
}

/// What the system can hand out without swapping, within the job's limit.
fn free_memory() -> f64 {
    let info = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let kib = info.lines().find_map(|line| line.strip_prefix("MemAvailable:")?.split_whitespace().next()?.parse().ok());
    (kib.unwrap_or(f64::INFINITY) * 1024.0).min(cogemm::node_memory() as f64)
}

/// A hash of the host's name.
fn node_name() -> u64 {
    let (mut name, mut hasher) = ([0u8; 256], DefaultHasher::new());
    // SAFETY: the length given is the buffer's.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) };
    name.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::judge;

    #[test]
    fn only_the_ranks_of_one_node_are_added_up() {
        let on = |nodes: [u64; 3]| judge(nodes.map(|node| [node, 6f64.to_bits(), 10f64.to_bits()]).as_flattened());
        assert_eq!(on([7, 8, 9]), Ok(()));
        let error = on([7, 8, 8]).unwrap_err().to_string();
        assert!(error.contains("the 2 ranks on the node of rank 1 would hold 12 B, but it has 10 B free"), "{error}");
    }
}
