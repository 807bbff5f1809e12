//! Traces of several threads that submit at once.

use std::sync::{Arc, Mutex};

use urtick_runtime::{Command, Durations, Request, TraceLevel};

use super::{HARDWARE, ORDERS, Shared, explore};
use crate::simulator::{MICRO, MILLI};
use crate::support::{QueueKind, Setup, Trace, reported};

/// Runs a test of a traced fixture in many orders, and then checks the trace of each.
fn explore_traced(durations: Durations, level: TraceLevel, test: fn(Shared), check: fn(&Trace)) {
    let folders = Arc::new(Mutex::new(Vec::new()));
    explore(ORDERS, {
        let folders = Arc::clone(&folders);
        move || {
            let folder = tempfile::tempdir().unwrap();
            let setup = Setup::new(&[HARDWARE], durations).with_trace(level, folder.path());
            folders.lock().unwrap().push(folder);
            test(Shared::from_setup(setup));
        }
    });
    // A trace ends with its device, which the poller may be the last to let go of.
    for folder in folders.lock().unwrap().iter() {
        let trace = Trace::read(folder.path());
        trace.assert_whole();
        check(&trace);
    }
}

/// Three threads that submit 5 kernels, 2 launches of a graph of 2 kernels, and a native command.
fn submit_every_kind(shared: Shared) {
    let graph = shared.fixture.graph(0, 5 * MICRO);
    shared.race(3, move |shared, number| {
        let Shared { fixture, queue } = shared;
        match number {
            0 => {
                shared.submit_native(|| shared.launch().wait().unwrap());
                shared.launch();
            }
            1 => {
                fixture.launch_without_event(queue, 5 * MICRO).unwrap();
                queue.enqueue(Command::graph(&graph), Request::after(&[])).unwrap();
                // The poller finds the queue quiet.
                fixture.world.skip(10 * MILLI);
                queue.finish().unwrap();
            }
            _ => {
                let own_queue = fixture.queue(QueueKind::OUT_OF_ORDER);
                let kernel = shared.launch();
                let launch = own_queue.submit(Command::graph(&graph), &[&kernel]).unwrap();
                fixture.launch_without_event(&own_queue, 5 * MICRO).unwrap();
                assert!(reported(&kernel).end <= reported(&launch).start);
            }
        }
    });
}

test_in_both_modes!(a_fine_trace_has_each_command_once);
fn a_fine_trace_has_each_command_once(durations: Durations) {
    explore_traced(durations, TraceLevel::Fine, submit_every_kind, |trace| {
        assert_eq!(trace.kernels().len(), 5 + 2 * 2, "{trace:?}");
        assert_eq!(trace.native_commands().len(), 1, "{trace:?}");
    });
}

test_in_both_modes!(a_coarse_trace_counts_each_command_once);
fn a_coarse_trace_counts_each_command_once(durations: Durations) {
    explore_traced(durations, TraceLevel::Coarse, submit_every_kind, |trace| {
        // A graph's launch is a slice of its own, and no part of a batch.
        assert_eq!(trace.batched_commands(), 5 + 1, "{trace:?}");
    });
}
