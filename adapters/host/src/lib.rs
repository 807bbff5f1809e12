//! The host back end: the processor as an asynchronous device.
//!
//! Each stream is a worker thread, memory is the process's own, and kernels are host functions
//! (see [`image`]). It needs no vendor library, so it runs wherever urtick does.

mod device;
pub mod image;
mod stream;

use std::ffi::{CStr, c_void};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use urtick_driver::{
    ALLOCATION_ALIGNMENT, Address, Advice, Backend, DeviceInfo, Discovery, Driver, Fill,
    FunctionInfo, Launch, MarkerKind, MemoryKind, Millis, Result, Rows, StreamKind, Word, ensure,
};

use image::{Function, Module};
pub use stream::{Marker, Stream};

#[cfg(feature = "export")]
urtick_ffi::export_adapter!(HostDriver);

/// The host's processor.
pub struct HostDriver {
    info: DeviceInfo,
    workers: Mutex<Vec<Weak<stream::Worker>>>,
}

// SAFETY: a stream is one thread that runs its work, markers included, in order, and waiting means
// waiting for that thread. The built-in kernel is `image::saxpy`.
unsafe impl Driver for HostDriver {
    const BACKEND: Backend = Backend::Host;
    const OFFSET_TWIN: bool = false;

    type Stream = Stream;
    type Marker = Marker;
    type Module = Module;
    type Function = Function;

    fn discover() -> Result<Discovery<Self>> {
        let devices = vec![Self { info: device::describe(), workers: Mutex::default() }];
        Ok(Discovery { version: concat!("urtick ", env!("CARGO_PKG_VERSION")).into(), devices })
    }

    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn open(&self) -> Result<()> {
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        let workers: Vec<_> = self.workers.lock().iter().filter_map(Weak::upgrade).collect();
        workers.iter().for_each(|worker| worker.wait());
        Ok(())
    }

    fn create_stream(&self, kind: StreamKind) -> Result<Stream> {
        let stream = Stream::new(kind == StreamKind::Profiling);
        let mut workers = self.workers.lock();
        workers.retain(|worker| worker.strong_count() > 0);
        workers.push(Arc::downgrade(stream.worker()));
        Ok(stream)
    }

    fn stream_done(&self, stream: &Stream) -> Result<bool> {
        Ok(stream.worker().is_idle())
    }

    fn synchronize_stream(&self, stream: &Stream) -> Result<()> {
        stream.worker().wait();
        Ok(())
    }

    fn create_marker(&self, _: MarkerKind) -> Result<Marker> {
        Ok(Marker::default())
    }

    fn record(&self, stream: &Stream, marker: &Marker) -> Result<()> {
        stream.record(marker)
    }

    fn enqueue_wait(&self, stream: &Stream, marker: &Marker) -> Result<()> {
        let Some(recording) = marker.recording() else { return Ok(()) };
        stream.push(move || _ = recording.wait())
    }

    fn marker_done(&self, marker: &Marker) -> Result<bool> {
        Ok(marker.recording().is_none_or(|recording| recording.get().is_some()))
    }

    fn synchronize_marker(&self, marker: &Marker) -> Result<()> {
        marker.recording().inspect(|recording| _ = recording.wait());
        Ok(())
    }

    fn elapsed(&self, from: &Marker, to: &Marker) -> Result<Option<Millis>> {
        let time = |marker: &Marker| Some(marker.recording()?.get()?.0 as i64);
        Ok(time(from).zip(time(to)).map(|(from, to)| Millis::from_nanos(to - from)))
    }

    fn free_memory(&self) -> Result<u64> {
        Ok(device::free_memory())
    }

