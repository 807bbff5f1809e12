//! Many threads submit, wait, read and replace queues, and check the timing contract as they go.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use urtick_conformance::handles::{Event, Queue, Times};
use urtick_conformance::launch::Kernel;
use urtick_conformance::rig::{OUT_OF_ORDER, PROFILING, Rig, queue_properties};
use urtick_conformance::{call, get, ok};
use urtick_driver::HostTime;
use urtick_sys::*;

const THREADS: u64 = 8;
/// Commands between two waits of a thread.
const BATCH: u64 = 250;
/// The queues that each thread has at once in the warm-up. Later it has an out-of-order queue's four
/// streams at most, and those of released queues whose events other threads still hold.
const CROWD: usize = 8;
/// How long the kernel runs that a batch of the warm-up piles up behind, in nanoseconds.
const HOLD_UP: u64 = 50_000_000;

/// A figure of `/proc/<process>/status`, in bytes.
pub fn memory(process: &str, figure: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix(figure)?.strip_prefix(':')?.strip_suffix("kB"));
    Some(1024.0 * line?.trim().parse::<f64>().ok()?)
}

/// The driver's objects, if the tests' stand-in is there to count them.
pub fn live_objects() -> Option<isize> {
    // SAFETY: the library is loaded already, and a function of this name has this type.
    ["libcuda.so.1", "libamdhip64.so.7"].iter().find_map(|name| unsafe {
        let library =
            libloading::os::unix::Library::open(Some(name), libc::RTLD_LAZY | libc::RTLD_NOLOAD)
                .ok()?;
        Some(library.get::<extern "C" fn() -> isize>(b"standin_live").ok()?())
    })
}

/// What a soak has seen. It panics if a rule is broken.
#[derive(Default)]
pub struct Outcome {
    pub commands: u64,
    pub took: Duration,
    /// Resident bytes after the first fifth, and the most from then on.
    pub resident: [f64; 2],
    /// The most objects of the driver's, and how many more are left at the end than at the start.
    pub objects: Option<[isize; 2]>,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [warm, most] = self.resident.map(|bytes| bytes / 1e6);
        writeln!(f, "{} commands in {:.0?}, and no rule was broken", self.commands, self.took)?;
        writeln!(
            f,
            "resident: {warm:.1} MB after the warm-up, and at most {most:.1} MB from then on"
        )?;
        match self.objects {
            Some([most, left]) => {
                write!(f, "the driver's objects: at most {most}, and {left} left")
            }
            None => write!(f, "the driver's objects were not counted"),
        }
    }
}

/// What the threads share.
struct Field {
    context: ur_context_handle_t,
    device: ur_device_handle_t,
    kernel: Kernel,
    /// One that runs for `HOLD_UP`.
    slow: Kernel,
    memory: *mut std::ffi::c_void,
    /// An event for another thread to wait for.
    mail: Mutex<Option<Arc<Event>>>,
    commands: AtomicU64,
    /// How many threads have filled all their queues of the warm-up.
    warm: AtomicU64,
    stop: AtomicBool,
}

// SAFETY: UR lets any thread use any handle.
unsafe impl Sync for Field {}

impl Field {
    fn queue(&self, flags: u32) -> Queue {
        Queue(get!(urQueueCreate(self.context, self.device, &queue_properties(PROFILING | flags))))
    }

