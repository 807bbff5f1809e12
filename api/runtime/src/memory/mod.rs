//! Memory: allocations and their pools, buffers, virtual memory, and the spans that name them.

mod allocation;
mod buffer;
mod pool;
mod span;
mod virtual_memory;

pub use allocation::Allocation;
pub use buffer::Buffer;
pub(crate) use buffer::Migration;
pub use pool::{MemoryPool, PoolOptions, PoolUsage};
pub use span::Span;
pub use virtual_memory::{AddressSpace, PhysicalMemory};
