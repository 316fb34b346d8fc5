//! The engine over real MPI. Each test starts this same program under `mpirun`, and is then one of its ranks.

use std::process::Command;

use cogemm::mpi::environment::Universe;
use cogemm::mpi::topology::{Color, Communicator};
use cogemm::{Context, Error, Matrix, Options};
use fastrand::Rng;

use crate::cases::{Case, first_wrong};
use crate::{options, random, square};

const INSIDE: &str = "ENGINE_TEST_RANK";
const DONE: &str = "this rank is done";

/// Runs `body` on each of these numbers of ranks, and returns what they wrote to standard error.
fn on_mpi(counts: &[usize], variables: &[(&str, &str)], body: impl FnOnce(Universe)) -> Option<String> {
    if std::env::var_os(INSIDE).is_some() {
        // Unwinding would finalize MPI, and so wait for the other ranks.
        std::panic::set_hook(Box::new(|panic| {
            eprintln!("{panic}");
            std::process::exit(1);
        }));
        body(cogemm::mpi::initialize().unwrap());
        println!("{DONE}");
        return None;
    }
    let run = |ranks: &usize| {
        let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/launch"))
            .arg(ranks.to_string())
            .arg(std::env::current_exe().unwrap())
            .args(["--exact", std::thread::current().name().unwrap(), "--nocapture"])
            .env(INSIDE, "1")
            .envs(variables.iter().copied())
            .output()
            .unwrap();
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

#[test]
fn a_refused_allocation_on_one_rank_ends_the_call_on_all() {
    on_mpi(&[2], &[], |universe| {
        let mut context = Context::new(&universe.world()).unwrap();
        let a = Matrix::from_fn(&context, &square(1200, 32, 2), |_, _| 1.0).unwrap();
        let mut c = a.clone();
        let limit = |bytes: u64| {
            let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
            // SAFETY: the limit is a plain value.
            let status = unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) };
            assert_eq!(status, 0);
        };
        if context.rank() == 1 {
            let pages: u64 =
                std::fs::read_to_string("/proc/self/statm").unwrap().split(' ').next().unwrap().parse().unwrap();
            limit(pages * 4096 + (2 << 20));
        }
        let outcome = context.gemm(1.0, &a, &a, 0.0, &mut c);
        limit(libc::RLIM_INFINITY);
        assert!(matches!(outcome, Err(Error::OutOfMemory { rank: 1, needed: 4_000_000.., .. })), "{outcome:?}");
        assert_eq!(c, a);
        context.gemm(1.0, &a, &a, 0.0, &mut c).unwrap();
        first_wrong(&c, |_, _| 1200.0).unwrap();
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
