//! One loaded text, and how reports quote it.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::heap::{Gc, Table};
use crate::syntax::{Chunk, FunctionId};

/// A report quotes this many bytes of a line, which may be a whole minified program.
const LONGEST_QUOTE: usize = 160;

pub struct Source {
    pub chunk: Chunk,
    /// As given to `load`.
    pub name: Rc<[u8]>,
    /// As messages show it.
    pub short_name: String,
    /// Whether it came from a dump without names and lines.
    pub stripped: bool,
    /// The long literals made so far, by their `syntax::Name`, so that equal ones are one string. Every proto keeps it.
    pub(super) long_strings: Gc<Table>,
    /// Tells it from every other text that the process has loaded.
    pub(super) serial: u64,
    function_names: OnceCell<Vec<Option<String>>>,
    line_starts: OnceCell<Vec<u32>>,
}

impl Source {
    pub(super) fn new(
        chunk: Chunk,
        name: Rc<[u8]>,
        short_name: String,
        stripped: bool,
        long_strings: Gc<Table>,
    ) -> Source {
        static LOADED: AtomicU64 = AtomicU64::new(0);
        let (serial, (function_names, line_starts)) = (LOADED.fetch_add(1, Ordering::Relaxed), Default::default());
        Source { chunk, name, short_name, stripped, long_strings, serial, function_names, line_starts }
    }

    pub fn function_name(&self, function: FunctionId) -> &str {
        if self.chunk[function].first_line == 0 {
            return "main chunk";
        }
        let names = self.function_names.get_or_init(|| self.chunk.function_names());
        names[function.0 as usize].as_deref().filter(|_| !self.stripped).unwrap_or("anonymous")
    }

    /// The text of a line, or nothing if it was stripped.
    pub fn quote(&self, line: u32) -> String {
        let text = self.chunk.line_text(self.line_starts.get_or_init(|| self.chunk.line_starts()), line);
        let text = text.filter(|_| !self.stripped).unwrap_or_default();
        let shown = String::from_utf8_lossy(&text[..text.len().min(LONGEST_QUOTE)]);
        if text.len() > LONGEST_QUOTE { format!("{}...", shown.trim_end_matches('\u{fffd}')) } else { shown.into() }
    }
}
