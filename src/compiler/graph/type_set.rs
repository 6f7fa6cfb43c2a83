//! Sets of Lua types, as the graph builder tracks them.

use crate::compiler::code::variables::Sort;
use crate::heap::tag;
use crate::types::TypeId;

/// A set of kinds of value.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Ty {
    kinds: u16,
    /// The type of the native data in the set, if it has just one.
    pub native: Option<TypeId>,
}

impl Ty {
    pub const NONE: Ty = Ty { kinds: 0, native: None };
    pub const ANY: Ty = Ty { kinds: (1 << (tag::NATIVE + 1)) - 1, native: None };
    pub const NIL: Ty = Ty::of(tag::NIL);
    pub const BOOL: Ty = Ty::of(tag::FALSE).or(Ty::of(tag::TRUE));
    pub const FALSY: Ty = Ty::NIL.or(Ty::of(tag::FALSE));
    pub const INT: Ty = Ty::of(tag::INT);
    pub const FLOAT: Ty = Ty::of(tag::FLOAT);
    pub const NUMBER: Ty = Ty::INT.or(Ty::FLOAT);
    pub const STRING: Ty = Ty::of(tag::STRING);
    pub const TABLE: Ty = Ty::of(tag::TABLE);
    pub const FUNCTION: Ty = Ty::of(tag::FUNCTION);
    pub const UPVALUE: Ty = Ty::of(tag::UPVALUE);
    pub const NATIVE: Ty = Ty::of(tag::NATIVE);
    pub const REFERENCE: Ty = Ty { kinds: Ty::ANY.kinds & !((1 << tag::STRING) - 1), native: None };

    pub const fn of(kind: u64) -> Ty {
        Ty { kinds: 1 << kind, native: None }
    }

    pub fn native(ty: TypeId) -> Ty {
        Ty { native: Some(ty), ..Ty::NATIVE }
    }

    /// The type of values whose tags start with these 32 bits.
    pub fn of_type_tag(type_tag: u32) -> Ty {
        match u64::from(type_tag & 0xff) {
            tag::NATIVE => Ty::native(TypeId(type_tag >> 8)),
            kind => Ty::of(kind),
        }
    }

    /// Adds kinds that are not native data.
    pub const fn or(self, other: Ty) -> Ty {
        Ty { kinds: self.kinds | other.kinds, native: self.native }
    }

    pub fn union(self, other: Ty) -> Ty {
        let native = match (self.may_be(Ty::NATIVE), other.may_be(Ty::NATIVE)) {
            (true, true) => self.native.filter(|_| self.native == other.native),
            _ => self.native.or(other.native),
        };
        Ty { kinds: self.kinds | other.kinds, native }
    }

    pub fn intersection(self, other: Ty) -> Ty {
        let clash = self.native.zip(other.native).is_some_and(|(a, b)| a != b);
        let kinds = self.kinds & other.kinds & !if clash { Ty::NATIVE.kinds } else { 0 };
        Ty { kinds, native: self.native.or(other.native).filter(|_| kinds & Ty::NATIVE.kinds != 0) }
    }

    /// Takes away kinds that are not native data.
    pub fn without(self, other: Ty) -> Ty {
        Ty { kinds: self.kinds & !other.kinds, native: self.native }
    }

    pub fn may_be(self, other: Ty) -> bool {
        self.intersection(other).kinds != 0
    }

    pub fn is(self, other: Ty) -> bool {
        self.intersection(other) == self
    }

    /// The low 32 bits of the tag, if all its values share them.
    pub fn type_tag(self) -> Option<u64> {
        match self.kinds.is_power_of_two().then(|| self.kinds.trailing_zeros().into())? {
            tag::NATIVE => self.native.map(|ty| tag::NATIVE | u64::from(ty.0) << 8),
            kind => Some(kind),
        }
    }

    /// The lowest kind in the set, and the number of kinds from that to the highest.
    pub fn get_kind_range(self) -> (u32, u32) {
        let first = self.kinds.trailing_zeros();
        (first, u16::BITS - self.kinds.leading_zeros() - first)
    }

    /// The type under which kernel export declares such a value, if the set has just one.
    pub fn to_sort(self) -> Option<Sort> {
        Some(match self {
            Ty::INT => Sort::Integer,
            Ty::FLOAT => Sort::Float,
            Ty::BOOL => Sort::Bool,
            _ => self.native.map(Sort::Native).or(self.type_tag().map(Sort::Other))?,
        })
    }

    /// Whether it is nil or one kind of reference, so that the payload alone tells which.
    pub fn is_nullable(self) -> bool {
        let rest = self.without(Ty::NIL);
        self.may_be(Ty::NIL) && rest.is(Ty::REFERENCE) && rest.type_tag().is_some()
    }
}

/// A profile records any number as an integer.
pub fn get_recorded_type(type_tag: u32) -> Ty {
    if u64::from(type_tag) == tag::INT { Ty::NUMBER } else { Ty::of_type_tag(type_tag) }
}
