//! Splits declarations into tokens. It also substitutes `$` parameters and follows `#pragma pack`.

use super::literal::Encoding;
use super::pragma::Pragmas;
use super::{DeclarationError, Parameter, Parsed};
use crate::target::Isa;
use crate::types::{Qualifiers, TypeId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keyword {
    Void,
    Char,
    Short,
    Int,
    Long,
    Float,
    Double,
    Signed,
    Unsigned,
    Complex,
    /// `__int8` to `__int128`, with the size in bytes.
    SizedInt(u8),
    Struct,
    Union,
    Enum,
    Typedef,
    Static,
    Const,
    Volatile,
    /// A qualifier or storage class that changes nothing here.
    Ignored,
    /// A qualifier, or a specifier if a type in parentheses follows.
    Atomic,
    /// A calling convention of 32-bit x86, which changes nothing on a 64-bit host.
    Convention,
    Attribute,
    /// The `[[` that opens a list of standard attributes.
    StandardAttribute,
    Declspec,
    AlignAs,
    Asm,
    SizeOf,
    AlignOf,
    /// GCC's `__alignof__`.
    PreferredAlignOf,
    OffsetOf,
    TypeOf,
    StaticAssert,
}

impl Keyword {
    /// The qualifier that the keyword adds to a type, if any.
    pub fn to_qualifiers(self) -> Qualifiers {
        match self {
            Keyword::Const => Qualifiers::CONST,
            Keyword::Volatile => Qualifiers::VOLATILE,
            Keyword::Atomic => Qualifiers::ATOMIC,
            _ => Qualifiers::NONE,
        }
    }
}

fn keyword(word: &str) -> Option<Keyword> {
    use Keyword::*;
    Some(match word {
        "void" => Void,
        "char" => Char,
        "short" => Short,
        "int" => Int,
        "long" => Long,
        "float" => Float,
        "double" => Double,
        "signed" | "__signed" | "__signed__" => Signed,
        "unsigned" => Unsigned,
        "_Complex" | "__complex" | "__complex__" => Complex,
        "__int8" => SizedInt(1),
        "__int16" => SizedInt(2),
        "__int32" => SizedInt(4),
        "__int64" => SizedInt(8),
        "__int128" => SizedInt(16),
        "struct" => Struct,
        "union" => Union,
        "enum" => Enum,
        "typedef" => Typedef,
        "static" => Static,
        "const" | "__const" | "__const__" => Const,
        "extern" | "auto" | "register" | "inline" | "__inline" | "__inline__" | "_Noreturn" | "__extension__" => {
            Ignored
        }
        "volatile" | "__volatile" | "__volatile__" => Volatile,
        "restrict" | "__restrict" | "__restrict__" => Ignored,
        "_Atomic" => Atomic,
        "__thread" | "_Thread_local" | "_Nullable" | "_Nonnull" | "_Null_unspecified" | "__ptr64" => Ignored,
        "__cdecl" | "__stdcall" | "__fastcall" | "__thiscall" => Convention,
        "__attribute__" | "__attribute" => Attribute,
        "__declspec" => Declspec,
        "_Alignas" | "alignas" => AlignAs,
        "asm" | "__asm" | "__asm__" => Asm,
        "sizeof" => SizeOf,
        "_Alignof" | "alignof" => AlignOf,
        "__alignof" | "__alignof__" => PreferredAlignOf,
        "__builtin_offsetof" => OffsetOf,
        "typeof" | "__typeof" | "__typeof__" => TypeOf,
        "_Static_assert" | "static_assert" => StaticAssert,
        _ => return None,
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    Name(&'a str),
    Keyword(Keyword),
    /// An integer or floating literal. Only expressions validate it.
    Number(&'a str),
    /// The text between the quotes.
    Character(Encoding, &'a str),
    Text(Encoding, &'a str),
    Mark(char),
    /// An operator of two characters, or `...`.
    Operator(&'a str),
    TypeParameter(TypeId),
    IntegerParameter(i64),
    End,
}

/// A token and its place in the source.
#[derive(Clone, Copy, Debug)]
pub struct Lexeme<'a> {
    pub token: Token<'a>,
    pub start: usize,
    pub end: usize,
    /// The `#pragma pack` in force here.
    pub pack_limit: Option<u8>,
}

pub struct Lexer<'a> {
    pub source: &'a str,
    position: usize,
    pub parameters: &'a [Parameter<'a>],
    pragmas: Pragmas<'a>,
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte >= 0x80
}

/// Whether a character that is not ASCII could be taken for a blank, or for nothing.
fn is_invisible(character: char) -> bool {
    character.is_whitespace() || character.is_control() || matches!(character, '\u{200b}'..='\u{200f}' | '\u{feff}')
}

impl<'a> Lexer<'a> {
    pub fn new(source: &'a str, parameters: &'a [Parameter<'a>], isa: Isa) -> Lexer<'a> {
        Lexer { source, position: 0, parameters, pragmas: Pragmas::new(isa) }
    }

    pub fn next(&mut self) -> Parsed<Lexeme<'a>> {
        self.skip_blanks()?;
        let start = self.position;
        let token = match *self.rest() {
            [] => Token::End,
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => Token::Number(self.take_number()),
            [b'L', b'"' | b'\'', ..] => self.take_quoted(1, Encoding::Wide)?,
            [b'u', b'"' | b'\'', ..] => self.take_quoted(1, Encoding::Utf16)?,
            [b'U', b'"' | b'\'', ..] => self.take_quoted(1, Encoding::Utf32)?,
            [b'u', b'8', b'"' | b'\'', ..] => self.take_quoted(2, Encoding::Utf8)?,
            [first, ..] if is_word_byte(first) => {
                let word = self.word();
                if !word.is_ascii() {
                    self.check_letters(word, start)?;
                }
                keyword(word).map_or(Token::Name(word), Token::Keyword)
            }
            [b'"' | b'\'', ..] => self.take_quoted(0, Encoding::Narrow)?,
            [b'[', ref rest @ ..] if let [b'[', after @ ..] = rest.trim_ascii_start() => {
                self.position = self.source.len() - after.len();
                Token::Keyword(Keyword::StandardAttribute)
            }
            [b'-', b'>' | b'-', ..] | [b'+', b'+', ..] => Token::Operator(self.take(2)),
            [b'$', ..] => self.parameter()?,
            [b'.', b'.', b'.', ..] => Token::Operator(self.take(3)),
            [b'<', b'<', ..] | [b'>', b'>', ..] | [b'&', b'&', ..] | [b'|', b'|', ..] => Token::Operator(self.take(2)),
            [b'<' | b'>' | b'=' | b'!', b'=', ..] => Token::Operator(self.take(2)),
            [mark, ..] => {
                self.position += 1;
                Token::Mark(mark.into())
            }
        };
        Ok(Lexeme { token, start, end: self.position, pack_limit: self.pragmas.pack_limit })
    }

    fn rest(&self) -> &'a [u8] {
        &self.source.as_bytes()[self.position..]
    }

    fn take(&mut self, len: usize) -> &'a str {
        self.position += len;
        &self.source[self.position - len..self.position]
    }

    fn take_while(&mut self, belongs: impl Fn(u8) -> bool) -> &'a str {
        self.take(self.rest().iter().take_while(|&&byte| belongs(byte)).count())
    }

    /// A numeric literal, including the sign of its exponent.
    fn take_number(&mut self) -> &'a str {
        let (start, is_digit) = (self.position, |byte| is_word_byte(byte) || byte == b'.');
        let exponent_letters = if matches!(self.rest(), [b'0', b'x' | b'X', ..]) { ['p', 'P'] } else { ['e', 'E'] };
        if self.take_while(is_digit).ends_with(exponent_letters) && matches!(self.rest(), [b'+' | b'-', ..]) {
            self.position += 1;
            self.take_while(is_digit);
        }
        &self.source[start..self.position]
    }

    /// A character or string literal whose encoding prefix has `prefix_len` bytes.
    fn take_quoted(&mut self, prefix_len: usize, encoding: Encoding) -> Parsed<Token<'a>> {
        self.position += prefix_len;
        let quote = self.rest()[0];
        let text = self.quoted(quote)?;
        Ok(if quote == b'"' { Token::Text(encoding, text) } else { Token::Character(encoding, text) })
    }

    /// A keyword or a name, which may be qualified as in C++.
    fn word(&mut self) -> &'a str {
        let start = self.position;
        self.take_while(is_word_byte);
        while matches!(self.rest(), [b':', b':', next, ..] if is_word_byte(*next)) {
            self.position += 2;
            self.take_while(is_word_byte);
        }
        &self.source[start..self.position]
    }

    #[cold]
    fn check_letters(&self, word: &str, start: usize) -> Parsed<()> {
        match word.char_indices().find(|&(_, it)| it == char::REPLACEMENT_CHARACTER || is_invisible(it)) {
            Some((offset, char::REPLACEMENT_CHARACTER)) => self.fail(start + offset, "text is not UTF-8"),
            Some((offset, stray)) => self.fail(start + offset, &format!("stray character U+{:04X}", u32::from(stray))),
            None => Ok(()),
        }
    }

    /// The rest of the line, and of each that a backslash joins to it.
    fn line(&mut self) -> &'a str {
        let start = self.position;
        while self.take_while(|byte| !matches!(byte, b'\n' | b'\r')).ends_with('\\') {
            self.position += if self.rest().starts_with(b"\r\n") { 2 } else { self.rest().len().min(1) };
        }
        &self.source[start..self.position]
    }

    fn fail<T>(&self, offset: usize, message: &str) -> Parsed<T> {
        Err(DeclarationError::at(self.source, offset, message.to_owned()))
    }

    fn skip_blanks(&mut self) -> Parsed<()> {
        loop {
            match self.rest() {
                [b' ' | b'\t'..=b'\r', ..] | [b'\\', b'\n' | b'\r', ..] => self.position += 1,
                // A byte order mark starts each of the files that were joined.
                [0xef, 0xbb, 0xbf, ..] => self.position += 3,
                [b'/', b'/', ..] => _ = self.line(),
                [b'/', b'*', body @ ..] => match memchr::memmem::find(body, b"*/") {
                    Some(len) => self.position += len + 4,
                    None => return self.fail(self.position, "'*/' expected to close the comment"),
                },
                [b'#', ..] => self.directive()?,
                _ => return Ok(()),
            }
        }
    }

    fn quoted(&mut self, quote: u8) -> Parsed<&'a str> {
        let (rest, mut len) = (self.rest(), 1);
        loop {
            match rest.get(len) {
                None | Some(b'\n' | b'\r') => return self.fail(self.position, "closing quote expected"),
                Some(&byte) if byte == quote => return Ok(&self.take(len + 1)[1..len]),
                Some(b'\\') => len += if rest[len + 1..].starts_with(b"\r\n") { 3 } else { 2 },
                Some(_) => len += 1,
            }
        }
    }

    fn parameter(&mut self) -> Parsed<Token<'a>> {
        let Some((first, rest)) = self.parameters.split_first() else {
            return self.fail(self.position, "wrong number of type parameters: an argument expected for '$'");
        };
        (self.parameters, self.position) = (rest, self.position + 1);
        Ok(match *first {
            Parameter::Type(ty) => Token::TypeParameter(ty),
            Parameter::Name(name) => Token::Name(name),
            Parameter::Integer(integer) => Token::IntegerParameter(integer),
        })
    }

    /// Applies pragmas and skips line markers. Anything else needs the preprocessor.
    fn directive(&mut self) -> Parsed<()> {
        let start = self.position;
        let line = self.line()[1..].trim_start();
        match line.strip_prefix("pragma") {
            Some(pragma) => {
                // Declarations may follow on the same line.
                self.position -= self.pragmas.apply(pragma).or_else(|message| self.fail(start, &message))?.len();
                Ok(())
            }
            None if line.starts_with("line") || line.bytes().next().is_none_or(|byte| byte.is_ascii_digit()) => Ok(()),
            None => self.fail(start, "declaration expected: run this directive through the preprocessor (cc -E -P)"),
        }
    }
}
