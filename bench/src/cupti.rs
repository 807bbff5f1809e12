//! CUPTI's activity tracing, as Kineto uses it.

use std::ffi::c_void;
use std::sync::{Mutex, OnceLock};

use anyhow::{Context, Result, ensure};
use libloading::Library;

/// `CUPTI_ACTIVITY_KIND_MEMCPY`, `MEMSET` and `CONCURRENT_KERNEL`. In the records of all three, of
/// every version, the start and the end are the third and fourth words.
const KINDS: [u32; 3] = [1, 2, 10];
const BUFFER_WORDS: usize = 1 << 19;

type Next = unsafe extern "C" fn(*mut u64, usize, *mut *const [u64; 4]) -> u32;
type Lend = unsafe extern "C" fn(*mut *mut u64, *mut usize, *mut usize);
type Return = unsafe extern "C" fn(*mut c_void, u32, *mut u64, usize, usize);

static NEXT: OnceLock<Next> = OnceLock::new();
static SEEN: Mutex<Vec<[u64; 2]>> = Mutex::new(Vec::new());

pub struct Cupti {
    flush: unsafe extern "C" fn(u32) -> u32,
    _library: Library,
}

unsafe extern "C" fn lend(buffer: *mut *mut u64, size: *mut usize, most: *mut usize) {
    // SAFETY: CUPTI passes three places to write to.
    unsafe {
        (*buffer, *size, *most) = (
            Box::into_raw(vec![0_u64; BUFFER_WORDS].into_boxed_slice()).cast(),
            8 * BUFFER_WORDS,
            0,
        )
    };
}

unsafe extern "C" fn give_back(_: *mut c_void, _: u32, buffer: *mut u64, _: usize, filled: usize) {
    let (mut seen, mut record) =
        (SEEN.lock().unwrap_or_else(|it| it.into_inner()), std::ptr::null());
    // SAFETY: it is a buffer from `lend`, and each record in it is of one of `KINDS`.
    unsafe {
        while NEXT.get().is_some_and(|next| next(buffer, filled, &mut record) == 0) {
            seen.push([(*record)[2], (*record)[3]]);
        }
        drop(Box::from_raw(std::ptr::slice_from_raw_parts_mut(buffer, BUFFER_WORDS)));
    }
}

impl Cupti {
    /// Loads it and begins to trace.
    pub fn start() -> Result<Self> {
        // SAFETY: a library of such a name is CUPTI, whose functions have these types.
        unsafe {
            let names = [
                "libcupti.so",
                "/usr/local/cuda/lib64/libcupti.so",
                "/usr/local/cuda/extras/CUPTI/lib64/libcupti.so",
            ];
            let library = names
                .iter()
                .find_map(|name| Library::new(name).ok())
                .context("there is no libcupti.so")?;
            let next = *library.get::<Next>(b"cuptiActivityGetNextRecord")?;
            NEXT.get_or_init(|| next);
            let register = library.get::<unsafe extern "C" fn(Lend, Return) -> u32>(
                b"cuptiActivityRegisterCallbacks",
            )?;
            let enable = library.get::<unsafe extern "C" fn(u32) -> u32>(b"cuptiActivityEnable")?;
            ensure!(
                register(lend, give_back) == 0 && KINDS.iter().all(|&kind| enable(kind) == 0),
                "CUPTI refuses to trace"
            );
            Ok(Self { flush: *library.get(b"cuptiActivityFlushAll")?, _library: library })
        }
    }

    /// The durations of all that has finished since the last call, in order.
    pub fn take(&self) -> Vec<u64> {
        // SAFETY: this takes no pointer.
        unsafe { (self.flush)(1) };
        let mut seen = std::mem::take(&mut *SEEN.lock().unwrap_or_else(|it| it.into_inner()));
        seen.sort_unstable();
        seen.iter().map(|[start, end]| end - start).collect()
    }
}
