//! The engine over real MPI. Each test starts this same program under `mpirun`, and is then one of its ranks.

use std::process::{Command, Output};

use cogemm::mpi::environment::Universe;
use cogemm::mpi::topology::{Color, Communicator};
use cogemm::{Context, Error, Matrix, Options};
use fastrand::Rng;

use crate::cases::{Case, first_wrong};
use crate::{options, random, square};

const INSIDE: &str = "ENGINE_TEST_RANK";
const DONE: &str = "this rank is done";

/// Starts the running test again, on `ranks` ranks.
fn launch(ranks: usize, variables: &[(&str, &str)]) -> Output {
    Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/launch"))
        .arg(ranks.to_string())
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap(), "--nocapture"])
        .env(INSIDE, "1")
        .envs(variables.iter().copied())
        .output()
        .unwrap()
}

/// Demands that a job of three ranks that run `main` prints `cause`, and ends by itself with a failure.
fn ends_the_job(cause: &str, main: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        return main();
    }
    let output = launch(3, &[("LAUNCH_SECONDS", "30")]);
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(!matches!(output.status.code(), Some(0 | 124 | 137)) && said.contains(cause), "{}: {said}", output.status);
}

/// Runs `body` on each of these numbers of ranks, and returns what they wrote to standard error.
fn on_mpi(counts: &[usize], variables: &[(&str, &str)], body: impl FnOnce(Universe)) -> Option<String> {
    if std::env::var_os(INSIDE).is_some() {
        // Unwinding would finalize MPI, which before the first context would wait for the other ranks.
        std::panic::set_hook(Box::new(|panic| {
            eprintln!("{panic}");
            std::process::exit(1);
        }));
        body(cogemm::mpi::initialize().unwrap());
        println!("{DONE}");
        return None;
    }
    let run = |ranks: &usize| {
        let output = launch(*ranks, variables);
        let [out, err] = [output.stdout, output.stderr].map(|text| String::from_utf8_lossy(&text).into_owned());
        assert!(output.status.success() && out.matches(DONE).count() == *ranks, "{ranks} ranks:\n{out}\n{err}");
        err
    };
    Some(counts.iter().map(run).collect())
}

#[test]
fn products_and_sums_are_exact() {
    on_mpi(&[1, 2, 3, 4, 6, 7], &[], |universe| {
        let (world, mut rng) = (universe.world(), Rng::with_seed(3));
        let ranks = world.size() as usize;
        for round in 0..12 {
            let plan = if round < 2 { String::new() } else { random::recipe(&mut rng, ranks).to_string() };
            let limit = if round % 2 == 0 { "" } else { "200" };
            let mut context =
                Context::with_options(&world, options(&[("plan", &plan), ("count_limit", limit)])).unwrap();
            for _ in 0..4 {
                let case = Case::random(&mut rng, ranks, 110);
                case.multiply(&mut context).unwrap();
                case.into_sum(&mut rng, ranks).add(&mut context).unwrap();
            }
        }
    });
}

#[test]
fn any_communicator_will_do() {
    on_mpi(&[5], &[], |universe| {
        let world = universe.world();
        let half = world.split_by_color_with_key(Color::with_value(world.rank() % 2), -world.rank()).unwrap();
        let mut context = Context::new(&half).unwrap();
        assert_eq!((context.rank(), context.ranks()), (half.rank() as usize, half.size() as usize));
        drop(half);
        let mut rng = Rng::with_seed(context.ranks() as u64);
        (0..10).for_each(|_| Case::random(&mut rng, context.ranks(), 40).multiply(&mut context).unwrap());
    });
}

#[test]
fn ranks_with_different_settings_agree_on_one_plan() {
    on_mpi(&[3], &[], |universe| {
        let (world, rank) = (universe.world(), universe.world().rank() as usize);
        let mine = [
            [("max_memory", "40K"), ("threads", "2")],
            [("count_limit", "999"), ("kernel", "builtin")],
            [("check_arguments", "on"), ("shared_memory", "off")],
        ];
        let mut context = Context::with_options(&world, options(&mine[rank])).unwrap();
        assert_eq!((context.options().max_memory, context.options().count_limit), (Some(40 << 10), Some(999)));
        Case::of(&[(); 3].map(|()| square(150, 7, 3))).multiply(&mut context).unwrap();
        let mut faulty = Options::default();
        let faulty = faulty.set("threads", ["1", "many", "1"][rank]).map(|()| faulty);
        assert!(Context::with_options(&world, faulty).unwrap_err().to_string().contains("COGEMM_THREADS: \"many\""));
    });
}

#[test]
fn the_environment_is_read_and_a_misspelt_name_warned_of_once() {
    let variables = [
        ("COGEMM_MAX_MEMORY", "3 MiB"),
        ("COGEMM_THREADS", ""),
        ("OMP_NUM_THREADS", "3,1"),
        ("COGEMM_LOG", "yes"),
        ("COGEMM_KERNAL", "blas"),
    ];
    let said = on_mpi(&[2], &variables, |universe| {
        let mut context = Context::new(&universe.world()).unwrap();
        assert_eq!((context.options().max_memory, context.options().threads), (Some(3 << 20), Some(3)));
        Case::of(&[(); 3].map(|()| square(20, 4, 2))).multiply(&mut context).unwrap();
    });
    if let Some(said) = said {
        assert_eq!(
            said.matches("COGEMM_KERNAL is ignored: there is no such setting; did you mean COGEMM_KERNEL?").count(),
            1,
            "{said}"
        );
        assert!(
            said.contains("f64 NN 20 x 20 x 20 on 2 rank(s): plan grid=1x2x1") && said.contains("kernel built-in"),
            "{said}"
        );
    }
}

