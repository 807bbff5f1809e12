//! Bindless images: their memory, and what the extension's calls have in common.
//!
//! The application gets the vendor's own handles, as from upstream's adapters. They have no
//! reference counts, so [`Bindless`] keeps the objects, and tells a stale handle from a live one.

mod copy;
mod description;
mod external;
mod handles;
mod info;

use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::ops::Deref;

use rt::{ExternalMemory, ExternalSemaphore, Image};

use super::adapter::Adapter;
use super::allocations::Allocations;
use super::context::Context;
use super::device::Device;
use super::prelude::*;
use super::usm_pointer::ForeignMemory;
use description::Description;
pub(crate) use handles::ImageHandles;
pub(crate) use info::answer_images;

/// The images and external objects of all contexts, by the vendor's handles. Dropping one may wait
/// for its device, so none is dropped under these locks.
pub(crate) struct Bindless<D: Driver> {
    /// The images, and those levels of mipmaps that the application has asked for. Only the
    /// application's free drops an entry, on which [`borrow_image`](Self::borrow_image) relies.
    images: BriefMutex<BTreeMap<usize, Image<D>>>,
    memories: BriefMutex<BTreeMap<usize, ExternalMemory<D>>>,
    semaphores: BriefMutex<BTreeMap<usize, Arc<ExternalSemaphore<D>>>>,
}

/// An image whose reference is the table's, and so is never dropped.
struct BorrowedImage<D: Driver>(ManuallyDrop<Image<D>>);

impl<D: Driver> Deref for BorrowedImage<D> {
    type Target = Image<D>;

    fn deref(&self) -> &Image<D> {
        &self.0
    }
}

impl<D: Driver> Bindless<D> {
    pub fn new() -> Self {
        Self {
            images: BriefMutex::default(),
            memories: BriefMutex::default(),
            semaphores: BriefMutex::default(),
        }
    }

    fn get() -> &'static Self {
        &Adapter::<D>::get().bindless
    }

    /// Keeps an image until it is freed, and returns its handle for the application.
    fn insert_image(&self, image: Image<D>) -> usize {
        let raw = image.native();
        let mut images = self.images.lock();
        // A level may be asked for twice. Its entry then stays: another thread may have borrowed it, and
        // leaking it would leak the mipmap.
        let is_known = images.get(&raw).is_some_and(|known| is_same_level(known, &image));
        if !is_known {
            // An image that is replaced is leaked, as in `keep`.
            std::mem::forget(images.insert(raw, image));
        }
        drop(images);
        raw
    }

    /// The image behind a handle that is an argument of the present call.
    ///
    /// As with a [`Borrowed`] handle, the reference count is left alone. Counting would take two atomic
    /// operations, which is 1% of a small copy or of making a handle.
    ///
    /// # Safety
    /// The result is used only during the call, for which UR has the application keep the image.
    #[inline(always)]
    unsafe fn borrow_image(&self, raw: usize) -> Option<BorrowedImage<D>> {
        let images = self.images.lock();
        let image = images.get(&raw)?;
        // SAFETY: an `Image` is documented to be only a counted pointer. The copy is never dropped, and the
        // table's reference keeps what it points to until the application frees the image.
        let copy = unsafe { std::ptr::read(image) };
        Some(BorrowedImage(ManuallyDrop::new(copy)))
    }

    fn image(&self, raw: usize) -> Result<Image<D>> {
        let found = self.images.lock().get(&raw).cloned();
        found.ok_or_else(|| no_image(raw))
    }

    /// Takes out an image, and a mipmap's levels with it.
    fn free_image(&self, target: &Target<D>, raw: usize) -> Result {
        let image = self.image(raw)?;
        target.check_owns(image.device(), "the image")?;
        // A level has no memory of its own. SYCLomatic's `image_mem_wrapper` frees each all the same.
        if image.mipmap().is_some() {
            return Ok(());
        }
        // `image` is dropped after the lock, and keeps the memory until then.
        let mut images = self.images.lock();
        images.remove(&raw).ok_or_else(|| no_image(raw))?;
        if image.desc().is_mipmap() {
            images.retain(|_, other| other.mipmap().is_none_or(|mipmap| mipmap.native() != raw));
        }
        drop(images);
        Ok(())
    }
}

