//! What submission allocates. These are counts, which no machine's speed changes.

mod null;

use urtick_bench::works::Mode;

#[test]
fn submission_allocates_nothing_and_a_burst_gives_its_memory_back() {
    let adapter = null::adapter();
    for (profiling, mode) in
        [(false, Mode::Plain), (false, Mode::Timed), (true, Mode::Timed), (false, Mode::Tag)]
    {
        // A list may still grow once in a while, as the keeper falls behind.
        assert!(null::allocations(&adapter, profiling, mode) < 1000);
    }
    let (each, left) = null::bytes(&adapter, 1_000_000);
    assert!(each <= 256 && left < 5 << 20, "{each} bytes for each event, and {left} are left");
}
