//! The protocol: members, elements, entries, buffers, type and identity.

#![expect(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use trufa::{GlobalMutex, Member, Scope, Value};

use crate::arguments::{give, required, text};
use crate::registry::{ContextHandle, Session, with_context};
use crate::status::{Failure, Result, Status, TRUFA_INVALID_HANDLE, TRUFA_OK, outcome_of};
use crate::value::{ValueHandle, give_value};

pub struct Name {
    member: Member,
    /// Names are counted from 0, and each context keeps a site under each number.
    number: usize,
}

/// A member's name, from trufa_intern(). Each context caches where that member lies in each kind of owner.
pub type MemberHandle = Option<&'static Name>;

/// Receives one entry, whose handles are released when it returns. It may use the context. Any status but TRUFA_OK
/// ends the walk with a failure.
pub type Visitor = Option<
    unsafe extern "C" fn(context: ContextHandle, data: *mut c_void, key: ValueHandle, value: ValueHandle) -> Status,
>;

#[inline(always)]
pub(crate) fn member_of(member: MemberHandle) -> Result<&'static Member> {
    member.map(|name| &name.member).ok_or_else(|| Failure::new(TRUFA_INVALID_HANDLE, "the member is null"))
}

/// Sends a message to one value, and writes the answer.
pub(crate) fn ask<T>(
    context: ContextHandle,
    receiver: ValueHandle,
    answer: Option<&mut MaybeUninit<T>>,
    message: impl FnOnce(&mut Scope, &Value) -> Result<T>,
) -> Status {
    with_context(context, |cx| give(answer, || cx.import(receiver).and_then(|receiver| message(cx, &receiver))))
}

/// As [`ask`], for an answer that is a value.
fn ask_value(
    context: ContextHandle,
    receiver: ValueHandle,
    answer: Option<&mut MaybeUninit<ValueHandle>>,
    message: impl FnOnce(&mut Session, &Value) -> Result<Value>,
) -> Status {
    give_value(context, answer, |cx| cx.import(receiver).and_then(|receiver| message(cx, &receiver)))
}

/// The handle for a name, or null if `name` is null or not UTF-8. It is the library's, serves every context and thread,
/// and is never freed: give names that come from data to trufa_get_entry() instead. Keep it, since this takes a lock.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trufa_intern(name: *const c_char) -> MemberHandle {
    static NAMES: GlobalMutex<BTreeMap<&str, &Name>> = GlobalMutex::new(BTreeMap::new());
    // SAFETY: the caller passes a string.
    let name = unsafe { text(name) }.map_err(Failure::report).ok()?;
    let mut names = NAMES.lock();
    names.get(name).copied().or_else(|| {
        let name: &'static str = name.to_owned().leak();
        let interned = Box::leak(Box::new(Name { member: Member::new(name), number: names.len() }));
        Some(*names.entry(name).or_insert(interned))
    })
}

/// `owner.member`. A struct or array member is a view, not a copy. A member that a table lacks is nil, and one that a
/// struct lacks is TRUFA_UNKNOWN_IDENTIFIER.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_get_member(
    context: ContextHandle,
    owner: ValueHandle,
    member: MemberHandle,
    value: Option<&mut MaybeUninit<ValueHandle>>,
) -> Status {
    #[inline(never)]
    extern "C" fn in_general(
        context: ContextHandle,
        owner: ValueHandle,
        member: MemberHandle,
        value: Option<&mut MaybeUninit<ValueHandle>>,
    ) -> Status {
        ask_value(context, owner, value, |cx, owner| {
            let found: Value = cx.get_member(owner, member_of(member)?)?;
            if let Some(name) = member.filter(|_| ValueHandle::of_scalar(&found).is_some()) {
                cx.state().handles.borrow_mut().keep_site(name.number, cx.site_of(owner, name.member));
            }
            Ok(found)
        })
    }
    match (member.and_then(|name| context.peek_scalar(owner, name.number)), value) {
        (Some(found), Some(out)) => {
            out.write(found);
            TRUFA_OK
        }
        (_, value) => in_general(context, owner, member, value),
    }
}

/// `owner.member = value`. A struct's member refuses a number that it cannot hold exactly; only floats are rounded.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_set_member(
    context: ContextHandle,
    owner: ValueHandle,
    member: MemberHandle,
    value: ValueHandle,
) -> Status {
    with_context(context, |cx| {
        let (owner, value) = (cx.import(owner)?, cx.import(value)?);
        Ok(cx.set_member(&owner, member_of(member)?, value)?)
    })
}

/// Whether `owner` has that member. A table's nil is not one.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_has_member(
    context: ContextHandle,
    owner: ValueHandle,
    member: MemberHandle,
    answer: Option<&mut MaybeUninit<bool>>,
) -> Status {
    ask(context, owner, answer, |cx, owner| Ok(cx.has_member(owner, member_of(member)?)?))
}

/// Removes a member from a table.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_remove_member(context: ContextHandle, owner: ValueHandle, member: MemberHandle) -> Status {
    with_context(context, |cx| {
        let owner = cx.import(owner)?;
        Ok(cx.remove_member(&owner, member_of(member)?)?)
    })
}

/// A table of the members' names, from index 1.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_member_names(
    context: ContextHandle,
    owner: ValueHandle,
    names: Option<&mut MaybeUninit<ValueHandle>>,
) -> Status {
    ask_value(context, owner, names, |cx, owner| {
        let names = cx.member_names(owner)?;
        Ok(cx.value(names)?)
    })
}

