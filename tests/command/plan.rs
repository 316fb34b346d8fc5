use std::collections::{BTreeMap, BTreeSet};

use cogemm::{Action, Context, Device, Grid, Kind, Layout, Matrix, Options, Planner, Stats, Uplo};
use serde_json::{Value, json};

use crate::{Shell, number};

#[test]
fn a_cube_on_eight_ranks_has_the_figures_that_can_be_counted_by_hand() {
    let plan = Shell::new().json("cogemm plan -m 8000 -n 8000 -k 8000 --ranks 8");
    // Each rank holds half of each of its three faces, and exchanges the other half with one neighbour.
    let face = 4000 * 4000 * 8;
    assert_eq!(plan["grid"], json!([2, 2, 2]));
    assert_eq!([&plan["bytes_received"], &plan["bytes_sent"], &plan["matrix_bytes"]], [3 * face / 2; 3]);
    assert_eq!(plan["peers"], 3);
    assert!((number(&plan["lower_bound"]["bytes_received"]) - number(&plan["bytes_received"])).abs() < 2.0);
    assert!((number(&plan["ratio_to_bound"]) - 1.0).abs() < 1e-9);
    assert_eq!(number(&plan["peak_memory_bytes"]), number(&plan["matrix_bytes"]) + number(&plan["workspace_bytes"]));
    assert_eq!(plan["summa"]["bytes_received"], 8 * 8000 * (4000 * 3 / 4 + 2000 / 2));
    assert!(number(&plan["planning_seconds"]) > 0.0 && number(&plan["schedule_seconds"]) > 0.0);
}

#[test]
fn eight_nodes_move_what_eight_ranks_would() {
    let shell = Shell::new();
    for options in ["", "--op TN", "--gpu-memory 8G"] {
        let plan = shell.json(&format!("cogemm plan -m 8000 -P 64 --ranks-per-node 8 --network 1Gbit {options}"));
        let half_faces = 3 * 4000 * 4000 * 8 / 2;
        assert_eq!([&plan["nodes"], &plan["network_bytes_per_second"]], [8, 125_000_000]);
        assert_eq!([&plan["node_bytes_received"], &plan["node_bytes_sent"]], [half_faces; 2], "{options}");
        assert!((number(&plan["node_lower_bound_bytes"]) - f64::from(half_faces)).abs() < 2.0);
        assert_eq!(number(&plan["network_seconds"]), f64::from(half_faces) / 125e6);
        assert!(
            plan["limited_by"] == "network" && number(&plan["predicted_seconds"]) > number(&plan["network_seconds"])
        );
    }
    let alone = shell.json("cogemm plan -m 8000 -P 8 --ranks-per-node 128");
    assert_eq!([&alone["nodes"], &alone["node_bytes_received"]], [1, 0]);
    assert_eq!(alone["limited_by"], "arithmetic");
}

#[test]
fn ranks_on_one_card_share_its_rates() {
    let (shell, product) = (Shell::new(), "cogemm plan -m 30000 -P 8 --ranks-per-node 8");
    let cpu = shell.json(product);
    assert!(cpu["gpus_per_node"].is_null() && cpu["ranks_per_gpu"].is_null() && cpu["gpu_link_seconds"] == 0.0);
    let own = shell.json(&format!("{product} --gpu-memory 8G"));
    assert_eq!([&own["gpus_per_node"], &own["ranks_per_gpu"]], [8, 1]);
    for (gpus, sharers, words) in [(2, 4, "; 4 ranks share"), (3, 3, "up to 3 ranks share"), (9, 1, "leaves 1 idle")] {
        let line = format!("{product} --gpus-per-node {gpus}");
        let plan = shell.json(&line);
        assert_eq!([&plan["gpus_per_node"], &plan["ranks_per_gpu"]], [gpus, sharers]);
        for rate in ["gpu_double", "gpu_link"] {
            assert_eq!(
                number(&plan["rates"][rate]["value"]),
                number(&own["rates"][rate]["value"]) / f64::from(sharers)
            );
        }
        assert!(shell.ok(&line).out.contains(words), "{line}");
    }
    assert_eq!(shell.json(&format!("{product} --routine syrk --gpus-per-node 2"))["ranks_per_gpu"], 4);
}

