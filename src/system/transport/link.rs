//! What Linux says of this node's link to the others.

use std::fs::{read_dir, read_to_string};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct NodeLink {
    /// Bytes per second each way, of all its cards together; `None` if they do not say.
    pub rate: Option<u64>,
    /// A card can write into remote memory. Otherwise MPI can only use sockets.
    pub has_rdma: bool,
}

impl NodeLink {
    /// The system is asked once, because programs make thousands of short-lived contexts.
    pub fn of_this_node() -> NodeLink {
        static LINK: OnceLock<NodeLink> = OnceLock::new();
        *LINK.get_or_init(|| NodeLink::read(Path::new("/sys/class")))
    }

    fn read(class: &Path) -> NodeLink {
        let first_word = |folder: &Path, file: &str| {
            Some(read_to_string(folder.join(file)).ok()?.split([' ', ':', '\n']).next()?.to_owned())
        };
        let number = |folder: &Path, file: &str| first_word(folder, file)?.parse::<f64>().ok().filter(|&it| it > 0.0);
        // InfiniBand, RoCE and Omni-Path ports give "4: ACTIVE" and "200 Gb/sec (4X HDR)".
        let ports = entries(&class.join("infiniband")).flat_map(|card| entries(&card.join("ports")));
        let active = ports.filter(|port| number(port, "state") == Some(4.0));
        let rdma: Vec<f64> = active.filter_map(|port| Some(number(&port, "rate")? * 1e9)).collect();
        // Other interfaces give Mbit/s. Bridges, bonds and tunnels have no device, and only repeat or invent a speed.
        let up = entries(&class.join("net")).filter(|it| first_word(it, "operstate").as_deref() == Some("up"));
        let (cards, virtual_ones): (Vec<_>, Vec<_>) = up.partition(|interface| interface.join("device").exists());
        // A container's only way out is virtual.
        let used = if cards.is_empty() && virtual_ones.len() == 1 { virtual_ones } else { cards };
        let others = used.iter().filter_map(|interface| Some(number(interface, "speed")? * 1e6)).collect();
        let has_rdma = !rdma.is_empty() || entries(&class.join("cxi")).next().is_some();
        // The slower cards are for management.
        let rates: Vec<f64> = if rdma.is_empty() { others } else { rdma };
        let fastest = rates.iter().copied().fold(0.0, f64::max);
        let bits: f64 = rates.iter().filter(|&&rate| rate == fastest).sum();
        NodeLink { rate: Some((bits / 8.0) as u64).filter(|&rate| rate > 0), has_rdma }
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each interface is its name, its state, its speed and whether it has a device.
    fn link(interfaces: &[(&str, &str, &str, bool)], files: &[(&str, &str)]) -> (Option<u64>, bool) {
        let root = tempfile::tempdir().unwrap();
        let write = |path: String, text: &str| {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{text}\n")).unwrap();
        };
        for &(name, state, speed, has_device) in interfaces {
            write(format!("net/{name}/operstate"), state);
            write(format!("net/{name}/speed"), speed);
            write(format!("net/{name}/{}", if has_device { "device" } else { "flags" }), "");
        }
        files.iter().for_each(|&(path, text)| write(path.into(), text));
        let link = NodeLink::read(root.path());
        (link.rate.map(|rate| rate * 8 / 1_000_000), link.has_rdma)
    }

    #[test]
    fn the_fastest_active_cards_count_together() {
        let (management, docker) = (("eno1", "up", "1000", true), ("veth1", "up", "10000", false));
        let ports = [
            ("infiniband/mlx5_0/ports/1/state", "4: ACTIVE"),
            ("infiniband/mlx5_0/ports/1/rate", "200 Gb/sec (4X HDR)"),
            ("infiniband/mlx5_1/ports/1/state", "1: DOWN"),
            ("infiniband/mlx5_1/ports/1/rate", "200 Gb/sec (4X HDR)"),
        ];
        assert_eq!(link(&[management, ("ib0", "up", "200000", true)], &ports), (Some(200_000), true));
        assert_eq!(link(&[management, docker, ("eno2", "down", "25000", true)], &ports[2..]), (Some(1000), false));
        let slingshot = [management, ("hsn0", "up", "200000", true), ("hsn1", "up", "200000", true)];
        assert_eq!(link(&slingshot, &[("cxi/cxi0/dev", "")]), (Some(400_000), true));
        assert_eq!(link(&[("lo", "unknown", "", false), docker], &[]), (Some(10_000), false));
    }

    #[test]
    fn a_card_that_does_not_know_its_speed_gives_no_rate() {
        assert_eq!(link(&[("eth0", "up", "-1", true), ("docker0", "up", "10000", false)], &[]), (None, false));
        assert_eq!(link(&[], &[]), (None, false));
    }
}
