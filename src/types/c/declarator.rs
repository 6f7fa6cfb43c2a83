//! Declarators: the pointers, arrays and parameter lists around a name.

use smallvec::SmallVec;

use super::Parsed;
use super::attributes::Attributes;
use super::lexer::{Keyword, Token};
use super::parser::Parser;
use super::specifiers::Specifiers;
use crate::target::Isa;
use crate::types::{ArrayLength, Qualifiers, Signature, TypeError, TypeId, TypeKind, Types};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Naming {
    Required,
    Optional,
    /// Optional, and an array's length may be variable. The outermost is skipped, since that array becomes a pointer.
    Parameter,
    Absent,
}

pub struct Declarator<'a> {
    /// Empty if there is none.
    pub name: &'a str,
    pub ty: TypeId,
    /// Those of the specifiers too.
    pub attributes: Attributes,
    pub link_name: Option<String>,
    /// It declares a function with an empty parameter list, as opposed to `(void)`.
    pub is_unprototyped: bool,
    pub start: usize,
}

impl Declarator<'_> {
    /// A declarator without a name or derivations.
    pub fn from_specifiers(&Specifiers { ty, attributes, .. }: &Specifiers, start: usize) -> Self {
        Declarator { name: "", ty, attributes, link_name: None, is_unprototyped: false, start }
    }
}

/// One step from a type to a type that is built on it.
enum Derivation {
    Pointer,
    Qualified(Qualifiers),
    /// From an attribute after `*` or `(`, which GCC applies to the type so far.
    Aligned(u64),
    Reference,
    Array(ArrayLength),
    /// An array in a parameter whose length is not constant. It has no static layout, so it is treated as `void`.
    VariableArray,
    Function {
        parameters: Box<[TypeId]>,
        is_variadic: bool,
    },
}

/// From the name outwards, which is the reverse of the order they apply in.
type Derivations = SmallVec<Derivation, 3>;

