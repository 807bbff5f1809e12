//! What a library's file says about UR: the functions that it defines, and the names that it prints.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::path::Path;

use object::read::elf::ElfFile64;
use object::{NativeEndian, Object, ObjectSection, ObjectSymbol, ReadCache};

/// The section in which `probe_entry!` puts the entry point of an adapter's file.
const HELPER_SECTION: &str = "urtick_probe";

/// A shared library's file.
pub struct LibraryFile<'a> {
    /// The offset of each function whose name has `ur` in it, from where the library is loaded.
    functions: HashMap<&'a str, usize>,
    /// The constant strings that begin as UR's names, or as the printing of a struct.
    strings: HashSet<&'a str>,
    /// The section `.text`.
    code: &'a [u8],
    /// The section `.rodata`.
    constants: &'a [u8],
}

impl<'a> LibraryFile<'a> {
    /// Fails if the bytes are not a whole 64-bit ELF file.
    pub fn parse(bytes: &'a [u8]) -> object::Result<Self> {
        let elf = ElfFile64::<NativeEndian>::parse(bytes)?;
        let mut functions = functions_among(elf.dynamic_symbols());
        // A libsycl exports nothing of the loader that is built into it.
        if !functions.contains_key("urLoaderInit") {
            functions = functions_among(elf.symbols());
        }

        let section = |name| elf.section_by_name(name).map_or(Ok(&[][..]), |found| found.data());
        let constants = section(".rodata")?;
        let strings = constants
            .split(|&byte| byte == 0)
            .filter(|text| matches!(text, [b'u', b'r', ..] | [b'U', b'R', ..] | [b'(', b's', ..]))
            .filter_map(|text| str::from_utf8(text).ok())
            .collect();
        Ok(Self { functions, strings, code: section(".text")?, constants })
    }

    /// The CRC-32s of the library's code and of its constants. Stripping changes neither.
    pub fn checksums(&self) -> [u32; 2] {
        [self.code, self.constants].map(crc32fast::hash)
    }

    /// The offset of a function from where the library is loaded.
    pub fn function(&self, name: &str) -> Option<usize> {
        self.functions.get(name).copied()
    }

    /// The names and offsets of the functions that have `ur` in their names.
    pub fn functions(&self) -> impl Iterator<Item = (&'a str, usize)> {
        self.functions.iter().map(|(&name, &offset)| (name, offset))
    }

    /// Whether the library has a constant that is exactly `text`, which begins as UR's names do.
    pub fn has_string(&self, text: &str) -> bool {
        self.strings.contains(text)
    }

    /// Whether there is a loader in the library. Only a loader reads this variable, and stripping
    /// keeps its name.
    pub fn has_loader(&self) -> bool {
        self.has_string("UR_ENABLE_LOADER_INTERCEPT")
    }

    /// The names of the entry points that the library defines or logs.
    /// A loader's own functions are left out.
    pub fn entry_points(&self) -> BTreeSet<&'a str> {
        const OF_THE_LOADER: [&str; 4] = ["urLoader", "urGet", "urPrint", "urDeviceGetSelected"];
        let is_entry_point = |name: &&str| {
            matches!(name.as_bytes(), [b'u', b'r', b'A'..=b'Z', ..])
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric())
                && !OF_THE_LOADER.iter().any(|prefix| name.starts_with(prefix))
        };
        self.functions.keys().chain(&self.strings).copied().filter(is_entry_point).collect()
    }
}

fn functions_among<'a>(
    symbols: impl Iterator<Item = impl ObjectSymbol<'a>>,
) -> HashMap<&'a str, usize> {
    symbols
        .filter(|symbol| symbol.is_definition())
        .filter_map(|symbol| Some((symbol.name().ok()?, symbol.address() as usize)))
        .filter(|(name, _)| name.contains("ur"))
        .collect()
}

/// Whether running a file starts the probe. So it is one of urtick's adapters, and is not a program
/// that has an adapter linked in.
pub fn is_helper(path: &Path) -> bool {
    let Ok(file) = File::open(path) else { return false };
    let file = ReadCache::new(file);
    let Ok(elf) = ElfFile64::<NativeEndian, _>::parse(&file) else { return false };
    elf.section_by_name(HELPER_SECTION).is_some_and(|section| section.address() == elf.entry())
}
