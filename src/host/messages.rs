//! The rest of the protocol, which is the same over tables, native data and the host's objects.

use std::ops::Range;

use super::{Error, ErrorKind, FromValue, IntoValue, MemberName, Raw, Result, Scope, Value, ValueKind};
use crate::heap::Event;
use crate::interop::{self, Rules};
use crate::pointer::{Pointer, Region, Span};
use crate::runtime::{self, Vm};

/// `owner[key] = value` under the host's strict rules for numbers.
fn store(vm: &mut Vm, owner: Raw, key: Raw, value: Raw) -> runtime::Result<()> {
    match owner.as_native() {
        Some(_) => interop::assign(vm, owner, key, value, Rules::Strict),
        None => vm.set_index(owner, key, value),
    }
}

/// Asking about members.
impl Scope {
    /// Whether [`Scope::get_member`] would find something that is there. A table's `nil` is not.
    pub fn has_member(&mut self, owner: &Value, name: impl MemberName) -> Result<bool> {
        if self.is_data_member(self.raw(owner)?, name.name().text) {
            return Ok(true);
        }
        match self.get_member::<Value>(owner, name) {
            Ok(found) => Ok(!found.is_nil()),
            Err(error) if matches!(error.kind(), ErrorKind::UnknownIdentifier | ErrorKind::UnsupportedMessage) => {
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }

    /// The names of a struct's data members in order, and then the string keys that `pairs` gives.
    pub fn member_names(&mut self, owner: &Value) -> Result<Vec<String>> {
        let raw = self.raw(owner)?;
        let declared = self.record_members(raw);
        if let Some(names) = declared.clone().filter(|_| self.vm.metamethod(raw, Event::Pairs).is_nil()) {
            return Ok(names);
        }
        let mut names = declared.unwrap_or_default();
        let add = |cx: &mut Scope, key: Value, _: Value| {
            let Ok(name) = cx.str(&key).map(String::from) else { return Ok(()) };
            cx.charge(size_of::<String>() + name.len()).map(|()| names.push(name))
        };
        self.converting(|cx| cx.for_each_entry(owner, add))?;
        Ok(names)
    }

    fn record_members(&self, owner: Raw) -> Option<Vec<String>> {
        let (types, ty) = (&self.vm.types, owner.as_native()?.ty());
        let record = types.pointee(ty).unwrap_or(ty);
        types.record(record).map(|_| types.members(record).into_iter().map(|(name, _)| name.into()).collect())
    }

    /// Removes a member from a table or a host's map. A struct's fails with [`ErrorKind::UnsupportedMessage`].
    pub fn remove_member(&mut self, owner: &Value, name: impl MemberName) -> Result<()> {
        if self.is_data_member(self.raw(owner)?, name.name().text) {
            return Err(self.unsupported(owner, "members that can be removed"));
        }
        self.set_member(owner, name, Value::NIL)
    }

    #[cold]
    pub(super) fn unsupported(&self, owner: &Value, what: &str) -> Error {
        Error::new(ErrorKind::UnsupportedMessage, format_args!("'{}' has no {what}", self.type_of(owner)))
    }
}

/// Array elements. A table's start at 1, and a native array's at 0.
impl Scope {
    /// The indices of the elements. It fails with [`ErrorKind::UnsupportedMessage`] for what is not an array or a table.
    pub fn element_indices(&mut self, array: &Value) -> Result<Range<i64>> {
        let raw = self.raw(array)?;
        let (first, length) = match (raw.as_table(), raw.as_native()) {
            (Some(table), _) if table.metatable().is_none() => (1, Some(table.len())),
            (Some(_), _) => (1, self.send(|vm| vm.length(raw))?.as_whole()),
            (_, Some(view)) if self.vm.types.record(view.ty()).is_some() && self.has_len(raw) => {
                (0, self.send(|vm| vm.length(raw))?.as_whole())
            }
            (_, Some(view)) => (0, self.send(|vm| interop::array_length(vm, view))?.map(|length| length as i64)),
            _ => (0, None),
        };
        length.map(|length| first..length.saturating_add(first)).ok_or_else(|| self.unsupported(array, "elements"))
    }

    fn has_len(&self, value: Raw) -> bool {
        !self.vm.metamethod(value, Event::Len).is_nil()
    }

    /// `array[index]`. One that is out of bounds fails with [`ErrorKind::InvalidIndex`], except that a table's is `nil`
    /// to a `T` that takes `nil`.
    pub fn get_element<T: FromValue>(&mut self, array: &Value, index: i64) -> Result<T> {
        let owner = self.raw(array)?;
        let quick = match (owner.as_table(), owner.as_native()) {
            (Some(table), _) => Some(table.get_int(index)).filter(|element| !element.is_nil()),
            (_, Some(view)) => interop::element_plan(&self.vm, view.ty()).and_then(|plan| {
                // A pending collection is left to the general form, which runs it.
                let may_allocate = self.vm.heap.attention.pending() == 0;
                plan.read(&self.vm.heap.regions, view, index)
                    .or_else(|| may_allocate.then(|| plan.read_indirect(&mut self.vm, view, index))?)
            }),
            _ => None,
        };
        let found = quick.map_or_else(|| self.send(|vm| vm.index(owner, index.into())), Ok)?;
        self.convert_raw(found).map_err(|error| match found.is_nil() && owner.as_table().is_some() {
            true => Error::new(ErrorKind::InvalidIndex, format_args!("table has no element {index}")),
            false => error,
        })
    }

    /// `array[index] = value`, under the rules of [`Scope::set_member`].
    pub fn set_element(&mut self, array: &Value, index: i64, value: impl IntoValue<'static>) -> Result<()> {
        self.set_entry(array, index, value)
    }
}

/// Entries, under keys of any kind.
impl Scope {
    /// `owner[key]`
    pub fn get_entry<T: FromValue>(&mut self, owner: &Value, key: impl IntoValue<'static>) -> Result<T> {
        let key = self.value(key)?;
        let (owner, key) = (self.raw(owner)?, self.raw(&key)?);
        let found = self.send(|vm| vm.index(owner, key))?;
        self.convert_raw(found)
    }

    /// `owner[key] = value`. Storing [`Value::NIL`] removes the entry.
    pub fn set_entry(
        &mut self,
        owner: &Value,
        key: impl IntoValue<'static>,
        value: impl IntoValue<'static>,
    ) -> Result<()> {
        let (key, value) = (self.value(key)?, self.value(value)?);
        let (owner, key, value) = (self.raw(owner)?, self.raw(&key)?, self.raw(&value)?);
        self.send(|vm| store(vm, owner, key, value))
    }

    /// Visits what `pairs` does, or a struct's members. As in Lua, `visit` may change and remove entries but not add any.
    pub fn for_each_entry<K: FromValue, V: FromValue>(
        &mut self,
        owner: &Value,
        mut visit: impl FnMut(&mut Scope, K, V) -> Result<()>,
    ) -> Result<()> {
        self.visit_entries(owner, &mut |cx, key, value| {
            let (key, value) = (K::from_value(key, cx)?, V::from_value(value, cx)?);
            visit(cx, key, value)
        })
    }

    fn visit_entries(
        &mut self,
        owner: &Value,
        visit: &mut dyn FnMut(&mut Scope, Value, Value) -> Result<()>,
    ) -> Result<()> {
        let raw = self.raw(owner)?;
        let pairs = self.root(self.vm.metamethod(raw, Event::Pairs));
        if !pairs.is_nil() {
            let (next, state, mut key): (Value, Value, Value) = self.call(&pairs, owner)?;
            loop {
                let value: Value;
                (key, value) = self.call(&next, (&state, &key))?;
                if key.is_nil() {
                    return Ok(());
                }
                visit(self, key.clone(), value)?;
            }
        } else if let Some(table) = raw.as_table() {
            let mut position = 0;
            while let Some((next, key, value)) = table.entry_from(position) {
                let (key, value) = (self.root(key), self.root(value));
                visit(self, key, value)?;
                position = next;
            }
        } else if let Some(names) = self.record_members(raw) {
            for name in names {
                let (value, key) = (self.get_member(owner, &name)?, self.value(name)?);
                visit(self, key, value)?;
            }
        } else {
            for index in self.element_indices(owner)? {
                let value = self.get_element(owner, index)?;
                visit(self, index.into(), value)?;
            }
        }
        Ok(())
    }
}

/// Buffers.
impl Scope {
    /// The bytes of a string or of plain native data, in place. A pointer's run to the end of what it points into.
    ///
    /// Data with padding, pointers or hidden fields fails with [`ErrorKind::UnsupportedType`].
    pub fn buffer(&mut self, value: &Value) -> Result<&[u8]> {
        if value.kind() == ValueKind::String {
            return self.bytes(value);
        }
        let (view, span) = self.whole_span(value, Region::READ)?;
        self.vm.heap.regions.slice(span).map_err(|fault| self.fault(view, fault))
    }

    /// As [`Scope::buffer`] for writing, which strings do not allow.
    pub fn buffer_mut(&mut self, value: &Value) -> Result<&mut [u8]> {
        let (view, span) = self.whole_span(value, Region::WRITE)?;
        let Vm { heap, types, .. } = &mut self.vm;
        heap.regions.slice_mut(span).map_err(|fault| {
            let (kind, message) = interop::describe_fault(types, view.ty(), fault);
            Error::new(kind, message)
        })
    }

    fn whole_span(&mut self, value: &Value, need: u8) -> Result<(Pointer, Span)> {
        let view =
            self.raw(value)?.as_native().ok_or_else(|| self.unsupported(value, "bytes to access as a buffer"))?;
        // Native access would let a script treat anything as bytes, but this is the host asking, in safe code.
        let span = self.send(|vm| {
            let granted = std::mem::replace(&mut vm.native_access, false);
            let span = interop::whole_span(vm, view, need);
            vm.native_access = granted;
            span
        })?;
        match self.vm.heap.regions[span.region].is_unbounded() && self.vm.types.size_of(view.ty()) != Some(span.size) {
            true => Err(self.unsupported(value, "known length")),
            false => Ok((view, span)),
        }
    }
}

/// Type and identity.
impl Scope {
    /// The name of a value's type: `struct Particle` for native data, a metatable's `__name`, or else Lua's own.
    pub fn type_of(&self, value: &Value) -> String {
        match self.raw(value).map(|raw| (raw, raw.as_native())) {
            Ok((_, Some(pointer))) => self.vm.types.name_of(pointer.ty()),
            Ok((raw, None)) => self.vm.type_name(raw),
            Err(_) => value.type_name().into(),
        }
    }

    /// The address that native data lies at or points to. Anything else fails with [`ErrorKind::UnsupportedMessage`].
    pub fn address_of(&self, value: &Value) -> Result<usize> {
        let pointer = self.raw(value)?.as_native().ok_or_else(|| self.unsupported(value, "address"))?;
        let current = self.vm.heap.regions.resolve(pointer, Some(0), Region::READ);
        Ok(current.map_or(pointer.address(), |located| located.address) as usize)
    }

    /// `a == b`, with `__eq`. Comparing the [`Value`]s themselves tests identity.
    pub fn equals(&mut self, a: &Value, b: &Value) -> Result<bool> {
        let (a, b) = (self.raw(a)?, self.raw(b)?);
        self.send(|vm| vm.equals(a, b))
    }

    /// A value's metatable or metatype, or `nil`, whatever its `__metatable` says.
    pub fn metatable(&mut self, value: &Value) -> Result<Value> {
        Ok(self.root(self.vm.metatable(self.raw(value)?).into()))
    }

    /// Sets a table's metatable, or removes it if `metatable` is `nil`.
    pub fn set_metatable(&mut self, table: &Value, metatable: &Value) -> Result<()> {
        let metatable = if metatable.is_nil() { None } else { Some(self.raw_table(metatable)?) };
        let table = self.raw_table(table)?;
        if table.is_frozen() {
            return self.enter_without_poll(|vm| vm.check_not_frozen(table));
        }
        table.set_metatable(&mut self.vm.heap, metatable);
        Ok(())
    }
}
