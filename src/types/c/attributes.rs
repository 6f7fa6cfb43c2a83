//! `__attribute__`, `[[attribute]]`, `__declspec` and `_Alignas`.
//!
//! One that changes a layout or a calling convention is followed or is an error. The rest are skipped.

use super::Parsed;
use super::lexer::{Keyword, Token};
use super::parser::Parser;
use super::pragma::is_native_storage_order;
use crate::types::{ArrayLength, RecordKind, ScalarKind, TypeId};

/// The attributes of GCC and Clang that change a layout or a calling convention in a way that is not implemented.
const UNSUPPORTED_ATTRIBUTES: [&str; 17] = [
    "ms_struct",
    "ms_abi",
    "vectorcall",
    "regcall",
    "preserve_none",
    "swiftcall",
    "swiftasynccall",
    "ext_vector_type",
    "neon_vector_type",
    "neon_polyvector_type",
    "matrix_type",
    "no_unique_address",
    "randomize_layout",
    "hardbool",
    "address_space",
    "pass_object_size",
    "pass_dynamic_object_size",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    pub is_packed: bool,
    /// The largest alignment requested, which is what a member gets.
    pub align: Option<u64>,
    /// The last alignment requested, which is what GCC gives a type.
    pub type_align: Option<u64>,
    /// The largest alignment requested with `_Alignas`.
    pub standard_align: Option<u64>,
    /// From `mode`: the size that replaces the base type's, or its element's.
    pub scalar_size: Option<u8>,
    /// From `vector_size` or a vector `mode`.
    pub vector_size: Option<u64>,
    /// From `copy`, which takes the attributes of another declaration.
    pub is_copied: bool,
}

impl Attributes {
    fn raise_alignment(&mut self, align: u64) {
        (self.align, self.type_align) = (self.align.max(Some(align)), Some(align));
    }
}

impl Keyword {
    #[inline]
    pub fn starts_attributes(self) -> bool {
        matches!(self, Keyword::Attribute | Keyword::StandardAttribute | Keyword::Declspec | Keyword::AlignAs)
    }
}

impl Parser<'_, '_> {
    /// Adds any attributes at the cursor to `found`. Here, an `[[attribute]]` would apply to the preceding type.
    #[inline]
    pub fn attributes(&mut self, found: &mut Attributes) -> Parsed<()> {
        while let Token::Keyword(keyword) = self.token()
            && keyword.starts_attributes()
        {
            self.nested(|parser| parser.attribute_group(keyword, found))?;
        }
        Ok(())
    }

    /// Adds the `[[attributes]]` at the start of a declaration, after a declared name or after `struct` to `found`.
    #[inline]
    pub fn parse_entity_attributes(&mut self, found: &mut Attributes) -> Parsed<()> {
        while matches!(self.token(), Token::Keyword(Keyword::StandardAttribute)) {
            self.nested(|parser| parser.parse_standard_attributes(found))?;
        }
        Ok(())
    }

    fn parse_standard_attributes(&mut self, found: &mut Attributes) -> Parsed<()> {
        self.advance()?;
        self.attribute_list(Keyword::StandardAttribute, found)?;
        self.expect(']')?;
        self.expect(']')
    }

    fn attribute_group(&mut self, keyword: Keyword, found: &mut Attributes) -> Parsed<()> {
        let start = self.current.start;
        if keyword == Keyword::StandardAttribute {
            let mut misplaced = Attributes::default();
            self.parse_standard_attributes(&mut misplaced)?;
            if misplaced == Attributes::default() {
                return Ok(());
            }
            return self.fail_at(
                start,
                "a layout attribute in '[[ ]]' must start the declaration, or follow its name or 'struct'",
            );
        }
        self.advance()?;
        self.expect('(')?;
        match keyword {
            Keyword::Attribute => {
                self.expect('(')?;
                self.attribute_list(keyword, found)?;
                self.expect(')')?;
            }
            Keyword::Declspec => self.attribute_list(keyword, found)?,
            _ => {
                let align = match self.starts_type(self.token())? {
                    true => self.type_name().and_then(|ty| self.get_alignment(ty, start))?,
                    false => self.size("alignment")?,
                };
                if align != 0 {
                    found.standard_align = found.standard_align.max(Some(align));
                    found.raise_alignment(found.standard_align.unwrap_or(align));
                }
            }
        }
        self.expect(')')
    }

