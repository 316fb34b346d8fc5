//! The variables of launchers, OpenMP and the BLAS libraries. They belong to others, so bad values are passed over.

use super::MAX_THREADS;

const BLAS_THREADS: [&str; 3] = ["OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS"];

/// The number that a variable begins with.
fn number(name: &str) -> Option<usize> {
    std::env::var(name).ok()?.trim().split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

fn count(name: &str) -> Option<usize> {
    number(name).filter(|&count| count > 0)
}

/// The threads that the host's variables ask for: `preferred`, which is that of the BLAS in use, then OpenMP's, then
/// any BLAS's. As in OpenBLAS and MKL themselves, a BLAS's variable gets no more than the rank's `cpus`.
pub(crate) fn host_threads(preferred: Option<&str>, cpus: impl Fn() -> usize) -> Option<usize> {
    let of_blas = |name: &str| count(name).map(|threads| threads.min(cpus()));
    let threads = preferred.and_then(of_blas).or_else(|| count("OMP_NUM_THREADS"));
    threads.or_else(|| BLAS_THREADS.into_iter().find_map(of_blas)).map(|threads| threads.min(MAX_THREADS))
}

/// Whether an OpenMP runtime may have been told to bind its threads.
pub(crate) fn openmp_binds() -> bool {
    let names = ["OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"];
    names.iter().filter_map(std::env::var_os).any(|value| !value.is_empty() && !value.eq_ignore_ascii_case("false"))
}

/// This process's number on its node and how many the launcher started there. A communicator may have only some of them.
pub(crate) fn launcher_node() -> Option<(usize, usize)> {
    let slurm = || slurm_tasks(&std::env::var("SLURM_STEP_TASKS_PER_NODE").ok()?, number("SLURM_NODEID"));
    let sizes = ["OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "PALS_LOCAL_SIZE"];
    let ranks = ["OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "PALS_LOCAL_RANKID", "SLURM_LOCALID"];
    let size = sizes.into_iter().find_map(count).or_else(slurm)?;
    Some((ranks.into_iter().find_map(number).unwrap_or(0), size))
}

/// The tasks of one node, from a list such as `64(x2),8`: two nodes with 64, then one with 8.
/// If the node is not known, the fullest stands for it.
fn slurm_tasks(list: &str, node: Option<usize>) -> Option<usize> {
    let run = |text: &str| -> Option<(usize, usize)> {
        let (tasks, nodes) =
            text.trim().strip_suffix(')').map_or(Some((text.trim(), "1")), |run| run.split_once("(x"))?;
        Some((tasks.parse().ok()?, nodes.parse().ok()?))
    };
    let runs: Vec<(usize, usize)> = list.split(',').map(run).collect::<Option<_>>()?;
    let own = node.and_then(|node| runs.iter().flat_map(|&(tasks, nodes)| std::iter::repeat_n(tasks, nodes)).nth(node));
    own.or(runs.iter().map(|run| run.0).max()).filter(|&tasks| tasks > 0)
}

#[cfg(test)]
mod tests {
    use super::slurm_tasks;

    #[test]
    fn each_node_finds_its_own_count_in_slurms_list() {
        let nodes = |list| [0, 1, 2].map(|node| slurm_tasks(list, Some(node)));
        assert_eq!(nodes("64(x2),8"), [64, 64, 8].map(Some));
        assert_eq!(nodes("8,64(x2)"), [8, 64, 64].map(Some));
        assert_eq!(nodes("64,8"), [64, 8, 64].map(Some));
        assert_eq!(slurm_tasks("8,64", None), Some(64));
        for bad in ["", "0", "4(x", "4(2)", "4,,4", "many"] {
            assert_eq!(slurm_tasks(bad, Some(0)), None, "{bad}");
        }
    }
}
