//! The command, as a user runs it.

mod common;

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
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
    for (level, signal) in [("off", 15), ("fine", 15), ("fine", 10), ("fine", 9)] {
        let dir = tempfile::tempdir().unwrap();
        let mut run = urtick(1);
        run.current_dir(&dir)
            .args(["run", "--trace", level, "sh", "-c", "echo ready; exec sleep 600"])
            .stdout(Stdio::piped());
        let mut child = run.stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        lines.next().unwrap().unwrap();
        ends_with(0, Command::new("sh").args(["-c", &format!("kill -{signal} {}", child.id())]));
        // The pipe ends only when the program has.
        assert_eq!((child.wait().unwrap().signal(), lines.count()), (Some(signal), 0));
    }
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

/// `urtick run` as it is by default, in a folder.
fn tracing(dir: impl AsRef<Path>, arguments: &[&str]) -> Command {
    let mut run = urtick(1);
    run.env_remove("URTICK_TRACE").current_dir(dir).arg("run").args(arguments);
    run
}

const DEVICES: [&str; 2] = [env!("CARGO_BIN_EXE_urtick"), "devices"];

#[test]
fn a_program_that_makes_no_call_gets_a_hint_and_keeps_its_status() {
    let dir = tempfile::tempdir().unwrap();
    let (out, err) =
        ends_with(7, &mut tracing(&dir, &["sh", "-c", "grep SigBlk /proc/self/status; exit 7"]));
    assert!(
        out.ends_with("0000000000000000\n")
            && err.contains("made no call")
            && err.lines().count() == 1,
        "{out}{err}"
    );
    assert_eq!(
        tracing(&dir, &["sh", "-c", "kill -SEGV $$"]).output().unwrap().status.signal(),
        Some(11)
    );
    assert_eq!(ends_with(127, &mut tracing(&dir, &["./absent"])).1.lines().count(), 1);
    assert!(!dir.path().join("urtick-trace-1").exists());
}

#[test]
fn a_run_never_mixes_with_an_earlier_one() {
    let dir = tempfile::tempdir().unwrap();
    for folder in ["urtick-trace-1", "urtick-trace-2"] {
        let (_, err) = ends_with(0, &mut tracing(&dir, &DEVICES));
        assert!(err.contains("No command was traced") && err.contains(folder), "{err}");
        // Two back ends have written to it.
        assert_eq!(fs::read_dir(dir.path().join(folder)).unwrap().count(), 1);
    }
    let (out, err) = ends_with(125, &mut tracing(&dir, &["-o", "urtick-trace-1", "echo", "ran"]));
    assert!(out.is_empty() && err.contains("holds the trace of an earlier run"), "{err}");

    let rank = |status, step: &str, rank: &str| {
        let job = [
            ("SLURM_JOB_ID", "5"),
            ("SLURM_STEP_ID", step),
            ("SLURM_PROCID", rank),
            ("SLURM_STEP_NUM_TASKS", "2"),
        ];
        ends_with(status, tracing(&dir, &["-o", "job"]).args(DEVICES).envs(job)).1
    };
    let [second, first] = ["1", "0"].map(|it| rank(0, "0", it));
    assert!(
        second.is_empty() && first.contains("This is rank 0") && !first.contains("Warning"),
        "{first}"
    );
    assert!(
        rank(125, "0", "1").contains("earlier run") && rank(125, "1", "2").contains("earlier run")
    );
    assert_eq!(common::report(&dir.path().join("job"))["processes"][1]["rank"], 1);
}

