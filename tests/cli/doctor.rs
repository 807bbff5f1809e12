//! `urtick doctor PROGRAM`, on small programs that are made here. `cargo xtask try-install` gives
//! it one of the real compiler's.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::common::{assert_contains, compile_c, ends_with, succeeds, urtick};

const PTX: u8 = 1;
const CUBIN: u8 = 2;
/// The start of a compressed binary.
const ZSTD: [u8; 6] = [0x28, 0xB5, 0x2F, 0xFD, 0, 0];

/// A fat binary with an entry for each kind, architecture and major version of PTX.
fn fat_binary(entries: &[(u8, u8, u8)]) -> Vec<u8> {
    let size = 64 * entries.len() as u64;
    let mut binary = [[0x50, 0xED, 0x55, 0xBA, 1, 0, 16, 0], size.to_le_bytes()].concat();
    for &(kind, architecture, ptx_major) in entries {
        let mut header = [0; 64];
        for (offset, byte) in [(0, kind), (4, 64), (26, ptx_major), (28, architecture)] {
            header[offset] = byte;
        }
        binary.extend(header);
    }
    binary
}

/// C that puts `binary` where a SYCL compiler puts the code for a kind of device.
fn device_code(kind: &str, binary: &[u8]) -> String {
    let bytes: Vec<String> = binary.iter().map(u8::to_string).collect();
    let section = format!(r#".section \"__CLANG_OFFLOAD_BUNDLE__sycl-{kind}\", \"a\""#);
    format!(r#"__asm__("{section}; .byte {}; .previous");"#, bytes.join(","))
}

/// A program whose libsycl is beside it, and is of no release.
fn program_in(dir: &Path, more_source: &str, more_flags: &[&str]) -> PathBuf {
    compile_c(dir, "libsycl.so", "", &["-shared"]);
    let source = format!("{more_source}\nint main() {{ return 0; }}");
    compile_c(dir, "app", &source, &[more_flags, &["-lsycl", "-Wl,-rpath,$ORIGIN"]].concat())
}

/// What the doctor prints, which always has a problem, because the libsycl is of no release.
fn examine(program: &Path) -> String {
    ends_with(1, urtick(2).arg("doctor").arg(program)).stdout
}

#[test]
fn kernels_are_held_against_the_gpu() {
    const GPU: &str = "Stand-in GPU 0 (sm_90)";
    let in_one = fat_binary(&[(CUBIN, 80, 0), (CUBIN, 90, 0)]);
    let for_two = [fat_binary(&[(CUBIN, 80, 0)]), fat_binary(&[(CUBIN, 90, 0)])].concat();
    for (kind, binary, targets, verdict) in [
        ("nvptx64", in_one, "sm_80, sm_90", format!("ok       they run on {GPU}\n")),
        ("nvptx64", for_two, "sm_80, sm_90", "any of their architectures may be loaded".into()),
        ("nvptx64", fat_binary(&[(PTX, 75, 8)]), "sm_75 (PTX)", format!("run on {GPU}, once the")),
        ("nvptx64", fat_binary(&[(CUBIN, 80, 0)]), "sm_80", "PROBLEM  they do not run".into()),
        ("nvptx64", fat_binary(&[(PTX, 100, 8)]), "sm_100 (PTX)", "gpu-arch=sm_90".into()),
        ("nvptx64", fat_binary(&[(PTX, 80, 9)]), "sm_80 (PTX)", "driver for CUDA 13.0".into()),
        ("nvptx64", ZSTD.to_vec(), "NVIDIA's GPUs", "note     they may not run".into()),
        ("spir64", vec![3, 2, 35, 7], "spir64", "PROBLEM  they do not run".into()),
    ] {
        let dir = tempfile::tempdir().unwrap();
        let printed = examine(&program_in(dir.path(), &device_code(kind, &binary), &[]));
        assert_contains(&printed, &format!("it has kernels for {targets}\n"));
        assert_contains(&printed, &verdict);
    }
}

#[test]
fn a_librarys_kernels_matter_only_if_no_others_run() {
    let dir = tempfile::tempdir().unwrap();
    compile_c(dir.path(), "libsolver.so", &device_code("spir64", &[1]), &["-shared"]);

    let printed = examine(&program_in(dir.path(), "", &["-lsolver"]));
    assert_contains(&printed, "libsolver.so\" has kernels for spir64\n  PROBLEM  they do not run");

    let own = device_code("nvptx64", &fat_binary(&[(CUBIN, 90, 0)]));
    let printed = examine(&program_in(dir.path(), &own, &["-lsolver"]));
    assert_contains(&printed, "libsolver.so\" has kernels for spir64\n  note     they do not run");
}

/// A program whose libsycl passes for one that has its loader built in, and has been stripped.
fn program_with_stripped_libsycl(dir: &Path, more_source: &str, more_flags: &[&str]) -> PathBuf {
    let program = program_in(dir, more_source, more_flags);
    compile_c(
        dir,
        "libsycl.so",
        r#"const char name[] = "UR_ENABLE_LOADER_INTERCEPT";"#,
        &["-shared"],
    );
    program
}

/// What the doctor prints of such a program, once it is told the release.
fn examine_as_2026_2(program: &Path) -> String {
    succeeds(urtick(1).env("URTICK_ONEAPI", "2026.2").arg("doctor").arg(program)).stdout
}

#[test]
fn a_stripped_libsycl_is_taken_for_the_release_that_is_named() {
    let dir = tempfile::tempdir().unwrap();
    let program = program_with_stripped_libsycl(dir.path(), "", &[]);
    assert_contains(&examine(&program), "Set URTICK_ONEAPI to its release");
    assert_contains(&examine_as_2026_2(&program), "ok       it uses oneAPI 2026.2");
}

#[test]
fn only_a_program_whose_kernels_were_checked_is_said_to_run() {
    let fitting = device_code("nvptx64", &fat_binary(&[(CUBIN, 90, 0)]));
    let compressed = device_code("nvptx64", &ZSTD);
    for (kernels, verdict) in [(&*fitting, "will run"), (&compressed, "may run"), ("", "may run")] {
        let dir = tempfile::tempdir().unwrap();
        let printed = examine_as_2026_2(&program_with_stripped_libsycl(dir.path(), kernels, &[]));
        assert_contains(printed.lines().last().unwrap(), &format!("app\" {verdict} on urtick"));
    }
}

#[test]
fn a_library_is_not_taken_for_libsycl_by_the_start_of_its_name() {
    let dir = tempfile::tempdir().unwrap();
    compile_c(dir.path(), "libsycl_blas.so", "", &["-shared"]);
    let printed =
        examine_as_2026_2(&program_with_stripped_libsycl(dir.path(), "", &["-lsycl_blas"]));
    assert_contains(&printed, "/libsycl.so\"\n");
}

#[test]
fn a_selector_that_hides_every_gpu_is_a_problem() {
    let dir = tempfile::tempdir().unwrap();
    let program = program_with_stripped_libsycl(dir.path(), "", &[]);
    let doctor = |selector: &str| {
        let mut doctor = urtick(1);
        doctor.env("URTICK_ONEAPI", "2026.2").env("ONEAPI_DEVICE_SELECTOR", selector);
        doctor.arg("doctor").arg(&program);
        doctor
    };
    for hiding in ["level_zero:gpu", "*:cpu", "hip:*;opencl:0", "!CUDA:*", "*:*;!*:gpu"] {
        assert_contains(&ends_with(1, &mut doctor(hiding)).stdout, "which hides these GPUs");
    }
    for showing in ["", "CUDA:*", "opencl:*; cuda:0", "*:gpu", "!opencl:*", "cuda:*;!cuda:1"] {
        succeeds(&mut doctor(showing));
    }
}

#[test]
fn what_keeps_a_program_from_loading_is_named() {
    let dir = tempfile::tempdir().unwrap();
    let sign = dir.path().join("started");
    let leave_sign = format!(
        "int creat(const char *, unsigned);
         __attribute__((constructor)) void leave_sign() {{ creat({sign:?}, 0600); }}"
    );
    let program = program_in(dir.path(), &leave_sign, &[]);
    let printed = examine(&program);
    assert_contains(&printed, "libsycl.so\" has a oneAPI that is not supported");
    assert_contains(&printed, "no kernels were found");
    assert!(!sign.exists(), "the program was started");

    fs::write(dir.path().join("libsycl.so"), "not a library").unwrap();
    assert_contains(&examine(&program), "PROBLEM  the dynamic linker says");

    fs::remove_file(dir.path().join("libsycl.so")).unwrap();
    fs::set_permissions(&program, Permissions::from_mode(0o644)).unwrap();
    let printed = examine(&program);
    assert_contains(&printed, "PROBLEM  it needs \"libsycl.so\", which is not found");
    assert_contains(&printed, "the lib folder of its compiler's oneAPI release");
    assert_contains(&printed, "PROBLEM  it may not be executed");

    assert_contains(&examine(Path::new("sh")), "PROBLEM  it is not linked to libsycl");
}

#[test]
fn what_is_no_program_gets_an_error() {
    const MACHINE: usize = 18;
    const RISC_V: u8 = 243;
    let dir = tempfile::tempdir().unwrap();
    let file = |name: &str, bytes: &[u8]| {
        fs::write(dir.path().join(name), bytes).unwrap();
        dir.path().join(name)
    };
    let whole = fs::read(program_in(dir.path(), "", &[])).unwrap();
    let mut foreign = whole.clone();
    foreign[MACHINE] = RISC_V;
    let cut_kernels = device_code("nvptx64", &fat_binary(&[(CUBIN, 90, 0)])[..40]);
    let pipe = dir.path().join("pipe");
    succeeds(Command::new("mkfifo").arg(&pipe));

    for (path, cause) in [
        (dir.path().join("absent\x1b[2J"), r#"absent\u{1b}[2J": No such file"#),
        (dir.path().to_owned(), "not a file"),
        (pipe, "not a file"),
        (file("empty", b""), "not a 64-bit Linux program"),
        (file("script", b"#!/bin/sh\n./app"), "it is a script"),
        (file("cut", &whole[..whole.len() / 2]), "cut short or damaged"),
        (file("foreign", &foreign), "for Riscv64 processors"),
        (compile_c(dir.path(), "app.o", "", &["-c"]), "an object file"),
        (compile_c(dir.path(), "cut.so", &cut_kernels, &["-shared"]), "cut short or damaged"),
    ] {
        let printed = ends_with(1, urtick(1).arg("doctor").arg(&path));
        assert_contains(&printed.stderr, cause);
        assert_eq!(printed.stdout, "", "{path:?}");
    }
}
