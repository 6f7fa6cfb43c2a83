//! `Vec`, boxed slices and `VecDeque`.

#![expect(unsafe_code)]

use std::borrow::Cow;
use std::collections::{TryReserveError, VecDeque};

use super::layout::{Layout, Shape, TypeRef, get_mutable, locate};
use super::methods::Exports;
use super::operations::{EntryOperations, ListOperations, Measure};
use super::verify::create_slice_step;
use super::{Built, Foreign, MethodTable, Methods};
use crate::host::{Error, FromValue, Raw, Result, Scope, Value, out_of_memory};
use crate::interop::{self, Cause};
use crate::pointer::{Key, KeyKind, Located, Pointer, Step};
use crate::runtime;

const REMOVAL: &Cause = &Cause(Cow::Borrowed("table.remove"));

/// A list that grows and shrinks.
trait List: Foreign {
    type Element: Foreign;

    fn get_length(&self) -> usize;
    /// `index` is at most the length.
    fn try_insert(&mut self, index: usize, element: Self::Element) -> std::result::Result<(), TryReserveError>;
    fn remove_at(&mut self, index: usize) -> Option<Self::Element>;
    fn get_elements(&mut self) -> &mut [Self::Element];
}

impl<T: Foreign> List for Vec<T> {
    type Element = T;

    fn get_length(&self) -> usize {
        self.len()
    }

    fn try_insert(&mut self, index: usize, element: T) -> std::result::Result<(), TryReserveError> {
        self.try_reserve(1).map(|()| self.insert(index, element))
    }

    fn remove_at(&mut self, index: usize) -> Option<T> {
        (index < self.len()).then(|| self.remove(index))
    }

    fn get_elements(&mut self) -> &mut [T] {
        self
    }
}

impl<T: Foreign> List for VecDeque<T> {
    type Element = T;

    fn get_length(&self) -> usize {
        self.len()
    }

    fn try_insert(&mut self, index: usize, element: T) -> std::result::Result<(), TryReserveError> {
        self.try_reserve(1).map(|()| self.insert(index, element))
    }

    fn remove_at(&mut self, index: usize) -> Option<T> {
        self.remove(index)
    }

    fn get_elements(&mut self) -> &mut [T] {
        self.make_contiguous()
    }
}

fn insert<L: List>(scope: &mut Scope, view: Pointer, index: u64, value: Value) -> runtime::Result<()> {
    // A value that is moved must not be lost to a list that cannot be written.
    if scope.may_move_out(&value, view) {
        scope.with_value_mut(view, Cause::INSERTION, |_, _: &mut L| Ok(()))?;
    }
    let element = scope.take_for::<L::Element>(view, value)?;
    let refused_length =
        scope.with_value_mut(view, Cause::INSERTION, |_, list: &mut L| match list.get_length() as u64 {
            length if length < index => Ok(Some(length)),
            _ => list.try_insert(index as usize, element).map(|()| None).map_err(|_| out_of_memory()),
        })?;
    refused_length.map_or(Ok(()), |length| Err(interop::raise_bad_index(&mut scope.vm, view, index as i64, length)))
}

fn remove<L: List>(scope: &mut Scope, view: Pointer, index: u64) -> runtime::Result<Raw> {
    let removed = scope.with_value_mut(view, REMOVAL, |scope, list: &mut L| {
        scope.vm.heap.regions.reserve_slot().map_err(|_| out_of_memory())?;
        let removed = list.remove_at(index as usize).ok_or(list.get_length() as u64);
        let bytes = removed.as_ref().map_or(0, |element| size_of::<L::Element>() + Measure::of(element).bytes);
        scope.count_growth(0, bytes).map(|()| removed)
    })?;
    let element = removed.map_err(|length| interop::raise_bad_index(&mut scope.vm, view, index as i64, length))?;
    scope.give_to_script(element)
}

/// # Safety
/// As [`interop::PushFunction`] says.
unsafe extern "C" fn push_bytes<L: List>(vm: &mut runtime::Vm, list: u64, element: u64) -> u64 {
    let element = std::ptr::with_exposed_provenance::<L::Element>(element as usize);
    // SAFETY: the caller guarantees the list, and that the bytes are a valid element.
    let (list, element) = unsafe { (get_mutable::<L>(list), element.read_unaligned()) };
    let is_admitted = Scope::from_vm(vm).count_growth(size_of::<L::Element>(), 0).is_ok();
    (is_admitted && list.try_insert(list.get_length(), element).is_ok()).into()
}

