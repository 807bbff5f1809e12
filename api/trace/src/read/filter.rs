//! The user's choice of a part of a run.
//!
//! [`Run::select`] turns a [`Filter`] into a [`Selection`] for each file, which every later walk of
//! that file obeys. So the report and all exports show the same part.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::names::printable;
use super::selection::{ChosenLabels, Selection, Windows};
use super::{Class, FullItem, Labels, Progress, Run, Span, title_of_ranks};
use crate::process::RankSet;
use crate::range::Selector;
use crate::report::time;
use crate::{Error, Result};

/// The most names that an error lists.
const MAX_NAMES_LISTED: usize = 12;

/// Which part of a run to look at. Work has to meet every condition that is set.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Filter {
    /// Keeps only the files of these ranks, as if the run had no others.
    pub ranks: Option<RankSet>,
    /// Keeps the work that ends after this time, which counts from [`Run::origin`].
    pub from: Option<Duration>,
    /// Keeps the work that starts before this time, which counts from [`Run::origin`].
    pub to: Option<Duration>,
    /// Keeps the work that any thread submitted while one of these ranges was open.
    pub range: Option<Selector>,
    /// Keeps only kernels: for each text those that have it as their name, or else all that have it
    /// in their name or symbol, in any letter case.
    pub kernels: Vec<String>,
    /// Keeps this many labels of each [`Class`]: those with the most time.
    pub top: Option<usize>,
}

impl Filter {
    /// How often [`Run::select`] reads the run.
    pub fn passes(&self) -> u64 {
        u64::from(self.range.is_some()) + u64::from(self.chooses_labels())
    }

    fn chooses_times(&self) -> bool {
        self.from.is_some() || self.to.is_some() || self.range.is_some()
    }

    fn chooses_labels(&self) -> bool {
        !self.kernels.is_empty() || self.top.is_some()
    }

    /// The span from `from` to `to`, on an axis whose zero is at `origin`.
    fn bounds(&self, origin: u64) -> Span {
        let on_axis = |time| origin.saturating_add(nanos(time));
        Span { start: self.from.map_or(0, on_axis), end: self.to.map_or(u64::MAX, on_axis) }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let from = self.from.unwrap_or_default();
        if let Some(to) = self.to.filter(|&to| to <= from) {
            let [from, to] = [from, to].map(nanos).map(time);
            return Err(Error(format!("--to ({to}) has to be later than --from ({from})")));
        }
        if self.top == Some(0) {
            return Err(Error("--top has to be at least 1".into()));
        }
        if self.kernels.iter().any(|text| text.trim().is_empty()) {
            return Err(Error("--kernel needs a kernel's name, or a part of it".into()));
        }
        Ok(())
    }

    /// The filter as the flags of `urtick report`. This is safe to print.
    pub(crate) fn as_flags(&self) -> String {
        let mut flags = Vec::new();
        flags.extend(self.ranks.iter().map(|ranks| format!("--ranks {ranks}")));
        flags.extend(self.from.map(|from| format!("--from {}", time(nanos(from)))));
        flags.extend(self.to.map(|to| format!("--to {}", time(nanos(to)))));
        flags.extend(self.range.iter().map(|range| format!("--range {range}")));
        flags.extend(self.kernels.iter().map(|text| format!("--kernel {text}")));
        flags.extend(self.top.map(|count| format!("--top {count}")));
        printable(&flags.join(" "))
    }
}

fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Run {
    /// Narrows all later walks, reports and exports to a part of the run, in place of any earlier
    /// choice but that of ranks. Fails if the filter names ranks, a range or a kernel that the run lacks.
    pub fn select(&mut self, filter: &Filter, progress: Progress<'_>) -> Result<()> {
        filter.check()?;
        let mut selected = self.clone();
        for file in &mut selected.files {
            file.selection = Selection::default();
        }
        if let Some(ranks) = &filter.ranks {
            selected.select_ranks(ranks)?;
        }
        if filter.chooses_times() {
            selected.select_times(filter, progress)?;
        }
        if filter.chooses_labels() {
            selected.select_labels(filter, progress)?;
        }
        for file in &mut selected.files {
            file.selection.flags = filter.as_flags();
            file.selection.top = filter.top;
        }
        *self = selected;
        Ok(())
    }

    /// The flags that the run has been [narrowed](Self::select) by, if any. They are safe to print.
    pub fn filter_flags(&self) -> Option<&str> {
        let flags = &self.files.first()?.selection.flags;
        (!flags.is_empty()).then_some(flags)
    }

    /// The [`Filter::top`] that the run has been narrowed by.
    pub(crate) fn top(&self) -> Option<usize> {
        self.files.first()?.selection.top
    }

    /// Leaves out the files of all other ranks, without a warning. Fails if that leaves none.
    fn select_ranks(&mut self, chosen: &RankSet) -> Result<()> {
        let ranks: Vec<u32> = self.files.iter().filter_map(|file| file.process.rank).collect();
        if !ranks.iter().any(|&rank| chosen.contains(rank)) {
            let present = if ranks.is_empty() { "no ranks".into() } else { title_of_ranks(ranks) };
            return Err(Error(format!("--ranks {chosen} leaves no trace: the run has {present}")));
        }
        self.files.retain(|file| file.process.rank.is_some_and(|rank| chosen.contains(rank)));
        for file in &mut self.files {
            file.process.ranks = None;
        }
        Ok(())
    }

    fn select_times(&mut self, filter: &Filter, progress: Progress<'_>) -> Result<()> {
        if let Some(file) = self.files.iter().find(|file| file.is_summary) {
            return Err(Error(format!(
                "{:?} is a summary of a whole run: --from, --to and --range need a fine or a coarse \
                 trace",
                file.path
            )));
        }
        let bounds = filter.bounds(self.origin());
        let windows = match &filter.range {
            Some(selector) => {
                let instances = self.instances_of(selector, progress)?;
                instances.into_iter().map(|spans| Windows::of_ranges(spans, bounds)).collect()
            }
            None => vec![Windows::of_bounds(bounds); self.files.len()],
        };
        for (file, windows) in self.files.iter_mut().zip(windows) {
            file.selection.windows = Some(windows);
        }
        Ok(())
    }

    /// For each file, the spans of the ranges that `selector` chooses.
    fn instances_of(&self, selector: &Selector, progress: Progress<'_>) -> Result<Vec<Vec<Span>>> {
        let mut labels = Labels::default();
        let mut highest_numbers = BTreeMap::<String, u64>::new();
        let mut instances = Vec::new();
        for file in &self.files {
            let mut spans = Vec::new();
            file.walk_full(&mut labels, progress, |item, _| {
                let FullItem::Range(range) = item else { return };
                if selector.chooses(&range.name.text, range.number) {
                    spans.push(range.span);
                }
                match highest_numbers.get_mut(&range.name.text) {
                    Some(highest) => *highest = range.number.max(*highest),
                    None => {
                        highest_numbers.insert(range.name.text.clone(), range.number);
                    }
                }
            })?;
            instances.push(spans);
        }
        if instances.iter().any(|spans| !spans.is_empty()) {
            return Ok(instances);
        }

        let known = highest_numbers.into_iter();
        let names = known.map(|(name, highest)| format!("{} (up to #{highest})", printable(&name)));
        let wanted = selector.to_string();
        Err(Error(format!("the trace has no range {wanted:?}: {}", offer(names.collect()))))
    }

    fn select_labels(&mut self, filter: &Filter, progress: Progress<'_>) -> Result<()> {
        let (labels, mut indices) = self.labels_by_falling_time(progress)?;
        if !filter.kernels.is_empty() {
            indices.retain(|&index| labels.all[index as usize].class == Class::Kernel);
            let mut is_named = vec![false; labels.all.len()];
            for text in &filter.kernels {
                for index in kernels_named(text.trim(), &indices, &labels)? {
                    is_named[index as usize] = true;
                }
            }
            indices.retain(|&index| is_named[index as usize]);
        }

        let mut chosen = ChosenLabels::default();
        for class in [Class::Kernel, Class::Transfer, Class::Other] {
            let all = indices.iter().map(|&index| &labels.all[index as usize]);
            let of_class = all.filter(|label| label.class == class);
            for label in of_class.take(filter.top.unwrap_or(usize::MAX)) {
                chosen.insert((label.name.clone(), label.symbol.clone()));
            }
        }
        let chosen = Arc::new(chosen);
        for file in &mut self.files {
            file.selection.labels = Some(Arc::clone(&chosen));
            file.selection.has_only_kernels = !filter.kernels.is_empty();
        }
        Ok(())
    }

    /// The run's labels, and the indices of those that have any work.
    fn labels_by_falling_time(&self, progress: Progress<'_>) -> Result<(Labels, Vec<u32>)> {
        let mut labels = Labels::default();
        let mut times: Vec<Option<u64>> = Vec::new();
        for file in &self.files {
            file.walk_full(&mut labels, progress, |item, labels| {
                let (label, nanos) = match item {
                    FullItem::Slice(slice) => (slice.label, slice.span.length()),
                    FullItem::Totals(totals) => (totals.label, totals.work.durations.total_ns),
                    _ => return,
                };
                times.resize(labels.all.len(), None);
                let total = times[label as usize].get_or_insert(0);
                *total = total.saturating_add(nanos);
            })?;
        }
        let mut indices: Vec<u32> = (0..times.len() as u32).collect();
        indices.retain(|&index| times[index as usize].is_some());
        indices.sort_by_key(|&index| Reverse(times[index as usize]));
        Ok((labels, indices))
    }
}

/// The candidates that a text of `--kernel` names: those that have it as one of their names, or else
/// all that have it in one, in any letter case. So `eos` can be had without `eos_update`.
pub(crate) fn matching_name<'a, T: Copy, Names: Iterator<Item = &'a str>>(
    text: &str,
    candidates: &[T],
    names_of: impl Fn(T) -> Names,
) -> Vec<T> {
    let matching = |matches: &dyn Fn(&str) -> bool| -> Vec<T> {
        candidates.iter().copied().filter(|&candidate| names_of(candidate).any(matches)).collect()
    };
    let by_whole_name = matching(&|name| name == text);
    if !by_whole_name.is_empty() {
        return by_whole_name;
    }
    let lowercase = text.to_lowercase();
    matching(&|name| name.to_lowercase().contains(&lowercase))
}

/// Those of `kernels` that `text` names. Fails if there are none.
fn kernels_named(text: &str, kernels: &[u32], labels: &Labels) -> Result<Vec<u32>> {
    let found = matching_name(text, kernels, |index| {
        let label = &labels.all[index as usize];
        [labels.short_name(index), &label.name].into_iter().chain(label.symbol.as_deref())
    });
    if found.is_empty() {
        let names = kernels.iter().map(|&index| labels.short_name(index).to_owned());
        let offer = offer(names.collect());
        return Err(Error(format!("the chosen part of the trace has no kernel {text:?}: {offer}")));
    }
    Ok(found)
}

/// Says which names there are, after a name that there is not.
fn offer(names: Vec<String>) -> String {
    let listed = names[..names.len().min(MAX_NAMES_LISTED)].join(", ");
    match names.len() {
        0 => "it has none at all".into(),
        1..=MAX_NAMES_LISTED => format!("it has {listed}"),
        count => format!("it has {listed} and {} more", count - MAX_NAMES_LISTED),
    }
}
