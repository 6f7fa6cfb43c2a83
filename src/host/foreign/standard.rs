//! The standard library's numbers, strings, arrays, tuples, boxes and options.

#![expect(unsafe_code)]

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::derived::{from_members, member};
use super::layout::{Field, Indirection, Layout, Shape, ThreadSafety, TypeRef, get_reference, locate};
use super::operations::{Measure, PackedFields};
use super::verify::{create_option_step, create_slice_step};
use super::{Built, Foreign};
use crate::host::{Error, ErrorKind, FromValue, Raw, Result, Scope, Value, ValueKind};
use crate::pointer::{Key, KeyKind, Located, Step};
use crate::types::ScalarKind;

macro_rules! scalars {
    ($($ty:ty => $kind:expr),* ; $items:tt) => {$(scalars!(@one $ty, $kind, $items);)*};
    (@one $ty:ty, $kind:expr, { $($item:item)* }) => {
        // SAFETY: the kind has the type's size and representation, and a strict `Bool` is only ever 0 or 1.
        unsafe impl Foreign for $ty {
            type Loan<'a> = &'a ();

            const NUMBER: Option<ScalarKind> = if matches!($kind, ScalarKind::Bool) { None } else { Some($kind) };

            fn layout() -> Layout {
                Layout::new::<$ty>(Shape::Scalar($kind))
            }

            #[inline]
            fn build(value: Value, cx: &mut Scope) -> Result<$ty> {
                if Self::NUMBER.is_none() && value.as_bool().is_none() {
                    return Err(Error::expected("boolean", &value));
                }
                <$ty>::from_value(value, cx)
            }

            fn duplicate(&self) -> Option<$ty> {
                Some(*self)
            }

            $($item)*
        }
    };
}

const fn word(signed: bool) -> ScalarKind {
    ScalarKind::integer(size_of::<usize>() as u64, signed).expect("a word is an integer")
}

scalars!(
    i8 => ScalarKind::I8, i16 => ScalarKind::I16, i32 => ScalarKind::I32, i64 => ScalarKind::I64, isize => word(true),
    u8 => ScalarKind::U8, u16 => ScalarKind::U16, u32 => ScalarKind::U32, usize => word(false); {
    const KEY_KIND: KeyKind = KeyKind::Integer;

    #[inline]
    #[allow(clippy::useless_conversion, reason = "one of the types is `i64`")]
    fn from_integer(key: i64) -> Option<Self> {
        key.try_into().ok()
    }
});
scalars!(u64 => ScalarKind::U64; {
    const KEY_KIND: KeyKind = KeyKind::Integer;

    #[inline]
    fn from_integer(key: i64) -> Option<u64> {
        Some(key as u64)
    }
});
scalars!(f32 => ScalarKind::F32, f64 => ScalarKind::F64, bool => ScalarKind::Bool; {});

/// Types that read as a copy which `$convert` makes without collecting.
macro_rules! converted {
    ($ty:ty, $annotation:literal, $loan:ty, |$this:ident, $scope:ident| $convert:expr, $build:expr) => {
        // SAFETY: scripts reach none of its bytes.
        unsafe impl Foreign for $ty {
            type Loan<'a> = $loan;

            fn layout() -> Layout {
                let mut layout = Layout::new::<$ty>(Shape::Converted($annotation));
                layout.operations.convert = Some(|$scope, address| {
                    // SAFETY: the caller guarantees the value at `address`.
                    let $this = unsafe { get_reference::<$ty>(address) };
                    $convert
                });
                layout
            }

            fn build(value: Value, cx: &mut Scope) -> Result<$ty> {
                $build(value, cx)
            }

            fn duplicate(&self) -> Option<$ty> {
                Some(Clone::clone(self))
            }
        }
    };
}

converted!(
    char,
    "string",
    &'a (),
    |this, cx| Ok(cx.vm.heap.new_string(this.encode_utf8(&mut [0; 4])).into()),
    char::from_value
);
converted!(Value, "any", (), |this, cx| cx.raw(this), Value::from_value);
converted!(Duration, "number", &'a (), |this, _cx| Ok(Raw::float(this.as_secs_f64())), build_duration);

fn build_duration(value: Value, cx: &mut Scope) -> Result<Duration> {
    let seconds = f64::from_value(value, cx)?;
    Duration::try_from_secs_f64(seconds).map_err(|_| {
        Error::new(ErrorKind::UnsupportedType, format_args!("{seconds:?} seconds do not fit in 'Duration'"))
    })
}

macro_rules! texts {
    ($($ty:ty: $step:expr, $is_send:literal, $build:expr, $owned_bytes:expr;)*) => {$(
        // SAFETY: its step leads to its bytes.
        unsafe impl Foreign for $ty {
            type Loan<'a> = &'a ();

            const KEY_KIND: KeyKind = KeyKind::Text;

            fn layout() -> Layout {
                let thread_safety = if $is_send { ThreadSafety::Yes } else { ThreadSafety::No };
                Layout::new::<Self>(Shape::Text).with_step(|| $step).with_thread_safety([thread_safety; 2])
            }

            fn build(value: Value, cx: &mut Scope) -> Result<Self> {
                String::from_value(value, cx).and_then($build)
            }

            fn from_name(name: &str) -> Option<Self> {
                $build(name.to_owned()).ok()
            }

            #[inline]
            unsafe fn locate(&self, _: Key) -> Located {
                Located::from_slice(self.as_bytes())
            }

            fn duplicate(&self) -> Option<Self> {
                Some(Clone::clone(self))
            }

            fn measure(&self, measure: &mut Measure) {
                measure.bytes += $owned_bytes(self);
            }
        }
    )*};
}

fn convert_text<T: From<String>>(text: String) -> Result<T> {
    Ok(text.into())
}

fn refuse_static_text(_: String) -> Result<&'static str> {
    Err(Error::new(ErrorKind::UnsupportedMessage, "only the host can make a '&str'"))
}

