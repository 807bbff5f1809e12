//! What the CUDA back end's source of activity records promises the runtime.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use urtick_driver::activity::*;
use urtick_driver::{Address, Fill, HostTime, Memory, MemoryKind, Streams, Word};

use crate::Functions;
use crate::common::{assert_contains, named};
use crate::standin::{ENDLESS, Gpu, count};

const SHORT: Duration = Duration::from_micros(10);

pub fn on_every_cupti() -> Functions {
    named![fn();
        records_say_what_ran_and_for_how_long,
        records_have_the_innermost_command_of_their_thread,
        a_record_keeps_its_command_while_the_buffer_before_is_withheld,
        withheld_calls_lie_in_the_withheld_times,
        bad_records_are_counted_and_have_no_time,
        streams_of_two_contexts_have_different_numbers,
        paging_goes_to_its_device,
        devices_share_cupti_and_the_last_turns_it_off,
    ]
}

pub fn on_13() -> Functions {
    named![fn();
        a_flush_ends_the_withheld_time,
        only_devices_with_work_are_woken_and_told_of_losses,
        the_librarys_own_calls_wake_no_reader,
        prompt_records_wait_for_no_other_work,
        records_have_no_ids_until_they_are_asked_for,
        buffers_beyond_the_bound_are_refused_and_their_records_counted,
        uncollected_records_count_towards_the_bound,
    ]
}

pub fn start(gpu: &Gpu) -> Box<dyn ActivitySource> {
    gpu.driver.start_activity(Arc::new(|| {})).unwrap()
}

fn start_counting_wakes(gpu: &Gpu) -> (Box<dyn ActivitySource>, Arc<AtomicUsize>) {
    let wakes = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&wakes);
    let waker = move || _ = counted.fetch_add(1, SeqCst);
    (gpu.driver.start_activity(Arc::new(waker)).unwrap(), wakes)
}

fn collect(source: &dyn ActivitySource) -> Collected {
    let mut collected = source.collect(Flush::Plain).unwrap();
    collected.activities.sort_by_key(|record| record.sequence);
    collected
}

fn commands(collected: &Collected) -> Vec<Option<u64>> {
    collected.activities.iter().map(|record| record.command.map(|id| id.0)).collect()
}

/// Does `work` within a command.
fn within(source: &dyn ActivitySource, command: u64, work: impl FnOnce()) {
    source.enter_command(CommandId(command));
    work();
    source.leave_command();
}

/// When the calls of `work` were made.
fn timed(work: impl FnOnce()) -> [HostTime; 2] {
    let began = HostTime::now();
    work();
    [began, HostTime::now()]
}

fn is_withheld(collected: &Collected, [began, returned]: [HostTime; 2]) -> bool {
    collected.withheld.iter().any(|time| time.start <= returned && began <= time.end)
}

fn records_say_what_ran_and_for_how_long() {
    let gpu = Gpu::new(0);
    let (source, wakes) = start_counting_wakes(&gpu);
    let stream = gpu.stream();
    let memory = gpu.driver.allocate(MemoryKind::Device, 4096).unwrap();
    let pageable = [0_u8; 100];
    let fill = Fill { to: memory, word: Word::U32(1), stride: 4, count: 1024 };

    let [began, ended] = timed(|| gpu.run(&stream, c"modelled", Duration::from_micros(40)));
    assert_eq!(wakes.load(SeqCst), 1, "the request for a buffer wakes the reader");
    // SAFETY: both ranges are within their memory, and the stream is waited for.
    unsafe {
        gpu.driver.fill(&stream, &fill).unwrap();
        gpu.driver.copy(&stream, memory, Address::of(pageable.as_ptr()), 100).unwrap();
    }
    gpu.driver.synchronize_stream(&stream).unwrap();

    let collected = collect(&*source);
    assert_eq!(wakes.load(SeqCst), 2, "so does its return");
    assert_eq!((collected.lost, collected.unknown, &collected.withheld[..]), (0, 0, &[][..]));
    let [kernel, fill, copy] = &collected.activities[..] else { panic!("{collected:?}") };
    let stream_id = gpu.driver.native_stream_id(&stream);
    assert!(collected.activities.iter().all(|record| Some(record.stream) == stream_id));

    let ActivityKind::Kernel(described) = &kernel.kind else { panic!("{kernel:?}") };
    assert_eq!(&*described.name, c"modelled");
    assert_eq!((described.groups, described.group_shape), ([2, 3, 1], [32, 1, 1]));
    assert_eq!((described.registers, described.local_memory), (16, 64));
    let ran = kernel.ran.clone().unwrap();
    // The stand-in's clock gains a nanosecond in this time, and is far less than a second off.
    assert!((40_000..=40_001).contains(&(ran.end - ran.start).as_nanos()), "{ran:?}");
    assert!((began - ran.start).max(ran.end - ended) < Duration::from_secs(1), "{ran:?}");

    let device = Some(MemoryKind::Device);
    assert!(matches!(fill.kind, ActivityKind::Fill { bytes: 4096, to } if to == device));
    assert!(matches!(
        copy.kind,
        ActivityKind::Copy { bytes: 100, from: None, to, is_to_peer: false } if to == device
    ));
}

