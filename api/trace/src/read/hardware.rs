//! Reads what a trace says of devices' hardware.

use super::occupancy::{Occupancy, Unit};
use super::source::{Checked, InvalidRecord, Source};
use super::{FullItem, Span};
use crate::fact::{HardwareFact, Reading};
use crate::record::Work;

/// What a kernel's launch takes of its device, beyond what its [`Work`] says.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Footprint {
    /// The bytes that each work-item keeps outside of registers: spills, and arrays on its stack.
    /// `None` for a library's kernel, and in a trace of an older urtick.
    pub private_memory: Option<u32>,
    /// `None` on the host, and on a GPU whose architecture is not known.
    pub occupancy: Option<Occupancy>,
}

/// One reading of a device's sensors.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct DeviceReading {
    /// The device's index in [`Summary::devices`](super::Summary::devices).
    pub device: u32,
    /// From the previous reading to this one.
    pub span: Span,
    /// What the sensors said.
    pub reading: Reading,
}

impl Source {
    /// The footprint of work on one of the source's devices.
    pub(super) fn footprint(&self, device: u32, work: Work) -> Footprint {
        let (Work::Kernel(kernel), Some(device)) = (work, self.devices.get(device as usize)) else {
            return Footprint::default();
        };
        Footprint {
            private_memory: self.private_memory.get(&kernel.name).copied(),
            occupancy: device.unit.and_then(|unit| unit.occupancy(&kernel, device.unit_count)),
        }
    }

    /// Takes in a fact, and returns the item for it if there is one.
    pub(super) fn read_hardware(
        &mut self,
        fact: HardwareFact,
    ) -> Checked<Option<FullItem<'static>>> {
        match fact {
            HardwareFact::Architecture(device, name) => {
                let device = self.devices.get_mut(device as usize).ok_or(InvalidRecord)?;
                device.unit = Unit::of_architecture(&name);
            }
            HardwareFact::PrivateMemory(name, bytes) => {
                self.private_memory.insert(name, bytes);
            }
            HardwareFact::Reading(device, interval, reading) => {
                let device = self.device_in_file(device)?;
                let span = self.device_span(interval);
                return Ok(Some(FullItem::Reading(DeviceReading { device, span, reading })));
            }
        }
        Ok(None)
    }
}
