//! Makes each call of the driver fail in turn, at each of its uses.

use std::cell::Cell;
use std::ptr::{null, null_mut};

use libloading::Library;
use urtick_bench::soak::{left_over, live_objects};
use urtick_conformance::rig::{OUT_OF_ORDER, PROFILING, Rig, buffer_properties, queue_properties};
use urtick_conformance::{api, call, ok};
use urtick_sys::*;

/// The library that fails the calls.
struct Faults {
    library: Library,
    was_told: Cell<bool>,
}

impl Faults {
    fn new() -> Self {
        let name = if std::env::var(super::ADAPTER).unwrap().contains("hip") {
            "libamdhip64.so.7"
        } else {
            "libcuda.so.1"
        };
        // SAFETY: it is our own library.
        Self { library: unsafe { Library::new(name) }.unwrap(), was_told: false.into() }
    }

    fn fail_after(&self, count: isize) {
        self.was_told.set(false);
        // SAFETY: this is its type.
        (unsafe { self.library.get::<extern "C" fn(isize)>(b"standin_fail_after") }.unwrap())(
            count,
        );
    }

    fn failed(&self) -> &'static str {
        let mut length = 0;
        // SAFETY: this is its type, and it gives a static string.
        unsafe {
            let first = self
                .library
                .get::<extern "C" fn(&mut usize) -> *const u8>(b"standin_failed")
                .unwrap()(&mut length);
            std::str::from_utf8(std::slice::from_raw_parts(first, length)).unwrap()
        }
    }

    /// A call may fail only for the driver's reason, and has to say so. It then works when repeated.
    fn surely(&self, what: &str, mut call: impl FnMut() -> ur_result_t) {
        let result = call();
        if result == UR_RESULT_SUCCESS {
            return;
        }
        let (message, failed) = (api::last_error(), self.failed());
        let is_right = [UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY, UR_RESULT_ERROR_OUT_OF_HOST_MEMORY]
            .contains(&result);
        let is_named = !failed.is_empty() && message.contains(failed.trim_end_matches("_v2"));
        assert!(
            is_right && is_named && !self.was_told.replace(true),
            "after {failed:?} failed, {what} gave {}: {message}",
            api::name(result)
        );
        assert_eq!(
            call(),
            UR_RESULT_SUCCESS,
            "after {failed} failed, {what} does not work again: {}",
            api::last_error()
        );
    }
}