/// A pointer to a member of a struct, typed as that member. Its element 0 is the member. It keeps the struct alive.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_get_member_pointer(
    context: ContextHandle,
    owner: ValueHandle,
    member: MemberHandle,
    pointer: Option<&mut MaybeUninit<ValueHandle>>,
) -> Status {
    ask_value(context, owner, pointer, |cx, owner| Ok(cx.get_member_pointer(owner, member_of(member)?)?))
}

/// The index of the first element, which is 1 for a table and 0 for an array, and the index after the last.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_element_indices(
    context: ContextHandle,
    array: ValueHandle,
    first: Option<&mut MaybeUninit<i64>>,
    end: Option<&mut MaybeUninit<i64>>,
) -> Status {
    ask(context, array, end, |cx, array| {
        let indices = cx.element_indices(array)?;
        required(first)?.write(indices.start);
        Ok(indices.end)
    })
}

/// `array[index]`
#[unsafe(no_mangle)]
pub extern "C" fn trufa_get_element(
    context: ContextHandle,
    array: ValueHandle,
    index: i64,
    value: Option<&mut MaybeUninit<ValueHandle>>,
) -> Status {
    ask_value(context, array, value, |cx, array| Ok(cx.get_element(array, index)?))
}

/// `array[index] = value`, under the rules of trufa_set_member().
#[unsafe(no_mangle)]
pub extern "C" fn trufa_set_element(
    context: ContextHandle,
    array: ValueHandle,
    index: i64,
    value: ValueHandle,
) -> Status {
    trufa_set_entry(context, array, crate::value::trufa_integer(index), value)
}

/// `owner[key]`, for a key of any kind.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_get_entry(
    context: ContextHandle,
    owner: ValueHandle,
    key: ValueHandle,
    value: Option<&mut MaybeUninit<ValueHandle>>,
) -> Status {
    ask_value(context, owner, value, |cx, owner| {
        let key = cx.import(key)?;
        Ok(cx.get_entry(owner, key)?)
    })
}

/// `owner[key] = value`. Storing nil removes a table's entry.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_set_entry(
    context: ContextHandle,
    owner: ValueHandle,
    key: ValueHandle,
    value: ValueHandle,
) -> Status {
    with_context(context, |cx| {
        let (owner, key, value) = (cx.import(owner)?, cx.import(key)?, cx.import(value)?);
        Ok(cx.set_entry(&owner, key, value)?)
    })
}

/// Visits what `pairs` does, or a struct's members. `visitor` may change and remove entries, but not add any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trufa_for_each_entry(
    context: ContextHandle,
    owner: ValueHandle,
    visitor: Visitor,
    data: *mut c_void,
) -> Status {
    with_context(context, |cx| {
        let (owner, visitor) = (cx.import(owner)?, required(visitor)?);
        // SAFETY: the caller passes a function that takes these.
        let visit = |entry: &[ValueHandle]| outcome_of(|| unsafe { visitor(context, data, entry[0], entry[1]) });
        Ok(cx.for_each_entry(&owner, |cx, key, value| context.call_back(cx, vec![key, value], visit).map(drop))?)
    })
}

/// The bytes of a string, or of an array or struct that has no pointers and nothing hidden. They are not the caller's:
/// they last until `value` is released or its loan ends. They may be written only if `for_writing` is set.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_buffer(
    context: ContextHandle,
    value: ValueHandle,
    for_writing: bool,
    bytes: Option<&mut MaybeUninit<*mut c_void>>,
    size: Option<&mut MaybeUninit<usize>>,
) -> Status {
    ask(context, value, size, |cx, value| {
        let buffer: *mut [u8] =
            if for_writing { cx.buffer_mut(value)? } else { std::ptr::from_ref(cx.buffer(value)?).cast_mut() };
        required(bytes)?.write(buffer.cast());
        Ok(buffer.len())
    })
}

/// The address that native data lies at or points to. Scripts choose what they return, so check trufa_type_of() first.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_address_of(
    context: ContextHandle,
    value: ValueHandle,
    address: Option<&mut MaybeUninit<*mut c_void>>,
) -> Status {
    ask(context, value, address, |cx, value| Ok(std::ptr::with_exposed_provenance_mut(cx.address_of(value)?)))
}

/// A string that names a value's type, such as "struct Particle" or "table".
#[unsafe(no_mangle)]
pub extern "C" fn trufa_type_of(
    context: ContextHandle,
    value: ValueHandle,
    name: Option<&mut MaybeUninit<ValueHandle>>,
) -> Status {
    ask_value(context, value, name, |cx, value| {
        let name = cx.type_of(value);
        Ok(cx.value(name)?)
    })
}

/// Whether trufa_call() can call it.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_is_callable(
    context: ContextHandle,
    value: ValueHandle,
    answer: Option<&mut MaybeUninit<bool>>,
) -> Status {
    ask(context, value, answer, |cx, value| Ok(cx.is_callable(value)))
}

/// `left == right`, with `__eq`.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_equals(
    context: ContextHandle,
    left: ValueHandle,
    right: ValueHandle,
    answer: Option<&mut MaybeUninit<bool>>,
) -> Status {
    with_context(context, |cx| {
        let (left, right) = (cx.import(left)?, cx.import(right)?);
        give(answer, || Ok(cx.equals(&left, &right)?))
    })
}
