//! How the bytes of a member or an element become a value, and the reverse.

#![expect(unsafe_code)]

use super::PathRef;
use crate::heap::{Value, tag};
use crate::pointer::{Pointer, RegionId, load_bits, store_bits};
use crate::types::{Scalar, ScalarKind, TypeId};

/// What lies at an address, and how it becomes a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Scalar(Scalar),
    BitField(BitField),
    /// A struct, union or array. Reading makes a view in the same region. For writing, see a plan's `copy_size`.
    View(TypeId),
    /// An address of type `ty`, planned only under native access. Null is nil, and anything else is in
    /// [`RegionId::RAW`]. Nil, and native data of type `ty` or `target`, are stored as their payload.
    Pointer {
        ty: TypeId,
        target: TypeId,
    },
    /// One of the host's containers, which reads as what the path leads to.
    Host(PathRef),
    /// Only the slow path knows.
    Other,
}

/// Some bits of an unsigned integer that lies wholly inside the record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BitField {
    /// The narrowest that covers the bits. Its `strict` is the field's.
    pub container: Scalar,
    /// The position of the lowest bit in the loaded container.
    pub shift: u8,
    pub width: u8,
    pub signed: bool,
    pub is_bool: bool,
}

/// What C makes of a float that is stored as an integer. The fraction is dropped, NaN is 0, and a float beyond 64 bits
/// becomes the nearest integer. The store then keeps the low bytes.
#[inline]
fn truncate(float: f64, kind: ScalarKind) -> i64 {
    if kind == ScalarKind::U64 && float > 0.0 { float as u64 as i64 } else { float as i64 }
}

/// The value that a scalar's bits, extended with zeros, stand for.
#[inline(always)]
pub(super) fn decode(kind: ScalarKind, bits: u64) -> Value {
    match kind {
        ScalarKind::F64 => Value::float(f64::from_bits(bits)),
        ScalarKind::F32 => Value::float(f32::from_bits(bits as u32).into()),
        ScalarKind::Bool => Value::bool(bits != 0),
        _ => Value::int(kind.wrap(bits as i64)),
    }
}

/// The bits that store a number or boolean as this scalar, if its rules allow that.
#[inline(always)]
pub(super) fn encode(Scalar { kind, strict, .. }: Scalar, value: Value) -> Option<u64> {
    let value = match value.tag() {
        tag::INT | tag::FLOAT if kind != ScalarKind::Bool => value,
        tag::FALSE | tag::TRUE if kind == ScalarKind::Bool => return Some(value.is_truthy().into()),
        _ if strict => return None,
        tag::INT | tag::FLOAT => return Some((value.as_number()? != 0.0).into()),
        _ => Value::int(value.as_bool()?.into()),
    };
    match kind {
        ScalarKind::F64 => value.as_number().map(f64::to_bits),
        ScalarKind::F32 => value.as_number().map(|number| (number as f32).to_bits().into()),
        _ if strict => value.as_whole().filter(|&integer| kind.wrap(integer) == integer).map(|integer| integer as u64),
        _ => Some(value.as_int().unwrap_or_else(|| truncate(f64::from_bits(value.payload()), kind)) as u64),
    }
}

impl BitField {
    /// The field's value, from bits that have been shifted down.
    #[inline]
    pub(super) fn decode(self, bits: u64) -> Value {
        let unused = 64 - self.width;
        let raised = bits << unused;
        match self {
            BitField { is_bool: true, .. } => Value::bool(raised != 0),
            BitField { signed: true, .. } => Value::int(raised as i64 >> unused),
            _ => Value::int((raised >> unused) as i64),
        }
    }

    /// The field's bits for a value, before they are shifted up.
    #[inline]
    pub(super) fn encode(self, value: Value) -> Option<u64> {
        let kind = match self {
            BitField { is_bool: true, .. } => ScalarKind::Bool,
            BitField { signed: true, .. } => ScalarKind::I64,
            _ => ScalarKind::U64,
        };
        let bits = encode(Scalar { kind, ..self.container }, value)?;
        let fits = !self.container.strict || self.is_bool || self.decode(bits).payload() == bits;
        fits.then_some(bits & self.mask())
    }

    /// `width` low bits.
    #[inline]
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.width)
    }
}

/// Runs `$body` with `$kind` as a constant, so that one jump picks code that has a single width and no further tests.
macro_rules! for_kind {
    ($selector:expr, $kind:ident => $body:expr) => {
        for_kind!($selector, $kind => $body; I8 U8 I16 U16 I32 U32 I64 U64 F32 F64 Bool)
    };
    ($selector:expr, $kind:ident => $body:expr; $($variant:ident)*) => {
        match $selector {
            $(ScalarKind::$variant => {
                let $kind = ScalarKind::$variant;
                $body
            })*
        }
    };
}

impl Access {
    /// The same access under the rules of a host's store, which refuses what does not fit.
    pub fn strict(self) -> Access {
        match self {
            Access::Scalar(scalar) => Access::Scalar(Scalar { strict: true, ..scalar }),
            Access::BitField(field) => {
                Access::BitField(BitField { container: Scalar { strict: true, ..field.container }, ..field })
            }
            other => other,
        }
    }

    /// # Safety
    /// `address` holds what this describes, inside `region`, and may be read.
    #[inline(always)]
    pub unsafe fn read(self, region: RegionId, address: u64) -> Option<Value> {
        // SAFETY: the caller's promise.
        let load = |size, swapped| unsafe { load_bits(address, size, swapped) };
        Some(match self {
            Access::Scalar(scalar) => for_kind!(scalar.kind, kind => decode(kind, load(kind.size(), scalar.swapped))),
            // SAFETY: the caller guarantees that `address` holds a `ty` inside `region`.
            Access::View(ty) => unsafe { Pointer::new(ty, region, address) }.into(),
            Access::BitField(field) => {
                field.decode(load(field.container.kind.size(), field.container.swapped) >> field.shift)
            }
            Access::Pointer { ty, .. } => {
                // SAFETY: this access is planned only under native access.
                super::cast::nil_if_null(unsafe { Pointer::new(ty, RegionId::RAW, load(8, false)) })
            }
            Access::Host(_) | Access::Other => return None,
        })
    }

    /// # Safety
    /// `address` holds what this describes, and may be written.
    #[inline(always)]
    pub unsafe fn write(self, address: u64, value: Value) -> bool {
        // SAFETY: the caller's promise.
        let store = |size, swapped, bits| unsafe { store_bits(address, size, swapped, bits) };
        let stored = match self {
            Access::Scalar(scalar) => for_kind!(scalar.kind, kind => {
                encode(Scalar { kind, ..scalar }, value).map(|bits| store(kind.size(), scalar.swapped, bits))
            }),
            Access::BitField(field) => field.encode(value).map(|bits| {
                let (size, swapped) = (field.container.kind.size(), field.container.swapped);
                // SAFETY: what may be written may be read.
                let others = unsafe { load_bits(address, size, swapped) } & !(field.mask() << field.shift);
                store(size, swapped, others | bits << field.shift);
            }),
            Access::Pointer { ty, target } => {
                let fits =
                    value.is_nil() || value.as_native().is_some_and(|stored| [ty, target].contains(&stored.ty()));
                fits.then(|| store(8, false, value.payload()))
            }
            Access::View(_) | Access::Host(_) | Access::Other => None,
        };
        stored.is_some()
    }
}
