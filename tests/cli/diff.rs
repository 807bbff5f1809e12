//! `urtick diff`: its arguments, its forms of output and its exit statuses.

use std::process::Command;
use std::{fs, io};

use serde_json::{Value, json};
use tempfile::TempDir;
use urtick_trace::record::{self, Interval, Kernel, Place, Process, Record, Sync, Work};
use urtick_trace::{Level, frame};

use crate::common::{assert_contains, assert_starts_with, ends_with, succeeds_quietly, urtick};

/// The trace of a run whose only kernel takes `micros`.
fn trace(run: &str, micros: u64) -> Vec<u8> {
    let process = Process {
        run: run.into(),
        program: "app".into(),
        level: Level::Fine,
        ..Process::default()
    };
    let launch = record::Command {
        call: record::Call::default(),
        work: Work::Kernel(Kernel { name: 1, ..Kernel::default() }),
        ran: [(Place::default(), Interval { start: 0, length: 1000 * micros })].into(),
        nodes: Vec::new(),
    };
    let mut body = Vec::new();
    for record in [
        Record::Process(Box::new(process)),
        Record::Sync(Sync::default()),
        Record::Device(Box::default()),
        Record::Name(1, "solve\u{1b}".into()),
        Record::Command(launch),
        Record::End(0),
    ] {
        assert!(frame::encode(&record, &mut body));
    }
    [frame::header(1, body.len()).into(), body].concat()
}

/// The folders `old` and `new`, with two runs each. The new ones are 10% slower.
fn runs() -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    for (run, micros) in [("old/1", 999), ("old/2", 1001), ("new/1", 1099), ("new/2", 1101)] {
        fs::create_dir_all(dir.path().join(run)).unwrap();
        fs::write(dir.path().join(run).join("a.urtrace"), trace(run, micros)).unwrap();
    }
    dir
}

fn diff(dir: &TempDir, args: &[&str]) -> Command {
    let mut diff = urtick(0);
    diff.current_dir(dir).arg("diff").args(args);
    diff
}

#[test]
fn only_a_gate_exits_with_1_and_it_names_the_regression() {
    let dir = runs();
    let text = succeeds_quietly(&mut diff(&dir, &["old", "new"]));
    assert_starts_with(&text, "Before: 2 fine runs of app");

    let failed = ends_with(1, &mut diff(&dir, &["old", "new", "--fail-above", "5,5 %"])).stdout;
    assert_contains(&failed, "The gate at 5.5% fails.");
    assert_contains(&failed, r"solve\u{1b}: +10.0%, from 1.00 ms to 1.10 ms");

    succeeds_quietly(&mut diff(&dir, &["old", "new", "--fail-above", "11"]));
    succeeds_quietly(&mut diff(&dir, &["new", "old", "--fail-above", "5"]));
}

#[test]
fn the_flags_of_the_gate_may_have_spaces() {
    let dir = runs();
    for args in [
        &["old", "new", "--fail-above", "5", "%"][..],
        &["--fail-above", "5", "%", "--before", "old", "--after", "new"],
        &["old", "new", "--fail-above", "5", "--fail-on", "device, Kernels"],
    ] {
        assert_contains(&ends_with(1, &mut diff(&dir, args)).stdout, "The gate at 5% fails.");
    }
}

#[test]
fn every_form_of_output_has_the_verdict_and_its_status() {
    let dir = runs();
    let sides = ["--before", "old/1", "old/2", "--after", "new/1", "--after", "new/2"];
    let failing =
        |flags: &[&str]| ends_with(1, diff(&dir, &sides).arg("--fail-above=5%").args(flags)).stdout;

    let json: Value = serde_json::from_str(&failing(&["--json", "--html", "page.html"])).unwrap();
    assert_eq!(json["gate"]["outcome"], "fail");
    assert_eq!(json["kernels"][0]["after"]["values"], json!([1_099_000, 1_101_000]));
    assert_starts_with(&failing(&["--markdown"]), "**The gate at 5% fails.**");
    let page = failing(&["--html", "-"]);
    assert_contains(&page, "The gate at 5% fails.");
    assert_eq!(page, fs::read_to_string(dir.path().join("page.html")).unwrap());
}

#[test]
fn a_closed_pipe_does_not_let_a_regression_pass() {
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    ends_with(1, diff(&runs(), &["old", "new", "--fail-above", "5%"]).stdout(writer));
}

#[test]
fn what_cannot_be_compared_exits_with_2_and_names_the_cause() {
    let dir = runs();
    fs::create_dir(dir.path().join("empty")).unwrap();
    for (args, cause) in [
        (&["old", "gone"][..], r#"cannot read "gone""#),
        (&["old", "empty"], r#""empty" holds no trace"#),
        (&["old/1", "old/2", "new"], "use --before PATH... --after PATH..."),
        (&["old/1", "--before", "old/2", "--after", "new"], r#""old/1" follows neither"#),
        (&["old", "new", "--fail-above", "-5%"], "use a percentage from 0 up"),
        (&["old", "new", "--fail-above", "0.05"], "could be 0.05% or 5%"),
        (&["old", "new", "--range", "step"], r#"no range "step""#),
        (&["old", "new", "--from", "1h"], "is an empty run with --from 3600 s"),
        (&["old", "new", "--html", "new/1/a.urtrace"], "is the name of a trace"),
    ] {
        let printed = ends_with(2, &mut diff(&dir, args));
        assert_contains(&printed.stderr, cause);
        assert_eq!(printed.stdout, "");
    }

    let undecided = ["old", "new", "--fail-above", "5", "--fail-on", "Memory,kernels"];
    assert_contains(&ends_with(2, &mut diff(&dir, &undecided)).stdout, "in common for memory");
}
