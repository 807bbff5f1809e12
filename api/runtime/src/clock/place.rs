//! Fits a measured interval into what is known for certain.
//!
//! A command cannot start before it was submitted or before all it waited for had ended, and
//! cannot end after the host saw it finished. The clock's estimate may say otherwise by up to its
//! uncertainty.

use super::Estimate;

/// The end of a command, as it bounds those that wait for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Floor {
    pub host: i64,
    /// How far from the truth it may be.
    pub doubt: i64,
    /// How much later it is than it was measured.
    pub shift: i64,
}

/// What is known for certain, in nanoseconds of host time.
#[derive(Clone, Copy, Default)]
pub(crate) struct Bounds {
    pub submit: i64,
    /// The latest end among the commands that it waited for.
    pub floor: Floor,
    /// When the host last saw it unfinished, if ever, and when it first saw it finished.
    pub pending: i64,
    pub ceiling: i64,
    /// Its start, if that was read while it ran.
    pub fixed_start: Option<i64>,
}

pub(crate) struct Placed {
    pub start: i64,
    pub end: Floor,
    /// How far a time was moved.
    pub correction: i64,
    /// Whether the uncertainty of the clocks accounts for that.
    pub explained: bool,
}

pub(crate) fn place(start: Estimate, end: Estimate, bounds: Bounds) -> Placed {
    let Bounds { submit, floor, ceiling, fixed_start, .. } = bounds;
    let doubt = start.doubt.max(end.doubt);
    let earliest = submit.max(floor.host);
    let early = (earliest - start.host).max(0);

    // The interval is shifted, so that it keeps its duration. But a shifted end shifts the next
    // start, so along a chain the end moves by the larger of the shift that it inherits and its own
    // overlap, not by their sum, and never by more than the two clocks' uncertainty.
    let own_shift = (submit - start.host).max(0);
    let allowance = doubt + if floor.host > submit { floor.doubt } else { 0 };
    let passed_on = floor.shift.max(early - floor.shift).min(early).min(allowance);
    let shift = passed_on.max(own_shift);
    let shifted_start = start.host + early;
    let shifted_end = (end.host.max(start.host) + shift).max(shifted_start);

    let late = (shifted_end - ceiling.max(earliest)).max(0);
    let free = ((shifted_start - late).max(earliest), shifted_end - late);
    let moved = |(from, to): (i64, i64)| (from - start.host).abs().max((to - end.host).abs());

    // A start that was read stays, though the clock may know better by now. The end goes with it.
    let placed_start = fixed_start.unwrap_or(free.0);
    let placed_end = (placed_start + (free.1 - free.0)).min(ceiling).max(placed_start);
    let shift = (placed_end - end.host).max(0);
    Placed {
        start: placed_start,
        end: Floor { host: placed_end, doubt: doubt.max(shift), shift },
        correction: moved((placed_start, placed_end)),
        explained: moved(free) <= allowance + doubt,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(host: i64) -> Estimate {
        Estimate { host, doubt: 30 }
    }

    fn placed(start: i64, end: i64, submit: i64, floor: i64, ceiling: i64) -> (i64, i64, bool) {
        let floor = Floor { host: floor, doubt: 30, shift: 0 };
        let placed =
            place(at(start), at(end), Bounds { submit, floor, ceiling, ..Bounds::default() });
        (placed.start, placed.end.host, placed.explained)
    }

    #[test]
    fn intervals_are_shifted_not_shrunk() {
        assert_eq!(placed(100, 200, 90, 95, 300), (100, 200, true));
        assert_eq!(placed(100, 200, 110, 0, 300), (110, 210, true));
        assert_eq!(placed(100, 200, 50, 120, 300), (120, 220, true));
        assert_eq!(placed(100, 200, 50, 0, 190), (90, 190, true));
    }

    #[test]
    fn an_interval_shrinks_only_where_it_cannot_fit() {
        assert_eq!(placed(100, 200, 105, 0, 195), (105, 195, true));
        assert_eq!(placed(100, 90, 50, 0, 300), (100, 100, true));
    }

    #[test]
    fn a_correction_beyond_the_uncertainty_is_reported() {
        assert_eq!(placed(100, 200, 1000, 0, 2000), (1000, 1100, false));
    }

    #[test]
    fn overlaps_along_a_chain_do_not_pile_up() {
        let mut floor = Floor::default();
        for start in (1..1000).map(|link| link * 100) {
            let bounds = Bounds { floor, ceiling: i64::MAX, ..Bounds::default() };
            let placed = place(at(start), at(start + 127), bounds);
            assert!(placed.explained && placed.correction <= 2 * 27, "{}", placed.correction);
            floor = placed.end;
        }
    }
}
