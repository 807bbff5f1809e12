//! Native handles: the vendor's own objects, given out to the application and taken in from it.

use std::marker::PhantomData;

use super::adapter::Adapter;
use super::buffer::Buffer;
use super::command_buffer::CommandBuffer;
use super::context::Context;
use super::device::Device;
use super::event::Event;
use super::kernel::Kernel;
use super::platform::Platform;
use super::prelude::*;
use super::program::Program;
use super::queue::{Queue, queue_options};
use crate::take::Take;

/// A first parameter that takes no C argument. On a back end without native handles it refuses the
/// call, before any argument is checked.
pub(crate) struct NeedsNativeHandles<D>(PhantomData<D>);

impl<D: Driver, List> Take<List> for NeedsNativeHandles<D> {
    type Rest = List;

    unsafe fn take(list: List) -> Result<(Self, List)> {
        require!(
            D::HAS_NATIVE_HANDLES,
            UR_RESULT_ERROR_UNSUPPORTED_FEATURE,
            "this back end has no native handles"
        );
        Ok((Self(PhantomData), list))
    }
}

/// Refuses a null native handle.
fn check_not_null(native: usize) -> Result {
    require!(native != 0, UR_RESULT_ERROR_INVALID_VALUE, "the native handle is null");
    Ok(())
}

/// The flags in the chain of a native queue's properties, if it has any.
///
/// # Safety
/// The `pNext` of the properties is null, or begins a valid chain.
unsafe fn native_queue_flags(properties: &ur_queue_native_properties_t) -> ur_queue_flags_t {
    // SAFETY: the chain is valid, and the structure's type is the one that this `stype` names.
    let queue_properties: Option<&ur_queue_properties_t> =
        unsafe { find_in_chain(properties.pNext, UR_STRUCTURE_TYPE_QUEUE_PROPERTIES) };
    queue_properties.map_or(0, |properties| properties.flags)
}

/// Adopts a stream whose device is not named, by trying the context's devices until one has it.
fn adopt_on_any_device<'a, D: Driver>(
    context: &'a rt::Context<D>,
    adopt: impl Fn(&'a Arc<rt::Device<D>>) -> rt::Result<rt::Queue<D>>,
) -> rt::Result<rt::Queue<D>> {
    // Trying a device opens it. The stream's device is most likely the one that is open already.
    let mut adopted = adopt(context.any_device());
    for device in context.devices() {
        match &adopted {
            Err(error) if error.kind() == rt::ErrorKind::InvalidDevice => adopted = adopt(device),
            _ => break,
        }
    }
    adopted
}

impl<D: Driver> Api<D> {
    pub fn urDeviceGetNativeHandle(
        _: NeedsNativeHandles<D>,
        device: Borrowed<Device<D>>,
        out: Out<usize>,
    ) -> Result {
        out.put(device.inner.native()?);
        Ok(())
    }

    /// A device is never destroyed, so it does not matter who owns the native handle.
    pub fn urDeviceCreateWithNativeHandle(
        _: NeedsNativeHandles<D>,
        native: usize,
        _adapter: Borrowed<Adapter<D>>,
        _properties: Option<Address>,
        out: Out<ur_device_handle_t>,
    ) -> Result {
        for device in &Platform::<D>::get()?.devices {
            if device.inner.native().ok() == Some(native) {
                out.put(device.as_raw());
                return Ok(());
            }
        }
        Err(failure!(UR_RESULT_ERROR_INVALID_VALUE, "there is no native device {native}"))
    }

    /// Gives the native context of the context's first device.
    pub fn urContextGetNativeHandle(
        _: NeedsNativeHandles<D>,
        context: Borrowed<Context<D>>,
        out: Out<usize>,
    ) -> Result {
        out.put(context.inner.devices()[0].native_context()?);
        Ok(())
    }

