//! Packet queues, each with a thread in place of the GPU's packet processor.

use std::sync::atomic::{AtomicU16, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use urtick_driver::Address;

use crate::Answer;
use crate::kernel::Processor;
use crate::signal::{Signal, holds, now};
use crate::sys::*;

#[repr(C, align(64))]
struct Packet {
    header: AtomicU16,
    rest: [AtomicU16; 31],
}

#[repr(C)]
struct Queue {
    public: hsa_queue_t,
    /// The rest of `amd_queue_t`, which HIP may look into.
    reserved: [AtomicU64; 64],
    read: AtomicU64,
    written: AtomicU64,
}

// SAFETY: the pointer in `public` is never changed, and leads to atomics.
unsafe impl Sync for Queue {}

fn process(queue: &Queue, packets: &[Packet], doorbell: &Signal) {
    let processor = Processor::new();
    for index in 0.. {
        let packet = &packets[index % packets.len()];
        let kind = || u32::from(packet.header.load(SeqCst) & 0xff);
        // HIP writes a packet's header last, and then rings.
        while kind() == HSA_PACKET_TYPE_INVALID {
            doorbell.wait(Duration::MAX, |_| kind() != HSA_PACKET_TYPE_INVALID);
        }
        let raw = std::ptr::from_ref(packet);
        let mut start = now();
        // SAFETY: the header says which kind of packet it is. All have their signal in one place.
        let completion = unsafe {
            match kind() {
                HSA_PACKET_TYPE_KERNEL_DISPATCH => start = processor.dispatch(&*raw.cast()),
                HSA_PACKET_TYPE_BARRIER_AND => {
                    let barrier: &hsa_barrier_and_packet_t = &*raw.cast();
                    for signal in barrier.dep_signal.into_iter().filter_map(Signal::of) {
                        signal.wait(Duration::MAX, |value| value == 0);
                    }
                }
                _ => {
                    let barrier: &hsa_amd_barrier_value_packet_t = &*raw.cast();
                    let is_met = |value| holds(barrier.cond, value & barrier.mask, barrier.value);
                    Signal::of(barrier.signal)
                        .inspect(|signal| _ = signal.wait(Duration::MAX, is_met));
                }
            }
            Signal::of((*raw.cast::<hsa_barrier_and_packet_t>()).completion_signal)
        };
        let end = now();
        if kind() != HSA_PACKET_TYPE_KERNEL_DISPATCH {
            let release_scope = packet.header.load(SeqCst) >> 11 & 3;
            processor.log(|| format!("barrier|{release_scope}|{end}"));
        }
        packet.header.store(HSA_PACKET_TYPE_INVALID as u16, SeqCst);
        queue.read.fetch_add(1, SeqCst);
        completion.inspect(|signal| signal.complete(start, end));
    }
}

#[unsafe(no_mangle)]
extern "C" fn hsa_queue_create(
    _agent: u64,
    size: u32,
    _kind: u32,
    _on_error: usize,
    _data: usize,
    _private_size: u32,
    _group_size: u32,
    answer: Answer,
) -> hsa_status_t {
    let empty =
        |_| Packet { header: (HSA_PACKET_TYPE_INVALID as u16).into(), rest: Default::default() };
    let (packets, doorbell) = (&*Vec::from_iter((0..size).map(empty)).leak(), Signal::create(0));
    let public = hsa_queue_t {
        base_address: Address::of(packets.as_ptr()).as_ptr(),
        doorbell_signal: doorbell.handle(),
        size,
        ..Default::default()
    };
    let reserved = std::array::from_fn(|_| 0.into());
    let queue =
        &*Box::leak(Box::new(Queue { public, reserved, read: 0.into(), written: 0.into() }));
    thread::spawn(move || process(queue, packets, doorbell));
    answer.put(std::ptr::from_ref(queue))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_queue_add_write_index_screlease(queue: &Queue, count: u64) -> u64 {
    queue.written.fetch_add(count, SeqCst)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_queue_load_write_index_relaxed(queue: &Queue) -> u64 {
    queue.written.load(SeqCst)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_queue_load_read_index_scacquire(queue: &Queue) -> u64 {
    queue.read.load(SeqCst)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_queue_load_read_index_relaxed(queue: &Queue) -> u64 {
    hsa_queue_load_read_index_scacquire(queue)
}
