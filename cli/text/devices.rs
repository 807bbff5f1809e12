//! The report's table of devices.

use std::cmp::Reverse;
use std::io::{self, Write};

use urtick_trace::report::{FullReport, time};

use super::Detail;
use super::columns::{NOTHING, marked, percent};
use super::hardware::watts;
use super::heading::Heading;
use super::printer::{Cells, Printer};
use super::short_names::shorten_one;

const DEVICE_NAME_WIDTH: usize = 28;
/// Of many devices, a brief report has the busiest, the median one and the least busy.
const BRIEF_DEVICES: usize = 3;

pub fn device_table(report: &FullReport, printer: &mut Printer<impl Write>) -> io::Result<()> {
    let processes = &report.processes;
    // The full report has a table of power.
    let is_brief = printer.detail == Detail::Brief;
    let mut rows = Vec::new();
    for process in processes {
        for device in &process.devices {
            let product = shorten_one(&device.name, DEVICE_NAME_WIDTH);
            let mut name = format!("{product} ({})", device.id);
            if processes.len() > 1 {
                name = format!("{}: {name}", process.title);
            }
            let may_be_less = device.may_be_less_busy();
            let may_be_more = device.may_be_more_busy();
            let device_use = match device.use_fraction {
                Some(fraction) => marked(may_be_less, may_be_more, percent(fraction)),
                None => "unknown".into(),
            };
            let mut cells = vec![
                name,
                time(device.first_ns),
                marked(may_be_less, may_be_more, time(device.busy_ns)),
                marked(may_be_more, may_be_less, time(device.idle_ns)),
                device_use,
            ];
            if is_brief {
                let mean_w = device.power.as_ref().and_then(|power| power.mean_w);
                cells.push(mean_w.map_or(NOTHING.into(), watts));
            }
            rows.push((device.busy_ns, cells));
        }
    }
    let (title, rows) = choose_devices(rows, printer);
    let mut headings = Vec::from(["First work", "Busy", "Idle", "Use"].map(Heading::figures));
    headings.extend(is_brief.then_some(Heading::figures("Power")));
    printer.table(&title, &headings, rows)
}

/// The title and the rows of the table of devices. Each row comes with its device's busy time.
///
/// The first few of many devices would say little. So if not all fit, the rows are spread evenly from
/// the busiest device to the least busy.
fn choose_devices(
    mut rows: Vec<(u64, Cells)>,
    printer: &Printer<impl Write>,
) -> (String, Vec<Cells>) {
    if rows.len() <= printer.max_rows {
        return ("Device".into(), rows.into_iter().map(|(_, cells)| cells).collect());
    }
    rows.sort_by_key(|&(busy_ns, _)| Reverse(busy_ns));
    let count = if printer.detail == Detail::Brief { BRIEF_DEVICES } else { printer.max_rows };
    let chosen = (0..count).map(|index| rows[index * (rows.len() - 1) / (count - 1)].1.clone());
    (format!("Device ({count} of {}, most to least busy)", rows.len()), chosen.collect())
}
