//! Alternates urtick with the bare driver, CUPTI and another adapter, and prints how they compare.
//!
//! Each contestant has a process of its own. Two take turns on one processor, round by round, so
//! that both meet the same state of the machine. One process can be a fifth slower than the next for
//! as long as it lives, so all are replaced several times. A ratio is the median over all pairs of rounds.

mod worker;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::Parser;
use tempfile::TempDir;

use Who::*;
use worker::Worker;

/// Measures what an adapter's profiling costs and how exact it is, on the first NVIDIA GPU
#[derive(Parser)]
#[command(name = "urtick-bench")]
struct Arguments {
    /// urtick's libur_adapter_cuda.so.0
    adapter: PathBuf,
    /// The adapter to compare it with, built for oneAPI 2025.3
    #[arg(long)]
    upstream: Option<PathBuf>,
    /// The program that examples/overhead.cpp compiles to, for the rows through SYCL
    #[arg(long)]
    sycl: Option<PathBuf>,
    /// How many processes each contestant has, one after the other
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..))]
    processes: u16,
    /// Pairs of rounds for each row, in each of those
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Only the rows whose names contain this
    #[arg(long)]
    only: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Who {
    Ours,
    Raw,
    /// More processes of ours, for works that leave a state behind.
    Crowded,
    Hoarding,
    Upstream,
    Bare,
    Cupti,
    Sycl,
    SyclCoarse,
    SyclFine,
    SyclUpstream,
}

