//! Initialisation, devices and contexts. The limits are an H100's, with less memory.

use std::ffi::*;
use std::sync::atomic::Ordering::SeqCst;

use urtick_cuda::sys::*;
use urtick_driver::Driver;

use crate::state::*;

pub const MEMORY: usize = 4 << 30;
pub const UNITS: c_int = 132;
pub const MAX_SHARED_MEMORY: c_int = 227 << 10;
pub const DEFAULT_SHARED_MEMORY: c_int = 48 << 10;

pub fn cuInit(flags: c_uint) -> Result {
    let count = std::env::var("STANDIN_CUDA_DEVICES").map_or(2, |it| it.parse().expect("a number"));
    check(flags == 0, CUDA_ERROR_INVALID_VALUE)?;
    check(count > 0, CUDA_ERROR_NO_DEVICE)?;
    DEVICES.get_or_init(|| (0..count).map(|_| new_device()).collect());
    Ok(())
}

pub fn cuDriverGetVersion(out: Out<c_int>) -> Result {
    out.put(12090)
}

pub fn cuGetErrorName(code: CUresult, out: Out<*const c_char>) -> Result {
    out.put(
        match code {
            CUDA_ERROR_NO_DEVICE => c"CUDA_ERROR_NO_DEVICE",
            CUDA_ERROR_ASSERT => c"CUDA_ERROR_ASSERT",
            _ => c"CUDA_ERROR",
        }
        .as_ptr(),
    )
}

pub fn cuGetErrorString(_: CUresult, out: Out<*const c_char>) -> Result {
    out.put(c"refused by the stand-in".as_ptr())
}

pub fn cuDeviceGetCount(out: Out<c_int>) -> Result {
    out.put(devices()?.len() as c_int)
}

pub fn cuDeviceGet(out: Out<CUdevice>, ordinal: c_int) -> Result {
    device(ordinal).and_then(|_| out.put(ordinal))
}

pub fn cuDeviceGetAttribute(
    out: Out<c_int>,
    name: CUdevice_attribute,
    ordinal: CUdevice,
) -> Result {
    device(ordinal)?;
    out.put(match name {
        CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK..=CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y => 1024,
        CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z => 64,
        CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X => c_int::MAX,
        CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y | CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z => 65535,
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK => DEFAULT_SHARED_MEMORY,
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN => MAX_SHARED_MEMORY,
        CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY | CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK => {
            65536
        }
        CU_DEVICE_ATTRIBUTE_WARP_SIZE => 32,
        CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT => UNITS,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR => 9,
        CU_DEVICE_ATTRIBUTE_PCI_BUS_ID => ordinal + 1,
        CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY
        | CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS
        | CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH
        | CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH
        | CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED => 1,
        _ if name < CU_DEVICE_ATTRIBUTE_MAX => 0,
        _ => return Err(CUDA_ERROR_INVALID_VALUE),
    })
}

pub fn cuDeviceGetName(out: *mut c_char, room: c_int, ordinal: CUdevice) -> Result {
    device(ordinal)?;
    let name = format!("Stand-in GPU {ordinal}\0");
    // SAFETY: the caller's buffer has this much room.
    unsafe { out.copy_from(name.as_ptr().cast(), name.len().min(room as usize)) };
    Ok(())
}

pub fn cuDeviceGetUuid_v2(out: Out<CUuuid>, ordinal: CUdevice) -> Result {
    device(ordinal).and_then(|_| out.put(CUuuid { bytes: [ordinal as c_char; 16] }))
}

pub fn cuDeviceTotalMem_v2(out: Out<usize>, ordinal: CUdevice) -> Result {
    device(ordinal).and_then(|_| out.put(MEMORY))
}

pub fn cuDevicePrimaryCtxRetain(out: Out<CUcontext>, ordinal: CUdevice) -> Result {
    device(ordinal)?.retained.fetch_add(1, SeqCst);
    out.put((ordinal as usize + 1) as CUcontext)
}

pub fn cuDevicePrimaryCtxRelease_v2(ordinal: CUdevice) -> Result {
    let released = device(ordinal)?.retained.fetch_update(SeqCst, SeqCst, |it| it.checked_sub(1));
    check(released.is_ok(), CUDA_ERROR_INVALID_CONTEXT)
}

pub fn cuCtxGetCurrent(out: Out<CUcontext>) -> Result {
    devices().and_then(|_| out.put(CURRENT.get().map_or(0, |ordinal| ordinal + 1) as CUcontext))
}

pub fn cuCtxSetCurrent(context: CUcontext) -> Result {
    check(context as usize <= devices()?.len(), CUDA_ERROR_INVALID_CONTEXT)?;
    CURRENT.set((context as usize).checked_sub(1));
    Ok(())
}

pub fn cuCtxSynchronize() -> Result {
    ran(engine()?.synchronize()).and(sound_engine().map(drop))
}

pub fn cuCtxGetStreamPriorityRange(least: Out<c_int>, greatest: Out<c_int>) -> Result {
    current().and_then(|_| least.put(0)).and_then(|()| greatest.put(-5))
}

pub fn cuThreadExchangeStreamCaptureMode(mode: Out<CUstreamCaptureMode>) -> Result {
    mode.put(CU_STREAM_CAPTURE_MODE_GLOBAL)
}

pub fn cuDeviceGetP2PAttribute(
    out: Out<c_int>,
    _: CUdevice_P2PAttribute,
    own: CUdevice,
    peer: CUdevice,
) -> Result {
    check(own != peer && device(own).and(device(peer)).is_ok(), CUDA_ERROR_INVALID_DEVICE)?;
    out.put(1)
}

pub fn cuCtxEnablePeerAccess(peer: CUcontext, flags: c_uint) -> Result {
    let ((own, device), peer) = (current()?, peer as usize - 1);
    check(flags == 0 && peer != own, CUDA_ERROR_INVALID_VALUE)?;
    check(device.peers.lock().insert(peer), CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED)
}

pub fn cuCtxDisablePeerAccess(peer: CUcontext) -> Result {
    check(
        current()?.1.peers.lock().remove(&(peer as usize - 1)),
        CUDA_ERROR_PEER_ACCESS_NOT_ENABLED,
    )
}
