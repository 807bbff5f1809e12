//! The arithmetic that the report's tables share.

/// Adds up numbers that come from a file, and so may be large enough to overflow.
pub(super) fn sum(parts: impl IntoIterator<Item = u64>) -> u64 {
    parts.into_iter().fold(0, u64::saturating_add)
}

/// The least value that `percent` of the values do not exceed. So the median of an even count is
/// the lower of the middle two. Reorders `values`, which must not be empty.
pub(super) fn percentile(values: &mut [u64], percent: usize) -> u64 {
    let index = (values.len() * percent).div_ceil(100) - 1;
    let (_, value, _) = values.select_nth_unstable(index);
    *value
}
