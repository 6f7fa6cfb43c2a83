//! Reading and writing members from the host: the cached case inline, and the generic one out of line.

mod cache;
mod name;

pub(super) use cache::MemberCache;
use cache::{Guard, Plan};
use name::Name;
pub use name::{Member, MemberName};

use super::{Error, ErrorKind, FromValue, IntoValue, Raw, Result, Scope, Value};
use crate::heap::{Gc, Str, Table};
use crate::interop::{self, MemberPlan, Rules};
use crate::pointer::Pointer;

/// Members: the named parts of a table, of a struct, or of a host's object.
///
/// Metamethods and metatypes apply as they do in a script. An owner that has no members at all fails with
/// [`ErrorKind::UnsupportedMessage`].
impl Scope {
    /// `owner.name`. A struct or array member is a view, not a copy.
    ///
    /// A missing member fails with [`ErrorKind::UnknownIdentifier`], except that a table's or a map's is `nil` to a `T` that takes
    /// `nil`.
    #[inline(always)]
    pub fn get_member<T: FromValue>(&mut self, owner: &Value, name: impl MemberName) -> Result<T> {
        let (owner, name) = (self.raw(owner)?, name.name());
        match self.read_cached(owner, name) {
            Some(found) => self.convert_raw(found),
            None => self.get_uncached(owner, name.text, name.key.0, name.key.1),
        }
    }

    /// `owner.name = value`. A native member refuses a number that it cannot hold exactly, with
    /// [`ErrorKind::UnsupportedType`]; only floats are rounded.
    #[inline(always)]
    pub fn set_member(&mut self, owner: &Value, name: impl MemberName, value: impl IntoValue<'static>) -> Result<()> {
        let value = self.value(value)?;
        let (owner, raw, name) = (self.raw(owner)?, self.raw(&value)?, name.name());
        if self.write_cached(owner, name, raw) { Ok(()) } else { self.set_uncached(owner, raw, &{ name }) }
    }

    /// A pointer to a member of native data, typed as that member. Element 0 of it is the member.
    ///
    /// It keeps its owner alive. A table's member and a bit-field have no address, and fail with
    /// [`ErrorKind::UnsupportedMessage`].
    pub fn get_member_pointer(&mut self, owner: &Value, name: impl MemberName) -> Result<Value> {
        let Some(pointer) = self.raw(owner)?.as_native() else {
            let message = format_args!("the members of a {} value have no address", owner.type_name());
            return Err(Error::new(ErrorKind::UnsupportedMessage, message));
        };
        let name = name.name().text.as_bytes();
        let member = self.send(|vm| interop::get_member_pointer(vm, pointer, name))?;
        Ok(self.root(member.into()))
    }

    #[inline(always)]
    #[expect(unsafe_code)]
    pub(super) fn cached_slot(&self, table: Gc<Table>, name: Name) -> Option<usize> {
        // SAFETY: a shape guards a slot.
        self.shared_state().members.find(name.key, Guard::shape(table.shape())).map(|plan| unsafe { plan.slot })
    }

    #[inline(always)]
    #[expect(unsafe_code)]
    pub(super) fn cached_plan(&self, owner: Pointer, name: Name) -> Option<&MemberPlan> {
        // SAFETY: a type guards a native plan.
        self.shared_state().members.find(name.key, Guard::native(owner.ty())).map(|plan| unsafe { &plan.native })
    }

    /// Never nil from a table, whose metatable may have more to say.
    #[inline(always)]
    #[expect(unsafe_code)]
    pub(super) fn read_cached(&self, owner: Raw, name: Name) -> Option<Raw> {
        if let Some(table) = owner.as_table() {
            let slot = self.cached_slot(table, name)?;
            // SAFETY: the slot is in the table's shape.
            return Some(unsafe { table.get_field_unchecked(slot) }).filter(|field| !field.is_nil());
        }
        let pointer = owner.as_native()?;
        self.cached_plan(pointer, name)?.read(&self.vm.heap.regions, pointer)
    }

    #[inline(always)]
    fn write_cached(&mut self, owner: Raw, name: Name, value: Raw) -> bool {
        if let Some(table) = owner.as_table() {
            let slot = self.cached_slot(table, name).filter(|_| !table.is_frozen());
            let slot = slot.filter(|&slot| table.metatable().is_none() || !table.field(slot).is_nil());
            return slot.map(|slot| table.set_field(&mut self.vm.heap, slot, value)).is_some();
        }
        owner.as_native().is_some_and(|pointer| {
            self.cached_plan(pointer, name).is_some_and(|plan| plan.write(&self.vm.heap.regions, pointer, value))
        })
    }

