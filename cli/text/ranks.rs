//! The report's part on how the ranks of a job differ.

use std::io::{self, Write};

use urtick_trace::report::{FullDevice, FullLine, FullReport, time};

use super::Detail;
use super::columns::{at_most_if, marked};
use super::heading::{Heading, MAX};
use super::printer::Printer;
use super::short_names::ShortNames;

/// The most kernels in the table of imbalance, in a brief report and in a full one.
const BRIEF_KERNELS: usize = 2;
const ALL_KERNELS: usize = 5;

/// Whether the total of the work with this name and symbol is only an upper bound.
fn is_upper_bound(report: &FullReport, name: &str, symbol: Option<&str>) -> bool {
    let line = report.lines().find(|line| line.name == name && line.symbol.as_deref() == symbol);
    line.is_some_and(FullLine::total_is_upper_bound)
}

/// Names the slowest rank, and lists its causes if it stands out.
pub fn slowest_rank(report: &FullReport, printer: &mut Printer<impl Write>) -> io::Result<()> {
    let Some(slowest) = &report.slowest_rank else {
        return Ok(());
    };
    printer.paragraph(&format!("Slowest: {}", slowest.text))?;
    if !slowest.stands_out {
        return Ok(());
    }
    let mut rows = Vec::new();
    for cause in slowest.causes.iter().chain(&slowest.others_wait_in) {
        let may_be_less = is_upper_bound(report, &cause.name, cause.symbol.as_deref());
        let sign = if cause.ns < cause.median_ns { '-' } else { '+' };
        rows.push(vec![
            cause.title(),
            at_most_if(may_be_less, time(cause.ns)),
            at_most_if(may_be_less, time(cause.median_ns)),
            format!("{sign}{}", time(cause.ns.abs_diff(cause.median_ns))),
        ]);
    }
    let own = format!("Rank {}", slowest.rank);
    let headings = [own.as_str(), "Median rank", "Difference"].map(Heading::figures);
    printer.whole_table("Time in", &headings, rows)
}

pub fn imbalance_table(
    report: &FullReport,
    names: &ShortNames<'_>,
    printer: &mut Printer<impl Write>,
) -> io::Result<()> {
    let Some(imbalance) = &report.imbalance else {
        return Ok(());
    };
    // Each row's times, and whether the true ones may be less, and more.
    let may_be_less_busy = report.devices().any(FullDevice::may_be_less_busy);
    let may_be_more_busy = report.devices().any(FullDevice::may_be_more_busy);
    let mut spreads = vec![(&imbalance.busy, may_be_less_busy, may_be_more_busy)];
    let max_kernels = if printer.detail == Detail::Brief { BRIEF_KERNELS } else { ALL_KERNELS };
    for spread in imbalance.kernels.iter().take(max_kernels) {
        let may_be_less = is_upper_bound(report, &spread.name, spread.symbol.as_deref());
        spreads.push((spread, may_be_less, false));
    }

    let mut rows = Vec::new();
    for (spread, may_be_less, may_be_more) in spreads {
        rows.push(vec![
            names.get(&spread.name, spread.symbol.as_deref()),
            marked(may_be_less, may_be_more, time(spread.mean_ns)),
            marked(may_be_less, may_be_more, time(spread.max_ns)),
            format!("{:.2}", spread.ratio),
            spread.slowest.clone(),
        ]);
    }
    let headings =
        [Heading::figures("Mean"), MAX, Heading::figures("Ratio"), Heading::figures("Slowest")];
    printer.whole_table("Imbalance", &headings, rows)
}
