//! Loads an adapter into the test's own process.

use urtick_conformance::api;
use urtick_conformance::rig::Rig;
use urtick_sys::{RELEASE_VARIABLE, Release};

use super::adapter;

/// The release that this process was told to use, which the adapter reads from the same variable.
pub fn named_release() -> &'static Release {
    Release::from_env().unwrap().unwrap_or_else(|| panic!("{RELEASE_VARIABLE} is not set"))
}

/// Loads the adapter with this file name, and makes a rig for its first device.
pub fn load_adapter(file: &str) -> Result<Rig, String> {
    api::load(adapter(file).as_os_str(), named_release()).unwrap();
    Rig::new()
}
