//! Avoids the exit race of a driver whose own thread cleans up after finished work, and crashes if the
//! driver's exit handlers run meanwhile.
//!
//! That thread also runs host functions, so it has caught up once it reaches one on an idle stream. A
//! program that destroys its streams waits for it anyway, but ours stay in the pool.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use urtick_driver::{Driver, StreamKind, spawn_without_signals};

use crate::{Device, process};

/// The longest that an exit waits for the driver's own thread.
const TIMEOUT: Duration = Duration::from_secs(1);
/// Time for the driver's thread to get from a host function back to its idle state.
const GRACE: Duration = Duration::from_millis(2);

/// Has the process's exit wait for the driver's thread.
pub(super) fn avoid_at_exit<D: Driver>(devices: Vec<Weak<Device<D>>>) {
    process::at_exit(move || {
        let mut devices = devices.iter().filter_map(Weak::upgrade);
        // A device's first stream must not be made now: HIP 6.3 compiles kernels of its own for that,
        // and crashes if its compiler has been used and has shut down since.
        if let Some(device) = devices.find(|device| device.timing.has_had_stream()) {
            wait_for_driver_thread(device);
        }
    });
}

fn wait_for_driver_thread<D: Driver>(device: Arc<Device<D>>) {
    let (sender, receiver) = std::sync::mpsc::channel();
    let enqueue_signal = move || {
        let signal = Box::new(move || {
            let _ = sender.send(());
        });
        let stream = device.timing.take_stream(StreamKind::Profiling);
        if let Ok(stream) = &stream {
            let _ = device.driver.enqueue_call(stream, signal);
        } else {
            drop(signal);
        }
        // A thread that ends calls the driver, so this one never does.
        loop {
            thread::park();
        }
    };
    let is_started = spawn_without_signals("urtick-exit", enqueue_signal).is_ok();
    if is_started && receiver.recv_timeout(TIMEOUT).is_ok() {
        thread::sleep(GRACE);
    }
}
