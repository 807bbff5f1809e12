//! Any adapter, called through the tables of oneAPI 2025.3.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use urtick_conformance::handles::{Event, Queue};
use urtick_conformance::launch::Kernel;
use urtick_conformance::rig::{PROFILING, Rig};
use urtick_conformance::{api, call, get, ok};
use urtick_driver::HostTime;
use urtick_sys::*;

use crate::works::{Job, Mode, PTX, ROUND, Side, Works, cost};

pub struct Adapter {
    rig: Rig,
    /// `empty`, `spin`, `wide` and `answer`.
    kernels: [Kernel; 4],
}

// SAFETY: other threads only submit and finish, which touch none of the rig's cells.
unsafe impl Sync for Adapter {}

fn pointer(address: usize) -> *mut c_void {
    std::ptr::with_exposed_provenance_mut(address)
}

#[inline]
fn launch(queue: usize, kernel: Kernel, [items, group]: [usize; 2], event: *mut ur_event_handle_t) {
    ok!(urEnqueueKernelLaunch(
        queue as _,
        kernel.0,
        1,
        &0,
        &items,
        &group,
        0,
        null(),
        0,
        null(),
        event
    ));
}

fn timed(queue: usize, kernel: Kernel, sizes: [usize; 2]) -> Event {
    let mut event = null_mut();
    launch(queue, kernel, sizes, &mut event);
    Event(event)
}

impl Adapter {
    /// The adapter is the one that `api` has been given.
    pub fn new() -> Result<Self, String> {
        let rig = Rig::new()?;
        let program = rig.try_program(PTX.as_bytes(), &[]).map_err(api::name)?;
        ok!(urProgramBuild(rig.context, program, null()));
        Ok(Self {
            kernels: [c"empty", c"spin", c"wide", c"answer"]
                .map(|name| rig.kernel_of(program, name)),
            rig,
        })
    }

    /// A profiled empty kernel.
    pub fn event(&self, queue: usize) -> Event {
        timed(queue, self.kernels[0], [1; 2])
    }

    pub fn now(&self) -> u64 {
        self.rig.now()
    }

    fn start(&self, queue: usize, job: Job) -> Event {
        let [_, spin, wide, _] = self.kernels;
        match job {
            Job::Spin(nanos, times) => {
                timed(queue, spin.value(0, nanos).pointer(1, pointer(times)), [1; 2])
            }
            Job::Wide(size, to) => timed(queue, wide.pointer(0, pointer(to)), [size / 4, 256]),
            Job::Fill(size, to) => Queue(queue as _).fill(pointer(to), &[7; 4], size, &[]),
            Job::Copy(size, to, from) => {
                Queue(queue as _).copy(pointer(to), pointer(from), size, &[])
            }
        }
    }
}

impl Side for Adapter {
    fn queue(&self, profiling: bool) -> usize {
        self.rig.queue(if profiling { PROFILING } else { 0 }).0 as usize
    }

    fn submit(&self, queue: usize, mode: Mode, count: usize) {
        for _ in 0..count {
            match mode {
                Mode::Plain => launch(queue, self.kernels[0], [1; 2], null_mut()),
                Mode::Timed | Mode::Enclosed => drop(self.event(queue)),
                Mode::Tag => {
                    drop(Event(get!(urEnqueueTimestampRecordingExp(queue as _, false, 0, null()))))
                }
            }
        }
    }

    fn finish(&self, queue: usize) {
        Queue(queue as _).finish();
    }

    fn allocate(&self, on_host: bool, size: usize) -> usize {
        self.rig
            .usm(if on_host { UR_USM_TYPE_HOST } else { UR_USM_TYPE_DEVICE }, size)
            .expose_provenance()
    }

    fn time(&self, queue: usize, jobs: &[Job], idle: bool) -> Vec<u64> {
        let start = |&job: &Job| {
            Some(self.start(queue, job)).inspect(|event| _ = idle.then(|| event.wait()))
        };
        let events = Vec::from_iter(jobs.iter().filter_map(start));
        self.finish(queue);
        events.iter().map(|event| event.end() - event.start()).collect()
    }
}

