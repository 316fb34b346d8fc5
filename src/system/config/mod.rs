//! Settings. This is the only module that reads the environment.

mod foreign;
mod values;

use std::path::PathBuf;

pub(crate) use foreign::{host_threads, launcher_node, openmp_binds};
use values::{choice, count, switch};
pub use values::{parse_rate, parse_size};

use crate::data::error::{Error, Result};
use crate::planning::plan::Recipe;

/// Where products are computed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// On a GPU if there is one and the product is large enough to gain; otherwise on the CPU.
    #[default]
    Auto,
    /// On the CPU.
    Cpu,
    /// On a GPU: the one given, or else the caller's current one, or else this rank's turn among the node's.
    Cuda(Option<usize>),
}

/// The CPU's local GEMM.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kernel {
    /// The process's BLAS if it is known to be tuned; otherwise the built-in kernel.
    #[default]
    Auto,
    /// The process's BLAS, whatever it is.
    Blas,
    /// The built-in kernel (faer).
    Builtin,
}

/// The settings of a [`Context`](crate::Context). Each field has a variable: `max_memory` is `COGEMM_MAX_MEMORY`, and so on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// The most host workspace per rank, in bytes. By default, a quarter of the rank's share of its node.
    pub max_memory: Option<usize>,
    /// The most GPU memory per rank, in bytes.
    pub gpu_max_memory: Option<usize>,
    /// Whether MPI takes GPU memory, for operands that lie there. By default MPI is asked. All ranks must have it.
    pub gpu_aware_mpi: Option<bool>,
    /// Where products are computed.
    pub device: Device,
    /// The CPU's local GEMM.
    pub kernel: Kernel,
    /// Threads per rank. By default what the BLAS's variable or `OMP_NUM_THREADS` says, or else the rank's share of its CPUs.
    pub threads: Option<usize>,
    /// Rank 0 prints each product's plan and kernel to standard error.
    pub log: bool,
    /// Checks each product with random vectors.
    pub verify: bool,
    /// Checks that all ranks pass the same global arguments, at the cost of a collective in each call.
    pub check_arguments: bool,
    /// Prints a summary of all calls when the context ends.
    pub summary: bool,
    /// Writes a timeline in the Chrome trace format to this file.
    pub trace: Option<PathBuf>,
    /// Records each product's shapes and layouts in this file, for `cogemm replay`.
    pub record: Option<PathBuf>,
    /// The plan for every product, in place of the planner's choice.
    pub plan: Option<Recipe>,
    /// The drop-in hands a call to ScaLAPACK if m, n or k is below this.
    pub scalapack_below: Option<usize>,
    /// The most bytes in a message, and the largest count in a BLAS call. By default, and at most, 2³¹ − 1.
    pub count_limit: Option<usize>,
    /// Whether ranks of one node count on messages being memory copies. With `Some(false)`, they plan and
    /// poll as if a network lay between them. Data moves in MPI messages either way.
    pub shared_memory: Option<bool>,
    /// The bytes per second of each node's link, for the planner. By default it assumes a slow one.
    pub network: Option<u64>,
}

const PREFIX: &str = "COGEMM_";
const MAX_THREADS: usize = 4096;

type Setter = fn(&mut Options, &str) -> Result<(), String>;

const SETTINGS: [(&str, Setter); 17] = [
    ("MAX_MEMORY", |options, text| values::size(text).map(|bytes| options.max_memory = Some(bytes))),
    ("GPU_MAX_MEMORY", |options, text| values::size(text).map(|bytes| options.gpu_max_memory = Some(bytes))),
    ("GPU_AWARE_MPI", |options, text| {
        let given = switch(text).map(Some).or_else(|_| choice(text, &[("auto", None)], "auto, on or off"));
        given.map(|given| options.gpu_aware_mpi = given)
    }),
    ("DEVICE", |options, text| device(text).map(|device| options.device = device)),
    ("KERNEL", |options, text| {
        let kernels = [
            ("auto", Kernel::Auto),
            ("blas", Kernel::Blas),
            ("builtin", Kernel::Builtin),
            ("built-in", Kernel::Builtin),
            ("faer", Kernel::Builtin),
        ];
        choice(text, &kernels, "auto, blas or builtin").map(|kernel| options.kernel = kernel)
    }),
    ("THREADS", |options, text| count(text, 1..=MAX_THREADS).map(|threads| options.threads = Some(threads))),
    ("LOG", |options, text| switch(text).map(|on| options.log = on)),
    ("VERIFY", |options, text| switch(text).map(|on| options.verify = on)),
    ("CHECK_ARGUMENTS", |options, text| switch(text).map(|on| options.check_arguments = on)),
    ("SUMMARY", |options, text| switch(text).map(|on| options.summary = on)),
    ("TRACE", |options, text| values::path(text).map(|path| options.trace = path)),
    ("RECORD", |options, text| values::path(text).map(|path| options.record = path)),
    ("PLAN", |options, text| match text.parse() {
        Err(Error::Argument { problem, .. }) => Err(problem),
        recipe => recipe.map(|recipe| options.plan = Some(recipe)).map_err(|error| error.to_string()),
    }),
    ("SCALAPACK_BELOW", |options, text| {
        count(text, 0..=i32::MAX as usize).map(|size| options.scalapack_below = Some(size).filter(|&size| size > 0))
    }),
    ("COUNT_LIMIT", |options, text| count(text, 1..=i32::MAX as usize).map(|limit| options.count_limit = Some(limit))),
    ("NETWORK", |options, text| values::rate(text).map(|rate| options.network = Some(rate))),
    ("SHARED_MEMORY", |options, text| switch(text).map(|on| options.shared_memory = Some(on))),
];

