//! Choosing a timer with `urtick run`, and what `urtick doctor` says of it.

use std::process::Command;

use crate::URTICK;
use crate::common::{
    assert_contains, assert_lacks, ends_with, succeeds, succeeds_quietly, urtick,
    with_standin_cupti,
};

/// What the adapter says of a CUPTI that is not there.
const NO_CUPTI: &str = "URTICK_CUPTI names a file that cannot be loaded";

/// The `urtick` command on a machine with one NVIDIA GPU and no CUPTI.
fn without_cupti(arguments: &[&str]) -> Command {
    let mut command = urtick(1);
    command.args(arguments).env("URTICK_CUPTI", "/no/such/libcupti.so");
    command
}

#[test]
fn the_flag_overrides_the_variable_even_without_a_trace() {
    let mut run = without_cupti(&["run", "--timer", "Markers", "printenv", "URTICK_TIMER"]);
    assert_eq!(succeeds_quietly(run.env("URTICK_TIMER", "wrong")), "markers\n");

    let refused = ends_with(125, without_cupti(&["run", "true"]).env("URTICK_TIMER", "wrong"));
    assert_contains(&refused.stderr, r#"URTICK_TIMER is "wrong": use auto, markers or activity"#);
}

#[test]
fn activity_records_that_cannot_be_had_stop_the_run_before_it_starts() {
    let dir = tempfile::tempdir().unwrap();
    let mut by_flag = without_cupti(&["run", "--trace", "fine", "--timer", "activity", "echo"]);
    by_flag.env("URTICK_TRACE", "wrong, and overridden");
    let mut by_variable = without_cupti(&["run", "echo"]);
    by_variable.env("URTICK_TIMER", "activity");
    let mut ignoring_sigchld = without_cupti(&["run", "env", "--ignore-signal=CHLD", URTICK]);
    ignoring_sigchld.args(["run", "--timer", "activity", "echo"]);

    for mut run in [by_flag, by_variable, ignoring_sigchld] {
        let refused = ends_with(125, run.current_dir(&dir));
        assert_eq!(refused.stdout, "");
        assert_contains(&refused.stderr, "cuda: the activity timer cannot be used");
        assert_contains(&refused.stderr, NO_CUPTI);
        assert_eq!(refused.stderr.lines().count(), 1, "{refused:?}");
    }
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_launcher_on_a_machine_without_gpus_may_ask_for_activity_records() {
    let arguments = ["run", "--timer", "activity", "printenv", "URTICK_TIMER"];
    assert_eq!(succeeds_quietly(urtick(0).args(arguments)), "activity\n");
}

#[test]
fn trying_the_timer_ignores_a_wrong_range_that_a_flag_overrides() {
    let dir = tempfile::tempdir().unwrap();
    let mut run = urtick(1);
    run.args(["run", "--timer", "activity", "--capture-range", "step"]);
    run.args(["printenv", "URTICK_TRACE_RANGE"]).current_dir(&dir);
    run.envs(with_standin_cupti()).env("URTICK_TRACE_RANGE", "step#0");
    assert_eq!(succeeds(&mut run).stdout, "step\n");
}

#[test]
fn the_doctor_says_why_a_trace_will_get_markers() {
    let by_default = succeeds(&mut without_cupti(&["doctor"])).stdout;
    assert_contains(&by_default, "note     cuda: a fine trace gets markers, as the activity timer");
    assert_contains(&by_default, NO_CUPTI);

    let by_choice = succeeds(without_cupti(&["doctor"]).env("URTICK_TIMER", "markers")).stdout;
    assert_contains(&by_choice, "cuda: a fine trace gets markers, as URTICK_TIMER asks");
    assert_lacks(&by_choice, NO_CUPTI);
}

#[test]
fn the_doctor_blames_the_timer_and_not_the_driver() {
    let printed = ends_with(1, without_cupti(&["doctor"]).env("URTICK_TIMER", "activity")).stdout;
    assert_contains(&printed, "ok       CUDA 12.9: Stand-in GPU 0");
    assert_contains(&printed, "PROBLEM  cuda: URTICK_TIMER is activity, but");
    assert_eq!(printed.matches("PROBLEM").count(), 1, "{printed}");
}

#[test]
fn with_cupti_the_doctor_promises_activity_records_and_the_run_starts() {
    let printed = succeeds(urtick(2).arg("doctor").envs(with_standin_cupti())).stdout;
    for device in ["cuda:0", "cuda:1"] {
        let promise = format!("ok       {device}: a fine trace gets activity records (CUPTI 13.");
        assert_contains(&printed, &promise);
    }

    let mut run = urtick(1);
    run.args(["run", "--timer", "activity", "printenv", "URTICK_TIMER"]).envs(with_standin_cupti());
    assert_eq!(succeeds_quietly(&mut run), "activity\n");
}
