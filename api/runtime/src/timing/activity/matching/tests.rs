use proptest::prelude::*;
use urtick_driver::activity::{ActivityKind, KernelActivity};

use super::*;

const STREAM: NativeStreamId = NativeStreamId(7);

/// The kernel that was launched at `time`, which is also its sequence number.
fn kernel(time: u64, command: Option<CommandId>) -> Activity {
    let kind = ActivityKind::Kernel(KernelActivity {
        name: c"k".into(),
        groups: [1; 3],
        group_shape: [1; 3],
        registers: 0,
        local_memory: 0,
    });
    let ran = Some(HostTime(time + 5)..HostTime(time + 6));
    Activity { kind, ran, stream: STREAM, sequence: time, command }
}

/// The command that was submitted at `time`, which is also what it carries.
fn command(time: u64, key: Key) -> Expected<u64> {
    let calls = HostTime(time)..HostTime(time + 1);
    Expected { stream: StreamKey::Native(STREAM), key, calls, has_parts: false, recipients: time }
}

fn on_private_stream(times: impl IntoIterator<Item = u64>) -> Matcher<u64> {
    let mut matcher = Matcher::default();
    matcher.note_private_stream(STREAM);
    for time in times {
        matcher.expect(command(time, Key::NextKernel));
    }
    matcher
}

/// Each match as its command, and the sequence number of its first record.
fn take_matches(matcher: &mut Matcher<u64>) -> Vec<(Option<u64>, Option<u64>)> {
    let summary = |found| match found {
        Match::Command(command, records) => {
            let command: Expected<u64> = command;
            (Some(command.recipients), records.and_then(|all| Some(all.first()?.sequence)))
        }
        Match::Foreign(record, _) => (None, Some(record.sequence)),
    };
    matcher.matches.drain(..).map(summary).collect()
}

#[test]
fn a_later_kernels_record_is_not_taken_for_a_withheld_one() {
    let mut matcher = on_private_stream([10, 20]);
    matcher.add_record(kernel(20, None));
    matcher.match_complete(&[HostTime(10)..HostTime(15)]);
    assert_eq!(take_matches(&mut matcher), []);

    matcher.add_record(kernel(10, None));
    matcher.match_complete(&[]);
    assert_eq!(take_matches(&mut matcher), [(Some(10), Some(10)), (Some(20), Some(20))]);
}

#[test]
fn a_record_that_comes_before_its_command_is_kept_for_it() {
    let mut matcher = on_private_stream([]);
    matcher.add_record(kernel(10, None));
    matcher.match_complete(&[]);
    matcher.expect(command(10, Key::NextKernel));
    matcher.match_complete(&[]);
    assert_eq!(take_matches(&mut matcher), [(Some(10), Some(10))]);
}

#[test]
fn a_missing_record_gives_no_command_its_neighbours_time() {
    let mut matcher = on_private_stream([10, 20, 30]);
    matcher.add_record(kernel(20, None));
    matcher.add_record(kernel(30, None));
    matcher.match_complete(&[]);

    assert_eq!(take_matches(&mut matcher), [(Some(10), None), (Some(20), None), (Some(30), None)]);
    assert_eq!(matcher.unusable, Unusable { lost: 3, ..Unusable::default() });
    assert!(matcher.is_any_order_lost());
}

#[test]
fn a_loss_spoils_the_commands_before_it_and_none_after() {
    let (before, after) = (CommandId(1), CommandId(2));
    let mut matcher = Matcher::default();
    matcher.expect(command(10, Key::Id(before)));
    matcher.add_record(kernel(10, Some(before)));
    matcher.note_loss(1, HostTime(15));
    matcher.expect(command(20, Key::Id(after)));
    matcher.add_record(kernel(20, Some(after)));
    matcher.match_complete(&[]);
    assert_eq!(take_matches(&mut matcher), [(Some(10), None), (Some(20), Some(20))]);
}

#[test]
fn an_unmatched_command_gives_no_records_once_it_may_have_lost_one() {
    let id = CommandId(1);
    let mut matcher = Matcher::<u64>::default();
    matcher.add_record(kernel(10, Some(id)));
    assert_eq!(matcher.records_of(id, HostTime(10)).map(<[_]>::len), Some(1));
    matcher.note_loss(1, HostTime(15));
    assert!(matcher.records_of(id, HostTime(10)).is_none());
}

#[test]
fn an_unmatched_command_gives_no_records_once_it_has_more_than_it_can_keep() {
    let id = CommandId(1);
    let mut matcher = Matcher::<u64>::default();
    for _ in 0..=MAX_RECORDS_OF_COMMAND {
        matcher.add_record(kernel(10, Some(id)));
    }
    assert!(matcher.records_of(id, HostTime(10)).is_none());
}

#[test]
fn on_a_shared_stream_the_kernels_after_the_runtimes_are_foreign() {
    let mut matcher = on_private_stream([10]);
    matcher.note_shared_stream(STREAM, None);
    matcher.add_record(kernel(20, None));
    matcher.match_complete(&[HostTime(10)..HostTime(11)]);
    assert_eq!(take_matches(&mut matcher), []);

    matcher.add_record(kernel(10, None));
    matcher.match_complete(&[]);
    assert_eq!(take_matches(&mut matcher), [(Some(10), Some(10)), (None, Some(20))]);
}

