//! The platform: there is one if the back end has a device, and otherwise none.

use rt::{Backend, Error, ErrorKind};

use super::adapter::Adapter;
use super::device::Device;
use super::diagnosis;
use super::prelude::*;
use crate::ur::variables::LocalMemoryLimit;
use crate::{failure, output};

pub(crate) struct Platform<D: Driver> {
    /// The version of the vendor's driver.
    pub version: String,
    pub devices: Vec<Shared<Device<D>>>,
}
object!(Platform, ur_platform_handle_t_, UR_RESULT_ERROR_INVALID_PLATFORM);

/// How a back end is named to UR. Programs match on the GPU platforms' names, so those are the
/// names that upstream's adapters use.
pub(crate) struct Identity {
    pub backend: ur_backend_t,
    pub device_type: ur_device_type_t,
    pub name: &'static str,
    pub vendor: &'static str,
    pub vendor_id: u32,
    pub profile: &'static str,
    /// The compilation target of the binaries that the back end loads.
    pub target: &'static CStr,
    /// The back end in the names of upstream's environment variables.
    pub in_variables: &'static str,
}

pub(crate) fn identity<D: Driver>() -> Identity {
    match D::BACKEND {
        Backend::Cuda => Identity {
            backend: UR_BACKEND_CUDA,
            device_type: UR_DEVICE_TYPE_GPU,
            name: "NVIDIA CUDA BACKEND",
            vendor: "NVIDIA Corporation",
            vendor_id: 0x10de,
            profile: "CUDA",
            target: UR_DEVICE_BINARY_TARGET_NVPTX64,
            in_variables: "CUDA",
        },
        Backend::Hip => Identity {
            backend: UR_BACKEND_HIP,
            device_type: UR_DEVICE_TYPE_GPU,
            name: "AMD HIP BACKEND",
            vendor: "AMD Corporation",
            vendor_id: 0x1002,
            profile: "HIP",
            target: UR_DEVICE_BINARY_TARGET_AMDGCN,
            in_variables: "HIP",
        },
        _ => Identity {
            backend: UR_BACKEND_NATIVE_CPU,
            device_type: UR_DEVICE_TYPE_CPU,
            name: "urtick host",
            vendor: "urtick",
            // The `sycl.conf` that oneAPI ships hides a `native_cpu` device with any other id.
            vendor_id: 0x8086,
            profile: "FULL_PROFILE",
            target: c"urtick_host",
            in_variables: "NATIVE_CPU",
        },
    }
}

impl<D: Driver> Platform<D> {
    /// The platform, which the first call discovers. A failure to find one is kept too.
    pub fn get() -> rt::Result<&'static Shared<Self>> {
        let discovered = Adapter::<D>::get().platform.get_or_init(Self::discover);
        discovered.as_ref().map_err(Error::clone)
    }

    /// The platform, if [`get`](Self::get) has found one.
    pub fn if_discovered() -> Option<&'static Shared<Self>> {
        Adapter::<D>::get().platform.get()?.as_ref().ok()
    }

    fn discover() -> rt::Result<Shared<Self>> {
        if D::BACKEND == Backend::Host && !is_host_device_asked_for() {
            return Err(Error::new(
                ErrorKind::Unavailable,
                "the host device is offered only if ONEAPI_DEVICE_SELECTOR names native_cpu",
            ));
        }
        let platform = match discover_with_settings::<D>() {
            Ok(platform) => platform,
            Err(error) => {
                // Having no GPU of this make is ordinary. Any other failure would go unexplained.
                if error.kind() != ErrorKind::Unavailable {
                    output::to_stderr(&error);
                }
                return Err(error);
            }
        };
        failure::describe_faults_with(diagnosis::of_lost_device::<D>);
        let wrap = |device| Handle::new(Device::new(device));
        let devices = platform.devices().iter().map(wrap).collect();
        Ok(Handle::new(Self { version: platform.version().into(), devices }))
    }
}

