//! The readings of a run's devices' sensors as CSV.

use std::io::Write;

use serde::Serialize;

use super::table;
use crate::Result;
use crate::fact::Throttle;
use crate::read::{DeviceReading, FullItem, FullSummary, Progress, Run};

/// The header, which names the fields of [`CsvRow`] in their order.
const COLUMNS: &str =
    "rank pid device start_ns end_ns power_w energy_j energy_ns clock_mhz throttle";

#[derive(Serialize)]
struct CsvRow {
    rank: Option<u32>,
    pid: u32,
    device: u32,
    start_ns: u64,
    end_ns: u64,
    power_w: Option<f64>,
    energy_j: Option<f64>,
    /// The time that `energy_j` covers. The counter is read less often than the other sensors.
    energy_ns: Option<u64>,
    clock_mhz: Option<u32>,
    throttle: Option<Throttle>,
}

/// Writes a row for each reading, and returns each file's summary.
pub fn write(run: &Run, progress: Progress<'_>, out: impl Write) -> Result<Vec<FullSummary>> {
    table::write(run, progress, out, COLUMNS, |table, process, item, _| {
        let FullItem::Reading(DeviceReading { device, span, reading }) = item else { return };
        table.add(CsvRow {
            rank: process.rank,
            pid: process.pid,
            device,
            start_ns: span.start,
            end_ns: span.end,
            power_w: reading.power_mw.map(|milliwatts| f64::from(milliwatts) / 1e3),
            energy_j: reading.energy.map(|(millijoules, _)| millijoules as f64 / 1e3),
            energy_ns: reading.energy.map(|(_, nanos)| nanos),
            clock_mhz: reading.clock_mhz,
            throttle: reading.throttle,
        });
    })
}