/// CUPTI gives both streams the same id, each within its own context.
fn streams_of_two_contexts_have_different_numbers() {
    let gpu = Gpu::new(0);
    let source = start(&gpu);
    let streams = [gpu.stream(), gpu.green_stream()];
    for stream in &streams {
        gpu.run(stream, c"modelled", SHORT);
    }

    let records = collect(&*source).activities;
    let recorded: Vec<_> = records.iter().map(|record| record.stream).collect();
    assert_eq!(recorded, streams.map(|stream| gpu.driver.native_stream_id(&stream).unwrap()));
    assert_eq!(recorded[0], NativeStreamId(7), "the first stream with an id keeps it");
    assert_ne!(recorded[0], recorded[1]);
}

/// There are enough calls to fill several buffers, and for the correlation ids to wrap around.
fn records_have_the_innermost_command_of_their_thread() {
    let gpu = Gpu::new(0);
    let source = start(&gpu);
    source.enable_ids().unwrap();
    let stream = gpu.stream();
    let launch = || gpu.launch(&stream, c"modelled", Duration::ZERO);

    within(&*source, 1, || {
        launch();
        within(&*source, 2, launch);
        thread::scope(|scope| scope.spawn(launch).join().unwrap());
        launch();
    });
    launch();
    for command in 3..1000 {
        within(&*source, command, launch);
    }
    gpu.driver.synchronize_stream(&stream).unwrap();

    let mut expected = vec![Some(1), Some(2), None, Some(1), None];
    expected.extend((3..1000).map(Some));
    assert_eq!(commands(&collect(&*source)), expected);
}

/// Each round fills a buffer that an endless kernel withholds. A round has one more record without
/// a command than the last, so that in some round the buffer ends between an id and its kernel.
fn a_record_keeps_its_command_while_the_buffer_before_is_withheld() {
    /// The commands fill a small buffer, and all rounds together are too few to bring large ones.
    const COMMANDS: u64 = 150;
    let gpu = Gpu::new(0);
    let source = start(&gpu);
    source.enable_ids().unwrap();
    for round in 0..12 {
        let (blocked, stream) = (gpu.stream(), gpu.stream());
        gpu.launch(&blocked, c"modelled", ENDLESS);
        for _ in 0..round {
            gpu.launch(&stream, c"modelled", Duration::ZERO);
        }
        for command in 1..=COMMANDS {
            within(&*source, command, || gpu.launch(&stream, c"modelled", Duration::ZERO));
        }
        gpu.driver.synchronize_stream(&stream).unwrap();

        let found = commands(&collect(&*source));
        let count = found.len() as u64;
        assert!((1..COMMANDS).contains(&count), "{count} records came");
        let last_ones: Vec<_> = (COMMANDS + 1 - count..=COMMANDS).map(Some).collect();
        assert_eq!(found, last_ones);
    }
}

