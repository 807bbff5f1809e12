//! `docs/reference.md` has every key, column and argument that is written, and no others.
//!
//! The outputs are those of a made-up [`job`]. A key that is written only in some cases is found only
//! if that job has such a case.

mod events;
pub mod job;
mod keys;
mod page;

use serde_json::{Value, json};
use urtick_trace::diff::{Diff, Options, Runs, Threshold};
use urtick_trace::export::memory;
use urtick_trace::read::Run;
use urtick_trace::report::FullReport;

use crate::support::{Exports, ignore_progress, stored};
use job::Job;
use keys::Checker;
use page::Page;

/// Checks the report and each export of a run.
fn check_outputs(checker: &mut Checker<'_>, run: &Run) {
    let report = FullReport::of(run, &ignore_progress).unwrap();
    checker.check_json("the-report", &json!(report));

    let exports = Exports::of(run);
    checker.check_json("kineto-file", &serde_json::from_str(&exports.kineto).unwrap());
    checker.check_csv("csv-of-slices", &exports.csv);
    checker.check_csv("csv-of-ranges", &exports.ranges);
    checker.check_csv("csv-of-sensors", &exports.sensors);

    let mut memory = Vec::new();
    memory::write(run, &ignore_progress, &mut memory).unwrap();
    checker.check_csv("csv-of-memory", str::from_utf8(&memory).unwrap());
}

fn comparison_with_itself(job: &Job) -> Value {
    let runs = Runs::open(&[job.folder.path()]).unwrap();
    let mut options = Options::default();
    options.fail_above = Some(Threshold::parse("5%").unwrap());
    json!(Diff::of(&runs, &runs, &options, &ignore_progress).unwrap())
}

#[test]
fn the_reference_has_exactly_the_keys_and_columns_that_are_written() {
    let page = Page::read();
    let mut checker = Checker::new(&page);
    let job = Job::new();

    check_outputs(&mut checker, &job.run);
    checker.check_json("the-comparison", &comparison_with_itself(&job));
    for name in ["v1.urtrace", "v2.urtrace"] {
        check_outputs(&mut checker, &Run::open(&[stored(name)]).unwrap());
    }

    let mismatches = checker.finish();
    assert!(mismatches.is_empty(), "docs/reference.md is out of date: {mismatches:#?}");
}
