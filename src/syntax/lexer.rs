//! Bytes to tokens. The lexer holds one current token, and words every error with it.

use super::names::Interner;
use super::token::Token;
use super::tree::Line;
use super::{Parsed, SyntaxError};
use crate::numeral::{self, Number};
use crate::unicode;

/// Under a millisecond of parsing.
const BYTES_BETWEEN_STOPS: usize = 16 << 10;

pub(super) struct Lexer<'source> {
    is_stopping: &'source dyn Fn() -> bool,
    /// The position at which to ask that again.
    next_question: usize,
    source: &'source [u8],
    position: usize,
    /// The decoded part of the string literal being read.
    decoded: Vec<u8>,
    pub interner: Interner,
    pub token: Token,
    /// Where the current token starts, and where the one before it ends.
    pub token_start: usize,
    pub previous_end: usize,
    /// The lines on which the current token and the one before it end.
    pub line: Line,
    pub previous_line: Line,
}

impl<'source> Lexer<'source> {
    /// There is no current token until the first `advance`.
    pub fn new(source: &'source [u8], position: usize, line: Line, is_stopping: &'source dyn Fn() -> bool) -> Self {
        Lexer {
            is_stopping,
            next_question: position + BYTES_BETWEEN_STOPS,
            source,
            position,
            decoded: Vec::new(),
            interner: Interner::default(),
            token: Token::Eof,
            token_start: position,
            previous_end: position,
            line,
            previous_line: line,
        }
    }

    pub fn advance(&mut self) -> Parsed<()> {
        (self.previous_line, self.previous_end) = (self.line, self.position);
        self.token = self.scan()?;
        if self.position >= self.next_question {
            self.next_question = self.position + BYTES_BETWEEN_STOPS;
            if (self.is_stopping)() {
                return Err(self.plain_error("stopped".into()));
            }
        }
        Ok(())
    }

    /// Counts work that the text's length does not show, in steps of about a byte's parsing each.
    #[inline]
    pub fn count_steps(&mut self, steps: usize) {
        self.next_question = self.next_question.saturating_sub(steps);
    }

    /// Goes on at `position`, which is on `line`. None if that is not ahead.
    pub fn skip_to(&mut self, position: usize, line: Line) -> Option<Parsed<()>> {
        (position >= self.position).then(|| {
            (self.position, self.line) = (position, line);
            self.advance()
        })
    }

    /// The token after the current one.
    pub fn peek(&mut self) -> Parsed<Token> {
        let saved = (self.position, self.line, self.token_start);
        let token = self.scan()?;
        (self.position, self.line, self.token_start) = saved;
        Ok(token)
    }

    /// An error that points at the current token.
    #[cold]
    pub fn error(&self, message: &str) -> Box<SyntaxError> {
        let text = self.token_text();
        match self.token {
            Token::Name(_) | Token::Int(_) | Token::Float(_) => self.error_near(message, text),
            Token::String(name) => {
                let level = text[1..].iter().take_while(|&&byte| byte == b'=').count();
                let delimiter = if text[0] == b'[' { level + 2 } else { 1 };
                let (open, close) = (&text[..delimiter], &text[text.len() - delimiter..]);
                self.error_near(message, &[open, self.interner.names.get(name), close].concat())
            }
            Token::Stray(0) => self.plain_error(message.into()),
            token => self.plain_error(format!("{message} near {}", token.describe())),
        }
    }

    /// An error that points at no token.
    #[cold]
    pub fn plain_error(&self, message: String) -> Box<SyntaxError> {
        Box::new(SyntaxError { line: self.line, message: message.into_bytes() })
    }

    #[cold]
    fn error_near(&self, message: &str, text: &[u8]) -> Box<SyntaxError> {
        let text = &text[..memchr::memchr(0, text).unwrap_or(text.len())];
        let message = [message.as_bytes(), b" near '", text, b"'"].concat();
        Box::new(SyntaxError { line: self.line, message })
    }

