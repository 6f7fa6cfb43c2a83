//! Places the members of a C struct or union as GCC and Clang do on Linux.

use super::limits::{MAX_SIZE, checked_align};
use super::{
    BitFieldSpan, BitRange, Content, Field, Member, RecordBody, RecordKind, ScalarKind, TypeError, TypeId, Types,
};

/// A member that has not been placed yet.
#[derive(Clone, Copy, Debug)]
pub struct FieldDeclaration<'a> {
    /// Empty for an anonymous record, or a bit-field that only pads.
    pub name: &'a str,
    pub ty: TypeId,
    pub bit_width: Option<u64>,
    /// From `aligned` or `_Alignas` on the member.
    pub align: Option<u64>,
    pub is_packed: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct RecordAttributes {
    pub is_packed: bool,
    /// From `aligned` on the record.
    pub align: Option<u64>,
    /// From `#pragma pack`: no member is aligned further.
    pub pack_limit: Option<u64>,
}

/// Where a member goes, in bits, and the alignment in bytes that it asks of its record.
struct Placement {
    start: u64,
    width: u64,
    align: u64,
}

impl Types {
    /// Completes a declared record by the rules of its target.
    pub fn lay_out_record(
        &mut self,
        ty: TypeId,
        declarations: &[FieldDeclaration],
        attributes: RecordAttributes,
    ) -> Result<(), TypeError> {
        let is_union = self.record(ty).is_some_and(|record| record.kind == RecordKind::Union);
        let unnamed_bit_fields_align = self.isa(ty).data_layout().unnamed_bit_fields_align;
        let mut fields = Vec::with_capacity(declarations.len());
        let mut bit_fields = Vec::new();
        let own_align = u64::from(checked_align(attributes.align.unwrap_or(1))?);
        let (mut member_align, mut end) = (1, 0);
        for declaration in declarations {
            declaration.align.map(checked_align).transpose()?;
            let free = if is_union { 0 } else { end };
            let placement = match declaration.bit_width {
                Some(width) => self.place_bit_field(declaration, width, free, attributes)?,
                None => self.place_whole(declaration, free, attributes)?,
            };
            end = end.max(placement.start + placement.width);
            if end > 8 * MAX_SIZE {
                return Err(TypeError::TooLarge);
            }
            if let Some(width) = declaration.bit_width {
                let is_packed = declaration.is_packed || attributes.is_packed;
                bit_fields.push(BitFieldSpan { bit_offset: placement.start, width, is_packed });
            }
            let only_pads = declaration.bit_width.is_some() && declaration.name.is_empty();
            if !only_pads || unnamed_bit_fields_align {
                member_align = placement.align.max(member_align);
            }
            if !only_pads {
                let first = (placement.start % 8) as u8;
                let bits = declaration.bit_width.map(|width| BitRange { first, width: width as u8 });
                let member = Member { ty: declaration.ty, offset: placement.start / 8, bits };
                fields.push(Field { name: declaration.name.into(), member });
            }
        }
        let align = own_align.max(member_align);
        let size = end.div_ceil(8).next_multiple_of(align);
        self.define_record(ty, RecordBody { fields, size, align, member_align, content: Content::Plain })?;
        self.count_bytes(size_of_val(&*bit_fields));
        self.record_mut(ty).expect("`define_record` accepted it").bit_fields = bit_fields;
        Ok(())
    }

    fn place_whole(
        &self,
        field: &FieldDeclaration,
        free: u64,
        record: RecordAttributes,
    ) -> Result<Placement, TypeError> {
        let natural = if field.is_packed || record.is_packed { 1 } else { self.align_of(field.ty) };
        let align = natural.max(field.align.unwrap_or(1)).min(record.pack_limit.unwrap_or(u64::MAX));
        Ok(Placement { start: free.next_multiple_of(8 * align), width: 8 * self.member_size(field.ty)?, align })
    }

    fn place_bit_field(
        &self,
        field: &FieldDeclaration,
        width: u64,
        free: u64,
        record: RecordAttributes,
    ) -> Result<Placement, TypeError> {
        let invalid = || TypeError::BadBitField(field.name.to_owned());
        let kind = self.scalar_of(field.ty).ok_or_else(invalid)?.kind;
        let unit = 8 * kind.size();
        let widest = if kind == ScalarKind::Bool { 1 } else { unit };
        if kind.is_float() || width > widest || (width == 0 && !field.name.is_empty()) {
            return Err(invalid());
        }
        let requested = field.align.map_or(1, |align| 8 * align);
        let unpacked = (8 * self.align_of(field.ty)).max(requested);
        if width == 0 {
            // It closes the current unit, whatever the packing.
            return Ok(Placement { start: free.next_multiple_of(unpacked), width, align: unpacked / 8 });
        }
        // GCC and Clang disagree on a type with an `aligned` attribute, and on an alignment over the pack limit.
        let is_realigned = self.align_of(field.ty) != self.align_of(self.unqualified(field.ty));
        if is_realigned
            || record.pack_limit.is_some_and(|limit| requested > 8 * limit && !free.is_multiple_of(8 * limit))
        {
            return Err(TypeError::AmbiguousBitField(field.name.to_owned()));
        }
        let (align, start) = match record.pack_limit {
            // Under `#pragma pack` a bit-field may straddle units, and an alignment over the limit is ignored.
            Some(limit) => {
                let start = if requested <= 8 * limit { free.next_multiple_of(requested) } else { free };
                (unpacked.min(8 * limit), start)
            }
            None => {
                let align = if field.is_packed || record.is_packed { requested } else { unpacked };
                let straddles = free % align + width > unit;
                (align, free.next_multiple_of(if straddles { align } else { requested }))
            }
        };
        Ok(Placement { start, width, align: align.div_ceil(8) })
    }
}
