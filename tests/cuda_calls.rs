//! Which calls the CUDA back end makes of its driver, as the stand-in counts them.

mod common;

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use libloading::Library;
use urtick_bench::soak::comes_true;
use urtick_cuda::CudaDriver;
use urtick_runtime::{
    Address, Allocation, Command, Context, ErrorKind, Event, Graph, Kernel, MemoryKind, Platform,
    Priority, Program, Queue, QueueOptions, Range, Saxpy,
};
use urtick_sys::*;

// SAFETY: it is our own library.
static STANDIN: LazyLock<Library> =
    LazyLock::new(|| unsafe { Library::new(common::standin_cuda()) }.unwrap());

fn count(what: &CStr) -> usize {
    // SAFETY: this is its type, and it takes a C string.
    unsafe {
        STANDIN.get::<unsafe extern "C" fn(*const c_char) -> usize>(b"standin_count").unwrap()(
            what.as_ptr(),
        )
    }
}

/// How much each count grows during `work`.
fn growth<const N: usize>(counts: [&CStr; N], work: impl FnOnce()) -> [usize; N] {
    let mut before = counts.map(count).into_iter();
    work();
    counts.map(|what| count(what) - before.next().unwrap())
}

/// The counters are the process's, so one test at a time has the driver.
struct Setup {
    context: Arc<Context<CudaDriver>>,
    _turn: MutexGuard<'static, ()>,
}

impl Setup {
    fn new() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        wait_until_all_is_returned();
        Self { context: Context::new(Platform::discover().unwrap().devices()).unwrap(), _turn }
    }

    fn queue(&self, device: usize, choose: impl FnOnce(&mut QueueOptions)) -> Queue<CudaDriver> {
        let mut options = QueueOptions::default();
        choose(&mut options);
        Queue::new(&self.context, &self.context.devices()[device], options).unwrap()
    }
}

/// A keeper thread may be the last to let go of a device.
fn wait_until_all_is_returned() {
    let live = || [c"contexts", c"objects", c"allocations"].map(count);
    let is_returned = comes_true(10_000, || live() == [0; 3]);
    assert!(is_returned, "contexts, objects and allocations were left: {:?}", live());
}

/// Calls `work` with a function that launches a kernel on the queue.
fn with_kernel(queue: &Queue<CudaDriver>, work: impl FnOnce(&dyn Fn())) {
    let memory = Allocation::new(queue.context(), queue.device(), MemoryKind::Device, 4).unwrap();
    let saxpy = Saxpy::new(queue).unwrap();
    work(&|| drop(saxpy.submit(queue, 0.0, memory.span(), memory.span(), &[]).unwrap()));
}

/// intel/llvm#15251
#[test]
fn only_a_queue_opens_its_device() {
    let setup = Setup::new();
    let names: Vec<_> = setup.context.devices().iter().map(|it| it.info().name.clone()).collect();
    assert_eq!(names, ["Stand-in GPU 0", "Stand-in GPU 1"]);
    assert_eq!(count(c"contexts"), 0);

    let queue = setup.queue(1, |it| it.profiling = true);
    let pinned = Allocation::new(&setup.context, setup.context.any_device(), MemoryKind::Host, 4);
    queue.submit(Command::fill(pinned.unwrap().span(), &[0]), &[]).unwrap().times().unwrap();
    assert_eq!(count(c"contexts"), 1);
}

