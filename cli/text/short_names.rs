//! Fits names into the first column of a table.

use std::collections::HashMap;

use urtick_trace::read::names::{printable, shorten};
use urtick_trace::report::{FullLine, FullReport};

/// The least width that [`shorten`] can fit names into.
pub const MIN_NAME_WIDTH: usize = 16;

/// Makes one name printable and at most `width` columns wide, without regard to any other name.
pub fn shorten_one(name: &str, width: usize) -> String {
    shorten(&[name], width).remove(0)
}

/// The kernels' shortened names. They are chosen once, so that a kernel has one name in all tables.
pub struct ShortNames<'a> {
    /// The keys are a kernel's full name and its symbol, since two kernels can have one name.
    by_kernel: HashMap<(&'a str, Option<&'a str>), String>,
}

impl<'a> ShortNames<'a> {
    pub fn new(report: &'a FullReport, name_width: usize) -> Self {
        // Only a narrow terminal makes the report's own short names shorter still.
        let names: Vec<&str> = report.kernels.iter().map(|line| line.short_name.as_str()).collect();

        let mut by_kernel = HashMap::new();
        for (line, short_name) in report.kernels.iter().zip(shorten(&names, name_width)) {
            by_kernel.insert((line.name.as_str(), line.symbol.as_deref()), short_name);
        }
        Self { by_kernel }
    }

    /// The name to print for a line of a table of work.
    pub fn of_line(&self, line: &FullLine) -> String {
        self.get(&line.name, line.symbol.as_deref())
    }

    /// The name to print. Work that is no kernel has a short name of its own.
    pub fn get(&self, name: &str, symbol: Option<&str>) -> String {
        match self.by_kernel.get(&(name, symbol)) {
            Some(short_name) => short_name.clone(),
            None => printable(name),
        }
    }
}
