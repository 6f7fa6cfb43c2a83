//! Lists of values: a call's arguments, and its results.

use std::error::Error as StdError;

use super::{FromValue, IntoValue};
use crate::host::function::direct::Direct;
use crate::host::{Error, Lender, Raw, Result, Scope, Value};

/// Any number of arguments or results. As a host function's last parameter, it takes all that are left.
#[derive(Clone, Debug, PartialEq)]
pub struct Variadic<T = Value>(pub Vec<T>);

/// Arguments or results: `()`, one [`IntoValue`], a tuple of up to 12, or a [`Variadic`]. A host function may also
/// return any of those in a `Result`.
pub trait IntoValues<'loan> {
    #[doc(hidden)]
    type List: ValueList;

    #[doc(hidden)]
    fn into_values(self, cx: &mut Lender<'_, 'loan>) -> Result<Self::List>;

    /// How a direct call from compiled code returns it, if one can.
    #[doc(hidden)]
    #[inline(always)]
    fn get_direct_results() -> Option<Direct<Self>>
    where
        Self: Sized,
    {
        None
    }
}

/// A call's results: `()`, one [`FromValue`], a tuple of up to 12, or a [`Variadic`].
///
/// As in Lua, missing results are `nil` and extra ones are dropped.
pub trait FromValues: Sized {
    /// The most values that it looks at.
    #[doc(hidden)]
    const WANTED: usize;

    #[doc(hidden)]
    fn from_values(values: impl Iterator<Item = Value>, cx: &mut Scope) -> Result<Self>;
}

/// Converted values, which keep themselves alive. Hosts cannot name it.
pub trait ValueList {
    type Raw: AsRef<[Raw]>;

    fn raw(&self, cx: &Scope, _: Inside) -> Result<Self::Raw>;
}

/// Only this module can make one, so a host cannot reach raw values through a bound on [`IntoValues`].
pub struct Inside(());

impl Scope {
    /// What the values of `list` name.
    #[inline(always)]
    pub(in crate::host) fn raw_list<L: ValueList>(&self, list: &L) -> Result<L::Raw> {
        list.raw(self, Inside(()))
    }
}

impl<const N: usize> ValueList for [Value; N] {
    type Raw = [Raw; N];

    #[inline(always)]
    fn raw(&self, cx: &Scope, _: Inside) -> Result<[Raw; N]> {
        let mut raw = [Raw::NIL; N];
        for index in 0..N {
            raw[index] = cx.raw(&self[index])?;
        }
        Ok(raw)
    }
}

impl ValueList for Vec<Value> {
    type Raw = Vec<Raw>;

    fn raw(&self, cx: &Scope, _: Inside) -> Result<Vec<Raw>> {
        self.iter().map(|value| cx.raw(value)).collect()
    }
}

impl<'loan, T: IntoValue<'loan>> IntoValues<'loan> for T {
    type List = [Value; 1];

    #[inline(always)]
    fn into_values(self, cx: &mut Lender<'_, 'loan>) -> Result<[Value; 1]> {
        Ok([self.into_value(cx)?])
    }

    #[inline(always)]
    fn get_direct_results() -> Option<Direct<Self>> {
        T::get_direct_result()
    }
}

impl<T: FromValue> FromValues for T {
    const WANTED: usize = 1;

    #[inline(always)]
    fn from_values(mut values: impl Iterator<Item = Value>, cx: &mut Scope) -> Result<T> {
        T::from_value(values.next().unwrap_or_default(), cx)
    }
}

impl<'loan, T: IntoValues<'loan>, E: Into<Box<dyn StdError + Send + Sync>>> IntoValues<'loan> for Result<T, E> {
    type List = T::List;

    #[inline(always)]
    fn into_values(self, cx: &mut Lender<'_, 'loan>) -> Result<T::List> {
        self.map_err(Error::host)?.into_values(cx)
    }

    #[inline(always)]
    fn get_direct_results() -> Option<Direct<Self>> {
        Direct::for_fallible()
    }
}

impl<'loan, T: IntoValue<'loan>> IntoValues<'loan> for Variadic<T> {
    type List = Vec<Value>;

    fn into_values(self, cx: &mut Lender<'_, 'loan>) -> Result<Vec<Value>> {
        self.0.into_iter().map(|value| value.into_value(cx)).collect()
    }
}

impl<T: FromValue> FromValues for Variadic<T> {
    const WANTED: usize = usize::MAX;

    fn from_values(values: impl Iterator<Item = Value>, cx: &mut Scope) -> Result<Variadic<T>> {
        values.map(|value| T::from_value(value, cx)).collect::<Result<_>>().map(Variadic)
    }
}

macro_rules! tuple {
    ($count:expr; $($ty:ident $name:ident)* $(; $direct:item)?) => {
        impl<'loan, $($ty: IntoValue<'loan>),*> IntoValues<'loan> for ($($ty,)*) {
            type List = [Value; $count];

            #[inline(always)]
            fn into_values(self, _cx: &mut Lender<'_, 'loan>) -> Result<Self::List> {
                let ($($name,)*) = self;
                Ok([$($name.into_value(_cx)?),*])
            }

            $($direct)?
        }

        impl<$($ty: FromValue),*> FromValues for ($($ty,)*) {
            const WANTED: usize = $count;

            #[inline(always)]
            fn from_values(mut _values: impl Iterator<Item = Value>, _cx: &mut Scope) -> Result<Self> {
                Ok(($($ty::from_value(_values.next().unwrap_or_default(), _cx)?,)*))
            }
        }
    };
}

tuple!(0;; #[inline(always)] fn get_direct_results() -> Option<Direct<()>> { Direct::for_nothing() });
tuple!(1; A a);
tuple!(2; A a B b);
tuple!(3; A a B b C c);
tuple!(4; A a B b C c D d);
tuple!(5; A a B b C c D d E e);
tuple!(6; A a B b C c D d E e F f);
tuple!(7; A a B b C c D d E e F f G g);
tuple!(8; A a B b C c D d E e F f G g H h);
tuple!(9; A a B b C c D d E e F f G g H h I i);
tuple!(10; A a B b C c D d E e F f G g H h I i J j);
tuple!(11; A a B b C c D d E e F f G g H h I i J j K k);
tuple!(12; A a B b C c D d E e F f G g H h I i J j K k L l);
