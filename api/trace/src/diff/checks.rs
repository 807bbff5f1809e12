//! What both sides have recorded, and the differences between them that can make a comparison mislead.

use std::collections::BTreeSet;

use serde::Serialize;

use super::figures::{RunFigures, WALL_TIME, WORKING_TIME};
use super::row::ENOUGH_RUNS;
use super::{Diff, Row, Runs};
use crate::options::Choice;
use crate::read::names::printable;
use crate::{Error, FullLevel, Result, Timer};

const SIDE_NAMES: [&str; 2] = ["before", "after"];
/// The most warnings of one side's own reports that are passed on.
const MAX_RUN_WARNINGS: usize = 4;

/// The runs of one side. Each list but `runs` has every value that occurs, once. All text is safe to
/// print.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Side {
    /// Each run's file, or its folder if it has several files.
    pub runs: Vec<String>,
    /// The file names of the programs that used a device.
    pub programs: Vec<String>,
    /// The devices' product names.
    pub devices: Vec<String>,
    /// The devices' timers.
    pub timers: Vec<Timer>,
    /// The traces' levels of detail.
    pub levels: Vec<String>,
    /// The numbers of processes that the runs have.
    pub processes: Vec<usize>,
}

impl Side {
    pub(super) fn of(runs: &[RunFigures]) -> Self {
        Self {
            runs: runs.iter().map(|run| printable(&run.path.to_string_lossy())).collect(),
            programs: distinct(runs.iter().flat_map(|run| run.programs.clone())),
            devices: distinct(runs.iter().flat_map(|run| run.devices.clone())),
            timers: distinct(runs.iter().flat_map(|run| run.timers.clone())),
            levels: distinct(runs.iter().map(|run| run.level.name().into())),
            processes: distinct(runs.iter().map(|run| run.processes)),
        }
    }
}

fn distinct<T: Ord>(values: impl Iterator<Item = T>) -> Vec<T> {
    BTreeSet::from_iter(values).into_iter().collect()
}

/// Which figures can be compared, because all runs of both sides have recorded them in the same way.
#[derive(Clone, Copy)]
pub(super) struct Recorded {
    /// The wall time. Version 1 has neither a process's start and end, nor its calls that start up
    /// and build.
    pub wall: bool,
    /// The devices' work. A coarse trace has batches where the others have kernels and transfers.
    pub work: bool,
    /// The ranges, which version 1 lacks.
    pub ranges: bool,
    /// Which ranges and commands lie in a range. A summary does not say.
    pub nesting: bool,
    /// The heaps, which version 1 and summaries lack.
    pub memory: bool,
    /// Whether some runs of both sides were on one machine, with no restart between them.
    pub on_one_machine: bool,
}

impl Recorded {
    pub fn by_all(sides: [&[RunFigures]; 2]) -> Self {
        let runs = || sides.into_iter().flatten();
        let all_or_none = |test: fn(&RunFigures) -> bool| runs().all(test) || !runs().any(test);
        let has_version_1 = runs().any(|run| run.format_version == 1);
        let has_summary = runs().any(|run| run.level == FullLevel::Summary);
        let [before, after] =
            sides.map(|runs| BTreeSet::from_iter(runs.iter().flat_map(|run| &run.boots)));
        Self {
            on_one_machine: !before.is_disjoint(&after),
            wall: all_or_none(|run| run.format_version == 1),
            work: all_or_none(|run| run.level == FullLevel::Coarse),
            ranges: !has_version_1,
            nesting: !has_summary,
            memory: !has_version_1 && !has_summary,
        }
    }
}

/// What there is to say about a comparison, in whole sentences that are safe to print.
#[derive(Default)]
pub(super) struct Checks {
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    /// Why a gate cannot judge.
    pub obstacles: Vec<String>,
}

