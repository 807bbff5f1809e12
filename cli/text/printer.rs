//! Lays out tables and paragraphs for a terminal of a given width.

use std::io::{self, Write};

use comfy_table::{CellAlignment, ColumnConstraint, Table, Width, presets};

use super::Detail;
use super::columns::NOTHING;

/// The widest that a paragraph gets, however wide the terminal is.
const MAX_PARAGRAPH_WIDTH: usize = 100;

/// The columns that hold words, which are aligned to the left.
const TEXT_COLUMNS: [&str; 3] = ["Where", "Mostly for", ""];
/// The columns that a brief table gives up, in this order, while it is too wide for the terminal.
const SPARE_COLUMNS: [&str; 7] = ["", "Max", "Median", "Occupancy", "GB/s", "Count", "Mostly for"];

/// A row of a table: a name, and then figures.
pub type Cells = Vec<String>;

pub struct Printer<W> {
    pub out: W,
    /// The terminal's width in characters.
    pub width: usize,
    /// The least width of a column of figures, with its padding. It lines the tables up.
    pub figure_width: u16,
    /// The most rows of one table.
    pub max_rows: usize,
    pub detail: Detail,
}

impl<W: Write> Printer<W> {
    /// Prints an empty line and then the first `max_rows` rows under their headings. A table
    /// without rows is left out.
    pub fn table(&mut self, headings: &[&str], mut rows: Vec<Cells>) -> io::Result<()> {
        if rows.len() <= self.max_rows {
            return self.whole_table(headings, rows);
        }
        let title = format!("{} ({} of {})", headings[0], self.max_rows, rows.len());
        rows.truncate(self.max_rows);
        self.whole_table(&[&[title.as_str()], &headings[1..]].concat(), rows)
    }

    /// Like [`table`](Self::table), with all rows.
    pub fn whole_table(&mut self, headings: &[&str], rows: Vec<Cells>) -> io::Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let headings: Cells = headings.iter().map(|&heading| heading.into()).collect();
        let mut shown: Vec<usize> = (0..headings.len()).collect();
        if self.detail == Detail::Brief {
            let has_figure = |index: usize| rows.iter().any(|row| row[index] != NOTHING);
            shown.retain(|&index| index == 0 || has_figure(index));
            for spare in SPARE_COLUMNS {
                let text = self.lay_out(&headings, &rows, &shown);
                if text.lines().any(|line| line.chars().count() > self.width) {
                    shown.retain(|&index| headings[index] != spare);
                }
            }
        }
        let text = self.lay_out(&headings, &rows, &shown);
        writeln!(self.out, "\n{text}")
    }

    /// The text of a table with only the columns whose indices are in `shown`.
    fn lay_out(&self, headings: &Cells, rows: &[Cells], shown: &[usize]) -> String {
        let select = |row: &Cells| -> Cells { shown.iter().map(|&at| row[at].clone()).collect() };
        let mut table = Table::new();
        table.load_preset(presets::NOTHING).set_header(select(headings));
        table.add_rows(rows.iter().map(select));
        for (column, &index) in table.column_iter_mut().zip(shown) {
            if index == 0 {
                column.set_padding((0, 0));
            } else if TEXT_COLUMNS.contains(&headings[index].as_str()) {
                column.set_padding((2, 0));
            } else {
                column.set_padding((1, 0));
                column.set_cell_alignment(CellAlignment::Right);
                let least_width = Width::Fixed(self.figure_width);
                column.set_constraint(ColumnConstraint::LowerBoundary(least_width));
            }
        }
        table.trim_fmt()
    }

    /// Prints an empty line, and then `text` wrapped at its spaces.
    pub fn paragraph(&mut self, text: &str) -> io::Result<()> {
        writeln!(self.out)?;
        self.wrapped(text)
    }

    /// Prints `text`, wrapped at its spaces. Its further lines are indented.
    pub fn wrapped(&mut self, text: &str) -> io::Result<()> {
        let max_length = self.width.min(MAX_PARAGRAPH_WIDTH);
        let mut lines: Vec<String> = Vec::new();
        for word in text.split(' ') {
            match lines.last_mut() {
                Some(line) if line.len() + 1 + word.len() <= max_length => {
                    line.push(' ');
                    line.push_str(word);
                }
                Some(_) => lines.push(format!("  {word}")),
                None => lines.push(word.into()),
            }
        }
        writeln!(self.out, "{}", lines.join("\n"))
    }
}
