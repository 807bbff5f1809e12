//! Traces in virtual time.

use std::time::Duration;

use urtick_runtime::{Command, Queue, TraceLevel};
use urtick_trace::read::{Item, Labels, Run, Span, Summary};

use crate::bench::*;
use crate::driver::{Hardware, PERFECT, Sim};

/// The call and the span of each slice.
fn trace(
    hardware: Hardware,
    level: TraceLevel,
    program: impl FnOnce(&Bench, &Queue<Sim>),
) -> (Vec<[Span; 2]>, Summary) {
    let dir = tempfile::tempdir().unwrap();
    let bench =
        Bench::with(&[hardware], |it| (it.trace.level, it.trace.dir) = (level, dir.path().into()));
    program(&bench, &bench.queue(0, false, false));
    drop(bench);
    let mut slices = Vec::new();
    let take = |item: Item<'_>, _: &Labels| {
        slices.extend(if let Item::Slice(it) = item { Some([it.call, it.span]) } else { None })
    };
    let summary = Run::open(&[dir.path()]).unwrap().files[0]
        .walk(&mut Labels::default(), &|_| {}, take)
        .unwrap();
    (slices, summary)
}

fn post(bench: &Bench, queue: &Queue<Sim>, nanos: u64) {
    bench.kernel(nanos, |kernel| queue.post(kernel, &[])).unwrap();
}

/// kineto#1380, pytorch#192021 and roctracer#104
#[test]
fn a_long_trace_loses_nothing_and_keeps_its_order() {
    for drift_ppm in [-100.0, 100.0] {
        let (slices, summary) = trace(
            Hardware { drift_ppm, jitter: 27, ..PERFECT },
            TraceLevel::Fine,
            |bench, queue| {
                for idle in [Duration::ZERO, 600 * SECOND, 7 * DAY] {
                    bench.world.sleep(idle);
                    (0..50).for_each(|_| post(bench, queue, 100));
                }
            },
        );
        assert!(
            slices
                .iter()
                .all(|[call, span]| (call.start..call.start + 20 * MICRO).contains(&span.start))
        );
        assert!(slices.windows(2).all(|pair| pair[0][1].end <= pair[1][1].start));
        assert_eq!(
            (slices.len(), summary.rows.len(), summary.cut, summary.unfinished),
            (150, 1, false, 0)
        );
    }
}

#[test]
fn tracing_adds_no_synchronisation_and_a_coarse_trace_few_markers() {
    for (level, most) in [(TraceLevel::Coarse, 3), (TraceLevel::Fine, 2000)] {
        trace(PERFECT, level, |bench, queue| {
            (0..1000).for_each(|_| post(bench, queue, MILLI));
            bench.world.sleep(SECOND / 2);
            assert!(bench.world.calls("synchronize") == 0 && bench.world.calls("record") <= most);
        });
    }
}

#[test]
fn in_a_burst_a_coarse_trace_asks_the_device_no_more_than_submission_does() {
    let [untraced, coarse] = [TraceLevel::Off, TraceLevel::Coarse].map(|level| {
        let dir = tempfile::tempdir().unwrap();
        let bench = Bench::with(&[PERFECT], |it| {
            (it.trace.level, it.trace.dir) = (level, dir.path().into())
        });
        let queue = bench.queue(0, false, false);
        for _ in 0..50 {
            (0..200).for_each(|_| {
                drop(bench.kernel(MILLI, |kernel| queue.submit(kernel, &[])).unwrap())
            });
            bench.world.sleep(Duration::from_millis(1));
        }
        // Each try for a sample of the clock asks up to 5 times.
        bench.world.calls("query") - 5 * bench.world.calls("record sample")
    });
    assert!(coarse <= untraced, "{coarse} questions against {untraced}");
}

#[test]
fn a_batch_does_not_begin_with_a_command_that_was_refused() {
    let (slices, summary) = trace(PERFECT, TraceLevel::Coarse, |bench, queue| {
        bench.world.state().failing.insert("launch", 1);
        bench.kernel(MICRO, |kernel| queue.post(kernel, &[])).unwrap_err();
        bench.world.state().now += MILLI;
        post(bench, queue, 10 * MICRO);
    });
    assert!(matches!(slices[..], [[_, span]] if span.length() < 20 * MICRO), "{slices:?}");
    assert_eq!((summary.unfinished, summary.dropped), (0, 0));
}

#[test]
fn a_batch_ends_with_its_work_and_not_with_a_late_wait() {
    for (count, slack) in [(1, 10 * MICRO), (20, 5 * MILLI)] {
        let (slices, _) = trace(PERFECT, TraceLevel::Coarse, |bench, queue| {
            (0..count).for_each(|_| post(bench, queue, 10 * MICRO));
            bench.world.sleep(SECOND / 2);
            queue.finish().unwrap();
        });
        assert!(
            matches!(slices[..], [[_, span]] if (count * 10 * MICRO..count * 10 * MICRO + slack).contains(&span.length())),
            "{slices:?}"
        );
    }
}

#[test]
fn what_there_is_no_room_for_is_counted() {
    let (slices, summary) = trace(PERFECT, TraceLevel::Fine, |bench, queue| {
        post(bench, queue, 1000 * MILLI);
        (1..70_000).for_each(|_| post(bench, queue, 0));
    });
    assert!(summary.dropped > 0 && slices.len() as u64 + summary.dropped == 70_000, "{summary:?}");
}

#[test]
fn a_captured_launch_of_a_graph_leaves_the_nodes_of_the_one_before_alone() {
    let (slices, _) = trace(PERFECT, TraceLevel::Fine, |bench, queue| {
        let graph = bench.graph(MILLI);
        queue.native().unwrap();
        for is_capturing in [false, true] {
            bench.world.state().is_capturing = is_capturing;
            queue.post(Command::graph(&graph), &[]).unwrap();
        }
        bench.world.state().is_capturing = false;
    });
    let nodes = slices.iter().filter(|[_, span]| span.length() == MILLI);
    let starts = Vec::from_iter(nodes.map(|[call, span]| (span.start - call.start) / MILLI));
    assert_eq!(starts, [0, 1], "{slices:?}");
}