impl<'a> Parser<'a, '_> {
    /// Specifiers and an abstract declarator, as in a cast.
    pub fn type_name(&mut self) -> Parsed<TypeId> {
        let specifiers = self.specifiers(Naming::Absent)?;
        let declarator = self.declarator(&specifiers, Naming::Absent)?;
        self.with_alignment(&declarator)
    }

    /// The type of a `typedef` or type name, which keeps an `aligned` attribute.
    pub fn with_alignment(&mut self, declarator: &Declarator) -> Parsed<TypeId> {
        self.check_not_copied(&declarator.attributes, declarator.start)?;
        match declarator.attributes.type_align {
            Some(align) => self.build(declarator.start, |types| types.aligned(declarator.ty, align)),
            None => Ok(declarator.ty),
        }
    }

    pub fn declarator(&mut self, specifiers: &Specifiers, naming: Naming) -> Parsed<Declarator<'a>> {
        let start = self.current.start;
        let mut declarator = Declarator::from_specifiers(specifiers, start);
        self.attributes(&mut declarator.attributes)?;
        let mut derivations = Derivations::new();
        self.derivations(&mut declarator, &mut derivations, naming)?;
        if self.token() == Token::Keyword(Keyword::Asm) {
            self.advance()?;
            self.expect('(')?;
            declarator.link_name = Some(self.text()?);
            self.expect(')')?;
            self.attributes(&mut declarator.attributes)?;
        }
        // GCC applies the attributes among the specifiers last.
        declarator.attributes.type_align = specifiers.attributes.type_align.or(declarator.attributes.type_align);
        if declarator.attributes.scalar_size.is_some() && !declarator.name.is_empty() && !derivations.is_empty() {
            return self.fail_at(declarator.start, "number type expected for the attribute 'mode'");
        }
        declarator.ty = self.resized(specifiers.ty, &declarator.attributes, start)?;
        let mut is_variable_array = false;
        for derivation in derivations.into_iter().rev() {
            // An array of variable-length arrays has a variable length too.
            if !(is_variable_array && matches!(derivation, Derivation::Array(_) | Derivation::VariableArray)) {
                is_variable_array = matches!(derivation, Derivation::VariableArray);
                declarator.ty = self.derive(declarator.ty, derivation, declarator.start)?;
            }
        }
        if is_variable_array {
            declarator.ty = self.derive(declarator.ty, Derivation::Pointer, declarator.start)?;
        }
        Ok(declarator)
    }

    fn derivations(&mut self, declarator: &mut Declarator<'a>, found: &mut Derivations, naming: Naming) -> Parsed<()> {
        let mut prefixes = Derivations::new();
        loop {
            match self.token() {
                Token::Mark('*') => prefixes.push(Derivation::Pointer),
                Token::Mark('&') => prefixes.push(Derivation::Reference),
                Token::Keyword(keyword) if keyword.starts_attributes() => {
                    let (outer, mut inner) = (&mut declarator.attributes, Attributes::default());
                    self.attributes(&mut inner)?;
                    outer.scalar_size = inner.scalar_size.or(outer.scalar_size);
                    outer.vector_size = inner.vector_size.or(outer.vector_size);
                    outer.is_copied |= inner.is_copied;
                    prefixes.extend(inner.type_align.map(Derivation::Aligned));
                    continue;
                }
                Token::Keyword(keyword @ (Keyword::Const | Keyword::Volatile | Keyword::Atomic))
                    if !prefixes.is_empty() =>
                {
                    prefixes.push(Derivation::Qualified(keyword.to_qualifiers()));
                }
                Token::Keyword(Keyword::Ignored | Keyword::Convention) => {}
                _ => break,
            }
            self.advance()?;
        }
        match self.token() {
            Token::Name(name) if naming != Naming::Absent => {
                (declarator.name, declarator.start) = (name, self.current.start);
                self.advance()?;
                self.parse_entity_attributes(&mut declarator.attributes)?;
            }
            Token::Mark('(') if naming == Naming::Required || self.opens_declarator()? => {
                self.advance()?;
                self.nested(|parser| parser.derivations(declarator, found, naming))?;
                self.expect(')')?;
            }
            _ if naming == Naming::Required => return self.expected("name"),
            _ => {}
        }
        loop {
            if self.accept('[')? {
                found.push(self.parse_array_suffix(naming, found.is_empty())?);
            } else if self.accept('(')? {
                declarator.is_unprototyped |= found.is_empty() && self.is(')');
                found.push(self.nested(Self::parameters)?);
            } else if self.token() == Token::Keyword(Keyword::StandardAttribute) {
                self.attributes(&mut declarator.attributes)?;
            } else {
                break;
            }
        }
        found.extend(prefixes.into_iter().rev());
        self.attributes(&mut declarator.attributes)
    }

    /// Whether the `(` at the cursor groups a declarator, and does not start the parameters of an unnamed function.
    fn opens_declarator(&mut self) -> Parsed<bool> {
        Ok(match self.peek()? {
            Token::Mark('*' | '&' | '(' | '[') | Token::Keyword(Keyword::Attribute | Keyword::Convention) => true,
            name @ Token::Name(_) => !self.starts_type(name)?,
            _ => false,
        })
    }

    /// Parses what follows a `[`.
    fn parse_array_suffix(&mut self, naming: Naming, is_outermost: bool) -> Parsed<Derivation> {
        let (start, is_parameter) = (self.current.start, naming == Naming::Parameter);
        let derivation = if (is_parameter && is_outermost) || self.is(']') {
            self.skip_until(&[']'])?;
            Derivation::Array(ArrayLength::Flexible)
        } else if self.accept('?')? {
            Derivation::Array(ArrayLength::Counted)
        } else if is_parameter && self.is('*') && self.peek()? == Token::Mark(']') {
            self.advance()?;
            Derivation::VariableArray
        } else {
            let length = self.parse_conditional()?;
            match is_parameter && !length.is_constant() {
                true => Derivation::VariableArray,
                false => Derivation::Array(ArrayLength::Fixed(self.require_size(length, "array length", start)?)),
            }
        };
        self.expect(']')?;
        Ok(derivation)
    }

    /// The type of the parameter `name`, if one is in scope.
    pub fn find_parameter(&self, name: &str) -> Option<TypeId> {
        self.parameter_scope.iter().rfind(|(known, _)| *known == name).map(|&(_, ty)| ty)
    }

    fn parameters(&mut self) -> Parsed<Derivation> {
        let (mut parameters, mut is_variadic) = (SmallVec::<TypeId, 8>::new(), false);
        let outer_scope_len = self.parameter_scope.len();
        while !self.is(')') {
            if self.token() == Token::Operator("...") {
                is_variadic = true;
                self.advance()?;
                break;
            }
            let specifiers = self.specifiers(Naming::Parameter)?;
            let Declarator { ty, name, start, .. } = self.declarator(&specifiers, Naming::Parameter)?;
            if self.types.kind(ty) != TypeKind::Void {
                let isa = self.isa;
                let ty = self.build(start, |types| types.as_parameter(ty, isa))?;
                parameters.push(ty);
                self.parameter_scope.push((name, ty));
            } else if !(parameters.is_empty() && name.is_empty() && self.is(')')) {
                return self.fail_at(start, "a parameter cannot be 'void'");
            }
            if !self.accept(',')? {
                break;
            }
        }
        self.parameter_scope.truncate(outer_scope_len);
        self.expect(')')?;
        Ok(Derivation::Function { parameters: parameters.as_slice().into(), is_variadic })
    }

    fn derive(&mut self, inner: TypeId, derivation: Derivation, start: usize) -> Parsed<TypeId> {
        let isa = self.isa;
        match (&derivation, self.types.kind(inner)) {
            (Derivation::Function { .. }, TypeKind::Function(_) | TypeKind::Array { .. })
                if !self.types.is_vector(inner) =>
            {
                return self.fail_at(start, "a function cannot return a function or an array");
            }
            (Derivation::Pointer | Derivation::Reference | Derivation::Array(_), TypeKind::Reference(_)) => {
                return self.fail_at(start, "there is no pointer to, reference to or array of a reference");
            }
            _ => {}
        }
        self.build(start, |types| match derivation {
            Derivation::Pointer => types.pointer_on(inner, isa),
            Derivation::Qualified(qualifiers) => types.add_qualifiers(inner, qualifiers),
            Derivation::Aligned(align) => types.aligned(inner, align),
            Derivation::VariableArray => {
                types.complete_size(inner)?;
                types.add_qualifiers(TypeId::VOID, types.get_qualifiers(inner))
            }
            Derivation::Reference => types.reference_on(inner, isa),
            Derivation::Array(length) => types.array_of(inner, length),
            Derivation::Function { parameters, is_variadic } => {
                types.function(Signature { result: types.unqualified(inner), parameters, is_variadic }, isa)
            }
        })
    }
}

impl Types {
    /// The type that a parameter declared as `ty` has: arrays, functions and `va_list` are passed by address.
    fn as_parameter(&mut self, ty: TypeId, isa: Isa) -> Result<TypeId, TypeError> {
        match self.kind(ty) {
            TypeKind::Array { element, .. } if !self.is_vector(ty) => self.pointer_on(element, isa),
            TypeKind::Function(_) => self.pointer_on(ty, isa),
            TypeKind::Opaque(index) if self.opaque_name(index) == "__builtin_va_list" => {
                self.pointer_on(TypeId::VOID, isa)
            }
            _ => Ok(self.unqualified(ty)),
        }
    }
}
