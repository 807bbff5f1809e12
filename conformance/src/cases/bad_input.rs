//! Mistakes get the code that UR specifies and a message, and leave the queue usable.

use super::prelude::*;

cases![
    null_handles,
    null_pointers,
    handles_of_another_kind,
    short_answers,
    unknown_enumerations,
    contradictory_queue_flags,
    malformed_wait_lists,
    bad_allocations,
    bad_buffers,
    ranges_out_of_bounds,
    bad_launch_sizes,
    bad_arguments,
    objects_of_another_context,
    corrupt_images,
    an_image_that_does_not_compile,
    code_for_another_architecture,
    a_missing_kernel,
    times_without_profiling,
    a_function_that_is_not_supported,
];

pub(super) fn assert_usable(rig: &Rig, queue: Queue) {
    let (from, to) = (rig.upload(&[5_u8; 4]), rig.usm(UR_USM_TYPE_DEVICE, 4));
    queue.copy(to, from, 4, &[]);
    assert_eq!(queue.read::<u8>(to, 4), [5; 4]);
}

fn null_handles(rig: &Rig) {
    const CODE: ur_result_t = UR_RESULT_ERROR_INVALID_NULL_HANDLE;
    let queue = rig.queue(IN_ORDER);
    refused!(CODE, urPlatformGet(null_mut(), 0, null_mut(), &mut 0));
    refused!(CODE, urDeviceGetInfo(null_mut(), UR_DEVICE_INFO_NAME, 0, null_mut(), &mut 0));
    refused!(CODE, urContextRetain(null_mut()));
    refused!(CODE, urQueueCreate(rig.context, null_mut(), null(), &mut null_mut()));
    refused!(CODE, urQueueFinish(null_mut()));
    refused!(CODE, urEventRelease(null_mut()));
    refused!(CODE, urKernelCreate(null_mut(), c"mix".as_ptr(), &mut null_mut()));
    Launch::new(queue, Kernel(null_mut()), &[1]).refused(CODE);
    refused!(
        CODE,
        urEnqueueMemBufferRead(
            queue.0,
            null_mut(),
            true,
            0,
            1,
            [0_u8].as_mut_ptr().cast(),
            0,
            null(),
            null_mut()
        )
    );
    assert_usable(rig, queue);
}

fn null_pointers(rig: &Rig) {
    const CODE: ur_result_t = UR_RESULT_ERROR_INVALID_NULL_POINTER;
    let (queue, kernel) = (rig.queue(IN_ORDER), rig.spin(0).0);
    refused!(CODE, urContextCreate(1, null(), null(), &mut null_mut()));
    refused!(CODE, urQueueCreate(rig.context, rig.device, null(), null_mut()));
    refused!(CODE, urDeviceGetInfo(rig.device, UR_DEVICE_INFO_NAME, 8, null_mut(), null_mut()));
    refused!(CODE, urUSMFree(rig.context, null_mut()));
    refused!(CODE, urEventWait(1, null()));
    refused!(CODE, urKernelCreate(rig.program(), null(), &mut null_mut()));
    if has!(urKernelSetArgValue) {
        refused!(CODE, urKernelSetArgValue(kernel.0, 0, 8, null(), null()));
    }
    Launch { dimensions: 1, ..Launch::new(queue, kernel, &[]) }.refused(CODE);
    refused!(
        CODE,
        urEnqueueUSMMemcpy(
            queue.0,
            true,
            null_mut(),
            rig.upload(&[0_u8]),
            1,
            0,
            null(),
            null_mut()
        )
    );
    refused!(CODE, urEnqueueTimestampRecordingExp(queue.0, false, 0, null(), null_mut()));
    assert_usable(rig, queue);
}

fn handles_of_another_kind(rig: &Rig) {
    refused!(UR_RESULT_ERROR_INVALID_QUEUE, urQueueFinish(rig.context.cast()));
    let foreign = Functions::default();
    let mut handle = [&raw const foreign; 4];
    refused!(UR_RESULT_ERROR_INVALID_EVENT, urEventRetain(handle.as_mut_ptr().cast()));
}