    /// `syntax` is the keyword that opened the list.
    fn attribute_list(&mut self, syntax: Keyword, found: &mut Attributes) -> Parsed<()> {
        while !self.is(')') && !self.is(']') {
            let start = self.current.start;
            let (prefix, name) = match self.token() {
                Token::Name(name) => name.rsplit_once("::").unwrap_or(("", name)),
                Token::Keyword(_) | Token::Mark(',') => ("", ""),
                _ => return self.expected("attribute"),
            };
            let (prefix, name) = (prefix.trim_matches('_'), name.trim_matches('_'));
            self.advance()?;
            // Compilers ignore `[[packed]]`, which lacks its prefix.
            let is_gnu = syntax != Keyword::StandardAttribute || prefix == "gnu";
            match name {
                _ if UNSUPPORTED_ATTRIBUTES.contains(&name) => {
                    return self.fail_at(start, format!("the attribute '{name}' changes the ABI and is not supported"));
                }
                "packed" if is_gnu => found.is_packed = true,
                "aligned" if is_gnu && !self.is('(') => found.raise_alignment(self.isa.data_layout().largest_align),
                "aligned" if is_gnu => found.raise_alignment(self.size_argument("alignment")?),
                "align" if syntax == Keyword::Declspec => found.raise_alignment(self.size_argument("alignment")?),
                "align" if is_gnu => {
                    return self.fail_at(start, "compilers ignore the attribute 'align': write 'aligned'");
                }
                "vector_size" if is_gnu => found.vector_size = Some(self.size_argument("vector size")?),
                "mode" if is_gnu => self.mode(found)?,
                "scalar_storage_order" if is_gnu => self.check_storage_order(start)?,
                "copy" if is_gnu => {
                    found.is_copied = true;
                    self.skip_group('(', ')')?;
                }
                _ if self.is('(') => self.skip_group('(', ')')?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Fails unless the argument of `scalar_storage_order` is the target's own byte order.
    fn check_storage_order(&mut self, start: usize) -> Parsed<()> {
        self.expect('(')?;
        let order = self.text()?;
        if !is_native_storage_order(&order, self.isa) {
            return self.fail_at(start, format!("the attribute 'scalar_storage_order(\"{order}\")' is not supported"));
        }
        self.expect(')')
    }

    /// Fails if a type or a member with `attributes` could inherit a layout through `copy`.
    pub fn check_not_copied(&self, attributes: &Attributes, start: usize) -> Parsed<()> {
        match attributes.is_copied {
            true => self.fail_at(start, "the attribute 'copy' is not supported on a type or a member"),
            false => Ok(()),
        }
    }

    fn size_argument(&mut self, what: &str) -> Parsed<u64> {
        self.expect('(')?;
        let size = self.size(what)?;
        self.expect(')')?;
        Ok(size)
    }

    /// GCC's machine modes: `QI`, `DF`, `V4SF` and their kin. That of a complex number gives the size of its parts.
    fn mode(&mut self, found: &mut Attributes) -> Parsed<()> {
        self.expect('(')?;
        let Token::Name(name) = self.token() else { return self.expected("machine mode") };
        let name = name.trim_matches('_');
        let (lanes, element) = match name.strip_prefix('V') {
            Some(vector) => vector.split_at(vector.bytes().take_while(u8::is_ascii_digit).count()),
            None => ("", name),
        };
        let size = match element {
            "QI" | "byte" => 1,
            "HI" => 2,
            "SI" | "SF" | "SC" => 4,
            "DI" | "DF" | "DC" => 8,
            "TI" | "TF" | "TC" => 16,
            "word" | "pointer" | "unwind_word" => self.isa.data_layout().word_size as u8,
            _ => return self.expected("machine mode"),
        };
        found.scalar_size = Some(size);
        found.vector_size =
            lanes.parse::<u16>().ok().map(|lanes| u64::from(lanes) * u64::from(size)).or(found.vector_size);
        self.advance()?;
        self.expect(')')
    }

    /// The base type of a declarator, once `mode` and `vector_size` have had their say. A vector is an aligned array.
    pub fn resized(&mut self, base: TypeId, attributes: &Attributes, start: usize) -> Parsed<TypeId> {
        if attributes.scalar_size.is_none() && attributes.vector_size.is_none() {
            return Ok(base);
        }
        let (isa, mut ty) = (self.isa, self.types.unqualified(base));
        if let Some(size) = attributes.scalar_size {
            let complex = self.types.record(base).filter(|record| record.kind == RecordKind::Complex);
            let part = complex.map(|complex| complex.fields[0].member.ty);
            let Some(scalar) = self.types.scalar_of(part.unwrap_or(base)) else {
                return self.fail_at(start, "number type expected for the attribute 'mode'");
            };
            let kind = match (scalar.kind.is_float(), size) {
                (true, 4) => Some(ScalarKind::F32),
                (true, 8) => Some(ScalarKind::F64),
                _ => ScalarKind::integer(size.into(), scalar.kind.is_signed()),
            };
            let wide = if scalar.kind.is_float() { "_Float128" } else { "__int128_t" };
            ty = self.build(start, |types| match kind {
                Some(kind) => types.c_scalar(kind, isa),
                None => types.built_in(wide, isa),
            })?;
            if part.is_some() {
                ty = self.build(start, |types| types.complex_of(ty, isa))?;
            }
        }
        if let Some(size) = attributes.vector_size {
            let Some(lanes) = self.types.size_of(ty).and_then(|lane| {
                size.checked_div(lane).filter(|lanes| lanes.is_power_of_two() && lanes * lane == size)
            }) else {
                return self
                    .fail_at(start, format!("vector size {size} is not the element's size times a power of two"));
            };
            ty = self.build(start, |types| {
                let array = types.array_of(ty, ArrayLength::Fixed(lanes))?;
                types.vector(array, isa)
            })?;
        }
        self.build(start, |types| types.add_qualifiers(ty, types.get_qualifiers(base)))
    }
}
