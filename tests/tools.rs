//! Traces and the real tools around them: Holistic Trace Analysis, an MPI launcher and a browser.
//!
//! `cargo xtask e2e` installs the first two and runs this. Otherwise it is skipped.

mod common;
#[allow(dead_code)]
mod programs;

use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, fs};

use base64::prelude::{BASE64_STANDARD, Engine};
use common::{ends_with, folder, report, urtick};
use libtest_mimic::{Completion, Trial};
use programs::Backend;
use serde_json::{Value, json};
use urtick_trace::frame;
use urtick_trace::record::*;

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tools");

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}

fn sum<'a>(rows: impl Iterator<Item = &'a Value>, key: &str) -> f64 {
    rows.map(|row| row[key].as_f64().unwrap_or_else(|| panic!("no {key} in {row}"))).sum()
}

#[track_caller]
fn assert_agree(what: &str, micros: f64, nanos: f64) {
    assert!(
        (micros * 1e3 - nanos).abs() <= 20.0,
        "{what}: HTA has {micros} us, and the report {nanos} ns"
    );
}

/// Each rank is an `urtick run` of its own, as it is across machines.
fn run_two_ranks(dir: &Path) {
    let rank = Backend::cuda().traced("mixed", dir, &[]);
    let mut launcher = Command::new(folder("URTICK_TEST_MPI").join("bin/mpiexec"));
    for (name, value) in rank.get_envs() {
        launcher.env_remove(name).envs(value.map(|value| (name, value)));
    }
    launcher
        .args(["-launcher", "fork", "-localhost", "127.0.0.1", "-hosts", "127.0.0.1", "-n", "2"])
        .arg(rank.get_program())
        .args(rank.get_args());
    assert_eq!(ends_with(0, &mut launcher).1.matches("A fine trace").count(), 1);
}

fn two_ranks_are_reported_and_hta_agrees() {
    let dir = tempfile::tempdir().unwrap();
    let [trace, export] = ["trace", "export"].map(|it| dir.path().join(it));
    run_two_ranks(&trace);
    let ours = report(&trace);
    assert_eq!(
        json!(Vec::from_iter(list(&ours["processes"]).map(|it| &it["rank"]))),
        json!([0, 1])
    );
    assert_eq!(
        (&ours["imbalance"]["kernels"][0]["slowest"], &ours["warnings"]),
        (&json!("rank 1"), &json!([]))
    );

    ends_with(0, urtick(0).args(["export", "--format", "kineto", "-o"]).args([&export, &trace]));
    let mut python = Command::new(folder("URTICK_TEST_PYTHON").join("bin/python"));
    let (out, _) = ends_with(
        0,
        python
            .arg(format!("{HERE}/hta_summary.py"))
            .arg(&export)
            .env("HTA_DISABLE_NS_ROUNDING", "1"),
    );
    let theirs: Value = serde_json::from_str(out.lines().last().unwrap()).unwrap();
    assert_eq!(theirs["ranks"], json!([0, 1]));

    for line in list(&ours["kernels"]).chain(list(&ours["transfers"])) {
        let rows = list(&theirs["kernels"]).filter(|row| row["name"] == line["name"]);
        assert_agree(
            &line["name"].to_string(),
            sum(rows, "sum (us)"),
            line["total_ns"].as_f64().unwrap(),
        );
    }
    for (row, process) in list(&theirs["temporal"]).zip(list(&ours["processes"])) {
        for (column, key) in [("idle_time(us)", "idle_ns"), ("compute_time(us)", "kernel_ns")] {
            assert_agree(
                key,
                row[column].as_f64().unwrap(),
                process["devices"][0][key].as_f64().unwrap(),
            );
        }
    }

    let first = report(&fs::read_dir(&trace).unwrap().map(|it| it.unwrap().path()).min().unwrap());
    let lines = || list(&first["kernels"]).chain(list(&first["transfers"]));
    assert_eq!(list(&theirs["launches"]).count() as f64, sum(lines(), "count"));
    for (column, key) in
        [("cpu_duration", "launch_ns"), ("gpu_duration", "total_ns"), ("launch_delay", "queued_ns")]
    {
        assert_agree(key, sum(list(&theirs["launches"]), column), sum(lines(), key));
    }
    // HTA sums up the rates of one direction, of which there are two copies and one fill.
    for kind in ["Memcpy DtoH", "Memset"] {
        let rates =
            list(&first["transfers"]).filter(|it| it["name"].as_str().unwrap().starts_with(kind));
        let most = rates.map(|it| it["gb_per_s"].as_f64().unwrap()).fold(0.0, f64::max);
        let row = list(&theirs["bandwidth"])
            .find(|row| row["rank"] == 0 && row["name"].as_str().unwrap().starts_with(kind));
        assert!(
            (row.unwrap()["max"].as_f64().unwrap() / most - 1.0).abs() < 1e-3,
            "{kind}: {row:?} and {most}"
        );
    }
}

