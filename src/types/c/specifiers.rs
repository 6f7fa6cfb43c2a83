//! Declaration specifiers: the `static const unsigned long` before the declarators.

use super::Parsed;
use super::attributes::Attributes;
use super::declarator::Naming;
use super::lexer::{Keyword, Token};
use super::parser::Parser;
use crate::types::{Content, Declared, Qualifiers, RecordKind, ScalarKind, TypeId, TypeKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Ordinary,
    Typedef,
    Static,
}

pub struct Specifiers {
    pub ty: TypeId,
    pub storage: Storage,
    pub attributes: Attributes,
    /// They define a struct or a union.
    pub has_record_body: bool,
}

#[derive(Clone, Copy)]
enum Base {
    Keyword(Keyword),
    Named(TypeId),
}

/// The words that together choose a type, in any order.
#[derive(Default)]
struct TypeWords {
    base: Option<Base>,
    shorts: u32,
    longs: u32,
    is_signed: Option<bool>,
    is_complex: bool,
}

impl TypeWords {
    fn has_type(&self) -> bool {
        self.base.is_some() || self.shorts > 0 || self.longs > 0 || self.is_signed.is_some()
    }
}

impl Parser<'_, '_> {
    /// Whether a type name can start with `token`.
    pub fn starts_type(&mut self, token: Token) -> Parsed<bool> {
        Ok(match token {
            Token::Keyword(keyword) => !matches!(
                keyword,
                Keyword::SizeOf | Keyword::AlignOf | Keyword::PreferredAlignOf | Keyword::OffsetOf | Keyword::Asm
            ),
            Token::Name(name) if self.find_parameter(name).is_some() => false,
            Token::Name(name) => self.lookup(name)?.map_or(name == "complex", |it| matches!(it, Declared::Type(_))),
            Token::TypeParameter(_) => true,
            _ => false,
        })
    }

    /// `naming` is that of the declarator that follows.
    pub fn specifiers(&mut self, naming: Naming) -> Parsed<Specifiers> {
        let start = self.current.start;
        let (mut words, mut attributes) = (TypeWords::default(), Attributes::default());
        let (mut storage, mut qualifiers, mut has_record_body) = (Storage::Ordinary, Qualifiers::NONE, false);
        self.parse_entity_attributes(&mut attributes)?;
        loop {
            match self.token() {
                Token::Keyword(keyword) if keyword.starts_attributes() => {
                    self.attributes(&mut attributes)?;
                    continue;
                }
                Token::Keyword(keyword @ (Keyword::Struct | Keyword::Union | Keyword::Enum | Keyword::TypeOf))
                    if !words.has_type() =>
                {
                    let ty;
                    (ty, has_record_body) = self.nested(|parser| match keyword {
                        Keyword::Struct => parser.record(RecordKind::Struct),
                        Keyword::Union => parser.record(RecordKind::Union),
                        Keyword::Enum => Ok((parser.enumeration()?, false)),
                        _ => Ok((parser.type_of()?, false)),
                    })?;
                    words.base = Some(Base::Named(ty));
                    continue;
                }
                Token::Keyword(Keyword::Atomic) if !words.has_type() && self.peek()? == Token::Mark('(') => {
                    words.base = Some(Base::Named(self.nested(Self::type_of)?));
                    qualifiers |= Qualifiers::ATOMIC;
                    continue;
                }
                Token::Keyword(Keyword::Typedef) => storage = Storage::Typedef,
                Token::Keyword(Keyword::Static) => storage = Storage::Static,
                Token::Keyword(keyword @ (Keyword::Const | Keyword::Volatile | Keyword::Atomic)) => {
                    qualifiers |= keyword.to_qualifiers();
                }
                Token::Keyword(Keyword::Ignored | Keyword::Convention) => {}
                Token::Keyword(Keyword::Short) => words.shorts += 1,
                Token::Keyword(Keyword::Long) => words.longs += 1,
                Token::Keyword(sign @ (Keyword::Signed | Keyword::Unsigned)) if words.is_signed.is_none() => {
                    words.is_signed = Some(sign == Keyword::Signed);
                }
                Token::Keyword(Keyword::Complex) => words.is_complex = true,
                Token::Name("complex") if self.is_complex_specifier(&words, naming)? => words.is_complex = true,
                Token::Keyword(
                    keyword @ (Keyword::Void
                    | Keyword::Char
                    | Keyword::Int
                    | Keyword::Float
                    | Keyword::Double
                    | Keyword::SizedInt(_)),
                ) if words.base.is_none() => words.base = Some(Base::Keyword(keyword)),
                Token::TypeParameter(ty) if !words.has_type() => words.base = Some(Base::Named(ty)),
                Token::Name(name) if !words.has_type() => match self.lookup(name)? {
                    Some(Declared::Type(ty)) => words.base = Some(Base::Named(ty)),
                    _ => break,
                },
                _ => break,
            }
            self.advance()?;
        }
        if !words.has_type() && !words.is_complex {
            return self.expected("declaration specifier");
        }
        let ty = self.type_from_words(&words, start)?;
        // Clang refuses an incomplete atomic record, and GCC then omits the alignment from all its later uses.
        if qualifiers.contains(Qualifiers::ATOMIC) && self.types.record(ty).is_some() {
            self.build(start, |types| types.complete_size(ty))?;
        }
        let ty = self.build(start, |types| types.add_qualifiers(ty, qualifiers))?;
        Ok(Specifiers { ty, storage, attributes, has_record_body })
    }

