//! A launch is refused, before it reaches the driver, if its local memory does not fit the device.

use std::ffi::CString;
use std::sync::Arc;

use urtick_runtime::{
    Argument, Command, Durations, ErrorKind, Kernel, LaunchOptions, Program, Range, Result,
};

use crate::simulator::{Call, LOCAL_MEMORY, MICRO, STEADY};
use crate::support::{Fixture, QueueKind};

/// Launches a kernel that declares some local memory itself, and asks for more as scratch memory.
fn launch(declared: usize, scratch: usize) -> Result<()> {
    let fixture = Fixture::new(STEADY, Durations::Raw);
    let queue = fixture.queue(QueueKind::PLAIN);
    let program = Arc::new(Program::new(&fixture.context, &[(fixture.device(0), &[])]).unwrap());
    program.build(fixture.device(0), "").unwrap();
    let kernel = Kernel::new(&program, &CString::new(declared.to_string()).unwrap()).unwrap();

    let length = MICRO.to_ne_bytes();
    let arguments = [Argument::Value(&length)];
    let options = LaunchOptions::default().with_scratch(scratch);
    // SAFETY: the simulated kernel touches no memory.
    let command = unsafe { Command::launch_with(&kernel, Range::linear(1), options, &arguments) };
    let launched = queue.submit(command, &[]).map(drop);
    assert_eq!(fixture.world.count(Call::Launch), usize::from(launched.is_ok()));
    launched
}

#[test]
fn declared_and_scratch_memory_may_fill_the_device_but_not_exceed_it() {
    for scratch in [0, 1, LOCAL_MEMORY] {
        let room = LOCAL_MEMORY - scratch;
        launch(room, scratch).unwrap();
        let error = launch(room + 1, scratch).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutOfResources);
        let cause = format!("needs {} bytes of local memory", LOCAL_MEMORY + 1);
        assert!(error.to_string().contains(&cause), "{error}");
    }
}