/// A contestant and its work.
type Turn = (Who, &'static str);

/// A row's name, and the two turns whose costs it divides.
#[rustfmt::skip]
const COSTS: &[(&str, Turn, Turn)] = &[
    ("SYCL, in order, profiled / upstream", (Sycl, "in-order profiled"), (SyclUpstream, "in-order profiled")),
    ("SYCL, out of order, profiled / upstream", (Sycl, "profiled"), (SyclUpstream, "profiled")),
    ("SYCL, in order, profiled and read / upstream", (Sycl, "in-order profiled read"), (SyclUpstream, "in-order profiled read")),
    ("SYCL, in order, the reading alone / upstream", (Sycl, "in-order profiled read alone"), (SyclUpstream, "in-order profiled read alone")),
    ("SYCL, out of order, the reading alone / upstream", (Sycl, "profiled read alone"), (SyclUpstream, "profiled read alone")),
    ("SYCL, in order / upstream", (Sycl, "in-order"), (SyclUpstream, "in-order")),
    ("SYCL, out of order / upstream", (Sycl, "plain"), (SyclUpstream, "plain")),
    ("SYCL, in order, coarse trace / untraced", (SyclCoarse, "in-order long"), (Sycl, "in-order long")),
    ("SYCL, out of order, coarse trace / untraced", (SyclCoarse, "long"), (Sycl, "long")),
    ("SYCL, in order, fine trace / profiled", (SyclFine, "in-order long"), (Sycl, "in-order profiled long")),
    ("SYCL, out of order, fine trace / profiled", (SyclFine, "long"), (Sycl, "profiled long")),
    ("UR launch, no event / bare launch", (Ours, "submit plain"), (Bare, "submit plain")),
    ("UR launch, no event / upstream", (Ours, "submit plain"), (Upstream, "submit plain")),
    ("UR launch, profiled / bare launch and marker", (Ours, "submit timed"), (Bare, "submit timed")),
    ("UR launch, profiled / upstream", (Ours, "submit timed"), (Upstream, "submit timed")),
    ("UR launch, profiled / bare launch under CUPTI", (Ours, "submit timed"), (Cupti, "submit plain")),
    ("UR tag / bare marker", (Ours, "submit tag"), (Bare, "submit tag")),
    ("UR tag / upstream", (Ours, "submit tag"), (Upstream, "submit tag")),
    ("UR global timestamps / clock_gettime", (Ours, "now"), (Bare, "now")),
    ("UR allocate and free 4 KiB / upstream", (Ours, "allocate"), (Upstream, "allocate")),
    ("UR with a million live events / none", (Hoarding, "hoard 1000000"), (Ours, "submit timed")),
    ("UR on one of 256 queues / the only one", (Crowded, "crowd 256 1 timed"), (Ours, "submit timed")),
    ("UR 8 threads / upstream", (Crowded, "threads 8"), (Upstream, "threads 8")),
    ("UR 8 threads / bare launch and marker", (Crowded, "threads 8"), (Bare, "threads 8")),
    ("UR on 256 queues in turn / on one", (Crowded, "crowd 256 256 timed"), (Ours, "submit timed")),
    ("UR on 256 queues in turn / bare, two markers", (Crowded, "crowd 256 256 timed"), (Bare, "crowd 256 256 enclosed")),
    ("Bare on 256 streams, two markers / on one, one", (Bare, "crowd 256 256 enclosed"), (Bare, "submit timed")),
];

struct Bench {
    arguments: Arguments,
    /// Dropped before the folder, since they write there as they end.
    workers: HashMap<Who, Option<Worker>>,
    traces: TempDir,
}

/// The values below which these shares lie.
fn quantiles<const N: usize>(mut values: Vec<f64>, shares: [f64; N]) -> [f64; N] {
    values.sort_by(f64::total_cmp);
    shares.map(|share| values[(share * (values.len() - 1) as f64).round() as usize])
}

impl Bench {
    fn command(&self, who: Who) -> Result<Command> {
        let Arguments { adapter, upstream, sycl, .. } = &self.arguments;
        let library = match who {
            Upstream | SyclUpstream => {
                std::path::absolute(upstream.as_ref().context("it needs --upstream")?)?
            }
            Bare => "bare".into(),
            Cupti => "cupti".into(),
            _ => std::path::absolute(adapter)?,
        };
        let is_sycl = matches!(who, Sycl | SyclCoarse | SyclFine | SyclUpstream);
        let mut command = Command::new(if is_sycl {
            sycl.clone().context("it needs --sycl")?
        } else {
            std::env::current_exe()?
        });
        command.env(if is_sycl { "UR_ADAPTERS_FORCE_LOAD" } else { worker::VARIABLE }, library);
        command
            .env(urtick_sys::RELEASE_VARIABLE, urtick_sys::RELEASES[0].name)
            .env("URTICK_TRACE_DIR", self.traces.path());
        command.env("URTICK_DURATIONS", if who == Raw { "raw" } else { "corrected" });
        let level = [(SyclCoarse, "coarse"), (SyclFine, "fine")].into_iter().find(|it| it.0 == who);
        command.env("URTICK_TRACE", level.map_or("off", |it| it.1));
        Ok(command)
    }

    fn worker(&mut self, who: Who) -> Result<&mut Worker> {
        let command = self.command(who);
        let slot = match self.workers.entry(who) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Some(Worker::start(&mut command?)?)),
        };
        slot.as_mut().with_context(|| format!("{who:?} has failed"))
    }

    fn run(&mut self, who: Who, work: &str) -> Result<Vec<f64>> {
        let figures = self.worker(who)?.run(work).with_context(|| format!("{who:?} has failed"));
        figures.inspect_err(|_| _ = self.workers.insert(who, None))
    }

    fn wants(&self, row: &str) -> bool {
        let only = &self.arguments.only;
        only.is_empty() || only.iter().any(|part| row.contains(part))
    }

    /// Prints a row, or why it was skipped.
    fn row(&mut self, name: &str, figures: impl FnOnce(&mut Self) -> Result<String>) {
        if self.wants(name) {
            println!("{name:50} {}", figures(self).unwrap_or_else(|why| format!("skipped: {why}")));
        }
    }

    fn compare(&mut self, turns: [Turn; 2]) -> Result<Vec<[f64; 2]>> {
        // Threads that the first round starts stay free to run anywhere.
        turns.iter().try_for_each(|&(who, work)| self.run(who, work).map(drop))?;
        // SAFETY: this takes nothing.
        let processor = usize::try_from(unsafe { libc::sched_getcpu() })
            .ok()
            .filter(|_| !turns[0].1.starts_with("threads"));
        let pin = |bench: &mut Self, processor| {
            turns.iter().try_for_each(|turn| bench.worker(turn.0).map(|it| it.pin(processor)))
        };
        pin(self, processor)?;
        let rounds = 0..self.arguments.rounds;
        let pair =
            |_| Ok([self.run(turns[0].0, turns[0].1)?[0], self.run(turns[1].0, turns[1].1)?[0]]);
        let pairs = rounds.map(pair).collect::<Result<Vec<_>>>()?;
        pin(self, None).map(|()| pairs)
    }

    fn start_up(&mut self, work: &str) -> Result<String> {
        let once = |who| {
            let began = Instant::now();
            let mut worker = Worker::start(&mut self.command(who)?)?;
            worker.run(work).map(|_| began.elapsed().as_secs_f64() * 1e3)
        };
        let pairs = (0..3 * u32::from(self.arguments.processes))
            .map(|_| Ok([once(Sycl)?, once(SyclUpstream)?]));
        Ok(ratios(&pairs.collect::<Result<Vec<_>>>()?))
    }

    /// For each contestant: the median of its figures, and the 95th percentile of their sizes.
    fn spread(&mut self, work: &str, with_cupti: bool) -> Result<String> {
        self.run(Ours, work)?;
        let each = |who| {
            let figures = (who != Cupti || with_cupti).then(|| self.run(who, work).ok()).flatten();
            figures.map_or(format!("{:>18}", "-"), |figures| {
                let [worst] = quantiles(figures.iter().map(|it| it.abs()).collect(), [0.95]);
                format!("{:9.2}{worst:9.2}", quantiles(figures, [0.5])[0])
            })
        };
        Ok([Ours, Raw, Upstream, Cupti].map(each).concat())
    }

    fn costs(&mut self) {
        let wanted = COSTS.iter().filter(|row| self.wants(row.0));
        let mut rows = Vec::from_iter(wanted.map(|row| (row, Ok(Vec::new()))));
        for set in 1..=self.arguments.processes {
            eprintln!("processes: set {set} of {}", self.arguments.processes);
            for &mut (&(_, first, second), ref mut pairs) in &mut rows {
                if let Ok(earlier) = pairs {
                    *pairs = self.compare([first, second]).map(|new| [&earlier[..], &new].concat());
                }
            }
            self.workers.clear();
        }
        println!("{:50} {:>9}{:>9}{:>7}  quartiles", "Cost, in us", "first", "second", "ratio");
        for (row, pairs) in rows {
            self.row(row.0, |_| Ok(ratios(&pairs?)));
        }
        self.row("SYCL, memory of a fine trace / untraced, in MB", |bench| {
            let mut peak = |who| {
                (0..10)
                    .try_for_each(|_| bench.run(who, "in-order long").map(drop))
                    .and_then(|()| bench.worker(who)?.peak_memory())
            };
            Ok(ratios(&[[peak(SyclFine)? / 1e6, peak(Sycl)? / 1e6]]))
        });
        self.workers.clear();
        self.row("SYCL, start-up, in ms / upstream", |bench| bench.start_up("once"));
        self.row("SYCL, start-up, profiled, in ms / upstream", |bench| {
            bench.start_up("once profiled")
        });
    }

    fn accuracy(&mut self) {
        println!(
            "\n{:50} {:>18}{:>18}{:>18}{:>18}",
            "Median and p95, in us", "urtick", "raw", "upstream", "CUPTI"
        );
        for state in ["busy", "idle"] {
            for micros in [2, 10, 100, 1000] {
                let work = format!("time {state} spin {}", micros * 1000);
                self.row(&format!("Error, {state} queue, kernel of {micros} us"), |bench| {
                    bench.spread(&work, true)
                });
            }
            let graph = format!("graph {state}");
            self.row(&format!("Error, {state} queue, graph of 4 kernels"), |bench| {
                bench.spread(&graph, false)
            });
        }
        self.row("Error of the end, against the host's clock", |bench| {
            bench.spread("clock", false)
        });
        for (job, kibs) in [
            ("wide", [1024, 262144]),
            ("fill", [4, 16384]),
            ("copy", [4, 16384]),
            ("upload", [4, 262144]),
            ("download", [4, 262144]),
        ] {
            for kib in kibs {
                let work = format!("time busy {job} {}", kib << 10);
                self.row(&format!("Duration, busy queue, {job} of {kib} KiB"), |bench| {
                    bench.spread(&work, true)
                });
            }
        }
    }
}

fn ratios(pairs: &[[f64; 2]]) -> String {
    let [first, second] =
        [0, 1].map(|side| quantiles(pairs.iter().map(|pair| pair[side]).collect(), [0.5])[0]);
    let [low, ratio, high] =
        quantiles(pairs.iter().map(|[a, b]| a / b).collect(), [0.25, 0.5, 0.75]);
    format!("{first:9.3}{second:9.3}{ratio:7.2}  {low:.2}-{high:.2}")
}

fn main() -> Result<()> {
    if let Some(kind) = std::env::var_os(worker::VARIABLE) {
        return worker::serve(&kind);
    }
    let mut bench = Bench {
        arguments: Arguments::parse(),
        workers: HashMap::new(),
        traces: tempfile::tempdir()?,
    };
    let adapter = &bench.arguments.adapter;
    adapter.metadata().with_context(|| format!("cannot read {adapter:?}"))?;
    bench.costs();
    bench.accuracy();
    Ok(())
}
