//! Primary and postfix expressions: literals, names, members, elements, calls and `offsetof`.

use super::Parsed;
use super::lexer::{Keyword, Token};
use super::literal::{Encoding, decode_units, parse_float, parse_integer};
use super::operand::{Constant, Operand};
use super::parser::Parser;
use crate::types::{ArrayLength, Declared, ScalarKind, TypeKind};

impl Parser<'_, '_> {
    pub fn parse_postfix(&mut self) -> Parsed<Operand> {
        let operand = self.parse_primary()?;
        self.parse_suffixes(operand)
    }

    fn parse_suffixes(&mut self, mut operand: Operand) -> Parsed<Operand> {
        loop {
            let start = self.current.start;
            operand = match self.token() {
                token @ (Token::Mark('.') | Token::Operator("->")) => {
                    self.advance()?;
                    let record = if token == Token::Mark('.') { operand } else { self.dereference(operand, start)? };
                    self.parse_member(record)?
                }
                Token::Mark('[') => {
                    self.advance()?;
                    let index = self.nested(Self::parse_comma_expression)?;
                    self.expect(']')?;
                    let pointer = self.apply_binary(Token::Mark('+'), operand, index, start)?;
                    self.dereference(pointer, start)?
                }
                Token::Mark('(') => {
                    let function = self.dereference(operand, start)?.ty;
                    let Some(ty) = self.types.signature(function).map(|signature| signature.result) else {
                        return self.fail_at(start, format!("cannot call a '{}'", self.types.name_of(operand.ty)));
                    };
                    self.skip_group('(', ')')?;
                    Operand { ty, value: Constant::Unknown }
                }
                _ => return Ok(operand),
            };
        }
    }

    /// `*pointer`
    pub fn dereference(&mut self, pointer: Operand, start: usize) -> Parsed<Operand> {
        let pointer = self.decay(pointer, start)?;
        match self.types.pointee(pointer.ty) {
            Some(target) => Ok(Operand::new_lvalue(target, pointer.to_integer())),
            None => self.fail_at(start, format!("pointer expected, got '{}'", self.types.name_of(pointer.ty))),
        }
    }

    /// `&object`
    pub fn take_address(&mut self, object: Operand, start: usize) -> Parsed<Operand> {
        let (Constant::Lvalue { address, bit_width: None }, isa) = (object.value, self.isa) else {
            return self.fail_at(start, "a value or a bit-field has no address");
        };
        let ty = self.build(start, |types| types.pointer_on(object.ty, isa))?;
        Ok(Operand { ty, value: address.map_or(Constant::Unknown, Constant::Integer) })
    }

    /// The member of `record` whose name is at the cursor.
    fn parse_member(&mut self, record: Operand) -> Parsed<Operand> {
        let start = self.current.start;
        let Some(name) = self.accept_name()? else { return self.expected("member name") };
        self.build(start, |types| types.complete_size(record.ty))?;
        let Some(member) = self.build(start, |types| types.find_qualified_member(record.ty, name.as_bytes()))? else {
            return self.fail_at(start, format!("'{}' has no member '{name}'", self.types.name_of(record.ty)));
        };
        let base = if let Constant::Lvalue { address, .. } = record.value { address } else { None };
        let address = base.map(|base| base.wrapping_add_unsigned(member.offset));
        Ok(Operand {
            ty: member.ty,
            value: Constant::Lvalue { address, bit_width: member.bits.map(|bits| bits.width) },
        })
    }

    /// `offsetof(type, designator)`
    fn parse_offset_of(&mut self) -> Parsed<Operand> {
        self.advance()?;
        self.expect('(')?;
        let record = Operand::new_lvalue(self.type_name()?, Some(0));
        self.expect(',')?;
        let (start, member) = (self.current.start, self.parse_member(record)?);
        let member = self.parse_suffixes(member)?;
        self.expect(')')?;
        let offset = self.take_address(member, start)?.to_integer();
        self.create_integer(offset, self.get_word_kind(false))
    }

