//! What the traces of known programs hold.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};

use nix::time::ClockId;
use serde_json::{Value, json};

use crate::common::{
    self, Row, assert_contains, assert_starts_with, eventually, items, nanos_on, report, rows,
    succeeds, succeeds_quietly,
};
use crate::programs::Backend;

/// How far two times that lie in order may be swapped in an export, in nanoseconds.
const SLACK: u64 = 1000;

/// The line of a report's table that has this name.
fn line<'a>(table: &'a Value, name: &str) -> &'a Value {
    let found = items(table).find(|line| line["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {table:#}"))
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

pub fn a_fine_trace_has_each_command_and_bills_the_waits(backend: &Backend, dir: &Path) {
    let summary = succeeds(&mut backend.urtick_run("mixed", dir, &[])).stderr;
    for part in ["A fine trace", "spin", "Host blocked for"] {
        assert_contains(&summary, part);
    }
    let report = report(dir);
    assert_eq!(report["warnings"], json!([]));

    let spin = line(&report["kernels"], "spin");
    assert_eq!(spin["count"], 2);
    assert!(number(&spin["max_ns"]) >= 199_900_000, "{spin}");
    assert!(number(&spin["min_ns"]) >= 990_000, "{spin}");

    for name in
        ["Memset (Device)", "Memcpy DtoH (Device -> Pinned)", "Memcpy DtoH (Device -> Pageable)"]
    {
        let transfer = line(&report["transfers"], name);
        let bytes = number(&transfer["bytes"]);
        assert_eq!(bytes, 2 << 20);
        let rate = bytes as f64 / number(&transfer["total_ns"]) as f64;
        assert_eq!(transfer["gb_per_s"].as_f64().unwrap() as f32, rate as f32);
    }

    let rows = rows(dir);
    assert_eq!(rows.len(), 11);
    let mixes = rows.iter().filter(|row| row.text("name") == "mix");
    let shapes: Vec<_> = mixes.map(|row| row.texts(["grid_x", "block_x", "queue"])).collect();
    assert_eq!(shapes, [["4", "32", "2"]; 6]);

    let waits = &report["waits"];
    let causes = waits["rows"].as_array().unwrap();
    assert_eq!(causes[0]["name"], "spin");
    let explained: u64 = causes.iter().map(|cause| number(&cause["blocked_ns"])).sum();
    assert_eq!(explained + number(&waits["unexplained_ns"]), number(&waits["total_ns"]));
}

pub fn a_coarse_trace_has_a_span_for_each_batch(backend: &Backend, dir: &Path) {
    /// A batch that has grown this old is split, as can happen on a slow machine.
    const LONGEST_BATCH_NANOS: u64 = 150_000_000;
    /// The program waits after so many commands in all.
    const WAITS_AFTER: [u64; 3] = [3, 5, 11];

    succeeds(&mut backend.urtick_run("mixed", dir, &["--trace", "Coarse"]));
    let mut rows = rows(dir);
    rows.sort_by_key(|row| row.number("start_ns"));

    // Each batch, without the splits for age, and the number of commands up to its end.
    let mut batches = Vec::new();
    let mut commands = 0;
    for (index, row) in rows.iter().enumerate() {
        commands += row.number("commands");
        let grew_old = rows.get(index + 1).is_some_and(|next| {
            next.number("call_ns") - row.number("call_ns") > LONGEST_BATCH_NANOS
        });
        if WAITS_AFTER.contains(&commands) || !grew_old {
            batches.push((row.texts(["kind", "queue"]), commands));
        }
    }
    assert_eq!(batches, [(["batch", "1"], 3), (["batch", "1"], 5), (["batch", "2"], 11)]);
    assert!(rows.iter().any(|row| row.number("duration_ns") >= 199_900_000));
    assert_eq!(report(dir)["waits"]["rows"][0]["name"], "Batch on queue 1");
}

