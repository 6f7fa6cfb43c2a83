//! `owner.name`, read and written. Every case runs a plan that the one lookup in `interop` made; a native plan finds
//! the pointer to the member and then loads or stores through it.
//!
//! A site is *cached* while it has met up to three layouts, and *generic* after that or once a lookup has raised. The
//! *fallback*, for a value that has no members, is the error that the general form raises.

#![expect(unsafe_code)]

use super::at::At;
use super::kind::{self, CONSTANT, EITHER, IN_SLOT, Kind, UPVALUE};
use super::node::{Exec, Flow, case, settled};
use super::{Op, Operand, Owner, Profile, seen};
use crate::heap::{Closure, Event, Gc, Header, Table, Value};
use crate::interop::{Probe, ReadPlan, WritePlan, inherit, takes_new_keys};
use crate::runtime::{Result, Script, outcome};

#[inline(always)]
fn deliver<const METHOD: bool, const OWNER: u8>(
    at: &At<impl Kind<Operands = kind::GetMember<OWNER>>>,
    owner: Value,
    member: Value,
) -> Flow {
    let kind::GetMember { to, .. } = at.operands();
    if METHOD {
        at.set(to.plus(1), owner);
    }
    at.give(to, member)
}

/// The owner, if it is a table of the shape that the node holds.
#[inline(always)]
fn shaped(at: &At<impl Kind>, owner: Value) -> Option<Gc<Table>> {
    owner.as_table().filter(|table| at.node().has_cached_shape(table.shape()))
}

/// Cached, with one entry: a table's own field.
#[inline(always)]
fn get_own<const OWNER: u8, const METHOD: bool>(at: &mut At<kind::GetMember<OWNER>>) -> Option<Flow> {
    let kind::GetMember { owner, .. } = at.operands();
    let owner = at.owner(owner);
    let table = shaped(at, owner)?;
    // SAFETY: the node caches a slot of the shape that `shaped` has checked.
    let value = unsafe { table.get_field_unchecked(at.node().field.get().into()) };
    if value.is_nil() {
        std::hint::cold_path();
        inherit(&[], table.metatable()).filter(|_| at.node().has_seen(seen::NIL))?;
    }
    Some(deliver::<METHOD, OWNER>(at, owner, value))
}

/// Cached, with one entry: what a table inherits.
#[inline(always)]
fn get_inherited<const OWNER: u8, const METHOD: bool>(
    at: &mut At<kind::Profiled<kind::GetMember<OWNER>>>,
) -> Option<Flow> {
    let kind::GetMember { owner, .. } = at.operands();
    let owner = at.owner(owner);
    let table = shaped(at, owner)?;
    let ReadPlan::Table { hops, .. } = &at.profile().reads.entries().first()?.plan else { return None };
    Some(deliver::<METHOD, OWNER>(at, owner, inherit(hops, table.metatable())?))
}

/// Cached: the first entry whose guard holds.
#[inline(always)]
fn get_cached<const OWNER: u8, const METHOD: bool>(
    at: &mut At<kind::Profiled<kind::GetMember<OWNER>>>,
) -> Option<Flow> {
    let kind::GetMember { owner, name, .. } = at.operands();
    let owner = at.owner(owner);
    for entry in at.profile().reads.entries() {
        if let Some(member) = entry.plan.read(at.vm, owner) {
            return Some(deliver::<METHOD, OWNER>(at, owner, member));
        }
    }
    // SAFETY: an inline cache handler runs no Lua.
    let (profile, vm) = unsafe { at.split_profile() };
    let member = profile.reads.read_indirect(vm, owner.as_native()?, name)?;
    at.node().note_nil(member);
    Some(deliver::<METHOD, OWNER>(at, owner, member))
}

/// The function that a recorded plan says answers for this owner, and whether it takes the name.
#[inline]
fn handler(at: &At<impl Kind>, owner: Value) -> Option<(Gc<Closure>, bool)> {
    at.node().profile(&at.vm.heap)?.handlers.entries().iter().find_map(|plan| plan.function(at.vm, owner))
}

/// Cached: a plan's own read, or a call of the function that it finds.
fn get_handled(at: &mut At<kind::Profiled<kind::GetMember>>) -> Option<Flow> {
    let kind::GetMember { owner, method, .. } = at.operands();
    match handler(at, at.owner(owner)) {
        Some(_) => Some(get_generic(&mut at.cast()).unwrap_or(Flow::Leave(outcome::ERROR))),
        None if method => get_cached::<EITHER, true>(at),
        None => get_cached::<EITHER, false>(at),
    }
}

