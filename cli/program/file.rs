//! Reads from the ELF of a program or library what it takes to load it.

use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Architecture, Endianness, FileKind, Object, ObjectKind, ReadCache, ReadRef};

use super::search::is_executable;

/// What an error says of a file whose ELF cannot be parsed.
pub const DAMAGED: &str = "it is cut short or damaged";

/// A program or a shared library.
pub struct ProgramFile {
    /// The path without links, from which the dynamic linker derives `$ORIGIN`.
    pub path: PathBuf,
    /// The dynamic linker that it names, which a library and a static program do not.
    pub interpreter: Option<PathBuf>,
    pub is_static: bool,
    /// Whether it is a program that this user may not execute.
    pub lacks_permission: bool,
    architecture: Architecture,
}

impl ProgramFile {
    /// Reads the user's program, which must be for this machine's processor.
    pub fn read_native(path: &Path) -> Result<Self> {
        let program = Self::read(path)?;
        let own = Self::own()?.architecture;
        let other = program.architecture;
        ensure!(other == own, "it is for {other:?} processors, and this machine has {own:?}");
        Ok(program)
    }

    /// Reads the file of the running command.
    pub fn own() -> Result<Self> {
        Self::read(&env::current_exe()?).context("cannot read urtick's own file")
    }

    pub fn read(path: &Path) -> Result<Self> {
        let path = path.canonicalize()?;
        // Opening a named pipe would wait for its writer.
        ensure!(path.is_file(), "it is not a file");
        // Only the parts that are asked for are read, because a library can have gigabytes.
        let data = &ReadCache::new(File::open(&path)?);
        if data.read_bytes_at(0, 2) == Ok(b"#!") {
            bail!("it is a script: name the program that it starts");
        }
        ensure!(FileKind::parse(data) == Ok(FileKind::Elf64), "it is not a 64-bit Linux program");

        let elf = ElfFile64::<Endianness, _>::parse(data).context(DAMAGED)?;
        ensure!(
            matches!(elf.kind(), ObjectKind::Executable | ObjectKind::Dynamic),
            "it is an object file or a core dump: name the linked program"
        );
        let mut interpreter = None;
        let mut is_static = true;
        for segment in elf.elf_program_headers() {
            if let Some(name) = segment.interpreter(elf.endian(), data).context(DAMAGED)? {
                interpreter = Some(PathBuf::from(OsStr::from_bytes(name)));
            }
            if segment.dynamic(elf.endian(), data).context(DAMAGED)?.is_some() {
                is_static = false;
            }
        }
        Ok(Self {
            lacks_permission: interpreter.is_some() && !is_executable(&path),
            interpreter,
            is_static,
            architecture: elf.architecture(),
            path,
        })
    }
}
