//! Builds the adapter libraries, so that the command can carry them.
//!
//! Stable Cargo cannot depend on a `cdylib` as a file, so this runs Cargo again, in a target
//! folder of its own. Each library is built apart, as each exports the same names.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Each adapter's folder under `adapters/`, and the name that UR's loader looks for.
const ADAPTERS: &[(&str, &str)] = &[
    ("cuda", "libur_adapter_cuda.so.0"),
    ("hip", "libur_adapter_hip.so.0"),
    ("host", "libur_adapter_native_cpu.so.0"),
];

fn main() {
    for input in ["adapters", "api", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={input}");
    }
    let out = PathBuf::from(setting("OUT_DIR"));
    let libraries = out.join("adapters");
    fs::create_dir_all(&libraries).expect("OUT_DIR is writable");
    for (adapter, file) in ADAPTERS {
        let built = build(adapter, file, &shared_target(&out));
        fs::copy(built, libraries.join(file)).expect("Cargo made the library");
    }
    println!("cargo::rustc-env=URTICK_ADAPTERS={}", libraries.display());
}

fn setting(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name}"))
}

/// A check, a build and a test each get an `OUT_DIR` of their own. They share the folder above, so
/// that the libraries are compiled once.
fn shared_target(out: &Path) -> PathBuf {
    out.ancestors().nth(2).unwrap_or(out).join("urtick-adapters")
}

fn build(adapter: &str, file: &str, target_dir: &Path) -> PathBuf {
    let (target, profile) = (setting("TARGET"), setting("PROFILE"));
    let status = Command::new(setting("CARGO"))
        .args(["rustc", "--lib", "--crate-type=cdylib", "--features=export", "--target", &target])
        .arg(format!("--package=urtick-{adapter}"))
        .args((profile == "release").then_some("--release"))
        .arg("--target-dir")
        .arg(target_dir)
        // The loader calls `dlclose`, and our threads and exit handler must outlive that.
        .args(["--", "-Clink-arg=-Wl,-z,nodelete", "-Cstrip=debuginfo"])
        .arg(format!("-Clink-arg=-Wl,-soname,{file}"))
        // Under `cargo clippy` this would lint the libraries a second time.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_BUILD_BUILD_DIR")
        .stdout(std::io::stderr())
        .status()
        .expect("Cargo can be started");
    assert!(status.success(), "the {adapter} adapter did not build");
    target_dir.join(target).join(profile).join(format!("liburtick_{adapter}.so"))
}