/// As [`get_handled`], for a write.
fn set_handled(at: &mut At<kind::Profiled<kind::SetMember>>) -> Option<Flow> {
    match handler(at, at.owner(at.operands().owner)) {
        Some(_) => Some(set_generic(&mut at.cast()).unwrap_or(Flow::Leave(outcome::ERROR))),
        None => set_cached::<EITHER, EITHER>(at),
    }
}

/// The case for a site that has handlers, if this is one.
fn choose_handled(at: &At<kind::Profiled<impl Kind>>) -> Option<Exec> {
    let Profile { handlers, reads, writes, .. } = at.profile();
    let is_complete = handlers.is_complete() && reads.is_complete() && writes.is_complete();
    (!handlers.entries().is_empty()).then(|| match (at.node().op, is_complete) {
        (Op::GetMember { .. }, true) => case!(get_handled),
        (Op::GetMember { .. }, false) => settled!(get_handled),
        (_, true) => case!(set_handled),
        (_, false) => settled!(set_handled),
    })
}

/// Generic: looks the name up, and raises if the owner has no such member or no members at all.
pub(super) fn get_generic(at: &mut At<kind::GetMember>) -> Result<Flow> {
    let kind::GetMember { owner, method, name, .. } = at.operands();
    let owner = at.owner(owner);
    let member = match handler(at, owner) {
        Some((function, _)) => at.stop().call(function.into(), &[owner, name.into()])?,
        None => at.stop().index(owner, name.into())?,
    };
    if owner.as_native().is_some() {
        at.node().note_nil(member);
    }
    Ok(if method { deliver::<true, EITHER>(at, owner, member) } else { deliver::<false, EITHER>(at, owner, member) })
}

fn choose_get<const OWNER: u8, const METHOD: bool>(at: &At<kind::Profiled<kind::GetMember>>) -> Exec {
    let reads = &at.profile().reads;
    if !reads.is_complete() {
        // A handler may fill in the member the first time that it is asked for, as a lazy module does.
        if at.node().count_failed_lookup() {
            return case!(get_cached::<OWNER, METHOD>);
        }
        return settled!(get_cached::<OWNER, METHOD>);
    }
    let [only] = reads.entries() else { return case!(get_cached::<OWNER, METHOD>) };
    let ReadPlan::Table { own: Probe { shape, slot }, hops } = &only.plan else {
        return case!(get_cached::<OWNER, METHOD>);
    };
    at.node().cache_shape(*shape, *slot);
    match slot {
        None => case!(get_inherited::<OWNER, METHOD>),
        Some(_) if hops.is_empty() => case!(get_own::<OWNER, METHOD>),
        Some(_) => case!(get_cached::<OWNER, METHOD>),
    }
}

pub(super) fn specialize_get(at: &mut At<kind::GetMember>) -> Exec {
    let kind::GetMember { owner: place, method, name, .. } = at.operands();
    let owner = at.owner(place);
    at.node().note_owner(owner);
    at.record(|vm, profile| {
        if !profile.note_handler(vm, owner, name, Event::Index) {
            profile.reads.respecialize(vm, owner, name);
        }
    });
    if owner.as_table().is_some_and(|table| table.get_name(name).is_nil()) {
        at.node().see(seen::NIL);
    }
    let at = &at.cast::<kind::Profiled<kind::GetMember>>();
    if let Some(case) = choose_handled(at) {
        return case;
    }
    match (place.get(), method) {
        (Owner::Slot(_), false) => choose_get::<IN_SLOT, false>(at),
        (Owner::Slot(_), true) => choose_get::<IN_SLOT, true>(at),
        (Owner::Upvalue(_), false) => choose_get::<UPVALUE, false>(at),
        (Owner::Upvalue(_), true) => choose_get::<UPVALUE, true>(at),
    }
}

/// Cached, with one entry: a table's own field.
#[inline(always)]
fn set_own<const OWNER: u8, const FROM: u8>(at: &mut At<kind::SetMember<OWNER, FROM>>) -> Option<Flow> {
    let kind::SetMember { owner, from, .. } = at.operands();
    let table = shaped(at, at.owner(owner))?;
    let value = at.operand(from);
    let mut is_guarded = false;
    // SAFETY: the node caches a slot of the shape that `shaped` has checked, and a guarded table's field is replaced
    // only if both values are numbers.
    let is_stored = unsafe {
        table.try_set_field_unchecked(at.node().field.get().into(), value, |old| {
            if table.is_frozen() || old.is_nil() && !takes_new_keys(table) {
                return false;
            }
            is_guarded = table.header.has(Header::GUARDED) && !(old.is_number() && value.is_number());
            !is_guarded
        })
    };
    if is_guarded {
        std::hint::cold_path();
        return set_guarded(at.vm, at.node(), table, value).then(|| at.next());
    }
    is_stored.then(|| at.next())
}

