//! A CSV export that has only its header says why.

use std::io::sink;
use std::time::Duration;

use urtick_trace::export::{csv, empty};
use urtick_trace::read::{Entry, Filter, Run};
use urtick_trace::record::{Device, Record};

use crate::facts::{recorded, trace_with};
use crate::reference::job::Job;
use crate::support::{ignore_progress, kernel, open, place, stored};

/// Why the exports of slices, memory, ranges and sensors are empty.
fn causes(run: &Run) -> [Option<String>; 4] {
    let summaries = csv::write_full(run, &ignore_progress, sink()).unwrap();
    [
        empty::why_no_slices(&summaries),
        empty::why_no_memory(run, &summaries),
        empty::why_no_ranges(run, &summaries),
        empty::why_no_readings(run, &summaries),
    ]
}

#[track_caller]
fn assert_causes(run: &Run, expected: [Option<&str>; 4]) {
    for (cause, part) in causes(run).into_iter().zip(expected) {
        match (&cause, part) {
            (Some(cause), Some(part)) => assert!(cause.contains(part), "{cause}"),
            _ => assert_eq!(cause.as_deref(), part),
        }
    }
}

#[test]
fn an_export_with_rows_has_no_warning() {
    assert_causes(&Job::new().run, [None; 4]);
}

#[test]
fn each_subject_that_was_not_recorded_has_its_own_cause() {
    let idle = open(&[&trace_with(&[])]).unwrap();
    let causes = ["no device did any work", "allocated no", "marked no range", "had no such GPU"];
    assert_causes(&idle.run, causes.map(Some));

    let gpu = Device { platform: "NVIDIA CUDA 13.0".into(), ..Device::default() };
    let gpu = Entry::Record(Record::Device(Box::new(gpu)));
    let on_cuda = open(&[&trace_with(&[gpu, recorded(kernel(0), place(1, 1), 0..1)])]).unwrap();
    assert_causes(&on_cuda.run, [None, Some(causes[1]), Some(causes[2]), Some("libnvidia-ml")]);
}

#[test]
fn version_1_is_the_cause_even_with_a_filter() {
    let mut run = Run::open(&[stored("v1.urtrace")]).unwrap();
    let mut filter = Filter::default();
    filter.top = Some(1);
    run.select(&filter, &ignore_progress).unwrap();

    let cause = Some("version 1");
    assert_causes(&run, [None, cause, cause, cause]);
}

#[test]
fn a_filter_that_leaves_nothing_is_the_cause() {
    let mut job = Job::new();
    let mut by_name = Filter::default();
    by_name.kernels.push("saxpy".into());
    job.run.select(&by_name, &ignore_progress).unwrap();
    let cause = Some("--kernel saxpy leaves none");
    assert_causes(&job.run, [None, cause, None, cause]);

    let mut by_time = Filter::default();
    by_time.from = Some(Duration::from_secs(5));
    job.run.select(&by_time, &ignore_progress).unwrap();
    let cause = Some("--from 5.00 s leaves none");
    assert_causes(&job.run, [None, cause, cause, cause]);
}
