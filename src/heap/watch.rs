//! Weak knowledge of objects: which ones a profile has seen, and what compiled code assumes of them.
//!
//! Nothing here keeps an object alive. When one dies its entry goes, and whatever depended on it is invalidated.

#![expect(unsafe_code)]

use std::rc::Rc;

use hashbrown::{HashMap, HashSet};

use super::{Gc, Header, Heap, Kind, Object, Str, Table};

/// What about an object is assumed not to change.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Aspect {
    /// It stays alive.
    Existence,
    /// An upvalue's value, or a closure's upvalues.
    Contents,
    Metatable,
    /// A table's value under this name, nil included.
    Field(Gc<Str>),
}

/// Something that is valid only while its assumptions hold.
pub trait Dependent {
    fn invalidate(&self, aspect: Aspect);
    fn is_valid(&self) -> bool;
}

/// What assumes one aspect. Those that have become invalid are dropped as they are met.
#[derive(Default)]
struct Dependents(Vec<Rc<dyn Dependent>>);

impl Dependents {
    fn add(&mut self, dependent: Rc<dyn Dependent>) {
        if self.0.len() == self.0.capacity() {
            self.drop_invalid();
            self.0.reserve(self.0.len());
        }
        self.0.push(dependent);
    }

    /// Returns whether any is left.
    fn drop_invalid(&mut self) -> bool {
        self.0.retain(|code| code.is_valid());
        !self.0.is_empty()
    }

    fn has_valid(&mut self) -> bool {
        while self.0.pop_if(|code| !code.is_valid()).is_some() {}
        !self.0.is_empty()
    }
}

#[derive(Default)]
struct Watch {
    /// What assumes only that the object lives.
    holders: Dependents,
    /// By any other aspect. A store looks up its own, however many functions have been compiled.
    dependents: HashMap<Aspect, Dependents>,
    /// Aspects that changed while assumed, and are not assumed again.
    volatile: HashSet<Aspect>,
}

impl Watch {
    /// Lets go of code whose function has died, which the memory limit no longer counts.
    fn drop_invalid(&mut self) {
        self.holders.drop_invalid();
        self.dependents.retain(|_, dependents| dependents.drop_invalid());
    }

    fn bury(self) {
        let all = self.dependents.into_values().chain([self.holders]).flat_map(|dependents| dependents.0);
        all.for_each(|code| code.invalidate(Aspect::Existence));
    }
}

#[derive(Default)]
pub(super) struct Watches {
    by_object: HashMap<Gc<Object>, Watch>,
    /// Entries made since the last collection.
    recent: Vec<Gc<Object>>,
    /// The addresses of the shapes that tables had when something was assumed of them.
    shapes: HashSet<usize>,
}

impl Watches {
    /// Drops the entries of objects that are not marked with `epoch`.
    pub(super) fn forget_dead(&mut self, epoch: u8, everything: bool) {
        let is_dead = |object: Gc<Object>| object.header.mark.get() & epoch == 0;
        if everything {
            self.recent.clear();
            self.by_object.extract_if(|&object, _| is_dead(object)).for_each(|(_, watch)| watch.bury());
            self.by_object.values_mut().for_each(Watch::drop_invalid);
        } else {
            let dead = self.recent.drain(..).filter(|&object| is_dead(object));
            dead.filter_map(|object| self.by_object.remove(&object)).for_each(Watch::bury);
        }
    }
}

impl Heap {
    fn watch_of(&mut self, object: Gc<Object>) -> &mut Watch {
        if !object.header.has(Header::OBSERVED) {
            object.header.set(Header::OBSERVED);
            self.watches.recent.push(object);
        }
        self.watches.by_object.entry(object).or_default()
    }

    /// Returns the object's address, which [`Heap::recall`] turns back into the object for as long as it lives.
    pub fn observe(&mut self, object: Gc<Object>) -> usize {
        if object.header.mark.get() == Header::PERMANENT {
            return object.address() | 1;
        }
        self.watch_of(object);
        object.address()
    }

    /// An observed object of this kind at that address. It may be a newer one, so it is only a hint.
    pub fn recall(&self, observed: usize, kind: Kind) -> Option<Gc<Object>> {
        if observed == 0 {
            return None;
        }
        // SAFETY: the reference is only hashed until it is known to be permanent or in the table of live objects.
        let object = unsafe { Gc::<Object>::from_address(observed & !1) };
        let alive = observed & 1 == 1 || self.watches.by_object.contains_key(&object);
        (alive && object.header.kind == kind).then_some(object)
    }

    /// Whether this aspect has not yet broken an assumption.
    pub fn is_stable(&self, object: Gc<Object>, aspect: Aspect) -> bool {
        self.watches.by_object.get(&object).is_none_or(|watch| !watch.volatile.contains(&aspect))
    }

    /// Whether a table of this shape is likely to be watched.
    #[cfg(feature = "jit")]
    pub fn has_watched(&self, shape: super::ShapeRef) -> bool {
        self.watches.shapes.contains(&shape.address())
    }

    /// Whether changing this aspect would invalidate something.
    #[cfg(feature = "jit")]
    pub fn is_assumed(&mut self, object: Gc<Object>, aspect: Aspect) -> bool {
        let watch = self.watches.by_object.get_mut(&object);
        watch.and_then(|watch| watch.dependents.get_mut(&aspect)).is_some_and(Dependents::has_valid)
    }

    /// Has `dependent` invalidated when the aspect changes or the object dies.
    pub fn assume(&mut self, object: Gc<Object>, aspect: Aspect, dependent: &Rc<dyn Dependent>) {
        if object.header.mark.get() == Header::PERMANENT {
            return;
        }
        if aspect == Aspect::Existence {
            return self.watch_of(object).holders.add(dependent.clone());
        }
        object.header.set(Header::WATCHED);
        if object.header.kind == Kind::Table {
            // SAFETY: its header says so.
            self.watches.shapes.insert(unsafe { object.cast::<Table>() }.shape().address());
        }
        let dependents = &mut self.watch_of(object).dependents;
        if dependents.len() == dependents.capacity() {
            dependents.retain(|_, dependents| dependents.has_valid());
            dependents.reserve(dependents.len());
        }
        dependents.entry(aspect).or_default().add(dependent.clone());
    }

    /// Invalidates what assumed this aspect, and keeps it from being assumed again.
    pub fn give_up_on(&mut self, object: Gc<Object>, aspect: Aspect) {
        self.changed(object, aspect);
        self.watch_of(object).volatile.insert(aspect);
    }

    #[cold]
    #[inline(never)]
    pub(super) fn changed(&mut self, object: Gc<Object>, aspect: Aspect) {
        let Some(watch) = self.watches.by_object.get_mut(&object) else { return };
        if let Some(mut dependents) = watch.dependents.remove(&aspect)
            && dependents.has_valid()
        {
            dependents.0.iter().for_each(|code| code.invalidate(aspect));
            watch.volatile.insert(aspect);
        }
        if !watch.dependents.values_mut().any(Dependents::has_valid) {
            object.header.clear(Header::WATCHED);
        }
    }
}
