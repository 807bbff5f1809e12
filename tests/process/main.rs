//! An adapter inside an application's process: its traces, its exits, its errors, and a short soak.
//!
//! Under `cargo xtask e2e` these tests run on HIP, and otherwise on the host and the CUDA stand-in,
//! with and without its CUPTI.

#[path = "../common/mod.rs"]
mod common;
mod errors;
mod health;
mod lifetime;
#[path = "../programs/mod.rs"]
mod programs;
mod traces;
mod wall;

use std::path::Path;
use std::process::ExitCode;

use common::{HipRuntime, named};
use errors::*;
use health::*;
use libtest_mimic::Trial;
use lifetime::*;
use programs::Backend;
use traces::*;
use wall::*;

/// A test, which gets an empty folder of its own.
type Test = fn(&Backend, &Path);

fn tests_of(backend: &Backend) -> Vec<(&'static str, Test)> {
    let mut tests = named![Test;
        a_fine_trace_has_each_command_and_bills_the_waits,
        a_coarse_trace_has_a_span_for_each_batch,
        a_graph_shows_its_nodes_only_in_a_fine_trace,
        the_wall_time_runs_from_the_start_to_the_real_end,
        each_clock_holds_the_run_in_order,
        the_adapter_alone_traces_only_when_told,
        a_killed_program_leaves_a_trace_that_says_so,
        every_exit_is_prompt_and_silent,
        idle_threads_sleep_and_take_no_signals,
        a_short_soak_breaks_no_rule_and_leaves_nothing,
    ];
    // What the user is told does not depend on the timer.
    if ["host", "cuda-standin", "hip"].contains(&backend.name) {
        tests.extend(named![Test;
            an_error_is_printed_once_and_an_answer_never,
            errors_can_be_silenced,
            the_log_has_every_failure_of_its_level,
            a_log_that_cannot_be_had_stops_no_program,
            local_memory_can_be_limited,
        ]);
    }
    if backend.name == "cuda-standin" {
        tests.extend(named![Test;
            a_fault_names_its_cause_and_the_unfinished_kernels,
            only_an_error_of_the_driver_aborts,
            nvml_is_loaded_for_the_first_query_that_needs_it,
            a_device_that_cannot_use_virtual_memory_is_named,
        ]);
    }
    if backend.is_hip() {
        tests.extend(named![Test; a_queue_that_is_never_finished_holds_no_more_with_time]);
    } else {
        // On HIP the compiler takes long to start, and writes files of its own.
        tests.extend(named![Test;
            a_capture_has_only_its_window,
            a_full_disk_stops_the_trace_and_not_the_program,
        ]);
    }
    if backend.name != "host" {
        tests.extend(named![Test; each_launch_of_a_captured_graph_is_traced]);
    }
    if ["cuda-standin", "hip"].contains(&backend.name) {
        tests.extend(named![Test; each_driver_call_of_a_capture_can_fail]);
    }
    if backend.has_driver() {
        tests.extend(named![Test; each_driver_call_can_fail]);
    }
    if backend.has_driver() && !backend.is_hip() {
        tests.extend(named![Test;
            each_driver_call_can_fail_while_tracing,
            each_driver_call_of_the_start_can_fail,
        ]);
    }
    tests
}

fn trials_of(backend: &Backend) -> Vec<Trial> {
    let mut trials = Vec::new();
    for (name, test) in tests_of(backend) {
        let backend = backend.clone();
        trials.push(common::trial(format!("{}::{name}", backend.name), move || {
            let dir = tempfile::tempdir().unwrap();
            test(&backend, dir.path());
        }));
    }
    trials
}

fn main() -> ExitCode {
    programs::serve_if_program();
    if let Some(runtime) = HipRuntime::installed().first() {
        let backends = [Backend::hip(runtime), Backend::hip_with_activity_records(runtime)];
        return common::run(backends.iter().flat_map(trials_of).collect());
    }
    let mut trials = vec![common::skipped("hip", "HIP")];
    trials.extend(trials_of(&Backend::host()));
    trials.extend(trials_of(&Backend::cuda()));
    trials.extend(trials_of(&Backend::cuda_with_cupti("cupti-standin-auto", "auto")));
    trials.extend(trials_of(&Backend::cuda_with_cupti("cupti-standin-activity", "activity")));
    common::run(trials)
}
