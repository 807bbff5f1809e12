//! An adapter inside a process of another's: its traces, its exits, its faults, and a short soak.
//!
//! Under `cargo xtask e2e` this runs on HIP, and otherwise on the host and the CUDA stand-in.

mod common;
mod programs;

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use common::{ends_with, report};
use nix::time::{ClockId, clock_gettime};
use programs::Backend;
use serde_json::Value;

/// A row of the CSV export.
struct Row(HashMap<String, String>);

impl Row {
    fn number(&self, column: &str) -> u64 {
        self.0[column].parse().unwrap()
    }

    fn cells<const N: usize>(&self, columns: [&str; N]) -> [&str; N] {
        columns.map(|column| &*self.0[column])
    }
}

fn rows(dir: &Path) -> Vec<Row> {
    let (text, _) = ends_with(
        0,
        common::urtick(0).args(["export", "--format", "csv", "-o", "/dev/stdout"]).arg(dir),
    );
    let mut lines = text.lines().map(|line| line.split(',').map(String::from));
    let header = Vec::from_iter(lines.next().unwrap());
    lines.map(|cells| Row(header.iter().cloned().zip(cells).collect())).collect()
}

fn line<'a>(table: &'a Value, name: &str) -> &'a Value {
    table
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == name)
        .unwrap_or_else(|| panic!("no {name} in {table:#}"))
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

fn a_fine_trace_has_each_command_and_bills_the_waits(backend: &Backend, dir: &Path) {
    let (_, printed) = ends_with(0, &mut backend.traced("mixed", dir, &[]));
    assert!(
        ["A fine trace", "spin", "Host blocked for"].iter().all(|it| printed.contains(it)),
        "{printed}"
    );
    let (report, rows) = (report(dir), rows(dir));
    assert_eq!(report["warnings"], serde_json::json!([]));
    let spin = line(&report["kernels"], "spin");
    assert!(
        spin["count"] == 2
            && number(&spin["max_ns"]) >= 199_900_000
            && number(&spin["min_ns"]) >= 990_000,
        "{spin}"
    );
    for name in
        ["Memset (Device)", "Memcpy DtoH (Device -> Pinned)", "Memcpy DtoH (Device -> Pageable)"]
    {
        let it = line(&report["transfers"], name);
        assert_eq!(
            (number(&it["bytes"]), it["gb_per_s"].as_f64().map(|it| it as f32)),
            (2 << 20, Some((2097152.0 / number(&it["total_ns"]) as f64) as f32))
        );
    }
    let mixes = Vec::from_iter(
        rows.iter()
            .filter(|row| row.0["name"] == "mix")
            .map(|row| row.cells(["grid_x", "block_x", "queue"])),
    );
    assert_eq!((rows.len(), mixes), (11, vec![["4", "32", "2"]; 6]));

    let waits = &report["waits"];
    let parts: u64 =
        waits["rows"].as_array().unwrap().iter().map(|it| number(&it["blocked_ns"])).sum();
    assert_eq!(
        (&waits["rows"][0]["name"], parts + number(&waits["unexplained_ns"])),
        (&"spin".into(), number(&waits["total_ns"]))
    );
}

fn a_coarse_trace_has_a_span_for_each_batch(backend: &Backend, dir: &Path) {
    ends_with(0, &mut backend.traced("mixed", dir, &["--trace", "Coarse"]));
    let mut rows = rows(dir);
    rows.sort_by_key(|row| row.number("start_ns"));
    let (mut spans, mut commands) = (Vec::new(), 0);
    for (index, row) in rows.iter().enumerate() {
        commands += row.number("commands");
        // On a slow machine a batch can grow so old that it is split.
        let is_old = |next: &Row| next.number("call_ns") - row.number("call_ns") > 150_000_000;
        if [3, 5].contains(&commands) || !rows.get(index + 1).is_some_and(is_old) {
            spans.push((row.cells(["kind", "queue"]), commands));
        }
    }
    assert_eq!(spans, [(["batch", "1"], 3), (["batch", "1"], 5), (["batch", "2"], 11)]);
    assert!(rows.iter().any(|row| row.number("duration_ns") >= 199_900_000));
    assert_eq!(report(dir)["waits"]["rows"][0]["name"], "Batch on queue 1");
}

