//! Counts what HIP holds for our streams, by the signals of the stand-in beneath it.

use libloading::os::unix::Library;
use urtick_bench::soak::comes_true;
use urtick_conformance::handles::Event;
use urtick_conformance::rig::{PROFILING, Rig};
use urtick_sys::*;

/// HIP itself lets a stream gather 1,000 commands.
const MOST_GROWTH: i64 = 2_000;
const COMMANDS: usize = 4_000;

fn signals() -> i64 {
    // SAFETY: this is its type.
    unsafe { Library::this().get::<extern "C" fn() -> i64>(b"standin_signals") }.unwrap()()
}

/// Submits many commands of each kind to one queue, and waits only for their events.
pub fn never_finishes() {
    let rig = Rig::new().unwrap();
    let (queue, kernel) = (rig.queue(PROFILING), rig.spin(0).0);
    let [device, host] = [UR_USM_TYPE_DEVICE, UR_USM_TYPE_HOST].map(|kind| rig.usm(kind, 64));
    let kinds: [(&str, &dyn Fn() -> Event); 5] = [
        ("tags", &|| queue.tag(&[])),
        ("barriers", &|| queue.barrier(&[])),
        ("kernels", &|| queue.launch(kernel, 1, &[])),
        ("fills", &|| queue.fill(device, &[1], 64, &[])),
        ("copies", &|| queue.copy(host, device, 64, &[])),
    ];
    let before = signals();
    for (kind, submit) in kinds {
        for _ in 0..COMMANDS / 50 {
            Vec::from_iter((0..50).map(|_| submit())).iter().for_each(Event::wait);
        }
        // HIP lets go on a thread of its own.
        let is_bounded = comes_true(5000, || signals() - before <= MOST_GROWTH);
        assert!(is_bounded, "HIP holds {} more signals after the {kind}", signals() - before);
    }
}
