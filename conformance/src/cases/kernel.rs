//! Kernels, their arguments and their ranges.

use super::prelude::*;

cases![
    a_kernel_describes_itself,
    every_work_item_runs_once,
    a_global_offset_shifts_the_ids,
    the_default_group_is_a_good_one,
    a_required_group_is_the_default,
    local_arguments_do_not_overlap,
    all_local_memory_can_be_used,
    scratch_memory_comes_before_local_arguments,
    arguments_can_come_with_the_launch,
    a_cooperative_launch_has_as_many_groups_as_suggested,
    clusters_divide_the_groups,
    a_launch_keeps_the_arguments_it_had,
    an_empty_range_does_nothing,
];

/// Launches `ids`, checks every work-item's id, and returns the size of a work-group.
fn check_ids(
    rig: &Rig,
    program: ur_program_handle_t,
    global: &[usize],
    offset: [usize; 3],
    group: &[usize],
) -> usize {
    let (queue, count) = (rig.queue(IN_ORDER), global.iter().product::<usize>());
    let out = rig.usm(UR_USM_TYPE_DEVICE, 16 * count);
    let kernel = rig.kernel_of(program, c"ids").pointer(0, out);
    Launch { offset: &offset, group, ..Launch::new(queue, kernel, global) }.submit(&[]);
    let seen = queue.read::<[u32; 4]>(out, count);
    let (width, height) = (global[0], global.get(1).copied().unwrap_or(1));
    for (index, entry) in seen.iter().enumerate() {
        let id = [index % width, index / width % height, index / width / height];
        let expected = [0, 1, 2].map(|axis| (id[axis] + offset[axis]) as u32);
        assert_eq!(entry[..3], expected, "in {global:?}");
    }
    seen[0][3] as usize
}

fn a_kernel_describes_itself(rig: &Rig) {
    let kernel = rig.spin(0).0.0;
    assert_eq!(text!(urKernelGetInfo(kernel, UR_KERNEL_INFO_FUNCTION_NAME)), "spin");
    // HIP cannot tell, so there the answer is the number that were set.
    if rig.backend() != UR_BACKEND_HIP || has!(urKernelSetArgValue) {
        assert_eq!(info!(u32, urKernelGetInfo(kernel, UR_KERNEL_INFO_NUM_ARGS)), 2);
    }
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
        check_ids(rig, rig.program(), global, [0; 3], &[]);
    }
    assert_eq!(check_ids(rig, rig.program(), &[8, 6, 4], [0; 3], &[4, 3, 2]), 24);
}

fn a_global_offset_shifts_the_ids(rig: &Rig) {
    check_ids(rig, rig.program(), &[64], [1000, 0, 0], &[]);
    check_ids(rig, rig.program(), &[4, 3, 2], [0, 20, 300], &[]);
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
        let size = check_ids(rig, rig.program(), global, [0; 3], &[]);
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
        (rig.kernel_of(program, c"ids").pointer(0, null_mut()), rig.queue(IN_ORDER));
    assert_eq!(
        info!(
            [usize; 3],
            urKernelGetGroupInfo(
                kernel.0,
                rig.device,
                UR_KERNEL_GROUP_INFO_COMPILE_WORK_GROUP_SIZE
            )
        ),
        [4, 2, 1]
    );
    let other =
        Launch { group: &[2, 4], ..Launch::new(queue, kernel, &[8, 8]) }.call(&[], null_mut());
    assert_eq!(other, UR_RESULT_ERROR_INVALID_WORK_GROUP_SIZE);
    assert_eq!(check_ids(rig, program, &[16, 16], [0; 3], &[]), 8);
}

