//! Devices. They live as long as the process, so retaining and releasing one does nothing.

use super::image::ImageHandles;
use super::platform::{Platform, identity};
use super::prelude::*;

pub(crate) struct Device<D: Driver> {
    pub inner: Arc<rt::Device<D>>,
    pub image_handles: ImageHandles<D>,
}
object!(Device, ur_device_handle_t_, UR_RESULT_ERROR_INVALID_DEVICE);

impl<D: Driver> Device<D> {
    pub fn new(inner: &Arc<rt::Device<D>>) -> Self {
        Self { inner: Arc::clone(inner), image_handles: ImageHandles::new(inner) }
    }

    /// The handle of one of the runtime's devices, or null if the platform does not have it.
    pub fn handle_of(device: &Arc<rt::Device<D>>) -> ur_device_handle_t {
        let Ok(platform) = Platform::<D>::get() else { return std::ptr::null_mut() };
        let found = platform.devices.iter().find(|handle| Arc::ptr_eq(&handle.inner, device));
        found.map_or(std::ptr::null_mut(), Handle::as_raw)
    }
}

/// One of the binaries that `urDeviceSelectBinary` chooses from.
struct OfferedBinary<'a> {
    target: Option<&'a CStr>,
    /// The binary itself, or nothing if the caller has not passed it.
    bytes: &'a [u8],
}

/// What libsycl puts in a binary's `pNext` for the HIP back end: a `std::pair`, with no `stype`.
#[repr(C)]
struct BinaryBytes {
    first: *const u8,
    length: usize,
}

pub(crate) struct OfferedBinaries<'a>(Vec<OfferedBinary<'a>>);

take!(['a] OfferedBinaries<'a> = |first: *const ur_device_binary_t, count: u32| {
    let first = first.non_null()?;
    require!(count.value > 0, UR_RESULT_ERROR_INVALID_SIZE, "{} is 0", count.name);
    let mut offered = Vec::new();
    // SAFETY: under UR's contract the array has `count` elements.
    for binary in unsafe { first.slice(count.value as usize) }? {
        let target = Named::new(binary.pDeviceTargetSpec, "pDeviceTargetSpec");
        // SAFETY: under UR's contract a binary's target is null or a C string.
        let target = unsafe { target.optional_c_str() };
        let mut bytes: &[u8] = &[];
        if target == Some(UR_DEVICE_BINARY_TARGET_AMDGCN) && !binary.pNext.is_null() {
            // SAFETY: UR defines no extension of this struct. For an AMD binary, libsycl and
            // upstream's adapter agree on this one, whose bytes outlive the call.
            bytes = unsafe {
                let BinaryBytes { first, length } = binary.pNext.cast::<BinaryBytes>().read();
                Named::new(first, "the binary in pNext").slice(length)
            }?;
        }
        offered.push(OfferedBinary { target, bytes });
    }
    OfferedBinaries(offered)
});

impl<D: Driver> Api<D> {
    pub fn urDeviceGet(
        platform: Borrowed<Platform<D>>,
        device_type: u32,
        out: ListOut<ur_device_handle_t>,
    ) -> Result {
        let constants = &oneapi::release().constants;
        let last_type = constants.UR_DEVICE_TYPE_CUSTOM.unwrap_or(UR_DEVICE_TYPE_VPU);
        if !(UR_DEVICE_TYPE_DEFAULT..=last_type).contains(&device_type) {
            return Err(Failure::unknown("device type", device_type));
        }
        if out.capacity() > 0 && !out.wants_items() {
            return Err(Failure::null_pointer("phDevices"));
        }
        let matching = [UR_DEVICE_TYPE_DEFAULT, UR_DEVICE_TYPE_ALL, identity::<D>().device_type];
        let devices = if matching.contains(&device_type) { &platform.devices[..] } else { &[] };
        out.put(devices.iter().map(Handle::as_raw));
        Ok(())
    }

    pub fn urDeviceRetain(_device: Borrowed<Device<D>>) -> Result {
        Ok(())
    }

    pub fn urDeviceRelease(_device: Borrowed<Device<D>>) -> Result {
        Ok(())
    }

    /// A program has a binary for each architecture, and those of one vendor all name one target.
    pub fn urDeviceSelectBinary(
        device: Borrowed<Device<D>>,
        OfferedBinaries(offered): OfferedBinaries,
        out: Out<u32>,
    ) -> Result {
        let wanted = identity::<D>().target;
        let (indices, binaries): (Vec<u32>, Vec<&[u8]>) = (0..)
            .zip(offered)
            .filter(|(_, binary)| binary.target == Some(wanted))
            .map(|(index, binary)| (index, binary.bytes))
            .unzip();
        require!(
            !binaries.is_empty(),
            UR_RESULT_ERROR_INVALID_BINARY,
            "the program has no binary for {wanted:?}"
        );
        out.put(indices[device.inner.select_binary(&binaries)]);
        Ok(())
    }

    /// Programs use this in place of `cudaDeviceSynchronize`, so it covers their own streams too.
    pub fn urDeviceWaitExp(device: Borrowed<Device<D>>) -> Result {
        Ok(device.inner.wait_for_all_work()?)
    }

    pub fn urUsmP2PEnablePeerAccessExp(
        device: Borrowed<Device<D>>,
        peer: Borrowed<Device<D>>,
    ) -> Result {
        Ok(device.inner.set_peer_access(&peer.inner, true)?)
    }

    pub fn urUsmP2PDisablePeerAccessExp(
        device: Borrowed<Device<D>>,
        peer: Borrowed<Device<D>>,
    ) -> Result {
        Ok(device.inner.set_peer_access(&peer.inner, false)?)
    }

    pub fn urUsmP2PPeerAccessGetInfoExp(
        device: Borrowed<Device<D>>,
        peer: Borrowed<Device<D>>,
        query: u32,
        reply: Reply,
    ) -> Result {
        let link = device.inner.peer_link(&peer.inner)?;
        match query {
            UR_EXP_PEER_INFO_UR_PEER_ACCESS_SUPPORT => reply.value(i32::from(link.access)),
            UR_EXP_PEER_INFO_UR_PEER_ATOMICS_SUPPORT => reply.value(i32::from(link.atomics)),
            _ => Err(Failure::unknown("peer query", query)),
        }
    }

    /// Events' times are on the host's timebase, so one reading serves as both timestamps.
    pub fn urDeviceGetGlobalTimestamps(
        device: Borrowed<Device<D>>,
        device_time_out: Option<Out<u64>>,
        host_time_out: Option<Out<u64>>,
    ) -> Result {
        let rt::HostTime(now) = device.inner.now();
        if let Some(out) = device_time_out {
            out.put(now);
        }
        if let Some(out) = host_time_out {
            out.put(now);
        }
        Ok(())
    }
}
