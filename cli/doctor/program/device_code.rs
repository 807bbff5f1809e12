//! The kernels' binaries that a SYCL compiler has put into a program or a library.
//!
//! There is one section for each kind of device, with the binaries for it one after the other.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result};
use object::{Object, ObjectSection, ReadCache};
use urtick_cuda::targets::{self, Target};

use crate::program::{DAMAGED, ProgramFile};

/// How those sections' names begin. The rest is the kind of device, such as `nvptx64`.
const SECTION_PREFIX: &str = "__CLANG_OFFLOAD_BUNDLE__sycl-";
/// How a binary begins that was compiled with `--offload-compress`.
const ZSTD_MAGIC: &[u8] = &[0x28, 0xB5, 0x2F, 0xFD];

/// A program or a library, and its device code, which may be empty.
pub struct FileWithCode {
    pub path: PathBuf,
    pub device_code: DeviceCode,
}

impl FileWithCode {
    pub fn of(file: &ProgramFile) -> Result<Self> {
        // Only the sections with device code are read, because a library can have gigabytes.
        let data = &ReadCache::new(File::open(&file.path)?);
        let elf = object::File::parse(data).context(DAMAGED)?;
        Ok(Self { path: file.path.clone(), device_code: DeviceCode::of(&elf).context(DAMAGED)? })
    }
}

/// The targets that a file has code for. A vendor's is `None` if there is no code for its GPUs, and
/// empty if the code does not say what it is for.
#[derive(Default)]
pub struct DeviceCode {
    pub nvidia: Option<BTreeSet<Target>>,
    /// Whether the binaries for NVIDIA's GPUs differ in their targets. libsycl shows only AMD's binaries to
    /// the adapter, so the one that is loaded is then not chosen for the GPU.
    pub has_mixed_nvidia_binaries: bool,
    pub amd: Option<BTreeSet<String>>,
    /// The other kinds of device, such as `spir64`.
    pub others: BTreeSet<String>,
}

impl DeviceCode {
    fn of<'data>(file: &impl Object<'data>) -> Result<Self> {
        let mut code = Self::default();
        for section in file.sections() {
            let Some(kind) = section.name()?.strip_prefix(SECTION_PREFIX) else { continue };
            if kind.starts_with("nvptx") {
                let binaries = targets_in(section.data()?, targets::of_binary)?;
                code.has_mixed_nvidia_binaries |= binaries.windows(2).any(|two| two[0] != two[1]);
                code.nvidia.get_or_insert_default().extend(binaries.concat());
            } else if kind.starts_with("amdgcn") {
                let binaries = targets_in(section.data()?, urtick_hip::binary::bundle_targets)?;
                code.amd.get_or_insert_default().extend(binaries.concat());
            } else {
                code.others.insert(kind.escape_debug().to_string());
            }
        }
        Ok(code)
    }

    pub fn is_empty(&self) -> bool {
        self.nvidia.is_none() && self.amd.is_none() && self.others.is_empty()
    }

    /// All targets, as a list for a message.
    pub fn describe(&self) -> String {
        let mut names = names_of(&self.nvidia, "NVIDIA's GPUs");
        names.extend(names_of(&self.amd, "AMD's GPUs"));
        names.extend(self.others.iter().cloned());
        names.join(", ")
    }
}

fn names_of(targets: &Option<BTreeSet<impl ToString>>, if_unnamed: &str) -> Vec<String> {
    match targets {
        Some(targets) if targets.is_empty() => vec![if_unnamed.into()],
        _ => targets.iter().flatten().map(ToString::to_string).collect(),
    }
}

/// The targets of each binary in a section. `read` gives none for bytes that start no binary.
fn targets_in<T>(
    section: &[u8],
    read: fn(&[u8]) -> urtick_any::Result<Vec<T>>,
) -> urtick_any::Result<Vec<Vec<T>>> {
    /// The compiler aligns each binary to this many bytes.
    const ALIGNMENT: usize = 16;

    let starts = (0..section.len()).step_by(ALIGNMENT).map(|offset| &section[offset..]);
    let mut binaries = Vec::new();
    for start in starts {
        // What the compressed binaries are for is unknown, so the others would mislead.
        if start.starts_with(ZSTD_MAGIC) {
            return Ok(Vec::new());
        }
        let targets = read(start)?;
        if !targets.is_empty() {
            binaries.push(targets);
        }
    }
    Ok(binaries)
}
