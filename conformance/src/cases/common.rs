//! Checks and constants that cases of several topics use.

use urtick_sys::*;

use crate::handles::{Queue, Times};
use crate::rig::Rig;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

pub const USM_TYPES: [ur_usm_type_t; 3] =
    [UR_USM_TYPE_DEVICE, UR_USM_TYPE_HOST, UR_USM_TYPE_SHARED];

/// The size of an allocation that is too large for a pool, so that freeing it waits for the device.
pub const UNPOOLED_SIZE: usize = 64 * MIB;

/// A microsecond, in nanoseconds, which are the unit of profiling times and of the `spin` kernel.
pub const MICROSECOND: u64 = 1000;
/// A millisecond, in nanoseconds.
pub const MILLISECOND: u64 = 1000 * MICROSECOND;

/// What the `mix` kernel makes of a zero, when it is launched with each addend in turn.
pub fn mixed(addends: impl IntoIterator<Item = u32>) -> u32 {
    addends.into_iter().fold(0, |word: u32, addend| word.wrapping_mul(3).wrapping_add(addend))
}

/// Asserts that the queue still runs commands.
pub fn assert_usable(rig: &Rig, queue: Queue) {
    let from = rig.upload(&[5_u8; 4]);
    let to = rig.usm(UR_USM_TYPE_DEVICE, 4);
    queue.copy(to, from, 4, &[]);
    assert_eq!(queue.read::<u8>(to, 4), [5; 4]);
}

/// Asserts that each command has ended by the time that the next one starts.
#[track_caller]
pub fn assert_in_sequence(commands: impl IntoIterator<Item = Times>) {
    let commands = Vec::from_iter(commands);
    for (index, pair) in commands.windows(2).enumerate() {
        assert!(pair[0].end <= pair[1].start, "{index} overlaps the next: {pair:?}");
    }
}
