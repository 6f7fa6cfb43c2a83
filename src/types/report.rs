//! A type's layout as a table of offsets, sizes and padding, and whether two types have the same one.

use std::fmt::Write;

use hashbrown::HashSet;

use super::{TypeId, TypeKind, Types};

/// An offset or size in bits, as bytes or as `bytes:bits`.
fn amount(bits: u64) -> String {
    if bits.is_multiple_of(8) { (bits / 8).to_string() } else { format!("{}:{}", bits / 8, bits % 8) }
}

impl Types {
    /// A line for the type, then one for each member and each gap, in the order of their offsets.
    ///
    /// Each line repeats the name of a type, so this gives up with `None` once they are more than `most_bytes`.
    pub fn layout_report(&self, ty: TypeId, mut most_bytes: usize) -> Option<String> {
        let mut report = self.name_of(ty);
        let Some(size) = self.size_of(ty) else { return Some(report) };
        _ = write!(report, ": size {size}, alignment {}", self.align_of(ty));
        if self.record(ty).is_none() {
            return Some(report);
        }
        let mut rows: Vec<(u64, u64, String)> = Vec::new();
        for (name, member) in self.members(ty) {
            let declaration = self.declaration_of(member.ty, name);
            most_bytes = most_bytes.checked_sub(declaration.len())?;
            rows.push(match member.bits {
                Some(bits) => (
                    8 * member.offset + u64::from(bits.first),
                    bits.width.into(),
                    format!("{declaration} : {}", bits.width),
                ),
                None => (8 * member.offset, 8 * self.size_of(member.ty).unwrap_or(0), declaration),
            });
        }
        rows.sort_by_key(|&(start, ..)| start);
        report.push_str("\n  offset    size");
        let mut row =
            |start, width, text: &str| _ = write!(report, "\n{:>8}{:>8}  {text}", amount(start), amount(width));
        let mut covered = 0;
        for (start, width, declaration) in rows {
            if start > covered {
                row(covered, start - covered, "(padding)");
            }
            row(start, width, &declaration);
            covered = covered.max(start + width);
        }
        if 8 * size > covered {
            row(covered, 8 * size - covered, "(padding)");
        }
        Some(report)
    }

    /// Whether two types have the same members in the same places. All pointers are alike.
    pub(super) fn have_same_layout(&self, first: TypeId, second: TypeId) -> bool {
        self.match_up(first, second, &mut HashSet::new())
    }

    fn match_up(&self, first: TypeId, second: TypeId, seen: &mut HashSet<(TypeId, TypeId)>) -> bool {
        if self.unqualified(first) == self.unqualified(second) || !seen.insert((first, second)) {
            return true;
        } else if self.size_of(first) != self.size_of(second) {
            return false;
        }
        match (self.kind(first), self.kind(second)) {
            (TypeKind::Pointer(_) | TypeKind::Reference(_), TypeKind::Pointer(_) | TypeKind::Reference(_)) => true,
            (TypeKind::Enum(_), TypeKind::Enum(_)) | (TypeKind::Opaque(_), TypeKind::Opaque(_)) => true,
            (TypeKind::Enum(_), TypeKind::Scalar(scalar)) | (TypeKind::Scalar(scalar), TypeKind::Enum(_)) => {
                scalar.kind.is_integer()
            }
            (TypeKind::Array { element, .. }, TypeKind::Array { element: other, .. }) => {
                self.match_up(element, other, seen)
            }
            (TypeKind::Record(_), TypeKind::Record(_)) => {
                let members = self.members(first);
                members.len() == self.members(second).len()
                    && members.iter().all(|(name, member)| {
                        self.find_member(second, name.as_bytes()).is_some_and(|other| {
                            (member.offset, member.bits) == (other.offset, other.bits)
                                && self.match_up(member.ty, other.ty, seen)
                        })
                    })
            }
            _ => self.signature(first).zip(self.signature(second)).is_some_and(|(one, other)| {
                (one.is_variadic, one.parameters.len()) == (other.is_variadic, other.parameters.len())
                    && self.match_up(one.result, other.result, seen)
                    && one.parameters.iter().zip(&other.parameters).all(|(&a, &b)| self.match_up(a, b, seen))
            }),
        }
    }
}
