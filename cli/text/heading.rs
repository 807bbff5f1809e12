//! What a table tells the printer of each column but its first.

/// How long a column stays in a table that is too wide for the terminal.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Low,
    Medium,
    High,
    /// The column stays even if the table does not fit.
    Essential,
}

/// A column's heading, and how the column is laid out.
#[derive(Clone, Copy)]
pub struct Heading<'a> {
    pub text: &'a str,
    /// Words are aligned to the left, and figures to the right.
    pub holds_words: bool,
    pub priority: Priority,
}

impl<'a> Heading<'a> {
    pub const fn figures(text: &'a str) -> Self {
        Self { text, holds_words: false, priority: Priority::Essential }
    }

    pub const fn words(text: &'a str) -> Self {
        Self { text, holds_words: true, priority: Priority::Essential }
    }

    pub const fn with(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }
}

pub const COUNT: Heading = Heading::figures("Count").with(Priority::Medium);
pub const BANDWIDTH: Heading = Heading::figures("GB/s").with(Priority::Medium);
pub const MEDIAN: Heading = Heading::figures("Median").with(Priority::Low);
pub const MAX: Heading = Heading::figures("Max").with(Priority::Low);
pub const WHERE: Heading = Heading::words("Where");

/// The indices of the columns that may go, in the order in which they do: the lowest priority first,
/// and of equals the rightmost.
pub fn spare_columns(headings: &[Heading<'_>]) -> Vec<usize> {
    let mut indices: Vec<usize> = (0..headings.len()).rev().collect();
    indices.retain(|&index| headings[index].priority != Priority::Essential);
    indices.sort_by_key(|&index| headings[index].priority);
    indices
}
