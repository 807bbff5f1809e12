//! Bounds checks on program images.
//!
//! Vendor loaders take a pointer and no length, and trust the sizes inside the image. A truncated
//! one would make them read past its end, so it has to be refused first.

use crate::{Result, ensure, error};

/// The first bytes of an ELF file.
pub const ELF_MAGIC: &[u8] = b"\x7fELF";

/// The `length` bytes at `offset`, or an error that says `what` is cut off.
pub fn part<'a>(image: &'a [u8], offset: u64, length: u64, what: &str) -> Result<&'a [u8]> {
    let size = image.len();
    offset.checked_add(length).and_then(|end| image.get(offset as usize..end as usize)).ok_or_else(
        || {
            error!(
                InvalidImage,
                "the image is cut short: it has {size} bytes, and {what} lies beyond them"
            )
        },
    )
}

/// The little-endian integer of `length` bytes, at most 8, at `offset`.
pub fn integer(image: &[u8], offset: u64, length: u64, what: &str) -> Result<u64> {
    let bytes = part(image, offset, length, what)?;
    Ok(bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

/// A copy of an image for a vendor's loader: aligned, and with a zero after it.
pub fn terminated_copy(image: &[u8]) -> Vec<u64> {
    let (words, rest) = image.as_chunks();
    let mut last = [0; 8];
    last[..rest.len()].copy_from_slice(rest);
    words.iter().chain([&last]).map(|&word| u64::from_ne_bytes(word)).collect()
}

/// Checks that all tables, sections and segments of a 64-bit ELF file lie within it.
pub fn check_elf(image: &[u8]) -> Result<()> {
    const SECTION_WITHOUT_BYTES: u64 = 8;
    let header = |offset, length| integer(image, offset, length, "the ELF header");
    ensure!(header(4, 2)? == 0x0102, InvalidImage, "the image is not 64-bit little-endian ELF");

    let segments = part(image, header(32, 8)?, header(56, 2)? * 56, "the segment table")?;
    for segment in segments.chunks(56) {
        let field = |offset| integer(segment, offset, 8, "a segment");
        part(image, field(8)?, field(32)?, "a segment")?;
    }
    let sections = part(image, header(40, 8)?, header(60, 2)? * 64, "the section table")?;
    for section in sections.chunks(64) {
        let field = |offset, length| integer(section, offset, length, "a section");
        if field(4, 4)? != SECTION_WITHOUT_BYTES {
            part(image, field(24, 8)?, field(32, 8)?, "a section")?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_elf_file_passes_and_any_cut_of_it_fails() {
        let file = std::fs::read(std::env::current_exe().unwrap()).unwrap();
        check_elf(&file).unwrap();
        for length in [0, 5, 63, 64, 1000, file.len() / 2, file.len() - 1] {
            let message = check_elf(&file[..length]).unwrap_err().to_string();
            assert!(message.contains("cut short"), "{length}: {message}");
        }
    }

    #[test]
    fn offsets_that_overflow_are_out_of_bounds() {
        assert!(part(&[0; 8], u64::MAX, 2, "it").is_err());
        assert_eq!(integer(&[1, 2, 3], 1, 2, "it").unwrap(), 0x0302);
    }
}