fn short_answers(rig: &Rig) {
    let (mut room, event) = ([0xaa_u8; 8], rig.queue(PROFILING).barrier(&[]));
    let place = room.as_mut_ptr().cast();
    refused!(
        UR_RESULT_ERROR_INVALID_SIZE,
        urDeviceGetInfo(rig.device, UR_DEVICE_INFO_NAME, 1, place, null_mut())
    );
    refused!(
        UR_RESULT_ERROR_INVALID_SIZE,
        urContextGetInfo(rig.context, UR_CONTEXT_INFO_DEVICES, 0, place, null_mut())
    );
    refused!(
        UR_RESULT_ERROR_INVALID_SIZE,
        urEventGetProfilingInfo(event.0, UR_PROFILING_INFO_COMMAND_END, 4, place, null_mut())
    );
    refused!(
        UR_RESULT_ERROR_INVALID_VALUE,
        urEventGetProfilingInfo(event.0, UR_PROFILING_INFO_COMMAND_END, 0, place, null_mut())
    );
    refused!(
        UR_RESULT_ERROR_INVALID_SIZE,
        urDeviceGet(rig.platform, UR_DEVICE_TYPE_ALL, 0, place.cast(), null_mut())
    );
    assert_eq!(room, [0xaa; 8]);
}

fn unknown_enumerations(rig: &Rig) {
    const CODE: ur_result_t = UR_RESULT_ERROR_INVALID_ENUMERATION;
    const UNKNOWN: u32 = 0x7fff_ffff;
    let queue = rig.queue(PROFILING);
    let event = queue.barrier(&[]);
    refused!(CODE, urPlatformGetInfo(rig.platform, UNKNOWN, 0, null_mut(), &mut 0));
    refused!(CODE, urDeviceGet(rig.platform, UNKNOWN, 0, null_mut(), &mut 0));
    refused!(CODE, urDeviceGetInfo(rig.device, UNKNOWN, 0, null_mut(), &mut 0));
    refused!(CODE, urContextGetInfo(rig.context, UNKNOWN, 0, null_mut(), &mut 0));
    refused!(CODE, urQueueGetInfo(queue.0, UNKNOWN, 0, null_mut(), &mut 0));
    refused!(CODE, urEventGetInfo(event.0, UNKNOWN, 0, null_mut(), &mut 0));
    refused!(CODE, urEventGetProfilingInfo(event.0, UNKNOWN, 0, null_mut(), &mut 0));
    refused!(
        CODE,
        urQueueCreate(rig.context, rig.device, &queue_properties(UNKNOWN), &mut null_mut())
    );
    refused!(CODE, urMemBufferCreate(rig.context, UNKNOWN, 8, null(), &mut null_mut()));
}

fn contradictory_queue_flags(rig: &Rig) {
    let both = queue_properties(UR_QUEUE_FLAG_PRIORITY_LOW | UR_QUEUE_FLAG_PRIORITY_HIGH);
    refused!(
        UR_RESULT_ERROR_INVALID_QUEUE_PROPERTIES,
        urQueueCreate(rig.context, rig.device, &both, &mut null_mut())
    );
}

fn malformed_wait_lists(rig: &Rig) {
    const CODE: ur_result_t = UR_RESULT_ERROR_INVALID_EVENT_WAIT_LIST;
    let queue = rig.queue(OUT_OF_ORDER);
    let event = queue.barrier(&[]);
    refused!(CODE, urEnqueueEventsWait(queue.0, 1, null(), null_mut()));
    refused!(CODE, urEnqueueEventsWait(queue.0, 0, &event.0, null_mut()));
    refused!(
        CODE,
        urEnqueueEventsWaitWithBarrier(queue.0, 2, [event.0, null_mut()].as_ptr(), null_mut())
    );
    refused!(UR_RESULT_ERROR_INVALID_VALUE, urEventWait(0, &event.0));
    assert_usable(rig, queue);
}

