//! Images and external objects, under a fault.

use std::ffi::c_void;
use std::os::fd::IntoRawFd;
use std::ptr::{null, null_mut};

use urtick_conformance::handles::Queue;
use urtick_conformance::image::{Description, End, export_chain, memory_file, plain_sampler};
use urtick_conformance::{call, ok};
use urtick_sys::*;

use super::{FILL_WORD, Objects, Words};

/// Uses each kind of object that the device has, and releases it. The small memory has been filled.
pub(super) fn use_and_release(objects: &Objects<'_>, device: ur_device_handle_t, is_cuda: bool) {
    let &Objects { faults, context, .. } = objects;
    let description = Description::new(UR_MEM_TYPE_IMAGE2D, [4, 4, 1]);
    let Description { format, desc, .. } = description;
    let image = make!(faults, urBindlessImagesImageAllocateExp(context, device, &format, &desc));
    copy_through(objects, description.in_image(image));
    let sampler = plain_sampler();
    let sampled = make!(
        faults,
        urBindlessImagesSampledImageCreateExp(context, device, image, &format, &desc, &sampler)
    );
    let unsampled = make!(
        faults,
        urBindlessImagesUnsampledImageCreateExp(context, device, image, &format, &desc)
    );
    ok!(urBindlessImagesSampledImageHandleDestroyExp(context, device, sampled));
    ok!(urBindlessImagesUnsampledImageHandleDestroyExp(context, device, unsampled));
    ok!(urBindlessImagesImageFreeExp(context, device, image));
    if !is_cuda {
        return;
    }

    let levels = description.with_levels(2).desc;
    let mipmap = make!(faults, urBindlessImagesImageAllocateExp(context, device, &format, &levels));
    // A level that is asked for twice must not keep the mipmap from being freed.
    let level = || -> usize {
        make!(faults, urBindlessImagesMipmapGetLevelExp(context, device, mipmap, 1))
    };
    assert_eq!(level(), level());
    ok!(urBindlessImagesMipmapFreeExp(context, device, mipmap));
    use_external_memory(objects, device, description);
    use_semaphore(objects, device);
}

/// Copies the small memory into an image, and checks what comes out again.
fn copy_through(objects: &Objects<'_>, image: End) {
    let description = image.description;
    let queue = Queue(objects.in_order);
    let mut words = Words::default();
    let small_memory = description.in_usm(objects.small_memory, 0);
    for (to, from) in [(image, small_memory), (description.on_host(words.as_mut_ptr()), image)] {
        let copy = || queue.try_copy_image(to, from, description.extent, &[], null_mut());
        objects.faults.call_until_done("urBindlessImagesImageCopyExp", copy);
    }
    must!(objects.faults, urQueueFinish(queue.0));
    assert_eq!(words, [FILL_WORD; 16], "after {:?} failed", objects.faults.failed_function());
}

/// An import that fails has to leave its descriptor open, or it could not be repeated.
fn use_external_memory(objects: &Objects<'_>, device: ur_device_handle_t, image: Description) {
    const SIZE: usize = 4096;
    let &Objects { faults, context, .. } = objects;
    let chain = export_chain(memory_file(SIZE).into_raw_fd());
    let mut description =
        ur_exp_external_mem_desc_t { pNext: (&raw const chain).cast(), ..Default::default() };
    let kind = UR_EXP_EXTERNAL_MEM_TYPE_OPAQUE_FD;
    let memory = make!(
        faults,
        urBindlessImagesImportExternalMemoryExp(context, device, SIZE, kind, &mut description)
    );
    let buffer: *mut c_void =
        make!(faults, urBindlessImagesMapExternalLinearMemoryExp(context, device, 0, 64, memory));
    let array = make!(
        faults,
        urBindlessImagesMapExternalArrayExp(context, device, &image.format, &image.desc, memory)
    );
    ok!(urBindlessImagesImageFreeExp(context, device, array));
    ok!(urBindlessImagesFreeMappedLinearMemoryExp(context, device, buffer));
    ok!(urBindlessImagesReleaseExternalMemoryExp(context, device, memory));
}

fn use_semaphore(objects: &Objects<'_>, device: ur_device_handle_t) {
    let &Objects { faults, context, in_order: queue, .. } = objects;
    let chain = export_chain(memory_file(8).into_raw_fd());
    let mut description =
        ur_exp_external_semaphore_desc_t { pNext: (&raw const chain).cast(), ..Default::default() };
    let kind = UR_EXP_EXTERNAL_SEMAPHORE_TYPE_TIMELINE_FD;
    let semaphore = make!(
        faults,
        urBindlessImagesImportExternalSemaphoreExp(context, device, kind, &mut description)
    );
    must!(
        faults,
        urBindlessImagesSignalExternalSemaphoreExp(
            queue,
            semaphore,
            true,
            1,
            0,
            null(),
            null_mut()
        )
    );
    must!(
        faults,
        urBindlessImagesWaitExternalSemaphoreExp(queue, semaphore, true, 1, 0, null(), null_mut())
    );
    must!(faults, urQueueFinish(queue));
    ok!(urBindlessImagesReleaseExternalSemaphoreExp(context, device, semaphore));
}
