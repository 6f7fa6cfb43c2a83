//! What a type is, as plain data.

use super::constants::Constants;
use super::{Scalar, ScalarKind};

/// A type in one context's [`Types`](super::Types). It fits in 24 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TypeId(pub u32);

impl TypeId {
    pub const VOID: TypeId = TypeId(0);
    pub const VOID_POINTER: TypeId = TypeId(1 + ScalarKind::ALL.len() as u32);

    /// The host's C scalar of this kind.
    pub const fn c_scalar(kind: ScalarKind) -> TypeId {
        TypeId(1 + kind as u32)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ArrayLength {
    Fixed(u64),
    /// `T[?]` or a slice. A view of it covers a whole region, which holds the count.
    Counted,
    /// A struct's trailing `T[]` or `T[?]`. It runs to the end of its region.
    Flexible,
}

/// What a type is, without its qualifiers. The numbers index tables that are private to [`Types`](super::Types).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TypeKind {
    Void,
    Scalar(Scalar),
    Enum(u32),
    Pointer(TypeId),
    /// A C++ reference: a pointer that is followed whenever it is read.
    Reference(TypeId),
    Array {
        element: TypeId,
        length: ArrayLength,
    },
    /// Elements that lie `stride` bytes apart, with bytes between them that are not the array's. It has no size, so it
    /// can be neither made nor copied, and no pointer can be had to its elements.
    Strided {
        element: TypeId,
        length: ArrayLength,
        stride: i64,
    },
    Record(u32),
    Function(u32),
    /// Bytes that only their type's extension can interpret, if it has one: `long double`, or a Rust `String`.
    Opaque(u32),
}

/// What a type's bytes may hold, from the least demanding to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Content {
    /// Every bit pattern is valid, and every byte is initialized and open to scripts.
    Plain,
    /// C data that holds addresses. Only native access may treat it as bytes.
    Guarded,
    /// It is `const` or has such a member, so it cannot be assigned whole either.
    ReadOnly,
    /// Host data with invariants, hidden fields or padding. Scripts cannot make it or treat it as bytes.
    Managed,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    pub result: TypeId,
    pub parameters: Box<[TypeId]>,
    pub is_variadic: bool,
}

#[derive(Debug)]
pub struct Enumeration {
    pub name: Box<str>,
    pub representation: Scalar,
    pub constants: Constants,
}
