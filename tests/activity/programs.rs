//! Programs that call the adapter through its C ABI, and whose kernels have known lengths.

use std::ffi::CStr;
use std::os::fd::IntoRawFd;
use std::ptr::{null, null_mut};
use std::time::Duration;

use urtick_conformance::handles::Queue;
use urtick_conformance::image::{Description, export_chain, memory_file};
use urtick_conformance::launch::{Kernel, Launch};
use urtick_conformance::native_command::submit_native;
use urtick_conformance::rig::{IN_ORDER, OUT_OF_ORDER, PROFILING, Rig};
use urtick_conformance::{call, get, ok};
use urtick_sys::*;

use crate::Functions;
use crate::common::{CUDA, eventually, load_adapter, named};
use crate::loading::mapped_cuptis;
use crate::standin::{Gpu, MODELLED_KERNELS, OtherProfiler, count};

pub fn all() -> Functions {
    named![fn();
        launches_of_growing_length,
        calls_a_library,
        calls_a_library_of_two_devices,
        launches_a_bad_kernel,
        touches_managed_memory,
        copies_images_between_semaphores,
        starts_another_profiler,
        reads_an_event,
        prints_why_there_is_no_device,
    ]
}

/// The adapter, with [`MODELLED_KERNELS`] built.
pub struct Application {
    pub rig: Rig,
    program: ur_program_handle_t,
}

impl Application {
    pub fn new() -> Self {
        let rig = load_adapter(CUDA).unwrap();
        let program = rig.try_program(MODELLED_KERNELS, &[]).unwrap();
        ok!(urProgramBuild(rig.context, program, null()));
        Self { rig, program }
    }

    pub fn kernel(&self, name: &CStr, micros: u64) -> Kernel {
        self.rig.kernel_of(self.program, name).value(0, micros * 1000)
    }

    /// Launches a kernel without an event, and waits for it.
    fn run(&self, queue: Queue, name: &CStr, micros: u64) {
        Launch::new(queue, self.kernel(name, micros), &[1]).post();
        queue.finish();
    }
}

/// Runs kernels of 1 to 400 µs, on two queues in turn. Prints how many timed markers that took.
fn launches_of_growing_length() {
    let application = Application::new();
    let queues = [IN_ORDER, OUT_OF_ORDER].map(|flags| application.rig.queue(flags));
    let before = count(c"own timed records");
    for micros in 1..=400 {
        application.run(queues[micros as usize % 2], c"modelled", micros);
    }
    print!("{}", count(c"own timed records") - before);
}

/// Between kernels of its own of 10, 20 and 30 µs, a library runs kernels: of 100 µs on the
/// library's stream, of 200 and 300 µs within a native command, and of 400 µs on the queue's stream.
fn calls_a_library() {
    let application = Application::new();
    let queue = application.rig.queue(IN_ORDER);
    let library = Gpu::new(0);
    let own_stream = library.stream();
    let run = |stream: &_, micros| {
        library.run(stream, c"modelled_library", Duration::from_micros(micros));
    };

    application.run(queue, c"modelled", 10);
    run(&own_stream, 100);
    submit_native(queue, &[], &[], |handle| {
        run(&library.borrow_stream(handle), 200);
        run(&own_stream, 300);
    })
    .wait();
    application.run(queue, c"modelled", 20);
    run(&library.borrow_stream(get!(urQueueGetNativeHandle(queue.0, null_mut()))), 400);
    application.run(queue, c"modelled", 30);
}

/// Within a native command, a library runs a kernel of 100 µs on the queue's device, and one of
/// 200 µs on another.
fn calls_a_library_of_two_devices() {
    let application = Application::new();
    let libraries = [(Gpu::new(0), 100), (Gpu::new(1), 200)];
    submit_native(application.rig.queue(IN_ORDER), &[], &[], |_| {
        for (library, micros) in &libraries {
            library.run(&library.stream(), c"modelled_library", Duration::from_micros(*micros));
        }
    })
    .wait();
}

