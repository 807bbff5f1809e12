//! Labels: the names under which slices are counted together.

use std::panic::RefUnwindSafe;

use rustc_hash::FxHashMap;

use super::demangle::demangle;
use super::short_names::ShortNames;
use crate::fact::SemaphoreUse;
use crate::range;
use crate::read::Sites;
use crate::record::{Kernel, Memory, Work};

/// The table of the report that a label belongs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Kernels.
    Kernel,
    /// Copies, fills and prefetches.
    Transfer,
    /// Batches, graphs, host tasks and native commands.
    Other,
}

/// The name of a group of slices that are counted together, such as all launches of one kernel.
#[derive(Clone, Debug)]
pub struct Label {
    /// The name for the user, which for a kernel is its demangled symbol. The name comes from the
    /// trace and may hold any characters: pass it through [`printable`](super::printable).
    pub name: String,
    /// For a kernel, its symbol in the program's binary.
    pub symbol: Option<String>,
    /// The table of the report that the label belongs in.
    pub class: Class,
}

/// The labels of a run. Reading a file adds to them.
#[derive(Debug, Default)]
pub struct Labels {
    /// Every label, indexed by [`Slice::label`](crate::read::Slice::label).
    pub all: Vec<Label>,
    /// The places in the source code that slices and allocations refer to.
    pub sites: Sites,
    short_names: ShortNames,
    /// The index of each kernel's label, by the kernel's symbol.
    by_symbol: FxHashMap<String, u32>,
    /// The index of each other label, by the [`group_of`] its work.
    by_group: FxHashMap<Work, u32>,
    /// For a kernel's label, the index of its label under each name that the program has given it.
    renamed: FxHashMap<u32, FxHashMap<String, u32>>,
    /// The run's number for each name of a range.
    range_ids: FxHashMap<range::Name, u32>,
    /// The index of each label of [`for_whole_graph`](Self::for_whole_graph), by its commands.
    whole_graphs: FxHashMap<u64, u32>,
    /// The index of each label of [`for_semaphore`](Self::for_semaphore).
    semaphores: FxHashMap<SemaphoreUse, u32>,
}

// Programs share the labels of a run between threads.
const _: () = {
    const fn assert_shareable<T: Send + Sync + RefUnwindSafe>() {}
    assert_shareable::<Labels>();
};

impl Labels {
    /// The telling part of a label's name, which no other label of the run has. It is safe to print,
    /// and at most [`SHORT_NAME_WIDTH`](super::SHORT_NAME_WIDTH) columns wide.
    pub fn short_name(&self, index: u32) -> &str {
        &self.short_names.all[index as usize]
    }

    /// The index of a kernel's label. The label is added if it is new.
    pub(in crate::read) fn for_kernel(&mut self, symbol: String) -> u32 {
        if let Some(&index) = self.by_symbol.get(&symbol) {
            return index;
        }
        let label =
            Label { name: demangle(&symbol), symbol: Some(symbol.clone()), class: Class::Kernel };
        let index = self.add(label);
        self.by_symbol.insert(symbol, index);
        index
    }

    /// The index of the label for work on `queue` that the trace gives no name. The label is added
    /// if it is new.
    pub(in crate::read) fn for_unnamed_work(&mut self, work: Work, queue: u32) -> u32 {
        let group = group_of(work, queue);
        if let Some(&index) = self.by_group.get(&group) {
            return index;
        }
        let label = Label { name: name_of(work, queue), symbol: None, class: class_of(work) };
        let index = self.add(label);
        self.by_group.insert(group, index);
        index
    }

    /// The index of the label for launches of a graph that lack their nodes in a fine trace. They
    /// count as the device's time and the graph's other launches do not, so they are kept apart.
    pub(in crate::read) fn for_whole_graph(&mut self, commands: u64) -> u32 {
        if let Some(&index) = self.whole_graphs.get(&commands) {
            return index;
        }
        let name = format!("Graph of {commands} commands, timed as a whole");
        let index = self.add(Label { name, symbol: None, class: Class::Other });
        self.whole_graphs.insert(commands, index);
        index
    }

