//! Takes notes from the submitting threads to the poller, and gets the poller's attention.

use std::sync::{Arc, Weak};

use urtick_driver::activity::NativeStreamId;
use urtick_driver::{Driver, prefetch};

use super::claim::Recipients;
use super::matching::Expected;
use crate::sync::{BriefMutex, OnceCell, Rank};
use crate::timing::poller::PollerHandle;
use crate::timing::{DeviceTiming, Polled, StreamId};

pub(super) enum Note {
    /// A command has been submitted.
    Command(Expected<Recipients>),
    /// A stream is about to get commands that are matched by their order.
    PrivateStream(NativeStreamId),
    /// The application has been given a stream, so it may have work of the application's.
    SharedStream(NativeStreamId, Option<StreamId>),
}

/// The notes for an activity timer that it has not read yet. The driver's own threads hold the inbox
/// too, so it owns nothing whose drop would call the driver.
pub(super) struct Inbox<D: Driver> {
    state: BriefMutex<State>,
    timer: OnceCell<Weak<dyn Polled>>,
    poller: PollerHandle<D>,
}

#[derive(Default)]
struct State {
    notes: Vec<Note>,
    /// Whether the poller knows of the timer.
    is_tracked: bool,
    /// Whether anything has happened since the timer last began to collect.
    has_news: bool,
}

impl<D: Driver> Inbox<D> {
    pub fn new(timing: &Arc<DeviceTiming<D>>) -> Self {
        Self {
            state: BriefMutex::new(Rank::Leaf, State::default()),
            timer: OnceCell::new(),
            poller: PollerHandle::of(timing),
        }
    }

    pub fn set_timer(&self, timer: Weak<dyn Polled>) {
        self.timer.get_or_init(|| timer);
    }

    #[inline(always)]
    pub fn push(&self, note: Note) {
        self.add(Some(note));
    }

    /// Has the timer polled.
    pub fn wake(&self) {
        self.add(None);
    }

    #[inline(always)]
    fn add(&self, note: Option<Note>) {
        let Some(timer) = self.timer.get() else { return };
        let mut state = self.state.lock();
        if let Some(note) = note {
            state.notes.push(note);
        }
        // The poller had the next note's memory last, so it lies in another core's cache.
        prefetch(state.notes.as_ptr_range().end, size_of::<Note>());
        state.has_news = true;
        let was_tracked = std::mem::replace(&mut state.is_tracked, true);
        drop(state);
        if !was_tracked {
            self.poller.track(Weak::clone(timer));
        }
    }

    /// Says that the timer will deal with all that has happened so far.
    pub fn begin_collecting(&self) {
        self.state.lock().has_news = false;
    }

    /// Exchanges the notes for an empty list, whose room is then used again.
    pub fn swap_notes(&self, empty: &mut Vec<Note>) {
        std::mem::swap(&mut self.state.lock().notes, empty);
    }

    /// Lets the poller forget the timer, unless there is news. Returns whether it may.
    pub fn try_to_rest(&self) -> bool {
        let mut state = self.state.lock();
        if state.has_news {
            return false;
        }
        state.is_tracked = false;
        state.notes = Vec::new();
        true
    }
}
