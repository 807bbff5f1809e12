//! How `urtick run` starts a program, and stands in for it.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::common::{
    self, assert_contains, assert_lacks, assert_starts_with, ends_with, succeeds, urtick,
};

#[test]
fn run_passes_on_arguments_streams_and_status() {
    let script = r#"read line; echo "$line|$1|$2"; echo problem >&2; exit 7"#;
    let mut input = tempfile::NamedTempFile::new().unwrap();
    writeln!(input, "typed").unwrap();
    let mut run = urtick(1);
    run.args(["run", "--", "sh", "-c", script, "sh", "--backend", "two words"]);
    let printed = ends_with(7, run.stdin(input.reopen().unwrap()));
    assert_eq!(printed.stdout, "typed|--backend|two words\n");
    assert_eq!(printed.stderr, "problem\n");
}

#[test]
fn run_passes_on_signals() {
    for (level, signal) in [
        ("off", Signal::SIGTERM),
        ("fine", Signal::SIGTERM),
        ("fine", Signal::SIGUSR1),
        ("fine", Signal::SIGKILL),
    ] {
        let dir = tempfile::tempdir().unwrap();
        let mut run = urtick(1);
        run.args(["run", "--trace", level, "sh", "-c", "echo ready; exec sleep 600"]);
        run.current_dir(&dir).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = run.spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert_eq!(lines.next().unwrap().unwrap(), "ready");

        kill(Pid::from_raw(child.id() as i32), signal).unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(signal as i32));
        // The pipe ends only when the program has ended too.
        assert_eq!(lines.count(), 0);
    }
}

#[test]
fn run_says_when_there_is_no_such_program() {
    let printed = ends_with(127, urtick(1).args(["run", "--", "./no-such-program"]));
    assert_contains(&printed.stderr, r#"cannot run "./no-such-program": No such file"#);
}

/// The value that a program gets for a variable which the user has set to `users_value`.
fn value_seen_by_program(options: &[&str], variable: &str, users_value: &str) -> String {
    let mut run = urtick(1);
    run.arg("run").args(options).args(["--", "printenv", variable]).env(variable, users_value);
    succeeds(&mut run).stdout.trim_end().to_owned()
}

#[test]
fn run_puts_our_adapters_before_the_users_own() {
    let search_path = value_seen_by_program(&[], "UR_ADAPTERS_SEARCH_PATH", "/opt/theirs");
    let (our_dir, their_dir) = search_path.split_once(',').unwrap();
    assert_eq!(their_dir, "/opt/theirs");
    let our_cuda = format!("{our_dir}/{}", common::CUDA);
    assert!(fs::read(&our_cuda).unwrap() == fs::read(common::adapter(common::CUDA)).unwrap());

    let forced = value_seen_by_program(&[], "UR_ADAPTERS_FORCE_LOAD", "/opt/theirs.so");
    assert_starts_with(&forced, &format!("{our_cuda},"));
    assert!(forced.ends_with(",/opt/theirs.so"), "{forced}");
    assert_lacks(&forced, common::HOST);
}

#[test]
fn run_replaces_a_forced_adapter_of_the_same_name() {
    let users = "/old/libur_adapter_cuda.so.0,/opt/libur_adapter_opencl.so.0,\
                 /old/libur_adapter_cuda.so.0.12.0,/old/libur_adapter_cuda.so";

    let forced = value_seen_by_program(&["--backend", "cuda"], "UR_ADAPTERS_FORCE_LOAD", users);

    let (ours, kept) = forced.split_once(',').unwrap();
    assert!(fs::read(ours).unwrap() == fs::read(common::adapter(common::CUDA)).unwrap());
    assert_eq!(kept, "/opt/libur_adapter_opencl.so.0");
}

#[test]
fn run_narrows_the_users_selector_to_the_back_end() {
    for (backend, users_selector, expected) in [
        ("cuda", "", "cuda:*"),
        ("cuda", "cuda:1;opencl:*", "cuda:1"),
        ("cuda", "*:1", "cuda:1"),
        ("cuda", "!cuda:0", "cuda:*;!cuda:0"),
        ("host", "cuda:1", "native_cpu:*"),
    ] {
        let options = ["--backend", backend];
        let selector = value_seen_by_program(&options, "ONEAPI_DEVICE_SELECTOR", users_selector);
        assert_eq!(selector, expected);
    }
}

#[test]
fn run_checks_every_setting_before_the_program_starts() {
    let dir = tempfile::tempdir().unwrap();
    for variable in [
        "URTICK_QUEUED",
        "URTICK_DURATIONS",
        "URTICK_TIMER",
        "URTICK_ONEAPI",
        "URTICK_TRACE_CLOCK",
        "URTICK_TRACE_DELAY",
        "URTICK_TRACE_DURATION",
        "UR_LOG_CUDA",
        "UR_LOG_HIP",
        "UR_CUDA_MAX_LOCAL_MEM_SIZE",
        "SYCL_PI_HIP_MAX_LOCAL_MEM_SIZE",
    ] {
        for level in ["off", "fine"] {
            let mut run = urtick(1);
            run.args(["run", "--trace", level, "echo", "started"]).env(variable, "wrong");
            let printed = ends_with(125, run.current_dir(&dir));
            assert_contains(&printed.stderr, &format!("{variable} is \"wrong\": use "));
            assert_eq!(printed.stdout, "");
        }
    }
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 0, "a trace's folder was left");
}

#[test]
fn a_flag_replaces_a_wrong_variable_also_without_a_trace() {
    assert_eq!(value_seen_by_program(&["--clock", "tsc"], "URTICK_TRACE_CLOCK", "wrong"), "tsc");
}

#[test]
fn run_leaves_all_after_the_program_to_the_program() {
    let arguments = ["run", "printf", "%s %s %s", "--help", "--backend", "host"];
    assert_eq!(succeeds(urtick(1).args(arguments)).stdout, "--help --backend host");
}
