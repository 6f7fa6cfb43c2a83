//! When and how much to collect, and finalization.
//!
//! Marks are sticky: a marked object is old. A young collection marks from the roots and from the old objects written
//! since the last one, and sweeps only the blocks allocated into. A full cycle changes the epoch, which unmarks
//! everything at once, then marks and sweeps in slices; no young collection runs meanwhile, so one barrier and one
//! remembered set serve both.

use std::collections::VecDeque;

use super::finalizers::NativeFinalizers;
use super::headroom::get_check_interval;
use super::marker::Worklists;
use super::{Attention, Event, Gc, Header, Heap, Marker, Object, Str, Table, Value};
use crate::pointer::Pointer;

/// The least allocation between young collections. It is reused while it is still in the cache.
const NURSERY_BYTES: usize = 1 << 20;
/// A large heap waits for up to this much, so that more has died. Marking all of it takes a few milliseconds.
const LARGEST_NURSERY: usize = 2 << 20;
/// The allocation between two slices of a full cycle, and so the work in one: a millisecond or two.
const SLICE_BYTES: usize = 64 << 10;
/// How often marking goes back to the roots in slices, before it finishes in one go.
const MOST_ROUNDS: usize = 8;
/// Bytes marked for each byte allocated during a full cycle, so that the heap grows by an eighth meanwhile.
const MARK_RATE: usize = 8;
/// Sweeping a byte costs far less than marking one.
const SWEEP_RATE: usize = 32;
/// A smaller heap is not worth a full cycle while young collections run.
const SMALLEST_OLD_HEAP: usize = 4 << 20;
const SMALLEST_CYCLE: usize = 64 << 10;
/// A native finalizer usually releases memory that the heap does not count, so pacing treats each as this many bytes.
const NATIVE_FINALIZER_DEBT: usize = 1 << 10;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Mode {
    Generational,
    /// Every cycle traces the whole heap.
    Incremental,
}

/// What `collectgarbage` controls.
pub struct Pacing {
    pub mode: Mode,
    pub running: bool,
    /// A full cycle starts when the heap is this many percent of its size after the last.
    pub pause: usize,
    /// Scales the work in a slice, in percent.
    pub step_multiplier: usize,
    /// Collects after very little allocation, to expose missing roots and barriers.
    pub stress: bool,
}

impl Default for Pacing {
    fn default() -> Pacing {
        Pacing { mode: Mode::Generational, running: true, pause: 200, step_multiplier: 100, stress: false }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Idle,
    Marking,
    Sweeping,
}

pub(super) struct Collector {
    epoch: u8,
    phase: Phase,
    work: Worklists,
    /// How often this cycle's marking has gone back to the roots.
    rounds: usize,
    /// Allocation that this cycle has not yet done the work for.
    owed: usize,
    /// The heap's size at which the next step is due.
    step_threshold: usize,
    /// Its size at which to request a poll, for that step or for a headroom check.
    threshold: usize,
    /// Its size after the last step, and after the last full cycle.
    after_step: usize,
    after_cycle: usize,
    /// Most of the code and stacks in that. They cost little to trace, and so earn the heap no room for garbage.
    inert: usize,
    /// What the last full cycle scanned of weak tables. It is inert too, or each cycle would leave room for more dead
    /// entries than the one before, and the tables would keep growing.
    weak_table_bytes: usize,
    /// Objects to finalize once unreachable, oldest first. The first `settled` are old.
    finalizable: Vec<Value>,
    settled: usize,
    native_finalizers: NativeFinalizers,
    /// How many of those there were after the last full cycle.
    finalizer_count_after_cycle: usize,
    /// Unreachable objects in the order of their finalization.
    doomed: VecDeque<Value>,
    steps: usize,
    was_young: bool,
}

impl Default for Collector {
    fn default() -> Collector {
        Collector {
            epoch: 1,
            phase: Phase::Idle,
            work: Worklists::default(),
            rounds: 0,
            owed: 0,
            step_threshold: SMALLEST_CYCLE * 4,
            threshold: SMALLEST_CYCLE * 4,
            after_step: 0,
            after_cycle: 0,
            inert: 0,
            weak_table_bytes: 0,
            finalizable: Vec::new(),
            settled: 0,
            native_finalizers: NativeFinalizers::default(),
            finalizer_count_after_cycle: 0,
            doomed: VecDeque::new(),
            steps: 0,
            was_young: false,
        }
    }
}

/// Marks everything that the runtime holds.
pub type Roots<'a> = &'a dyn Fn(&mut Marker);

impl Heap {
    /// Keeps an interned string that was found dead but not yet swept.
    #[inline(always)]
    pub(super) fn revive(&self, string: Gc<Str>) {
        if self.collector.phase == Phase::Sweeping && string.header.mark.get() & self.collector.epoch == 0 {
            string.header.mark.set(self.collector.epoch);
        }
    }

