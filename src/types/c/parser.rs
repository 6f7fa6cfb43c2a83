//! The parser's state and cursor, and declarations at the top level.

use hashbrown::HashMap;

use super::declarator::{Declarator, Naming};
use super::lexer::{Keyword, Lexeme, Lexer, Token};
use super::specifiers::{Specifiers, Storage};
use super::{DeclarationError, Parameter, Parsed};
use crate::target::Isa;
use crate::types::{Declared, TypeError, TypeId, TypeKind, Types};

/// How deeply records, declarators and expressions may nest. C compilers promise 63; headers stay under 10.
const MAX_NESTING: u32 = 64;
/// A longer token is cut short in messages.
const MAX_QUOTED_CHARS: usize = 40;

pub struct Parser<'a, 't> {
    pub types: &'t mut Types,
    pub isa: Isa,
    lexer: Lexer<'a>,
    pub current: Lexeme<'a>,
    following: Option<Lexeme<'a>>,
    nesting: u32,
    /// The constants declared so far inside the records that are open.
    pub record_constants: Vec<(Box<str>, i64)>,
    /// The `static const` members of the current declaration, which hide other names in its expressions.
    pub static_members: HashMap<&'a str, Declared>,
    /// The named parameters so far of the parameter lists that are open, outermost first.
    pub parameter_scope: Vec<(&'a str, TypeId)>,
    /// False in the operand that `&&`, `||`, `?:` or `sizeof` skips, where dividing by zero is no error.
    pub is_evaluating: bool,
}

impl<'a, 't> Parser<'a, 't> {
    pub fn new(types: &'t mut Types, source: &'a str, parameters: &'a [Parameter<'a>], isa: Isa) -> Parsed<Self> {
        let mut lexer = Lexer::new(source, parameters, isa);
        let current = lexer.next()?;
        let (record_constants, static_members) = (Vec::new(), HashMap::new());
        Ok(Parser {
            types,
            isa,
            lexer,
            current,
            following: None,
            nesting: 0,
            record_constants,
            static_members,
            parameter_scope: Vec::new(),
            is_evaluating: true,
        })
    }

