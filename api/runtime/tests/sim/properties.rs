//! Random programs, on random hardware, read in random order.

use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{RngSeed, TestError, TestRunner};
use urtick_runtime::{Command, HostTime, Queue, QueuedTime, Request, Settings, Status};

use crate::bench::*;
use crate::driver::{Hardware, PERFECT, Sim};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Kernel(u64),
    Tag,
    Barrier,
    Join,
}

#[derive(Clone, Debug)]
enum Step {
    Submit { queue: Index, kind: Kind, after: Vec<Index>, event: bool },
    Sleep(u64),
    BlockProfilingStreams(u64),
    ReadStart(Index),
    ReadEnd(Index),
    Poll(Index),
    Wait(Index),
    Release(Index),
    Finish(Index),
}

#[derive(Clone, Debug)]
struct Program {
    hardware: Vec<Hardware>,
    /// Each one's device, and whether it is out of order and profiles.
    queues: Vec<(Index, bool, bool)>,
    steps: Vec<Step>,
    /// The order in which what is left is read.
    readings: Vec<Index>,
}

/// Nanoseconds, as likely to be of one magnitude as of another.
fn span(most: Duration) -> impl Strategy<Value = u64> + Clone {
    (5.0..(most.as_nanos() as f64).ln()).prop_map(|exponent| exponent.exp() as u64)
}

fn programs(
    hardware: impl Strategy<Value = Hardware>,
    blocks: u32,
) -> impl Strategy<Value = Program> {
    let index = any::<Index>;
    let kind = prop_oneof![
        6 => span(SECOND / 1000).prop_map(Kind::Kernel),
        2 => span(20 * SECOND).prop_map(Kind::Kernel),
        2 => Just(Kind::Tag),
        1 => Just(Kind::Barrier),
        1 => Just(Kind::Join),
    ];
    let submit = (index(), kind, vec(index(), 0..3), prop::bool::weighted(0.8))
        .prop_map(|(queue, kind, after, event)| Step::Submit { queue, kind, after, event });
    let step = prop_oneof![
        40 => submit,
        6 => span(30 * DAY).prop_map(Step::Sleep),
        blocks => span(60 * SECOND).prop_map(Step::BlockProfilingStreams),
        3 => index().prop_map(Step::ReadStart),
        3 => index().prop_map(Step::ReadEnd),
        2 => index().prop_map(Step::Poll),
        2 => index().prop_map(Step::Wait),
        4 => index().prop_map(Step::Release),
        1 => index().prop_map(Step::Finish),
    ];
    let queues = vec((index(), any::<bool>(), prop::bool::weighted(0.8)), 1..5);
    (vec(hardware, 1..4), queues, vec(step, 1..120), vec(index(), 20)).prop_map(
        |(hardware, queues, steps, readings)| Program { hardware, queues, steps, readings },
    )
}

fn any_hardware(channels: impl Strategy<Value = usize>) -> impl Strategy<Value = Hardware> {
    (-100.0..100.0, prop_oneof![Just(0), 0..400_i64], channels)
        .prop_map(|(drift_ppm, jitter, channels)| Hardware { drift_ppm, jitter, channels })
}

/// What is known of one command from outside the runtime.
#[derive(Default)]
struct Seen {
    queue: usize,
    kind: Option<Kind>,
    timed: Option<Timed>,
    has_times: bool,
    /// The commands that it had to wait for.
    after: Vec<usize>,
    call: (u64, u64),
    truth: (u64, u64),
    start: Option<u64>,
    end: Option<u64>,
    /// When it was first seen done.
    done: Option<u64>,
}

struct Run {
    commands: Vec<Seen>,
    queues: Vec<Queue<Sim>>,
    bench: Bench,
}

type Verdict = Result<(), TestCaseError>;

impl Run {
    fn of(program: &Program, adjust: impl FnOnce(&mut Settings)) -> Result<Self, TestCaseError> {
        let bench = Bench::with(&program.hardware, adjust);
        let queue = |&(device, out_of_order, profiling): &(Index, bool, bool)| {
            bench.queue(device.index(program.hardware.len()), out_of_order, profiling)
        };
        let mut run = Self {
            commands: Vec::new(),
            queues: program.queues.iter().map(queue).collect(),
            bench,
        };
        for step in
            program.steps.iter().cloned().chain(program.readings.iter().copied().map(Step::ReadEnd))
        {
            run.step(step)?;
        }
        for index in (0..run.commands.len()).rev() {
            run.read(index, true)?;
        }
        Ok(run)
    }

    /// One of the last few commands, since those are what a program mostly refers to.
    fn recent(&self, index: Index) -> Option<usize> {
        let count = self.commands.len();
        let found = count.checked_sub(1 + index.index(12))?;
        self.commands[found].timed.is_some().then_some(found)
    }

