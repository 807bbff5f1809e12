//! What the host is.

use std::time::Duration;

use urtick_driver::DeviceInfo;

pub(crate) fn describe() -> DeviceInfo {
    let cpu = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let field = |name: &str| {
        let line = cpu.lines().find(|line| line.starts_with(name))?;
        Some(line.split_once(':')?.1.trim())
    };
    let mut resolution = libc::timespec { tv_sec: 0, tv_nsec: 1 };
    // SAFETY: `resolution` is a valid place to write to.
    unsafe { libc::clock_getres(libc::CLOCK_MONOTONIC, &mut resolution) };

    let mut info = DeviceInfo::default();
    info.name = field("model name").unwrap_or("Host processor").into();
    info.architecture = std::env::consts::ARCH.into();
    info.compute_units = std::thread::available_parallelism().map_or(1, |count| count.get() as u32);
    info.clock_mhz = field("cpu MHz").and_then(|mhz| mhz.parse::<f32>().ok()).unwrap_or(0.0) as u32;
    // These limits are a GPU's, so that what runs here also fits there.
    info.max_group_size = 1024;
    info.max_group_shape = [1024; 3];
    info.max_groups = [i32::MAX as usize, 65535, 65535];
    info.sub_group_size = 1;
    info.local_memory = 64 << 10;
    info.constant_memory = 64 << 10;
    info.max_argument_bytes = 4096;
    info.global_memory = setting(libc::_SC_PHYS_PAGES) * setting(libc::_SC_PAGESIZE);
    info.cache_size = setting(libc::_SC_LEVEL3_CACHE_SIZE);
    info.cache_line = setting(libc::_SC_LEVEL1_DCACHE_LINESIZE) as u32;
    info.timer_resolution = Some(Duration::from_nanos(resolution.tv_nsec as u64));
    info.can.integrated = true;
    info.can.shared_memory = true;
    info.can.concurrent_shared_memory = true;
    info.can.system_memory = true;
    info.can.host_atomics = true;
    info.can.virtual_memory = true;
    info.can.atomic64 = true;
    info.can.strong_atomics = true;
    info
}

pub(crate) fn page_size() -> usize {
    setting(libc::_SC_PAGESIZE) as usize
}

pub(crate) fn free_memory() -> u64 {
    setting(libc::_SC_AVPHYS_PAGES) * setting(libc::_SC_PAGESIZE)
}

/// A value of `sysconf`, or zero if there is none.
fn setting(name: libc::c_int) -> u64 {
    // SAFETY: `sysconf` takes any name.
    unsafe { libc::sysconf(name) }.try_into().unwrap_or(0)
}
