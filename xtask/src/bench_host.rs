//! Compares the host benchmark on this checkout's crates with the same benchmark on another
//! commit's.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::command::{cargo, output_of, run, run_for_answer};
use crate::history::{self, LAST_RELEASE};
use crate::workspace;

#[derive(clap::Args)]
pub struct Arguments {
    /// The commit to compare with. The default is the last release
    #[arg(long, value_name = "REV", default_value = LAST_RELEASE)]
    against: String,
    /// Only build the two programs, and print the command that compares them
    #[arg(long)]
    no_run: bool,
    /// Arguments for the benchmark, such as a filter or `--rounds 10`
    #[arg(last = true)]
    benchmark_arguments: Vec<String>,
}

/// Builds both programs into `target/bench-host`, and has the first take turns with the second.
pub fn compare(arguments: &Arguments) -> Result<()> {
    let revision = &arguments.against;
    let commit = history::find_commit(revision)
        .with_context(|| format!("this checkout's history has no commit {revision:?}"))?;
    let folder = workspace().join("target/bench-host");
    let other_checkout = folder.join(&commit);
    prepare_checkout(&commit, &other_checkout)?;

    let this_program = folder.join("host");
    let other_program = folder.join(format!("host-{commit}"));
    fs::copy(build_benchmark(&workspace())?, &this_program)?;
    fs::copy(build_benchmark(&other_checkout)?, &other_program)?;

    println!("{} --against {}", this_program.display(), other_program.display());
    if arguments.no_run {
        return Ok(());
    }
    let mut benchmark = Command::new(this_program);
    benchmark.arg("--against").arg(other_program).args(&arguments.benchmark_arguments);
    run_for_answer(&mut benchmark)
}

/// Gives `checkout` the commit's files, with this checkout's `bench` in place of its own. So both
/// programs have the same rows, and measure them in the same way.
fn prepare_checkout(commit: &str, checkout: &Path) -> Result<()> {
    if !checkout.exists() {
        history::export(commit, checkout)?;
    }
    let bench = checkout.join("bench");
    if bench.exists() {
        fs::remove_dir_all(&bench)?;
    }
    // `-a` keeps the files' times, so that cargo does not rebuild a benchmark that is unchanged.
    run(Command::new("cp").arg("-a").arg(workspace().join("bench")).arg(&bench))
}

/// Builds a checkout's host benchmark, and returns the program's path.
fn build_benchmark(checkout: &Path) -> Result<PathBuf> {
    let mut build = cargo(checkout);
    build.args(["bench", "--no-run", "--package", "urtick-bench", "--bench", "host"]);
    build.arg("--no-default-features");
    build.arg("--message-format=json-render-diagnostics");
    // In a shared target folder, cargo could take one checkout's crates for the other's.
    build.arg("--target-dir").arg(checkout.join("target"));

    for line in output_of(&mut build)?.lines() {
        let message: Value = serde_json::from_str(line)?;
        if message["target"]["name"] == "host"
            && let Some(program) = message["executable"].as_str()
        {
            return Ok(program.into());
        }
    }
    bail!("cargo built no host benchmark in {}", checkout.display())
}
