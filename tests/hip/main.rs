//! The HIP adapter on AMD's real `libamdhip64`, over a stand-in for the HSA library beneath it.
//!
//! `cargo xtask e2e` installs HIP and oneAPI and runs these tests. Otherwise they are skipped.

#[path = "../common/mod.rs"]
mod common;
mod devices;
mod dispatch;
mod graph_records;
mod other_profilers;
mod records;
mod rig;
mod timers;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use common::{
    HipRuntime, JOB_VARIABLE, assert_contains, assert_starts_with, folder, named, succeeds,
};
use dispatch::a_sycl_kernel_is_dispatched_and_timed;
use libtest_mimic::Trial;
use urtick_conformance::{Target, hiprtc};
use urtick_hip::HipDriver;
use urtick_runtime::{Context, Platform, Queue, QueueOptions};
use urtick_sys::{RELEASE_VARIABLE, RELEASES};

// The jobs of this file, each of which runs in a process that has HIP's environment.
const COMPILE_JOB: &str = "compile";
const NO_WORK_JOB: &str = "no work";
const CURRENT_DEVICE_JOB: &str = "current device";

/// This program, set to do one job and to have the stand-in log its packets to `log`.
fn job_command(hip: &HipRuntime, job: &str, log: &Path) -> Command {
    let mut command = Command::new(common::this_program());
    common::without_settings(&mut command).envs(hip.environment());
    command.env(JOB_VARIABLE, job).env(rig::LOG_VARIABLE, log);
    command
}

/// Like [`job_command`], for a job that calls the adapter through its C ABI.
fn adapter_job(hip: &HipRuntime, job: &str, log: &Path) -> Command {
    let mut command = job_command(hip, job, log);
    command.env(RELEASE_VARIABLE, RELEASES[0].name).env(hiprtc::CODE_VARIABLE, compiled_kernels());
    command
}

fn run_job(hip: &HipRuntime, job: &str) {
    let log_file = tempfile::NamedTempFile::new().unwrap();
    succeeds(&mut job_command(hip, job, log_file.path()));
}

/// The `urtick` command, with HIP's devices and none of CUDA's.
fn urtick(hip: &HipRuntime) -> Command {
    let mut command = common::urtick(0);
    command.env_remove("HIP_VISIBLE_DEVICES").envs(hip.environment());
    command
}

fn urtick_run(hip: &HipRuntime, program: &Path) -> Command {
    let mut command = urtick(hip);
    command.args(["run", "--backend", "hip", "--"]).arg(program);
    command
}

fn devices_lists_the_gpus_or_says_that_there_is_none(hip: &HipRuntime) {
    let (major_and_minor, _patch) = hip.version.rsplit_once('.').unwrap();
    let listed = succeeds(urtick(hip).arg("devices")).stdout;
    assert_contains(&listed, &format!("hip: HIP {major_and_minor}\n"));
    assert_contains(&listed, "  1: Stand-in AMD GPU 2 (gfx90a:sramecc+:xnack-), 104 compute units");

    let listed = succeeds(urtick(hip).arg("devices").env("STANDIN_HSA_DEVICES", "0")).stdout;
    assert_contains(&listed, "hip: none (no usable AMD GPU");
    assert_contains(&listed, "\nhost: urtick");
}

fn sycl_sees_the_architecture_and_the_wavefront(hip: &HipRuntime) {
    let sycl_ls = folder("URTICK_TEST_ONEAPI").join("bin/sycl-ls");
    let listed = succeeds(urtick_run(hip, &sycl_ls).arg("--verbose")).stdout;
    assert_contains(&listed, "[hip:gpu] AMD HIP BACKEND, Stand-in AMD GPU 2");
    assert_contains(&listed, ": gfx90a:sramecc+:xnack-\n");
    assert_contains(&listed, "sub_group_sizes: 64\n");
}

fn sycl_transfers_work_and_keep_their_order(hip: &HipRuntime) {
    let examples = folder("URTICK_TEST_EXAMPLES");
    let stdout = succeeds(&mut urtick_run(hip, &examples.join("transfers"))).stdout;
    assert_starts_with(&stdout, "Stand-in AMD GPU");
    succeeds(urtick_run(hip, &examples.join("ordering")).args(["20000", "--no-kernels"]));
}

fn the_applications_code_may_block_use_its_queue_and_throw(hip: &HipRuntime) {
    let program = folder("URTICK_TEST_EXAMPLES").join("application_code");
    let stdout = succeeds(&mut urtick_run(hip, &program)).stdout;
    assert_contains(&stdout, "ok     the queue works after a graph's exception");
}

fn the_applications_current_device_is_kept(hip: &HipRuntime) {
    run_job(hip, CURRENT_DEVICE_JOB);
}

fn use_one_device_while_another_is_current() {
    // SAFETY: this is the type of `hipSetDevice`, which takes any number.
    let set_device = unsafe { rig::hip_function::<extern "C" fn(i32) -> u32>("hipSetDevice") };
    // SAFETY: this is the type of `hipGetDevice`, which only writes the number.
    let get_device = unsafe { rig::hip_function::<extern "C" fn(&mut i32) -> u32>("hipGetDevice") };

    let platform = Platform::<HipDriver>::discover().unwrap();
    let context = Context::new(platform.devices()).unwrap();
    for (applications_device, queues_device) in [(0, 1), (1, 0)] {
        assert_eq!(set_device(applications_device), 0);
        let device = &platform.devices()[queues_device];
        let queue = Queue::new(&context, device, QueueOptions::default()).unwrap();
        queue.submit(urtick_runtime::Command::tag(), &[]).unwrap().times().unwrap();

        let mut current = -1;
        assert_eq!(get_device(&mut current), 0);
        assert_eq!(current, applications_device);
    }
}

