//! What a user chooses of a trace, and how settings are read.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A setting with a few named values.
pub trait Choice: Copy + PartialEq + 'static {
    /// Each value and its name.
    const ALL: &[(Self, &str)];

    /// Its name.
    fn name(self) -> &'static str {
        Self::ALL.iter().find(|(value, _)| *value == self).map_or("", |(_, name)| name)
    }

    /// The value of a name in any letter case. The error lists the names.
    fn parse(text: &str) -> Result<Self> {
        let found = Self::ALL.iter().find(|(_, name)| name.eq_ignore_ascii_case(text.trim()));
        found.map(|&(value, _)| value).ok_or_else(|| {
            let mut names = Vec::from_iter(Self::ALL.iter().map(|&(_, name)| name));
            let last = names.pop().unwrap_or_default();
            Error(format!("use {} or {last}", names.join(", ")))
        })
    }
}

/// How much is traced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Nothing.
    #[default]
    Off,
    /// Each launch of a graph, and each batch of a queue's commands between synchronisations.
    Coarse,
    /// Each command, and each node of a graph.
    Fine,
}

impl Choice for Level {
    const ALL: &[(Self, &str)] =
        &[(Self::Off, "off"), (Self::Coarse, "coarse"), (Self::Fine, "fine")];
}

/// The clock that a trace's times are given on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Clock {
    /// `CLOCK_MONOTONIC`, which is also that of events.
    #[default]
    Monotonic,
    /// `CLOCK_REALTIME`.
    Realtime,
    /// `CLOCK_BOOTTIME`.
    Boottime,
    /// The processor's counter, converted to `CLOCK_MONOTONIC` when the trace is read.
    Tsc,
}

impl Choice for Clock {
    const ALL: &[(Self, &str)] = &[
        (Self::Monotonic, "monotonic"),
        (Self::Realtime, "realtime"),
        (Self::Boottime, "boottime"),
        (Self::Tsc, "tsc"),
    ];
}

/// The names of the environment variables.
#[allow(missing_docs)]
pub mod variable {
    pub const LEVEL: &str = "URTICK_TRACE";
    pub const DIR: &str = "URTICK_TRACE_DIR";
    pub const CLOCK: &str = "URTICK_TRACE_CLOCK";
    pub const DELAY: &str = "URTICK_TRACE_DELAY";
    pub const DURATION: &str = "URTICK_TRACE_DURATION";
    pub const RUN: &str = "URTICK_TRACE_RUN";
}

/// What to trace, and where to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// How much.
    pub level: Level,
    /// The folder, which is created if need be.
    pub dir: PathBuf,
    /// The clock.
    pub clock: Clock,
    /// How long after the devices are listed the capture begins.
    pub delay: Duration,
    /// How long it then lasts.
    pub duration: Duration,
}

impl Default for Options {
    fn default() -> Self {
        let (level, clock, delay) = Default::default();
        Self { level, dir: "urtick-traces".into(), clock, delay, duration: Duration::MAX }
    }
}

impl Options {
    /// The defaults, changed as the environment says.
    pub fn from_env() -> Result<Self> {
        let default = Self::default();
        Ok(Self {
            level: setting(variable::LEVEL, Level::parse)?.unwrap_or(default.level),
            dir: value_of(variable::DIR).map_or(default.dir, PathBuf::from),
            clock: setting(variable::CLOCK, Clock::parse)?.unwrap_or(default.clock),
            delay: setting(variable::DELAY, parse_time)?.unwrap_or(default.delay),
            duration: setting(variable::DURATION, parse_time)?.unwrap_or(default.duration),
        })
    }
}

/// An environment variable, unless it is unset or empty.
pub fn value_of(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// Parses an environment variable. The error names it and its value.
pub fn setting<T>(name: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
    let parse = |value: OsString| {
        parse(&value.to_string_lossy()).map_err(|why| Error(format!("{name} is {value:?}: {why}")))
    };
    value_of(name).map(parse).transpose()
}

/// A length of time such as `2`, `1.5s`, `250ms` or `10min`.
pub fn parse_time(text: &str) -> Result<Duration> {
    const UNITS: [(&str, f64); 6] =
        [("", 1.0), ("s", 1.0), ("ms", 1e-3), ("us", 1e-6), ("min", 60.0), ("h", 3600.0)];
    let text = text.trim();
    let number = text.trim_end_matches(|it: char| it.is_ascii_alphabetic());
    let unit = UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(&text[number.len()..]));
    let seconds =
        unit.zip(number.trim().parse::<f64>().ok()).map(|((_, unit), count)| count * unit);
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or_else(|| Error("use a number of seconds, or one with us, ms, s, min or h".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_take_any_case_and_a_wrong_one_gets_the_right_ones() {
        assert_eq!(Clock::parse(" TSC").unwrap(), Clock::Tsc);
        assert_eq!(Level::parse("all").unwrap_err().0, "use off, coarse or fine");
    }

    #[test]
    fn times_have_units() {
        for (text, millis) in [("2", 2000), ("1.5S", 1500), ("250 ms", 250), ("2min", 120_000)] {
            assert_eq!(parse_time(text).unwrap(), Duration::from_millis(millis));
        }
        for text in ["", "-1", "1m", "nan", "inf", "1e400", "1,5", "5µs"] {
            assert!(parse_time(text).is_err(), "{text}");
        }
    }
}
