//! Values as C sees them: scalars in place, and anything else as a checked handle.

#![expect(unsafe_code)]

use std::ffi::c_char;
use std::mem::MaybeUninit;

use trufa::{Bytes, Error, MemberSite, Value, ValueKind};

use crate::arguments::{array, give, required};
use crate::registry::{ContextHandle, Session, with_context};
use crate::status::{Failure, Result, Status, TRUFA_INVALID_HANDLE, TRUFA_MEMORY, TRUFA_OK, guarded};

/// Names that are interned after this many use only the context's own cache, so a context's sites stay under 300 KB.
const MOST_SITES: usize = 4096;

/// What a trufa_value is.
pub type Kind = u32;

pub const TRUFA_NIL: Kind = 0;
pub const TRUFA_BOOLEAN: Kind = 1;
pub const TRUFA_INTEGER: Kind = 2;
pub const TRUFA_FLOAT: Kind = 3;
pub const TRUFA_STRING: Kind = 4;
pub const TRUFA_TABLE: Kind = 5;
pub const TRUFA_FUNCTION: Kind = 6;
pub const TRUFA_THREAD: Kind = 7;
pub const TRUFA_USERDATA: Kind = 8;
/// A view of, or a pointer to, memory that has a C type.
pub const TRUFA_NATIVE: Kind = 9;
/// A C type, as `ffi.typeof` gives.
pub const TRUFA_TYPE: Kind = 10;

/// The contents of a trufa_value.
#[repr(C)]
#[derive(Clone, Copy)]
pub union Payload {
    /// For TRUFA_INTEGER, and 0 or 1 for TRUFA_BOOLEAN.
    integer: i64,
    /// For TRUFA_FLOAT.
    number: f64,
    /// The library's own.
    handle: u64,
}

/// A Lua value. All zeros is nil. From TRUFA_STRING on it is a handle, which keeps the value alive and works only with
/// its own context. Copies of the struct are the same handle.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ValueHandle {
    kind: Kind,
    /// The library's own.
    context: u32,
    r#as: Payload,
}

impl ValueHandle {
    const NIL: ValueHandle = ValueHandle::scalar(TRUFA_NIL, 0);

