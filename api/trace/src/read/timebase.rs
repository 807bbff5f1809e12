//! Puts one source's times and stamps on the trace's clock. Both maps keep the order.

use std::collections::VecDeque;

use crate::Clock;
use crate::record::Sync;

/// A change of the clock's lead that is less than this is the error of reading it, in nanoseconds.
const STEP: i128 = 10_000;
/// When there are this many readings of the counter, every other one of the older half is forgotten.
const MAX_TICKS: usize = 1 << 16;

/// Keeps a number from a file within what sums can be made of.
pub(super) fn bounded(nanos: i128) -> u64 {
    nanos.clamp(0, (1 << 62) - 1) as u64
}

pub(super) struct Timebase {
    clock: Clock,
    shift: i64,
    /// From each time on, how far the clock is ahead of the monotonic one. It never falls.
    leads: Vec<(u64, i128)>,
    /// The lead as last read, and the time of that.
    last: Option<(u64, i128)>,
    /// Readings of the counter, each with its time.
    ticks: VecDeque<(u64, u64)>,
    pub steps_back: u64,
    pub doubt: u64,
}

impl Timebase {
    pub fn new(clock: Clock, shift: i64) -> Self {
        Self {
            clock,
            shift,
            leads: Vec::new(),
            last: None,
            ticks: VecDeque::new(),
            steps_back: 0,
            doubt: 0,
        }
    }

    pub fn add(&mut self, sync: Sync) {
        if self.clock == Clock::Tsc {
            self.add_ticks(sync);
        } else if self.clock != Clock::Monotonic {
            self.add_lead(sync);
        }
    }

    fn add_ticks(&mut self, Sync { time, clock, doubt, .. }: Sync) {
        if self.ticks.back().is_some_and(|last| clock <= last.0 || time < last.1) {
            return self.steps_back += 1;
        }
        if self.ticks.len() == MAX_TICKS {
            let mut index = 0..;
            self.ticks.retain(|_| index.next().is_some_and(|it| it % 2 == 0 || it > MAX_TICKS / 2));
        }
        self.ticks.push_back((clock, time));
        self.doubt = self.doubt.max(doubt);
    }

    /// The kernel slews these clocks together, so the lead changes only in steps. When one came is
    /// not known, and it is put at the reading that found it, after all that is read so far.
    fn add_lead(&mut self, Sync { time, clock, doubt, .. }: Sync) {
        let lead = i128::from(clock) - i128::from(time);
        match self.last.zip(self.leads.last()) {
            None => {
                self.doubt = doubt;
                self.leads.push((0, lead));
            }
            Some(((_, last), _)) if (lead - last).abs() < STEP + i128::from(doubt) => return,
            Some(((at, last), &(_, used))) if lead > last && time > at => {
                self.leads.push((time, used + lead - last))
            }
            Some(_) => self.steps_back += 1,
        }
        self.last = Some((time, lead));
    }

    pub fn time(&self, time: u64) -> u64 {
        let step = self.leads.partition_point(|&(from, _)| from <= time).checked_sub(1);
        bounded(i128::from(time) + step.map_or(0, |it| self.leads[it].1) + i128::from(self.shift))
    }

    /// The counter is taken to run evenly between two readings, which tracks its drift.
    pub fn stamp(&self, stamp: u64) -> u64 {
        let count = self.ticks.len();
        if count < 2 {
            return self.time(stamp);
        }
        // Most stamps are of the latest chunk.
        let next = if self.ticks[count - 2].0 <= stamp {
            count - 1
        } else {
            self.ticks.partition_point(|&(tick, _)| tick <= stamp).max(1)
        };
        let ((from, start), (to, end)) = (self.ticks[next - 1], self.ticks[next]);
        let share = (i128::from(stamp) - i128::from(from)) as f64 / (to - from) as f64;
        self.time(start.saturating_add_signed((share * (end - start) as f64) as i64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    fn of(clock: Clock, readings: impl IntoIterator<Item = (u64, u64)>) -> Timebase {
        let mut timebase = Timebase::new(clock, 0);
        readings
            .into_iter()
            .for_each(|(time, clock)| timebase.add(Sync { time, clock, ..Sync::default() }));
        timebase
    }

    #[test]
    fn a_counter_that_drifts_is_followed_for_days() {
        // Its rate rises by 100 ppm in the course of the run.
        let count = 3 * MAX_TICKS as u64;
        let ticks = |time: u64| {
            3 * time + ((time as f64).powi(2) * 1.5e-4 / (count * SECOND) as f64) as u64
        };
        let timebase = of(Clock::Tsc, (0..=count).map(|it| (it * SECOND, ticks(it * SECOND))));
        for time in [count * SECOND - 77, count * SECOND * 9 / 10 + 12345, count * SECOND / 2] {
            assert!(timebase.stamp(ticks(time)).abs_diff(time) < 20, "{time}");
        }
    }

    #[test]
    fn a_step_forward_is_followed_and_a_step_back_is_not() {
        let readings = [(1, 101), (2, 102), (3, 113), (4, 54), (5, 55)];
        let timebase =
            of(Clock::Realtime, readings.map(|(time, clock)| (time * SECOND, clock * SECOND)));
        assert_eq!(
            [1, 2, 3, 4, 5].map(|it| timebase.time(it * SECOND) / SECOND),
            [101, 102, 113, 114, 115]
        );
        assert_eq!(timebase.steps_back, 1);
    }
}
