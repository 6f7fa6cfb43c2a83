//! C's type qualifiers, as a set.

use std::fmt;
use std::ops::{BitOr, BitOrAssign};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Qualifiers(u8);

impl Qualifiers {
    pub const NONE: Qualifiers = Qualifiers(0);
    pub const CONST: Qualifiers = Qualifiers(1);
    pub const VOLATILE: Qualifiers = Qualifiers(2);
    /// Implies the access rules of `VOLATILE`, and may raise the alignment.
    pub const ATOMIC: Qualifiers = Qualifiers(4);

    #[inline]
    pub fn contains(self, other: Qualifiers) -> bool {
        self.0 & other.0 == other.0
    }

    /// Whether accesses must not be moved, merged or removed.
    pub fn is_volatile(self) -> bool {
        self.contains(Self::VOLATILE) || self.contains(Self::ATOMIC)
    }

    /// The qualifiers that a record with these gives to its members. `_Atomic` does not change a member's alignment.
    pub fn to_member_qualifiers(self) -> Qualifiers {
        Qualifiers(self.0 & Self::CONST.0) | if self.is_volatile() { Self::VOLATILE } else { Self::NONE }
    }
}

impl BitOr for Qualifiers {
    type Output = Qualifiers;

    fn bitor(self, other: Qualifiers) -> Qualifiers {
        Qualifiers(self.0 | other.0)
    }
}

impl BitOrAssign for Qualifiers {
    fn bitor_assign(&mut self, other: Qualifiers) {
        *self = *self | other;
    }
}

/// Writes each keyword followed by a space.
impl fmt::Display for Qualifiers {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let keywords = [(Self::CONST, "const "), (Self::VOLATILE, "volatile "), (Self::ATOMIC, "_Atomic ")];
        keywords.iter().filter(|(qualifier, _)| self.contains(*qualifier)).try_for_each(|(_, text)| f.write_str(text))
    }
}
