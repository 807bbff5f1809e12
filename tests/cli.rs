//! The command, as a user runs it.

mod common;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use common::{ends_with, urtick};

#[test]
fn devices_lists_each_back_end_or_says_why_not() {
    let (out, _) = ends_with(0, urtick(2).arg("devices"));
    assert!(out.contains("cuda: CUDA 12.9\n  0: Stand-in GPU 0 (9.0)"), "{out}");
    assert!(out.contains("\n  1: Stand-in GPU 1") && out.contains("\nhost: urtick"), "{out}");

    let (out, _) = ends_with(0, urtick(0).arg("devices"));
    assert!(
        out.contains("cuda: none (no usable NVIDIA GPU: cuInit failed with CUDA_ERROR_NO_DEVICE")
    );
    assert!(out.contains("\nhost: urtick"), "{out}");
}

#[test]
fn a_driver_that_cannot_be_loaded_leaves_the_other_back_ends() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("libcuda.so.1"), "not a library").unwrap();
    let (out, _) = ends_with(0, urtick(2).arg("devices").env("LD_LIBRARY_PATH", dir.path()));
    assert!(
        out.contains("cuda: none (no NVIDIA driver: ") && out.contains("\nhost: urtick"),
        "{out}"
    );
}

#[test]
fn the_demo_takes_the_best_device() {
    for (devices, backend) in [(1, "(cuda)"), (0, "(host)")] {
        let (out, err) = ends_with(0, urtick(devices).arg("demo"));
        assert!(
            out.contains(backend) && out.contains("results are right") && err.is_empty(),
            "{out}"
        );
        assert_eq!(out.lines().filter(|line| line.ends_with(['█', '|'])).count(), 7, "{out}");
    }
}

#[test]
fn the_demo_names_what_stops_it() {
    let (_, err) = ends_with(1, urtick(0).args(["demo", "--backend", "cuda"]));
    assert!(err.contains("cannot use the cuda back end: no usable NVIDIA GPU"), "{err}");
    let (_, err) = ends_with(1, urtick(1).arg("demo").env("URTICK_QUEUED", "\x1b[2J"));
    assert!(err.contains(r#"URTICK_QUEUED is "\u{1b}[2J": use host or stream"#), "{err}");
    ends_with(2, urtick(1).args(["demo", "--backend", "metal"]));
}

#[test]
fn run_passes_on_arguments_streams_and_status() {
    let script = r#"read line; echo "$line|$1|$2"; echo problem >&2; exit 7"#;
    let mut input = tempfile::NamedTempFile::new().unwrap();
    writeln!(input, "typed").unwrap();
    let mut run = urtick(1);
    run.args(["run", "--", "sh", "-c", script, "sh", "--backend", "two words"]);
    let printed = ends_with(7, run.stdin(input.reopen().unwrap()));
    assert_eq!(printed, ("typed|--backend|two words\n".into(), "problem\n".into()));
}

#[test]
fn run_passes_on_signals() {
    let mut run = urtick(1);
    run.args(["run", "sh", "-c", "echo ready; exec sleep 60"]).stdout(Stdio::piped());
    let mut child = run.spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    ends_with(0, Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id())]));
    assert_eq!(child.wait().unwrap().signal(), Some(15));
}

#[test]
fn run_says_when_there_is_no_such_program() {
    let (_, err) = ends_with(127, urtick(1).args(["run", "--", "./no-such-program"]));
    assert!(err.contains(r#"cannot run "./no-such-program": No such file"#), "{err}");
}

#[test]
fn run_puts_our_adapters_before_the_users_own() {
    let shown = |arguments: &[&str], name: &str, value: &str| {
        let mut run = urtick(1);
        run.arg("run").args(arguments).args(["--", "printenv", name]).env(name, value);
        ends_with(0, &mut run).0.trim_end().to_owned()
    };
    let paths = shown(&[], "UR_ADAPTERS_SEARCH_PATH", "/opt/theirs");
    let (ours, theirs) = paths.split_once(',').unwrap();
    assert_eq!(theirs, "/opt/theirs");
    let carried = fs::read(common::adapter(common::CUDA)).unwrap();
    assert!(fs::read(format!("{ours}/{}", common::CUDA)).unwrap() == carried);

    let forced = shown(&[], "UR_ADAPTERS_FORCE_LOAD", "/opt/theirs.so");
    assert!(forced.starts_with(&format!("{ours}/{},", common::CUDA)), "{forced}");
    assert!(forced.ends_with(",/opt/theirs.so") && !forced.contains(common::HOST), "{forced}");

    for (backend, theirs, expected) in [
        ("cuda", "", "cuda:*"),
        ("cuda", "cuda:1;opencl:*", "cuda:1"),
        ("cuda", "*:1", "cuda:1"),
        ("cuda", "!cuda:0", "cuda:*;!cuda:0"),
        ("host", "cuda:1", "native_cpu:*"),
    ] {
        assert_eq!(shown(&["--backend", backend], "ONEAPI_DEVICE_SELECTOR", theirs), expected);
    }
}

#[test]
fn run_leaves_all_after_the_program_to_the_program() {
    let (out, _) =
        ends_with(0, urtick(1).args(["run", "printf", "%s %s %s", "--help", "--backend", "host"]));
    assert_eq!(out, "--help --backend host");
}

#[test]
fn install_writes_the_libraries_and_replaces_damaged_ones() {
    let parent = tempfile::tempdir().unwrap();
    let dir = parent.path().join("it's new");
    let (out, _) = ends_with(0, urtick(1).arg("install").arg(&dir));
    fs::write(dir.join(common::HOST), "damaged").unwrap();
    ends_with(0, urtick(1).arg("install").arg(&dir));
    for file in [common::CUDA, common::HIP, common::HOST] {
        assert!(fs::read(dir.join(file)).unwrap() == fs::read(common::adapter(file)).unwrap());
    }

    let export = out.lines().find(|line| line.contains("export ")).unwrap();
    let script = format!("{export}; printenv UR_ADAPTERS_SEARCH_PATH");
    assert_eq!(
        ends_with(0, Command::new("sh").args(["-c", &script])).0.trim_end(),
        dir.to_str().unwrap()
    );
}

#[test]
fn install_refuses_a_place_that_cannot_work() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (_, err) = ends_with(1, urtick(1).arg("install").arg(file.path()));
    assert!(err.contains("cannot create"), "{err}");
    let (_, err) = ends_with(1, urtick(1).arg("install").arg(common::scratch().join("a,b")));
    assert!(err.contains("without commas"), "{err}");
}
