//! The errors of every layer below the C boundary.

/// The result of a driver or runtime call.
pub type Result<T> = std::result::Result<T, Error>;

/// What went wrong, for programs to act on.
// A new kind goes last, so that the others keep their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The back end has no driver or no device here.
    Unavailable,
    /// A setting in the environment has a value that cannot be understood.
    InvalidSetting,
    /// An argument is wrong in a way that no other kind names.
    InvalidValue,
    /// The object's state does not allow the call, as when a graph is not yet finalized.
    InvalidOperation,
    /// A graph has no such node, or the node is not of the kind needed.
    InvalidNode,
    /// A size is zero, too large, or reaches outside an allocation.
    InvalidSize,
    /// The device is not one of the context's or the program's, or is of another back end.
    InvalidDevice,
    /// Objects of different contexts were used together.
    InvalidContext,
    /// A program binary is damaged, or not for this device.
    InvalidImage,
    /// The driver could not compile or load a program binary.
    BuildFailed,
    /// The program is not built for the device.
    NotBuilt,
    /// The program has no kernel of that name.
    NoSuchKernel,
    /// A kernel has no such parameter, or a parameter was given no value.
    InvalidArgumentIndex,
    /// An argument's size is not its parameter's.
    InvalidArgumentSize,
    /// The work-group size does not suit the range, the kernel or the device.
    InvalidGroupSize,
    /// The event has no times, because its queue does not profile.
    NotProfiled,
    /// Host memory ran out.
    OutOfHostMemory,
    /// Device memory ran out.
    OutOfDeviceMemory,
    /// Something other than memory ran out, such as registers or threads.
    OutOfResources,
    /// The device or its driver lacks the feature.
    Unsupported,
    /// The device has failed, as after a kernel's fault, and runs no more work.
    DeviceLost,
    /// The vendor's driver failed in a way that no other kind names.
    Driver,
    /// The command or call is not possible while its queue is being captured.
    NotCapturable,
    /// The queue is not being captured, or its capture was begun on another queue.
    NotCapturing,
    /// Something that cannot be captured was done to a stream, so its capture gave no graph.
    CaptureInvalidated,
    /// A command would belong to two captures.
    CapturesMerged,
    /// The event's command has only been captured, and will not run until its graph is launched.
    CapturedEvent,
}

const _: () = assert!(ErrorKind::Driver as u32 == 21, "released kinds keep their numbers");

/// An error, with a message that names its cause.
// The box makes an error one word, so that a `Result` on the path of every launch stays in registers.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    native: Option<i32>,
    message: Box<str>,
}

impl Error {
    /// An error with no code of the vendor's.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<Box<str>>) -> Self {
        Self(Box::new(Details { kind, native: None, message: message.into() }))
    }

    /// Adds the vendor's own error code.
    #[must_use]
    pub fn with_native(mut self, code: i32) -> Self {
        self.0.native = Some(code);
        self
    }

    /// Changes the kind, and puts `meaning` before the message: `"<meaning>: <message>"`.
    #[must_use]
    pub fn explain(mut self, kind: ErrorKind, meaning: &str) -> Self {
        self.0.kind = kind;
        self.0.message = format!("{meaning}: {self}").into();
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The vendor's own error code, if its driver reported the error.
    pub fn native(&self) -> Option<i32> {
        self.0.native
    }
}

/// Runs `make` out of line. A caller that formats an error message this way can keep the message's
/// arguments in registers on its hot path.
#[cold]
#[doc(hidden)]
#[inline(never)]
pub fn on_cold_path<T>(make: impl FnOnce() -> T) -> T {
    make()
}

/// Another name for [`on_cold_path`].
#[deprecated(note = "use `on_cold_path`")]
#[doc(hidden)]
pub fn rarely<T>(make: impl FnOnce() -> T) -> T {
    on_cold_path(make)
}

/// Returns an [`Error`] of the named [`ErrorKind`], with a formatted message, unless the
/// condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        if !$condition {
            return Err($crate::on_cold_path(move || $crate::error!($kind, $($message)+)).into());
        }
    };
}

/// An [`Error`] of the named [`ErrorKind`], with a formatted message.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+))
    };
}
