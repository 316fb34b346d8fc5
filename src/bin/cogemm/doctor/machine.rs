//! What each rank has to work with, and what follows when the ranks of a node are put together.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Instant;

use cogemm::{Context, Device, Kernel, Layout, Matrix, Options};
use serde_json::{Value, json};

use super::Findings;
use crate::CommandFault;
use crate::measured::Measured;
use crate::output::{self, bytes, count, row};
use crate::team::{self, Team};

/// The side of the local product that is timed, on one thread.
const SIDE: usize = 512;
/// A kernel or a rank is slow if another is this many times faster.
const SLOW: f64 = 2.0;
const SAMPLES: usize = 12;
const SHOWN: usize = 32;

#[derive(Clone, Default)]
pub struct RankReport {
    host: String,
    /// Those that it may run on.
    cpus: Vec<usize>,
    threads: usize,
    kernel: String,
    /// On one thread: the kernel in use, and the built-in one.
    gflops: Measured,
    builtin_gflops: Measured,
    gpu: String,
    /// Its `CUDA_VISIBLE_DEVICES`, which alone tells apart ranks that each see one GPU.
    visible_gpus: Option<String>,
    /// Whether an MPS daemon has been started where the driver would look for one.
    has_mps: bool,
    budget: usize,
    settings: String,
}

impl RankReport {
    pub fn json(&self) -> Value {
        json!({
            "host": self.host, "cpus": self.cpus, "threads": self.threads, "kernel": self.kernel,
            "gflops_per_thread": self.gflops.median, "gflops_spread": self.gflops.spread,
            "builtin_gflops_per_thread": self.builtin_gflops.median, "builtin_gflops_spread": self.builtin_gflops.spread,
            "gpu": self.gpu, "visible_gpus": self.visible_gpus, "mps": self.has_mps,
            "max_memory": self.budget, "settings": self.settings,
        })
    }

    fn from_json(value: &Value) -> Option<RankReport> {
        let (text, number) =
            (|name: &str| value[name].as_str().map(String::from), |v: &Value| Some(v.as_u64()? as usize));
        let speed = |name: &str| {
            let [median, spread] = ["per_thread", "spread"].map(|end| value[format!("{name}_{end}")].as_f64());
            Some(Measured { median: median?, spread })
        };
        Some(RankReport {
            host: text("host")?,
            cpus: value["cpus"].as_array()?.iter().map(number).collect::<Option<_>>()?,
            threads: number(&value["threads"])?,
            kernel: text("kernel")?,
            gflops: speed("gflops")?,
            builtin_gflops: speed("builtin_gflops")?,
            gpu: text("gpu")?,
            visible_gpus: text("visible_gpus"),
            has_mps: value["mps"].as_bool()?,
            budget: number(&value["max_memory"])?,
            settings: text("settings")?,
        })
    }

    /// Which GPU it takes, and how many its node has.
    fn gpu_number(&self) -> Option<(usize, usize)> {
        let after = |words: &str| self.gpu.split_once(words)?.1.split(' ').next()?.parse().ok();
        after("GPU ").zip(after(", one of "))
    }
}

/// Collective: the ranks' reports, on rank 0. `blas` is loaded first, so that the kernel is the program's.
pub fn examine(
    team: &Team,
    blas: Option<&Path>,
    findings: &mut Findings,
) -> Result<Option<Vec<RankReport>>, CommandFault> {
    if let Some(file) = blas.and_then(|path| CString::new(path.as_os_str().as_bytes()).ok()) {
        // SAFETY: it is a BLAS, which the user's program loads too. It stays loaded.
        if unsafe { libc::dlopen(file.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL) }.is_null() {
            findings.fact("note", "that BLAS does not load alone; COGEMM_LOG=on shows the kernel in the program");
        }
    }
    Options::warnings().into_iter().for_each(|warning| findings.problem(warning, "rename or unset it"));
    // The files of an earlier run must not be emptied by looking.
    let options = Options::from_env().map(|mut options| {
        (options.trace, options.record, options.summary) = (None, None, false);
        options
    });
    let survey = |options| {
        team.run(team.ranks(), options, |context, _| {
            let mine = this_rank(context.options(), context.kernel(), context.device()).json().to_string();
            let all = team::gather_text(context, &mine)?;
            let reports = all.iter().filter_map(|text| RankReport::from_json(&serde_json::from_str(text).ok()?));
            Ok((reports.collect::<Vec<RankReport>>(), *context.rates()))
        })
    };
    let ranks = survey(options).or_else(|fault| {
        findings.problem(fault.to_string(), "correct or unset that setting; this report is made with the defaults");
        survey(Ok(Options::default()))
    })?;
    let Some((ranks, rates)) = ranks else { return Ok(None) };
    let first = ranks.first().ok_or("no rank reported")?;
    let nodes = ranks.iter().map(|rank| &rank.host).collect::<BTreeSet<_>>().len();
    let hint = if team.is_mpi() { "" } else { "; start this command with mpirun to see a whole job" };
    findings.fact("job", format!("{} on {}{hint}", count(ranks.len(), "rank"), count(nodes, "node")));
    findings.fact("kernel", format!("{}: {} in f64 on one thread", first.kernel, show(first.gflops)));
    if !first.kernel.starts_with("built-in") {
        findings.fact("built-in", compare_builtin(first));
    }
    findings.fact("settings", if first.settings.is_empty() { "none" } else { &first.settings });
    findings.rates = Some(rates);
    if let Some(blas) = blas.filter(|_| findings.facts.iter().all(|fact| fact.0 != "note")) {
        check_blas(blas, first, findings);
    }
    // SAFETY: `sysconf` only reads.
    let memory = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) as f64 * libc::sysconf(libc::_SC_PAGESIZE) as f64 };
    diagnose(&ranks, memory, findings);
    Ok(Some(ranks))
}

