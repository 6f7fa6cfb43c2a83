//! A Lua value: two words, passed in two registers.

#![expect(unsafe_code)]

use std::fmt;

use super::{Closure, Gc, Object, Opaque, Str, Table, Upvalue, Userdata};
use crate::arithmetic::float_to_integer;
use crate::pointer::Pointer;
use crate::types::TypeId;

/// The tag word. Its order makes each common test one comparison.
pub mod tag {
    pub const NIL: u64 = 0;
    pub const FALSE: u64 = 1;
    pub const TRUE: u64 = 2;
    pub const INT: u64 = 3;
    pub const FLOAT: u64 = 4;
    /// A light userdata: an address that is only compared.
    pub const LIGHT: u64 = 5;
    /// What `ffi.typeof` returns; the payload is a `TypeId`.
    pub const CTYPE: u64 = 6;
    /// Never seen by scripts: a position in a table, or a deleted key.
    pub const INTERNAL: u64 = 7;
    /// This tag and all above it name something that the collector owns.
    pub const STRING: u64 = 8;
    pub const TABLE: u64 = 9;
    pub const FUNCTION: u64 = 10;
    pub const USERDATA: u64 = 11;
    pub const THREAD: u64 = 12;
    /// Never seen by scripts: the box in a captured local's slot.
    pub const UPVALUE: u64 = 13;
    /// The low byte of native data's tag. The pointer's type and region lie above it.
    pub const NATIVE: u64 = 14;
}

/// Its fields are private, so a reference tag always comes with the address of an object of that kind.
/// The payload of nil and of the booleans is zero, so equal words mean equal values.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Value {
    tag: u64,
    payload: u64,
}

macro_rules! references {
    ($($ty:ty, $tag:ident, $make:ident, $get:ident;)*) => {
        impl Value {$(
            #[inline(always)]
            pub fn $make(object: Gc<$ty>) -> Value {
                Value { tag: tag::$tag, payload: object.address() as u64 }
            }

            #[inline(always)]
            pub fn $get(self) -> Option<Gc<$ty>> {
                // SAFETY: a value with this tag is only ever made from an object of this type.
                (self.tag == tag::$tag).then(|| unsafe { Gc::from_address(self.payload as usize) })
            }
        )*}
        $(impl From<Gc<$ty>> for Value {
            #[inline(always)]
            fn from(object: Gc<$ty>) -> Value {
                Value::$make(object)
            }
        })*
    };
}

references! {
    Str, STRING, string, as_string;
    Table, TABLE, table, as_table;
    Closure, FUNCTION, function, as_function;
    Opaque<Userdata>, USERDATA, userdata, as_userdata;
    Upvalue, UPVALUE, upvalue, as_upvalue;
}

impl Value {
    pub const NIL: Value = Value { tag: tag::NIL, payload: 0 };
    pub const FALSE: Value = Value { tag: tag::FALSE, payload: 0 };
    pub const TRUE: Value = Value { tag: tag::TRUE, payload: 0 };

    /// Reassembles a value from its two words.
    ///
    /// # Safety
    /// If `tag` is a reference tag, `payload` is the address of a live object of that kind.
    #[inline(always)]
    pub const unsafe fn from_words(tag: u64, payload: u64) -> Value {
        Value { tag, payload }
    }

    /// A value with [`tag::INTERNAL`], which scripts never see.
    #[inline(always)]
    pub const fn internal(payload: u64) -> Value {
        Value { tag: tag::INTERNAL, payload }
    }

    #[inline(always)]
    pub const fn tag(self) -> u64 {
        self.tag
    }

    #[inline(always)]
    pub const fn payload(self) -> u64 {
        self.payload
    }

    #[inline(always)]
    pub const fn bool(value: bool) -> Value {
        Value { tag: tag::FALSE + value as u64, payload: 0 }
    }

    #[inline(always)]
    pub const fn int(value: i64) -> Value {
        Value { tag: tag::INT, payload: value as u64 }
    }

    #[inline(always)]
    pub const fn float(value: f64) -> Value {
        Value { tag: tag::FLOAT, payload: value.to_bits() }
    }

    pub const fn light(address: usize) -> Value {
        Value { tag: tag::LIGHT, payload: address as u64 }
    }

    pub const fn ctype(ty: TypeId) -> Value {
        Value { tag: tag::CTYPE, payload: ty.0 as u64 }
    }

    #[inline(always)]
    pub fn native(pointer: Pointer) -> Value {
        Value { tag: tag::NATIVE | pointer.meta(), payload: pointer.address() }
    }

    /// Reads a value as two words. One 16-byte load would stall behind the two stores that wrote it.
    ///
    /// # Safety
    /// `slot` holds a value.
    #[inline(always)]
    pub unsafe fn load(slot: *const Value) -> Value {
        // SAFETY: the caller's promise. The volatile read only keeps the two loads apart.
        unsafe { Value { tag: (*slot).tag, payload: (&raw const (*slot).payload).read_volatile() } }
    }