    #[inline(always)]
    const fn scalar(kind: Kind, integer: i64) -> ValueHandle {
        ValueHandle { kind, context: 0, r#as: Payload { integer } }
    }

    #[inline(always)]
    fn bits(self) -> u64 {
        // SAFETY: every member is eight bytes of any pattern.
        unsafe { self.r#as.handle }
    }

    #[inline(always)]
    pub(crate) fn of_scalar(value: &Value) -> Option<ValueHandle> {
        // Tests in order of likelihood are quicker here than a jump through a table.
        match (value.as_f64(), value.kind() == ValueKind::Float) {
            (Some(number), true) => Some(trufa_number(number)),
            (Some(_), false) => value.as_i64().map(|integer| trufa_integer(integer)),
            (None, _) if value.is_nil() => Some(ValueHandle::NIL),
            (None, _) => value.as_bool().map(|flag| trufa_boolean(flag)),
        }
    }

    #[inline(always)]
    fn as_scalar(self) -> Option<Value> {
        Some(match self.kind {
            TRUFA_NIL => Value::NIL,
            TRUFA_BOOLEAN => (self.bits() != 0).into(),
            TRUFA_INTEGER => (self.bits() as i64).into(),
            TRUFA_FLOAT => f64::from_bits(self.bits()).into(),
            _ => return None,
        })
    }
}

/// The values that the host holds in one context. A handle is an index, under a count of that entry's releases.
pub(crate) struct Handles {
    context: u32,
    /// A free entry holds nil, and a handle that has not been given out yet.
    entries: Vec<(u64, Value)>,
    free: Vec<u32>,
    /// Where the member with each number was last found.
    pub(crate) sites: Vec<MemberSite>,
}

impl Handles {
    pub(crate) fn new(context: u32) -> Handles {
        Handles { context, entries: Vec::new(), free: Vec::new(), sites: Vec::new() }
    }

    pub(crate) fn keep_site(&mut self, name: usize, site: MemberSite) {
        if name < MOST_SITES {
            self.sites.resize(self.sites.len().max(name + 1), MemberSite::default());
            self.sites[name] = site;
        }
    }

    #[inline(always)]
    fn add(&mut self, value: Value) -> Result<ValueHandle> {
        ValueHandle::of_scalar(&value).map_or_else(|| self.add_object(value), Ok)
    }

    pub(crate) fn add_all(&mut self, values: Vec<Value>) -> Result<Vec<ValueHandle>> {
        values.into_iter().map(|value| self.add(value)).collect()
    }

    #[inline(never)]
    fn add_object(&mut self, value: Value) -> Result<ValueHandle> {
        let kind = match value.kind() {
            ValueKind::String => TRUFA_STRING,
            ValueKind::Table => TRUFA_TABLE,
            ValueKind::Function => TRUFA_FUNCTION,
            ValueKind::Thread => TRUFA_THREAD,
            ValueKind::Native => TRUFA_NATIVE,
            ValueKind::NativeType => TRUFA_TYPE,
            _ => TRUFA_USERDATA,
        };
        let index = match self.free.pop() {
            Some(index) => index,
            None => {
                let index = u32::try_from(self.entries.len());
                let index = index.map_err(|_| Failure::new(TRUFA_MEMORY, "too many handles"))?;
                self.entries.push((1 << u32::BITS | u64::from(index), Value::NIL));
                index
            }
        };
        let entry = &mut self.entries[index as usize];
        entry.1 = value;
        Ok(ValueHandle { kind, context: self.context, r#as: Payload { handle: entry.0 } })
    }

    /// What a handle names. None for a scalar, and for one that is not valid.
    #[inline(always)]
    pub(crate) fn object(&self, value: ValueHandle) -> Option<&Value> {
        let (handle, object) = self.entries.get(value.bits() as u32 as usize)?;
        (*handle == value.bits() && value.context == self.context && value.kind >= TRUFA_STRING).then_some(object)
    }

    fn get(&self, value: ValueHandle) -> Result<Value> {
        value.as_scalar().or_else(|| self.object(value).cloned()).ok_or_else(|| self.invalid(value))
    }

    #[cold]
    fn invalid(&self, value: ValueHandle) -> Failure {
        let reason = if value.context == self.context { "has been released" } else { "belongs to another context" };
        Failure::new(TRUFA_INVALID_HANDLE, format_args!("the value {reason}"))
    }

    pub(crate) fn release(&mut self, value: ValueHandle) -> Result<()> {
        if value.as_scalar().is_some() {
            return Ok(());
        }
        self.object(value).filter(|object| !object.is_nil()).ok_or_else(|| self.invalid(value))?;
        let index = value.bits() as u32;
        let (next, is_worn_out) = value.bits().overflowing_add(1 << u32::BITS);
        self.entries[index as usize] = (next, Value::NIL);
        self.free.extend((!is_worn_out).then_some(index));
        Ok(())
    }
}

impl Session {
    pub(crate) fn import(&self, value: ValueHandle) -> Result<Value> {
        self.state().handles.borrow().get(value)
    }

    #[inline(always)]
    pub(crate) fn export(&self, value: Value) -> Result<ValueHandle> {
        ValueHandle::of_scalar(&value).map_or_else(|| self.state().handles.borrow_mut().add_object(value), Ok)
    }
}

/// Runs the body of an exported function that makes one value.
#[inline(always)]
pub(crate) fn give_value(
    context: ContextHandle,
    out: Option<&mut MaybeUninit<ValueHandle>>,
    make: impl FnOnce(&mut Session) -> Result<Value>,
) -> Status {
    with_context(
        context,
        #[inline(always)]
        |cx| {
            let (out, value) = (required(out)?, make(cx)?);
            out.write(cx.export(value)?);
            Ok(())
        },
    )
}

/// Lua's `nil`.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_nil() -> ValueHandle {
    ValueHandle::NIL
}

/// `true` or `false`.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_boolean(value: bool) -> ValueHandle {
    ValueHandle::scalar(TRUFA_BOOLEAN, value.into())
}

/// An integer.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_integer(value: i64) -> ValueHandle {
    ValueHandle::scalar(TRUFA_INTEGER, value)
}

/// A float.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_number(value: f64) -> ValueHandle {
    ValueHandle { kind: TRUFA_FLOAT, context: 0, r#as: Payload { number: value } }
}

#[cold]
fn not_a(wanted: &str, value: ValueHandle) -> Failure {
    match value.as_scalar() {
        Some(scalar) => Error::expected(wanted, &scalar).into(),
        None => Error::new(trufa::ErrorKind::UnsupportedType, format_args!("{wanted} expected")).into(),
    }
}

/// A number of either kind, as a `double`.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_to_number(value: ValueHandle, number: Option<&mut MaybeUninit<f64>>) -> Status {
    #[inline(never)]
    extern "C" fn refuse(value: ValueHandle, has_room: bool) -> Status {
        guarded(|| required(has_room.then_some(())).and(Err(not_a("number", value))))
    }
    match (value.kind, number) {
        (TRUFA_FLOAT, Some(out)) => out.write(f64::from_bits(value.bits())),
        (TRUFA_INTEGER, Some(out)) => out.write(value.bits() as i64 as f64),
        (_, out) => return refuse(value, out.is_some()),
    };
    TRUFA_OK
}

