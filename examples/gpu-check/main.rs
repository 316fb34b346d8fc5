//! Checks the GPU back end on a real GPU, and races it against cuBLAS and cublasXt. See docs/gpu-check.md.

#[cfg(feature = "cuda")]
mod cuda;
#[cfg(feature = "cuda")]
mod exact;
#[cfg(feature = "cuda")]
mod lifetime;
#[cfg(feature = "cuda")]
mod product;
#[cfg(feature = "cuda")]
mod race;
#[cfg(feature = "cuda")]
mod ranks;
#[cfg(feature = "cuda")]
mod rivals;
#[cfg(feature = "cuda")]
mod solvers;
#[cfg(feature = "cuda")]
mod structured;
#[cfg(feature = "cuda")]
mod trial;

use std::process::ExitCode;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

const USAGE: &str = "\
usage: gpu-check [SIZE...]      checks the first visible GPU, then times f64 products of these sizes
or one part:
       gpu-check device         names the GPU, and starts CUDA on it
       gpu-check lifetime       checks parking, a reset of the CUDA context, and release
       gpu-check squares SIZE...
       gpu-check solvers SIZE...   times potrf, trsm and syrk; from the folder, also under MPI
or, from the folder of `make gpu-check`, under MPI:
       gpu-check exact          checks all types, in pageable, pinned and device memory
       gpu-check gram K N       times A^T A, for A of K x N";

/// Returns false if there is no such part.
#[cfg(feature = "cuda")]
fn run(part: &str, sizes: &[usize]) -> Outcome<bool> {
    use ranks::Threads;

    let mut options = cogemm::Options::from_env()?;
    options.device = cogemm::Device::Cuda(Some(0));
    let describe = || -> Outcome {
        println!("{}", cogemm::Context::on_threads(1, options.clone(), |context| context.device())?[0]);
        // These change the speed of f64 products in cuBLAS 13.
        for (name, value) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"CUBLAS_")) {
            println!("{}={}", name.display(), value.display());
        }
        Ok(())
    };
    match (part, sizes) {
        ("", _) => {
            describe()?;
            lifetime::run(&options)?;
            [1, 4].into_iter().try_for_each(|ranks| exact::run(&Threads(ranks), &options))?;
            race::squares(&options, if sizes.is_empty() { &[2048, 4096, 8192, 16384, 32768] } else { sizes })?
        }
        ("device", []) => describe().and_then(|()| cuda::Current::new().map(drop))?,
        ("lifetime", []) => lifetime::run(&options)?,
        ("squares", [_, ..]) => race::squares(&options, sizes)?,
        #[cfg(not(feature = "mpi"))]
        ("solvers", [_, ..]) => solvers::race(&Threads(1), &options, sizes)?,
        #[cfg(feature = "mpi")]
        ("solvers", [_, ..]) => ranks::job::run(|job| solvers::race(job, &options, sizes))?,
        #[cfg(feature = "mpi")]
        ("exact", []) => ranks::job::run(|job| exact::run(job, &options))?,
        #[cfg(feature = "mpi")]
        ("gram", &[k, n]) => ranks::job::run(|job| race::gram(job, &options, [k, n]))?,
        _ => return Ok(false),
    }
    Ok(true)
}

#[cfg(not(feature = "cuda"))]
fn run(_: &str, _: &[usize]) -> Outcome<bool> {
    Err("this build lacks the cuda feature".into())
}

fn main() -> ExitCode {
    let mut words = std::env::args().skip(1).peekable();
    let part = words.next_if(|word| word.starts_with(char::is_alphabetic)).unwrap_or_default();
    let sizes: Option<Vec<usize>> =
        words.map(|word| word.parse().ok().filter(|size| (1..=1 << 24).contains(size))).collect();
    match sizes.map_or(Ok(false), |sizes| run(&part, &sizes)) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => {
            eprintln!("{USAGE}");
            ExitCode::from(2)
        }
        Err(error) => {
            eprintln!("gpu-check: FAILED: {error}");
            ExitCode::FAILURE
        }
    }
}