/// Uses every kind of object. Each command gives the same result if it runs twice.
fn work(faults: &Faults, mut device: ur_device_handle_t, image: &[u8]) {
    macro_rules! must {
        ($function:ident($($argument:expr),*)) => { faults.surely(stringify!($function), || call!($function($($argument),*))) };
    }
    macro_rules! make {
        ($function:ident($($argument:expr),*)) => {{
            let mut made = Default::default();
            must!($function($($argument,)* &mut made));
            made
        }};
    }
    let context = make!(urContextCreate(1, &device, null()));
    let queues = [PROFILING, PROFILING | OUT_OF_ORDER]
        .map(|flags| make!(urQueueCreate(context, device, &queue_properties(flags))));
    let memory = make!(urUSMDeviceAlloc(context, device, null(), null_mut(), 4096));
    let large = make!(urUSMDeviceAlloc(context, device, null(), null_mut(), 5 << 20));
    let pinned = make!(urUSMHostAlloc(context, null(), null_mut(), 4096));
    let (mut data, mut read) = ([5_u32; 16], [0_u32; 16]);
    let buffer = make!(urMemBufferCreate(
        context,
        UR_MEM_FLAG_ALLOC_COPY_HOST_POINTER,
        64,
        &buffer_properties(data.as_mut_ptr().cast())
    ));
    let program = make!(urProgramCreateWithBinary(
        context,
        1,
        &mut device,
        &mut image.len(),
        &mut image.as_ptr(),
        null()
    ));
    must!(urProgramBuild(context, program, null()));
    let kernel = make!(urKernelCreate(program, c"spin".as_ptr()));
    must!(urKernelSetArgValue(kernel, 0, 8, null(), [0_u64].as_ptr().cast()));
    must!(urKernelSetArgPointer(kernel, 1, null(), large));
    let description = ur_exp_command_buffer_desc_t { isInOrder: 1, ..Default::default() };
    let graph = make!(urCommandBufferCreateExp(context, device, &description));
    must!(urCommandBufferAppendKernelLaunchExp(
        graph,
        kernel,
        1,
        &0,
        &1,
        &1,
        0,
        null_mut(),
        0,
        null(),
        0,
        null(),
        &mut 0,
        null_mut(),
        null_mut()
    ));
    must!(urCommandBufferAppendUSMMemcpyExp(
        graph,
        pinned,
        memory,
        64,
        0,
        null(),
        0,
        null(),
        &mut 0,
        null_mut(),
        null_mut()
    ));
    must!(urCommandBufferFinalizeExp(graph));

    let [first, second] = queues;
    let filled = make!(urEnqueueUSMFill(first, memory, 4, [9_u32].as_ptr().cast(), 64, 0, null()));
    let launched =
        make!(urEnqueueKernelLaunch(second, kernel, 1, &0, &1, &1, 0, null(), 1, &filled));
    must!(urEnqueueKernelLaunch(second, kernel, 1, &0, &1, &1, 0, null(), 0, null(), null_mut()));
    let tag = make!(urEnqueueTimestampRecordingExp(second, false, 0, null()));
    let replayed = make!(urEnqueueCommandBufferExp(first, graph, 1, &tag));
    must!(urEnqueueMemBufferRead(
        second,
        buffer,
        true,
        0,
        64,
        read.as_mut_ptr().cast(),
        0,
        null(),
        null_mut()
    ));
    must!(urEventWait(1, &replayed));
    queues.iter().for_each(|&queue| must!(urQueueFinish(queue)));
    let events = [filled, launched, tag, replayed];
    let times = events.map(|event| {
        [UR_PROFILING_INFO_COMMAND_START, UR_PROFILING_INFO_COMMAND_END].map(|which| {
            let mut time = 0_u64;
            must!(urEventGetProfilingInfo(event, which, 8, (&raw mut time).cast(), null_mut()));
            time
        })
    });
    // SAFETY: pinned memory is the host's to read, and the queues are done.
    let copied = unsafe { pinned.cast::<[u32; 16]>().read() };
    assert!(
        times.as_flattened().is_sorted() && (copied, read) == ([9; 16], data),
        "after {:?} failed: {times:?} {copied:?} {read:?}",
        faults.failed()
    );

    events.iter().for_each(|&event| ok!(urEventRelease(event)));
    ok!(urCommandBufferReleaseExp(graph));
    ok!(urKernelRelease(kernel));
    ok!(urProgramRelease(program));
    ok!(urMemRelease(buffer));
    [memory, large, pinned].iter().for_each(|&it| ok!(urUSMFree(context, it)));
    queues.iter().for_each(|&queue| ok!(urQueueRelease(queue)));
    ok!(urContextRelease(context));
}

/// The first device and the suite's kernels for it.
fn device() -> Result<(ur_device_handle_t, Vec<u8>), String> {
    Rig::new().map(|rig| (rig.device, rig.image()))
}

pub fn each_in_turn() {
    let (faults, (device, image)) = (Faults::new(), device().unwrap());
    work(&faults, device, &image);
    std::thread::sleep(std::time::Duration::from_millis(500));
    let before = live_objects().unwrap();
    // Some calls come only in some runs, so a few that reach no fault are the end.
    let (mut count, mut unreached) = (0, 0);
    while unreached < 3 {
        faults.fail_after(count);
        work(&faults, device, &image);
        let failed = faults.failed();
        faults.fail_after(-1);
        assert_eq!(left_over(before), 0, "objects are left after call {count}, {failed}, failed");
        (count, unreached) = (count + 1, if failed.is_empty() { unreached + 1 } else { 0 });
    }
    assert!(count > 100, "only {count} calls were made");
}

/// For the calls that a process makes only once. Prints the one that failed.
pub fn at_start(after: isize) {
    let faults = Faults::new();
    faults.fail_after(after);
    match device() {
        Ok((device, image)) => work(&faults, device, &image),
        Err(why) => assert!(!faults.failed().is_empty() && why.contains(faults.failed()), "{why}"),
    }
    print!("{}", faults.failed());
}
