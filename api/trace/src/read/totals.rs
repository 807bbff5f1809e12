//! Reads the totals that a [summary](crate::summary) holds in place of commands.

use super::source::{Checked, InvalidRecord, Source};
use super::{Bound, Footprint, FullItem, Labels, Span};
use crate::summary::{DeviceTotals, HostTotals, RangeTotals, Submitted, TotalsFact, WorkTotals};

/// A summary with more pieces of work than this, a million a second for nine years, is damaged. So
/// counts can be added without a check.
const MAX_WORK_COUNT: u64 = 1 << 48;

/// In a summary, all pieces of work of one sort.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct SummedWork<'a> {
    /// The index of the work's label in [`Labels::all`].
    pub label: u32,
    /// The figures.
    pub work: &'a WorkTotals,
    /// Why the durations are only upper bounds, if they are.
    pub bound: Option<Bound>,
    /// For kernels, what the first launch took of the device.
    pub footprint: Footprint,
}

impl SummedWork<'_> {
    /// Whether the durations count as the device's time. An envelope's nodes have that time.
    pub fn is_device_time(&self) -> bool {
        self.work.submitted != Submitted::Envelope && self.bound != Some(Bound::HostTime)
    }
}

/// What a summary says of its process, beyond each sort of work.
#[derive(Clone, Debug, Default)]
pub(crate) struct ProcessTotals {
    /// The totals of each device that did any work, with the time from its first work to its last.
    /// The devices' numbers are those of the file.
    pub devices: Vec<(DeviceTotals, Span)>,
    /// The totals of each source.
    pub hosts: Vec<HostTotals>,
    /// The totals of each range, with its time on the run's axis.
    pub ranges: Vec<RangeTotals>,
    work_count: u64,
}

impl Source {
    /// Adds a fact to `process`, or returns the item for it.
    pub(super) fn read_totals<'a>(
        &self,
        fact: &'a TotalsFact,
        labels: &mut Labels,
        process: &mut ProcessTotals,
    ) -> Checked<Option<FullItem<'a>>> {
        match fact {
            TotalsFact::Begin => {}
            TotalsFact::Host(host) => process.hosts.push(*host),
            TotalsFact::Range(totals) => {
                let slowest_start = self.timebase.convert_time(totals.slowest_start);
                process.ranges.push(RangeTotals { slowest_start, ..*totals.clone() });
            }
            TotalsFact::Device(totals) => {
                let device = self.device_in_file(totals.device)?;
                let active = self.device_span(totals.active);
                process.devices.push((DeviceTotals { device, ..*totals.clone() }, active));
            }
            TotalsFact::Work(work) => {
                process.work_count = process.work_count.saturating_add(work.durations.count);
                if work.durations.count == 0 || process.work_count > MAX_WORK_COUNT {
                    return Err(InvalidRecord);
                }
                return Ok(Some(FullItem::Totals(SummedWork {
                    label: self.label(labels, work.first, 0),
                    work,
                    bound: Bound::of_accuracy(work.accuracy),
                    footprint: self.footprint(work.device, work.first),
                })));
            }
        }
        Ok(None)
    }
}