/// SYCL learns of a device's aspects by asking for the size of each answer.
#[test]
fn asking_what_a_device_can_do_does_not_open_it() {
    // The adapter reads its release from the environment, which only a new process can be given.
    let release = &RELEASES[0];
    if std::env::var_os(RELEASE_VARIABLE).is_none() {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let (out, _) =
            common::ends_with(0, again.arg("asking_what").env(RELEASE_VARIABLE, release.name));
        return assert!(out.contains("1 passed"), "{out}");
    }
    let _setup = Setup::new();
    let (mut slots, mut adapter, mut platform, mut device) =
        (Vec::new(), null_mut(), null_mut(), null_mut());
    // SAFETY: it is our adapter, called as UR specifies.
    unsafe {
        let library = Library::new(common::adapter(common::CUDA)).unwrap();
        for part in release.tables {
            let mut own = vec![None; part.slots.len()];
            library.get::<Getter>(part.getter.as_bytes()).unwrap()(
                UR_API_VERSION_CURRENT,
                own.as_mut_ptr().cast(),
            );
            slots.append(&mut own);
        }
        let table = release.functions(slots);
        table.urAdapterGet.unwrap()(1, &mut adapter, null_mut());
        table.urPlatformGet.unwrap()(adapter, 1, &mut platform, null_mut());
        table.urDeviceGet.unwrap()(platform, UR_DEVICE_TYPE_GPU, 1, &mut device, null_mut());
        for name in [UR_DEVICE_INFO_GLOBAL_MEM_FREE, UR_DEVICE_INFO_PROFILING_TIMER_RESOLUTION] {
            assert_eq!(
                table.urDeviceGetInfo.unwrap()(device, name, 0, null_mut(), &mut 0),
                UR_RESULT_SUCCESS
            );
        }
    }
    assert_eq!(count(c"contexts"), 0);
}

#[test]
fn small_allocations_seldom_reach_the_driver() {
    let setup = Setup::new();
    let queue = setup.queue(0, |_| {});
    let churn = || {
        for size in (1..=10_000).map(|it| it * 7) {
            let memory = Allocation::new(&setup.context, queue.device(), MemoryKind::Device, size);
            queue.submit(Command::fill(memory.unwrap().span(), &[0]), &[]).unwrap().wait().unwrap();
        }
    };
    let [allocations, frees, waits] =
        growth([c"cuMemAlloc_v2", c"cuMemFree_v2", c"cuCtxSynchronize"], churn);
    assert!(allocations <= 32 && frees + waits == 0, "{allocations}, {frees} and {waits}");
}

#[test]
fn a_graph_is_one_launch_however_many_commands_it_has() {
    let setup = Setup::new();
    let queue = setup.queue(0, |_| {});
    let graph = Graph::new(&setup.context, queue.device(), true).unwrap();
    // The graph keeps its memory.
    for _ in 0..10 {
        let memory = Allocation::new(&setup.context, queue.device(), MemoryKind::Device, 8 << 20);
        graph.add(Command::fill(memory.unwrap().span(), &[1]), &[], &[]).unwrap();
    }
    graph.finalize().unwrap();
    let launches = || (0..3).for_each(|_| queue.post(Command::graph(&graph), &[]).unwrap());
    assert_eq!(growth([c"cuGraphLaunch", c"cuMemsetD8Async"], launches), [3, 0]);
    assert_eq!(growth([c"cuMemFree_v2"], || drop(graph)), [10]);
}

#[test]
fn what_could_reach_freed_memory_is_refused() {
    let setup = Setup::new();
    let (context, device) = (&setup.context, &setup.context.devices()[0]);
    let narrow = Context::new(&setup.context.devices()[..1]).unwrap();
    let foreign = Allocation::from_pool(narrow.pool(), context, device, MemoryKind::Device, 4, 1);
    assert_eq!(foreign.err().unwrap().kind(), ErrorKind::InvalidContext);

    let memory = Allocation::new(context, device, MemoryKind::Host, 4).unwrap();
    assert_eq!(growth([c"cuMemHostUnregister"], || context.unpin(memory.address()).unwrap()), [0]);

    let program = Program::new(context, &[(device, b".version 7.0\n.entry idle()")]).unwrap();
    program.build(device, "").unwrap();
    let kernel = Kernel::new(&Arc::new(program), c"idle").unwrap();
    // SAFETY: the kernel does nothing.
    let launch = || unsafe { Command::launch(&kernel, Range::linear(1), &[]) };
    let [parent, child] = [(); 2].map(|()| Graph::new(context, device, true).unwrap());
    child.add(launch(), &[], &[]).unwrap();
    parent.add_graph(&child, &[]).unwrap();
    let again = [
        parent.add_graph(&child, &[]).err(),
        child.add(launch(), &[], &[]).err(),
        child.finalize().err(),
        child.native().err(),
    ];
    assert_eq!(again.map(|it| it.unwrap().kind()), [ErrorKind::InvalidOperation; 4]);
}

