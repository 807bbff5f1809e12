//! What `urtick run` does around a program that it traces.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::URTICK;
use crate::common::{self, assert_contains, assert_lacks, dies_of, ends_with, succeeds, urtick};

/// A program that opens two back ends, and submits no command.
const LIST_DEVICES: [&str; 2] = [URTICK, "devices"];

/// `urtick run` in a folder, with its default of tracing.
fn traced_run(dir: impl AsRef<Path>, arguments: &[&str]) -> Command {
    let mut run = urtick(1);
    run.env_remove("URTICK_TRACE").current_dir(dir).arg("run").args(arguments);
    run
}

#[test]
fn a_program_that_makes_no_call_gets_a_hint_and_keeps_its_status() {
    let dir = tempfile::tempdir().unwrap();
    let show_blocked_signals = ["sh", "-c", "grep SigBlk /proc/self/status; exit 7"];
    let printed = ends_with(7, &mut traced_run(&dir, &show_blocked_signals));
    assert!(printed.stdout.ends_with("0000000000000000\n"), "{printed:?}");
    assert_contains(&printed.stderr, "made no call");
    assert_eq!(printed.stderr.lines().count(), 1, "{printed:?}");

    let killed = dies_of(libc::SIGSEGV, &mut traced_run(&dir, &["sh", "-c", "kill -SEGV $$"]));
    assert_contains(&killed.stderr, "signal 11 ended the program");
    let absent = ends_with(127, &mut traced_run(&dir, &["./absent"]));
    assert_eq!(absent.stderr.lines().count(), 1, "{absent:?}");
    assert!(!dir.path().join("urtick-trace-1").exists());
}

#[test]
fn a_run_never_mixes_with_an_earlier_one() {
    let dir = tempfile::tempdir().unwrap();
    for folder in ["urtick-trace-1", "urtick-trace-2"] {
        let summary = succeeds(&mut traced_run(&dir, &LIST_DEVICES)).stderr;
        assert_contains(&summary, "No command was traced");
        assert_contains(&summary, folder);
        // Both back ends have written to the process's one file.
        assert_eq!(fs::read_dir(dir.path().join(folder)).unwrap().count(), 1);
    }
    let refused = ends_with(125, &mut traced_run(&dir, &["-o", "urtick-trace-1", "echo", "ran"]));
    assert_eq!(refused.stdout, "");
    assert_contains(&refused.stderr, "holds the trace of an earlier run");
}

#[test]
fn only_the_ranks_of_one_job_step_share_a_folder() {
    let dir = tempfile::tempdir().unwrap();
    let slurm_task = |step: &str, rank: &str| {
        let mut run = traced_run(&dir, &["-o", "job"]);
        run.args(LIST_DEVICES).envs([
            ("SLURM_JOB_ID", "5"),
            ("SLURM_STEP_ID", step),
            ("SLURM_PROCID", rank),
            ("SLURM_STEP_NUM_TASKS", "2"),
        ]);
        run
    };
    assert_eq!(succeeds(&mut slurm_task("0", "1")).stderr, "");
    let summary = succeeds(&mut slurm_task("0", "0")).stderr;
    assert_contains(&summary, "This is rank 0");
    assert_lacks(&summary, "Warning");

    let same_rank_again = ends_with(125, &mut slurm_task("0", "1"));
    assert_contains(&same_rank_again.stderr, "earlier run");
    let another_step = ends_with(125, &mut slurm_task("1", "2"));
    assert_contains(&another_step.stderr, "earlier run");
    assert_eq!(common::report(&dir.path().join("job"))["processes"][1]["rank"], 1);
}

