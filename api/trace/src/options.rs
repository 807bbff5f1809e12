//! The user's choices for a trace, and how they are read from the environment.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::process::{Rank, RankSet};
use crate::range::Selector;
use crate::{Error, Result};

/// A setting that takes one of a few named values.
pub trait Choice: Copy + PartialEq + 'static {
    /// Every value with its name, in the order in which messages list them.
    const ALL: &[(Self, &str)];

    /// The name by which the user chooses this value.
    fn name(self) -> &'static str {
        match Self::ALL.iter().find(|(value, _)| *value == self) {
            Some((_, name)) => name,
            None => "",
        }
    }

    /// Finds the value that `text` names, in any letter case. The error lists the valid names.
    fn parse(text: &str) -> Result<Self> {
        for &(value, name) in Self::ALL {
            if name.eq_ignore_ascii_case(text.trim()) {
                return Ok(value);
            }
        }
        let mut names: Vec<&str> = Self::ALL.iter().map(|&(_, name)| name).collect();
        let last_name = names.pop().unwrap_or_default();
        Err(Error(format!("use {} or {last_name}", names.join(", "))))
    }
}

/// A trace's level of detail.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Traces nothing.
    #[default]
    Off,
    /// Times each launch of a graph, and each batch of a queue's commands between synchronisations.
    Coarse,
    /// Times each command, and each node of a graph.
    Fine,
}

impl Choice for Level {
    const ALL: &[(Self, &str)] =
        &[(Self::Off, "off"), (Self::Coarse, "coarse"), (Self::Fine, "fine")];
}

/// A [`Level`], or one of the levels that have come since. The user chooses among these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum FullLevel {
    /// [`Level::Off`].
    #[default]
    Off,
    /// [`Level::Coarse`].
    Coarse,
    /// [`Level::Fine`].
    Fine,
    /// Times what [`Level::Fine`] does, and keeps only [totals](crate::summary).
    Summary,
}

impl FullLevel {
    /// What is timed at this level.
    pub fn basic(self) -> Level {
        match self {
            Self::Off => Level::Off,
            Self::Coarse => Level::Coarse,
            Self::Fine | Self::Summary => Level::Fine,
        }
    }

    /// The level at which `level`'s work is timed, and only totals are kept if it `is_summary`.
    pub(crate) fn of(level: Level, is_summary: bool) -> Self {
        match level {
            Level::Off => Self::Off,
            Level::Coarse => Self::Coarse,
            Level::Fine if is_summary => Self::Summary,
            Level::Fine => Self::Fine,
        }
    }
}

impl Choice for FullLevel {
    const ALL: &[(Self, &str)] = &[
        (Self::Off, "off"),
        (Self::Coarse, "coarse"),
        (Self::Fine, "fine"),
        (Self::Summary, "summary"),
    ];
}

impl Choice for bool {
    const ALL: &[(Self, &str)] = &[(true, "on"), (false, "off")];
}

/// Where the times of work on a device come from.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Timer {
    /// Activity records for a fine trace where they can be had, and markers for all else.
    #[default]
    Auto,
    /// Markers on the work's stream, which need nothing but the driver.
    Markers,
    /// The device's own records of when work ran, for events as well as for a fine trace.
    Activity,
}

#[cfg(feature = "read")]
impl Timer {
    /// Names what timed some work, for the user.
    pub(crate) fn title(self) -> &'static str {
        if self == Self::Activity { "activity records" } else { "markers" }
    }
}

impl Choice for Timer {
    const ALL: &[(Self, &str)] =
        &[(Self::Auto, "auto"), (Self::Markers, "markers"), (Self::Activity, "activity")];
}

