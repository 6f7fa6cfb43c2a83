//! Turns entries into types.
//!
//! A record is declared when it is first met and gets its body later, from a list, unless something needs its size
//! sooner. So recursion follows only what types contain, never what they point at. Units that repeat a type's name
//! share one type.

use std::collections::BTreeMap;

use gimli::constants as dw;
use hashbrown::HashSet;

use super::entries::{Entry, Offset, Reader};
use super::index::Space;
use super::{Imported, Progress, problem};
use crate::target::{ByteOrder, Isa};
use crate::types::{
    ArrayLength, BitRange, Content, Declared, Field, Member, Qualifiers, RecordBody, RecordKind, ScalarKind, Signature,
    TypeError, TypeId, Types,
};

/// Entries nest no deeper than this, qualifiers and type definitions included. A cycle in a damaged file ends here.
const MAX_NESTING: u32 = 128;

pub struct Importer<'a> {
    pub types: &'a mut Types,
    reader: Reader<'a>,
    progress: &'a mut Progress,
    isa: Isa,
    /// Declared records, and the entries that hold their bodies.
    unfilled: BTreeMap<TypeId, Offset>,
    /// The records that were given a body, or could not be. None is tried twice.
    attempted: HashSet<TypeId>,
    nesting: u32,
}

fn damaged<T>(what: &str) -> Imported<T> {
    problem(format!("damaged debug info ({what})"))
}

fn reject_byte_order<T>(entry: &Entry) -> Imported<T> {
    problem(format!("'{}' has a reversed byte order, which is supported only for number types", entry.name))
}

