//! `owner[key]` with a computed key, and `#owner`.

#![expect(unsafe_code)]

use super::arithmetic::note_overload;
use super::at::At;
use super::kind::{self, CONSTANT, IN_SLOT, Kind};
use super::node::{Exec, Flow, case, settled};
use super::{Node, Operand, Profile, seen};
use crate::heap::{Event, Gc, Table, Value, tag};
use crate::interop::{inherit, is_left_to_metatype, takes_new_keys, try_read_entry, try_refresh, try_write_entry};
use crate::pointer::Pointer;
use crate::runtime::{Result, Vm};
use crate::types::ArrayLength;

#[inline(always)]
fn get_array<const KEY: u8, const HOLES: bool>(at: &mut At<kind::GetIndex<KEY>>) -> Option<Flow> {
    let kind::GetIndex { to, owner, key } = at.operands();
    let (table, index) = (at.get(owner).as_table()?, at.payload(key, tag::INT)?);
    let value = table.array_value(index as i64)?;
    if value.is_nil() {
        inherit(&[], table.metatable()).filter(|_| HOLES)?;
    }
    Some(at.give(to, value))
}

#[inline(always)]
fn raw_get(table: Gc<Table>, key: Value) -> Option<Value> {
    let value = key.as_int().map_or_else(|| table.raw_get(key), |index| table.get_int(index));
    if value.is_nil() { inherit(&[], table.metatable()) } else { Some(value) }
}

#[inline(always)]
fn get_raw(at: &mut At<kind::GetIndex>) -> Option<Flow> {
    let kind::GetIndex { to, owner, key } = at.operands();
    let key = at.operand(key);
    if key.as_string().is_some_and(|key| key.is_slow_to_compare()) {
        return None;
    }
    Some(at.give(to, raw_get(at.get(owner).as_table()?, key)?))
}

#[inline(always)]
fn get_native(at: &mut At<kind::Profiled<kind::GetIndex>>) -> Option<Flow> {
    let kind::GetIndex { to, owner, key } = at.operands();
    let (owner, key, profile) = (at.get(owner), at.operand(key), at.profile());
    let pointer = owner.as_native()?;
    let value = match key.as_int() {
        Some(index) => {
            profile.find_element_plan(pointer).and_then(|plan| plan.read(&at.vm.heap.regions, pointer, index))
        }
        None => profile.reads.read(at.vm, owner, key.as_string()?),
    };
    let value = value.or_else(|| read_indirect(at.vm, at.node(), pointer, key))?;
    Some(at.give(to, value))
}

/// Reads from a stale view, or through one of the host's containers.
#[inline(never)]
pub(super) fn read_indirect(vm: &mut Vm, node: &Node, owner: Pointer, key: Value) -> Option<Value> {
    // SAFETY: an inline cache handler runs no Lua.
    let profile = unsafe { node.get_profile_unchecked() }?;
    let value = match (profile.find_element_plan(owner), key.as_int()) {
        (Some(plan), Some(index)) => plan.read_indirect(vm, owner, index),
        _ if profile.maps.contains(&owner.ty()) => try_read_entry(vm, owner, key),
        _ => profile.reads.read_indirect(vm, owner, key.as_string()?),
    };
    value.inspect(|&value| node.note_nil(value))
}

/// As [`read_indirect`], for a store.
#[inline(never)]
fn write_indirect(vm: &mut Vm, profile: &Profile, owner: Pointer, key: Value, value: Value) -> Option<()> {
    match (profile.find_element_plan(owner), key.as_int()) {
        (Some(plan), Some(index)) => plan.write_indirect(vm, owner, index, value),
        _ if profile.maps.contains(&owner.ty()) => try_write_entry(vm, owner, key, value),
        _ => profile.writes.write_indirect(vm, owner, key.as_string()?, value),
    }
}

pub(super) fn get_general(at: &mut At<kind::GetIndex>) -> Result<Flow> {
    let kind::GetIndex { to, owner, key } = at.operands();
    let (owner, key) = (at.get(owner), at.operand(key));
    let value = at.stop().index(owner, key)?;
    if owner.as_native().is_some() {
        at.node().note_nil(value);
    }
    Ok(at.give(to, value))
}

