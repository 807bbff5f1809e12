//! A hint to the host's processor.

/// Asks for so many bytes to be brought into this core's cache, to be written soon. It takes any
/// address, and does not wait.
#[inline(always)]
pub fn prefetch<T>(first: *const T, bytes: usize) {
    for _line in (0..bytes).step_by(64).map(|offset| first.wrapping_byte_add(offset)) {
        #[cfg(all(target_arch = "x86_64", not(miri)))]
        // SAFETY: the instruction changes no memory, and never faults.
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) _line, options(nostack, readonly, preserves_flags));
        }
    }
}