    fn parse_primary(&mut self) -> Parsed<Operand> {
        let operand = match self.token() {
            Token::Mark('(') => {
                self.advance()?;
                let inner = self.nested(Self::parse_comma_expression)?;
                return self.expect(')').map(|()| inner);
            }
            Token::Keyword(Keyword::OffsetOf) => return self.nested(Self::parse_offset_of),
            Token::Name("offsetof") if self.peek()? == Token::Mark('(') => return self.nested(Self::parse_offset_of),
            Token::Text(..) => return self.parse_string(),
            Token::Number(text) => self.decode_number(text)?,
            Token::Character(encoding, text) => self.decode_character(encoding, text)?,
            Token::IntegerParameter(value) => {
                let kind = if i32::try_from(value).is_ok() { ScalarKind::I32 } else { ScalarKind::I64 };
                Some(self.create_integer(Some(value), kind)?)
            }
            Token::Name(name) => self.resolve_name(name)?,
            _ => None,
        };
        let Some(operand) = operand else { return self.expected("integer constant") };
        self.advance()?;
        Ok(operand)
    }

    /// Returns `None` if `name` is undeclared or is a type.
    fn resolve_name(&mut self, name: &str) -> Parsed<Option<Operand>> {
        let local = self.find_parameter(name).map(Declared::Symbol).or_else(|| self.static_members.get(name).copied());
        match local.map_or_else(|| self.lookup(name), |local| Ok(Some(local)))? {
            Some(Declared::Constant(value, kind)) => self.create_integer(Some(value), kind).map(Some),
            Some(Declared::Symbol(ty)) => {
                let ty = if let TypeKind::Reference(target) = self.types.kind(ty) { target } else { ty };
                Ok(Some(Operand::new_lvalue(ty, None)))
            }
            Some(Declared::Type(_)) | None => Ok(None),
        }
    }

    /// Returns `None` if `text` is malformed.
    fn decode_number(&mut self, text: &str) -> Parsed<Option<Operand>> {
        let isa = self.isa;
        if let Some(integer) = parse_integer(text, isa.data_layout().word_size) {
            return self.create_integer(Some(integer.value), integer.kind).map(Some);
        } else if text.strip_suffix(['l', 'L']).is_some_and(|digits| parse_float(digits, ScalarKind::F64).is_some()) {
            // An `f64` cannot hold the value, so only the type is known.
            let ty = self.build(self.current.start, |types| types.built_in("long double", isa))?;
            return Ok(Some(Operand { ty, value: Constant::Unknown }));
        }
        let (digits, kind) = text.strip_suffix(['f', 'F']).map_or((text, ScalarKind::F64), |it| (it, ScalarKind::F32));
        let ty = self.build(self.current.start, |types| types.c_scalar(kind, isa))?;
        Ok(parse_float(digits, kind).map(|value| Operand { ty, value: Constant::Float(value) }))
    }

    /// Returns `None` if the literal is empty or malformed, or has a prefix and several code units.
    fn decode_character(&mut self, encoding: Encoding, text: &str) -> Parsed<Option<Operand>> {
        let unit_kind = encoding.get_unit_kind(self.isa);
        let (value, kind) = match (decode_units(text, unit_kind.size()).as_deref(), encoding) {
            (Some(&[unit]), Encoding::Narrow) => (unit_kind.wrap(unit.into()), ScalarKind::I32),
            (Some(&[unit]), _) => (unit.into(), unit_kind),
            (Some(units @ [_, ..]), Encoding::Narrow) => {
                (units.iter().fold(0, |sum, &unit| sum << 8 | i64::from(unit)), ScalarKind::I32)
            }
            _ => return Ok(None),
        };
        self.create_integer(Some(value), kind).map(Some)
    }

    /// One or more adjacent string literals. A prefix on any of them applies to all.
    fn parse_string(&mut self) -> Parsed<Operand> {
        let (start, isa, mut encoding, mut pieces) = (self.current.start, self.isa, Encoding::Narrow, Vec::new());
        while let Token::Text(prefix, piece) = self.token() {
            encoding = if matches!(prefix, Encoding::Narrow | Encoding::Utf8) { encoding } else { prefix };
            pieces.push(piece);
            self.advance()?;
        }
        let kind = encoding.get_unit_kind(isa);
        let lengths = pieces.iter().map(|piece| decode_units(piece, kind.size()).map(|units| units.len() as u64));
        let Some(length) = lengths.sum::<Option<u64>>() else {
            return self.fail_at(start, "invalid universal character name in a string");
        };
        let unit = self.build(start, |types| types.c_scalar(kind, isa))?;
        let ty = self.build(start, |types| types.array_of(unit, ArrayLength::Fixed(length + 1)))?;
        Ok(Operand::new_lvalue(ty, None))
    }
}