/// Launches `reverse`, to which `complete` has given its local memory.
fn check_reverse(rig: &Rig, complete: impl FnOnce(Launch<'static>) -> Launch<'static>) {
    let (queue, data) = (rig.queue(IN_ORDER), rig.upload(&Vec::from_iter(0..128_u32)));
    let kernel = rig.kernel(c"reverse").pointer(0, data);
    complete(Launch { group: &[32], ..Launch::new(queue, kernel, &[128]) }).submit(&[]);
    assert_eq!(
        queue.read::<u32>(data, 128),
        Vec::from_iter((0..128).map(|index| (index ^ 31) + 7))
    );
}

fn local_arguments_do_not_overlap(rig: &Rig) {
    check_reverse(rig, |it| Launch { kernel: it.kernel.local(2, 128).local(1, 1), ..it });
}

fn all_local_memory_can_be_used(rig: &Rig) {
    let all = info!(u64, urDeviceGetInfo(rig.device, UR_DEVICE_INFO_LOCAL_MEM_SIZE)) as usize;
    check_reverse(rig, |it| Launch { kernel: it.kernel.local(2, 128).local(1, all - 128), ..it });
}

/// The kernel is told that its words are at offset 0, where nothing but the scratch memory is.
fn scratch_memory_comes_before_local_arguments(rig: &Rig) {
    check_reverse(rig, |it| Launch {
        kernel: it.kernel.value(2, 0_u32).local(1, 1),
        scratch: 128,
        ..it
    });
}

fn arguments_can_come_with_the_launch(rig: &Rig) {
    needs!(urEnqueueKernelLaunchWithArgsExp);
    check_reverse(rig, |it| {
        let kernel =
            it.kernel.with_launch(1, Argument::Local(1)).with_launch(2, Argument::Local(128));
        Launch { kernel, with_arguments: true, ..it }
    });
    let (queue, buffer) = (rig.queue(IN_ORDER), rig.buffer(&[2_u32]));
    let mix = rig
        .kernel(c"mix")
        .with_launch(0, Argument::Buffer(buffer as usize))
        .with_launch(1, Argument::Value(5_u32.to_ne_bytes().into()));
    Launch { with_arguments: true, ..Launch::new(queue, mix, &[1]) }.post();
    assert_eq!(queue.read_buffer::<u32>(buffer, 1), [11]);
}

/// Skips the case unless the device has a kind of launch, once a launch of it has been refused.
fn needs_launch(rig: &Rig, flag: u32, launch: Launch<'_>, why: &'static str) {
    if info!(u32, urDeviceGetInfo(rig.device, UR_DEVICE_INFO_KERNEL_LAUNCH_CAPABILITIES)) & flag
        == 0
    {
        launch.refused(UR_RESULT_ERROR_INVALID_OPERATION);
        skip(why);
    }
}

fn a_cooperative_launch_has_as_many_groups_as_suggested(rig: &Rig) {
    let (queue, mix) =
        (rig.queue(PROFILING), rig.kernel(c"mix").pointer(0, null_mut()).value(1, 4_u32));
    let launch = Launch { cooperative: true, group: &[256], ..Launch::new(queue, mix, &[256]) };
    needs_launch(
        rig,
        UR_KERNEL_LAUNCH_PROPERTIES_FLAG_COOPERATIVE,
        launch,
        "the device has no cooperative launches",
    );
    let most = |size: usize, local| -> u32 {
        get!(urKernelSuggestMaxCooperativeGroupCount(mix.0, rig.device, 1, &size, local))
    };
    let units = info!(u32, urDeviceGetInfo(rig.device, UR_DEVICE_INFO_MAX_COMPUTE_UNITS));
    assert!(
        (units..most(256, 0)).contains(&most(256, 40 << 10)),
        "{} of {}",
        most(256, 40 << 10),
        most(256, 0)
    );
    assert_eq!([most(1 << 20, 0), most(256, 1 << 30)], [0; 2]);

    let count = 256 * most(256, 0) as usize;
    let data = rig.upload(&vec![1_u32; count]);
    mix.pointer(0, data);
    Launch { global: &[2 * count], ..launch }.refused(UR_RESULT_ERROR_OUT_OF_RESOURCES);
    Launch { global: &[count], ..launch }.submit(&[]).times().ordered();
    assert!(queue.read::<u32>(data, count) == vec![7; count]);
}

/// A cluster's dimensions come in SYCL's order, the reverse of the range's.
fn clusters_divide_the_groups(rig: &Rig) {
    let (queue, out) = (rig.queue(IN_ORDER), rig.usm(UR_USM_TYPE_DEVICE, 16 * 384));
    let launch = Launch {
        group: &[32, 1],
        ..Launch::new(queue, rig.kernel(c"ids").pointer(0, out), &[128, 3])
    };
    let fitting = Launch { cluster: Some([1, 2, 1]), ..launch };
    needs_launch(
        rig,
        UR_KERNEL_LAUNCH_PROPERTIES_FLAG_CLUSTER_DIMENSION,
        fitting,
        "the device has no clusters",
    );
    Launch { cluster: Some([2, 1, 1]), ..launch }.refused(UR_RESULT_ERROR_INVALID_VALUE);
    fitting.post();
    assert_eq!(queue.read::<[u32; 4]>(out, 384)[383], [127, 2, 0, 32]);
}

fn a_launch_keeps_the_arguments_it_had(rig: &Rig) {
    let (queue, gate, mix) = (rig.queue(IN_ORDER), rig.gate(), rig.kernel(c"mix"));
    let (pointer, buffer) = (rig.upload(&[1_u32]), rig.buffer(&[2_u32]));
    queue.launch(gate.kernel, 1, &[]);
    queue.launch(mix.pointer(0, pointer).value(1, 10_u32), 1, &[]);
    // A value may be wider than its parameter.
    queue.launch(mix.buffer(0, buffer).value(1, 20_u64), 1, &[]);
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
