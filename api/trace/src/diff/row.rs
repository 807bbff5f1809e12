//! One compared figure, and whether its change is more than noise.

use std::collections::BTreeSet;

use serde::Serialize;

use super::figures::Figure;

/// With this many runs on each side, their spreads say something.
pub(super) const ENOUGH_RUNS: usize = 3;
/// With enough runs, the assumed noise is at most this many times the measured. So a program whose
/// runs agree closely can be judged closely. With less, unchanged programs failed now and then.
const MAX_ASSUMED_SPREADS: u64 = 4;

/// How a figure has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// Both medians are equal.
    Same,
    /// The change is no larger than [`Row::noise`].
    Noise,
    /// The figure has grown by more than the noise.
    More,
    /// The figure has shrunk by more than the noise.
    Less,
    /// No run before has the figure.
    New,
    /// No run after has the figure.
    Gone,
}

/// One figure in the runs of one side.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Sample {
    /// The figure's full name on this side, which may hold any characters. There are several for
    /// kernels that are compared as a sum.
    pub names: Vec<String>,
    /// The short form of each of `names`. These are safe to print.
    pub short_names: Vec<String>,
    /// For kernels, their symbols in any of the runs.
    #[serde(skip)]
    symbols: BTreeSet<String>,
    /// The median of `values`.
    pub median: u64,
    /// The distance from the lowest of `values` to the highest. From five runs on, up to a quarter of
    /// them are left out at each end, so that one disturbed run hides no change.
    pub spread: u64,
    /// The figure in each run, in the order of [`Side::runs`](super::Side::runs). It is 0 in a run
    /// that lacks it.
    pub values: Vec<u64>,
    /// The median number of launches, transfers, instances or allocations.
    pub count: Option<u64>,
    /// The median of the runs' [`scatter`](super::noise::AssumedNoise::scatter).
    #[serde(skip)]
    scatter: u64,
    /// The median of the runs' [`excess`](super::noise::AssumedNoise::excess).
    #[serde(skip)]
    excess: u64,
}

impl Sample {
    /// `runs` has the sum of the named figures in each run.
    pub(super) fn of(names: Vec<String>, short_names: Vec<String>, runs: &[Figure]) -> Self {
        let values: Vec<u64> = runs.iter().map(|figure| figure.value).collect();
        let has_count = runs.iter().any(|figure| figure.count.is_some());
        Self {
            names,
            short_names,
            symbols: runs.iter().flat_map(|figure| &figure.symbols).cloned().collect(),
            median: median(values.iter().copied()),
            spread: spread(&values),
            values,
            count: has_count.then(|| median(runs.iter().map(|figure| figure.count.unwrap_or(0)))),
            scatter: median(runs.iter().map(|figure| figure.noise.scatter as u64)),
            excess: median(runs.iter().map(|figure| figure.noise.excess as u64)),
        }
    }

    /// The texts in which `--kernel` searches.
    pub(super) fn names_and_symbols(&self) -> impl Iterator<Item = &str> {
        self.names.iter().chain(&self.short_names).chain(&self.symbols).map(String::as_str)
    }
}

/// One figure, before and after. Its unit is bytes for memory, and otherwise nanoseconds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Row {
    /// The name to show, which is the one after unless the figure is gone. It is safe to print.
    pub name: String,
    /// How the figure has changed.
    pub status: Status,
    /// The figure before, unless it is new.
    pub before: Option<Sample>,
    /// The figure after, unless it is gone.
    pub after: Option<Sample>,
    /// The median after, less the median before.
    pub change: i64,
    /// `change` as a fraction of the median before, unless that is 0.
    pub fraction: Option<f64>,
    /// The largest change that counts as noise.
    pub noise: u64,
    /// Whether the figure fails the gate.
    pub fails: bool,
}

impl Row {
    /// Compares two samples, of which at least one exists.
    pub(super) fn of(before: Option<Sample>, after: Option<Sample>, on_one_machine: bool) -> Self {
        let [old, new] = [&before, &after].map(median_or_zero);
        let size = i64::try_from(new.abs_diff(old)).unwrap_or(i64::MAX);
        let change = if new < old { -size } else { size };
        let noise = match (&before, &after) {
            (Some(before), Some(after)) => noise(before, after, on_one_machine),
            _ => 0,
        };
        let status = match change {
            _ if before.is_none() => Status::New,
            _ if after.is_none() => Status::Gone,
            0 => Status::Same,
            _ if change.unsigned_abs() <= noise => Status::Noise,
            1.. => Status::More,
            _ => Status::Less,
        };
        let fraction = (old > 0).then(|| change as f64 / old as f64);

        let mut row = Self {
            name: String::new(),
            status,
            before,
            after,
            change,
            fraction,
            noise,
            fails: false,
        };
        let shown = row.after.as_ref().or(row.before.as_ref());
        row.name = shown.map(|sample| sample.short_names[0].clone()).unwrap_or_default();
        if row.is_sum() {
            row.name += " and others";
        }
        row
    }

    /// Whether the row is the sum of several kernels that could not be told apart.
    pub fn is_sum(&self) -> bool {
        self.samples().any(|sample| sample.names.len() > 1)
    }

    /// The median before, which is 0 if the figure is new.
    pub fn median_before(&self) -> u64 {
        median_or_zero(&self.before)
    }

    /// Whether the change counts as noise although it is larger than the two sides' spreads.
    pub(super) fn is_only_assumed_noise(&self) -> bool {
        let measured = self.samples().map(|sample| sample.spread).fold(0, u64::saturating_add);
        self.status == Status::Noise && self.change.unsigned_abs() > measured
    }

    pub(super) fn samples(&self) -> impl Iterator<Item = &Sample> {
        self.before.iter().chain(&self.after)
    }
}

/// The largest change that counts as noise. It is the same if the sides are swapped.
fn noise(before: &Sample, after: &Sample, on_one_machine: bool) -> u64 {
    let [shorter, longer] =
        if before.median <= after.median { [before, after] } else { [after, before] };
    let measured = before.spread.saturating_add(after.spread);
    // However many runs there are on a machine, they are one sample of how machines differ.
    let fewest_runs = if on_one_machine { before.values.len().min(after.values.len()) } else { 1 };
    let mut scatter = shorter.scatter / fewest_runs as u64;
    if fewest_runs >= ENOUGH_RUNS {
        scatter = scatter.min(measured.saturating_mul(MAX_ASSUMED_SPREADS));
    }
    measured.max(scatter.saturating_add(longer.excess))
}

fn median_or_zero(sample: &Option<Sample>) -> u64 {
    sample.as_ref().map_or(0, |sample| sample.median)
}

/// The middle value, or the mean of the middle two. There has to be a value.
fn median(values: impl Iterator<Item = u64>) -> u64 {
    let mut sorted: Vec<u64> = values.collect();
    sorted.sort_unstable();
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

/// See [`Sample::spread`]. There has to be a value.
fn spread(values: &[u64]) -> u64 {
    let mut sorted = values.to_vec();
    sorted.sort_unstable();
    let last = sorted.len() - 1;
    let left_out = last / 4;
    sorted[last - left_out] - sorted[left_out]
}
