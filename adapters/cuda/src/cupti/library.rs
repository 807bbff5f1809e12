//! Loads CUPTI, and turns its result codes into errors.

use std::ffi::*;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use urtick_driver::vendor::error_text;
use urtick_driver::vendor::libloading::{self, Library};
use urtick_driver::{Error, ErrorKind, HostTime, Result, ensure, error, fetch};

use super::search;
use super::sys::*;
use crate::sys::{CUcontext, CUstream};

/// Names the file to load, in place of any search.
const PATH_VARIABLE: &str = "URTICK_CUPTI";

/// The major versions whose records we can read, the newest first.
const KNOWN_MAJORS: [u32; 2] = [13, 12];

static LOADED: OnceCell<Cupti> = OnceCell::new();

/// The files of the CUPTIs that came into the process because we opened them.
static OPENED_BY_US: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

cupti_functions!(urtick_driver::functions);

/// `cuptiActivityGetEnabledKinds`, which is newer than the header that the bindings are made from.
type GetEnabledKinds = unsafe extern "C" fn(
    subscriber: CUpti_SubscriberHandle,
    kinds: *mut CUpti_ActivityKind,
    size: *mut u32,
    count: *mut u32,
) -> CUptiResult;

/// The CUPTI that this process uses. It is never unloaded.
pub(super) struct Cupti {
    pub(super) api: Api,
    pub(super) get_enabled_kinds: Option<GetEnabledKinds>,
    pub(super) version: Version,
    /// Nanoseconds from `CLOCK_MONOTONIC` to `CLOCK_REALTIME`, on which CUPTI bases its times.
    pub(super) clock_offset: u64,
}

impl Cupti {
    /// Finds and loads a CUPTI for a driver of the given major version, unless that has been done.
    pub(super) fn load(driver_major: u32) -> Result<&'static Self> {
        LOADED.get_or_try_init(|| Self::find(driver_major))
    }

    pub(super) fn loaded() -> Option<&'static Self> {
        LOADED.get()
    }

    fn find(driver_major: u32) -> Result<Self> {
        if let Some(file) = search::setting(PATH_VARIABLE) {
            let library = open(&file).map_err(|cause| {
                error!(Unavailable, "{PATH_VARIABLE} names a file that cannot be loaded: {cause}")
            })?;
            return Self::adopt(library, &file, driver_major);
        }
        // Two CUPTIs in one process would fight over the driver, so one that is there is the only
        // candidate.
        if let Some(file) = search::in_process().first() {
            let library = open(file)
                .map_err(|cause| error!(Unavailable, "CUPTI cannot be loaded: {cause}"))?;
            return Self::adopt(library, file, driver_major);
        }

        let majors = KNOWN_MAJORS.into_iter().filter(|&major| major <= driver_major);
        let Some(best_major) = majors.clone().next() else {
            return Err(error!(Unavailable, "CUPTI needs a driver for CUDA 12 or later"));
        };
        let mut first_refusal = None;
        for file in majors.flat_map(search::installed) {
            let adopted = match open(&file) {
                Ok(library) => Self::adopt(library, &file, driver_major),
                Err(cause) if file.is_absolute() => {
                    Err(error!(Unavailable, "CUPTI cannot be loaded: {cause}"))
                }
                Err(_) => continue,
            };
            match adopted {
                Ok(cupti) => return Ok(cupti),
                Err(refusal) => first_refusal.get_or_insert(refusal),
            };
        }
        Err(first_refusal.unwrap_or_else(|| not_found(best_major)))
    }

    /// Checks that `library` is a CUPTI that we and the driver can work with.
    fn adopt(library: Library, file: &Path, driver_major: u32) -> Result<Self> {
        let file = file.display();
        // SAFETY: the type is the function's in CUPTI 13.2's header, and `api` keeps it loaded.
        let symbol = unsafe { library.get::<GetEnabledKinds>(b"cuptiActivityGetEnabledKinds") };
        let get_enabled_kinds = symbol.ok().map(|symbol| *symbol);
        // SAFETY: a library with these functions is CUPTI, which keeps their types in all versions.
        let api = unsafe { Api::resolve(library) }
            .map_err(|cause| error!(Unavailable, "{file} is not CUPTI 12 or 13: {cause}"))?;

        // SAFETY: CUPTI only writes a `u32`.
        let version = Version(unsafe { fetch!(api, cuptiGetVersion()) }?);
        let Some(major) = version.major() else {
            return Err(error!(
                Unavailable,
                "{file} is a CUPTI of the unknown version {}: set {PATH_VARIABLE} to CUPTI 12 or 13",
                version.0
            ));
        };
        ensure!(
            major <= driver_major,
            Unavailable,
            "{file} is {version}, which is too new for a driver for CUDA {driver_major}: \
             update the driver, or set {PATH_VARIABLE} to an older CUPTI"
        );
        Ok(Self { api, get_enabled_kinds, version, clock_offset: clock_offset() })
    }
}

fn open(file: &Path) -> std::result::Result<Library, libloading::Error> {
    let mut opened_by_us = OPENED_BY_US.lock();
    let before = search::in_process();
    // SAFETY: the file is CUPTI, by its name or by the user's word, whose initialisers are harmless.
    let library = unsafe { Library::new(file) }?;
    opened_by_us.extend(search::in_process().into_iter().filter(|file| !before.contains(file)));
    Ok(library)
}

/// How many CUPTIs the process has that somebody else loaded.
pub(super) fn count_loaded_by_others() -> usize {
    let opened_by_us = OPENED_BY_US.lock();
    search::in_process().iter().filter(|file| !opened_by_us.contains(file)).count()
}

fn not_found(major: u32) -> Error {
    let wheel = if major == 12 { "nvidia-cuda-cupti-cu12" } else { "nvidia-cuda-cupti" };
    error!(
        Unavailable,
        "CUPTI was not found: install the CUDA toolkit or `pip install {wheel}`, \
         or set {PATH_VARIABLE} to the path of libcupti.so.{major}"
    )
}

fn clock_offset() -> u64 {
    let real_time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    (real_time.as_nanos() as u64).wrapping_sub(HostTime::now().0)
}

/// What `cuptiGetVersion` gives: a serial number up to CUDA 12, and from then on the release's
/// number, such as 130200 for 13.2.
#[derive(Clone, Copy)]
pub(super) struct Version(u32);

impl Version {
    /// The major version, if it is one that we know.
    pub(super) fn major(self) -> Option<u32> {
        match self.0 {
            18..100 => Some(12),
            130_000..140_000 => Some(13),
            _ => None,
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.major() {
            Some(12) => write!(f, "CUPTI 12"),
            _ => write!(f, "CUPTI {}.{}", self.0 / 10_000, self.0 / 100 % 100),
        }
    }
}

impl Api {
    /// The error for a result code of `function`, in CUPTI's own words.
    #[cold]
    pub(super) fn error(&self, function: &str, code: CUptiResult) -> Error {
        // SAFETY: the function takes any code, and on success gives a static C string.
        let name = unsafe { error_text(self.cuptiGetResultString, code) };
        Error::new(ErrorKind::Driver, format!("{function} failed with {name} ({code})"))
            .with_native(code as i32)
    }
}
