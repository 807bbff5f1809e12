//! Memory: allocations and their pools, buffers, virtual memory, and the spans that name them.

mod allocation;
mod block;
mod buffer;
mod copy;
mod migration;
mod options;
mod physical;
mod pool;
mod queue_ordered;
mod retired;
mod slabs;
mod span;
mod virtual_memory;

pub use allocation::Allocation;
pub(crate) use block::BlockId;
pub use buffer::Buffer;
pub(crate) use migration::{BufferUses, Migration};
pub use options::{Allocator, PoolOptions};
pub use physical::PhysicalMemory;
pub use pool::MemoryPool;
pub use slabs::PoolUsage;
pub use span::Span;
pub use virtual_memory::AddressSpace;