    /// It takes the name in pieces, which go in registers and so cost the cached case nothing.
    #[inline(never)]
    #[cold]
    fn get_uncached<T: FromValue>(&mut self, owner: Raw, text: &str, low: u64, high: u64) -> Result<T> {
        let name = Name { text, key: name::Key(low, high), is_static: false };
        let found = self.read_indirect(owner, name).map_or_else(|| self.look_up(owner, name), Ok)?;
        self.convert_raw(found).map_err(|error| match found.is_nil() && !self.is_data_member(owner, text) {
            true => {
                let owner = self.root(owner);
                Error::new(
                    ErrorKind::UnknownIdentifier,
                    format_args!("{} has no member '{text}'", self.type_of(&owner)),
                )
            }
            false => error,
        })
    }

    /// A member of a stale view, or one that is reached through one of the host's containers.
    fn read_indirect(&mut self, owner: Raw, name: Name) -> Option<Raw> {
        // A pending collection is left to the general form, which runs it.
        let owner = owner.as_native().filter(|_| self.vm.heap.attention.pending() == 0)?;
        let plan = self.cached_plan(owner, name).copied();
        if let Some(found) = plan.and_then(|plan| plan.read_indirect(&mut self.vm, owner)) {
            return Some(found);
        } else if interop::get_paths(&self.vm.types, owner.ty())?.entries.is_some() {
            let key = self.vm.heap.try_string(name.text.as_bytes()).ok()?;
            return interop::try_read_entry(&mut self.vm, owner, key.into());
        }
        // Another variant of an enum may have a field of this name with another type.
        plan.and_then(|_| interop::find_native_member(&mut self.vm, owner, name.text.as_bytes()))?
            .read_indirect(&mut self.vm, owner)
    }

    /// Whether `name` is declared in the type of `owner`, and so is there even when it reads as nil.
    pub(super) fn is_data_member(&mut self, owner: Raw, name: &str) -> bool {
        owner.as_native().is_some_and(|owner| interop::find_member(&mut self.vm, owner.ty(), name.as_bytes()).is_some())
    }

    fn look_up(&mut self, owner: Raw, name: Name) -> Result<Raw> {
        if let Some(table) = owner.as_table()
            && name.text.len() <= Str::LONGEST_SHORT
        {
            let string = self.vm.heap.find_interned(name.text.as_bytes());
            let found = string.map_or(Raw::NIL, |string| table.get_name(string));
            if let Some(string) = string.filter(|_| !found.is_nil()) {
                self.plan_field(table, name, string);
            }
            if !found.is_nil() || table.metatable().is_none() {
                return Ok(found);
            }
        }
        self.plan_native(owner, name);
        self.send(|vm| {
            let key = vm.heap.new_string(name.text);
            vm.index(owner, key.into())
        })
    }

    #[inline(never)]
    #[cold]
    fn set_uncached(&mut self, owner: Raw, value: Raw, name: &Name) -> Result<()> {
        self.plan_native(owner, *name);
        let cached = owner.as_native().and_then(|owner| Some((owner, *self.cached_plan(owner, *name)?)));
        if cached.and_then(|(owner, plan)| plan.write_indirect(&mut self.vm, owner, value)).is_some() {
            return Ok(());
        }
        self.send(|vm| {
            let key = Scope::from_vm(vm).intern(*name);
            if owner.as_native().is_some() {
                return interop::assign(vm, owner, key.into(), value, Rules::Strict);
            }
            vm.keeping(&[key.into()], |vm| vm.set_member(owner, key, value))?;
            owner.as_table().into_iter().for_each(|table| Scope::from_vm(vm).plan_field(table, *name, key));
            Ok(())
        })
    }

    fn plan_field(&mut self, table: Gc<Table>, name: Name, string: Gc<Str>) {
        if let Some(slot) = Some(string).filter(|string| string.is_short()).and_then(|name| table.shape().slot(name)) {
            self.state().members.add(name.key, Guard::shape(table.shape()), Plan { slot });
        }
    }

    fn plan_native(&mut self, owner: Raw, name: Name) {
        if let Some(pointer) = owner.as_native().filter(|&pointer| self.cached_plan(pointer, name).is_none())
            && let Some(plan) = interop::find_native_member(&mut self.vm, pointer, name.text.as_bytes())
        {
            let native = MemberPlan { access: plan.access.strict(), ..plan };
            self.state().members.add(name.key, Guard::native(pointer.ty()), Plan { native });
        }
    }

    /// The name as a Lua string, which lives until the next poll.
    #[inline]
    #[expect(unsafe_code)]
    pub(super) fn intern(&mut self, name: Name) -> Gc<Str> {
        if !name.is_static || name.text.len() > Str::LONGEST_SHORT {
            return self.vm.heap.new_string(name.text);
        }
        if let Some(plan) = self.state().members.find(name.key, Guard::SPELLING) {
            // SAFETY: this guard is for a spelling, which is permanent.
            return unsafe { plan.spelling };
        }
        let spelling = self.vm.heap.permanent_name(name.text);
        self.state().members.add(name.key, Guard::SPELLING, Plan { spelling });
        spelling
    }
}
