//! Removes comments and the names of locals, upvalues and labels from a function's text, for a stripped dump.
//!
//! Each such name gets one replacement that occurs nowhere else, so every reference resolves as before. Line breaks
//! stay, since a stripped function still reports the lines that define it.

use std::borrow::Cow;

use hashbrown::{HashMap, HashSet};

use super::lexer::Lexer;
use super::parser::{Options, Parser};
use super::token::Token;
use super::tree::*;
use super::{Parsed, SyntaxError};

/// The language gives these variables their meaning by name.
const IMPLICIT_NAMES: [&[u8]; 2] = [b"_ENV", b"self"];

/// Returns a chunk whose main function is the function `id` of `chunk`, stripped.
pub fn strip(chunk: &Chunk, id: FunctionId, options: Options) -> Result<Chunk, SyntaxError> {
    strip_function(chunk, id, options).map_err(|error| *error)
}

fn strip_function(chunk: &Chunk, id: FunctionId, options: Options) -> Parsed<Chunk> {
    let (function, text) = (&chunk[id], &chunk.source[chunk[id].source.clone()]);
    let mut parser = Parser::new(text, 0..text.len(), function.source_line, Options { packs_tables: false, ..options });
    parser.kept_name_ends = Some(Vec::new());
    parser.declare_environment(chunk, id, Cow::Borrowed);
    parser.outermost(function.is_method)?;

    let kept_name_ends = parser.kept_name_ends.take().unwrap_or_default();
    let mut renamer = Renamer::new(text, &kept_name_ends, options)?;
    let stripped = renamer.rewrite(text, &kept_name_ends, options)?;
    let mut parser = Parser::new(&stripped, 0..stripped.len(), function.source_line, options);
    parser.declare_environment(chunk, id, |name| renamer.rename(name).to_vec().into());
    parser.outermost(function.is_method)?;
    Ok(parser.finish(stripped[..].into()))
}

/// Calls `visit` with a lexer that is at each token of `text` in turn, and with that token's text.
fn visit_tokens<'a>(text: &'a [u8], options: Options, mut visit: impl FnMut(&Lexer, &'a [u8])) -> Parsed<()> {
    let mut lexer = Lexer::new(text, 0, 1, options.is_stopping);
    loop {
        lexer.advance()?;
        if lexer.token == Token::Eof {
            return Ok(());
        }
        visit(&lexer, &text[lexer.token_start..][..lexer.token_text().len()]);
    }
}

struct Renamer<'text> {
    kept_names: HashSet<&'text [u8]>,
    replacements: HashMap<Vec<u8>, Vec<u8>>,
    last_number: usize,
}

impl<'text> Renamer<'text> {
    fn new(text: &'text [u8], kept_name_ends: &[usize], options: Options) -> Parsed<Self> {
        let mut kept_names = HashSet::new();
        visit_tokens(text, options, |lexer, token| {
            if kept_name_ends.binary_search(&(lexer.token_start + token.len())).is_ok() {
                kept_names.insert(token);
            }
        })?;
        let replacements = IMPLICIT_NAMES.iter().map(|name| (name.to_vec(), name.to_vec())).collect();
        Ok(Renamer { kept_names, replacements, last_number: 0 })
    }

    fn rename(&mut self, name: &[u8]) -> &[u8] {
        self.replacements.entry_ref(name).or_insert_with(|| {
            loop {
                self.last_number += 1;
                let replacement = format!("_{}", self.last_number).into_bytes();
                if !self.kept_names.contains(&replacement[..]) {
                    break replacement;
                }
            }
        })
    }

    fn rewrite(&mut self, text: &[u8], kept_name_ends: &[usize], options: Options) -> Parsed<Vec<u8>> {
        let mut output = Vec::with_capacity(text.len());
        visit_tokens(text, options, |lexer, token| {
            let line_breaks = (lexer.line - lexer.previous_line) - count_line_breaks(token);
            output.extend(std::iter::repeat_n(b'\n', line_breaks as usize));
            if line_breaks == 0 && lexer.token_start > lexer.previous_end {
                output.push(b' ');
            }
            let is_kept = || kept_name_ends.binary_search(&(lexer.token_start + token.len())).is_ok();
            let is_renamed = matches!(lexer.token, Token::Name(_)) && !is_kept();
            output.extend_from_slice(if is_renamed { self.rename(token) } else { token });
        })?;
        Ok(output)
    }
}

/// The line breaks inside one valid token, counted as the lexer counts them.
fn count_line_breaks(token: &[u8]) -> Line {
    if memchr::memchr2(b'\n', b'\r', token).is_none() {
        return 0;
    }
    let mut lexer = Lexer::new(token, 0, 0, &|| false);
    _ = lexer.advance();
    lexer.line
}
