//! A SYCL kernel from `tests/dispatch.cpp`: the packets that HIP makes of it, and its times.

use std::fs;

use crate::common::{HipRuntime, folder, succeeds};
use crate::rig::LOG_VARIABLE;
use crate::urtick_run;

fn numbers_in(text: &str) -> Vec<u64> {
    text.split([' ', ',', '[', ']']).filter_map(|word| word.parse().ok()).collect()
}

/// The numbers on the line of `dispatch.cpp`'s output that begins with `name`.
fn printed_numbers(stdout: &str, name: &str) -> Vec<u64> {
    let line = stdout.lines().find(|line| line.split(' ').next() == Some(name));
    numbers_in(line.unwrap_or_else(|| panic!("no {name} in {stdout}")))
}

/// What `dispatch.cpp` prints of a command.
#[derive(Debug)]
struct CallTimes {
    called: u64,
    returned: u64,
    submit: u64,
    start: u64,
    end: u64,
}

impl CallTimes {
    fn find(stdout: &str, command: &str) -> Self {
        let [called, returned, submit, start, end] = printed_numbers(stdout, command)[..] else {
            panic!("{stdout}")
        };
        Self { called, returned, submit, start, end }
    }
}

/// A barrier packet in the stand-in's log. HIP records an event as one.
struct Barrier {
    release_scope: u64,
    reached: u64,
}

impl Barrier {
    const NO_FENCE: u64 = 0;
    const SYSTEM_SCOPE: u64 = 2;

    fn parse(fields: &[&str]) -> Self {
        let ["barrier", release_scope, reached] = fields else { panic!("no barrier: {fields:?}") };
        Self { release_scope: release_scope.parse().unwrap(), reached: reached.parse().unwrap() }
    }
}

/// The fields of the packet of the kernel `Shaped`, between those of its neighbours on its hardware
/// queue.
fn packets_around_shaped(log: &str) -> [Vec<&str>; 3] {
    let packets = || log.lines().map(|line| line.split_once('|').unwrap());
    let (its_queue, _) = packets().find(|(_, packet)| packet.contains("Shaped")).unwrap();
    let on_its_queue: Vec<_> =
        packets().filter(|&(queue, _)| queue == its_queue).map(|(_, packet)| packet).collect();
    let index = on_its_queue.iter().position(|packet| packet.contains("Shaped")).unwrap();
    [index - 1, index, index + 1].map(|index| on_its_queue[index].split('|').collect())
}

/// Checks the packet of the kernel `Shaped`, which was given `pointer`.
fn check_dispatch(fields: &[&str], pointer: u64) {
    let [name, grid, group, local_memory, arguments, _start, _end] = fields[..] else {
        panic!("{fields:?}")
    };
    assert!(name.ends_with("_with_offset"), "{name}");
    // SYCL's last dimension is the GPU's first.
    assert_eq!([grid, group, local_memory], ["[128, 6, 1]", "[64, 2, 1]", "928"]);

    // The arguments are logged as words of 4 bytes. Each local accessor is its offset and three
    // sizes, of 8 bytes each. Then come the pointer, the value and the global offset.
    let words = numbers_in(arguments);
    assert_eq!([words[0], words[2]], [0, 3]);
    assert_eq!([words[8], words[10]], [128, 100]);
    assert_eq!(words[16..22], [pointer & 0xffff_ffff, pointer >> 32, 0xC0_FFEE, 77, 1000, 0]);
}

pub fn a_sycl_kernel_is_dispatched_and_timed(hip: &HipRuntime) {
    const KERNEL_NANOS: u64 = 200_000_000;
    // By the kernel's end the clock has been sampled some thirty times, each within about 20 µs.
    const MOST_ERROR_NANOS: u64 = 100_000;

    let log_file = tempfile::NamedTempFile::new().unwrap();
    let mut run = urtick_run(hip, &folder("URTICK_TEST_AMD").join("dispatch"));
    run.env(LOG_VARIABLE, log_file.path());
    run.env("STANDIN_HSA_KERNEL_US", (KERNEL_NANOS / 1000).to_string());
    let stdout = succeeds(&mut run).stdout;
    let log = fs::read_to_string(log_file.path()).unwrap();

    let [before, dispatch, after] = packets_around_shaped(&log);
    check_dispatch(&dispatch, printed_numbers(&stdout, "out")[0]);
    let start_marker = Barrier::parse(&before);
    let end_marker = Barrier::parse(&after);
    assert_eq!(start_marker.release_scope, Barrier::NO_FENCE);
    assert_eq!(end_marker.release_scope, Barrier::SYSTEM_SCOPE);

    let kernel = CallTimes::find(&stdout, "shaped");
    let true_duration = end_marker.reached - start_marker.reached;
    assert!(true_duration >= KERNEL_NANOS);
    for (reported, truth) in [
        (kernel.start, start_marker.reached),
        (kernel.end, end_marker.reached),
        (kernel.end - kernel.start, true_duration),
    ] {
        assert!(reported.abs_diff(truth) <= MOST_ERROR_NANOS, "{reported} is not {truth}");
    }

    // intel/llvm#12904: a running kernel holds up neither a call nor its submit time.
    for command in ["behind", "tag-behind", "beside", "tag-beside"] {
        let call = CallTimes::find(&stdout, command);
        let times = [call.called, call.submit, call.returned, kernel.end];
        assert!(times.is_sorted(), "{command}: {call:?}, and the kernel ends at {}", kernel.end);
    }
}
