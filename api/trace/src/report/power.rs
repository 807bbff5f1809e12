//! Each device's power, energy and clocks, and the finding about throttling.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{FullDevice, FullFinding, FullProcess, sum, time};
use crate::fact::Throttle;
use crate::read::FullItem;
use crate::summary::SensorTotals;

/// The part of a lost clock rate that kernels are taken to follow. One that is bound by arithmetic
/// follows all of it, and one that is bound by memory next to none.
const CLOCK_SENSITIVITY: f64 = 0.5;

/// What a device's sensors said. The figures are of the whole board, whatever else ran on it. Each is
/// `None` if the device does not give it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Power {
    /// The time that the readings cover.
    pub sampled_ns: u64,
    /// The energy that the board took in that time.
    pub energy_j: Option<f64>,
    /// The mean power.
    pub mean_w: Option<f64>,
    /// The highest reading of the power.
    pub max_w: Option<f64>,
    /// The power above which the device lowers its clock.
    pub limit_w: Option<f64>,
    /// The mean clock rate of the compute units.
    pub mean_clock_mhz: Option<f64>,
    /// The lowest reading of that rate.
    pub min_clock_mhz: Option<u32>,
    /// The highest rate that the device can have, which no reading need have reached.
    pub clock_limit_mhz: Option<u32>,
    /// The mean of that rate while the device was throttled.
    pub throttled_clock_mhz: Option<f64>,
    /// The mean clock rate of the memory.
    pub memory_clock_mhz: Option<f64>,
    /// The time in which the device held its clock down.
    pub throttled_ns: Option<u64>,
    /// The parts of `throttled_ns` by their cause.
    pub throttled_by: BTreeMap<Throttle, u64>,
}

impl Power {
    /// Gives `None` if there was no reading.
    pub(super) fn of(sensors: &SensorTotals) -> Option<Self> {
        if sensors.sampled_ns == 0 {
            return None;
        }
        let watts = |milliwatts: u32| f64::from(milliwatts) / 1e3;
        let seconds = sensors.sampled_ns as f64 / 1e9;
        let energy_j = sensors.energy_mj().map(|millijoules| millijoules / 1e3);
        let mut throttled_by = sensors.throttle_ns.clone();
        throttled_by.remove(&Throttle::None);
        let knows_throttling = !sensors.throttle_ns.is_empty();
        Some(Self {
            sampled_ns: sensors.sampled_ns,
            energy_j,
            mean_w: energy_j.map(|joules| joules / seconds),
            max_w: sensors.power_mw.extremes.map(|(_, highest)| watts(highest)),
            limit_w: sensors.latest.power_limit_mw.map(watts),
            mean_clock_mhz: sensors.clock_mhz.mean(),
            min_clock_mhz: sensors.clock_mhz.extremes.map(|(lowest, _)| lowest),
            clock_limit_mhz: sensors.latest.max_clock_mhz,
            throttled_clock_mhz: sensors.throttled_clock_mhz.mean(),
            memory_clock_mhz: sensors.memory_clock_mhz.mean(),
            throttled_ns: knows_throttling.then(|| sum(throttled_by.values().copied())),
            throttled_by,
        })
    }
}

/// Collects the readings of one process's devices.
#[derive(Default)]
pub(super) struct Readings(BTreeMap<usize, SensorTotals>);

impl Readings {
    pub fn add(&mut self, item: &FullItem<'_>) {
        if let FullItem::Reading(item) = item {
            self.0.entry(item.device as usize).or_default().add(&item.reading, item.span.length());
        }
    }

    pub fn add_to(self, process: &mut FullProcess) {
        for device in &mut process.devices {
            if let Some(sensors) = self.0.get(&device.id) {
                device.power = Power::of(sensors);
            }
        }
    }
}

/// One throttled device of a process.
struct Throttled<'a> {
    process: &'a FullProcess,
    device: &'a FullDevice,
    power: &'a Power,
    saving_ns: u64,
}

impl<'a> Throttled<'a> {
    /// A process's devices work side by side, so it gains only what the worst of them does.
    fn worst_of(process: &'a FullProcess) -> Option<Self> {
        let throttled = process.devices.iter().filter_map(|device| Self::of(process, device));
        throttled.max_by_key(|throttled| throttled.saving_ns)
    }

    fn of(process: &'a FullProcess, device: &'a FullDevice) -> Option<Self> {
        let power = device.power.as_ref()?;
        let lost_rate = 1.0 - power.throttled_clock_mhz? / f64::from(power.clock_limit_mhz?.max(1));
        // The kernels are taken to be spread evenly, though a device is mostly throttled during them.
        let active_ns = (device.busy_ns + device.idle_ns).max(power.sampled_ns);
        let throttled_part = power.throttled_ns? as f64 / active_ns as f64;
        let slowed_ns = (device.kernel_ns as f64 * throttled_part).min(process.blocked_ns as f64);
        let saving_ns = (slowed_ns * lost_rate * CLOCK_SENSITIVITY) as u64;
        Some(Self { process, device, power, saving_ns })
    }
}

/// The finding about the device that lost the most to throttling.
pub(super) fn finding(processes: &[FullProcess]) -> Option<FullFinding> {
    let all: Vec<Throttled<'_>> = processes.iter().filter_map(Throttled::worst_of).collect();
    let Throttled { process, device, power, .. } = all.iter().max_by_key(|it| it.saving_ns)?;

    let (&cause, _) = power.throttled_by.iter().max_by_key(|&(_, nanos)| nanos)?;
    let (reason, advice) = match cause {
        Throttle::Power => (
            power
                .limit_w
                .map_or("at its power limit".into(), |w| format!("at its limit of {w:.0} W")),
            "Raise the limit with `nvidia-smi --power-limit`, if the board allows more.",
        ),
        Throttle::Temperature => ("too hot".into(), "Have its cooling checked."),
        Throttle::Hardware | Throttle::None => {
            ("slowed by its hardware".into(), "Have its power supply and its cooling checked.")
        }
    };
    let place = format!("device {} of {}", device.id, process.title);
    let seen = format!(
        "For {}, {place} was {reason}, and ran at {:.0} of {} MHz.",
        time(power.throttled_ns?),
        power.throttled_clock_mhz?,
        power.clock_limit_mhz?,
    );
    let saving_ns = sum(all.iter().map(|throttled| throttled.saving_ns));
    Some(FullFinding::new("throttling", saving_ns, &seen, advice).at(Some(place)))
}
