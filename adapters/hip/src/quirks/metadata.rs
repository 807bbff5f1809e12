//! Finds the kernels that HIP 6.0 would crash on.
//!
//! - **Function:** `hipModuleGetFunction`, and the launch.
//! - **Fault:** HIP gives up on the parameters of a kernel that has a hidden one of a kind that it does
//!   not know. It loads the module all the same, and then follows a null pointer.
//! - **When:** the kernel has `hidden_dynamic_lds_size`. oneAPI 2025.3 gives that to a kernel with
//!   both a local accessor and an `assert`, in a code object of version 5. Seen in 6.0.2, and not in
//!   6.1.0.

use std::ffi::CStr;

use urtick_driver::{Result, ensure};

use crate::api::Version;

const UNKNOWN_PARAMETER: &[u8] = b"hidden_dynamic_lds_size";
/// The key of a kernel's symbol in a code object's metadata, as a MessagePack string. A kernel's keys
/// are sorted, so this one follows its parameters, under `.args`.
const SYMBOL_KEY: &[u8] = b"\xa7.symbol";
/// What follows a kernel's name in its symbol.
const SYMBOL_SUFFIX: &[u8] = b".kd";

/// The names of a module's kernels that this HIP cannot launch.
#[derive(Debug, Default)]
pub(crate) struct UnreadableKernels(Vec<Vec<u8>>);

impl UnreadableKernels {
    pub(crate) fn find(version: Version, binary: &[u8]) -> Self {
        let mut names = Vec::new();
        if version < Version::new(6, 1) {
            let mut rest = binary;
            while let Some(after_parameter) = after(rest, UNKNOWN_PARAMETER) {
                let symbol = after(after_parameter, SYMBOL_KEY).and_then(leading_string);
                let name = symbol.and_then(|symbol| symbol.strip_suffix(SYMBOL_SUFFIX));
                names.extend(name.map(Vec::from));
                rest = after_parameter;
            }
        }
        Self(names)
    }

    /// Refuses a kernel that is one of these.
    pub(crate) fn check(&self, name: &CStr) -> Result<()> {
        ensure!(
            !self.0.iter().any(|unreadable| unreadable == name.to_bytes()),
            BuildFailed,
            "HIP 6.0 cannot read the parameters of the kernel {name:?}: compile with \
             -mcode-object-version=4, or use HIP 6.1 or later"
        );
        Ok(())
    }
}

/// The bytes that follow the first occurrence of `pattern`.
fn after<'a>(bytes: &'a [u8], pattern: &[u8]) -> Option<&'a [u8]> {
    let start = bytes.windows(pattern.len()).position(|window| window == pattern)?;
    Some(&bytes[start + pattern.len()..])
}

/// The MessagePack string that `bytes` begin with, if it is shorter than 64 KiB.
fn leading_string(bytes: &[u8]) -> Option<&[u8]> {
    let (length, rest) = match bytes {
        [short @ 0xa0..=0xbf, rest @ ..] => (u16::from(short - 0xa0), rest),
        [0xd9, length, rest @ ..] => (u16::from(*length), rest),
        [0xda, high, low, rest @ ..] => (u16::from_be_bytes([*high, *low]), rest),
        _ => return None,
    };
    rest.get(..length.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const HIP_6_0: Version = Version::new(6, 0);

    #[test]
    fn a_name_of_any_length_is_found_and_a_cut_one_is_not() {
        for (header, length) in [(&[0xa8][..], 5), (&[0xd9, 103], 100), (&[0xda, 1, 47], 300)] {
            let name = vec![b'k'; length];
            let binary = [UNKNOWN_PARAMETER, SYMBOL_KEY, header, &name, SYMBOL_SUFFIX].concat();
            assert_eq!(UnreadableKernels::find(HIP_6_0, &binary).0, [name]);
            for cut in 0..binary.len() {
                assert!(UnreadableKernels::find(HIP_6_0, &binary[..cut]).0.is_empty());
            }
        }
    }
}