#[test]
fn each_of_the_four_limits_of_a_plan_for_gpus_is_named() {
    let shell = Shell::new();
    for (options, name, words) in [
        ("-m 60000 --threads 64 --ranks-per-node 4", "arithmetic", "the card's arithmetic"),
        ("-m 60000 -k 256 --threads 64 --ranks-per-node 4", "gpu_link", "the card's link"),
        ("-m 60000 -k 256 --threads 1 --ranks-per-node 4", "copying", "copying on the host"),
        ("-m 60000 --threads 64 --network 1Gbit", "network", "the network"),
    ] {
        let line = format!("cogemm plan -P 4 --gpus-per-node 1 {options}");
        assert_eq!(shell.json(&line)["limited_by"], name, "{options}");
        assert!(shell.ok(&line).out.contains(&format!("limited by {words}")), "{options}");
    }
}

#[test]
fn a_gram_product_stores_uploads_and_multiplies_half() {
    let shell = Shell::new();
    for options in ["--op TN", "--op NT --layout columns", "--op CN --type c64 --layout rows"] {
        let line = format!("cogemm plan -m 4096 -k 4194304 -P 4 --ranks-per-node 4 --gpus-per-node 1 {options}");
        let [general, gram] = [shell.json(&line), shell.json(&format!("{line} --gram"))];
        assert_eq!([&general["gram"], &gram["gram"]], [false, true]);
        for field in ["matrix_bytes", "gpu_link_seconds", "arithmetic_seconds"] {
            let ratio = number(&gram[field]) / number(&general[field]);
            assert!((0.45..0.6).contains(&ratio), "{field} of {options}: {ratio}");
        }
    }
    // A takes 4 GiB, so a second copy of it would need a third rank.
    let fit = shell.json("cogemm plan -m 512 -k 1048576 --op TN --layout rows --gram --gpus-per-node 1 --fit 3G");
    assert_eq!(fit["fewest_ranks"], 2);
}

#[test]
fn the_network_option_wins_over_the_setting() {
    let (shell, plan) = (Shell::new(), "cogemm plan -m 900 -P 4");
    assert_eq!(shell.json(&format!("COGEMM_NETWORK=2GB {plan}"))["network_bytes_per_second"], 2_000_000_000);
    let text = shell.ok(&format!("COGEMM_NETWORK=fast {plan} --network 12.5GB")).out;
    assert!(text.contains("link carries 100 Gbit/s\n"), "{text}");
    for (line, source) in [(plan.to_owned(), "assumed"), (format!("{plan} --network 2GB"), "given")] {
        assert_eq!(shell.json(&line)["rates"]["link"]["source"], source);
        assert!(shell.ok(&line).out.lines().any(|row| row.trim().starts_with("link ") && row.contains(source)));
    }
    let doctor = shell.json("COGEMM_NETWORK=2GB cogemm doctor");
    assert_eq!(doctor["rates"]["link"], json!({ "value": 2e9, "unit": "B/s", "source": "given" }));
    shell.fails(&format!("COGEMM_NETWORK=fast {plan}"), 1, "COGEMM_NETWORK");
}

#[test]
fn a_replicated_matrix_is_whole_on_each_rank_and_is_not_sent() {
    let plan = Shell::new().json("cogemm plan -m 8000 -n 100 -k 100 -P 4 --layout rows --layout-b replicated");
    assert_eq!([&plan["bytes_received"], &plan["lower_bound"]["bytes_received"]], [0, 0]);
    assert_eq!(plan["matrix_bytes"], 8 * (2 * 2000 * 100 + 100 * 100));
}

