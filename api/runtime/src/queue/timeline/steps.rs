//! A command goes through two steps, each strictly in the order of the stream and after all that
//! it waited for on other streams:
//!
//! 1. **Finished**: the host has seen it done, and noted when. This reads no time, so it is cheap
//!    enough for waits and for submission.
//! 2. **Settled**: its times are fixed, if anyone can still ask for them, and it leaves the list.
//!
//! Each step has a lock, so that reading times never holds up submission.
//!
//! Because every command is settled after its predecessors, whatever the order of the questions,
//! its times can be made to agree with theirs and never have to change.

use std::sync::Arc;

use urtick_driver::{Driver, HostTime, Result};

use super::{SETTLE_BATCH, SPARE_RECORDS, Settling, Timeline};
use crate::queue::MAX_UNREAD;
use crate::queue::entry::{Entry, Record};
use crate::sync::atomic::Ordering::Release;

enum Step<D: Driver> {
    Done,
    Again,
    /// This command of another timeline has to take the step first.
    After(Arc<Record<D>>),
}

impl<D: Driver> Timeline<D> {
    /// Notes that the commands up to `number` are done, and so all that they waited for.
    pub fn finish(self: &Arc<Self>, number: u64) -> Result<()> {
        let now = self.device.now();
        self.walk(number, |timeline, number| timeline.finish_step(number, now))
    }

    /// Fixes the times of the commands up to `number`, which are finished.
    pub fn settle(self: &Arc<Self>, number: u64) -> Result<()> {
        self.walk(number, Self::settle_step)
    }

    /// Takes a step for the commands up to `number` and for all they waited for, those first. It
    /// holds one lock at a time, and does not recurse: chains across streams have no bound.
    fn walk(
        self: &Arc<Self>,
        number: u64,
        step: impl Fn(&Arc<Self>, u64) -> Result<Step<D>>,
    ) -> Result<()> {
        let mut first: Vec<Arc<Record<D>>> = Vec::new();
        loop {
            let (timeline, number) =
                first.last().map_or((self, number), |record| (&record.timeline, record.number));
            match step(timeline, number)? {
                Step::After(record) => first.push(record),
                Step::Done if first.pop().is_none() => return Ok(()),
                Step::Done | Step::Again => {}
            }
        }
    }

    fn finish_step(self: &Arc<Self>, number: u64, now: HostTime) -> Result<Step<D>> {
        let state = &mut *self.state.lock();
        let mut step = Step::Done;
        let finished = self.finished();
        let unfinished = state.entries.iter_mut().skip((finished - state.taken) as usize);
        for (entry, next) in unfinished.zip(finished + 1..=number) {
            if let Some(record) = entry.waits.iter().find(|record| !record.is_finished()) {
                step = Step::After(Arc::clone(record));
                break;
            }
            state.pending = state.pending.max(entry.pending);
            (entry.pending, entry.ceiling) = (state.pending, Some(now));
            if !entry.is_wanted() {
                entry.release_markers(&self.device, &mut state.reached);
            }
            self.finished.store(next, Release);
        }
        // Commands whose times nobody wants are settled here, since that takes no reading.
        let is_free =
            |it: &Entry<D>| !it.is_wanted() && it.waits.iter().all(|record| record.is_settled());
        if state.entries.front().is_some_and(is_free)
            && let Some(mut settling) = self.settling.try_lock().filter(|it| it.entries.is_empty())
        {
            while state.taken < self.finished()
                && let Some(mut entry) = state.entries.pop_front_if(|it| is_free(it))
            {
                state.taken += 1;
                self.settle_entry(&mut entry, &mut settling, false)?;
                self.recycle(entry.record, &mut state.spare);
            }
            state.reached.append(&mut settling.reached);
        }
        // The keeper also shrinks a list that has grown long.
        if self.settled() < self.finished() || state.entries.capacity() > MAX_UNREAD as usize {
            self.track(state);
        }
        self.device.spares.return_markers(&mut state.reached);
        Ok(step)
    }

    fn settle_step(self: &Arc<Self>, number: u64) -> Result<Step<D>> {
        if number <= self.settled() {
            return Ok(Step::Done);
        }
        self.profiling.sample_if_due();
        let settling = &mut *self.settling.lock();
        if settling.entries.is_empty() {
            let state = &mut *self.state.lock();
            let count = number.min(self.finished()).saturating_sub(state.taken).min(SETTLE_BATCH);
            settling.entries.extend(state.entries.drain(..count as usize));
            let traced = settling.entries.iter().filter(|it| it.is_traced).count();
            settling.notes.extend(state.notes.drain(..traced));
            state.taken += count;
            // While a burst's events are kept, the room that it took is not.
            let room = 2 * state.entries.len().max(MAX_UNREAD as usize);
            if state.entries.capacity() > 2 * room {
                state.entries.shrink_to(room);
            }
            settling.spare.drain(..).for_each(|record| self.recycle(record, &mut state.spare));
        }
        let step = self.settle_taken(settling, number);
        self.device.spares.return_markers(&mut settling.reached);
        step
    }

    fn settle_taken(&self, settling: &mut Settling<D>, number: u64) -> Result<Step<D>> {
        let mut step = Step::Done;
        while self.settled() < number
            && let Some(mut entry) = settling.entries.pop_front()
        {
            let first = entry.waits.iter().find(|record| !record.is_settled()).cloned();
            let wanted = entry.is_wanted();
            let settled = if first.is_none() {
                self.settle_entry(&mut entry, settling, wanted)
            } else {
                Ok(())
            };
            if first.is_some() || settled.is_err() {
                settling.entries.push_front(entry);
                return settled.map(|()| first.map_or(Step::Again, Step::After));
            }
            self.recycle(entry.record, &mut settling.spare);
            step = if self.settled() < number { Step::Again } else { Step::Done };
        }
        Ok(step)
    }

    #[inline(always)]
    fn settle_entry(
        &self,
        entry: &mut Entry<D>,
        settling: &mut Settling<D>,
        wanted: bool,
    ) -> Result<()> {
        settling.legacy = entry.settle(&self.device, settling.legacy, wanted)?;
        entry.release_markers(&self.device, &mut settling.reached);
        if self.trace.is_some() {
            self.write_entry(entry, entry.is_traced.then(|| settling.notes.pop_front()).flatten());
        }
        self.settled.store(entry.record.number, Release);
        Ok(())
    }

    #[inline(always)]
    fn recycle(&self, record: Arc<Record<D>>, spare: &mut Vec<Arc<Record<D>>>) {
        let has_room = spare.len() < SPARE_RECORDS[usize::from(self.trace.is_some())];
        if has_room && Arc::strong_count(&record) == 1 {
            spare.push(record);
        }
    }
}
