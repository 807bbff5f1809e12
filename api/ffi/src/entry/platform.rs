//! The platform: there is one if the back end has a device, and otherwise none.

use std::io::Write;

use rt::{Backend, Error, ErrorKind};

use super::adapter::Adapter;
use super::device::Device;
use super::prelude::*;

pub(crate) struct Platform<D: Driver> {
    pub version: String,
    pub devices: Vec<Shared<Device<D>>>,
}
object!(Platform, ur_platform_handle_t_, UR_RESULT_ERROR_INVALID_PLATFORM);

/// What UR calls a back end. Programs match on the GPU platforms' names, so they are upstream's.
pub(crate) struct Identity {
    pub backend: ur_backend_t,
    pub device_type: ur_device_type_t,
    pub name: &'static str,
    pub vendor: &'static str,
    pub vendor_id: u32,
    pub profile: &'static str,
    /// The target of the images that it loads.
    pub target: &'static CStr,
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
        },
        Backend::Hip => Identity {
            backend: UR_BACKEND_HIP,
            device_type: UR_DEVICE_TYPE_GPU,
            name: "AMD HIP BACKEND",
            vendor: "AMD Corporation",
            vendor_id: 0x1002,
            profile: "HIP",
            target: UR_DEVICE_BINARY_TARGET_AMDGCN,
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
        },
    }
}

impl<D: Driver> Platform<D> {
    pub fn get() -> rt::Result<&'static Shared<Self>> {
        Adapter::<D>::get().platform.get_or_init(Self::discover).as_ref().map_err(Error::clone)
    }

    fn discover() -> rt::Result<Shared<Self>> {
        if D::BACKEND == Backend::Host && !host_is_asked_for() {
            let why = "the host device is offered only if ONEAPI_DEVICE_SELECTOR names native_cpu";
            return Err(Error::new(ErrorKind::Unavailable, why));
        }
        let platform = rt::Platform::<D>::discover().inspect_err(|cause| {
            // Having no GPU of this make is ordinary. Anything else would go unexplained.
            if cause.kind() != ErrorKind::Unavailable {
                let _ = writeln!(std::io::stderr(), "urtick: {cause}");
            }
        })?;
        let devices =
            platform.devices().iter().map(|device| Handle::new(Device(Arc::clone(device))));
        Ok(Handle::new(Self { version: platform.version().into(), devices: devices.collect() }))
    }
}

/// The host device cannot run a SYCL compiler's kernels, so no default selector may stumble on it.
fn host_is_asked_for() -> bool {
    let setting = |name| std::env::var(name).unwrap_or_default().to_lowercase();
    setting("ONEAPI_DEVICE_SELECTOR").split(';').any(|term| term.trim().starts_with("native_cpu"))
        || setting("UR_ADAPTERS_FORCE_LOAD").contains("ur_adapter_native_cpu")
}

impl<D: Driver> Api<D> {
    pub fn urPlatformGet(_: Lent<Adapter<D>>, out: Listing<ur_platform_handle_t>) -> Result {
        require!(
            out.asks() != (false, false),
            UR_RESULT_ERROR_INVALID_VALUE,
            "phPlatforms and pNumPlatforms are both null"
        );
        // The call succeeds, so that other adapters are still asked. The last error says why.
        let platform =
            Platform::<D>::get().map_err(|why| crate::failure::report("urPlatformGet", why.into()));
        out.put(platform.map(Handle::raw).into_iter())
    }

    pub fn urPlatformGetInfo(platform: Lent<Platform<D>>, name: u32, info: Info) -> Result {
        match name {
            UR_PLATFORM_INFO_NAME => info.text(identity::<D>().name),
            UR_PLATFORM_INFO_VENDOR_NAME => info.text(identity::<D>().vendor),
            UR_PLATFORM_INFO_VERSION => info.text(&platform.version),
            UR_PLATFORM_INFO_EXTENSIONS => info.text(""),
            UR_PLATFORM_INFO_PROFILE => info.text("FULL_PROFILE"),
            UR_PLATFORM_INFO_BACKEND => info.value(identity::<D>().backend),
            UR_PLATFORM_INFO_ADAPTER => info.value(Adapter::<D>::get().raw()),
            _ => Err(Failure::unknown("platform query", name)),
        }
    }

    pub fn urPlatformGetApiVersion(_: Lent<Platform<D>>, out: Out<ur_api_version_t>) -> Result {
        out.put(UR_API_VERSION_CURRENT)
    }

    /// These options take effect in SYCL's compiler, and leave nothing for a driver to do.
    pub fn urPlatformGetBackendOption(
        _: Lent<Platform<D>>,
        option: &CStr,
        out: Out<*const c_char>,
    ) -> Result {
        let known = matches!(
            option.to_bytes(),
            b"" | [b'-', b'O', b'0'..=b'3']
                | b"-foffload-fp32-prec-div"
                | b"-foffload-fp32-prec-sqrt"
        );
        require!(known, UR_RESULT_ERROR_INVALID_VALUE, "{option:?} is no front-end option");
        out.put(c"".as_ptr())
    }
}
