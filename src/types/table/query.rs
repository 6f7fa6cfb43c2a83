//! Asking about types. Each method panics if given an id from another table.

use std::any::Any;

use super::{Entry, Identity, Types};
use crate::target::Isa;
use crate::types::kind::Enumeration;
use crate::types::limits::array_size;
use crate::types::{
    ArrayLength, Content, Qualifiers, Record, RecordKind, Scalar, ScalarKind, Signature, TypeError, TypeId, TypeKind,
};

impl Types {
    #[inline]
    pub(super) fn entry(&self, ty: TypeId) -> &Entry {
        &self.entries[ty.0 as usize]
    }

    #[inline]
    pub(super) fn base(&self, ty: TypeId) -> &Entry {
        self.entry(self.unqualified(ty))
    }

    #[inline]
    pub fn kind(&self, ty: TypeId) -> TypeKind {
        self.entry(ty).identity.kind
    }

    /// The machine that the type was declared for.
    pub fn isa(&self, ty: TypeId) -> Isa {
        self.entry(ty).identity.isa
    }

    /// The type without qualifiers or a changed alignment.
    #[inline]
    pub fn unqualified(&self, ty: TypeId) -> TypeId {
        self.entry(ty).unqualified
    }

    /// Whether the type, or an array's element, is read-only.
    #[inline]
    pub fn is_const(&self, ty: TypeId) -> bool {
        self.get_qualifiers(ty).contains(Qualifiers::CONST)
    }

    /// The qualifiers of `ty`, or of its elements if it is an array.
    #[inline]
    pub fn get_qualifiers(&self, ty: TypeId) -> Qualifiers {
        match self.kind(ty) {
            TypeKind::Array { element, .. } => self.get_qualifiers(element),
            _ => self.entry(ty).identity.qualifiers,
        }
    }

    /// Whether any part of `ty` is `volatile` or `_Atomic`, so that no access to the whole may be moved or removed.
    pub fn has_volatile_part(&self, ty: TypeId) -> bool {
        match self.kind(ty) {
            TypeKind::Array { element, .. } => self.has_volatile_part(element),
            _ => self.get_qualifiers(ty).is_volatile() || self.record(ty).is_some_and(|it| it.has_volatile_member),
        }
    }

    /// `None` for `void`, functions, incomplete types and arrays without a fixed length.
    #[inline]
    pub fn size_of(&self, ty: TypeId) -> Option<u64> {
        self.base(ty).size
    }

    pub fn complete_size(&self, ty: TypeId) -> Result<u64, TypeError> {
        self.size_of(ty).ok_or_else(|| TypeError::Incomplete(self.name_of(ty)))
    }

    /// The size of an instance whose `[?]` array has `count` elements.
    pub fn size_with_count(&self, ty: TypeId, count: u64) -> Result<u64, TypeError> {
        let (offset, array) = match self.record(ty).and_then(|record| record.fields.last()) {
            Some(last) => (last.member.offset, last.member.ty),
            None => (0, ty),
        };
        match self.kind(array) {
            TypeKind::Array { element, length: ArrayLength::Counted | ArrayLength::Flexible } => {
                let end = offset + array_size(self.complete_size(element)?, count)?;
                Ok(end.max(self.size_of(ty).unwrap_or(0)))
            }
            _ => self.complete_size(ty),
        }
    }

    /// Whether making an instance takes a length.
    pub fn is_variable(&self, ty: TypeId) -> bool {
        match self.kind(ty) {
            TypeKind::Array { length, .. } => length == ArrayLength::Counted,
            _ => self.record(ty).is_some_and(|record| record.is_variable),
        }
    }

    pub fn align_of(&self, ty: TypeId) -> u64 {
        let Identity { align, qualifiers, .. } = self.entry(ty).identity;
        match align {
            0 if qualifiers.contains(Qualifiers::ATOMIC) => {
                self.base(ty).align.max(self.get_atomic_alignment(ty)).into()
            }
            0 => self.base(ty).align.into(),
            align => align.into(),
        }
    }

    /// The minimum alignment of `_Atomic ty`. GCC aligns it as the integer of the same size, if there is one.
    pub(super) fn get_atomic_alignment(&self, ty: TypeId) -> u32 {
        let size = self.size_of(ty).filter(|&size| size.is_power_of_two() && size <= 16);
        size.map_or(1, |size| size.min(self.isa(ty).data_layout().largest_align) as u32)
    }