impl Checks {
    /// Fails if one side mixes programs, or if the sides have recorded nothing in the same way.
    pub fn of(found: [&Runs; 2], sides: [&[RunFigures]; 2], recorded: Recorded) -> Result<Self> {
        if !recorded.wall && !recorded.work {
            return Err(Error(
                "the traces differ both in the version of their format and in their level, so they \
                 have no figure in common: record both sides again in the same way"
                    .into(),
            ));
        }
        let mut checks = Self::default();
        for (at, name) in SIDE_NAMES.into_iter().enumerate() {
            checks.check_side(name, found[at], sides[at])?;
        }
        if found[0].overlap(found[1]) {
            checks.warnings.push("The same run is on both sides.".into());
        }
        checks.check_setups(sides);
        checks.say_what_is_left_out(sides, recorded);
        if !recorded.on_one_machine {
            checks.notes.push(
                "The sides were recorded on different machines, or before and after a restart, so \
                 the host's times have a wide noise. To see smaller changes, record both in one job."
                    .into(),
            );
        } else if sides.iter().any(|runs| runs.len() < ENOUGH_RUNS) {
            checks.notes.push(format!(
                "With fewer than {ENOUGH_RUNS} runs on a side, the noise is assumed more than \
                 measured. To see smaller changes, give each side a folder of five runs."
            ));
        }
        Ok(checks)
    }

    fn check_side(&mut self, side: &str, found: &Runs, runs: &[RunFigures]) -> Result<()> {
        if let Some(other) = runs.iter().find(|run| run.programs != runs[0].programs) {
            let describe =
                |run: &RunFigures| format!("{:?} is of {}", run.path, list(&run.programs));
            return Err(Error(format!(
                "the runs {side} are of different programs: {}, and {}",
                describe(&runs[0]),
                describe(other)
            )));
        }

        let mut warnings: Vec<String> = Vec::new();
        warnings.extend(found.unread.iter().map(|error| format!("Left out: {error}.")));
        let mut seen = BTreeSet::new();
        let of_runs = runs.iter().flat_map(|run| &run.warnings);
        warnings.extend(of_runs.filter(|&warning| seen.insert(warning)).cloned());
        if warnings.len() > MAX_RUN_WARNINGS {
            let unlisted = warnings.drain(MAX_RUN_WARNINGS..).count();
            warnings.push(format!("`urtick report` has {unlisted} more warnings."));
        }
        self.warnings.extend(warnings.iter().map(|text| format!("In the runs {side}: {text}")));

        // A run that crashed half way would pass for a fast one.
        if let Some(run) = runs.iter().find(|run| run.is_incomplete) {
            self.obstacles.push(format!("The run {:?} lacks a part of its work.", run.path));
        }
        if !found.unread.is_empty() {
            self.obstacles.push(format!("A trace of the runs {side} cannot be read."));
        }
        Ok(())
    }

    /// Warns unless all runs, of both sides, have the same devices, timers and processes.
    fn check_setups(&mut self, sides: [&[RunFigures]; 2]) {
        let mut check = |subject: &str, describe: fn(&RunFigures) -> String, effect: &str| {
            let [before, after] = sides.map(|runs| distinct(runs.iter().map(describe)));
            if before != after || before.len() > 1 {
                let [before, after] = [before, after].map(|values| values.join(" or "));
                let text = format!("The {subject} differ: {before} before, and {after} after.");
                self.warnings.push(format!("{text} {effect}"));
            }
        };
        check("devices", |run| list(&run.devices), "A change need not be the program's.");
        check(
            "timers",
            |run| list_timers(&run.timers),
            "Short kernels and copies differ for that alone.",
        );
        check(
            "numbers of processes",
            |run| run.processes.to_string(),
            "The devices' work and the ranges are sums over the processes.",
        );
    }