    fn step(&mut self, step: Step) -> Verdict {
        let world = std::sync::Arc::clone(&self.bench.world);
        match step {
            Step::Submit { queue, kind, after, event } => {
                self.submit(queue.index(self.queues.len()), kind, &after, event)
            }
            Step::Sleep(nanos) => world.sleep(Duration::from_nanos(nanos)),
            Step::BlockProfilingStreams(nanos) => {
                world.state().profiling_blocked_until = world.now() + nanos
            }
            Step::Finish(queue) => {
                let queue = queue.index(self.queues.len());
                self.queues[queue].finish().unwrap();
                self.commands
                    .iter_mut()
                    .filter(|it| it.queue == queue)
                    .for_each(|it| _ = it.done.get_or_insert(world.now()));
            }
            Step::ReadStart(index)
            | Step::ReadEnd(index)
            | Step::Poll(index)
            | Step::Wait(index)
            | Step::Release(index) => {
                let Some(index) = self.recent(index) else { return Ok(()) };
                let seen = &mut self.commands[index];
                let event = &seen.timed.as_ref().unwrap().event;
                match step {
                    Step::Release(_) => seen.timed = None,
                    Step::Poll(_) if event.status().unwrap() != Status::Complete => {}
                    Step::Poll(_) | Step::Wait(_) => {
                        event.wait().unwrap();
                        seen.done.get_or_insert(world.now());
                    }
                    _ => return self.read(index, matches!(step, Step::ReadEnd(_))),
                }
            }
        }
        Ok(())
    }

    fn submit(&mut self, on: usize, kind: Kind, after: &[Index], event: bool) {
        let (queue, world) = (&self.queues[on], &self.bench.world);
        let mut after: Vec<_> = after.iter().filter_map(|&index| self.recent(index)).collect();
        let events: Vec<_> =
            after.iter().map(|&it| &self.commands[it].timed.as_ref().unwrap().event).collect();
        let mut request = Request::after(&events);
        request.event = event;
        let (called, is_direct) = (world.now(), self.commands.len().is_multiple_of(2));
        let event = match kind {
            Kind::Kernel(nanos) if is_direct => Ok(self.bench.launch(queue, nanos, request)),
            Kind::Tag if is_direct => queue.tag(request),
            Kind::Kernel(nanos) => {
                self.bench.kernel(nanos, |kernel| queue.enqueue(kernel, request))
            }
            Kind::Tag => queue.enqueue(Command::tag(), request),
            Kind::Barrier => queue.enqueue(Command::barrier(), request),
            Kind::Join => queue.enqueue(Command::join(), request),
        };
        let has_times = queue.options().profiling || kind == Kind::Tag;
        let markers = 1 + usize::from(has_times && matches!(kind, Kind::Kernel(_)));
        let timed = event.unwrap().map(|event| self.bench.timed(event, markers));

        let joins =
            kind == Kind::Tag || (after.is_empty() && matches!(kind, Kind::Barrier | Kind::Join));
        let precedes = |it: &Seen| {
            joins
                || !queue.options().out_of_order
                || matches!(it.kind, Some(Kind::Tag | Kind::Barrier))
        };
        after.extend(
            (0..self.commands.len())
                .filter(|&it| self.commands[it].queue == on && precedes(&self.commands[it])),
        );
        let truth = timed.as_ref().map_or((0, 0), |it| (it.start, it.end));
        let call = (called, world.now());
        self.commands.push(Seen {
            queue: on,
            kind: Some(kind),
            timed,
            has_times,
            after,
            call,
            truth,
            ..Seen::default()
        });
    }

    /// Reads the start, and the end too if `whole`. Neither may differ from an earlier reading.
    fn read(&mut self, index: usize, whole: bool) -> Verdict {
        let seen = &mut self.commands[index];
        let Some(Timed { event, .. }) = &seen.timed else { return Ok(()) };
        if !seen.has_times {
            prop_assert!(event.end().is_err());
            return Ok(());
        }
        if whole {
            let end = event.end().unwrap().0;
            prop_assert_eq!(*seen.end.get_or_insert(end), end);
            seen.done.get_or_insert(self.bench.world.now());
        }
        let [queued, submit, start] =
            [event.queued(), event.submit(), event.start()].map(|it| it.unwrap().0);
        prop_assert_eq!(*seen.start.get_or_insert(start), start);
        prop_assert!(
            [1, queued, submit, start, seen.end.unwrap_or(start)].is_sorted(),
            "command {index}"
        );
        if seen.kind == Some(Kind::Tag) {
            prop_assert!(queued == submit && seen.end.is_none_or(|end| end == start));
        }
        Ok(())
    }

