//! Memory and semaphores that another API, such as Vulkan, has exported.

use std::os::fd::RawFd;

use rt::bindless::{SemaphoreAction, SemaphoreKind};
use rt::{ExternalMemory, ExternalSemaphore};

use super::description::Description;
use super::{Bindless, Target, image_failure, keep};
use crate::entry::allocations::Allocations;
use crate::entry::device::Device;
use crate::entry::enqueue::{EnqueueEvents, Submission};
use crate::entry::prelude::*;
use crate::entry::usm_pointer::not_allocated;

/// The file descriptor that is chained to a description of external memory or of a semaphore.
pub(crate) struct Exported<'a>(Option<&'a ur_exp_file_descriptor_t>);

take!(['a] Exported<'a> = |description: *mut ur_exp_external_mem_desc_t| {
    // SAFETY: under UR's contract the description and its chain are valid during the call.
    Exported(unsafe {
        find_in_chain(description.cast_const().reference()?.pNext, UR_STRUCTURE_TYPE_EXP_FILE_DESCRIPTOR)
    })
});
take!(['a] Exported<'a> = |description: *mut ur_exp_external_semaphore_desc_t| {
    // SAFETY: under UR's contract the description and its chain are valid during the call.
    Exported(unsafe {
        find_in_chain(description.cast_const().reference()?.pNext, UR_STRUCTURE_TYPE_EXP_FILE_DESCRIPTOR)
    })
});

impl Exported<'_> {
    fn descriptor(&self) -> Result<RawFd> {
        let missing =
            || failure!(UR_RESULT_ERROR_INVALID_VALUE, "the description has no file descriptor");
        Ok(self.0.ok_or_else(missing)?.fd)
    }
}

/// The value that a semaphore is waited for or set to. A binary semaphore is given none.
pub(crate) struct SemaphoreValue(u64);

take!([] SemaphoreValue = |has_value: bool, value: u64| {
    SemaphoreValue(if has_value.value { value.value } else { 0 })
});

/// A part of external memory.
pub(crate) struct Part {
    offset: usize,
    size: usize,
}

take!([] Part = |offset: u64, size: u64| Part { offset: offset.value as usize, size: size.value as usize });

/// Whether memory of a type can be imported on Linux.
fn is_importable(kind: ur_exp_external_mem_type_t) -> Result<bool> {
    if kind > UR_EXP_EXTERNAL_MEM_TYPE_WIN32_NT_DX11_RESOURCE {
        return Err(Failure::unknown("type of external memory", kind));
    }
    Ok(kind == UR_EXP_EXTERNAL_MEM_TYPE_OPAQUE_FD)
}

fn semaphore_kind(kind: ur_exp_external_semaphore_type_t) -> Result<SemaphoreKind> {
    match kind {
        UR_EXP_EXTERNAL_SEMAPHORE_TYPE_OPAQUE_FD => Ok(SemaphoreKind::Binary),
        UR_EXP_EXTERNAL_SEMAPHORE_TYPE_TIMELINE_FD => Ok(SemaphoreKind::Timeline),
        _ if kind <= UR_EXP_EXTERNAL_SEMAPHORE_TYPE_WIN32_NT_DX11_FENCE => Err(failure!(
            UR_RESULT_ERROR_UNSUPPORTED_FEATURE,
            "semaphores of type {kind} exist only on Windows"
        )),
        _ => Err(Failure::unknown("type of external semaphore", kind)),
    }
}

fn not_imported(code: ur_result_t, what: &str, handle: Address) -> Failure {
    failure!(
        code,
        "{:#x} is no {what}: it has been released already, or was never imported",
        handle.0
    )
}

/// The handle of external memory or of a semaphore, which is the vendor's.
pub(crate) struct Imported(Address);

take!([T] Imported = |handle: *mut T| {
    let name = handle.name;
    require!(!handle.value.is_null(), UR_RESULT_ERROR_INVALID_NULL_HANDLE, "{name} is null");
    Imported(Address::of(handle.value))
});

impl Imported {
    fn memory<D: Driver>(&self, target: &Target<D>) -> Result<ExternalMemory<D>> {
        let found = Bindless::get().memories.lock().get(&self.0.0).cloned();
        let missing =
            || not_imported(UR_RESULT_ERROR_INVALID_MEM_OBJECT, "external memory", self.0);
        let memory = found.ok_or_else(missing)?;
        target.check_owns(memory.device(), "the external memory")?;
        Ok(memory)
    }

    fn semaphore<D: Driver>(&self) -> Result<Arc<ExternalSemaphore<D>>> {
        let found = Bindless::get().semaphores.lock().get(&self.0.0).cloned();
        found.ok_or_else(|| {
            not_imported(UR_RESULT_ERROR_INVALID_VALUE, "external semaphore", self.0)
        })
    }
}

impl<D: Driver> Api<D> {
    pub fn urBindlessImagesSupportsImportingHandleTypeExp(
        device: Borrowed<Device<D>>,
        kind: ur_exp_external_mem_type_t,
        out: Out<ur_bool_t>,
    ) -> Result {
        out.put((is_importable(kind)? && device.inner.has_external_objects()).into());
        Ok(())
    }

    pub fn urBindlessImagesImportExternalMemoryExp(
        target: Target<D>,
        size: usize,
        kind: ur_exp_external_mem_type_t,
        exported: Exported,
        out: Out<ur_exp_external_mem_handle_t>,
    ) -> Result {
        require!(
            is_importable(kind)?,
            UR_RESULT_ERROR_UNSUPPORTED_FEATURE,
            "external memory of type {kind} cannot be imported: export an opaque file descriptor"
        );
        // SAFETY: with this call the application gives up the descriptor of memory of this size.
        let memory =
            unsafe { ExternalMemory::import(target.device, exported.descriptor()?, size) }?;
        out.put(Address(memory.native()).as_ptr());
        keep(&Bindless::get().memories, memory.native(), memory);
        Ok(())
    }

    /// Mappings that are left stay valid, and keep the memory until they are freed.
    pub fn urBindlessImagesReleaseExternalMemoryExp(target: Target<D>, handle: Imported) -> Result {
        let memory = handle.memory(&target)?;
        // `memory` is dropped after the lock, and keeps the import until then.
        Bindless::<D>::get().memories.lock().remove(&memory.native());
        Ok(())
    }

    pub fn urBindlessImagesMapExternalArrayExp(
        target: Target<D>,
        description: Description,
        handle: Imported,
        out: Out<ur_exp_image_mem_native_handle_t>,
    ) -> Result {
        let image =
            handle.memory(&target)?.map_image(description.image()?).map_err(image_failure)?;
        out.put(Bindless::get().insert_image(image));
        Ok(())
    }

    /// The result is device USM, which `urUSMFree` can free too.
    pub fn urBindlessImagesMapExternalLinearMemoryExp(
        target: Target<D>,
        Part { offset, size }: Part,
        handle: Imported,
        out: Out<*mut c_void>,
    ) -> Result {
        let allocation = handle.memory(&target)?.map(target.context, offset, size)?;
        out.put(Allocations::get().insert_mapping(allocation));
        Ok(())
    }

    pub fn urBindlessImagesFreeMappedLinearMemoryExp(_: Target<D>, address: Address) -> Result {
        let allocation = Allocations::<D>::get().remove(address);
        drop(allocation.ok_or_else(|| not_allocated(address))?);
        Ok(())
    }

    pub fn urBindlessImagesImportExternalSemaphoreExp(
        target: Target<D>,
        kind: ur_exp_external_semaphore_type_t,
        exported: Exported,
        out: Out<ur_exp_external_semaphore_handle_t>,
    ) -> Result {
        let kind = semaphore_kind(kind)?;
        // SAFETY: with this call the application gives the descriptor up, and the extension has it
        // release the semaphore only after its commands are done.
        let semaphore =
            unsafe { ExternalSemaphore::import(target.device, exported.descriptor()?, kind) }?;
        out.put(Address(semaphore.native()).as_ptr());
        keep(&Bindless::get().semaphores, semaphore.native(), Arc::new(semaphore));
        Ok(())
    }

    pub fn urBindlessImagesReleaseExternalSemaphoreExp(
        target: Target<D>,
        handle: Imported,
    ) -> Result {
        let semaphore = handle.semaphore()?;
        target.check_owns(semaphore.device(), "the semaphore")?;
        // `semaphore` is dropped after the lock, and keeps the import until then.
        Bindless::<D>::get().semaphores.lock().remove(&semaphore.native());
        Ok(())
    }

    pub fn urBindlessImagesWaitExternalSemaphoreExp(
        submission: Submission<D>,
        handle: Imported,
        SemaphoreValue(value): SemaphoreValue,
        events: EnqueueEvents<D>,
    ) -> Result {
        let semaphore = handle.semaphore()?;
        let command = Command::semaphore(&semaphore, SemaphoreAction::Wait(value));
        submission.enqueue(UR_COMMAND_EXTERNAL_SEMAPHORE_WAIT_EXP, command, events)
    }

    pub fn urBindlessImagesSignalExternalSemaphoreExp(
        submission: Submission<D>,
        handle: Imported,
        SemaphoreValue(value): SemaphoreValue,
        events: EnqueueEvents<D>,
    ) -> Result {
        let semaphore = handle.semaphore()?;
        let command = Command::semaphore(&semaphore, SemaphoreAction::Signal(value));
        submission.enqueue(UR_COMMAND_EXTERNAL_SEMAPHORE_SIGNAL_EXP, command, events)
    }
}
