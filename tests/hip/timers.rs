//! The adapter's traces and events under each timer, against the stand-in's log.

use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::json;
use tempfile::TempDir;
use urtick_conformance::command_buffer::{Graph, GraphOptions};
use urtick_conformance::launch::Launch;
use urtick_conformance::native_command::submit_native;
use urtick_conformance::rig::{IN_ORDER, PROFILING};
use urtick_conformance::vendor::Vendor;
use urtick_driver::HostTime;
use urtick_sys::UR_USM_TYPE_DEVICE;

use crate::common::{
    self, HIP, HipRuntime, Row, assert_contains, load_adapter, named, report, rows, succeeds,
};
use crate::other_profilers::register_other_profiler;
use crate::rig::{self, Packet, assert_true_times, launch_as_a_library, parse_log};

const CHAIN: usize = 50;

type Test = fn(&HipRuntime);

pub fn tests() -> Vec<(&'static str, Test)> {
    named![Test;
        a_fine_trace_has_each_dispatchs_own_times,
        markers_time_a_trace_when_asked_to,
        a_trace_has_graphs_native_commands_and_foreign_work,
        events_have_each_dispatchs_own_times,
        times_are_monotonic_on_a_machine_that_was_suspended,
        a_loaded_profiler_means_markers_or_an_error,
        a_profiler_that_comes_later_means_markers_from_then_on,
    ]
}

/// The programs that the tests run.
pub fn jobs() -> Vec<(&'static str, fn())> {
    named![fn(); chain, mixed, profiled, displaced]
}

fn chain() {
    let rig = load_adapter(HIP).unwrap();
    let queue = rig.queue(IN_ORDER);
    let (kernel, _took) = rig.spin(100_000);
    for _ in 0..CHAIN {
        Launch::new(queue, kernel, &[1]).post();
    }
    queue.finish();
}

fn mixed() {
    let rig = load_adapter(HIP).unwrap();
    let library = rig::Rig::new(0);
    let vendor = Vendor::of(&rig);
    let queue = rig.queue(IN_ORDER);
    let memory = rig.usm(UR_USM_TYPE_DEVICE, 1024);
    let (kernel, _took) = rig.spin(100_000);

    let graph = Graph::new(&rig, GraphOptions::PLAIN);
    let first = graph.launch(kernel, 1, &[]);
    graph.launch(kernel, 1, &[first]);
    graph.finalize();
    graph.submit(queue, &[]).wait();

    submit_native(queue, &[], &[], |stream| {
        assert_eq!(launch_as_a_library(&library, stream, 0), 0);
        vendor.fill(stream, memory, 7, 256);
    })
    .wait();

    // Nothing ever waits for this stream, and it is never destroyed.
    assert_eq!(launch_as_a_library(&library, vendor.create_stream(), 0), 0);
    let kernels_run = || rig::packets().iter().filter(|packet| packet.name == "spin").count();
    assert!(common::eventually(|| kernels_run() == 4));
}

/// Prints each kernel's start and end, which it reads while later work cannot end.
fn profiled() {
    let rig = load_adapter(HIP).unwrap();
    let queue = rig.queue(PROFILING);
    let (kernel, _took) = rig.spin(100_000);
    let events: Vec<_> = (0..CHAIN).map(|_| queue.launch(kernel, 1, &[])).collect();
    let library = rig::Rig::new(0);
    let mut gates = Vec::new();
    let gated = submit_native(queue, &[], &[], |stream| {
        // SAFETY: the stream is the queue's, which outlives this function.
        gates.push(library.gate(&unsafe { library.borrow_stream(stream) }));
    });
    for event in events {
        println!("{} {}", event.start(), event.end());
    }
    gates.into_iter().for_each(rig::Gate::open);
    gated.wait();
}

/// Launches a kernel now and then, until the trace has one.
fn displaced() {
    let rig = load_adapter(HIP).unwrap();
    let queue = rig.queue(IN_ORDER);
    let (kernel, _took) = rig.spin(0);
    register_other_profiler(true);
    let dir = PathBuf::from(env::var_os("URTICK_TRACE_DIR").unwrap());
    assert!(common::eventually(|| {
        queue.launch(kernel, 1, &[]).wait();
        !rows(&dir).is_empty()
    }));
}

/// One run of a program, with the files that it leaves.
struct Run {
    dir: TempDir,
    command: Command,
}

impl Run {
    fn new(hip: &HipRuntime, job: &str, level: &str, timer: &str) -> Self {
        let dir = tempfile::tempdir_in(common::scratch()).unwrap();
        let mut command = crate::adapter_job(hip, job, &dir.path().join("log"));
        command
            .env("URTICK_TIMER", timer)
            .env("URTICK_TRACE", level)
            .env("URTICK_TRACE_DIR", dir.path().join("trace"));
        Self { dir, command }
    }

    /// Has a library of this name and C source loaded, before the stand-in. Returns `LD_PRELOAD`.
    fn preload(&mut self, name: &str, source: &str) -> OsString {
        let library = common::compile_c(self.dir.path(), name, source, &["-shared"]);
        let libraries = env::join_paths([library, common::standin("hsa")]).unwrap();
        self.command.env("LD_PRELOAD", &libraries);
        libraries
    }

    fn trace(&self) -> PathBuf {
        self.dir.path().join("trace")
    }

