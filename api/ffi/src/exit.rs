//! The answers to calls that come while the process exits, or in a forked child.

use crate::failure::report;
use crate::ur::*;

/// The result of a call that must not be carried out, or `None` if the call may go ahead. Ask only
/// when `urtick_runtime::is_exiting()`, which is also true in a forked child.
#[cold]
pub(crate) fn answer(entry_point: &str) -> Option<ur_result_t> {
    // At exit `urUSMFree` frees nothing, but tells the trace, which would otherwise report the memory
    // of a static destructor as leaked.
    if entry_point == "urUSMFree" && !urtick_runtime::is_forked() {
        return None;
    }
    // Freeing is left to the system: the driver may be gone, and nobody needs the work that a
    // release would wait for.
    if only_frees(entry_point) {
        return Some(UR_RESULT_SUCCESS);
    }
    if urtick_runtime::is_forked() && entry_point != "urAdapterGetLastError" {
        let failure = failure!(
            UR_RESULT_ERROR_DEVICE_NOT_AVAILABLE,
            "a forked child cannot use the devices of its parent"
        );
        return Some(report(entry_point, failure));
    }
    None
}

/// Whether all that an entry point does is to give something back.
fn only_frees(entry_point: &str) -> bool {
    const OTHERS: &[&str] = &[
        "urBindlessImagesImageFreeExp",
        "urBindlessImagesMipmapFreeExp",
        "urBindlessImagesUnsampledImageHandleDestroyExp",
        "urBindlessImagesSampledImageHandleDestroyExp",
        "urBindlessImagesFreeMappedLinearMemoryExp",
        "urBindlessImagesReleaseExternalMemoryExp",
        "urBindlessImagesReleaseExternalSemaphoreExp",
        "urCommandBufferReleaseExp",
        "urGraphDestroyExp",
        "urGraphExecutableGraphDestroyExp",
        "urIPCCloseMemHandleExp",
        "urIPCPutEventHandleExp",
        "urIPCPutMemHandleExp",
        "urUSMReleaseExp",
        "urUSMPoolDestroyExp",
        "urUSMFree",
        "urVirtualMemFree",
        "urVirtualMemUnmap",
    ];
    entry_point.ends_with("Release") || OTHERS.contains(&entry_point)
}
