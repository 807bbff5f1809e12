//! Whether records come so fast that they should get large buffers.
//!
//! A large buffer stalls the submitting thread less often. But its first use takes 256 page faults, and a
//! long kernel withholds more records in it. So a short burst, or a flow of long kernels, gets small ones.

use std::time::Duration;

use urtick_driver::HostTime;

/// The flow is fast if this many bytes come back within one [`WINDOW`]. That is about 10,000 kernels.
const FAST_BYTES: usize = 2 << 20;
const WINDOW: Duration = Duration::from_millis(250);

pub(super) struct Flow {
    window_ends: HostTime,
    bytes_in_window: usize,
    fast_until: HostTime,
}

impl Flow {
    pub(super) const fn new() -> Self {
        Self { window_ends: HostTime(0), bytes_in_window: 0, fast_until: HostTime(0) }
    }

    /// Counts the records of a buffer that has come back.
    pub(super) fn count(&mut self, bytes: usize, now: HostTime) {
        if now >= self.window_ends {
            self.window_ends = now + WINDOW;
            self.bytes_in_window = 0;
        }
        self.bytes_in_window += bytes;
        if self.bytes_in_window >= FAST_BYTES {
            // The next window has its whole length to show that the flow is still fast.
            self.fast_until = self.window_ends + WINDOW;
        }
    }

    pub(super) fn is_fast(&self, now: HostTime) -> bool {
        now < self.fast_until
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The milliseconds, of 2,000, at which the flow is fast if so many bytes come in each.
    fn fast_millis(bytes_at: impl Fn(u64) -> usize) -> Vec<u64> {
        let mut flow = Flow::new();
        let mut is_fast_at = |millis: u64| {
            let now = HostTime(millis * 1_000_000);
            flow.count(bytes_at(millis), now);
            flow.is_fast(now)
        };
        (0..2000).filter(|&millis| is_fast_at(millis)).collect()
    }

    #[test]
    fn a_fast_flow_stays_so_from_one_window_to_the_next_and_ends_soon_after_its_records() {
        let fast = fast_millis(|millis| if millis < 1000 { 16 << 10 } else { 0 });
        assert_eq!(fast, Vec::from_iter(127..1250));
    }

    #[test]
    fn neither_a_short_burst_nor_a_slow_flow_is_fast() {
        assert_eq!(fast_millis(|millis| if millis < 30 { 64 << 10 } else { 0 }), [0_u64; 0]);
        assert_eq!(fast_millis(|_| 4 << 10), [0_u64; 0]);
    }
}