fn bad_allocations(rig: &Rig) {
    let (context, device, out) = (rig.context, rig.device, &mut null_mut());
    let odd = ur_usm_desc_t { stype: UR_STRUCTURE_TYPE_USM_DESC, align: 24, ..Default::default() };
    refused!(
        UR_RESULT_ERROR_INVALID_USM_SIZE,
        urUSMDeviceAlloc(context, device, null(), null_mut(), 0, out)
    );
    refused!(
        UR_RESULT_ERROR_INVALID_USM_SIZE,
        urUSMDeviceAlloc(context, device, null(), null_mut(), 1 << 60, out)
    );
    refused!(
        UR_RESULT_ERROR_INVALID_USM_SIZE,
        urUSMHostAlloc(context, null(), null_mut(), usize::MAX, out)
    );
    refused!(
        UR_RESULT_ERROR_INVALID_VALUE,
        urUSMDeviceAlloc(context, device, &odd, null_mut(), 8, out)
    );
    refused!(
        UR_RESULT_ERROR_INVALID_MEM_OBJECT,
        urUSMFree(context, rig.usm(UR_USM_TYPE_DEVICE, 8).wrapping_byte_add(4))
    );
}

fn bad_buffers(rig: &Rig) {
    let (context, out) = (rig.context, &mut null_mut());
    refused!(
        UR_RESULT_ERROR_INVALID_BUFFER_SIZE,
        urMemBufferCreate(context, UR_MEM_FLAG_READ_WRITE, 0, null(), out)
    );
    refused!(
        UR_RESULT_ERROR_INVALID_HOST_PTR,
        urMemBufferCreate(context, UR_MEM_FLAG_USE_HOST_POINTER, 8, null(), out)
    );
    let buffer = rig.buffer(&[0_u8; 8]);
    let region = ur_buffer_region_t {
        stype: UR_STRUCTURE_TYPE_BUFFER_REGION,
        pNext: null(),
        origin: 4,
        size: 5,
    };
    refused!(
        UR_RESULT_ERROR_INVALID_BUFFER_SIZE,
        urMemBufferPartition(
            buffer,
            UR_MEM_FLAG_READ_WRITE,
            UR_BUFFER_CREATE_TYPE_REGION,
            &region,
            out
        )
    );
    refused!(
        UR_RESULT_ERROR_INVALID_MEM_OBJECT,
        urEnqueueMemUnmap(
            rig.queue(IN_ORDER).0,
            buffer,
            [0_u8].as_mut_ptr().cast(),
            0,
            null(),
            null_mut()
        )
    );
}

fn ranges_out_of_bounds(rig: &Rig) {
    const CODE: ur_result_t = UR_RESULT_ERROR_INVALID_SIZE;
    let (queue, buffer, usm) =
        (rig.queue(PROFILING), rig.buffer(&[0_u8; 64]), rig.usm(UR_USM_TYPE_DEVICE, 64));
    let (host, origin) = (rig.usm(UR_USM_TYPE_HOST, 128), ur_rect_offset_t::default());
    let region = ur_rect_region_t { width: 8, height: 9, depth: 1 };
    refused!(
        CODE,
        urEnqueueMemBufferRead(queue.0, buffer, true, 60, 8, host, 0, null(), null_mut())
    );
    refused!(
        CODE,
        urEnqueueMemBufferWrite(queue.0, buffer, true, usize::MAX, 2, host, 0, null(), null_mut())
    );
    refused!(
        CODE,
        urEnqueueMemBufferReadRect(
            queue.0,
            buffer,
            true,
            origin,
            origin,
            region,
            0,
            0,
            0,
            0,
            host,
            0,
            null(),
            null_mut()
        )
    );
    refused!(CODE, urEnqueueMemBufferFill(queue.0, buffer, host, 3, 0, 6, 0, null(), null_mut()));
    refused!(CODE, urEnqueueUSMMemcpy(queue.0, true, usm, host, 65, 0, null(), null_mut()));
    refused!(CODE, urEnqueueUSMMemcpy(queue.0, true, usm, host, 0, 0, null(), null_mut()));
    refused!(CODE, urEnqueueUSMFill(queue.0, usm, 4, host, 6, 0, null(), null_mut()));
    refused!(
        CODE,
        urEnqueueUSMMemcpy2D(queue.0, true, usm, 4, host, 8, 8, 2, 0, null(), null_mut())
    );
    assert_usable(rig, queue);
}

