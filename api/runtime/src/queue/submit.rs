//! The one path by which every command reaches a stream.
//!
//! [`QueueCore::submit`] exists once in the binary, so the compiler inlines the steps that only it
//! calls. Forcing it into its callers would make each of those steps a call.
//!
//! The driver's code pushes ours out of the processor's caches on every launch. So a launch's cost
//! grows with the amount of code that it runs through, which the hints for inlining keep small:
//!
//! | Hint | Is on |
//! |---|---|
//! | `#[inline(always)]` | a step of every command, which the compiler would leave a call, copying its large arguments |
//! | `#[inline(never)]`, `#[cold]` | a step that only some commands take, behind a test that is inlined |
//! | `cold_path()` | a branch that a plain launch or copy does not take, which then lies outside their cache lines |
//!
//! Before adding or removing one, count the host benchmark's instructions with
//! `valgrind --tool=callgrind`.

use std::hint::cold_path;
use std::sync::Arc;

use urtick_driver::{Driver, Result};

use super::issue::{OnStream, ReadyCommand};
use super::observe::WaitKind;
use super::resources::LockedResources;
use super::{Dependencies, QueueCore, Request, SubmittedCommand};
use crate::Event;
use crate::command::Prepared;
use crate::memory::BufferUses;

impl<D: Driver> QueueCore<D> {
    /// Submits a command that has been checked, and returns its event if the request wants one.
    pub(super) fn submit(
        self: &Arc<Self>,
        command: &Prepared<'_, D>,
        buffers: &mut BufferUses<D>,
        request: &Request<'_, D>,
    ) -> Result<Option<Event<D>>> {
        let call = self.begin_call(request.queued);

        // 1. Collect what the command waits for, and lock its graph and its buffers.
        let mut dependencies = Dependencies::new();
        for event in request.after {
            if let Some(dependency) = event.dependency() {
                dependencies.push(dependency);
            }
        }
        let mut resources = None;
        if command.graph().is_some() || !buffers.is_empty() {
            resources = Some(LockedResources::lock(
                &self.device,
                command.graph(),
                buffers,
                &mut dependencies,
            )?);
        }

        // 2. Under the queue's lock, choose a stream and put the command on it.
        let ready = ReadyCommand { command, request, dependencies: &dependencies, call };
        let OnStream { stream, point, is_profiled, native_call } =
            self.put_on_stream(ready, &mut resources)?;

        let command_at = |point| SubmittedCommand::new(self, point, is_profiled);

        // A plain launch or copy ends here, with its event made in place and not moved.
        if resources.is_none() && native_call.is_none() && !request.blocking {
            let point = point.filter(|_| request.event);
            return Ok(point.map(command_at).map(Event::of_command));
        }
        cold_path();

        // 3. Tell the graph and the buffers which command used them last, and unlock them.
        let mut submitted = point.map(command_at);
        resources.map_or(Ok(()), |resources| resources.commit(submitted.as_ref()))?;

        // 4. A native command's function runs only now, under no lock.
        if let Some(native_call) = native_call {
            submitted = native_call.run(submitted, buffers)?;
        }

        // 5. Wait, if the caller asked for that.
        let event = if request.event { submitted.map(Event::of_command) } else { None };
        if request.blocking {
            self.wait_for_blocking_command(event.as_ref(), stream)?;
        }
        Ok(event)
    }

    #[inline(never)]
    fn wait_for_blocking_command(&self, event: Option<&Event<D>>, stream: usize) -> Result<()> {
        let waited = match event {
            Some(event) => event.wait(),
            None => {
                let _blocked = self.begin_wait(WaitKind::Event, stream..stream + 1);
                self.finish_stream(stream)
            }
        };
        waited.map_err(|cause| {
            // The caller may be about to free the command's memory, so one more way is tried.
            let _ = self.streams[stream].wait();
            let kind = cause.kind();
            cause.explain(kind, "the command was submitted and may run, but waiting for it failed")
        })
    }
}