pub fn a_graph_shows_its_nodes_only_in_a_fine_trace(backend: &Backend, dir: &Path) {
    let trace = |level: &str| {
        succeeds(&mut backend.urtick_run("graph", &dir.join(level), &["--trace", level]));
        rows(&dir.join(level))
    };

    let coarse = trace("coarse");
    let launches: Vec<_> = coarse.iter().map(|row| row.texts(["kind", "commands"])).collect();
    assert_eq!(launches, [["graph", "4"]; 3]);

    // Each of the three launches has a row for the graph, and one for each of its four nodes.
    let fine = trace("fine");
    assert_eq!(fine.len(), 15);
    let mut earliest_start = 0;
    for launch in fine.chunks(5) {
        let graph_end = check_graph_launch(launch, earliest_start);
        earliest_start = graph_end - 100_000;
    }
}

/// The captured commands themselves never run, so they have no rows.
pub fn each_launch_of_a_captured_graph_is_traced(backend: &Backend, dir: &Path) {
    for level in ["coarse", "fine"] {
        let dir = dir.join(level);
        let mut command = backend.newest_command("captured-graph");
        succeeds(command.env("URTICK_TRACE", level).env("URTICK_TRACE_DIR", &dir));
        let rows = rows(&dir);
        let of_kind = |kind| rows.iter().filter(move |row| row.text("kind") == kind);
        assert_eq!(of_kind("graph").count(), 3, "in a {level} trace");
        for launch in of_kind("graph") {
            assert_eq!(launch.text("commands"), "2");
            assert!(launch.number("end_ns") - launch.number("start_ns") > 1_800_000);
        }
        // Only activity records show what is inside a launch.
        let kernels = if level == "fine" && backend.has_activity_records() { 3 } else { 0 };
        assert_eq!(of_kind("kernel").count(), kernels, "in a {level} trace");
    }
}

/// Checks that a launch has times of its own, in the order of the graph's edges. Returns its end.
fn check_graph_launch(launch: &[Row], earliest_start: u64) -> u64 {
    let of_kind = |kind| launch.iter().filter(move |row| row.text("kind") == kind);
    let start = |row: &Row| row.number("start_ns");
    let end = |row: &Row| row.number("end_ns");
    let [graph, fill, copy] = ["graph", "fill", "copy"].map(|kind| of_kind(kind).next().unwrap());

    for kernel in of_kind("kernel") {
        let times = [
            earliest_start,
            start(graph),
            start(fill),
            start(kernel) + SLACK,
            end(kernel) + SLACK,
            start(copy) + 2 * SLACK,
        ];
        assert!(times.is_sorted(), "{times:?}");
    }
    let has_the_long_kernel = |row: &Row| end(row) - start(row) >= 19_900_000;
    assert!(of_kind("kernel").any(has_the_long_kernel), "{launch:?}");
    assert!(has_the_long_kernel(graph), "{graph:?}");
    end(graph)
}

pub fn each_clock_holds_the_run_in_order(backend: &Backend, dir: &Path) {
    check_clock(backend, dir, "monotonic", ClockId::CLOCK_MONOTONIC);
    check_clock(backend, dir, "realtime", ClockId::CLOCK_REALTIME);
    check_clock(backend, dir, "boottime", ClockId::CLOCK_BOOTTIME);
    check_clock(backend, dir, "tsc", ClockId::CLOCK_MONOTONIC);
}

/// Traces with the clock `name`, whose exported times must be those of `reference`.
fn check_clock(backend: &Backend, parent: &Path, name: &str, reference: ClockId) {
    let dir = parent.join(name);
    let run_began = nanos_on(reference);
    succeeds(&mut backend.urtick_run("ticks 12", &dir, &["--clock", &name.to_uppercase()]));
    let run_ended = nanos_on(reference);

    let rows = rows(&dir);
    assert_eq!(rows.len(), 12);
    let mut previous_end = run_began;
    for row in &rows {
        let [call, start, end] = ["call_ns", "start_ns", "end_ns"].map(|column| row.number(column));
        let times = [previous_end, call + SLACK, start + SLACK, end + SLACK, run_ended];
        assert!(times.is_sorted() && start >= previous_end, "{name}: {times:?}");
        previous_end = end;
    }

    let has_invariant_tsc = fs::read_to_string("/proc/cpuinfo").unwrap().contains("nonstop_tsc");
    let falls_back = name == "tsc" && !has_invariant_tsc;
    let report = report(&dir);
    assert_eq!(report["clock"], if falls_back { "monotonic" } else { name });
    assert_eq!(report["warnings"].to_string().contains("no invariant TSC"), falls_back);
    assert!(number(&report["processes"][0]["uncertainty_ns"]) > 0);
}

