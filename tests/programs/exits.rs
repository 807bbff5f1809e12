//! Programs that end in every way, with a kernel in flight that would outlast any test.

use std::ffi::c_void;
use std::sync::Mutex;
use std::time::Duration;
use std::{fs, process, thread};

use urtick_conformance::handles::{Event, Queue};
use urtick_conformance::rig::{PROFILING, Rig};
use urtick_conformance::{call, ok};
use urtick_sys::*;

/// All that a program has made.
struct Objects(#[allow(dead_code)] Vec<Event>, #[allow(dead_code)] Rig);

// SAFETY: only one thread uses it at a time.
unsafe impl Send for Objects {}

static OBJECTS: Mutex<Option<Objects>> = Mutex::new(None);

extern "C" fn release() {
    drop(OBJECTS.lock().unwrap().take());
}

/// Handlers run in reverse, so this one runs after the adapter's and the driver's, as libsycl's do.
pub fn release_last() {
    // SAFETY: it is a plain function.
    unsafe { libc::atexit(release) };
}

extern "C" fn exit_now(_: ur_event_handle_t, _: ur_execution_info_t, _: *mut c_void) {
    process::exit(0);
}

pub fn exit(how: &str) {
    let rig = Rig::new().unwrap();
    let (queue, [short, endless]) =
        (rig.queue(PROFILING), [50_000_000, 3_600_000_000_000].map(|it| rig.spin(it).0));
    let events = Vec::from([short, endless].map(|kernel| queue.launch(kernel, 1, &[])));
    let (first, queue) = (events[0].0, queue.0 as usize);
    if how == "in-callback" {
        ok!(urEventSetCallback(
            first,
            UR_EXECUTION_INFO_COMPLETE,
            Some(exit_now),
            std::ptr::null_mut()
        ));
        Queue(queue as _).finish();
    }
    events[0].end();
    *OBJECTS.lock().unwrap() = Some(Objects(events, rig));
    match how {
        "from-a-thread" => {
            thread::spawn(|| {
                thread::sleep(Duration::from_millis(50));
                process::exit(0)
            });
            Queue(queue as _).finish();
        }
        // SAFETY: the first reference is given up for the loader that took it, which calls no more.
        "after-dlclose" => unsafe {
            let name = std::ffi::CString::new(std::env::var(super::ADAPTER).unwrap()).unwrap();
            let library = libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            assert_eq!([libc::dlclose(library), libc::dlclose(library)], [0, 0]);
            // The adapter's threads go on.
            thread::sleep(Duration::from_millis(300));
        },
        // SAFETY: the child only calls the adapter and exits, which is what is tested.
        "in-a-forked-child" => unsafe {
            let (child, mut status) = (libc::fork(), -1);
            if child == 0 {
                assert_eq!(call!(urQueueFinish(queue as _)), UR_RESULT_ERROR_DEVICE_NOT_AVAILABLE);
                assert!(urtick_conformance::api::last_error().contains("a forked child"));
                release();
                process::exit(0);
            }
            assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
        },
        _ => assert!(["in-flight", "releasing-last"].contains(&how)),
    }
}

/// The name, blocked signals and count of wake-ups of each of the adapter's threads.
fn threads() -> Vec<(String, u64, String)> {
    let each = |task: std::io::Result<fs::DirEntry>| {
        let status = fs::read_to_string(task.ok()?.path().join("status")).ok()?;
        let field = |name| {
            status.lines().find_map(|line| line.strip_prefix(name)).map(|it| it.trim().to_owned())
        };
        let name = field("Name:").filter(|it| it.starts_with("urtick-"))?;
        Some((
            name,
            u64::from_str_radix(&field("SigBlk:")?, 16).ok()?,
            field("voluntary_ctxt_switches:")?,
        ))
    };
    fs::read_dir("/proc/self/task").unwrap().filter_map(each).collect()
}

/// The adapter's threads take no signals, and once all is read they do not wake at all.
pub fn idle() {
    extern "C" fn nothing(_: ur_event_handle_t, _: ur_execution_info_t, _: *mut c_void) {}
    let rig = Rig::new().unwrap();
    let event = rig.queue(PROFILING).launch(rig.spin(200_000_000).0, 1, &[]);
    ok!(urEventSetCallback(
        event.0,
        UR_EXECUTION_INFO_COMPLETE,
        Some(nothing),
        std::ptr::null_mut()
    ));
    event.wait();
    let wanted =
        [libc::SIGINT, libc::SIGTERM, libc::SIGUSR1, libc::SIGALRM, libc::SIGCHLD, libc::SIGPIPE]
            .map(|it| 1 << (it - 1));
    let busy = threads();
    assert!(
        ["urtick-keeper", "urtick-trace"].iter().all(|name| busy.iter().any(|it| it.0 == *name)),
        "{busy:?}"
    );
    assert!(busy.iter().all(|it| wanted.iter().all(|bit| it.1 & bit != 0)), "{busy:?}");
    // The others end by themselves.
    let is_still = |_| {
        let before = threads();
        thread::sleep(Duration::from_millis(700));
        before.len() == 2 && before == threads()
    };
    assert!((0..20).any(is_still), "{:?}", threads());
}
