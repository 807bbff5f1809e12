//! Memory, copies and fills.

use std::collections::BTreeMap;
use std::ffi::*;

use parking_lot::Mutex;
use urtick_cuda::sys::*;
use urtick_driver::{Address, Fill, Memory, MemoryKind, Rows, Word};

use crate::device::MEMORY;
use crate::state::*;
use crate::stream::{cuStreamSynchronize, stream};

/// The size, kind and device of each range that the driver knows.
pub static ALLOCATIONS: Mutex<BTreeMap<usize, (usize, MemoryKind, usize)>> =
    Mutex::new(BTreeMap::new());

pub fn allocate(kind: MemoryKind, size: usize) -> Result<CUdeviceptr> {
    check(size > 0, CUDA_ERROR_INVALID_VALUE)?;
    check(size <= MEMORY, CUDA_ERROR_OUT_OF_MEMORY)?;
    let address = ran(engine()?.allocate(kind, size))?.0;
    ALLOCATIONS.lock().insert(address, (size, kind, current()?.0));
    Ok(address as CUdeviceptr)
}

/// Unlike the real driver it does not wait for work, which the documentation does not promise.
fn free(address: usize, on_host: bool) -> Result {
    let (engine, mut all) = (engine()?, ALLOCATIONS.lock());
    let &(_, kind, _) = all.get(&address).ok_or(CUDA_ERROR_INVALID_VALUE)?;
    check((kind == MemoryKind::Host) == on_host, CUDA_ERROR_INVALID_VALUE)?;
    all.remove(&address);
    // SAFETY: it came from `allocate`, and the driver's caller is done with it.
    ran(unsafe { engine.free(kind, Address(address)) })
}

/// The kind of memory that a range lies in, or `None` if it is pageable.
fn kind_of(address: CUdeviceptr, size: usize) -> Result<Option<MemoryKind>> {
    let (address, all) = (address as usize, ALLOCATIONS.lock());
    check(address != 0, CUDA_ERROR_INVALID_VALUE)?;
    match all.range(..=address).next_back() {
        Some((base, &(whole, kind, _))) if address < base + whole => {
            check(address + size <= base + whole, CUDA_ERROR_INVALID_VALUE).map(|()| Some(kind))
        }
        _ => Ok(None),
    }
}

pub fn cuMemGetInfo_v2(free: Out<usize>, total: Out<usize>) -> Result {
    let used: usize = ALLOCATIONS.lock().values().map(|(size, ..)| size).sum();
    current().and_then(|_| free.put(MEMORY.saturating_sub(used))).and_then(|()| total.put(MEMORY))
}

pub fn cuMemAlloc_v2(out: Out<CUdeviceptr>, size: usize) -> Result {
    out.put(allocate(MemoryKind::Device, size)?)
}

pub fn cuMemAllocManaged(out: Out<CUdeviceptr>, size: usize, flags: c_uint) -> Result {
    check(matches!(flags, CU_MEM_ATTACH_GLOBAL | CU_MEM_ATTACH_HOST), CUDA_ERROR_INVALID_VALUE)?;
    out.put(allocate(MemoryKind::Shared, size)?)
}

pub fn cuMemHostAlloc(out: Out<*mut c_void>, size: usize, flags: c_uint) -> Result {
    check(flags < 8, CUDA_ERROR_INVALID_VALUE)?;
    out.put(allocate(MemoryKind::Host, size)? as *mut c_void)
}

pub fn cuMemFree_v2(address: CUdeviceptr) -> Result {
    free(address as usize, false)
}

pub fn cuMemFreeHost(address: *mut c_void) -> Result {
    free(address as usize, true)
}

pub fn cuMemHostRegister_v2(first: *mut c_void, size: usize, _: c_uint) -> Result {
    check(kind_of(first as CUdeviceptr, 1)?.is_none(), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED)?;
    ALLOCATIONS.lock().insert(first as usize, (size, MemoryKind::Host, current()?.0));
    Ok(())
}

pub fn cuMemHostUnregister(first: *mut c_void) -> Result {
    check(
        ALLOCATIONS.lock().remove(&(first as usize)).is_some(),
        CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED,
    )
}

pub fn cuPointerGetAttributes(
    count: c_uint,
    names: *mut CUpointer_attribute,
    places: *mut *mut c_void,
    address: CUdeviceptr,
) -> Result {
    let all = ALLOCATIONS.lock();
    let found = all
        .range(..=address as usize)
        .next_back()
        .filter(|(first, it)| (address as usize) < *first + it.0);
    let Some((&first, &(size, kind, ordinal))) = found else { return Ok(()) };
    (0..count as usize).try_for_each(|index| {
        let place = read(places.wrapping_add(index))?;
        let (narrow, wide) = (
            |it: u32| Out::from_raw(place.cast()).put(it),
            |it: usize| Out::from_raw(place.cast()).put(it),
        );
        match read(names.wrapping_add(index))? {
            CU_POINTER_ATTRIBUTE_MEMORY_TYPE if kind == MemoryKind::Host => {
                narrow(CU_MEMORYTYPE_HOST)
            }
            CU_POINTER_ATTRIBUTE_MEMORY_TYPE => narrow(CU_MEMORYTYPE_DEVICE),
            CU_POINTER_ATTRIBUTE_IS_MANAGED => narrow((kind == MemoryKind::Shared).into()),
            CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL => narrow(ordinal as u32),
            CU_POINTER_ATTRIBUTE_RANGE_START_ADDR => wide(first),
            CU_POINTER_ATTRIBUTE_RANGE_SIZE => wide(size),
            _ => Err(CUDA_ERROR_NOT_SUPPORTED),
        }
    })
}

