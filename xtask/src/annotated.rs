//! Compiles the programs in `tests/ranges`, which mark their phases with ranges.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::command::run;
use crate::examples::{DEFAULT_ARCH, modified, sycl_flags};
use crate::sdk::Sdk;
use crate::workspace;

/// Where Debian's libtrilinos-kokkos-dev has Kokkos's headers.
const KOKKOS_HEADERS: &str = "/usr/include/trilinos";
/// The flags of a program that launches its kernels through `libdevice.so`. That library's own
/// dependencies are found only when the program runs.
const PROGRAM: [&str; 5] =
    ["-ldevice", "-ldl", "-pthread", "-Wl,--allow-shlib-undefined", "-Wl,-rpath,$ORIGIN"];
const LIBRARY: [&str; 2] = ["-shared", "-fPIC"];

/// Compiles the programs, and returns their folder. Without Kokkos, its program is left out.
pub fn compile(sdk: &Sdk) -> Result<PathBuf> {
    let folder = workspace().join("target/sycl/annotated");
    fs::create_dir_all(&folder)?;
    let with_headers = |headers: &Path| {
        let mut compiler = Command::new("c++");
        // The tests need source lines, also of calls that are inlined.
        compiler
            .args(["-std=c++17", "-O1", "-g"])
            .arg("-isystem")
            .arg(headers)
            .arg("-L")
            .arg(&folder);
        compiler
    };

    let mut sycl = Command::new(sdk.oneapi().join("bin/icpx"));
    sycl.args(sycl_flags(sdk, DEFAULT_ARCH));
    build(sycl, "device", &folder.join("libdevice.so"), &LIBRARY)?;
    let roctx_headers = sdk.hip_headers();
    build(with_headers(&roctx_headers), "other_tools", &folder.join("libroctx64.so"), &LIBRARY)?;

    let program = |name: &str, headers: &Path, libraries: &[&str]| {
        build(with_headers(headers), name, &folder.join(name), &[libraries, &PROGRAM].concat())
    };
    let annotations = sdk.annotations();
    let itt_library = annotations.join("lib/libittnotify.a");
    program("nvtx", &annotations.join("targets/x86_64-linux/include"), &[])?;
    program("itt", &annotations.join("include"), &[&itt_library.to_string_lossy()])?;
    program("roctx", &roctx_headers, &["-lroctx64"])?;
    if Path::new(KOKKOS_HEADERS).join("Kokkos_Core.hpp").exists() {
        program("kokkos", Path::new(KOKKOS_HEADERS), &["-ltrilinos_kokkoscore"])?;
    }
    Ok(folder)
}

/// Compiles `tests/ranges/NAME.cpp`, unless `output` is newer than that and than the shared header.
fn build(mut compiler: Command, name: &str, output: &Path, flags: &[&str]) -> Result<()> {
    let source = workspace().join(format!("tests/ranges/{name}.cpp"));
    let inputs = [source.with_file_name("steps.hpp"), source.clone()];
    if inputs.iter().all(|input| modified(input) <= modified(output)) {
        return Ok(());
    }
    eprintln!("compiling {}", source.display());
    run(compiler.args(["-Wall", "-Werror"]).arg(source).args(flags).arg("-o").arg(output))
}