    /// Whether the `complex` at the cursor means `_Complex`, as in LuaJIT. In preprocessed C it is an identifier.
    fn is_complex_specifier(&mut self, words: &TypeWords, naming: Naming) -> Parsed<bool> {
        if words.is_complex {
            return Ok(false);
        }
        let next = self.peek()?;
        let is_floating = match words.base {
            None if matches!(next, Token::Keyword(Keyword::Float | Keyword::Double | Keyword::Long)) => {
                return Ok(true);
            }
            None => return Ok(!words.has_type() && self.lookup("complex")?.is_none()),
            Some(Base::Keyword(keyword)) => matches!(keyword, Keyword::Float | Keyword::Double),
            Some(Base::Named(ty)) => self.is_floating(ty),
        };
        let ends_name =
            matches!(next, Token::Mark(';' | ',' | '[' | ':' | '=') | Token::Keyword(Keyword::Asm) | Token::End);
        Ok(is_floating && !(naming == Naming::Required && ends_name))
    }

    /// Whether `ty` is a real floating type, counting the opaque ones such as `long double`.
    fn is_floating(&self, ty: TypeId) -> bool {
        let is_wide = matches!(self.types.kind(ty), TypeKind::Opaque(_)) && self.types.content(ty) == Content::Plain;
        is_wide || self.types.scalar_of(ty).is_some_and(|scalar| scalar.kind.is_float())
    }

    fn type_from_words(&mut self, words: &TypeWords, start: usize) -> Parsed<TypeId> {
        use Keyword::{Char, Double, Float, Int, SizedInt, Void};
        let (isa, layout) = (self.isa, self.isa.data_layout());
        let base = words.base.unwrap_or(Base::Keyword(if words.is_complex { Double } else { Int }));
        let integer = |size, signed_by_default| {
            ScalarKind::integer(size, words.is_signed.unwrap_or(signed_by_default)).expect("a size that C has")
        };
        let scalar = |parser: &mut Self, kind| parser.build(start, |types| types.c_scalar(kind, isa));
        let built_in = |parser: &mut Self, name| parser.build(start, |types| types.built_in(name, isa));
        let ty = match (base, words.shorts, words.longs, words.is_signed) {
            (Base::Named(ty), 0, 0, None) => ty,
            (Base::Keyword(Void), 0, 0, None) => TypeId::VOID,
            (Base::Keyword(Float), 0, 0, None) => scalar(self, ScalarKind::F32)?,
            (Base::Keyword(Double), 0, 0, None) => scalar(self, ScalarKind::F64)?,
            (Base::Keyword(Double), 0, 1, None) => built_in(self, "long double")?,
            (Base::Keyword(Char), 0, 0, _) => scalar(self, integer(1, layout.char_is_signed))?,
            (Base::Keyword(Int), 1, 0, _) => scalar(self, integer(2, true))?,
            (Base::Keyword(Int), 0, 0, _) => scalar(self, integer(4, true))?,
            (Base::Keyword(Int), 0, 1, _) => scalar(self, integer(layout.word_size, true))?,
            (Base::Keyword(Int), 0, 2, _) => scalar(self, integer(8, true))?,
            (Base::Keyword(SizedInt(16)), 0, 0, Some(false)) => built_in(self, "__uint128_t")?,
            (Base::Keyword(SizedInt(16)), 0, 0, _) => built_in(self, "__int128_t")?,
            (Base::Keyword(SizedInt(size)), 0, 0, _) => scalar(self, integer(size.into(), true))?,
            _ => return self.fail_at(start, "invalid combination of type specifiers"),
        };
        if !words.is_complex {
            return Ok(ty);
        }
        if !self.is_floating(ty) {
            return self.fail_at(start, "floating type expected for a complex number");
        }
        self.build(start, |types| types.complex_of(ty, isa))
    }

    /// `typeof` a type or an expression.
    fn type_of(&mut self) -> Parsed<TypeId> {
        self.advance()?;
        self.expect('(')?;
        let ty = match self.starts_type(self.token())? {
            true => self.type_name()?,
            false => self.parse_unevaluated(Self::parse_comma_expression)?,
        };
        self.expect(')')?;
        Ok(ty)
    }
}
