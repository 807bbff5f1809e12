//! The kernels that the cases launch, as functions for urtick's host adapter. `kernels.ptx` and
//! `kernels.hip` have the same kernels for GPUs.
//!
//! | Kernel | Does |
//! |---|---|
//! | `spin(nanos: u64, elapsed: *mut u64)` | runs for `nanos`, and writes how long it really ran |
//! | `gate(flags: *mut [u32; 2])` | runs until the first flag is set, or sets the second after 5 s |
//! | `mix(data: *mut u32, addend: u32)` | sets `data[i]` to `3 * data[i] + addend`, so that the result shows the order of launches |
//! | `reverse(data: *mut u32, byte: local u8, words: local u32)` | reverses each work-group's part of `data` by way of `words`, and adds a 7 that it has kept in `byte` |
//! | `ids(out: *mut [u32; 4])` | writes each work-item's global id and the size of its work-group |
//! | `echo(out: *mut [u32; 34], a1: u32, …, a33: u32)` | writes the global offset's first dimension, and then its 33 numbers. It runs as one work-item. |

use std::ffi::c_void;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::{Duration, Instant};
use std::{slice, thread};

pub(crate) const PTX: &str = concat!(include_str!("kernels.ptx"), "\0");

/// How long `gate` waits to be opened. The GPUs' kernels have the same figure.
pub(crate) const GATE_TIMEOUT: Duration = Duration::from_secs(5);

/// The memory that `gate` shares with the host.
#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct GateFlags {
    /// Set by the host, to let the kernel end.
    pub open: AtomicU32,
    /// Set by the kernel, if it has ended without being opened.
    pub gave_up: AtomicU32,
}

/// What urtick's host adapter tells a kernel's function, which runs one whole work-group.
#[repr(C)]
struct Group {
    id: [usize; 3],
    /// The number of work-groups.
    count: [usize; 3],
    /// The number of work-items in a work-group.
    shape: [usize; 3],
    /// The range's global offset.
    offset: [usize; 3],
    local_memory: *mut u8,
}

/// An array with a pointer to each argument's value.
type Arguments = *const *const c_void;

struct HostKernel {
    name: &'static str,
    parameter_sizes: &'static [u32],
    function: unsafe extern "C" fn(&Group, Arguments),
}

/// How many arguments `echo` takes. That is more than a launch in urtick holds without allocating.
pub(crate) const ECHO_ARGUMENTS: usize = 34;

const ECHO_PARAMETER_SIZES: [u32; ECHO_ARGUMENTS] = {
    let mut sizes = [4; _];
    sizes[0] = 8;
    sizes
};

const HOST_KERNELS: [HostKernel; 6] = [
    HostKernel { name: "spin", parameter_sizes: &[8, 8], function: spin },
    HostKernel { name: "gate", parameter_sizes: &[8], function: gate },
    HostKernel { name: "mix", parameter_sizes: &[8, 4], function: mix },
    HostKernel { name: "reverse", parameter_sizes: &[8, 4, 4], function: reverse },
    HostKernel { name: "ids", parameter_sizes: &[8], function: ids },
    HostKernel { name: "echo", parameter_sizes: &ECHO_PARAMETER_SIZES, function: echo },
];

/// The kernels as a program binary of urtick's host adapter. The binary holds addresses of
/// functions, so it is valid only in this process.
pub fn host_image() -> Vec<u8> {
    let encode_count = |count: usize| (count as u32).to_le_bytes();
    let mut binary = b"URTICKH1".to_vec();
    binary.extend(encode_count(HOST_KERNELS.len()));
    for kernel in HOST_KERNELS {
        let address = (kernel.function as *const ()).expose_provenance();
        binary.extend(address.to_le_bytes());
        binary.extend(encode_count(kernel.name.len()));
        binary.extend(kernel.name.as_bytes());
        binary.extend(encode_count(kernel.parameter_sizes.len()));
        for size in kernel.parameter_sizes {
            binary.extend(size.to_le_bytes());
        }
    }
    binary
}

/// # Safety
/// The kernel has an argument at `index`, and that argument is a valid `T`.
unsafe fn argument<T>(arguments: Arguments, index: usize) -> T {
    // SAFETY: the caller promises that the array has this entry, and that the entry points to a `T`.
    unsafe { arguments.add(index).read().cast::<T>().read() }
}

