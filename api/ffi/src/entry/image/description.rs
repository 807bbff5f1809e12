//! UR's descriptions of images and of their formats.

use rt::bindless::{ChannelType, Channels, ImageDesc, ImageShape, PixelFormat};

use crate::entry::prelude::*;

const UNSUPPORTED: ur_result_t = UR_RESULT_ERROR_UNSUPPORTED_IMAGE_FORMAT;

/// Channels are stored and read in the order in which they come, whatever their names.
fn channels_of(order: ur_image_channel_order_t) -> Option<Channels> {
    match order {
        UR_IMAGE_CHANNEL_ORDER_R | UR_IMAGE_CHANNEL_ORDER_A => Some(Channels::R),
        UR_IMAGE_CHANNEL_ORDER_RG | UR_IMAGE_CHANNEL_ORDER_RA => Some(Channels::Rg),
        UR_IMAGE_CHANNEL_ORDER_RGBA..=UR_IMAGE_CHANNEL_ORDER_ABGR => Some(Channels::Rgba),
        _ => None,
    }
}

/// The type of a channel, by UR's number for it. The packed types, such as 5-6-5, have none.
fn channel_type_of(raw: ur_image_channel_type_t) -> Option<ChannelType> {
    Some(match raw {
        UR_IMAGE_CHANNEL_TYPE_FLOAT => ChannelType::F32,
        UR_IMAGE_CHANNEL_TYPE_HALF_FLOAT => ChannelType::F16,
        UR_IMAGE_CHANNEL_TYPE_UNORM_INT8 => ChannelType::Unorm8,
        UR_IMAGE_CHANNEL_TYPE_UNORM_INT16 => ChannelType::Unorm16,
        UR_IMAGE_CHANNEL_TYPE_SNORM_INT8 => ChannelType::Snorm8,
        UR_IMAGE_CHANNEL_TYPE_SNORM_INT16 => ChannelType::Snorm16,
        UR_IMAGE_CHANNEL_TYPE_UNSIGNED_INT8 => ChannelType::U8,
        UR_IMAGE_CHANNEL_TYPE_UNSIGNED_INT16 => ChannelType::U16,
        UR_IMAGE_CHANNEL_TYPE_UNSIGNED_INT32 => ChannelType::U32,
        UR_IMAGE_CHANNEL_TYPE_SIGNED_INT8 => ChannelType::I8,
        UR_IMAGE_CHANNEL_TYPE_SIGNED_INT16 => ChannelType::I16,
        UR_IMAGE_CHANNEL_TYPE_SIGNED_INT32 => ChannelType::I32,
        _ => return None,
    })
}

/// An image's format and description, as the application gave them. Neither has been checked,
/// because a query for support answers "no" where other calls fail.
#[derive(Clone, Copy)]
pub(crate) struct Description<'a> {
    pub raw_format: &'a ur_image_format_t,
    pub raw: &'a ur_image_desc_t,
}

take!(['a] Description<'a> = |format: *const ur_image_format_t, desc: *const ur_image_desc_t| {
    // SAFETY: under UR's contract each pointer is null, or valid during the call.
    unsafe { Description { raw_format: format.reference()?, raw: desc.reference()? } }
});
take!(['a] Description<'a> = |desc: *const ur_image_desc_t, format: *const ur_image_format_t| {
    // SAFETY: under UR's contract each pointer is null, or valid during the call.
    unsafe { Description { raw: desc.reference()?, raw_format: format.reference()? } }
});

impl Description<'_> {
    #[inline(always)]
    pub fn format(self) -> Result<PixelFormat> {
        let raw = *self.raw_format;
        match (channels_of(raw.channelOrder), channel_type_of(raw.channelType)) {
            (Some(channels), Some(channel_type)) => Ok(PixelFormat { channels, channel_type }),
            _ => Err(unsupported_format(raw)),
        }
    }

    pub fn shape(self) -> Result<ImageShape> {
        match self.raw.type_ {
            UR_MEM_TYPE_IMAGE1D => Ok(ImageShape::D1),
            UR_MEM_TYPE_IMAGE2D => Ok(ImageShape::D2),
            UR_MEM_TYPE_IMAGE3D => Ok(ImageShape::D3),
            UR_MEM_TYPE_IMAGE1D_ARRAY => Ok(ImageShape::Layered1D),
            UR_MEM_TYPE_IMAGE2D_ARRAY => Ok(ImageShape::Layered2D),
            UR_MEM_TYPE_IMAGE_CUBEMAP_EXP => Ok(ImageShape::Cubemap),
            UR_MEM_TYPE_IMAGE_GATHER_EXP => Ok(ImageShape::Gather),
            other => Err(failure!(
                UR_RESULT_ERROR_INVALID_IMAGE_FORMAT_DESCRIPTOR,
                "{other} is no type of image"
            )),
        }
    }

    /// The image that is described. The sides that its shape lacks are ignored.
    pub fn image(self) -> Result<ImageDesc> {
        let shape = self.shape()?;
        let height = if shape.dimensions() >= 2 { self.raw.height } else { 1 };
        let depth = match shape {
            ImageShape::D3 => self.raw.depth,
            _ if shape.has_layers() => self.raw.arraySize,
            _ => 1,
        };
        let extent = [self.raw.width, height, depth];
        Ok(ImageDesc { shape, format: self.format()?, extent, levels: self.raw.numMipLevel.max(1) })
    }

    /// Bytes from one row of linear memory to the next. A pitch of 0 means rows without gaps.
    #[inline(always)]
    pub fn row_pitch(self) -> Result<usize> {
        match self.raw.rowPitch {
            0 => Ok(self.raw.width.saturating_mul(self.format()?.size())),
            pitch => Ok(pitch),
        }
    }
}

#[cold]
fn unsupported_format(raw: ur_image_format_t) -> Failure {
    let ur_image_format_t { channelOrder: order, channelType: raw_type } = raw;
    if order == UR_IMAGE_CHANNEL_ORDER_RGB {
        failure!(UNSUPPORTED, "a pixel has 1, 2 or 4 channels, not 3")
    } else if channels_of(order).is_none() {
        failure!(UNSUPPORTED, "channel order {order} is not supported: use R, RG or RGBA")
    } else {
        failure!(
            UNSUPPORTED,
            "channel type {raw_type} is not supported: use one of 8, 16 or 32 bits"
        )
    }
}

/// UR's name for a format.
pub(super) fn raw_format(format: PixelFormat) -> ur_image_format_t {
    let order = match format.channels {
        Channels::R => UR_IMAGE_CHANNEL_ORDER_R,
        Channels::Rg => UR_IMAGE_CHANNEL_ORDER_RG,
        Channels::Rgba => UR_IMAGE_CHANNEL_ORDER_RGBA,
    };
    let mut raw_types = UR_IMAGE_CHANNEL_TYPE_SNORM_INT8..=UR_IMAGE_CHANNEL_TYPE_FLOAT;
    let raw_type = raw_types.find(|&raw| channel_type_of(raw) == Some(format.channel_type));
    ur_image_format_t { channelOrder: order, channelType: raw_type.expect("UR has every type") }
}