fn a_graph_shows_its_nodes_only_in_a_fine_trace(backend: &Backend, dir: &Path) {
    let [fine, coarse] = ["fine", "coarse"].map(|level| {
        ends_with(0, &mut backend.traced("graph", &dir.join(level), &["--trace", level]));
        rows(&dir.join(level))
    });
    assert_eq!(
        Vec::from_iter(coarse.iter().map(|row| row.cells(["kind", "commands"]))),
        [["graph", "4"]; 3]
    );
    assert_eq!(fine.len(), 15);
    let mut previous_end = 0;
    for launch in fine.chunks(5) {
        let of = |kind| {
            launch
                .iter()
                .filter(move |row| row.0["kind"] == kind)
                .map(|row| ["start_ns", "end_ns"].map(|it| row.number(it)))
        };
        let [graph, fill, copy] = ["graph", "fill", "copy"].map(|kind| of(kind).next().unwrap());
        // Each launch has times of its own, in the order of the graph's edges.
        assert!(of("kernel").all(|[start, end]| {
            [previous_end, graph[0], fill[0], start + 1000, end + 1000, copy[0] + 2000].is_sorted()
        }));
        assert!(
            of("kernel").any(|[start, end]| end - start >= 19_900_000)
                && graph[1] - graph[0] >= 19_900_000
        );
        previous_end = graph[1] - 100_000;
    }
}

fn each_clock_holds_the_run_in_order(backend: &Backend, dir: &Path) {
    let clocks = [
        ("monotonic", ClockId::CLOCK_MONOTONIC),
        ("realtime", ClockId::CLOCK_REALTIME),
        ("boottime", ClockId::CLOCK_BOOTTIME),
        ("tsc", ClockId::CLOCK_MONOTONIC),
    ];
    for (name, clock) in clocks {
        let (dir, now) =
            (dir.join(name), || Duration::from(clock_gettime(clock).unwrap()).as_nanos() as u64);
        let (mut last, _, after) = (
            now(),
            ends_with(0, &mut backend.traced("ticks 12", &dir, &["--clock", &name.to_uppercase()])),
            now(),
        );
        let rows = rows(&dir);
        for row in &rows {
            let times = [
                last,
                row.number("call_ns") + 1000,
                row.number("start_ns") + 1000,
                row.number("end_ns") + 1000,
                after,
            ];
            assert!(times.is_sorted() && row.number("start_ns") >= last, "{name}: {times:?}");
            last = row.number("end_ns");
        }
        let (report, has_tsc) =
            (report(&dir), fs::read_to_string("/proc/cpuinfo").unwrap().contains("nonstop_tsc"));
        let falls_back = name == "tsc" && !has_tsc;
        assert_eq!(
            (rows.len(), report["clock"].as_str().unwrap()),
            (12, if falls_back { "monotonic" } else { name })
        );
        assert_eq!(report["warnings"].to_string().contains("no invariant TSC"), falls_back);
        assert!(number(&report["processes"][0]["uncertainty_ns"]) > 0);
    }
}

fn a_capture_has_only_its_window(backend: &Backend, dir: &Path) {
    ends_with(0, &mut backend.traced("ticks 150", dir, &["--delay", "300ms", "--duration", "1"]));
    let (origin, rows) = (number(&report(dir)["origin_ns"]), rows(dir));
    // The origin is read a moment after the time that the delay counts from.
    let is_inside =
        |row: &Row| (200_000_000..=1_300_000_000).contains(&(row.number("call_ns") - origin));
    assert!(rows.len() < 101 && rows.iter().all(is_inside) && !rows.is_empty(), "{}", rows.len());
}

fn the_bare_adapter_traces_only_when_told(backend: &Backend, dir: &Path) {
    assert_eq!(ends_with(0, backend.bare("ticks 1").current_dir(dir)).1, "");
    assert_eq!(fs::read_dir(dir).unwrap().count(), 0);
    assert_eq!(
        ends_with(0, backend.bare("ticks 1").current_dir(dir).env("URTICK_TRACE", "FINE")).1,
        ""
    );
    assert_eq!(rows(&dir.join("urtick-traces")).len(), 1);
}

fn a_killed_program_leaves_a_trace_that_says_so(backend: &Backend, dir: &Path) {
    for (level, program) in [("fine", "ticks 100000"), ("coarse", "never-waits")] {
        let attempt = |number: u32| {
            let (mut command, dir) = (backend.bare(program), dir.join(format!("{level}{number}")));
            command.env("URTICK_TRACE", level).env("URTICK_TRACE_DIR", &dir);
            let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
            let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
            // Each takes 10 ms or more, so the first 20 are over 250 ms old.
            assert_eq!(lines.by_ref().take(20 + 26).count(), 46);
            child.kill().and_then(|()| child.wait()).unwrap();
            let (out, _) = ends_with(0, common::urtick(0).arg("report").arg(&dir));
            assert!(out.contains("was cut"), "{out}");
            rows(&dir).iter().map(|row| row.0["commands"].parse().unwrap_or(1)).sum::<u64>()
        };
        // A busy machine can hold up the writer.
        assert!((0..3).map(attempt).any(|commands| commands >= 20), "{level}");
    }
}

