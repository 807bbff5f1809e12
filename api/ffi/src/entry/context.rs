//! Contexts.

use super::capture::Graphs;
use super::device::Device;
use super::pool::Pools;
use super::prelude::*;
use super::reusable_event::ReusableEvents;
use crate::callback::{Deleters, PlainCallback};

/// A context, and the registries through which UR's calls find what belongs to it.
pub(crate) struct Context<D: Driver> {
    /// This field comes first, so that the deleters run while the rest still exists.
    deleters: Deleters,
    pub inner: Arc<rt::Context<D>>,
    /// The context's virtual memory.
    pub address_space: rt::AddressSpace<D>,
    pub pools: Pools<D>,
    pub reusable_events: ReusableEvents<D>,
    pub graphs: Graphs<D>,
}
object!(Context, ur_context_handle_t_, UR_RESULT_ERROR_INVALID_CONTEXT);

impl<D: Driver> Context<D> {
    /// Makes a context whose one reference is the application's.
    pub fn create(devices: &[Arc<rt::Device<D>>]) -> Result<ur_context_handle_t> {
        let inner = rt::Context::new(devices)?;
        Ok(Handle::create(Self {
            address_space: rt::AddressSpace::new(&inner),
            pools: Pools::new(devices.len()),
            reusable_events: ReusableEvents::new(),
            graphs: Graphs::new(),
            deleters: Deleters::new("a context's deleter"),
            inner,
        }))
    }

    /// Fails unless the device is one of the context's.
    pub fn check_device(&self, device: &Device<D>) -> Result {
        self.inner.index_of(&device.inner)?;
        Ok(())
    }
}

impl<D: Driver> Api<D> {
    pub fn urContextCreate(
        devices: Handles<Device<D>>,
        properties: Option<&ur_context_properties_t>,
        out: Out<ur_context_handle_t>,
    ) -> Result {
        let flags = properties.map_or(0, |properties| properties.flags);
        check_flags("context flags", flags, UR_CONTEXT_FLAGS_MASK)?;
        let devices: Vec<_> = devices.objects().map(|device| Arc::clone(&device.inner)).collect();
        out.put(Context::create(&devices)?);
        Ok(())
    }

    pub fn urContextSetExtendedDeleter(
        context: Borrowed<Context<D>>,
        deleter: PlainCallback,
    ) -> Result {
        context.deleters.add(deleter);
        Ok(())
    }

    pub fn urContextRetain(context: Borrowed<Context<D>>) -> Result {
        context.retain();
        Ok(())
    }

    pub fn urContextRelease(context: Released<Context<D>>) -> Result {
        context.release();
        Ok(())
    }

    pub fn urContextGetInfo(context: Borrowed<Context<D>>, query: u32, reply: Reply) -> Result {
        let devices = context.inner.devices();
        match query {
            UR_CONTEXT_INFO_NUM_DEVICES => reply.value(devices.len() as u32),
            UR_CONTEXT_INFO_DEVICES => {
                let handles: Vec<_> = devices.iter().map(Device::handle_of).collect();
                reply.list(&handles)
            }
            UR_CONTEXT_INFO_REFERENCE_COUNT => reply.value(context.reference_count()),
            UR_CONTEXT_INFO_USM_MEMCPY2D_SUPPORT => reply.flag(true),
            // Told that there is a 2D fill, libsycl would pass its sizes in elements, not bytes.
            UR_CONTEXT_INFO_USM_FILL2D_SUPPORT => reply.flag(false),
            _ => Err(Failure::unknown("context query", query)),
        }
    }
}
