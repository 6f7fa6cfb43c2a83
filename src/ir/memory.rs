//! How the IR describes memory: what an access moves, and which other accesses it may overlap.

use super::{Type, Value};

/// The form of a number in memory. A load widens it to `I64` or `F64`, and a store narrows it.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum MemoryKind {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    F32,
    F64,
}

impl MemoryKind {
    /// The size in bytes.
    pub fn size(self) -> u32 {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::F64 => 8,
        }
    }

    pub fn ty(self) -> Type {
        if matches!(self, Self::F32 | Self::F64) { Type::F64 } else { Type::I64 }
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }
}

/// The part of memory that an access touches.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Alias {
    /// Host or `ffi` memory, which has no strict aliasing. An address that was not computed is the start of a record,
    /// so an access to it shows that the bytes before that access can be read too.
    Native,
    /// One family of the runtime's own fields. Different classes never overlap.
    Class(u16),
    /// Memory that holds one value for as long as a load of it is safe. A store with this alias initializes fresh
    /// memory, and loads of that memory need a proof that is pinned after the store.
    Immutable,
    /// Memory that changes on its own. Its accesses are never moved, merged or removed.
    Volatile,
}

/// A set of aliases. Large class numbers share bits, so it may hold more than was put in.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Default, Debug)]
pub struct AliasSet([u64; 2]);

impl AliasSet {
    pub const NONE: Self = Self([0; 2]);
    pub const ALL: Self = Self([u64::MAX; 2]);

    /// This set and `alias`.
    pub const fn with(mut self, alias: Alias) -> Self {
        let bit = match alias {
            Alias::Native => 127,
            Alias::Class(class) => class as usize % 127,
            Alias::Immutable | Alias::Volatile => return self,
        };
        self.0[bit / 64] |= 1 << (bit % 64);
        self
    }

    pub const fn union(self, other: Self) -> Self {
        Self([self.0[0] | other.0[0], self.0[1] | other.0[1]])
    }

    pub fn contains(self, alias: Alias) -> bool {
        let Self([low, high]) = Self::NONE.with(alias);
        self.0[0] & low | self.0[1] & high != 0
    }
}

impl FromIterator<Alias> for AliasSet {
    fn from_iter<I: IntoIterator<Item = Alias>>(aliases: I) -> Self {
        aliases.into_iter().fold(Self::NONE, Self::with)
    }
}

/// What a call does to memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Effects {
    /// The result depends on the arguments alone. The call may be moved, merged and removed.
    Pure,
    /// Reads anything. The call is removed if its result is unused.
    Reads,
    /// Reads anything and writes these aliases.
    Writes(AliasSet),
    Anything,
}

impl Effects {
    pub fn writes(self) -> AliasSet {
        match self {
            Self::Pure | Self::Reads => AliasSet::NONE,
            Self::Writes(set) => set,
            Self::Anything => AliasSet::ALL,
        }
    }
}

/// The bytes that a load or a store touches. They need not be aligned.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Place {
    pub kind: MemoryKind,
    pub address: Value,
    pub offset: i32,
    pub alias: Alias,
    /// Zero, or a part of the alias that no other part overlaps. A load from a part that its bytes are not in may give
    /// an older value.
    pub part: u8,
}

impl Place {
    pub fn new(kind: MemoryKind, address: Value, offset: i32, alias: Alias) -> Self {
        Self { kind, address, offset, alias, part: 0 }
    }

    /// Whether the two are the same bytes.
    pub fn is_same_memory(&self, other: &Self) -> bool {
        Self { kind: other.kind, part: other.part, ..*self } == *other && self.kind.size() == other.kind.size()
    }

    /// Whether a store to either place can change what the other holds.
    pub fn may_overlap(&self, other: &Self) -> bool {
        let end = |place: &Self| i64::from(place.offset) + i64::from(place.kind.size());
        let apart = end(self) <= other.offset.into() || end(other) <= self.offset.into();
        let share_part = self.part == other.part || self.part == 0 || other.part == 0;
        self.alias == other.alias
            && self.alias != Alias::Immutable
            && share_part
            && !(self.address == other.address && apart)
    }
}
