//! Checks whether one program will run: that its libraries are found, that urtick serves its
//! libsycl, and that it has code for the GPUs that are present. The program is never started.

mod device_code;
mod gpus;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use self::device_code::FileWithCode;
use super::{Diagnosis, oneapi};
use crate::program::{Linking, ProgramFile, command_file, is_one_of};

/// The names of oneAPI's libraries, less their versions. `-fpreview-breaking-changes` links the second.
const LIBSYCL: [&str; 2] = ["libsycl.so", "libsycl-preview.so"];
const LOADER: &str = "libur_loader.so";

/// Fails if `name` is no program or shared library of this machine's.
pub fn check(name: &Path) -> Result<Vec<Diagnosis>> {
    // Unlike in a shell, a file in the working folder needs no `./`.
    let path = if name.exists() { None } else { command_file(name) };
    let cannot_check = || format!("cannot check {name:?}");
    let program = ProgramFile::read_native(path.as_deref().unwrap_or(name));
    let program = program.with_context(cannot_check)?;
    let with_code = FileWithCode::of(&program).with_context(cannot_check)?;
    let linking = Linking::of(&program)?;

    let mut diagnoses = Vec::new();
    if program.lacks_permission {
        diagnoses.push(Diagnosis::problem("it may not be executed", "Use chmod +x."));
    }
    diagnoses.extend(linking.missing.iter().map(|name| missing_library(name)));
    if let Some(complaint) = &linking.complaint {
        diagnoses.push(Diagnosis::problem(
            format!("the dynamic linker says {complaint:?}"),
            "Give it the libraries that it was built with, or build it on this system.",
        ));
    }

    if let Some(libsycl) = linking.find(&LIBSYCL) {
        let runtime: Vec<PathBuf> =
            [Some(libsycl), linking.find(&[LOADER])].into_iter().flatten().cloned().collect();
        diagnoses.extend(oneapi::check_of_program(&runtime));
    } else if !linking.misses(&LIBSYCL) {
        diagnoses.push(Diagnosis::problem(
            "it is not linked to libsycl",
            "Link it with -fsycl. If it loads its SYCL code later, as Python does, check that library.",
        ));
        return Ok(diagnoses);
    }

    diagnoses.extend(gpus::check(&with_code, &linking.found));
    Ok(diagnoses)
}

fn missing_library(name: &str) -> Diagnosis {
    let advice = if is_one_of(name.as_ref(), &LIBSYCL) {
        "Add the lib folder of its compiler's oneAPI release to LD_LIBRARY_PATH, as setvars.sh does. \
         Another release's libsycl may have another number."
    } else {
        "Add that library's folder to LD_LIBRARY_PATH."
    };
    Diagnosis::problem(format!("it needs {name:?}, which is not found"), advice)
}
