//! Which of HIP's calls are traced, and what their arguments say.

use std::ffi::{CStr, c_char, c_int};
use std::mem::transmute;

use urtick_driver::{Address, Result, call};

use super::sys::{CALL_LAYOUTS, CallLayout, HIP_API_DATA_SIZE};
use crate::api::Api;
use crate::stream::{NULL_STREAM, hipStreamLegacy, hipStreamPerThread};

/// More numbers than HIP has calls.
const CALL_NUMBERS: u32 = 1024;

/// What a traced call does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CallKind {
    /// Launches one kernel.
    Launch,
    /// Copies or fills.
    Transfer,
    /// Launches a graph, which makes an unknown number of records.
    Graph,
    /// May bring its stream into a capture.
    Capture,
    /// Destroys its stream.
    Destroy,
}

impl CallKind {
    fn of(name: &str) -> Self {
        match name {
            "hipGraphLaunch" => Self::Graph,
            "hipStreamDestroy" => Self::Destroy,
            _ if name.starts_with("hipStream") => Self::Capture,
            _ if name.contains("Launch") => Self::Launch,
            _ => Self::Transfer,
        }
    }

    pub(super) fn makes_work(self) -> bool {
        matches!(self, Self::Launch | Self::Transfer | Self::Graph)
    }
}

/// A stream that any thread can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct SharedStream {
    pub ordinal: c_int,
    pub handle: Address,
}

impl SharedStream {
    pub(super) fn is_null(self) -> bool {
        self.handle == NULL_STREAM
    }
}

pub(super) type PhaseFunction = unsafe extern "C" fn(number: u32, data: *mut CallData);

/// `hip_api_trace_data_t`, from `hip_prof_api.h` in HIP's source. HIP passes it uninitialised.
#[repr(C)]
pub(super) struct CallData {
    /// The first field of `hip_api_data_t`. The records of the call's work get this id.
    pub correlation_id: u64,
    rest_of_api_data: [u8; HIP_API_DATA_SIZE as usize - size_of::<u64>()],
    phase_enter_timestamp: u64,
    phase_data: u64,
    /// HIP writes the call's arguments, and calls this before it does anything else.
    pub phase_enter: Option<PhaseFunction>,
    /// HIP calls this as the call returns.
    pub phase_exit: Option<PhaseFunction>,
}

/// The arguments of a traced call that its records need.
pub(super) struct Arguments {
    /// `None` if a launch has its stream elsewhere than among its own arguments.
    pub stream: Option<Address>,
    pub to: Option<Address>,
    pub from: Option<Address>,
    /// A copy's size.
    pub bytes: Option<u64>,
}

impl Arguments {
    /// The device that the call is for, or `None` if its stream is not valid.
    pub(super) fn ordinal(&self, api: &Api) -> Option<c_int> {
        let mut ordinal = 0;
        // SAFETY: HIP only writes an `int`, and the application is passing the same stream to HIP.
        let asked = unsafe {
            match self.stream {
                None | Some(NULL_STREAM | hipStreamPerThread) => {
                    call!(api, hipGetDevice(&mut ordinal))
                }
                Some(stream) => call!(api, hipStreamGetDevice(stream.as_ptr(), &mut ordinal)),
            }
        };
        asked.is_ok().then_some(ordinal)
    }

    pub(super) fn shared_stream(&self, ordinal: c_int) -> Option<SharedStream> {
        let handle = self.stream.filter(|&stream| stream != hipStreamPerThread)?;
        Some(SharedStream { ordinal, handle })
    }
}

/// One of HIP's functions that is traced.
#[derive(Clone, Copy)]
pub(super) struct TracedCall {
    pub kind: CallKind,
    layout: &'static CallLayout,
}

impl TracedCall {
    /// Zeroes the arguments that [`arguments`](Self::arguments) reads, because HIP leaves those of a
    /// few calls unwritten.
    ///
    /// # Safety
    /// `data` may be written to.
    pub(super) unsafe fn clear_arguments(self, data: *mut CallData) {
        let CallLayout { stream, to, from, width, height, .. } = *self.layout;
        for offset in [stream, to, from, width, height].into_iter().flatten() {
            // SAFETY: the offset is that of a pointer or a size inside `data`.
            unsafe { data.byte_add(offset).cast::<usize>().write(0) };
        }
    }

    /// # Safety
    /// `data` has been through [`clear_arguments`](Self::clear_arguments).
    pub(super) unsafe fn arguments(self, data: *const CallData) -> Arguments {
        // SAFETY: each offset is that of an initialised pointer or size inside `data`.
        let word = |offset| unsafe { data.byte_add(offset).cast::<usize>().read() };
        let read = |offset| Address(word(offset));
        let height = self.layout.height.map_or(1, word);
        let bytes = self.layout.width.map(|width| word(width).saturating_mul(height) as u64);
        let stream = match self.layout.stream.map(read) {
            Some(hipStreamLegacy) => Some(NULL_STREAM),
            None if self.kind == CallKind::Transfer => Some(NULL_STREAM),
            stream => stream,
        };
        Arguments { stream, to: self.layout.to.map(read), from: self.layout.from.map(read), bytes }
    }
}

/// The traced calls, by the numbers that the loaded HIP has for them. Some differ between releases.
pub(super) struct CallTable(Vec<Option<TracedCall>>);

impl CallTable {
    pub(super) fn read(api: &Api) -> Result<Self> {
        type ApiName = unsafe extern "C" fn(u32) -> *const c_char;
        let symbol = api.symbol(c"hipApiName")?;
        // SAFETY: this is the type of `hipApiName`.
        let api_name = unsafe { transmute::<*mut (), ApiName>(symbol.as_ptr()) };

        let traced = |number| {
            // SAFETY: `hipApiName` takes any number, and gives a static C string.
            let name = unsafe { CStr::from_ptr(api_name(number)) }.to_str().ok()?;
            let layout = CALL_LAYOUTS.iter().find(|layout| layout.name == name)?;
            Some(TracedCall { kind: CallKind::of(name), layout })
        };
        Ok(Self((0..CALL_NUMBERS).map(traced).collect()))
    }

    pub(super) fn get(&self, number: u32) -> Option<TracedCall> {
        *self.0.get(number as usize)?
    }
}
