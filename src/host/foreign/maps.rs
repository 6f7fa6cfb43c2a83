//! The standard maps and sets. Keys are copied, and values are reached in place.

#![expect(unsafe_code)]

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, Hash};
use std::rc::Rc;

use super::layout::{Layout, Shape, TypeRef, get_reference, locate};
use super::methods::Exports;
use super::operations::{EntryOperations, Measure};
use super::{Built, Foreign, MethodTable, Methods};
use crate::host::{ErrorKind, IntoValue, Lender, Result, Scope, Value};
use crate::interop::Cause;
use crate::pointer::{Key, KeyKind, Located, Pointer, Step, StoredKey};
use crate::runtime;

/// A key of a map or a set that scripts reach in place, such as a `String`, a `u32`, a tuple or a struct.
pub trait MapKey: Foreign + Clone + Send {}

impl<T: Foreign + Clone + Send> MapKey for T {}

/// A copy of a key that goes to a script.
struct OwnedKey<K>(K);

impl<K: MapKey> IntoValue<'static> for OwnedKey<K> {
    fn into_value(self, cx: &mut Lender<'_, 'static>) -> Result<Value> {
        let key = cx.enter_without_poll(|vm| Scope::from_vm(vm).give_to_script(self.0))?;
        Ok(cx.root(key))
    }
}

fn convert_key<K: MapKey>(value: Value, cx: &mut Scope) -> Result<Option<StoredKey>> {
    let key = match cx.copy_or_build::<K>(value) {
        Err(error) if matches!(error.kind(), ErrorKind::UnsupportedType | ErrorKind::InvalidIndex) => return Ok(None),
        key => Rc::new(key?),
    };
    let (address, bytes) = (Rc::as_ptr(&key).expose_provenance() as u64, get_total_bytes(&*key));
    Ok(Some(StoredKey { key: Key(address, 0), bytes, owner: key }))
}

fn get_total_bytes<T: Foreign>(value: &T) -> usize {
    size_of::<T>() + Measure::of(value).bytes
}

/// Looks `key` up with `find_key`, or with `find_text` if that applies and so needs no `K`.
///
/// # Safety
/// `key` has the form of `K::KEY_KIND`.
#[inline(always)]
unsafe fn find_entry<K: MapKey>(
    key: Key,
    find_text: impl FnOnce(&str) -> Option<Located>,
    find_key: impl FnOnce(&K) -> Located,
) -> Located {
    match K::KEY_KIND {
        KeyKind::Integer => K::from_integer(key.0 as i64).as_ref().map_or(Located::ABSENT, find_key),
        KeyKind::Text => {
            // SAFETY: the caller guarantees that the key is the address and length of some bytes.
            let bytes = unsafe {
                std::slice::from_raw_parts(std::ptr::with_exposed_provenance(key.0 as usize), key.1 as usize)
            };
            let Ok(text) = str::from_utf8(bytes) else { return Located::ABSENT };
            find_text(text).unwrap_or_else(|| K::from_name(text).as_ref().map_or(Located::ABSENT, find_key))
        }
        // SAFETY: the caller guarantees that the key is the address of a `K`.
        KeyKind::Value => find_key(unsafe { get_reference(key.0) }),
    }
}

fn create_layout<M: Methods, K: MapKey>(
    value: Option<TypeRef>,
    store: fn(&mut Scope, Pointer, Value, Value) -> runtime::Result<()>,
) -> Layout {
    let layout = Layout::new::<M>(Shape::Entries { key: TypeRef::of::<K>(), key_kind: K::KEY_KIND, value });
    let mut layout = layout.declared(None, "", vec![Exports::of::<M>()]);
    layout.operations.entries = Some(EntryOperations { convert_key: convert_key::<K>, store });
    layout.with_step(|| Step::Entry { locate: locate::<M>, is_required: false })
}

