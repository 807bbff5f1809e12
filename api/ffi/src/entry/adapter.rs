//! The adapter: the one object that exists before any driver is loaded.

use std::any::{Any, TypeId};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::allocations::Allocations;
use super::image::Bindless;
use super::ipc::IpcObjects;
use super::platform::{Platform, identity};
use super::prelude::*;
use crate::callback::LogCallback;
use crate::{failure, log, output};

/// The adapter, which lives as long as the process.
pub(crate) struct Adapter<D: Driver> {
    /// Kept only to answer `UR_ADAPTER_INFO_REFERENCE_COUNT`. Nothing happens when it reaches 0.
    reference_count: AtomicU32,
    /// The platform, or the reason why there is none. Set by [`Platform::get`].
    pub platform: OnceLock<rt::Result<Shared<Platform<D>>>>,
    pub allocations: Allocations<D>,
    pub ipc: IpcObjects<D>,
    pub bindless: Bindless<D>,
}
object!(Adapter, ur_adapter_handle_t_, UR_RESULT_ERROR_INVALID_ARGUMENT);

impl<D: Driver> Adapter<D> {
    #[inline]
    pub fn get() -> &'static Shared<Self> {
        // A `static` cannot be generic, so the adapter's type is erased. Its id is kept beside it,
        // because `downcast_ref` would cost each lookup of a pointer an indirect call.
        static ADAPTER: OnceLock<(TypeId, Box<dyn Any + Send + Sync>)> = OnceLock::new();
        let (type_id, erased) = ADAPTER.get_or_init(|| {
            output::configure(identity::<D>().in_variables);
            let adapter = Self {
                reference_count: AtomicU32::new(0),
                platform: OnceLock::new(),
                allocations: Allocations::new(),
                ipc: IpcObjects::new(),
                bindless: Bindless::new(),
            };
            let shared: Shared<Self> = Handle::new(adapter);
            (TypeId::of::<Shared<Self>>(), Box::new(shared))
        });
        assert!(*type_id == TypeId::of::<Shared<Self>>(), "a library has one driver");
        // SAFETY: the id shows that the box holds this type.
        unsafe { &*(&raw const **erased).cast::<Shared<Self>>() }
    }
}

fn check_log_level(level: ur_logger_level_t) -> Result {
    if level > UR_LOGGER_LEVEL_QUIET {
        return Err(Failure::unknown("log level", level));
    }
    Ok(())
}

impl<D: Driver> Api<D> {
    pub fn urAdapterGet(out: ListOut<ur_adapter_handle_t>) -> Result {
        let adapter = Adapter::<D>::get();
        if out.wants_items() {
            adapter.reference_count.fetch_add(1, Relaxed);
        }
        out.put([adapter.as_raw()].into_iter());
        Ok(())
    }

    pub fn urAdapterRetain(adapter: Borrowed<Adapter<D>>) -> Result {
        adapter.reference_count.fetch_add(1, Relaxed);
        Ok(())
    }

    pub fn urAdapterRelease(adapter: Borrowed<Adapter<D>>) -> Result {
        // One release too many leaves the count at 0, and is no error.
        let decrement = |count: u32| count.checked_sub(1);
        let _ = adapter.reference_count.fetch_update(Relaxed, Relaxed, decrement);
        Ok(())
    }

    pub fn urAdapterGetLastError(
        _adapter: Borrowed<Adapter<D>>,
        message_out: Out<*const c_char>,
        code_out: Out<i32>,
    ) -> Result {
        let error = failure::last_error();
        message_out.put(error.message);
        code_out.put(error.code);
        Ok(())
    }

    pub fn urAdapterGetInfo(adapter: Borrowed<Adapter<D>>, query: u32, reply: Reply) -> Result {
        match query {
            UR_ADAPTER_INFO_BACKEND => reply.value(identity::<D>().backend),
            UR_ADAPTER_INFO_REFERENCE_COUNT => reply.value(adapter.reference_count.load(Relaxed)),
            UR_ADAPTER_INFO_VERSION => reply.value(1_u32),
            _ => Err(Failure::unknown("adapter query", query)),
        }
    }

    pub fn urAdapterSetLoggerCallback(
        _adapter: Borrowed<Adapter<D>>,
        callback: LogCallback,
        level: u32,
    ) -> Result {
        check_log_level(level)?;
        log::set_callback(callback, level);
        Ok(())
    }

    pub fn urAdapterSetLoggerCallbackLevel(_adapter: Borrowed<Adapter<D>>, level: u32) -> Result {
        check_log_level(level)?;
        log::set_level(level);
        Ok(())
    }
}
