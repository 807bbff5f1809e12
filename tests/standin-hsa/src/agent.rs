//! The system and its agents. The GPUs are MI210s with less memory.

use std::ffi::{c_char, c_void};

use crate::sys::*;
use crate::{Answer, OK, setting, signal};

/// The GPUs' handles follow.
pub const CPU: u64 = 1;
const ISA: &str = "amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-";

pub type Visit = extern "C" fn(handle: u64, data: *mut c_void) -> hsa_status_t;

/// Calls back for each handle, until the callback has had enough.
pub fn visit(
    handles: impl Iterator<Item = u64>,
    callback: Visit,
    data: *mut c_void,
) -> hsa_status_t {
    handles.map(|handle| callback(handle, data)).find(|&status| status != OK).unwrap_or(OK)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_iterate_agents(callback: Visit, data: *mut c_void) -> hsa_status_t {
    visit(CPU..=CPU + setting("STANDIN_HSA_DEVICES", 2), callback, data)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_system_get_info(name: hsa_system_info_t, answer: Answer) -> hsa_status_t {
    match name {
        HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY => answer.put(1_000_000_000_u64),
        HSA_SYSTEM_INFO_TIMESTAMP => answer.put(signal::now()),
        HSA_AMD_SYSTEM_INFO_VIRTUAL_MEM_API_SUPPORTED => answer.put(true),
        // The rest that HIP asks for are features.
        _ => answer.put(false),
    }
}

#[unsafe(no_mangle)]
extern "C" fn hsa_agent_get_info(agent: u64, name: u32, answer: Answer) -> hsa_status_t {
    static mut FLUSH_REGISTERS: [u32; 2] = [0; 2];
    match name {
        HSA_AGENT_INFO_DEVICE if agent == CPU => answer.put(HSA_DEVICE_TYPE_CPU),
        HSA_AGENT_INFO_DEVICE => answer.put(HSA_DEVICE_TYPE_GPU),
        HSA_AGENT_INFO_NAME => answer.text("gfx90a"),
        HSA_AMD_AGENT_INFO_PRODUCT_NAME => {
            answer.text(&format!("Stand-in AMD GPU {}", agent - CPU))
        }
        HSA_AMD_AGENT_INFO_UUID => answer.text(&format!("GPU-{agent:016x}")),
        HSA_AMD_AGENT_INFO_BDFID => answer.put((agent as u32) << 8),
        HSA_AGENT_INFO_PROFILE => answer.put(HSA_PROFILE_BASE),
        HSA_AGENT_INFO_VERSION_MAJOR | HSA_AGENT_INFO_VERSION_MINOR => answer.put(1_u16),
        HSA_AGENT_INFO_EXTENSIONS => answer.put([0_u8; 128]),
        HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES => answer.put([0_u8; 8]),
        HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES => answer.put(true),
        HSA_AMD_AGENT_INFO_SVM_DIRECT_HOST_ACCESS => answer.put(false),
        HSA_AMD_AGENT_INFO_HDP_FLUSH => answer
            .put([0, 1].map(|index| (&raw mut FLUSH_REGISTERS).cast::<u32>().wrapping_add(index))),
        HSA_AGENT_INFO_CACHE_SIZE => answer.put([16_u32 << 10, 8 << 20, 0, 0]),
        HSA_AGENT_INFO_QUEUE_MAX_SIZE => answer.put(16384_u32),
        HSA_AGENT_INFO_WAVEFRONT_SIZE | HSA_AMD_AGENT_INFO_CACHELINE_SIZE => answer.put(64_u32),
        HSA_AGENT_INFO_WORKGROUP_MAX_DIM => answer.put([1024_u16; 3]),
        HSA_AGENT_INFO_WORKGROUP_MAX_SIZE => answer.put(1024_u32),
        HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT
        | HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT => answer.put(104_u32),
        HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU => answer.put(32_u32),
        HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU => answer.put(4_u32),
        HSA_AMD_AGENT_INFO_MEMORY_AVAIL => answer.put(crate::memory::SIZE as u64 / 2),
        HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY => answer.put(1_000_000_000 / signal::TICK),
        // The rest that HIP asks for are counts and ids, of which any will do.
        _ => answer.put(1_u32),
    }
}

#[unsafe(no_mangle)]
extern "C" fn hsa_agent_iterate_isas(_: u64, callback: Visit, data: *mut c_void) -> hsa_status_t {
    visit(1..2, callback, data)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_isa_get_info_alt(_: u64, name: hsa_isa_info_t, answer: Answer) -> hsa_status_t {
    if name == HSA_ISA_INFO_NAME_LENGTH {
        answer.put(ISA.len() as u32 + 1)
    } else {
        answer.text(ISA)
    }
}

#[unsafe(no_mangle)]
extern "C" fn hsa_agent_extension_supported(
    _: u16,
    _: u64,
    _: u16,
    _: u16,
    answer: Answer,
) -> hsa_status_t {
    answer.put(false)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_system_extension_supported(
    _: u16,
    _: u16,
    _: u16,
    answer: Answer,
) -> hsa_status_t {
    answer.put(false)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_status_string(_: hsa_status_t, answer: Answer) -> hsa_status_t {
    answer.put::<*const c_char>(c"refused by the stand-in".as_ptr())
}
