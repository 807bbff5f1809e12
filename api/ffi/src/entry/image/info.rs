//! What a device says of its images, and what an image says of itself.

use rt::bindless::{ImageShape, ImageSupport};
use rt::{ErrorKind, ImageUse};

use super::description::{Description, raw_format};
use super::{Bindless, Target};
use crate::entry::context::Context;
use crate::entry::prelude::*;

/// Answers a device query that is about images. Any other query is given to `otherwise`.
pub(crate) fn answer_images<D: Driver>(
    device: &rt::Device<D>,
    query: u32,
    reply: Reply,
    otherwise: impl FnOnce(Reply) -> Result,
) -> Result {
    let is_about_images = matches!(
        query,
        UR_DEVICE_INFO_IMAGE2D_MAX_WIDTH..=UR_DEVICE_INFO_IMAGE_MAX_ARRAY_SIZE
            | UR_DEVICE_INFO_BINDLESS_IMAGES_SUPPORT_EXP
                ..=UR_DEVICE_INFO_BINDLESS_IMAGES_GATHER_SUPPORT_EXP
    );
    if !is_about_images {
        return otherwise(reply);
    }
    let support = device.image_support()?;
    if let Some(has_feature) = feature(support, query) {
        return reply.flag(has_feature);
    }
    // As upstream, give the limit that holds for sampled and unsampled handles alike.
    let limit =
        |shape, axis: usize| support.arrays.of(shape)[axis].min(support.surfaces.of(shape)[axis]);
    match query {
        UR_DEVICE_INFO_IMAGE_MAX_BUFFER_SIZE => reply.value(limit(ImageShape::D1, 0)),
        UR_DEVICE_INFO_IMAGE2D_MAX_WIDTH => reply.value(limit(ImageShape::D2, 0)),
        UR_DEVICE_INFO_IMAGE2D_MAX_HEIGHT => reply.value(limit(ImageShape::D2, 1)),
        UR_DEVICE_INFO_IMAGE3D_MAX_WIDTH => reply.value(limit(ImageShape::D3, 0)),
        UR_DEVICE_INFO_IMAGE3D_MAX_HEIGHT => reply.value(limit(ImageShape::D3, 1)),
        UR_DEVICE_INFO_IMAGE3D_MAX_DEPTH => reply.value(limit(ImageShape::D3, 2)),
        UR_DEVICE_INFO_IMAGE_MAX_ARRAY_SIZE => reply.value(limit(ImageShape::Layered2D, 2)),
        UR_DEVICE_INFO_MAX_IMAGE_LINEAR_WIDTH_EXP => {
            reply.value(support.linear.of(ImageShape::D2)[0])
        }
        UR_DEVICE_INFO_MAX_IMAGE_LINEAR_HEIGHT_EXP => {
            reply.value(support.linear.of(ImageShape::D2)[1])
        }
        UR_DEVICE_INFO_MAX_IMAGE_LINEAR_PITCH_EXP => reply.value(support.max_pitch),
        UR_DEVICE_INFO_IMAGE_PITCH_ALIGN_EXP => reply.value(support.pitch_alignment as u32),
        UR_DEVICE_INFO_MIPMAP_MAX_ANISOTROPY_EXP => reply.value(support.max_anisotropy),
        _ => otherwise(reply),
    }
}

/// Whether a device has a feature, if the query asks for one.
fn feature(support: &ImageSupport, query: u32) -> Option<bool> {
    Some(match query {
        UR_DEVICE_INFO_BINDLESS_IMAGES_SUPPORT_EXP => support.has_images(),
        UR_DEVICE_INFO_BINDLESS_IMAGES_1D_USM_SUPPORT_EXP => support.linear.has(ImageShape::D1),
        UR_DEVICE_INFO_BINDLESS_IMAGES_SHARED_USM_SUPPORT_EXP
        | UR_DEVICE_INFO_BINDLESS_IMAGES_2D_USM_SUPPORT_EXP
        | UR_DEVICE_INFO_BINDLESS_SAMPLE_2D_USM_SUPPORT_EXP => support.linear.has(ImageShape::D2),
        UR_DEVICE_INFO_BINDLESS_SAMPLE_1D_USM_SUPPORT_EXP => support.samples_rows,
        UR_DEVICE_INFO_MIPMAP_SUPPORT_EXP | UR_DEVICE_INFO_MIPMAP_LEVEL_REFERENCE_SUPPORT_EXP => {
            support.mipmaps.has(ImageShape::D2)
        }
        UR_DEVICE_INFO_MIPMAP_ANISOTROPY_SUPPORT_EXP => support.max_anisotropy > 0,
        UR_DEVICE_INFO_CUBEMAP_SUPPORT_EXP
        | UR_DEVICE_INFO_CUBEMAP_SEAMLESS_FILTERING_SUPPORT_EXP => {
            support.arrays.has(ImageShape::Cubemap)
        }
        UR_DEVICE_INFO_IMAGE_ARRAY_SUPPORT_EXP => support.arrays.has(ImageShape::Layered2D),
        UR_DEVICE_INFO_BINDLESS_IMAGES_GATHER_SUPPORT_EXP => support.arrays.has(ImageShape::Gather),
        UR_DEVICE_INFO_BINDLESS_SAMPLED_IMAGE_FETCH_1D_SUPPORT_EXP => false,
        UR_DEVICE_INFO_BINDLESS_SAMPLED_IMAGE_FETCH_1D_USM_SUPPORT_EXP
        | UR_DEVICE_INFO_BINDLESS_SAMPLED_IMAGE_FETCH_2D_USM_SUPPORT_EXP
        | UR_DEVICE_INFO_BINDLESS_SAMPLED_IMAGE_FETCH_2D_SUPPORT_EXP
        | UR_DEVICE_INFO_BINDLESS_SAMPLED_IMAGE_FETCH_3D_SUPPORT_EXP => {
            support.fetches_from_textures
        }
        UR_DEVICE_INFO_BINDLESS_UNIQUE_ADDRESSING_PER_DIM_SUPPORT_EXP => {
            support.addresses_each_dimension
        }
        // Programs take these two aspects to mean that they can share an image with another API.
        UR_DEVICE_INFO_EXTERNAL_MEMORY_IMPORT_SUPPORT_EXP
        | UR_DEVICE_INFO_EXTERNAL_SEMAPHORE_IMPORT_SUPPORT_EXP => support.maps_external_images,
        _ => return None,
    })
}