#[test]
fn bad_trace_settings_stop_the_run_before_it_starts() {
    let dir = tempfile::tempdir().unwrap();
    for (status, options, cause) in [
        (125, ["-o", "/proc/none"], "cannot write a trace into"),
        (2, ["--trace", "all"], "off, coarse, fine"),
        (2, ["--clock", "utc"], "monotonic, realtime, boottime, tsc"),
        (2, ["--timer", "cupti"], "auto, markers, activity"),
        (2, ["--delay", "soon"], "use a number of seconds"),
    ] {
        let printed = ends_with(status, traced_run(&dir, &options).args(["echo", "ran"]));
        assert_eq!(printed.stdout, "");
        assert_contains(&printed.stderr, cause);
    }
    let printed = ends_with(125, traced_run(&dir, &["true"]).env("URTICK_TRACE", "2"));
    assert_contains(&printed.stderr, r#"URTICK_TRACE is "2": use off, coarse, fine or summary"#);
}

#[test]
fn any_status_of_the_program_is_passed_on() {
    // 127 is also the status for a program that cannot be found, which leaves no trace to report.
    let dir = tempfile::tempdir().unwrap();
    let script = r#""$0" "$1"; exit 127"#;
    let mut run = traced_run(&dir, &["-o", "it's", "sh", "-c", script]);
    let printed = ends_with(127, run.args(LIST_DEVICES));
    assert_contains(&printed.stderr, r"urtick report 'it'\''s' --html");

    // A process that ignores SIGCHLD is by default told no status of its children.
    let ignoring_sigchld = ["env", "--ignore-signal=CHLD", URTICK, "run", "--trace", "fine"];
    let mut run = urtick(1);
    run.current_dir(&dir).arg("run").args(ignoring_sigchld).args(["sh", "-c", "exit 7"]);
    ends_with(7, &mut run);
}

#[test]
fn the_library_for_ranges_is_attached_only_while_tracing_and_is_not_preloaded_for_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let attached = |options: &[&str]| -> Vec<String> {
        let variables = succeeds(traced_run(&dir, options).arg("printenv")).stdout;
        let ours = variables.lines().filter(|line| line.ends_with("/liburtick_ranges.so"));
        let mut names: Vec<_> = ours.map(|line| line.split('=').next().unwrap().into()).collect();
        names.sort();
        names
    };
    let mut expected = vec!["INTEL_LIBITTNOTIFY64", "KOKKOS_TOOLS_LIBS", "NVTX_INJECTION64_PATH"];
    if Path::new("/dev/kfd").exists() {
        expected.insert(2, "LD_PRELOAD");
    }
    assert_eq!(attached(&[]), expected);
    assert_eq!(attached(&["--trace", "off"]), [""; 0]);
}

#[test]
fn the_library_for_ranges_is_preloaded_into_a_program_on_the_path_that_links_roctx() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("roctx.c"), "void roctxRangePop(void) {}\n").unwrap();
    let source = r#"
        #include <stdio.h>
        #include <stdlib.h>
        int main(void) { printf("%s", getenv("LD_PRELOAD")); }"#;
    fs::write(dir.path().join("app.c"), source).unwrap();
    let compile =
        |flags: &str| succeeds(Command::new("cc").args(flags.split(' ')).current_dir(&dir));
    compile("-shared roctx.c -o libroctx64.so");
    compile("app.c -o app -L. -Wl,--no-as-needed,-rpath,$ORIGIN -lroctx64");

    // This `PATH` has no `ldd`.
    let preloaded = succeeds(traced_run(&dir, &["app"]).env("PATH", dir.path())).stdout;

    assert_contains(&preloaded, "/liburtick_ranges.so");
}

#[test]
fn a_capture_that_cannot_work_is_refused_before_the_program_starts() {
    let dir = tempfile::tempdir().unwrap();
    let refusal = |status, options: &[&str], delay: &str| {
        let mut run = traced_run(&dir, options);
        let printed = ends_with(status, run.args(["echo", "ran"]).env("URTICK_TRACE_DELAY", delay));
        assert_eq!(printed.stdout, "");
        printed.stderr
    };
    assert_contains(&refusal(2, &["--capture-signal", "KILL"], ""), "use USR1 or USR2");
    let without_trace = refusal(125, &["--capture-signal", "USR1", "--trace", "off"], "");
    assert_contains(&without_trace, "tracing is off");
    assert_contains(&refusal(2, &["--capture-range", "step#0"], ""), "upwards from 1");
    assert_contains(&refusal(2, &["--capture-range", "a", "--no-ranges"], ""), "--no-ranges");
    assert_contains(&refusal(125, &["--capture-range", "a"], "1s"), "unset URTICK_TRACE_DELAY");
}

#[test]
fn the_signal_of_a_capture_does_not_kill_a_program_that_gets_it_too() {
    let dir = tempfile::tempdir().unwrap();
    let arguments = ["--capture-signal", " sigusr1", "bash", "-c", "kill -USR1 $$; echo alive"];
    assert_eq!(succeeds(&mut traced_run(&dir, &arguments)).stdout, "alive\n");
}
