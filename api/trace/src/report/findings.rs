//! Plain advice, where a trace shows a common way of losing time.

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{Imbalance, bytes, time};
use crate::read::{Item, Role};
use crate::record::{WaitKind, Work};

/// Fewer commands than this are no pattern.
const MANY: u64 = 50;
/// A command that starts within this many nanoseconds of its call found the device waiting for it.
const PROMPT: u64 = 20_000;
/// Calls that are closer than this are a loop that does nothing else.
const TIGHT: u64 = 50_000;

/// Something worth changing.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// `pageable-copies`, `wait-after-launch`, `launch-bound` or `imbalance`.
    pub kind: &'static str,
    /// What was seen, and what to do.
    pub text: String,
}

/// The commands that a stream has lately had to wait for, one after another.
#[derive(Default)]
struct Stretch {
    commands: u64,
    first_call: u64,
    last_call: u64,
    /// When the stream's last kernel ended.
    last_end: u64,
}

#[derive(Default)]
pub struct Evidence {
    /// Their count, bytes and time.
    pageable: [u64; 3],
    kernels: u64,
    /// Kernels that were launched when their stream's kernel before was over.
    lone: u64,
    commands: u64,
    waits: u64,
    stretches: FxHashMap<u32, Stretch>,
    /// The commands and the time of the stretches that are over.
    bound: [u64; 2],
}

fn add<const N: usize>(sums: &mut [u64; N], parts: [u64; N]) {
    sums.iter_mut().zip(parts).for_each(|(sum, part)| *sum = sum.saturating_add(part));
}

impl Stretch {
    fn end(&mut self, bound: &mut [u64; 2]) {
        if self.commands >= MANY {
            add(bound, [self.commands, self.last_call.saturating_sub(self.first_call)]);
        }
        self.commands = 0;
    }
}

impl Evidence {
    pub fn add(&mut self, item: &Item<'_>) {
        match *item {
            Item::Slice(slice) if slice.row.role == Role::Command => {
                if slice.work.is_pageable() {
                    add(
                        &mut self.pageable,
                        [1, slice.work.bytes().unwrap_or(0), slice.span.length()],
                    );
                }
                let stretch = self.stretches.entry(slice.row.id).or_default();
                if matches!(slice.work, Work::Kernel(_)) {
                    self.kernels += 1;
                    self.lone += u64::from(slice.call.start >= stretch.last_end);
                    stretch.last_end = slice.span.end;
                }
                self.commands += 1;

                if slice.queued() > PROMPT || slice.call.start > stretch.last_call + TIGHT {
                    stretch.end(&mut self.bound);
                    stretch.first_call = slice.call.start;
                }
                (stretch.commands, stretch.last_call) = (stretch.commands + 1, slice.call.end);
            }
            Item::Wait(_, _, WaitKind::Event | WaitKind::Queue, _) => self.waits += 1,
            _ => {}
        }
    }

    pub fn end_file(&mut self) {
        self.stretches.drain().for_each(|(_, mut stretch)| stretch.end(&mut self.bound));
    }

    /// `busy` is the time of all slices.
    pub fn findings(self, busy: u64, imbalance: Option<&Imbalance>) -> Vec<Finding> {
        let ([copies, size, copying], [bound, bound_for]) = (self.pageable, self.bound);
        let Self { kernels, lone, commands, waits, .. } = self;
        let waits_each_time = kernels >= MANY && waits.min(lone) >= kernels - kernels / 10;
        let pageable = (size >= 1 << 20 && copying >= busy / 50).then(|| {
            let (size, copying) = (bytes(size), time(copying));
            format!("Copies to or from pageable memory ({copies}, of {size}) took {copying}. They are slower than those of pinned memory and block the caller: allocate the host's side with sycl::malloc_host.")
        });
        let waiting = waits_each_time.then(|| {
            format!("The host waited {waits} times for {kernels} kernels, so the device idles after each. Submit several and wait once: an in-order queue keeps their order.")
        });
        let launching = (bound >= commands / 10 && bound > 0 && !waits_each_time).then(|| {
            format!("For {} the device ran {bound} commands as fast as the host could submit them. Merge small kernels, or record them in a graph.", time(bound_for))
        });
        let uneven = imbalance.filter(|it| it.busy.ratio > 1.1).map(|it| {
            format!(
                "The devices of {} were busy {:.2} times as long as the mean of all ranks.",
                it.busy.slowest, it.busy.ratio
            )
        });
        let all = [
            ("pageable-copies", pageable),
            ("wait-after-launch", waiting),
            ("launch-bound", launching),
            ("imbalance", uneven),
        ];
        all.into_iter().filter_map(|(kind, text)| Some(Finding { kind, text: text? })).collect()
    }
}
