//! A comparison in words, which the text, the Markdown and the page only lay out.
//!
//! All text here is safe to print on a terminal. Each item's comment says if its text can hold a name
//! or a path from the user, which Markdown and HTML have to escape.

use super::checks::list_timers;
use super::{Diff, Gate, Outcome, Row, Sample, Side, Status, Table};
use crate::options::Choice;
use crate::report::{bytes, time};

/// The headings of [`RowView::figures`].
pub const HEADINGS: [&str; 6] = ["Count", "Before", "After", "Change", "%", "Noise"];
/// The cell for a figure that does not exist.
pub const NOTHING: &str = "-";

/// The rows of one table that are shown.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TableView<'a> {
    /// The table's heading, and how many of its rows are shown unless all are.
    pub heading: String,
    /// The rows, in the table's order.
    pub rows: Vec<RowView<'a>>,
}

impl TableView<'_> {
    /// The indices of those of [`HEADINGS`] for which some row has a figure.
    pub fn columns(&self) -> Vec<usize> {
        let has_figures = |&at: &usize| self.rows.iter().any(|view| view.figures[at] != NOTHING);
        (0..HEADINGS.len()).filter(has_figures).collect()
    }
}

/// One row as text.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RowView<'a> {
    /// The row itself.
    pub row: &'a Row,
    /// A cell for each of [`HEADINGS`].
    pub figures: [String; 6],
    /// A word for the row's status, and whether it fails the gate.
    pub verdict: String,
    /// The name that the user's kernel or range had before, if that was another.
    pub old_name: Option<&'a str>,
}

impl<'a> RowView<'a> {
    fn new(table: Table, row: &'a Row) -> Self {
        let amount = if table.is_time() { time } else { bytes };
        let median = |side: &Option<Sample>| match side {
            Some(sample) => amount(sample.median),
            None => NOTHING.into(),
        };
        let sign = match row.change {
            ..0 => "-",
            0 => "",
            1.. => "+",
        };
        let has_both = row.before.is_some() && row.after.is_some();
        let noise = (has_both && row.median_before() > 0)
            .then(|| format!("±{:.1}%", 100.0 * row.noise as f64 / row.median_before() as f64));
        let percent = row.fraction.filter(|_| has_both).map(|fraction| 100.0 * fraction.abs());
        let figures = [
            counts(row),
            median(&row.before),
            median(&row.after),
            format!("{sign}{}", amount(row.change.unsigned_abs())),
            percent.map_or(NOTHING.into(), |percent| format!("{sign}{percent:.1}%")),
            noise.unwrap_or(NOTHING.into()),
        ];

        let word = match (row.status, table.is_time()) {
            (Status::Same, _) => "same",
            (Status::Noise, _) => "noise",
            (Status::More, true) => "slower",
            (Status::More, false) => "more",
            (Status::Less, true) => "faster",
            (Status::Less, false) => "less",
            (Status::New, _) => "new",
            (Status::Gone, _) => "gone",
        };
        let verdict = if row.fails { format!("{word}, FAILS") } else { word.into() };
        let old_name = row.before.as_ref().map(|before| before.short_names[0].as_str());
        let old_name = old_name.filter(|&name| name != row.name && !row.is_sum());
        Self { row, figures, verdict, old_name }
    }
}

fn counts(row: &Row) -> String {
    let counts: Vec<u64> = row.samples().filter_map(|sample| sample.count).collect();
    match counts[..] {
        [before, after] if before != after => format!("{before} -> {after}"),
        [count, ..] => count.to_string(),
        [] => NOTHING.into(),
    }
}

/// The tables that have rows. A table with more than `max_rows` loses its noise before its real
/// changes, and never a row that fails the gate. The totals and the wall time are always whole.
pub fn tables(diff: &Diff, max_rows: usize) -> Vec<TableView<'_>> {
    let mut views = Vec::new();
    for table in Table::ALL {
        let rows = diff.rows(table);
        let is_whole = matches!(table, Table::Totals | Table::Wall);
        let failures = rows.iter().filter(|row| row.fails).count();
        let mut shown: Vec<usize> = (0..rows.len()).collect();
        shown.sort_by_key(|&index| {
            (!rows[index].fails, matches!(rows[index].status, Status::Noise | Status::Same))
        });
        shown.truncate(if is_whole { rows.len() } else { max_rows.max(failures) });
        shown.sort_unstable();

        let mut heading = table.heading().to_owned();
        if shown.len() < rows.len() {
            heading += &format!(" ({} of {})", shown.len(), rows.len());
        }
        let rows = shown.iter().map(|&index| RowView::new(table, &rows[index])).collect();
        views.push(TableView { heading, rows });
    }
    views.retain(|view| !view.rows.is_empty());
    views
}

/// What was compared, as labels and their text. The text holds the user's names.
pub fn about(diff: &Diff) -> Vec<(&'static str, String)> {
    let mut lines = vec![("Before", describe(&diff.before)), ("After", describe(&diff.after))];
    lines.extend(diff.filter.clone().map(|flags| ("Only", flags)));
    lines
}

fn describe(side: &Side) -> String {
    let runs = counted(side.runs.len(), &format!("{} run", side.levels.join(" or ")));
    let processes = match side.processes[..] {
        [count] if count > 1 => format!(" with {count} processes"),
        _ => String::new(),
    };
    let [programs, devices] = [&side.programs, &side.devices].map(|names| names.join(" and "));
    let timers = list_timers(&side.timers);
    format!("{runs} of {programs}{processes} on {devices}, timed by {timers}")
}

/// The gate's verdict as a sentence. [`failures`] or [`Gate::obstacles`] follow it.
pub fn verdict(gate: &Gate) -> String {
    let threshold = gate.threshold;
    match gate.outcome {
        Outcome::Fail => format!("The gate at {threshold} fails."),
        Outcome::Undecided => format!("The gate at {threshold} cannot judge these runs."),
        Outcome::Pass => {
            let judged: Vec<&str> = gate.judged.iter().map(|subject| subject.name()).collect();
            let mut text = format!("The gate at {threshold} passes, for {}.", judged.join(", "));
            if gate.within_noise > 0 {
                let figures = counted(gate.within_noise, "figure");
                text += &format!(" {figures} grew by more than that, but within the noise.");
            }
            text
        }
    }
}

/// For each row that fails the gate, the user's name for it and what happened to it.
pub fn failures(diff: &Diff) -> Vec<(&str, String)> {
    let mut failures = Vec::new();
    for table in Table::ALL {
        for row in diff.rows(table).iter().filter(|row| row.fails) {
            let [_, before, after, _, percent, _] = RowView::new(table, row).figures;
            let text = match row.fraction {
                Some(_) => format!("{percent}, from {before} to {after}"),
                None => format!("{after}, from nothing"),
            };
            failures.push((row.name.as_str(), text));
        }
    }
    failures
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
