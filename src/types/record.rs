//! Structs and unions, and the one lookup of a member by its name.

use hashbrown::HashMap;
use once_cell::unsync::OnceCell;

use super::constants::Constants;
use super::{Content, Qualifiers, TypeError, TypeId, TypeKind, Types};

/// The most members a record may have, those of its anonymous members included. C compilers promise 1,023.
const MAX_MEMBERS: usize = 1 << 16;
/// The most bytes that their names may have together. The first lookup hashes them all, and cannot be stopped.
const MAX_NAME_BYTES: usize = 1 << 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordKind {
    Struct,
    Union,
    /// A complex number, with the members `re` and `im`.
    Complex,
}

/// Where a bit-field lies, from the byte at its field's offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BitRange {
    /// Under 8. It counts from the low bit on little-endian targets, and from the high bit on big-endian ones.
    pub first: u8,
    /// From 1 to 64.
    pub width: u8,
}

impl BitRange {
    /// How many bytes hold at least one of the bits: up to 9.
    pub fn byte_span(self) -> u64 {
        (u64::from(self.first) + u64::from(self.width)).div_ceil(8)
    }
}

/// A bit-field as calling conventions classify it. It may be unnamed, and its width may be zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BitFieldSpan {
    /// From the start of the record, in the order of allocation.
    pub bit_offset: u64,
    pub width: u64,
    /// Whether it or its record has the attribute `packed`.
    pub is_packed: bool,
}

/// A member's type and position. A read-only member has a `const` type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member {
    pub ty: TypeId,
    pub offset: u64,
    pub bits: Option<BitRange>,
}

/// A member of a record or of one of its anonymous members.
#[derive(Clone, Copy, Debug)]
struct NestedMember {
    member: Member,
    /// Whether an anonymous member that contains it is `volatile`.
    is_in_volatile: bool,
}

/// A member as it was declared.
#[derive(Clone, Debug)]
pub struct Field {
    /// Empty for an anonymous struct or union or a C++ base class, whose members count as the record's own.
    pub name: Box<str>,
    pub member: Member,
}

/// What completes a record. Hidden fields are left out of it, and make its content [`Content::Managed`].
#[derive(Clone, Debug)]
pub struct RecordBody {
    pub fields: Vec<Field>,
    pub size: u64,
    pub align: u64,
    /// What its members alone ask for.
    pub member_align: u64,
    /// What the record holds besides its fields: `Managed` for hidden fields or uninitialized padding, else `Plain`.
    pub content: Content,
}

#[derive(Debug)]
pub struct Record {
    pub kind: RecordKind,
    /// The tag, or else the first `typedef` name. Empty if it has neither.
    pub name: Box<str>,
    pub fields: Vec<Field>,
    /// The last field was declared `[?]`, so making an instance takes its length.
    pub is_variable: bool,
    /// Every bit-field, including the unnamed ones that `fields` omits.
    pub bit_fields: Vec<BitFieldSpan>,
    /// Debug info shows padding that alignment does not explain, so `bit_fields` may lack unnamed ones.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    pub has_unexplained_padding: bool,
    pub(super) has_volatile_member: bool,
    /// The `static const` members and enumerators declared inside it.
    constants: Constants,
    /// The alignment that it would have without an attribute of its own, which is what AArch64's calls go by.
    #[cfg_attr(not(target_arch = "aarch64"), allow(dead_code))]
    pub member_align: u64,
    /// These two take in the members of its anonymous members.
    member_count: usize,
    name_bytes: usize,
    /// Built at the first lookup, since most of a header's records are never used.
    members: OnceCell<HashMap<Box<[u8]>, NestedMember>>,
}

impl Record {
    pub(super) fn new(kind: RecordKind, name: &str) -> Record {
        Record {
            kind,
            name: name.into(),
            fields: Vec::new(),
            is_variable: false,
            bit_fields: Vec::new(),
            has_unexplained_padding: false,
            has_volatile_member: false,
            constants: Constants::default(),
            member_align: 1,
            member_count: 0,
            name_bytes: 0,
            members: OnceCell::new(),
        }
    }

    pub fn constant(&self, name: &[u8]) -> Option<i64> {
        self.constants.get(name)
    }
}

