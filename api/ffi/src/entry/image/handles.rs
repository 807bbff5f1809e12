//! The handles through which kernels use images.

use std::collections::BTreeMap;

use rt::bindless::{HandleKind, Sampler};
use rt::{ImageHandle, ImageUse};

use super::description::Description;
use super::{Bindless, Target, image_failure, is_usm, keep, no_image};
use crate::entry::prelude::*;
use crate::entry::usm_pointer::UsmPointer;

/// Handles of one kind, by their values. A destroyed handle leaves `None`. Drivers use their values
/// again, so these do not pile up.
type Table<D> = BriefMutex<BTreeMap<u64, Option<ImageHandle<'static, D>>>>;

/// The handles that the application has made on one device. No handle is dropped under these locks.
pub(crate) struct ImageHandles<D: Driver> {
    /// What the handles borrow. It is leaked, as devices live as long as the process.
    device: &'static Arc<rt::Device<D>>,
    unsampled: Table<D>,
    sampled: Table<D>,
}

impl<D: Driver> ImageHandles<D> {
    pub fn new(device: &Arc<rt::Device<D>>) -> Self {
        let device = Box::leak(Box::new(Arc::clone(device)));
        Self { device, unsampled: Table::default(), sampled: Table::default() }
    }

    fn of_kind(&self, kind: HandleKind) -> &Table<D> {
        match kind {
            HandleKind::Unsampled => &self.unsampled,
            HandleKind::Sampled => &self.sampled,
        }
    }
}

impl<D: Driver> Target<'_, D> {
    /// Keeps a handle of the call's device until it is destroyed, and gives it to the application.
    #[inline(always)]
    fn hand_out(&self, handle: ImageHandle<'static, D>, out: Out<usize>) -> Result {
        self.device.keep_current()?;
        out.put(handle.raw() as usize);
        keep(self.handles.of_kind(handle.kind()), handle.raw(), Some(handle));
        Ok(())
    }

    /// Does nothing for the null handle, or for one that has been destroyed, as CUDA does.
    /// SYCLomatic's `bindless_image_wrapper` destroys both kinds, the second in a destructor.
    #[inline(always)]
    fn destroy_handle(&self, kind: HandleKind, raw: usize) -> Result {
        let entry = self.handles.of_kind(kind).lock().get_mut(&(raw as u64)).map(Option::take);
        let adjective = if kind == HandleKind::Sampled { "sampled" } else { "unsampled" };
        require!(
            entry.is_some() || raw == 0,
            UR_RESULT_ERROR_INVALID_VALUE,
            "{raw:#x} is no {adjective} image handle of the device: it was never made, or is of \
             another kind or device"
        );
        Ok(())
    }

    /// Makes a sampled handle for an image in USM.
    fn sample_usm(
        &self,
        first: Address,
        description: Description,
        sampler: &Sampler,
    ) -> Result<ImageHandle<'static, D>> {
        if !is_usm::<D>(first)? {
            return Err(no_image(first.0).with_prefix("the memory is not USM"));
        }
        let desc = description.image()?;
        let pitch = description.row_pitch()?;
        // Within the device's limits, the size cannot overflow.
        self.device.check_image(&desc, ImageUse::Linear { pitch })?;
        let [width, height, _] = desc.extent;
        let pointer = UsmPointer::unheld(first);
        // SAFETY: no command is given the span.
        let span = unsafe { pointer.span((height - 1) * pitch + width * desc.format.size()) }?;
        Ok(ImageHandle::sampled_over(self.handles.device, span, &desc, pitch, sampler)?)
    }
}

impl<D: Driver> Api<D> {
    /// The memory has a description of its own, so the one that is given is only checked.
    pub fn urBindlessImagesUnsampledImageCreateExp(
        target: Target<D>,
        memory: usize,
        description: Description,
        out: Out<ur_exp_image_native_handle_t>,
    ) -> Result {
        description.format()?;
        // SAFETY: the image is used only during this call.
        let Some(image) = (unsafe { Bindless::get().borrow_image(memory) }) else {
            require!(
                !is_usm::<D>(Address(memory))?,
                UR_RESULT_ERROR_UNSUPPORTED_FEATURE,
                "an image in USM can only be sampled"
            );
            return Err(no_image(memory));
        };
        let handle = ImageHandle::unsampled(target.handles.device, &image);
        target.hand_out(handle.map_err(image_failure)?, out)
    }

    /// `memory` is image memory, or the address of USM.
    pub fn urBindlessImagesSampledImageCreateExp(
        target: Target<D>,
        memory: usize,
        description: Description,
        sampler: Sampler,
        out: Out<ur_exp_image_native_handle_t>,
    ) -> Result {
        // SAFETY: the image is used only during this call.
        let handle = match unsafe { Bindless::get().borrow_image(memory) } {
            Some(image) => ImageHandle::sampled_as(
                target.handles.device,
                &image,
                description.format()?,
                &sampler,
            )?,
            None => {
                target.sample_usm(Address(memory), description, &sampler).map_err(image_failure)?
            }
        };
        target.hand_out(handle, out)
    }

    pub fn urBindlessImagesUnsampledImageHandleDestroyExp(
        target: Target<D>,
        handle: usize,
    ) -> Result {
        target.destroy_handle(HandleKind::Unsampled, handle)
    }

    pub fn urBindlessImagesSampledImageHandleDestroyExp(
        target: Target<D>,
        handle: usize,
    ) -> Result {
        target.destroy_handle(HandleKind::Sampled, handle)
    }
}