    /// Asks for a step if enough has been allocated. Call it after allocating native memory.
    #[inline]
    pub fn check_debt(&self) {
        if self.total_bytes() >= self.collector.threshold {
            self.attention.request(Attention::COLLECT);
        }
    }

    /// Brings the next step nearer, as allocating `bytes` would have.
    pub fn add_debt(&mut self, bytes: usize) {
        if self.pacing.running {
            self.collector.step_threshold = self.collector.step_threshold.saturating_sub(bytes);
            self.collector.threshold = self.collector.threshold.min(self.collector.step_threshold);
            self.check_debt();
        }
    }

    /// Whether a poll that was requested is for a step, and not only for a headroom check.
    pub fn is_step_due(&self) -> bool {
        self.pacing.running && (self.total_bytes() >= self.collector.step_threshold || !self.is_headroom_check_due())
    }

    /// Call this after changing the size at which a step or a headroom check is due.
    pub(super) fn update_threshold(&mut self) {
        self.collector.threshold = self.collector.step_threshold.min(self.next_headroom_check);
        self.attention.clear(Attention::COLLECT);
    }

    /// Does the next piece of work, and returns whether that ended a collection.
    pub fn collect_step(&mut self, roots: Roots) -> bool {
        let (now, is_in_cycle) = (self.total_bytes(), self.collector.phase != Phase::Idle);
        let owed = if is_in_cycle { self.collector.owed + now.saturating_sub(self.collector.after_step) } else { 0 };
        // One large allocation is paid for over many steps, as long as that keeps the heap within bounds.
        let paid = owed.saturating_sub(now / 4).max(SLICE_BYTES);
        self.collector.owed = owed.saturating_sub(paid);
        self.collect_slice(roots, paid)
    }

    /// As [`Heap::collect_step`], with the work that allocating `debt` bytes calls for.
    pub fn collect_slice(&mut self, roots: Roots, debt: usize) -> bool {
        let debt = (debt / 100).max(1).saturating_mul(self.pacing.step_multiplier.max(1));
        self.collector.steps += 1;
        let mut rescanned = 0;
        if self.collector.phase == Phase::Idle {
            let stressed = self.pacing.stress && self.collector.steps.is_multiple_of(64);
            if self.pacing.mode == Mode::Incremental || self.is_full_cycle_due() || stressed {
                self.start_cycle(roots);
            } else {
                rescanned = self.collect_young(roots);
            }
        }
        if self.collector.phase != Phase::Idle {
            self.advance_cycle(roots, if self.pacing.stress { debt / 64 } else { debt });
        }
        self.pace(rescanned);
        self.collector.phase == Phase::Idle
    }

    /// Frees everything that is unreachable now. A stop leaves the rest to later steps.
    pub fn collect_all(&mut self, roots: Roots) {
        if self.finish_cycle(roots) {
            self.start_cycle(roots);
            self.finish_cycle(roots);
            self.trim_pools();
        }
        self.pace(0);
    }

    /// Whether the last step was a young collection, rather than part of a full cycle.
    pub fn collected_young(&self) -> bool {
        self.collector.was_young
    }

    /// Returns whether it did, rather than stop.
    fn finish_cycle(&mut self, roots: Roots) -> bool {
        while self.collector.phase != Phase::Idle {
            self.advance_cycle(roots, SLICE_BYTES);
            if self.attention.is_stopping() {
                break;
            }
        }
        self.collector.phase == Phase::Idle
    }

    /// Whether the old generation has outgrown its size after the last full cycle. Native finalizers count in both.
    fn is_full_cycle_due(&self) -> bool {
        let Collector { after_step, finalizer_count_after_cycle, ref native_finalizers, .. } = self.collector;
        // The young ones have yet to survive a collection.
        let young_count = self.collector.finalizable.len() - self.collector.settled;
        let debt = native_finalizers.count_entries().saturating_sub(young_count) * NATIVE_FINALIZER_DEBT;
        let allowance = (finalizer_count_after_cycle * NATIVE_FINALIZER_DEBT / 100).saturating_mul(self.pacing.pause);
        after_step + debt >= self.next_cycle_at().saturating_add(allowance).max(SMALLEST_OLD_HEAP)
    }

