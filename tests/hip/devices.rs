//! GPUs and releases of HIP that differ from the usual ones, and what only the stand-in can show.

use std::fs;

use libloading::os::unix::Library;
use urtick_conformance::handles::Event;
use urtick_conformance::rig::{IN_ORDER, PROFILING};
use urtick_conformance::{api, call, get, hiprtc, ok};
use urtick_sys::*;

use crate::common::{
    self, HIP, HipRuntime, assert_contains, dies_of, folder, load_adapter, named, succeeds,
};
use crate::rig::{LOG_VARIABLE, packets};
use crate::{adapter_job, kernels_of_version, urtick_run};

type Test = fn(&HipRuntime);

pub fn tests() -> Vec<(&'static str, Test)> {
    named![Test;
        a_program_for_two_architectures_runs_on_each,
        the_doctor_says_on_which_gpus_a_program_runs,
        coarse_grain_advice_reaches_the_driver,
        a_gpu_that_cannot_tell_its_free_memory_has_none,
        a_kernels_fault_aborts_the_process,
        times_are_right_without_stream_priorities,
        a_kernel_that_hip_cannot_read_is_refused_and_the_others_run,
    ]
}

pub fn jobs() -> Vec<(&'static str, fn())> {
    named![fn();
        advise_on_grain,
        ask_for_free_memory,
        launch_and_wait,
        time_behind_a_gate,
        create_a_kernel_with_local_memory,
    ]
}

fn new_log() -> tempfile::NamedTempFile {
    tempfile::NamedTempFile::new().unwrap()
}

/// The other tests run the same program on a gfx90a. HIP refuses to load the wrong binary.
fn a_program_for_two_architectures_runs_on_each(hip: &HipRuntime) {
    let log = new_log();
    let mut run = urtick_run(hip, &folder("URTICK_TEST_AMD").join("dispatch"));
    succeeds(run.env("STANDIN_HSA_GPU", "gfx942:sramecc+:xnack-").env(LOG_VARIABLE, log.path()));
    assert_contains(&fs::read_to_string(log.path()).unwrap(), "Shaped");
}

fn the_doctor_says_on_which_gpus_a_program_runs(hip: &HipRuntime) {
    let mut doctor = crate::urtick(hip);
    doctor.arg("doctor").arg(folder("URTICK_TEST_AMD").join("dispatch"));
    let printed = succeeds(&mut doctor).stdout;
    assert_contains(&printed, "it has kernels for gfx90a, gfx942\n");

    let printed = common::ends_with(1, doctor.env("STANDIN_HSA_GPU", "gfx908:sramecc+:xnack-"));
    assert_contains(&printed.stdout, "Compile with -fsycl-targets=amd_gpu_gfx908.");
}

fn coarse_grain_advice_reaches_the_driver(hip: &HipRuntime) {
    succeeds(&mut adapter_job(hip, "advise_on_grain", new_log().path()));
}

fn advise_on_grain() {
    const SIZE: usize = 4096;
    let rig = load_adapter(HIP).unwrap();
    let process = Library::this();
    // SAFETY: the preloaded HSA stand-in defines the function with this type.
    let is_coarse_grained =
        unsafe { process.get::<extern "C" fn(usize) -> bool>(b"standin_is_coarse_grained") }
            .unwrap();

    let queue = rig.queue(IN_ORDER);
    let memory = rig.usm(UR_USM_TYPE_SHARED, SIZE);
    for (flags, is_coarse) in [
        (UR_USM_ADVICE_FLAG_SET_NON_COHERENT_MEMORY, true),
        (UR_USM_ADVICE_FLAG_SET_READ_MOSTLY, true),
        (UR_USM_ADVICE_FLAG_CLEAR_NON_COHERENT_MEMORY, false),
        (UR_USM_ADVICE_FLAG_SET_NON_COHERENT_MEMORY | UR_USM_ADVICE_FLAG_SET_READ_MOSTLY, true),
        (UR_USM_ADVICE_FLAG_DEFAULT, false),
    ] {
        Event(get!(urEnqueueUSMAdvise(queue.0, memory, SIZE, flags))).wait();
        assert_eq!(is_coarse_grained(memory.addr()), is_coarse, "after the flags {flags:#x}");
    }
}

fn a_gpu_that_cannot_tell_its_free_memory_has_none(hip: &HipRuntime) {
    succeeds(
        adapter_job(hip, "ask_for_free_memory", new_log().path()).env("STANDIN_HSA_GPU", "gfx1031"),
    );
}

fn ask_for_free_memory() {
    let rig = load_adapter(HIP).unwrap();
    let mut free = u64::MAX;
    let room = (&raw mut free).cast();
    ok!(urDeviceGetInfo(rig.device, UR_DEVICE_INFO_GLOBAL_MEM_FREE, 8, room, &mut 0));
    assert_eq!(free, 0);
}

