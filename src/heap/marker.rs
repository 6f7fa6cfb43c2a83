//! Marking: finding what is reachable, in one go or in slices.

#![expect(unsafe_code)]

use std::mem::take;

use hashbrown::HashSet;

use super::pending::PendingValues;
use super::table::{CandidateList, WeakScan};
use super::{Closure, Gc, Header, Kind, Names, Object, Opaque, Str, Table, Upvalue, Value, tag};
use crate::pointer::{Pointer, RegionId, Regions};

/// What a slice is charged for a lookup that is likely to miss the cache.
const CACHE_LINE_BYTES: usize = 64;

/// What a collection has still to look at.
#[derive(Default)]
pub(super) struct Worklists {
    /// Marked objects whose contents are not.
    pub(super) gray: Vec<Gc<Object>>,
    /// Large tables that are marked up to a position.
    pub(super) unfinished: Vec<(Gc<Table>, usize)>,
    /// Tables with weak keys and strong values, and tables with weak values, that are not fully scanned.
    pub(super) ephemeron_scans: Vec<WeakScan>,
    pub(super) weak_value_scans: Vec<WeakScan>,
    /// Values of ephemeron entries, by the address of their unmarked key.
    pending_by_object: PendingValues,
    /// The same for keys that are native data, by their regions.
    pending_by_region: PendingValues,
    /// Values whose keys have been marked since.
    released: Vec<Value>,
    /// The slots whose weak key or weak value was unmarked when it was scanned.
    pub(super) key_candidates: CandidateList<true>,
    pub(super) value_candidates: CandidateList<false>,
    /// The addresses of the objects that were marked after [`Marker::watch_for_mark`].
    late_marks: HashSet<usize>,
    has_watched_objects: bool,
    /// The size of the weak tables that have been scanned, with an estimate of the garbage that they keep alive.
    pub(super) weak_table_bytes: usize,
}

impl Worklists {
    pub(super) fn is_done(&self) -> bool {
        self.gray.is_empty()
            && self.unfinished.is_empty()
            && self.released.is_empty()
            && self.ephemeron_scans.is_empty()
            && self.weak_value_scans.is_empty()
    }

    pub(super) fn finish(&mut self) {
        *self = Worklists { gray: take(&mut self.gray), ..Worklists::default() };
        self.gray.clear();
    }
}

pub struct Marker<'a> {
    pub(super) epoch: u8,
    pub(super) work: &'a mut Worklists,
    pub(super) regions: &'a mut Regions,
    pub(super) names: &'a Names,
}

