//! The records that wait for the writer thread.

use crate::fact::{Allocation, CallKind, Fact};
use crate::frame;
use crate::record::{Call, Place, Record, Wait};

/// The record of a call that one of the application's threads has made.
///
/// The writer thread encodes these. In a loop of small kernels, waits and allocations, encoding them on
/// the calling thread would be a third of what tracing adds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum CallRecord {
    /// A [`Record::Wait`].
    Wait(Wait),
    /// A [`Fact::Allocation`].
    Allocation(Allocation),
    /// A [`Fact::Free`].
    Free(u64, Call),
    /// A [`Fact::AdapterCall`].
    AdapterCall(Call, CallKind),
}

impl CallRecord {
    /// The bytes of memory that the record holds beyond its own size.
    fn heap_size(&self) -> usize {
        match self {
            Self::Wait(Wait { after, .. }) if after.spilled() => {
                after.capacity() * size_of::<Place>()
            }
            _ => 0,
        }
    }

    /// Appends the record to `out`, as [`frame::encode`] does.
    fn encode(self, out: &mut Vec<u8>) -> bool {
        match self {
            Self::Wait(wait) => frame::encode(&Record::Wait(wait), out),
            Self::Allocation(allocation) => frame::encode_fact(&Fact::Allocation(allocation), out),
            Self::Free(number, call) => frame::encode_fact(&Fact::Free(number, call), out),
            Self::AdapterCall(call, kind) => {
                frame::encode_fact(&Fact::AdapterCall(call, kind), out)
            }
        }
    }
}

/// Records in the order in which they were pushed. All but those of calls are encoded already.
#[derive(Default)]
pub(super) struct Buffer {
    pub encoded: Vec<u8>,
    calls: Vec<WaitingCall>,
    /// The bytes of memory that `calls` hold.
    calls_size: usize,
}

struct WaitingCall {
    /// The place in [`Buffer::encoded`] at which the record belongs.
    offset: usize,
    record: CallRecord,
}

impl Buffer {
    /// The bytes of memory that the records hold.
    pub fn size(&self) -> usize {
        self.encoded.len() + self.calls_size
    }

    #[inline]
    pub fn push_call(&mut self, record: CallRecord) {
        self.calls_size += size_of::<WaitingCall>() + record.heap_size();
        self.calls.push(WaitingCall { offset: self.encoded.len(), record });
    }

    /// Moves all records to the end of `out`, encoded. Returns how many were too large for that.
    pub fn drain_into(&mut self, out: &mut Vec<u8>) -> u64 {
        let mut too_large = 0;
        let mut copied = 0;
        for WaitingCall { offset, record } in self.calls.drain(..) {
            out.extend_from_slice(&self.encoded[copied..offset]);
            copied = offset;
            if !record.encode(out) {
                too_large += 1;
            }
        }
        out.extend_from_slice(&self.encoded[copied..]);
        self.encoded.clear();
        self.calls_size = 0;
        too_large
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::WaitKind;

    fn wait_for(place_count: usize) -> Wait {
        let after = vec![Place::default(); place_count].into();
        Wait { call: Call::default(), kind: WaitKind::Queue, after }
    }

    #[test]
    fn calls_come_out_encoded_and_in_their_places_among_other_records() {
        let call = Call { thread: 7, start: 100, length: 5 };
        let mut expected = Vec::new();
        frame::encode_fact(&Fact::Free(1, call), &mut expected);
        frame::encode(&Record::Dropped(2), &mut expected);
        frame::encode(&Record::Wait(wait_for(3)), &mut expected);
        frame::encode_fact(&Fact::AdapterCall(call, CallKind::Build), &mut expected);
        frame::encode(&Record::End(0), &mut expected);

        let mut buffer = Buffer::default();
        buffer.push_call(CallRecord::Free(1, call));
        frame::encode(&Record::Dropped(2), &mut buffer.encoded);
        buffer.push_call(CallRecord::Wait(wait_for(3)));
        buffer.push_call(CallRecord::AdapterCall(call, CallKind::Build));
        frame::encode(&Record::End(0), &mut buffer.encoded);

        let mut bytes = Vec::new();
        assert_eq!(buffer.drain_into(&mut bytes), 0);
        assert_eq!(bytes, expected);
        assert_eq!(buffer.size(), 0);
    }

    #[test]
    fn the_size_counts_the_places_of_a_wait_for_many_streams() {
        let mut buffer = Buffer::default();
        buffer.push_call(CallRecord::Wait(wait_for(1000)));
        assert!(buffer.size() > 1000 * size_of::<Place>());
    }
}
