//! Programs: building and linking them, their global variables, and their assertions.

use super::prelude::*;

cases![
    a_program_describes_itself,
    compiled_programs_link_into_one,
    a_link_resolves_symbols_or_has_a_log,
    a_global_variable_is_written_and_read,
    a_failed_assertion_is_an_error_of_every_wait,
    a_faulting_kernel_fails_all_that_is_pending,
];

const PTX: &str = ".version 7.0\n.target sm_50\n.address_size 64\n";
/// `mix` for one work-item, which needs the other's function.
const CALLER: &str = ".extern .func (.param .u32 out) triple(.param .u32 in);
.visible .entry mix(.param .u64 data, .param .u32 value)
{
    .reg .u32 %old, %new;
    .reg .u64 %at;
    .param .u32 in;
    .param .u32 out;
    ld.param.u64 %at, [data];
    ld.u32 %old, [%at];
    st.param.u32 [in], %old;
    call (out), triple, (in);
    ld.param.u32 %old, [out];
    ld.param.u32 %new, [value];
    add.u32 %new, %old, %new;
    st.u32 [%at], %new;
    ret;
}";
const CALLEE: &str = ".visible .func (.param .u32 out) triple(.param .u32 in)
{
    .reg .u32 %value;
    ld.param.u32 %value, [in];
    mul.lo.u32 %value, %value, 3;
    st.param.u32 [out], %value;
    ret;
}";
/// What `assert(false)` compiles to.
const ASSERTION: &str = ".extern .func __assertfail(.param .b64 text, .param .b64 file, .param .b32 line, .param .b64 function, .param .b64 width);
.global .align 1 .b8 expected[9] = {101, 120, 112, 101, 99, 116, 101, 100, 0};
.visible .entry fail()
{
    .reg .u64 %text;
    .param .b64 text;
    .param .b64 file;
    .param .b32 line;
    .param .b64 function;
    .param .b64 width;
    cvta.global.u64 %text, expected;
    st.param.b64 [text], %text;
    st.param.b64 [file], %text;
    st.param.b32 [line], 1;
    st.param.b64 [function], %text;
    st.param.b64 [width], 1;
    call __assertfail, (text, file, line, function, width);
    ret;
}";

fn of_ptx(rig: &Rig, body: &str) -> ur_program_handle_t {
    if rig.backend() != UR_BACKEND_CUDA {
        skip("its kernels are PTX");
    }
    rig.try_program(format!("{PTX}{body}\n\0").as_bytes(), &[]).unwrap()
}

fn binary_type(rig: &Rig, program: ur_program_handle_t) -> ur_program_binary_type_t {
    info!(u32, urProgramGetBuildInfo(program, rig.device, UR_PROGRAM_BUILD_INFO_BINARY_TYPE))
}