/// Records an access to native data.
fn note_native(at: &mut At<impl Kind>, owner: Value, key: Value, writes: bool) {
    if key.is_number() && owner.as_native().is_some_and(|it| is_left_to_metatype(at.vm, it.ty(), Event::Index)) {
        return note_handled(at, owner, key);
    }
    let mut flag = seen::OTHER;
    at.record(|vm, profile| {
        if profile.note_map(vm, owner) {
            flag = seen::ENTRY;
        } else if key.as_whole().is_some() && profile.note_elements(vm, owner) {
            flag = seen::ELEMENT | if key.tag() == tag::FLOAT { seen::HASHED } else { 0 };
        } else if let Some((name, pointer)) = key.as_string().zip(owner.as_native())
            && name.is_short()
            && crate::interop::find_member(vm, pointer.ty(), name).is_some()
        {
            // The cache needs the name alive, and a type has only so many.
            let name = vm.heap.make_permanent_name(name);
            if writes {
                profile.writes.respecialize(vm, owner, name)
            } else {
                profile.reads.respecialize(vm, owner, name)
            }
            flag = seen::NAMED;
        }
    });
    at.node().see(flag);
}

/// Whether the site has met more than its native cases can take.
fn is_unsettled_native(at: &At<impl Kind>) -> bool {
    at.node().has_seen(seen::OTHER | seen::HASHED | seen::HANDLED)
        || at
            .node()
            .profile(&at.vm.heap)
            .is_some_and(|profile| !profile.reads.is_complete() || !profile.writes.is_complete())
}

/// Records an access to a table that involves no metamethod.
fn note_raw(at: &mut At<impl Kind>, table: Gc<Table>, key: Value, writes: bool) {
    let hole = if table.raw_get(key).is_nil() { seen::HOLE } else { 0 };
    let (float, shape) = (if key.tag() == tag::FLOAT { seen::WHOLE_FLOAT } else { 0 }, table.shape());
    let field = key.as_string().filter(|name| name.is_short() && at.vm.compiler.is_some());
    let mut flags = match key.as_whole() {
        Some(index) if table.is_in_array(index) => seen::ARRAY | float | hole,
        Some(0) if table.has_zero_slot() => seen::ARRAY | seen::ZERO | float | hole,
        Some(_) if writes || !table.has_hash_part() => seen::ARRAY | seen::OUTSIDE | float | seen::HOLE,
        _ => seen::HASHED,
    };
    if let Some(slot) = field.and_then(|name| shape.slot(name)) {
        at.record(|_, profile| flags = if profile.note_field(shape, slot) { seen::FIELD | hole } else { flags });
    }
    at.node().see(flags);
}

fn note_handled(at: &mut At<impl Kind>, owner: Value, key: Value) {
    at.node().see(seen::HANDLED);
    at.record(|vm, profile| profile.note_overload(vm, [owner, key]));
}

/// Whether the site may yet name so few fields that compiled code can compare its key with each.
fn is_sampling_names(at: &At<impl Kind>) -> bool {
    at.node().has_seen(seen::FIELD) && !at.node().has_seen(seen::HASHED) && at.node().wants_more_samples()
}

pub(super) fn specialize_get(at: &mut At<kind::GetIndex>) -> Exec {
    let kind::GetIndex { owner, key: form, .. } = at.operands();
    let (owner, key) = (at.get(owner), at.operand(form));
    at.node().note_owner(owner);
    match owner.as_table().map(|table| (table, raw_get(table, key))) {
        Some((table, Some(_))) => note_raw(at, table, key, false),
        None if owner.as_native().is_some() => note_native(at, owner, key, false),
        Some(_) => note_handled(at, owner, key),
        None => at.node().see(seen::OTHER),
    }
    if is_sampling_names(at) {
        return Exec::UNSETTLED;
    }
    const WITH_HOLES: u16 = seen::ARRAY | seen::HOLE;
    match (at.node().seen.get() & !(seen::EXECUTED | seen::TABLE | seen::METATABLE), form.get()) {
        (seen::ARRAY, Operand::Slot(_)) => case!(get_array::<IN_SLOT, false>),
        (seen::ARRAY, Operand::Constant) => case!(get_array::<CONSTANT, false>),
        (WITH_HOLES, Operand::Slot(_)) => case!(get_array::<IN_SLOT, true>),
        _ if owner.as_native().is_none() => settled!(get_raw),
        _ if is_unsettled_native(at) || at.node().has_seen(seen::ARRAY) => settled!(get_native),
        _ => case!(get_native),
    }
}

#[inline(always)]
fn set_array<const KEY: u8, const FROM: u8>(at: &mut At<kind::SetIndex<KEY, FROM>>) -> Option<Flow> {
    let kind::SetIndex { owner, key, from } = at.operands();
    let (table, index) = (at.get(owner).as_table()?, at.payload(key, tag::INT)?);
    let value = at.operand(from);
    table.try_set_element(&mut at.vm.heap, index as i64, value, || takes_new_keys(table)).then(|| at.next())
}