fn bad_launch_sizes(rig: &Rig) {
    let (queue, kernel) = (rig.queue(PROFILING), rig.spin(0).0);
    for (code, dimensions, global, group) in [
        (UR_RESULT_ERROR_INVALID_WORK_DIMENSION, 0, [1; 4], [1; 4]),
        (UR_RESULT_ERROR_INVALID_WORK_DIMENSION, 4, [1; 4], [1; 4]),
        (UR_RESULT_ERROR_INVALID_WORK_GROUP_SIZE, 1, [10; 4], [3; 4]),
        (UR_RESULT_ERROR_INVALID_WORK_GROUP_SIZE, 1, [10; 4], [0; 4]),
        (UR_RESULT_ERROR_INVALID_WORK_GROUP_SIZE, 1, [1 << 32; 4], [1 << 32; 4]),
        (UR_RESULT_ERROR_INVALID_WORK_GROUP_SIZE, 3, [32; 4], [32; 4]),
        (UR_RESULT_ERROR_INVALID_VALUE, 1, [(1 << 40) + 1; 4], [1; 4]),
    ] {
        Launch { dimensions, group: &group, ..Launch::new(queue, kernel, &global) }.refused(code);
    }
    assert_usable(rig, queue);
}

fn bad_arguments(rig: &Rig) {
    const SIZE: ur_result_t = UR_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE;
    const INDEX: ur_result_t = UR_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_INDEX;
    let queue = rig.queue(IN_ORDER);
    let incomplete = || rig.kernel(c"reverse").pointer(0, rig.upload(&[0_u32])).local(2, 4);
    if has!(urKernelSetArgValue) {
        refused!(SIZE, urKernelSetArgValue(incomplete().0, 1, 0, null(), [0_u8].as_ptr().cast()));
        refused!(INDEX, urKernelSetArgLocal(incomplete().0, 1 << 20, 4, null()));
    }
    if has!(urEnqueueKernelLaunchWithArgsExp) {
        for (code, index, argument) in
            [(SIZE, 1, Argument::Local(0)), (INDEX, 1 << 20, Argument::Local(4))]
        {
            Launch {
                with_arguments: true,
                ..Launch::new(queue, incomplete().with_launch(index, argument), &[1])
            }
            .refused(code);
        }
    }
    Launch::new(queue, incomplete(), &[1]).refused(INDEX);
    Launch::new(queue, incomplete().local(1, 1 << 32), &[1])
        .refused(UR_RESULT_ERROR_OUT_OF_RESOURCES);
    Launch { scratch: usize::MAX, ..Launch::new(queue, incomplete().local(1, 4), &[1]) }
        .refused(UR_RESULT_ERROR_OUT_OF_RESOURCES);
    assert_usable(rig, queue);
}

fn objects_of_another_context(rig: &Rig) {
    let (queue, other) = (rig.queue(IN_ORDER), rig.apart());
    Launch::new(queue, other.spin(0).0, &[1]).refused(UR_RESULT_ERROR_INVALID_CONTEXT);
    // A buffer is no mistake, as long as its context has the device.
    let buffer = other.buffer(&[3_u8]);
    assert_eq!(queue.read_buffer::<u8>(buffer, 1), [3]);
    if rig.devices.len() > 1 {
        let [_, second] = rig.pair();
        refused!(
            UR_RESULT_ERROR_INVALID_DEVICE,
            urEnqueueMemBufferRead(
                second.queue(IN_ORDER).0,
                buffer,
                true,
                0,
                1,
                [0_u8].as_mut_ptr().cast(),
                0,
                null(),
                null_mut()
            )
        );
    }
    assert_usable(rig, queue);
}

