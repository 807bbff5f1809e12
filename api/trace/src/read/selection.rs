//! Lets through only those items of a walk that a [`Filter`](super::Filter) has chosen.
//!
//! Work that is not chosen still kept the device and the host busy. Dropping it without a word would
//! turn its time into idle gaps and host code, so it is handed over as [`FullItem::LeftOut`].

use std::sync::Arc;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::{FullItem, FullSlice, Labels, Point, Span};
use crate::record::Work;

/// The name and the symbol of each chosen label. A label's index differs from walk to walk.
pub(super) type ChosenLabels = FxHashSet<(String, Option<String>)>;

/// The part of one file that its walks give. The default is the whole file.
#[derive(Clone, Debug, Default)]
pub(super) struct Selection {
    pub windows: Option<Windows>,
    pub labels: Option<Arc<ChosenLabels>>,
    pub has_only_kernels: bool,
    /// The filter as the user would type it. Empty if there is no filter.
    pub flags: String,
    pub top: Option<usize>,
}

/// What a walk says of the part that it gave.
#[derive(Clone, Debug, Default)]
pub(crate) struct ChosenPart {
    pub windows: Option<Windows>,
    /// With `windows`, from the first to the last time of all work, waits and calls, chosen or not.
    pub extent: Option<Span>,
    pub has_work: bool,
    /// When the first kernel began, chosen or not.
    pub first_kernel_start: Option<u64>,
    /// What the whole file has, chosen or not.
    pub recorded: Contents,
    /// What the walk gave.
    pub chosen: Contents,
}

/// Which of the subjects that have a CSV file of their own occur among some items.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Contents {
    pub has_slices: bool,
    pub has_memory: bool,
    pub has_ranges: bool,
    pub has_readings: bool,
}

impl Contents {
    fn add(&mut self, item: &FullItem<'_>) {
        match item {
            FullItem::Slice(_) | FullItem::Paging(_) => self.has_slices = true,
            FullItem::Memory(_) => self.has_memory = true,
            FullItem::Range(_) => self.has_ranges = true,
            FullItem::Reading(_) => self.has_readings = true,
            _ => {}
        }
    }
}

/// The chosen times of one process.
#[derive(Clone, Debug)]
pub(crate) struct Windows {
    /// In the order of time, and apart from each other.
    spans: Arc<[Span]>,
    /// The times that `--from` and `--to` give.
    pub bounds: Span,
    /// Whether work has to be submitted within `spans`, and not only run within `bounds`.
    are_ranges: bool,
}

impl Windows {
    pub(super) fn of_bounds(bounds: Span) -> Self {
        Self { spans: [bounds].into(), bounds, are_ranges: false }
    }

    /// The union of the instances of ranges, as far as it lies within `bounds`.
    pub(super) fn of_ranges(mut instances: Vec<Span>, bounds: Span) -> Self {
        instances.sort_unstable();
        let mut spans: Vec<Span> = Vec::new();
        for span in instances.into_iter().filter_map(|span| span.overlap(bounds)) {
            match spans.last_mut() {
                Some(last) if span.start <= last.end => *last = last.hull(span),
                _ => spans.push(span),
            }
        }
        Self { spans: spans.into(), bounds, are_ranges: true }
    }

    /// The pieces of `span` that lie within the windows, in the order of time.
    pub fn pieces_of(&self, span: Span) -> impl Iterator<Item = Span> {
        let first = self.spans.partition_point(|window| window.end <= span.start);
        let later = self.spans[first..].iter();
        later.map_while(move |&window| window.overlap(span))
    }

    /// Whether the windows begin after `span` does, and end before it does.
    pub fn lie_within(&self, span: Span) -> bool {
        let ends = self.spans.first().zip(self.spans.last());
        ends.is_none_or(|(first, last)| span.start < first.start && last.end < span.end)
    }

    /// Whether any of `span` lies within the windows. The span may be an instant.
    fn touch(&self, span: Span) -> bool {
        self.pieces_of(span.at_least_a_nanosecond()).next().is_some()
    }

    fn contain_middle_of(&self, span: Span) -> bool {
        self.touch(Span::instant(span.middle()))
    }

    fn choose(&self, slice: &FullSlice<'_>) -> bool {
        let ran_in_bounds = slice.span.at_least_a_nanosecond().overlap(self.bounds).is_some();
        ran_in_bounds && (!self.are_ranges || self.contain_middle_of(slice.call))
    }
}

/// Applies a [`Selection`] during one walk.
pub(super) struct Sieve<'a, F> {
    selection: &'a Selection,
    consume: F,
    /// Whether each label is chosen, at its index. The newest labels may have no entry yet.
    is_label_chosen: Vec<bool>,
    pub part: ChosenPart,
}

