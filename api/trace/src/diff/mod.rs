//! What changed between some runs before and some after, and whether that fails a gate.
//!
//! Every figure comes from a run's [`FullReport`](crate::report::FullReport). `docs/diff.md` has the
//! rules.
//!
//! | Step | Module | Job |
//! |---|---|---|
//! | 1 | `runs` | finds the runs in files and folders |
//! | 2 | `figures` | keeps those figures of each run's report that are compared |
//! | 3 | `checks` | says what both sides have recorded, and how they differ otherwise |
//! | 4 | `matching` | says which kernel before is which kernel after |
//! | 5 | `table`, `row`, `noise` | compares the figures, and tells a change from noise |
//! | 6 | `gate` | judges the rows against a threshold |
//! | 7 | [`view`] | puts the figures into words, for [`markdown`], [`html`] and a terminal |

mod checks;
mod figures;
mod gate;
pub mod html;
pub mod markdown;
mod matching;
mod noise;
mod row;
mod runs;
mod table;
pub mod view;

use serde::Serialize;

use crate::Result;
use crate::read::{Filter, Progress};
pub use checks::Side;
use checks::{Checks, Recorded};
use figures::RunFigures;
pub use gate::{Gate, Outcome, Subject, Threshold};
pub use row::{Row, Sample, Status};
pub use runs::Runs;
pub use table::Table;

/// What to compare, and how to judge it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The part of each run to look at. Kernels are chosen only after they have been matched, since
    /// a name can pass from one lambda to another. [`Filter::top`] is ignored, as the largest kernels
    /// of one run need not be those of the next.
    pub filter: Filter,
    /// The growth that fails the gate. Without it there is no gate.
    pub fail_above: Option<Threshold>,
    /// What the gate judges. If this is empty, it judges [`Subject::USUAL`].
    pub subjects: Vec<Subject>,
}

impl Options {
    /// How often [`Diff::of`] reads each run.
    pub fn passes(&self) -> u64 {
        self.filter_of_runs().passes() + 1
    }

    fn filter_of_runs(&self) -> Filter {
        Filter { kernels: Vec::new(), top: None, ..self.filter.clone() }
    }
}

/// The comparison of two sides. Its fields are the keys of `urtick diff --json`.
///
/// Each table but `totals` is sorted by the size of the change, the largest first. A table is empty
/// if a side has not recorded its subject.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// The runs before.
    pub before: Side,
    /// The runs after.
    pub after: Side,
    /// The flags that choose the part of each run, unless that is all. They are safe to print.
    pub filter: Option<String>,
    /// The wall time, the working time, and the sums of the devices' work.
    pub totals: Vec<Row>,
    /// The parts of the wall time.
    pub wall: Vec<Row>,
    /// Each kernel's total time.
    pub kernels: Vec<Row>,
    /// The total time of each kind of copy, fill and prefetch.
    pub transfers: Vec<Row>,
    /// The total time of batches, graphs, host tasks and native commands.
    pub others: Vec<Row>,
    /// Each range's time on the host.
    pub ranges: Vec<Row>,
    /// The devices' time for the commands of each range.
    pub range_work: Vec<Row>,
    /// The peak of each heap, in bytes.
    pub memory: Vec<Row>,
    /// The gate's verdict, if there is a threshold.
    pub gate: Option<Gate>,
    /// Why the comparison may mislead. These sentences are safe to print.
    pub warnings: Vec<String>,
    /// How to read the figures, and what is left out. These sentences are safe to print.
    pub notes: Vec<String>,
}

impl Diff {
    /// Reads the runs, and compares them.
    ///
    /// Fails if a run has no work, or if the runs are of different programs.
    pub fn of(
        before: &Runs,
        after: &Runs,
        options: &Options,
        progress: Progress<'_>,
    ) -> Result<Self> {
        options.filter.check()?;
        let filter = options.filter_of_runs();
        let before_figures = RunFigures::of_each(before, &filter, progress)?;
        let after_figures = RunFigures::of_each(after, &filter, progress)?;
        let sides = [before_figures.as_slice(), after_figures.as_slice()];

        let recorded = Recorded::by_all(sides);
        let mut checks = Checks::of([before, after], sides, recorded)?;
        let flags = Filter { top: None, ..options.filter.clone() }.as_flags();
        let mut diff = Self {
            before: Side::of(sides[0]),
            after: Side::of(sides[1]),
            filter: (!flags.is_empty()).then_some(flags),
            totals: Vec::new(),
            wall: Vec::new(),
            kernels: Vec::new(),
            transfers: Vec::new(),
            others: Vec::new(),
            ranges: Vec::new(),
            range_work: Vec::new(),
            memory: Vec::new(),
            gate: None,
            warnings: Vec::new(),
            notes: Vec::new(),
        };
        for table in Table::ALL {
            *diff.rows_mut(table) = table.compare(sides, recorded);
        }
        checks.check_programs(&diff)?;
        if !options.filter.kernels.is_empty() {
            diff.keep_only_kernels(&options.filter.kernels)?;
        }
        checks.check_matches(&diff);
        checks.check_hidden_changes(&diff, recorded);

        if let Some(threshold) = options.fail_above {
            diff.gate =
                Some(gate::judge(&mut diff, threshold, &options.subjects, checks.obstacles));
        }
        diff.warnings = checks.warnings;
        diff.notes = checks.notes;
        Ok(diff)
    }

    /// The rows of one table.
    pub fn rows(&self, table: Table) -> &[Row] {
        match table {
            Table::Totals => &self.totals,
            Table::Wall => &self.wall,
            Table::Kernels => &self.kernels,
            Table::Transfers => &self.transfers,
            Table::Others => &self.others,
            Table::Ranges => &self.ranges,
            Table::RangeWork => &self.range_work,
            Table::Memory => &self.memory,
        }
    }

    fn rows_mut(&mut self, table: Table) -> &mut Vec<Row> {
        match table {
            Table::Totals => &mut self.totals,
            Table::Wall => &mut self.wall,
            Table::Kernels => &mut self.kernels,
            Table::Transfers => &mut self.transfers,
            Table::Others => &mut self.others,
            Table::Ranges => &mut self.ranges,
            Table::RangeWork => &mut self.range_work,
            Table::Memory => &mut self.memory,
        }
    }

    /// Drops all rows but those of the kernels that one of `texts` names, on either side.
    fn keep_only_kernels(&mut self, texts: &[String]) -> Result<()> {
        let chosen = table::kernels_named(texts, &self.kernels)?;
        for table in Table::ALL {
            self.rows_mut(table).clear();
        }
        self.kernels = chosen;
        Ok(())
    }
}