    /// The memory is zeroed, so that reading it is never undefined. What `calloc` gave is kept in
    /// the word before it.
    fn allocate(&self, _: MemoryKind, bytes: usize) -> Result<Address> {
        // SAFETY: `calloc` takes any size.
        let block = unsafe { libc::calloc(1, bytes.saturating_add(ALLOCATION_ALIGNMENT)) };
        ensure!(!block.is_null(), OutOfHostMemory, "the host has no room for {bytes} bytes");
        let address = Address((Address::of(block).0 + 1).next_multiple_of(ALLOCATION_ALIGNMENT));
        // SAFETY: the block is aligned to a word at least, so there is one before `address`.
        unsafe { address.as_ptr::<*mut c_void>().sub(1).write(block) };
        Ok(address)
    }

    unsafe fn free(&self, _: MemoryKind, address: Address) -> Result<()> {
        // SAFETY: it came from `allocate`, and nothing uses it.
        unsafe { libc::free(address.as_ptr::<*mut c_void>().sub(1).read()) };
        Ok(())
    }

    unsafe fn copy(&self, stream: &Stream, to: Address, from: Address, bytes: usize) -> Result<()> {
        // SAFETY: both ranges stay valid until this has run.
        stream.push(move || unsafe { std::ptr::copy(from.as_ptr::<u8>(), to.as_ptr(), bytes) })
    }

    unsafe fn copy_rows(&self, stream: &Stream, &rows: &Rows) -> Result<()> {
        stream.push(move || {
            for row in 0..rows.height {
                let (to, from) = (rows.to + row * rows.to_pitch, rows.from + row * rows.from_pitch);
                // SAFETY: all rows stay valid until this has run.
                unsafe { std::ptr::copy(from.as_ptr::<u8>(), to.as_ptr(), rows.width) };
            }
        })
    }

    unsafe fn fill(&self, stream: &Stream, &fill: &Fill) -> Result<()> {
        // SAFETY: the words are aligned, and stay valid until this has run.
        stream.push(move || unsafe {
            match fill.word {
                Word::U8(word) => write_words(&fill, word),
                Word::U16(word) => write_words(&fill, word),
                Word::U32(word) => write_words(&fill, word),
            }
        })
    }

    /// There is one memory, so everything is where it is needed already.
    fn prefetch(&self, _: &Stream, _: Address, _: usize) -> Result<()> {
        Ok(())
    }

    fn advise(&self, _: Address, _: usize, _: Advice, _: bool) -> Result<()> {
        Ok(())
    }

    fn check_image(image: &[u8]) -> Result<()> {
        Module::parse(image).map(drop)
    }

    fn load_module(&self, image: &[u8], _: &str) -> Result<Module> {
        Module::parse(image)
    }

    fn function(&self, module: &Module, name: &CStr) -> Result<Option<(Function, FunctionInfo)>> {
        Ok(module.find(name).map(|function| {
            let mut info = FunctionInfo::default();
            info.max_group_size = self.info.max_group_size;
            info.parameters = Some(function.parameters().to_vec());
            (function.clone(), info)
        }))
    }

    unsafe fn launch(
        &self,
        stream: &Stream,
        function: &Function,
        launch: &Launch<'_>,
    ) -> Result<()> {
        // SAFETY: the caller's promise is the one that `bind` asks for.
        let call = unsafe { function.bind(launch, self.info.compute_units as usize) };
        stream.push(call)
    }

    fn builtin_image(&self) -> Result<Vec<u8>> {
        Ok(image::build(&[("saxpy", &[4, 8, 8], image::saxpy)]))
    }
}

/// # Safety
/// The words of `fill` are of type `T`, aligned and valid to write.
unsafe fn write_words<T: Copy>(fill: &Fill, word: T) {
    // SAFETY: as the caller promises.
    let write = |address: Address| unsafe { address.as_ptr::<T>().write(word) };
    if fill.stride == size_of::<T>() {
        // With a constant stride this is vectorised.
        (0..fill.count).for_each(|index| write(fill.to + index * size_of::<T>()));
    } else {
        (0..fill.count).for_each(|index| write(fill.to + index * fill.stride));
    }
}
