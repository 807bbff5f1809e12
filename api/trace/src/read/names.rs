//! What slices are called, and how names are made fit for a terminal.

use std::fmt::Write;

use cpp_demangle::{DemangleOptions, Symbol};
use rustc_hash::FxHashMap;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::record::{Memory, Work};

/// A mangled name can stand for one that is exponentially longer. Such a one is left as it is.
const MAX_DEMANGLED: usize = 1 << 16;

/// Which table of the report a label belongs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Kernels.
    Kernel,
    /// Copies, fills and prefetches.
    Transfer,
    /// Batches, graphs, host tasks and native commands.
    Other,
}

/// What the slices that are counted together are called.
#[derive(Clone, Debug)]
pub struct Label {
    /// The name. It may hold any characters.
    pub name: String,
    /// A kernel's name in its image.
    pub symbol: Option<String>,
    /// What kind of work it is.
    pub class: Class,
}

/// The labels of a run.
#[derive(Debug, Default)]
pub struct Labels {
    /// By their numbers.
    pub all: Vec<Label>,
    kernels: FxHashMap<String, u32>,
    others: FxHashMap<Work, u32>,
}

impl Labels {
    pub(super) fn of_kernel(&mut self, symbol: String) -> u32 {
        *self.kernels.entry(symbol).or_insert_with_key(|symbol| {
            self.all.push(Label {
                name: demangle(symbol),
                symbol: Some(symbol.clone()),
                class: Class::Kernel,
            });
            self.all.len() as u32 - 1
        })
    }

    /// Transfers are named as Kineto names them. Graphs are told apart by their size.
    pub(super) fn of_work(&mut self, work: Work, queue: u32) -> u32 {
        let kind = match work {
            Work::Kernel(_) => Work::Kernel(Default::default()),
            Work::Copy(_, from, to) => Work::Copy(0, from, to),
            Work::Fill(_, memory) => Work::Fill(0, memory),
            Work::Prefetch(_, to_host) => Work::Prefetch(0, to_host),
            Work::Batch(_) => Work::Batch(queue.into()),
            other => other,
        };
        *self.others.entry(kind).or_insert_with(|| {
            let (name, class) = match kind {
                Work::Kernel(_) => ("(a kernel whose name was dropped)".into(), Class::Kernel),
                Work::Copy(_, from, to) => (
                    format!("Memcpy {} ({from:?} -> {to:?})", direction(from, to)),
                    Class::Transfer,
                ),
                Work::Fill(_, memory) => (format!("Memset ({memory:?})"), Class::Transfer),
                Work::Prefetch(_, true) => ("Prefetch (to the host)".into(), Class::Transfer),
                Work::Prefetch(_, false) => ("Prefetch (to the device)".into(), Class::Transfer),
                Work::Graph(count) => (format!("Graph of {count} commands"), Class::Other),
                Work::Batch(queue) => (format!("Batch on queue {queue}"), Class::Other),
                Work::HostTask => ("Host task".into(), Class::Other),
                Work::Native => ("Native command".into(), Class::Other),
            };
            self.all.push(Label { name, symbol: None, class });
            self.all.len() as u32 - 1
        })
    }
}

/// Such as `HtoD`. Shared memory counts as the device's.
pub fn direction(from: Memory, to: Memory) -> &'static str {
    let is_host = |memory| matches!(memory, Memory::Pageable | Memory::Pinned);
    match (is_host(from), is_host(to)) {
        (true, true) => "HtoH",
        (true, false) => "HtoD",
        (false, true) => "DtoH",
        _ if from == Memory::Peer || to == Memory::Peer => "PtoP",
        _ => "DtoD",
    }
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_DEMANGLED { Err(std::fmt::Error) } else { Ok(()) }
    }
}

/// A SYCL compiler names a kernel as the type information of a type, which is what users know it by.
fn demangle(symbol: &str) -> String {
    let mut name = Bounded(String::new());
    let parsed = (symbol.starts_with("_Z") && symbol.len() < MAX_DEMANGLED)
        .then(|| Symbol::new(symbol).ok());
    match parsed.flatten().map(|it| it.structured_demangle(&mut name, &DemangleOptions::new())) {
        Some(Ok(())) => name.0.strip_prefix("typeinfo name for ").unwrap_or(&name.0).into(),
        _ => symbol.into(),
    }
}