/// An integer, or a float that equals one.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_to_integer(value: ValueHandle, integer: Option<&mut MaybeUninit<i64>>) -> Status {
    guarded(|| {
        give(integer, || value.as_scalar().and_then(|value| value.as_i64()).ok_or_else(|| not_a("integer", value)))
    })
}

/// A string with a copy of `length` bytes, which may be any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trufa_new_string(
    context: ContextHandle,
    bytes: *const c_char,
    length: usize,
    string: Option<&mut MaybeUninit<ValueHandle>>,
) -> Status {
    // SAFETY: the caller passes that many bytes.
    give_value(context, string, |cx| Ok(cx.value(Bytes(unsafe { array(bytes.cast::<u8>(), length) }?))?))
}

/// The bytes of a string, with a zero after them. They are the context's, and last until `string` is released.
/// `length` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_string_bytes(
    context: ContextHandle,
    string: ValueHandle,
    bytes: Option<&mut MaybeUninit<*const c_char>>,
    length: Option<&mut MaybeUninit<usize>>,
) -> Status {
    with_context(context, |cx| {
        let text = cx.bytes(&cx.import(string)?)?;
        required(bytes)?.write(text.as_ptr().cast());
        length.map(|length| length.write(text.len()));
        Ok(())
    })
}

/// What Lua's `tostring` gives for any value.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_to_string(
    context: ContextHandle,
    value: ValueHandle,
    string: Option<&mut MaybeUninit<ValueHandle>>,
) -> Status {
    give_value(context, string, |cx| {
        let value = cx.import(value)?;
        Ok(cx.stringify(&value)?)
    })
}

/// An empty table.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_new_table(context: ContextHandle, table: Option<&mut MaybeUninit<ValueHandle>>) -> Status {
    give_value(context, table, |cx| Ok(cx.table()?))
}

/// Another handle to the same value, which is released by itself. A callback keeps an argument with it.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_retain(
    context: ContextHandle,
    value: ValueHandle,
    copy: Option<&mut MaybeUninit<ValueHandle>>,
) -> Status {
    give_value(context, copy, |cx| cx.import(value))
}

/// Gives up a handle, which is stale from then on. It does nothing to nil, a boolean or a number.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_release(context: ContextHandle, value: ValueHandle) -> Status {
    guarded(|| context.lock()?.state().handles.borrow_mut().release(value))
}
