//! The program's ranges: how they nest, which work they get, and how they are exported.

use std::ops::Range;

use proptest::prelude::*;
use serde_json::Value;
use urtick_trace::export::kineto::Steps;
use urtick_trace::fact::{Accuracy, Fact};
use urtick_trace::frame;
use urtick_trace::range::{Instance, Name, NameKind, RangeFact, State};
use urtick_trace::read::Entry;
use urtick_trace::record::{Record, Sync, Work};
use urtick_trace::report::FullReport;

use crate::facts::{
    US, by_markers, by_record, encoded_entry, full_report_of, interval, submitted, trace_with,
};
use crate::support::{Exports, THREAD, ignore_progress, kernel, open, place, trace};

const STEP: u32 = 0;
const FORCES: u32 = 1;
const LABEL: u32 = 2;
const HOSTILE: u32 = 3;
const HOSTILE_TEXT: &str = "=</script>\u{1b}\"";

fn ended(name: u32, number: u64, micros: Range<u64>) -> Instance {
    Instance { name, number, span: interval(micros), state: State::Ended }
}

fn open_at(name: u32, number: u64, micros: u64) -> Instance {
    Instance { state: State::Open, ..ended(name, number, micros..micros) }
}

/// A launch of kernel 0 that is submitted at a time, and runs much later for `micros`.
fn launch(at: u64, micros: u64) -> Entry {
    let start = 1000 * (at + 1);
    by_record(submitted(kernel(0), place(1, at), at..at, start..start + micros))
}

/// A trace of `commands`, and after them of a source with the ranges of `thread`.
fn trace_on(thread: u32, instances: &[Instance], commands: &[Entry]) -> Vec<u8> {
    let name = |id, kind, text: &str| {
        RangeFact::Name(id, Name { kind, text: text.into(), ..Name::default() })
    };
    let facts = [
        name(STEP, NameKind::Phase, "step"),
        name(FORCES, NameKind::Phase, "forces"),
        name(LABEL, NameKind::KernelLabel, "axpy"),
        name(HOSTILE, NameKind::Phase, HOSTILE_TEXT),
        RangeFact::Instances(thread, instances.into()),
    ];
    let records = [Record::Process(Box::default()), Record::Sync(Sync::default()), Record::End(0)];
    let facts = facts.map(|fact| Entry::Fact(Fact::Range(fact)));
    let entries = records.map(Entry::Record).into_iter().chain(facts);
    let body: Vec<u8> = entries.flat_map(|entry| encoded_entry(&entry)).collect();
    let adapter = if commands.is_empty() { trace([]) } else { trace_with(commands) };
    [adapter, frame::header(2, body.len()).into(), body].concat()
}

fn report(instances: &[Instance], commands: &[Entry]) -> FullReport {
    full_report_of(&trace_on(THREAD, instances, commands))
}

/// Each line's depth, name, count, and microseconds on the host and on the device.
fn tree(report: &FullReport) -> Vec<(u32, &str, u64, u64, u64)> {
    let lines = report.ranges.iter();
    lines
        .map(|line| {
            (line.depth, &*line.name, line.count, line.host_ns / US, line.device_ns.unwrap() / US)
        })
        .collect()
}

#[test]
fn a_range_gets_what_was_submitted_in_it_whenever_that_ran() {
    let instances = [ended(FORCES, 1, 12..15), ended(STEP, 1, 10..20), ended(FORCES, 2, 30..32)];
    let report = report(&instances, &[launch(5, 1), launch(13, 2), launch(17, 4), launch(25, 8)]);

    assert_eq!(
        tree(&report),
        [(0, "step", 1, 10, 6), (1, "forces", 1, 3, 2), (0, "forces", 1, 2, 0)]
    );
    assert_eq!(report.ranges[1].parent, Some(0));
}

#[test]
fn another_threads_launch_counts_for_no_range() {
    let trace = trace_on(THREAD + 1, &[ended(STEP, 1, 10..20)], &[launch(15, 1)]);
    assert_eq!(tree(&full_report_of(&trace)), [(0, "step", 1, 10, 0)]);
}

