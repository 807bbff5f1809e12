//! Each interface, used as it should be.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::common::{self, Printed, assert_contains, assert_lacks, items, report, succeeds};
use crate::{built, counts, line, lines, notes, run};

/// What [`counts`] gives for `run_steps`.
const STEPS: [&str; 3] = ["setup 1 1", "step 12 24", "step/forces 12 12"];

/// The number of the line of a file in this folder that ends with the comment `// <mark>`.
fn line_of(file: &str, mark: &str) -> u64 {
    common::marked_line(&format!("ranges/{file}"), mark)
}

/// Checks that a range was begun only at the marked lines of a file, and how often at each.
#[track_caller]
fn check_sites(range: &Value, file: &str, expected: &[(&str, u64)]) {
    let mut found = Vec::new();
    for site in range["sites"].as_array().unwrap() {
        assert!(site["file"].as_str().unwrap().ends_with(file), "{site}");
        found.push((site["line"].as_u64().unwrap(), site["count"].as_u64().unwrap()));
    }
    found.sort();
    let expected = expected.iter().map(|&(mark, count)| (line_of(file, mark), count));
    assert_eq!(found, Vec::from_iter(expected), "{range:#}");
}

/// Runs a program that calls `run_steps`, and checks what the report says of its slow step.
fn check_slow_step(command: &mut Command, dir: &Path) -> (Printed, Value) {
    let printed = succeeds(command);
    let report = report(dir);
    assert_eq!(report["warnings"], json!([]));
    assert_eq!(notes(&report), [""; 0]);

    let measured = printed.stdout.lines().find_map(|line| line.strip_prefix("slow step: "));
    let (inside, outside) = measured.unwrap().split_once(' ').unwrap();
    let slowest = &line(&report, "step")["slowest"];
    assert_eq!(slowest["number"], 7);
    // The program's two figures differ by microseconds, unless its thread is held up between them.
    let bounds = inside.parse::<u64>().unwrap()..=outside.parse().unwrap();
    assert!(bounds.contains(&slowest["host_ns"].as_u64().unwrap()), "{slowest} and {bounds:?}");

    check_sites(line(&report, "setup"), "steps.hpp", &[("setup", 1)]);
    check_sites(line(&report, "step"), "steps.hpp", &[("slow step", 1), ("step", 11)]);
    check_sites(line(&report, "step/forces"), "steps.hpp", &[("forces", 12)]);
    let slow_line = line_of("steps.hpp", "slow step");
    let site = &line(&report, "step")["sites"][slowest["site"].as_u64().unwrap() as usize];
    assert_eq!(site["line"], slow_line);
    let end = format!(" #7  steps.hpp:{slow_line} +1");
    let row = printed.stderr.lines().find(|row| row.contains("step ") && row.ends_with(&end));
    assert!(row.is_some(), "{}", printed.stderr);

    let device_ns = |line: &Value| line["device_ns"].as_u64().unwrap();
    let outermost = lines(&report).into_iter().filter(|(path, _)| !path.contains('/'));
    let of_ranges: u64 = outermost.map(|(_, line)| device_ns(line)).sum();
    let of_kernels: u64 = items(&report["kernels"]).map(device_ns).sum();
    assert!(of_ranges > 0);
    assert_eq!(of_ranges, of_kernels);
    (printed, report)
}

pub fn nvtx_names_the_slow_step(dir: &Path) {
    let (_, report) = check_slow_step(&mut run(dir, &[], &["nvtx", "steps"]), dir);
    assert_eq!(counts(&report), STEPS);
}

/// The CUDA adapter gives CUPTI up to another profiler, and must not take urtick's library for one.
pub fn nvtx_works_with_activity_records_and_the_tsc(dir: &Path) {
    let mut command = run(dir, &["--clock", "tsc"], &["nvtx", "steps"]);
    let (printed, report) = check_slow_step(command.envs(common::with_standin_cupti()), dir);
    assert_eq!(counts(&report), STEPS);
    assert_contains(&printed.stderr, "activity records (CUPTI");
}

