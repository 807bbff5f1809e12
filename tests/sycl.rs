//! End to end: SYCL programs through the real libsycl and loader, with both adapters loaded.
//!
//! `cargo xtask e2e` installs oneAPI, compiles the examples and runs these tests. Otherwise they
//! are skipped. CUDA is the stand-in, which runs no GPU code, so no kernel's results are checked
//! here.

mod common;
mod planted;

use std::env;
use std::process::{Command, ExitCode};

use common::{
    assert_contains, assert_lacks, assert_starts_with, ends_with, folder, named, succeeds,
    succeeds_quietly,
};

/// `urtick run` of `sycl-ls` or of an example, with `options` before the program.
fn run(cuda_devices: u32, options: &[&str], program: &str) -> Command {
    let dir = match program {
        "sycl-ls" => folder("URTICK_TEST_ONEAPI").join("bin"),
        _ => folder("URTICK_TEST_EXAMPLES"),
    };
    let mut command = common::urtick_with_oneapi(cuda_devices);
    command.arg("run").args(options).arg("--").arg(dir.join(program));
    command
}

/// Like [`run`], but the loader opens both adapters. SYCL's default selector prefers the GPU.
fn run_with_both_adapters(cuda_devices: u32, program: &str) -> Command {
    let mut command = run(cuda_devices, &[], program);
    command.env("ONEAPI_DEVICE_SELECTOR", "cuda:*;native_cpu:*");
    command
}

/// The lines in which an example has given a verdict, good or bad.
fn verdicts(stdout: &str) -> Vec<&str> {
    stdout.lines().filter(|line| line.starts_with("ok ") || line.starts_with("FAILED ")).collect()
}

fn sycl_ls_lists_both_adapters() {
    let listed = succeeds(&mut run_with_both_adapters(2, "sycl-ls")).stdout;
    let gpus = listed.matches("[cuda:gpu] NVIDIA CUDA BACKEND, Stand-in GPU").count();
    assert_eq!(gpus, 2, "{listed}");
    assert_contains(&listed, "[native_cpu:cpu] urtick host");
}

/// `sycl-ls --verbose` makes nearly every device query, and asks for every aspect.
fn sycl_ls_describes_the_devices() {
    let listed = succeeds(run_with_both_adapters(1, "sycl-ls").arg("--verbose")).stdout;
    assert_eq!(listed.matches("ext_oneapi_queue_profiling_tag").count(), 2, "{listed}");
    assert_contains(&listed, "nvidia_gpu_sm_90");
}

fn the_host_is_offered_only_when_asked_for() {
    let listed = succeeds(&mut run(1, &[], "sycl-ls")).stdout;
    assert_contains(&listed, "[cuda:gpu]");
    assert_lacks(&listed, "native_cpu");

    let stdout = succeeds(&mut run(1, &["--backend", "host"], "transfers")).stdout;
    assert_lacks(&stdout, "Stand-in");
    assert_contains(&stdout, "ok     a host task");
}

fn without_a_gpu_the_other_adapter_works() {
    let stdout = succeeds_quietly(&mut run_with_both_adapters(0, "transfers"));
    assert_lacks(&stdout, "Stand-in");
    assert_contains(&stdout, "ok     a host task");
}

fn transfers_work_on_cuda() {
    let stdout = succeeds_quietly(&mut run_with_both_adapters(2, "transfers"));
    assert_starts_with(&stdout, "Stand-in GPU");
}

fn a_compiled_kernel_is_launched_and_timed() {
    let stdout = succeeds_quietly(&mut run_with_both_adapters(2, "profile"));
    assert_contains(&stdout, "ok     the tags enclose the kernel");
}

fn no_ordering_rule_is_broken() {
    let on_cuda = succeeds_quietly(run_with_both_adapters(2, "ordering").arg("100000"));
    assert_starts_with(&on_cuda, "100000 commands");
    let on_host =
        succeeds_quietly(run_with_both_adapters(0, "ordering").args(["100000", "--no-kernels"]));
    assert_starts_with(&on_host, "100000 commands");
}

fn the_applications_code_may_block_use_its_queue_and_throw() {
    let stdout = succeeds(&mut run_with_both_adapters(2, "application_code")).stdout;
    assert_eq!(verdicts(&stdout).len(), 10, "{stdout}");
}