    fn work(&self, thread: u64) {
        let mut state = thread + 1;
        let mut random = |below: u64| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 33) % below
        };
        self.warm_up(thread as usize, &mut random);
        while !self.stop.load(Relaxed) {
            let flags = if random(3) == 0 { OUT_OF_ORDER } else { 0 };
            let queue = self.queue(flags);
            (0..=random(8))
                .for_each(|_| self.batch(queue, flags == 0, thread as usize, &mut random));
            ok!(urQueueRelease(queue.0));
        }
    }

    /// Streams are pooled, and HIP keeps for each as much as it has ever needed. Left to chance, the
    /// peak of the load comes late in a run, and the way there looks like a leak.
    fn warm_up(&self, thread: usize, random: &mut impl FnMut(u64) -> u64) {
        let queues = [0; CROWD].map(|flags| self.queue(flags));
        for queue in queues {
            queue.launch(self.slow, 1, &[]);
            self.batch(queue, true, thread, random);
        }
        self.warm.fetch_add(1, Relaxed);
        while !comes_true(100, || self.warm.load(Relaxed) == THREADS || self.stop.load(Relaxed)) {}
        queues.iter().for_each(|queue| ok!(urQueueRelease(queue.0)));
    }

    fn batch(
        &self,
        queue: Queue,
        in_order: bool,
        thread: usize,
        random: &mut impl FnMut(u64) -> u64,
    ) {
        // Each kept event, whether it is a tag, and what it was told to wait for.
        let mut kept: Vec<(Arc<Event>, bool, Option<Arc<Event>>)> = Vec::new();
        for _ in 0..BATCH {
            let other = (random(16) == 0).then(|| self.mail.lock().unwrap().clone()).flatten();
            let (after, kind) = (Vec::from_iter(other.as_deref()), random(10));
            let event = Arc::new(match kind {
                0 => queue.tag(&after),
                1 => queue.fill(self.memory.wrapping_byte_add(64 * thread), &[1], 64, &after),
                _ => queue.launch(self.kernel, 1, &after),
            });
            if random(16) == 0 {
                let _released_unlocked = self.mail.lock().unwrap().replace(Arc::clone(&event));
            }
            (random(100) == 0).then(|| event.start());
            kept.extend((random(4) > 0).then_some((event, kind == 0, other)));
        }
        if random(2) == 0 {
            queue.finish()
        } else {
            kept.iter().rev().for_each(|it| it.0.wait())
        }
        let waited = HostTime::now().0;

        let scattered = Vec::from_iter(
            (0..8).map(|_| random(kept.len() as u64) as usize).map(|at| (at, kept[at].0.times())),
        );
        // The latest end of all so far, and that of the last tag.
        let (mut latest, mut tagged) = (0, 0);
        for (event, is_tag, other) in &kept {
            let times @ Times { queued, submit, start, end } = event.times().ordered();
            let floor = (if in_order || *is_tag { latest } else { tagged })
                .max(other.as_ref().map_or(0, |it| it.end()));
            assert!(
                floor <= start && end <= waited,
                "{times:?} is not between {floor} and {waited}"
            );
            assert!(!is_tag || (queued == submit && start == end), "a tag has {times:?}");
            (latest, tagged) = (latest.max(end), if *is_tag { end } else { tagged });
        }
        assert!(
            scattered.iter().all(|&(at, times)| kept[at].0.times() == times),
            "a time has changed"
        );
        self.commands.fetch_add(BATCH, Relaxed);
    }
}

/// Runs on the loaded adapter until there have been so many commands, for at least so long.
pub fn run(commands: u64, at_least: Duration) -> Result<Outcome, String> {
    // The first profiling queue leaves a module with the device.
    Rig::new()?.queue(PROFILING);
    let (before, rig, began) = (live_objects(), Rig::new()?, Instant::now());
    let (kernel, memory) = (rig.spin(0).0, rig.usm(UR_USM_TYPE_DEVICE, 64 * THREADS as usize));
    let (mail, count, warm, stop) = Default::default();
    let field = Field {
        context: rig.context,
        device: rig.device,
        kernel,
        slow: rig.spin(HOLD_UP).0,
        memory,
        mail,
        commands: count,
        warm,
        stop,
    };
    let (mut outcome, mut most, mut mapped) = (Outcome::default(), 0, 0.0);
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(
            (0..THREADS)
                .map(|thread| (thread, &field))
                .map(|(thread, field)| scope.spawn(move || field.work(thread))),
        );
        let is_past = |parts: u32| {
            field.commands.load(Relaxed) >= commands / u64::from(parts)
                && began.elapsed() >= at_least / parts
        };
        while !is_past(1) && !threads.iter().any(|thread| thread.is_finished()) {
            std::thread::sleep(Duration::from_millis(20));
            let [all, anonymous] =
                ["VmRSS", "RssAnon"].map(|figure| self::memory("self", figure).unwrap_or(0.0));
            let ([warm, highest], is_warm) = (outcome.resident, is_past(5));
            // The system may drop pages of files at any time, which would hide a leak.
            mapped = (all - anonymous).max(if is_warm { mapped } else { 0.0 });
            outcome.resident =
                if is_warm { [warm, highest.max(anonymous + mapped)] } else { [all; 2] };
            most = most.max(live_objects().unwrap_or(0));
        }
        field.stop.store(true, Relaxed);
    });
    (outcome.commands, outcome.took) = (field.commands.load(Relaxed), began.elapsed());
    drop((field, rig));
    outcome.objects = before.map(|before| [most, left_over(before)]);
    Ok(outcome)
}

/// How many more objects there are than `before`. A keeper thread may be the last to let go of them.
pub fn left_over(before: isize) -> isize {
    let left = || live_objects().unwrap_or(before) - before;
    comes_true(5000, || left() <= 0);
    left()
}

/// Looks every millisecond, at most so many times, for what another thread brings about.
pub fn comes_true(looks: u32, condition: impl Fn() -> bool) -> bool {
    for _ in 0..looks {
        if condition() {
            return true;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    false
}