    /// Takes only a device's primary context, which is shared and so has no one owner. The new
    /// context has the devices that are named or, if none is, the native context's own.
    pub fn urContextCreateWithNativeHandle(
        _: NeedsNativeHandles<D>,
        native: usize,
        _adapter: Borrowed<Adapter<D>>,
        named: &[ur_device_handle_t],
        _properties: Option<Address>,
        out: Out<ur_context_handle_t>,
    ) -> Result {
        let mut candidates = Vec::new();
        for device in &Platform::<D>::get()?.devices {
            if named.is_empty() || named.contains(&device.as_raw()) {
                candidates.push(Arc::clone(&device.inner));
            }
        }
        for device in &candidates {
            if device.native_context()? == native {
                let devices =
                    if named.is_empty() { std::slice::from_ref(device) } else { &candidates };
                out.put(Context::create(devices)?);
                return Ok(());
            }
        }
        Err(failure!(
            UR_RESULT_ERROR_INVALID_VALUE,
            "the native context is not the primary one of these devices"
        ))
    }

    pub fn urQueueGetNativeHandle(
        _: NeedsNativeHandles<D>,
        queue: Borrowed<Queue<D>>,
        _description: Option<Address>,
        out: Out<usize>,
    ) -> Result {
        queue.inner.device().make_current()?;
        out.put(queue.inner.native()?);
        Ok(())
    }

    pub fn urQueueCreateWithNativeHandle(
        _: NeedsNativeHandles<D>,
        native: usize,
        context: Borrowed<Context<D>>,
        device: Option<Borrowed<Device<D>>>,
        properties: Option<&ur_queue_native_properties_t>,
        out: Out<ur_queue_handle_t>,
    ) -> Result {
        let is_owned = properties.is_some_and(|properties| properties.isNativeHandleOwned);
        // SAFETY: under UR's contract the properties begin a valid chain.
        let flags = properties.map_or(0, |properties| unsafe { native_queue_flags(properties) });
        let options = queue_options(flags)?;
        let adopt = |device| {
            // SAFETY: UR has the application pass a stream, and keep it unless it hands it over.
            unsafe { rt::Queue::adopt(&context.inner, device, options, native, is_owned) }
        };
        let inner = match &device {
            Some(device) => adopt(&device.inner)?,
            // libsycl names no device.
            None => adopt_on_any_device(&context.inner, adopt)?,
        };
        out.put(Queue::create(inner, context.to_shared(), flags, !is_owned));
        Ok(())
    }

    pub fn urEventGetNativeHandle(
        _: NeedsNativeHandles<D>,
        event: Borrowed<Event<D>>,
        out: Out<usize>,
    ) -> Result {
        out.put(event.inner.native()?);
        Ok(())
    }

    /// A null handle gives a completed event. libsycl passes one for a default-constructed event.
    pub fn urEventCreateWithNativeHandle(
        _: NeedsNativeHandles<D>,
        native: usize,
        context: Borrowed<Context<D>>,
        properties: Option<&ur_event_native_properties_t>,
        out: Out<ur_event_handle_t>,
    ) -> Result {
        let device = context.inner.any_device();
        let is_owned = properties.is_some_and(|properties| properties.isNativeHandleOwned);
        let inner = if native == 0 {
            // A reusable event is complete until it is bound, which this one never is.
            rt::Event::reusable(device)
        } else {
            // SAFETY: UR has the application pass an event, and keep it unless it hands it over.
            unsafe { rt::Event::adopt(device, native, is_owned) }?
        };
        out.put(Event::create_without_queue(inner, &context, UR_COMMAND_EVENTS_WAIT));
        Ok(())
    }

    pub fn urMemGetNativeHandle(
        _: NeedsNativeHandles<D>,
        buffer: Borrowed<Buffer<D>>,
        device: Option<Borrowed<Device<D>>>,
        out: Out<usize>,
    ) -> Result {
        let device = device.as_ref().map(|device| &device.inner);
        let Address(native) = buffer.native_address(device)?;
        out.put(native);
        Ok(())
    }

