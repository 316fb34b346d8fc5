//! The `cogemm` command. It uses only the library's public API.
//!
//! Results go to standard output, from one rank. Progress and errors go to standard error.

mod bench;
mod case;
mod check;
mod choice;
mod compare;
mod doctor;
mod drop_in;
mod elf;
mod measured;
mod output;
mod plan;
mod preload;
mod product;
mod replay;
mod room;
mod routine;
mod run;
mod scalapack;
mod team;
mod trial;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Why a command stopped. Its text names the cause and, where there is one, the cure.
type CommandFault = Box<dyn std::error::Error + Send + Sync>;

const EXAMPLES: &str = "\
Examples:
  cogemm plan -m 50000 --ranks 1024            how would this be split?
  mpirun -n 4 cogemm bench -m 4000             how fast is it here?
  mpirun -n 4 cogemm doctor ./program          is everything set up?
  mpirun -n 4 cogemm run -- ./program input    run with the drop-in
  cogemm compare -- mpirun -n 4 ./program      should I keep it?
  mpirun -n 4 cogemm replay calls.txt          what would my program gain?

Exit status: 0 for success; 1 for an error, a wrong result or a problem found; 2 for bad usage.";

/// Plans, times and diagnoses distributed matrix products.
#[derive(Parser)]
#[command(name = "cogemm", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Plan(plan::Args),
    Bench(bench::BenchArgs),
    Doctor(doctor::DoctorArgs),
    Run(run::RunArgs),
    Compare(compare::CompareArgs),
    Replay(replay::ReplayArgs),
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    let agreed = !matches!(command, Command::Run(_));
    let outcome = match command {
        Command::Plan(args) => plan::run(&args),
        Command::Bench(args) => bench::run(&args),
        Command::Doctor(args) => doctor::run(&args),
        Command::Run(args) => run::run(&args),
        Command::Compare(args) => compare::run(&args),
        Command::Replay(args) => replay::run(&args),
    };
    outcome.unwrap_or_else(|fault| {
        output::complain(&fault, agreed);
        ExitCode::FAILURE
    })
}
