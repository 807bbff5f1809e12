//! The thread that writes a device's power, energy and clocks into the trace.

use std::sync::Weak;
use std::thread;
use std::time::Duration;

use urtick_driver::sensors::{SensorReading, Sensors, Throttle};
use urtick_driver::{HostTime, spawn_without_signals};
use urtick_trace::fact::{self, Fact, HardwareFact};
use urtick_trace::record::Interval;

use super::Tracer;
use crate::process;

/// NVIDIA's boards count their energy in steps of up to this length.
const PERIOD: Duration = Duration::from_millis(100);

/// Reads a device's sensors until they fail, the trace ends or the process exits.
pub(super) fn start(tracer: Weak<Tracer>, device: u32, sensors: Box<dyn Sensors>) {
    let mut sampler = Sampler { tracer, device, sensors, previous: None, counter: None };
    // A trace without readings is still of use.
    let _ = spawn_without_signals("urtick-sensors", move || {
        while process::unless_exiting(|| sampler.sample()).flatten().is_some() {
            thread::sleep(PERIOD);
        }
    });
}

struct Sampler {
    tracer: Weak<Tracer>,
    device: u32,
    sensors: Box<dyn Sensors>,
    /// The time of the latest reading, unless the capture has been off since.
    previous: Option<HostTime>,
    /// The time and the millijoules of the latest reading that had the counter of energy, unless the
    /// capture has been off since.
    counter: Option<(HostTime, u64)>,
}

impl Sampler {
    /// Gives `None` if there will be no further reading.
    fn sample(&mut self) -> Option<()> {
        let began = HostTime::now();
        let tracer = self.tracer.upgrade()?;
        if !tracer.is_watching(began) {
            self.previous = None;
            self.counter = None;
            return (began < tracer.window.end).then_some(());
        }
        // The trace must be able to end while a slow reading is under way.
        drop(tracer);

        let reading = self.sensors.read().ok()?;
        let now = HostTime::now();
        let energy = reading.energy_mj.and_then(|total| self.energy_since_counter(now, total));
        if let Some(then) = self.previous.replace(now) {
            let interval = Interval { start: then.0, length: now.0 - then.0 };
            let fact = HardwareFact::Reading(self.device, interval, convert(&reading, energy));
            self.tracer.upgrade()?.recorder.push_fact(&Fact::Hardware(fact));
        }
        Some(())
    }

    /// The millijoules and the nanoseconds since the counter was last read.
    fn energy_since_counter(&mut self, now: HostTime, total_mj: u64) -> Option<(u64, u64)> {
        let (then, earlier_mj) = self.counter.replace((now, total_mj))?;
        Some((total_mj.checked_sub(earlier_mj)?, now.0 - then.0))
    }
}

fn convert(reading: &SensorReading, energy: Option<(u64, u64)>) -> fact::Reading {
    fact::Reading {
        power_mw: reading.power_mw,
        power_limit_mw: reading.power_limit_mw,
        energy,
        clock_mhz: reading.clock_mhz,
        max_clock_mhz: reading.max_clock_mhz,
        memory_clock_mhz: reading.memory_clock_mhz,
        throttle: reading.throttle.map(|throttle| match throttle {
            Throttle::None => fact::Throttle::None,
            Throttle::Power => fact::Throttle::Power,
            Throttle::Temperature => fact::Throttle::Temperature,
            Throttle::Hardware => fact::Throttle::Hardware,
        }),
    }
}
