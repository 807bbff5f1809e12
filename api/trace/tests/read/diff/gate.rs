//! What is noise, and what fails a gate.

use super::*;

const NONE: [&str; 0] = [];

#[test]
fn one_main_kernel_fails_although_the_sums_hardly_move() {
    let before = [1000, 1010, 995].map(solver);
    assert_eq!(failures(&diff(&before, &[1100, 1090, 1105].map(solver))), ["solve"]);
    assert_eq!(failures(&diff(&before, &[1050, 1049, 1051].map(solver))), NONE);
}

#[test]
fn a_change_within_the_spread_is_noise() {
    let diff = diff(&[900, 1000, 1100].map(solver), &[1000, 1100, 1200].map(solver));
    assert_eq!(changes(&diff.kernels)[0], ("solve", Status::Noise, 100));
    assert_eq!(diff.kernels[0].noise, 400 * US);
    assert_eq!(failures(&diff), NONE);
    assert_eq!(diff.gate.unwrap().within_noise, 1);
}

#[test]
fn one_disturbed_run_in_five_neither_hides_a_regression_nor_makes_one() {
    let steady = [1000, 1001, 1002, 1003, 1004].map(solver);
    let disturbed = [1000, 1001, 5000, 1003, 1004].map(solver);
    assert_eq!(failures(&diff(&steady, &disturbed)), NONE);
    assert_eq!(failures(&diff(&disturbed, &[1100, 1101, 1102, 1103, 1104].map(solver))), ["solve"]);
}

#[test]
fn a_tiny_kernel_fails_only_if_its_growth_matters() {
    let with_tiny = |micros| app(&[("forces", 32, 10_000), ("tiny", 8, micros)]);
    assert_eq!(failures(&diff(&[with_tiny(10)], &[with_tiny(30)])), NONE);
    assert_eq!(failures(&diff(&[with_tiny(10)], &[with_tiny(40)])), ["tiny"]);
}

#[test]
fn under_markers_a_microsecond_a_launch_and_the_time_held_up_are_noise() {
    let by = |timer, micros, held_up| {
        [App { timer, held_up, upload: 0, ..app(&[("short", 8, micros)]) }]
    };
    let status = |before: [App; 1], after: [App; 1]| diff(&before, &after).kernels[0].status;
    let (activity, markers) = (Timer::Activity, Timer::Markers);

    assert_eq!(status(by(activity, 5, 0), by(activity, 6, 0)), Status::More);
    assert_eq!(status(by(markers, 5, 0), by(markers, 6, 0)), Status::Noise);
    assert_eq!(status(by(markers, 100, 100), by(markers, 100, 900)), Status::Noise);
    assert_eq!(status(by(markers, 100, 100), by(markers, 110, 900)), Status::More);
}

#[test]
fn the_working_time_is_judged_and_the_drivers_start_up_is_not() {
    let slow_start = App { start_up: 900_000, ..solver(1000) };
    assert_eq!(failures(&diff(&[solver(1000)], &[slow_start])), NONE);

    let runs = |millis: &[u64]| -> Vec<App> {
        millis.iter().map(|millis| App { working: 1000 * millis, ..solver(1000) }).collect()
    };
    let fails = |before, after| failures(&diff(&runs(before), &runs(after))) == ["working time"];
    assert!(!fails(&[100], &[190]));
    assert!(fails(&[100], &[210]));
    // Three runs that agree closely show a change that three with a wider spread do not.
    assert!(fails(&[100, 100, 101], &[110, 110, 111]));
    assert!(!fails(&[99, 100, 101], &[109, 110, 111]));
}

#[test]
fn a_note_asks_for_more_runs_if_only_the_assumed_noise_hides_a_change() {
    let runs = |millis: [u64; 3]| millis.map(|it| App { working: 1000 * it, ..solver(1000) });
    let notes = |after| diff(&runs([99, 100, 101]), &runs(after)).notes;

    let hidden = notes([109, 110, 111]);
    assert!(hidden[0].starts_with("The wall time and the working time changed"), "{hidden:?}");
    // One change lies within the spreads, and the other is no noise.
    assert_eq!(notes([102, 103, 104]), NONE);
    assert_eq!(notes([129, 130, 131]), NONE);
}

#[test]
fn a_slower_machine_does_not_fail_the_gate_and_a_slower_kernel_on_it_does() {
    let mut elsewhere = App { working: 130_000, ..solver(1100) };
    elsewhere.process.boot = "another".into();
    let diff = diff(&vec![solver(1000); 5], &vec![elsewhere; 5]);
    assert_eq!(failures(&diff), ["solve"]);
    assert!(diff.notes[0].contains("different machines"), "{:?}", diff.notes);
}

#[test]
fn new_kernels_are_judged_by_the_sums() {
    let before = [app(&[("a", 1, 1000), ("b", 1, 1000)])];
    assert_eq!(failures(&diff(&before, &[app(&[("a", 1, 1000), ("renamed", 1, 1000)])])), NONE);
    let added = app(&[("a", 1, 1000), ("b", 1, 1000), ("c", 1, 500)]);
    assert_eq!(failures(&diff(&before, &[added])), ["all device work", "all kernels"]);
}

#[test]
fn only_the_chosen_subjects_are_judged() {
    let after = App { bytes: 1100, step: 500, upload: 200, ..solver(1100) };
    let dir = write_sides(&[solver(1000)], &[after]);
    let mut options = gate();
    let usual = ["solve", "Memcpy HtoD (Pinned -> Device)", "device 0"];
    assert_eq!(failures(&diff_in(&dir, &options).unwrap()), usual);

    options.subjects = vec![Subject::Ranges, Subject::WorkingTime];
    assert_eq!(failures(&diff_in(&dir, &options).unwrap()), ["step"]);

    options.filter.kernels = vec!["solve".into()];
    assert_eq!(outcome(&diff_in(&dir, &options).unwrap()), Outcome::Undecided);
}

#[test]
fn work_that_moves_to_one_rank_fails() {
    let dir = tempfile::tempdir().unwrap();
    for (side, times) in [("before", [1000, 1000]), ("after", [500, 1500])] {
        for (rank, micros) in (0..).zip(times) {
            let mut app = app(&[("solve", 1, micros)]);
            app.process.rank = Some(rank);
            app.write(&dir.path().join(side), side);
        }
    }
    let diff = diff_in(&dir, &gate()).unwrap();
    assert_eq!((diff.after.runs.len(), &diff.after.processes[..]), (1, &[2][..]));
    assert_eq!(diff.totals[0].median_before(), 301_000 * US);
    assert_eq!(failures(&diff), ["kernels of the busiest device"]);
}

#[test]
fn a_run_that_lost_activity_records_does_not_pass_for_a_fast_one() {
    let lossy = diff(&[solver(1000)], &[App { lost_records: 3, ..solver(500) }]);
    assert_eq!(outcome(&lossy), Outcome::Undecided);
    assert_warns(&lossy, "3 lost");
}

#[test]
fn a_run_that_was_cut_or_cannot_be_read_leaves_the_gate_undecided() {
    let cut = diff(&[solver(1000)], &[App { has_end: false, ..solver(500) }]);
    assert_eq!(outcome(&cut), Outcome::Undecided);
    assert_warns(&cut, "In the runs after: The trace of process 0 was cut");

    let dir = write_sides(&[solver(1000)], &[solver(1000)]);
    fs::write(dir.path().join("after/0/other.urtrace"), "").unwrap();
    let unread = diff_in(&dir, &gate()).unwrap();
    assert_eq!(outcome(&unread), Outcome::Undecided);
    assert_warns(&unread, "other.urtrace\" is empty");
}
