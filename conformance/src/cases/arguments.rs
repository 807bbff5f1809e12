//! Long lists of arguments, and arguments that change between launches or during one.

use std::thread;

use super::graph::{empty_update, updatable_launch};
use super::prelude::*;
use crate::command_buffer::{Graph, GraphOptions, NodeOptions};
use crate::kernels::ECHO_ARGUMENTS;

cases![
    many_arguments_mix_with_local_memory_and_an_offset,
    an_argument_may_change_its_kind_and_size,
    an_update_can_resize_local_memory_among_many_arguments,
    a_launch_is_safe_from_another_thread_that_sets_arguments,
];

/// A size of local memory that no adapter pads.
const BLOCK: usize = 128;
/// The indices of the first and the last argument that [`Echo`] makes local memory.
const FIRST_LOCAL: usize = 2;
const LAST_LOCAL: usize = 32;

/// The kernel `echo`, and what it is to write.
struct Echo {
    kernel: Kernel,
    out: ur_mem_handle_t,
    /// The global offset, and then the value of each argument after the first.
    expected: [u32; ECHO_ARGUMENTS],
}

impl Echo {
    /// Sets the arguments: a buffer, and then values, of which every third is a [`BLOCK`] of local
    /// memory instead.
    fn new(rig: &Rig) -> Self {
        let out = rig.buffer(&[u32::MAX; ECHO_ARGUMENTS]);
        let kernel = rig.kernel(c"echo").buffer(0, out);
        let mut expected = [0; ECHO_ARGUMENTS];
        for (index, word) in (0..).zip(&mut expected).skip(1) {
            if index as usize % 3 == FIRST_LOCAL {
                kernel.local(index, BLOCK);
                *word = index / 3 * BLOCK as u32;
            } else {
                *word = 10_000 + index;
                kernel.value(index, *word);
            }
        }
        Self { kernel, out, expected }
    }

    /// Expects the offsets that follow if the first local argument has grown by a [`BLOCK`].
    fn expect_first_local_doubled(&mut self) {
        for offset in self.expected[FIRST_LOCAL..].iter_mut().step_by(3).skip(1) {
            *offset += BLOCK as u32;
        }
    }

    #[track_caller]
    fn check(&self, queue: Queue) {
        assert_eq!(queue.read_buffer::<u32>(self.out, ECHO_ARGUMENTS), self.expected);
    }

    #[track_caller]
    fn launch_and_check(&self, queue: Queue) {
        Launch::new(queue, self.kernel, &[1]).post();
        self.check(queue);
    }
}

fn many_arguments_mix_with_local_memory_and_an_offset(rig: &Rig) {
    let queue = rig.queue(IN_ORDER);
    let mut echo = Echo::new(rig);
    for (offset, with_arguments) in [(0, false), (70, false), (0, true), (90, true)] {
        let offsets = [offset];
        Launch { offset: &offsets, with_arguments, ..Launch::new(queue, echo.kernel, &[1]) }.post();
        echo.expected[0] = offset as u32;
        echo.check(queue);
    }
}

fn an_argument_may_change_its_kind_and_size(rig: &Rig) {
    let queue = rig.queue(IN_ORDER);
    let mut echo = Echo::new(rig);
    echo.launch_and_check(queue);

    echo.kernel.local(FIRST_LOCAL as u32, 2 * BLOCK);
    echo.expect_first_local_doubled();
    echo.launch_and_check(queue);

    // The last local argument and the value behind it change places.
    let last_value = LAST_LOCAL + 1;
    echo.kernel.value(LAST_LOCAL as u32, echo.expected[last_value]);
    echo.kernel.local(last_value as u32, BLOCK);
    echo.expected.swap(LAST_LOCAL, last_value);
    echo.launch_and_check(queue);

    // A value may be wider than its parameter.
    echo.kernel.value(last_value as u32, 5_u64);
    echo.expected[last_value] = 5;
    echo.launch_and_check(queue);

    let memory = rig.upload(&[u32::MAX; ECHO_ARGUMENTS]);
    Launch::new(queue, echo.kernel.pointer(0, memory), &[1]).post();
    assert_eq!(queue.read::<u32>(memory, ECHO_ARGUMENTS), echo.expected);
}

fn an_update_can_resize_local_memory_among_many_arguments(rig: &Rig) {
    let queue = rig.queue(IN_ORDER);
    let mut echo = Echo::new(rig);
    let graph = Graph::new(rig, GraphOptions::UPDATABLE);
    let command = updatable_launch(graph, echo.kernel, NodeOptions::default());
    graph.finalize();
    graph.submit(queue, &[]);
    echo.check(queue);

    // A size without a value stands for local memory.
    let doubled = ur_exp_command_buffer_update_value_arg_desc_t {
        stype: UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_UPDATE_VALUE_ARG_DESC,
        argIndex: FIRST_LOCAL as u32,
        argSize: 2 * BLOCK,
        ..Default::default()
    };
    let mut update = empty_update(command);
    update.numNewValueArgs = 1;
    update.pNewValueArgList = &doubled;
    ok!(urCommandBufferUpdateKernelLaunchExp(graph.0, 1, &update));
    graph.submit(queue, &[]);
    echo.expect_first_local_doubled();
    echo.check(queue);
}

/// The addend is always the same number, but its size changes, so that an adapter may have to replace
/// the memory that holds it.
fn a_launch_is_safe_from_another_thread_that_sets_arguments(rig: &Rig) {
    const LAUNCHES: usize = 500;
    const ADDEND: u32 = 7;
    let queue = rig.queue(IN_ORDER);
    let data = rig.upload(&[0_u32]);
    let mix = rig.mix(data, ADDEND);
    thread::scope(|scope| {
        let launcher = scope.spawn(move || {
            for _ in 0..LAUNCHES {
                Launch::new(queue, mix, &[1]).post();
            }
        });
        while !launcher.is_finished() {
            mix.value(1, u64::from(ADDEND)).value(1, ADDEND);
            thread::yield_now();
        }
    });
    let expected = (0..LAUNCHES).fold(0_u32, |word, _| word.wrapping_mul(3).wrapping_add(ADDEND));
    assert_eq!(queue.read::<u32>(data, 1), [expected]);
}