    fn next_cycle_at(&self) -> usize {
        let Collector { after_cycle, inert, .. } = self.collector;
        ((after_cycle - inert) / 100).saturating_mul(self.pacing.pause).saturating_add(inert)
    }

    /// Sets the size at which to ask for the next step. Call it after changing [`Heap::pacing`] or [`Heap::limit`].
    pub fn repace(&mut self) {
        self.pace(0);
    }

    /// `rescanned` is what the last young collection read of old objects: the next waits for as much allocation, which
    /// keeps filling a large table linear.
    fn pace(&mut self, rescanned: usize) {
        let now = self.total_bytes();
        let next = match (self.collector.phase, self.pacing.mode) {
            _ if !self.pacing.running => usize::MAX,
            _ if self.pacing.stress => now + 1 + now / 256 + rescanned / 4,
            (Phase::Idle, Mode::Generational) => now + NURSERY_BYTES.max(rescanned).max(LARGEST_NURSERY.min(now / 16)),
            (Phase::Idle, Mode::Incremental) => self.next_cycle_at().max(now + SMALLEST_CYCLE.min(now / 4)),
            _ => now + if self.collector.owed > 0 { SLICE_BYTES / 8 } else { SLICE_BYTES },
        };
        self.remembered.restart_counts();
        self.collector.after_step = now;
        self.collector.step_threshold = if self.are_pools_over_limit() { 0 } else { next.min(self.limit) };
        self.next_headroom_check = self.next_headroom_check.min(now + get_check_interval(now));
        self.update_threshold();
    }

    pub(super) fn marker(&mut self) -> Marker<'_> {
        Marker {
            epoch: self.collector.epoch,
            work: &mut self.collector.work,
            regions: &mut self.regions,
            names: &self.names,
        }
    }

    fn collect_young(&mut self, roots: Roots) -> usize {
        self.collector.was_young = true;
        let rescanned = self.finish_marking(roots, false);
        self.regions.sweep_young();
        self.start_sweep(false);
        self.sweep(self.collector.epoch, usize::MAX);
        rescanned
    }

    fn start_cycle(&mut self, roots: Roots) {
        self.collector.epoch ^= Header::PERMANENT;
        self.collector.phase = Phase::Marking;
        (self.collector.rounds, self.collector.owed) = (0, 0);
        self.collector.work.gray.clear();
        self.remembered.objects.clear();
        self.remembered.values.clear();
        self.regions.clear_marks();
        roots(&mut self.marker());
    }

    fn advance_cycle(&mut self, roots: Roots, debt: usize) {
        self.collector.was_young = false;
        if self.collector.phase == Phase::Marking {
            if !self.mark_slice(roots, debt.saturating_mul(MARK_RATE)) {
                return;
            }
            self.finish_marking(roots, true);
            self.regions.sweep_all();
            self.start_sweep(true);
            self.collector.phase = Phase::Sweeping;
        }
        if self.sweep(self.collector.epoch, debt.saturating_mul(SWEEP_RATE)) {
            self.strings.trim();
            let Collector { native_finalizers, doomed, .. } = &self.collector;
            self.collector.finalizer_count_after_cycle = native_finalizers.count_entries().saturating_sub(doomed.len());
            self.collector.phase = Phase::Idle;
            let inert = self.external_bytes / 4 * 3 + self.collector.weak_table_bytes.min(self.bytes) / 8 * 7;
            (self.collector.after_cycle, self.collector.inert) = (self.total_bytes(), inert);
        }
    }

    /// Returns whether so little is left to mark that it can be done in one go.
    fn mark_slice(&mut self, roots: Roots, budget: usize) -> bool {
        let left = budget.saturating_sub(self.marker().drain(budget));
        if !self.collector.work.is_done() || !self.marker().filter_candidates(left) {
            return false;
        }
        // What the script has written and made meanwhile is marked in slices too.
        self.collector.rounds += 1;
        let Collector { epoch, work, rounds, .. } = &mut self.collector;
        work.gray.extend(self.remembered.objects.drain(..).filter(|object| object.header.mark.get() & *epoch != 0));
        let mut marker = Marker { epoch: *epoch, work, regions: &mut self.regions, names: &self.names };
        self.remembered.values.drain(..).for_each(|value| marker.value(value));
        roots(&mut marker);
        marker.drain(left);
        work.is_done() || *rounds > MOST_ROUNDS
    }

