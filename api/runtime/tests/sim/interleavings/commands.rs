//! Native commands, graphs and a failing marker, while other threads submit.

use std::sync::Arc;

use urtick_runtime::{Command, Durations, Queue};

use super::{ORDERS, Shared, assert_disjoint, explore};
use crate::simulator::{Call, MICRO, Sim, Trigger};
use crate::support::{QueueKind, reported};

test_in_both_modes!(native_commands_nest_or_overlap_and_kernels_keep_their_order);
fn native_commands_nest_or_overlap_and_kernels_keep_their_order(durations: Durations) {
    explore(ORDERS, move || {
        let kernels = Shared::new(durations).race(3, |shared, number| {
            if number == 0 {
                return vec![reported(&shared.launch()), reported(&shared.launch())];
            }
            let before = shared.launch();
            let (native, nested) = shared.submit_native(|| {
                let nested = shared.launch();
                if number == 1 {
                    shared.queue.finish().unwrap();
                    nested.end().unwrap();
                }
                nested
            });
            let after = shared.launch();

            let [after, native, nested, before] = [&after, &native, &nested, &before].map(reported);
            assert!(before.end <= native.start && native.end <= after.start);
            assert!(native.encloses(nested), "{nested:?} is not in {native:?}");
            vec![before, nested, after]
        });
        assert_disjoint(kernels.concat());
    });
}

test_in_both_modes!(a_native_command_and_another_thread_submit_one_graph_to_each_others_queues);
fn a_native_command_and_another_thread_submit_one_graph_to_each_others_queues(
    durations: Durations,
) {
    explore(ORDERS, move || {
        let shared = Shared::new(durations);
        let second_queue = shared.fixture.queue(QueueKind::PROFILING);
        let graph = shared.fixture.graph(0, 5 * MICRO);
        let launches = shared.race(2, move |shared, number| {
            let launch_on = |queue: &Queue<Sim>| queue.submit(Command::graph(&graph), &[]).unwrap();
            if number == 0 {
                let (native, launch) = shared.submit_native(|| launch_on(&second_queue));
                native.wait().unwrap();
                reported(&launch)
            } else {
                reported(&launch_on(&shared.queue))
            }
        });
        assert_eq!(shared.fixture.world.count(Call::LaunchGraph), 2);
        assert_disjoint(launches);
    });
}

#[test]
fn a_graph_cannot_have_its_own_launch_as_a_node() {
    explore(ORDERS, || {
        let shared = Shared::new(Durations::Corrected);
        let graph = Arc::new(shared.fixture.open_graph(0, 5 * MICRO));
        // The graph is finalized before, during or after the attempt.
        let is_finalized = shared.race(2, move |_, number| {
            if number == 0 {
                assert!(graph.add(Command::graph(&graph), &[], &[]).is_err());
            } else {
                graph.finalize().unwrap();
            }
            assert!(graph.add(Command::graph(&graph), &[], &[]).is_err());
            graph.is_finalized()
        });
        assert!(is_finalized[1]);
    });
}

#[test]
fn of_two_graphs_that_are_added_to_each_other_at_most_one_takes_in_the_other() {
    explore(ORDERS, || {
        let shared = Shared::new(Durations::Corrected);
        let graphs = Arc::new([0; 2].map(|device| shared.fixture.open_graph(device, 5 * MICRO)));
        let is_parent = shared.race(2, {
            let graphs = Arc::clone(&graphs);
            move |_, number| graphs[number].add_graph(&graphs[1 - number], &[]).is_ok()
        });
        assert_ne!(is_parent, [true; 2]);

        // If both were refused, each is as it was. Either way, all four kernels can be launched
        // once.
        shared.fixture.world.reset_counts();
        for (number, graph) in graphs.iter().enumerate() {
            let is_used_up = is_parent[1 - number];
            assert_eq!(graph.finalize().is_err(), is_used_up);
            if !is_used_up {
                shared.queue.submit(Command::graph(graph), &[]).unwrap().wait().unwrap();
            }
        }
        assert_eq!(shared.fixture.world.executions().len(), 4);
    });
}

#[test]
fn two_graphs_cannot_have_each_others_launches_as_nodes() {
    explore(ORDERS, || {
        let shared = Shared::new(Durations::Corrected);
        let graphs = [0; 2].map(|device| shared.fixture.graph(device, 5 * MICRO));
        let is_accepted = shared.race(2, move |_, number| {
            graphs[number].add(Command::graph(&graphs[1 - number]), &[], &[]).is_ok()
        });
        assert_eq!(is_accepted, [false; 2]);
    });
}

test_in_both_modes!(a_kernel_whose_end_marker_fails_runs_once_among_others);
fn a_kernel_whose_end_marker_fails_runs_once_among_others(durations: Durations) {
    explore(ORDERS, move || {
        let shared = Shared::new(durations);
        let world = &shared.fixture.world;
        world.reset_counts();
        world.inside_call(Trigger::Next(Call::Launch), |world| world.fail(Call::Record, 1));
        let kernels =
            shared.race(2, |shared, _| [shared.launch(), shared.launch()].each_ref().map(reported));
        assert_eq!(world.count(Call::Launch), 4);
        assert_disjoint(kernels.concat());
    });
}
