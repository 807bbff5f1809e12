//! A GPU's limits for images. None of these queries needs a context.

use urtick_driver::Result;
use urtick_driver::bindless::{ImageShape, ImageSupport, ShapeLimits};

use crate::CudaDriver;
use crate::device::read_attribute;
use crate::sys::*;

/// The driver has no attribute for this, and documents that it clamps to it.
const MAX_ANISOTROPY: u32 = 16;

/// Where the limit of one side of an image comes from.
#[derive(Clone, Copy)]
enum Side {
    Attribute(CUdevice_attribute),
    Fixed(usize),
}
use Side::{Attribute, Fixed};

type Table = [(ImageShape, [Side; 3])];

const TEXTURE_3D: [Side; 3] = [
    Attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_WIDTH),
    Attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_HEIGHT),
    Attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_DEPTH),
];
const DEEP_TEXTURE_3D: [Side; 3] = [
    Attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_WIDTH_ALTERNATE),
    Attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_HEIGHT_ALTERNATE),
    Attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_DEPTH_ALTERNATE),
];
const GATHER: [Side; 3] = rows(
    CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_GATHER_WIDTH,
    CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_GATHER_HEIGHT,
);

const ARRAYS: &Table = &[
    (ImageShape::D1, row(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_WIDTH)),
    (
        ImageShape::D2,
        rows(
            CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_WIDTH,
            CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_HEIGHT,
        ),
    ),
    (ImageShape::D3, TEXTURE_3D),
    (
        ImageShape::Layered1D,
        [
            Attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LAYERED_WIDTH),
            Fixed(1),
            Attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LAYERED_LAYERS),
        ],
    ),
    (
        ImageShape::Layered2D,
        [
            Attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LAYERED_WIDTH),
            Attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LAYERED_HEIGHT),
            Attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LAYERED_LAYERS),
        ],
    ),
    (ImageShape::Cubemap, faces(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURECUBEMAP_WIDTH)),
    (ImageShape::Gather, GATHER),
];

const SURFACES: &Table = &[
    (ImageShape::D1, row(CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE1D_WIDTH)),
    (
        ImageShape::D2,
        rows(
            CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_WIDTH,
            CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_HEIGHT,
        ),
    ),
    (
        ImageShape::D3,
        [
            Attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE3D_WIDTH),
            Attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE3D_HEIGHT),
            Attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE3D_DEPTH),
        ],
    ),
    (
        ImageShape::Layered1D,
        [
            Attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE1D_LAYERED_WIDTH),
            Fixed(1),
            Attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE1D_LAYERED_LAYERS),
        ],
    ),
    (
        ImageShape::Layered2D,
        [
            Attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_LAYERED_WIDTH),
            Attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_LAYERED_HEIGHT),
            Attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_LAYERED_LAYERS),
        ],
    ),
    (ImageShape::Cubemap, faces(CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACECUBEMAP_WIDTH)),
    (ImageShape::Gather, GATHER),
];

const MIPMAPS: &Table = &[
    (ImageShape::D1, row(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_MIPMAPPED_WIDTH)),
    (
        ImageShape::D2,
        rows(
            CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_MIPMAPPED_WIDTH,
            CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_MIPMAPPED_HEIGHT,
        ),
    ),
    (ImageShape::D3, TEXTURE_3D),
];

const LINEAR: &Table = &[
    (ImageShape::D1, row(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LINEAR_WIDTH)),
    (
        ImageShape::D2,
        rows(
            CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_WIDTH,
            CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_HEIGHT,
        ),
    ),
];

const fn row(width: CUdevice_attribute) -> [Side; 3] {
    [Attribute(width), Fixed(1), Fixed(1)]
}

const fn rows(width: CUdevice_attribute, height: CUdevice_attribute) -> [Side; 3] {
    [Attribute(width), Attribute(height), Fixed(1)]
}

const fn faces(width: CUdevice_attribute) -> [Side; 3] {
    [Attribute(width), Attribute(width), Fixed(6)]
}

pub(super) fn read(driver: &CudaDriver) -> Result<ImageSupport> {
    let size = |side| -> Result<usize> {
        match side {
            Fixed(size) => Ok(size),
            Attribute(name) => Ok(read_attribute(driver.api, driver.device, name)? as usize),
        }
    };
    let extent = |[x, y, z]: [Side; 3]| -> Result<_> { Ok([size(x)?, size(y)?, size(z)?]) };
    let limits = |table: &Table| -> Result<_> {
        let mut limits = ShapeLimits::default();
        for &(shape, sides) in table {
            limits.set(shape, extent(sides)?);
        }
        Ok(limits)
    };

    let mut support = ImageSupport::default();
    support.arrays = limits(ARRAYS)?;
    support.deep_3d = extent(DEEP_TEXTURE_3D)?;
    support.surfaces = limits(SURFACES)?;
    support.mipmaps = limits(MIPMAPS)?;
    support.linear = limits(LINEAR)?;
    support.max_pitch = size(Attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_PITCH))?;
    support.pitch_alignment = size(Attribute(CU_DEVICE_ATTRIBUTE_TEXTURE_PITCH_ALIGNMENT))?;
    support.address_alignment = size(Attribute(CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT))?;
    support.max_anisotropy = MAX_ANISOTROPY;
    support.fetches_from_textures = true;
    support.addresses_each_dimension = true;
    support.maps_external_images = true;
    Ok(support)
}
