//! The errors of every layer below the C boundary.

/// The result of a driver or runtime call.
pub type Result<T> = std::result::Result<T, Error>;

/// What went wrong, for programs to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The back end has no driver or no device here.
    Unavailable,
    /// A setting in the environment has a value that means nothing.
    InvalidSetting,
    /// An argument is wrong in a way that no other kind names.
    InvalidValue,
    /// The object is not in a state for this, as a graph is not before it is finalized.
    InvalidOperation,
    /// A graph has no such node, or it is not of the kind needed.
    InvalidNode,
    /// A size is zero, too large, or reaches outside an allocation.
    InvalidSize,
    /// The device is not one of the context's or the program's.
    InvalidDevice,
    /// Objects of different contexts were used together.
    InvalidContext,
    /// A program image is damaged, or not for this device.
    InvalidImage,
    /// The driver could not compile or load an image.
    BuildFailed,
    /// The program is not built for the device.
    NotBuilt,
    /// The program has no kernel of that name.
    NoSuchKernel,
    /// A kernel has no such parameter, or one was given no value.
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
    /// The device cannot do this.
    Unsupported,
    /// The device has failed, as after a kernel's fault, and runs no more work.
    DeviceLost,
    /// The vendor's driver failed in a way that no other kind names.
    Driver,
}

/// An error, with a message that names its cause.
// It is one word, so that a `Result` on the path of every launch stays in registers.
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
    /// An error of our own finding.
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

    /// Gives the error another kind, and says before its message what it means.
    #[must_use]
    pub fn explain(mut self, kind: ErrorKind, meaning: &str) -> Self {
        (self.0.kind, self.0.message) = (kind, format!("{meaning}: {self}").into());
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

/// Makes a message away from its caller's code, which then need not keep the parts in memory.
#[cold]
#[doc(hidden)]
#[inline(never)]
pub fn rarely<T>(make: impl FnOnce() -> T) -> T {
    make()
}

/// Returns an [`Error`] of the named [`ErrorKind`], with a formatted message, unless the
/// condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        if !$condition {
            return Err($crate::rarely(move || $crate::error!($kind, $($message)+)).into());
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