    pub fn token_text(&self) -> &'source [u8] {
        &self.source[self.token_start..self.position]
    }

    fn current(&self) -> Option<u8> {
        self.source.get(self.position).copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.current() == Some(byte);
        self.position += usize::from(found);
        found
    }

    fn eat_while(&mut self, accept: impl Fn(u8) -> bool) -> &'source [u8] {
        let rest = &self.source[self.position..];
        let count = rest.iter().position(|&byte| !accept(byte)).unwrap_or(rest.len());
        self.position += count;
        &rest[..count]
    }

    /// Counts the line break whose first byte has been read. `\r\n` and `\n\r` are one each.
    fn finish_line_break(&mut self, first: u8) {
        self.eat(if first == b'\n' { b'\r' } else { b'\n' });
        self.line += 1;
    }

    fn scan(&mut self) -> Parsed<Token> {
        loop {
            self.token_start = self.position;
            let Some(byte) = self.current() else { return Ok(Token::Eof) };
            self.position += 1;
            return Ok(match byte {
                b' ' | b'\t' | b'\x0b' | b'\x0c' => continue,
                b'\n' | b'\r' => {
                    self.finish_line_break(byte);
                    continue;
                }
                b'-' if self.eat(b'-') => {
                    self.skip_comment()?;
                    continue;
                }
                b'a'..=b'z' | b'A'..=b'Z' | b'_' => {
                    self.eat_while(is_name_byte);
                    let text = self.token_text();
                    Token::reserved_word(text).unwrap_or_else(|| Token::Name(self.interner.intern(text)))
                }
                b'0'..=b'9' => self.numeral(byte)?,
                b'"' | b'\'' => self.quoted_string(byte)?,
                b'[' => self.bracket_or_long_string()?,
                b'.' if self.eat(b'.') => {
                    if self.eat(b'.') {
                        Token::Ellipsis
                    } else {
                        Token::Concat
                    }
                }
                b'.' if self.current().is_some_and(|next| next.is_ascii_digit()) => self.numeral(byte)?,
                b'.' => Token::Dot,
                b'=' if self.eat(b'=') => Token::Equal,
                b'=' => Token::Assign,
                b'<' if self.eat(b'=') => Token::LessEqual,
                b'<' if self.eat(b'<') => Token::ShiftLeft,
                b'<' => Token::Less,
                b'>' if self.eat(b'=') => Token::GreaterEqual,
                b'>' if self.eat(b'>') => Token::ShiftRight,
                b'>' => Token::Greater,
                b'/' if self.eat(b'/') => Token::DoubleSlash,
                b'/' => Token::Slash,
                b'~' if self.eat(b'=') => Token::NotEqual,
                b'~' => Token::Tilde,
                b':' if self.eat(b':') => Token::DoubleColon,
                b':' => Token::Colon,
                b'+' => Token::Plus,
                b'-' => Token::Minus,
                b'*' => Token::Star,
                b'%' => Token::Percent,
                b'^' => Token::Caret,
                b'#' => Token::Hash,
                b'&' => Token::Ampersand,
                b'|' => Token::Pipe,
                b'(' => Token::OpenParen,
                b')' => Token::CloseParen,
                b'{' => Token::OpenBrace,
                b'}' => Token::CloseBrace,
                b']' => Token::CloseBracket,
                b';' => Token::Semicolon,
                b',' => Token::Comma,
                _ => Token::Stray(byte),
            });
        }
    }

    fn skip_comment(&mut self) -> Parsed<()> {
        if self.eat(b'[') {
            let level = self.eat_while(|byte| byte == b'=').len();
            if self.eat(b'[') {
                return self.long_text(level, "comment");
            }
        }
        let rest = &self.source[self.position..];
        self.position += memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
        Ok(())
    }

    fn bracket_or_long_string(&mut self) -> Parsed<Token> {
        let level = self.eat_while(|byte| byte == b'=').len();
        if self.eat(b'[') {
            self.long_text(level, "string")?;
            Ok(Token::String(self.interner.intern(&self.decoded)))
        } else if level == 0 {
            Ok(Token::OpenBracket)
        } else {
            Err(self.error_near("invalid long string delimiter", self.token_text()))
        }
    }

    /// Reads what follows an opening long bracket into `decoded`.
    fn long_text(&mut self, level: usize, what: &str) -> Parsed<()> {
        let (first_line, start) = (self.line, self.position);
        self.decoded.clear();
        loop {
            let rest = &self.source[self.position..];
            let Some(count) = memchr::memchr3(b']', b'\n', b'\r', rest) else {
                return Err(
                    self.plain_error(format!("unfinished long {what} (starting at line {first_line}) near <eof>"))
                );
            };
            self.decoded.extend_from_slice(&rest[..count]);
            self.position += count + 1;
            if rest[count] == b']' {
                let signs = self.eat_while(|byte| byte == b'=').len();
                if signs == level && self.eat(b']') {
                    return Ok(());
                }
                self.decoded.extend_from_slice(&rest[count..=count + signs]);
            } else {
                if self.position > start + 1 {
                    self.decoded.push(b'\n');
                }
                self.finish_line_break(rest[count]);
            }
        }
    }

    fn numeral(&mut self, first: u8) -> Parsed<Token> {
        let is_hex = first == b'0' && (self.eat(b'x') || self.eat(b'X'));
        let exponent_mark = if is_hex { b'p' } else { b'e' };
        while let Some(byte) = self.current() {
            if byte.to_ascii_lowercase() == exponent_mark {
                self.position += 1;
                let _ = self.eat(b'-') || self.eat(b'+');
            } else if byte.is_ascii_hexdigit() || byte == b'.' {
                self.position += 1;
            } else {
                break;
            }
        }
        let digits = self.token_text();
        match (numeral::parse(digits), self.eat_while(is_name_byte)) {
            (Some(Number::Int(int)), []) => Ok(Token::Int(int)),
            (Some(Number::Float(float)), []) => Ok(Token::Float(float)),
            (_, suffix) => Err(self.malformed_number(digits.len(), suffix)),
        }
    }

    #[cold]
    fn malformed_number(&self, digits: usize, suffix: &[u8]) -> Box<SyntaxError> {
        let text = self.token_text();
        if !suffix.eq_ignore_ascii_case(b"ll") && !suffix.eq_ignore_ascii_case(b"ull") {
            return self.error_near("malformed number", &text[..text.len().min(digits + 1)]);
        }
        let mut error = self.error_near("malformed number", text);
        error.message.extend_from_slice(
            b" (Lua 5.4 integers have 64 bits: drop the suffix, and use math.ult to compare as unsigned)",
        );
        error
    }

    fn quoted_string(&mut self, quote: u8) -> Parsed<Token> {
        self.decoded.clear();
        loop {
            let run = self.eat_while(|byte| byte != quote && !matches!(byte, b'\\' | b'\n' | b'\r'));
            if self.decoded.is_empty() && self.eat(quote) {
                return Ok(Token::String(self.interner.intern(run)));
            }
            self.decoded.extend_from_slice(run);
            if self.eat(quote) {
                return Ok(Token::String(self.interner.intern(&self.decoded)));
            }
            let escape_start = self.position;
            if self.eat(b'\\') {
                if let Err(message) = self.escape() {
                    let escape = &self.source[escape_start..self.source.len().min(self.position + 1)];
                    return Err(self.error_near(message, &[&[quote], &*self.decoded, escape].concat()));
                }
            } else if self.current().is_some() {
                return Err(self.error_near("unfinished string", &[&[quote], &*self.decoded].concat()));
            } else {
                return Err(self.plain_error("unfinished string near <eof>".into()));
            }
        }
    }

    /// Decodes what follows a backslash. On failure the position is at the offending byte.
    fn escape(&mut self) -> Result<(), &'static str> {
        let Some(byte) = self.current() else { return Ok(()) };
        self.position += 1;
        let decoded = match byte {
            b'a' => 7,
            b'b' => 8,
            b'f' => 12,
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            b'v' => 11,
            b'\\' | b'"' | b'\'' => byte,
            b'\n' | b'\r' => {
                self.finish_line_break(byte);
                b'\n'
            }
            b'x' => (self.hex_digit()? << 4 | self.hex_digit()?) as u8,
            b'0'..=b'9' => self.decimal_escape(byte)?,
            b'u' => return self.unicode_escape(),
            b'z' => {
                self.skip_space();
                return Ok(());
            }
            _ => {
                self.position -= 1;
                return Err("invalid escape sequence");
            }
        };
        self.decoded.push(decoded);
        Ok(())
    }

    fn skip_space(&mut self) {
        while let Some(byte) = self.current().filter(|&byte| numeral::is_space(byte)) {
            self.position += 1;
            if matches!(byte, b'\n' | b'\r') {
                self.finish_line_break(byte);
            }
        }
    }

    fn digit(&mut self, radix: u32) -> Option<u32> {
        let digit = char::from(self.current()?).to_digit(radix)?;
        self.position += 1;
        Some(digit)
    }

    fn hex_digit(&mut self) -> Result<u32, &'static str> {
        self.digit(16).ok_or("hexadecimal digit expected")
    }

    fn decimal_escape(&mut self, first: u8) -> Result<u8, &'static str> {
        let digits = std::iter::from_fn(|| self.digit(10)).take(2);
        let value = digits.fold(u32::from(first - b'0'), |value, digit| value * 10 + digit);
        value.try_into().map_err(|_| "decimal escape too large")
    }

    fn unicode_escape(&mut self) -> Result<(), &'static str> {
        if !self.eat(b'{') {
            return Err("missing '{'");
        }
        let mut code = self.hex_digit()?;
        while let Some(digit) = self.digit(16) {
            if code > unicode::MAX_CODE >> 4 {
                self.position -= 1;
                return Err("UTF-8 value too large");
            }
            code = code << 4 | digit;
        }
        if !self.eat(b'}') {
            return Err("missing '}'");
        }
        unicode::encode(&mut self.decoded, code);
        Ok(())
    }
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}
