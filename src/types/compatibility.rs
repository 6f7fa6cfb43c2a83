//! Decides whether a name's second declaration agrees with its first.
//!
//! This is C's type compatibility, relaxed where no access could give another result, since independent modules declare
//! the same things: records are compared by their members, qualifiers are ignored, and `void *` matches any pointer.

use hashbrown::HashSet;

use super::{ArrayLength, TypeId, TypeKind, Types};

/// Types that take more comparisons than this count as incompatible, which bounds the time for cyclic records.
const MAX_COMPARISONS: usize = 1 << 20;

impl Types {
    pub(super) fn are_compatible(&self, first: TypeId, second: TypeId) -> bool {
        let (mut pending, mut visited) = (vec![(first, second)], HashSet::new());
        for _ in 0..MAX_COMPARISONS {
            let Some((first, second)) = pending.pop() else { return true };
            let is_new = self.unqualified(first) != self.unqualified(second) && visited.insert((first, second));
            if is_new && !self.compare_outermost(first, second, &mut pending) {
                return false;
            }
        }
        false
    }

    /// Compares the outermost level of two distinct types, and appends the pairs of their parts to `pending`.
    fn compare_outermost(&self, first: TypeId, second: TypeId, pending: &mut Vec<(TypeId, TypeId)>) -> bool {
        match (self.kind(first), self.kind(second)) {
            (TypeKind::Pointer(one), TypeKind::Pointer(other))
            | (TypeKind::Reference(one), TypeKind::Reference(other)) => {
                if self.kind(one) != TypeKind::Void && self.kind(other) != TypeKind::Void {
                    pending.push((one, other));
                }
                true
            }
            (TypeKind::Array { element, length }, TypeKind::Array { element: other, length: other_length }) => {
                pending.push((element, other));
                let has_same_length = length == other_length || [length, other_length].contains(&ArrayLength::Flexible);
                has_same_length && self.is_vector(first) == self.is_vector(second)
            }
            (TypeKind::Record(_), TypeKind::Record(_)) => {
                let (members, is_complete) = (self.members(first), self.size_of(first).is_some());
                is_complete
                    && self.size_of(first) == self.size_of(second)
                    && members.len() == self.members(second).len()
                    && members.iter().all(|(name, member)| {
                        self.find_member(second, name.as_bytes()).is_some_and(|other| {
                            pending.push((member.ty, other.ty));
                            (member.offset, member.bits) == (other.offset, other.bits)
                        })
                    })
            }
            (TypeKind::Function(_), TypeKind::Function(_)) => {
                self.signature(first).zip(self.signature(second)).is_some_and(|(one, other)| {
                    pending.push((one.result, other.result));
                    pending.extend(one.parameters.iter().copied().zip(other.parameters.iter().copied()));
                    (one.is_variadic, one.parameters.len()) == (other.is_variadic, other.parameters.len())
                })
            }
            (TypeKind::Opaque(_), TypeKind::Opaque(_)) => self.size_of(first) == self.size_of(second),
            (one_kind, other_kind) => self.scalar_of(first).zip(self.scalar_of(second)).is_some_and(|(one, other)| {
                // The compiler chooses whether an enumeration is signed, so programs spell it as either integer.
                let has_enum = matches!(one_kind, TypeKind::Enum(_)) != matches!(other_kind, TypeKind::Enum(_));
                let are_integers = one.kind.is_integer() && other.kind.is_integer();
                one.swapped == other.swapped
                    && (one.kind == other.kind || has_enum && are_integers && one.kind.size() == other.kind.size())
            }),
        }
    }
}