/// Runs kernels of 10 to 90 µs, of which that of 50 µs is the one that `URTICK_TEST_KERNEL` names.
/// With `URTICK_TEST_EXPOSE` it first takes the queue's stream, so that its kernels need ids.
fn launches_a_bad_kernel() {
    let bad = std::ffi::CString::new(std::env::var("URTICK_TEST_KERNEL").unwrap()).unwrap();
    let application = Application::new();
    let queue = application.rig.queue(IN_ORDER);
    if std::env::var_os("URTICK_TEST_EXPOSE").is_some() {
        let _stream: usize = get!(urQueueGetNativeHandle(queue.0, null_mut()));
    }
    for micros in (10..=90).step_by(10) {
        application.run(queue, if micros == 50 { &bad } else { c"modelled" }, micros);
    }
}

fn touches_managed_memory() {
    let application = Application::new();
    application.run(application.rig.queue(IN_ORDER), c"modelled_paging", 100);
}

/// Runs kernels of 10 µs until the adapter has noticed the other profiler, and then one of 50 ms.
fn starts_another_profiler() {
    let application = Application::new();
    let queue = application.rig.queue(IN_ORDER);
    application.run(queue, c"modelled", 10);

    let other = OtherProfiler::start();
    // This brings back the buffer that the adapter had lent.
    other.kernels_seen();
    let mut launches = 0;
    let uses_markers = eventually(|| {
        let before = count(c"own timed records");
        application.run(queue, c"modelled", 10);
        launches += 1;
        count(c"own timed records") > before
    });
    assert!(uses_markers);
    application.run(queue, c"modelled", 50_000);
    assert_eq!(other.kernels_seen(), launches + 1);
}

/// Prints whether CUPTI is loaded after an event's times have been read.
fn reads_an_event() {
    let application = Application::new();
    let queue = application.rig.queue(PROFILING);
    queue.launch(application.kernel(c"modelled", 10), 1, &[]).times().ordered();
    print!("{}", !mapped_cuptis().is_empty());
}

fn prints_why_there_is_no_device() {
    print!("{}", load_adapter(CUDA).expect_err("there is a device"));
}

/// Signals a semaphore and waits for it. Then copies 64 bytes from pinned memory into an image of
/// 256, 32 from there into another, and 16 from that into pageable memory.
fn copies_images_between_semaphores() {
    let rig = load_adapter(CUDA).unwrap();
    let Rig { context, device, .. } = rig;
    let queue = rig.queue(IN_ORDER);
    let chain = export_chain(memory_file(8).into_raw_fd());
    let mut exported =
        ur_exp_external_semaphore_desc_t { pNext: (&raw const chain).cast(), ..Default::default() };
    let kind = UR_EXP_EXTERNAL_SEMAPHORE_TYPE_OPAQUE_FD;
    let semaphore =
        get!(urBindlessImagesImportExternalSemaphoreExp(context, device, kind, &mut exported));
    ok!(urBindlessImagesSignalExternalSemaphoreExp(
        queue.0,
        semaphore,
        false,
        0,
        0,
        null(),
        null_mut()
    ));
    ok!(urBindlessImagesWaitExternalSemaphoreExp(
        queue.0,
        semaphore,
        false,
        0,
        0,
        null(),
        null_mut()
    ));

    let description = Description::new(UR_MEM_TYPE_IMAGE2D, [8, 8, 1]);
    let [first, second] = [(); 2].map(|()| rig.image_memory(description));
    let mut pageable = [0_u32; 64];
    queue.copy_image(first, description.on_host(rig.usm(UR_USM_TYPE_HOST, 256)), [4, 4, 1], &[]);
    queue.copy_image(second, first, [4, 2, 1], &[]);
    queue.copy_image(description.on_host(pageable.as_mut_ptr()), second, [2, 2, 1], &[]);
    queue.finish();
}