/// Loads the back end, with urtick's settings and those of upstream's that the runtime takes.
fn discover_with_settings<D: Driver>() -> rt::Result<rt::Platform<D>> {
    let mut settings = rt::Settings::from_env()?;
    let limit = LocalMemoryLimit::from_env(identity::<D>().in_variables)
        .map_err(|reason| Error::new(ErrorKind::InvalidSetting, reason))?;
    if let Some(limit) = limit {
        settings = settings.with_local_memory_limit(limit.bytes, &limit.variable);
    }
    rt::Platform::discover_by(D::discover, &settings)
}

/// The host device cannot run a SYCL compiler's kernels, so no default selector may stumble on it.
fn is_host_device_asked_for() -> bool {
    let setting = |name| std::env::var(name).unwrap_or_default().to_lowercase();
    let selector = setting("ONEAPI_DEVICE_SELECTOR");
    let is_selected = selector.split(';').any(|term| term.trim().starts_with("native_cpu"));
    let is_forced = setting("UR_ADAPTERS_FORCE_LOAD").contains("ur_adapter_native_cpu");
    is_selected || is_forced
}

impl<D: Driver> Api<D> {
    pub fn urPlatformGet(
        _adapter: Borrowed<Adapter<D>>,
        out: ListOut<ur_platform_handle_t>,
    ) -> Result {
        Self::list_platforms(out)
    }

    /// The list of adapters is not read: with several adapters loaded, the loader passes on its own
    /// handles in it.
    pub fn urPlatformGet_2025_2(
        _adapters: Address,
        _adapter_count: u32,
        out: ListOut<ur_platform_handle_t>,
    ) -> Result {
        Self::list_platforms(out)
    }

    fn list_platforms(out: ListOut<ur_platform_handle_t>) -> Result {
        require!(
            out.wants_items() || out.wants_count(),
            UR_RESULT_ERROR_INVALID_VALUE,
            "phPlatforms and pNumPlatforms are both null"
        );
        match Platform::<D>::get() {
            Ok(platform) => out.put([platform.as_raw()].into_iter()),
            // The call still succeeds, so that the loader goes on to ask other adapters.
            // `urAdapterGetLastError` says why there is no platform.
            Err(error) => {
                failure::report("urPlatformGet", error.into());
                out.put(std::iter::empty());
            }
        }
        Ok(())
    }

    pub fn urPlatformGetInfo(platform: Borrowed<Platform<D>>, query: u32, reply: Reply) -> Result {
        match query {
            UR_PLATFORM_INFO_NAME => reply.text(identity::<D>().name),
            UR_PLATFORM_INFO_VENDOR_NAME => reply.text(identity::<D>().vendor),
            UR_PLATFORM_INFO_VERSION => reply.text(&platform.version),
            UR_PLATFORM_INFO_EXTENSIONS => reply.text(""),
            UR_PLATFORM_INFO_PROFILE => reply.text("FULL_PROFILE"),
            UR_PLATFORM_INFO_BACKEND => reply.value(identity::<D>().backend),
            UR_PLATFORM_INFO_ADAPTER => reply.value(Adapter::<D>::get().as_raw()),
            _ => Err(Failure::unknown("platform query", query)),
        }
    }

    pub fn urPlatformGetApiVersion(
        _platform: Borrowed<Platform<D>>,
        out: Out<ur_api_version_t>,
    ) -> Result {
        out.put(UR_API_VERSION_CURRENT);
        Ok(())
    }

    /// Translates a front-end option for the driver's compiler. The known options take effect in
    /// SYCL's compiler, and leave nothing for a driver to do.
    pub fn urPlatformGetBackendOption(
        _platform: Borrowed<Platform<D>>,
        option: &CStr,
        out: Out<*const c_char>,
    ) -> Result {
        const KNOWN: [&CStr; 7] = [
            c"",
            c"-O0",
            c"-O1",
            c"-O2",
            c"-O3",
            c"-foffload-fp32-prec-div",
            c"-foffload-fp32-prec-sqrt",
        ];
        require!(
            KNOWN.contains(&option),
            UR_RESULT_ERROR_INVALID_VALUE,
            "{option:?} is no front-end option"
        );
        out.put(c"".as_ptr());
        Ok(())
    }
}