impl<'a> Importer<'a> {
    pub fn new(types: &'a mut Types, reader: Reader<'a>, progress: &'a mut Progress, isa: Isa) -> Importer<'a> {
        Importer { types, reader, progress, isa, unfilled: BTreeMap::new(), attempted: HashSet::new(), nesting: 0 }
    }

    pub fn find(&mut self, space: Space, name: &str) -> Imported<Option<Offset>> {
        self.progress.index.find(&self.reader, space, name)
    }

    pub fn tag(&mut self, tag: &str) -> Imported<Option<TypeId>> {
        let Some(offset) = self.find(Space::Tag, tag)? else { return Ok(None) };
        let ty = self.import(Some(offset))?;
        self.finish(ty).map(Some)
    }

    /// The file's version of a tag that is declared already, as a type of its own.
    pub fn copy_of_tag(&mut self, tag: &str) -> Imported<Option<TypeId>> {
        let Some(offset) = self.find(Space::Tag, tag)? else { return Ok(None) };
        let entry = self.reader.entry(offset)?;
        let ty = self.declare(&entry, tag)?;
        self.unfilled.insert(ty, offset);
        self.finish(ty).map(Some)
    }

    pub fn ordinary(&mut self, name: &str, offset: Offset) -> Imported<Declared> {
        let entry = self.reader.entry(offset)?;
        let ty = match entry.tag {
            Some(dw::DW_TAG_enumerator) => {
                let value = entry.value.unwrap_or(0);
                return Ok(Declared::Constant(
                    value,
                    if i32::try_from(value).is_ok() { ScalarKind::I32 } else { ScalarKind::I64 },
                ));
            }
            Some(dw::DW_TAG_typedef) => {
                let ty = self.type_definition(&entry, name)?;
                return self.finish(ty).map(Declared::Type);
            }
            Some(dw::DW_TAG_subprogram) => self.function(&entry)?,
            _ if self.is_reversed(&entry) => return reject_byte_order(&entry),
            _ => self.referenced(&entry)?,
        };
        if entry.get_symbol_name() != name {
            self.types.set_link_name(name, entry.get_symbol_name(), self.isa);
        }
        self.finish(ty).map(Declared::Symbol)
    }

    /// Gives every declared record its body. One that is only pointed at stays incomplete if it cannot be read.
    fn finish(&mut self, ty: TypeId) -> Imported<TypeId> {
        let outcome = self.fill(ty);
        while let Some((&next, _)) = self.unfilled.first_key_value() {
            if let Err(error) = self.fill(next) {
                crate::subscriber::catch_panic(
                    || tracing::debug!(%error, ty = self.types.name_of(next), "left incomplete"),
                );
            }
        }
        outcome
    }

    fn nested<T>(&mut self, step: impl FnOnce(&mut Self) -> Imported<T>) -> Imported<T> {
        if self.nesting == MAX_NESTING {
            return Err(TypeError::TooDeep);
        }
        self.nesting += 1;
        let result = step(self);
        self.nesting -= 1;
        result
    }

    /// The type that an entry has, or is built on.
    fn referenced(&mut self, entry: &Entry) -> Imported<TypeId> {
        if entry.refers_elsewhere {
            return problem("debug info in type units or a supplementary file is not supported");
        }
        self.import(entry.ty)
    }

    fn import(&mut self, offset: Option<Offset>) -> Imported<TypeId> {
        let Some(offset) = offset else { return Ok(TypeId::VOID) };
        if let Some(&known) = self.progress.types.get(&offset) {
            return Ok(known);
        }
        let entry = self.reader.entry(offset)?;
        let ty = self.nested(|importer| importer.convert(&entry))?;
        self.progress.types.insert(offset, ty);
        Ok(ty)
    }

    fn convert(&mut self, entry: &Entry) -> Imported<TypeId> {
        let isa = self.isa;
        match entry.tag.unwrap_or(dw::DW_TAG_null) {
            dw::DW_TAG_base_type if self.is_reversed(entry) => self.import_reversed_base_type(entry),
            dw::DW_TAG_base_type => self.base_type(entry, isa),
            _ if self.is_reversed(entry) => reject_byte_order(entry),
            dw::DW_TAG_const_type => self.referenced(entry).and_then(|inner| self.types.const_of(inner)),
            dw::DW_TAG_volatile_type => self.import_qualified(entry, Qualifiers::VOLATILE),
            dw::DW_TAG_atomic_type => self.import_qualified(entry, Qualifiers::ATOMIC),
            dw::DW_TAG_restrict_type => self.referenced(entry),
            dw::DW_TAG_pointer_type => self.referenced(entry).and_then(|target| self.types.pointer_on(target, isa)),
            dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type => {
                self.referenced(entry).and_then(|target| self.types.reference_on(target, isa))
            }
            dw::DW_TAG_unspecified_type => self.types.pointer_on(TypeId::VOID, isa),
            dw::DW_TAG_typedef => self.shared_type_definition(entry),
            dw::DW_TAG_array_type => self.array(entry),
            dw::DW_TAG_subroutine_type => self.function(entry),
            dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type | dw::DW_TAG_enumeration_type => {
                self.tagged(entry)
            }
            dw::DW_TAG_ptr_to_member_type => {
                let word = isa.data_layout().word_size;
                let member = self.referenced(entry)?;
                let size = if self.types.signature(member).is_some() { 2 * word } else { word };
                self.types.opaque("pointer to member", size, word, Content::Guarded, isa)
            }
            other => problem(format!("debug info for a {other} is not supported")),
        }
    }

    fn import_qualified(&mut self, entry: &Entry, qualifiers: Qualifiers) -> Imported<TypeId> {
        self.referenced(entry).and_then(|inner| self.types.add_qualifiers(inner, qualifiers))
    }

    /// Whether `DW_AT_endianity` gives `entry` the opposite of the target's byte order.
    fn is_reversed(&self, entry: &Entry) -> bool {
        entry.byte_order.is_some_and(|order| order != self.isa.data_layout().byte_order)
    }

    /// Imports `entry` as a type of a target with its byte order, which also determines how bit-fields are numbered.
    fn import_reversed_base_type(&mut self, entry: &Entry) -> Imported<TypeId> {
        let isa = if entry.byte_order == Some(ByteOrder::Big) { Isa::Sparc } else { Isa::Amd64 };
        let (native, reversed) = (self.base_type(entry, self.isa)?, self.base_type(entry, isa)?);
        match self.types.align_of(native) {
            align if align == self.types.align_of(reversed) => Ok(reversed),
            align => self.types.aligned(reversed, align),
        }
    }

    fn base_type(&mut self, entry: &Entry, isa: Isa) -> Imported<TypeId> {
        let size = entry.byte_size.unwrap_or(0);
        let float = |size| {
            [(4, ScalarKind::F32), (8, ScalarKind::F64)].into_iter().find(|known| known.0 == size).map(|known| known.1)
        };
        let kind = match entry.encoding {
            Some(dw::DW_ATE_boolean) if size == 1 => Some(ScalarKind::Bool),
            Some(dw::DW_ATE_float) => float(size),
            Some(dw::DW_ATE_signed | dw::DW_ATE_signed_char) => ScalarKind::integer(size, true),
            Some(dw::DW_ATE_unsigned | dw::DW_ATE_unsigned_char | dw::DW_ATE_UTF | dw::DW_ATE_boolean) => {
                ScalarKind::integer(size, false)
            }
            _ => None,
        };
        if let (Some(dw::DW_ATE_complex_float), Some(part)) = (entry.encoding, float(size / 2)) {
            let part = self.types.c_scalar(part, isa)?;
            return self.types.complex_of(part, isa);
        }
        match kind {
            Some(kind) => self.types.c_scalar(kind, isa),
            None => {
                let align = (1 << size.trailing_zeros().min(4)).min(isa.data_layout().largest_align);
                self.types.opaque(entry.name, size, align, Content::Plain, isa)
            }
        }
    }

    fn type_definition(&mut self, entry: &Entry, name: &str) -> Imported<TypeId> {
        let ty = self.referenced(entry)?;
        if let Some(record) = self.types.record_mut(ty).filter(|record| record.name.is_empty()) {
            record.name = name.into();
        }
        entry.alignment.map_or(Ok(ty), |align| self.types.aligned(ty, align))
    }

    /// A record without a tag is known by its type definition, so that is what units share.
    fn shared_type_definition(&mut self, entry: &Entry) -> Imported<TypeId> {
        let target = entry.ty.map(|offset| self.reader.entry(offset)).transpose()?;
        let untagged = target.filter(|target| target.name.is_empty() && record_kind(target).is_some());
        let name = if untagged.is_some() { self.progress.index.type_name(&self.reader, entry.offset)? } else { None };
        let (Some(target), Some(name)) = (untagged, name) else { return self.type_definition(entry, entry.name) };
        if let Some(Declared::Type(known)) = self.types.lookup(&name, self.isa)?
            && self.can_stand_for(known, &target)
        {
            return Ok(*self.progress.types.entry(target.offset).or_insert(known));
        }
        let ty = self.type_definition(entry, &name)?;
        self.types.declare(&name, Declared::Type(ty), self.isa)?;
        Ok(ty)
    }

    /// Two units may use one name for unrelated types, which their kinds or sizes then usually show.
    fn can_stand_for(&self, known: TypeId, entry: &Entry) -> bool {
        let sizes = self.types.size_of(known).zip(entry.byte_size);
        self.types.record(known).map(|record| record.kind) == record_kind(entry) && sizes.is_none_or(|(a, b)| a == b)
    }

    fn declare(&mut self, entry: &Entry, name: &str) -> Imported<TypeId> {
        match record_kind(entry) {
            Some(kind) => self.types.declare_record(kind, name, self.isa),
            None => self.types.declare_enum(name, self.isa),
        }
    }

    fn tagged(&mut self, entry: &Entry) -> Imported<TypeId> {
        let tag =
            if entry.name.is_empty() { None } else { self.progress.index.type_name(&self.reader, entry.offset)? };
        let known = tag.as_ref().and_then(|tag| self.types.lookup_tag(tag, self.isa));
        let ty = match known.filter(|&known| self.can_stand_for(known, entry)) {
            Some(known) => known,
            None => self.declare(entry, tag.as_deref().unwrap_or(entry.name))?,
        };
        if let (Some(tag), None) = (&tag, known) {
            self.types.declare_tag(tag, ty, self.isa);
        }
        if self.types.size_of(ty).is_none() && !self.unfilled.contains_key(&ty) {
            let body = match tag {
                _ if !entry.is_declaration => Some(entry.offset),
                Some(tag) => self.find(Space::Tag, &tag)?,
                None => None,
            };
            self.unfilled.extend(body.map(|body| (ty, body)));
        }
        Ok(ty)
    }

    /// Gives a type its body now, if it is waiting for one.
    fn fill(&mut self, ty: TypeId) -> Imported<TypeId> {
        let plain = self.types.unqualified(ty);
        let Some(offset) = self.unfilled.remove(&plain).filter(|_| self.attempted.insert(plain)) else { return Ok(ty) };
        let (entry, children) = (self.reader.entry(offset)?, self.reader.children(offset)?);
        self.nested(|importer| match importer.types.record(plain) {
            Some(_) => importer.fill_record(plain, &entry, &children),
            None => importer.fill_enum(plain, &entry, &children),
        })?;
        self.progress.definitions.insert(plain);
        Ok(ty)
    }

    fn fill_enum(&mut self, ty: TypeId, entry: &Entry, children: &[Entry]) -> Imported<()> {
        let constants: Vec<(Box<str>, i64)> =
            children.iter().filter_map(|child| Some((child.name.into(), child.value?))).collect();
        let underlying = self.referenced(entry)?;
        let is_signed = match self.types.scalar_of(underlying) {
            Some(scalar) => scalar.kind.is_signed(),
            None => constants.iter().any(|&(_, value)| value < 0),
        };
        match entry.byte_size.and_then(|size| ScalarKind::integer(size, is_signed)) {
            Some(kind) => self.types.define_enum(ty, kind, constants),
            None => damaged("an enumeration has no integer's size"),
        }
    }

    fn fill_record(&mut self, ty: TypeId, entry: &Entry, children: &[Entry]) -> Imported<()> {
        let Some(size) = entry.byte_size else { return damaged("a record has no size") };
        let (mut fields, mut align, mut is_packed) = (Vec::new(), 1, false);
        let (mut end, mut has_gap) = (0u64, false);
        for child in children.iter().filter(|child| !child.is_declaration && !child.is_dynamic) {
            if !matches!(child.tag, Some(dw::DW_TAG_member | dw::DW_TAG_inheritance)) {
                continue;
            } else if self.is_reversed(child) {
                return reject_byte_order(child);
            }
            let member_ty = self.referenced(child).and_then(|ty| self.fill(ty))?;
            let member = self.place(child, member_ty)?;
            let member_align = child.alignment.unwrap_or(self.types.align_of(member_ty)).max(1);
            align = align.max(member_align);
            is_packed |= member.bits.is_none() && !member.offset.is_multiple_of(member_align);
            has_gap |= member.offset.saturating_sub(end) >= member_align;
            let member_size = member.bits.map_or(self.types.size_of(member_ty).unwrap_or(0), BitRange::byte_span);
            end = end.max(member.offset.saturating_add(member_size));
            if !child.name.is_empty() || self.types.record(member_ty).is_some() {
                fields.push(Field { name: child.name.into(), member });
            }
        }
        // Debug info does not say that a record is packed, but its offsets or size give that away.
        let natural = if is_packed || !size.is_multiple_of(align) { 1 } else { align };
        let align = entry.alignment.unwrap_or(natural);
        self.check_enum_byte_order(&fields)?;
        // Unnamed bit-fields have no entries. Only C is checked, since C++ and Rust have other reasons for padding.
        has_gap |= size.saturating_sub(end) >= align;
        let has_unexplained_padding = has_gap && self.reader.is_in_c_unit(entry.offset)?;
        let body = RecordBody { fields, size, align, member_align: natural, content: Content::Plain };
        self.types.define_record(ty, body)?;
        self.types.record_mut(ty).expect("`define_record` accepted it").has_unexplained_padding =
            has_unexplained_padding;
        Ok(())
    }

    /// Fails if `fields` has both reversed numbers and an enumeration, whose reversal GCC 12 does not record.
    fn check_enum_byte_order(&self, fields: &[Field]) -> Imported<()> {
        let is_enum = |field: &&Field| {
            let get_element = |&ty: &TypeId| self.types.array_length(ty).and(self.types.element(ty));
            std::iter::successors(Some(field.member.ty), get_element).any(|ty| self.types.enumeration(ty).is_some())
        };
        let has_reversed = fields.iter().any(|field| self.types.isa(field.member.ty) != self.isa);
        match fields.iter().find(is_enum).filter(|_| has_reversed) {
            Some(field) => problem(format!("the byte order of the enumeration '{}' is unknown", field.name)),
            None => Ok(()),
        }
    }

    fn place(&self, entry: &Entry, ty: TypeId) -> Imported<Member> {
        let location = entry.location.unwrap_or(0);
        let Some(width) = entry.bit_size else { return Ok(Member { ty, offset: location, bits: None }) };
        let unit = entry.byte_size.or(self.types.size_of(ty)).unwrap_or(0);
        let [location, unit, wide_width] = [location, unit, width].map(i128::from);
        let start = match (entry.data_bit_offset, entry.bit_offset.map(i128::from), self.isa.data_layout().byte_order) {
            (Some(start), ..) => start.into(),
            (None, Some(from_high), ByteOrder::Little) => 8 * (location + unit) - from_high - wide_width,
            (None, from_high, _) => 8 * location + from_high.unwrap_or(0),
        };
        match (u64::try_from(start), u8::try_from(width)) {
            (Ok(start), Ok(width)) => {
                Ok(Member { ty, offset: start / 8, bits: Some(BitRange { first: (start % 8) as u8, width }) })
            }
            _ => damaged("a bit-field is out of place"),
        }
    }

    fn array(&mut self, entry: &Entry) -> Imported<TypeId> {
        let mut ty = self.referenced(entry).and_then(|element| self.fill(element))?;
        for dimension in self.reader.children(entry.offset)?.iter().rev() {
            ty = self.types.array_of(ty, dimension.count.map_or(ArrayLength::Flexible, ArrayLength::Fixed))?;
        }
        if entry.is_vector { self.types.vector(ty, self.isa) } else { Ok(ty) }
    }

    fn function(&mut self, entry: &Entry) -> Imported<TypeId> {
        let result = self.referenced(entry)?;
        let has_promoted_arguments = !entry.is_prototyped && self.reader.is_in_c_unit(entry.offset)?;
        let (mut parameters, mut is_variadic) = (Vec::new(), false);
        for child in self.reader.children(entry.offset)? {
            match child.tag {
                Some(dw::DW_TAG_formal_parameter) => {
                    let ty = self.referenced(&child)?;
                    // Small integers need no promotion here, since every call extends them.
                    let is_float = self.types.scalar_of(ty).is_some_and(|scalar| scalar.kind == ScalarKind::F32);
                    parameters.push(match is_float && has_promoted_arguments {
                        true => self.types.c_scalar(ScalarKind::F64, self.isa)?,
                        false => self.types.unqualified(ty),
                    });
                }
                Some(dw::DW_TAG_unspecified_parameters) => is_variadic = true,
                _ => {}
            }
        }
        let signature =
            Signature { result: self.types.unqualified(result), parameters: parameters.into(), is_variadic };
        self.types.function(signature, self.isa)
    }
}

fn record_kind(entry: &Entry) -> Option<RecordKind> {
    match entry.tag? {
        dw::DW_TAG_structure_type | dw::DW_TAG_class_type => Some(RecordKind::Struct),
        dw::DW_TAG_union_type => Some(RecordKind::Union),
        _ => None,
    }
}