/// The works that only an adapter does.
impl Works<Adapter> {
    pub fn run_own(&mut self, words: &[&str], kept: &mut Vec<Event>) -> Option<Vec<f64>> {
        let (side, queue) = (&self.side, self.queues[0]);
        let Rig { context, device, .. } = side.rig;
        Some(match *words {
            ["now"] => {
                cost(ROUND, || (0..ROUND).for_each(|_| _ = std::hint::black_box(side.now())))
            }
            ["allocate"] => cost(200, || {
                (0..200).for_each(|_| {
                    ok!(urUSMFree(
                        context,
                        get!(urUSMDeviceAlloc(context, device, null(), null_mut(), 4096))
                    ))
                })
            }),
            ["hoard", count] => {
                kept.resize_with(count.parse().ok()?, || side.event(queue));
                side.finish(queue);
                kept.last().inspect(|last| _ = last.end());
                self.run(&["submit", "timed"])?
            }
            ["graph", state] => (0..40).map(|_| self.graph(state == "idle")).collect(),
            ["clock"] => (0..300).map(|round| self.clock(round)).collect(),
            _ => self.run(words)?,
        })
    }

    /// The error of a graph's duration, against the times of its first and last kernels.
    fn graph(&mut self, idle: bool) -> f64 {
        let ([memory, _], side, queue) = (self.memory(), &self.side, self.queues[0]);
        let stype = UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_DESC;
        let description = ur_exp_command_buffer_desc_t {
            stype,
            isInOrder: 1,
            enableProfiling: 1,
            ..Default::default()
        };
        let graph = get!(urCommandBufferCreateExp(side.rig.context, side.rig.device, &description));
        for index in 0..4 {
            let kernel =
                side.kernels[1].value(0, 10_000_u64).pointer(1, pointer(memory + 16 * index)).0;
            ok!(urCommandBufferAppendKernelLaunchExp(
                graph,
                kernel,
                1,
                &0,
                &1,
                &1,
                0,
                null_mut(),
                0,
                null(),
                0,
                null(),
                &mut 0,
                null_mut(),
                null_mut()
            ));
        }
        ok!(urCommandBufferFinalizeExp(graph));
        let launch = || Event(get!(urEnqueueCommandBufferExp(queue as _, graph, 0, null())));
        launch().wait();
        let _ahead = (!idle).then(|| side.start(queue, Job::Spin(200_000, memory + 64)));
        let times = launch().times();
        ok!(urCommandBufferReleaseExp(graph));
        let spins = self.spins(4);
        ((times.end - times.start) as f64 - (spins[3][1] - spins[0][0]) as f64) / 1e3
    }

    /// How far a kernel's end is from the truth. The kernel ends on the host's word and answers as it
    /// does, so the host's own clock brackets its end, with no marker involved.
    fn clock(&mut self, round: u64) -> f64 {
        let ([_, host], side) = (self.memory(), &self.side);
        // SAFETY: pinned memory is the host's to use, and lasts as long as the rig.
        let [asked, said] = unsafe { &*pointer(host).cast::<[AtomicU32; 2]>() };
        [asked, said].iter().for_each(|word| word.store(0, SeqCst));
        std::thread::sleep(std::time::Duration::from_micros(round * 20));
        let event = timed(self.queues[0], side.kernels[3].pointer(0, pointer(host)), [1; 2]);
        let until = |word| while said.load(SeqCst) != word {};
        until(1);
        // The end marker has to be on the device before the kernel ends.
        let before = std::iter::repeat_with(HostTime::now).nth(1000).unwrap_or_default().0;
        asked.store(1, SeqCst);
        until(2);
        let truth = before.midpoint(HostTime::now().0);
        let (end, mut on_device, mut on_host) = (event.end(), 0, 0);
        ok!(urDeviceGetGlobalTimestamps(side.rig.device, &mut on_device, &mut on_host));
        (end.wrapping_sub(on_device) as i64 - truth.wrapping_sub(on_host) as i64) as f64 / 1e3
    }
}