const NAME: &str = "</script><img src=x onerror=alert(1)>";

fn write_a_million_commands(path: &Path) {
    let mut bytes = Vec::new();
    let head = [
        Record::Process(Default::default()),
        Record::Sync(Sync::default()),
        Record::Device(Default::default()),
        Record::Name(1, NAME.into()),
    ];
    let command = |number: u64| {
        let copy = Work::Copy(1024 << (number / 100 % 8), Memory::Pinned, Memory::Device);
        let work = if number % 100 == 7 {
            copy
        } else {
            Work::Kernel(Kernel { name: 1, grid: [3, 1, 1], ..Kernel::default() })
        };
        let ran = [(
            Place { track: Track { queue: 1, ..Track::default() }, number },
            Interval { start: 9000 * number + 4000, length: 8000 },
        )]
        .into();
        Record::Command(urtick_trace::record::Command {
            call: Call { thread: 1, start: 9000 * number, length: 3000 },
            work,
            ran,
            nodes: Vec::new(),
        })
    };
    head.into_iter()
        .chain((0..1_000_000).map(command))
        .chain([Record::End(0)])
        .for_each(|it| _ = frame::encode(&it, &mut bytes));
    fs::write(path, [&frame::header(1, bytes.len())[..], &bytes].concat()).unwrap();
}

fn the_page_works_with_a_million_commands(browser: &str) {
    let dir = tempfile::tempdir().unwrap();
    let [trace, page] = ["many.urtrace", "page.html"].map(|it| dir.path().join(it));
    write_a_million_commands(&trace);
    ends_with(0, urtick(0).arg("report").arg(&trace).arg("--html").arg(&page));
    let check = fs::read_to_string(format!("{HERE}/page_check.js")).unwrap();
    fs::write(&page, fs::read_to_string(&page).unwrap() + "<script>" + &check + "</script>")
        .unwrap();

    let flags = "--headless --no-sandbox --disable-gpu --no-first-run --disable-background-networking --disable-component-update \
        --disable-sync --window-size=1400,900 --dump-dom";
    let mut browser = Command::new(browser);
    browser
        .args(flags.split(' '))
        .arg("--host-resolver-rules=MAP * ~NOTFOUND")
        .arg(format!("--user-data-dir={}", dir.path().display()));
    let (shown, _) = ends_with(0, browser.arg(&page));
    assert!(shown.len() < 10_000, "the page's script has failed");
    let seen: Value =
        serde_json::from_slice(&BASE64_STANDARD.decode(shown.split('@').nth(1).unwrap()).unwrap())
            .unwrap();
    let tip = format!(
        "{NAME}\n8.00 ?s, from 4500.004 ms, queued for 1.00 ?s\ngrid [3, 1, 1], block [0, 0, 0], 0 registers, 0 B local memory"
    );
    assert_eq!(
        seen,
        json!({"marks": 2_000_000, "painted": true, "zooms": "0.50 0.33 2.00", "tip": tip, "top": NAME, "dots": 8, "injected": 0})
    );
}

fn main() -> ExitCode {
    programs::serve();
    let page = || {
        let is_there = |name: &&str| Command::new(name).arg("--version").output().is_ok();
        let browser = ["chromium", "chromium-browser", "google-chrome"].into_iter().find(is_there);
        browser.inspect(|browser| the_page_works_with_a_million_commands(browser));
        Ok(browser.map_or(Completion::ignored_with("skipped: it needs Chromium"), |_| {
            Completion::Completed
        }))
    };
    let trials = match env::var_os("URTICK_TEST_MPI") {
        None => vec![common::skipped("real_tools", "MPI and HTA")],
        Some(_) => vec![
            common::trial(
                "two_ranks_are_reported_and_hta_agrees",
                two_ranks_are_reported_and_hta_agrees,
            ),
            Trial::ignorable_test("the_page_works_with_a_million_commands", page),
        ],
    };
    common::run(trials)
}