/// Only the newest HIP's hiprtc works.
fn a_program_that_compiles_and_submits_nothing_exits(hip: &HipRuntime) {
    run_job(hip, NO_WORK_JOB);
}

fn compile_and_submit_nothing() {
    let platform = Platform::<HipDriver>::discover().unwrap();
    platform.devices()[0].free_memory().unwrap();
    hiprtc::compile("6", "gfx90a", 1).unwrap();
    // An adapter's devices live until the exit.
    std::mem::forget(platform);
}

fn the_demo_runs(hip: &HipRuntime) {
    let shown = succeeds(urtick(hip).arg("demo")).stdout;
    for part in ["(hip)", "results are right", "steps of 40 ns"] {
        assert_contains(&shown, part);
    }
}

/// The conformance suite's kernels, as the newest HIP has compiled them for every HIP to load.
fn compiled_kernels() -> PathBuf {
    kernels_of_version(4)
}

/// The conformance suite's kernels, in one version of AMD's format for code objects.
fn kernels_of_version(version: u32) -> PathBuf {
    common::scratch().join(format!("conformance-gfx90a-v{version}.co"))
}

fn compile_kernels() {
    const TIMER_STEP_NANOS: usize = 40;
    for version in [4, 5] {
        let option = format!("-mcode-object-version={version}");
        let code = hiprtc::compile_with("6", "gfx90a", TIMER_STEP_NANOS, &[&option]).unwrap();
        fs::write(kernels_of_version(version), code).unwrap();
    }
}

/// The conformance suite, with events that take their times from `timer`.
fn suite(hip: &HipRuntime, is_newest: bool, name: &str, timer: &str) -> Vec<Trial> {
    let mut suite = Target::new(name, common::adapter(common::HIP));
    suite.needs_device = true;
    suite.environment.extend(hip.environment());
    suite.environment.push(("URTICK_TIMER", timer.into()));
    if is_newest {
        // The newest release of oneAPI has every feature.
        suite.release = &RELEASES[RELEASES.len() - 1];
    } else {
        // The oldest release of oneAPI is the one that the SYCL programs use.
        suite.release = &RELEASES[0];
        // Of conda-forge's builds of hiprtc, only the newest works.
        suite.environment.push((hiprtc::CODE_VARIABLE, compiled_kernels().into()));
    }
    suite.trials()
}

/// The tests that use the source of activity records directly, each as a job.
fn record_tests() -> Vec<(&'static str, fn())> {
    [records::jobs(), graph_records::jobs(), other_profilers::jobs()].concat()
}

fn trials_of(hip: &HipRuntime, is_newest: bool) -> Vec<Trial> {
    let prefix = format!("hip-{}", hip.version);
    let mut tests = named![fn(&HipRuntime);
        devices_lists_the_gpus_or_says_that_there_is_none,
        sycl_sees_the_architecture_and_the_wavefront,
        the_applications_current_device_is_kept,
        sycl_transfers_work_and_keep_their_order,
        the_applications_code_may_block_use_its_queue_and_throw,
        a_sycl_kernel_is_dispatched_and_timed,
    ];
    if is_newest {
        tests.extend(named![fn(&HipRuntime); the_demo_runs, a_program_that_compiles_and_submits_nothing_exits]);
    }

    let mut trials = suite(hip, is_newest, &prefix, "auto");
    trials.extend(suite(hip, is_newest, &format!("{prefix}-activity"), "activity"));
    for (topic, tests) in
        [("", tests), ("timers::", timers::tests()), ("devices::", devices::tests())]
    {
        for (name, test) in tests {
            let hip = hip.clone();
            trials.push(common::trial(format!("{prefix}::{topic}{name}"), move || test(&hip)));
        }
    }
    for (job, _) in record_tests() {
        let hip = hip.clone();
        trials.push(common::trial(format!("{prefix}::records::{job}"), move || run_job(&hip, job)));
    }
    trials
}

fn main() -> ExitCode {
    urtick_conformance::serve_if_worker();
    if let Ok(job) = env::var(JOB_VARIABLE) {
        match job.as_str() {
            COMPILE_JOB => compile_kernels(),
            NO_WORK_JOB => compile_and_submit_nothing(),
            CURRENT_DEVICE_JOB => use_one_device_while_another_is_current(),
            _ => {
                let jobs = [record_tests(), timers::jobs(), devices::jobs()].concat();
                let found = jobs.into_iter().find(|&(name, _)| name == job);
                let (_, run) = found.unwrap_or_else(|| panic!("there is no job {job:?}"));
                run();
            }
        }
        return ExitCode::SUCCESS;
    }

    let runtimes = HipRuntime::installed();
    let Some((newest, older)) = runtimes.split_first() else {
        return common::run(vec![common::skipped("hip_over_a_stand_in", "HIP")]);
    };
    run_job(newest, COMPILE_JOB);
    let mut trials = trials_of(newest, true);
    for hip in older {
        trials.extend(trials_of(hip, false));
    }
    common::run(trials)
}
