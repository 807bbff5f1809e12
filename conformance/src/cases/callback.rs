//! Event callbacks, host tasks and reusable events.

use std::ffi::c_void;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use super::prelude::*;

cases![
    each_status_is_called_back_once_it_is_reached,
    a_callback_does_not_wait_behind_another_queues,
    a_host_task_is_ordered_and_timed,
    reusable_events_time_each_round,
    a_wait_is_for_the_signal_before_it,
    a_device_waits_for_all_its_queues,
];

/// What a callback was called for, and its event's status then.
type Call = (ur_execution_info_t, ur_event_status_t);

unsafe extern "C" fn report(
    event: ur_event_handle_t,
    state: ur_execution_info_t,
    data: *mut c_void,
) {
    let status = info!(u32, urEventGetInfo(event, UR_EVENT_INFO_COMMAND_EXECUTION_STATUS));
    // SAFETY: it came from `watch`. A second call would crash the worker, which is the verdict.
    let _ = unsafe { Box::<Sender<Call>>::from_raw(data.cast()) }.send((state, status));
}

fn watch(event: &Event, state: ur_execution_info_t) -> Receiver<Call> {
    let (sender, calls) = channel();
    ok!(urEventSetCallback(event.0, state, Some(report), Box::into_raw(Box::new(sender)).cast()));
    calls
}

#[track_caller]
fn called(calls: &Receiver<Call>) -> Call {
    calls.recv_timeout(Duration::from_secs(20)).expect("the callback is called")
}

fn each_status_is_called_back_once_it_is_reached(rig: &Rig) {
    let (queue, gate) = (rig.queue(PROFILING), rig.gate());
    let event = queue.launch(gate.kernel, 1, &[]);
    let states =
        [UR_EXECUTION_INFO_SUBMITTED, UR_EXECUTION_INFO_RUNNING, UR_EXECUTION_INFO_COMPLETE];
    let [submitted, running, complete] = states.map(|state| watch(&event, state));
    refused!(
        UR_RESULT_ERROR_UNSUPPORTED_ENUMERATION,
        urEventSetCallback(event.0, UR_EXECUTION_INFO_QUEUED, Some(report), null_mut())
    );
    // The callbacks keep the event, and nobody waits for it.
    drop(event);
    assert_eq!(called(&submitted).0, UR_EXECUTION_INFO_SUBMITTED);
    assert_eq!(called(&running), (UR_EXECUTION_INFO_RUNNING, UR_EVENT_STATUS_RUNNING));
    assert!(complete.try_recv().is_err());
    gate.open();
    assert_eq!(called(&complete), (UR_EXECUTION_INFO_COMPLETE, UR_EVENT_STATUS_COMPLETE));

    let done = queue.barrier(&[]);
    done.wait();
    assert_eq!(called(&watch(&done, UR_EXECUTION_INFO_RUNNING)).1, UR_EVENT_STATUS_COMPLETE);
}

fn a_callback_does_not_wait_behind_another_queues(rig: &Rig) {
    let (gate, short, [held, free]) =
        (rig.gate(), rig.spin(100_000).0, [IN_ORDER, APART].map(|it| rig.queue(it)));
    free.launch(short, 1, &[]).wait();
    let last = watch(&held.launch(gate.kernel, 1, &[]), UR_EXECUTION_INFO_COMPLETE);
    let many = Vec::from_iter(
        (0..200).map(|_| watch(&free.launch(short, 1, &[]), UR_EXECUTION_INFO_COMPLETE)),
    );
    assert!(many.iter().all(|calls| called(calls).1 == UR_EVENT_STATUS_COMPLETE) && gate.is_shut());
    gate.open();
    called(&last);
}

