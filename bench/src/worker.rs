//! A contestant's process. It reads the name of a work, and writes a line of figures.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Error, Result, ensure};
use urtick_bench::adapter::Adapter;
use urtick_bench::bare::Bare;
use urtick_bench::cupti::Cupti;
use urtick_bench::works::{ROUND, Works, cost};
use urtick_driver::HostTime;

/// Makes this program a worker: it is `bare`, `cupti` or the path of an adapter.
pub const VARIABLE: &str = "URTICK_BENCH_WORKER";

pub fn serve(kind: &OsStr) -> Result<()> {
    if kind == "bare" || kind == "cupti" {
        let mut works = Works::new(Bare::new((kind == "cupti").then(Cupti::start).transpose()?)?);
        let now =
            || cost(ROUND, || (0..ROUND).for_each(|_| _ = std::hint::black_box(HostTime::now())));
        return answer(|words| if words == ["now"] { Some(now()) } else { works.run(words) });
    }
    urtick_conformance::api::load(kind, &urtick_sys::RELEASES[0]).map_err(Error::msg)?;
    let (mut works, mut kept) = (Works::new(Adapter::new().map_err(Error::msg)?), Vec::new());
    answer(|words| works.run_own(words, &mut kept))
}

fn answer(mut work: impl FnMut(&[&str]) -> Option<Vec<f64>>) -> Result<()> {
    for line in std::io::stdin().lines() {
        let figures = work(&Vec::from_iter(line?.split(' '))).context("there is no such work")?;
        println!("{}", Vec::from_iter(figures.iter().map(f64::to_string)).join(" "));
    }
    Ok(())
}

/// The other side of one.
pub struct Worker {
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Worker {
    pub fn start(command: &mut Command) -> Result<Self> {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child =
            spawned.with_context(|| format!("cannot start {:?}", command.get_program()))?;
        let answers = BufReader::new(child.stdout.take().context("it is piped")?).lines();
        Ok(Self { child, answers })
    }

    pub fn run(&mut self, work: &str) -> Result<Vec<f64>> {
        writeln!(self.child.stdin.as_ref().context("it is piped")?, "{work}")?;
        let figures = self.answers.next().context("its process has ended")??;
        let figures: Vec<f64> = figures.split(' ').map(str::parse).collect::<Result<_, _>>()?;
        ensure!(!figures.is_empty(), "it gave no figure");
        Ok(figures)
    }

    /// Keeps its first thread on one processor, or lets it run where this process may.
    pub fn pin(&self, processor: Option<usize>) {
        // SAFETY: a set of processors is plain bits, and has the size that is passed.
        unsafe {
            let mut set = std::mem::zeroed();
            match processor {
                Some(processor) => libc::CPU_SET(processor, &mut set),
                None => _ = libc::sched_getaffinity(0, size_of_val(&set), &mut set),
            }
            libc::sched_setaffinity(self.child.id() as i32, size_of_val(&set), &set);
        }
    }

    /// The most memory that it has had resident, in bytes.
    pub fn peak_memory(&self) -> Result<f64> {
        urtick_bench::soak::memory(&self.child.id().to_string(), "VmHWM")
            .context("there is no VmHWM")
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}
