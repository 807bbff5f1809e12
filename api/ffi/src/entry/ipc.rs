//! Inter-process handles for device memory and for events.

use std::collections::BTreeMap;

use rt::{IpcHandle, OpenedMemory, SharedEvent};

use super::adapter::Adapter;
use super::allocations::Allocations;
use super::context::Context;
use super::device::Device;
use super::event::{Event, Origin};
use super::prelude::*;
use super::usm_pointer::{ForeignMemory, not_allocated};

/// What the application has been given for inter-process use, and has yet to give back. As with USM,
/// that is the adapter's and not a context's.
pub(crate) struct IpcObjects<D: Driver> {
    /// The handles, by the address of their bytes.
    handles: Mutex<BTreeMap<Address, Box<IpcHandle>>>,
    /// One entry for each opening, so a handle that was opened twice has two with one address.
    opened: Mutex<Vec<OpenedMemory<D>>>,
}

impl<D: Driver> IpcObjects<D> {
    pub fn new() -> Self {
        Self { handles: Mutex::default(), opened: Mutex::default() }
    }

    pub fn get() -> &'static Self {
        &Adapter::<D>::get().ipc
    }

    /// Keeps a handle until it is [put](Self::put), and returns its bytes for the application.
    fn keep(&self, handle: IpcHandle) -> *mut c_void {
        let handle = Box::new(handle);
        let address = Address::of(handle.as_bytes().as_ptr());
        self.handles.lock().insert(address, handle);
        address.as_ptr()
    }

    fn put(&self, address: Address) -> Result {
        let was_kept = self.handles.lock().remove(&address).is_some();
        require!(
            was_kept,
            UR_RESULT_ERROR_INVALID_VALUE,
            "{:#x} is no inter-process handle of this process, or has been put already",
            address.0
        );
        Ok(())
    }

    /// Fails if an address came from opening another process's memory.
    pub fn check_not_opened(&self, address: Address) -> Result {
        let is_opened = self.opened.lock().iter().any(|memory| memory.address() == address);
        require!(
            !is_opened,
            UR_RESULT_ERROR_INVALID_MEM_OBJECT,
            "{:#x} is another process's memory, which can only be used and closed",
            address.0
        );
        Ok(())
    }
}

/// What a UR event has if processes share it.
pub(crate) struct InterProcessEvent<D: Driver> {
    pub event: Arc<SharedEvent<D>>,
    pub context: Shared<Context<D>>,
    /// Whether the event came from a handle. UR gives such an event no handle of its own.
    is_opened: bool,
}

impl<D: Driver> InterProcessEvent<D> {
    /// Makes a new event that can be shared. Its one reference is the application's.
    pub fn create(
        context: &Shared<Context<D>>,
        device: &Arc<rt::Device<D>>,
    ) -> Result<ur_event_handle_t> {
        let event = SharedEvent::new(device)?;
        Ok(Self { event, context: Arc::clone(context), is_opened: false }.into_event())
    }

    fn into_event(self) -> ur_event_handle_t {
        Event::create_reusable(self.event.event(), Origin::InterProcess(Box::new(self)))
    }
}

/// # Safety
/// There are `size` bytes at `data`.
unsafe fn read_handle(data: Address, size: usize) -> Result<IpcHandle> {
    // SAFETY: the caller promises that there are `size` bytes.
    Ok(IpcHandle::from_bytes(unsafe { std::slice::from_raw_parts(data.as_ptr(), size) })?)
}

impl<D: Driver> Api<D> {
    /// Also exports memory of another context, and memory from the vendor's library.
    pub fn urIPCGetMemHandleExp(
        _context: Borrowed<Context<D>>,
        address: Address,
        data_out: Option<Out<*mut c_void>>,
        size_out: Option<Out<usize>>,
    ) -> Result {
        if data_out.is_none() && size_out.is_none() {
            return Err(Failure::null_pointer("ppIPCMemHandleData"));
        }
        IpcObjects::<D>::get().check_not_opened(address)?;
        let own = Allocations::<D>::get().find(address, |memory| Arc::clone(memory.device()));
        let handle = match own {
            Some(device) => device.export_memory(address)?,
            None => match ForeignMemory::<D>::at(address)? {
                Some(foreign) => foreign.device.export_memory(address)?,
                None => return Err(not_allocated(address)),
            },
        };
        if let Some(out) = data_out {
            out.put(IpcObjects::<D>::get().keep(handle));
        }
        if let Some(out) = size_out {
            out.put(IpcHandle::SIZE);
        }
        Ok(())
    }

    pub fn urIPCPutMemHandleExp(_context: Borrowed<Context<D>>, data: Address) -> Result {
        IpcObjects::<D>::get().put(data)
    }

    pub fn urIPCOpenMemHandleExp(
        context: Borrowed<Context<D>>,
        device: Borrowed<Device<D>>,
        data: Address,
        size: usize,
        out: Out<*mut c_void>,
    ) -> Result {
        // SAFETY: under UR's contract the data has `size` bytes.
        let handle = unsafe { read_handle(data, size) }?;
        // SAFETY: SYCL has the other process keep its memory until this one has closed it.
        let memory = unsafe { OpenedMemory::new(&context.inner, &device.inner, &handle) }?;
        out.put(memory.address().as_ptr());
        IpcObjects::get().opened.lock().push(memory);
        Ok(())
    }

    /// Waits for the work on the context's devices, as a free does.
    pub fn urIPCCloseMemHandleExp(_context: Borrowed<Context<D>>, address: Address) -> Result {
        let mut opened = IpcObjects::<D>::get().opened.lock();
        let Some(index) = opened.iter().rposition(|memory| memory.address() == address) else {
            return Err(failure!(
                UR_RESULT_ERROR_INVALID_MEM_OBJECT,
                "{:#x} was not opened from an inter-process handle, or has been closed already",
                address.0
            ));
        };
        let memory = opened.swap_remove(index);
        drop(opened);
        drop(memory);
        Ok(())
    }

    pub fn urIPCGetEventHandleExp(
        event: Borrowed<Event<D>>,
        data_out: Out<*mut c_void>,
        size_out: Out<usize>,
    ) -> Result {
        const INVALID: ur_result_t = UR_RESULT_ERROR_INVALID_EVENT;
        let Origin::InterProcess(shared) = &event.origin else {
            return Err(failure!(INVALID, "the event was not created for inter-process use"));
        };
        require!(!shared.is_opened, INVALID, "the event was opened from a handle: pass that on");
        data_out.put(IpcObjects::<D>::get().keep(shared.event.handle()));
        size_out.put(IpcHandle::SIZE);
        Ok(())
    }

    pub fn urIPCPutEventHandleExp(_context: Borrowed<Context<D>>, data: Address) -> Result {
        IpcObjects::<D>::get().put(data)
    }

    pub fn urIPCOpenEventHandleExp(
        context: Borrowed<Context<D>>,
        data: Address,
        size: usize,
        out: Out<ur_event_handle_t>,
    ) -> Result {
        // SAFETY: under UR's contract the data has `size` bytes.
        let handle = unsafe { read_handle(data, size) }?;
        let event = SharedEvent::open(&context.inner, &handle)?;
        out.put(
            InterProcessEvent { event, context: context.to_shared(), is_opened: true }.into_event(),
        );
        Ok(())
    }
}
