//! Notes the time that a thread is blocked, and what for.

use std::cell::Cell;
use std::time::Duration;

use smallvec::SmallVec;
use urtick_driver::{Driver, HostTime};
use urtick_trace::record::{Call, Place, Record, Wait, WaitKind};

use super::Tracer;
use crate::Device;

/// A copy whose call returns sooner than this has not blocked.
const PROMPT_COPY: Duration = Duration::from_micros(20);

thread_local! {
    static IS_BLOCKED: Cell<bool> = const { Cell::new(false) };
}

/// A wait that lasts until this is dropped. Those that it is made of are not noted.
pub(crate) struct Blocked<'a, D: Driver> {
    device: &'a Device<D>,
    tracer: &'a Tracer,
    since: HostTime,
    call: Call,
    kind: WaitKind,
    after: SmallVec<[Place; 1]>,
}

impl<'a, D: Driver> Blocked<'a, D> {
    /// `after` is called if there is a trace, even if the wait is not noted.
    #[inline]
    pub fn begin<P: IntoIterator<Item = Place>>(
        device: &'a Device<D>,
        kind: WaitKind,
        after: impl FnOnce() -> P,
    ) -> Option<Self> {
        let tracer = &*device.trace.as_ref()?.tracer;
        let since = device.now();
        let (call, after) = (tracer.begin_call(since), after().into_iter().collect());
        (tracer.window.contains(&since) && !IS_BLOCKED.replace(true)).then(|| Self {
            device,
            tracer,
            since,
            call,
            kind,
            after,
        })
    }
}

impl<D: Driver> Drop for Blocked<'_, D> {
    fn drop(&mut self) {
        IS_BLOCKED.set(false);
        let (now, after) = (self.device.now(), std::mem::take(&mut self.after));
        if self.kind != WaitKind::Copy || now - self.since > PROMPT_COPY {
            self.tracer.end_call(&mut self.call, now);
            self.tracer.recorder.push(&Record::Wait(Wait {
                call: self.call,
                kind: self.kind,
                after,
            }));
        }
    }
}