/// Runs a program's `mix`, and releases the program.
fn check_mix(rig: &Rig, program: ur_program_handle_t) {
    assert_eq!(binary_type(rig, program), UR_PROGRAM_BINARY_TYPE_EXECUTABLE);
    let (queue, data) = (rig.queue(IN_ORDER), rig.upload(&[2_u32]));
    queue.launch(rig.kernel_of(program, c"mix").pointer(0, data).value(1, 1_u32), 1, &[]);
    assert_eq!(queue.read::<u32>(data, 1), [7]);
    ok!(urProgramRelease(program));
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

fn compiled_programs_link_into_one(rig: &Rig) {
    let (context, device) = (rig.context, &mut { rig.device });
    let programs = [(); 3].map(|()| rig.try_program(&rig.image(), &[]).unwrap());
    ok!(urProgramCompile(context, programs[0], null()));
    assert_eq!(binary_type(rig, programs[0]), UR_PROGRAM_BINARY_TYPE_COMPILED_OBJECT);
    check_mix(rig, get!(urProgramLink(context, 1, programs.as_ptr(), null())));

    check_mix(
        rig,
        if has!(urProgramLinkExp) {
            ok!(urProgramCompileExp(programs[1], 1, device, null()));
            ok!(urProgramBuildExp(programs[2], 1, device, c"-O1".as_ptr()));
            get!(urProgramLinkExp(context, 1, device, 2, programs.as_ptr(), null()))
        } else {
            refused!(
                UR_RESULT_ERROR_INVALID_ENUMERATION,
                urProgramBuildExp_2026_0(programs[2], 1, device, 1 << 9, null())
            );
            ok!(urProgramCompileExp_2026_0(programs[1], 1, device, 0, null()));
            ok!(urProgramBuildExp_2026_0(programs[2], 1, device, 0, c"-O1".as_ptr()));
            get!(urProgramLinkExp_2026_0(context, 1, device, 0, 2, programs.as_ptr(), null()))
        },
    );
    assert_eq!(
        text!(urProgramGetBuildInfo(programs[2], rig.device, UR_PROGRAM_BUILD_INFO_OPTIONS)),
        "-O1"
    );

    let mut none = programs[0];
    refused!(
        UR_RESULT_ERROR_INVALID_SIZE,
        urProgramLink(context, 0, programs.as_ptr(), null(), &mut none)
    );
    assert!(none.is_null());
}

fn a_link_resolves_symbols_or_has_a_log(rig: &Rig) {
    let programs = [CALLEE, CALLER, ""].map(|body| of_ptx(rig, body));
    programs.iter().for_each(|&program| ok!(urProgramCompile(rig.context, program, null())));
    check_mix(rig, get!(urProgramLink(rig.context, 2, programs.as_ptr(), null())));

    let mut failed = null_mut();
    refused!(
        UR_RESULT_ERROR_PROGRAM_LINK_FAILURE,
        urProgramLink(rig.context, 2, programs[1..].as_ptr(), null(), &mut failed)
    );
    let log = text!(urProgramGetBuildInfo(failed, rig.device, UR_PROGRAM_BUILD_INFO_LOG));
    assert!(log.contains("triple"), "{log}");
    ok!(urProgramRelease(failed));
}

fn a_global_variable_is_written_and_read(rig: &Rig) {
    rig.needs(UR_DEVICE_INFO_GLOBAL_VARIABLE_SUPPORT, "the device has no global variables");
    // Its size in bits, as a `u64`, then the symbol.
    let mut symbol = [&56_u64.to_le_bytes()[..], b"counter"].concat();
    let program = rig.build(&[ur_program_metadata_t {
        pName: c"uid@global_id_mapping".as_ptr(),
        type_: UR_PROGRAM_METADATA_TYPE_BYTE_ARRAY,
        size: symbol.len(),
        value: ur_program_metadata_value_t { pData: symbol.as_mut_ptr().cast() },
    }]);
    let (queue, name, mut size, mut words) =
        (rig.queue(PROFILING), c"uid".as_ptr(), 0, [1_u32, 2, 3, 4]);
    let (pointer, host) = (
        get!(urProgramGetGlobalVariablePointer(rig.device, program, name, &mut size)),
        words.as_mut_ptr().cast(),
    );
    assert_eq!(size, 16);
    enqueue!(urEnqueueDeviceGlobalVariableWrite(queue.0, program, name, false, 16, 0, host), &[])
        .times()
        .ordered();
    queue.launch(rig.kernel(c"mix").pointer(0, pointer).value(1, 1_u32), 4, &[]);
    enqueue!(urEnqueueDeviceGlobalVariableRead(queue.0, program, name, true, 8, 8, host), &[]);
    assert_eq!(words, [10, 13, 3, 4]);

    refused!(
        UR_RESULT_ERROR_INVALID_SIZE,
        urEnqueueDeviceGlobalVariableRead(
            queue.0,
            program,
            name,
            true,
            8,
            12,
            host,
            0,
            null(),
            null_mut()
        )
    );
    refused!(
        UR_RESULT_ERROR_INVALID_VALUE,
        urProgramGetGlobalVariablePointer(
            rig.device,
            program,
            c"absent".as_ptr(),
            null_mut(),
            &mut null_mut()
        )
    );
}

fn a_failed_assertion_is_an_error_of_every_wait(rig: &Rig) {
    let (queue, program) = (rig.queue(PROFILING), of_ptx(rig, ASSERTION));
    rig.needs(UR_DEVICE_INFO_USE_NATIVE_ASSERT, "the device has no assertions of its own");
    ok!(urProgramBuild(rig.context, program, null()));
    let event = queue.launch(rig.kernel_of(program, c"fail"), 1, &[]);
    refused!(UR_RESULT_ERROR_DEVICE_LOST, urEventWait(1, &event.0));
    assert!(api::last_error().contains("CUDA_ERROR_ASSERT"), "{}", api::last_error());
    refused!(UR_RESULT_ERROR_DEVICE_LOST, urQueueFinish(queue.0));
    refused!(
        UR_RESULT_ERROR_DEVICE_LOST,
        urEventGetProfilingInfo(event.0, UR_PROFILING_INFO_COMMAND_END, 0, null_mut(), &mut 0)
    );
    assert_eq!(event.status(), UR_EVENT_STATUS_ERROR);
    std::panic::resume_unwind(Box::new(Spent));
}

fn a_faulting_kernel_fails_all_that_is_pending(rig: &Rig) {
    // A stand-in would make the same fault in this process, so it gets a failed assertion.
    let is_real = !text!(urDeviceGetInfo(rig.device, UR_DEVICE_INFO_NAME)).starts_with("Stand-in");
    let (asserting, [queue, other]) =
        (of_ptx(rig, ASSERTION), [PROFILING; 2].map(|it| rig.queue(it)));
    ok!(urProgramBuild(rig.context, asserting, null()));
    let faulting = if is_real {
        rig.kernel(c"mix").pointer(0, 8 as _).value(1, 1_u32)
    } else {
        rig.kernel_of(asserting, c"fail")
    };
    let (gate, spin) = (rig.gate(), rig.spin(1000).0);
    let sound = queue.launch(spin, 1, &[]);
    let before = sound.times();

    queue.launch(gate.kernel, 1, &[]);
    let fault = queue.launch(faulting, 1, &[]);
    let pending = [queue.launch(spin, 1, &[]), other.tag(&[&fault]), fault];
    std::thread::scope(|scope| {
        pending.iter().for_each(|event| {
            _ = scope
                .spawn(move || refused!(UR_RESULT_ERROR_DEVICE_LOST, urEventWait(1, &{ event }.0)))
        });
        gate.open();
    });
    for (event, which) in pending.iter().flat_map(|it| {
        [UR_PROFILING_INFO_COMMAND_START, UR_PROFILING_INFO_COMMAND_END].map(|which| (it, which))
    }) {
        refused!(
            UR_RESULT_ERROR_DEVICE_LOST,
            urEventGetProfilingInfo(event.0, which, 8, [0_u64].as_mut_ptr().cast(), null_mut())
        );
    }
    refused!(UR_RESULT_ERROR_DEVICE_LOST, urQueueFinish(other.0));
    assert_eq!(sound.times(), before);
    std::panic::resume_unwind(Box::new(Spent));
}
