//! Where `urtick report` and `urtick export` read and write.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::sys::stat::Mode;
use nix::unistd::{Pid, mkfifo};
use urtick_trace::fact::{Fact, Paging, PagingKind};
use urtick_trace::frame;
use urtick_trace::range::{RangeFact, Trigger};
use urtick_trace::record::{self, Call, Interval, Memory, Place, Record, Work};

use crate::URTICK;
use crate::common::{
    self, STORED_TRACE, STORED_V2_TRACE, assert_contains, assert_lacks, assert_starts_with,
    ends_with, succeeds, succeeds_quietly, urtick,
};

/// When the command of [`text_report_on`] ran.
const RAN: Interval = Interval { start: 1000, length: 9000 };

#[test]
fn an_export_replaces_no_trace_and_joins_no_other_run() {
    let dir = tempfile::tempdir().unwrap();
    let export = |format: &str, output: &str| {
        let mut export = urtick(0);
        export.current_dir(&dir).args(["export", STORED_TRACE, "--format", format, "-o", output]);
        export
    };
    let over_a_trace = ends_with(1, &mut export("csv", "x.urtrace"));
    assert_contains(&over_a_trace.stderr, "is the name of a trace");

    // An export may replace an earlier export of the same run.
    succeeds_quietly(&mut export("Kineto", "out"));
    succeeds_quietly(&mut export("kineto", "out"));
    fs::write(dir.path().join("out/other.json"), "{}").unwrap();
    let beside_another_run = ends_with(1, &mut export("kineto", "out"));
    assert_contains(&beside_another_run.stderr, "not of this run");
}

#[test]
fn a_folder_of_runs_is_refused_with_the_folders_to_choose_from() {
    let dir = tempfile::tempdir().unwrap();
    for run in ["before/1", "before/2"] {
        fs::create_dir_all(dir.path().join(run)).unwrap();
        fs::copy(STORED_TRACE, dir.path().join(run).join("a.urtrace")).unwrap();
    }
    fs::create_dir(dir.path().join("before/empty")).unwrap();
    let error = |path| ends_with(1, urtick(0).current_dir(&dir).args(["report", path])).stderr;

    assert_contains(&error("before"), "name that of one run, as before/1 or before/2\n");
    assert_contains(&error("before/empty"), "holds no trace");
}

#[test]
fn a_trace_is_known_under_another_name() {
    let dir = tempfile::tempdir().unwrap();
    let copy = dir.path().join("copy");
    let link = dir.path().join("link");
    fs::copy(STORED_TRACE, &copy).unwrap();
    symlink(&copy, &link).unwrap();

    let over_the_input = ends_with(1, urtick(0).arg("report").arg(&copy).arg("--html").arg(link));
    assert_contains(&over_the_input.stderr, "is the name of a trace");

    let of_both = succeeds(urtick(0).args(["report", STORED_TRACE]).arg(copy)).stdout;
    assert_contains(&of_both, "is a copy of");
    assert_lacks(&of_both, "2 processes");
}

#[test]
fn the_standard_output_gets_only_the_export_and_may_be_closed() {
    let page = succeeds(urtick(0).args(["report", STORED_TRACE, "--html", "-"])).stdout;
    assert_starts_with(&page, "<!");
    assert!(page.trim_end().ends_with('>'), "{page}");

    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    let arguments = ["export", STORED_TRACE, "--format", "csv", "-o", "-"];
    succeeds_quietly(urtick(0).args(arguments).stdout(writer));
}

fn names_in(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn a_dash_is_the_standard_output_or_is_refused_in_every_format() {
    let dir = tempfile::tempdir().unwrap();
    let export = |format: &str| {
        let mut export = urtick(0);
        export.current_dir(&dir).args(["export", "--format", format, "-o", "-", STORED_TRACE]);
        export
    };
    for format in ["perfetto", "kineto", "csv", "memory", "ranges", "sensors"] {
        let output = export(format).output().unwrap();
        assert!(output.status.success() && !output.stdout.is_empty(), "{format}: {output:?}");
    }
    let kineto = succeeds_quietly(&mut export("kineto"));
    assert!(serde_json::from_str::<serde_json::Value>(&kineto).unwrap()["traceEvents"].is_array());

    let of_two = ends_with(1, export("kineto").arg(STORED_V2_TRACE));
    assert_contains(&of_two.stderr, "the run has 2 processes");
    assert_eq!((of_two.stdout, names_in(dir.path())), (String::new(), vec![]));
}

#[test]
fn steps_that_cannot_be_had_are_refused() {
    let export = |format| {
        let arguments = ["export", STORED_TRACE, "--step", "step", "-o", "-", "--format", format];
        ends_with(1, urtick(0).args(arguments)).stderr
    };
    assert_contains(&export("kineto"), r#"the trace has no range "step""#);
    assert_contains(&export("csv"), "only --format kineto has steps");
}

#[test]
fn an_export_that_fails_leaves_nothing_and_keeps_the_earlier_one() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("old"), "earlier").unwrap();
    for (format, output) in [("perfetto", "old"), ("csv", "new"), ("kineto", "new/folder")] {
        let script = r#"ulimit -f 1; exec "$0" export "$1" --format "$2" -o "$3""#;
        let mut export = Command::new("sh");
        export.current_dir(&dir).args(["-c", script, URTICK, STORED_TRACE, format, output]);
        assert_contains(&ends_with(1, &mut export).stderr, "File too large");
        assert_eq!(names_in(dir.path()), ["old"]);
    }
    assert_eq!(fs::read_to_string(dir.path().join("old")).unwrap(), "earlier");
}