#[test]
fn a_costly_fit_is_told_with_a_count_that_has_room() {
    // The matrices take 2000² × 24 bytes, which leaves each of 16 ranks 20,000 bytes.
    let (shell, fit) = (Shell::new(), "cogemm plan -m 2000 --block 25 --fit");
    let tight = shell.json(&format!("{fit} 6020000B"));
    assert!(tight["fewest_ranks"] == 16 && number(&tight["fit"]["traffic_ratio"]) > 2.0, "{tight}");
    let advice = format!("{} ranks fit at little cost", tight["fit"]["roomy_ranks"]);
    assert!(shell.ok(&format!("{fit} 6020000B")).out.contains(&advice));
    assert!(!shell.ok(&format!("{fit} 1G")).out.contains("warning"));
}

#[test]
fn a_printed_recipe_and_a_cosma_strategy_force_the_plan() {
    let shell = Shell::new();
    let product = "cogemm plan -m 900 -n 700 -k 5000 --ranks 4 --op TN --block 32";
    let tight = shell.json(&format!("{product} --max-memory 1M"));
    assert!(number(&tight["workspace_bytes"]) <= f64::from(1 << 20));
    assert_ne!(shell.json(product)["recipe"], tight["recipe"]);
    let again = shell.json(&format!("{product} --plan {}", tight["recipe"]));
    assert_eq!([&again["recipe"], &again["bytes_sent"]], [&tight["recipe"], &tight["bytes_sent"]]);
    assert_eq!(shell.json(&format!("{product} --plan sm2,pn2,pk2"))["grid"], json!([1, 2, 2]));
}

#[test]
fn the_fewest_ranks_fit_and_one_fewer_does_not() {
    let (shell, product) = (Shell::new(), "cogemm plan -m 1500 -n 1100 -k 900 --block 256");
    let plan = shell.json(&format!("{product} --fit 4M"));
    let (ranks, memory) = (number(&plan["fewest_ranks"]), f64::from(4 << 20));
    assert!(plan["ranks"] == plan["fewest_ranks"] && number(&plan["peak_memory_bytes"]) <= memory);
    let left = memory - number(&shell.json(&format!("{product} --ranks {}", ranks - 1.0))["matrix_bytes"]);
    assert!(left < 0.0 || shell.run(&format!("{product} --ranks {} --max-memory {left}B", ranks - 1.0)).status == 1);
    shell.fails("cogemm plan -m 1500 --layout single --fit 4M", 1, "layouts that spread more evenly");
}