#[inline(always)]
fn set_native(at: &mut At<kind::Profiled<kind::SetIndex>>) -> Option<Flow> {
    let kind::SetIndex { owner, key, from } = at.operands();
    let (owner, key, value) = (at.get(owner), at.operand(key), at.operand(from));
    // SAFETY: an inline cache handler runs no Lua.
    let (profile, vm) = unsafe { at.split_profile() };
    let pointer = owner.as_native()?;
    let stored = match key.as_int() {
        Some(index) => profile
            .find_element_plan(pointer)
            .filter(|plan| plan.write(&vm.heap.regions, pointer, index, value))
            .map(drop),
        None => profile.writes.write(vm, owner, key.as_string()?, value),
    };
    stored.or_else(|| write_indirect(vm, profile, pointer, key, value)).map(|()| at.next())
}

pub(super) fn set_general(at: &mut At<kind::SetIndex>) -> Result<Flow> {
    let kind::SetIndex { owner, key, from } = at.operands();
    let (owner, key, value) = (at.get(owner), at.operand(key), at.operand(from));
    if let Some((view, index)) = owner.as_native().filter(|_| !at.node().has_seen(seen::OUTSIDE)).zip(key.as_int())
        && get_array_length(at.vm, view) == Some(index)
    {
        at.node().see(seen::OUTSIDE);
    }
    at.stop().set_index(owner, key, value)?;
    Ok(at.next())
}

pub(super) fn specialize_set(at: &mut At<kind::SetIndex>) -> Exec {
    let kind::SetIndex { owner, key: form, from } = at.operands();
    let (owner, key) = (at.get(owner), at.operand(form));
    at.node().note_owner(owner);
    match owner.as_table() {
        Some(table) if takes_new_keys(table) || !table.raw_get(key).is_nil() => note_raw(at, table, key, true),
        None if owner.as_native().is_some() => note_native(at, owner, key, true),
        Some(_) => note_handled(at, owner, key),
        None => at.node().see(seen::OTHER),
    }
    if is_sampling_names(at) {
        return Exec::UNSETTLED;
    }
    match (form.get(), from.get()) {
        _ if owner.as_native().is_some()
            && (is_unsettled_native(at) || at.node().has_seen(seen::ARRAY | seen::ENTRY)) =>
        {
            settled!(set_native)
        }
        _ if owner.as_native().is_some() => case!(set_native),
        _ if !at.node().has_seen(seen::ARRAY) => Exec::GENERAL,
        (Operand::Constant, _) => array_case::<CONSTANT, IN_SLOT>(at),
        (_, Operand::Constant) => array_case::<IN_SLOT, CONSTANT>(at),
        _ => array_case::<IN_SLOT, IN_SLOT>(at),
    }
}

fn array_case<const KEY: u8, const FROM: u8>(at: &At<impl Kind>) -> Exec {
    let misses_often = at.node().has_seen(!(seen::EXECUTED | seen::ARRAY | seen::HOLE | seen::TABLE | seen::METATABLE));
    if misses_often { settled!(set_array::<KEY, FROM>) } else { case!(set_array::<KEY, FROM>) }
}

fn has_plain_length(table: Gc<Table>) -> bool {
    table.metatable().is_none_or(|metatable| !metatable.shape().may_hold(Event::Len))
}

#[inline(always)]
fn length_plain(at: &mut At<kind::Length>) -> Option<Flow> {
    let kind::Length { to, from } = at.operands();
    let owner = at.get(from);
    let length = match owner.as_table() {
        Some(table) => has_plain_length(table).then(|| table.hinted_len())??,
        None if let Some(view) = owner.as_native() => get_array_length(at.vm, view)?,
        None => owner.as_string()?.len() as i64,
    };
    Some(at.give(to, length.into()))
}

/// The length of an array of a fixed or a counted length, unless it has expired.
#[inline(never)]
pub(super) fn get_array_length(vm: &mut Vm, view: Pointer) -> Option<i64> {
    let (length, view) = (vm.types.array_length(view.ty())?, try_refresh(vm, view)?);
    match length {
        ArrayLength::Fixed(count) => Some(count as i64),
        ArrayLength::Counted => Some(vm.heap.regions[view.region()].count as i64),
        ArrayLength::Flexible => None,
    }
}

pub(super) fn length_general(at: &mut At<kind::Length>) -> Result<Flow> {
    let kind::Length { to, from } = at.operands();
    let owner = at.get(from);
    let length = at.stop().length(owner)?;
    Ok(at.give(to, length))
}

pub(super) fn specialize_length(at: &mut At<kind::Length>) -> Exec {
    let kind::Length { from, .. } = at.operands();
    let owner = at.get(from);
    at.node().note_owner(owner);
    match owner.tag() {
        tag::STRING => at.node().see(seen::STRINGS),
        tag::TABLE if owner.as_table().is_some_and(has_plain_length) => at.node().see(seen::TABLES),
        _ => note_overload(at, [owner, owner]),
    }
    settled!(length_plain)
}