/// Whether two images that have one handle are the same level of one mipmap.
fn is_same_level<D: Driver>(known: &Image<D>, new: &Image<D>) -> bool {
    known.mipmap().zip(new.mipmap()).is_some_and(|(known, new)| known.is_same(new))
}

/// Puts a new object into a table of objects by the vendor's handles.
///
/// A key comes again only if the application has destroyed the old object through the vendor's API.
/// Dropping the old entry would then destroy the new object, so it is leaked.
fn keep<K: Ord, T>(table: &BriefMutex<BTreeMap<K, T>>, key: K, object: T) {
    std::mem::forget(table.lock().insert(key, object));
}

fn no_image(raw: usize) -> Failure {
    failure!(
        UR_RESULT_ERROR_INVALID_MEM_OBJECT,
        "{raw:#x} is no image memory: it has been freed already, or was never allocated as such"
    )
}

/// Whether an address lies in USM, or in memory from the vendor's library.
fn is_usm<D: Driver>(address: Address) -> Result<bool> {
    let is_own = Allocations::<D>::get().find(address, |_| ()).is_some();
    Ok(is_own || ForeignMemory::<D>::at(address)?.is_some())
}

/// Gives a bad size the code that UR has for those of images.
fn image_failure(cause: impl Into<Failure>) -> Failure {
    cause.into().with_size_code(UR_RESULT_ERROR_INVALID_IMAGE_SIZE)
}

/// The context and the device that most of the extension's calls begin with.
pub(crate) struct Target<'a, D: Driver> {
    context: &'a Arc<rt::Context<D>>,
    device: &'a Arc<rt::Device<D>>,
    handles: &'a ImageHandles<D>,
}

take!(['a, D: Driver] Target<'a, D> = |context: ur_context_handle_t, device: ur_device_handle_t| {
    // SAFETY: under UR's contract a handle is null, or live during the call.
    let context = unsafe { Borrowed::<Context<D>>::new(context) }?.object();
    // SAFETY: under UR's contract a handle is null, or live during the call.
    let device = unsafe { Borrowed::<Device<D>>::new(device) }?.object();
    context.check_device(device)?;
    Target { context: &context.inner, device: &device.inner, handles: &device.image_handles }
});

impl<D: Driver> Target<'_, D> {
    /// Fails unless an object, which `what` names and which is on `owner`, is of the call's device.
    fn check_owns(&self, owner: &Arc<rt::Device<D>>, what: &str) -> Result {
        let is_own = Arc::ptr_eq(self.device, owner);
        require!(is_own, UR_RESULT_ERROR_INVALID_DEVICE, "{what} is of another device");
        Ok(())
    }

    /// The image behind a handle, which has to be of the call's device.
    fn image(&self, raw: usize) -> Result<Image<D>> {
        let image = Bindless::get().image(raw)?;
        self.check_owns(image.device(), "the image")?;
        Ok(image)
    }
}

impl<D: Driver> Api<D> {
    pub fn urBindlessImagesImageAllocateExp(
        target: Target<D>,
        description: Description,
        out: Out<ur_exp_image_mem_native_handle_t>,
    ) -> Result {
        let desc = description.image()?;
        let image = Image::new(target.context, target.device, desc).map_err(image_failure)?;
        target.device.keep_current()?;
        out.put(Bindless::get().insert_image(image));
        Ok(())
    }

    /// Also frees a mipmap.
    pub fn urBindlessImagesImageFreeExp(target: Target<D>, memory: usize) -> Result {
        Bindless::get().free_image(&target, memory)
    }

    /// Also frees an image that is no mipmap.
    pub fn urBindlessImagesMipmapFreeExp(target: Target<D>, memory: usize) -> Result {
        Bindless::get().free_image(&target, memory)
    }

    pub fn urBindlessImagesMipmapGetLevelExp(
        target: Target<D>,
        memory: usize,
        level: u32,
        out: Out<ur_exp_image_mem_native_handle_t>,
    ) -> Result {
        let level = target.image(memory)?.level(level)?;
        out.put(Bindless::get().insert_image(level));
        Ok(())
    }
}