#[test]
fn a_graph_counts_by_its_nodes_and_a_batch_or_a_host_task_not_at_all() {
    let mut graph = submitted(Work::Graph(2), place(1, 1), 11..11, 100..200);
    graph.nodes = vec![(kernel(0), interval(100..101)), (kernel(1), interval(190..192))];
    let batch = submitted(Work::Batch(9), place(1, 2), 12..12, 200..300);
    let host_task = submitted(Work::HostTask, place(1, 3), 13..13, 300..400);
    let commands = [graph, batch, host_task].map(|command| by_markers(command, Accuracy::Exact));

    assert_eq!(tree(&report(&[ended(STEP, 1, 10..20)], &commands)), [(0, "step", 1, 10, 3)]);
}

#[test]
fn a_contended_kernel_makes_the_time_of_all_its_ranges_an_upper_bound() {
    let contended =
        by_markers(submitted(kernel(0), place(1, 1), 13..13, 20..30), Accuracy::Contended);
    let report = report(&[ended(FORCES, 1, 12..15), ended(STEP, 1, 10..20)], &[contended]);
    assert!(report.ranges.iter().all(|line| line.device_is_upper_bound));
}

#[test]
fn the_slowest_instance_may_be_slow_on_the_device_alone() {
    let instances = [ended(STEP, 1, 0..9), ended(STEP, 2, 10..12), ended(STEP, 3, 20..25)];
    let line = &report(&instances, &[launch(11, 50)]).ranges[0];
    assert_eq!(
        (line.slowest.number, line.slowest.device_ns, line.median_ns),
        (2, Some(50 * US), 5 * US)
    );
}

#[test]
fn a_range_that_was_written_open_and_then_ended_counts_once() {
    let report = report(&[open_at(STEP, 1, 10), ended(STEP, 1, 10..20)], &[]);
    assert_eq!(tree(&report), [(0, "step", 1, 10, 0)]);
    assert_eq!(report.processes[0].summary.irregular_ranges.unended, 0);
}

#[test]
fn a_forgotten_pop_encloses_no_later_step_and_is_not_the_slowest() {
    let instances = [open_at(STEP, 1, 0), ended(STEP, 2, 50..52), ended(STEP, 3, 60..63)];
    let report = report(&instances, &[]);
    assert_eq!(tree(&report), [(0, "step", 3, 55, 0)]);
    assert_eq!((report.ranges[0].unended_count, report.ranges[0].slowest.number), (Some(1), 3));
}

#[test]
fn ranges_that_are_nested_too_deeply_leave_their_work_to_those_around_them() {
    let instances: Vec<_> = (0..100).map(|depth| ended(STEP, depth, depth..300 - depth)).collect();
    let report = report(&instances, &[launch(150, 7)]);
    assert_eq!(tree(&report).last(), Some(&(63, "step", 1, 174, 7)));
    assert_eq!(report.notes.iter().filter(|note| note.ends_with(": 36.")).count(), 1);
}

#[test]
fn a_label_names_its_kernel_and_a_phase_does_not() {
    let instances = [ended(LABEL, 1, 10..20), ended(FORCES, 1, 12..15), ended(STEP, 1, 30..40)];
    let report = report(&instances, &[launch(13, 9), launch(35, 1)]);
    let kernels = report.kernels.iter().map(|line| (&*line.name, line.symbol.as_deref()));
    assert_eq!(Vec::from_iter(kernels), [("axpy", Some("0")), ("0", Some("0"))]);
}

#[test]
fn processes_share_their_lines_and_the_slowest_names_its_own() {
    let first = trace_on(THREAD, &[ended(STEP, 1, 0..5)], &[]);
    let second = trace_on(THREAD, &[ended(STEP, 4, 0..7)], &[]);
    let runs = [open(&[&first]).unwrap(), open(&[&second]).unwrap()];
    let mut run = runs[0].run.clone();
    run.files.extend(runs[1].run.files.clone());

    let report = FullReport::of(&run, &ignore_progress).unwrap();

    assert_eq!(tree(&report), [(0, "step", 2, 12, 0)]);
    assert_eq!((report.ranges[0].slowest.process, report.ranges[0].slowest.number), (1, 4));
}