fn a_full_disk_stops_the_trace_and_not_the_program(backend: &Backend, dir: &Path) {
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -f 2; exec \"$0\""]).arg(env::current_exe().unwrap());
    backend
        .set_up(common::without_settings(&mut limited), "ticks 60")
        .env("URTICK_TRACE", "fine")
        .env("URTICK_TRACE_DIR", dir);
    let (out, err) = ends_with(0, &mut limited);
    assert!(
        out.lines().count() == 60
            && err.lines().count() == 1
            && err.starts_with("urtick: tracing stops"),
        "{err}"
    );
    assert!((1..60).contains(&rows(dir).len()));
}

/// The kernel in flight takes an hour, so the deadline tells only a hang from an exit.
fn every_exit_is_prompt_and_silent(backend: &Backend, dir: &Path) {
    for how in [
        "in-flight",
        "from-a-thread",
        "in-callback",
        "releasing-last",
        "after-dlclose",
        "in-a-forked-child",
    ] {
        for level in ["off", "fine"] {
            let mut command = backend.bare(&format!("exit {how}"));
            command.env("URTICK_TRACE", level).env("URTICK_TRACE_DIR", dir.join(how));
            let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
            (0..3000)
                .take_while(|_| child.try_wait().unwrap().is_none())
                .for_each(|_| thread::sleep(Duration::from_millis(10)));
            child.kill().unwrap();
            let output = child.wait_with_output().unwrap();
            assert!(
                output.status.success() && output.stdout.is_empty() && output.stderr.is_empty(),
                "{how}, {level}: {output:?}"
            );
        }
        let (report, keys) = (report(&dir.join(how)), ["cut", "unfinished"]);
        assert_eq!(
            keys.map(|key| report["processes"][0][key].to_string()),
            ["false", "1"],
            "{how}"
        );
    }
}

fn idle_threads_sleep_and_take_no_signals(backend: &Backend, dir: &Path) {
    ends_with(0, backend.bare("idle").env("URTICK_TRACE", "fine").env("URTICK_TRACE_DIR", dir));
}

fn a_short_soak_breaks_no_rule_and_leaves_nothing(backend: &Backend, dir: &Path) {
    ends_with(0, &mut backend.bare("soak 40000"));
    ends_with(
        0,
        backend.bare("soak 10000").env("URTICK_TRACE", "fine").env("URTICK_TRACE_DIR", dir),
    );
    assert_eq!(report(dir)["warnings"], serde_json::json!([]));
}

fn a_queue_that_is_never_finished_holds_no_more_with_time(backend: &Backend, _: &Path) {
    // This gives the profiling stream a marker for each command, as hours of clock samples would.
    ends_with(0, backend.bare("never-finishes").env("URTICK_QUEUED", "stream"));
}

fn each_driver_call_can_fail(backend: &Backend, dir: &Path) {
    ends_with(0, &mut backend.bare("faults"));
    if backend.name != "hip" {
        ends_with(
            0,
            backend.bare("faults").env("URTICK_TRACE", "fine").env("URTICK_TRACE_DIR", dir),
        );
        let failed = |after| {
            ends_with(
                0,
                backend.bare(&format!("fault-at-start {after}")).env("STANDIN_CUDA_DEVICES", "1"),
            )
            .0
        };
        assert!((0..200).map(failed).any(|name| name == "cuMemAlloc_v2"));
    }
}

fn main() -> ExitCode {
    programs::serve();
    let (backends, mut trials) = match Backend::hip() {
        Some(hip) => (vec![hip], Vec::new()),
        None => (vec![Backend::host(), Backend::cuda()], vec![common::skipped("hip", "HIP")]),
    };
    for backend in backends {
        let mut add = |name: &str, test: fn(&Backend, &Path)| {
            let backend = backend.clone();
            trials.push(common::trial(format!("{}::{name}", backend.name), move || {
                test(&backend, tempfile::tempdir().unwrap().path())
            }));
        };
        macro_rules! add {
            ($($test:ident),*) => { $(add(stringify!($test), $test);)* };
        }
        add!(
            a_fine_trace_has_each_command_and_bills_the_waits,
            a_coarse_trace_has_a_span_for_each_batch,
            a_graph_shows_its_nodes_only_in_a_fine_trace,
            each_clock_holds_the_run_in_order,
            the_bare_adapter_traces_only_when_told,
            a_killed_program_leaves_a_trace_that_says_so,
            every_exit_is_prompt_and_silent,
            idle_threads_sleep_and_take_no_signals,
            a_short_soak_breaks_no_rule_and_leaves_nothing
        );
        // HIP's compiler takes long to start, and writes files of its own.
        if backend.name != "hip" {
            add!(a_capture_has_only_its_window, a_full_disk_stops_the_trace_and_not_the_program);
        } else {
            add!(a_queue_that_is_never_finished_holds_no_more_with_time);
        }
        if backend.name != "host" {
            add!(each_driver_call_can_fail);
        }
    }
    common::run(trials)
}
