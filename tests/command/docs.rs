//! The examples of the manual work.

use crate::{Shell, libraries};

#[test]
fn the_commands_of_the_manual_run() {
    let Some(_) = libraries().filter(|_| cfg!(feature = "mpi")) else { return };
    for page in [include_str!("../../docs/command.md"), include_str!("../../docs/diagnostics.md")] {
        let shell = Shell::new();
        shell.build_program();
        let scripts: Vec<&str> = page.split("```").filter_map(|block| block.strip_prefix("sh\n")).collect();
        assert!(scripts.len() > 2);
        for script in scripts {
            let ran = shell.run(script);
            // On a crowded test machine, doctor may rightly find a problem.
            assert!(ran.status == 0 || ran.out.ends_with(" found.\n"), "{script}\n{ran:?}");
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
    assert!(replay["calls"] == 2 && replay["products"].as_array().unwrap().iter().all(|call| call["correct"] == true));
}
