//! Programs, and the metadata that SYCL's compiler attaches to them.

use std::ffi::CString;

use super::context::Context;
use super::device::Device;
use super::prelude::*;

pub(crate) struct Program<D: Driver> {
    pub inner: Arc<rt::Program<D>>,
    pub context: Shared<Context<D>>,
}
object!(Program, ur_program_handle_t_, UR_RESULT_ERROR_INVALID_PROGRAM);

/// An image for each of some devices.
pub(crate) struct Images<'a, D: Driver>(Vec<(Lent<'a, Device<D>>, &'a [u8])>);

take!(['a, D: Driver,] Images<'a, D> = |
    count: u32, devices: *mut ur_device_handle_t, lengths: *mut usize, images: *mut *const u8
| {
    let count = count.0 as usize;
    // SAFETY: each array is null or has `count` elements, and each image is null or has its length.
    unsafe {
        let devices = slice(count, devices.constant())?;
        let images = slice(count, lengths.constant())?.iter().zip(slice(count, images.constant())?);
        let pair = |(&device, (&length, &image))| {
            Ok((Lent::new(Named(device, "a device"))?, slice(length, Named(image, "an image"))?))
        };
        Images(devices.iter().zip(images).map(pair).collect::<Result<_>>()?)
    }
});

/// The entries of a program's metadata, each named `kernel@property`.
pub(crate) struct Metadata<'a>(Vec<(&'a [u8], Value<'a>)>);

enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

take!(['a,] Metadata<'a> = |properties: *const ur_program_properties_t| {
    // SAFETY: the properties are null or valid, as are the entries that they count. The type of an
    // entry says which field of its value is set.
    unsafe {
        let (count, first) = properties.0.as_ref().map_or((0, std::ptr::null()), |it| (it.count, it.pMetadatas));
        require!(count > 0 || first.is_null(), UR_RESULT_ERROR_INVALID_SIZE, "pMetadatas is given with a count of 0");
        let mut entries = Vec::new();
        for entry in slice(count as usize, Named(first, "pMetadatas"))? {
            let name = crate::take::address(Named(entry.pName, "the name of a metadata entry"))?;
            let value = match entry.type_ {
                UR_PROGRAM_METADATA_TYPE_UINT32 => Value::Number(entry.value.data32.into()),
                UR_PROGRAM_METADATA_TYPE_UINT64 => Value::Number(entry.value.data64),
                UR_PROGRAM_METADATA_TYPE_BYTE_ARRAY => {
                    Value::Bytes(slice(entry.size, Named(entry.value.pData.cast_const().cast(), "pData"))?)
                }
                _ => continue,
            };
            entries.push((CStr::from_ptr(name.as_ptr()).to_bytes(), value));
        }
        Metadata(entries)
    }
});

impl Value<'_> {
    /// A byte array begins with its size in bits, in 8 bytes.
    fn payload(&self) -> Option<&[u8]> {
        match self {
            Self::Bytes(bytes) => bytes.get(8..),
            Self::Number(_) => None,
        }
    }

    fn number(&self) -> Option<u64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Bytes(_) => Some(u64::from_le_bytes(self.payload()?.try_into().ok()?)),
        }
    }

    /// One to three `u32`, the fastest dimension first.
    fn shape(&self) -> Option<[usize; 3]> {
        let (sizes @ ([_] | [_, _] | [_, _, _]), []) = self.payload()?.as_chunks() else {
            return None;
        };
        Some(
            [0, 1, 2]
                .map(|axis| sizes.get(axis).map_or(1, |&size| u32::from_le_bytes(size) as usize)),
        )
    }
}

impl Metadata<'_> {
    fn apply<D: Driver>(&self, program: &mut rt::Program<D>) -> Result {
        for (name, value) in &self.0 {
            let Some(at) = name.iter().rposition(|&byte| byte == b'@') else { continue };
            let limits = program.limits_mut(&CString::new(&name[..at]).unwrap_or_default());
            let understood = match &name[at + 1..] {
                b"reqd_work_group_size" => value.shape().map(|it| limits.required = Some(it)),
                b"max_work_group_size" => value.shape().map(|it| limits.max_shape = Some(it)),
                b"max_linear_work_group_size" => {
                    value.number().map(|it| limits.max_size = Some(it as usize))
                }
                b"reqd_sub_group_size" => {
                    value.number().map(|it| limits.sub_group_size = Some(it as u32))
                }
                _ => Some(()),
            };
            require!(
                understood.is_some(),
                UR_RESULT_ERROR_INVALID_VALUE,
                "the metadata \"{}\" has a malformed value",
                name.escape_ascii()
            );
        }
        Ok(())
    }
}