/// The host clock that a trace's times are given on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Clock {
    /// `CLOCK_MONOTONIC`, which events' times are on too.
    #[default]
    Monotonic,
    /// `CLOCK_REALTIME`.
    Realtime,
    /// `CLOCK_BOOTTIME`.
    Boottime,
    /// The processor's time-stamp counter, converted to `CLOCK_MONOTONIC` when the trace is read.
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
pub mod variable {
    /// Sets [`Options::full_level`](super::Options::full_level).
    pub const LEVEL: &str = "URTICK_TRACE";
    /// Sets [`Options::dir`](super::Options::dir).
    pub const DIR: &str = "URTICK_TRACE_DIR";
    /// Sets [`Options::clock`](super::Options::clock).
    pub const CLOCK: &str = "URTICK_TRACE_CLOCK";
    /// Sets [`Options::delay`](super::Options::delay).
    pub const DELAY: &str = "URTICK_TRACE_DELAY";
    /// Sets [`Options::duration`](super::Options::duration).
    pub const DURATION: &str = "URTICK_TRACE_DURATION";
    /// Sets [`Options::range`](super::Options::range).
    pub const RANGE: &str = "URTICK_TRACE_RANGE";
    /// Sets [`Options::switch_file`](super::Options::switch_file). Only `urtick run` sets this.
    pub const SWITCH_FILE: &str = "URTICK_TRACE_SWITCH_FILE";
    /// Sets [`Options::reads_sensors`](super::Options::reads_sensors).
    pub const POWER: &str = "URTICK_TRACE_POWER";
    /// Chooses the [`Timer`](super::Timer), for events and for the trace.
    pub const TIMER: &str = "URTICK_TIMER";
    /// Sets [`Process::run`](crate::record::Process::run), the name that a run's files share.
    pub const RUN: &str = "URTICK_TRACE_RUN";
    /// Chooses the [ranks](crate::process::RankSet) that trace. On others the level is off.
    pub const RANKS: &str = "URTICK_TRACE_RANKS";
}

/// What to trace, when, and where to write it.
///
/// ```
/// use urtick_trace::{Level, Options};
///
/// let options = Options::default().with_level(Level::Fine).with_dir("traces");
/// assert_eq!(options.level, Level::Fine);
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The level of detail.
    pub level: Level,
    /// The folder for the trace's file. The folder is created if it does not exist.
    pub dir: PathBuf,
    /// The clock that times are given on.
    pub clock: Clock,
    /// How long after the devices are listed the capture begins.
    pub delay: Duration,
    /// How long the capture lasts.
    pub duration: Duration,
    /// The ranges within which alone the capture is on. The library that records ranges takes this
    /// from the environment, so only [`from_env`](Self::from_env) can set it.
    pub range: Option<Selector>,
    /// The [file](crate::switches) in which `urtick run` notes the signals that switch the capture.
    /// This too has to come from the environment.
    pub switch_file: Option<PathBuf>,
    /// Whether the devices' power, energy and clocks are read.
    pub reads_sensors: bool,
    /// Whether only totals are kept, as long as `level` is [`Level::Fine`].
    is_summary: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            level: Level::default(),
            dir: "urtick-traces".into(),
            clock: Clock::default(),
            delay: Duration::ZERO,
            duration: Duration::MAX,
            range: None,
            switch_file: None,
            reads_sensors: true,
            is_summary: false,
        }
    }
}

impl Options {
    /// Reads the options from the environment. An unset variable leaves its option at the default.
    pub fn from_env() -> Result<Self> {
        let default = Self::default();
        let mut level = setting(variable::LEVEL, FullLevel::parse)?.unwrap_or_default();
        if let Some(chosen) = setting(variable::RANKS, RankSet::parse)?
            && Rank::current().is_some_and(|own| !chosen.contains(own.rank))
        {
            level = FullLevel::Off;
        }
        let options = Self {
            reads_sensors: setting(variable::POWER, bool::parse)?.unwrap_or(default.reads_sensors),
            dir: value_of(variable::DIR).map_or(default.dir, PathBuf::from),
            clock: setting(variable::CLOCK, Clock::parse)?.unwrap_or(default.clock),
            delay: setting(variable::DELAY, parse_time)?.unwrap_or(default.delay),
            duration: setting(variable::DURATION, parse_time)?.unwrap_or(default.duration),
            range: setting(variable::RANGE, Selector::parse)?,
            switch_file: value_of(variable::SWITCH_FILE).map(PathBuf::from),
            ..Self::default().with_full_level(level)
        };
        if options.has_trigger() && options.has_window() {
            return Err(Error(format!(
                "a capture by range or signal can have no {} and no {}",
                variable::DELAY,
                variable::DURATION
            )));
        }
        Ok(options)
    }

