//! Two ranks under MPICH, and what Holistic Trace Analysis (HTA) makes of their Kineto export.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::common::{STORED_V2_TRACE, folder, items, report, succeeds, urtick};
use crate::programs::Backend;
use crate::scripts::python;
use crate::stepped_run::{self, LIBRARY_KERNEL, LIBRARY_MICROS, RANKS, STEPS, second_micros};

fn number(row: &Value, key: &str) -> f64 {
    row[key].as_f64().unwrap_or_else(|| panic!("no {key} in {row}"))
}

fn sum<'a>(rows: impl Iterator<Item = &'a Value>, key: &str) -> f64 {
    rows.map(|row| number(row, key)).sum()
}

/// The lines of a report's tables of kernels and of transfers that count as the device's time.
fn commands(report: &Value) -> impl Iterator<Item = &Value> {
    let lines = items(&report["kernels"]).chain(items(&report["transfers"]));
    lines.filter(|line| line["device_ns"] != 0)
}

#[track_caller]
fn assert_agree(what: &str, hta_micros: f64, report_nanos: f64) {
    let difference = (hta_micros * 1e3 - report_nanos).abs();
    assert!(
        difference <= 20.0,
        "{what}: HTA has {hta_micros} us, and the report {report_nanos} ns"
    );
}

/// Each rank is an `urtick run` of its own, as it is across machines.
fn run_two_ranks(trace_dir: &Path) {
    let rank = Backend::cuda().urtick_run("mixed", trace_dir, &[]);
    let mut launcher = Command::new(folder("URTICK_TEST_MPI").join("bin/mpiexec"));
    for (name, value) in rank.get_envs() {
        match value {
            Some(value) => launcher.env(name, value),
            None => launcher.env_remove(name),
        };
    }
    launcher.args(["-launcher", "fork", "-localhost", "127.0.0.1", "-hosts", "127.0.0.1"]);
    launcher.args(["-n", "2"]).arg(rank.get_program()).args(rank.get_args());
    let summaries = succeeds(&mut launcher).stderr.matches("A fine trace").count();
    assert_eq!(summaries, 1);
}

fn analyse_with_hta(trace_dir: &Path, export_dir: &Path) -> Value {
    succeeds(urtick(0).args(["export", "--format", "kineto", "-o"]).arg(export_dir).arg(trace_dir));
    python("hta_summary.py", export_dir)
}

pub fn two_ranks_are_reported_and_hta_agrees() {
    let dir = tempfile::tempdir().unwrap();
    let trace_dir = dir.path().join("trace");
    run_two_ranks(&trace_dir);

    let both_ranks = report(&trace_dir);
    let ranks: Vec<_> = items(&both_ranks["processes"]).map(|process| &process["rank"]).collect();
    assert_eq!(ranks, [0, 1]);
    assert_eq!(both_ranks["imbalance"]["kernels"][0]["slowest"], "rank 1");
    assert_eq!(both_ranks["warnings"], json!([]));

    let hta = analyse_with_hta(&trace_dir, &dir.path().join("export"));
    assert_eq!(hta["ranks"], json!([0, 1]));
    compare_durations(&hta, &both_ranks);
    compare_device_use(&hta, &both_ranks);
    // The program has no ranges, so all of it is one step.
    assert_eq!(hta["steps"], json!([0]));

    let files = fs::read_dir(&trace_dir).unwrap().map(|file| file.unwrap().path());
    let first_rank = report(&files.min().unwrap());
    compare_launches(&hta, &first_rank);
    compare_bandwidths(&hta, &first_rank);
}

fn compare_durations(hta: &Value, report: &Value) {
    for line in commands(report) {
        let name = &line["name"];
        let hta_rows = items(&hta["kernels"]).filter(|row| row["name"] == *name);
        assert_agree(&name.to_string(), sum(hta_rows, "sum (us)"), number(line, "total_ns"));
    }
}

