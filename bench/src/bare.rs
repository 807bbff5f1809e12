//! CUDA's driver API, with nothing above it.

use std::cell::Cell;
use std::ffi::*;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::Result;
use libloading::Library;
use urtick_cuda::sys::*;
use urtick_driver::{call, fetch};

use crate::cupti::Cupti;
use crate::works::{Job, Mode, PTX, ROUND, Side};

urtick_cuda::cuda_functions!(urtick_driver::functions);

impl Api {
    fn error(&self, function: &str, code: CUresult) -> urtick_driver::Error {
        urtick_driver::error!(Driver, "{function} failed with {code}")
    }
}

/// Each of so many threads goes round so many markers.
const THREADS: usize = 16;
const MARKERS: usize = 256;
/// Those of enclosed launches, which come after these. None is used twice in a round.
const ENCLOSING: usize = 2 * ROUND;

pub struct Bare {
    api: Api,
    context: CUcontext,
    /// `empty`, `spin` and `wide`.
    kernels: [CUfunction; 3],
    markers: Vec<CUevent>,
    /// It takes the durations, which the driver alone does not.
    cupti: Option<Cupti>,
}

// SAFETY: CUDA lets any thread use its handles.
unsafe impl Sync for Bare {}

/// A call that has to succeed.
macro_rules! must {
    ($call:expr) => {
        // SAFETY: the handles are live, and the sizes are within the memory that `Works` has.
        unsafe { $call }.expect("the driver takes the benchmark's calls")
    };
}

impl Bare {
    pub fn new(cupti: Option<Cupti>) -> Result<Self> {
        // SAFETY: a library of this name is the driver, and each answer has the type that it writes.
        unsafe {
            let api = Api::resolve(Library::new("libcuda.so.1")?)?;
            call!(api, cuInit(0))?;
            let context = fetch!(api, cuDevicePrimaryCtxRetain(0))?;
            call!(api, cuCtxSetCurrent(context))?;
            let module =
                fetch!(api, cuModuleLoadDataEx(PTX.as_ptr().cast(), 0, null_mut(), null_mut()))?;
            let [empty, spin, wide] = [c"empty", c"spin", c"wide"]
                .map(|name| fetch!(api, cuModuleGetFunction(module, name.as_ptr())));
            let markers = (0..THREADS * MARKERS + ENCLOSING)
                .map(|_| fetch!(api, cuEventCreate(0)))
                .collect::<Result<_, _>>()?;
            Ok(Self { api, context, kernels: [empty?, spin?, wide?], markers, cupti })
        }
    }

    #[inline]
    fn launch<const N: usize>(
        &self,
        stream: CUstream,
        kernel: usize,
        [groups, group]: [u32; 2],
        mut values: [usize; N],
    ) {
        let mut pointers = values.each_mut().map(|value| std::ptr::from_mut(value).cast());
        must!(call!(
            self.api,
            cuLaunchKernel(
                self.kernels[kernel],
                groups,
                1,
                1,
                group,
                1,
                1,
                0,
                stream,
                pointers.as_mut_ptr(),
                null_mut()
            )
        ));
    }

    #[inline]
    fn mark(&self, stream: CUstream, mode: Mode) {
        static SEEN: AtomicUsize = AtomicUsize::new(0);
        thread_local! {
            static NEXT: Cell<(usize, usize)> = Cell::new((SEEN.fetch_add(1, Relaxed) % THREADS, 0));
        }
        let (thread, next) = NEXT.get();
        NEXT.set((thread, next + 1));
        let index = match mode {
            Mode::Enclosed => THREADS * MARKERS + next % ENCLOSING,
            _ => thread * MARKERS + next % MARKERS,
        };
        must!(call!(self.api, cuEventRecord(self.markers[index], stream)));
    }
}

impl Side for Bare {
    fn queue(&self, _: bool) -> usize {
        must!(fetch!(self.api, cuStreamCreateWithPriority(CU_STREAM_NON_BLOCKING, 0))) as usize
    }

    fn submit(&self, queue: usize, mode: Mode, count: usize) {
        if count > 1 {
            must!(call!(self.api, cuCtxSetCurrent(self.context)));
        }
        for _ in 0..count {
            (mode == Mode::Enclosed).then(|| self.mark(queue as _, mode));
            (mode != Mode::Tag).then(|| self.launch(queue as _, 0, [1; 2], []));
            (mode != Mode::Plain).then(|| self.mark(queue as _, mode));
        }
    }

    fn finish(&self, queue: usize) {
        must!(call!(self.api, cuStreamSynchronize(queue as _)));
    }

    fn allocate(&self, on_host: bool, size: usize) -> usize {
        if on_host {
            must!(fetch!(self.api, cuMemHostAlloc(size, 0))).expose_provenance()
        } else {
            must!(fetch!(self.api, cuMemAlloc_v2(size))) as usize
        }
    }

    fn time(&self, queue: usize, jobs: &[Job], idle: bool) -> Vec<u64> {
        let (cupti, stream) =
            (self.cupti.as_ref().expect("only CUPTI is asked for durations"), queue as CUstream);
        cupti.take();
        for &job in jobs {
            match job {
                Job::Spin(nanos, times) => self.launch(stream, 1, [1; 2], [nanos as usize, times]),
                Job::Wide(size, to) => self.launch(stream, 2, [size as u32 / 1024, 256], [to]),
                Job::Fill(size, to) => {
                    must!(call!(self.api, cuMemsetD8Async(to as _, 7, size, stream)))
                }
                Job::Copy(size, to, from) => {
                    must!(call!(self.api, cuMemcpyAsync(to as _, from as _, size, stream)))
                }
            }
            idle.then(|| self.finish(queue));
        }
        self.finish(queue);
        Some(cupti.take())
            .filter(|taken| taken.len() == jobs.len())
            .expect("CUPTI has a record for each job")
    }
}
