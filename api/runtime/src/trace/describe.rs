//! Says what a command is, in a trace's terms.

use urtick_driver::{Address, Driver, MemoryKind};
use urtick_trace::record::{Memory, Work};

use super::Tracer;
use crate::Device;
use crate::work::Job;

/// The kinds of memory that a command reads and writes, which its job no longer knows.
#[derive(Clone, Copy)]
pub(crate) struct Memories {
    pub from: Memory,
    pub to: Memory,
}

impl Memories {
    pub const DEVICE: Self = Self { from: Memory::Device, to: Memory::Device };

    /// Whether they are of a copy that the driver may block in.
    #[inline]
    pub fn is_pageable(self) -> bool {
        self.from == Memory::Pageable || self.to == Memory::Pageable
    }
}

pub(crate) fn memory_of(kind: MemoryKind) -> Memory {
    match kind {
        MemoryKind::Device => Memory::Device,
        MemoryKind::Host => Memory::Pinned,
        MemoryKind::Shared => Memory::Managed,
    }
}

impl<D: Driver> Device<D> {
    /// The kind of memory at an address, if the driver has made or pinned it for this device.
    pub(crate) fn memory_at(&self, address: Address) -> Option<Memory> {
        Some(memory_of(self.driver.region(address).ok()??.kind))
    }
}

impl<D: Driver> Job<'_, D> {
    pub fn describe(&self, tracer: &Tracer, Memories { from, to }: Memories) -> Work {
        match *self {
            Self::Launch(ref launch) => Work::Kernel(launch.record(tracer)),
            Self::Copy { rows, depth, .. } => {
                Work::Copy((rows.width * rows.height * depth) as u64, from, to)
            }
            Self::Fill { width, height, .. } => Work::Fill((width * height) as u64, to),
            Self::Prefetch { size, to_host, .. } => Work::Prefetch(size as u64, to_host),
            Self::Graph(ref graph) => Work::Graph(graph.len() as u64),
            Self::Call(_) => Work::HostTask,
            Self::Native(_) => Work::Native,
        }
    }
}