fn this_rank(options: &Options, kernel: String, gpu: String) -> RankReport {
    let mut host = [0u8; 256];
    // SAFETY: the length given leaves a NUL at the end of the buffer.
    unsafe { libc::gethostname(host.as_mut_ptr().cast(), host.len() - 1) };
    let variables = std::env::vars_os().map(|(name, value)| format!("{}={}", name.display(), value.display()));
    let settings: BTreeSet<String> =
        variables.filter(|text| text.starts_with("COGEMM_") || text.starts_with("OMP_NUM_THREADS=")).collect();
    let builtin_gflops = speed(Kernel::Builtin);
    let mps_folder = std::env::var_os("CUDA_MPS_PIPE_DIRECTORY").unwrap_or("/tmp/nvidia-mps".into());
    RankReport {
        host: CStr::from_bytes_until_nul(&host).unwrap_or_default().to_string_lossy().into(),
        cpus: allowed_cpus(),
        threads: options.threads.unwrap_or(1),
        gflops: if kernel.starts_with("built-in") { builtin_gflops } else { speed(Kernel::Blas) },
        builtin_gflops,
        kernel,
        gpu,
        visible_gpus: std::env::var("CUDA_VISIBLE_DEVICES").ok(),
        has_mps: Path::new(&mps_folder).join("nvidia-cuda-mps-control.pid").exists(),
        budget: options.max_memory.unwrap_or(0),
        settings: settings.into_iter().collect::<Vec<_>>().join(" "),
    }
}

#[cfg(target_os = "linux")]
fn allowed_cpus() -> Vec<usize> {
    // SAFETY: the set is plain bits, and its true size is given.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&set), &mut set);
        (0..libc::CPU_SETSIZE as usize).filter(|&cpu| libc::CPU_ISSET(cpu, &set)).collect()
    }
}

#[cfg(not(target_os = "linux"))]
fn allowed_cpus() -> Vec<usize> {
    (0..std::thread::available_parallelism().map_or(1, usize::from)).collect()
}

/// The GFLOP/s of a few local products on one thread; 0 if the kernel does not run.
fn speed(kernel: Kernel) -> Measured {
    let mut options = Options::default();
    (options.kernel, options.threads, options.device) = (kernel, Some(1), Device::Cpu);
    let timed = Context::on_threads(1, options, |context| {
        let a = Matrix::from_fn(context, &Layout::on_rank((SIDE, SIDE), 0), |i, j| (i + j) as f64)?;
        let (mut c, mut samples) = (a.clone(), Vec::new());
        for _ in 0..=SAMPLES {
            let start = Instant::now();
            context.gemm(1.0, &a, &a, 0.0, &mut c)?;
            samples.push(2e-9 * SIDE.pow(3) as f64 / start.elapsed().as_secs_f64());
        }
        // The first call also sets up.
        cogemm::Result::<Measured>::Ok(Measured::of(&samples[1..]))
    });
    timed.into_iter().flatten().flatten().next().unwrap_or(Measured::exact(0.0))
}

fn show(gflops: Measured) -> String {
    format!("{:.1} GFLOP/s (spread {})", gflops.median, gflops.show_spread(|spread| format!("{spread:.1}")))
}

fn is_slow(gflops: Measured, builtin: Measured) -> bool {
    gflops.median * SLOW < builtin.median && gflops.clearly_differs_from(builtin)
}