fn a_host_task_is_ordered_and_timed(rig: &Rig) {
    const PAUSE: Duration = Duration::from_millis(5);
    unsafe extern "C" fn double(word: *mut c_void) {
        std::thread::sleep(PAUSE);
        // SAFETY: it is the host memory below, which no kernel is using now.
        unsafe { *word.cast::<u32>() *= 2 };
    }
    needs!(urEnqueueHostTaskExp);
    let (queue, word) = (rig.queue(PROFILING | OUT_OF_ORDER), rig.usm(UR_USM_TYPE_HOST, 4));
    let mix = rig.kernel(c"mix").pointer(0, word).value(1, 1_u32);
    let before = queue.launch(mix, 1, &[&queue.fill(word, &[0], 4, &[])]);
    let task = enqueue!(urEnqueueHostTaskExp(queue.0, Some(double), word, null()), &[&before]);
    let behind = queue.launch(mix, 1, &[&task]);
    let Times { start, end, .. } = task.times().ordered();
    assert!(
        [before.end(), start, start + PAUSE.as_nanos() as u64 - 10_000, end, behind.start()]
            .is_sorted(),
        "{start} to {end}"
    );
    assert_eq!(queue.read::<u32>(word, 1), [7]);
}

fn reusable(rig: &Rig, flags: ur_exp_event_flags_t) -> Event {
    needs!(urEventCreateExp);
    let description =
        ur_exp_event_desc_t { stype: UR_STRUCTURE_TYPE_EXP_EVENT_DESC, pNext: null(), flags };
    Event(get!(urEventCreateExp(rig.context, rig.device, &description)))
}

fn signal(queue: Queue, event: &Event) {
    let mut same = event.0;
    ok!(urEnqueueEventsWaitWithBarrierExt(queue.0, null(), 0, null(), &mut same));
    assert_eq!(same, event.0);
}

/// intel/llvm#20309
fn reusable_events_time_each_round(rig: &Rig) {
    let [begin, end] = [(); 2].map(|()| reusable(rig, UR_EXP_EVENT_FLAG_ENABLE_PROFILING));
    let (queue, (kernel, took)) = (rig.queue(IN_ORDER), rig.spin(0));
    rig.warm_clock();
    for round in 0..1000_u64 {
        let called = rig.now();
        signal(queue, &begin);
        Launch::new(queue, kernel.value(0, 1000 * (round % 7 * 30)), &[1]).post();
        signal(queue, &end);
        let (begin, end) = (begin.times().ordered(), end.times().ordered());
        let (returned, took) = (rig.now(), queue.read::<u64>(took, 1)[0]);
        assert!(
            [called, begin.submit, begin.end, end.start, returned].is_sorted(),
            "round {round}: {begin:?}, {end:?}"
        );
        // The clock may be uncertain by a few microseconds.
        assert!(
            end.start - begin.end + 20_000 >= took,
            "round {round} took {took}: {begin:?}, {end:?}"
        );
    }
    let untimed = reusable(rig, 0);
    signal(queue, &untimed);
    refused!(
        UR_RESULT_ERROR_PROFILING_INFO_NOT_AVAILABLE,
        urEventGetProfilingInfo(untimed.0, UR_PROFILING_INFO_COMMAND_END, 0, null_mut(), &mut 0)
    );
    signal(rig.queue(PROFILING), &untimed);
    untimed.times().ordered();
}

fn a_wait_is_for_the_signal_before_it(rig: &Rig) {
    let (event, gate, [free, held, waiting]) =
        (reusable(rig, 0), rig.gate(), [APART, IN_ORDER, IN_ORDER].map(|it| rig.queue(it)));
    waiting.barrier(&[&event]).wait();
    held.launch(gate.kernel, 1, &[]);
    signal(held, &event);
    let behind = waiting.barrier(&[&event]);
    signal(free, &event);
    event.wait();
    assert_ne!(behind.status(), UR_EVENT_STATUS_COMPLETE);
    gate.open();
    behind.wait();

    // Whatever else is where the event goes is not taken for one.
    let mut fresh = 0x1234 as ur_event_handle_t;
    ok!(urEnqueueEventsWaitWithBarrierExt(free.0, null(), 0, null(), &mut fresh));
    Event(fresh).wait();
}

fn a_device_waits_for_all_its_queues(rig: &Rig) {
    needs!(urDeviceWaitExp);
    let (kernel, queues) =
        (rig.spin(5_000_000).0, [PROFILING, PROFILING | OUT_OF_ORDER].map(|it| rig.queue(it)));
    let events = [0, 1, 1].map(|index| queues[index].launch(kernel, 1, &[]));
    ok!(urDeviceWaitExp(rig.device));
    let returned = rig.now();
    assert!(
        events
            .iter()
            .all(|event| event.status() == UR_EVENT_STATUS_COMPLETE && event.end() <= returned)
    );
}
