//! Memory pools, which are all the host's memory, and the copy engines.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use urtick_driver::{Address, Rows};

use crate::agent::{CPU, Visit, visit};
use crate::signal::{Signal, now};
use crate::sys::*;
use crate::{Answer, OK};

pub const SIZE: usize = 16 << 30;

// The CPU's pools, then each GPU's.
const FINE: u64 = 1;
const ARGUMENTS: u64 = 2;
const COARSE: u64 = 3;
const DEVICE: u64 = 4;
const LOCAL: u64 = 5;

static SIZES: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_agent_iterate_memory_pools(
    agent: u64,
    callback: Visit,
    data: *mut c_void,
) -> hsa_status_t {
    visit(if agent == CPU { FINE..=COARSE } else { DEVICE..=LOCAL }, callback, data)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_pool_get_info(pool: u64, name: u32, answer: Answer) -> hsa_status_t {
    match (name, pool) {
        (HSA_AMD_MEMORY_POOL_INFO_SEGMENT, LOCAL) => answer.put(HSA_AMD_SEGMENT_GROUP),
        (HSA_AMD_MEMORY_POOL_INFO_SEGMENT, _) => answer.put(HSA_AMD_SEGMENT_GLOBAL),
        // The bits are for kernel arguments, fine-grained and coarse-grained.
        (HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, FINE) => answer.put(0b010_u32),
        (HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, ARGUMENTS) => answer.put(0b011_u32),
        (HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, _) => answer.put(0b100_u32),
        (HSA_AMD_MEMORY_POOL_INFO_SIZE, LOCAL) => answer.put(64_usize << 10),
        (HSA_AMD_MEMORY_POOL_INFO_SIZE, _) => answer.put(SIZE),
        // Granules and alignments.
        _ => answer.put(4096_usize),
    }
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_agent_memory_pool_get_info(
    agent: u64,
    pool: u64,
    name: u32,
    answer: Answer,
) -> hsa_status_t {
    const NEVER: u32 = 0;
    const ON_REQUEST: u32 = 2;
    match name {
        HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS => {
            answer.put(if (agent, pool) == (CPU, DEVICE) { NEVER } else { ON_REQUEST })
        }
        HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS => answer.put(1_u32),
        _ => answer.put(hsa_amd_memory_pool_link_info_t::default()),
    }
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_pool_allocate(
    _: u64,
    size: usize,
    _: u32,
    answer: Answer,
) -> hsa_status_t {
    // Real memory is all there from the start, or a stream's buffers would seem to grow as they are
    // first written. Only the tests' large allocations are left until they are used.
    let backing = if size <= 4 << 20 { libc::MAP_POPULATE } else { libc::MAP_NORESERVE };
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | backing;
    // SAFETY: a new anonymous mapping disturbs nothing.
    let memory = unsafe {
        libc::mmap(std::ptr::null_mut(), size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0)
    };
    if memory == libc::MAP_FAILED {
        return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    }
    SIZES.lock().insert(memory as usize, size);
    answer.put(memory)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_pool_free(memory: *mut c_void) -> hsa_status_t {
    let Some(size) = SIZES.lock().remove(&(memory as usize)) else { return HSA_STATUS_ERROR };
    // SAFETY: this is the whole of a mapping of ours. Work that still uses it will crash the test.
    unsafe { libc::munmap(memory, size) };
    OK
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_lock_to_pool(
    memory: usize,
    _size: usize,
    _agents: usize,
    _count: i32,
    _pool: u64,
    _flags: u32,
    answer: Answer,
) -> hsa_status_t {
    answer.put(memory)
}

pub fn copy(rows: Rows) {
    for row in 0..rows.height {
        let (to, from) = (rows.to + row * rows.to_pitch, rows.from + row * rows.from_pitch);
        // SAFETY: HIP answers for the ranges.
        unsafe { std::ptr::copy(from.as_ptr::<u8>(), to.as_ptr(), rows.width) };
    }
}

pub fn one_row(to: usize, from: usize, width: usize) -> Rows {
    Rows { to: Address(to), to_pitch: 0, from: Address(from), from_pitch: 0, width, height: 1 }
}

fn copy_later(
    rows: Rows,
    count: u32,
    after: *const &'static Signal,
    done: &'static Signal,
) -> hsa_status_t {
    // SAFETY: there are this many signals.
    let after: Vec<_> = (0..count as usize).map(|index| unsafe { *after.add(index) }).collect();
    thread::spawn(move || {
        after.iter().for_each(|signal| _ = signal.wait(Duration::MAX, |value| value == 0));
        let start = now();
        copy(rows);
        done.complete(start, now());
    });
    OK
}

#[unsafe(no_mangle)]
extern "C" fn hsa_memory_copy(to: usize, from: usize, size: usize) -> hsa_status_t {
    copy(one_row(to, from, size));
    OK
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_copy_engine_status(_: u64, _: u64, answer: Answer) -> hsa_status_t {
    answer.put(1_u32)
}

/// The second has two more parameters, which choose an engine.
macro_rules! linear_copies {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(
            to: usize,
            _to_agent: u64,
            from: usize,
            _from_agent: u64,
            size: usize,
            count: u32,
            after: *const &'static Signal,
            done: &'static Signal,
        ) -> hsa_status_t {
            copy_later(one_row(to, from, size), count, after, done)
        }
    )*};
}
linear_copies!(hsa_amd_memory_async_copy hsa_amd_memory_async_copy_on_engine);

/// Each memory is a base, a row pitch and a slice pitch.
#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_async_copy_rect(
    to: &[usize; 3],
    to_origin: &[u32; 3],
    from: &[usize; 3],
    from_origin: &[u32; 3],
    shape: &[u32; 3],
    _agent: u64,
    _direction: u32,
    count: u32,
    after: *const &'static Signal,
    done: &'static Signal,
) -> hsa_status_t {
    let first = |[base, row, slice]: [usize; 3], origin: [u32; 3]| {
        let [x, y, z] = origin.map(|at| at as usize);
        Address(base + x + y * row + z * slice)
    };
    assert_eq!(shape[2], 1, "only 2D copies are expected");
    let rows = Rows {
        to: first(*to, *to_origin),
        to_pitch: to[1],
        from: first(*from, *from_origin),
        from_pitch: from[1],
        width: shape[0] as usize,
        height: shape[1] as usize,
    };
    copy_later(rows, count, after, done)
}