/// The built-in kernel's speed, beside that of the BLAS that `rank` uses.
fn compare_builtin(rank: &RankReport) -> String {
    let verdict = match rank.builtin_gflops.median > rank.gflops.median {
        _ if !rank.builtin_gflops.clearly_differs_from(rank.gflops) => "no clear difference",
        true => "faster than the BLAS",
        false => "slower than the BLAS",
    };
    format!("{}: {verdict}", show(rank.builtin_gflops))
}

/// A BLAS that cogemm passes over still does the rest of the program's work.
fn check_blas(blas: &Path, rank: &RankReport, findings: &mut Findings) {
    let gflops = if rank.kernel.starts_with("built-in") { speed(Kernel::Blas) } else { return };
    if gflops.median > 0.0 && is_slow(gflops, rank.builtin_gflops) {
        findings.problem(
            format!(
                "cogemm avoids the program's BLAS, {}, which gives only {}; ScaLAPACK still uses it",
                blas.display(),
                show(gflops)
            ),
            "link a tuned BLAS, such as OpenBLAS, MKL or BLIS, before any other",
        );
    }
}

/// `memory` is that of rank 0's node, and stands for all.
fn diagnose(ranks: &[RankReport], memory: f64, findings: &mut Findings) {
    let first = &ranks[0];
    let find = |test: &dyn Fn(&RankReport) -> bool| ranks.iter().enumerate().find(|(_, rank)| test(rank));
    if let Some((number, rank)) = find(&|rank| rank.settings != first.settings) {
        findings.problem(
            format!("rank {number} has other settings than rank 0: {:?}", rank.settings),
            "pass them to all ranks: mpirun -x NAME (Open MPI), -genv NAME VALUE (MPICH) or srun --export=ALL",
        );
    }
    if let Some((number, rank)) = find(&|rank| rank.kernel != first.kernel) {
        findings.problem(
            format!("rank {number} uses another kernel: {}", rank.kernel),
            "give all nodes the same libraries",
        );
    }
    if let Some((_, RankReport { kernel, gflops, builtin_gflops, .. })) =
        find(&|rank| is_slow(rank.gflops, rank.builtin_gflops))
    {
        findings.problem(
            format!("{kernel} gives {}, and the built-in kernel {}", show(*gflops), show(*builtin_gflops)),
            "set COGEMM_KERNEL=builtin, or link a BLAS that is tuned for this processor",
        );
    }
    if let Some((number, rank)) = find(&|rank| rank.threads > rank.cpus.len() && !rank.cpus.is_empty()) {
        let threads = rank.threads;
        findings.problem(
            format!("rank {number} has {threads} threads, but is pinned to {}", count(rank.cpus.len(), "CPU")),
            format!(
                "use mpirun --map-by slot:PE={threads} or srun -c {threads}, or lower COGEMM_THREADS or OMP_NUM_THREADS"
            ),
        );
    }
    let mut nodes: BTreeMap<&str, Vec<&RankReport>> = BTreeMap::new();
    ranks.iter().for_each(|rank| nodes.entry(&rank.host).or_default().push(rank));
    // Nodes are usually alike, so each kind of problem is told for the first that has it.
    let mut told = BTreeMap::new();
    for (host, ranks) in nodes {
        for (problem, cure) in node_problems(&ranks, memory) {
            told.entry(cure).or_insert(format!("on {host}, {problem}"));
        }
    }
    told.into_iter().for_each(|(cure, problem)| findings.problem(problem, cure));
}

fn node_problems(ranks: &[&RankReport], memory: f64) -> Vec<(String, &'static str)> {
    let mut problems = Vec::new();
    let crowded = ranks.iter().find_map(|rank| {
        let sharing: Vec<_> =
            ranks.iter().filter(|other| other.cpus.iter().all(|cpu| rank.cpus.contains(cpu))).collect();
        let threads: usize = sharing.iter().map(|rank| rank.threads).sum();
        (sharing.len() > 1 && threads > rank.cpus.len() && !rank.cpus.is_empty()).then(|| {
            format!("{} ranks with {threads} threads in all share {}", sharing.len(), count(rank.cpus.len(), "CPU"))
        })
    });
    problems
        .extend(crowded.map(|problem| (problem, "start fewer ranks, lower COGEMM_THREADS, or pin the ranks apart")));
    let budgets: f64 = ranks.iter().map(|rank| rank.budget as f64).sum();
    if budgets > memory {
        let problem = format!("the ranks may take {} of workspace, but the node has {}", bytes(budgets), bytes(memory));
        problems.push((problem, "lower COGEMM_MAX_MEMORY; it counts for each rank"));
    }
    let gpus: Vec<(usize, usize)> = ranks.iter().filter_map(|rank| rank.gpu_number()).collect();
    let (used, there) = (gpus.iter().collect::<BTreeSet<_>>().len(), gpus.first().map_or(0, |gpu| gpu.1));
    if used < there.min(gpus.len()) {
        let problem = format!("{} ranks use only {used} of {there} GPUs", gpus.len());
        problems.push((problem, "leave the number out of COGEMM_DEVICE, so that the ranks spread over the GPUs"));
    }
    problems
}

