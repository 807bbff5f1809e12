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
#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub submit: i64,
    /// The latest end among the commands that it waited for.
    pub floor: Floor,
    /// When the host saw it finished.
    pub ceiling: i64,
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
    let Bounds { submit, floor, ceiling } = bounds;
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
    let placed_start = (shifted_start - late).max(earliest);
    let placed_end = shifted_end - late;
    let correction = (placed_start - start.host).abs().max((placed_end - end.host).abs());
    Placed {
        start: placed_start,
        end: Floor {
            host: placed_end,
            doubt: doubt.max(own_shift).max(shift.min(floor.doubt)),
            shift: (placed_end - end.host).max(0),
        },
        correction,
        explained: correction <= allowance + doubt,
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
        let placed = place(at(start), at(end), Bounds { submit, floor, ceiling });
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
            let bounds = Bounds { submit: 0, floor, ceiling: i64::MAX };
            let placed = place(at(start), at(start + 127), bounds);
            assert!(placed.explained && placed.correction <= 2 * 27, "{}", placed.correction);
            floor = placed.end;
        }
    }
}