    /// Call this before moving a table's entries, which a cycle may be part of the way through.
    #[inline]
    pub(super) fn before_moving(&mut self, table: Gc<Table>) {
        if self.collector.phase == Phase::Marking {
            self.barrier(table.erase());
        }
    }

    /// The part that runs without the script in between. Returns the bytes of remembered objects that it read.
    fn finish_marking(&mut self, roots: Roots, everything: bool) -> usize {
        let Collector { epoch, work, finalizable, settled, native_finalizers, doomed, weak_table_bytes, .. } =
            &mut self.collector;
        let mut marker = Marker { epoch: *epoch, work, regions: &mut self.regions, names: &self.names };
        roots(&mut marker);
        let first = if everything { 0 } else { *settled };
        let finalizer_of = |value: Value| native_finalizers.get(value.as_native()?);
        for &value in finalizable[first..].iter().chain(&*doomed) {
            marker.value(finalizer_of(value).into());
        }
        doomed.iter().for_each(|&value| marker.value(value));
        self.remembered.values.drain(..).for_each(|value| marker.value(value));
        let written = self.remembered.objects.drain(..).filter(|object| object.header.mark.get() & *epoch != 0);
        let rescanned = written.map(|object| marker.trace(object)).sum();
        marker.release_marked_regions();
        marker.drain(usize::MAX);

        // Weak values go before objects are resurrected for their finalizers, and weak keys after.
        let clear_values = |marker: &mut Marker| std::mem::take(&mut marker.work.value_candidates).clear_dead(marker);
        clear_values(&mut marker);
        let dead: Vec<Value> = finalizable.extract_if(first.., |value| !marker.is_marked(*value)).collect();
        *settled = finalizable.len();
        marker.values(&dead);
        doomed.extend(dead.into_iter().rev());
        marker.drain(usize::MAX);
        clear_values(&mut marker);
        std::mem::take(&mut marker.work.key_candidates).clear_dead(&mut marker);
        if everything {
            *weak_table_bytes = marker.work.weak_table_bytes;
        }
        marker.work.finish();
        self.watches.forget_dead(*epoch, everything);
        rescanned
    }

    /// Marks `value` for finalization if its new metatable has a `__gc`.
    #[inline(always)]
    pub(super) fn note_finalizer(&mut self, object: Gc<Object>, value: Value, metatable: Option<Gc<Table>>) {
        if metatable.is_some_and(|metatable| !metatable.handler(&self.names, Event::Gc).is_nil())
            && !object.header.has(Header::FINALIZABLE)
        {
            object.header.set(Header::FINALIZABLE);
            self.collector.finalizable.push(value);
        }
    }

    /// Has `finalizer` called with `pointer` once its region is unreachable. Nil cancels that.
    pub fn set_region_finalizer(&mut self, pointer: Pointer, finalizer: Value) {
        if self.collector.native_finalizers.set(pointer, finalizer) {
            self.collector.finalizable.push(pointer.into());
            self.add_external(NativeFinalizers::ENTRY_BYTES);
            self.add_debt(NATIVE_FINALIZER_DEBT);
        } else {
            // The entry may be old, and then a young collection would not mark a young `finalizer`.
            self.marker().value(finalizer);
        }
    }

    /// The next object to finalize, with its finalizer if it is native data.
    pub fn next_to_finalize(&mut self) -> Option<(Value, Option<Value>)> {
        let value = self.collector.doomed.pop_front()?;
        if let Some(object) = value.as_object() {
            object.header.clear(Header::FINALIZABLE);
        }
        let finalizer = value.as_native().and_then(|pointer| self.collector.native_finalizers.remove(pointer));
        if finalizer.is_some() {
            self.remove_external(NativeFinalizers::ENTRY_BYTES);
        }
        Some((value, finalizer))
    }

    /// Queues every object that has a finalizer, as when a context closes.
    pub fn doom_everything(&mut self) {
        self.collector.doomed.extend(self.collector.finalizable.drain(..).rev());
        self.collector.settled = 0;
    }
}
