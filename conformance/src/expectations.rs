//! Cases that an adapter is known to fail, each with the reason. urtick's adapters have none.

/// A case's name, and why it fails.
pub type Expectation = (&'static str, &'static str);

const UNCHECKED: &str = "it does not check this, or leaves it to UR's optional validation layer";
const SILENT: &str = "the code is right, but there is no message";

/// The CUDA adapter of oneapi-src/unified-runtime at 8826ea805.
pub const UPSTREAM_CUDA: &[Expectation] = &[
    ("platform::every_slot_is_filled", "it leaves some slots null"),
    (
        "platform::handles_lead_to_the_whole_table",
        "built from source, its table lacks a slot that the packaged loader's has",
    ),
    (
        "platform::every_required_device_query_is_answered",
        "MAX_READ_WRITE_IMAGE_ARGS has no answer",
    ),
    (
        "queue::wait_lists_order_commands_across_queues",
        "a submission blocks behind the running kernel",
    ),
    ("usm::fills_repeat_any_pattern_at_any_offset", "it refuses some patterns and offsets"),
    ("usm::allocations_are_aligned_as_asked", "it refuses large alignments"),
    ("buffer::a_map_reads_and_an_unmap_writes", "it crashes"),
    ("program::a_program_describes_itself", "BINARIES does not copy the image out"),
    ("kernel::the_default_group_is_a_good_one", "it takes groups of 32 for 100,000 work-items"),
    ("kernel::a_required_group_is_the_default", "its default ignores the required size"),
    (
        "timing::the_timebase_is_the_hosts_monotonic_clock",
        "its device time counts from the base event",
    ),
    ("timing::complete_is_the_end", "it has no COMPLETE time"),
    ("timing::tiny_commands_keep_their_order", "some commands start before they are submitted"),
    ("timing::the_resolution_is_the_step_of_durations", "it reports a fixed 1000 ns"),
    ("timing::a_tag_is_one_instant", "a tag's start and end are two markers"),
    (
        "timing::tags_enclose_what_lies_between",
        "on an out-of-order queue, kernels overrun the tag after them",
    ),
    ("bad_input::null_handles", UNCHECKED),
    ("bad_input::null_pointers", UNCHECKED),
    ("bad_input::handles_of_another_kind", UNCHECKED),
    ("bad_input::short_answers", SILENT),
    ("bad_input::unknown_enumerations", SILENT),
    ("bad_input::contradictory_queue_flags", UNCHECKED),
    ("bad_input::malformed_wait_lists", UNCHECKED),
    ("bad_input::bad_allocations", "a size of 0 gets INVALID_ARGUMENT"),
    ("bad_input::bad_buffers", UNCHECKED),
    ("bad_input::ranges_out_of_bounds", SILENT),
    ("bad_input::bad_launch_sizes", SILENT),
    ("bad_input::bad_arguments", SILENT),
    ("bad_input::objects_of_another_context", UNCHECKED),
    ("bad_input::corrupt_images", UNCHECKED),
    ("bad_input::an_image_that_does_not_compile", "a failed build gets UNKNOWN"),
    ("bad_input::a_missing_kernel", SILENT),
    ("bad_input::times_without_profiling", SILENT),
    ("bad_input::a_function_that_is_not_supported", SILENT),
];
