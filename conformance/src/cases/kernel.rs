//! Programs, kernels, their arguments and their ranges.

use super::prelude::*;

cases![
    a_program_describes_itself,
    a_kernel_describes_itself,
    every_work_item_runs_once,
    a_global_offset_shifts_the_ids,
    the_default_group_is_a_good_one,
    a_required_group_is_the_default,
    local_arguments_do_not_overlap,
    all_local_memory_can_be_used,
    a_launch_keeps_the_arguments_it_had,
    an_empty_range_does_nothing,
];

/// Launches `ids`, checks every work-item's id, and returns the size of a work-group.
fn check_ids(
    rig: &Rig,
    program: ur_program_handle_t,
    global: &[usize],
    offset: [usize; 3],
    group: *const usize,
) -> usize {
    let (queue, count) = (rig.queue(IN_ORDER), global.iter().product::<usize>());
    let out = rig.usm(UR_USM_TYPE_DEVICE, 16 * count);
    let kernel = rig.kernel_of(program, c"ids").pointer(0, out);
    enqueue!(
        urEnqueueKernelLaunch(
            queue.0,
            kernel.0,
            global.len() as u32,
            offset.as_ptr(),
            global.as_ptr(),
            group,
            0,
            null()
        ),
        &[]
    );
    let seen = queue.read::<[u32; 4]>(out, count);
    let (width, height) = (global[0], global.get(1).copied().unwrap_or(1));
    for (index, entry) in seen.iter().enumerate() {
        let id = [index % width, index / width % height, index / width / height];
        let expected = [0, 1, 2].map(|axis| (id[axis] + offset[axis]) as u32);
        assert_eq!(entry[..3], expected, "in {global:?}");
    }
    seen[0][3] as usize
}

fn a_program_describes_itself(rig: &Rig) {
    let image = rig.image();
    let program = rig.try_program(&image, &[]).unwrap();
    let status =
        || info!(u32, urProgramGetBuildInfo(program, rig.device, UR_PROGRAM_BUILD_INFO_STATUS));
    assert_eq!(status(), UR_PROGRAM_BUILD_STATUS_NONE);
    ok!(urProgramBuild(rig.context, program, c"-O2".as_ptr()));
    assert_eq!(status(), UR_PROGRAM_BUILD_STATUS_SUCCESS);
    assert_eq!(
        text!(urProgramGetBuildInfo(program, rig.device, UR_PROGRAM_BUILD_INFO_OPTIONS)),
        "-O2"
    );
    assert_eq!(
        list!(ur_device_handle_t, urProgramGetInfo(program, UR_PROGRAM_INFO_DEVICES)),
        [rig.device]
    );

    let mut copy =
        vec![0_u8; info!(usize, urProgramGetInfo(program, UR_PROGRAM_INFO_BINARY_SIZES))];
    let mut places = [copy.as_mut_ptr()];
    ok!(urProgramGetInfo(
        program,
        UR_PROGRAM_INFO_BINARIES,
        8,
        places.as_mut_ptr().cast(),
        null_mut()
    ));
    assert!(copy == image, "the image did not come back");
}

fn a_kernel_describes_itself(rig: &Rig) {
    let kernel = rig.spin(0).0.0;
    assert_eq!(text!(urKernelGetInfo(kernel, UR_KERNEL_INFO_FUNCTION_NAME)), "spin");
    assert_eq!(info!(u32, urKernelGetInfo(kernel, UR_KERNEL_INFO_NUM_ARGS)), 2);
    assert_eq!(
        info!(ur_program_handle_t, urKernelGetInfo(kernel, UR_KERNEL_INFO_PROGRAM)),
        rig.program()
    );
    let most = info!(
        usize,
        urKernelGetGroupInfo(kernel, rig.device, UR_KERNEL_GROUP_INFO_WORK_GROUP_SIZE)
    );
    let sub_group = info!(
        u32,
        urKernelGetSubGroupInfo(kernel, rig.device, UR_KERNEL_SUB_GROUP_INFO_MAX_SUB_GROUP_SIZE)
    );
    assert!(most >= 256 && most % sub_group as usize == 0, "{most} and {sub_group}");
}

fn every_work_item_runs_once(rig: &Rig) {
    for global in [&[1][..], &[1009], &[33, 7], &[5, 6, 70], &[2, 1 << 17]] {
        check_ids(rig, rig.program(), global, [0; 3], null());
    }
    assert_eq!(check_ids(rig, rig.program(), &[8, 6, 4], [0; 3], [4, 3, 2].as_ptr()), 24);
}

