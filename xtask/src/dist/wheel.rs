//! The wheel, which has no Python in it.
//!
//! Like oneAPI's own wheels, it puts its files under the environment's prefix. So the adapters lie
//! in `lib` beside UR's loader, which looks for them there.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::{COMPLETIONS, Completions, GLIBC, Profile, Staged, VERSION, files_under};

const SUMMARY: &str = "Runs your SYCL program on an NVIDIA or AMD GPU, and tells you where its time went \
    and what to change first";
const LICENCES: [&str; 2] = ["LICENSE-APACHE", "LICENSE-MIT"];
/// The permissions of a file that is not copied from the staged folder.
const READABLE: u32 = 0o644;

impl Staged {
    /// The tag of the systems that the wheel is for, such as `manylinux_2_28_x86_64`.
    pub fn platform_tag(&self) -> String {
        format!("manylinux_{}_{}", GLIBC.replace('.', "_"), self.arch)
    }

    /// Writes the wheel, and returns its path.
    pub fn write_wheel(&self) -> Result<PathBuf> {
        let root = self.root();
        let tag = format!("py3-none-{}", self.platform_tag());
        let path = self.destination.join(format!("urtick-{VERSION}-{tag}.whl"));
        let method = match self.profile {
            Profile::Dev => CompressionMethod::Stored,
            Profile::Release => CompressionMethod::Deflated,
        };
        let zip = ZipWriter::new(File::create(&path)?);
        let mut wheel = Wheel { zip, method, record: String::new() };

        let scripts = format!("urtick-{VERSION}.data/scripts");
        let prefix = format!("urtick-{VERSION}.data/data");
        wheel.copy(&root.join("bin/urtick"), &scripts)?;
        wheel.copy(&root.join("lib"), &prefix)?;
        wheel.copy(&root.join("share"), &prefix)?;
        for document in ["README.md", "docs"] {
            wheel.copy(&root.join(document), &format!("{prefix}/share/doc/urtick"))?;
        }
        for Completions { file, folder_in_prefix, .. } in COMPLETIONS {
            let folder = format!("{prefix}/{folder_in_prefix}");
            wheel.copy(&root.join("completions").join(file), &folder)?;
        }

        let info = format!("urtick-{VERSION}.dist-info");
        for licence in LICENCES {
            wheel.copy(&root.join(licence), &format!("{info}/licenses"))?;
        }
        let readme = fs::read_to_string(root.join("README.md"))?;
        wheel.add(&format!("{info}/METADATA"), metadata(&readme).as_bytes(), READABLE)?;
        let format =
            format!("Wheel-Version: 1.0\nGenerator: xtask\nRoot-Is-Purelib: false\nTag: {tag}\n");
        wheel.add(&format!("{info}/WHEEL"), format.as_bytes(), READABLE)?;
        wheel.finish(&format!("{info}/RECORD"))?;
        Ok(path)
    }
}

/// The wheel depends on none of oneAPI's, because only a program knows which release it needs.
fn metadata(readme: &str) -> String {
    let licence = env!("CARGO_PKG_LICENSE");
    let licence_files = LICENCES.map(|file| format!("License-File: {file}\n")).concat();
    format!(
        "Metadata-Version: 2.4\nName: urtick\nVersion: {VERSION}\nSummary: {SUMMARY}\n\
         License-Expression: {licence}\n{licence_files}\
         Description-Content-Type: text/markdown\n\n{readme}"
    )
}

/// A wheel that is being written.
struct Wheel {
    zip: ZipWriter<File>,
    method: CompressionMethod,
    /// The name, hash and size of each file so far, as CSV. No name needs quotes.
    record: String,
}

impl Wheel {
    /// Copies a file, or a folder with all that is in it, into a folder of the wheel.
    fn copy(&mut self, source: &Path, folder: &str) -> Result<()> {
        let files = if source.is_dir() { files_under(source)? } else { vec![source.to_owned()] };
        for file in files {
            let name = file.strip_prefix(source.with_file_name(""))?.display();
            let mode = file.metadata()?.permissions().mode();
            self.add(&format!("{folder}/{name}"), &fs::read(&file)?, mode)?;
        }
        Ok(())
    }

    fn add(&mut self, name: &str, contents: &[u8], mode: u32) -> Result<()> {
        let hash = URL_SAFE_NO_PAD.encode(Sha256::digest(contents));
        self.record += &format!("{name},sha256={hash},{}\n", contents.len());
        self.write(name, contents, mode)
    }

    /// Ends the wheel with the list of its files, which names itself without a hash.
    fn finish(mut self, record_name: &str) -> Result<()> {
        let record = format!("{}{record_name},,\n", self.record);
        self.write(record_name, record.as_bytes(), READABLE)?;
        self.zip.finish()?;
        Ok(())
    }

    fn write(&mut self, name: &str, contents: &[u8], mode: u32) -> Result<()> {
        let options = SimpleFileOptions::default().compression_method(self.method);
        self.zip.start_file(name, options.unix_permissions(mode))?;
        Ok(self.zip.write_all(contents)?)
    }
}