fn corrupt_images(rig: &Rig) {
    let headed = |header: &[u8]| [header, &[0x7f; 40]].concat();
    for image in [
        b"no program\0".to_vec(),
        headed(b"\x50\xed\x55\xba\x01\x00\x10\x00"),
        headed(b"\x7fELF\x02\x01"),
        headed(b"__CLANG_OFFLOAD_BUNDLE__"),
        headed(b"URTICKH1"),
    ] {
        let create = || rig.try_program(&image, &[]).err().unwrap_or(UR_RESULT_SUCCESS);
        api::expect_refusal("a program of a corrupt image", UR_RESULT_ERROR_INVALID_BINARY, create);
    }
}

fn an_image_that_does_not_compile(rig: &Rig) {
    if rig.backend() != UR_BACKEND_CUDA {
        skip("only CUDA compiles an image");
    }
    let program = rig
        .try_program(b".version 7.0\n.target sm_50\n.address_size 64\nnonsense;\n\0", &[])
        .unwrap();
    refused!(UR_RESULT_ERROR_PROGRAM_BUILD_FAILURE, urProgramBuild(rig.context, program, null()));
    assert_eq!(
        info!(u32, urProgramGetBuildInfo(program, rig.device, UR_PROGRAM_BUILD_INFO_STATUS)),
        UR_PROGRAM_BUILD_STATUS_ERROR
    );
    let log = text!(urProgramGetBuildInfo(program, rig.device, UR_PROGRAM_BUILD_INFO_LOG));
    assert!(log.contains("line 4"), "{log}");
}

fn code_for_another_architecture(rig: &Rig) {
    if rig.backend() != UR_BACKEND_HIP {
        skip("only on HIP is the suite's image for one architecture");
    }
    // The low byte of the ELF flags names the GPU: these are gfx908 and gfx90a.
    let mut image = rig.image();
    image[48] = if image[48] == 0x30 { 0x3f } else { 0x30 };
    let program = rig.try_program(&image, &[]).unwrap();
    refused!(UR_RESULT_ERROR_PROGRAM_BUILD_FAILURE, urProgramBuild(rig.context, program, null()));
    let (message, own) =
        (api::last_error(), text!(urDeviceGetInfo(rig.device, UR_DEVICE_INFO_VERSION)));
    assert!(message.contains(&own), "{message}");
}

fn a_missing_kernel(rig: &Rig) {
    refused!(
        UR_RESULT_ERROR_INVALID_KERNEL_NAME,
        urKernelCreate(rig.program(), c"absent".as_ptr(), &mut null_mut())
    );
    let unbuilt = rig.try_program(&rig.image(), &[]).unwrap();
    refused!(
        UR_RESULT_ERROR_INVALID_PROGRAM_EXECUTABLE,
        urKernelCreate(unbuilt, c"mix".as_ptr(), &mut null_mut())
    );
}

fn times_without_profiling(rig: &Rig) {
    let event = rig.queue(IN_ORDER).barrier(&[]);
    refused!(
        UR_RESULT_ERROR_PROFILING_INFO_NOT_AVAILABLE,
        urEventGetProfilingInfo(event.0, UR_PROFILING_INFO_COMMAND_END, 8, null_mut(), null_mut())
    );
}

fn a_function_that_is_not_supported(rig: &Rig) {
    refused!(
        UR_RESULT_ERROR_UNSUPPORTED_FEATURE,
        urProgramCreateWithIL(rig.context, [0_u8].as_ptr().cast(), 1, null(), &mut null_mut())
    );
}