    fn say_what_is_left_out(&mut self, sides: [&[RunFigures]; 2], recorded: Recorded) {
        let runs = || sides.into_iter().flatten();
        if !recorded.wall {
            self.warnings.push(
                "Only some of the traces are of version 1, which lacks start-up, exit, ranges and \
                 memory. So only the devices' work is compared."
                    .into(),
            );
        } else if runs().any(|run| !run.wall_is_complete) {
            self.notes.push("Some wall times lack the start or the end of the process.".into());
        }
        if !recorded.work {
            self.warnings.push(
                "Only some of the traces are coarse, and those have no kernels or transfers. So the \
                 devices' work is not compared."
                    .into(),
            );
            self.obstacles.push("Only some of the traces are coarse.".into());
        } else if runs().any(|run| run.level == FullLevel::Coarse) {
            self.notes.push(
                "Coarse traces have no kernels or transfers, and their batches include idle time."
                    .into(),
            );
        }
        if recorded.work && runs().any(|run| run.has_copies_on_host) {
            self.notes.push(
                "Markers time a copy of pageable memory with the host's part in it, so \"all device \
                 work\" leaves such copies out."
                    .into(),
            );
        }
        if !recorded.nesting {
            self.notes.push(
                "A summary has no memory, and has its ranges without their nesting or their work."
                    .into(),
            );
        }
    }

    /// Fails if the sides' programs have different names, and most of their kernels differ too. Either
    /// alone is only a warning: a copy of a binary can be renamed, and so can kernels.
    pub fn check_programs(&mut self, diff: &Diff) -> Result<()> {
        let is_matched = |row: &&Row| row.before.is_some() && row.after.is_some() && !row.is_sum();
        let matched = diff.kernels.iter().filter(is_matched).count();
        let [before, after] = [&diff.before, &diff.after].map(|side| side.programs.join(" and "));
        if before == after {
            if matched == 0 && !diff.kernels.is_empty() && !diff.kernels.iter().any(Row::is_sum) {
                self.warnings.push("The two sides have no kernel in common.".into());
            }
            return Ok(());
        }
        let names = format!("{before} before, and {after} after");
        if 2 * matched < diff.kernels.len() {
            return Err(Error(format!(
                "the runs are of different programs: {names}, with {matched} of {} kernels in common",
                diff.kernels.len()
            )));
        }
        self.warnings.push(format!("The programs differ: {names}."));
        Ok(())
    }

    /// Says so if the host's time has changed by more than the runs differ, and yet counts as noise.
    /// Too few runs or different machines have a note already.
    pub fn check_hidden_changes(&mut self, diff: &Diff, recorded: Recorded) {
        let fewest_runs = diff.before.runs.len().min(diff.after.runs.len());
        if fewest_runs < ENOUGH_RUNS || !recorded.on_one_machine {
            return;
        }
        let is_hidden = |row: &&Row| {
            [WALL_TIME, WORKING_TIME].contains(&row.name.as_str()) && row.is_only_assumed_noise()
        };
        let hidden: Vec<_> = diff.totals.iter().filter(is_hidden).map(|row| &*row.name).collect();
        if !hidden.is_empty() {
            self.notes.push(format!(
                "The {} changed by more than the runs of a side differ, but {fewest_runs} runs can \
                 agree by chance. More runs on each side would tell whether that is noise.",
                hidden.join(" and the ")
            ));
        }
    }

    pub fn check_matches(&mut self, diff: &Diff) {
        let sums = diff.kernels.iter().filter(|row| row.is_sum());
        let count: usize = sums.flat_map(|row| &row.after).map(|after| after.names.len()).sum();
        if count > 0 {
            self.warnings.push(format!(
                "Lambdas may have been renumbered, and {count} of the kernels after cannot be told \
                 apart. They are compared as sums, in which one kernel's change counts for less. To \
                 avoid that, name them, as in parallel_for<class Name>."
            ));
        }
    }
}

pub(super) fn list_timers<'a>(timers: impl IntoIterator<Item = &'a Timer>) -> String {
    Vec::from_iter(timers.into_iter().map(|timer| timer.title())).join(" and ")
}

fn list(names: &BTreeSet<String>) -> String {
    Vec::from_iter(names.iter().map(String::as_str)).join(" and ")
}