#[test]
fn native_objects_are_destroyed_only_if_they_are_owned() {
    let setup = Setup::new();
    let (context, queue) = (&setup.context, setup.queue(0, |_| {}));
    queue.post(Command::nothing(), &[]).unwrap();
    let create = |function: &[u8], argument: usize| {
        let mut handle = 0;
        // SAFETY: these functions take a place for their handle, then at most two integers.
        let result =
            unsafe {
                STANDIN
                    .get::<unsafe extern "C" fn(&mut usize, usize, usize) -> u32>(function)
                    .unwrap()(&mut handle, argument, 0)
            };
        assert_eq!(result, 0);
        handle
    };
    let (stream, event, memory) = (
        create(b"cuStreamCreateWithPriority", 1),
        create(b"cuEventCreate", 0),
        create(b"cuMemAlloc_v2", 64),
    );
    for owned in [false, true] {
        // SAFETY: they are live until they are handed over.
        let adopt = || unsafe {
            Queue::adopt(context, queue.device(), QueueOptions::default(), stream, owned).unwrap();
            Event::adopt(queue.device(), event, owned).unwrap();
            Allocation::adopt(context, Address(memory), owned).unwrap();
        };
        assert_eq!(
            growth([c"cuStreamDestroy_v2", c"cuEventDestroy_v2", c"cuMemFree_v2"], adopt),
            [usize::from(owned); 3]
        );
    }
}

/// intel/llvm#8390
#[test]
fn commands_without_events_make_no_event_calls() {
    let setup = Setup::new();
    let queue = setup.queue(0, |it| it.profiling = true);
    let memory = Allocation::new(&setup.context, queue.device(), MemoryKind::Device, 4).unwrap();
    let counts = [c"cuMemsetD8Async", c"cuEventCreate", c"cuEventRecord", c"cuEventQuery"];
    let fills =
        || (0..10_000).for_each(|_| queue.post(Command::fill(memory.span(), &[0]), &[]).unwrap());
    assert_eq!(growth(counts, fills), [10_000, 0, 0, 0]);
}

/// unified-runtime#1538
#[test]
fn events_without_profiling_are_not_timed() {
    let setup = Setup::new();
    with_kernel(&setup.queue(0, |_| {}), |launch| {
        let counts = [c"cuEventRecord", c"timed event"];
        assert_eq!(growth(counts, || (0..100).for_each(|_| launch())), [100, 0]);
    });
}

/// ROCm/hip#3366
#[test]
fn no_stream_blocks_and_the_null_stream_is_left_alone() {
    let setup = Setup::new();
    let work = || {
        let queue = setup.queue(0, |it| {
            (it.out_of_order, it.profiling, it.priority) = (true, true, Priority::High);
        });
        with_kernel(&queue, |launch| (0..10).for_each(|_| launch()));
        queue.submit(Command::tag(), &[]).unwrap().times().unwrap();
        queue.device().timer_resolution().unwrap();
    };
    assert_eq!(growth([c"urgent stream", c"blocking stream", c"null stream"], work), [4, 0, 0]);
}

#[test]
fn the_applications_current_context_is_kept() {
    let setup = Setup::new();
    let current = || {
        let mut context = null_mut::<c_void>();
        // SAFETY: this is its type.
        unsafe {
            STANDIN
                .get::<unsafe extern "C" fn(*mut *mut c_void) -> u32>(b"cuCtxGetCurrent")
                .unwrap()(&mut context)
        };
        context
    };
    with_kernel(&setup.queue(0, |_| {}), |launch| launch());
    let first = current();
    with_kernel(&setup.queue(1, |_| {}), |launch| launch());
    assert!(!first.is_null() && current() == first);
}

#[test]
fn everything_is_given_back() {
    let Setup { context, _turn } = {
        let setup = Setup::new();
        let queue = setup.queue(0, |it| (it.out_of_order, it.profiling) = (true, true));
        with_kernel(&queue, |launch| (0..1000).for_each(|_| launch()));
        queue.submit(Command::tag(), &[]).unwrap().times().unwrap();
        setup
    };
    assert!(count(c"objects") > 0);
    drop(context);
    wait_until_all_is_returned();
}