/// The second process's file is a pipe that nobody reads, so the export stops after the first.
#[test]
fn an_interrupted_export_leaves_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let mut export = urtick(0);
    export.args(["export", STORED_TRACE, STORED_V2_TRACE, "--format", "kineto", "-o"]);
    export.arg(dir.path());
    succeeds(&mut export);
    let run = urtick_trace::read::Run::open(&[STORED_TRACE, STORED_V2_TRACE]).unwrap();
    let [first, pipe] = [0, 1]
        .map(|index| dir.path().join(run.files[index].process.file_name()).with_extension("json"));
    fs::remove_file(first).unwrap();
    fs::remove_file(&pipe).unwrap();
    mkfifo(&pipe, Mode::S_IRWXU).unwrap();

    let mut child = export.spawn().unwrap();
    while names_in(dir.path()).len() == 1 {
        assert_eq!(child.try_wait().unwrap(), None);
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    kill(Pid::from_raw(child.id() as i32), Signal::SIGTERM).unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
    assert_eq!(names_in(dir.path()).len(), 1);
}

#[test]
fn a_trace_beyond_the_limit_is_refused_without_being_read() {
    let dir = tempfile::tempdir().unwrap();
    let huge = dir.path().join("huge.urtrace");
    fs::copy(STORED_TRACE, &huge).unwrap();
    File::options().write(true).open(&huge).unwrap().set_len(1 << 40).unwrap();

    // Reading the file would break these limits on memory and time.
    let script = r#"ulimit -v 300000 && ulimit -t 5 && exec "$0" report "$1""#;
    let printed = ends_with(1, Command::new("sh").args(["-c", script, URTICK]).arg(&huge));
    assert_contains(&printed.stderr, "a report takes up to 16.0 GiB");
}

/// The whole text report on a trace, with one space between words and none at the ends of lines.
fn text_report(trace: &Path) -> String {
    let text = succeeds_quietly(urtick(0).args(["report", "--all"]).arg(trace));
    let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    lines.collect::<Vec<_>>().join("\n")
}

#[test]
fn the_text_marks_what_is_only_a_bound_and_shows_every_fact() {
    let text = text_report(Path::new(STORED_V2_TRACE));
    for line in [
        "Timer: on device 0: activity records (CUPTI 13.0)",
        "Timer: on device 1: markers (another profiler has CUPTI)",
        "saxpy 4 ≤935 us 54.2% ≤234 us 100 us 285 us 100 us 285 us",
        "fft 1 200 us 11.6% 200 us 200 us 200 us 200 us 200 us",
        "Memcpy DtoH (Device -> Pageable) 1 ≤140 us - 4 B -",
        "Prefetch (to the device) 1 100 us 5.8% ≤8.00 MiB -",
        "Memcpy DtoD (Device -> Device) 1 40.0 us 2.3% - -",
        "Device page faults 512 200 us - -",
        "Migration to the device - 100 us 2.00 MiB 20.97",
        "GPU with records (0) 15.0 us ≥855 us ≤80.0 us ≥91.4%",
        "GPU with markers (1) 450 us ~650 us ~402 us ~61.8%",
    ] {
        assert_contains(&text, &format!("\n{line}\n"));
    }
    assert_contains(&text, "Note: 1 time is an upper bound (≤): the submitting thread was held up");

    // The copy took longer than the prefetch, but not on the device.
    let (_, mean_times) = text.split_once("Mean time").unwrap();
    assert!(mean_times.find("Prefetch").unwrap() < mean_times.find("Pageable").unwrap(), "{text}");
}

