//! Says why a CSV export has only its header.
//!
//! Each function takes the summaries that its export returned. It gives a sentence that is safe to
//! print, or `None` if the export has rows.

use crate::read::{Contents, FullSummary, Run};

const NO_ROWS: &str = "The export has no rows";

/// For the [slices](super::csv). A filter that leaves none has one of [`Run::full_warnings`] instead.
pub fn why_no_slices(summaries: &[FullSummary]) -> Option<String> {
    let has_slices = summaries.iter().any(|summary| summary.part.recorded.has_slices);
    (!has_slices).then(|| format!("{NO_ROWS}: no device did any work while it was traced."))
}

/// For the [allocations and frees](super::memory).
pub fn why_no_memory(run: &Run, summaries: &[FullSummary]) -> Option<String> {
    let cause = "the program allocated no USM, buffer or image while it was traced. Memory from \
                 cudaMalloc or hipMalloc is not seen";
    why_none(run, summaries, |contents| contents.has_memory, "allocations", cause)
}

/// For the [ranges](super::ranges).
pub fn why_no_ranges(run: &Run, summaries: &[FullSummary]) -> Option<String> {
    let cause = "the program marked no range with NVTX, Kokkos, ITT or roctx while it was traced, or \
                 --no-ranges or another tool kept urtick from seeing them";
    why_none(run, summaries, |contents| contents.has_ranges, "ranges", cause)
}

/// For the [readings of sensors](super::sensors).
pub fn why_no_readings(run: &Run, summaries: &[FullSummary]) -> Option<String> {
    let cause = if summaries.iter().any(FullSummary::has_cuda_device) {
        "the run was too short for two readings, libnvidia-ml.so.1 was missing, or \
         URTICK_TRACE_POWER was off"
    } else {
        "only NVIDIA GPUs' sensors are read, and the run had no such GPU"
    };
    why_none(run, summaries, |contents| contents.has_readings, "readings of sensors", cause)
}

/// `cause` is why a trace that could hold the subject has none.
fn why_none(
    run: &Run,
    summaries: &[FullSummary],
    has_subject: fn(Contents) -> bool,
    subject: &str,
    cause: &str,
) -> Option<String> {
    if summaries.iter().any(|summary| has_subject(summary.part.chosen)) {
        return None;
    }
    let was_recorded = summaries.iter().any(|summary| has_subject(summary.part.recorded));
    let is_version_1 = summaries.iter().all(|summary| summary.format_version == 1);
    Some(match run.filter_flags() {
        Some(flags) if was_recorded => {
            format!("{NO_ROWS}: {flags} leaves none of the trace's {subject}.")
        }
        _ if is_version_1 => format!(
            "{NO_ROWS}: a trace of format version 1 has no {subject}. Record the run again."
        ),
        _ => format!("{NO_ROWS}: {cause}."),
    })
}
