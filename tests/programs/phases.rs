//! A program that spends time in each part of its life, and prints when each part began.

use std::thread;
use std::time::Duration;

use nix::time::ClockId;
use urtick_conformance::rig::{IN_ORDER, Rig};
use urtick_sys::UR_USM_TYPE_DEVICE;

use crate::common::nanos_on;

const PAUSE: Duration = Duration::from_millis(100);

/// Prints a word and the time on `CLOCK_MONOTONIC`.
fn mark(word: &str) {
    println!("{word} {}", nanos_on(ClockId::CLOCK_MONOTONIC));
}

fn pause(name: &str) {
    mark(&format!("{name}-began"));
    thread::sleep(PAUSE);
    mark(&format!("{name}-ended"));
}

extern "C" fn pause_at_exit() {
    pause("exit");
}

pub fn phases() {
    // Exit handlers run in reverse, so this one comes after the adapter's.
    // SAFETY: the handler is a function of this program, so it is valid until the process ends.
    assert_eq!(unsafe { libc::atexit(pause_at_exit) }, 0);
    pause("before");

    let rig = Rig::new().unwrap();
    let queue = rig.queue(IN_ORDER);
    rig.usm(UR_USM_TYPE_DEVICE, 64 << 20);
    let (kernel, _took) = rig.spin(10_000_000);
    queue.launch(kernel, 1, &[]).wait();
    pause("gap");
    queue.launch(kernel, 1, &[]).wait();
}