#[test]
fn bad_trace_settings_stop_the_run_before_it_starts() {
    let dir = tempfile::tempdir().unwrap();
    for (status, options, cause) in [
        (125, ["-o", "/proc/none"], "cannot write a trace into"),
        (2, ["--trace", "all"], "off, coarse, fine"),
        (2, ["--clock", "utc"], "monotonic, realtime, boottime, tsc"),
        (2, ["--delay", "soon"], "use a number of seconds"),
    ] {
        let (out, err) = ends_with(status, tracing(&dir, &options).args(["echo", "ran"]));
        assert!(out.is_empty() && err.contains(cause), "{err}");
    }
    let (_, err) = ends_with(125, tracing(&dir, &["true"]).env("URTICK_TRACE", "2"));
    assert!(err.contains(r#"URTICK_TRACE is "2": use off, coarse or fine"#), "{err}");
}

const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/api/trace/tests/v1.urtrace");

#[test]
fn an_export_replaces_no_trace_and_joins_no_other_run() {
    let dir = tempfile::tempdir().unwrap();
    let export = |status, format: &str, to: &str| {
        ends_with(
            status,
            urtick(0).current_dir(&dir).args(["export", STORED, "--format", format, "-o", to]),
        )
        .1
    };
    assert!(export(1, "csv", "x.urtrace").contains("is the name of a trace"));
    assert_eq!([export(0, "Kineto", "out"), export(0, "kineto", "out")], ["", ""]);
    fs::write(dir.path().join("out/other.json"), "{}").unwrap();
    assert!(export(1, "kineto", "out").contains("not of this run"));

    let [copy, link] = ["copy", "link"].map(|it| dir.path().join(it));
    fs::copy(STORED, &copy).and_then(|_| std::os::unix::fs::symlink(&copy, &link)).unwrap();
    let (_, err) = ends_with(1, urtick(0).arg("report").arg(&copy).arg("--html").arg(link));
    assert!(err.contains("is the name of a trace"), "{err}");
    let (out, _) = ends_with(0, urtick(0).args(["report", STORED]).arg(copy));
    assert!(out.contains("is a copy of") && !out.contains("2 processes"), "{out}");
}

#[test]
fn the_standard_output_gets_only_the_export_and_may_be_closed() {
    let (page, _) = ends_with(0, urtick(0).args(["report", STORED, "--html", "-"]));
    assert!(page.starts_with("<!") && page.trim_end().ends_with('>'), "{page}");
    let (_, closed) = std::io::pipe().map(|(reader, writer)| (drop(reader), writer)).unwrap();
    let mut export = urtick(0);
    export.args(["export", STORED, "--format", "csv", "-o", "-"]).stdout(closed);
    assert_eq!(ends_with(0, &mut export).1, "");
}

#[test]
fn any_status_of_the_program_is_passed_on() {
    let (dir, script) = (tempfile::tempdir().unwrap(), r#""$0" "$1"; exit 127"#);
    let (_, err) = ends_with(127, tracing(&dir, &["-o", "it's", "sh", "-c", script]).args(DEVICES));
    assert!(err.contains(r"urtick report 'it'\''s' --html"), "{err}");
    let ignoring = ["env", "--ignore-signal=CHLD", DEVICES[0], "run", "--trace", "fine"];
    ends_with(
        7,
        urtick(1).current_dir(&dir).arg("run").args(ignoring).args(["sh", "-c", "exit 7"]),
    );
}

#[test]
fn a_trace_beyond_the_limit_is_refused_without_being_read() {
    let dir = tempfile::tempdir().unwrap();
    let huge = dir.path().join("huge.urtrace");
    fs::copy(STORED, &huge).unwrap();
    fs::File::options().write(true).open(&huge).unwrap().set_len(1 << 40).unwrap();
    let capped =
        ["-c", r#"ulimit -v 300000 -t 5; exec "$0" report "$1""#, env!("CARGO_BIN_EXE_urtick")];
    let (_, err) = ends_with(1, Command::new("sh").args(capped).arg(&huge));
    assert!(err.contains("a report takes up to 16.0 GiB"), "{err}");
}

#[test]
fn the_libraries_go_only_where_others_cannot_write() {
    let dir = tempfile::tempdir().unwrap();
    let [cache, temporary] = ["cache", "tmp"].map(|it| dir.path().canonicalize().unwrap().join(it));
    let run = |temporary: &Path| {
        let mut run = urtick(1);
        run.env("XDG_CACHE_HOME", &cache).env_remove("XDG_RUNTIME_DIR").env("TMPDIR", temporary);
        run.args(["run", "printenv", "UR_ADAPTERS_SEARCH_PATH"]).stdout(Stdio::piped());
        run
    };
    // As many ranks do, they start at once.
    let ranks = Vec::from_iter((0..8).map(|_| run(&temporary).spawn().unwrap()));
    assert!(ranks.into_iter().all(|it| {
        it.wait_with_output().unwrap().stdout.starts_with(cache.as_os_str().as_encoded_bytes())
    }));

    fs::set_permissions(cache.join("urtick"), Permissions::from_mode(0o777)).unwrap();
    let (fallback, _) = ends_with(0, &mut run(&temporary));
    let fallback = Path::new(fallback.trim_end());
    assert!(
        fallback.starts_with(&temporary)
            && fallback.metadata().unwrap().permissions().mode() & 0o077 == 0
    );
    let (_, err) = ends_with(125, &mut run("/proc/none".as_ref()));
    assert!(err.contains("set XDG_CACHE_HOME") && err.contains("others can write"), "{err}");
}

#[test]
fn the_doctor_says_what_is_wrong_and_what_to_do() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join(common::CUDA), "upstream's").unwrap();
    let doctor = |devices| {
        let mut doctor = urtick(devices);
        String::from_utf8(
            doctor
                .arg("doctor")
                .env("UR_ADAPTERS_SEARCH_PATH", dir.path())
                .output()
                .unwrap()
                .stdout,
        )
        .unwrap()
    };
    let out = doctor(1);
    assert!(
        [
            "ok       CUDA 12.9: Stand-in GPU 0",
            "shadows ours",
            "Use `urtick run`",
            "cuda:0 steps by"
        ]
        .iter()
        .all(|it| out.contains(it)),
        "{out}"
    );
    assert!(doctor(0).contains("PROBLEM  there is no GPU"));
    ends_with(1, urtick(0).arg("doctor"));
}

#[test]
fn completions_know_the_commands() {
    let script = format!(
        "{}\nCOMP_WORDS=(urtick rep) COMP_CWORD=1; _urtick urtick rep urtick; echo $COMPREPLY",
        ends_with(0, urtick(0).args(["completions", "bash"])).0
    );
    assert_eq!(ends_with(0, Command::new("bash").args(["-c", &script])).0, "report\n");
}
