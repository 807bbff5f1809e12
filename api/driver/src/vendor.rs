//! What the back ends over a vendor's C library have in common.
//!
//! The macros expect a value with a field for each function, as `functions!` makes, and a method
//! `error(function, code)` that describes a result code other than zero.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use libloading;

use crate::{Address, Result};

/// Declares `Api`, a struct of the functions that generated bindings list, and `Api::resolve`.
#[macro_export]
macro_rules! functions {
    (
        required { $($name:ident($($_parameter:ident: $type:ty),*);)* }
        optional { $($newer:ident($($_newer_parameter:ident: $newer_type:ty),*);)* }
    ) => {
        /// The vendor's functions.
        #[allow(non_snake_case)]
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($type),*) -> u32,)*
            $(pub $newer: Option<unsafe extern "C" fn($($newer_type),*) -> u32>,)*
            _library: $crate::vendor::libloading::Library,
        }

        impl Api {
            /// # Safety
            /// The library is the one that the bindings were generated for.
            unsafe fn resolve(
                library: $crate::vendor::libloading::Library,
            ) -> std::result::Result<Self, $crate::vendor::libloading::Error> {
                // SAFETY: the types are generated from the library's header.
                unsafe {
                    Ok(Self {
                        $($name: *library.get(stringify!($name).as_bytes())?,)*
                        $($newer: library.get(stringify!($newer).as_bytes()).ok().map(|it| *it),)*
                        _library: library,
                    })
                }
            }
        }
    };
}

/// Calls a function, and gives a `Result` whose error names it. `name?(...)` calls one that is
/// optional.
#[macro_export]
macro_rules! call {
    ($api:expr, $name:ident?($($argument:expr),*)) => {
        match $api.$name.map(|function| function($($argument),*)) {
            Some(0) => Ok(()),
            Some(code) => Err($api.error(stringify!($name), code)),
            None => Err($crate::error!(Unsupported, "the driver is too old to have {}", stringify!($name))),
        }
    };
    ($api:expr, $name:ident($($argument:expr),*)) => {
        match ($api.$name)($($argument),*) {
            0 => Ok(()),
            code => Err($api.error(stringify!($name), code)),
        }
    };
}

/// Calls a function whose first parameter is where it puts its answer, and gives that.
#[macro_export]
macro_rules! fetch {
    ($api:expr, $name:ident($($argument:expr),*)) => {{
        let mut answer = std::mem::zeroed();
        $crate::call!($api, $name(&mut answer $(, $argument)*)).map(|()| answer)
    }};
}

/// Calls a function that answers a question, and gives `false` for the code that means no.
#[macro_export]
macro_rules! ask {
    ($api:expr, $no:ident, $name:ident($($argument:expr),*)) => {
        match ($api.$name)($($argument),*) {
            0 => Ok(true),
            $no => Ok(false),
            code => Err($api.error(stringify!($name), code)),
        }
    };
}

/// What must be current on a thread for it to use a device.
pub trait Current: Send + Sync {
    /// The vendor's functions.
    type Api: 'static;

    /// Runs `work` with the device current, and leaves the application's choice as it was.
    fn with<T>(&self, work: impl FnOnce(&'static Self::Api) -> Result<T>) -> Result<T>;

    /// For work that gives something back, of which no caller could try again: if the device cannot be
    /// made current, this does.
    fn to_release<T>(&self, work: impl Fn(&'static Self::Api) -> T) -> Result<T> {
        let attempt = || self.with(|api| Ok(work(api)));
        attempt().or_else(|_| attempt())
    }
}

/// A vendor's object, which keeps its context alive and is destroyed when dropped.
pub struct Owned<T, C: Current> {
    raw: *mut T,
    destroy: unsafe extern "C" fn(*mut T) -> u32,
    /// False if another has the duty to destroy it.
    owned: AtomicBool,
    context: Arc<C>,
}

// SAFETY: CUDA and HIP let any thread use their handles.
unsafe impl<T, C: Current> Send for Owned<T, C> {}
// SAFETY: and they lock for themselves.
unsafe impl<T, C: Current> Sync for Owned<T, C> {}

impl<T, C: Current> Owned<T, C> {
    /// Takes a handle over.
    ///
    /// # Safety
    /// `raw` is a live handle of the context for `destroy` to destroy, or null for the null stream.
    pub unsafe fn new(
        context: &Arc<C>,
        raw: *mut T,
        destroy: unsafe extern "C" fn(*mut T) -> u32,
    ) -> Self {
        Self { raw, destroy, owned: true.into(), context: Arc::clone(context) }
    }

    /// Takes in a handle of the application's, and if it is `owned` takes it over.
    ///
    /// # Safety
    /// As for [`new`](Self::new). One that is not owned outlives the result.
    pub unsafe fn adopt(
        context: &Arc<C>,
        raw: usize,
        destroy: unsafe extern "C" fn(*mut T) -> u32,
        owned: bool,
    ) -> Self {
        Self {
            raw: Address(raw).as_ptr(),
            destroy,
            owned: owned.into(),
            context: Arc::clone(context),
        }
    }

    /// Whether it is ours to destroy.
    pub fn is_owned(&self) -> bool {
        self.owned.load(Ordering::Relaxed)
    }

    /// Leaves it to another to destroy.
    pub fn give_up(&self) {
        self.owned.store(false, Ordering::Relaxed);
    }

    /// The vendor's handle, as a number for the application.
    pub fn native(&self) -> usize {
        Address::of(self.raw).0
    }

    /// The vendor's handle.
    pub fn raw(&self) -> *mut T {
        self.raw
    }
}

impl<T, C: Current> Drop for Owned<T, C> {
    fn drop(&mut self) {
        if *self.owned.get_mut() && !self.raw.is_null() {
            // SAFETY: as the caller of `new` promised. This fails only if the driver has shut
            // down or the device is lost, and then nothing is left to release.
            let _ = self.context.to_release(|_| unsafe { (self.destroy)(self.raw) });
        }
    }
}

/// Hands a closure to `enqueue` as a C function and its data, which the vendor is to call once.
pub fn as_callback(
    call: Box<dyn FnOnce() + Send>,
    enqueue: impl FnOnce(unsafe extern "C" fn(*mut c_void), *mut c_void) -> Result<()>,
) -> Result<()> {
    unsafe extern "C" fn run(data: *mut c_void) {
        // SAFETY: it came from `into_raw` below, and this is its one call.
        let call = unsafe { Box::<Box<dyn FnOnce() + Send>>::from_raw(data.cast()) };
        // A panic may not unwind into the vendor's thread.
        let _ = catch_unwind(AssertUnwindSafe(call));
    }
    let data = Box::into_raw(Box::new(call));
    // SAFETY: a function that could not be enqueued is never called.
    enqueue(run, data.cast()).inspect_err(|_| drop(unsafe { Box::from_raw(data) }))
}