    /// GCC's `__alignof__`. It exceeds `_Alignof` for the 8-byte scalars of IA-32, which a struct aligns to 4.
    pub(in crate::types) fn get_preferred_alignment(&self, ty: TypeId) -> u64 {
        match (self.kind(ty), self.record(ty), self.scalar_of(ty)) {
            _ if self.entry(ty).identity.align != 0 => self.align_of(ty),
            (TypeKind::Array { element, .. }, ..) if self.record(element).is_none() || self.is_complex(element) => {
                self.get_preferred_alignment(element)
            }
            (_, Some(record), _) if self.is_complex(ty) => {
                self.get_preferred_alignment(record.fields[0].member.ty).max(self.align_of(ty))
            }
            (_, _, Some(scalar)) => scalar.kind.size(),
            _ => self.align_of(ty),
        }
    }

    pub(in crate::types) fn is_complex(&self, ty: TypeId) -> bool {
        self.record(ty).is_some_and(|record| record.kind == RecordKind::Complex)
    }

    pub fn content(&self, ty: TypeId) -> Content {
        let is_const = self.entry(ty).identity.qualifiers.contains(Qualifiers::CONST);
        let least = if is_const { Content::ReadOnly } else { Content::Plain };
        self.base(ty).content.max(least)
    }

    /// What the bytes hold for someone who only reads them, to whom an outermost `const` makes no difference.
    pub fn content_to_read(&self, ty: TypeId) -> Content {
        match self.kind(ty) {
            TypeKind::Array { element, .. } => self.content_to_read(element),
            _ => self.base(ty).content,
        }
    }

    pub(in crate::types) fn depth(&self, ty: TypeId) -> u8 {
        self.base(ty).depth
    }

    /// Whether a value of this type is a view of its bytes: a struct, union, array or opaque type.
    pub fn is_aggregate(&self, ty: TypeId) -> bool {
        matches!(self.kind(ty), TypeKind::Record(_) | TypeKind::Opaque(_)) || self.array_length(ty).is_some()
    }

    /// How long an array is, strided or not.
    #[inline]
    pub fn array_length(&self, ty: TypeId) -> Option<ArrayLength> {
        match self.kind(ty) {
            TypeKind::Array { length, .. } | TypeKind::Strided { length, .. } => Some(length),
            _ => None,
        }
    }

    /// How a type that reads as a number or boolean is stored: a scalar, an enumeration or another machine's pointer.
    pub fn scalar_of(&self, ty: TypeId) -> Option<Scalar> {
        let Identity { kind, isa, .. } = self.entry(ty).identity;
        match kind {
            TypeKind::Scalar(scalar) => Some(scalar),
            TypeKind::Enum(index) => self.size_of(ty).map(|_| self.enumerations[index as usize].representation),
            TypeKind::Pointer(_) | TypeKind::Reference(_) if isa != Isa::HOST => {
                ScalarKind::integer(isa.data_layout().word_size, false).map(|kind| Scalar::c(kind, isa))
            }
            _ => None,
        }
    }

    /// What a pointer points at.
    #[inline]
    pub fn pointee(&self, ty: TypeId) -> Option<TypeId> {
        if let TypeKind::Pointer(target) = self.kind(ty) { Some(target) } else { None }
    }

    /// What indexing an array or pointer yields.
    pub fn element(&self, ty: TypeId) -> Option<TypeId> {
        if let TypeKind::Array { element, .. } = self.kind(ty) { Some(element) } else { self.pointee(ty) }
    }

    #[inline]
    pub fn record(&self, ty: TypeId) -> Option<&Record> {
        if let TypeKind::Record(index) = self.kind(ty) { Some(&self.records[index as usize]) } else { None }
    }

    pub(in crate::types) fn record_mut(&mut self, ty: TypeId) -> Option<&mut Record> {
        if let TypeKind::Record(index) = self.kind(ty) { Some(&mut self.records[index as usize]) } else { None }
    }

    pub fn enumeration(&self, ty: TypeId) -> Option<&Enumeration> {
        if let TypeKind::Enum(index) = self.kind(ty) { Some(&self.enumerations[index as usize]) } else { None }
    }

    pub fn signature(&self, ty: TypeId) -> Option<&Signature> {
        if let TypeKind::Function(index) = self.kind(ty) { Some(&self.signatures[index as usize]) } else { None }
    }

    pub(in crate::types) fn opaque_name(&self, index: u32) -> &str {
        &self.opaque_names[index as usize]
    }

    /// What [`Types::set_extension`] attached, if it is an `E`.
    #[inline]
    pub fn extension<E: Any>(&self, ty: TypeId) -> Option<&E> {
        self.extensions.get(self.unqualified(ty).0 as usize)?.as_ref()?.downcast_ref()
    }

    /// About how much memory the table holds, for the context's memory limit.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