/// The text report on a trace of one command, followed by some facts.
fn text_report_on(work: Work, nodes: Vec<(Work, Interval)>, facts: &[Fact]) -> String {
    let command = record::Command {
        call: Call::default(),
        work,
        ran: [(Place::default(), RAN)].into(),
        nodes,
    };
    let mut chunk = Vec::new();
    for record in [
        Record::Process(Default::default()),
        Record::Sync(Default::default()),
        Record::Device(Default::default()),
        Record::Command(command),
    ] {
        assert!(frame::encode(&record, &mut chunk));
    }
    for fact in facts {
        assert!(frame::encode_fact(fact, &mut chunk));
    }
    let trace = tempfile::NamedTempFile::new().unwrap();
    fs::write(&trace, [&frame::header(1, chunk.len())[..], &chunk].concat()).unwrap();
    text_report(trace.path())
}

#[test]
fn the_text_gives_no_use_for_a_coarse_trace() {
    let text = text_report_on(Work::Batch(2), Vec::new(), &[]);
    assert_contains(&text, "(0) 1.00 us ≤9.00 us ≥0 ns unknown\n");
}

#[test]
fn the_text_gives_no_time_where_none_was_measured() {
    let nodes = vec![(Work::Fill(4, Memory::Device), RAN)];
    let faults = Paging { device: 0, kind: PagingKind::HostFaults, span: RAN, busy: 0, amount: 3 };

    let text = text_report_on(Work::Graph(1), nodes, &[Fact::Paging(faults)]);

    assert_contains(&text, "\nHost page faults 3 - - -\n");
    assert_contains(&text, "\nMemset (Device) - 1.00 us 9.00 us\n");
}

#[test]
fn a_brief_report_takes_no_name_for_the_mark_of_a_bound() {
    let mut chunk = Vec::new();
    for record in [Record::Process(Default::default()), Record::Sync(Default::default())] {
        assert!(frame::encode(&record, &mut chunk));
    }
    let trigger = RangeFact::Trigger(Trigger::Range("n≤3".into()));
    assert!(frame::encode_fact(&Fact::Range(trigger), &mut chunk));
    let trace = tempfile::NamedTempFile::new().unwrap();
    fs::write(&trace, [&frame::header(1, chunk.len())[..], &chunk].concat()).unwrap();

    let text = succeeds(urtick(0).arg("report").arg(trace.path())).stdout;

    assert_contains(&text, r#"The capture never began, as no range "n≤3" came."#);
    assert_lacks(&text, "≤ is at most");
}

#[test]
fn the_blocked_time_names_the_largest_cause_with_its_share() {
    let waits = &common::report(Path::new(STORED_V2_TRACE))["waits"];
    let longest = waits["rows"][0]["blocked_ns"].as_f64().unwrap();
    let share = 100.0 * longest / waits["total_ns"].as_f64().unwrap();
    let text = text_report(Path::new(STORED_V2_TRACE));
    assert_contains(&text, &format!("Host blocked for the device, {share:.0}% for gemm\n"));

    // The host was not blocked for this kernel.
    let text = succeeds_quietly(urtick(0).args(["report", STORED_V2_TRACE, "--kernel", "fft"]));
    assert_contains(&text, "Host blocked for the device\n");
}

#[test]
fn an_export_warns_of_what_the_trace_lacks() {
    let arguments = ["export", STORED_V2_TRACE, "--format", "csv", "-o", "-"];
    let warnings = succeeds(urtick(0).args(arguments)).stderr;
    assert_contains(&warnings, "1 lost, 2 too late, 3 incomplete, 4 of an unknown kind");
    assert_contains(&warnings, "Markers cannot see their work");
}

#[test]
fn an_export_without_rows_says_why_in_one_line() {
    for (format, cause) in
        [("memory", "allocations"), ("ranges", "ranges"), ("sensors", "readings")]
    {
        let arguments = ["export", STORED_TRACE, "--format", format, "-o", "-"];
        let printed = succeeds(urtick(0).args(arguments));
        assert_eq!((printed.stdout.lines().count(), printed.stderr.lines().count()), (1, 1));
        assert_starts_with(&printed.stderr, "urtick: The export has no rows: ");
        assert_contains(&printed.stderr, &format!("version 1 has no {cause}"));
    }
}

#[test]
fn the_default_report_fits_a_screen_and_begins_with_the_wall_time() {
    const SCREEN_LINES: usize = 60;
    let text = succeeds_quietly(urtick(0).args(["report", STORED_V2_TRACE]));

    assert!(text.lines().count() <= SCREEN_LINES, "{text}");
    let first_table = text.split("\n\n").find(|part| part.contains("100.0%")).unwrap();
    assert_starts_with(first_table, "Wall time");
    // The trace has no launch sites, no occupancy and no power.
    for absent in ["Where", "Occupancy", "Power", "Mean time"] {
        assert_lacks(&text, absent);
    }
    assert_contains(&text, "--all");
}
