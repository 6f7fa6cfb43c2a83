//! Booleans, numbers and strings.

use std::borrow::Cow;

use super::{FromValue, IntoValue};
use crate::host::function::direct::Direct;
use crate::host::{Error, ErrorKind, Lender, Result, Scope, Value, out_of_memory};

macro_rules! into_scalar {
    ($($ty:ty => $lua:ty),*) => {$(
        impl<'loan> IntoValue<'loan> for $ty {
            #[inline(always)]
            fn into_value(self, _: &mut Lender<'_, 'loan>) -> Result<Value> {
                Ok(Value::from(self as $lua))
            }

            #[inline(always)]
            fn get_direct_result() -> Option<Direct<Self>> {
                Direct::for_scalar()
            }
        }
    )*};
}

into_scalar!(bool => bool, f32 => f64, f64 => f64);
into_scalar!(i8 => i64, i16 => i64, i32 => i64, i64 => i64, isize => i64);
into_scalar!(u8 => i64, u16 => i64, u32 => i64, u64 => i64, usize => i64);

macro_rules! from_integer {
    ($($ty:ident),* => $narrow:expr) => {$(
        impl FromValue for $ty {
            #[inline(always)]
            fn from_value(value: Value, _: &mut Scope) -> Result<$ty> {
                value.as_i64().and_then($narrow).ok_or_else(|| not_an_integer(value, stringify!($ty)))
            }

            #[inline(always)]
            fn get_direct_parameter() -> Option<Direct<Self>> {
                Direct::for_scalar()
            }
        }
    )*};
}

from_integer!(i8, i16, i32, isize, u8, u16, u32, usize => |int: i64| int.try_into().ok());
from_integer!(i64 => Some);
from_integer!(u64 => |int: i64| Some(int as u64));

#[cold]
fn not_an_integer(value: Value, ty: &str) -> Error {
    match (value.as_i64(), value.as_f64()) {
        (Some(int), _) => Error::new(ErrorKind::UnsupportedType, format_args!("{int} does not fit in '{ty}'")),
        (None, Some(_)) => Error::new(ErrorKind::UnsupportedType, "number has no integer representation"),
        (None, None) => Error::expected("number", &value),
    }
}

#[cold]
fn not_a_number(value: Value) -> Error {
    Error::expected("number", &value)
}

impl FromValue for f64 {
    #[inline(always)]
    fn from_value(value: Value, _: &mut Scope) -> Result<f64> {
        value.as_f64().ok_or_else(|| not_a_number(value))
    }

    #[inline(always)]
    fn get_direct_parameter() -> Option<Direct<Self>> {
        Direct::for_scalar()
    }
}

impl FromValue for f32 {
    #[inline(always)]
    fn from_value(value: Value, cx: &mut Scope) -> Result<f32> {
        f64::from_value(value, cx).map(|float| float as f32)
    }

    #[inline(always)]
    fn get_direct_parameter() -> Option<Direct<Self>> {
        Direct::for_scalar()
    }
}

impl FromValue for bool {
    #[inline(always)]
    fn from_value(value: Value, _: &mut Scope) -> Result<bool> {
        Ok(value.is_truthy())
    }

    #[inline(always)]
    fn get_direct_parameter() -> Option<Direct<Self>> {
        Direct::for_scalar()
    }
}

/// Bytes that convert to and from a Lua string, which need not be UTF-8.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bytes<T = Vec<u8>>(pub T);

impl<'loan, T: AsRef<[u8]>> IntoValue<'loan> for Bytes<T> {
    fn into_value(self, cx: &mut Lender<'_, 'loan>) -> Result<Value> {
        let string = cx.vm.heap.try_string(self.0.as_ref()).map_err(|_| out_of_memory())?;
        cx.adopt(string)
    }
}

impl FromValue for Bytes {
    fn from_value(value: Value, cx: &mut Scope) -> Result<Bytes> {
        cx.charge(cx.bytes(&value)?.len())?;
        Ok(Bytes(cx.bytes(&value)?.to_vec()))
    }
}

macro_rules! into_string {
    ($($ty:ty),*) => {$(
        impl<'loan> IntoValue<'loan> for $ty {
            #[inline]
            fn into_value(self, cx: &mut Lender<'_, 'loan>) -> Result<Value> {
                Bytes(self.as_bytes()).into_value(cx)
            }
        }
    )*};
}

into_string!(&str, String, Cow<'_, str>);

impl FromValue for String {
    fn from_value(value: Value, cx: &mut Scope) -> Result<String> {
        cx.charge(cx.bytes(&value)?.len())?;
        cx.str(&value).map(String::from)
    }
}

impl<'loan> IntoValue<'loan> for char {
    fn into_value(self, cx: &mut Lender<'_, 'loan>) -> Result<Value> {
        Bytes(self.encode_utf8(&mut [0; 4])).into_value(cx)
    }
}

impl FromValue for char {
    fn from_value(value: Value, cx: &mut Scope) -> Result<char> {
        cx.str(&value)?.parse().map_err(|_| Error::new(ErrorKind::UnsupportedType, "one character expected"))
    }
}

/// Strings.
impl Scope {
    /// The bytes of a string, in place. They borrow the scope, so they cannot be held across a call that can collect.
    ///
    /// ```compile_fail,E0502
    /// let mut cx = trufa::Context::new();
    /// let string = cx.value("text").unwrap();
    /// let bytes = cx.bytes(&string).unwrap();
    /// cx.collect_garbage().unwrap();
    /// assert_eq!(bytes, b"text");
    /// ```
    pub fn bytes(&self, string: &Value) -> Result<&[u8]> {
        Ok(self.raw(string)?.as_string().ok_or_else(|| Error::expected("string", string))?.as_bytes(&self.vm.heap))
    }

    /// The text of a string, in place. It must be UTF-8.
    pub fn str(&self, string: &Value) -> Result<&str> {
        str::from_utf8(self.bytes(string)?).map_err(|_| Error::new(ErrorKind::UnsupportedType, "string is not UTF-8"))
    }

    /// What Lua's `tostring` gives for any value, with bytes that are not UTF-8 replaced.
    pub fn to_string(&mut self, value: &Value) -> Result<String> {
        let raw = self.raw(value)?;
        Ok(self.enter(|vm| vm.stringify(raw))?.to_string())
    }
}
