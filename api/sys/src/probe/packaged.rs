//! Intel's libsycl with a loader built in, which cannot be probed once its symbols are stripped.
//!
//! Stripping changes neither code nor constants. So a file that has those of a packaged libsycl has its
//! layout too.

use crate::Release;
use crate::loader::file::LibraryFile;
use crate::loader::layout::Layout;

/// The [`LibraryFile::checksums`] of each packaged libsycl, and its release.
const PACKAGED: [([u32; 2], &str); 2] = [
    // 2026.2.0
    ([0x2f4c_e66f, 0x119b_d970], "2026.2"),
    // 2026.2.1
    ([0x0962_4055, 0x6b61_27fe], "2026.2"),
];

/// The layout of a library, if it is a packaged libsycl.
pub(super) fn layout_of(file: &LibraryFile<'_>) -> Option<Layout> {
    let checksums = file.checksums();
    let (_, name) = PACKAGED.iter().find(|(known, _)| *known == checksums)?;
    Release::named(name).map(Layout::of)
}
