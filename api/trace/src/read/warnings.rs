//! Tells the user what is missing from a run, or doubtful in it.
//!
//! Each kind of trouble gets one warning, which names all processes that have it. A job that is
//! killed has thousands of ranks with the same trouble.

use std::collections::{BTreeMap, BTreeSet};

use super::titles::{title_of_files, title_of_ranges};
use super::{DeviceTiming, File, FullSummary, Run, Summary, UnusableRecords};
use crate::Error;
use crate::report::time;

/// The processes that have one kind of trouble.
struct Affected<'a> {
    files: Vec<&'a File>,
    /// Such as `rank 3` or `ranks 0-511`.
    title: String,
    /// How often the trouble occurred in all of them together.
    count: u64,
}

impl<'a> Affected<'a> {
    /// Gives `None` if `count_of` is zero for the summaries of all files.
    fn of<S>(files: &'a [File], summaries: &[&S], count_of: impl Fn(&S) -> u64) -> Option<Self> {
        let counts = summaries.iter().map(|summary| count_of(summary));
        Self::among(files.iter().zip(counts))
    }

    fn among(counts: impl Iterator<Item = (&'a File, u64)>) -> Option<Self> {
        let mut files = Vec::new();
        let mut total = 0_u64;
        for (file, count) in counts.filter(|&(_, count)| count > 0) {
            files.push(file);
            total = total.saturating_add(count);
        }
        (total > 0).then(|| Self { title: title_of_files(&files), files, count: total })
    }

    /// Chooses the words for one file, or those for several.
    fn words(&self, for_one: &'static str, for_several: &'static str) -> &'static str {
        if self.files.len() == 1 { for_one } else { for_several }
    }
}

impl Run {
    /// Says, in whole sentences, what is missing from the run or doubtful in it. The sentences are
    /// safe to print on a terminal.
    ///
    /// `summaries` has the summary of each of [`files`](Self::files), in their order.
    pub fn warnings<'a>(&self, summaries: impl IntoIterator<Item = &'a Summary>) -> Vec<String> {
        let summaries: Vec<&Summary> = summaries.into_iter().collect();
        let mut warnings = unread_warnings(&self.unread);
        warnings.extend(damage_warning(&self.files, &summaries));
        warnings.extend(file_warnings(&self.files, &summaries));

        let runs: BTreeSet<&String> = self.files.iter().map(|file| &file.process.run).collect();
        if runs.len() > 1 {
            warnings.push(format!(
                "These are the traces of {} runs, taken together. To compare runs, use `urtick diff`.",
                runs.len()
            ));
        }
        warnings.extend(missing_ranks_warning(&self.files));
        warnings
    }

    /// Like [`warnings`](Self::warnings), and also of records that gave no time or were skipped, and
    /// of work that the timer could not see.
    pub fn full_warnings<'a>(
        &self,
        summaries: impl IntoIterator<Item = &'a FullSummary>,
    ) -> Vec<String> {
        let summaries: Vec<&FullSummary> = summaries.into_iter().collect();
        let mut warnings = self.warnings(summaries.iter().map(|summary| &summary.basic));
        warnings.extend(unusable_warning(&self.files, &summaries));
        warnings.extend(whole_graphs_warning(&self.files, &summaries));
        if let Some(unknown) = Affected::of(&self.files, &summaries, |it| it.unknown_records) {
            warnings.push(format!(
                "The {} of {} {} {} records of kinds that this urtick does not know. They are \
                 skipped: a newer urtick shows them.",
                unknown.words("trace", "traces"),
                unknown.title,
                unknown.words("has", "have"),
                unknown.count
            ));
        }

        if let Some(flags) = self.filter_flags()
            && !summaries.iter().any(|summary| summary.part.has_work)
        {
            let ends = summaries.iter().filter_map(|summary| Some(summary.part.extent?.end));
            let length = time(ends.max().unwrap_or(0).saturating_sub(self.origin()));
            warnings
                .push(format!("{flags} leaves no work. The trace's last call ends at {length}."));
        }

        let mut timings = summaries.iter().flat_map(|summary| &summary.timings);
        if timings.any(DeviceTiming::may_lack_libraries_work) {
            warnings.push(
                "The program ran native commands or took a queue's stream, as it does to call \
                 libraries such as cuBLAS. Markers cannot see their work, so it is missing from the \
                 kernels and from the device's use. To see it, take a fine trace with `urtick run \
                 --timer activity`."
                    .into(),
            );
        }
        warnings
    }
}

/// One warning for each reason why files were left out.
fn unread_warnings(errors: &[Error]) -> Vec<String> {
    // A message's reason comes after the quoted path, and differs between files only in its numbers.
    let mut by_reason = BTreeMap::<String, Vec<&Error>>::new();
    for error in errors {
        let after_path = error.0.rsplit('"').next().unwrap_or_default();
        let reason = after_path.replace(|character: char| character.is_ascii_digit(), "");
        by_reason.entry(reason).or_default().push(error);
    }
    let warning = |errors: Vec<&Error>| match errors[..] {
        [only] => format!("Left out: {only}."),
        _ => format!("Left out: {} files like this one: {}.", errors.len(), errors[0]),
    };
    by_reason.into_values().map(warning).collect()
}