/// Checks a copy, and says whether neither side is pageable.
pub fn check_copy(Rows { to, to_pitch, from, from_pitch, width, height }: Rows) -> Result<bool> {
    check(to_pitch >= width && from_pitch >= width, CUDA_ERROR_INVALID_VALUE)?;
    let kind =
        |first: Address, pitch| kind_of(first.0 as CUdeviceptr, pitch * (height - 1) + width);
    Ok(kind(to, to_pitch)?.and(kind(from, from_pitch)?).is_some())
}

/// A copy to or from pageable memory blocks, as the real driver's may.
fn copy(rows: Rows, on: CUstream) -> Result {
    let pinned = check_copy(rows)?;
    // SAFETY: ranges of ours are checked, and the driver's caller answers for its own.
    ran(unsafe { engine()?.copy_rows(&*stream(on)?, &rows) })?;
    if pinned { Ok(()) } else { cuStreamSynchronize(on) }
}

pub fn cuMemcpyAsync(to: CUdeviceptr, from: CUdeviceptr, width: usize, on: CUstream) -> Result {
    let (to, from) = (Address(to as usize), Address(from as usize));
    copy(Rows { to, to_pitch: width, from, from_pitch: width, width, height: 1 }, on)
}

pub fn cuMemcpy2DAsync_v2(description: *const CUDA_MEMCPY2D, on: CUstream) -> Result {
    let it = read(description)?;
    check(
        [it.srcMemoryType, it.dstMemoryType] == [CU_MEMORYTYPE_UNIFIED; 2],
        CUDA_ERROR_NOT_SUPPORTED,
    )?;
    let rows = Rows {
        to: Address(it.dstDevice as usize + it.dstY * it.dstPitch + it.dstXInBytes),
        to_pitch: it.dstPitch,
        from: Address(it.srcDevice as usize + it.srcY * it.srcPitch + it.srcXInBytes),
        from_pitch: it.srcPitch,
        width: it.WidthInBytes,
        height: it.Height,
    };
    copy(rows, on)
}

/// Checks a fill of one row or one column.
pub fn check_fill(
    to: CUdeviceptr,
    pitch: usize,
    word: Word,
    width: usize,
    height: usize,
) -> Result<Fill> {
    let size = word.size();
    let aligned =
        (to as usize | pitch).is_multiple_of(size) && (height == 1 || pitch >= width * size);
    check(
        aligned && kind_of(to, pitch * (height - 1) + width * size)?.is_some(),
        CUDA_ERROR_INVALID_VALUE,
    )?;
    check(width == 1 || height == 1, CUDA_ERROR_NOT_SUPPORTED)?;
    let stride = if height == 1 { size } else { pitch };
    Ok(Fill { to: Address(to as usize), word, stride, count: width * height })
}

fn fill(
    to: CUdeviceptr,
    pitch: usize,
    word: Word,
    width: usize,
    height: usize,
    on: CUstream,
) -> Result {
    let fill = check_fill(to, pitch, word, width, height)?;
    // SAFETY: the range and its alignment are checked.
    ran(unsafe { engine()?.fill(&*stream(on)?, &fill) })
}

macro_rules! fills {
    ($($linear:ident $rows:ident $word:path, $type:ty;)*) => {$(
        pub fn $linear(to: CUdeviceptr, word: $type, count: usize, on: CUstream) -> Result {
            fill(to, 0, $word(word), count, 1, on)
        }

        pub fn $rows(to: CUdeviceptr, pitch: usize, word: $type, width: usize, height: usize, on: CUstream) -> Result {
            fill(to, pitch, $word(word), width, height, on)
        }
    )*};
}
fills! {
    cuMemsetD8Async cuMemsetD2D8Async Word::U8, u8;
    cuMemsetD16Async cuMemsetD2D16Async Word::U16, u16;
    cuMemsetD32Async cuMemsetD2D32Async Word::U32, u32;
}

fn check_managed(address: CUdeviceptr, size: usize, place: CUdevice) -> Result {
    check(place == -1 || device(place).is_ok(), CUDA_ERROR_INVALID_DEVICE)?;
    check(kind_of(address, size)? == Some(MemoryKind::Shared), CUDA_ERROR_INVALID_VALUE)
}

pub fn cuMemPrefetchAsync(
    address: CUdeviceptr,
    size: usize,
    place: CUdevice,
    on: CUstream,
) -> Result {
    stream(on).and_then(|_| check_managed(address, size, place))
}

pub fn cuMemAdvise(
    address: CUdeviceptr,
    size: usize,
    advice: CUmem_advise,
    place: CUdevice,
) -> Result {
    check((1..=CU_MEM_ADVISE_UNSET_ACCESSED_BY).contains(&advice), CUDA_ERROR_INVALID_VALUE)?;
    current().and_then(|_| check_managed(address, size, place))
}
