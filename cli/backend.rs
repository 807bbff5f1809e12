//! The back ends, as the command line names them.

use std::fmt;

use clap::ValueEnum;
use urtick_cuda::CudaDriver;
use urtick_hip::HipDriver;
use urtick_host::HostDriver;
use urtick_runtime::{Driver, Platform, Result};

/// In order of preference.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Backend {
    /// NVIDIA GPUs
    Cuda,
    /// AMD GPUs
    Hip,
    /// The host's processor
    Host,
}

/// Something to do with a platform of any back end.
pub trait Task {
    type Output;

    fn run<D: Driver>(&mut self, backend: Backend, platform: &Platform<D>) -> Self::Output;
}

impl Backend {
    /// Loads the back end and runs a task on it, or says why it has no device.
    pub fn with_platform<T: Task>(self, task: &mut T) -> Result<T::Output> {
        Ok(match self {
            Self::Cuda => task.run(self, &Platform::<CudaDriver>::discover()?),
            Self::Hip => task.run(self, &Platform::<HipDriver>::discover()?),
            Self::Host => task.run(self, &Platform::<HostDriver>::discover()?),
        })
    }

    /// Its name in `ONEAPI_DEVICE_SELECTOR`.
    pub fn selector(self) -> &'static str {
        match self {
            Self::Cuda => "cuda",
            Self::Hip => "hip",
            Self::Host => "native_cpu",
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}
