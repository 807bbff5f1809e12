//! A made-up job of two ranks, for which the outputs have every key, column and argument.

use std::fs;
use std::num::NonZero;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use object::{Object, ObjectSymbol};
use tempfile::TempDir;
use urtick_trace::fact::{
    Accuracy, Allocation, CallKind, Fact, FileStamp, Frame, HardwareFact, Module, Purpose, Reading,
    Stack, Throttle,
};
use urtick_trace::range::{Instance, Name, RangeFact, State, Trigger};
use urtick_trace::read::{Entry, Run};
use urtick_trace::record::{
    Call, Device, Edge, Kernel, Memory, Place, Process, Record, Sync, Track, WaitKind, Work,
};
use urtick_trace::{Level, frame};

use crate::facts::{US, blocked, by_markers, by_record, encoded_entry, interval, submitted};
use crate::sample;
use crate::support::THREAD;
use crate::wall::adapter_call;

/// The numbers of the device and the kernel's name that follow those of [`sample::entries`].
const GPU: u32 = 2;
const LONG_NAME: u32 = 3;
/// The number of the only stack.
const STACK: u32 = 1;

pub struct Job {
    pub run: Run,
    pub folder: TempDir,
}

impl Job {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let stack = compile_stack(folder.path());
        for (rank, trigger) in [(0, Trigger::Range("step".into())), (1, Trigger::Signal)] {
            let process = Process {
                pid: 100 + rank,
                rank: Some(rank),
                level: Level::Fine,
                ..Process::default()
            };
            let start = [Record::Process(Box::new(process.clone())), Record::Sync(Sync::default())];
            let start = start.map(Entry::Record);
            let of_sample = &sample::entries()[start.len()..];
            let trace = [
                chunk(1, &[&start, of_sample, &stack, &hardware(), &work(rank), &memory()]),
                chunk(2, &[&start, &stack, &ranges(trigger)]),
            ];
            fs::write(folder.path().join(process.file_name()), trace.concat()).unwrap();
        }
        Self { run: Run::open(&[folder.path()]).unwrap(), folder }
    }
}

fn chunk(source: u32, entries: &[&[Entry]]) -> Vec<u8> {
    let body: Vec<u8> = entries.concat().iter().flat_map(encoded_entry).collect();
    [frame::header(source, body.len()).into(), body].concat()
}

/// Compiles a library with debug info into `folder`, and returns the facts for a stack in it.
fn compile_stack(folder: &Path) -> [Entry; 2] {
    fs::write(folder.join("app.c"), "void solve(void) {}\n").unwrap();
    let flags = ["-g", "-shared", "-nostdlib", "app.c", "-o", "app.so"];
    assert!(Command::new("cc").current_dir(folder).args(flags).status().unwrap().success());

    let path = folder.join("app.so");
    let bytes = fs::read(&path).unwrap();
    let library = object::File::parse(&bytes[..]).unwrap();
    let return_address = library.symbol_by_name("solve").unwrap().address() + 1;
    let module = Module {
        path: path.as_os_str().as_bytes().into(),
        file_stamp: Some(FileStamp::from(&fs::metadata(&path).unwrap())),
        ..Module::default()
    };
    let stack = Stack { number: STACK, frames: vec![Frame { module: 0, return_address }] };
    [Fact::Module(Box::new(module)), Fact::Stack(stack)].map(Entry::Fact)
}

/// A GPU with a known architecture, which is throttled for each cause in turn.
fn hardware() -> Vec<Entry> {
    let mut facts = vec![
        HardwareFact::Architecture(GPU, "9.0".into()),
        HardwareFact::PrivateMemory(LONG_NAME, 48),
    ];
    for (index, throttle) in (0..).zip([Throttle::Power, Throttle::Temperature, Throttle::Hardware])
    {
        let reading = Reading {
            power_mw: Some(300_000),
            power_limit_mw: Some(700_000),
            energy: Some((300, 1000 * US)),
            clock_mhz: Some(1000),
            max_clock_mhz: Some(2000),
            memory_clock_mhz: Some(2600),
            throttle: Some(throttle),
        };
        facts.push(HardwareFact::Reading(GPU, interval(1000 * index..1000 * (index + 1)), reading));
    }
    let device = Device { name: "GPU".into(), compute_units: 100, ..Device::default() };
    let mut entries = vec![Entry::Record(Record::Device(Box::new(device)))];
    entries.extend(facts.into_iter().map(|fact| Entry::Fact(Fact::Hardware(fact))));
    entries
}

/// A kernel, one on another queue that depends on it and is slower on later ranks, a fill and a batch.
fn work(rank: u32) -> Vec<Entry> {
    let at = |queue, number| Place { track: Track { device: GPU, queue, lane: 0 }, number };
    let kernel = Work::Kernel(Kernel {
        name: LONG_NAME,
        grid: [200, 1, 1],
        block: [256, 1, 1],
        registers: 32,
        local_memory: 64 << 10,
    });
    let end = 2300 + 500 * u64::from(rank);
    let edge = Edge { place: at(4, 1), done: end * US, after: at(3, 1) };
    let fill = Work::Fill(1024, Memory::Device);
    vec![
        adapter_call(CallKind::Build, 1800..1900),
        Entry::Record(Record::Name(LONG_NAME, "long_name_".repeat(8))),
        Entry::Fact(Fact::CalledWith(STACK)),
        by_record(submitted(kernel, at(3, 1), 2000..2005, 2010..2100)),
        Entry::Record(Record::Edge(edge)),
        by_record(submitted(kernel, at(4, 1), 2020..2025, 2110..end)),
        blocked(WaitKind::Queue, 2030..end, &[at(4, 1)]),
        by_record(submitted(fill, at(3, 2), 2900..2905, 2910..2920)),
        by_markers(submitted(Work::Batch(2), at(5, 1), 2930..2935, 2940..2950), Accuracy::Exact),
    ]
}

/// Device memory with a known place that is freed, and pinned memory with neither.
fn memory() -> [Entry; 3] {
    let call = |micros| Call { thread: THREAD, start: micros * US, length: US };
    let on_device = Allocation {
        number: 0,
        call: call(1910),
        stack: Some(STACK),
        device: GPU,
        memory: Memory::Device,
        purpose: Purpose::Usm,
        bytes: 1024,
    };
    let pinned = Allocation { number: 1, stack: None, memory: Memory::Pinned, ..on_device };
    [Fact::Allocation(on_device), Fact::Allocation(pinned), Fact::Free(0, call(2960))]
        .map(Entry::Fact)
}

/// A range around [`work`], in a capture that `trigger` switched on at the start.
fn ranges(trigger: Trigger) -> Vec<Entry> {
    let step = Instance { name: 0, number: 1, span: interval(1990..2990), state: State::Ended };
    let facts = [
        RangeFact::Trigger(trigger),
        RangeFact::Switch(0),
        RangeFact::Name(0, Name { text: "step".into(), ..Name::default() }),
        RangeFact::InstancesWithStacks(THREAD, vec![(step, NonZero::new(STACK))]),
    ];
    let mut entries = facts.map(|fact| Entry::Fact(Fact::Range(fact))).to_vec();
    entries.push(Entry::Record(Record::End(0)));
    entries
}
