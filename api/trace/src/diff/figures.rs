//! Keeps those figures of a run's report that are compared. A report can be large, and a side can
//! have many.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::matching::Signature;
use super::noise::AssumedNoise;
use super::runs::{Runs, path_of};
use crate::read::names::printable;
use crate::read::{Filter, Progress, Run};
use crate::report::{FullDevice, FullLine, FullProcess, FullReport, Part, RangeLine};
use crate::{Error, FullLevel, Result, Timer};

pub(super) const WALL_TIME: &str = "wall time";
pub(super) const WORKING_TIME: &str = "working time";
pub(super) const ALL_KERNELS: &str = "all kernels";
pub(super) const ALL_DEVICE_WORK: &str = "all device work";
pub(super) const BUSIEST_DEVICE: &str = "kernels of the busiest device";

/// The parts of the wall time that are no working time. They are mostly the driver's and the
/// system's, and differ widely between two runs of one program.
const OVERHEAD: [Part; 4] = [Part::BeforeSycl, Part::SettingUp, Part::Exit, Part::NotRecorded];

/// One figure of one run.
#[derive(Clone, Debug, Default)]
pub(super) struct Figure {
    /// The name to show. It is safe to print.
    pub short_name: String,
    /// The symbols of the kernels that the figure adds up.
    pub symbols: Vec<String>,
    /// Nanoseconds or bytes.
    pub value: u64,
    /// The noise that a time is taken to have. Memory has none.
    pub noise: AssumedNoise,
    /// The launches, transfers, instances or allocations. A sum has none.
    pub count: Option<u64>,
    pub signature: Signature,
}

impl Figure {
    fn named(name: &str, value: u64, noise: AssumedNoise) -> Self {
        Self { short_name: printable(name), value, noise, ..Self::default() }
    }

    fn on_host(name: &str, nanos: u64) -> Self {
        Self::named(name, nanos, AssumedNoise::on_host(nanos))
    }

    fn of_line(line: &FullLine, has_markers: bool) -> Self {
        Self {
            short_name: line.short_name.clone(),
            symbols: line.symbol.iter().cloned().collect(),
            value: line.total_ns,
            noise: AssumedNoise::of_line(line, has_markers),
            count: Some(line.count),
            signature: Signature::of(line.count, line.resources.as_ref()),
        }
    }

    /// A part of this time, with its share of the noise.
    fn part(&self, name: &str, nanos: u64) -> Self {
        Self::named(name, nanos, self.noise.of_part(nanos, self.value))
    }

    pub fn add(&mut self, other: &Self) {
        self.value = self.value.saturating_add(other.value);
        self.noise.add(other.noise);
        self.symbols.extend_from_slice(&other.symbols);
        if let Some(more) = other.count {
            self.count = Some(self.count.unwrap_or(0).saturating_add(more));
        }
    }
}

/// The figures of one table, by their full names.
pub(super) type Figures = BTreeMap<String, Figure>;

/// Adds `figure` to any other of its name, as when two kernels have one Kokkos label.
fn insert(figures: &mut Figures, name: &str, figure: Figure) {
    match figures.get_mut(name) {
        Some(known) => known.add(&figure),
        None => {
            figures.insert(name.into(), figure);
        }
    }
}

/// The ranges of a run, under one way of naming them.
#[derive(Default)]
pub(super) struct RangeFigures {
    pub on_host: Figures,
    pub on_device: Figures,
}

impl RangeFigures {
    fn add(&mut self, title: &str, range: &RangeLine, device_work: &Figure) {
        let signature = Signature::of(range.count, None);
        let counted = |figure| Figure { count: Some(range.count), signature, ..figure };
        insert(&mut self.on_host, title, counted(Figure::on_host(title, range.host_ns)));
        if let Some(device_ns) = range.device_ns {
            insert(&mut self.on_device, title, counted(device_work.part(title, device_ns)));
        }
    }
}

/// All that is compared of one run.
pub(super) struct RunFigures {
    pub path: PathBuf,
    pub level: FullLevel,
    pub format_version: u16,
    pub programs: BTreeSet<String>,
    pub devices: BTreeSet<String>,
    pub timers: BTreeSet<Timer>,
    /// The boot ids of the machines that the run was on.
    pub boots: BTreeSet<String>,
    pub processes: usize,
    pub wall_is_complete: bool,
    /// Whether the trace was cut or damaged, or lacks commands.
    pub is_incomplete: bool,
    /// Whether some copies have the host's time in them, and so are not among the devices' work.
    pub has_copies_on_host: bool,
    pub warnings: Vec<String>,

    pub totals: Figures,
    pub wall: Figures,
    pub kernels: Figures,
    pub transfers: Figures,
    pub others: Figures,
    /// The ranges by their paths, as in `step > forces`.
    pub nested_ranges: RangeFigures,
    /// The ranges by their own names alone, which is how a summary has them.
    pub flat_ranges: RangeFigures,
    pub memory: Figures,
}

