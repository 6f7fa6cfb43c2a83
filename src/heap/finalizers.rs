//! The finalizers of native data, as `ffi.gc` and a metatype's `__gc` set them.
//!
//! A finalizer belongs to a pointer: its region, type and address. It is due once the region is unreachable, so a cast
//! or an element can have a finalizer beside that of its allocation.

use hashbrown::HashMap;

use super::Value;
use crate::pointer::{Pointer, RegionId};

/// The tag and the payload of a pointer.
type PointerKey = (u64, u64);

fn get_key(pointer: Pointer) -> PointerKey {
    let value = Value::from(pointer);
    (value.tag(), value.payload())
}

/// A cancelled finalizer is nil, and keeps its entry until its region is unreachable.
#[derive(Default)]
pub(super) struct NativeFinalizers {
    /// The first finalizer of each region, which is usually the only one.
    primary: HashMap<RegionId, (PointerKey, Value)>,
    secondary: HashMap<PointerKey, Value>,
}

impl NativeFinalizers {
    /// What an entry counts against the memory limit, with its share of the collector's lists.
    pub const ENTRY_BYTES: usize = 64;

    pub fn count_entries(&self) -> usize {
        self.primary.len() + self.secondary.len()
    }

    pub fn get(&self, pointer: Pointer) -> Option<Value> {
        let primary = self.primary.get(&pointer.region()).filter(|entry| entry.0 == get_key(pointer));
        primary.map(|entry| entry.1).or_else(|| self.secondary.get(&get_key(pointer)).copied())
    }

    /// Returns `true` if that added an entry. A nil `finalizer` for a `pointer` that has no entry cancels the primary
    /// finalizer of its region, so that an allocation can be released through a cast.
    pub fn set(&mut self, pointer: Pointer, finalizer: Value) -> bool {
        let key = get_key(pointer);
        if let Some(entry) = self.secondary.get_mut(&key) {
            *entry = finalizer;
            return false;
        }
        match self.primary.get_mut(&pointer.region()) {
            Some(entry) if entry.0 == key || finalizer.is_nil() => {
                entry.1 = finalizer;
                false
            }
            Some(_) => self.secondary.insert(key, finalizer).is_none(),
            None => !finalizer.is_nil() && self.primary.insert(pointer.region(), (key, finalizer)).is_none(),
        }
    }

    /// Removes the entry that [`NativeFinalizers::set`] added for `pointer`.
    pub fn remove(&mut self, pointer: Pointer) -> Option<Value> {
        self.secondary.remove(&get_key(pointer)).or_else(|| Some(self.primary.remove(&pointer.region())?.1))
    }
}
