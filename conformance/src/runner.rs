//! Makes a trial of each case, and runs it in a worker process.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{env, io, thread};

use libtest_mimic::{Completion, Failed, Trial};
use urtick_sys::{RELEASE_VARIABLE, RELEASES, Release};

use crate::api::EVERY_DEVICE;
use crate::cases;
use crate::expectations::Expectation;
use crate::worker::{LIBRARY_VARIABLE, Verdict};

/// A case that takes longer has hung.
const PATIENCE: Duration = Duration::from_secs(60);

/// An adapter to test. The program that runs its trials calls
/// [`serve_if_worker`](crate::serve_if_worker) first thing.
pub struct Target {
    name: String,
    library: PathBuf,
    /// The release whose tables it is asked for, unless there is a loader.
    pub release: &'static Release,
    /// A real loader to call it through, and more adapters for that to load beside it.
    pub loader: Option<(PathBuf, Vec<PathBuf>)>,
    /// More environment for the adapter, such as where its driver is.
    pub environment: Vec<(&'static str, OsString)>,
    /// The cases that must fail.
    pub expected_failures: &'static [Expectation],
    /// Whether the adapter must have a device. Otherwise, without one, every case is skipped.
    pub needs_device: bool,
}

impl Target {
    /// The trials' names will begin with `name`.
    pub fn new(name: &str, library: PathBuf) -> Self {
        let environment = vec![(EVERY_DEVICE.0, EVERY_DEVICE.1.into())];
        Self {
            name: name.into(),
            library,
            release: &RELEASES[0],
            loader: None,
            environment,
            expected_failures: &[],
            needs_device: false,
        }
    }

    /// One trial for each case.
    pub fn trials(self) -> Vec<Trial> {
        let shared = Arc::new((self, Mutex::new(None)));
        let trial = |case: cases::Case| {
            let shared = Arc::clone(&shared);
            Trial::ignorable_test(format!("{}::{}", shared.0.name, case.name), move || {
                let (target, worker) = &*shared;
                let worker = &mut worker.lock().unwrap_or_else(PoisonError::into_inner);
                let verdict = target
                    .run(worker, &case.name)
                    .map_err(|cause| format!("the worker failed: {cause}"))?;
                target.judge(&case.name, verdict)
            })
        };
        cases::all().map(trial).collect()
    }

    fn run(&self, slot: &mut Option<Worker>, case: &str) -> io::Result<Verdict> {
        let mut worker = slot.take().map_or_else(|| Worker::start(self), Ok)?;
        let verdict = worker.run(case)?;
        // A failure may have left the adapter in any state.
        *slot = Some(worker).filter(|_| !matches!(verdict, Verdict::Failed(_) | Verdict::Spent));
        Ok(verdict)
    }

    fn judge(&self, case: &str, verdict: Verdict) -> Result<Completion, Failed> {
        let expected = self.expected_failures.iter().find(|(name, _)| *name == case);
        match (verdict, expected) {
            (Verdict::Passed | Verdict::Spent, None) => Ok(Completion::Completed),
            (Verdict::Passed | Verdict::Spent, Some((_, why))) => {
                Err(format!("passed, but should fail: {why}").into())
            }
            (Verdict::Failed(cause), None) => Err(cause.into()),
            (Verdict::Failed(_), Some((_, why))) => {
                Ok(Completion::ignored_with(format!("fails as expected: {why}")))
            }
            (Verdict::Absent(why), _) if self.needs_device => Err(why.into()),
            (Verdict::Skipped(why) | Verdict::Absent(why), _) => {
                Ok(Completion::ignored_with(format!("skipped: {why}")))
            }
        }
    }
}

struct Worker {
    child: Child,
    verdicts: Receiver<Verdict>,
}

impl Worker {
    fn start(target: &Target) -> io::Result<Self> {
        let mut command = Command::new(env::current_exe()?);
        match &target.loader {
            None => command
                .env(LIBRARY_VARIABLE, &target.library)
                .env(RELEASE_VARIABLE, target.release.name),
            Some((loader, others)) => {
                let adapters: Vec<_> =
                    [&target.library].into_iter().chain(others).map(|it| it.as_os_str()).collect();
                command
                    .env(LIBRARY_VARIABLE, loader)
                    .env_remove(RELEASE_VARIABLE)
                    .env("UR_ADAPTERS_FORCE_LOAD", adapters.join(",".as_ref()))
            }
        };
        let mut child = command
            .envs(target.environment.iter().cloned())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let lines = BufReader::new(child.stdout.take().expect("it is piped")).lines();
        let (sender, verdicts) = channel();
        thread::spawn(move || {
            let mut verdicts = lines.map_while(Result::ok).filter_map(|line| Verdict::parse(&line));
            verdicts.try_for_each(|verdict| sender.send(verdict))
        });
        Ok(Self { child, verdicts })
    }

    fn run(&mut self, case: &str) -> io::Result<Verdict> {
        // If the worker is gone, the missing verdict says so.
        let _ = writeln!(self.child.stdin.as_ref().expect("it is piped"), "{case}");
        Ok(match self.verdicts.recv_timeout(PATIENCE) {
            Ok(verdict) => verdict,
            Err(RecvTimeoutError::Timeout) => Verdict::Failed(format!("hung for {PATIENCE:?}")),
            Err(RecvTimeoutError::Disconnected) => {
                Verdict::Failed(format!("crashed with {}", self.child.wait()?))
            }
        })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unexpected_pass_fails_and_nothing_but_a_pass_passes() {
        let mut target = Target::new("test", PathBuf::new());
        target.expected_failures = &[("known", "a reason")];
        let passed = |target: &Target, case, verdict| {
            target.judge(case, verdict).ok().map(|it| matches!(it, Completion::Completed))
        };
        assert_eq!(passed(&target, "other", Verdict::Passed), Some(true));
        assert_eq!(passed(&target, "other", Verdict::Failed("why".into())), None);
        assert_eq!(passed(&target, "known", Verdict::Passed), None);
        assert_eq!(passed(&target, "known", Verdict::Failed("why".into())), Some(false));
        assert_eq!(passed(&target, "other", Verdict::Absent("why".into())), Some(false));
        target.needs_device = true;
        assert_eq!(passed(&target, "other", Verdict::Absent("why".into())), None);
    }

    #[test]
    fn every_expectation_names_a_case() {
        for (name, _) in crate::expectations::UPSTREAM_CUDA {
            assert!(cases::all().any(|case| case.name == *name), "{name}");
        }
    }
}
