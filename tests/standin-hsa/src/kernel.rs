//! Kernels: their symbols, and what a dispatch of one does here.

use std::ffi::{CStr, CString, c_char, c_void};
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{env, fs, thread};

use urtick_driver::{Address, Driver, Kernels, Launch, Rows, StreamKind, Streams};
use urtick_host::image::Module;
use urtick_host::{HostDriver, Stream};

use crate::memory::{copy, one_row};
use crate::signal::now;
use crate::sys::*;
use crate::{Answer, setting};

/// A symbol's handle, and also its kernel object, which HIP reads as a kernel descriptor.
#[repr(C, align(64))]
struct Kernel {
    descriptor: [u8; 64],
    name: String,
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_create_alt(_: u32, _: u32, _: usize, answer: Answer) -> hsa_status_t {
    answer.put(1_u64)
}

/// HIP has found the name in the code object itself by now.
#[unsafe(no_mangle)]
extern "C" fn hsa_executable_get_symbol_by_name(
    _: u64,
    name: *const c_char,
    _: usize,
    answer: Answer,
) -> hsa_status_t {
    // SAFETY: it is a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    answer.put(Box::into_raw(Box::new(Kernel {
        descriptor: [0; 64],
        name: name.trim_end_matches(".kd").into(),
    })))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_symbol_get_info(
    symbol: u64,
    name: u32,
    answer: Answer,
) -> hsa_status_t {
    match name {
        HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT => answer.put(symbol),
        // HIP asks these only of a variable. The suite's one has 16 bytes, and lives in its descriptor.
        HSA_EXECUTABLE_SYMBOL_INFO_TYPE => answer.put(0_u32),
        HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE => answer.put(16_u32),
        HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS => answer.put(symbol),
        HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK => answer.put(false),
        _ => HSA_STATUS_ERROR,
    }
}

/// A dispatch's arguments, laid out as a C struct of them would be.
#[derive(Clone, Copy)]
struct Arguments(Address);

impl Arguments {
    fn at<T>(self, offset: usize) -> T {
        // SAFETY: callers name the kernel's own parameters. HIP's argument buffer goes on beyond.
        unsafe { (self.0 + offset).as_ptr::<T>().read_unaligned() }
    }
}

/// Runs the dispatches of one queue.
pub struct Processor {
    number: usize,
    engine: HostDriver,
    stream: Stream,
    twins: Vec<Module>,
    old_hip: bool,
}

impl Processor {
    pub fn new() -> Self {
        static QUEUES: AtomicUsize = AtomicUsize::new(0);
        let engine = HostDriver::discover().expect("there is a host").devices.remove(0);
        let images = [
            urtick_conformance::kernels::host_image(),
            engine.builtin_image().expect("it is built in"),
        ];
        Self {
            number: QUEUES.fetch_add(1, Relaxed),
            stream: engine.create_stream(StreamKind::Null).expect("a stream is only memory"),
            twins: images
                .iter()
                .map(|it| engine.load_module(it, "").expect("it is ours"))
                .collect(),
            old_hip: env::var("STANDIN_HSA_HIP").is_ok_and(|version| version.as_str() < "6.2"),
            engine,
        }
    }

    /// Runs a kernel, and returns when it began.
    pub fn dispatch(&self, packet: &hsa_kernel_dispatch_packet_t) -> u64 {
        // SAFETY: a kernel object is a `Kernel` of ours.
        let name = unsafe { &(*Address(packet.kernel_object as usize).as_ptr::<Kernel>()).name };
        let (arguments, start) = (Arguments(Address::of(packet.kernarg_address)), now());
        if let Some(own) = name.strip_prefix("__amd_rocclr_") {
            self.blit(own, arguments);
            return start;
        }
        let grid = [packet.grid_size_x, packet.grid_size_y, packet.grid_size_z];
        let group = [packet.workgroup_size_x, packet.workgroup_size_y, packet.workgroup_size_z]
            .map(u32::from);
        if !self.run_twin(name, grid, group, packet.group_segment_size, arguments) {
            thread::sleep(Duration::from_micros(setting("STANDIN_HSA_KERNEL_US", 0)));
        }
        let (local, words) = (packet.group_segment_size, || arguments.at::<[u32; 24]>(0));
        self.log(|| format!("{name}|{grid:?}|{group:?}|{local}|{:?}", words()));
        start
    }

