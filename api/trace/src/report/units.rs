//! Times and sizes, written for people.

/// Writes nanoseconds with three or four digits and a unit, such as `12.3 us`.
pub fn time(nanos: u64) -> String {
    scaled(nanos, 1000.0, &["ns", "us", "ms", "s"])
}

/// Writes a number of bytes with three or four digits and a unit, such as `256 MiB`.
pub fn bytes(count: u64) -> String {
    scaled(count, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

/// Writes `count` in the largest of `units` that it reaches once it is rounded. Each unit is `step`
/// times the one before.
fn scaled(count: u64, step: f64, units: &[&str]) -> String {
    let value_in = |unit: usize| count as f64 / step.powi(unit as i32);
    let mut unit = 0;
    while unit + 1 < units.len() && value_in(unit).round() >= step {
        unit += 1;
    }

    let value = value_in(unit);
    // From these values on, more decimals would give 100.0 and 10.00.
    let decimals = if unit == 0 || value >= 99.95 {
        0
    } else if value >= 9.995 {
        1
    } else {
        2
    };
    format!("{value:.decimals$} {}", units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_gets_the_largest_unit_that_it_reaches() {
        assert_eq!(time(7), "7 ns");
        assert_eq!(time(1000), "1.00 us");
        assert_eq!(time(12_345_678), "12.3 ms");
        assert_eq!(time(5_000_000_000_000), "5000 s");
        assert_eq!(bytes(1023), "1023 B");
        assert_eq!(bytes(256 << 20), "256 MiB");
    }

    #[test]
    fn a_figure_that_rounds_up_gains_no_digit() {
        assert_eq!([time(9_994_000), time(9_996_000)], ["9.99 ms", "10.0 ms"]);
        assert_eq!([time(99_940_000), time(99_960_000)], ["99.9 ms", "100 ms"]);
        assert_eq!([time(999_400_000), time(999_600_000)], ["999 ms", "1.00 s"]);
        assert_eq!(bytes((1 << 20) - 1), "1.00 MiB");
    }
}
