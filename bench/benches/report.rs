//! How the report's time and memory grow with a trace. Each command has a wait of its own, which is
//! the most work for it.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::Instant;

use urtick_trace::frame;
use urtick_trace::read::Run;
use urtick_trace::record::*;
use urtick_trace::report::Report;

const NAMES: u32 = 40;

fn write(path: &Path, count: u64) -> std::io::Result<()> {
    let head = [
        Record::Process(Default::default()),
        Record::Sync(Sync::default()),
        Record::Device(Default::default()),
    ];
    let names = (0..NAMES).map(|id| Record::Name(id, format!("kernel_{id}")));
    let pair = |number: u64| {
        let (track, start) = (
            Track { device: 0, queue: 1, lane: number as u32 % 4 },
            1_000_000_000_000 + 30_000 * number,
        );
        let (place, length) =
            (Place { track, number }, 2000 + number.wrapping_mul(2654435761) % 16_000);
        let work = Work::Kernel(Kernel { name: number as u32 % NAMES, ..Kernel::default() });
        let (call, ran) = (
            Call { thread: 1, start, length: 4000 },
            [(place, Interval { start: start + 6000, length })].into(),
        );
        let wait = Wait {
            call: Call { start: start + 5000, length: length + 3000, ..call },
            kind: WaitKind::Event,
            after: [place].into(),
        };
        [Record::Command(Command { call, work, ran, nodes: Vec::new() }), Record::Wait(wait)]
    };
    let mut records = head
        .into_iter()
        .chain(names)
        .chain((0..count).flat_map(pair))
        .chain([Record::End(0)])
        .peekable();
    let mut file = File::create(path)?;
    while records.peek().is_some() {
        let mut chunk = Vec::new();
        records.by_ref().take(10_000).for_each(|record| _ = frame::encode(&record, &mut chunk));
        file.write_all(&[&frame::header(1, chunk.len())[..], &chunk].concat())?;
    }
    Ok(())
}

fn main() -> anyhow::Result<()> {
    let (dir, mut runs, mut ratios) = (tempfile::tempdir()?, Vec::new(), Vec::new());
    for count in [1_000_000, 10_000_000] {
        let path = dir.path().join(format!("{count}.urtrace"));
        write(&path, count)?;
        runs.push(Run::open(&[path])?);
    }
    for _ in 0..5 {
        let seconds = |run| {
            let began = Instant::now();
            Report::of(run, &|_| {}).map(|_| began.elapsed().as_secs_f64())
        };
        let (small, large) = (seconds(&runs[0])?, seconds(&runs[1])?);
        println!("1 million commands: {small:.2} s; 10 million: {large:.2} s");
        ratios.push(large / small);
    }
    ratios.sort_by(f64::total_cmp);
    let peak = urtick_bench::soak::memory("self", "VmHWM").unwrap_or(f64::NAN);
    println!(
        "median ratio {:.1}; at most {:.0} MB resident; the larger file has {:.0} MB",
        ratios[2],
        peak / 1e6,
        runs[1].size() as f64 / 1e6
    );
    Ok(())
}
