//! The places of findings, and stacks whose files cannot be trusted. `tests/planted` has the stacks
//! of real programs.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};
use std::{env, fs};

use urtick_trace::fact::{Fact, FileStamp, Frame, Module, Stack};
use urtick_trace::read::{Entry, Run};
use urtick_trace::record::{Memory, WaitKind, Work};
use urtick_trace::report::FullReport;

use crate::facts::{blocked, by_record, full_report, recorded, submitted, trace_with};
use crate::support::{ignore_progress, kernel, place};

/// A launch whose stack lies in a file.
fn launch_from(path: &Path, file_stamp: Option<FileStamp>) -> [Entry; 4] {
    let module =
        Module { path: path.as_os_str().as_bytes().into(), file_stamp, ..Module::default() };
    // The frames in a module that the trace lacks are ignored.
    let frames = [0, 0, 9].map(|module| Frame { module, return_address: 1 }).into();
    [
        Entry::Fact(Fact::Module(Box::new(module))),
        Entry::Fact(Fact::Stack(Stack { number: 1, frames })),
        Entry::Fact(Fact::CalledWith(1)),
        recorded(kernel(0), place(1, 1), 0..1),
    ]
}

/// The note of a report on a launch from a file, which must give the launch no site.
#[track_caller]
fn note_on(path: &Path, file_stamp: Option<FileStamp>) -> String {
    let report = full_report(&launch_from(path, file_stamp));
    assert!(report.kernels[0].sites.is_empty());
    let [note] = &report.notes[..] else { panic!("{:?}", report.notes) };
    note.clone()
}

#[test]
fn a_file_without_a_build_id_is_known_by_its_size_and_time() {
    let path = Path::new("/bin/sh");
    let stamp = FileStamp::from(&fs::metadata(path).unwrap());
    let changed = |stamp| note_on(path, stamp).contains("has changed since the run");

    assert!(!changed(Some(stamp)));
    assert!(changed(Some(FileStamp { size: stamp.size + 1, ..stamp })));
    assert!(changed(Some(FileStamp { modified: (stamp.modified.0 - 1, 0), ..stamp })));
    assert!(changed(None));
}

#[test]
fn a_path_that_is_no_program_gives_a_note_that_is_safe_to_print() {
    let dir = tempfile::tempdir().unwrap();
    assert!(note_on(dir.path(), None).contains("cannot be read"));

    let text = dir.path().join("\u{1b}[2Jtext");
    fs::write(&text, "no program").unwrap();
    assert!(note_on(&text, None).contains(r"\u{1b}[2Jtext has changed"));
}

#[test]
fn a_file_whose_time_was_cut_to_whole_seconds_is_still_known() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("app");
    let size = fs::copy("/bin/sh", &path).unwrap();
    let changed = |recorded: (i64, i64), (seconds, nanos): (u64, u32)| {
        let time = UNIX_EPOCH + Duration::new(seconds, nanos);
        fs::File::open(&path).unwrap().set_modified(time).unwrap();
        let stamp = FileStamp { size, modified: recorded };
        note_on(&path, Some(stamp)).contains("has changed since the run")
    };

    // The cut copy may be the one that is read, or the one that ran.
    assert!(!changed((1000, 500), (1000, 0)));
    assert!(!changed((1000, 0), (1000, 500)));
    assert!(changed((1000, 500), (1001, 0)));
    assert!(changed((1000, 500), (1000, 501)));
}

#[test]
fn the_note_asks_for_a_copy_only_while_there_is_none() {
    const ASKS_FOR_COPY: &str = "copy it into the trace's folder";
    let build = tempfile::tempdir().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let program = build.path().join("app");
    fs::write(&program, "rebuilt").unwrap();
    let note_in = |dir: &Path| {
        let trace = dir.join("run.urtrace");
        fs::write(&trace, trace_with(&launch_from(&program, None))).unwrap();
        let report = FullReport::of(&Run::open(&[trace]).unwrap(), &ignore_progress).unwrap();
        report.notes.concat()
    };

    assert!(note_in(folder.path()).contains(ASKS_FOR_COPY));
    // A program that lies beside its trace is no copy of itself.
    assert!(note_in(build.path()).contains("app has changed since the run. If"));

    fs::copy(&program, folder.path().join("app")).unwrap();
    let note = note_in(folder.path());
    assert!(note.contains("its copy in the trace's folder does not match the run"), "{note}");
    assert!(note.contains("replace the copy") && !note.contains(ASKS_FOR_COPY), "{note}");
}