    /// Appends a line about a packet to the log, after the queue's number.
    pub fn log(&self, describe: impl FnOnce() -> String) {
        if let Some(path) = env::var_os("STANDIN_HSA_LOG") {
            let line = format!("{}|{}\n", self.number, describe());
            let log = fs::OpenOptions::new().create(true).append(true).open(path);
            log.and_then(|mut log| log.write_all(line.as_bytes())).expect("the log can be written");
        }
    }

    fn run_twin(
        &self,
        name: &str,
        grid: [u32; 3],
        group_shape: [u32; 3],
        local_memory: u32,
        arguments: Arguments,
    ) -> bool {
        let plain = name.strip_suffix("_with_offset");
        let wanted = CString::new(plain.unwrap_or(name)).expect("it was a C string");
        let found =
            self.twins.iter().find_map(|module| self.engine.function(module, &wanted).ok()?);
        let Some((function, info)) = found else { return false };
        let mut end = 0_usize;
        let place = |size: usize| {
            end = end.next_multiple_of(size) + size;
            (arguments.0 + (end - size)).as_ptr::<c_void>().cast_const()
        };
        let pointers: Vec<_> = info.parameters.into_iter().flatten().map(place).collect();
        let offset = plain.map_or([0; 3], |_| arguments.at::<[u32; 3]>(end).map(|id| id as usize));
        let groups = [0, 1, 2].map(|axis| grid[axis] / group_shape[axis]);
        let launch = Launch {
            groups,
            group_shape,
            offset,
            local_memory,
            arguments: &pointers,
            ..Launch::default()
        };
        // SAFETY: the twin has the kernel's parameters, and the application answers for its values.
        let launched = unsafe { self.engine.launch(&self.stream, &function, &launch) };
        launched
            .and_then(|()| self.engine.synchronize_stream(&self.stream))
            .expect("the twin runs");
        true
    }

    /// Does what one of HIP's own copy and fill kernels would.
    fn blit(&self, name: &str, arguments: Arguments) {
        let word = |index: usize| arguments.at::<usize>(8 * index);
        let half = |index: usize| arguments.at::<u32>(4 * index) as usize;
        let fill = |to: usize, size: usize, pattern: usize, length: usize| {
            (0..size).step_by(length).for_each(|at| copy(one_row(to + at, pattern, length)));
        };
        match (name, self.old_hip) {
            ("copyBuffer", false) => copy(one_row(word(1), word(0), word(2))),
            ("copyBuffer", true) => copy(one_row(word(1) + word(3), word(0) + word(2), word(4))),
            ("fillBufferAligned", false) => {
                fill(word(0), word(3) - word(0), word(1), half(4) * half(5))
            }
            ("fillBufferAligned", true) => {
                // There is a pointer for each width of element, of which one is given.
                let given = (0..5).find(|&index| word(index) != 0).expect("a fill has a buffer");
                let first = word(given) + (word(7) << given);
                fill(first, word(8) - first, word(5), half(12) << given);
            }
            ("copyBufferRect" | "copyBufferRectAligned", _) => {
                let unit = if name.ends_with("Aligned") { word(15) } else { 1 };
                copy(Rows {
                    from: Address(word(0) + word(6) * unit),
                    from_pitch: word(4) * unit,
                    to: Address(word(1) + word(10) * unit),
                    to_pitch: word(8) * unit,
                    width: word(12) * unit,
                    height: word(13),
                });
            }
            // It prepares the barrier of a cooperative launch, which no twin uses.
            ("gwsInit", _) => {}
            _ => panic!("the stand-in does not know HIP's kernel {name}"),
        }
    }
}
