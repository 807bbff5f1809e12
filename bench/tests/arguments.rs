//! What a kernel's arguments allocate, in a release that has both ways to pass them.

#[allow(dead_code)]
mod null;

use std::ptr::{null, null_mut};

use urtick_conformance::launch::Argument;
use urtick_conformance::rig::Rig;
use urtick_conformance::{call, ok};

#[test]
fn a_launch_with_32_large_arguments_allocates_nothing() {
    null::load(urtick_sys::RELEASES.iter().find(|it| it.name == "2026.0").unwrap());
    let rig = Rig::new().unwrap();
    let (queue, kernel, value) = (rig.queue(0).0, rig.kernel(c"spin"), [7_u8; 64]);
    (0..32).for_each(|index| _ = kernel.with_launch(index, Argument::Value(value.into())));
    let given = kernel.describe(|count, first| {
        null::allocations_of(|| {
            ok!(urEnqueueKernelLaunchWithArgsExp(
                queue,
                kernel.0,
                1,
                &0,
                &1,
                &1,
                count,
                first,
                null(),
                0,
                null(),
                null_mut()
            ));
        })
    });
    let set = null::allocations_of(|| {
        for index in 0..32 {
            ok!(urKernelSetArgValue(kernel.0, index, 64, null(), value.as_ptr().cast()));
        }
        ok!(urEnqueueKernelLaunch_2026_0(
            queue,
            kernel.0,
            1,
            &0,
            &1,
            &1,
            null(),
            0,
            null(),
            null_mut()
        ));
    });
    assert_eq!((given, set), (0, 0));
}