#[test]
fn the_picture_has_a_cell_for_each_pair_of_ranks_that_talk() {
    let shell = Shell::new();
    shell.ok("cogemm plan -m 8000 --ranks 8 --svg plan.svg");
    let svg = shell.read("plan.svg");
    assert!(svg.starts_with("<svg ") && svg.ends_with("</svg>\n") && svg.contains("2 x 2 x 2 parts"));
    assert_eq!(svg.matches(r#"width="31.7" height="31.7""#).count(), 8 * 3);
}

#[test]
fn the_picture_shows_nodes_and_the_bytes_that_enter_one() {
    let shell = Shell::new();
    shell.ok("cogemm plan -m 8000 -P 64 --ranks-per-node 8 --network 1Gbit --svg plan.svg");
    let svg = shell.read("plan.svg");
    // Nodes form a 2 x 2 x 2 grid, so each of the three faces is cut twice. Half of a node's three faces come in.
    assert_eq!(svg.matches(r#"stroke-width="1.6""#).count(), 3 * 2);
    for words in ["on 64 ranks in 8 nodes", "within a node, up to", "between nodes, up to", ">183.1 MiB<", "1 Gbit/s"] {
        assert!(svg.contains(words), "{words}");
    }
}

/// The lines of the list of actions that a command writes: each one's verb, and its rank and other numbers.
fn listed(shell: &Shell, command: &str) -> (Value, Vec<(String, Vec<usize>)>) {
    let plan = shell.json(&format!("{command} --actions list"));
    let parse = |line: &str| {
        (line.split(' ').nth(1).unwrap().into(), line.split(' ').filter_map(|word| word.parse().ok()).collect())
    };
    (plan, shell.read("list").strip_prefix("cogemm-actions 2\n").unwrap().lines().map(parse).collect())
}

#[test]
fn the_listed_actions_do_all_the_work_and_receive_what_is_sent() {
    // A routine's kernels count only their leading term.
    for (call, wanted, leeway) in [
        ("-m 900 -n 700 -k 1100", 900 * 700 * 1100, 0),
        ("--routine trsm -m 900 -n 700", 900 * 900 * 700 / 2, 0),
        ("--routine potrf -m 900", 900 * 900 * 900 / 6, 900 * 900 / 2),
    ] {
        let (plan, lines) = listed(&Shell::new(), &format!("cogemm plan {call} -P 6 --ranks-per-node 3 --block 32"));
        let (mut terms, mut received, mut open) = (0, [0; 6], BTreeMap::<_, i64>::new());
        for (verb, numbers) in &lines {
            match (verb.as_str(), &numbers[..]) {
                ("send", &[rank, peer, tag, bytes]) => *open.entry([rank, peer, tag, bytes]).or_default() += 1,
                ("receive", &[rank, peer, tag, bytes]) => {
                    *open.entry([peer, rank, tag, bytes]).or_default() -= 1;
                    received[rank] += bytes;
                }
                ("multiply", &[_, m, n, k]) => terms += m * n * k,
                ("window" | "program" | "settle" | "pause" | "copy", &[_, _]) | ("fence" | "flush", &[_]) => {}
                _ => panic!("{verb} {numbers:?}"),
            }
        }
        assert!(terms.abs_diff(wanted) <= leeway, "{call} has {terms} terms, not {wanted}");
        assert!(open.values().all(|&count| count == 0), "{call}");
        assert_eq!(plan["bytes_received"], received.into_iter().max().unwrap(), "{call}");
    }
}

#[test]
fn the_ranks_of_a_node_share_the_unpacking_of_a_streaming_triangle() {
    let (_, lines) = listed(&Shell::new(), "cogemm plan --routine trsm -m 4096 -n 512 -P 8 --ranks-per-node 8");
    let copied: usize = lines.iter().filter(|line| line.0 == "copy" && line.1[0] == 0).map(|line| line.1[1]).sum();
    assert!(copied < 8 * 4096 * 4096 / 4, "rank 0 copies {copied} bytes, which is over half of the triangle");
}

#[test]
fn the_list_of_a_gram_product_stages_the_matrix_once_and_multiplies_half() {
    let line = "cogemm plan -m 2048 -k 262144 --op TN --layout-a rows --layout-b rows --gram -P 2 --gpus-per-node 1";
    let (_, lines) = listed(&Shell::new(), line);
    let total = |verbs: &[&str]| -> usize {
        lines.iter().filter(|line| verbs.contains(&&*line.0)).map(|line| line.1[1..].iter().product::<usize>()).sum()
    };
    assert_eq!([total(&["staged-upload"]), total(&["upload"])], [8 * 2048 * 262144, 0]);
    assert_eq!([total(&["gpu-half"]), total(&["gpu-multiply", "multiply"])], [2048 * 2048 * 262144, 0]);
    assert_eq!(total(&["download", "staged-download"]), 2 * 8 * 2048 * 2048);
}

#[test]
fn a_walk_has_the_work_of_the_list_and_waits_for_every_transfer() {
    let (shell, product) = (Shell::new(), "cogemm plan -m 900 -n 700 -k 1100 -P 6 --max-memory 1M");
    let plan = Planner::new(6).max_memory(1 << 20).plan_native(Kind::F64, [900, 700, 1100]).unwrap();
    let (mut walked, mut open) = (Vec::new(), BTreeSet::new());
    for rank in 0..6 {
        plan.walk(rank, |action| match action {
            Action::Send { group, .. } | Action::Receive { group, .. } => drop(open.insert(group)),
            Action::Wait { group, .. } => assert!(open.remove(&group)),
            Action::Multiply { sizes: [m, n, k], .. } => walked.push(vec![rank, m, n, k]),
            _ => {}
        });
        assert!(open.is_empty());
    }
    let products = listed(&shell, product).1.into_iter().filter(|line| line.0 == "multiply").map(|line| line.1);
    assert!(walked.len() > 6 && walked == products.collect::<Vec<_>>());
}

#[test]
fn a_plan_with_billions_of_steps_is_not_walked() {
    let plan = Shell::new().json("timeout 60 cogemm plan -m 3000000 --ranks 4 --max-memory 16M --svg plan.svg");
    assert!(number(&plan["steps"]) > 1e9 && plan["messages_sent"].is_null() && number(&plan["bytes_sent"]) > 0.0);
}

#[test]
fn nor_is_one_that_meets_every_rank_in_each_of_many_steps() {
    let plan = "cogemm plan -m 64 --op TN -P 1024 --layout-a cyclic:1 --layout-b rows --layout-c cyclic";
    let [short, long] = ["10000000", "10000000000"].map(|k| Shell::new().json(&format!("{plan} -k {k}")));
    assert!(number(&short["messages_sent"]) > 1000.0 && long["messages_sent"].is_null());
}

#[test]
fn each_routine_receives_and_reserves_what_its_dry_run_says() {
    let shell = Shell::new();
    for call in [
        "symm -m 600 -n 90 --side L --uplo U",
        "hemm -m 90 -n 300 --side R --type c32",
        "syrk -m 200 -k 3000 --op T --layout-a rows",
        "her2k -m 300 -k 100 --uplo U --type c64",
        "trmm -m 100 -n 400 --side R --diag U",
        "trsm -m 400 -n 300 --uplo U --op T --layout-b columns",
        "potrf -m 450",
        "potri -m 350 --uplo U",
        "trtri -m 350",
        "lauum -m 350",
        "hegst -m 350 --form 2",
        "redistribute -m 300 -n 200 --op T --layout-c rows",
    ] {
        for memory in ["1G", "300K"] {
            let options = format!("--routine {call} -P 6 --block 32 --threads 1 --max-memory {memory}");
            let plan = shell.json(&format!("cogemm plan {options} --ranks-per-node 6"));
            let run = shell.json(&format!("COGEMM_DEVICE=cpu cogemm bench {options} --repeat 1"));
            assert!(number(&plan["bytes_received"]) > 0.0 && number(&plan["predicted_seconds"]) > 0.0, "{options}");
            for field in ["routine", "bytes_received", "workspace_bytes"] {
                assert_eq!(plan[field], run[field], "{field} of {options}");
            }
        }
    }
}

#[test]
fn a_factorisation_sends_over_the_network_what_its_dry_run_says() {
    let mut options = Options::default();
    (options.threads, options.max_memory, options.device) = (Some(1), Some(1 << 30), Device::Cpu);
    let stats = Context::on_threads_in_nodes(&[0, 0, 1, 1, 2, 2], options, |context| {
        let layout = Layout::block_cyclic((700, 700), (32, 32), &Grid::new(2, 3)).unwrap();
        let mut a = Matrix::from_fn(context, &layout, |i, j| f64::from(i == j)).unwrap();
        context.potrf(Uplo::Lower, &mut a).map(|()| context.stats()).unwrap()
    });
    let (stats, line) = (stats.unwrap(), "cogemm plan --routine potrf -m 700 --block 32 -P 6 --ranks-per-node 2");
    let most = |bytes: fn(&Stats) -> u64| stats.chunks(2).map(|node| bytes(&node[0]) + bytes(&node[1])).max().unwrap();
    let plan = Shell::new().json(line);
    assert_eq!(plan["node_bytes_received"], most(|rank| rank.bytes_received_from_other_nodes));
    assert_eq!(plan["node_bytes_sent"], most(|rank| rank.bytes_sent_to_other_nodes));
    assert!((number(&plan["flops"]) / 700f64.powi(3) - 1.0 / 3.0).abs() < 1e-12);
    assert!(Shell::new().ok(line).out.contains("the busiest of 3 nodes receives"));
}

#[test]
fn a_solve_on_a_few_nodes_sends_the_triangle_to_each_about_once() {
    let line = "cogemm plan --routine trsm -m 1536 --block 48 -P 16 --grid 4x4 --ranks-per-node 4 --threads 1";
    // A node lacks 3/4 of the triangle, and of its quarter of B; which then goes back.
    let least = 0.75 * (0.5 + 0.25 + 0.25) * 8.0 * 1536f64.powi(2);
    let received = number(&Shell::new().json(line)["node_bytes_received"]);
    assert!((least..1.1 * least).contains(&received), "{received} bytes, for at least {least}");
}

#[test]
fn no_node_sends_a_panel_or_a_diagonal_block_for_all_the_others() {
    for uplo in ["L", "U"] {
        let cluster = "-P 64 --ranks-per-node 4 --network 100Gbit --threads 32";
        let plan = Shell::new().json(&format!("cogemm plan --routine potrf -m 4096 --uplo {uplo} {cluster}"));
        let [sent, received] = ["node_bytes_sent", "node_bytes_received"].map(|field| number(&plan[field]));
        assert!(sent < 1.3 * received, "{uplo}: the busiest node sends {sent} bytes, and receives {received}");
    }
}

#[test]
fn bad_input_is_named() {
    let shell = Shell::new();
    for (arguments, status, words) in [
        ("-m 0 --ranks 4", 2, "at least 1"),
        ("-m 9 --ranks 4 --op NX", 2, "two of the letters"),
        ("-m 9 --ranks 4 --max-memory 512", 2, "has no unit"),
        ("-m 9 --ranks 4 --network 100G", 2, "bits or bytes"),
        ("-m 9 --ranks 4 --ranks-per-node 0", 2, "'--ranks-per-node <COUNT>': 0 is not in"),
        ("-m 9 --ranks 4 --gpus-per-node 0", 2, "'--gpus-per-node <COUNT>': 0 is not in"),
        ("-m 9 --ranks 4 --gram --op TN", 1, "on cores a Gram product is not one plan"),
        ("-m 9 --ranks 4 --gram --gpus-per-node 1", 1, "exactly one of A and B transposed"),
        ("-m 9 -n 8 --ranks 4 --gram --op TN --gpus-per-node 1", 1, "square result, not 9 x 8"),
        ("-m 9 --ranks 4 --gram --op TN --gpus-per-node 1 --layout-a rows", 1, "not rows and native"),
        ("-m 9 --ranks 4 --gram --routine syrk", 1, "--gram is for gemm alone"),
        ("-m 9 --ranks 4 --plan px2", 2, "is not p or s"),
        ("-m 9 --ranks 4 --layout tiles", 2, "the layouts are"),
        ("-m 9 --ranks 4 --grid 3x3", 1, "more than the 4 ranks"),
        ("-m 9 --ranks 4 --plan 2x2x2", 1, "needs 8 ranks"),
        ("-m 9000 --ranks 4 --max-memory 1B", 1, "needs at least"),
        ("-m 100000000000000 --ranks 4", 1, "cannot be counted"),
        ("-m 9 --ranks 4 --svg missing/plan.svg", 1, "cannot write missing/plan.svg"),
        ("-m 9 --ranks 4 --uplo U", 1, "gemm does not take --uplo"),
        ("-m 9 --ranks 4 --routine potrf --side R", 1, "potrf does not take --side"),
        ("-m 9 --ranks 4 --routine trsm --svg plan.svg", 1, "--svg is for gemm alone"),
        ("-m 9 --ranks 4 --routine trsm --layout native", 1, "only gemm has native layouts"),
        ("-m 900 --ranks 4 --routine potrf --max-memory 1K", 1, "needs at least"),
        ("-m 2147483648 --ranks 4 --routine potrf", 1, "64 PiB"),
        ("-m 50000000 --ranks 2 --routine potrf", 1, "too many messages to count"),
        ("-m 900 --ranks 2 --routine potrf --actions list", 1, "does not go by panels"),
        ("-m 9 --ranks 4 --actions missing/list", 1, "cannot write missing/list"),
        ("-m 3000000 --ranks 4 --max-memory 16M --actions list", 1, "lists at most"),
    ] {
        shell.fails(&format!("cogemm plan {arguments}"), status, words);
    }
}