    /// No command starts before anything that it waited for has ended, however indirectly, and
    /// none ends after it, or anything that waited for it, was seen done.
    fn check_order(&self) -> Verdict {
        let mut floors = Vec::<u64>::new();
        for (index, seen) in self.commands.iter().enumerate() {
            let floor = seen.after.iter().map(|&it| floors[it]).max().unwrap_or(0);
            prop_assert!(
                seen.start.is_none_or(|start| start >= floor),
                "command {index} starts early"
            );
            let floor = floor.max(seen.end.unwrap_or(0));
            prop_assert!(seen.done.is_none_or(|done| done >= floor), "command {index} ends late");
            floors.push(floor);
        }
        Ok(())
    }

    fn check_submit_times(&self) -> Verdict {
        for seen in self.commands.iter().filter(|seen| seen.has_times) {
            if let Some(Timed { event, .. }) = &seen.timed {
                let [HostTime(queued), HostTime(submit)] =
                    [event.queued().unwrap(), event.submit().unwrap()];
                prop_assert!([seen.call.0, queued, submit, seen.call.1].is_sorted());
            }
        }
        Ok(())
    }

    /// The error of each start and end that was read, and the true duration.
    fn errors(&self) -> impl Iterator<Item = (i64, i64, u64)> {
        self.commands.iter().filter_map(|seen| {
            let (start, end) = seen.truth;
            Some((seen.start? as i64 - start as i64, seen.end? as i64 - end as i64, end - start))
        })
    }

    fn stats(&self) -> impl Iterator<Item = urtick_runtime::ClockStats> {
        self.queues.iter().map(|queue| queue.device().clock_stats())
    }
}

/// The seed is fixed, so a failure comes again. `PROPTEST_CASES` runs more cases.
fn check(
    programs: impl Strategy<Value = Program>,
    test: impl Fn(&Program) -> Verdict,
) -> Result<(), TestError<Program>> {
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(12904),
        failure_persistence: None,
        ..Default::default()
    };
    TestRunner::new(config).run(&programs, |program| test(&program))
}

#[test]
fn the_order_holds_on_any_hardware_and_the_uncertainty_is_honest() {
    check(programs(any_hardware(1..12_usize), 2), |program| {
        let run = Run::of(program, |_| {})?;
        run.check_order()?;
        run.check_submit_times()?;
        // A time may be off by its own uncertainty, and be shifted by that of what it waited for.
        let most = 2 * run.stats().map(|it| it.uncertainty.as_nanos() as i64).max().unwrap();
        for (start, end, _) in run.errors() {
            prop_assert!(
                start.abs().max(end.abs()) <= most,
                "off by {start} and {end}, not within {most}"
            );
        }
        for stats in run.stats() {
            prop_assert!(stats.unexplained_corrections == 0, "{stats:?}");
        }
        Ok(())
    })
    .unwrap();
}

#[test]
fn the_order_holds_with_queued_times_from_the_stream() {
    check(programs(any_hardware(1..12_usize), 2), |program| {
        Run::of(program, |settings| settings.queued = QueuedTime::Stream)?.check_order()
    })
    .unwrap();
}

/// With drift of up to 100 ppm, at any age, so long as the clock can be sampled.
fn times_are_true(adjust: fn(&mut Settings)) -> Result<(), TestError<Program>> {
    check(programs(any_hardware(Just(1000)), 0), |program| {
        let run = Run::of(program, adjust)?;
        for (start, end, _) in run.errors() {
            prop_assert!(start.abs().max(end.abs()) <= 3000, "off by {start} and {end}");
        }
        prop_assert!(run.stats().all(|it| it.largest_correction <= it.uncertainty));
        Ok(())
    })
}

/// On a perfect clock, rounding is the only error there is.
fn rounding_stays_small(adjust: fn(&mut Settings)) -> Result<(), TestError<Program>> {
    check(programs(Just(PERFECT), 0), |program| {
        for (start, end, duration) in Run::of(program, adjust)?.errors() {
            let most = 64 + duration / 5_000_000;
            prop_assert!(
                end.abs_diff(start) <= most,
                "a duration of {duration} is off by {}",
                end - start
            );
            prop_assert!(start.unsigned_abs() <= 64, "a start is off by {start}");
        }
        Ok(())
    })
}

#[test]
fn times_are_within_3_microseconds_of_the_truth() {
    times_are_true(|_| {}).unwrap();
}

#[test]
fn rounding_adds_at_most_64_nanoseconds_at_any_age() {
    rounding_stays_small(|_| {}).unwrap();
}

#[test]
fn with_a_fixed_base_event_both_of_those_fail() {
    for property in [times_are_true, rounding_stays_small] {
        let failure = property(|settings| settings.base_reach = Duration::MAX).unwrap_err();
        assert!(
            matches!(&failure, TestError::Fail(why, _) if why.message().contains("off by")),
            "{failure}"
        );
    }
}