#[test]
fn a_withheld_command_is_given_up_when_too_many_wait_and_its_record_never_counts() {
    let mut matcher = Matcher::default();
    let count = MAX_WAITING_COMMANDS as u64 + 1;
    for id in 1..=count {
        matcher.expect(command(10 * id, Key::Id(CommandId(id))));
    }
    for id in 2..=count {
        matcher.add_record(kernel(10 * id, Some(CommandId(id))));
    }
    matcher.match_complete(&[HostTime(10)..HostTime(11)]);

    let matches = take_matches(&mut matcher);
    assert_eq!(matches.len() as u64, count);
    assert_eq!(matches[..2], [(Some(10), None), (Some(20), Some(20))]);
    assert_eq!(matcher.unusable, Unusable { late: 1, ..Unusable::default() });

    matcher.add_record(kernel(10, Some(CommandId(1))));
    matcher.match_complete(&[]);
    assert_eq!(take_matches(&mut matcher), []);
    assert_eq!(matcher.identified.count, 0);
}

#[test]
fn a_graph_whose_records_lack_their_ids_has_no_time_and_they_are_counted() {
    let (graph, later) = (CommandId(1), CommandId(2));
    let mut matcher = on_private_stream([10]);
    matcher.expect(Expected { has_parts: true, ..command(20, Key::Id(graph)) });
    for record in [kernel(10, None), kernel(20, Some(graph)), kernel(20, None), kernel(20, None)] {
        matcher.add_record(record);
    }
    matcher.match_complete(&[]);
    assert_eq!(take_matches(&mut matcher), [(Some(10), Some(10)), (Some(20), None)]);
    assert_eq!(matcher.unusable, Unusable { lost: 3, ..Unusable::default() });

    matcher.expect(command(30, Key::Id(later)));
    matcher.add_record(kernel(30, Some(later)));
    matcher.match_complete(&[]);
    assert_eq!(take_matches(&mut matcher), [(Some(30), Some(30))]);
}

#[test]
fn the_oldest_shared_streams_are_forgotten_and_no_private_one() {
    let mut matcher = on_private_stream([]);
    for id in 100..100 + 2 * MAX_STREAMS as u32 {
        matcher.note_shared_stream(NativeStreamId(id), None);
    }
    matcher.match_complete(&[]);
    assert_eq!(matcher.streams.len(), MAX_STREAMS);
    assert!(matcher.streams.contains_key(&StreamKey::Native(STREAM)));
    assert!(!matcher.streams.contains_key(&StreamKey::Native(NativeStreamId(100))));
}

proptest! {
    /// Buffers of any sizes come back in any order, and some say that they have lost a record.
    #[test]
    fn a_command_gets_its_own_record_or_none(
        buffers in prop::collection::vec((1..5_u64, any::<u8>(), prop::bool::weighted(0.1)), 1..8),
    ) {
        let mut out = Vec::new();
        let mut launched = 0;
        for &(size, turn, loses_first) in &buffers {
            out.push((turn, launched + 1..launched + size + 1, loses_first));
            launched += size;
        }
        out.sort_by_key(|(turn, ..)| *turn);
        let mut matcher = on_private_stream((1..=launched).map(|index| 10 * index));

        while let Some((_, indices, loses_first)) = out.pop() {
            if loses_first {
                matcher.note_loss(1, HostTime(1000));
            }
            for index in indices.skip(loses_first.into()) {
                matcher.add_record(kernel(10 * index, None));
            }
            let time = |(_, indices, _): &(_, Range<u64>, _)| {
                HostTime(10 * indices.start)..HostTime(10 * indices.end - 5)
            };
            matcher.match_complete(&out.iter().map(time).collect::<Vec<_>>());
        }

        let matches = take_matches(&mut matcher);
        prop_assert_eq!(matches.len() as u64, launched);
        prop_assert!(matches.iter().all(|&(command, record)| record.is_none() || record == command));
        let without_time = matches.iter().filter(|(_, record)| record.is_none()).count();
        prop_assert_eq!(matcher.unusable.lost, without_time as u64);
        prop_assert_eq!(without_time > 0, buffers.iter().any(|&(.., loses)| loses));
    }
}

fn copy(time: u64) -> Activity {
    let kind = ActivityKind::Copy { bytes: 4, from: None, to: None, is_to_peer: false };
    Activity { kind, ..kernel(time, None) }
}

#[test]
fn a_transfer_takes_all_records_of_each_of_its_calls() {
    let mut matcher = on_private_stream([]);
    matcher.expect(command(10, Key::NextTransfers { calls: 2 }));
    matcher.expect(command(20, Key::NextKernel));
    for record in [copy(10), copy(10), copy(11), kernel(20, None)] {
        matcher.add_record(record);
    }
    matcher.match_complete(&[]);
    assert_eq!(take_matches(&mut matcher), [(Some(10), Some(10)), (Some(20), Some(20))]);
}

#[test]
fn a_kernel_never_gets_the_time_of_a_copy() {
    let mut matcher = on_private_stream([10]);
    matcher.add_record(copy(20));
    matcher.match_complete(&[]);
    assert_eq!(take_matches(&mut matcher), [(Some(10), None)]);
}