    pub fn urMemBufferCreateWithNativeHandle(
        _: NeedsNativeHandles<D>,
        native: usize,
        context: Borrowed<Context<D>>,
        properties: Option<&ur_mem_native_properties_t>,
        out: Out<ur_mem_handle_t>,
    ) -> Result {
        let is_owned = properties.is_some_and(|properties| properties.isNativeHandleOwned);
        // SAFETY: UR has the application keep the memory unless it hands it over.
        let memory = unsafe { rt::Allocation::adopt(&context.inner, Address(native), is_owned) }?;
        let whole = rt::Buffer::over(&context.inner, memory)?;
        out.put(Handle::create(Buffer::new(whole, context.to_shared(), UR_MEM_FLAG_READ_WRITE)));
        Ok(())
    }

    /// A program has a native module only once it is built, so this builds it if need be.
    pub fn urProgramGetNativeHandle(
        _: NeedsNativeHandles<D>,
        program: Borrowed<Program<D>>,
        out: Out<usize>,
    ) -> Result {
        let device = program.default_device();
        program.inner.build(device, "")?;
        out.put(program.inner.native(device)?);
        Ok(())
    }

    pub fn urProgramCreateWithNativeHandle(
        _: NeedsNativeHandles<D>,
        native: usize,
        context: Borrowed<Context<D>>,
        properties: Option<&ur_program_native_properties_t>,
        out: Out<ur_program_handle_t>,
    ) -> Result {
        let [device] = context.inner.devices() else {
            return Err(failure!(
                UR_RESULT_ERROR_INVALID_CONTEXT,
                "a native module is of one device, and the context of several"
            ));
        };
        check_not_null(native)?;
        let is_owned = properties.is_some_and(|properties| properties.isNativeHandleOwned);
        // SAFETY: UR has the application pass a module, and keep it unless it hands it over.
        let inner = unsafe { rt::Program::adopt(&context.inner, device, native, is_owned) }?;
        out.put(Program::create(inner, context.to_shared()));
        Ok(())
    }

    /// Gives a kernel's native handle, because a GPU's compiler leaves no other address of a
    /// function. After a failure the output is null.
    pub fn urProgramGetFunctionPointer(
        _: NeedsNativeHandles<D>,
        device: Borrowed<Device<D>>,
        program: Borrowed<Program<D>>,
        name: &CStr,
        out: Out<*mut c_void>,
    ) -> Result {
        out.put(std::ptr::null_mut());
        let kernel = rt::Kernel::new(&program.inner, name)?;
        let native = kernel.native(&device.inner)?;
        out.put(Address(native).as_ptr());
        Ok(())
    }

    pub fn urKernelGetNativeHandle(
        _: NeedsNativeHandles<D>,
        kernel: Borrowed<Kernel<D>>,
        out: Out<usize>,
    ) -> Result {
        out.put(kernel.inner.native(kernel.program.default_device())?);
        Ok(())
    }

    /// A native kernel belongs to its module, so it does not matter who is said to own it.
    pub fn urKernelCreateWithNativeHandle(
        _: NeedsNativeHandles<D>,
        native: usize,
        _context: Borrowed<Context<D>>,
        program: Borrowed<Program<D>>,
        _properties: Option<Address>,
        out: Out<ur_kernel_handle_t>,
    ) -> Result {
        check_not_null(native)?;
        // SAFETY: UR has the application pass a kernel of the program.
        let inner = unsafe { rt::Kernel::adopt(&program.inner, native) }?;
        out.put(Kernel::create(inner, program.to_shared()));
        Ok(())
    }

    pub fn urCommandBufferGetNativeHandleExp(
        _: NeedsNativeHandles<D>,
        command_buffer: Borrowed<CommandBuffer<D>>,
        out: Out<usize>,
    ) -> Result {
        out.put(command_buffer.inner.native()?);
        Ok(())
    }
}
