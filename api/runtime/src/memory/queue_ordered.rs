//! Allocating and freeing in the order of a queue.

use std::sync::Arc;

use urtick_driver::{Driver, MemoryKind, Result};

use crate::{Allocation, Command, Event, MemoryPool, Queue, Request};

impl<D: Driver> Queue<D> {
    /// Allocates memory for commands that follow this one. It may be memory that an earlier
    /// [`free`](Self::free) of this queue gives back, whether or not that free is done.
    pub fn allocate(
        &self,
        pool: &Arc<MemoryPool<D>>,
        kind: MemoryKind,
        size: usize,
        request: Request<'_, D>,
    ) -> Result<(Allocation<D>, Option<Event<D>>)> {
        let mut allocation = Allocation::for_queue(pool, self, kind, size)?;
        let earlier_free =
            allocation.last_use_mut().and_then(Option::take).map(Event::without_times);
        let mut after = request.after.to_vec();
        after.extend(&earlier_free);
        let event = self.enqueue(Command::nothing(), Request { after: &after, ..request })?;
        Ok((allocation, event))
    }

    /// Gives memory back to its pool, without blocking, once the wait list is done or, if that is
    /// empty, all earlier commands of the queue.
    ///
    /// This blocks for adopted memory, and if the memory's context does not have the queue's device.
    pub fn free(
        &self,
        mut allocation: Allocation<D>,
        request: Request<'_, D>,
    ) -> Result<Option<Event<D>>> {
        let wants_event = request.event;
        let event = self.enqueue_for_event(Command::join(), request)?;
        if let Some(session) = event.captured().and_then(|command| command.session()) {
            // Each launch of the graph uses the memory again.
            session.keep_alive(Arc::new(allocation));
        } else if allocation.context().index_of(self.device()).is_err() {
            // A pool takes its own devices' being idle to mean that all of its frees are done.
            event.wait()?;
        } else if let Some(last_use) = allocation.last_use_mut() {
            *last_use = event.submitted().cloned();
        }
        Ok(wants_event.then_some(event))
    }
}