    /// Whether a range or a signal switches the capture on and off.
    pub fn has_trigger(&self) -> bool {
        self.range.is_some() || self.switch_file.is_some()
    }

    /// Whether a delay or a duration limits the capture.
    pub fn has_window(&self) -> bool {
        !self.delay.is_zero() || self.duration != Duration::MAX
    }

    /// Sets the level of detail.
    #[must_use]
    pub fn with_level(self, level: Level) -> Self {
        Self { level, is_summary: false, ..self }
    }

    /// Sets the level of detail, which may be that of a summary.
    #[must_use]
    pub fn with_full_level(self, level: FullLevel) -> Self {
        Self { level: level.basic(), is_summary: level == FullLevel::Summary, ..self }
    }

    /// The level of detail, which may be that of a summary.
    pub fn full_level(&self) -> FullLevel {
        FullLevel::of(self.level, self.is_summary)
    }

    /// The clock that times are given on. A summary has no use for any but the monotonic one.
    pub fn clock_in_use(&self) -> Clock {
        if self.full_level() == FullLevel::Summary { Clock::Monotonic } else { self.clock }
    }

    /// Sets the folder for the trace's file.
    #[must_use]
    pub fn with_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into(), ..self }
    }

    /// Sets the clock that times are given on.
    #[must_use]
    pub fn with_clock(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    /// Sets how long after the devices are listed the capture begins.
    #[must_use]
    pub fn with_delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Sets how long the capture lasts.
    #[must_use]
    pub fn with_duration(self, duration: Duration) -> Self {
        Self { duration, ..self }
    }
}

/// Reads an environment variable. An empty variable counts as unset.
pub fn value_of(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// Parses an environment variable, if it is set. The error names the variable and its value.
pub fn setting<T>(name: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
    let Some(value) = value_of(name) else {
        return Ok(None);
    };
    match parse(&value.to_string_lossy()) {
        Ok(parsed) => Ok(Some(parsed)),
        Err(error) => Err(Error(format!("{name} is {value:?}: {error}"))),
    }
}

/// Parses a length of time such as `2`, `1.5s`, `250ms` or `10min`. A bare number is seconds.
pub fn parse_time(text: &str) -> Result<Duration> {
    let invalid = || Error("use a number of seconds, or one with us, ms, s, min or h".into());

    let text = text.trim();
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = text[number.len()..].to_ascii_lowercase();
    let seconds_per_unit = match unit.as_str() {
        "ns" => 1e-9,
        // The page writes the micro sign, and some keyboards have the Greek letter instead.
        "us" | "\u{b5}s" | "\u{3bc}s" => 1e-6,
        "ms" => 1e-3,
        "" | "s" => 1.0,
        "min" => 60.0,
        "h" => 3600.0,
        _ => return Err(invalid()),
    };
    let count: f64 = number.trim().parse().map_err(|_| invalid())?;
    Duration::try_from_secs_f64(count * seconds_per_unit).map_err(|_| invalid())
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
        for text in ["5us", "5 \u{b5}s", "5\u{3bc}s", "5000 ns"] {
            assert_eq!(parse_time(text).unwrap(), Duration::from_micros(5));
        }
        for text in ["", "-1", "1m", "nan", "inf", "1e400", "1,5", "5µ"] {
            assert!(parse_time(text).is_err(), "{text}");
        }
    }

    #[test]
    fn each_builder_sets_its_own_option() {
        let options = Options::default()
            .with_level(Level::Coarse)
            .with_dir("elsewhere")
            .with_clock(Clock::Boottime)
            .with_delay(Duration::from_secs(1))
            .with_duration(Duration::from_secs(2));

        assert_eq!(options.level, Level::Coarse);
        assert_eq!(options.dir, PathBuf::from("elsewhere"));
        assert_eq!(options.clock, Clock::Boottime);
        assert_eq!(options.delay, Duration::from_secs(1));
        assert_eq!(options.duration, Duration::from_secs(2));
    }
}
