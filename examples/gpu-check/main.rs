//! Checks the GPU back end on a real GPU, and races it against cuBLAS and cublasXt.
//! `make gpu-check` builds it without MPI. See docs/gpu.md.

#[cfg(feature = "cuda")]
mod checks;
#[cfg(feature = "cuda")]
mod cuda;
#[cfg(feature = "cuda")]
mod race;
#[cfg(feature = "cuda")]
mod structured;

use std::process::ExitCode;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[cfg(feature = "cuda")]
fn run(sizes: &[usize]) -> Outcome {
    let mut options = cogemm::Options::from_env()?;
    options.device = cogemm::Device::Cuda(Some(0));
    println!("{}", cogemm::Context::on_threads(1, options.clone(), |context| context.device())?[0]);
    // These change the speed of f64 products in cuBLAS 13.
    for (name, value) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"CUBLAS_")) {
        println!("{}={}", name.display(), value.display());
    }
    checks::run(&options)?;
    race::run(&options, sizes)
}

#[cfg(not(feature = "cuda"))]
fn run(_: &[usize]) -> Outcome {
    Err("this build lacks the cuda feature".into())
}

fn main() -> ExitCode {
    let size = |word: String| word.parse().ok().filter(|size| (1..=1 << 20).contains(size));
    let Some(sizes) = std::env::args().skip(1).map(size).collect::<Option<Vec<usize>>>() else {
        eprintln!("usage: gpu-check [SIZE...]\nChecks the first visible GPU, then times f64 products of these sizes.");
        return ExitCode::from(2);
    };
    match run(if sizes.is_empty() { &[2048, 4096, 8192, 16384, 32768] } else { &sizes }) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("gpu-check: FAILED: {error}");
            ExitCode::FAILURE
        }
    }
}
