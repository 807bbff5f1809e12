//! A tail's dealings with the activity timer, which has to know whose work a stream carries.

use std::sync::Arc;

use urtick_driver::activity::NativeStreamId;
use urtick_driver::{Driver, Result, StreamKind};

use super::{Tail, native_stream};
use crate::timing::stream::Handle;
use crate::timing::{ActivityTimer, Claim, ClaimSpec, Stream};

/// What the activity timer has been told of a stream.
#[derive(Clone, Copy)]
pub(super) struct KnownToActivity {
    native_id: Option<NativeStreamId>,
    /// Whether the timer has been told that the application has, or has had, the stream.
    is_shared: bool,
}

impl<D: Driver> Tail<D> {
    /// Claims the activity records of the next work. `stream` is this tail's, and is passed so that the
    /// claim can outlive the queue's lock.
    pub fn claim_records<'a>(
        &mut self,
        timer: &'a Arc<ActivityTimer<D>>,
        stream: &'a Stream<D>,
        spec: ClaimSpec,
    ) -> Result<Option<Claim<'a, D>>> {
        let known = self.introduce_to(timer)?;
        Ok(timer.claim(spec, stream, known.native_id, !known.is_shared))
    }

    /// Tells the activity timer that the application is about to get the stream.
    pub fn share_with_application(&mut self, timer: &ActivityTimer<D>) -> Result<()> {
        let known = self.introduce_to(timer)?;
        if !known.is_shared {
            timer.note_shared_stream(&self.stream, known.native_id);
            self.activity = Some(KnownToActivity { is_shared: true, ..known });
        }
        Ok(())
    }

    /// Tells the activity timer, the first time, whether the stream is private or the application's.
    #[inline]
    fn introduce_to(&mut self, timer: &ActivityTimer<D>) -> Result<KnownToActivity> {
        match self.activity {
            Some(known) => Ok(known),
            None => self.introduce_new_stream(timer),
        }
    }

    #[cold]
    fn introduce_new_stream(&mut self, timer: &ActivityTimer<D>) -> Result<KnownToActivity> {
        let native = native_stream(&mut self.native, &self.stream, self.kind)?;
        let native_id = self.stream.timeline.timing.driver.native_stream_id(native);
        let is_adopted = matches!(*self.stream.handle.read(), Some(Handle::Adopted(_)));
        let is_shared = is_adopted || self.kind == StreamKind::Null;
        if is_shared {
            timer.note_shared_stream(&self.stream, native_id);
        } else if let Some(native_id) = native_id {
            timer.note_private_stream(native_id);
        }
        Ok(*self.activity.insert(KnownToActivity { native_id, is_shared }))
    }
}
