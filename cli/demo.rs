//! `urtick demo`: copies, kernels and tags on a real device, checked and timed.

use std::io::Write;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use comfy_table::{CellAlignment, Table, presets};
use urtick_runtime::{
    Allocation, Command, Context, Driver, ErrorKind, HostTime, MemoryKind, Platform, Queue,
    QueueOptions, Saxpy, Times,
};

use crate::backend::{Backend, Task};

const ELEMENTS: usize = 1 << 22;
const BYTES: usize = ELEMENTS * size_of::<f32>();
const TIMELINE_WIDTH: usize = 32;

pub fn run(wanted: Option<Backend>, out: &mut impl Write) -> Result<()> {
    let backends = Backend::value_variants().iter().filter(|&&it| wanted.is_none_or(|w| w == it));
    for backend in backends {
        match backend.with_platform(&mut Demo(out)) {
            Ok(outcome) => return outcome,
            Err(why) if wanted.is_none() && why.kind() == ErrorKind::Unavailable => {}
            Err(why) => bail!("cannot use the {backend} back end: {why}"),
        }
    }
    bail!("no back end has a device")
}

struct Demo<'a, W>(&'a mut W);

impl<W: Write> Task for Demo<'_, W> {
    type Output = Result<()>;

    fn run<D: Driver>(&mut self, backend: Backend, platform: &Platform<D>) -> Result<()> {
        let device = &platform.devices()[0];
        let mut options = QueueOptions::default();
        (options.out_of_order, options.profiling) = (true, true);
        let queue = Queue::new(&Context::new(std::slice::from_ref(device))?, device, options)?;
        let commands = measure(&queue)?;

        let (out, clock) = (&mut self.0, device.clock_stats());
        writeln!(out, "{} ({backend}), one out-of-order queue, times in µs\n", device.info().name)?;
        writeln!(out, "{}\n", table(&commands).trim_fmt())?;
        writeln!(out, "All {ELEMENTS} results are right, and the times are in order.")?;
        writeln!(
            out,
            "Clock: steps of {} ns, within {:.1} µs of the host's, {} samples, {} corrections.",
            device.timer_resolution()?.as_nanos(),
            micros(clock.uncertainty),
            clock.samples,
            clock.corrections,
        )?;
        Ok(())
    }
}

/// Works out `y = 3x + (2x + 1)` twice, checks it, and returns the second round's times.
fn measure<D: Driver>(queue: &Queue<D>) -> Result<Vec<(&'static str, Times)>> {
    let allocate = |kind| Allocation::new(queue.context(), queue.device(), kind, BYTES);
    let (x, y) = (allocate(MemoryKind::Device)?, allocate(MemoryKind::Device)?);
    let (input, output) = (allocate(MemoryKind::Host)?, allocate(MemoryKind::Host)?);
    let values: Vec<f32> = (0..ELEMENTS).map(|index| (index % 1000) as f32).collect();
    queue.write(input.span(), &values, &[])?;
    let saxpy = Saxpy::new(queue)?;

    let round = || -> Result<_> {
        let begin = queue.submit(Command::tag(), &[])?;
        let upload = queue.submit(Command::copy(x.span(), input.span()), &[])?;
        let fill = queue.submit(Command::fill(y.span(), &1_f32.to_ne_bytes()), &[])?;
        let first = saxpy.submit(queue, 2.0, x.span(), y.span(), &[&upload, &fill])?;
        let second = saxpy.submit(queue, 3.0, x.span(), y.span(), &[&first])?;
        let download = queue.submit(Command::copy(output.span(), y.span()), &[&second])?;
        let end = queue.submit(Command::tag(), &[])?;
        queue.finish()?;
        Ok([
            begin.times()?,
            upload.times()?,
            fill.times()?,
            first.times()?,
            second.times()?,
            download.times()?,
            end.times()?,
        ])
    };
    // The first round pays for making streams and touching pages.
    round()?;
    let times = round()?;

    let mut results = vec![0_f32; ELEMENTS];
    queue.read(&mut results, output.span(), &[])?;
    let wrong = values.iter().zip(&results).filter(|&(x, y)| *y != 5.0 * x + 1.0).count();
    ensure!(wrong == 0, "{wrong} of {ELEMENTS} results are wrong");
    let waits = [(0, 1), (0, 2), (1, 3), (2, 3), (3, 4), (4, 5), (5, 6)];
    let ordered = waits.iter().all(|&(before, after)| times[before].end <= times[after].start)
        && times.iter().all(|it| [it.queued, it.submit, it.start, it.end].is_sorted());
    ensure!(ordered, "the times are out of order: {times:?}");

    let names = ["tag", "copy x in", "fill y", "y += 2x", "y += 3x", "copy y out", "tag"];
    Ok(names.into_iter().zip(times).collect())
}

fn table(commands: &[(&str, Times)]) -> Table {
    let origin = commands.iter().map(|(_, times)| times.queued).min().unwrap_or_default();
    let whole = commands.iter().map(|(_, times)| times.end).max().unwrap_or_default() - origin;
    let column = |time: HostTime| {
        ((time - origin).div_duration_f64(whole) * (TIMELINE_WIDTH - 1) as f64).round() as usize
    };

    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    table.set_header([
        "command",
        "queued",
        "submit",
        "start",
        "end",
        "duration",
        "· waiting  █ running",
    ]);
    for (name, times) in commands {
        let (queued, start, end) = (column(times.queued), column(times.start), column(times.end));
        let running =
            if times.start == times.end { "|".into() } else { "█".repeat((end - start).max(1)) };
        let bar = format!("{}{}{running}", " ".repeat(queued), "·".repeat(start - queued));
        let spans = [times.queued, times.submit, times.start, times.end].map(|time| time - origin);
        let numbers =
            spans.into_iter().chain([times.duration()]).map(|it| format!("{:.1}", micros(it)));
        table.add_row([name.to_string()].into_iter().chain(numbers).chain([bar]));
    }
    table
        .column_iter_mut()
        .skip(1)
        .take(5)
        .for_each(|it| it.set_cell_alignment(CellAlignment::Right));
    table
}

fn micros(span: Duration) -> f64 {
    span.as_secs_f64() * 1e6
}
