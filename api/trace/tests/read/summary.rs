//! The summary level, from the recorder to the report.

use std::fs;
use std::path::Path;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use urtick_trace::export::csv;
use urtick_trace::fact::{Accuracy, Fact, Milestone, PagingKind};
use urtick_trace::range::{Instance, Name, RangeFact, State};
use urtick_trace::read::{Entry, Filter, Run};
use urtick_trace::record::{Kernel, Memory, Process, Record, Sync, WaitKind, Work};
use urtick_trace::report::FullReport;
use urtick_trace::{Level, Recorder};

use crate::facts::{
    US, bill, blocked, by_markers, by_record, foreign, full_report, interval, paging, submitted,
};
use crate::support::{NAMED_KERNELS, THREAD, ignore_progress, kernel, place};

/// Adds a source with a device and `entries` to the summary in `dir`. Its clock ends at `end_us`.
pub fn summarize(dir: &Path, entries: impl IntoIterator<Item = Entry>, end_us: u64) {
    let process = Process { level: Level::Fine, ..Process::default() };
    let recorder = Recorder::create(dir, &process).unwrap();
    let end = Sync { time: end_us * US, clock: end_us * US, ..Sync::default() };
    thread::scope(|scope| {
        scope.spawn(|| recorder.summarize(process, Sync::default(), || end));
        recorder.push(&Record::Device(Box::default()));
        for number in 0..NAMED_KERNELS {
            recorder.push(&Record::Name(number + 1, number.to_string()));
        }
        for (index, entry) in entries.into_iter().enumerate() {
            match entry {
                Entry::Record(record) => recorder.push(&record),
                Entry::Fact(fact) => recorder.push_fact(&fact),
                _ => unreachable!(),
            }
            // The recorder would drop what comes faster than its thread takes it.
            if index % 20_000 == 19_999 {
                recorder.flush(Duration::from_secs(60));
            }
        }
        recorder.push(&Record::End(0));
        recorder.flush(Duration::from_secs(60));
        recorder.stop();
    });
}

fn report_in(dir: &Path) -> FullReport {
    FullReport::of(&Run::open(&[dir]).unwrap(), &ignore_progress).unwrap()
}

/// The size of the only file in a folder.
fn size_in(dir: &Path) -> u64 {
    let files: Vec<_> = fs::read_dir(dir).unwrap().map(Result::unwrap).collect();
    assert_eq!(files.len(), 1, "{files:?}");
    files[0].metadata().unwrap().len()
}

/// Steps of 1000 µs with work of every origin. The kernels' names are numbered from `first_name`.
fn steps(count: u64, first_name: u32) -> impl Iterator<Item = Entry> {
    let kernel = move |index| kernel(first_name + index);
    let first_use = Entry::Fact(Fact::Milestone(Milestone::FirstUse, 0));
    let steps = (0..count).flat_map(move |step| {
        let at = |start, end| 1000 * step + start..1000 * step + end;
        let on = |queue, index| place(queue, 4 * step + index);
        let upload = Work::Copy(1000 + step % 100, Memory::Pageable, Memory::Device);
        let mut graph = submitted(Work::Graph(1), on(1, 2), at(30, 35), at(600, 700));
        graph.nodes.push((kernel(2), interval(at(610, 690))));
        [
            by_record(submitted(kernel(0), on(1, 1), at(0, 10), at(100, 200 + step % 100))),
            by_markers(
                submitted(kernel(1), on(2, 0), at(10, 20), at(150, 400)),
                Accuracy::Contended,
            ),
            by_record(graph),
            foreign(kernel(3), None, at(700, 800)),
            by_markers(submitted(upload, on(1, 3), at(40, 45), at(800, 900)), Accuracy::Exact),
            paging(PagingKind::ToDevice, at(100, 150), 40, 4096),
            blocked(WaitKind::Queue, at(42, 1000), &[on(1, 3)]),
        ]
    });
    [first_use].into_iter().chain(steps)
}