impl RunFigures {
    /// Reports on each run in turn. Fails if one has no work.
    pub fn of_each(runs: &Runs, filter: &Filter, progress: Progress<'_>) -> Result<Vec<Self>> {
        let read = |run: &Run| {
            let path = path_of(run);
            let mut run = run.clone();
            run.select(filter, progress).map_err(|error| Error(format!("in {path:?}, {error}")))?;
            let report = FullReport::of(&run, progress)?;
            if report.lines().next().is_none() {
                let part = report.filter.map(|flags| format!(" with {flags}")).unwrap_or_default();
                return Err(Error(format!(
                    "{path:?} is an empty run{part}: no device did any work, so there is nothing \
                     to compare"
                )));
            }
            Ok(Self::of(&run, &report))
        };
        runs.all().iter().map(read).collect()
    }

    fn of(run: &Run, report: &FullReport) -> Self {
        let processes = &report.processes;
        let workers = processes.iter().filter(|process| !process.devices.is_empty());
        let timers: BTreeSet<Timer> = report.devices().flat_map(timers_of).collect();
        let has_markers = timers.contains(&Timer::Markers);
        let wall = wall_parts(processes);
        let totals = totals(report, &wall, has_markers);
        let (nested_ranges, flat_ranges) = ranges(&report.ranges, &totals[ALL_DEVICE_WORK]);
        Self {
            path: path_of(run).into(),
            level: report.level,
            format_version: processes[0].summary.format_version,
            programs: workers.map(|process| printable(&process.program)).collect(),
            devices: report.devices().map(|device| printable(&device.name)).collect(),
            timers,
            boots: run.files.iter().map(|file| file.process.boot.clone()).collect(),
            processes: processes.len(),
            wall_is_complete: processes.iter().all(|process| process.wall_is_complete),
            is_incomplete: processes.iter().any(is_incomplete),
            has_copies_on_host: report.transfers.iter().any(|line| line.device_ns < line.total_ns),
            warnings: report.warnings.clone(),
            totals,
            wall,
            kernels: lines(&report.kernels, has_markers),
            transfers: lines(&report.transfers, has_markers),
            others: lines(&report.others, has_markers),
            nested_ranges,
            flat_ranges,
            memory: peaks(processes),
        }
    }
}

/// A trace of version 1 names no timer, and was timed by markers.
fn timers_of(device: &FullDevice) -> Vec<Timer> {
    match device.timers.as_slice() {
        [] => vec![Timer::Markers],
        timers => timers.iter().map(|used| used.timer).collect(),
    }
}

fn is_incomplete(process: &FullProcess) -> bool {
    process.summary.lacks_end() || process.lacks_commands()
}

fn lines(lines: &[FullLine], has_markers: bool) -> Figures {
    let mut figures = Figures::new();
    for line in lines {
        insert(&mut figures, &line.name, Figure::of_line(line, has_markers));
    }
    figures
}

/// The processes' mean of each part, as the report's text has it.
fn wall_parts(processes: &[FullProcess]) -> Figures {
    let mut figures = Figures::new();
    for part in processes.iter().flat_map(|process| &process.wall) {
        let share = part.ns / processes.len() as u64;
        insert(&mut figures, part.name, Figure::on_host(part.name, share));
    }
    figures
}

/// The sums. There always is one of [`ALL_DEVICE_WORK`], since the report has work.
fn totals(report: &FullReport, wall: &Figures, has_markers: bool) -> Figures {
    let mut figures = Figures::new();
    let mut add = |name: &str, whole: &Figure, nanos: u64| {
        insert(&mut figures, name, whole.part(name, nanos));
    };
    for (name, part) in wall {
        add(WALL_TIME, part, part.value);
        if OVERHEAD.iter().all(|overhead| overhead.name() != name) {
            add(WORKING_TIME, part, part.value);
        }
    }
    for line in &report.kernels {
        add(ALL_KERNELS, &Figure::of_line(line, has_markers), line.total_ns);
    }
    for line in report.lines() {
        add(ALL_DEVICE_WORK, &Figure::of_line(line, has_markers), line.device_ns);
    }

    // Sums do not show that work has moved from one rank or device to another.
    if let Some(kernels) = figures.get(ALL_KERNELS)
        && report.devices().count() > 1
    {
        let nanos = report.devices().map(|device| device.kernel_ns).max().unwrap_or(0);
        figures.insert(BUSIEST_DEVICE.into(), kernels.part(BUSIEST_DEVICE, nanos));
    }
    figures
}

/// The ranges by their paths, and by their own names.
fn ranges(lines: &[RangeLine], device_work: &Figure) -> (RangeFigures, RangeFigures) {
    let mut nested = RangeFigures::default();
    let mut flat = RangeFigures::default();
    let mut paths: Vec<String> = Vec::new();
    for range in lines {
        let title = range.title();
        let path = match range.parent {
            Some(parent) => format!("{} > {title}", paths[parent]),
            None => title.clone(),
        };
        flat.add(&title, range, device_work);
        nested.add(&path, range, device_work);
        paths.push(path);
    }
    (nested, flat)
}

/// For each heap, the highest peak that any process had.
fn peaks(processes: &[FullProcess]) -> Figures {
    let mut figures = Figures::new();
    for heap in processes.iter().flat_map(|process| &process.memory.heaps) {
        let usage = &heap.usage;
        if figures.get(&usage.name).is_none_or(|highest| highest.value < usage.peak_bytes) {
            let peak = Figure::named(&usage.name, usage.peak_bytes, AssumedNoise::default());
            figures.insert(usage.name.clone(), Figure { count: Some(usage.count), ..peak });
        }
    }
    figures
}
