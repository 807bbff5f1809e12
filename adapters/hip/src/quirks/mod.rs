//! Where HIP does not do the obvious thing: each function, its fault, and when it shows.
//!
//! "Seen in" names a release that showed the fault when it was run. "In the source of" names a
//! release of ROCm's `clr` in whose code the fault was read.

mod backlog;
mod events;
mod graphs;
mod memory;
mod metadata;

use std::ffi::c_int;

use urtick_driver::{Result, StreamKind, Streams, fetch};

use crate::HipDriver;
use crate::api::{Api, Version};
use crate::sys::*;

pub(crate) use backlog::{Backlog, end_batch};
pub(crate) use events::{marker_done, wait_for_marker};
pub(crate) use graphs::{
    UPDATES_IN_FLIGHT, add_child_graph, check_pitched_copy_node, end_branches,
};
pub(crate) use memory::{
    allocation_range, free_memory, pitched_copy_kind, split_linear_end, strided_fill_at,
};
pub(crate) use metadata::UnreadableKernels;

/// The runtime has to let HIP's thread catch up before the process exits.
///
/// - **Function:** HIP's exit handlers.
/// - **Fault:** the thread on which HIP runs host functions also cleans up after finished work, and
///   crashes if the handlers run meanwhile.
/// - **When:** the process exits soon after work has finished, on a stream that is not destroyed.
pub(crate) const HAS_EXIT_RACE: bool = true;

/// Makes a stream and destroys it, so that the stream that the runtime takes at exit, because of
/// [`HAS_EXIT_RACE`], is not the device's first.
///
/// - **Function:** `hipStreamCreateWithPriority`.
/// - **Fault:** for a device's first stream HIP compiles its copy and fill kernels, and LLVM crashes if
///   its statics have been destroyed.
/// - **When:** the process is exiting, and has used hiprtc. Seen in 6.3.3.
pub(crate) fn set_device_up(driver: &HipDriver) -> Result<()> {
    // A stream of this kind shares no hardware queue with the application's kernels, which its
    // destruction could wait for.
    drop(driver.create_stream(StreamKind::Profiling)?);
    Ok(())
}

/// The most work-groups that a launch can have in each dimension.
///
/// - **Function:** `hipGetDeviceProperties`.
/// - **Fault:** the call gives a limit of 65,535 for the second and third dimensions, and launches
///   take 32 times as many. Upstream's adapter leaves the check to HIP, so programs rely on that.
/// - **When:** seen in 6.0.2 to 6.3.3. In the source of HIP 7, launches keep to the limit.
pub(crate) fn max_groups(version: Version, properties: &hipDeviceProp_tR0600) -> [usize; 3] {
    const LAUNCH_LIMIT: usize = i32::MAX as usize / 1024;
    let [x, y, z] = properties.maxGridSize.map(|count| count as usize);
    if version <= Version::new(6, 3) { [x, LAUNCH_LIMIT, LAUNCH_LIMIT] } else { [x, y, z] }
}

/// Whether this version's virtual memory is fit to offer.
///
/// - **Function:** `hipMemMap`.
/// - **Fault:** the call maps at the start of the reservation, whatever address it is given.
/// - **When:** seen in 6.1. The first release known to map correctly is 6.3.
pub(crate) fn maps_at_any_address(version: Version) -> bool {
    version >= Version::new(6, 3)
}

/// Makes calls that are expected to fail at times, and leaves no trace of that for the application.
/// An error that the thread had before is left in place.
///
/// - **Function:** `hipGetLastError`.
/// - **Fault:** a failed call's error stays the thread's last error, even after calls that succeed.
///   An application that uses HIP itself would take it for an error of its own.
/// - **When:** from 7.0 on, by AMD's changelog.
pub(crate) fn without_last_error<T>(api: &Api, calls: impl FnOnce() -> T) -> T {
    // SAFETY: `hipPeekAtLastError` takes no argument.
    let had_error = unsafe { (api.hipPeekAtLastError)() } != hipSuccess;
    let outcome = calls();
    if !had_error {
        // SAFETY: `hipGetLastError` takes no argument. Reading the error clears it.
        unsafe { (api.hipGetLastError)() };
    }
    outcome
}

/// A device's properties, in the layout of HIP 6 and 7.
///
/// - **Function:** `hipGetDeviceProperties`.
/// - **Fault:** the symbol of that name fills HIP 5's struct. The header redirects the name to
///   `hipGetDevicePropertiesR0600` with a macro, which `dlsym` does not see.
/// - **When:** from 6.0 on.
pub(crate) fn device_properties(api: &Api, ordinal: c_int) -> Result<hipDeviceProp_tR0600> {
    // SAFETY: HIP only writes a `hipDeviceProp_tR0600`, which is plain data.
    unsafe { fetch!(api, hipGetDevicePropertiesR0600(ordinal)) }
}
