//! Kernels' resources and devices' sensors, in a trace and in a summary, over the stand-in's NVML.

use std::env;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use urtick_conformance::launch::Launch;
use urtick_conformance::rig::IN_ORDER;
use urtick_trace::read::Run;
use urtick_trace::report::FullReport;

use crate::common::{self, assert_contains, eventually, named, succeeds_quietly};
use crate::programs::Application;
use crate::standin::count;
use crate::{Functions, Tests, process};

pub fn programs() -> Functions {
    named![fn(); works_until_read_thrice, works_until_nvml_is_tried, works_briefly, works_for_ever]
}

pub fn all() -> Tests {
    named![fn(&Path);
        a_trace_has_power_clocks_and_occupancy,
        each_reason_for_throttling_is_named,
        a_gpu_gives_the_figures_that_it_has,
        nvml_is_started_only_for_a_trace_that_wants_it,
        a_killed_job_leaves_a_recent_summary,
    ]
}

/// Runs kernels of 2 ms, each as one group, until `is_done`.
fn work_until(mut is_done: impl FnMut() -> bool) {
    let application = Application::new();
    let queue = application.rig.queue(IN_ORDER);
    let kernel = application.kernel(c"modelled", 2000);
    assert!(eventually(|| {
        Launch::new(queue, kernel, &[1]).post();
        queue.finish();
        is_done()
    }));
}

fn works_until_read_thrice() {
    work_until(|| count(c"nvmlDeviceGetPowerUsage") >= 3);
}

fn works_until_nvml_is_tried() {
    work_until(|| count(c"nvmlInit_v2") > 0);
}

/// Prints how often NVML was started.
fn works_briefly() {
    let mut launches = 0..25;
    work_until(|| launches.next().is_none());
    print!("{}", count(c"nvmlInit_v2"));
}

fn works_for_ever() {
    work_until(|| false);
}

fn with_nvml(function: &str, level: &str, dir: &Path) -> Command {
    let nvml_dir = common::alias_dir(&common::standin("cuda"), "libnvidia-ml.so.1");
    let mut command = process(function);
    command
        .env("LD_LIBRARY_PATH", env::join_paths([common::standin_cuda_dir(), nvml_dir]).unwrap())
        .env("URTICK_TRACE", level)
        .env("URTICK_TRACE_DIR", dir);
    command
}

/// The first device's `power` in the report on a run, with the stand-in's NVML in `mode`.
fn power_in(mode: &str, function: &str, dir: &Path) -> Value {
    let dir = dir.join(mode);
    succeeds_quietly(with_nvml(function, "fine", &dir).env("STANDIN_NVML", mode));
    common::report(&dir)["processes"][0]["devices"][0]["power"].take()
}

fn a_trace_has_power_clocks_and_occupancy(dir: &Path) {
    for level in ["fine", "summary"] {
        let dir = dir.join(level);
        succeeds_quietly(&mut with_nvml("works_until_read_thrice", level, &dir));
        let report = common::report(&dir);
        assert_eq!((&report["level"], &report["warnings"]), (&json!(level), &json!([])));

        let power = &report["processes"][0]["devices"][0]["power"];
        let keys = ["max_w", "limit_w", "min_clock_mhz", "clock_limit_mhz", "throttled_ns"];
        assert_eq!(json!(keys.map(|key| &power[key])), json!([300.0, 700.0, 1980, 1980, 0]));
        // The stand-in's counter began at a billion joules, and no test lasts a thousand seconds.
        assert!((10.0..300_000.0).contains(&power["energy_j"].as_f64().unwrap()), "{power}");

        let keys = ["registers", "private_memory", "occupancy", "occupancy_limit"];
        let resources = json!(keys.map(|key| &report["kernels"][0][key]));
        assert_eq!(resources, json!([16, 24, 0.5, "group_size"]));

        let text = succeeds_quietly(common::urtick(0).args(["report", "--all"]).arg(&dir));
        assert_contains(&text, "1980 MHz");
        assert_contains(&text, "group size");
        // The launch is too small for the device, which the brief report must not hide.
        let brief = succeeds_quietly(common::urtick(0).arg("report").arg(&dir));
        assert_contains(&brief, "Occupancy With grid");
    }
}

fn each_reason_for_throttling_is_named(dir: &Path) {
    // The first bit says that the GPU is idle.
    for (bits, causes) in
        [("1", &[][..]), ("4", &["power"]), ("72", &["temperature"]), ("136", &["hardware"])]
    {
        let power = power_in(bits, "works_until_read_thrice", dir);
        assert_eq!(Vec::from_iter(power["throttled_by"].as_object().unwrap().keys()), causes);
        assert_eq!(power["min_clock_mhz"], 990);
    }
}

fn a_gpu_gives_the_figures_that_it_has(dir: &Path) {
    let power = power_in("mig", "works_until_read_thrice", dir);
    assert_eq!(power["mean_w"].as_f64().unwrap().round(), 300.0);
    assert_eq!(power["throttled_ns"], Value::Null);

    assert_eq!(power_in("broken", "works_until_nvml_is_tried", dir), Value::Null);
}

fn nvml_is_started_only_for_a_trace_that_wants_it(dir: &Path) {
    assert_eq!(succeeds_quietly(&mut with_nvml("works_briefly", "off", dir)), "0");
    let mut without_power = with_nvml("works_briefly", "fine", dir);
    assert_eq!(succeeds_quietly(without_power.env("URTICK_TRACE_POWER", "Off")), "0");
}

fn a_killed_job_leaves_a_recent_summary(dir: &Path) {
    let saved_launches = || {
        let report = FullReport::of(&Run::open(&[dir]).ok()?, &|_| {}).unwrap();
        assert_eq!(report.processes[0].summary.damage, None);
        Some(report.kernels.first()?.count)
    };
    let mut job = with_nvml("works_for_ever", "summary", dir).stdin(Stdio::null()).spawn().unwrap();
    let mut first = None;
    let was_saved_twice = eventually(|| {
        let latest = saved_launches();
        first = first.or(latest);
        latest > first
    });
    job.kill().unwrap();
    job.wait().unwrap();

    assert!(was_saved_twice && saved_launches() > first);
    assert_contains(common::report(dir)["warnings"][0].as_str().unwrap(), "was cut");
}