/// The manual says so of HIP 6. The adapter is not told of the fault.
fn a_kernels_fault_aborts_the_process(hip: &HipRuntime) {
    let log = new_log();
    let mut job = adapter_job(hip, "launch_and_wait", log.path());
    let printed = dies_of(libc::SIGABRT, job.env("STANDIN_HSA_FAULT", "spin"));
    assert_contains(&printed.stderr, "aborting with error");
}

fn launch_and_wait() {
    let rig = load_adapter(HIP).unwrap();
    rig.queue(IN_ORDER).launch(rig.spin(0).0, 1, &[]).wait();
}

fn a_kernel_that_hip_cannot_read_is_refused_and_the_others_run(hip: &HipRuntime) {
    let log = new_log();
    let mut job = adapter_job(hip, "create_a_kernel_with_local_memory", log.path());
    let message = succeeds(job.env(hiprtc::CODE_VARIABLE, kernels_of_version(5))).stdout;
    if hip.version.starts_with("6.0.") {
        assert_contains(&message, "\"reverse\": compile with -mcode-object-version=4");
    } else {
        assert_eq!(message, "");
    }
}

/// Prints the adapter's message if it refuses.
fn create_a_kernel_with_local_memory() {
    let rig = load_adapter(HIP).unwrap();
    let mut kernel = std::ptr::null_mut();
    if call!(urKernelCreate(rig.program(), c"reverse".as_ptr(), &mut kernel)) != UR_RESULT_SUCCESS {
        println!("{}", api::last_error());
    }
    let queue = rig.queue(IN_ORDER);
    let (spin, took) = rig.spin(1000);
    queue.launch(spin, 1, &[]);
    assert!(queue.read::<u64>(took, 1)[0] >= 1000);
}

/// A library that passes for HIP 7, and ignores priorities as 7.17 does. Its other functions are
/// found in the real HIP, to which it links.
const WITHOUT_PRIORITIES: &str = "
    int hipStreamCreateWithFlags(void *stream, unsigned flags);
    int hipStreamCreateWithPriority(void *stream, unsigned flags, int priority) {
        return hipStreamCreateWithFlags(stream, flags);
    }";

fn times_are_right_without_stream_priorities(hip: &HipRuntime) {
    let dir = tempfile::tempdir_in(common::scratch()).unwrap();
    let real_hip = hip.prefix.join("lib/libamdhip64.so.6");
    let flags = ["-shared", real_hip.to_str().unwrap()];
    common::compile_c(dir.path(), "libamdhip64.so.7", WITHOUT_PRIORITIES, &flags);

    let log = new_log();
    let mut job = adapter_job(hip, "time_behind_a_gate", log.path());
    let library_dirs = [vec![dir.path().into()], hip.library_dirs()].concat();
    job.env("LD_LIBRARY_PATH", std::env::join_paths(library_dirs).unwrap());
    succeeds(job.env("GPU_MAX_HW_QUEUES", "1"));
}

/// With one hardware queue, the clock's samples wait behind the gate. No call may wait for them.
fn time_behind_a_gate() {
    let rig = load_adapter(HIP).unwrap();
    let queue = rig.queue(PROFILING);
    let gate = rig.gate();
    let (spin, _took) = rig.spin(1_000_000);

    let before = queue.launch(spin, 1, &[]);
    before.wait();
    let gated = queue.launch(gate.kernel, 1, &[]);
    let behind = queue.launch(spin, 1, &[]);
    before.times().ordered();
    assert!(behind.time(UR_PROFILING_INFO_COMMAND_SUBMIT) <= rig.now());
    gate.open();

    let times = [before, gated, behind].map(|event| event.times().ordered());
    let packets = packets();
    assert!(packets.iter().all(|packet| packet.queue == packets[0].queue), "{packets:?}");
    let kernels: Vec<_> = packets.iter().filter(|packet| packet.name != "barrier").collect();
    assert_eq!(kernels.len(), times.len());
    for (times, kernel) in times.iter().zip(kernels) {
        // The markers lie around the kernel. Durations are read to a fraction of a microsecond.
        let true_duration = kernel.ran.end.0 - kernel.ran.start.0;
        // A clock that could not be sampled may have fixed the previous end, and so this start, too late.
        // The duration is then short by no more than that, since the end cannot move past the wait's.
        let late_start = times.start.saturating_sub(kernel.ran.start.0);
        let duration = times.end - times.start;
        assert!(duration + late_start + 1000 >= true_duration, "{times:?} for {kernel:?}");
    }
    assert!(times.windows(2).all(|pair| pair[0].end <= pair[1].start), "{times:?}");
}