impl<'a, F: FnMut(FullItem<'_>, &Labels)> Sieve<'a, F> {
    pub fn new(selection: &'a Selection, consume: F) -> Self {
        let part = ChosenPart { windows: selection.windows.clone(), ..ChosenPart::default() };
        Self { selection, consume, is_label_chosen: Vec::new(), part }
    }

    pub fn pass(&mut self, item: FullItem<'_>, labels: &Labels) {
        self.part.recorded.add(&item);
        if let FullItem::Slice(slice) = item
            && matches!(slice.work, Work::Kernel(_))
        {
            let first = self.part.first_kernel_start.get_or_insert(slice.span.start);
            *first = slice.span.start.min(*first);
        }
        match &self.selection.windows {
            Some(windows) => self.pass_by_time(item, windows, labels),
            None => self.pass_by_label(item, labels),
        }
    }

    fn pass_by_time(&mut self, item: FullItem<'_>, windows: &Windows, labels: &Labels) {
        let is_chosen = match item {
            FullItem::Slice(slice) => {
                self.pass_slice(slice, windows, labels);
                return;
            }
            FullItem::Wait { span, .. } | FullItem::AdapterCall { span, .. } => {
                span.include_in(&mut self.part.extent);
                for piece in windows.pieces_of(span) {
                    self.pass_by_label(with_span(item, piece), labels);
                }
                return;
            }
            FullItem::Memory(change) if !windows.touch(change.call) => {
                let left_out = FullItem::LeftOut { item: &item, is_in_chosen_time: false };
                (self.consume)(left_out, labels);
                return;
            }
            FullItem::Paging(paging) => windows.touch(paging.span),
            FullItem::Range(range) => windows.touch(range.span),
            FullItem::Reading(reading) => windows.contain_middle_of(reading.span),
            FullItem::Edge { done, .. } => done >= windows.bounds.start,
            _ => true,
        };
        if is_chosen {
            self.pass_by_label(item, labels);
        }
    }

    /// A slice keeps its whole duration, but takes its streams only for the chosen time.
    fn pass_slice(&mut self, slice: FullSlice<'_>, windows: &Windows, labels: &Labels) {
        slice.span.hull(slice.call).include_in(&mut self.part.extent);
        let is_chosen = windows.choose(&slice);
        if !is_chosen && !windows.touch(slice.call) && !windows.touch(slice.span) {
            return;
        }
        let mut ran = SmallVec::<[(Point, Span); 1]>::new();
        for &(point, span) in slice.ran {
            if is_chosen {
                let start = span.start.max(windows.bounds.start);
                let end = span.end.min(windows.bounds.end);
                ran.extend((start <= end).then_some((point, Span { start, end })));
            } else {
                ran.extend(windows.pieces_of(span).map(|piece| (point, piece)));
            }
        }
        let mut slice = slice;
        slice.basic.ran = &ran;

        let item = FullItem::Slice(slice);
        if is_chosen {
            self.pass_by_label(item, labels);
        } else {
            (self.consume)(FullItem::LeftOut { item: &item, is_in_chosen_time: false }, labels);
        }
    }

    fn pass_by_label(&mut self, item: FullItem<'_>, labels: &Labels) {
        let is_chosen = match item {
            FullItem::Slice(slice) => self.choose_work(slice.label, labels),
            FullItem::Totals(totals) => self.choose_work(totals.label, labels),
            FullItem::Paging(_) | FullItem::Reading(_) | FullItem::Memory(_) => {
                !self.selection.has_only_kernels
            }
            _ => true,
        };
        if is_chosen {
            self.part.chosen.add(&item);
            (self.consume)(item, labels);
        } else {
            (self.consume)(FullItem::LeftOut { item: &item, is_in_chosen_time: true }, labels);
        }
    }

    fn choose_work(&mut self, label: u32, labels: &Labels) -> bool {
        let mut is_chosen = true;
        if let Some(chosen) = &self.selection.labels {
            for new in &labels.all[self.is_label_chosen.len()..] {
                self.is_label_chosen.push(chosen.contains(&(new.name.clone(), new.symbol.clone())));
            }
            is_chosen = self.is_label_chosen[label as usize];
        }
        self.part.has_work |= is_chosen;
        is_chosen
    }
}

/// A wait or a call with another span.
fn with_span(mut item: FullItem<'_>, new_span: Span) -> FullItem<'_> {
    if let FullItem::Wait { span, .. } | FullItem::AdapterCall { span, .. } = &mut item {
        *span = new_span;
    }
    item
}