fn a_global_offset_shifts_the_ids(rig: &Rig) {
    check_ids(rig, rig.program(), &[64], [1000, 0, 0], null());
    check_ids(rig, rig.program(), &[4, 3, 2], [0, 20, 300], null());
}

fn the_default_group_is_a_good_one(rig: &Rig) {
    let (kernel, queue) = (rig.kernel(c"ids"), rig.queue(IN_ORDER));
    for global in [&[1 << 16][..], &[100_000], &[4, 256, 16]] {
        let mut suggested = [1; 3];
        ok!(urKernelGetSuggestedLocalWorkSize(
            kernel.0,
            queue.0,
            global.len() as u32,
            [0; 3].as_ptr(),
            global.as_ptr(),
            suggested.as_mut_ptr()
        ));
        let size = check_ids(rig, rig.program(), global, [0; 3], null());
        assert!(
            size >= 64 && size == suggested.iter().product(),
            "{size} and {suggested:?} for {global:?}"
        );
    }
}

fn a_required_group_is_the_default(rig: &Rig) {
    // Its size in bits, as a `u64`, then the shape.
    let mut value = [64_u32, 0, 4, 2];
    let program = rig.build(&[ur_program_metadata_t {
        pName: c"ids@reqd_work_group_size".as_ptr(),
        type_: UR_PROGRAM_METADATA_TYPE_BYTE_ARRAY,
        size: size_of_val(&value),
        value: ur_program_metadata_value_t { pData: value.as_mut_ptr().cast() },
    }]);
    let (kernel, queue) =
        (rig.kernel_of(program, c"ids").pointer(0, null_mut()).0, rig.queue(IN_ORDER).0);
    assert_eq!(
        info!(
            [usize; 3],
            urKernelGetGroupInfo(kernel, rig.device, UR_KERNEL_GROUP_INFO_COMPILE_WORK_GROUP_SIZE)
        ),
        [4, 2, 1]
    );
    let other = call!(urEnqueueKernelLaunch(
        queue,
        kernel,
        2,
        null(),
        [8, 8].as_ptr(),
        [2, 4].as_ptr(),
        0,
        null(),
        0,
        null(),
        null_mut()
    ));
    assert_eq!(other, UR_RESULT_ERROR_INVALID_WORK_GROUP_SIZE);
    assert_eq!(check_ids(rig, program, &[16, 16], [0; 3], null()), 8);
}

fn check_reverse(rig: &Rig, bytes: usize) {
    let (queue, data) = (rig.queue(IN_ORDER), rig.upload(&Vec::from_iter(0..128_u32)));
    let kernel = rig.kernel(c"reverse").pointer(0, data).0;
    ok!(urKernelSetArgLocal(kernel, 2, 128, null()));
    ok!(urKernelSetArgLocal(kernel, 1, bytes, null()));
    enqueue!(urEnqueueKernelLaunch(queue.0, kernel, 1, null(), &128, &32, 0, null()), &[]);
    assert_eq!(
        queue.read::<u32>(data, 128),
        Vec::from_iter((0..128).map(|index| (index ^ 31) + 7))
    );
}

fn local_arguments_do_not_overlap(rig: &Rig) {
    check_reverse(rig, 1);
}

fn all_local_memory_can_be_used(rig: &Rig) {
    check_reverse(
        rig,
        info!(u64, urDeviceGetInfo(rig.device, UR_DEVICE_INFO_LOCAL_MEM_SIZE)) as usize - 128,
    );
}

fn a_launch_keeps_the_arguments_it_had(rig: &Rig) {
    let (queue, gate, mix) = (rig.queue(IN_ORDER), rig.gate(), rig.kernel(c"mix"));
    let (pointer, buffer) = (rig.upload(&[1_u32]), rig.buffer(&[2_u32]));
    queue.launch(gate.kernel, 1, &[]);
    queue.launch(mix.pointer(0, pointer).value(1, 10_u32), 1, &[]);
    queue.launch(mix.buffer(0, buffer).value(1, 20_u32), 1, &[]);
    mix.value(1, 30_u32);
    gate.open();
    assert_eq!(
        (queue.read::<u32>(pointer, 1), queue.read_buffer::<u32>(buffer, 1)),
        (vec![13], vec![26])
    );
}

fn an_empty_range_does_nothing(rig: &Rig) {
    let (queue, data) = (rig.queue(IN_ORDER), rig.upload(&[1_u32]));
    queue.launch(rig.kernel(c"mix").pointer(0, data).value(1, 1_u32), 0, &[]).wait();
    assert_eq!(queue.read::<u32>(data, 1), [1]);
}
