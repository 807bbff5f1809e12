//! Copies that are done when their call returns.

use bytemuck::Pod;
use urtick_driver::{Address, Driver, Result, ensure};

use crate::command::SubmitContext;
use crate::queue::QueueCore;
use crate::{Command, Context, Event, Queue, Request, Span};

impl<D: Driver> Context<D> {
    /// Copies between two spans of one size, outside of any queue, and waits for it. Neither span may
    /// be of a buffer.
    pub fn copy(&self, to: Span<'_, D>, from: Span<'_, D>) -> Result<()> {
        let has_buffer = to.is_of_buffer() || from.is_of_buffer();
        ensure!(!has_buffer, InvalidValue, "a buffer is copied only on a queue");
        let device = to.device().or(from.device()).unwrap_or_else(|| self.any_device());
        let copy = Command::copy(to, from);
        QueueCore::run_alone(device, copy.prepare(&mut SubmitContext::new(self, device))?)
    }
}

impl<D: Driver> Queue<D> {
    /// Copies from the program's own memory into a span of the same size, and waits for it.
    pub fn write<T: Pod>(
        &self,
        to: Span<'_, D>,
        from: &[T],
        after: &[&Event<D>],
    ) -> Result<Event<D>> {
        // SAFETY: the copy only reads the slice, and is over before the borrow ends.
        let from = unsafe { Span::raw(Address::of(from.as_ptr()), size_of_val(from)) };
        self.enqueue_for_event(Command::copy(to, from), Request::after(after).with_blocking(true))
    }

    /// Copies a span into as much of the program's own memory, and waits for it.
    pub fn read<T: Pod>(
        &self,
        to: &mut [T],
        from: Span<'_, D>,
        after: &[&Event<D>],
    ) -> Result<Event<D>> {
        // SAFETY: any bytes are a valid `T`, and the copy is over before the borrow ends.
        let to = unsafe { Span::raw(Address::of(to.as_mut_ptr()), size_of_val(to)) };
        self.enqueue_for_event(Command::copy(to, from), Request::after(after).with_blocking(true))
    }
}