/// The numbers of two stacks. Their places are [`first_caller`] and [`second_caller`].
const FIRST: u32 = 1;
const SECOND: u32 = 2;

fn first_caller() -> u32 {
    FIRST
}

fn second_caller() -> u32 {
    SECOND
}

/// The report on `commands`, whose stacks lie in this test's own program.
fn report_with_stacks(commands: Vec<Entry>) -> FullReport {
    let path = env::current_exe().unwrap();
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let first_mapping = maps.lines().find(|line| line.ends_with(path.to_str().unwrap())).unwrap();
    let module = Module {
        path: path.as_os_str().as_bytes().into(),
        load_address: u64::from_str_radix(first_mapping.split('-').next().unwrap(), 16).unwrap(),
        file_stamp: Some(FileStamp::from(&fs::metadata(&path).unwrap())),
        ..Module::default()
    };
    let mut entries = vec![Entry::Fact(Fact::Module(Box::new(module)))];
    for caller in [first_caller, second_caller] {
        let frames = vec![Frame { module: 0, return_address: caller as usize as u64 + 1 }];
        entries.push(Entry::Fact(Fact::Stack(Stack { number: caller(), frames })));
    }
    entries.extend(commands);
    full_report(&entries)
}

fn called_with(stack: u32) -> Entry {
    Entry::Fact(Fact::CalledWith(stack))
}

#[track_caller]
fn place_of_finding(report: &FullReport, kind: &str) -> String {
    report.findings.iter().find(|finding| finding.kind == kind).unwrap().place.clone().unwrap()
}

#[test]
fn pageable_copies_are_placed_where_the_large_ones_are() {
    let mut commands = Vec::new();
    for number in 1..=40 {
        // The small copies take longer, so theirs is the place that the table of transfers shows.
        let (stack, bytes, micros) =
            if number % 2 == 0 { (FIRST, 8, 300) } else { (SECOND, 1 << 20, 200) };
        let copy = Work::Copy(bytes, Memory::Pageable, Memory::Device);
        let start = number * 310;
        commands.push(called_with(stack));
        commands.push(recorded(copy, place(1, number), start..start + micros));
    }

    let report = report_with_stacks(commands);

    let large = &report.transfers[0].sites[1].site;
    assert!(large.function.as_ref().unwrap().contains("second_caller"), "{large:?}");
    assert_eq!(place_of_finding(&report, "pageable-copies"), large.to_string());
}

#[test]
fn a_wait_after_every_launch_is_placed_at_the_launch_whose_wait_costs_most() {
    let mut commands = Vec::new();
    for number in 1..=100 {
        let (stack, micros) = if number % 2 == 0 { (FIRST, 2) } else { (SECOND, 8) };
        let call = number * 20;
        let end = call + 1 + micros;
        let launch = submitted(kernel(0), place(1, number), call..call + 1, call + 1..end);
        commands.extend([called_with(stack), by_record(launch)]);
        commands.push(blocked(WaitKind::Queue, call + 1..end, &[place(1, number)]));
    }

    let report = report_with_stacks(commands);

    let longer = &report.kernels[0].sites[0].site;
    assert!(longer.function.as_ref().unwrap().contains("second_caller"), "{longer:?}");
    assert_eq!(place_of_finding(&report, "wait-after-launch"), format!("{longer} +1"));
}

#[test]
fn a_launch_bound_loop_is_placed_within_the_loop() {
    let mut commands = vec![called_with(FIRST), recorded(kernel(0), place(1, 1), 0..900)];
    for number in 2..=100 {
        let call = 1000 + number * 10;
        let launch = submitted(kernel(0), place(1, number), call..call + 1, call + 1..call + 3);
        commands.extend([called_with(SECOND), by_record(launch)]);
    }

    let report = report_with_stacks(commands);

    let in_loop = &report.kernels[0].sites[1].site;
    assert!(in_loop.function.as_ref().unwrap().contains("second_caller"), "{in_loop:?}");
    assert_eq!(place_of_finding(&report, "launch-bound"), in_loop.to_string());
}
