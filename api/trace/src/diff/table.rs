//! The tables of a comparison, and how each is made from the runs' figures.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::checks::Recorded;
use super::figures::{
    ALL_DEVICE_WORK, ALL_KERNELS, BUSIEST_DEVICE, Figure, Figures, RunFigures, WALL_TIME,
    WORKING_TIME,
};
use super::matching::{self, Member};
use super::{Row, Sample};
use crate::read::matching_name;
use crate::{Error, Result};

/// The rows of [`Table::Totals`], in their order.
const TOTALS: [&str; 5] = [WALL_TIME, WORKING_TIME, ALL_DEVICE_WORK, ALL_KERNELS, BUSIEST_DEVICE];

/// A table of a [`Diff`](super::Diff), which has a field for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Table {
    /// The wall time, and sums.
    Totals,
    /// The parts of the wall time.
    Wall,
    /// Kernels.
    Kernels,
    /// Copies, fills and prefetches.
    Transfers,
    /// Batches, graphs, host tasks and native commands.
    Others,
    /// The ranges' time on the host.
    Ranges,
    /// The ranges' time on the devices.
    RangeWork,
    /// The peaks of memory.
    Memory,
}

impl Table {
    /// All tables, in the order in which they are shown.
    pub const ALL: [Self; 8] = [
        Self::Totals,
        Self::Wall,
        Self::Kernels,
        Self::Transfers,
        Self::Others,
        Self::Ranges,
        Self::RangeWork,
        Self::Memory,
    ];

    /// The heading of the table's column of names.
    pub fn heading(self) -> &'static str {
        match self {
            Self::Totals => "Total",
            Self::Wall => "Part of the wall time",
            Self::Kernels => "Kernel",
            Self::Transfers => "Transfer",
            Self::Others => "Other work",
            Self::Ranges => "Range, on the host",
            Self::RangeWork => "Range, on the device",
            Self::Memory => "Peak memory",
        }
    }

    /// Whether the figures are nanoseconds. If not, they are bytes.
    pub fn is_time(self) -> bool {
        self != Self::Memory
    }

    /// The table's rows, or none if a side has not recorded its subject.
    pub(super) fn compare(self, sides: [&[RunFigures]; 2], recorded: Recorded) -> Vec<Row> {
        if !self.is_comparable(recorded) {
            return Vec::new();
        }
        let sides: [Vec<&Figures>; 2] =
            sides.map(|runs| runs.iter().map(|run| self.figures_of(run, recorded)).collect());
        let firsts = [first_of_each_name(&sides[0]), first_of_each_name(&sides[1])];

        let mut rows = Vec::new();
        for group in matching::groups([members(&firsts[0]), members(&firsts[1])]) {
            let [before, after] = [0, 1].map(|at| sample(&group[at], &firsts[at], &sides[at]));
            rows.push(Row::of(before, after, recorded.on_one_machine));
        }
        rows.retain(|row| row.samples().flat_map(|sample| &sample.values).any(|&value| value > 0));

        if self == Self::Totals {
            let is_wall = |row: &Row| row.name == WALL_TIME || row.name == WORKING_TIME;
            rows.retain(|row| if is_wall(row) { recorded.wall } else { recorded.work });
            rows.sort_by_key(|row| TOTALS.iter().position(|&name| name == row.name));
        } else {
            rows.sort_by_key(|row| Reverse((row.change.unsigned_abs(), row.median_before())));
        }
        rows
    }

    fn is_comparable(self, recorded: Recorded) -> bool {
        match self {
            Self::Totals => true,
            Self::Wall => recorded.wall,
            Self::Kernels | Self::Transfers | Self::Others => recorded.work,
            Self::Ranges => recorded.ranges,
            Self::RangeWork => recorded.ranges && recorded.work && recorded.nesting,
            Self::Memory => recorded.memory,
        }
    }

    fn figures_of(self, run: &RunFigures, recorded: Recorded) -> &Figures {
        let ranges = if recorded.nesting { &run.nested_ranges } else { &run.flat_ranges };
        match self {
            Self::Totals => &run.totals,
            Self::Wall => &run.wall,
            Self::Kernels => &run.kernels,
            Self::Transfers => &run.transfers,
            Self::Others => &run.others,
            Self::Ranges => &ranges.on_host,
            Self::RangeWork => &ranges.on_device,
            Self::Memory => &run.memory,
        }
    }
}

/// Each name of a side, with its figure in the first run that has it.
type Firsts<'a> = BTreeMap<&'a str, &'a Figure>;

fn first_of_each_name<'a>(runs: &[&'a Figures]) -> Firsts<'a> {
    let mut firsts = Firsts::new();
    for (name, figure) in runs.iter().copied().flatten() {
        firsts.entry(name).or_insert(figure);
    }
    firsts
}

fn members<'a>(firsts: &Firsts<'a>) -> Vec<Member<'a>> {
    firsts.iter().map(|(&name, figure)| Member { name, signature: figure.signature }).collect()
}

/// The sum of the named figures in each of a side's runs, or `None` without any names.
fn sample(names: &[&str], firsts: &Firsts<'_>, runs: &[&Figures]) -> Option<Sample> {
    if names.is_empty() {
        return None;
    }
    let mut sums = Vec::new();
    for run in runs {
        let mut sum = Figure::default();
        for figure in names.iter().filter_map(|&name| run.get(name)) {
            sum.add(figure);
        }
        sums.push(sum);
    }
    let short_names = names.iter().map(|name| firsts[name].short_name.clone()).collect();
    Some(Sample::of(names.iter().map(|&name| name.into()).collect(), short_names, &sums))
}

/// The rows that any of `texts` names. Fails if one of them names none.
pub(super) fn kernels_named(texts: &[String], kernels: &[Row]) -> Result<Vec<Row>> {
    let indices = Vec::from_iter(0..kernels.len());
    let names_of = |index: usize| kernels[index].samples().flat_map(Sample::names_and_symbols);
    let mut chosen = Vec::new();
    for text in texts.iter().map(|text| text.trim()) {
        let found = matching_name(text, &indices, names_of);
        if found.is_empty() {
            return Err(Error(format!(
                "neither side has a kernel {text:?}: `urtick diff --all` lists the kernels"
            )));
        }
        chosen.extend(found);
    }
    chosen.sort_unstable();
    chosen.dedup();
    Ok(chosen.into_iter().map(|index| kernels[index].clone()).collect())
}
