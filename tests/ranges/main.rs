//! End to end: programs that mark their phases with the real NVTX, Kokkos and ITT, and with roctx's
//! header, and that launch kernels through libsycl on the CUDA stand-in.
//!
//! `cargo xtask e2e` compiles the programs in this folder. Otherwise the tests are skipped.

mod bad_input;
mod capture;
#[path = "../common/mod.rs"]
mod common;
mod interfaces;

use std::env;
use std::io::{BufRead, BufReader, Lines, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, ExitCode, Stdio};

use bad_input::*;
use capture::*;
use common::{folder, items, named};
use interfaces::*;
use libtest_mimic::Trial;
use serde_json::Value;

const PROGRAMS: &str = "URTICK_TEST_ANNOTATED";

fn built(file: &str) -> PathBuf {
    folder(PROGRAMS).join(file)
}

/// `urtick run` with `options`, of one of the programs with its arguments. It traces into `dir`.
fn run(dir: &Path, options: &[&str], program: &[&str]) -> Command {
    let mut command = common::urtick_with_oneapi(1);
    command.env_remove("URTICK_TRACE");
    command.args(["run", "--backend", "cuda", "-o"]).arg(dir).args(options);
    command.arg("--").arg(built(program[0])).args(&program[1..]);
    command
}

/// The report's line for each range, after its path, such as `step/forces`. The paths are sorted.
fn lines(report: &Value) -> Vec<(String, &Value)> {
    let mut lines: Vec<(String, &Value)> = Vec::new();
    for line in report["ranges"].as_array().unwrap() {
        let name = line["name"].as_str().unwrap();
        let path = match line["parent"].as_u64() {
            Some(parent) => format!("{}/{name}", lines[parent as usize].0),
            None => name.into(),
        };
        lines.push((path, line));
    }
    lines.sort_by(|left, right| left.0.cmp(&right.0));
    lines
}

fn line<'a>(report: &'a Value, path: &str) -> &'a Value {
    let found = lines(report).into_iter().find(|(other, _)| other == path);
    found.unwrap_or_else(|| panic!("no {path} in {:#}", report["ranges"])).1
}

/// Each range as `PATH COUNT COMMANDS`.
fn counts(report: &Value) -> Vec<String> {
    let describe =
        |(path, line): (String, &Value)| format!("{path} {} {}", line["count"], line["commands"]);
    lines(report).into_iter().map(describe).collect()
}

/// The notes on ranges and on the capture.
fn notes(report: &Value) -> Vec<&str> {
    let all = items(&report["notes"]).map(|note| note.as_str().unwrap());
    let subjects = ["Ranges ", "open range", "he capture "];
    all.filter(|note| subjects.iter().any(|subject| note.contains(subject))).collect()
}

/// A running `nvtx echo`.
struct Echo {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Echo {
    fn start(dir: &Path, options: &[&str]) -> Self {
        let mut command = run(dir, options, &["nvtx", "echo"]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { child, output }
    }

    /// Has the program launch a kernel in a range, and waits until it has.
    fn launch_in(&mut self, range: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{range}").unwrap();
        assert_eq!(self.output.next().unwrap().unwrap(), range);
    }
}

/// A test, which gets an empty folder of its own.
type Test = fn(&Path);

fn trial((name, test): (&'static str, Test)) -> Trial {
    if env::var_os(PROGRAMS).is_none() {
        return common::skipped(name, "oneAPI, NVTX and ITT");
    }
    if name.contains("kokkos") && !built("kokkos").exists() {
        return common::skipped(name, "Debian's libtrilinos-kokkos-dev");
    }
    common::trial(name, move || test(tempfile::tempdir().unwrap().path()))
}

fn main() -> ExitCode {
    let tests = named![Test;
        nvtx_names_the_slow_step,
        nvtx_works_with_activity_records_and_the_tsc,
        every_form_of_nvtx_range_is_recorded_without_sycl,
        ranges_outlast_threads_and_main_but_no_fork,
        kokkos_names_the_slow_step_and_its_kernels_without_fences,
        itt_names_the_slow_step,
        roctx_names_the_slow_step_and_still_gets_its_calls,
        the_users_nvtx_tool_stays,
        the_users_kokkos_tool_stays,
        ranges_can_be_left_out,
        unbalanced_ranges_get_one_note,
        cross_thread_ranges_get_one_note,
        a_million_names_get_one_note,
        a_killed_program_shows_the_range_that_it_was_in,
        a_range_switches_the_capture,
        a_range_that_never_comes_gets_a_note,
        a_signal_switches_the_capture,
        a_delay_holds_for_ranges_too,
    ];
    common::run(tests.into_iter().map(trial).collect())
}
