//! Breaks a fill with any pattern into what drivers can do.

use urtick_driver::{Address, Fill, Result, Rows, Word};

#[derive(Debug)]
pub(crate) enum Pass {
    Fill(Fill),
    Copy(Rows),
}

/// Hands over the passes that repeat `pattern` through `height` rows of `width` bytes, going on in
/// each row where the last left off.
///
/// The rows are written until they repeat, and then copied onto their own end, doubling each time.
pub(crate) fn rows(
    to: Address,
    pitch: usize,
    width: usize,
    height: usize,
    pattern: &[u8],
    strided: bool,
    mut take: impl FnMut(Pass) -> Result<()>,
) -> Result<()> {
    let length = pattern.len();
    if pitch == width || height == 1 {
        return passes(to, width * height, pattern, strided).try_for_each(take);
    }
    let period = (1..height).find(|rows| (rows * width).is_multiple_of(length)).unwrap_or(height);
    for row in 0..period {
        let mut turned = pattern.to_vec();
        turned.rotate_left(row * width % length);
        let (first, rest) = (to + row * pitch, width % length);
        for (at, size, pattern) in
            [(0, width - rest, &*turned), (width - rest, rest, &turned[..rest])]
        {
            if size > 0 {
                passes(first + at, size, pattern, strided).try_for_each(&mut take)?;
            }
        }
    }
    doublings(period, height).try_for_each(|(done, height)| {
        take(Pass::Copy(Rows {
            to: to + done * pitch,
            to_pitch: pitch,
            from: to,
            from_pitch: pitch,
            width,
            height,
        }))
    })
}

/// How much is done before each copy, and how much that adds.
fn doublings(first: usize, whole: usize) -> impl Iterator<Item = (usize, usize)> {
    let done = std::iter::successors(Some(first), |done| done.checked_mul(2));
    done.take_while(move |&done| done < whole).map(move |done| (done, done.min(whole - done)))
}

/// The passes that repeat `pattern` over `size` bytes, which is a multiple of its length.
///
/// A pattern of one word repeated takes one pass. For any other, with `strided` fills, everything
/// gets the first word, and each word that differs takes a pass of its own. Without, the pattern is
/// written once and then copied onto its own end, doubling each time.
fn passes(to: Address, size: usize, pattern: &[u8], strided: bool) -> impl Iterator<Item = Pass> {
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
    let copy = move |(done, size)| Pass::Copy(Rows::linear(to + done, to, size));
    fills.chain(doublings(filled, size).map(copy))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_passes_write_the_pattern_and_nothing_else(
            pattern in prop::collection::vec(0..3_u8, 1..20),
            (repeats, height, gap) in (1..12_usize, 1..9_usize, 0..6_usize),
            offset in 0..8_usize,
            (strided, splits) in any::<(bool, bool)>(),
        ) {
            // Either each row holds whole patterns, or only all of them together do.
            let (width, height) = if splits { (repeats, pattern.len() * height) } else { (pattern.len() * repeats, height) };
            let mut memory = vec![9; offset + (width + gap) * height + 8];
            let mut all = Vec::new();
            let keep = |pass| {
                all.push(pass);
                Ok(())
            };
            rows(Address(offset), width + gap, width, height, &pattern, strided, keep).unwrap();
            for pass in all {
                let pass = match pass {
                    Pass::Fill(fill) => fill,
                    Pass::Copy(Rows { to, to_pitch, from, from_pitch, width, height }) => {
                        prop_assert!(from.0 + (height - 1) * from_pitch + width <= to.0);
                        for row in 0..height {
                            let from = from.0 + row * from_pitch;
                            memory.copy_within(from..from + width, to.0 + row * to_pitch);
                        }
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
            let bytes = pattern.repeat(width * height / pattern.len());
            let rows = bytes.chunks(width).flat_map(|row| [row, &vec![9; gap]].concat());
            let expected = [vec![9; offset], rows.collect(), vec![9; 8]].concat();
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
