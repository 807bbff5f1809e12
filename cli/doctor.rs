//! `urtick doctor`

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Result, ensure};
use urtick_runtime::{Command, Context, Driver, Platform, Queue, QueueOptions, Settings};
use urtick_sys::{RELEASES, Release};
use urtick_trace::options::value_of;

use crate::backend::{Backend, Task};
use crate::libraries::{self, LIBRARIES};

/// A clock that is less sure than this is worth a word.
const ROUGH: Duration = Duration::from_micros(50);

/// What was found, and what to do about it.
enum Finding {
    Good(String),
    Note(String, &'static str),
    Problem(String, &'static str),
}

use Finding::*;

pub fn run(out: &mut impl Write) -> Result<()> {
    let folders = library_folders();
    let sections = [
        ("Drivers", drivers()),
        ("oneAPI", oneapi(&folders)),
        ("Adapters", adapters(&folders)),
        ("Clocks", clocks()),
    ];
    for (title, findings) in &sections {
        writeln!(out, "{title}")?;
        for finding in findings {
            match finding {
                Good(text) => writeln!(out, "  ok       {text}"),
                Note(text, advice) => writeln!(out, "  note     {text}\n           {advice}"),
                Problem(text, advice) => writeln!(out, "  PROBLEM  {text}\n           {advice}"),
            }?;
        }
    }
    let problems =
        sections.iter().flat_map(|it| &it.1).filter(|it| matches!(it, Problem(..))).count();
    ensure!(problems == 0, "{problems} of these will keep SYCL programs from running on urtick");
    Ok(())
}

const GPUS: [Backend; 2] = [Backend::Cuda, Backend::Hip];

fn drivers() -> Vec<Finding> {
    struct Names;
    impl Task for Names {
        type Output = String;

        fn run<D: Driver>(&mut self, _: Backend, platform: &Platform<D>) -> String {
            let names = Vec::from_iter(platform.devices().iter().map(|it| &*it.info().name));
            format!("{}: {}", platform.version(), names.join(", "))
        }
    }
    if let Err(why) = Settings::from_env() {
        return vec![Problem(why.to_string(), "Change the variable or unset it.")];
    }
    let each = |backend: Backend| match backend.with_platform(&mut Names) {
        Ok(names) => Good(names),
        Err(why) if backend == Backend::Cuda => Note(
            format!("cuda: {why}"),
            "For an NVIDIA GPU, install a driver for CUDA 11.4 or later.",
        ),
        Err(why) => Note(
            format!("hip: {why}"),
            "For an AMD GPU, install ROCm 6.0 or later, and put its lib folder in LD_LIBRARY_PATH.",
        ),
    };
    let mut findings = Vec::from(GPUS.map(each));
    if !findings.iter().any(|it| matches!(it, Good(_))) {
        findings.push(Problem(
            "there is no GPU".into(),
            "Only the host device is left, which runs no SYCL kernels.",
        ));
    }
    findings
}

/// Where a program would look for oneAPI, in order.
fn library_folders() -> Vec<PathBuf> {
    let listed = value_of("LD_LIBRARY_PATH").unwrap_or_default();
    let roots = ["CMPLR_ROOT", "CONDA_PREFIX", "VIRTUAL_ENV"]
        .into_iter()
        .filter_map(value_of)
        .map(PathBuf::from);
    let roots =
        roots.chain(["/opt/intel/oneapi/compiler/latest", "/usr/local", "/usr"].map(PathBuf::from));
    let (all, mut seen) =
        (env::split_paths(&listed).chain(roots.map(|it| it.join("lib"))), BTreeSet::new());
    all.filter_map(|it| it.canonicalize().ok()).filter(|it| seen.insert(it.clone())).collect()
}

fn oneapi(folders: &[PathBuf]) -> Vec<Finding> {
    let release = |path: &Path| Release::of_file(&fs::read(path).ok()?);
    let each = |folder: &PathBuf| {
        let files = fs::read_dir(folder).ok()?.filter_map(|it| Some(it.ok()?.path()));
        let libsycl = files
            .filter(|it| it.file_stem().is_some_and(|it| it == "libsycl.so") && it.is_file())
            .max();
        let loader = Some(folder.join("libur_loader.so.0")).filter(|it| it.is_file());
        let found = Vec::from_iter(libsycl.into_iter().chain(loader));
        (!found.is_empty()).then(|| (folder.clone(), found.iter().find_map(|it| release(it))))
    };
    let names = Vec::from_iter(RELEASES.iter().map(|it| it.name)).join(", ");
    let judge = |(index, (folder, release)): (usize, (PathBuf, Option<&Release>))| {
        let unknown =
            format!("{folder:?} has a oneAPI that is not supported: urtick serves {names}");
        match release {
            Some(release) => Good(format!("oneAPI {} in {folder:?}", release.name)),
            None if index == 0 => Problem(
                unknown,
                "Put one of those first in LD_LIBRARY_PATH, or use a newer urtick.",
            ),
            None => Note(unknown, "Programs that are linked to that one will find no device."),
        }
    };
    let mut findings = Vec::from_iter(folders.iter().filter_map(each).enumerate().map(judge));
    if findings.is_empty() {
        findings.push(Note(
            "no oneAPI runtime was found".into(),
            "Source oneAPI's setvars.sh, unless your programs carry their own.",
        ));
    }
    findings
}

fn adapters(folders: &[PathBuf]) -> Vec<Finding> {
    let unpacked =
        libraries::unpack().map(|dir| Good(format!("`urtick run` loads them from {dir:?}")));
    let mut findings = vec![unpacked.unwrap_or_else(|why| {
        Problem(why.to_string(), "Or write them somewhere with `urtick install`.")
    })];
    let list = |name| {
        Vec::from_iter(
            value_of(name)
                .unwrap_or_default()
                .to_string_lossy()
                .split(',')
                .filter(|it| !it.is_empty())
                .map(PathBuf::from),
        )
    };
    for path in list("UR_ADAPTERS_FORCE_LOAD")
        .iter()
        .filter(|path| !LIBRARIES.iter().any(|it| it.is_at(path)))
    {
        findings.push(Note(
            format!("UR_ADAPTERS_FORCE_LOAD names another adapter, {path:?}"),
            "Unset it: without `urtick run` it shadows urtick's, and with it both are loaded.",
        ));
    }
    let searched = [list("UR_ADAPTERS_SEARCH_PATH"), folders.to_vec()].concat();
    for library in LIBRARIES {
        let first = searched.iter().map(|folder| folder.join(library.file)).find(|it| it.exists());
        findings.extend(first.map(|path| match library.is_at(&path) {
            true => Good(format!("{path:?} is this urtick's")),
            false => Note(format!("{path:?} is another adapter or another version, and shadows ours"), "Use `urtick run`, or put the folder of `urtick install` first in UR_ADAPTERS_SEARCH_PATH."),
        }));
    }
    findings
}

fn clocks() -> Vec<Finding> {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let source = read("/sys/devices/system/clocksource/clocksource0/current_clocksource");
    let mut findings = vec![
        match source.trim() {
            slow @ ("hpet" | "acpi_pm" | "jiffies") => Note(
                format!("the host's clock is {slow}, which is slow to read"),
                "Boot with clocksource=tsc if the processor allows.",
            ),
            "" => Note(
                "the host's clock source is not known".into(),
                "If profiling is slow, look at what clock_gettime costs here.",
            ),
            other => Good(format!("the host's clock is {other}")),
        },
        match read("/proc/cpuinfo").contains(" nonstop_tsc") {
            true => Good("the TSC is invariant".into()),
            false => Note(
                "the TSC is not invariant".into(),
                "Use another clock than --clock tsc, which would fall back to monotonic.",
            ),
        },
    ];
    findings.extend(GPUS.iter().flat_map(|it| it.with_platform(&mut Clocks).unwrap_or_default()));
    findings
}

/// Times a few tags on each device.
struct Clocks;

impl Task for Clocks {
    type Output = Vec<Finding>;

    fn run<D: Driver>(&mut self, backend: Backend, platform: &Platform<D>) -> Vec<Finding> {
        let each = |(index, device)| {
            let mut options = QueueOptions::default();
            options.profiling = true;
            let queue = Queue::new(&Context::new(std::slice::from_ref(device))?, device, options)?;
            (0..10).try_for_each(|_| queue.submit(Command::tag(), &[])?.end().map(drop))?;
            let (stats, step) = (device.clock_stats(), device.timer_resolution()?);
            let share = stats.marker_share.map_or("durations are raw".into(), |it| {
                format!("markers add {it:.1?}, which is taken out")
            });
            let text = format!(
                "{backend}:{index} steps by {step:?}, within {:.1?} of the host's; {share}",
                stats.uncertainty
            );
            anyhow::Ok(if stats.uncertainty < ROUGH {
                Good(text)
            } else {
                Note(
                    text,
                    "Another program may be using the GPU or the processor. Durations are not affected.",
                )
            })
        };
        let each = |pair: (usize, _)| {
            each(pair).unwrap_or_else(|why| {
                Problem(
                    format!("{backend}:{}: {why}", pair.0),
                    "Check the device with the vendor's own tools.",
                )
            })
        };
        platform.devices().iter().enumerate().map(each).collect()
    }
}