/// `0-3,8`.
fn ranges(cpus: &[usize]) -> String {
    let range =
        |run: &[usize]| if run.len() == 1 { run[0].to_string() } else { format!("{}-{}", run[0], run[run.len() - 1]) };
    cpus.chunk_by(|a, b| a + 1 == *b).map(range).collect::<Vec<_>>().join(",")
}

pub fn table(ranks: &[RankReport]) -> String {
    let mut rows = vec![row!["rank", "node", "CPUs", "threads", "GFLOP/s", "spread", "workspace", "GPU"]];
    rows.extend(ranks.iter().enumerate().take(SHOWN).map(|(number, rank)| {
        let visible = rank.visible_gpus.as_ref().map(|list| format!("; CUDA_VISIBLE_DEVICES={list}"));
        row![
            number,
            rank.host,
            ranges(&rank.cpus),
            rank.threads,
            format!("{:.1}", rank.gflops.median),
            rank.gflops.show_spread(|spread| format!("{spread:.1}")),
            bytes(rank.budget as f64),
            format!("{}{}{}", rank.gpu, visible.unwrap_or_default(), if rank.has_mps { "; MPS" } else { "" })
        ]
    }));
    let rest = ranks.len().saturating_sub(SHOWN);
    output::table(&rows) + &if rest > 0 { format!("\n({rest} more; --json lists all)") } else { String::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The problems of two nodes with two ranks and two GPUs each, after a change to the last rank.
    fn problems(change: impl Fn(&mut RankReport)) -> Vec<String> {
        let rank = |number: usize| RankReport {
            host: format!("node{}", number / 2),
            cpus: vec![number % 2 * 2, number % 2 * 2 + 1],
            threads: 2,
            gflops: Measured::exact(40.0),
            builtin_gflops: Measured::exact(50.0),
            gpu: format!("GPU {} (Model 100), one of 2 visible", number % 2),
            budget: 400,
            ..RankReport::default()
        };
        let (mut ranks, mut findings) = ([0, 1, 2, 3].map(rank), Findings::default());
        change(&mut ranks[3]);
        diagnose(&ranks, 1000.0, &mut findings);
        findings.problems.into_iter().map(|[problem, _]| problem).collect()
    }

    #[test]
    fn a_kernel_is_not_blamed_for_a_difference_within_the_spread() {
        let noisy = Measured::of(&[5.0, 20.0, 55.0]);
        assert_eq!(problems(|rank| rank.gflops = noisy), [""; 0]);
        let verdict = |gflops| {
            compare_builtin(&RankReport { gflops, builtin_gflops: Measured::exact(50.0), ..RankReport::default() })
        };
        assert_eq!(verdict(noisy), "50.0 GFLOP/s (spread 0.0): no clear difference");
        assert!(verdict(Measured::of(&[39.0, 41.0])).ends_with("faster than the BLAS"));
    }

    #[test]
    fn each_fault_of_one_rank_gives_one_problem() {
        assert_eq!(problems(|_| ()), [""; 0]);
        assert_eq!(problems(|rank| rank.threads = 3), ["rank 3 has 3 threads, but is pinned to 2 CPUs"]);
        assert_eq!(problems(|rank| rank.cpus = vec![0, 1]), ["on node1, 2 ranks with 4 threads in all share 2 CPUs"]);
        assert_eq!(
            problems(|rank| rank.gpu = "GPU 0 (Model 100), one of 2 visible".into()),
            ["on node1, 2 ranks use only 1 of 2 GPUs"]
        );
        assert_eq!(
            problems(|rank| rank.budget = 601),
            ["on node1, the ranks may take 1001 B of workspace, but the node has 1000 B"]
        );
        assert_eq!(
            problems(|rank| rank.gflops = Measured::of(&[3.0, 5.0])),
            [" gives 4.0 GFLOP/s (spread 2.0), and the built-in kernel 50.0 GFLOP/s (spread 0.0)"]
        );
        assert_eq!(
            problems(|rank| rank.settings = "COGEMM_LOG=1".into()),
            ["rank 3 has other settings than rank 0: \"COGEMM_LOG=1\""]
        );
    }
}