    #[inline(always)]
    pub fn is_nil(self) -> bool {
        self.tag == tag::NIL
    }

    #[inline(always)]
    pub fn is_truthy(self) -> bool {
        self.tag > tag::FALSE
    }

    #[inline(always)]
    pub fn is_number(self) -> bool {
        self.tag.wrapping_sub(tag::INT) < 2
    }

    /// Whether the collector owns what this names.
    #[inline(always)]
    pub fn is_reference(self) -> bool {
        self.tag >= tag::STRING
    }

    /// The tag without a native pointer's type and region.
    #[inline(always)]
    pub fn kind(self) -> u64 {
        self.tag & 0xff
    }

    pub fn as_bool(self) -> Option<bool> {
        matches!(self.tag, tag::FALSE | tag::TRUE).then_some(self.tag == tag::TRUE)
    }

    #[inline(always)]
    pub fn as_int(self) -> Option<i64> {
        (self.tag == tag::INT).then_some(self.payload as i64)
    }

    #[inline(always)]
    pub fn as_float(self) -> Option<f64> {
        (self.tag == tag::FLOAT).then(|| f64::from_bits(self.payload))
    }

    /// Either kind of number, as a float.
    #[inline(always)]
    pub fn as_number(self) -> Option<f64> {
        self.as_float().or_else(|| self.as_int().map(|int| int as f64))
    }

    /// An integer, or a float that has an integer's value.
    #[inline(always)]
    pub fn as_whole(self) -> Option<i64> {
        self.as_int().or_else(|| float_to_integer(self.as_float()?))
    }

    pub fn as_ctype(self) -> Option<TypeId> {
        (self.tag == tag::CTYPE).then_some(TypeId(self.payload as u32))
    }

    #[inline(always)]
    pub fn as_native(self) -> Option<Pointer> {
        // SAFETY: a value with this tag was created from a pointer.
        (self.tag >= tag::NATIVE).then(|| unsafe { Pointer::from_parts(self.tag, self.payload) })
    }

    /// The heap object, for every reference but native data.
    #[inline(always)]
    pub fn as_object(self) -> Option<Gc<Object>> {
        // SAFETY: each of these tags names an object, and every object starts with a header.
        (tag::STRING..tag::NATIVE).contains(&self.tag).then(|| unsafe { Gc::from_address(self.payload as usize) })
    }

    /// Whether both words are the same.
    #[inline(always)]
    pub fn is(self, other: Value) -> bool {
        self.tag == other.tag && self.payload == other.payload
    }

    /// Lua's `rawequal`. Native pointers compare by address.
    #[inline]
    pub fn raw_equals(self, other: Value) -> bool {
        match (self.kind(), other.kind()) {
            (tag::FLOAT, tag::FLOAT) => self.as_float() == other.as_float(),
            (tag::INT, tag::FLOAT) | (tag::FLOAT, tag::INT) => self.as_whole() == other.as_whole(),
            (tag::STRING, tag::STRING) => self.as_string().zip(other.as_string()).is_some_and(|(a, b)| a.equals(b)),
            (left, right) => left == right && self.payload == other.payload,
        }
    }

    /// What Lua's `type` returns.
    pub fn type_name(self) -> &'static str {
        Value::get_kind_name(self.kind())
    }

    /// The [`Value::type_name`] of the values whose [`Value::kind`] is `kind`.
    pub fn get_kind_name(kind: u64) -> &'static str {
        match kind {
            tag::NIL => "nil",
            tag::FALSE | tag::TRUE => "boolean",
            tag::INT | tag::FLOAT => "number",
            tag::STRING => "string",
            tag::TABLE => "table",
            tag::FUNCTION => "function",
            tag::LIGHT | tag::USERDATA => "userdata",
            tag::THREAD => "thread",
            tag::CTYPE | tag::NATIVE => "cdata",
            _ => "internal",
        }
    }
}

impl From<bool> for Value {
    #[inline(always)]
    fn from(value: bool) -> Value {
        Value::bool(value)
    }
}

impl From<i64> for Value {
    #[inline(always)]
    fn from(value: i64) -> Value {
        Value::int(value)
    }
}

impl From<f64> for Value {
    #[inline(always)]
    fn from(value: f64) -> Value {
        Value::float(value)
    }
}

impl From<Pointer> for Value {
    #[inline(always)]
    fn from(pointer: Pointer) -> Value {
        Value::native(pointer)
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    #[inline(always)]
    fn from(value: Option<T>) -> Value {
        value.map_or(Value::NIL, Into::into)
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.tag {
            tag::NIL => f.write_str("nil"),
            tag::FALSE | tag::TRUE => write!(f, "{}", self.is_truthy()),
            tag::INT => write!(f, "{}", self.payload as i64),
            tag::FLOAT => write!(f, "{:?}", f64::from_bits(self.payload)),
            _ => match self.as_string() {
                Some(string) => write!(f, "{:?}", string.to_string()),
                None => f.write_str(self.type_name()),
            },
        }
    }
}
