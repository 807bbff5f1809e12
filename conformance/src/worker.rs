//! The process that loads the adapter. It reads names of cases, and writes a verdict for each.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::{env, fmt, io, process};

use urtick_sys::{RELEASE_VARIABLE, Release};

use crate::rig::{Rig, Skip, Spent};
use crate::{api, cases};

/// Names the adapter, or without a release the loader.
pub(crate) const LIBRARY_VARIABLE: &str = "URTICK_CONFORMANCE_WORKER";
/// Tells a verdict from whatever the adapter prints.
const MARK: &str = "@verdict ";

pub(crate) enum Verdict {
    Passed,
    /// It passed, and the next case needs a new worker.
    Spent,
    Failed(String),
    /// The case does not apply to this device.
    Skipped(String),
    /// The adapter has no device here.
    Absent(String),
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, text) = match self {
            Self::Passed => ("passed", ""),
            Self::Spent => ("spent", ""),
            Self::Failed(text) => ("failed", &**text),
            Self::Skipped(text) => ("skipped", &**text),
            Self::Absent(text) => ("absent", &**text),
        };
        write!(f, "{MARK}{kind} {}", text.replace(char::is_control, " "))
    }
}

impl Verdict {
    pub fn parse(line: &str) -> Option<Self> {
        Some(match line.split_once(MARK)?.1.split_once(' ')? {
            ("passed", _) => Self::Passed,
            ("spent", _) => Self::Spent,
            ("skipped", text) => Self::Skipped(text.into()),
            ("absent", text) => Self::Absent(text.into()),
            (_, text) => Self::Failed(text.into()),
        })
    }
}

/// If this process was started as a worker, does that work and exits.
pub fn serve_if_worker() {
    static FIRST_PANIC: Mutex<Option<String>> = Mutex::new(None);
    let Some(library) = env::var_os(LIBRARY_VARIABLE) else { return };
    panic::set_hook(Box::new(|panic| {
        FIRST_PANIC.lock().expect("the hook does not panic").get_or_insert(panic.to_string());
    }));
    let loaded = match env::var(RELEASE_VARIABLE).ok().as_deref().and_then(Release::named) {
        Some(release) => api::load(&library, release),
        None => api::load_through(&library),
    };
    for name in io::stdin().lines().map_while(Result::ok) {
        let case = cases::all().find(|case| case.name == name).expect("the runner has our cases");
        let run = || match loaded.clone().map(|()| Rig::new()) {
            Err(cause) => Verdict::Failed(cause),
            Ok(Err(why)) => Verdict::Absent(why),
            Ok(Ok(rig)) => {
                (case.run)(&rig);
                Verdict::Passed
            }
        };
        let verdict = panic::catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|payload| {
            let message = FIRST_PANIC.lock().expect("the hook does not panic").take();
            match payload.downcast::<Skip>() {
                Ok(skip) => Verdict::Skipped(skip.0.into()),
                Err(other) if other.is::<Spent>() => Verdict::Spent,
                Err(_) => Verdict::Failed(message.unwrap_or_default()),
            }
        });
        println!("{verdict}");
    }
    process::exit(0);
}