#[test]
fn a_summary_has_the_figures_of_a_fine_trace() {
    let dir = tempfile::tempdir().unwrap();
    summarize(dir.path(), steps(300, 1), 300_000);
    let summary = report_in(dir.path());
    let fine = full_report(&Vec::from_iter(steps(300, 0)));

    assert_eq!(json!(summary.level), "summary");
    assert!(summary.warnings.is_empty(), "{:?}", summary.warnings);
    assert_eq!(summary.lines().count(), fine.lines().count());
    for (summed, exact) in summary.lines().zip(fine.lines()) {
        assert!(summed.median_ns.abs_diff(exact.median_ns) <= exact.median_ns / 32);
        assert!(summed.p95_ns.abs_diff(exact.p95_ns) <= exact.p95_ns / 32);
        let mut summed = summed.clone();
        summed.basic.median_ns = exact.median_ns;
        summed.basic.p95_ns = exact.p95_ns;
        // Billing page faults needs the times of single commands.
        summed.paging = exact.paging;
        assert_eq!(json!(summed), json!(exact));
    }
    assert_eq!(bill(&summary), [("(not known in a summary)", fine.waits.total_ns / US)]);
    assert!(summary.waits.longest_named().is_none() && fine.waits.longest_named().is_some());
    assert_eq!(json!(summary.paging), json!(fine.paging));

    let [summed, exact] = [summary, fine].map(|report| json!(report.processes[0]));
    for key in ["wall_ns", "wall", "blocked_ns"] {
        assert_eq!(summed[key], exact[key], "{key}");
    }
    for key in ["first_ns", "last_ns", "busy_ns", "min_busy_ns", "max_busy_ns", "kernel_ns", "use"]
    {
        assert_eq!(summed["devices"][0][key], exact["devices"][0][key], "{key}");
    }
}

#[test]
fn a_run_of_a_hundred_times_the_length_adds_only_digits() {
    let [short, long] = [100, 10_000].map(|count| {
        let dir = tempfile::tempdir().unwrap();
        summarize(dir.path(), steps(count, 1), 1000 * count);
        assert_eq!(report_in(dir.path()).kernels[0].count, count);
        size_in(dir.path())
    });
    assert!(long < short + short / 8, "{short} bytes became {long}");
}

#[test]
fn endless_names_and_shapes_are_counted_in_bounded_room() {
    let [fewer, more] = [20_000, 30_000].map(|count: u32| {
        let dir = tempfile::tempdir().unwrap();
        let launches = (10..10 + count).flat_map(|name| {
            let work = Work::Kernel(Kernel { name, local_memory: name, ..Kernel::default() });
            let launch = submitted(work, place(1, name.into()), 0..0, 1..2);
            [Entry::Record(Record::Name(name, format!("k{name}"))), by_record(launch)]
        });
        summarize(dir.path(), launches, 2);
        let counted: u64 = report_in(dir.path()).kernels.iter().map(|line| line.count).sum();
        assert_eq!(counted, u64::from(count));
        size_in(dir.path())
    });
    assert!(more < fewer + 16, "{fewer} bytes became {more}");
}

#[test]
fn the_sources_of_a_process_share_one_file() {
    let dir = tempfile::tempdir().unwrap();
    let instance =
        |number, span| Instance { name: 0, number, span: interval(span), state: State::Ended };
    let ranges = [
        RangeFact::Name(0, Name { text: "step".into(), ..Name::default() }),
        RangeFact::Instances(
            THREAD,
            vec![instance(1, 0..5), instance(2, 5..25), instance(3, 25..30)],
        ),
    ];
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| summarize(dir.path(), steps(10, 1), 10_000));
        }
        summarize(dir.path(), ranges.map(|fact| Entry::Fact(Fact::Range(fact))), 10_000);
    });

    size_in(dir.path());
    let report = report_in(dir.path());
    assert_eq!((report.kernels[0].count, report.devices().count()), (40, 4));
    let step = &report.ranges[0];
    assert_eq!((step.count, step.host_ns, step.slowest.number), (3, 30 * US, 2));
    for unknown in ["/unended_count", "/commands", "/device_ns", "/slowest/device_ns"] {
        assert_eq!(json!(step).pointer(unknown), Some(&Value::Null), "{unknown}");
    }
}

#[test]
fn a_summary_can_be_narrowed_by_name_but_has_no_times() {
    let dir = tempfile::tempdir().unwrap();
    summarize(dir.path(), steps(10, 1), 10_000);
    let mut run = Run::open(&[dir.path()]).unwrap();

    let mut filter = Filter::default();
    filter.top = Some(1);
    run.select(&filter, &ignore_progress).unwrap();
    let kernels = FullReport::of(&run, &ignore_progress).unwrap().kernels;
    assert_eq!(Vec::from_iter(kernels.iter().map(|line| &line.name)), ["1"]);

    filter.from = Some(Duration::ZERO);
    assert!(run.select(&filter, &ignore_progress).unwrap_err().0.contains("is a summary"));
    let export = csv::write_full(&run, &ignore_progress, Vec::new());
    assert!(export.unwrap_err().0.contains("is a summary"));
}
