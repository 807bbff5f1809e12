//! urtick's Rust API over a back end that is chosen at run time.
//!
//! This crate re-exports all of `urtick-runtime`, with the driver's type parameter filled in by
//! [`AnyDriver`]. A program needs no other crate of urtick's, and writes no generics:
//!
//! ```
//! use urtick_any::{Allocation, Command, Context, Event, MemoryKind, Queue, QueueOptions, Result};
//!
//! fn fill(queue: &Queue, memory: &Allocation) -> Result<Event> {
//!     queue.submit(Command::fill(memory.span(), &[7]), &[])
//! }
//!
//! // NVIDIA's GPUs if there are any, or else AMD's, or else the host's processor.
//! let platform = urtick_any::discover()?;
//! let device = &platform.devices()[0];
//! let context = Context::new(platform.devices())?;
//! let queue = Queue::new(&context, device, QueueOptions::default().with_profiling(true))?;
//!
//! let memory = Allocation::new(&context, device, MemoryKind::Device, 4096)?;
//! let filled = fill(&queue, &memory)?;
//! let mut bytes = [0_u8; 4096];
//! queue.read(&mut bytes, memory.span(), &[&filled])?;
//!
//! assert_eq!(bytes, [7; 4096]);
//! println!("the fill took {:?} on {}", filled.times()?.duration(), device.info().name);
//! # Ok::<(), urtick_any::Error>(())
//! ```
//!
//! # Choosing a back end
//!
//! | | [`Settings`] from the environment | Your own [`Settings`] |
//! |---|---|---|
//! | The best one on this machine | [`discover`] | [`discover_with`] |
//! | A given [`Backend`] | [`discover_backend`] | [`discover_backend_with`] |
//!
//! A [`Backend`] can be parsed from its name, as in `"cuda".parse()`, and `device.backend()` says
//! which one was chosen. The vendors' libraries are loaded at run time, so one program runs on
//! machines with either, both or neither.
//!
//! # Several back ends at once
//!
//! A program may have a platform of each back end, but their objects do not mix: all devices of a
//! context are of one back end. A call that would hand one back end's stream, marker, kernel or
//! graph to another back end fails with [`ErrorKind::InvalidDevice`].

#![warn(missing_debug_implementations)]
// A method that is not forwarded would give the trait's default in place of the driver's answer.
#![warn(clippy::missing_trait_methods)]

#[macro_use]
mod dispatch;
mod discover;
mod driver;
mod graph;
mod interop;
mod kernel;
mod memory;
mod stream;
mod virtual_memory;

pub use discover::{discover, discover_backend, discover_backend_with, discover_with};
pub use dispatch::AnyObject;
pub use driver::AnyDriver;
pub use urtick_driver::Discovery;
/// The format of programs for [`Backend::Host`], whose kernels are functions of this process.
pub use urtick_host::binary as host_binary;
// The aliases below shadow the generic types of the same names.
pub use urtick_runtime::*;

/// Reserved addresses and their mappings: [`urtick_runtime::AddressSpace`].
pub type AddressSpace = urtick_runtime::AddressSpace<AnyDriver>;
/// Device, host or shared memory: [`urtick_runtime::Allocation`].
pub type Allocation = urtick_runtime::Allocation<AnyDriver>;
/// The value of a kernel's parameter: [`urtick_runtime::Argument`].
pub type Argument<'a> = urtick_runtime::Argument<'a, AnyDriver>;
/// Memory that moves to the device that uses it: [`urtick_runtime::Buffer`].
pub type Buffer = urtick_runtime::Buffer<AnyDriver>;
/// Queues' work that goes into a graph: [`urtick_runtime::Capture`].
pub type Capture = urtick_runtime::Capture<AnyDriver>;
/// Work for a queue or a graph: [`urtick_runtime::Command`].
pub type Command<'a> = urtick_runtime::Command<'a, AnyDriver>;
/// Devices that share memory and programs: [`urtick_runtime::Context`].
pub type Context = urtick_runtime::Context<AnyDriver>;
/// A GPU, or the host's processor: [`urtick_runtime::Device`].
pub type Device = urtick_runtime::Device<AnyDriver>;
/// A submitted command's status and times: [`urtick_runtime::Event`].
pub type Event = urtick_runtime::Event<AnyDriver>;
/// Memory that another API has exported: [`urtick_runtime::ExternalMemory`].
pub type ExternalMemory = urtick_runtime::ExternalMemory<AnyDriver>;
/// A semaphore that another API has exported: [`urtick_runtime::ExternalSemaphore`].
pub type ExternalSemaphore = urtick_runtime::ExternalSemaphore<AnyDriver>;
/// Commands that are recorded once and launched many times: [`urtick_runtime::Graph`].
pub type Graph = urtick_runtime::Graph<AnyDriver>;
/// An image's memory: [`urtick_runtime::Image`].
pub type Image = urtick_runtime::Image<AnyDriver>;
/// A copy to, from or between images: [`urtick_runtime::ImageCopy`].
pub type ImageCopy<'a> = urtick_runtime::ImageCopy<'a, AnyDriver>;
/// What a kernel uses an image through: [`urtick_runtime::ImageHandle`].
pub type ImageHandle<'a> = urtick_runtime::ImageHandle<'a, AnyDriver>;
/// A kernel of a program: [`urtick_runtime::Kernel`].
pub type Kernel = urtick_runtime::Kernel<AnyDriver>;
/// Freed memory that is kept for reuse: [`urtick_runtime::MemoryPool`].
pub type MemoryPool = urtick_runtime::MemoryPool<AnyDriver>;
/// Device memory of another process: [`urtick_runtime::OpenedMemory`].
pub type OpenedMemory = urtick_runtime::OpenedMemory<AnyDriver>;
/// Device memory without an address: [`urtick_runtime::PhysicalMemory`].
pub type PhysicalMemory = urtick_runtime::PhysicalMemory<AnyDriver>;
/// One end of an image's copy: [`urtick_runtime::Pixels`].
pub type Pixels<'a> = urtick_runtime::Pixels<'a, AnyDriver>;
/// The devices of one back end: [`urtick_runtime::Platform`].
pub type Platform = urtick_runtime::Platform<AnyDriver>;
/// Compiled code for some devices: [`urtick_runtime::Program`].
pub type Program = urtick_runtime::Program<AnyDriver>;
/// Where commands are submitted: [`urtick_runtime::Queue`].
pub type Queue = urtick_runtime::Queue<AnyDriver>;
/// How a command is to be submitted: [`urtick_runtime::Request`].
pub type Request<'a> = urtick_runtime::Request<'a, AnyDriver>;
/// The kernel that every back end brings: [`urtick_runtime::Saxpy`].
pub type Saxpy = urtick_runtime::Saxpy<AnyDriver>;
/// An event that processes share: [`urtick_runtime::SharedEvent`].
pub type SharedEvent = urtick_runtime::SharedEvent<AnyDriver>;
/// A range of bytes for a command to use: [`urtick_runtime::Span`].
pub type Span<'a> = urtick_runtime::Span<'a, AnyDriver>;
