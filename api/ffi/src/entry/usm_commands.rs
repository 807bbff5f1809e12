//! Copies, fills, prefetches and advice on unified shared memory.

use rt::Advice;

use super::context::Context;
use super::enqueue::{EnqueueEvents, Submission};
use super::pattern::Pattern;
use super::prelude::*;
use super::usm_pointer::UsmPointer;

/// A kind of advice, and UR's flags that set and clear it.
struct AdviceFlags {
    advice: Advice,
    set: ur_usm_advice_flags_t,
    clear: ur_usm_advice_flags_t,
}

/// The advice on where memory should be. Of UR's other flags, only those for coherence mean anything
/// on these devices.
const ADVICE_FLAGS: [AdviceFlags; 5] = [
    AdviceFlags {
        advice: Advice::ReadMostly,
        set: UR_USM_ADVICE_FLAG_SET_READ_MOSTLY,
        clear: UR_USM_ADVICE_FLAG_CLEAR_READ_MOSTLY,
    },
    AdviceFlags {
        advice: Advice::PreferDevice,
        set: UR_USM_ADVICE_FLAG_SET_PREFERRED_LOCATION,
        clear: UR_USM_ADVICE_FLAG_CLEAR_PREFERRED_LOCATION,
    },
    AdviceFlags {
        advice: Advice::PreferHost,
        set: UR_USM_ADVICE_FLAG_SET_PREFERRED_LOCATION_HOST,
        clear: UR_USM_ADVICE_FLAG_CLEAR_PREFERRED_LOCATION_HOST,
    },
    AdviceFlags {
        advice: Advice::AccessedByDevice,
        set: UR_USM_ADVICE_FLAG_SET_ACCESSED_BY_DEVICE,
        clear: UR_USM_ADVICE_FLAG_CLEAR_ACCESSED_BY_DEVICE,
    },
    AdviceFlags {
        advice: Advice::AccessedByHost,
        set: UR_USM_ADVICE_FLAG_SET_ACCESSED_BY_HOST,
        clear: UR_USM_ADVICE_FLAG_CLEAR_ACCESSED_BY_HOST,
    },
];

/// Whether `flags` set or clear one kind of advice, or `None` if they leave it as it is.
///
/// `DEFAULT` overrides all other flags. Ported programs pass CUDA's own numbers, of which 3 would
/// otherwise make memory that they write read-mostly.
fn requested_state(flags: u32, set: u32, clear: u32) -> Option<bool> {
    if flags & UR_USM_ADVICE_FLAG_DEFAULT != 0 {
        return Some(false);
    }
    let is_set = flags & set != 0;
    let is_cleared = flags & clear != 0;
    (is_set || is_cleared).then_some(is_set)
}

impl<D: Driver> UsmPointer<D> {
    /// The command that moves `size` bytes to the queue's device or, if the flags say so, the host.
    pub fn prefetch_command(
        &self,
        size: usize,
        flags: ur_usm_migration_flags_t,
    ) -> Result<Command<'_, D>> {
        let constants = &oneapi::release().constants;
        check_flags("migration flags", flags, constants.UR_USM_MIGRATION_FLAGS_MASK.unwrap_or(0))?;
        let span = self.span_for_hint(size)?;
        if constants.UR_USM_MIGRATION_FLAG_DEVICE_TO_HOST == Some(flags) {
            Ok(Command::prefetch_to_host(span))
        } else {
            Ok(Command::prefetch(span))
        }
    }
}

impl<D: Driver> Submission<'_, D> {
    /// Looks an address up for a command of this queue.
    #[inline(always)]
    pub fn locate(&self, address: Address) -> UsmPointer<D> {
        UsmPointer::for_submission(&self.queue.context.inner, address)
    }
}

impl<D: Driver> Api<D> {
    /// A blocking copy that needs no queue.
    pub fn urUSMContextMemcpyExp(
        context: Borrowed<Context<D>>,
        to: Address,
        from: Address,
        size: usize,
    ) -> Result {
        let to = UsmPointer::for_submission(&context.inner, to);
        let from = UsmPointer::for_submission(&context.inner, from);
        // SAFETY: UR has the application keep both ranges valid during the call, and the copy is
        // done when the call returns.
        Ok(unsafe { context.inner.copy(to.span(size)?, from.span(size)?) }?)
    }

    pub fn urEnqueueUSMMemcpy(
        submission: Submission<D>,
        blocking: bool,
        to: Address,
        from: Address,
        size: usize,
        events: EnqueueEvents<D>,
    ) -> Result {
        let to = submission.locate(to);
        let from = submission.locate(from);
        // SAFETY: UR has the application keep both ranges valid until the command is done.
        let copy = unsafe { Command::copy(to.span(size)?, from.span(size)?) };
        submission.enqueue_inlined(UR_COMMAND_USM_MEMCPY, copy, events.with_blocking(blocking))
    }

    pub fn urEnqueueUSMFill(
        submission: Submission<D>,
        to: Address,
        pattern: Pattern,
        size: usize,
        events: EnqueueEvents<D>,
    ) -> Result {
        let to = submission.locate(to);
        // SAFETY: UR has the application keep the memory valid until the command is done.
        let span = unsafe { to.span(size) }?;
        let fill = Command::fill(span, pattern.bytes_to_fill(size)?);
        submission.enqueue_inlined(UR_COMMAND_USM_FILL, fill, events)
    }

    pub fn urEnqueueUSMPrefetch(
        submission: Submission<D>,
        memory: Address,
        size: usize,
        flags: u32,
        events: EnqueueEvents<D>,
    ) -> Result {
        let memory = UsmPointer::for_hint(memory)?;
        let prefetch = memory.prefetch_command(size, flags)?;
        submission.enqueue(UR_COMMAND_USM_PREFETCH, prefetch, events)
    }

    /// The advice takes effect at once. An empty command gives the call its event.
    pub fn urEnqueueUSMAdvise(
        submission: Submission<D>,
        memory: Address,
        size: usize,
        flags: u32,
        event_out: Option<Out<ur_event_handle_t>>,
    ) -> Result {
        check_flags("USM advice", flags, UR_USM_ADVICE_FLAGS_MASK)?;
        let memory = UsmPointer::<D>::for_hint(memory)?;
        let span = memory.span_for_hint(size)?;
        let device = submission.queue.inner.device();
        for AdviceFlags { advice, set, clear } in ADVICE_FLAGS {
            if let Some(is_set) = requested_state(flags, set, clear) {
                span.advise(device, advice, is_set)?;
            }
        }
        let set = UR_USM_ADVICE_FLAG_SET_NON_COHERENT_MEMORY;
        let clear = UR_USM_ADVICE_FLAG_CLEAR_NON_COHERENT_MEMORY;
        if let Some(coarse) = requested_state(flags, set, clear) {
            span.set_coarse_grained(device, coarse)?;
        }
        let events = EnqueueEvents::without_wait_list(event_out);
        submission.enqueue(UR_COMMAND_USM_ADVISE, Command::nothing(), events)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_advice_overrides_other_flags() {
        let AdviceFlags { set, clear, .. } = ADVICE_FLAGS[0];
        let states = [0, set, clear, set | UR_USM_ADVICE_FLAG_DEFAULT]
            .map(|flags| requested_state(flags, set, clear));
        assert_eq!(states, [None, Some(true), Some(false), Some(false)]);
    }
}