#[test]
fn the_exports_have_ranges_and_keep_their_names_text() {
    let exports =
        Exports::of_trace(&trace_on(THREAD, &[ended(HOSTILE, 9, 10..20)], &[launch(15, 2)]));

    assert_eq!(exports.csv.lines().count(), 2, "a header and the launch");
    let mut csv = csv::Reader::from_reader(exports.ranges.as_bytes());
    let columns = csv.headers().unwrap().clone();
    let row = csv.records().last().unwrap().unwrap();
    let cell = |column| &row[columns.iter().position(|other| other == column).unwrap()];
    let cells = ["name", "duration_ns", "number", "device_ns"];
    assert_eq!(cells.map(cell), ["'=</script>\\u{1b}\"", "10000", "9", "2000"]);

    let kineto: Value = serde_json::from_str(&exports.kineto).unwrap();
    let events = kineto["traceEvents"].as_array().unwrap();
    let event = events.iter().find(|event| event["cat"] == "user_annotation").unwrap();
    assert_eq!((&event["name"], &event["tid"]), (&HOSTILE_TEXT.into(), &THREAD.into()));
    assert_eq!((&event["dur"], &event["args"]["number"]), (&10.0.into(), &9.into()));

    assert!(exports.page.contains("thread 7 ranges") && !exports.page.contains("=</script>"));
}

#[test]
fn the_csv_marks_a_range_that_never_ended_and_a_time_that_is_a_bound() {
    let contended =
        by_markers(submitted(kernel(0), place(1, 1), 15..15, 16..18), Accuracy::Contended);
    let instances = [ended(STEP, 1, 10..20), open_at(FORCES, 1, 30)];
    let csv = Exports::of_trace(&trace_on(THREAD, &instances, &[contended])).ranges;

    let rows: Vec<&str> = csv.lines().skip(1).collect();
    assert!(rows[0].ends_with(",true,1,2000,true,,,"), "{csv}");
    assert!(rows[1].ends_with(",false,0,0,false,,,"), "{csv}");
}

#[test]
fn htas_steps_are_the_outermost_loop_that_has_most_commands() {
    let found = |instances: &[Instance]| {
        let commands = [11, 21, 31, 41].map(|at| launch(at, 1));
        let opened = open(&[&trace_on(THREAD, instances, &commands)]).unwrap();
        let steps = Steps::find(&opened.run, &ignore_progress).unwrap();
        steps.selector().map(ToString::to_string)
    };
    let twice =
        |name, [first, second]: [Range<u64>; 2]| [ended(name, 1, first), ended(name, 2, second)];

    let nested = [twice(FORCES, [10..15, 20..25]), twice(STEP, [9..19, 19..29])].concat();
    assert_eq!(found(&nested).as_deref(), Some("step"));
    let in_one_range = [&twice(FORCES, [10..15, 20..25])[..], &[ended(STEP, 1, 0..50)]].concat();
    assert_eq!(found(&in_one_range).as_deref(), Some("forces"));
    // HTA would drop the work after these.
    assert_eq!(found(&twice(STEP, [0..5, 10..15])), None);
    assert_eq!(found(&twice(LABEL, [10..30, 30..50])), None);
}

proptest! {
    /// The ranges may overlap in any way. Their ends are even, and the launches' times odd.
    #[test]
    fn each_launch_within_any_range_counts_for_exactly_one_outermost_range(
        spans in prop::collection::vec((0..3_u32, 0..50_u64, 0..50_u64), 0..20),
        launches in prop::collection::btree_set(0..100_u64, 0..20),
    ) {
        let micros = |&(_, start, length): &(u32, u64, u64)| 2 * start..2 * (start + length);
        let instances = (1..).zip(&spans).map(|(number, span)| ended(span.0, number, micros(span)));
        let times = launches.iter().map(|time| 2 * time + 1);
        let commands: Vec<Entry> = times.clone().map(|time| launch(time, time)).collect();

        let report = report(&Vec::from_iter(instances), &commands);

        let in_ranges = times.filter(|time| spans.iter().any(|span| micros(span).contains(time)));
        let outermost = report.ranges.iter().filter(|line| line.parent.is_none());
        prop_assert_eq!(outermost.map(|line| line.device_ns.unwrap()).sum::<u64>(), in_ranges.sum::<u64>() * US);
        prop_assert_eq!(report.ranges.iter().map(|line| line.count).sum::<u64>(), spans.len() as u64);
    }
}
