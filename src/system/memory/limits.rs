//! How much of its node's memory a rank may take when nothing is set.
//!
//! The system is asked once, because programs make thousands of short-lived contexts.

use std::fs::read_to_string;
use std::path::Path;
use std::sync::OnceLock;

use crate::system::config::Share;

/// The matrices and the rest of the program get the remainder.
const WORKSPACE_SHARE: usize = 4;

/// A `share`, or else a quarter, of this rank's even part of the node's memory, or of its cgroup's limit.
pub(crate) fn default_budget(node_ranks: usize, share: Option<Share>) -> usize {
    let part = node_memory() / node_ranks;
    share.map_or(part / WORKSPACE_SHARE, |share| share.of(part))
}

/// The bytes of memory that the ranks of this node share: the node's, or its cgroup's limit if that is less.
pub fn node_memory() -> usize {
    static MEMORY: OnceLock<usize> = OnceLock::new();
    *crate::system::fork::once(&MEMORY, memory)
}

fn memory() -> usize {
    // SAFETY: `sysconf` only reads.
    let [pages, page] = [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    let physical = usize::try_from(pages.saturating_mul(page)).ok().filter(|_| pages > 0).unwrap_or(4 << 30);
    let membership = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limit = cgroup_limit(Path::new("/sys/fs/cgroup"), &membership).unwrap_or(usize::MAX);
    physical.min(limit)
}

/// The tightest limit on the process's memory cgroup or any above it, in version 1 or 2.
fn cgroup_limit(root: &Path, membership: &str) -> Option<usize> {
    let limits = membership.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (base, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => (root.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        groups.filter_map(|group| read_to_string(base.join(group).join(file)).ok()?.trim().parse::<usize>().ok()).min()
    });
    limits.min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_cgroup_limit_counts() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        };
        write("job/memory.max", "3000\n");
        write("job/step/memory.max", "max\n");
        write("memory/slurm/memory.limit_in_bytes", "2000\n");
        assert_eq!(cgroup_limit(root.path(), "0::/job/step\n"), Some(3000));
        assert_eq!(cgroup_limit(root.path(), "5:cpu:/job\n4:memory:/slurm/task\n0::/job/step\n"), Some(2000));
        assert_eq!(cgroup_limit(root.path(), "0::/\n"), None);
    }

    #[test]
    fn ranks_of_a_node_share_its_memory() {
        assert_eq!(default_budget(8, None), default_budget(1, None) / 8);
        assert!(default_budget(1, None) < 1 << 46);
    }
}
