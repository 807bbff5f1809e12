//! Records for the copies that HIP does on the host, and so does not report.
//!
//! Those are copies from pageable memory to pageable memory, and of a range onto itself.

use std::ffi::c_int;
use std::sync::Arc;

use urtick_driver::activity::{ActivityKind, CommandId};
use urtick_driver::{Address, HostTime, Result, Streams};

use super::record::Endpoint;
use super::{RECORDERS, Recorder, hook};
use crate::HipDriver;
use crate::stream::Stream;

/// The command that this thread has entered on a device's source, and that source's recorder.
#[inline]
fn entered_command(ordinal: c_int) -> Option<(CommandId, Arc<Recorder>)> {
    let recorders = RECORDERS.read_recursive();
    let mut own = recorders.iter().filter(|recorder| recorder.context.ordinal == ordinal);
    own.find_map(|recorder| Some((recorder.current_command()?, Arc::clone(recorder))))
}

impl HipDriver {
    /// Makes the call for a copy. If the copy is a command's and HIP will not report it, the
    /// call's own time becomes its record.
    #[inline]
    pub(crate) fn with_copy_recorded(
        &self,
        stream: &Stream,
        to: Address,
        from: Address,
        bytes: usize,
        copy: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let entered = entered_command(self.ordinal());
        let Some((command, recorder)) = entered.filter(|_| !self.is_captured(stream)) else {
            return copy();
        };

        let from = Endpoint::at(self.api(), from).kind;
        let to = Endpoint::at(self.api(), to).kind;
        if from.is_none() && to.is_none() {
            // HIP would wait for the stream within the call, and that wait is not the copy's time.
            self.synchronize_stream(stream)?;
        }
        let start = HostTime::now();
        let host_call = hook::id_if_copied_on_host(copy)?;
        let ran = start..HostTime::now();

        if let Some(call_id) = host_call {
            let kind = ActivityKind::Copy { bytes: bytes as u64, from, to, is_to_peer: false };
            recorder.update(|ledger| ledger.add_host_work(call_id, command, kind, ran));
        }
        Ok(())
    }
}
