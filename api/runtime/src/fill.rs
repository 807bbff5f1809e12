//! Breaks a fill with any pattern into what drivers can do.

use urtick_driver::{Address, Fill, Word};

#[derive(Debug)]
pub(crate) enum Pass {
    Fill(Fill),
    Copy { to: Address, from: Address, size: usize },
}

/// The passes that repeat `pattern` over `size` bytes, which is a multiple of its length.
///
/// A pattern of one word repeated takes one pass. For any other, with `strided` fills, everything
/// gets the first word, and each word that differs takes a pass of its own. Without, the pattern is
/// written once and then copied onto its own end, doubling each time.
pub(crate) fn passes(
    to: Address,
    size: usize,
    pattern: &[u8],
    strided: bool,
) -> impl Iterator<Item = Pass> {
    let length = pattern.len();
    let width = [4, 2].into_iter().find(|&it| (to.0 | length).is_multiple_of(it)).unwrap_or(1);
    let words = pattern.chunks_exact(width).map(|bytes| match *bytes {
        [a, b, c, d] => Word::U32(u32::from_ne_bytes([a, b, c, d])),
        [a, b] => Word::U16(u16::from_ne_bytes([a, b])),
        _ => Word::U8(bytes[0]),
    });
    let first = words.clone().next();
    let filled =
        if strided || words.clone().all(|word| Some(word) == first) { size } else { length };

    let needed = words.enumerate().filter(move |&(index, word)| index == 0 || Some(word) != first);
    let fills = needed.map(move |(index, word)| {
        let count = filled / if index == 0 { width } else { length };
        let stride = if index == 0 || count == 1 { width } else { length };
        Pass::Fill(Fill { to: to + index * width, word, stride, count })
    });
    let done = std::iter::successors(Some(filled), |done| done.checked_mul(2));
    let copies = done.take_while(move |&done| done < size);
    fills.chain(copies.map(move |done| Pass::Copy {
        to: to + done,
        from: to,
        size: done.min(size - done),
    }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_passes_write_the_pattern_and_nothing_else(
            pattern in prop::collection::vec(0..3_u8, 1..20),
            repeats in 1..12_usize,
            offset in 0..8_usize,
            strided: bool,
        ) {
            let size = pattern.len() * repeats;
            let mut memory = vec![9; offset + size + 8];
            for pass in passes(Address(offset), size, &pattern, strided) {
                let pass = match pass {
                    Pass::Fill(fill) => fill,
                    Pass::Copy { to, from, size } => {
                        prop_assert!(from.0 + size <= to.0);
                        memory.copy_within(from.0..from.0 + size, to.0);
                        continue;
                    }
                };
                let bytes = match pass.word {
                    Word::U8(word) => vec![word],
                    Word::U16(word) => word.to_ne_bytes().to_vec(),
                    Word::U32(word) => word.to_ne_bytes().to_vec(),
                };
                prop_assert_eq!((pass.to.0 | pass.stride) % bytes.len(), 0);
                prop_assert!(strided || pass.stride == bytes.len());
                for at in (0..pass.count).map(|index| pass.to.0 + index * pass.stride) {
                    memory[at..at + bytes.len()].copy_from_slice(&bytes);
                }
            }
            let expected = [vec![9; offset], pattern.repeat(repeats), vec![9; 8]].concat();
            prop_assert_eq!(memory, expected);
        }
    }

    #[test]
    fn zeroing_wide_values_takes_one_pass() {
        for strided in [false, true] {
            assert_eq!(passes(Address(256), 1 << 20, &[0; 16], strided).count(), 1);
        }
    }
}
