//! Adds up the devices' work for a summary.

use std::collections::{BTreeMap, HashMap};

use super::coverage::Coverage;
use super::{DeviceTotals, Durations, SensorTotals, Submitted, TotalsFact, WorkTotals};
use crate::Timer;
use crate::fact::{Accuracy, Foreign};
use crate::record::{Call, Command, Interval, Kernel, Work};

/// Beyond this many sorts of work, new sorts are told apart only by a kernel's name, or by kinds of
/// memory. Those are bounded too.
const MAX_SORTS: usize = 8192;

/// What the pieces of one [`WorkTotals`] have in common.
type Sort = (u32, Work, Submitted, Accuracy);

/// One piece of work.
struct Piece {
    device: u32,
    work: Work,
    submitted: Submitted,
    accuracy: Accuracy,
    ran: Interval,
    call: Option<Call>,
}

#[derive(Default)]
struct Device {
    /// The earliest start and the latest end.
    active: Option<(u64, u64)>,
    all_work: Coverage,
    exact_work: Coverage,
    possible_work: Coverage,
    kernels: Coverage,
    sensors: SensorTotals,
}

#[derive(Default)]
pub(super) struct WorkSums {
    /// In the order in which the sorts were first seen.
    totals: Vec<WorkTotals>,
    indices: HashMap<Sort, usize>,
    devices: BTreeMap<u32, Device>,
}

impl WorkSums {
    pub fn add_command(&mut self, command: &Command, timer: Timer, accuracy: Accuracy) {
        let Some(&(place, ran)) = command.ran.first() else { return };
        let is_timed_native = command.work == Work::Native && timer == Timer::Activity;
        let is_envelope = is_timed_native || !command.nodes.is_empty();
        // The application's function runs between a native command's markers.
        let is_host_time =
            matches!(command.work, Work::HostTask | Work::Native) && !is_timed_native;
        let whole = Piece {
            device: place.track.device,
            work: command.work,
            submitted: if is_envelope { Submitted::Envelope } else { Submitted::Command },
            accuracy: if is_host_time { Accuracy::IncludesHostTime } else { accuracy },
            ran,
            call: Some(command.call),
        };
        self.add(&whole);

        let submitted = if is_timed_native { Submitted::NativeNode } else { Submitted::GraphNode };
        for &(work, ran) in &command.nodes {
            let accuracy = match (work, accuracy) {
                (Work::HostTask, _) => Accuracy::IncludesHostTime,
                (_, Accuracy::Contended) => Accuracy::Contended,
                _ => Accuracy::Exact,
            };
            self.add(&Piece { work, submitted, accuracy, ran, ..whole });
        }
    }

    pub fn add_foreign(&mut self, &Foreign { device, work, ran, .. }: &Foreign) {
        let (submitted, accuracy) = (Submitted::Foreign, Accuracy::Exact);
        self.add(&Piece { device, work, submitted, accuracy, ran, call: None });
    }

    pub fn sensors_of(&mut self, device: u32) -> &mut SensorTotals {
        &mut self.devices.entry(device).or_default().sensors
    }

    pub fn facts(&self) -> impl Iterator<Item = TotalsFact> {
        let work = self.totals.iter().map(|totals| TotalsFact::Work(Box::new(totals.clone())));
        let devices = self.devices.iter().filter_map(|(&number, device)| device.totals(number));
        work.chain(devices.map(|totals| TotalsFact::Device(Box::new(totals))))
    }

    fn add(&mut self, piece: &Piece) {
        let totals = self.totals_for(piece);
        totals.durations.add(piece.ran.length);
        totals.bytes = totals.bytes.saturating_add(piece.work.bytes().unwrap_or(0));
        if let Some(call) = piece.call {
            let queued_ns = piece.ran.start.saturating_sub(call.start + call.length);
            totals.queued_ns = totals.queued_ns.saturating_add(queued_ns);
            if matches!(piece.submitted, Submitted::Command | Submitted::Envelope) {
                totals.launch_ns = totals.launch_ns.saturating_add(call.length);
            }
        }
        if piece.submitted != Submitted::Envelope {
            self.devices.entry(piece.device).or_default().add(piece);
        }
    }

    fn totals_for(&mut self, piece: &Piece) -> &mut WorkTotals {
        let Piece { device, submitted, accuracy, .. } = *piece;
        let mut first = piece.work;
        let mut sort = (device, with_rounded_size(first), submitted, accuracy);
        if self.totals.len() >= MAX_SORTS && !self.indices.contains_key(&sort) {
            first = without_shape(first);
            sort = (device, with_rounded_size(first), submitted, accuracy);
        }
        let index = *self.indices.entry(sort).or_insert_with(|| {
            self.totals.push(WorkTotals {
                device,
                first,
                submitted,
                accuracy,
                durations: Durations::default(),
                bytes: 0,
                queued_ns: 0,
                launch_ns: 0,
            });
            self.totals.len() - 1
        });
        &mut self.totals[index]
    }
}

impl Device {
    fn add(&mut self, &Piece { work, accuracy, ran, .. }: &Piece) {
        let end = ran.start.saturating_add(ran.length);
        let (first, last) = self.active.unwrap_or((ran.start, end));
        self.active = Some((first.min(ran.start), last.max(end)));
        if work != Work::HostTask {
            self.possible_work.add(ran);
        }
        if accuracy == Accuracy::IncludesHostTime {
            return;
        }
        self.all_work.add(ran);
        if accuracy == Accuracy::Exact {
            self.exact_work.add(ran);
        }
        if matches!(work, Work::Kernel(_)) {
            self.kernels.add(ran);
        }
    }

    /// `None` if the device has done no work.
    fn totals(&self, device: u32) -> Option<DeviceTotals> {
        let (start, end) = self.active?;
        Some(DeviceTotals {
            device,
            active: Interval { start, length: end - start },
            busy_ns: self.all_work.length(),
            min_busy_ns: self.exact_work.length(),
            max_busy_ns: self.possible_work.length(),
            kernel_ns: self.kernels.length(),
            sensors: self.sensors.clone(),
        })
    }
}

/// The work with its bytes or its grid replaced by their number of binary digits.
fn with_rounded_size(work: Work) -> Work {
    let digits = |size: u64| u64::BITS - size.leading_zeros();
    match work {
        Work::Kernel(kernel) => {
            Work::Kernel(Kernel { grid: [digits(kernel.groups()), 0, 0], ..kernel })
        }
        Work::Copy(bytes, from, to) => Work::Copy(digits(bytes).into(), from, to),
        Work::Fill(bytes, memory) => Work::Fill(digits(bytes).into(), memory),
        Work::Prefetch(bytes, to_host) => Work::Prefetch(digits(bytes).into(), to_host),
        Work::Graph(_) | Work::Batch(_) | Work::HostTask | Work::Native => work,
    }
}

fn without_shape(work: Work) -> Work {
    match work {
        Work::Kernel(kernel) => Work::Kernel(Kernel { name: kernel.name, ..Kernel::default() }),
        Work::Graph(_) => Work::Graph(0),
        _ => work,
    }
}
