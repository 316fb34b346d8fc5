//! Settings. This is the only module that reads the environment.

mod cosma;
mod foreign;
mod values;

use std::path::PathBuf;

pub(crate) use foreign::{host_threads, launcher_node, openmp_binds};
pub(crate) use values::Share;
use values::{Limit, choice, count, switch};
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
    /// The most host workspace per rank, in bytes. By default, a quarter of the rank's share of its node;
    /// [`Options::set`] takes another fraction, such as `80%`.
    pub max_memory: Option<usize>,
    /// The most GPU memory per rank, in bytes. By default, half of the rank's share of its card; [`Options::set`] takes
    /// another fraction.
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
    /// The memory limits as fractions. Each counts only if the same limit is not given in bytes.
    pub(crate) memory_share: Option<Share>,
    pub(crate) gpu_memory_share: Option<Share>,
}

const PREFIX: &str = "COGEMM_";
const MAX_THREADS: usize = 4096;

/// Takes a setting's text, or `None` for its default.
type Setter = fn(&mut Options, Option<&str>) -> Result<(), String>;

/// Gives `field` the value that `read` finds in `text`, or its default.
fn assign<T: Default, Read: Into<T>>(
    field: &mut T,
    text: Option<&str>,
    read: impl Fn(&str) -> Result<Read, String>,
) -> Result<(), String> {
    text.map(read).transpose().map(|value| *field = value.map(Into::into).unwrap_or_default())
}

fn assign_limit(bytes: &mut Option<usize>, share: &mut Option<Share>, text: Option<&str>) -> Result<(), String> {
    (*bytes, *share) = match text.map(values::limit).transpose()? {
        Some(Limit::Bytes(bytes)) => (Some(bytes), None),
        Some(Limit::Share(share)) => (None, Some(share)),
        None => (None, None),
    };
    Ok(())
}

const SETTINGS: [(&str, Setter); 17] = [
    ("MAX_MEMORY", |it, text| assign_limit(&mut it.max_memory, &mut it.memory_share, text)),
    ("GPU_MAX_MEMORY", |it, text| assign_limit(&mut it.gpu_max_memory, &mut it.gpu_memory_share, text)),
    ("GPU_AWARE_MPI", |it, text| {
        assign(&mut it.gpu_aware_mpi, text, |text| switch(text).map_err(|problem| problem + "; or auto"))
    }),
    ("DEVICE", |it, text| assign(&mut it.device, text, device)),
    ("KERNEL", |it, text| assign(&mut it.kernel, text, kernel)),
    ("THREADS", |it, text| assign(&mut it.threads, text, |text| count(text, 1..=MAX_THREADS))),
    ("LOG", |it, text| assign(&mut it.log, text, switch)),
    ("VERIFY", |it, text| assign(&mut it.verify, text, switch)),
    ("CHECK_ARGUMENTS", |it, text| assign(&mut it.check_arguments, text, switch)),
    ("SUMMARY", |it, text| assign(&mut it.summary, text, switch)),
    ("TRACE", |it, text| assign(&mut it.trace, text, values::path)),
    ("RECORD", |it, text| assign(&mut it.record, text, values::path)),
    ("PLAN", |it, text| assign(&mut it.plan, text, recipe)),
    ("SCALAPACK_BELOW", |it, text| {
        let size = |text: &str| count(text, 0..=i32::MAX as usize).map(|size| Some(size).filter(|&size| size > 0));
        assign(&mut it.scalapack_below, text, size)
    }),
    ("COUNT_LIMIT", |it, text| assign(&mut it.count_limit, text, |text| count(text, 1..=i32::MAX as usize))),
    ("NETWORK", |it, text| assign(&mut it.network, text, values::rate)),
    ("SHARED_MEMORY", |it, text| assign(&mut it.shared_memory, text, switch)),
];

fn device(text: &str) -> Result<Device, String> {
    const ALLOWED: &str = "auto, cpu, cuda or gpu, or cuda:N for GPU number N";
    let names = [("cpu", Device::Cpu), ("cuda", Device::Cuda(None)), ("gpu", Device::Cuda(None))];
    match text.split_once(':').map(|(name, number)| (choice(name.trim(), &names, ""), number.trim().parse())) {
        Some((Ok(Device::Cuda(_)), Ok(number))) => Ok(Device::Cuda(Some(number))),
        _ => choice(text, &names, ALLOWED),
    }
}

fn kernel(text: &str) -> Result<Kernel, String> {
    let names = [
        ("blas", Kernel::Blas),
        ("builtin", Kernel::Builtin),
        ("built-in", Kernel::Builtin),
        ("faer", Kernel::Builtin),
    ];
    choice(text, &names, "auto, blas or builtin")
}

fn recipe(text: &str) -> Result<Recipe, String> {
    text.parse().map_err(|error| match error {
        Error::Argument { problem, .. } => problem,
        other => other.to_string(),
    })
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
    /// An empty value changes nothing, and `auto` restores the default.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let name = name.to_ascii_uppercase();
        let name = name.strip_prefix(PREFIX).unwrap_or(&name);
        let outcome = match (setter(name), value.trim()) {
            (None, _) => Err(unknown(name)),
            (_, "") => Ok(()),
            (Some(set), value) => set(self, Some(value).filter(|value| !value.eq_ignore_ascii_case("auto"))),
        };
        outcome.map_err(|problem| Error::setting(format!("{PREFIX}{name}"), problem))
    }

    /// One line for each `COGEMM_` variable that is not a setting, and for each of COSMA's whose counterpart is not set.
    pub fn warnings() -> Vec<String> {
        variables()
            .filter(|(name, _)| setter(name).is_none())
            .map(|(name, _)| format!("{PREFIX}{name} is ignored: {}", unknown(&name.to_ascii_uppercase())))
            .chain(cosma::warnings())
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
