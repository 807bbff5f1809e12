//! Lays out tables and paragraphs for a terminal of a given width.

use std::io::{self, Write};

use comfy_table::{CellAlignment, ColumnConstraint, Table, Width, presets};
use unicode_width::UnicodeWidthStr;

use super::Detail;
use super::columns::NOTHING;
use super::heading::{Heading, spare_columns};

/// The widest that a paragraph gets, however wide the terminal is.
const MAX_PARAGRAPH_WIDTH: usize = 100;

/// A row of a table: a name, and then figures.
pub type Cells = Vec<String>;

pub struct Printer<W> {
    pub out: W,
    /// The terminal's width in columns, of which a wide character takes two.
    pub width: usize,
    /// The least width of a column of figures, with its padding. It lines the tables up.
    pub figure_width: u16,
    /// The most rows of one table.
    pub max_rows: usize,
    pub detail: Detail,
}

impl<W: Write> Printer<W> {
    /// Prints an empty line and then the first `max_rows` rows. `title` stands above their names, and
    /// `headings` above their other cells. A table without rows is left out.
    pub fn table(
        &mut self,
        title: &str,
        headings: &[Heading<'_>],
        mut rows: Vec<Cells>,
    ) -> io::Result<()> {
        if rows.len() <= self.max_rows {
            return self.whole_table(title, headings, rows);
        }
        let title = format!("{title} ({} of {})", self.max_rows, rows.len());
        rows.truncate(self.max_rows);
        self.whole_table(&title, headings, rows)
    }

    /// Like [`table`](Self::table), with all rows. A brief table lacks its empty columns, and gives up
    /// spare ones until it fits.
    pub fn whole_table(
        &mut self,
        title: &str,
        headings: &[Heading<'_>],
        rows: Vec<Cells>,
    ) -> io::Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let headings = [&[Heading::words(title)], headings].concat();
        let mut shown: Vec<usize> = (0..headings.len()).collect();
        if self.detail == Detail::Brief {
            let has_figure = |index: usize| rows.iter().any(|row| row[index] != NOTHING);
            shown.retain(|&index| index == 0 || has_figure(index));
            for spare in spare_columns(&headings) {
                let text = self.lay_out(&headings, &rows, &shown);
                if text.lines().all(|line| line.width() <= self.width) {
                    break;
                }
                shown.retain(|&index| index != spare);
            }
        }
        let text = self.lay_out(&headings, &rows, &shown);
        writeln!(self.out, "\n{text}")
    }

    /// The text of a table with only the columns whose indices are in `shown`.
    fn lay_out(&self, headings: &[Heading<'_>], rows: &[Cells], shown: &[usize]) -> String {
        let select = |row: &Cells| -> Cells { shown.iter().map(|&at| row[at].clone()).collect() };
        let mut table = Table::new();
        table.load_preset(presets::NOTHING).set_header(shown.iter().map(|&at| headings[at].text));
        table.add_rows(rows.iter().map(select));
        for (column, &index) in table.column_iter_mut().zip(shown) {
            if index == 0 {
                column.set_padding((0, 0));
            } else if headings[index].holds_words {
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
        let max_width = self.width.min(MAX_PARAGRAPH_WIDTH);
        let mut lines: Vec<String> = Vec::new();
        for word in text.split(' ') {
            match lines.last_mut() {
                Some(line) if line.width() + 1 + word.width() <= max_width => {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::heading::Priority;

    fn printed(width: usize, print: impl Fn(&mut Printer<Vec<u8>>) -> io::Result<()>) -> String {
        let mut printer =
            Printer { out: Vec::new(), width, figure_width: 2, max_rows: 5, detail: Detail::Brief };
        print(&mut printer).unwrap();
        String::from_utf8(printer.out).unwrap()
    }

    #[test]
    fn a_paragraph_is_wrapped_by_columns() {
        assert_eq!(printed(7, |printer| printer.wrapped("≤≤≤ ≥≥≥ a")), "≤≤≤ ≥≥≥\n  a\n");
        assert_eq!(printed(9, |printer| printer.wrapped("計算 計算 a")), "計算 計算\n  a\n");
    }

    #[test]
    fn a_table_gives_up_columns_by_priority_until_its_wide_names_fit() {
        let headings_at = |width| {
            let headings = [
                Heading::figures("a").with(Priority::Low),
                Heading::figures("b").with(Priority::Low),
                Heading::figures("c").with(Priority::High),
                Heading::figures("d"),
            ];
            let row: Cells = ["計算", "1", "2", "3", "4"].map(String::from).into();
            let text =
                printed(width, |printer| printer.table("Name", &headings, vec![row.clone()]));
            text.lines().nth(1).unwrap().to_owned()
        };
        assert_eq!(
            [12, 11, 9, 7, 1].map(headings_at),
            ["Name a b c d", "Name a c d", "Name c d", "Name d", "Name d"]
        );
    }
}
