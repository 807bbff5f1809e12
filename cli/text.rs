//! The report, for a terminal.

use std::collections::HashMap;
use std::io::{self, Write};

use comfy_table::{CellAlignment, ColumnConstraint, Table, presets};
use terminal_size::{Height, Width};
use urtick_trace::options::Choice;
use urtick_trace::read::names::{printable, shorten};
use urtick_trace::report::{Line, Report, Spread, bytes, time};

/// The most rows of one table.
const ROWS: usize = 25;
/// The columns of a page that is no terminal's, and those that the figures of a kernel take.
const PAGE: usize = 132;
const FIGURES: usize = 76;

type Row = Vec<String>;

/// A name, and the symbol that tells it from others that read the same.
type Key<'a> = (&'a str, Option<&'a str>);

struct Page<'a, W> {
    out: W,
    width: usize,
    /// The same in every table.
    short: HashMap<Key<'a>, String>,
}

pub fn write(
    report: &Report,
    terminal: Option<(Width, Height)>,
    out: impl Write,
) -> io::Result<()> {
    let width = terminal.map_or(PAGE, |(Width(width), _)| width.into()).max(40);
    let keys = Vec::from_iter(report.kernels.iter().map(key));
    // A narrow terminal gets the figures in two tables.
    let room =
        if width >= FIGURES + 30 { width - FIGURES } else { width.saturating_sub(44).max(16) };
    let short = shorten(&Vec::from_iter(keys.iter().map(|it| it.0)), room);
    let mut page = Page { out, width, short: keys.into_iter().zip(short).collect() };
    page.heading(report)?;
    if report.is_empty() {
        return page.paragraph("No command was traced. The program ran none on urtick's devices, or none during the capture.");
    }
    page.work(report)?;
    page.host_and_devices(report)?;
    report
        .findings
        .iter()
        .try_for_each(|finding| page.paragraph(&format!("Finding: {}", finding.text)))
}

fn key(line: &Line) -> Key<'_> {
    (&line.name, line.symbol.as_deref())
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