fn add_list_operations<L: List>(mut layout: Layout) -> Layout {
    let make_contiguous = |address| {
        // SAFETY: the caller guarantees the list at `address`.
        let elements = unsafe { get_mutable::<L>(address) }.get_elements();
        let (address, count) = (elements.as_mut_ptr().expose_provenance() as u64, elements.len() as u64);
        (Located { address, count }, size_of::<L::Element>() as u64)
    };
    layout.operations.list =
        Some(ListOperations { insert: insert::<L>, remove: remove::<L>, push_bytes: push_bytes::<L>, make_contiguous });
    layout
}

/// The items that `Vec`, `Box<[T]>` and `VecDeque` implement alike.
macro_rules! list_items {
    () => {
        fn build(value: Value, cx: &mut Scope) -> Result<Self> {
            Ok(Vec::<Built<T>>::from_value(value, cx)?.into_iter().map(|element| element.0).collect())
        }

        fn duplicate(&self) -> Option<Self> {
            self.iter().map(T::duplicate).collect()
        }

        fn measure(&self, measure: &mut Measure) {
            measure.add_allocation(size_of::<T>() * self.len(), |measure| measure.add_all(self.iter()));
        }
    };
}

// SAFETY: its step leads to its elements, which move only under `&mut`.
unsafe impl<T: Foreign> Foreign for Vec<T> {
    type Loan<'a> = &'a ();

    fn layout() -> Layout {
        // An empty sample tells its three words apart, since its address and capacity are not zero.
        let create_step = || create_slice_step(&Vec::<T>::with_capacity(3));
        add_list_operations::<Self>(Layout::new::<Self>(Shape::Sequence(TypeRef::of::<T>())).with_step(create_step))
    }

    #[inline]
    unsafe fn locate(&self, _: Key) -> Located {
        Located::from_slice(self)
    }

    list_items!();
}

// SAFETY: its step leads to its elements, which move only under `&mut`.
unsafe impl<T: Foreign> Foreign for Box<[T]> {
    type Loan<'a> = &'a ();

    fn layout() -> Layout {
        Layout::new::<Self>(Shape::Sequence(TypeRef::of::<T>())).with_step(|| create_slice_step(&Self::default()))
    }

    #[inline]
    unsafe fn locate(&self, _: Key) -> Located {
        Located::from_slice(self)
    }

    list_items!();
}

// SAFETY: its step leads to an element, which moves only under `&mut`.
unsafe impl<T: Foreign> Foreign for VecDeque<T> {
    type Loan<'a> = &'a ();

    fn layout() -> Layout {
        let (key, key_kind, value) = (TypeRef::of::<usize>(), KeyKind::Integer, Some(TypeRef::of::<T>()));
        let layout = Layout::new::<Self>(Shape::Entries { key, key_kind, value });
        let mut layout = add_list_operations::<Self>(layout.declared(None, "", vec![Exports::of::<Self>()]));
        layout.operations.entries = Some(EntryOperations { convert_key: |_, _| Ok(None), store: store_in_deque::<T> });
        layout.with_step(|| Step::Entry { locate: locate::<Self>, is_required: true })
    }

    #[inline]
    unsafe fn locate(&self, Key(index, _): Key) -> Located {
        Located::from_reference(self.get(index as usize))
    }

    list_items!();
}

impl<T: Foreign> Methods for VecDeque<T> {
    fn export(table: &mut MethodTable) {
        table.operator("count", |deque: &Self| deque.len());
    }
}

fn store_in_deque<T: Foreign>(scope: &mut Scope, view: Pointer, key: Value, value: Value) -> runtime::Result<()> {
    let index = key.as_i64().ok_or_else(|| scope.raise(Error::expected("integer index", &key)))?;
    let new = scope.build_for::<T>(view, value)?;
    let old = scope.with_value_mut(view, Cause::ASSIGNMENT, |scope, deque: &mut VecDeque<T>| {
        let length = deque.len() as u64;
        deque.get_mut(index as usize).map_or(Ok(Err(length)), |slot| scope.replace_value(slot, new).map(Ok))
    })?;
    old.map(drop).map_err(|length| interop::raise_bad_index(&mut scope.vm, view, index, length))
}