/// The work-group's part of the array that the kernel's first argument points to.
///
/// # Safety
/// The first argument points to a `u32` for each work-item of a one-dimensional launch.
unsafe fn words_of_group<'a>(group: &Group, arguments: Arguments) -> &'a mut [u32] {
    let count = group.shape[0];
    let first = group.id[0] * count;
    // SAFETY: the caller promises a word for each work-item, and no other work-group has these.
    unsafe {
        let words: *mut u32 = argument(arguments, 0);
        slice::from_raw_parts_mut(words.add(first), count)
    }
}

unsafe extern "C" fn spin(_: &Group, arguments: Arguments) {
    let begin = Instant::now();
    // SAFETY: the first argument of `spin` is a `u64`.
    let wanted = Duration::from_nanos(unsafe { argument(arguments, 0) });
    // SAFETY: the second argument of `spin` points to a `u64`. The access is atomic because several
    // launches may write there at once.
    let elapsed: &AtomicU64 = unsafe { argument(arguments, 1) };

    // Sleeping spares the CPU but is imprecise, so the last millisecond is a busy wait.
    thread::sleep(wanted.saturating_sub(Duration::from_millis(1)));
    while begin.elapsed() < wanted {}
    elapsed.store(begin.elapsed().as_nanos() as u64, Relaxed);
}

unsafe extern "C" fn gate(_: &Group, arguments: Arguments) {
    let begin = Instant::now();
    // SAFETY: the only argument of `gate` points to its flags.
    let flags: &GateFlags = unsafe { argument(arguments, 0) };
    while flags.open.load(SeqCst) == 0 {
        if begin.elapsed() > GATE_TIMEOUT {
            flags.gave_up.store(1, SeqCst);
            return;
        }
        thread::sleep(Duration::from_micros(100));
    }
}

unsafe extern "C" fn mix(group: &Group, arguments: Arguments) {
    // SAFETY: the first argument of `mix` points to a word for each work-item.
    let words = unsafe { words_of_group(group, arguments) };
    // SAFETY: the second argument of `mix` is a `u32`.
    let addend: u32 = unsafe { argument(arguments, 1) };
    for word in words {
        *word = word.wrapping_mul(3).wrapping_add(addend);
    }
}

unsafe extern "C" fn reverse(group: &Group, arguments: Arguments) {
    // SAFETY: the first argument of `reverse` points to a word for each work-item. The other two are
    // offsets into the local memory: of one byte, and of a word for each work-item of the group.
    unsafe {
        let data = words_of_group(group, arguments);
        let byte_offset: u32 = argument(arguments, 1);
        let words_offset: u32 = argument(arguments, 2);
        let local_byte = group.local_memory.add(byte_offset as usize);
        let local_words = group.local_memory.add(words_offset as usize).cast::<u32>();

        local_words.copy_from(data.as_ptr(), data.len());
        local_byte.write(7);
        for (index, word) in data.iter_mut().rev().enumerate() {
            *word = local_words.add(index).read() + u32::from(local_byte.read());
        }
    }
}

unsafe extern "C" fn ids(group: &Group, arguments: Arguments) {
    let Group { id, count, shape, offset, .. } = *group;
    let group_size = shape.iter().product();
    let width = count[0] * shape[0];
    let height = count[1] * shape[1];
    // SAFETY: the only argument of `ids` is a pointer.
    let out: *mut [u32; 4] = unsafe { argument(arguments, 0) };

    for item in 0..group_size {
        let local_id = [item % shape[0], item / shape[0] % shape[1], item / shape[0] / shape[1]];
        let [x, y, z] = [0, 1, 2].map(|axis| id[axis] * shape[axis] + local_id[axis]);
        let entry = [x + offset[0], y + offset[1], z + offset[2], group_size];
        let index = (z * height + y) * width + x;
        // SAFETY: `out` has an entry for each work-item, and only this work-item writes this one.
        unsafe { out.add(index).write(entry.map(|number| number as u32)) };
    }
}

unsafe extern "C" fn echo(group: &Group, arguments: Arguments) {
    // SAFETY: the first argument of `echo` points to a word for each argument.
    let out: &mut [u32; ECHO_ARGUMENTS] = unsafe { argument(arguments, 0) };
    out[0] = group.offset[0] as u32;
    for (index, word) in out.iter_mut().enumerate().skip(1) {
        // SAFETY: each other argument of `echo` is a `u32`.
        *word = unsafe { argument(arguments, index) };
    }
}