    fn packets(&self) -> Vec<Packet> {
        parse_log(&fs::read_to_string(self.dir.path().join("log")).unwrap())
    }
}

fn kernel_times(rows: &[Row]) -> Vec<Range<HostTime>> {
    let kernels = rows.iter().filter(|row| row.text("kind") == "kernel");
    kernels.map(|row| HostTime(row.number("start_ns"))..HostTime(row.number("end_ns"))).collect()
}

fn has_kernels_back_to_back(packets: &[Packet]) -> bool {
    let first = packets.iter().find(|packet| packet.name == "spin").unwrap();
    let on_its_queue: Vec<_> = packets.iter().filter(|other| other.queue == first.queue).collect();
    on_its_queue.windows(2).any(|pair| pair.iter().all(|packet| packet.name == "spin"))
}

#[track_caller]
fn assert_chain_is_timed_by(timer: &str, trace: &Path) {
    let rows = rows(trace);
    let described: Vec<_> = rows.iter().map(|row| row.texts(["name", "timer"])).collect();
    assert_eq!(described, [["spin", timer]; CHAIN]);
}

fn a_fine_trace_has_each_dispatchs_own_times(hip: &HipRuntime) {
    let mut run = Run::new(hip, "chain", "fine", "auto");
    succeeds(&mut run.command);
    assert_chain_is_timed_by("activity", &run.trace());
    assert_true_times(kernel_times(&rows(&run.trace())), &run.packets());
    assert!(has_kernels_back_to_back(&run.packets()));

    let report = report(&run.trace());
    assert_eq!(report["warnings"], json!([]));
    assert_contains(&report["timers"].to_string(), "tracer hook");
}

fn markers_time_a_trace_when_asked_to(hip: &HipRuntime) {
    let mut run = Run::new(hip, "chain", "fine", "markers");
    succeeds(&mut run.command);
    assert_chain_is_timed_by("markers", &run.trace());
    assert!(!has_kernels_back_to_back(&run.packets()));
}

fn a_trace_has_graphs_native_commands_and_foreign_work(hip: &HipRuntime) {
    let mut run = Run::new(hip, "mixed", "fine", "activity");
    succeeds(&mut run.command);
    let rows = rows(&run.trace());
    assert_true_times(kernel_times(&rows), &run.packets());

    let mut described: Vec<_> =
        rows.iter().map(|row| row.texts(["origin", "kind", "in_graph", "bytes"])).collect();
    described.sort();
    let expected = [
        ["adapter", "graph", "false", ""],
        ["adapter", "kernel", "true", ""],
        ["adapter", "kernel", "true", ""],
        ["foreign", "kernel", "false", ""],
        ["native", "fill", "false", "1024"],
        ["native", "kernel", "false", ""],
        ["native", "native", "false", ""],
    ];
    assert_eq!(described, expected);
    assert_eq!(report(&run.trace())["warnings"], json!([]));
}

fn events_have_each_dispatchs_own_times(hip: &HipRuntime) {
    let mut run = Run::new(hip, "profiled", "off", "activity");
    let stdout = common::succeeds_quietly(&mut run.command);
    let time = |text: &str| HostTime(text.parse().unwrap());
    let pairs = stdout.lines().map(|line| line.split_once(' ').unwrap());
    let mut packets = run.packets();
    packets.retain(|packet| packet.name == "spin");
    assert_true_times(pairs.map(|(start, end)| time(start)..time(end)).collect(), &packets);
}

fn times_are_monotonic_on_a_machine_that_was_suspended(hip: &HipRuntime) {
    const AN_HOUR_SUSPENDED: &str = r#"
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <time.h>
        int clock_gettime(clockid_t clock, struct timespec *time) {
            static int (*real)(clockid_t, struct timespec *);
            if (!real) real = dlsym(RTLD_NEXT, "clock_gettime");
            int result = real(clock, time);
            if (clock == CLOCK_BOOTTIME) time->tv_sec += 3600;
            return result;
        }"#;
    let mut run = Run::new(hip, "chain", "fine", "activity");
    run.preload("libsuspended.so", AN_HOUR_SUSPENDED);
    succeeds(&mut run.command);
    assert_true_times(kernel_times(&rows(&run.trace())), &run.packets());
}

fn a_loaded_profiler_means_markers_or_an_error(hip: &HipRuntime) {
    const REASON: &str = "another profiler is loaded: libroctracer64.so.4";
    let mut run = Run::new(hip, "chain", "fine", "auto");
    let preloaded = run.preload("libroctracer64.so.4", "");
    succeeds(&mut run.command);
    assert_chain_is_timed_by("markers", &run.trace());
    assert_contains(&report(&run.trace())["timers"].to_string(), REASON);

    let mut refused = crate::urtick(hip);
    refused.env("LD_PRELOAD", preloaded);
    refused.args(["run", "--backend", "hip", "--timer", "activity", "--", "true"]);
    assert_contains(&common::ends_with(125, &mut refused).stderr, REASON);
}

fn a_profiler_that_comes_later_means_markers_from_then_on(hip: &HipRuntime) {
    let mut run = Run::new(hip, "displaced", "fine", "auto");
    succeeds(&mut run.command);
    assert!(rows(&run.trace()).iter().all(|row| row.text("timer") == "markers"));
    let timers = report(&run.trace())["timers"].to_string();
    assert_contains(&timers, "another profiler has taken HIP's tracer hook");
}
