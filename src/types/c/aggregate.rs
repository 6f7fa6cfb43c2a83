//! The bodies of structs, unions and enumerations.

use hashbrown::HashSet;

use super::Parsed;
use super::arithmetic::is_in_range;
use super::attributes::Attributes;
use super::declarator::{Declarator, Naming};
use super::lexer::{Keyword, Token};
use super::parser::Parser;
use super::specifiers::{Specifiers, Storage};
use crate::types::{
    ArrayLength, Content, Declared, FieldDeclaration, RecordAttributes, RecordKind, ScalarKind, TypeError, TypeId,
    TypeKind,
};

/// Up to this many members, comparing every pair of names is quicker than hashing them.
const FEW_MEMBERS: usize = 16;

/// The members of a record that is being parsed.
#[derive(Default)]
struct OpenRecord<'a> {
    fields: Vec<FieldDeclaration<'a>>,
    /// Filled only beyond [`FEW_MEMBERS`].
    names: HashSet<&'a str>,
    /// The length of the last field as declared, if it is an array without a fixed one.
    open_end: Option<ArrayLength>,
}

impl<'a> OpenRecord<'a> {
    fn is_new_name(&mut self, name: &'a str) -> bool {
        let (few, _) = self.fields.split_at(self.fields.len().min(FEW_MEMBERS));
        few.iter().all(|field| field.name != name) && (few.len() < FEW_MEMBERS || self.names.insert(name))
    }
}