impl<W: Write> Page<'_, W> {
    fn name(&self, key: Key<'_>) -> String {
        self.short.get(&key).cloned().unwrap_or_else(|| printable(key.0))
    }

    fn heading(&mut self, report: &Report) -> io::Result<()> {
        let (first, all) = (&report.processes[0], &report.processes);
        let whose =
            if all.len() == 1 { first.title.clone() } else { format!("{} processes", all.len()) };
        let doubt = all.iter().map(|it| it.summary.uncertainty_ns).max().unwrap_or(0);
        let corrections =
            all.iter().fold(0_u64, |sum, it| sum.saturating_add(it.summary.corrections));
        writeln!(
            self.out,
            "A {} trace of {} ({whose})",
            report.level.name(),
            printable(&first.program)
        )?;
        writeln!(
            self.out,
            "Clock: {}, within {}, {corrections} corrections",
            report.clock.name(),
            time(doubt)
        )?;
        report
            .warnings
            .iter()
            .try_for_each(|warning| self.paragraph(&format!("Warning: {warning}")))
    }

    fn work(&mut self, report: &Report) -> io::Result<()> {
        let share = |line: &Line| line.share.map_or("-".into(), |it| format!("{:.1}%", 100.0 * it));
        let totals = |it: &Line| vec![it.count.to_string(), time(it.total_ns), share(it)];
        let spread = |it: &Line| {
            [it.mean_ns, it.median_ns, it.p95_ns, it.min_ns, it.max_ns].map(time).to_vec()
        };
        for (title, lines) in [("Kernel", &report.kernels), ("Other work", &report.others)] {
            if self.width >= FIGURES + 30 {
                self.lines(title, "Count Total Share Mean Median p95 Min Max", lines, |it| {
                    [totals(it), spread(it)].concat()
                })?;
            } else {
                self.lines(title, "Count Total Share", lines, totals)?;
                self.lines(title, "Mean Median p95 Min Max", lines, spread)?;
            }
        }
        let moved = |it: &Line| {
            vec![
                bytes(it.bytes.unwrap_or(0)),
                it.gb_per_s.map_or("-".into(), |it| format!("{it:.2}")),
            ]
        };
        self.lines("Transfer", "Count Total Share Bytes GB/s", &report.transfers, |it| {
            [totals(it), moved(it)].concat()
        })?;

        let mut all = Vec::from_iter(
            [&report.kernels, &report.transfers, &report.others].into_iter().flatten().cloned(),
        );
        all.sort_by_key(|line| std::cmp::Reverse(line.total_ns));
        self.lines("Mean time", "Submitting Queued Executing", &all, |it| {
            [it.launch_ns, it.queued_ns, it.total_ns].map(|sum| time(sum / it.count)).to_vec()
        })
    }

    fn host_and_devices(&mut self, report: &Report) -> io::Result<()> {
        let waits = &report.waits;
        let row = |name, nanos, threads: &str| {
            vec![name, time(nanos), percent(nanos, waits.total_ns), threads.into()]
        };
        let (shown, rest) = waits.rows.split_at(waits.rows.len().min(ROWS - 3));
        let mut rows = Vec::from_iter(
            shown
                .iter()
                .map(|it| row(self.name((&it.name, it.symbol.as_deref())), it.blocked_ns, "0")),
        );
        let others = [
            ("(other work)", rest.iter().map(|it| it.blocked_ns).sum(), "0"),
            ("(waiting)", waits.unexplained_ns, "0"),
            ("(in all)", waits.total_ns, ""),
        ];
        rows.extend(
            others
                .into_iter()
                .filter(|it| it.1 > 0)
                .map(|(name, nanos, threads)| row(name.into(), nanos, threads)),
        );
        self.table(["Host blocked for", "Time", "Share", "Active threads"], rows)?;

        let mut rows = Vec::new();
        for (process, it) in report
            .processes
            .iter()
            .flat_map(|process| process.devices.iter().map(move |it| (process, it)))
        {
            let whose = if report.processes.len() > 1 {
                format!("{}: ", process.title)
            } else {
                String::new()
            };
            let name = format!("{whose}{} ({})", shorten(&[&it.name], 28)[0], it.id);
            rows.push(vec![
                name,
                time(it.first_ns),
                time(it.busy_ns),
                time(it.idle_ns),
                percent(it.busy_ns, it.busy_ns + it.idle_ns),
            ]);
        }
        self.table(["Device", "From", "Busy", "Idle", "Use"], rows)?;

        let spreads = report
            .imbalance
            .iter()
            .flat_map(|it| [&it.busy].into_iter().chain(it.kernels.iter().take(5)));
        let row = |it: &Spread| {
            vec![
                self.name((&it.name, it.symbol.as_deref())),
                time(it.mean_ns),
                time(it.max_ns),
                format!("{:.2}", it.ratio),
                it.slowest.clone(),
            ]
        };
        self.table(["Imbalance", "Mean", "Max", "Ratio", "Slowest"], spreads.map(row).collect())
    }

    fn lines(
        &mut self,
        title: &str,
        columns: &str,
        lines: &[Line],
        figures: impl Fn(&Line) -> Row,
    ) -> io::Result<()> {
        let rows = lines.iter().map(|line| [vec![self.name(key(line))], figures(line)].concat());
        self.table([title].into_iter().chain(columns.split(' ')), rows.collect())
    }

    fn table<'h>(
        &mut self,
        header: impl IntoIterator<Item = &'h str>,
        mut rows: Vec<Row>,
    ) -> io::Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let (more, mut table) = (rows.drain(rows.len().min(ROWS)..).len(), Table::new());
        table.load_preset(presets::NOTHING).set_header(Vec::from_iter(header)).add_rows(rows);
        for column in table.column_iter_mut() {
            let is_name = column.index == 0;
            column.set_padding((u16::from(!is_name), 0));
            column.set_cell_alignment(if is_name {
                CellAlignment::Left
            } else {
                CellAlignment::Right
            });
            if !is_name {
                column.set_constraint(ColumnConstraint::LowerBoundary(comfy_table::Width::Fixed(
                    if self.width > FIGURES + 30 { 9 } else { 8 },
                )));
            }
        }
        writeln!(self.out, "\n{}", table.trim_fmt())?;
        if more > 0 {
            writeln!(self.out, "and {more} more, which --json and --html list")
        } else {
            Ok(())
        }
    }

    fn paragraph(&mut self, text: &str) -> io::Result<()> {
        let mut column = usize::MAX;
        for word in text.split(' ') {
            let fits = column.saturating_add(1 + word.len()) <= self.width.min(100);
            write!(self.out, "{}{word}", if fits { ' ' } else { '\n' })?;
            column = word.len() + if fits { column + 1 } else { 0 };
        }
        writeln!(self.out)
    }
}