impl Types {
    /// Completes a declared record whose layout is already known.
    ///
    /// Fails if it is complete already or a field lies outside it, which is what lets views skip bounds checks.
    pub fn define_record(&mut self, ty: TypeId, body: RecordBody) -> Result<(), TypeError> {
        if self.record(ty).is_none() || self.size_of(ty).is_some() {
            return Err(TypeError::Redefined(self.name_of(ty)));
        }
        let (mut content, mut member_count, mut depth, mut bytes) = (body.content, 0, 0, 0);
        let mut name_bytes = 0usize;
        for Field { name, member } in &body.fields {
            let size = match member.bits {
                Some(bits) => self.bit_field_span(member.ty, bits).ok_or(TypeError::BadBitField(name.to_string()))?,
                None => self.member_size(member.ty)?,
            };
            if member.offset.checked_add(size).is_none_or(|end| end > body.size) {
                return Err(TypeError::Misplaced(name.to_string()));
            }
            content = content.max(self.content(member.ty));
            depth = depth.max(self.depth(member.ty));
            bytes += 2 * size_of::<Field>() + name.len();
            let anonymous = self.record(member.ty).filter(|_| name.is_empty());
            member_count += anonymous.map_or(1, |inner| inner.member_count + 1);
            name_bytes = name_bytes.saturating_add(anonymous.map_or(name.len(), |inner| inner.name_bytes));
        }
        if member_count > MAX_MEMBERS {
            return Err(TypeError::TooManyMembers(MAX_MEMBERS));
        }
        if name_bytes > MAX_NAME_BYTES {
            return Err(TypeError::NamesTooLong(MAX_NAME_BYTES));
        }
        self.complete(ty, body.size, body.align, content, depth)?;
        let has_volatile_member = body.fields.iter().any(|field| self.has_volatile_part(field.member.ty));
        let bit_fields = body.fields.iter().filter_map(|&Field { member: Member { offset, bits, .. }, .. }| {
            let (first, width) = bits.map(|bits| (u64::from(bits.first), bits.width.into()))?;
            Some(BitFieldSpan { bit_offset: 8 * offset + first, width, is_packed: body.member_align == 1 })
        });
        let bit_fields: Vec<_> = bit_fields.collect();
        self.count_bytes(bytes + member_count * size_of::<Field>() + name_bytes + size_of_val(&*bit_fields));
        let record = self.record_mut(ty).expect("checked above");
        (record.bit_fields, record.has_volatile_member) = (bit_fields, has_volatile_member);
        (record.member_align, record.name_bytes) = (body.member_align, name_bytes);
        (record.fields, record.member_count, record.members) = (body.fields, member_count, OnceCell::new());
        Ok(())
    }

    /// Gives a record the constants that were declared inside it.
    pub(super) fn set_constants(&mut self, ty: TypeId, constants: Constants) {
        self.count_bytes(constants.bytes());
        self.record_mut(ty).expect("it is a record").constants = constants;
    }

    fn bit_field_span(&self, ty: TypeId, bits: BitRange) -> Option<u64> {
        let kind = self.scalar_of(ty)?.kind;
        let fits = bits.first < 8 && bits.width > 0 && u64::from(bits.width) <= 8 * kind.size();
        (fits && !kind.is_float()).then(|| bits.byte_span())
    }

    /// The bytes that a member of this type takes. A flexible array takes none.
    pub fn member_size(&self, ty: TypeId) -> Result<u64, TypeError> {
        match self.kind(ty) {
            TypeKind::Array { length: super::ArrayLength::Flexible, .. } => Ok(0),
            _ => self.complete_size(ty),
        }
    }

    /// Looks a member up in a record, through its anonymous members too. The record's own qualifiers are not applied.
    pub fn find_member(&self, ty: TypeId, name: &[u8]) -> Option<Member> {
        self.find_nested_member(ty, name).map(|nested| nested.member)
    }

    /// As [`Types::find_member`], but the member's type has the qualifiers that it inherits from the record `ty`.
    pub fn find_qualified_member(&mut self, ty: TypeId, name: &[u8]) -> Result<Option<Member>, TypeError> {
        let Some(NestedMember { member, is_in_volatile }) = self.find_nested_member(ty, name) else { return Ok(None) };
        let mut qualifiers = self.get_qualifiers(ty).to_member_qualifiers();
        if is_in_volatile {
            qualifiers |= Qualifiers::VOLATILE;
        }
        Ok(Some(Member { ty: self.add_qualifiers(member.ty, qualifiers)?, ..member }))
    }

    fn find_nested_member(&self, ty: TypeId, name: &[u8]) -> Option<NestedMember> {
        let members = self.record(ty)?.members.get_or_init(|| {
            let mut members = HashMap::new();
            self.visit_members(ty, |name, nested| _ = members.entry(name.as_bytes().into()).or_insert(nested));
            members
        });
        members.get(name).copied()
    }

    /// Every named member of a record: its own in order, then those of its anonymous members, which they hide.
    pub fn members(&self, ty: TypeId) -> Vec<(&str, Member)> {
        let mut members = Vec::new();
        self.visit_members(ty, |name, nested| members.push((name, nested.member)));
        members
    }

    fn visit_members<'a>(&'a self, ty: TypeId, mut visit: impl FnMut(&'a str, NestedMember)) {
        let mut pending = std::collections::VecDeque::from([(ty, 0, false)]);
        while let Some((ty, base, is_in_volatile)) = pending.pop_front() {
            for Field { name, member } in self.record(ty).map_or(&[][..], |record| &record.fields) {
                let offset = base + member.offset;
                if name.is_empty() {
                    pending.push_back((
                        member.ty,
                        offset,
                        is_in_volatile || self.get_qualifiers(member.ty).is_volatile(),
                    ));
                } else {
                    visit(name, NestedMember { member: Member { offset, ..*member }, is_in_volatile });
                }
            }
        }
    }
}
