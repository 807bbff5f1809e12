//! urtick's own cost on the host, through the C ABI. It needs no GPU.

#[path = "../tests/null/mod.rs"]
mod null;

use std::hint::black_box;
use std::time::Instant;

use criterion::Criterion;
use urtick_bench::works::{Mode, Side};

fn main() {
    let (adapter, mut criterion) = (null::adapter(), Criterion::default().configure_from_args());
    let works = [
        ("launch", false, Mode::Plain),
        ("launch with an event", false, Mode::Timed),
        ("profiled launch", true, Mode::Timed),
        ("tag", false, Mode::Tag),
    ];
    for (name, profiling, mode) in works {
        let queue = adapter.queue(profiling);
        criterion.bench_function(name, |bencher| bencher.iter(|| adapter.submit(queue, mode, 1)));
    }
    let queue = adapter.queue(true);
    criterion.bench_function("reading four times", |bencher| {
        let round = |_| {
            let events = Vec::from_iter((0..100).map(|_| adapter.event(queue)));
            adapter.finish(queue);
            let began = Instant::now();
            events.iter().for_each(|event| _ = black_box(event.times()));
            began.elapsed() / 100
        };
        bencher.iter_custom(|rounds| (0..rounds).map(round).sum());
    });
    criterion.bench_function("global timestamps", |bencher| bencher.iter(|| adapter.now()));
    criterion.final_summary();

    for (name, profiling, mode) in works {
        println!("{name}: {} allocations in 100,000", null::allocations(&adapter, profiling, mode));
    }
    let (each, left) = null::bytes(&adapter, 1_000_000);
    println!("a million live events: {each} bytes each, and {left} bytes left after their release");
}