pub fn every_form_of_nvtx_range_is_recorded_without_sycl(dir: &Path) {
    let text = succeeds(&mut run(dir, &[], &["nvtx", "forms"])).stderr;
    assert_contains(&text, "  library: registered ");
    assert_lacks(&text, "\x1b");

    let report = report(dir);
    assert_eq!(report["warnings"], json!([]));
    assert_eq!(notes(&report), [""; 0]);
    let paths: Vec<String> = lines(&report).into_iter().map(|(path, _)| path).collect();
    let expected = [
        "",
        "=started\x1b[31m",
        "ascii",
        "ascii",
        "ascii/registered",
        "ascii/registered/pushed",
        "started wide",
        "wide é",
    ];
    assert_eq!(paths, expected);
    assert_eq!(line(&report, "ascii/registered")["domain"], "library");
    check_sites(line(&report, "started wide"), "nvtx.cpp", &[("started", 1)]);
}

pub fn ranges_outlast_threads_and_main_but_no_fork(dir: &Path) {
    succeeds(&mut run(dir, &[], &["nvtx", "lifetimes"]));
    let report = report(dir);
    assert_eq!(counts(&report), ["thread 5000 0", "whole 1 0"]);
    check_sites(line(&report, "thread"), "nvtx.cpp", &[("thread", 5000)]);
    assert_eq!(report["warnings"], json!([]));
    assert_eq!(notes(&report), [""; 0]);
}

pub fn kokkos_names_the_slow_step_and_its_kernels_without_fences(dir: &Path) {
    let (printed, report) = check_slow_step(&mut run(dir, &[], &["kokkos"]), dir);
    assert_contains(&printed.stdout, "fences: 0\n");
    let output = ["output 1 1", "output/norm 1 1", "output/offsets 1 0"];
    assert_eq!(counts(&report), [&output[..], &STEPS, &["step/update 12 12"]].concat());
    check_sites(line(&report, "step/update"), "kokkos.cpp", &[("update", 12)]);

    let describe = |kernel: &Value| format!("{} {}", kernel["name"], kernel["count"]);
    let mut kernels: Vec<_> = items(&report["kernels"]).map(describe).collect();
    kernels.sort();
    assert_eq!(kernels, [r#""Work" 13"#, r#""norm" 1"#, r#""update" 12"#]);
}

/// The program begins its tasks in a wrapper, whose line the report has to pass over.
pub fn itt_names_the_slow_step(dir: &Path) {
    let (_, report) = check_slow_step(&mut run(dir, &[], &["itt"]), dir);
    assert_eq!(counts(&report), [&["download 1 0"][..], &STEPS, &["upload 1 0"]].concat());
    assert_eq!(line(&report, "step")["domain"], "app");
    assert_eq!(line(&report, "upload")["domain"], "io");
}

pub fn roctx_names_the_slow_step_and_still_gets_its_calls(dir: &Path) {
    let (printed, report) = check_slow_step(&mut run(dir, &[], &["roctx"]), dir);
    assert_eq!(counts(&report), [&["output 1 0"][..], &STEPS].concat());
    assert_eq!(printed.stdout.matches("roctx pushes step\n").count(), 12);
    assert_eq!(printed.stdout.matches("roctx pops\n").count(), 25);
    assert_contains(&printed.stdout, "roctx stops 4711\n");
}

/// Runs a program with `variable` set to a tool of the user's, and returns the program's output.
fn with_other_tool(dir: &Path, variable: &str, program: &[&str]) -> String {
    let printed = succeeds(run(dir, &[], program).env(variable, built("libroctx64.so")));
    assert_contains(&printed.stderr, &format!("urtick: {variable} is set, so"));
    assert_eq!(counts(&report(dir)), [""; 0]);
    printed.stdout
}

pub fn the_users_nvtx_tool_stays(dir: &Path) {
    let stdout = with_other_tool(dir, "NVTX_INJECTION64_PATH", &["nvtx", "cross-thread"]);
    assert_contains(&stdout, "the other tool has NVTX");
}

pub fn the_users_kokkos_tool_stays(dir: &Path) {
    let stdout = with_other_tool(dir, "KOKKOS_PROFILE_LIBRARY", &["kokkos"]);
    assert_contains(&stdout, "the other tool sees update");
    // That tool does not decline Kokkos's fences, which shows that the program can count them.
    assert_lacks(&stdout, "fences: 0\n");
}

pub fn ranges_can_be_left_out(dir: &Path) {
    succeeds(&mut run(dir, &["--no-ranges"], &["nvtx", "cross-thread"]));
    let report = report(dir);
    assert_eq!(counts(&report), [""; 0]);
    assert_eq!(report["kernels"][0]["count"], 2);
}
