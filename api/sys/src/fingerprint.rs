//! Tells one release's loader from another's.

use std::ops::Range;

/// A hash of those of a library's dynamic symbols that are UR's, in any order.
///
/// A loader exports every entry point, and a function that prints each struct and enumeration. So
/// any of those that comes or goes changes the hash.
pub fn of_exports<'a>(symbols: impl Iterator<Item = &'a [u8]>) -> u64 {
    hash(symbols.filter(|name| is_function(name)))
}

/// A hash of the names of UR's functions and constants among a library's strings.
///
/// From 2026.2 on libsycl has the loader built in, and exports none of it. But the loader logs each
/// of these by name, so they are the same for all versions of one release.
///
/// `header` is the start of the library, and `read` gives the bytes at an offset into it.
pub fn of_strings<'a>(header: &[u8], read: impl Fn(Range<usize>) -> &'a [u8]) -> Option<u64> {
    const LOADED_AND_ONLY_READ: usize = 1 | 4 << 32;
    let word = |at| word(header, at);
    let (first, count) = (word(0x20)?, word(0x38)? & 0xffff);
    let mut segments = Vec::new();
    for at in (0..count).map(|index| first.saturating_add(index * 56)) {
        let [kind, offset, address, size] =
            [0, 8, 16, 32].map(|field| word(at.saturating_add(field)));
        if kind? == LOADED_AND_ONLY_READ && offset == address {
            segments.push(read(offset?..offset?.checked_add(size?)?));
        }
    }
    let is_name = |text: &&[u8]| {
        (is_function(text) || text.starts_with(b"UR_"))
            && text.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    let strings = segments.into_iter().flat_map(|segment| segment.split(|&byte| byte == 0));
    Some(hash(strings.filter(is_name)))
}

/// The names of the dynamic symbols in a library's file, each ended by a zero.
pub fn dynamic_names(file: &[u8]) -> Option<&[u8]> {
    const DYNAMIC_SYMBOLS: usize = 11;
    let (first, count) = (word(file, 0x28)?, word(file, 0x38)? >> 32 & 0xffff);
    let field = |section: usize, at: usize| word(file, first.checked_add(section * 64 + at)?);
    let symbols = (0..count)
        .find(|&section| field(section, 0).is_some_and(|it| it >> 32 == DYNAMIC_SYMBOLS))?;
    let names = field(symbols, 40)? & 0xffff;
    file.get(field(names, 24)?..)?.get(..field(names, 32)?)
}

fn word(bytes: &[u8], at: usize) -> Option<usize> {
    Some(usize::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn is_function(name: &[u8]) -> bool {
    matches!(name, [b'u', b'r', b'A'..=b'Z', ..])
}

/// The sum of each name's FNV-1a.
fn hash<'a>(names: impl Iterator<Item = &'a [u8]>) -> u64 {
    let step = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    names.map(|name| name.iter().fold(0xcbf2_9ce4_8422_2325, step)).fold(0, u64::wrapping_add)
}