fn damage_warning(files: &[File], summaries: &[&Summary]) -> Option<String> {
    let damaged = Affected::of(files, summaries, |it| it.damage.is_some().into())?;
    let damage = summaries.iter().find_map(|summary| summary.damage.as_ref())?;
    let first = format!("{:?} {damage}. The records before that are used.", damaged.files[0].path);
    Some(match damaged.files.len() {
        1 => first,
        _ => format!("The traces of {} cannot be read to their ends, as {first}", damaged.title),
    })
}

fn missing_ranks_warning(files: &[File]) -> Option<String> {
    let expected = files.iter().find_map(|file| file.process.ranks)?;
    let ranks: BTreeSet<u32> = files.iter().filter_map(|file| file.process.rank).collect();
    let mut missing = Vec::new();
    let mut next = 0;
    for &present in ranks.range(..expected).chain([&expected]) {
        if present > next {
            missing.push((next, present - 1));
        }
        next = present.saturating_add(1);
    }
    (!missing.is_empty()).then(|| {
        let absent = title_of_ranges(missing);
        format!("These are the traces of {} of {expected} ranks, without {absent}.", ranks.len())
    })
}

fn unusable_warning(files: &[File], summaries: &[&FullSummary]) -> Option<String> {
    let counts_of = |summary: &FullSummary| {
        let UnusableRecords { lost, late, incomplete, unknown } = summary.unusable_records;
        [lost, late, incomplete, unknown]
    };
    let affected = Affected::of(files, summaries, |it| it.has_unusable_records().into())?;
    let mut parts = Vec::new();
    for (index, what) in ["lost", "too late", "incomplete", "of an unknown kind"].iter().enumerate()
    {
        let of_kind = Affected::of(files, summaries, |it| counts_of(it)[index]);
        parts.extend(of_kind.map(|of_kind| format!("{} {what}", of_kind.count)));
    }
    Some(format!(
        "Some activity records of {} gave no time, so their work is missing: {}. Counts and totals \
         may be too low. `urtick run --timer markers` times each command without such records.",
        affected.title,
        parts.join(", ")
    ))
}

fn whole_graphs_warning(files: &[File], summaries: &[&FullSummary]) -> Option<String> {
    let among_dropped = |count: fn(&FullSummary) -> u64| {
        Affected::of(files, summaries, |it| if it.dropped > 0 { count(it) } else { 0 })
    };
    let launches = among_dropped(|it| it.whole_graph_launches)?;
    let commands = among_dropped(|it| it.whole_graph_commands).map_or(0, |it| it.count);
    Some(format!(
        "In {}, {} launches of graphs were timed only as a whole. Their {commands} commands are \
         missing from the kernels and transfers, and their time has a row of its own.",
        launches.title, launches.count
    ))
}

fn file_warnings(files: &[File], summaries: &[&Summary]) -> Vec<String> {
    let affected = |count_of: fn(&Summary) -> u64| Affected::of(files, summaries, count_of);
    let mut warnings = Vec::new();
    if let Some(cut) = affected(|it| it.cut.into()) {
        let lost = if cut.files.iter().any(|file| file.is_summary) { "second" } else { "250 ms" };
        let what_happened = cut.words(
            "was cut: it was killed or crashed, still runs, or could not write. Its",
            "were cut: they were killed or crashed, still run, or could not write. Their",
        );
        let traces = cut.words("trace", "traces");
        let title = cut.title;
        warnings
            .push(format!("The {traces} of {title} {what_happened} last {lost} may be missing."));
    }
    if let Some(Affected { title, count, .. }) = affected(|it| it.dropped) {
        warnings.push(format!(
            "The tracer of {title} had no room for {count} commands, nodes of graphs or other \
             records, which are missing."
        ));
    }
    if let Some(Affected { title, count, .. }) = affected(|it| it.unfinished) {
        warnings
            .push(format!("When {title} ended, {count} commands were not done. They are missing."));
    }
    if let Some(Affected { title, count, .. }) = affected(|it| it.steps_back) {
        warnings.push(format!(
            "The clock of {title} was set back {count} times, which the trace does not follow."
        ));
    }
    let lacks_tsc = |file: &File| u64::from(file.process.clock != file.process.wanted_clock);
    if let Some(Affected { title, .. }) =
        Affected::among(files.iter().map(|file| (file, lacks_tsc(file))))
    {
        warnings.push(format!(
            "The processor of {title} has no invariant TSC, so the monotonic clock was used."
        ));
    }
    warnings
}
