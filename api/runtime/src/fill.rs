//! Breaks a fill with any pattern into fills with the words that drivers know.

use urtick_driver::{Address, Fill, Word};

/// The passes that repeat `pattern` over `size` bytes, which is a multiple of its length.
///
/// The first covers everything with the first word, which is the fast case on every device. Each
/// further word that differs takes a strided pass.
pub(crate) fn passes(to: Address, size: usize, pattern: &[u8]) -> impl Iterator<Item = Fill> {
    let width =
        [4, 2].into_iter().find(|&it| (to.0 | pattern.len()).is_multiple_of(it)).unwrap_or(1);
    let words = pattern.chunks_exact(width).map(|bytes| match *bytes {
        [a, b, c, d] => Word::U32(u32::from_ne_bytes([a, b, c, d])),
        [a, b] => Word::U16(u16::from_ne_bytes([a, b])),
        _ => Word::U8(bytes[0]),
    });
    let first = words.clone().next();
    words.enumerate().filter(move |&(index, word)| index == 0 || Some(word) != first).map(
        move |(index, word)| {
            let stride = if index == 0 { width } else { pattern.len() };
            Fill { to: to + index * width, word, stride, count: size / stride }
        },
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_passes_write_the_pattern_and_nothing_else(
            pattern in prop::collection::vec(0..3_u8, 1..20),
            repeats in 1..5_usize,
            offset in 0..8_usize,
        ) {
            let size = pattern.len() * repeats;
            let mut memory = vec![9; offset + size + 8];
            for pass in passes(Address(offset), size, &pattern) {
                let bytes = match pass.word {
                    Word::U8(word) => vec![word],
                    Word::U16(word) => word.to_ne_bytes().to_vec(),
                    Word::U32(word) => word.to_ne_bytes().to_vec(),
                };
                prop_assert_eq!((pass.to.0 | pass.stride) % bytes.len(), 0);
                for at in (0..pass.count).map(|index| pass.to.0 + index * pass.stride) {
                    memory[at..at + bytes.len()].copy_from_slice(&bytes);
                }
            }
            prop_assert_eq!(memory, [vec![9; offset], pattern.repeat(repeats), vec![9; 8]].concat());
        }
    }

    #[test]
    fn zeroing_wide_values_takes_one_pass() {
        assert_eq!(passes(Address(256), 1 << 20, &[0; 16]).count(), 1);
    }
}