fn compare_device_use(hta: &Value, report: &Value) {
    for (hta_row, process) in items(&hta["temporal"]).zip(items(&report["processes"])) {
        let device = &process["devices"][0];
        for (column, key) in [("idle_time(us)", "idle_ns"), ("compute_time(us)", "kernel_ns")] {
            assert_agree(key, number(hta_row, column), number(device, key));
        }
    }
}

fn compare_launches(hta: &Value, first_rank: &Value) {
    let launches = || items(&hta["launches"]);
    assert_eq!(launches().count() as f64, sum(commands(first_rank), "count"));
    for (column, key) in
        [("cpu_duration", "launch_ns"), ("gpu_duration", "total_ns"), ("launch_delay", "queued_ns")]
    {
        assert_agree(key, sum(launches(), column), sum(commands(first_rank), key));
    }
}

/// HTA has one row for each direction, and the program has two downloads and one fill. So the
/// fastest transfer of each direction is compared.
fn compare_bandwidths(hta: &Value, first_rank: &Value) {
    for direction in ["Memcpy DtoH", "Memset"] {
        let has_direction = |row: &&Value| row["name"].as_str().unwrap().starts_with(direction);
        let transfers = commands(first_rank).filter(has_direction);
        let fastest = transfers.map(|line| number(line, "gb_per_s")).fold(0.0, f64::max);
        let mut hta_rows = items(&hta["bandwidth"]).filter(|row| row["rank"] == 0);
        let hta_fastest = number(hta_rows.find(has_direction).unwrap(), "max");
        let relative_error = (hta_fastest / fastest - 1.0).abs();
        assert!(relative_error < 1e-3, "{direction}: {hta_fastest} and {fastest}");
    }
}

pub fn hta_counts_libraries_work_and_no_host_time() {
    let trace = Path::new(STORED_V2_TRACE);
    let dir = tempfile::tempdir().unwrap();
    let hta = analyse_with_hta(trace, dir.path());

    let report = report(trace);
    let hta_micros = sum(items(&hta["kernels"]), "sum (us)");
    assert_agree("all work", hta_micros, sum(commands(&report), "device_ns"));
}

pub fn hta_finds_the_steps_and_their_critical_paths() {
    let dir = tempfile::tempdir().unwrap();
    let trace_dir = dir.path().join("trace");
    stepped_run::write(&trace_dir);
    let hta = analyse_with_hta(&trace_dir, &dir.path().join("export"));

    assert_eq!(hta["steps"], json!([1, 2, 3]));
    for (rank, step) in (0..RANKS).flat_map(|rank| (1..=STEPS).map(move |step| (rank, step))) {
        let found = items(&hta["by_step"]).find(|it| it["rank"] == rank && it["step"] == step);
        let found = found.unwrap();
        let second = second_micros(rank, step) as f64;
        assert_agree("the step's work", number(found, "device"), (427.0 + second) * 1e3);

        let download = "Memcpy DtoH (Device -> Pageable)";
        assert_eq!(found["critical_work"], json!(["first", "second", "last", download]));
        for (bound_by, micros) in [
            ("gpu_compute_bound", 300.0 + second + 62.0 + 15.0),
            // Before the first launch, between the wait and the next launch, and after the copy.
            ("cpu_bound", 10.0 + 160.0 + 100.0),
            ("gpu_kernel_launch_overhead", 20.0 + 8.0),
            ("gpu_kernel_kernel_overhead", 5.0),
        ] {
            assert_agree(bound_by, number(&found["critical_time"], bound_by), micros * 1e3);
        }
    }

    // The events for steps and dependencies neither add to the work nor lose a library's.
    let library = items(&hta["kernels"]).filter(|row| row["name"] == LIBRARY_KERNEL);
    assert_eq!(sum(library, "sum (us)"), (u64::from(RANKS) * LIBRARY_MICROS) as f64);
    let report = report(&trace_dir);
    compare_durations(&hta, &report);
    compare_device_use(&hta, &report);
}
