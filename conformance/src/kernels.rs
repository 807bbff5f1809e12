//! The kernels that the cases launch: here as host functions, and for the GPUs in `kernels.ptx`
//! and `kernels.hip`.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

pub(crate) const PTX: &str = concat!(include_str!("kernels.ptx"), "\0");

/// What urtick's host adapter tells a kernel, which runs a whole work-group.
#[repr(C)]
struct Group {
    id: [usize; 3],
    count: [usize; 3],
    shape: [usize; 3],
    offset: [usize; 3],
    local_memory: *mut u8,
}

type Arguments = *const *const c_void;
type Kernel = unsafe extern "C" fn(&Group, Arguments);

/// The kernels in the image format of urtick's host adapter.
pub fn host_image() -> Vec<u8> {
    let kernels: [(&str, &[u32], Kernel); 5] = [
        ("spin", &[8, 8], spin),
        ("gate", &[8], gate),
        ("mix", &[8, 4], mix),
        ("reverse", &[8, 4, 4], reverse),
        ("ids", &[8], ids),
    ];
    let counted = |count: usize, bytes: &[u8]| [&(count as u32).to_le_bytes(), bytes].concat();
    let entries = kernels.map(|(name, sizes, kernel)| {
        let address = (kernel as *const ()).expose_provenance().to_le_bytes().to_vec();
        let sizes = counted(sizes.len(), bytemuck::cast_slice(sizes));
        [address, counted(name.len(), name.as_bytes()), sizes].concat()
    });
    [b"URTICKH1".to_vec(), counted(entries.len(), &entries.concat())].concat()
}

/// # Safety
/// There is an argument of this index and type.
unsafe fn argument<T>(arguments: Arguments, index: usize) -> T {
    // SAFETY: as the caller promises.
    unsafe { arguments.add(index).read().cast::<T>().read() }
}

/// # Safety
/// The first argument points to a `u32` for each work-item of a one-dimensional launch.
unsafe fn own_words<'a>(group: &Group, arguments: Arguments) -> &'a mut [u32] {
    let (first, count) = (group.id[0] * group.shape[0], group.shape[0]);
    // SAFETY: as the caller promises, and no other group has these.
    unsafe { std::slice::from_raw_parts_mut(argument::<*mut u32>(arguments, 0).add(first), count) }
}

/// `spin(nanos: u64, took: *mut u64)` runs for that long, and writes how long it really did.
unsafe extern "C" fn spin(_: &Group, arguments: Arguments) {
    let begin = Instant::now();
    // SAFETY: these are its parameters.
    unsafe {
        let wanted = Duration::from_nanos(argument(arguments, 0));
        thread::sleep(wanted.saturating_sub(Duration::from_millis(1)));
        while begin.elapsed() < wanted {}
        // Several launches may run at once.
        argument::<&AtomicU64>(arguments, 1).store(begin.elapsed().as_nanos() as u64, Relaxed);
    }
}

/// `gate(flags: *mut [u32; 2])` runs until the first is set. After 5 s it sets the second instead.
unsafe extern "C" fn gate(_: &Group, arguments: Arguments) {
    let begin = Instant::now();
    // SAFETY: this is its parameter.
    let [open, gave_up] = unsafe { argument::<&[AtomicU32; 2]>(arguments, 0) };
    while open.load(SeqCst) == 0 {
        if begin.elapsed() > Duration::from_secs(5) {
            return gave_up.store(1, SeqCst);
        }
        thread::sleep(Duration::from_micros(100));
    }
}

/// `mix(data: *mut u32, value: u32)` sets `data[i]` to `3 * data[i] + value`, so order shows.
unsafe extern "C" fn mix(group: &Group, arguments: Arguments) {
    // SAFETY: these are its parameters.
    let (words, value) = unsafe { (own_words(group, arguments), argument(arguments, 1)) };
    words.iter_mut().for_each(|word| *word = word.wrapping_mul(3).wrapping_add(value));
}

/// `reverse(data: *mut u32, bytes: local u8, words: local u32)` reverses each group's part through
/// `words`, and adds a 7 that it has kept in `bytes`.
unsafe extern "C" fn reverse(group: &Group, arguments: Arguments) {
    // SAFETY: these are its parameters, and `words` has one for each work-item.
    unsafe {
        let local = |index| group.local_memory.add(argument::<u32>(arguments, index) as usize);
        let (data, byte, words) = (own_words(group, arguments), local(1), local(2).cast::<u32>());
        words.copy_from(data.as_ptr(), data.len());
        byte.write(7);
        for (index, word) in data.iter_mut().rev().enumerate() {
            *word = words.add(index).read() + u32::from(byte.read());
        }
    }
}

/// `ids(out: *mut [u32; 4])`: each work-item writes its global id and its group's size.
unsafe extern "C" fn ids(group: &Group, arguments: Arguments) {
    let Group { id, count, shape, offset, .. } = *group;
    let size = shape.iter().product();
    for item in 0..size {
        let local = [item % shape[0], item / shape[0] % shape[1], item / shape[0] / shape[1]];
        let [x, y, z] = [0, 1, 2].map(|axis| id[axis] * shape[axis] + local[axis]);
        let index = (z * count[1] * shape[1] + y) * count[0] * shape[0] + x;
        let entry = [x + offset[0], y + offset[1], z + offset[2], size].map(|it| it as u32);
        // SAFETY: there is an entry for each work-item.
        unsafe { argument::<*mut [u32; 4]>(arguments, 0).add(index).write(entry) };
    }
}