macro_rules! map {
    ([$($parameters:tt)*] $ty:ty, $with_string_keys:ty) => {
        // SAFETY: its step leads to a value, which moves only under `&mut`.
        unsafe impl<$($parameters)*> Foreign for $ty {
            type Loan<'a> = &'a ();

            fn layout() -> Layout {
                create_layout::<Self, K>(Some(TypeRef::of::<V>()), |scope, view, key, value| {
                    let key = scope.copy_or_build::<K>(key).map_err(|error| scope.raise(error))?;
                    let value = (!value.is_nil()).then(|| scope.build_for::<V>(view, value)).transpose()?;
                    let old = scope.with_value_mut(view, Cause::ASSIGNMENT, |scope, map: &mut Self| {
                        let get_bytes = |value: &V| get_total_bytes(&key) + get_total_bytes(value);
                        scope.count_growth(value.as_ref().map_or(0, get_bytes), map.get(&key).map_or(0, get_bytes))?;
                        Ok(match value {
                            Some(value) => map.insert(key, value),
                            None => map.remove(&key),
                        })
                    });
                    old.map(drop)
                })
            }

            fn build(value: Value, cx: &mut Scope) -> Result<Self> {
                let mut map = Self::default();
                cx.copy_entries(&value, |Built(key), Built(value)| _ = map.insert(key, value))?;
                Ok(map)
            }

            #[inline]
            unsafe fn locate(&self, key: Key) -> Located {
                let find_text = |text: &str| {
                    (self as &dyn Any).downcast_ref::<$with_string_keys>().map(|map| Located::from_reference(map.get(text)))
                };
                // SAFETY: the caller guarantees the form of the key.
                unsafe { find_entry(key, find_text, |key: &K| Located::from_reference(self.get(key))) }
            }

            fn duplicate(&self) -> Option<Self> {
                self.iter().map(|(key, value)| Some((key.clone(), value.duplicate()?))).collect()
            }

            fn measure(&self, measure: &mut Measure) {
                measure.add_allocation(size_of::<(K, V)>() * self.len(), |measure| {
                    measure.add_all(self.keys());
                    measure.add_all(self.values());
                });
            }
        }

        impl<$($parameters)*> Methods for $ty {
            fn export(table: &mut MethodTable) {
                table.operator("len", |map: &Self| map.len());
                table.operator("keys", |map: &Self| map.keys().cloned().map(OwnedKey).collect::<Vec<_>>());
            }
        }
    };
}

map!([K: MapKey + Eq + Hash, V: Foreign, S: BuildHasher + Default + Send + Sync + 'static] HashMap<K, V, S>, HashMap<String, V, S>);
map!([K: MapKey + Ord, V: Foreign] BTreeMap<K, V>, BTreeMap<String, V>);

macro_rules! set {
    ([$($parameters:tt)*] $ty:ty, $with_string_keys:ty) => {
        // SAFETY: scripts learn only whether its step finds a key.
        unsafe impl<$($parameters)*> Foreign for $ty {
            type Loan<'a> = &'a ();

            fn layout() -> Layout {
                create_layout::<Self, K>(None, |scope, view, key, value| {
                    let key = scope.copy_or_build::<K>(key).map_err(|error| scope.raise(error))?;
                    scope.with_value_mut(view, Cause::ASSIGNMENT, |scope, set: &mut Self| {
                        let (bytes, is_added) = (get_total_bytes(&key), value.is_truthy());
                        scope.count_growth(bytes * usize::from(is_added), bytes * usize::from(set.contains(&key)))?;
                        _ = if is_added { set.insert(key) } else { set.remove(&key) };
                        Ok(())
                    })
                })
            }

            /// Takes `{ a = true }` as a set is read, and also the sequence `{ "a" }`.
            fn build(value: Value, cx: &mut Scope) -> Result<Self> {
                let mut members = Vec::new();
                cx.copy_entries(&value, |key: Value, value: Value| match value.as_bool() {
                    Some(is_member) => members.extend(is_member.then_some(key)),
                    None => members.push(value),
                })?;
                cx.converting(|cx| members.into_iter().map(|member| cx.copy_or_build::<K>(member)).collect())
            }

            #[inline]
            unsafe fn locate(&self, key: Key) -> Located {
                let find_text = |text: &str| {
                    (self as &dyn Any).downcast_ref::<$with_string_keys>().map(|set| Located::from_reference(set.get(text)))
                };
                // SAFETY: the caller guarantees the form of the key.
                unsafe { find_entry(key, find_text, |key: &K| Located::from_reference(self.get(key))) }
            }

            fn duplicate(&self) -> Option<Self> {
                Some(self.iter().cloned().collect())
            }

            fn measure(&self, measure: &mut Measure) {
                measure.add_allocation(size_of::<K>() * self.len(), |measure| measure.add_all(self));
            }
        }

        impl<$($parameters)*> Methods for $ty {
            fn export(table: &mut MethodTable) {
                table.operator("len", |set: &Self| set.len());
                table.operator("keys", |set: &Self| set.iter().cloned().map(OwnedKey).collect::<Vec<_>>());
            }
        }
    };
}

set!([K: MapKey + Eq + Hash, S: BuildHasher + Default + Send + Sync + 'static] HashSet<K, S>, HashSet<String, S>);
set!([K: MapKey + Ord] BTreeSet<K>, BTreeSet<String>);
