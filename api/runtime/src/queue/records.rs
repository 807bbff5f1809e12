//! A queue's dealings with the device's activity timer, if it has one.

use urtick_driver::{Driver, HostTime, Result, Rows};

use super::observe::Report;
use super::{QueueCore, State};
use crate::command::{Job, Prepared};
use crate::timing::{Claim, ClaimSpec, RecordedWork};

impl<D: Driver> QueueCore<D> {
    /// Whether an observer wants each command's times, and markers have to give them.
    pub(super) fn is_traced_by_markers(&self) -> bool {
        let timer = self.device.activity.as_ref();
        self.reports_each_command() && !timer.is_some_and(|timer| timer.serves_listeners())
    }

    /// Claims the activity records of a command that is about to go on a stream, if it will have any.
    /// It begins with the `transfers` of its buffers. `entered` is when its enqueue call was entered,
    /// if the clock was read then.
    #[inline(never)]
    pub(super) fn claim_records(
        &self,
        state: &mut State<D>,
        stream: usize,
        command: &Prepared<'_, D>,
        transfers: &[Rows],
        entered: Option<HostTime>,
        is_profiled: bool,
    ) -> Result<Option<Claim<'_, D>>> {
        let work = recorded_work(&*self.device.driver, command, transfers);
        let (Some(timer), Some(work)) = (&self.device.activity, work) else { return Ok(None) };
        let tail = state.order.tail(stream);
        if work == RecordedWork::Native {
            tail.share_with_application(timer)?;
        }
        let began = entered.unwrap_or_else(|| self.device.now());
        tail.claim_records(timer, &self.streams[stream], ClaimSpec { work, began, is_profiled })
    }

    /// Completes the claim of a command that is on its stream, where it has or precedes entry `number`.
    /// The queue must be locked.
    pub(super) fn complete_claim(
        &self,
        claim: Claim<'_, D>,
        number: u64,
        report: &mut Report<'_, D>,
    ) {
        let calls_returned = self.device.now();
        let is_reported = report.log_for_records(number, calls_returned);
        claim.complete(calls_returned, is_reported);
    }
}

/// What activity records a command will have, given the transfers of buffers that it begins with.
#[inline(always)]
fn recorded_work<D: Driver>(
    driver: &D,
    command: &Prepared<'_, D>,
    transfers: &[Rows],
) -> Option<RecordedWork> {
    let has_transfers = !transfers.is_empty();
    match command.job.as_ref().and_then(Job::recorded_work) {
        Some(RecordedWork::OneKernel) if has_transfers => Some(RecordedWork::TransfersAndKernel),
        Some(RecordedWork::OtherTransfers)
            if !has_transfers && command.memories.involve_only_own_device() =>
        {
            let calls = command.job.as_ref().map_or(0, |job| job.call_count(driver));
            Some(RecordedWork::Transfers { calls })
        }
        None if has_transfers => Some(RecordedWork::OtherTransfers),
        work => work,
    }
}