fn withheld_calls_lie_in_the_withheld_times() {
    let gpu = Gpu::new(0);
    let source = start(&gpu);
    let (blocked, stream) = (gpu.stream(), gpu.stream());
    let earlier = timed(|| gpu.run(&stream, c"modelled", SHORT));
    assert_eq!(collect(&*source).activities.len(), 1);

    let finished = timed(|| gpu.run(&stream, c"modelled", SHORT));
    let running = timed(|| gpu.launch(&blocked, c"modelled", ENDLESS));
    let collected = collect(&*source);
    assert_eq!(collected.activities.len(), 0);
    let withheld = [earlier, finished, running].map(|calls| is_withheld(&collected, calls));
    assert_eq!(withheld, [false, true, true]);

    // Whether this goes into the same buffer depends on the version.
    let later = timed(|| gpu.run(&stream, c"modelled_library", SHORT));
    let collected = collect(&*source);
    assert_eq!(is_withheld(&collected, later), collected.activities.is_empty());

    let mut forced = source.collect(Flush::Forced).unwrap();
    forced.activities.sort_by_key(|record| record.sequence);
    let has_times = [0, 1].map(|index| forced.activities[index].ran.is_some());
    assert_eq!((has_times, forced.withheld), ([true, false], vec![]));
}

fn a_flush_ends_the_withheld_time() {
    let gpu = Gpu::new(0);
    let source = start(&gpu);
    let blocked = gpu.stream();
    gpu.launch(&blocked, c"modelled", ENDLESS);
    let first = collect(&*source).withheld;
    assert!(first.len() == 1 && first[0].end <= HostTime::now(), "{first:?}");
    assert_eq!(collect(&*source).withheld, first);
}

fn only_devices_with_work_are_woken_and_told_of_losses() {
    let gpus = [0, 1].map(Gpu::new);
    let [(first, first_wakes), (second, second_wakes)] = gpus.each_ref().map(start_counting_wakes);
    let wakes = || [&first_wakes, &second_wakes].map(|wakes| wakes.swap(0, SeqCst));
    let streams = gpus.each_ref().map(Gpu::stream);

    gpus[0].run(&streams[0], c"modelled_dropped", SHORT);
    gpus[0].run(&streams[0], c"modelled", SHORT);
    assert_eq!(collect(&*first).lost, 1);
    assert_eq!(wakes(), [2, 0]);

    // The first source flushes for both.
    gpus[1].run(&streams[1], c"modelled", SHORT);
    assert_eq!(wakes(), [1, 0]);
    collect(&*first);
    assert_eq!(wakes(), [0, 1]);
    let collected = collect(&*second);
    assert_eq!((collected.activities.len(), collected.lost), (1, 0));

    gpus[1].run(&streams[1], c"modelled", SHORT);
    drop(first);
    assert_eq!(wakes(), [1, 1]);
}

fn the_librarys_own_calls_wake_no_reader() {
    let gpu = Arc::new(Gpu::new(0));
    let (source, wakes) = start_counting_wakes(&gpu);
    source.enable_ids().unwrap();
    let (sender, receiver) = std::sync::mpsc::channel();
    let polled = Arc::clone(&gpu);
    let call_driver = move || sender.send(polled.stream()).unwrap();
    urtick_driver::spawn_without_signals("poller", call_driver).unwrap();
    let _stream = receiver.recv().unwrap();

    assert!(count(c"buffer bytes") > 0, "the call was not recorded");
    assert_eq!(collect(&*source).withheld, []);
    assert_eq!(wakes.load(SeqCst), 0);
}

fn prompt_records_wait_for_no_other_work() {
    let gpu = Gpu::new(0);
    let source = start(&gpu);
    let streams = [(); 3].map(|()| gpu.stream());
    source.enable_ids().unwrap();
    gpu.launch(&streams[0], c"modelled", ENDLESS);
    let enabled_for_ids = count(c"enabled records");
    source.deliver_promptly().unwrap();
    source.enable_ids().unwrap();
    assert!(count(c"enabled records") < enabled_for_ids, "calls are still being recorded");

    within(&*source, 1, || gpu.run(&streams[1], c"modelled", SHORT));
    within(&*source, 2, || gpu.launch(&streams[2], c"modelled", ENDLESS));
    assert_eq!(commands(&collect(&*source)), [Some(1)]);
}

fn records_have_no_ids_until_they_are_asked_for() {
    let gpu = Gpu::new(0);
    let source = start(&gpu);
    let stream = gpu.stream();
    let memory = gpu.driver.allocate(MemoryKind::Device, 8).unwrap();
    let launch = || gpu.run(&stream, c"modelled", SHORT);
    // SAFETY: both ranges are within the memory, which is never freed.
    let copy = || unsafe { gpu.driver.copy(&stream, memory, memory + 4, 4) }.unwrap();

    launch();
    within(&*source, 1, copy);
    within(&*source, 2, launch);
    source.enable_ids().unwrap();
    within(&*source, 3, launch);
    assert_eq!(commands(&collect(&*source)), [None, None, None, Some(3)]);
}