impl<'a> Parser<'a, '_> {
    /// Finds or declares the type after `struct`, `union` or `enum`. `kind` is `None` for an enumeration.
    ///
    /// Where debug info defines the tag and a body follows, the second result is a scratch type for that body.
    fn tagged_type(&mut self, kind: Option<RecordKind>, attributes: &mut Attributes) -> Parsed<(TypeId, TypeId)> {
        self.advance()?;
        self.parse_entity_attributes(attributes)?;
        self.attributes(attributes)?;
        let (start, isa) = (self.current.start, self.isa);
        let tag = self.accept_name()?;
        if tag.is_none() && !self.is('{') && !self.is(':') {
            return self.expected("name or '{'");
        }
        let known = self.build(start, |types| tag.map_or(Ok(None), |tag| types.resolve_tag(tag, isa)))?;
        if let Some(known) = known {
            let is_same_kind = self.types.record(known).map(|record| record.kind) == kind;
            let is_defined_again = self.is('{') && self.types.size_of(known).is_some();
            if !is_same_kind || (is_defined_again && !self.types.is_imported(known)) {
                return self.fail_at(start, TypeError::Redefined(self.types.name_of(known)));
            } else if !is_defined_again {
                return Ok((known, known));
            }
        }
        let ty = self.build(start, |types| match kind {
            Some(kind) => types.declare_record(kind, tag.unwrap_or(""), isa),
            None => types.declare_enum(tag.unwrap_or(""), isa),
        })?;
        if let (Some(tag), None) = (tag, known) {
            self.types.declare_tag(tag, ty, isa);
        }
        Ok((known.unwrap_or(ty), ty))
    }

    /// Returns the record, and whether the specifier has a body.
    pub fn record(&mut self, kind: RecordKind) -> Parsed<(TypeId, bool)> {
        let (start, mut attributes) = (self.current.start, Attributes::default());
        let (tagged, ty) = self.tagged_type(Some(kind), &mut attributes)?;
        if !self.accept('{')? {
            return Ok((ty, false));
        }
        let (mut open, outer_constants) = (OpenRecord::default(), self.record_constants.len());
        while !self.is('}') {
            match self.token() {
                Token::Mark(';') => self.advance()?,
                Token::Keyword(Keyword::StaticAssert) => self.static_assertion()?,
                Token::End => return self.expected("'}'"),
                _ => self.member_declaration(&mut open, kind)?,
            }
        }
        // GCC applies the `#pragma pack` that is in force at the closing brace to every member.
        let pack_limit = self.current.pack_limit.map(u64::from);
        self.advance()?;
        self.parse_trailing_attributes(&mut attributes, start)?;
        let attributes = RecordAttributes { is_packed: attributes.is_packed, align: attributes.type_align, pack_limit };
        self.build(start, |types| types.lay_out_record(ty, &open.fields, attributes))?;
        let record = self.types.record_mut(ty).expect("declared as a record");
        record.is_variable = open.open_end == Some(ArrayLength::Counted);
        self.types.set_constants(ty, self.record_constants.split_off(outer_constants).into());
        self.build(start, |types| types.check_agreement(ty, tagged))?;
        Ok((tagged, true))
    }

    /// Adds the attributes after the closing brace of a record or an enumeration to `attributes`.
    fn parse_trailing_attributes(&mut self, attributes: &mut Attributes, start: usize) -> Parsed<()> {
        self.attributes(attributes)?;
        self.check_not_copied(attributes, start)
    }

    fn member_declaration(&mut self, open: &mut OpenRecord<'a>, kind: RecordKind) -> Parsed<()> {
        let start = self.current.start;
        let specifiers = self.specifiers(Naming::Required)?;
        let unnamed = || Declarator::from_specifiers(&specifiers, start);
        if self.accept(';')? {
            return self.add_anonymous_member(open, kind, unnamed(), specifiers.has_record_body);
        }
        loop {
            let mut declarator = if self.is(':') { unnamed() } else { self.declarator(&specifiers, Naming::Required)? };
            if specifiers.storage == Storage::Static {
                self.static_member(&specifiers, &declarator)?;
            } else {
                let bit_width = if self.accept(':')? { Some(self.size("bit-field width")?) } else { None };
                let scalar_size = declarator.attributes.scalar_size;
                self.attributes(&mut declarator.attributes)?;
                if declarator.attributes.scalar_size != scalar_size {
                    return self.fail_at(declarator.start, "the attribute 'mode' is not supported on a bit-field");
                }
                self.add_field(open, kind, declarator, bit_width)?;
            }
            if !self.accept(',')? {
                return self.expect(';');
            }
        }
    }

    /// Handles a member declaration that has no declarator.
    ///
    /// As in LuaJIT and with `-fms-extensions`, a record that was defined earlier becomes an anonymous member, since
    /// naming it has no other purpose. A tagged record with a body is ambiguous: standard C only declares its tag.
    fn add_anonymous_member(
        &mut self,
        open: &mut OpenRecord<'a>,
        kind: RecordKind,
        declarator: Declarator<'a>,
        has_record_body: bool,
    ) -> Parsed<()> {
        let Declarator { ty, start, .. } = declarator;
        let Some(record) = self.types.record(ty).filter(|_| self.types.size_of(ty).is_some()) else { return Ok(()) };
        if record.kind == RecordKind::Complex {
            return self.fail_at(start, format!("member name expected after '{}'", record.name));
        } else if !record.name.is_empty() && has_record_body {
            let name = self.types.name_of(ty);
            return self.fail_at(
                start,
                format!("member name expected after '{name}': whether it is a member depends on -fms-extensions"),
            );
        }
        // GCC ignores the attributes that precede an anonymous member, other than `_Alignas`.
        let attributes = Attributes { align: declarator.attributes.standard_align, ..Attributes::default() };
        self.add_field(open, kind, Declarator { attributes, ..declarator }, None)
    }

    fn static_member(&mut self, specifiers: &Specifiers, declarator: &Declarator<'a>) -> Parsed<()> {
        let Some(scalar) = self.types.scalar_of(specifiers.ty).filter(|scalar| !scalar.kind.is_float()) else {
            return self.fail_at(declarator.start, "integer type expected for a static member");
        };
        self.expect('=')?;
        let value = self.parse_initializer(specifiers.ty)?;
        self.static_members.insert(declarator.name, Declared::Constant(value, scalar.kind));
        self.record_constants.push((declarator.name.into(), value));
        Ok(())
    }

    fn add_field(
        &mut self,
        open: &mut OpenRecord<'a>,
        kind: RecordKind,
        declarator: Declarator<'a>,
        bit_width: Option<u64>,
    ) -> Parsed<()> {
        let Declarator { name, mut ty, attributes, start, .. } = declarator;
        if open.open_end.is_some() && kind == RecordKind::Struct {
            return self.fail_at(start, "'}' expected after an array without a length");
        } else if !name.is_empty() && !open.is_new_name(name) {
            return self.fail_at(start, format!("duplicate member '{name}'"));
        } else if self.types.content(ty) == Content::Managed {
            return self
                .fail_at(start, format!("the host's '{}' cannot be a member of a C type", self.types.name_of(ty)));
        }
        self.check_not_copied(&attributes, start)?;
        open.open_end = None;
        if let TypeKind::Array { element, length: length @ (ArrayLength::Counted | ArrayLength::Flexible) } =
            self.types.kind(ty)
        {
            open.open_end = Some(length);
            ty = self.build(start, |types| types.array_of(element, ArrayLength::Flexible))?;
        }
        self.build(start, |types| types.member_size(ty))?;
        open.fields.push(FieldDeclaration {
            name,
            ty,
            bit_width,
            align: attributes.align,
            is_packed: attributes.is_packed,
        });
        Ok(())
    }

    pub fn enumeration(&mut self) -> Parsed<TypeId> {
        let (start, isa, mut attributes) = (self.current.start, self.isa, Attributes::default());
        let (tagged, ty) = self.tagged_type(None, &mut attributes)?;
        let fixed_kind = self.underlying_kind()?;
        if !self.accept('{')? {
            return Ok(ty);
        }
        let (mut constants, mut next) = (Vec::new(), 0i128);
        let (mut least, mut greatest) = (0, 0);
        while !self.is('}') {
            let name_start = self.current.start;
            let Some(name) = self.accept_name()? else { return self.expected("name") };
            self.attributes(&mut Attributes::default())?;
            let value = if self.accept('=')? { self.expression()?.exact() } else { next };
            (least, greatest, next) = (least.min(value), greatest.max(value), value + 1);
            let Some(kind) =
                fixed_kind.or(narrowest_kind(value, value, 4, true)).filter(|&kind| is_in_range(value, kind))
            else {
                let bit_count = 8 * fixed_kind.map_or(8, ScalarKind::size);
                return self.fail_at(name_start, format!("enumerator '{name}' does not fit in {bit_count} bits"));
            };
            let declared = Declared::Constant(value as i64, kind);
            self.build(name_start, |types| types.declare_checked(name, declared, false, isa))?;
            constants.push((Box::from(name), value as i64));
            if !self.accept(',')? {
                break;
            }
        }
        self.expect('}')?;
        self.parse_trailing_attributes(&mut attributes, start)?;
        let mode_size = attributes.scalar_size.map(u64::from);
        let least_size = mode_size.unwrap_or(if attributes.is_packed { 1 } else { 4 });
        let kind = fixed_kind.or(narrowest_kind(least, greatest, least_size, false));
        let Some(kind) = kind.filter(|kind| mode_size.is_none_or(|size| size == kind.size())) else {
            return self.fail_at(start, format!("enumerators do not fit in {} bits", 8 * mode_size.unwrap_or(8)));
        };
        if self.is_inside_record() {
            self.record_constants.extend(constants.iter().cloned());
        }
        self.build(start, |types| types.define_enum(ty, kind, constants))?;
        self.build(start, |types| types.check_agreement(ty, tagged))?;
        Ok(tagged)
    }

    /// The `: uint8_t` of an enumeration. A colon before anything but a type starts a bit-field's width.
    fn underlying_kind(&mut self) -> Parsed<Option<ScalarKind>> {
        if !self.is(':') || !self.peek().and_then(|token| self.starts_type(token))? {
            return Ok(None);
        }
        self.advance()?;
        let (start, ty) = (self.current.start, self.specifiers(Naming::Absent)?.ty);
        match self.types.scalar_of(ty).filter(|scalar| scalar.kind.is_integer()) {
            Some(scalar) => Ok(Some(scalar.kind)),
            None => self.fail_at(start, "integer type expected"),
        }
    }
}

/// The smallest integer kind of at least `least_size` bytes that holds a range.
fn narrowest_kind(least: i128, greatest: i128, least_size: u64, prefer_signed: bool) -> Option<ScalarKind> {
    let sizes = [1, 2, 4, 8].into_iter().filter(|&size| size >= least_size);
    let mut kinds =
        sizes.flat_map(|size| [prefer_signed, !prefer_signed].map(|signed| ScalarKind::integer(size, signed)));
    kinds.find_map(|kind| kind.filter(|&kind| is_in_range(least, kind) && is_in_range(greatest, kind)))
}
