//! Contexts.

use super::device::Device;
use super::prelude::*;
use super::usm::Allocations;

pub(crate) struct Context<D: Driver> {
    pub inner: Arc<rt::Context<D>>,
    pub allocations: Allocations<D>,
}
object!(Context, ur_context_handle_t_, UR_RESULT_ERROR_INVALID_CONTEXT);

impl<D: Driver> Api<D> {
    pub fn urContextCreate(
        devices: Handles<Device<D>>,
        properties: Option<&ur_context_properties_t>,
        out: Out<ur_context_handle_t>,
    ) -> Result {
        check_flags("context flags", properties.map_or(0, |it| it.flags), UR_CONTEXT_FLAGS_MASK)?;
        let devices: Vec<_> = devices.0.iter().map(|device| Arc::clone(device.inner())).collect();
        let inner = rt::Context::new(&devices)?;
        out.put(Handle::create(Context { inner, allocations: Allocations::new() }))
    }

    pub fn urContextRetain(context: Lent<Context<D>>) -> Result {
        context.retain()
    }

    pub fn urContextRelease(context: Released<Context<D>>) -> Result {
        context.release()
    }

    pub fn urContextGetInfo(context: Lent<Context<D>>, name: u32, info: Info) -> Result {
        let devices = context.inner.devices();
        match name {
            UR_CONTEXT_INFO_NUM_DEVICES => info.value(devices.len() as u32),
            UR_CONTEXT_INFO_DEVICES => {
                info.list(&devices.iter().map(Device::handle_of).collect::<Vec<_>>())
            }
            UR_CONTEXT_INFO_REFERENCE_COUNT => info.value(context.count()),
            UR_CONTEXT_INFO_USM_MEMCPY2D_SUPPORT => info.flag(true),
            UR_CONTEXT_INFO_USM_FILL2D_SUPPORT => info.flag(false),
            _ => Err(Failure::unknown("context query", name)),
        }
    }
}
