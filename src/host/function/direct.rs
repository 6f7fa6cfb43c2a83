//! The words in which compiled code passes arguments to a host function and gets its result. See [`Passing`].

#![expect(unsafe_code)]

use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr;

use crate::host::{Error, Foreign, IntoValue, IntoValues, Result, Scope};
use crate::interop::{Leaf, Passing, get_paths};
use crate::types::ScalarKind;

/// How a `T` travels in a word. Hosts cannot name this type.
pub struct Direct<T> {
    /// None unless the context knows the type, and it can travel so.
    pub(in crate::host) describe: fn(&Scope) -> Option<Passing>,
    /// Takes a word as `describe` says.
    pub(in crate::host) decode: unsafe fn(u64) -> T,
    /// Takes the address of room for a `T`, or for a word if that is larger.
    pub(in crate::host) encode: unsafe fn(T, u64) -> Result<u64>,
}

/// A number or a boolean.
pub(in crate::host) trait Word: Sized {
    const PASSING: Passing;

    fn from_word(word: u64) -> Self;
    fn into_word(self) -> u64;
}

macro_rules! words {
    ($($ty:ty => $passing:expr),*; |$word:ident| $decode:expr, |$value:ident| $encode:expr) => {$(
        impl Word for $ty {
            const PASSING: Passing = $passing;

            #[inline(always)]
            fn from_word($word: u64) -> $ty {
                $decode
            }

            #[inline(always)]
            #[allow(clippy::useless_conversion)]
            fn into_word(self) -> u64 {
                let $value = self;
                $encode
            }
        }
    )*};
}

words!(
    i8 => Passing::Scalar(ScalarKind::I8), i16 => Passing::Scalar(ScalarKind::I16), i32 => Passing::Scalar(ScalarKind::I32),
    i64 => Passing::Scalar(ScalarKind::I64), isize => Passing::Scalar(ScalarKind::I64), u8 => Passing::Scalar(ScalarKind::U8),
    u16 => Passing::Scalar(ScalarKind::U16), u32 => Passing::Scalar(ScalarKind::U32), u64 => Passing::Scalar(ScalarKind::U64),
    usize => Passing::Size;
    |word| word as _, |value| value as i64 as u64
);
words!(
    f32 => Passing::Scalar(ScalarKind::F64), f64 => Passing::Scalar(ScalarKind::F64);
    |word| f64::from_bits(word) as _, |value| f64::from(value).to_bits()
);
words!(bool => Passing::Scalar(ScalarKind::Bool); |word| word != 0, |value| value.into());

impl<T> Direct<T> {
    #[inline(always)]
    pub(in crate::host) fn for_scalar() -> Option<Direct<T>>
    where
        T: Word,
    {
        Some(Direct { describe: |_| Some(T::PASSING), decode: T::from_word, encode: |value, _| Ok(value.into_word()) })
    }
}

impl Direct<()> {
    #[inline(always)]
    pub(in crate::host) fn for_nothing() -> Option<Direct<()>> {
        Some(Direct { describe: |_| Some(Passing::Nothing), decode: drop, encode: |(), _| Ok(0) })
    }
}

impl<'loan, T: IntoValue<'loan>> Direct<Option<T>> {
    /// For a result.
    #[inline(always)]
    pub(in crate::host) fn for_option() -> Option<Direct<Option<T>>> {
        T::get_direct_result().map(|_| Direct {
            describe: |scope| match (T::get_direct_result()?.describe)(scope)? {
                Passing::Scalar(kind) => Some(Passing::OptionalScalar(kind)),
                Passing::Size => Some(Passing::OptionalScalar(ScalarKind::U64)),
                Passing::Borrowed { view, is_optional: false } => Some(Passing::Borrowed { view, is_optional: true }),
                _ => None,
            },
            decode: |_| None,
            // SAFETY: the caller guarantees room for a word at `address`, and only a reference's encoding overwrites it.
            encode: |value, address| unsafe {
                ptr::with_exposed_provenance_mut::<u64>(address as usize).write(value.is_some().into());
                value.zip(T::get_direct_result()).map_or(Ok(0), |(value, direct)| (direct.encode)(value, address))
            },
        })
    }
}

impl<'loan, T: IntoValues<'loan>, E: Into<Box<dyn std::error::Error + Send + Sync>>> Direct<Result<T, E>> {
    /// For a result.
    #[inline(always)]
    pub(in crate::host) fn for_fallible() -> Option<Direct<Result<T, E>>> {
        T::get_direct_results().map(|_| Direct::<Result<T, E>> {
            describe: |scope| (T::get_direct_results()?.describe)(scope),
            decode: |_| unreachable!("a `Result` is never a parameter"),
            encode: |result, address| {
                let value = result.map_err(Error::host)?;
                // SAFETY: the caller guarantees the room for a `T`.
                T::get_direct_results().map_or(Ok(0), |direct| unsafe { (direct.encode)(value, address) })
            },
        })
    }
}

impl<T: Foreign> Direct<T> {
    /// For a derived type, which travels as its bytes if it is a plain struct or a fieldless enum.
    #[inline(always)]
    pub fn for_value() -> Option<Direct<T>> {
        (!std::mem::needs_drop::<T>()).then_some(Direct {
            describe: describe_value::<T>,
            decode: decode_value::<T>,
            encode: encode_value::<T>,
        })
    }
}

pub(in crate::host) fn describe_value<T: Foreign>(scope: &Scope) -> Option<Passing> {
    let imported = scope.imported(std::any::TypeId::of::<T>())?;
    match get_paths(&scope.vm.types, imported.ty)?.contents.as_ref().map(|path| &path.leaf) {
        Some(Leaf::Name { is_assignable: true, .. }) => Some(Passing::Variant(imported.ty)),
        _ => imported.is_plain.then_some(Passing::Value { ty: imported.ty, accepts_number: false }),
    }
}

/// # Safety
/// `word` holds a valid `T`, or the address of one if that is larger.
#[inline(always)]
pub(in crate::host) unsafe fn decode_value<T>(word: u64) -> T {
    let source =
        if size_of::<T>() <= 8 { (&raw const word).cast() } else { ptr::with_exposed_provenance::<T>(word as usize) };
    // SAFETY: the caller guarantees the value.
    unsafe { source.read_unaligned() }
}

/// # Safety
/// `T` has no padding, and there is room for one at `address`.
#[inline(always)]
unsafe fn encode_value<T>(value: T, address: u64) -> Result<u64> {
    let mut word = MaybeUninit::new(0_u64);
    let target =
        if size_of::<T>() <= 8 { word.as_mut_ptr().cast() } else { ptr::with_exposed_provenance_mut(address as usize) };
    // SAFETY: the caller guarantees the room, and that every byte which is written is initialized.
    unsafe {
        ptr::write_unaligned::<ManuallyDrop<T>>(target, ManuallyDrop::new(value));
        Ok(word.assume_init())
    }
}
