//! Puts work on the rows of the timeline, and hands items to a walk's consumer.

use super::layout::{Layout, RowKey};
use super::source::{Checked, Source};
use super::submission::{Submission, UnplacedSlice};
use super::{FullItem, FullSlice, Labels, Origin, PagingSlice, Point, Role, Slice, Span};
use crate::fact::Paging;
use crate::record::Track;

/// The last stage of a walk.
pub(super) struct Output<'a, F> {
    pub labels: &'a mut Labels,
    pub layout: Layout,
    pub consume: F,
}

impl<F: FnMut(FullItem<'_>, &Labels)> Output<'_, F> {
    pub fn item(&mut self, item: FullItem<'_>) {
        (self.consume)(item, self.labels);
    }

    /// Hands over a slice for the submission, and then one for each of its nodes.
    pub fn submission(&mut self, submission: &Submission) {
        let key = submission.key;
        let whole = self.slice(submission, key, submission.whole, submission.call.start);
        for &node in &submission.nodes {
            self.slice(submission, RowKey { role: Role::Node, ..key }, node, whole.start);
        }
    }

    /// Places one slice no earlier than `earliest`, hands it over, and returns its span.
    fn slice(
        &mut self,
        submission: &Submission,
        key: RowKey,
        unplaced: UnplacedSlice,
        earliest: u64,
    ) -> Span {
        let placement = self.layout.place(key, unplaced.span, earliest);

        let ran: &[(Point, Span)] = match *submission.ran {
            _ if key.role == Role::Envelope => &[],
            // On a single stream, the time on the stream is the slice's own, corrected span.
            [(point, _)] => &[(point, placement.span)],
            _ => &submission.ran,
        };
        let basic = Slice {
            span: placement.span,
            work: unplaced.work,
            label: unplaced.label,
            row: &self.layout.rows[placement.row],
            correlation: submission.correlation,
            thread: submission.thread,
            call: submission.call,
            ran,
        };
        let slice = FullSlice {
            basic,
            timer: submission.timer,
            bound: unplaced.bound,
            footprint: unplaced.footprint,
            site: submission.site,
        };
        (self.consume)(FullItem::Slice(slice), self.labels);
        placement.span
    }

    pub fn paging(&mut self, source: &Source, paging: Paging) -> Checked<()> {
        let track = Track { device: source.device_in_file(paging.device)?, ..Track::default() };
        let key = RowKey { track, origin: Origin::Paging(paging.kind), role: Role::Command };
        let measured = source.device_span(paging.span);
        let placement = self.layout.place(key, measured, 0);

        let slice = PagingSlice {
            kind: paging.kind,
            span: placement.span,
            busy_ns: paging.busy.min(measured.length()),
            amount: paging.amount,
            row: &self.layout.rows[placement.row],
        };
        (self.consume)(FullItem::Paging(slice), self.labels);
        Ok(())
    }
}
