//! Reads a file's ranges into memory, and skips the adapters' chunks unread.

use rustc_hash::FxHashMap;

use super::sites::Stacks;
use super::{END_OF_TRACE, Instance, NO_PARENT, NO_STACK, Ranges, nest};
use crate::Result;
use crate::fact::Fact;
use crate::range::{self, InstanceWithStack, Name, OTHER_NAMES, RangeFact, State};
use crate::read::sites::SourceStacks;
use crate::read::timebase::Timebase;
use crate::read::{Entry, File, Sites, Span};
use crate::record::Record;

/// The most instances that are read of one file. Each takes 48 bytes.
pub(crate) const MAX_INSTANCES: usize = 12_000_000;
/// The index of [`OTHER_NAMES`], which also stands for a name that the trace lacks.
const UNNAMED: u16 = 0;

/// What the records of one source have said so far.
struct Source {
    timebase: Timebase,
    /// For each of the source's ids for names, the index in [`Ranges::names`].
    names: FxHashMap<u32, u16>,
    /// Where each open instance lies among its thread's, by its thread, name and number.
    open: FxHashMap<(u32, u32, u64), usize>,
    modules: SourceStacks,
    /// For each of the source's numbers for stacks, the index in [`Loader::stacks`].
    stacks: FxHashMap<u32, u32>,
}

#[derive(Default)]
struct Loader {
    ranges: Ranges,
    stacks: Stacks,
    instance_count: usize,
}

impl Ranges {
    /// Reads the ranges that come before any damage. The walk reports the damage.
    pub fn load(file: &File, sites: &mut Sites) -> Result<Self> {
        let mut loader = Loader::default();
        let mut sources = FxHashMap::<u32, Source>::default();
        let mut entries = file.entries()?;
        while let Some(Ok((source_id, entry))) = entries.next() {
            match (entry, sources.get_mut(&source_id)) {
                (Entry::Record(Record::Process(process)), _) => {
                    let source = Source {
                        timebase: Timebase::new(process.clock, file.axis_shift),
                        names: FxHashMap::default(),
                        open: FxHashMap::default(),
                        modules: SourceStacks::default(),
                        stacks: FxHashMap::default(),
                    };
                    sources.insert(source_id, source);
                }
                (Entry::Record(Record::Device(_)), _) => {
                    sources.remove(&source_id);
                    entries.skip_chunk();
                }
                (_, None) => entries.skip_chunk(),
                (Entry::Record(Record::Sync(sync)), Some(source)) => {
                    source.timebase.add_sync(sync);
                    loader.convert(source, sync.time);
                }
                (Entry::Fact(Fact::Range(fact)), Some(source)) => loader.read(source, fact),
                (Entry::Fact(Fact::Module(module)), Some(source)) => {
                    source.modules.add_module(*module)
                }
                (Entry::Fact(Fact::Stack(stack)), Some(source)) => {
                    let index = loader.stacks.add(source.modules.site_and_callers(&stack, sites));
                    source.stacks.insert(stack.number, index);
                }
                _ => {}
            }
        }

        let mut ranges = Self { sites: loader.stacks.into_sites(), ..loader.ranges };
        for instances in ranges.threads.values_mut() {
            ranges.irregular.left_out += nest::nest(instances);
        }
        Ok(ranges)
    }
}

impl Loader {
    fn read(&mut self, source: &mut Source, fact: RangeFact) {
        match fact {
            RangeFact::Name(id, name) => {
                source.names.insert(id, self.add_name(name));
            }
            RangeFact::Instances(thread, instances) => {
                self.reserve_unnamed();
                for instance in instances {
                    self.add_instance(source, thread, (instance, None));
                }
            }
            RangeFact::InstancesWithStacks(thread, instances) => {
                self.reserve_unnamed();
                for instance in instances {
                    self.add_instance(source, thread, instance);
                }
            }
            RangeFact::StrayEnds(count) => {
                let stray_ends = &mut self.ranges.irregular.stray_ends;
                *stray_ends = stray_ends.saturating_add(count);
            }
            RangeFact::Trigger(trigger) => self.ranges.trigger = Some(trigger),
            RangeFact::Switch(time) => {
                let time = self.convert(source, time);
                self.switch_capture(time);
            }
        }
    }

    /// Puts a time on the run's axis, and notes that the file reaches it.
    fn convert(&mut self, source: &Source, time: u64) -> u64 {
        let time = source.timebase.convert_time(time);
        self.ranges.latest = self.ranges.latest.max(time);
        time
    }

    /// Makes [`OTHER_NAMES`] the first name. A file without ranges has no names at all.
    fn reserve_unnamed(&mut self) {
        if self.ranges.names.is_empty() {
            self.ranges.names.push(Name { text: OTHER_NAMES.into(), ..Name::default() });
        }
    }

    fn add_name(&mut self, name: Name) -> u16 {
        self.reserve_unnamed();
        let Ok(index) = u16::try_from(self.ranges.names.len()) else {
            return UNNAMED;
        };
        self.ranges.names.push(name);
        index
    }

    fn add_instance(&mut self, source: &mut Source, thread: u32, recorded: InstanceWithStack) {
        let (range::Instance { name, number, span, state }, stack) = recorded;
        let stack = stack.and_then(|number| source.stacks.get(&number.get()).copied());
        let start = self.convert(source, span.start);
        let end = match state {
            State::Open => END_OF_TRACE,
            _ => self.convert(source, span.start.saturating_add(span.length)),
        };
        let instance = Instance {
            span: Span { start, end },
            number,
            device_ns: 0,
            commands: 0,
            parent: NO_PARENT,
            stack: stack.unwrap_or(NO_STACK),
            name: source.names.get(&name).copied().unwrap_or(UNNAMED),
            state,
            device_is_upper_bound: false,
        };

        if let Some(stack) = stack {
            self.stacks.note_range(stack, instance.name);
        }

        let key = (thread, name, number);
        let earlier = source.open.remove(&key);
        if earlier.is_none() && self.instance_count == MAX_INSTANCES {
            self.ranges.irregular.left_out += 1;
            return;
        }
        let instances = self.ranges.threads.entry(thread).or_default();
        if let Some(index) = earlier {
            instances[index] = instance;
            return;
        }
        if state == State::Open {
            source.open.insert(key, instances.len());
        }
        instances.push(instance);
        self.instance_count += 1;
    }

    fn switch_capture(&mut self, time: u64) {
        match self.ranges.captured.last_mut() {
            Some(last) if last.end == END_OF_TRACE => last.end = time.max(last.start),
            last => {
                let start = last.map_or(time, |last| time.max(last.end));
                self.ranges.captured.push(Span { start, end: END_OF_TRACE });
            }
        }
    }
}
