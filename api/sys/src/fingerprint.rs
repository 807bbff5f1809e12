//! Tells one release's loader from another's.

/// A hash of those of a library's dynamic symbols that are UR's, in any order.
///
/// A loader exports every entry point, and a function that prints each struct and enumeration. So
/// any of those that comes or goes changes the hash.
pub fn fingerprint<'a>(symbols: impl Iterator<Item = &'a [u8]>) -> u64 {
    // FNV-1a
    let hash = |name: &[u8]| {
        let step = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        name.iter().fold(0xcbf2_9ce4_8422_2325, step)
    };
    let of_ur = symbols.filter(|name| matches!(name, [b'u', b'r', b'A'..=b'Z', ..]));
    of_ur.map(hash).fold(0, u64::wrapping_add)
}
