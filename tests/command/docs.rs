//! The examples of the manual work.

use crate::Shell;

/// Whether `doctor` failed, and only for what a small or busy test machine can cause: crowded CPUs, or uneven speed.
#[cfg(feature = "mpi")]
fn blames_only_the_machine(script: &str, ran: &crate::Ran) -> bool {
    let problems: Vec<&str> = ran.out.lines().filter(|line| line.starts_with("problem ")).collect();
    let of_the_machine = |problem: &&str| problem.contains("threads in all share") || problem.contains("GFLOP/s");
    script.contains("cogemm doctor") && ran.status == 1 && !problems.is_empty() && problems.iter().all(of_the_machine)
}

#[cfg(feature = "mpi")]
#[test]
#[ignore = "needs the built libraries; run make test"]
fn the_commands_of_the_manual_run() {
    crate::libraries();
    for page in [include_str!("../../docs/command.md"), include_str!("../../docs/diagnostics.md")] {
        let shell = Shell::new();
        shell.build_program();
        let scripts: Vec<&str> = page.split("```").filter_map(|block| block.strip_prefix("sh\n")).collect();
        assert!(scripts.len() > 2);
        for script in scripts {
            let ran = shell.run(script);
            assert!(ran.status == 0 || blames_only_the_machine(script, &ran), "{script}\n{ran:?}");
        }
    }
}

#[test]
fn the_recording_in_the_manual_replays() {
    let page = include_str!("../../docs/diagnostics.md");
    let recording = page.split("```").find_map(|block| block.strip_prefix("text\ncogemm-record")).unwrap();
    let shell = Shell::new();
    std::fs::write(shell.folder.path().join("calls.txt"), format!("cogemm-record{recording}")).unwrap();
    let replay = shell.json("cogemm replay calls.txt");
    assert!(replay["calls"] == 5 && replay["products"].as_array().unwrap().iter().all(|call| call["correct"] == true));
}
