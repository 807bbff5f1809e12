//! What `--full-names` adds to the report. A C++ name can fill a screen, so it goes into no table.

use std::io::{self, Write};

use urtick_trace::read::names::printable;
use urtick_trace::report::{FullReport, LaunchSite, time};

/// Lists each kernel by its short name, with its whole name and every place that launched it.
pub fn write_full_names(report: &FullReport, mut out: impl Write) -> io::Result<()> {
    for kernel in &report.kernels {
        writeln!(out, "\n{}\n  is {}", kernel.short_name, printable(&kernel.name))?;
        for LaunchSite { site, count, total_ns, .. } in &kernel.sites {
            let mut place = Vec::new();
            if let (Some(file), Some(line)) = (&site.file, site.line) {
                place.push(format!("at {}:{line}", printable(file)));
            }
            place.extend(
                site.function.iter().map(|function| format!("in {}()", printable(function))),
            );
            writeln!(out, "  {}: {count} launched, {}", place.join(" "), time(*total_ns))?;
        }
    }
    Ok(())
}