/// Whether a device can have an image in a kind of memory, with an unsampled handle if `is_unsampled`.
fn is_supported<D: Driver>(
    device: &rt::Device<D>,
    description: Description,
    memory: ur_exp_image_mem_type_t,
    is_unsampled: bool,
) -> Result<bool> {
    let is_in_usm = match memory {
        UR_EXP_IMAGE_MEM_TYPE_USM_POINTER => true,
        UR_EXP_IMAGE_MEM_TYPE_OPAQUE_HANDLE => false,
        _ => return Err(Failure::unknown("type of image memory", memory)),
    };
    description.shape()?;
    let Ok(desc) = description.image() else { return Ok(false) };
    let allows = |usage| match device.check_image(&desc, usage) {
        Ok(()) => Ok(true),
        Err(cause) if matches!(cause.kind(), ErrorKind::Unsupported | ErrorKind::InvalidSize) => {
            Ok(false)
        }
        Err(cause) => Err(Failure::from(cause)),
    };
    if !is_in_usm {
        return Ok(allows(ImageUse::Memory)? && (!is_unsampled || allows(ImageUse::Unsampled)?));
    }
    // Without a pitch, the question is whether any would do.
    let alignment = device.image_support()?.pitch_alignment;
    let least_pitch = description.row_pitch()?.checked_next_multiple_of(alignment).unwrap_or(0);
    let pitch = if description.raw.rowPitch == 0 { least_pitch } else { description.raw.rowPitch };
    Ok(!is_unsampled && allows(ImageUse::Linear { pitch })?)
}

impl<D: Driver> Api<D> {
    pub fn urBindlessImagesImageGetInfoExp(
        _context: Borrowed<Context<D>>,
        memory: usize,
        query: u32,
        UnsizedReply(reply): UnsizedReply,
    ) -> Result {
        if reply.is_unwanted() {
            return Err(Failure::null_pointer("pPropValue"));
        }
        let desc = *Bindless::<D>::get().image(memory)?.desc();
        // As upstream, give 0 for a side that the image lacks, and its layers as its depth.
        let [width, height, depth] = desc.vendor_extent();
        match query {
            UR_IMAGE_INFO_FORMAT => reply.value(raw_format(desc.format)),
            UR_IMAGE_INFO_ELEMENT_SIZE => reply.value(desc.format.size()),
            UR_IMAGE_INFO_WIDTH => reply.value(width),
            UR_IMAGE_INFO_HEIGHT => reply.value(height),
            UR_IMAGE_INFO_DEPTH => reply.value(depth),
            UR_IMAGE_INFO_ARRAY_SIZE => {
                reply.value(if desc.shape.has_layers() { depth } else { 0 })
            }
            UR_IMAGE_INFO_NUM_MIP_LEVELS => reply.value(desc.levels),
            UR_IMAGE_INFO_NUM_SAMPLES => reply.value(0_u32),
            UR_IMAGE_INFO_ROW_PITCH | UR_IMAGE_INFO_SLICE_PITCH => {
                Err(Failure::unanswered("image query", query))
            }
            _ => Err(Failure::unknown("image query", query)),
        }
    }

    pub fn urBindlessImagesGetImageMemoryHandleTypeSupportExp(
        target: Target<D>,
        description: Description,
        memory: ur_exp_image_mem_type_t,
        out: Out<ur_bool_t>,
    ) -> Result {
        out.put(is_supported(target.device, description, memory, false)?.into());
        Ok(())
    }

    /// Any image that can be had can be sampled.
    pub fn urBindlessImagesGetImageSampledHandleSupportExp(
        target: Target<D>,
        description: Description,
        memory: ur_exp_image_mem_type_t,
        out: Out<ur_bool_t>,
    ) -> Result {
        Self::urBindlessImagesGetImageMemoryHandleTypeSupportExp(target, description, memory, out)
    }

    pub fn urBindlessImagesGetImageUnsampledHandleSupportExp(
        target: Target<D>,
        description: Description,
        memory: ur_exp_image_mem_type_t,
        out: Out<ur_bool_t>,
    ) -> Result {
        out.put(is_supported(target.device, description, memory, true)?.into());
        Ok(())
    }
}