#[inline(never)]
fn set_guarded(vm: &mut crate::runtime::Vm, node: &super::Node, table: Gc<Table>, value: Value) -> bool {
    let expected = !table.header.has(Header::WATCHED) || node.has_seen(seen::WATCHED);
    if expected {
        table.set_field(&mut vm.heap, node.field.get().into(), value);
    }
    expected
}

#[inline(always)]
fn set_cached<const OWNER: u8, const FROM: u8>(
    at: &mut At<kind::Profiled<kind::SetMember<OWNER, FROM>>>,
) -> Option<Flow> {
    let kind::SetMember { owner, from, name } = at.operands();
    let (owner, value) = (at.owner(owner), at.operand(from));
    // SAFETY: an inline cache handler runs no Lua.
    let (profile, vm) = unsafe { at.split_profile() };
    for entry in profile.writes.entries() {
        if entry.plan.write(vm, owner, value).is_some() {
            return Some(at.next());
        }
    }
    profile.writes.write_indirect(vm, owner.as_native()?, name, value).map(|()| at.next())
}

pub(super) fn set_generic(at: &mut At<kind::SetMember>) -> Result<Flow> {
    let kind::SetMember { owner, from, name } = at.operands();
    let (owner, value) = (at.owner(owner), at.operand(from));
    match handler(at, owner) {
        Some((function, true)) => _ = at.stop().call(function.into(), &[owner, name.into(), value])?,
        Some((function, false)) => _ = at.stop().call(function.into(), &[owner, value])?,
        None => at.stop().set_member(owner, name, value)?,
    }
    Ok(at.next())
}

fn choose_set<const OWNER: u8, const FROM: u8>(at: &At<kind::Profiled<kind::SetMember>>) -> Exec {
    let writes = &at.profile().writes;
    let is_partial = writes.entries().iter().any(|entry| entry.plan.is_partial());
    if !writes.is_complete() || is_partial || (at.node().has_seen(seen::WATCHED) && writes.entries().len() > 1) {
        return settled!(set_cached::<OWNER, FROM>);
    }
    let [only] = writes.entries() else { return case!(set_cached::<OWNER, FROM>) };
    let WritePlan::Replace { shape, slot } = only.plan else { return case!(set_cached::<OWNER, FROM>) };
    at.node().cache_shape(shape, Some(slot));
    case!(set_own::<OWNER, FROM>)
}

pub(super) fn specialize_set(at: &mut At<kind::SetMember>) -> Exec {
    let kind::SetMember { owner: place, from, name } = at.operands();
    let owner = at.owner(place);
    at.node().note_owner(owner);
    at.record(|vm, profile| {
        if !profile.note_handler(vm, owner, name, Event::NewIndex) {
            profile.writes.respecialize(vm, owner, name);
        }
    });
    if let Some(table) = owner.as_table() {
        at.node().see(if table.header.has(Header::WATCHED) { seen::WATCHED } else { 0 });
        at.node().see(if table.get_name(name).is_nil() { seen::NIL } else { 0 });
    }
    let at = &at.cast::<kind::Profiled<kind::SetMember>>();
    if let Some(case) = choose_handled(at) {
        return case;
    }
    match (place.get(), from.get()) {
        (Owner::Slot(_), Operand::Slot(_)) => choose_set::<IN_SLOT, IN_SLOT>(at),
        (Owner::Slot(_), Operand::Constant) => choose_set::<IN_SLOT, CONSTANT>(at),
        (Owner::Upvalue(_), _) => choose_set::<UPVALUE, EITHER>(at),
    }
}

/// Tells `tracing` that a member site has changed.
pub(super) fn report(at: &At<kind::Profiled<kind::Any>>) {
    let ((state, layouts), proto) = (at.profile().member_state(), at.proto());
    let member = || match at.node().op {
        Op::GetMember { name, .. } | Op::SetMember { name, .. } => name.to_string(),
        _ => "[computed]".into(),
    };
    tracing::debug!(
        name: "specialize",
        target: "trufa",
        file = proto.chunk(),
        line = proto.line(&at.node().site),
        member = &*member(),
        ?state,
        layouts,
        types = at.profile().layouts(at.vm).join("; "),
        "specialize"
    );
}
