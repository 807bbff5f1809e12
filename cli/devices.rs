//! `urtick devices`

use std::io::{self, Write};

use anyhow::Result;
use clap::ValueEnum;
use urtick_runtime::{Driver, Platform};

use crate::backend::{Backend, Task};

pub fn list(out: &mut impl Write) -> Result<()> {
    for &backend in Backend::value_variants() {
        match backend.with_platform(&mut List(out)) {
            Ok(written) => written?,
            Err(why) => writeln!(out, "{backend}: none ({why})")?,
        }
    }
    Ok(())
}

struct List<'a, W>(&'a mut W);

impl<W: Write> Task for List<'_, W> {
    type Output = io::Result<()>;

    fn run<D: Driver>(&mut self, backend: Backend, platform: &Platform<D>) -> io::Result<()> {
        writeln!(self.0, "{backend}: {}", platform.version())?;
        for (index, device) in platform.devices().iter().enumerate() {
            let info = device.info();
            let gibibytes = info.global_memory as f64 / f64::from(1 << 30);
            writeln!(
                self.0,
                "  {index}: {} ({}), {} compute units, {gibibytes:.1} GiB",
                info.name, info.architecture, info.compute_units
            )?;
        }
        Ok(())
    }
}
