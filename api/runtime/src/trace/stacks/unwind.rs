//! Reads the calling thread's stack. This is done only on x86-64, where a call leaves its return
//! address at a known place. Elsewhere every stack is empty.

use std::cmp::Ordering;

/// The most frames that are read. SYCL's own take under 40, even without optimisation.
const MAX_FRAMES: usize = 96;

/// One call on the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Frame {
    /// The address of the word on the stack that holds `return_address`.
    slot: usize,
    pub return_address: usize,
}

/// Compares frames that [`frames_above`] once gave with what the stack holds now.
///
/// # Safety
/// This thread read `frames` above an address that is in its current stack.
pub(super) unsafe fn compare_with_stack(frames: &[Frame]) -> Ordering {
    for frame in frames {
        // SAFETY: the slot lay between that address and the stack's base, and so it still does.
        let held = unsafe { machine::read_word(frame.slot) };
        if held != frame.return_address {
            return frame.return_address.cmp(&held);
        }
    }
    Ordering::Equal
}

/// Unwinds the stack, which takes some microseconds. Gives the frames whose return addresses lie
/// above `boundary`, the innermost first.
pub(super) fn frames_above(boundary: usize) -> Vec<Frame> {
    let mut frames = machine::unwind();
    frames.retain(|frame| frame.slot > boundary);
    frames
}

#[cfg(all(target_arch = "x86_64", not(miri)))]
mod machine {
    use std::ffi::{c_int, c_void};

    use super::{Frame, MAX_FRAMES};

    const CONTINUE: c_int = 0;
    const END_OF_STACK: c_int = 5;
    /// A step to the next frame that is longer than this has left the stack, as from a signal's.
    const MAX_FRAME_SIZE: usize = 64 << 20;

    type Visitor = unsafe extern "C" fn(context: *mut c_void, frames: *mut c_void) -> c_int;

    // The unwinder that Rust's standard library links already. The `backtrace` crate would bring a
    // reader of DWARF into every adapter.
    unsafe extern "C" {
        fn _Unwind_Backtrace(visit: Visitor, argument: *mut c_void) -> c_int;
        fn _Unwind_GetIP(context: *mut c_void) -> usize;
        fn _Unwind_GetCFA(context: *mut c_void) -> usize;
    }

    pub fn unwind() -> Vec<Frame> {
        let mut frames = Vec::<Frame>::with_capacity(MAX_FRAMES);
        // SAFETY: `visit` expects a `Vec<Frame>`, and nothing else uses this one during the call.
        unsafe { _Unwind_Backtrace(visit, (&raw mut frames).cast()) };
        frames
    }

    unsafe extern "C" fn visit(context: *mut c_void, frames: *mut c_void) -> c_int {
        // SAFETY: `unwind` passes its vector.
        let frames = unsafe { &mut *frames.cast::<Vec<Frame>>() };
        // SAFETY: the context is the unwinder's, and is valid during this call.
        let (return_address, stack_pointer) =
            unsafe { (_Unwind_GetIP(context), _Unwind_GetCFA(context)) };
        let slot = stack_pointer.wrapping_sub(size_of::<usize>());

        let is_on_same_stack =
            frames.last().is_none_or(|inner| slot.wrapping_sub(inner.slot) <= MAX_FRAME_SIZE);
        if return_address == 0 || !is_on_same_stack || frames.len() == MAX_FRAMES {
            return END_OF_STACK;
        }
        // SAFETY: the word below a frame's stack pointer belongs to the call that the frame made.
        if unsafe { read_word(slot) } != return_address {
            // A signal interrupted the frame, which made no call.
            return END_OF_STACK;
        }
        frames.push(Frame { slot, return_address });
        CONTINUE
    }

    /// # Safety
    /// The word is mapped. It may be uninitialised and anybody's, which is why this is not Rust.
    pub unsafe fn read_word(address: usize) -> usize {
        let word;
        // SAFETY: the caller promises that the word is mapped.
        unsafe {
            std::arch::asm!(
                "mov {word}, qword ptr [{address}]",
                address = in(reg) address,
                word = lateout(reg) word,
                options(nostack, readonly, preserves_flags),
            );
        }
        word
    }
}

#[cfg(not(all(target_arch = "x86_64", not(miri))))]
mod machine {
    use super::{Frame, MAX_FRAMES};

    pub fn unwind() -> Vec<Frame> {
        Vec::with_capacity(MAX_FRAMES)
    }

    /// # Safety
    /// There are no frames, so this is never called.
    pub unsafe fn read_word(_address: usize) -> usize {
        0
    }
}