impl Marker<'_> {
    #[inline(always)]
    pub fn value(&mut self, value: Value) {
        if value.is_reference() {
            match value.as_native() {
                Some(pointer) => self.pointer(pointer),
                // SAFETY: every other reference names an object.
                None => self.object(unsafe { Gc::from_address(value.payload() as usize) }),
            }
        }
    }

    #[inline]
    fn pointer(&mut self, pointer: Pointer) {
        let region = &self.regions[pointer.region()];
        if region.is_text() {
            // SAFETY: such a region starts at a string's bytes, and the string has been marked whenever it has.
            self.object(unsafe { Gc::from_address(region.start as usize - Str::BYTES_OFFSET) });
        }
        let Worklists { pending_by_region, released, .. } = &mut *self.work;
        if pending_by_region.is_unused() {
            self.regions.mark_pointer(pointer, |_| {});
        } else {
            self.regions.mark_pointer(pointer, |id| pending_by_region.release(id.0 as usize, released));
        }
    }

    pub fn values(&mut self, values: &[Value]) {
        values.iter().for_each(|&value| self.value(value));
    }

    #[inline(always)]
    pub fn object(&mut self, object: Gc<Object>) {
        let header = &object.header;
        debug_assert!(header.kind != Kind::Free, "a freed object is reachable");
        if header.mark.get() & self.epoch == 0 {
            header.mark.set(self.epoch);
            if header.kind != Kind::Str {
                self.work.gray.push(object);
            }
        }
    }

    #[inline(always)]
    pub(super) fn is_marked(&self, value: Value) -> bool {
        match value.as_native() {
            Some(pointer) => self.regions.is_marked(pointer.region()),
            None => value.as_object().is_none_or(|object| object.header.mark.get() & self.epoch != 0),
        }
    }

    /// Whether a weak table keeps `value`. Strings are values rather than objects, so it keeps them.
    #[inline(always)]
    pub(super) fn survives(&mut self, value: Value) -> bool {
        match value.tag() {
            tag::TABLE => self.is_marked(value),
            _ => self.mark_and_test_other(value),
        }
    }

    fn mark_and_test_other(&mut self, value: Value) -> bool {
        // A region that only a lock has marked must bring its string along.
        if value.tag() == tag::STRING || (value.as_native().is_some() && self.is_marked(value)) {
            self.value(value);
        }
        self.is_marked(value)
    }

    /// Has `value` marked as soon as `key` is, which it is not yet.
    pub(super) fn defer_until_marked(&mut self, key: Value, value: Value) {
        if self.is_marked(value) {
            return;
        }
        if let Some(pointer) = key.as_native() {
            self.work.pending_by_region.insert(pointer.region().0 as usize, value);
        } else if let Some(object) = key.as_object() {
            object.header.set(Header::AWAITED);
            self.work.pending_by_object.insert(object.address(), value);
        }
    }

    /// Returns the address of the unmarked `value`, if [`Marker::was_marked_late`] can answer for it from now on.
    pub(super) fn watch_for_mark(&mut self, value: Value) -> Option<usize> {
        let object = value.as_object().filter(|_| value.tag() != tag::STRING)?;
        object.header.set(Header::AWAITED);
        self.work.has_watched_objects = true;
        Some(object.address())
    }

    /// Whether a watched object has been marked and traced. It does not read the object.
    #[inline]
    pub(super) fn was_marked_late(&self, address: usize) -> bool {
        self.work.late_marks.contains(&address)
    }

    /// Releases the pending values of regions that were marked between slices, other than by a marker.
    pub(super) fn release_marked_regions(&mut self) {
        let Worklists { pending_by_region, released, .. } = &mut *self.work;
        let is_marked = |&id: &usize| self.regions.is_marked(RegionId(id as u32));
        let marked_ids: Vec<usize> = pending_by_region.iter_keys().filter(is_marked).collect();
        marked_ids.into_iter().for_each(|id| pending_by_region.release(id, released));
    }

    /// Marks what is reachable, through ephemerons too, until about `budget` bytes are visited. Returns how many were.
    pub(super) fn drain(&mut self, budget: usize) -> usize {
        let mut visited = 0;
        while visited < budget {
            let Some(object) = self.work.gray.pop() else {
                let Some(bytes) = self.advance_tables() else { break };
                visited += bytes;
                continue;
            };
            visited += self.trace(object);
            if object.header.has(Header::AWAITED) {
                self.release_key(object);
            }
        }
        visited
    }

    /// Filters candidates for about `budget` bytes of work, and returns whether all of them are filtered.
    pub(super) fn filter_candidates(&mut self, budget: usize) -> bool {
        let (mut keys, mut values) = (take(&mut self.work.key_candidates), take(&mut self.work.value_candidates));
        let visited = keys.filter(budget, self);
        values.filter(budget.saturating_sub(visited), self);
        let is_filtered = keys.is_filtered() && values.is_filtered();
        (self.work.key_candidates, self.work.value_candidates) = (keys, values);
        is_filtered
    }

    #[cold]
    fn release_key(&mut self, key: Gc<Object>) {
        key.header.clear(Header::AWAITED);
        if self.work.has_watched_objects {
            self.work.late_marks.insert(key.address());
        }
        self.work.pending_by_object.release(key.address(), &mut self.work.released);
    }

    /// Does one piece of work on large and weak tables, if any is left. Returns about how many bytes it visited.
    #[inline(never)]
    fn advance_tables(&mut self) -> Option<usize> {
        if let Some((table, position)) = self.work.unfinished.pop() {
            return Some(table.trace_from(position, self));
        }
        if let Some(value) = self.work.released.pop() {
            self.value(value);
            return Some(CACHE_LINE_BYTES);
        }
        let visited = self.work.ephemeron_scans.pop().or_else(|| self.work.weak_value_scans.pop())?.advance(self);
        let Worklists { pending_by_object, pending_by_region, .. } = &mut *self.work;
        let rehashed_count = take(&mut pending_by_object.rehashed_count) + take(&mut pending_by_region.rehashed_count);
        Some(visited + rehashed_count * size_of::<Value>())
    }

    #[inline(always)]
    pub(super) fn trace(&mut self, object: Gc<Object>) -> usize {
        object.header.set(Header::CLEAN);
        // SAFETY: each cast follows the object's kind.
        unsafe {
            match object.header.kind {
                Kind::Table => return object.cast::<Table>().trace(self),
                Kind::Upvalue => self.value(object.cast::<Upvalue>().value()),
                Kind::Closure => {
                    let closure = object.cast::<Closure>();
                    self.object(closure.body);
                    closure.iter_upvalues().for_each(|upvalue| self.object(upvalue.erase()));
                }
                Kind::Opaque => (object.cast::<Opaque<()>>().vtable.trace)(object, self),
                Kind::Str | Kind::Free => {}
            }
        }
        object.header.words as usize * 8
    }
}
