//! A comparison of runs as text for a terminal.

use std::array;
use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;
use urtick_trace::diff::Diff;
use urtick_trace::diff::view::{self, HEADINGS, RowView, TableView};
use urtick_trace::read::names::elide_middle;

use super::Detail;
use super::heading::{Heading, Priority, spare_columns};
use super::printer::{Cells, Printer};
use super::short_names::MIN_NAME_WIDTH;

const FIGURE_WIDTH: usize = 9;
/// The priority of each of [`HEADINGS`]. The change follows from the two figures before it.
const PRIORITIES: [Priority; HEADINGS.len()] = {
    use Priority::{Essential, Low, Medium};
    [Medium, Essential, Essential, Low, Essential, Essential]
};
/// A table gives up its spare columns while its names would be cut to less than this.
const WANTED_NAME_WIDTH: usize = 32;

/// Writes a comparison, with tables of at most `max_rows` rows that fit `width` columns.
pub fn write_diff(diff: &Diff, max_rows: usize, width: usize, out: impl Write) -> io::Result<()> {
    // The view has chosen the rows, and `write_table` chooses the columns.
    let figure_width = FIGURE_WIDTH as u16;
    let mut printer =
        Printer { out, width, figure_width, max_rows: usize::MAX, detail: Detail::All };

    for (label, text) in view::about(diff) {
        printer.wrapped(&format!("{label}: {text}"))?;
    }
    for warning in &diff.warnings {
        printer.paragraph(&format!("Warning: {warning}"))?;
    }
    for table in view::tables(diff, max_rows) {
        write_table(&table, &mut printer)?;
    }
    for note in &diff.notes {
        printer.paragraph(&format!("Note: {note}"))?;
    }

    // The end of a log is what a reader sees first.
    let Some(gate) = &diff.gate else { return Ok(()) };
    printer.paragraph(&view::verdict(gate))?;
    for (name, text) in view::failures(diff) {
        printer.wrapped(&format!("{name}: {text}"))?;
    }
    gate.obstacles.iter().try_for_each(|obstacle| printer.wrapped(obstacle))
}

fn write_table(table: &TableView<'_>, printer: &mut Printer<impl Write>) -> io::Result<()> {
    let mut columns = table.columns();
    let longest_name = table.rows.iter().flat_map(name_lines).map(|line| line.width()).max();
    let wanted_width = longest_name.unwrap_or(0).min(WANTED_NAME_WIDTH);
    let all: [Heading; HEADINGS.len()] =
        array::from_fn(|at| Heading::figures(HEADINGS[at]).with(PRIORITIES[at]));
    for spare in spare_columns(&all) {
        if room_for_names(table, &columns, printer.width) < wanted_width {
            columns.retain(|&at| at != spare);
        }
    }
    let name_width = room_for_names(table, &columns, printer.width).max(MIN_NAME_WIDTH);

    let row_of = |view: &RowView<'_>| -> Cells {
        let lines: Vec<String> =
            name_lines(view).map(|line| elide_middle(&line, name_width)).collect();
        let figures = columns.iter().map(|&at| view.figures[at].clone());
        [lines.join("\n")].into_iter().chain(figures).chain([view.verdict.clone()]).collect()
    };
    let mut headings: Vec<Heading> = columns.iter().map(|&at| all[at]).collect();
    headings.push(Heading::words(""));
    printer.table(&table.heading, &headings, table.rows.iter().map(row_of).collect())
}

/// A row's name, and below it any other that it had before.
fn name_lines(view: &RowView<'_>) -> impl Iterator<Item = String> {
    let old_name = view.old_name.map(|name| format!("  was {name}"));
    [view.row.name.clone()].into_iter().chain(old_name)
}

/// What is left of `width` beside the verdicts and the figures at the indices in `columns`.
fn room_for_names(table: &TableView<'_>, columns: &[usize], width: usize) -> usize {
    let width_of = |&at: &usize| {
        let widths = table.rows.iter().map(|view| view.figures[at].width() + 1);
        widths.fold(FIGURE_WIDTH, usize::max)
    };
    let verdicts = table.rows.iter().map(|view| "  ".len() + view.verdict.len());
    let taken = columns.iter().map(width_of).sum::<usize>() + verdicts.max().unwrap_or(0);
    width.saturating_sub(taken)
}

#[cfg(test)]
mod tests {
    use urtick_trace::diff::{Options, Runs};

    use super::*;

    #[test]
    fn a_narrow_terminal_loses_columns_before_it_loses_names() {
        let trace = concat!(env!("CARGO_MANIFEST_DIR"), "/api/trace/tests/v2.urtrace");
        let runs = Runs::open(&[trace]).unwrap();
        let diff = Diff::of(&runs, &runs, &Options::default(), &|_| {}).unwrap();
        let mut text = Vec::new();

        write_diff(&diff, usize::MAX, 80, &mut text).unwrap();

        let text = String::from_utf8(text).unwrap();
        for transfer in &diff.transfers {
            assert!(text.contains(&transfer.name), "{text}");
        }
        let rows = text.lines().filter(|line| line.ends_with("same"));
        let widest = rows.map(|row| row.width()).max();
        assert!(widest.is_some_and(|width| width <= 80), "{text}");
        assert!(!diff.transfers.is_empty());
    }
}
