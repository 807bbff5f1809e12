//! Fits a measured interval into what is known for certain.
//!
//! Work cannot start before it was submitted or before all that it waited for had ended, and it
//! cannot end after the host saw it finished. The clock's estimate may say otherwise, by up to its
//! uncertainty. The interval is then shifted whole, so that it keeps its duration. It shrinks only if
//! it does not fit between those bounds, or to keep shifts from adding up along a chain.

use super::Estimate;
use crate::timing::{Interval, Nanos, host_time};

/// The end of a piece of work, as a lower bound for the work that waits for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::timing) struct Floor {
    pub host: Nanos,
    /// How far `host` may be from the truth.
    pub uncertainty: Nanos,
    /// How much later `host` is than the end was measured.
    pub shift: Nanos,
}

/// What is known for certain about a piece of work, on the host's clock.
#[derive(Clone, Copy, Default)]
pub(in crate::timing) struct Bounds {
    pub submit: Nanos,
    /// The latest end among the work's predecessors.
    pub floor: Floor,
    /// When the host last saw the work unfinished. Zero if it never did.
    pub seen_pending: Nanos,
    /// When the host first saw the work finished.
    pub seen_done: Nanos,
    /// The start time, if that was handed out while the work ran.
    pub fixed_start: Option<Nanos>,
}

impl Bounds {
    pub fn earliest_start(&self) -> Nanos {
        self.submit.max(self.floor.host)
    }
}

/// An interval that agrees with its [`Bounds`].
pub(in crate::timing) struct Placed {
    pub start: Nanos,
    pub end: Floor,
    /// How far the start or the end was moved, whichever is further.
    pub correction: Nanos,
    /// Whether the uncertainty of the clocks accounts for the correction.
    pub is_explained: bool,
}

impl Placed {
    pub fn interval(&self) -> Interval {
        Interval { start: host_time(self.start), end: host_time(self.end.host) }
    }
}

pub(in crate::timing) fn place(start: Estimate, end: Estimate, bounds: &Bounds) -> Placed {
    let &Bounds { submit, floor, seen_done, fixed_start, .. } = bounds;
    let uncertainty = start.uncertainty.max(end.uncertainty);
    let earliest = bounds.earliest_start();

    // Move the start forward to the earliest that is possible, and the end with it.
    //
    // A shifted end shifts the next start. So that shifts do not add up along a chain, the end moves
    // by the larger of the shift that it inherits and its own overlap, not by their sum. And it never
    // moves by more than the uncertainty of the two ends, except to follow the submit time.
    //
    // Say that each command of a chain is measured to overlap the one before by 27. The first is
    // shifted by 27. The second then starts 54 too early, 27 inherited and 27 of its own. Its start
    // moves by 54, but its end only by 27, and so does every later end.
    let too_early_by = (earliest - start.host).max(0);
    let own_overlap = too_early_by - floor.shift;
    let allowance = uncertainty + if floor.host > submit { floor.uncertainty } else { 0 };
    let shift_for_floor = floor.shift.max(own_overlap).min(too_early_by).min(allowance);
    let shift_for_submit = (submit - start.host).max(0);
    let forward_start = start.host + too_early_by;
    let forward_end = end.host.max(start.host) + shift_for_floor.max(shift_for_submit);
    let forward_end = forward_end.max(forward_start);

    // Move the end back to when the work was seen done, and the start with it as far as it can go.
    let too_late_by = (forward_end - seen_done.max(earliest)).max(0);
    let best_start = (forward_start - too_late_by).max(earliest);
    let best_end = forward_end - too_late_by;

    // A start that was handed out stays, though the clock may know better by now. The end follows it.
    let placed_start = fixed_start.unwrap_or(best_start);
    let placed_end = (placed_start + (best_end - best_start)).min(seen_done).max(placed_start);

    let distance_moved =
        |from: Nanos, to: Nanos| (from - start.host).abs().max((to - end.host).abs());
    let shift = (placed_end - end.host).max(0);
    Placed {
        start: placed_start,
        end: Floor { host: placed_end, uncertainty: uncertainty.max(shift), shift },
        correction: distance_moved(placed_start, placed_end),
        is_explained: distance_moved(best_start, best_end) <= allowance + uncertainty,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(host: Nanos) -> Estimate {
        Estimate { host, uncertainty: 30 }
    }

    fn bounds(submit: Nanos, floor: Nanos, seen_done: Nanos) -> Bounds {
        let floor = Floor { host: floor, uncertainty: 30, shift: 0 };
        Bounds { submit, floor, seen_done, ..Bounds::default() }
    }

    /// The placed start and end, and whether the correction is explained.
    fn placed(start: Nanos, end: Nanos, bounds: Bounds) -> (Nanos, Nanos, bool) {
        let placed = place(at(start), at(end), &bounds);
        (placed.start, placed.end.host, placed.is_explained)
    }

    #[test]
    fn intervals_are_shifted_not_shrunk() {
        assert_eq!(placed(100, 200, bounds(90, 95, 300)), (100, 200, true));
        assert_eq!(placed(100, 200, bounds(110, 0, 300)), (110, 210, true));
        assert_eq!(placed(100, 200, bounds(50, 120, 300)), (120, 220, true));
        assert_eq!(placed(100, 200, bounds(50, 0, 190)), (90, 190, true));
    }

    #[test]
    fn an_interval_shrinks_only_where_it_cannot_fit() {
        assert_eq!(placed(100, 200, bounds(105, 0, 195)), (105, 195, true));
        assert_eq!(placed(100, 90, bounds(50, 0, 300)), (100, 100, true));
    }

    #[test]
    fn a_correction_beyond_the_uncertainty_is_reported() {
        assert_eq!(placed(100, 200, bounds(1000, 0, 2000)), (1000, 1100, false));
    }

    #[test]
    fn overlaps_along_a_chain_do_not_pile_up() {
        let overlap = 27;
        let mut floor = Floor::default();
        for link in 1..1000 {
            let bounds = Bounds { floor, seen_done: Nanos::MAX, ..Bounds::default() };
            let placed = place(at(link * 100), at((link + 1) * 100 + overlap), &bounds);
            assert!(placed.is_explained);
            assert!(placed.correction <= 2 * overlap, "{}", placed.correction);
            floor = placed.end;
        }
    }
}
