//! What can go wrong, and how an error travels between ranks.

use std::fmt::{self, Display};

/// The result of every fallible call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument is not valid.
    #[error("bad argument {name}: {problem}")]
    #[non_exhaustive]
    Argument {
        /// The argument.
        name: String,
        /// Its value, and what was expected.
        problem: String,
    },
    /// A setting has a value that is not allowed.
    #[error("bad setting {name}: {problem}")]
    #[non_exhaustive]
    Setting {
        /// The environment variable.
        name: String,
        /// Its value, and what is allowed.
        problem: String,
    },
    /// Even the smallest blocks need more workspace than the budget allows.
    #[error(
        "this call needs at least {needed} bytes of workspace per rank, but {allowed} are allowed; \
         raise COGEMM_MAX_MEMORY (Options::max_memory) or lend a larger workspace"
    )]
    #[non_exhaustive]
    Budget {
        /// The least workspace that would do, in bytes.
        needed: usize,
        /// The budget, in bytes.
        allowed: usize,
    },
    /// The system refused memory to one rank.
    #[error(
        "rank {rank} could not allocate {needed} bytes ({allowed} are allowed); \
         free some memory, or lower COGEMM_MAX_MEMORY (Options::max_memory) to work in smaller steps"
    )]
    #[non_exhaustive]
    OutOfMemory {
        /// The rank that was refused.
        rank: usize,
        /// What it asked for, in bytes.
        needed: usize,
        /// The budget, in bytes.
        allowed: usize,
    },
    /// The ranks passed different values for an argument that they must share.
    #[error("the ranks passed different values for {argument}")]
    #[non_exhaustive]
    Mismatch {
        /// The first argument that differs.
        argument: String,
    },
    /// Another rank failed or left, so this rank's result is not valid. That rank has the cause.
    #[error("another rank failed during this call; its own error gives the cause")]
    PeerFailed,
    /// MPI is not running, or refused a call.
    #[error("MPI: {0}")]
    Mpi(String),
    /// The GPU is missing, full or faulty.
    #[error("GPU: {0}")]
    Device(String),
    /// A Cholesky factorisation met a leading minor that is not positive definite. All ranks get this.
    #[error("the leading minor of order {order} is not positive definite")]
    #[non_exhaustive]
    NotPositiveDefinite {
        /// The order of the first such minor: LAPACK's `INFO`.
        order: usize,
    },
    /// A triangular matrix has a zero on its diagonal, and so no inverse. All ranks get this, and it is unchanged.
    #[error("the matrix is singular: diagonal element {order}, counted from 1, is zero")]
    #[non_exhaustive]
    Singular {
        /// The first such element, counted from 1: LAPACK's `INFO`.
        order: usize,
    },
    /// A product failed the check that `COGEMM_VERIFY` asks for.
    #[error("verification failed: {0}")]
    Verification(String),
}

impl Error {
    /// An [`Error::Argument`], for layers that check arguments of their own.
    pub fn argument(name: impl Into<String>, problem: impl Into<String>) -> Self {
        Self::Argument { name: name.into(), problem: problem.into() }
    }

    pub(crate) fn setting(name: impl Into<String>, problem: impl Into<String>) -> Self {
        Self::Setting { name: name.into(), problem: problem.into() }
    }

    /// Fields separated by NUL, which [`Error::decode`] turns back into the same error.
    pub(crate) fn encode(&self) -> String {
        match self {
            Self::Argument { name, problem } => format!("argument\0{name}\0{problem}"),
            Self::Setting { name, problem } => format!("setting\0{name}\0{problem}"),
            Self::Budget { needed, allowed } => format!("budget\0{needed}\0{allowed}"),
            Self::OutOfMemory { rank, needed, allowed } => format!("memory\0{rank}\0{needed}\0{allowed}"),
            Self::Mismatch { argument } => format!("mismatch\0{argument}"),
            Self::PeerFailed => "peer".into(),
            Self::Mpi(text) => format!("mpi\0{text}"),
            Self::Device(text) => format!("device\0{text}"),
            Self::NotPositiveDefinite { order } => format!("indefinite\0{order}"),
            Self::Singular { order } => format!("singular\0{order}"),
            Self::Verification(text) => format!("verification\0{text}"),
        }
    }

    pub(crate) fn decode(code: &str) -> Self {
        let fields: Vec<&str> = code.split('\0').collect();
        let text = |i: usize| fields.get(i).copied().unwrap_or_default().to_owned();
        let number = |i: usize| text(i).parse().unwrap_or_default();
        match fields[0] {
            "argument" => Self::argument(text(1), text(2)),
            "setting" => Self::setting(text(1), text(2)),
            "budget" => Self::Budget { needed: number(1), allowed: number(2) },
            "memory" => Self::OutOfMemory { rank: number(1), needed: number(2), allowed: number(3) },
            "mismatch" => Self::Mismatch { argument: text(1) },
            "mpi" => Self::Mpi(text(1)),
            "device" => Self::Device(text(1)),
            "indefinite" => Self::NotPositiveDefinite { order: number(1) },
            "singular" => Self::Singular { order: number(1) },
            "verification" => Self::Verification(text(1)),
            _ => Self::PeerFailed,
        }
    }
}

/// A byte count as people read it: `1.5 MiB`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bytes(pub u64);

impl Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0.max(1).ilog2() / 10).min(4) {
            0 => write!(f, "{} B", self.0),
            power => {
                let unit = ["KiB", "MiB", "GiB", "TiB"][power as usize - 1];
                write!(f, "{:.1} {unit}", self.0 as f64 / 1024f64.powi(power as i32))
            }
        }
    }
}
