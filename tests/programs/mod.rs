//! Programs that call an adapter through its C ABI. A test runs one as a process of its own.

mod exits;
mod faults;
mod signals;
mod traced;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use urtick_conformance::api;
use urtick_sys::{RELEASE_VARIABLE, RELEASES};

use crate::common;

const PROGRAM: &str = "URTICK_TEST_PROGRAM";
const ADAPTER: &str = "URTICK_TEST_ADAPTER";

/// An adapter, and what it runs on.
#[derive(Clone)]
pub struct Backend {
    pub name: &'static str,
    file: &'static str,
    environment: Vec<(&'static str, OsString)>,
}

/// A folder in which the library that fails calls has a driver's name.
fn faulty(name: &str) -> PathBuf {
    let library = env::current_exe().unwrap().with_file_name("liburtick_standin_faults.so");
    let dir = library.with_extension(name);
    fs::create_dir_all(&dir).unwrap();
    // Another test may be first.
    let _ = std::os::unix::fs::symlink(library, dir.join(name));
    dir
}

impl Backend {
    pub fn host() -> Self {
        Self {
            name: "host",
            file: common::HOST,
            environment: vec![("ONEAPI_DEVICE_SELECTOR", "native_cpu:*".into())],
        }
    }

    pub fn cuda() -> Self {
        let environment = vec![
            ("LD_LIBRARY_PATH", faulty("libcuda.so.1").into()),
            ("STANDIN_FAULTS_DRIVER", common::standin_cuda().into()),
        ];
        Self { name: "cuda-standin", file: common::CUDA, environment }
    }

    /// There is one under `cargo xtask e2e`.
    pub fn hip() -> Option<Self> {
        let prefix = env::split_paths(&env::var_os("URTICK_TEST_HIP")?).next()?;
        let mut environment = common::standin_hip(&prefix);
        for (_, value) in environment.iter_mut().filter(|it| it.0 == "LD_LIBRARY_PATH") {
            *value = env::join_paths(
                [faulty("libamdhip64.so.7")].into_iter().chain(env::split_paths(value)),
            )
            .unwrap();
        }
        environment.push(("STANDIN_FAULTS_DRIVER", prefix.join("lib/libamdhip64.so.6").into()));
        Some(Self { name: "hip", file: common::HIP, environment })
    }

    /// Makes whichever of a command's processes is this test's program run one of the programs.
    pub fn set_up<'a>(&self, command: &'a mut Command, program: &str) -> &'a mut Command {
        command.env_remove("HIP_VISIBLE_DEVICES").envs(self.environment.iter().cloned());
        command
            .env(ADAPTER, common::adapter(self.file))
            .env(RELEASE_VARIABLE, RELEASES[0].name)
            .env(PROGRAM, program)
    }

    /// The program on the bare adapter.
    pub fn bare(&self, program: &str) -> Command {
        let mut command = Command::new(env::current_exe().unwrap());
        self.set_up(common::without_settings(&mut command), program);
        command
    }

    /// The program under `urtick run`.
    pub fn traced(&self, program: &str, dir: &Path, options: &[&str]) -> Command {
        let mut command = common::urtick(2);
        command
            .env_remove("URTICK_TRACE")
            .arg("run")
            .args(options)
            .arg("-o")
            .arg(dir)
            .arg("--")
            .arg(env::current_exe().unwrap());
        self.set_up(&mut command, program);
        command
    }
}

/// If this process was started as one of the programs, runs that and exits.
pub fn serve() {
    let Ok(program) = env::var(PROGRAM) else { return };
    let words = Vec::from_iter(program.split(' '));
    if words == ["exit", "releasing-last"] {
        exits::release_last();
    }
    api::load(&env::var_os(ADAPTER).unwrap(), &RELEASES[0]).unwrap();
    match words[..] {
        ["mixed"] => traced::mixed(),
        ["graph"] => traced::graph(),
        ["ticks", count] => traced::ticks(count.parse().unwrap()),
        ["never-waits"] => traced::never_waits(),
        ["exit", how] => exits::exit(how),
        ["idle"] => exits::idle(),
        ["never-finishes"] => signals::never_finishes(),
        ["faults"] => faults::each_in_turn(),
        ["fault-at-start", after] => faults::at_start(after.parse().unwrap()),
        ["soak", commands] => {
            let outcome =
                urtick_bench::soak::run(commands.parse().unwrap(), Default::default()).unwrap();
            assert!(
                outcome.objects.is_none_or(|[most, left]| most < 20_000 && left == 0),
                "{outcome}"
            );
        }
        _ => panic!("there is no program {program:?}"),
    }
    std::process::exit(0);
}