    #[inline]
    pub fn token(&self) -> Token<'a> {
        self.current.token
    }

    #[inline]
    pub fn is(&self, mark: char) -> bool {
        matches!(self.current.token, Token::Mark(found) if found == mark)
    }

    pub fn advance(&mut self) -> Parsed<()> {
        if self.types.bytes() > self.types.most_bytes
            || self.types.is_stopping.as_ref().is_some_and(|is_stopping| is_stopping())
        {
            return self.fail_at(0, DeclarationError::GIVEN_UP);
        }
        self.current = match self.following.take() {
            Some(following) => following,
            None => self.lexer.next()?,
        };
        Ok(())
    }

    /// The token after the current one.
    pub fn peek(&mut self) -> Parsed<Token<'a>> {
        let following = match self.following {
            Some(following) => following,
            None => *self.following.insert(self.lexer.next()?),
        };
        Ok(following.token)
    }

    #[inline]
    pub fn accept(&mut self, mark: char) -> Parsed<bool> {
        let found = self.is(mark);
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    pub fn expect(&mut self, mark: char) -> Parsed<()> {
        if self.is(mark) { self.advance() } else { self.expected(&format!("'{mark}'")) }
    }

    pub fn accept_name(&mut self) -> Parsed<Option<&'a str>> {
        let Token::Name(name) = self.token() else { return Ok(None) };
        self.advance()?;
        Ok(Some(name))
    }

    #[cold]
    pub fn expected<T>(&self, what: &str) -> Parsed<T> {
        let text = &self.lexer.source[self.current.start..self.current.end];
        let near = match self.token() {
            Token::End => "<eof>".to_owned(),
            _ => format!("'{}'", text.chars().take(MAX_QUOTED_CHARS).collect::<String>()),
        };
        self.fail_at(self.current.start, format!("{what} expected near {near}"))
    }

    #[cold]
    pub fn fail_at<T>(&self, offset: usize, message: impl ToString) -> Parsed<T> {
        Err(DeclarationError::at(self.lexer.source, offset, message.to_string()))
    }

    /// Runs a step on the type table, and blames a failure on the source at `offset`.
    pub fn build<T>(&mut self, offset: usize, step: impl FnOnce(&mut Types) -> Result<T, TypeError>) -> Parsed<T> {
        step(self.types).or_else(|error| self.fail_at(offset, error))
    }

    pub fn lookup(&mut self, name: &str) -> Parsed<Option<Declared>> {
        let isa = self.isa;
        self.build(self.current.start, |types| types.resolve(name, isa))
    }

    /// Every cycle in the grammar passes through here.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.nesting == MAX_NESTING {
            return self
                .fail_at(self.current.start, format!("declaration is nested too deeply (limit is {MAX_NESTING})"));
        }
        self.nesting += 1;
        let result = parse(self);
        self.nesting -= 1;
        result
    }

    /// Whether the specifier being parsed, which is itself one level, lies inside another.
    pub fn is_inside_record(&self) -> bool {
        self.nesting > 1
    }

    /// Skips tokens, and whole bracketed groups, up to one of `stops`.
    pub fn skip_until(&mut self, stops: &[char]) -> Parsed<()> {
        let mut depth = 0usize;
        loop {
            match self.token() {
                Token::Mark(mark) if depth == 0 && stops.contains(&mark) => return Ok(()),
                Token::Mark('(' | '[' | '{') => depth += 1,
                Token::Keyword(Keyword::StandardAttribute) => depth += 2,
                Token::Mark(')' | ']' | '}') if depth > 0 => depth -= 1,
                Token::Mark(')' | ']' | '}') | Token::End => return self.expected(&format!("'{}'", stops[0])),
                _ => {}
            }
            self.advance()?;
        }
    }

    /// Skips from `open` past the `close` that matches it.
    pub fn skip_group(&mut self, open: char, close: char) -> Parsed<()> {
        self.expect(open)?;
        self.skip_until(&[close])?;
        self.advance()
    }

    fn finish(&self) -> Parsed<()> {
        if self.token() != Token::End {
            self.expected("end of the type")
        } else if !self.lexer.parameters.is_empty() {
            self.fail_at(self.current.start, "wrong number of type parameters: a '$' expected for each argument")
        } else {
            Ok(())
        }
    }

    /// A type name that is the whole source. It may carry a declarator's name, which is ignored.
    pub fn whole_type_name(mut self) -> Parsed<TypeId> {
        let specifiers = self.specifiers(Naming::Optional)?;
        let ty =
            self.declarator(&specifiers, Naming::Optional).and_then(|declarator| self.with_alignment(&declarator))?;
        self.finish()?;
        Ok(ty)
    }

    pub fn declarations(mut self) -> Parsed<()> {
        while self.token() != Token::End {
            match self.token() {
                Token::Mark(';') => self.advance()?,
                Token::Keyword(Keyword::StaticAssert) => self.static_assertion()?,
                Token::Keyword(Keyword::Asm) => self.skip_assembly()?,
                Token::Keyword(Keyword::Ignored) => self.advance()?,
                _ => self.declaration()?,
            }
            self.record_constants.clear();
            self.static_members = HashMap::new();
        }
        self.finish()
    }

    /// Skips a top-level `asm("...")`, which declares nothing.
    fn skip_assembly(&mut self) -> Parsed<()> {
        self.advance()?;
        self.expect('(')?;
        self.text()?;
        self.expect(')')
    }

    fn declaration(&mut self) -> Parsed<()> {
        let specifiers = self.specifiers(Naming::Required)?;
        while !self.is(';') && self.token() != Token::End {
            let declarator = self.declarator(&specifiers, Naming::Required)?;
            let is_function = matches!(self.types.kind(declarator.ty), TypeKind::Function(_));
            self.declare(&specifiers, &declarator)?;
            if is_function && self.is('{') {
                return self.skip_group('{', '}');
            } else if !self.accept(',')? {
                break;
            }
        }
        // The last semicolon is optional.
        if self.token() == Token::End { Ok(()) } else { self.expect(';') }
    }

    fn declare(&mut self, specifiers: &Specifiers, declarator: &Declarator) -> Parsed<()> {
        let (&Declarator { name, ty, start, .. }, isa) = (declarator, self.isa);
        let declared = if specifiers.storage == Storage::Typedef {
            if let Some(record) = self.types.record_mut(ty).filter(|record| record.name.is_empty()) {
                record.name = name.into();
                self.types.count_bytes(name.len());
            }
            Declared::Type(self.with_alignment(declarator)?)
        } else if self.accept('=')? {
            match self.types.scalar_of(ty).filter(|scalar| !scalar.kind.is_float()) {
                Some(scalar) => Declared::Constant(self.parse_initializer(ty)?, scalar.kind),
                None => return self.skip_until(&[';', ',']),
            }
        } else {
            Declared::Symbol(ty)
        };
        let is_symbol = matches!(declared, Declared::Symbol(_));
        self.build(start, |types| types.declare_checked(name, declared, is_symbol && declarator.is_unprototyped, isa))?;
        if let Some(linked) = declarator.link_name.as_ref().filter(|_| is_symbol) {
            self.types.set_link_name(name, linked, isa);
        }
        Ok(())
    }

    pub fn static_assertion(&mut self) -> Parsed<()> {
        let start = self.current.start;
        self.advance()?;
        self.expect('(')?;
        let holds = self.expression()?.value != 0;
        let reason = if self.accept(',')? { self.text()? } else { String::new() };
        self.expect(')')?;
        if holds { Ok(()) } else { self.fail_at(start, format!("static assertion \"{reason}\" failed")) }
    }

    /// One or more string literals, joined, with their escapes as written.
    pub fn text(&mut self) -> Parsed<String> {
        if !matches!(self.token(), Token::Text(..)) {
            return self.expected("string");
        }
        let mut joined = String::new();
        while let Token::Text(_, piece) = self.token() {
            joined.push_str(piece);
            self.advance()?;
        }
        Ok(joined)
    }
}