/// Lets this process map only that many more bytes, or any number.
fn leave_address_space(bytes: Option<u64>) {
    let pages: u64 = std::fs::read_to_string("/proc/self/statm").unwrap().split(' ').next().unwrap().parse().unwrap();
    let rlim_cur = bytes.map_or(libc::RLIM_INFINITY, |bytes| pages * 4096 + bytes);
    // SAFETY: the limit is a plain value.
    let status = unsafe { libc::setrlimit(libc::RLIMIT_AS, &libc::rlimit { rlim_cur, rlim_max: libc::RLIM_INFINITY }) };
    assert_eq!(status, 0);
}

#[test]
fn a_refused_allocation_on_one_rank_ends_the_call_on_all() {
    on_mpi(&[2], &[], |universe| {
        let mut context = Context::new(&universe.world()).unwrap();
        let a = Matrix::from_fn(&context, &square(1200, 32, 2), |_, _| 1.0).unwrap();
        let mut c = a.clone();
        leave_address_space((context.rank() == 1).then_some(2 << 20));
        let outcome = context.gemm(1.0, &a, &a, 0.0, &mut c);
        leave_address_space(None);
        assert!(matches!(outcome, Err(Error::OutOfMemory { rank: 1, needed: 4_000_000.., .. })), "{outcome:?}");
        assert_eq!(c, a);
        context.gemm(1.0, &a, &a, 0.0, &mut c).unwrap();
        first_wrong(&c, |_, _| 1200.0).unwrap();
    });
}

#[test]
fn a_rank_with_little_address_space_makes_all_work_in_smaller_steps() {
    on_mpi(&[2], &[], |universe| {
        let mut context = Context::with_options(&universe.world(), options(&[("threads", "1")])).unwrap();
        let a = Matrix::from_fn(&context, &square(1200, 32, 2), |_, _| 1.0).unwrap();
        let mut c = a.clone();
        context.gemm(1.0, &a, &a, 0.0, &mut c).unwrap();
        let ample = context.stats().bytes_held;
        context.release();
        leave_address_space((context.rank() == 1).then_some(12 << 20));
        let outcome = context.gemm(1.0, &a, &a, 1.0, &mut c);
        leave_address_space(None);
        assert!(outcome.is_ok() && context.stats().bytes_held < ample, "{outcome:?}");
        first_wrong(&c, |_, _| 2400.0).unwrap();
        context.gemm(1.0, &a, &a, 0.0, &mut c).unwrap();
        assert_eq!(context.stats().bytes_held, ample, "the next call has the whole budget again");
    });
}

/// A product that rank 1 never reaches, unless `before` succeeds there.
fn product_after(context: &mut Context, before: impl FnOnce() -> cogemm::Result<()>) -> cogemm::Result<()> {
    let a = Matrix::<f64>::zeros(context, &square(300, 16, context.ranks()))?;
    if context.rank() == 1 {
        before()?;
    }
    context.gemm(1.0, &a, &a, 0.0, &mut a.clone())
}

#[test]
fn an_error_of_one_rank_is_printed_and_ends_the_job() {
    ends_the_job("rank 1 ends the job: bad argument input: it is missing", || {
        let mpi = cogemm::mpi::initialize().unwrap();
        let fail = || Err(Error::argument("input", "it is missing"));
        Context::on_mpi(&mpi.world(), Options::from_env(), |context| product_after(context, fail))
    });
}

#[test]
fn a_panic_of_one_rank_is_printed_and_ends_the_job() {
    ends_the_job("the input is missing", || {
        let mpi = cogemm::mpi::initialize().unwrap();
        let fail = || panic!("the input is missing");
        Context::on_mpi(&mpi.world(), Options::from_env(), |context| product_after(context, fail))
    });
}

#[test]
fn a_panic_ends_the_job_in_a_program_that_makes_its_own_context() {
    ends_the_job("the input is missing", || {
        let mpi = cogemm::mpi::initialize().unwrap();
        let mut context = Context::new(&mpi.world()).unwrap();
        product_after(&mut context, || panic!("the input is missing")).unwrap();
    });
}

#[test]
fn a_job_in_which_no_rank_fails_gets_its_results() {
    on_mpi(&[2], &[], |universe| {
        let body = |context: &mut Context| product_after(context, || Ok(())).map(|()| context.rank());
        assert_eq!(Context::on_mpi(&universe.world(), Options::from_env(), body), universe.world().rank() as usize);
    });
}

#[test]
fn a_context_may_outlive_mpi() {
    on_mpi(&[2], &[], |universe| {
        let world = universe.world();
        let [mut used, finalized, _dropped] = [(); 3].map(|()| Context::new(&world).unwrap());
        let a = Matrix::<f32>::zeros(&used, &square(8, 2, 2)).unwrap();
        drop(universe);
        assert!(
            used.gemm(1.0, &a, &a, 0.0, &mut a.clone())
                .unwrap_err()
                .to_string()
                .contains("MPI_Finalize has already been called")
        );
        assert!(matches!(Context::new(&world), Err(Error::Mpi(_))));
        used.release();
        assert_eq!(finalized.finalize(), Ok(()));
    });
}