fn bad_records_are_counted_and_have_no_time() {
    let gpu = Gpu::new(0);
    let source = start(&gpu);
    let stream = gpu.stream();
    for name in [c"modelled_dropped", c"modelled_unknown", c"modelled_incomplete", c"modelled"] {
        gpu.run(&stream, name, SHORT);
    }
    let collected = collect(&*source);
    let has_times: Vec<_> = collected.activities.iter().map(|all| all.ran.is_some()).collect();
    assert_eq!((collected.lost, collected.unknown, has_times), (1, 1, vec![false, true]));

    let again = collect(&*source);
    assert_eq!((again.lost, again.unknown, again.activities.len()), (0, 0, 0));
}

fn paging_goes_to_its_device() {
    use PagingKind::*;
    let gpus = [0, 1].map(Gpu::new);
    let sources = gpus.each_ref().map(start);
    gpus[1].run(&gpus[1].stream(), c"modelled_paging", SHORT);

    let paging = sources.each_ref().map(|source| {
        let records = collect(&**source).paging.into_iter();
        let micros = |span: std::ops::Range<HostTime>| (span.end - span.start).as_micros();
        records.map(|record| (record.kind, record.amount, micros(record.span))).collect::<Vec<_>>()
    });
    // The host's faults belong to no device, and go to the first.
    assert_eq!(paging[0], [(HostFaults, 1, 0)]);
    assert_eq!(paging[1], [(DeviceFaults, 3, 10), (ToDevice, 8192, 10), (ToHost, 4096, 10)]);
}

fn devices_share_cupti_and_the_last_turns_it_off() {
    let gpus = [0, 1].map(Gpu::new);
    let streams = gpus.each_ref().map(Gpu::stream);
    let run = |device: usize| gpus[device].run(&streams[device], c"modelled", SHORT);
    let first = start(&gpus[0]);
    let refusal = Gpu::new(0).driver.start_activity(Arc::new(|| {})).unwrap_err();
    assert_contains(&refusal.to_string(), "another platform");

    run(1);
    assert_eq!(collect(&*first).activities.len(), 0);
    let second = start(&gpus[1]);
    for device in [0, 1, 1] {
        run(device);
    }
    assert_eq!([&first, &second].map(|source| collect(&**source).activities.len()), [1, 2]);

    drop(first);
    run(1);
    assert_eq!(collect(&*second).activities.len(), 1);
    run(1);
    drop(second);
    assert_eq!([c"enabled records", c"buffer bytes"].map(count), [0, 0]);

    let again = start(&gpus[1]);
    run(1);
    assert_eq!(collect(&*again).activities.len(), 1);
}

/// Every flush closes a buffer that has only one record, of a kernel that never ends.
fn buffers_beyond_the_bound_are_refused_and_their_records_counted() {
    let gpu = Gpu::new(0);
    let source = start(&gpu);
    let blocked = gpu.stream();
    let mut lost = 0;
    for _ in 0..600 {
        gpu.launch(&blocked, c"modelled", ENDLESS);
        lost += collect(&*source).lost;
    }
    assert_eq!((count(c"buffer bytes"), lost), (32 << 20, 600 - 512));

    assert_eq!(source.collect(Flush::Forced).unwrap().activities.len(), 512);
    gpu.run(&gpu.stream(), c"modelled", SHORT);
    assert_eq!(collect(&*source).activities.len(), 1);
}

fn uncollected_records_count_towards_the_bound() {
    const MOST_RECORDS: usize = (33 << 20) / size_of::<Activity>();
    const LAUNCHES: usize = MOST_RECORDS + 1000;
    let gpu = Gpu::new(0);
    let source = start(&gpu);
    let stream = gpu.stream();
    for _ in 0..LAUNCHES {
        gpu.launch(&stream, c"modelled", Duration::ZERO);
    }
    gpu.driver.synchronize_stream(&stream).unwrap();

    let collected = source.collect(Flush::Plain).unwrap();
    assert!(collected.activities.len() <= MOST_RECORDS);
    assert_eq!(collected.activities.len() + collected.lost as usize, LAUNCHES);
}
