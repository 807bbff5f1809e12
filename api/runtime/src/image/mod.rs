//! Bindless images: their memory, the handles by which kernels use them, and their copies. Memory
//! and semaphores that another API has exported are here too.

mod copy;
mod external;
mod handle;
mod limits;

use std::sync::Arc;
use std::{fmt, slice};

use urtick_driver::bindless::{Array, ImageDesc, Images};
use urtick_driver::{Driver, MemoryKind, Result, ensure, error};

use crate::device::drop_when_idle;
use crate::queue::observe::facts::{AllocationId, Purpose};
use crate::queue::observe::{CallKind, MemoryCall, SlowCall};
use crate::{Context, Device};
pub use copy::{ImageCopy, Pixels};
pub use external::{ExternalMemory, ExternalSemaphore};
pub use handle::ImageHandle;
pub use limits::ImageUse;

/// An image's memory on one device, in a layout of the device's own. It is only a counted pointer, so a
/// clone is the same memory.
///
/// An [`ImageCopy`] fills or reads it, and a kernel uses it through an [`ImageHandle`]. When the last
/// clone is dropped the memory is freed, and the drop waits for the work that may use it.
pub struct Image<D: Driver>(Arc<Inner<D>>);

struct Inner<D: Driver> {
    device: Arc<Device<D>>,
    desc: ImageDesc,
    array: Array,
    /// Whether the device can have an unsampled handle for the image. Checking that for each handle
    /// would be slow.
    can_be_unsampled: bool,
    /// The memory that `array` is, or is a level of. Only the drop takes it out.
    storage: Option<Storage<D>>,
    /// The mipmap that keeps the memory instead, if the image is one of its levels.
    mipmap: Option<Image<D>>,
    /// The observer's number for the allocation, if it was told of it.
    reported_as: Option<AllocationId>,
}

/// An array or a mipmap, which is freed when dropped. No command may be using it by then.
struct Storage<D: Driver> {
    device: Arc<Device<D>>,
    array: Array,
    /// The memory that the array is mapped onto, which has to outlive it.
    _external: Option<ExternalMemory<D>>,
}

impl<D: Driver> Clone for Image<D> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<D: Driver> Image<D> {
    /// Allocates an image, whose pixels are undefined. It can be used on any queue of the device.
    pub fn new(context: &Context<D>, device: &Arc<Device<D>>, desc: ImageDesc) -> Result<Self> {
        context.index_of(device)?;
        device.check_image(&desc, ImageUse::Memory)?;
        let is_writable = limits::is_writable(device.image_support()?, &desc);
        let call = MemoryCall::begin_allocation(device);
        let images = device.open_images()?;
        let array = context.allocate_or_trim(|| {
            let _call = SlowCall::begin(device, CallKind::Allocate);
            device.driver.with_relaxed_capture(|| images.create_array(&desc, is_writable))
        })?;
        let storage = Storage { device: Arc::clone(device), array, _external: None };
        let reported_as =
            call.map(|call| call.allocated(MemoryKind::Device, desc.size(), Purpose::Image));
        Ok(Self::owning(storage, array, desc, reported_as))
    }

    fn owning(
        storage: Storage<D>,
        array: Array,
        desc: ImageDesc,
        reported_as: Option<AllocationId>,
    ) -> Self {
        let device = Arc::clone(&storage.device);
        let storage = Some(storage);
        Self(Arc::new(Inner {
            can_be_unsampled: device.check_image(&desc, ImageUse::Unsampled).is_ok(),
            device,
            desc,
            array,
            storage,
            mipmap: None,
            reported_as,
        }))
    }

    /// One level of a mipmap, as an image that shares its memory and keeps it alive.
    pub fn level(&self, level: u32) -> Result<Self> {
        let whole = self.desc();
        ensure!(whole.is_mipmap(), InvalidValue, "the image is no mipmap, and has no levels");
        let Some(desc) = whole.level(level) else {
            let ImageDesc { extent, levels, .. } = whole;
            return Err(error!(
                InvalidValue,
                "a mipmap of {extent:?} pixels and at most {levels} levels has no level {level}"
            ));
        };
        // SAFETY: `self` keeps the mipmap alive, and it is this device's.
        let array = unsafe { self.device().images()?.mipmap_level(self.0.array, level) }?;
        Ok(Self(Arc::new(Inner {
            device: Arc::clone(self.device()),
            desc,
            array,
            can_be_unsampled: self.device().check_image(&desc, ImageUse::Unsampled).is_ok(),
            storage: None,
            mipmap: Some(self.clone()),
            reported_as: None,
        })))
    }

    /// The mipmap that the image is a [level](Self::level) of.
    pub fn mipmap(&self) -> Option<&Self> {
        self.0.mipmap.as_ref()
    }

    /// Whether one image is a clone of the other.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The image's shape, size and pixels.
    pub fn desc(&self) -> &ImageDesc {
        &self.0.desc
    }

    /// The device that the image is on.
    pub fn device(&self) -> &Arc<Device<D>> {
        &self.0.device
    }

    /// The vendor's handle: a `CUarray`, a `CUmipmappedArray` or a `hipArray_t`.
    pub fn native(&self) -> usize {
        self.0.array.raw.0
    }
}

impl<D: Driver> Drop for Inner<D> {
    fn drop(&mut self) {
        let Some(storage) = self.storage.take() else { return };
        let free = || drop_when_idle(slice::from_ref(&self.device), storage);
        MemoryCall::free(&self.device, self.reported_as, free);
    }
}

impl<D: Driver> Drop for Storage<D> {
    fn drop(&mut self) {
        let _call = SlowCall::begin(&self.device, CallKind::Free);
        // SAFETY: the device's driver made the array, and its owner has waited for its users.
        let destroy = || unsafe { self.device.images()?.destroy_array(self.array) };
        // Freeing fails only if the device is lost, or its driver has shut down and freed everything.
        let _ = self.device.driver.with_relaxed_capture(destroy);
    }
}

impl<D: Driver> fmt::Debug for Image<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Image").field("desc", self.desc()).finish_non_exhaustive()
    }
}

impl<D: Driver> Device<D> {
    fn images(&self) -> Result<&dyn Images> {
        self.driver.images().ok_or_else(|| {
            error!(Unsupported, "the {} back end has no images or external objects", self.backend())
        })
    }

    /// Like [`images`](Self::images), and creates the driver's context if need be.
    fn open_images(&self) -> Result<&dyn Images> {
        let images = self.images()?;
        if !self.is_open() {
            self.open()?;
        }
        Ok(images)
    }
}
