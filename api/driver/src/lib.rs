//! What urtick asks of a back end.
//!
//! A back end is a table of vendor calls with no policy in it. It does not choose streams, pool
//! markers or convert times: `urtick-runtime` does all that once, for every [`Driver`].
//!
//! A *marker* is what CUDA and HIP call an event, so that "event" always means UR's.

mod error;
pub mod image;
mod info;
mod thread;
mod units;
pub mod vendor;
mod work;

use std::ffi::CStr;

pub use error::{Error, ErrorKind, Result};
pub use info::{Backend, Capabilities, DeviceInfo, FunctionInfo};
pub use thread::spawn_without_signals;
pub use units::{Address, HostTime, Millis};
pub use work::{Advice, Fill, Launch, MarkerKind, MemoryKind, Priority, Rows, StreamKind, Word};

/// The devices of a back end, none of them opened yet.
pub struct Discovery<D> {
    /// The vendor library's name and version, such as `CUDA 13.0`.
    pub version: String,
    /// One driver for each device.
    pub devices: Vec<D>,
}

/// One device of a back end.
///
/// Every method may be called from any thread, and makes the device current for itself. Streams,
/// markers and modules release themselves when dropped, also with work pending on them.
///
/// # Safety
///
/// The runtime frees memory on the strength of these promises:
///
/// - A stream runs its work in order, and a marker is done only when all before it is.
/// - A `synchronize` method returns `Ok` only when the work it names is done.
/// - Work touches no memory but what its arguments name.
/// - [`builtin_image`](Self::builtin_image) holds the kernels that it documents.
pub unsafe trait Driver: Sized + Send + Sync + 'static {
    /// Which back end this is.
    const BACKEND: Backend;
    /// Whether a global offset needs the kernel's twin, `<name>_with_offset`, which SYCL's GPU
    /// compilers emit with three `u32` as one more parameter. Otherwise see [`Launch::offset`].
    const OFFSET_TWIN: bool;
    /// Whether a [`Fill`] may have gaps between its words.
    const STRIDED_FILL: bool = true;

    /// An ordered queue of device work.
    type Stream: Send + Sync;
    /// A point in a stream.
    type Marker: Send + Sync;
    /// A loaded program image.
    type Module: Send + Sync;
    /// A kernel, valid for as long as its module.
    type Function: Send + Sync;

    /// Loads the vendor's library and lists its devices, creating no context on any.
    fn discover() -> Result<Discovery<Self>>;
    /// What the device is and can do.
    fn info(&self) -> &DeviceInfo;
    /// Creates the device's context, if no other call has yet.
    fn open(&self) -> Result<()>;
    /// The host's clock. Only a simulation overrides this.
    fn now(&self) -> HostTime {
        HostTime::now()
    }
    /// Prepares the calling thread, one of the runtime's own, to use the driver without
    /// disturbing the application.
    fn adopt_thread(&self) {}
    /// Waits for all of the device's streams.
    fn synchronize(&self) -> Result<()>;

    /// Creates a stream.
    fn create_stream(&self, kind: StreamKind) -> Result<Self::Stream>;
    /// Whether all work on the stream is done.
    fn stream_done(&self, stream: &Self::Stream) -> Result<bool>;
    /// Waits for all work on the stream.
    fn synchronize_stream(&self, stream: &Self::Stream) -> Result<()>;

    /// Creates a marker.
    fn create_marker(&self, kind: MarkerKind) -> Result<Self::Marker>;
    /// Puts the marker at the stream's end.
    fn record(&self, stream: &Self::Stream, marker: &Self::Marker) -> Result<()>;
    /// Makes later work on the stream wait for the marker's latest recording, on any device.
    fn enqueue_wait(&self, stream: &Self::Stream, marker: &Self::Marker) -> Result<()>;
    /// Whether the device has reached the marker. This does not block.
    fn marker_done(&self, marker: &Self::Marker) -> Result<bool>;
    /// Waits until the device has reached the marker.
    fn synchronize_marker(&self, marker: &Self::Marker) -> Result<()>;
    /// The time between two timed markers of this device, or `None` while either is pending.
    fn elapsed(&self, from: &Self::Marker, to: &Self::Marker) -> Result<Option<Millis>>;

    /// The bytes of device memory that are free.
    fn free_memory(&self) -> Result<u64>;
    /// Allocates at least one byte, aligned to [`ALLOCATION_ALIGNMENT`].
    fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<Address>;
    /// Frees memory.
    ///
    /// # Safety
    /// `address` came from [`allocate`](Self::allocate) with this kind, and nothing uses it.
    unsafe fn free(&self, kind: MemoryKind, address: Address) -> Result<()>;
    /// Enqueues a copy between any two kinds of memory.
    ///
    /// # Safety
    /// Both ranges stay valid until the copy is done.
    unsafe fn copy(
        &self,
        stream: &Self::Stream,
        to: Address,
        from: Address,
        bytes: usize,
    ) -> Result<()>;
    /// Enqueues a copy of rows.
    ///
    /// # Safety
    /// As for [`copy`](Self::copy).
    unsafe fn copy_rows(&self, stream: &Self::Stream, rows: &Rows) -> Result<()>;
    /// Enqueues a fill.
    ///
    /// # Safety
    /// The words are aligned, and stay valid until the fill is done.
    unsafe fn fill(&self, stream: &Self::Stream, fill: &Fill) -> Result<()>;
    /// Enqueues a move of shared memory to this device.
    fn prefetch(&self, stream: &Self::Stream, address: Address, bytes: usize) -> Result<()>;
    /// Gives advice on shared memory, or with `set` false takes it back.
    fn advise(&self, address: Address, bytes: usize, advice: Advice, set: bool) -> Result<()>;

    /// Checks that a program image is whole and of a format that this back end loads.
    fn check_image(image: &[u8]) -> Result<()>;
    /// Checks and loads an image, with the options of `urProgramBuild`. An error holds the log.
    fn load_module(&self, image: &[u8], options: &str) -> Result<Self::Module>;
    /// Looks a kernel up by name.
    fn function(
        &self,
        module: &Self::Module,
        name: &CStr,
    ) -> Result<Option<(Self::Function, FunctionInfo)>>;
    /// Enqueues a kernel.
    ///
    /// # Safety
    /// The function's module, and all memory that it touches, stay valid until it is done. The
    /// arguments are those it expects.
    unsafe fn launch(
        &self,
        stream: &Self::Stream,
        function: &Self::Function,
        launch: &Launch<'_>,
    ) -> Result<()>;
    /// An image with the runtime's own kernel, `saxpy(a: f32, x: *const f32, y: *mut f32)`, in
    /// which work-item `i` sets `y[i]` to `a * x[i] + y[i]`.
    fn builtin_image(&self) -> Result<Vec<u8>>;
}

/// The alignment of every allocation, in bytes.
pub const ALLOCATION_ALIGNMENT: usize = 256;
