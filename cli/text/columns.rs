//! The columns of the tables of work, and how a figure that is only a bound is marked.

use urtick_trace::read::Bound;
use urtick_trace::report::{FullLine, Resources, bytes, time};

use super::heading::{BANDWIDTH, COUNT, Heading, MAX, MEDIAN, Priority, WHERE};

/// The cell for a figure that does not apply, or is not known.
pub const NOTHING: &str = "-";

/// A column of figures in a table of [`FullLine`]s.
#[derive(Clone, Copy)]
pub struct Column {
    pub heading: Heading<'static>,
    pub cell: fn(&FullLine) -> String,
}

pub const TOTALS: &[Column] = &[
    Column { heading: COUNT, cell: |line| line.count.to_string() },
    Column { heading: Heading::figures("Total"), cell: |line| time_of_all(line, line.total_ns) },
    Column { heading: Heading::figures("Share"), cell: share_cell },
];

pub const DURATIONS: &[Column] = &[
    Column { heading: Heading::figures("Mean"), cell: |line| time_of_all(line, line.mean_ns) },
    Column { heading: MEDIAN, cell: |line| time_of_one(line, line.median_ns) },
    Column { heading: Heading::figures("p95"), cell: |line| time_of_one(line, line.p95_ns) },
    Column { heading: Heading::figures("Min"), cell: |line| time_of_one(line, line.min_ns) },
    Column { heading: MAX, cell: |line| time_of_one(line, line.max_ns) },
];

/// What the brief report says of a kernel besides its totals.
pub const AT_A_GLANCE: &[Column] = &[
    Column { heading: MEDIAN, cell: |line| time_of_one(line, line.median_ns) },
    Column { heading: MAX, cell: |line| time_of_one(line, line.max_ns) },
    Column { heading: Heading::figures("Occupancy").with(Priority::Medium), cell: occupancy_cell },
    Column {
        heading: Heading::figures("With grid").with(Priority::Medium),
        cell: |line| {
            line.resources.as_ref().and_then(lower_grid_occupancy).unwrap_or(NOTHING.into())
        },
    },
];

pub const PLACE: &[Column] =
    &[Column { heading: WHERE, cell: |line| line.place().unwrap_or(NOTHING.into()) }];

pub const TRAFFIC: &[Column] = &[
    Column { heading: Heading::figures("Bytes"), cell: bytes_cell },
    Column { heading: BANDWIDTH, cell: bandwidth_cell },
];

/// The mean time that a command spends in each phase of its life.
pub const PHASES: &[Column] = &[
    Column {
        heading: Heading::figures("Submitting"),
        cell: |line| mean(line.launch_ns, line.call_count),
    },
    Column {
        heading: Heading::figures("Queued"),
        cell: |line| mean(line.queued_ns, line.count - line.foreign_count),
    },
    Column { heading: Heading::figures("Executing"), cell: |line| time_of_all(line, line.mean_ns) },
];

/// A time that all of a line's slices add to.
fn time_of_all(line: &FullLine, nanos: u64) -> String {
    at_most_if(line.total_is_upper_bound(), time(nanos))
}

/// The time of one of a line's slices, which is an exact one if there are any.
fn time_of_one(line: &FullLine, nanos: u64) -> String {
    at_most_if(line.percentiles_are_upper_bounds(), time(nanos))
}

/// The mean of a time that only `count` of a line's slices have.
fn mean(total_ns: u64, count: u64) -> String {
    total_ns.checked_div(count).map_or(NOTHING.into(), time)
}

fn share_cell(line: &FullLine) -> String {
    let lacks_slices = line.upper_bounds.contains_key(&Bound::HostTime);
    line.share.map_or(NOTHING.into(), |share| at_least_if(lacks_slices, percent(share)))
}

fn occupancy_cell(line: &FullLine) -> String {
    let occupancy = line.resources.as_ref().and_then(|resources| resources.occupancy);
    occupancy.map_or(NOTHING.into(), |part| percent(part.into()))
}

/// The occupancy that a kernel's grid allows, if that is less than its theoretical occupancy.
pub fn lower_grid_occupancy(kernel: &Resources) -> Option<String> {
    let lower = kernel.grid_occupancy.filter(|_| kernel.grid_occupancy < kernel.occupancy);
    lower.map(|part| percent(part.into()))
}

fn bytes_cell(line: &FullLine) -> String {
    let known = bytes(line.bytes.unwrap_or(0));
    match line.unknown_bytes_count {
        0 => at_most_if(line.bytes_are_upper_bound, known),
        unknown if unknown < line.count => at_least_if(true, known),
        _ => NOTHING.into(),
    }
}

fn bandwidth_cell(line: &FullLine) -> String {
    match line.gb_per_s {
        // A lower bound that shows as zero says nothing.
        Some(..0.005) if line.total_is_upper_bound() => NOTHING.into(),
        Some(bandwidth) => at_least_if(line.total_is_upper_bound(), format!("{bandwidth:.2}")),
        None => NOTHING.into(),
    }
}

pub fn percent(fraction: f64) -> String {
    format!("{:.1}%", 100.0 * fraction)
}

/// Marks a figure whose true value may be less, more, or either.
pub fn marked(may_be_less: bool, may_be_more: bool, figure: String) -> String {
    match (may_be_less, may_be_more) {
        (false, false) => figure,
        (true, false) => format!("≤{figure}"),
        (false, true) => format!("≥{figure}"),
        (true, true) => format!("~{figure}"),
    }
}

pub fn at_most_if(is_bound: bool, figure: String) -> String {
    marked(is_bound, false, figure)
}

pub fn at_least_if(is_bound: bool, figure: String) -> String {
    marked(false, is_bound, figure)
}