pub fn a_capture_has_only_its_window(backend: &Backend, dir: &Path) {
    succeeds(&mut backend.urtick_run("ticks 150", dir, &["--delay", "300ms", "--duration", "1"]));
    let rows = rows(dir);
    assert!((1..=100).contains(&rows.len()), "{} rows", rows.len());

    // The delay counts from a moment before the first use, with which the part "before SYCL" ends.
    let report = report(dir);
    let first_use = number(&report["origin_ns"]) + number(&report["processes"][0]["wall"][0]["ns"]);
    let window = first_use + 200_000_000..=first_use + 1_300_000_000;
    for row in &rows {
        assert!(window.contains(&row.number("call_ns")), "{row:?} is not in {window:?}");
    }
}

pub fn the_adapter_alone_traces_only_when_told(backend: &Backend, dir: &Path) {
    succeeds_quietly(backend.command("ticks 1").current_dir(dir));
    assert_eq!(fs::read_dir(dir).unwrap().count(), 0);

    succeeds_quietly(backend.command("ticks 1").current_dir(dir).env("URTICK_TRACE", "FINE"));
    assert_eq!(rows(&dir.join("urtick-traces")).len(), 1);
}

/// Commands reach the disk without help from the program, which may stop making calls or may never
/// wait. So a kill loses only the latest commands.
pub fn a_killed_program_leaves_a_trace_that_says_so(backend: &Backend, dir: &Path) {
    const COMMANDS: u64 = 20;
    let stalls = format!("stalls-after {COMMANDS}");
    for (level, program) in [("fine", stalls.as_str()), ("coarse", "never-waits")] {
        let dir = dir.join(level);
        let commands_on_disk = || rows(&dir).iter().map(Row::commands).sum::<u64>();
        // If the test fails, these pipes close, and that ends the program.
        let mut command = backend.tracing_command(program, level, &dir);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut ticks = BufReader::new(child.stdout.take().unwrap()).lines();
        assert_eq!(ticks.by_ref().take(COMMANDS as usize).count() as u64, COMMANDS);

        let is_written = eventually(|| has_data(&dir) && commands_on_disk() >= COMMANDS);
        child.kill().unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGKILL));
        assert!(is_written, "the {level} trace of a running program was not written");

        let summary = succeeds(common::urtick(0).arg("report").arg(&dir)).stdout;
        assert_contains(&summary, "was cut");
        assert!(commands_on_disk() >= COMMANDS);
    }
}

/// Whether a trace's writer has made its first write. Before that, the file is no trace.
fn has_data(dir: &Path) -> bool {
    fs::read_dir(dir).unwrap().any(|file| file.unwrap().metadata().unwrap().len() > 0)
}

pub fn a_full_disk_stops_the_trace_and_not_the_program(backend: &Backend, dir: &Path) {
    let mut limited = Command::new("sh");
    // 3 KiB hold the records that come before the first command, and about a third of the commands.
    limited.args(["-c", "ulimit -f 6; exec \"$0\""]).arg(common::this_program());
    common::without_settings(&mut limited);
    backend.set_up(&mut limited, "ticks 60");
    let printed = succeeds(limited.env("URTICK_TRACE", "fine").env("URTICK_TRACE_DIR", dir));

    assert_eq!(printed.stdout.lines().count(), 60);
    assert_eq!(printed.stderr.lines().count(), 1, "{printed:?}");
    assert_starts_with(&printed.stderr, "urtick: tracing stops");
    assert!((1..60).contains(&rows(dir).len()));
}
