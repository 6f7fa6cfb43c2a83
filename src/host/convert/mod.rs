//! Conversions between Rust values and Lua values.

mod budget;
mod collections;
mod lists;
mod scalars;
#[cfg(feature = "serde")]
mod serde;

pub(super) use budget::Budget;
pub use lists::{FromValues, IntoValues, Variadic};
pub use scalars::Bytes;
#[cfg(feature = "serde")]
pub use serde::Serde;

use super::function::direct::Direct;
use super::{Lender, Raw, Result, Scope, Value};

/// A Rust value that can be given to a script.
///
/// `'loan` is how long the script may use what the value borrows. An argument's loan is its call; a value that is stored
/// needs `'static`. A type that is copied, such as `&str`, implements the trait for every `'loan`.
///
/// | Rust | Lua |
/// |---|---|
/// | `bool`, integers, floats | booleans and numbers; a `u64` keeps its bits |
/// | `&str`, `String`, `char`, [`Bytes`] | a string |
/// | `Option<T>` | `nil` or the `T` |
/// | `Vec<T>`, `[T; N]`, maps | a new table; sequences start at 1 |
/// | `&T`, `&mut T`, `&[T]`, `&mut [T]` of a `Foreign` type | a view of the host's memory; arrays start at 0 |
/// | a `Foreign` struct or enum | a view of a box that the context owns |
///
/// A reference cannot be stored, since nothing would end its loan:
///
/// ```compile_fail,E0597
/// let (mut cx, mut samples) = (trufa::Context::new(), [0.0; 4]);
/// cx.set_global("samples", &mut samples);
/// ```
#[diagnostic::on_unimplemented(
    message = "a `{Self}` cannot be given to a script",
    note = "derive `trufa::Foreign` for it, or implement `trufa::IntoValue`"
)]
pub trait IntoValue<'loan> {
    /// Makes the value.
    fn into_value(self, cx: &mut Lender<'_, 'loan>) -> Result<Value>;

    /// How a direct call from compiled code returns it, if one can.
    #[doc(hidden)]
    #[inline(always)]
    fn get_direct_result() -> Option<Direct<Self>>
    where
        Self: Sized,
    {
        None
    }
}

/// A Rust value that can be made from a script's.
///
/// Numbers and strings do not convert to each other. An integer type takes only a number that it holds exactly, and
/// `bool` takes any value, by Lua's rule of truth.
pub trait FromValue: Sized {
    /// Converts `value`, or fails with [`ErrorKind::UnsupportedType`](super::ErrorKind::UnsupportedType).
    fn from_value(value: Value, cx: &mut Scope) -> Result<Self>;

    /// How a direct call from compiled code passes it, if one can.
    #[doc(hidden)]
    #[inline(always)]
    fn get_direct_parameter() -> Option<Direct<Self>> {
        None
    }
}

impl<'loan> IntoValue<'loan> for Value {
    #[inline(always)]
    fn into_value(self, _: &mut Lender<'_, 'loan>) -> Result<Value> {
        Ok(self)
    }
}

impl FromValue for Value {
    #[inline(always)]
    fn from_value(value: Value, _: &mut Scope) -> Result<Value> {
        Ok(value)
    }
}

impl<'loan, T: IntoValue<'loan>> IntoValue<'loan> for Option<T> {
    #[inline]
    fn into_value(self, cx: &mut Lender<'_, 'loan>) -> Result<Value> {
        self.map_or(Ok(Value::NIL), |value| value.into_value(cx))
    }

    #[inline(always)]
    fn get_direct_result() -> Option<Direct<Self>> {
        Direct::for_option()
    }
}

impl<T: FromValue> FromValue for Option<T> {
    #[inline]
    fn from_value(value: Value, cx: &mut Scope) -> Result<Option<T>> {
        if value.is_nil() { Ok(None) } else { T::from_value(value, cx).map(Some) }
    }
}

impl<'loan, T: IntoValue<'loan>> IntoValue<'loan> for Box<T> {
    fn into_value(self, cx: &mut Lender<'_, 'loan>) -> Result<Value> {
        (*self).into_value(cx)
    }
}

impl<T: FromValue> FromValue for Box<T> {
    fn from_value(value: Value, cx: &mut Scope) -> Result<Box<T>> {
        T::from_value(value, cx).map(Box::new)
    }
}

/// Conversions.
impl Scope {
    /// Converts a Rust value to one that may be stored. A `Vec` or a map makes a table.
    #[inline(always)]
    pub fn value(&mut self, value: impl IntoValue<'static>) -> Result<Value> {
        value.into_value(&mut Lender::forever(self))
    }

    /// Converts a script's value to a Rust one.
    #[inline]
    pub fn convert<T: FromValue>(&mut self, value: &Value) -> Result<T> {
        self.convert_raw(self.raw(value)?)
    }

    /// The two arms let a scalar's conversion compile without any thought of roots.
    #[inline(always)]
    pub(super) fn convert_raw<T: FromValue>(&mut self, raw: Raw) -> Result<T> {
        if Value::is_scalar(raw) {
            T::from_value(Value::scalar(raw), self)
        } else {
            T::from_value(self.root(raw), self)
        }
    }

    /// Roots an object that the host has just made, and lets the collector catch up.
    #[inline]
    pub(super) fn adopt(&mut self, raw: impl Into<Raw>) -> Result<Value> {
        let value = self.root(raw.into());
        self.settle().map(|()| value)
    }
}
