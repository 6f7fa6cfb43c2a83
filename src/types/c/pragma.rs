//! The pragmas that affect layout or linkage. `pack` is followed as GCC does, and the others are errors.

use crate::target::{ByteOrder, Isa};

const PACK_USAGE: &str =
    "'#pragma pack' expects (), (n), (push [, name] [, n]) or (pop [, name]), with n a power of two from 1 to 16";

pub struct Pragmas<'a> {
    isa: Isa,
    /// The maximum alignment of a member.
    pub pack_limit: Option<u8>,
    /// The limit before each `push`, with the name that it gave.
    pack_stack: Vec<(Option<&'a str>, Option<u8>)>,
}

/// Whether `order`, an argument of `scalar_storage_order`, is the byte order that `isa` has anyway.
pub fn is_native_storage_order(order: &str, isa: Isa) -> bool {
    order.starts_with(if isa.data_layout().byte_order == ByteOrder::Big { "big" } else { "little" })
}

/// Removes leading whitespace, line continuations and comments.
fn skip_blanks(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches(|it: char| it.is_whitespace() || it == '\\');
        match text.strip_prefix("/*").and_then(|comment| comment.split_once("*/")) {
            Some((_, rest)) => text = rest,
            None => return text,
        }
    }
}

/// Splits `text` into its first word, which may be empty, and the rest. Blanks around the word are removed.
fn split_word(text: &str) -> (&str, &str) {
    let text = skip_blanks(text);
    let (word, rest) = text.split_at(text.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(text.len()));
    (word, skip_blanks(rest))
}

fn is_identifier(word: &str) -> bool {
    word.starts_with(|it: char| !it.is_ascii_digit())
}

impl<'a> Pragmas<'a> {
    pub fn new(isa: Isa) -> Pragmas<'a> {
        Pragmas { isa, pack_limit: None, pack_stack: Vec::new() }
    }

    /// Applies `line`, the text after `#pragma`. Returns the suffix of `line` that is not part of the pragma.
    pub fn apply(&mut self, line: &'a str) -> Result<&'a str, String> {
        let (name, arguments) = split_word(line);
        match (name, split_word(arguments).0) {
            ("pack", _) => self.apply_pack(arguments),
            ("ms_struct", "off" | "reset") | ("scalar_storage_order", "default") => Ok(""),
            ("scalar_storage_order", order) if is_native_storage_order(order, self.isa) => Ok(""),
            ("ms_struct" | "scalar_storage_order" | "redefine_extname" | "align", _) | ("options", "align") => {
                Err(format!("'#pragma {name}' changes the ABI and is not supported"))
            }
            _ => Ok(""),
        }
    }

    fn apply_pack(&mut self, text: &'a str) -> Result<&'a str, String> {
        let (list, rest) = text.strip_prefix('(').and_then(|text| text.split_once(')')).ok_or(PACK_USAGE)?;
        let words = list.split(',').map(split_word).map(|(word, rest)| rest.is_empty().then_some(word));
        match *words.collect::<Option<Vec<_>>>().ok_or(PACK_USAGE)? {
            [""] => self.pack_limit = None,
            ["push"] => self.push_limit(None),
            ["push", name] if is_identifier(name) => self.push_limit(Some(name)),
            ["push", limit] => {
                self.push_limit(None);
                self.set_limit(limit)?;
            }
            ["push", name, limit] if is_identifier(name) => {
                self.push_limit(Some(name));
                self.set_limit(limit)?;
            }
            // With an empty stack, compilers warn and keep the current limit.
            ["pop"] => self.pack_limit = self.pack_stack.pop().map_or(self.pack_limit, |(_, limit)| limit),
            ["pop", name] if is_identifier(name) => {
                let index = self.pack_stack.iter().rposition(|&(pushed, _)| pushed == Some(name));
                let index = index.ok_or_else(|| format!("'#pragma pack(pop, {name})' has no matching push"))?;
                self.pack_limit = self.pack_stack[index].1;
                self.pack_stack.truncate(index);
            }
            [limit] => self.set_limit(limit)?,
            _ => return Err(PACK_USAGE.to_owned()),
        }
        Ok(rest)
    }

    fn push_limit(&mut self, name: Option<&'a str>) {
        self.pack_stack.push((name, self.pack_limit));
    }

    fn set_limit(&mut self, text: &str) -> Result<(), &'static str> {
        self.pack_limit = match text.parse() {
            Ok(0) => None,
            Ok(limit @ (1 | 2 | 4 | 8 | 16)) => Some(limit),
            _ => return Err(PACK_USAGE),
        };
        Ok(())
    }
}