fn a_refused_launch_is_an_exception_and_a_line_with_its_cause() {
    let printed = succeeds(&mut run_with_both_adapters(2, "errors"));
    assert_eq!(verdicts(&printed.stdout).len(), 6, "{printed:?}");
    let expected = [
        ("\"TallRange\"", "limit of [2147483647, 65535, 65535]"),
        ("\"TallNode\"", "limit of [2147483647, 65535, 65535]"),
        ("\"HugeGroup\"", "registers"),
        ("\"UnevenGroups\"", "does not divide"),
        ("\"TooMuchLocalMemory\"", "4194304 bytes of local memory"),
    ];
    assert_eq!(printed.stderr.lines().count(), expected.len(), "{printed:?}");
    for (line, (kernel, cause)) in printed.stderr.lines().zip(expected) {
        assert_contains(line, kernel);
        assert_contains(line, cause);
    }
}

fn a_bad_setting_gets_one_line() {
    // `urtick run` would refuse the setting, so a shell sets it behind the command's back.
    let through_shell = ["--backend", "cuda", "sh", "-c", r#"URTICK_QUEUED=later exec "$1""#];
    let printed = succeeds(&mut run(1, &through_shell, "sycl-ls"));
    let message = "urtick: URTICK_QUEUED is \"later\": use host or stream\n";
    assert_eq!(printed.stderr.matches(message).count(), 1, "{printed:?}");
    assert_lacks(&printed.stdout, "[cuda:gpu]");
}

/// Runs an example that checks its kernels' results. On the stand-in those checks fail, so the
/// example must exit with 1, by itself and after all `check_count` checks. The checks in
/// `without_kernels` depend on no kernel, and must pass.
fn run_without_gpu_code(program: &str, check_count: usize, without_kernels: &[&str]) {
    let printed = ends_with(1, &mut run_with_both_adapters(2, program));
    assert_eq!(printed.stderr, "");
    assert_eq!(verdicts(&printed.stdout).len(), check_count, "{printed:?}");
    for claim in without_kernels {
        assert_contains(&printed.stdout, &format!("ok     {claim}\n"));
    }
}

fn every_way_to_hand_work_to_a_kernel_is_accepted() {
    let printed = ends_with(1, &mut run_with_both_adapters(2, "kernels"));
    assert_eq!(verdicts(&printed.stdout).len(), 8, "{printed:?}");
    assert_contains(&printed.stdout, "ok     a work-group that is too large is refused\n");
}

fn a_graph_is_launched_and_updated() {
    run_without_gpu_code("graph", 3, &[]);
}

fn the_driver_is_called_on_a_queue() {
    let without_kernels =
        ["a native command has times", "a queue runs on the application's stream"];
    run_without_gpu_code("interop", 3, &without_kernels);
}

fn a_second_process_reads_each_allocation() {
    let stdout = succeeds_quietly(&mut run_with_both_adapters(1, "ipc"));
    assert_eq!(verdicts(&stdout).len(), 14, "{stdout}");

    // This is what the pool allocator gives up.
    let pooled = ends_with(1, run_with_both_adapters(1, "ipc").env("URTICK_ALLOCATOR", " Pool "));
    assert_contains(&pooled.stdout, "FAILED a second process reads 4 bytes");
}

fn the_extensions_are_accepted() {
    run_without_gpu_code("extensions", 6, &["memory is allocated in the queue's order"]);
}

fn main() -> ExitCode {
    let tests = named![fn();
        sycl_ls_lists_both_adapters,
        sycl_ls_describes_the_devices,
        the_host_is_offered_only_when_asked_for,
        without_a_gpu_the_other_adapter_works,
        transfers_work_on_cuda,
        a_compiled_kernel_is_launched_and_timed,
        no_ordering_rule_is_broken,
        the_applications_code_may_block_use_its_queue_and_throw,
        a_refused_launch_is_an_exception_and_a_line_with_its_cause,
        a_bad_setting_gets_one_line,
        every_way_to_hand_work_to_a_kernel_is_accepted,
        a_graph_is_launched_and_updated,
        the_driver_is_called_on_a_queue,
        a_second_process_reads_each_allocation,
        the_extensions_are_accepted,
    ];
    let has_oneapi = ["URTICK_TEST_ONEAPI", "URTICK_TEST_EXAMPLES", "URTICK_TEST_PLANTED"]
        .iter()
        .all(|name| env::var_os(name).is_some());
    let trials = tests.into_iter().chain(planted::tests()).map(|(name, test)| {
        if has_oneapi { common::trial(name, test) } else { common::skipped(name, "oneAPI") }
    });
    common::run(trials.collect())
}
