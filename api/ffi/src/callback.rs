//! The application's own functions: native commands, host tasks, event callbacks, the logger's
//! callback, and the deleters of contexts and graphs.
//!
//! Such a function may block, call back into the adapter, and throw. So a [`Callback`] keeps its
//! pointer private, and can be called only through [`exception::catch`]. Its caller must hold none
//! of this crate's locks. Dropping the last reference to a context runs the context's deleters, so
//! no handle may be dropped under a lock either.

use std::ffi::{c_char, c_void};
use std::mem::transmute;

use parking_lot::Mutex;
use urtick_runtime::Address;

use crate::exception::{self, Exception};
use crate::failure::Failure;
use crate::log;
use crate::take::take;
use crate::ur::*;

/// A function of the application's, and the user data that is its last argument.
#[derive(Clone, Copy)]
pub(crate) struct Callback<Function> {
    function: Function,
    user_data: Address,
}

/// Defines one kind of [`Callback`] by the arguments that come before its user data.
macro_rules! callback {
    ($(#[$doc:meta])* $name:ident($($argument:ident: $type:ty),*)) => {
        $(#[$doc])*
        pub(crate) type $name = Callback<unsafe extern "C-unwind" fn($($type,)* *mut c_void)>;

        impl $name {
            /// Calls the function, and returns the C++ exception that it threw, if any.
            ///
            /// # Safety
            /// UR allows the function to be called at this moment, and with these arguments.
            pub unsafe fn call(self, $($argument: $type),*) -> Result<(), Exception> {
                let user_data = self.user_data.as_ptr();
                // SAFETY: the application gave the function together with this user data, and the
                // caller answers for the other arguments.
                exception::catch(|| unsafe { (self.function)($($argument,)* user_data) })
            }
        }

        take!([] $name = |
            function: Option<unsafe extern "C" fn($($type,)* *mut c_void)>,
            user_data: *mut c_void
        | {
            let pointer = function.value.ok_or_else(|| Failure::null_pointer(function.name))?;
            // SAFETY: "C-unwind" is the calling convention of "C". It only permits an exception.
            let function = unsafe {
                transmute::<
                    unsafe extern "C" fn($($type,)* *mut c_void),
                    unsafe extern "C-unwind" fn($($type,)* *mut c_void),
                >(pointer)
            };
            Callback { function, user_data: Address::of(user_data.value) }
        });
    };
}

callback! {
    /// A host task, a command buffer's native command, or one of an object's [`Deleters`].
    PlainCallback()
}
callback! {
    /// A queue's native command.
    QueueCallback(queue: ur_queue_handle_t)
}
callback! {
    /// What `urEventSetCallback` is given.
    EventCallback(event: ur_event_handle_t, status: ur_execution_info_t)
}
callback! {
    /// What `urAdapterSetLoggerCallback` is given.
    LogCallback(level: ur_logger_level_t, message: *const c_char)
}

/// The application's functions that run when an object is destroyed. Dropping this calls them.
pub(crate) struct Deleters {
    callbacks: Mutex<Vec<PlainCallback>>,
    /// What the message of an exception calls such a function.
    name: &'static str,
}

impl Deleters {
    pub fn new(name: &'static str) -> Self {
        Self { callbacks: Mutex::default(), name }
    }

    pub fn add(&self, callback: PlainCallback) {
        self.callbacks.lock().push(callback);
    }
}

impl Drop for Deleters {
    fn drop(&mut self) {
        for callback in self.callbacks.get_mut() {
            // SAFETY: UR calls such a function once, when its object is destroyed.
            if let Err(exception) = unsafe { callback.call() } {
                log::unreturnable(self.name, &exception);
            }
        }
    }
}