impl<D: Driver> Program<D> {
    fn build<'a>(
        &self,
        mut devices: impl Iterator<Item = &'a Arc<rt::Device<D>>>,
        options: Option<&CStr>,
    ) -> Result {
        let options = options.unwrap_or_default().to_string_lossy();
        Ok(devices.try_for_each(|device| self.inner.build(device, &options))?)
    }
}

impl<D: Driver> Api<D> {
    pub fn urProgramCreateWithBinary(
        context: Lent<Context<D>>,
        images: Images<D>,
        metadata: Metadata,
        out: Out<ur_program_handle_t>,
    ) -> Result {
        let images: Vec<_> =
            images.0.iter().map(|(device, image)| (device.inner(), *image)).collect();
        let mut inner = rt::Program::new(&context.inner, &images)?;
        metadata.apply(&mut inner)?;
        out.put(Handle::create(Program { inner: Arc::new(inner), context: context.share() }))
    }

    pub fn urProgramBuild(
        _: Lent<Context<D>>,
        program: Lent<Program<D>>,
        options: Option<&CStr>,
    ) -> Result {
        program.build(program.inner.images().map(|(device, _)| device), options)
    }

    pub fn urProgramBuildExp(
        program: Lent<Program<D>>,
        devices: Handles<Device<D>>,
        options: Option<&CStr>,
    ) -> Result {
        program.build(devices.0.iter().map(|device| device.inner()), options)
    }

    pub fn urProgramRetain(program: Lent<Program<D>>) -> Result {
        program.retain()
    }

    pub fn urProgramRelease(program: Released<Program<D>>) -> Result {
        program.release()
    }

    pub fn urProgramGetInfo(program: Lent<Program<D>>, name: u32, info: Info) -> Result {
        let (devices, images): (Vec<_>, Vec<_>) = program
            .inner
            .images()
            .map(|(device, image)| (Device::handle_of(device), image))
            .unzip();
        match name {
            UR_PROGRAM_INFO_REFERENCE_COUNT => info.value(program.count()),
            UR_PROGRAM_INFO_CONTEXT => info.value(program.context.raw()),
            UR_PROGRAM_INFO_NUM_DEVICES => info.value(devices.len() as u32),
            UR_PROGRAM_INFO_DEVICES => info.list(&devices),
            UR_PROGRAM_INFO_IL => info.list::<u8>(&[]),
            UR_PROGRAM_INFO_BINARY_SIZES => {
                info.list(&images.iter().map(|image| image.len()).collect::<Vec<_>>())
            }
            // SAFETY: for this query the application gives pointers to that many bytes.
            UR_PROGRAM_INFO_BINARIES => unsafe { info.scatter(&images) },
            UR_PROGRAM_INFO_NUM_KERNELS | UR_PROGRAM_INFO_KERNEL_NAMES => {
                Err(Failure::unanswered("program query", name))
            }
            _ => Err(Failure::unknown("program query", name)),
        }
    }

    pub fn urProgramGetBuildInfo(
        program: Lent<Program<D>>,
        device: Lent<Device<D>>,
        name: u32,
        info: Info,
    ) -> Result {
        let build = program.inner.last_build(device.inner())?;
        let (status, kind) = match build.as_ref().map(|build| &build.failure) {
            None => (UR_PROGRAM_BUILD_STATUS_NONE, UR_PROGRAM_BINARY_TYPE_NONE),
            Some(Some(_)) => (UR_PROGRAM_BUILD_STATUS_ERROR, UR_PROGRAM_BINARY_TYPE_NONE),
            Some(None) => (UR_PROGRAM_BUILD_STATUS_SUCCESS, UR_PROGRAM_BINARY_TYPE_EXECUTABLE),
        };
        match name {
            UR_PROGRAM_BUILD_INFO_STATUS => info.value(status),
            UR_PROGRAM_BUILD_INFO_BINARY_TYPE => info.value(kind),
            UR_PROGRAM_BUILD_INFO_OPTIONS => {
                info.text(build.map(|build| build.options).unwrap_or_default())
            }
            UR_PROGRAM_BUILD_INFO_LOG => {
                info.text(build.and_then(|build| build.failure).unwrap_or_default())
            }
            _ => Err(Failure::unknown("build query", name)),
        }
    }
}