    /// The index of the label for the waits for external semaphores, or for their signals.
    pub(in crate::read) fn for_semaphore(&mut self, usage: SemaphoreUse) -> u32 {
        if let Some(&index) = self.semaphores.get(&usage) {
            return index;
        }
        let name = match usage {
            SemaphoreUse::Wait => "Wait for an external semaphore",
            SemaphoreUse::Signal => "Signal an external semaphore",
        };
        let index = self.add(Label { name: name.into(), symbol: None, class: Class::Other });
        self.semaphores.insert(usage, index);
        index
    }

    /// The index of the label for a kernel that the program calls `name`, and whose own label is at
    /// `kernel`. The label is added if it is new.
    pub(in crate::read) fn for_renamed(&mut self, kernel: u32, name: &str) -> u32 {
        if let Some(&index) = self.renamed.get(&kernel).and_then(|names| names.get(name)) {
            return index;
        }
        let index = self.add(Label { name: name.into(), ..self.all[kernel as usize].clone() });
        self.renamed.entry(kernel).or_default().insert(name.into(), index);
        index
    }

    /// The run's number for the name of a range. The numbers count from 0.
    pub(in crate::read) fn range_id(&mut self, name: &range::Name) -> u32 {
        let next_id = self.range_ids.len() as u32;
        *self.range_ids.entry(name.clone()).or_insert(next_id)
    }

    fn add(&mut self, label: Label) -> u32 {
        let index = self.all.len() as u32;
        self.all.push(label);
        self.short_names.name_newest(&self.all);
        index
    }
}

/// A key that is equal for all work that shares a label.
///
/// Transfers are grouped by their kinds of memory, whatever their sizes. Batches are grouped by
/// queue. Graphs have no identity in a trace, so they are told apart by their number of commands.
fn group_of(work: Work, queue: u32) -> Work {
    match work {
        Work::Kernel(_) => Work::Kernel(Kernel::default()),
        Work::Copy(_, from, to) => Work::Copy(0, from, to),
        Work::Fill(_, memory) => Work::Fill(0, memory),
        Work::Prefetch(_, to_host) => Work::Prefetch(0, to_host),
        Work::Batch(_) => Work::Batch(queue.into()),
        Work::Graph(_) | Work::HostTask | Work::Native => work,
    }
}

/// Names work that the trace gives no name. Copies and fills are named as Kineto names them.
fn name_of(work: Work, queue: u32) -> String {
    match work {
        Work::Kernel(_) => "(a kernel whose name was dropped)".into(),
        Work::Copy(_, from, to) => format!("Memcpy {} ({from:?} -> {to:?})", direction(from, to)),
        Work::Fill(_, memory) => format!("Memset ({memory:?})"),
        Work::Prefetch(_, to_host) => {
            let target = if to_host { "host" } else { "device" };
            format!("Prefetch (to the {target})")
        }
        Work::Graph(commands) => format!("Graph of {commands} commands"),
        Work::Batch(_) => format!("Batch on queue {queue}"),
        Work::HostTask => "Host task".into(),
        Work::Native => "Native command".into(),
    }
}

fn class_of(work: Work) -> Class {
    match work {
        Work::Kernel(_) => Class::Kernel,
        Work::Copy(..) | Work::Fill(..) | Work::Prefetch(..) => Class::Transfer,
        Work::Graph(_) | Work::Batch(_) | Work::HostTask | Work::Native => Class::Other,
    }
}

/// The direction of a copy: `HtoH`, `HtoD`, `DtoH`, `PtoP` or `DtoD`. Shared memory counts as the
/// device's.
pub fn direction(from: Memory, to: Memory) -> &'static str {
    use Memory::{Pageable, Peer, Pinned};
    match (from, to) {
        (Pageable | Pinned, Pageable | Pinned) => "HtoH",
        (Pageable | Pinned, _) => "HtoD",
        (_, Pageable | Pinned) => "DtoH",
        (Peer, _) | (_, Peer) => "PtoP",
        _ => "DtoD",
    }
}