fn create_text_step<T: Foreign>() -> Step {
    Step::Call { locate: locate::<T>, is_optional: false }
}

fn create_sample_string() -> String {
    String::with_capacity(7) + "abc"
}

texts! {
    String: create_slice_step(&create_sample_string()), true, convert_text, String::capacity;
    Box<str>: create_slice_step(&Box::<str>::from("abc")), true, convert_text, |text: &str| text.len();
    &'static str: create_slice_step(&"abc"), true, refuse_static_text, |_| 0;
    Cow<'static, str>: create_text_step::<Self>(), true, convert_text, |text: &str| text.len();
    Arc<str>: create_text_step::<Self>(), true, convert_text, |text: &str| text.len();
    Rc<str>: create_text_step::<Self>(), false, convert_text, |text: &str| text.len();
}

// SAFETY: an array's elements lie side by side.
unsafe impl<T: Foreign, const N: usize> Foreign for [T; N] {
    type Loan<'a> = &'a ();

    fn layout() -> Layout {
        Layout::new::<Self>(Shape::Array(TypeRef::of::<T>(), N))
    }

    fn build(value: Value, cx: &mut Scope) -> Result<Self> {
        Ok(<[Built<T>; N]>::from_value(value, cx)?.map(|element| element.0))
    }

    fn duplicate(&self) -> Option<Self> {
        self.iter().map(T::duplicate).collect::<Option<Vec<T>>>()?.try_into().ok()
    }

    fn measure(&self, measure: &mut Measure) {
        measure.add_all(self);
    }
}

macro_rules! tuples {
    ($(($($ty:ident $index:tt)*))*) => {$(
        // SAFETY: each offset is the compiler's.
        unsafe impl<$($ty: Foreign),*> Foreign for ($($ty,)*) {
            type Loan<'a> = &'a ();

            fn layout() -> Layout {
                let fields = vec![$(Field {
                    name: concat!("_", $index),
                    doc: "",
                    ty: TypeRef::of::<$ty>(),
                    offset: std::mem::offset_of!(Self, $index),
                    is_readonly: false,
                }),*];
                Layout::new::<Self>(Shape::Struct { fields, hidden_fields: Vec::new() })
            }

            fn build(value: Value, cx: &mut Scope) -> Result<Self> {
                let is_sequence = value.kind() == ValueKind::Table && !cx.has_member(&value, "_0")?;
                from_members(&value, cx, |cx| Ok(($(
                    match is_sequence {
                        true => cx.get_element::<Built<$ty>>(&value, $index + 1)?.0,
                        false => member::<$ty>(&value, concat!("_", $index), cx)?,
                    },
                )*)))
            }

            fn duplicate(&self) -> Option<Self> {
                Some(($(self.$index.duplicate()?,)*))
            }

            fn measure(&self, measure: &mut Measure) {
                $(self.$index.measure(measure);)*
            }
        }
    )*};
}

tuples!((A 0) (A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3) (A 0 B 1 C 2 D 3 E 4) (A 0 B 1 C 2 D 3 E 4 F 5));

// SAFETY: a `Box` of a sized type is guaranteed to be one pointer to its contents, which move only under `&mut`.
unsafe impl<T: Foreign> Foreign for Box<T> {
    type Loan<'a> = &'a ();

    const IS_BOX: bool = true;

    fn layout() -> Layout {
        Layout::new::<Self>(Shape::Indirect(TypeRef::of::<T>(), Indirection::Owned)).with_step(|| Step::Pointer)
    }

    fn build(value: Value, cx: &mut Scope) -> Result<Self> {
        T::build(value, cx).map(Box::new)
    }

    fn duplicate(&self) -> Option<Self> {
        T::duplicate(self).map(Box::new)
    }

    fn measure(&self, measure: &mut Measure) {
        measure.add_allocation(size_of::<T>(), |measure| T::measure(self, measure));
    }
}

// SAFETY: its step leads to its contents. Storing a valid `T` there leaves it `Some`.
unsafe impl<T: Foreign> Foreign for Option<T> {
    type Loan<'a> = &'a ();

    fn layout() -> Layout {
        let shape = Shape::Indirect(TypeRef::of::<T>(), Indirection::Optional);
        Layout::new::<Self>(shape).with_step(create_option_step::<T>)
    }

    fn build(value: Value, cx: &mut Scope) -> Result<Self> {
        if value.is_nil() { Ok(None) } else { T::build(value, cx).map(Some) }
    }

    #[inline]
    unsafe fn locate(&self, _: Key) -> Located {
        Located::from_reference(self.as_ref())
    }

    #[inline]
    unsafe fn construct(variant: usize, fields: &mut PackedFields) -> Self {
        // SAFETY: the caller guarantees a `T` for the variant `Some`.
        (variant != 0).then(|| unsafe { fields.read_next() })
    }

    fn duplicate(&self) -> Option<Self> {
        self.as_ref().map_or(Some(None), |contents| contents.duplicate().map(Some))
    }

    fn measure(&self, measure: &mut Measure) {
        measure.add_all(self);
    }
}