/// Text that a terminal shows and does not obey.
pub fn printable(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        let reorders = matches!(character, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || reorders {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// A path as one word of a shell's command, and safe to print.
pub fn shell_word(path: &std::path::Path) -> String {
    let text = printable(&path.to_string_lossy());
    let is_plain = text.chars().all(|it| it.is_ascii_alphanumeric() || "/._-".contains(it));
    if is_plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// Printable forms of some names, at most `width` columns wide and all different. `width` is at
/// least 16.
///
/// What SYCL wraps around a name goes first, then lists of parameters, then the middle. Names that
/// this would confuse keep the part in which they differ, or else get a number.
pub fn shorten(names: &[&str], width: usize) -> Vec<String> {
    let full =
        Vec::from_iter(names.iter().map(|name| printable(&name.replace("sycl::_V1::", "sycl::"))));
    let brief = |name: &String| {
        if name.width() <= width { name.clone() } else { ends(&without_noise(name), width) }
    };
    let mut short = Vec::from_iter(full.iter().map(brief));
    for group in alike(&short) {
        for &index in &group {
            let common = |&other: &usize| {
                full[index].chars().zip(full[other].chars()).take_while(|(a, b)| a == b).count()
            };
            let differs_at = group
                .iter()
                .filter(|&&other| other != index)
                .take(64)
                .map(common)
                .max()
                .unwrap_or(0);
            let head = fit(without_noise(&full[index]).chars(), width / 3);
            let part = fit(
                full[index].chars().skip(differs_at.saturating_sub(width / 6)),
                width - head.width() - 2,
            );
            if full[index].width() > width && differs_at < full[index].chars().count() {
                short[index] = format!("{head}…{part}…");
            }
        }
    }
    // A name may itself end like one of these, so that one pass is not enough.
    while let groups @ [_, ..] = &*alike(&short) {
        for &index in groups.iter().flatten() {
            let number = format!(" #{}", index + 1);
            short[index] = ends(&short[index], width - number.len()) + &number;
        }
    }
    short
}

/// The groups of equal names, as indices.
fn alike(names: &[String]) -> Vec<Vec<usize>> {
    let mut groups = FxHashMap::<&str, Vec<usize>>::default();
    names.iter().zip(0..).for_each(|(name, index)| groups.entry(name).or_default().push(index));
    groups.into_values().filter(|group| group.len() > 1).collect()
}

fn without_noise(name: &str) -> String {
    let wrappers = ["sycl::detail::__pf_kernel_wrapper<", "sycl::detail::RoundedRangeKernel<"];
    let inner = wrappers.iter().find_map(|wrapper| name.strip_prefix(wrapper)?.strip_suffix('>'));
    let (mut depth, mut kept) = (0_usize, String::new());
    for character in inner.unwrap_or(name).trim_end().chars() {
        depth = depth.saturating_sub(usize::from(character == ')'));
        kept.extend((depth == 0).then_some(character));
        depth += usize::from(character == '(');
    }
    let kept =
        kept.replace("() const", "()").replace("::operator()()", "").replace("{lambda()#", "{#");
    reduction(&kept).unwrap_or(kept)
}

/// SYCL makes a reduction's kernel itself. The user's own lambda is among its template's arguments.
fn reduction(name: &str) -> Option<String> {
    let arguments = name.split_once("sycl::detail::NDRangeReduction<")?.1;
    let mut depth = 0_usize;
    let lambda = arguments.find("()::{#")?;
    let starts_it = |(_, character): &(usize, char)| {
        let is_outside = depth == 0 && matches!(character, ' ' | '<');
        depth =
            depth.saturating_sub(usize::from(*character == '<')) + usize::from(*character == '>');
        is_outside
    };
    let start =
        arguments[..lambda].char_indices().rev().find(starts_it).map_or(0, |(at, _)| at + 1);
    Some(format!("reduction in {}()", &arguments[start..lambda]))
}

/// The first characters that fit in so many columns. One of no width counts as one.
fn fit(characters: impl Iterator<Item = char>, width: usize) -> String {
    let mut used = 0;
    let fits = |character: &char| {
        used += character.width().unwrap_or(1).max(1);
        used <= width
    };
    characters.take_while(fits).collect()
}

fn ends(name: &str, width: usize) -> String {
    if name.width() <= width {
        return name.into();
    }
    let tail: String = fit(name.chars().rev(), width / 3).chars().rev().collect();
    format!("{}…{tail}", fit(name.chars(), width - 1 - width / 3))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn sycl_kernels_get_the_name_of_their_type() {
        assert_eq!(demangle("_ZTS6Rooted"), "Rooted");
        let reduction = "auto sycl::_V1::detail::NDRangeReduction<2>::run<sycl::id<1>, A<b, c>::dot()::{lambda(int)#1}, int>()::{lambda()#1}";
        assert_eq!(shorten(&[reduction], 50), ["reduction in A<b, c>::dot()"]);
        assert_eq!(demangle("_Z5saxpyfPfS_"), "saxpy(float, float*, float*)");
        assert_eq!([demangle("i"), demangle("_Z9cut")], ["i", "_Z9cut"]);
        let lambda = demangle(
            "_ZTSZZN10SYCLStreamIdE5triadEvENKUlRN4sycl3_V17handlerEE_clES4_EUlNS2_2idILi1EEEE_",
        );
        assert_eq!(shorten(&[&lambda], 50), ["SYCLStream<double>::triad()::{#1}::{#1}"]);
    }

    #[test]
    fn names_that_differ_in_the_middle_keep_that_part() {
        let [float, double] =
            ["float", "double"].map(|it| format!("gemm<{0}, {it}, {0}>", "tile".repeat(20)));
        let short = shorten(&[&float, &double], 30);
        assert!(short[0].contains("float") && short[1].contains("double"), "{short:?}");
    }

    proptest! {
        #[test]
        fn short_names_fit_differ_and_are_harmless(
            names in prop::collection::vec("(x{40})?[ab(世\u{1b}\u{202e}]{0,3}(y{40})?( #[12])?", 0..12),
            width in 16_usize..60,
        ) {
            let short = shorten(&Vec::from_iter(names.iter().map(String::as_str)), width);
            prop_assert!(alike(&short).is_empty());
            prop_assert!(short.iter().all(|it| it.width() <= width && *it == printable(it)), "{short:?}");
        }
    }
}
