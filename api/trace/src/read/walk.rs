//! Turns a file's records into items.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::layout::Layout;
use super::records::damaged;
use super::timebase::{Timebase, bounded};
use super::{File, Item, Labels, Point, Progress, Records, Role, Slice, Span, Summary};
use crate::record::{Call, Command, Interval, Place, Record, Track, Work};

/// One adapter library's part of a file.
struct Source {
    timebase: Timebase,
    /// For each of its devices: the file's number for it, and its corrections so far.
    devices: Vec<(u32, u64)>,
    labels: FxHashMap<u32, u32>,
    unfinished: Option<u64>,
}

impl Source {
    fn call(&self, Call { start, length, .. }: Call) -> Span {
        let (start, end) =
            (self.timebase.stamp(start), self.timebase.stamp(start.saturating_add(length)));
        Span { start, end: end.max(start) }
    }

    fn interval(&self, Interval { start, length }: Interval) -> Span {
        let start = self.timebase.time(start);
        Span { start, end: bounded(i128::from(start) + i128::from(length)) }
    }

    fn track(&self, track: Track) -> Option<Track> {
        Some(Track { device: self.devices.get(track.device as usize)?.0, ..track })
    }

    fn label(&self, labels: &mut Labels, work: Work, track: Track) -> u32 {
        let named =
            if let Work::Kernel(kernel) = work { self.labels.get(&kernel.name) } else { None };
        named.copied().unwrap_or_else(|| labels.of_work(work, track.queue))
    }
}

struct Walk<'a, F> {
    labels: &'a mut Labels,
    take: F,
    layout: Layout,
    tracks: FxHashMap<Track, u32>,
    calls: u64,
    summary: Summary,
}

impl File {
    /// Hands over all that the file holds, up to any damage.
    pub fn walk(
        &self,
        labels: &mut Labels,
        progress: Progress<'_>,
        take: impl FnMut(Item<'_>, &Labels),
    ) -> crate::Result<Summary> {
        let (layout, tracks, calls, summary) = Default::default();
        let mut walk = Walk { labels, take, layout, tracks, calls, summary };
        let (mut records, mut sources, mut told) =
            (Records::open(&self.path)?, FxHashMap::default(), 0);
        while walk.summary.damage.is_none() {
            let at = records.position();
            if at - told > 1 << 20 {
                progress(at - std::mem::replace(&mut told, at));
            }
            let understood = match records.next() {
                None => break,
                Some(Ok((id, Record::Process(process)))) => {
                    let (timebase, (devices, labels, unfinished)) =
                        (Timebase::new(process.clock, self.shift), Default::default());
                    let earlier =
                        sources.insert(id, Source { timebase, devices, labels, unfinished });
                    earlier.map_or(Ok(()), |_| Err(damaged(at)))
                }
                Some(Ok((id, record))) => sources
                    .get_mut(&id)
                    .and_then(|source| walk.record(source, record))
                    .ok_or_else(|| damaged(at)),
                Some(Err(why)) => Err(why),
            };
            walk.summary.damage = understood.err().map(|why| why.0);
        }
        progress(self.size.saturating_sub(told));

        let Walk { mut summary, layout, .. } = walk;
        (summary.rows, summary.corrections) = (layout.rows, layout.corrections);
        let mut doubt = 0;
        for source in sources.values() {
            summary.cut |= source.unfinished.is_none();
            summary.unfinished = summary.unfinished.saturating_add(source.unfinished.unwrap_or(0));
            summary.corrections =
                source.devices.iter().fold(summary.corrections, |sum, it| sum.saturating_add(it.1));
            summary.steps_back = summary.steps_back.max(source.timebase.steps_back);
            doubt = source.timebase.doubt.max(doubt);
        }
        summary.uncertainty_ns = summary.uncertainty_ns.saturating_add(doubt);
        Ok(summary)
    }
}

impl<F: FnMut(Item<'_>, &Labels)> Walk<'_, F> {
    /// Gives `None` for a record that refers to what there is not.
    fn record(&mut self, source: &mut Source, record: Record) -> Option<()> {
        match record {
            Record::Process(_) => return None,
            Record::Device(device) => {
                source.devices.push((self.summary.devices.len() as u32, 0));
                self.summary.devices.push(*device);
            }
            Record::Name(id, name) => _ = source.labels.insert(id, self.labels.of_kernel(name)),
            Record::Sync(sync) => source.timebase.add(sync),
            Record::Command(command) => self.command(source, &command)?,
            Record::Edge(edge) => {
                let (place, after) =
                    (self.point(source, edge.place)?, self.point(source, edge.after)?);
                (self.take)(Item::Edge(place, after, source.timebase.time(edge.done)), self.labels);
            }
            Record::Wait(wait) => {
                let after: Option<SmallVec<[_; 4]>> =
                    wait.after.iter().map(|&it| self.point(source, it)).collect();
                (self.take)(
                    Item::Wait(wait.call.thread, source.call(wait.call), wait.kind, &after?),
                    self.labels,
                );
            }
            Record::Health(health) => {
                source.devices.get_mut(health.device as usize)?.1 = health.corrections;
                self.summary.uncertainty_ns = self.summary.uncertainty_ns.max(health.uncertainty);
            }
            Record::Dropped(count) => {
                self.summary.dropped = self.summary.dropped.saturating_add(count)
            }
            Record::End(unfinished) => source.unfinished = Some(unfinished),
        }
        Some(())
    }

    fn point(&mut self, source: &Source, place: Place) -> Option<Point> {
        let next = self.tracks.len() as u32;
        Some((*self.tracks.entry(source.track(place.track)?).or_insert(next), place.number))
    }

    fn command(&mut self, source: &Source, command: &Command) -> Option<()> {
        let ran = command
            .ran
            .iter()
            .map(|&(place, it)| Some((self.point(source, place)?, source.interval(it))));
        let ran: SmallVec<[_; 4]> = ran.collect::<Option<_>>()?;
        let mut track = source.track(command.ran.first()?.0.track)?;
        let whole = ran
            .iter()
            .map(|it| it.1)
            .reduce(|a, b| Span { start: a.start.min(b.start), end: a.end.max(b.end) })?;
        let role = match command.work {
            _ if !command.nodes.is_empty() => Role::Envelope,
            Work::Graph(_) => Role::Graph,
            Work::Batch(_) => {
                track.lane = 0;
                Role::Command
            }
            _ => Role::Command,
        };
        self.calls += 1;

        let call = source.call(command.call);
        let mut slice = |role, work, mut span: Span, earliest| {
            let row = self.layout.place(track, role, &mut span, earliest);
            let own = [(ran[0].0, span)];
            let slice = Slice {
                span,
                work,
                label: source.label(self.labels, work, track),
                row: &self.layout.rows[row],
                correlation: self.calls,
                thread: command.call.thread,
                call,
                ran: match role {
                    Role::Envelope => &[],
                    _ if ran.len() > 1 => &ran,
                    _ => &own,
                },
            };
            (self.take)(Item::Slice(slice), self.labels);
            span
        };
        let whole = slice(role, command.work, whole, call.start);
        let mut nodes =
            Vec::from_iter(command.nodes.iter().map(|&(work, it)| (work, source.interval(it))));
        nodes.sort_by_key(|node| node.1);
        nodes.into_iter().for_each(|(work, span)| _ = slice(Role::Node, work, span, whole.start));
        Some(())
    }
}
