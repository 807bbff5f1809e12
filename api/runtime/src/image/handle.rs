//! The handles through which kernels use images.

use std::fmt;

use urtick_driver::bindless::{
    Addressing, HandleKind, ImageDesc, ImageShape, PixelFormat, Sampler, TextureMemory,
};
use urtick_driver::{Driver, Result, ensure};

use super::{Image, ImageUse};
use crate::{Device, Span};

/// A handle that a kernel takes as a 64-bit argument: a surface or a texture, to the vendors.
///
/// The runtime cannot see which kernels use a handle. Whoever launches one keeps the handle and its
/// memory until the kernel is done. Dropping a handle waits for nothing.
///
/// A handle may outlive its image, so it borrows the device separately. Counting a reference to the device
/// would add 1% to the cost of making and destroying a handle.
pub struct ImageHandle<'a, D: Driver> {
    device: &'a Device<D>,
    kind: HandleKind,
    raw: u64,
    /// Set only where the driver needs the image to destroy the handle. Elsewhere a handle that is
    /// never dropped does not keep the image's memory.
    _image: Option<Image<D>>,
}

impl<'a, D: Driver> ImageHandle<'a, D> {
    /// A handle through which kernels read and write the pixels of one of the device's images.
    #[inline]
    pub fn unsampled(device: &'a Device<D>, image: &Image<D>) -> Result<Self> {
        device.check_same(image.device(), "the image")?;
        if !image.0.can_be_unsampled {
            // This fails again, and says why.
            device.check_image(image.desc(), ImageUse::Unsampled)?;
        }
        let kept = image_to_keep(image)?;
        // SAFETY: the image's array is live and the device's, and the check refuses a mipmap.
        let raw = unsafe { device.images()?.create_surface(image.0.array) }?;
        Ok(Self { device, kind: HandleKind::Unsampled, raw, _image: kept })
    }

    /// A handle through which kernels sample one of the device's images.
    pub fn sampled(device: &'a Device<D>, image: &Image<D>, sampler: &Sampler) -> Result<Self> {
        Self::sampled_as(device, image, image.desc().format, sampler)
    }

    /// Like [`sampled`](Self::sampled), but `format` decides whether the image's integers are read
    /// as normalized.
    pub fn sampled_as(
        device: &'a Device<D>,
        image: &Image<D>,
        format: PixelFormat,
        sampler: &Sampler,
    ) -> Result<Self> {
        device.check_same(image.device(), "the image")?;
        let sampler = fit_sampler(sampler, image.desc().shape);
        let kept = image_to_keep(image)?;
        let memory = TextureMemory::Array(image.0.array);
        // SAFETY: the image's array is live and the device's.
        let raw = unsafe { device.images()?.create_texture(memory, format, &sampler) }?;
        Ok(Self { device, kind: HandleKind::Sampled, raw, _image: kept })
    }

    /// A handle through which kernels sample a 1D or 2D image that begins a span of USM. Its rows are
    /// `pitch` bytes apart. The address is a multiple of the device's
    /// [alignment](Device::image_alignment).
    pub fn sampled_over(
        device: &'a Device<D>,
        span: Span<'_, D>,
        desc: &ImageDesc,
        pitch: usize,
        sampler: &Sampler,
    ) -> Result<Self> {
        device.check_image(desc, ImageUse::Linear { pitch })?;
        let [width, height, _] = desc.extent;
        let size = (height - 1) * pitch + width * desc.format.size();
        let first = span.slice(0, size)?.fixed_address()?;
        let alignment = device.image_support()?.address_alignment;
        ensure!(
            first.0.is_multiple_of(alignment),
            InvalidValue,
            "an image in USM begins at a multiple of {alignment} bytes, and {:#x} is none: \
             allocate it with that alignment, or as pitched memory",
            first.0
        );
        let memory = match desc.shape {
            ImageShape::D1 => TextureMemory::Row { first, width },
            _ => TextureMemory::Pitched { first, width, height, pitch },
        };
        let sampler = fit_sampler(sampler, desc.shape);
        // SAFETY: the memory is no array.
        let raw = unsafe { device.open_images()?.create_texture(memory, desc.format, &sampler) }?;
        Ok(Self { device, kind: HandleKind::Sampled, raw, _image: None })
    }

    /// The value to pass to a kernel.
    pub fn raw(&self) -> u64 {
        self.raw
    }

    /// Whether the handle is sampled.
    pub fn kind(&self) -> HandleKind {
        self.kind
    }

    /// The device whose kernels can use the handle.
    pub fn device(&self) -> &'a Device<D> {
        self.device
    }
}

fn image_to_keep<D: Driver>(image: &Image<D>) -> Result<Option<Image<D>>> {
    let is_needed = image.device().image_support()?.handles_need_their_array;
    Ok(is_needed.then(|| image.clone()))
}

/// Takes out of a sampler what does not apply to a shape.
fn fit_sampler(sampler: &Sampler, shape: ImageShape) -> Sampler {
    let mut fitted = *sampler;
    // The hardware filters in the dimensions that an image lacks too, and would blend in a border.
    fitted.addressing[shape.dimensions()..].fill(Addressing::Repeat);
    fitted.is_seamless &= shape == ImageShape::Cubemap;
    fitted
}

impl<D: Driver> Drop for ImageHandle<'_, D> {
    fn drop(&mut self) {
        if let Ok(images) = self.device.images() {
            // SAFETY: the device's driver made the handle as this kind, and nothing else destroys it.
            // That fails only if the device is lost, or its driver has shut down.
            let _ = unsafe { images.destroy_handle(self.kind, self.raw) };
        }
    }
}

impl<D: Driver> fmt::Debug for ImageHandle<'_, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ImageHandle")
            .field("kind", &self.kind)
            .field("raw", &self.raw)
            .finish_non_exhaustive()
    }
}
