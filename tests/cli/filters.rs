//! The flags by which `urtick report` and `urtick export` look at a part of a run.

use std::process::Command;

use serde_json::Value;

use crate::common::{
    STORED_V2_TRACE, assert_contains, assert_lacks, ends_with, succeeds_quietly, urtick,
};

fn report(flags: &[&str]) -> Command {
    let mut report = urtick(0);
    report.args(["report", STORED_V2_TRACE]).args(flags);
    report
}

#[test]
fn times_are_taken_as_people_type_them() {
    for [from, to] in [["100us", "0.5ms"], ["0.0001", " 500 US "], ["0.1 ms", "0.0005s"]] {
        let json = succeeds_quietly(&mut report(&["--json", "--from", from, "--to", to]));
        let report: Value = serde_json::from_str(&json).unwrap();
        assert_eq!(report["filter"], "--from 100 us --to 500 us");
        assert_eq!(report["processes"][0]["wall_ns"], 400_000);
    }
}

#[test]
fn the_text_and_an_export_have_only_the_chosen_kernel() {
    let text = succeeds_quietly(&mut report(&["--kernel", "GEMM", "--to", "2min"]));
    assert_contains(&text, "--to 120 s --kernel GEMM");
    assert_lacks(&text, "Transfer");

    let export = ["export", STORED_V2_TRACE, "--kernel", "GEMM", "--format", "csv", "-o", "-"];
    let csv = crate::common::succeeds(urtick(0).args(export)).stdout;
    let names = csv.lines().skip(1).map(|row| row.split(',').nth(9).unwrap());
    assert_eq!(Vec::from_iter(names), ["gemm"; 3]);
}

#[test]
fn a_bad_filter_is_refused_with_its_cause() {
    for (status, flags, cause) in [
        (2, &["--from", "1,5s"][..], "use a number of seconds"),
        (2, &["--from", "-1s"], "use a number of seconds"),
        (2, &["--top", "0"], "from 1 up"),
        (2, &["--range", "step#0"], "count upwards from 1"),
        (1, &["--from", "2s", "--to", "1s"], "has to be later"),
        (1, &["--range", "step"], r#"no range "step": it has none at all"#),
        (1, &["--kernel", "\u{1b}[2J"], r#"no kernel "\u{1b}[2J": it has "#),
    ] {
        let printed = ends_with(status, &mut report(flags));
        assert_contains(&printed.stderr, cause);
        assert_eq!(printed.stdout, "");
    }
}

#[test]
fn a_time_without_work_does_not_pass_for_a_program_without_any() {
    let text = succeeds_quietly(&mut report(&["--from", "1h"]));
    assert_contains(&text, "leaves no work");
    assert_lacks(&text, "No command was traced");
}
