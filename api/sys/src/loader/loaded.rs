//! The shared libraries that are loaded in this process.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::fs::{self, File};
use std::io::Read;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The first fields of glibc's `link_map`.
#[repr(C)]
pub struct LinkMap {
    /// What the dynamic linker has added to the addresses in the library's file.
    pub load_bias: usize,
    path: *const c_char,
}

/// A shared library that stays loaded for `'a`.
pub struct LoadedLibrary<'a> {
    pub path: PathBuf,
    load_bias: usize,
    /// Where the library's ELF header is mapped.
    start: *const u8,
    mapping: PhantomData<&'a [u8]>,
}

impl LoadedLibrary<'_> {
    /// Finds the library that holds an address. The program itself is not a library.
    ///
    /// # Safety
    /// That library stays loaded for as long as the result lives.
    pub unsafe fn containing(address: *const c_void) -> Option<Self> {
        const RTLD_DL_LINKMAP: c_int = 2;
        let mut info = MaybeUninit::uninit();
        let mut link_map = std::ptr::null_mut();
        // SAFETY: `dladdr1` takes any address, and both outputs are valid places to write to.
        unsafe { libc::dladdr1(address, info.as_mut_ptr(), &mut link_map, RTLD_DL_LINKMAP) };
        // SAFETY: the pointer is still null, or is the `link_map` of a library that stays loaded.
        let link_map = unsafe { link_map.cast::<LinkMap>().as_ref() }?;
        // SAFETY: `dladdr1` gave a `link_map`, so it succeeded and filled `info`.
        let info = unsafe { info.assume_init() };
        let start: *const u8 = info.dli_fbase.cast();
        // SAFETY: a `link_map` has a C string for its path.
        let path = unsafe { path_from(link_map.path, start.addr()) }?;
        Some(Self { path, load_bias: link_map.load_bias, start, mapping: PhantomData })
    }

    /// The address of what the library's file has at an offset.
    pub fn address_of(&self, offset: usize) -> *const c_void {
        std::ptr::with_exposed_provenance(self.load_bias + offset)
    }

    /// Whether the file at the library's path still has the headers that are loaded. Those give the
    /// place and size of each of its parts, and are followed by its build id.
    pub fn matches_its_file(&self) -> bool {
        let mut in_file = [0; 1024];
        let is_read = File::open(&self.path).and_then(|mut file| file.read_exact(&mut in_file));
        // SAFETY: the first page of a loaded library is mapped.
        let loaded = unsafe { std::slice::from_raw_parts(self.start, in_file.len()) };
        is_read.is_ok() && in_file == loaded
    }
}

/// The paths of all loaded libraries, the dynamic linker's among them, in the order of loading.
pub fn paths() -> Vec<PathBuf> {
    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        paths: *mut c_void,
    ) -> c_int {
        // SAFETY: `dl_iterate_phdr` passes a valid description, whose name is a C string.
        let path = unsafe { path_from((*info).dlpi_name, (*info).dlpi_addr as usize) };
        // SAFETY: `dl_iterate_phdr` passes on the pointer to the list that it was given.
        unsafe { (*paths.cast::<Vec<PathBuf>>()).extend(path) };
        0
    }
    let mut paths: Vec<PathBuf> = Vec::new();
    // SAFETY: `visit` takes its last argument for the list that is passed here.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut paths).cast()) };
    paths
}

/// The path of the library that the dynamic linker calls `name`, and has mapped at `start`. The
/// program's own name is empty and that of the kernel's vDSO has no folder, and both give `None`.
///
/// # Safety
/// `name` is a C string.
unsafe fn path_from(name: *const c_char, start: usize) -> Option<PathBuf> {
    // SAFETY: the caller promises a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_bytes();
    if !name.contains(&b'/') {
        return None;
    }
    let path = PathBuf::from(OsStr::from_bytes(name));
    if path.is_absolute() {
        return Some(path);
    }
    // A relative folder in `LD_LIBRARY_PATH` gives such a name, and the application may have changed
    // its working folder since.
    Some(file_mapped_at(start).unwrap_or(path))
}

/// The kernel's path for the file whose mapping begins at an address.
fn file_mapped_at(start: usize) -> Option<PathBuf> {
    let mappings = fs::read("/proc/self/maps").ok()?;
    let range = format!("{start:08x}-");
    let mut lines = mappings.split(|&byte| byte == b'\n');
    let line = lines.find(|line| line.starts_with(range.as_bytes()))?;
    let path = &line[line.iter().position(|&byte| byte == b'/')?..];
    Some(OsStr::from_bytes(path).into())
}
