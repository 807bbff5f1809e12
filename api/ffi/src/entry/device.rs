//! Devices. They live as long as the process.

use super::platform::{Platform, identity};
use super::prelude::*;

pub(crate) struct Device<D: Driver>(pub Arc<rt::Device<D>>);
object!(Device, ur_device_handle_t_, UR_RESULT_ERROR_INVALID_DEVICE);

impl<D: Driver> Device<D> {
    /// The runtime's device.
    pub fn inner(&self) -> &Arc<rt::Device<D>> {
        &self.0
    }

    /// The handle of one of the runtime's devices.
    pub fn handle_of(device: &Arc<rt::Device<D>>) -> ur_device_handle_t {
        let mut handles = Platform::<D>::get().into_iter().flat_map(|platform| &platform.devices);
        handles.find(|it| Arc::ptr_eq(it.inner(), device)).map_or(std::ptr::null_mut(), Handle::raw)
    }
}

impl<D: Driver> Api<D> {
    pub fn urDeviceGet(
        platform: Lent<Platform<D>>,
        kind: u32,
        out: Listing<ur_device_handle_t>,
    ) -> Result {
        let last = release().constants.UR_DEVICE_TYPE_CUSTOM.unwrap_or(UR_DEVICE_TYPE_VPU);
        if !(UR_DEVICE_TYPE_DEFAULT..=last).contains(&kind) {
            return Err(Failure::unknown("device type", kind));
        }
        require!(
            out.room() == 0 || out.asks().0,
            UR_RESULT_ERROR_INVALID_NULL_POINTER,
            "phDevices is null"
        );
        let ours = [UR_DEVICE_TYPE_DEFAULT, UR_DEVICE_TYPE_ALL, identity::<D>().device_type];
        let devices = if ours.contains(&kind) { &*platform.devices } else { &[] };
        out.put(devices.iter().map(Handle::raw))
    }

    pub fn urDeviceRetain(_: Lent<Device<D>>) -> Result {
        Ok(())
    }

    pub fn urDeviceRelease(_: Lent<Device<D>>) -> Result {
        Ok(())
    }

    pub fn urDeviceSelectBinary(_: Lent<Device<D>>, binaries: Targets, out: Out<u32>) -> Result {
        let target = identity::<D>().target;
        let index = binaries.0.iter().position(|&found| found == Some(target));
        let missing =
            || failure!(UR_RESULT_ERROR_INVALID_BINARY, "the program has no image for {target:?}");
        out.put(index.ok_or_else(missing)? as u32)
    }

    pub fn urDeviceWaitExp(device: Lent<Device<D>>) -> Result {
        Ok(device.inner().wait()?)
    }

    pub fn urUsmP2PEnablePeerAccessExp(device: Lent<Device<D>>, peer: Lent<Device<D>>) -> Result {
        Ok(device.inner().set_peer_access(peer.inner(), true)?)
    }

    pub fn urUsmP2PDisablePeerAccessExp(device: Lent<Device<D>>, peer: Lent<Device<D>>) -> Result {
        Ok(device.inner().set_peer_access(peer.inner(), false)?)
    }

    pub fn urUsmP2PPeerAccessGetInfoExp(
        device: Lent<Device<D>>,
        peer: Lent<Device<D>>,
        name: u32,
        info: Info,
    ) -> Result {
        let link = device.inner().peer_link(peer.inner())?;
        info.value(i32::from(match name {
            UR_EXP_PEER_INFO_UR_PEER_ACCESS_SUPPORT => link.access,
            UR_EXP_PEER_INFO_UR_PEER_ATOMICS_SUPPORT => link.atomics,
            _ => return Err(Failure::unknown("peer query", name)),
        }))
    }

    /// Events are on the host's timebase, so the two are one reading.
    pub fn urDeviceGetGlobalTimestamps(
        device: Lent<Device<D>>,
        on_device: Option<Out<u64>>,
        on_host: Option<Out<u64>>,
    ) -> Result {
        let now = device.inner().now().0;
        on_device.into_iter().chain(on_host).try_for_each(|out| out.put(now))
    }
}

/// The target of each image that a program has.
pub(crate) struct Targets<'a>(Vec<Option<&'a CStr>>);

take!(['a,] Targets<'a> = |first: *const ur_device_binary_t, count: u32| {
    require!(!first.0.is_null(), UR_RESULT_ERROR_INVALID_NULL_POINTER, "{} is null", first.1);
    require!(count.0 > 0, UR_RESULT_ERROR_INVALID_SIZE, "{} is 0", count.1);
    // SAFETY: there are this many, and each target is null or a C string.
    unsafe {
        let targets = slice(count.0 as usize, first)?.iter().map(|it| it.pDeviceTargetSpec);
        Targets(targets.map(|target| (!target.is_null()).then(|| CStr::from_ptr(target))).collect())
    }
});
