//! Prefetching into the cache of the host's processor.

/// The bytes in a line of the host's cache.
const CACHE_LINE: usize = 64;

/// Asks for every cache line that the `bytes` from `first` on touch to be brought into this core's
/// cache, to be written soon. The address need not be aligned or valid, and nothing waits.
#[inline]
pub fn prefetch<T>(first: *const T, bytes: usize) {
    for_each_line(bytes, |offset| prefetch_line(first.cast::<u8>().wrapping_add(offset)));
}

/// Calls `visit` with an offset into each cache line of a range, wherever the range begins.
///
/// The offsets do not depend on the address, so for a constant size the loop is unrolled.
#[inline]
fn for_each_line(bytes: usize, mut visit: impl FnMut(usize)) {
    for line in 0..bytes.div_ceil(CACHE_LINE) {
        visit(line * CACHE_LINE);
    }
    // A range that begins inside a line may end in one line more.
    if bytes > 0 {
        visit(bytes - 1);
    }
}

#[cfg(all(target_arch = "x86_64", not(miri)))]
#[inline]
fn prefetch_line(address: *const u8) {
    // SAFETY: `prefetchw` changes no memory and never faults, whatever the address.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

#[cfg(not(all(target_arch = "x86_64", not(miri))))]
fn prefetch_line(_address: *const u8) {}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn exactly_the_lines_that_a_range_touches_are_fetched() {
        for first in [0, 1, 32, 63] {
            for bytes in [0, 1, 2, 32, 33, 63, 64, 65, 128, 130, 512] {
                let mut fetched = BTreeSet::new();
                for_each_line(bytes, |offset| {
                    fetched.insert((first + offset) / CACHE_LINE);
                });
                let touched = (first..first + bytes).map(|byte| byte / CACHE_LINE).collect();
                assert_eq!(fetched, touched, "{bytes} bytes from {first}");
            }
        }
    }
}
