//! The size of the buffer that faer maps for each thread that calls it.
//!
//! faer does not tell, and ends the process if the system refuses. This follows the rule of its x86 kernels, in the
//! crate private-gemm-x86: twice the last cache of the whole node, however few of its cores the rank has.

use std::fs::{read_dir, read_to_string};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// Stands for a core's share of the last cache where the system does not tell.
const UNKNOWN_SHARE: usize = 32 << 20;

pub(super) fn bytes() -> usize {
    static BYTES: OnceLock<usize> = OnceLock::new();
    *crate::system::fork::once(&BYTES, || for_node(Path::new("/sys/devices/system/cpu"), num_cpus::get_physical()))
}

/// faer goes by whichever CPU is listed last. Where CPUs differ, the largest result covers that.
fn for_node(cpus: &Path, cores: usize) -> usize {
    let for_cpu = |cpu: PathBuf| {
        let [first, second, last] = shares(&cpu)?;
        // It counts each level as at least four times the one before.
        Some((last * cores).max(4 * second).max(16 * first).max(2 << 20))
    };
    2 * folders(cpus, "cpu").filter_map(for_cpu).max().unwrap_or(UNKNOWN_SHARE * cores)
}

/// The bytes that the core of a CPU has of each level of cache, if that is divided evenly.
fn shares(cpu: &Path) -> Option<[usize; 3]> {
    // For each level, the bytes and the CPUs that share them.
    let mut levels = [(0, 1); 3];
    for cache in folders(&cpu.join("cache"), "index") {
        let read = |name: &str| Some(read_to_string(cache.join(name)).ok()?.trim().to_owned());
        if read("type")? != "Instruction" {
            let cpus: u32 = read("shared_cpu_map")?.chars().filter_map(|c| c.to_digit(16)).map(u32::count_ones).sum();
            let kib: usize = read("size")?.strip_suffix('K')?.parse().ok()?;
            *levels.get_mut(read("level")?.parse::<usize>().ok()?.checked_sub(1)?)? = (kib << 10, cpus.max(1) as usize);
        }
    }
    let (first_bytes, cpus_of_core) = levels[0];
    (first_bytes > 0).then(|| levels.map(|(bytes, cpus)| bytes / cpus * cpus_of_core))
}

fn folders(parent: &Path, prefix: &'static str) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = read_dir(parent).into_iter().flatten().flatten();
    entries.filter(move |entry| entry.file_name().to_string_lossy().starts_with(prefix)).map(|entry| entry.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_of_128_cores_has_a_buffer_of_one_gibibyte() {
        // Each core has two CPUs, and eight cores share 32 MiB.
        let cpus = tempfile::tempdir().unwrap();
        let caches = [
            ["1", "Data", "32K", "1,00000001"],
            ["1", "Instruction", "32K", "1,00000001"],
            ["2", "Unified", "512K", "1,00000001"],
            ["3", "Unified", "32768K", "ff,000000ff"],
        ];
        for (index, values) in caches.iter().enumerate() {
            let cache = cpus.path().join(format!("cpu0/cache/index{index}"));
            std::fs::create_dir_all(&cache).unwrap();
            for (name, value) in ["level", "type", "size", "shared_cpu_map"].iter().zip(values) {
                std::fs::write(cache.join(name), format!("{value}\n")).unwrap();
            }
        }
        std::fs::create_dir(cpus.path().join("cpufreq")).unwrap();
        assert_eq!(for_node(cpus.path(), 128), 1 << 30);
    }

    #[cfg(target_arch = "x86_64")]
    #[test]
    fn the_rule_covers_what_faer_allocates() {
        use std::alloc::{GlobalAlloc, Layout, System};
        use std::cell::Cell;

        thread_local!(static LARGEST: Cell<usize> = const { Cell::new(0) });
        struct Watching;
        // SAFETY: both methods pass their arguments on to the system's allocator.
        unsafe impl GlobalAlloc for Watching {
            unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
                LARGEST.set(LARGEST.get().max(layout.size()));
                // SAFETY: the caller's promise.
                unsafe { System.alloc(layout) }
            }

            unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
                // SAFETY: the caller's promise.
                unsafe { System.dealloc(memory, layout) }
            }
        }
        #[global_allocator]
        static ALLOCATOR: Watching = Watching;

        let largest = std::thread::spawn(|| super::super::builtin::warm_up().then(|| LARGEST.get())).join().unwrap();
        // faer rounds each half up to a page.
        assert!((1..=bytes() + 8192).contains(&largest.unwrap()), "{largest:?} against {}", bytes());
    }
}