fn device(text: &str) -> Result<Device, String> {
    const ALLOWED: &str = "auto, cpu, cuda, or cuda:N for GPU number N";
    match text
        .split_once(':')
        .filter(|(name, _)| name.eq_ignore_ascii_case("cuda"))
        .map(|(_, number)| number.trim().parse())
    {
        Some(Ok(number)) => Ok(Device::Cuda(Some(number))),
        _ => choice(text, &[("auto", Device::Auto), ("cpu", Device::Cpu), ("cuda", Device::Cuda(None))], ALLOWED),
    }
}

fn unknown(name: &str) -> String {
    let similarity = |known: &str| {
        strsim::normalized_damerau_levenshtein(name, known)
            + if known.contains(name) || name.contains(known) { 0.3 } else { 0.0 }
    };
    match SETTINGS.iter().map(|setting| setting.0).max_by(|a, b| similarity(a).total_cmp(&similarity(b))) {
        Some(nearest) if similarity(nearest) >= 0.5 => {
            format!("there is no such setting; did you mean {PREFIX}{nearest}?")
        }
        _ => "there is no such setting".into(),
    }
}

/// The variables with our prefix, without it.
fn variables() -> impl Iterator<Item = (String, String)> {
    let ours = std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()));
    ours.map(|(name, value)| (name.to_string_lossy()[PREFIX.len()..].to_owned(), value.to_string_lossy().into_owned()))
}

fn setter(name: &str) -> Option<Setter> {
    SETTINGS.iter().find(|setting| setting.0 == name).map(|setting| setting.1)
}

impl Options {
    /// The defaults, changed by the `COGEMM_` variables. An empty variable counts as unset.
    pub fn from_env() -> Result<Options> {
        let mut options = Options::default();
        for (name, value) in variables().filter(|(name, _)| setter(name).is_some()) {
            options.set(&name, &value)?;
        }
        Ok(options)
    }

    /// Changes one setting, given as in the environment. The name may lack `COGEMM_` and be in any case.
    /// An empty value changes nothing.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let name = name.to_ascii_uppercase();
        let name = name.strip_prefix(PREFIX).unwrap_or(&name);
        let outcome = match (setter(name), value.trim()) {
            (None, _) => Err(unknown(name)),
            (_, "") => Ok(()),
            (Some(set), value) => set(self, value),
        };
        outcome.map_err(|problem| Error::setting(format!("{PREFIX}{name}"), problem))
    }

    /// One line for each `COGEMM_` variable that is not a setting.
    pub fn warnings() -> Vec<String> {
        variables()
            .filter(|(name, _)| setter(name).is_none())
            .map(|(name, _)| format!("{PREFIX}{name} is ignored: {}", unknown(&name.to_ascii_uppercase())))
            .collect()
    }

    /// Refuses values that only direct assignment can give.
    pub(crate) fn check(&self) -> Result<()> {
        let numbers = [("THREADS", self.threads), ("COUNT_LIMIT", self.count_limit)];
        self.network.map_or(Ok(()), |rate| Options::default().set("NETWORK", &format!("{rate}B")))?;
        numbers.into_iter().try_for_each(|(name, number)| {
            number.map_or(Ok(()), |number| Options::default().set(name, &number.to_string()))
        })
    }
}

impl From<Options> for Result<Options> {
    fn from(options: Options) -> Self {
        Ok(options)
    }
}
