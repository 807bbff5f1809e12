//! The back ends that the command offers.

use std::fmt;

use clap::ValueEnum;
use urtick_any::{Backend, Platform, Settings};
use urtick_trace::{Options, Timer};

/// The variable that limits the devices that a SYCL program sees.
pub const SELECTOR: &str = "ONEAPI_DEVICE_SELECTOR";

/// A value of `--backend`. The variants are in order of preference.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum BackendChoice {
    /// NVIDIA GPUs
    Cuda,
    /// AMD GPUs
    Hip,
    /// The host's processor
    Host,
}

impl BackendChoice {
    /// All back ends, in order of preference.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::value_variants().iter().copied()
    }

    /// Loads the back end and lists its devices. The error says why there is no device.
    pub fn discover(self) -> urtick_any::Result<Platform> {
        urtick_any::discover_backend(self.backend())
    }

    /// Like [`discover`](Self::discover), with `timer` in place of the environment's and no trace.
    /// The variables of those two are not read, so a wrong value that a flag overrides does no harm.
    pub fn discover_with_timer(self, timer: Timer) -> urtick_any::Result<Platform> {
        let settings = Settings::from_env_with(timer, Options::default())?;
        urtick_any::discover_backend_with(self.backend(), &settings)
    }

    /// The back end's name in [`SELECTOR`].
    pub fn selector_name(self) -> &'static str {
        match self {
            Self::Cuda => "cuda",
            Self::Hip => "hip",
            Self::Host => "native_cpu",
        }
    }

    fn backend(self) -> Backend {
        match self {
            Self::Cuda => Backend::Cuda,
            Self::Hip => Backend::Hip,
            Self::Host => Backend::Host,
        }
    }
}

impl fmt::Display for BackendChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.backend().fmt(f)
    }
}
