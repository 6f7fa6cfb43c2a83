//! Tracebacks, as `lua5.4` prints them.

use std::io::Write;

use super::{StackFrame, ThreadRef, Vm};
use crate::heap::{Closure, Gc, Value};

/// A long traceback shows this many frames from each end.
const NEWEST_SHOWN: usize = 10;
const OLDEST_SHOWN: usize = 11;
/// The slots of loaded modules that are searched for a function's name, in about a millisecond. A script can make any
/// number of modules of one huge table.
const MOST_SEARCHED: usize = 1 << 18;

impl Vm {
    /// The key in the registry of the table of loaded modules.
    pub const LOADED: &str = "_LOADED";

    /// `string.rep` or `print`, if a loaded module holds the function.
    pub fn global_name(&self, function: Gc<Closure>) -> Option<String> {
        let loaded = self.registry.get_name(self.heap.find_interned(Self::LOADED.as_bytes())?).as_table()?;
        let mut left = MOST_SEARCHED.checked_sub(loaded.slots())?;
        let names = loaded.entries().filter_map(|(module, contents)| {
            let module = module.as_string()?;
            let slots = contents.as_table().map_or(0, |table| table.slots() + table.shape().len());
            left = left.checked_sub(module.len() + slots)?;
            let module = module.to_string();
            if contents.is(function.into()) {
                return Some(module);
            }
            let holds = |(key, value): (Value, Value)| key.as_string().filter(|_| value.is(function.into()));
            let key = contents.as_table()?.entries().find_map(holds)?;
            left = left.checked_sub(key.len())?;
            Some(if module == "_G" { key.to_string() } else { format!("{module}.{key}") })
        });
        names.min_by_key(String::len)
    }

    fn describe_function(&self, frame: &StackFrame) -> String {
        if let Some(name) = self.global_name(frame.function) {
            return format!("function '{name}'");
        }
        match (frame.name(), frame.get_script()) {
            (Some(name), _) => format!("{} '{}'", name.role.replace("global", "function"), name.text),
            (None, Some(script)) if script.first_line() == 0 => "main chunk".into(),
            (None, Some(script)) => format!("function <{}:{}>", script.chunk(), script.first_line()),
            (None, None) => "?".into(),
        }
    }

    /// "stack traceback:" and a line for each frame of `thread` but the newest `skip`.
    pub fn format_traceback(&self, thread: ThreadRef, skip: usize) -> Vec<u8> {
        let mut text = b"stack traceback:".to_vec();
        let count = self.iter_frames(thread).skip(skip).count();
        let hidden = NEWEST_SHOWN..if count > NEWEST_SHOWN + OLDEST_SHOWN + 1 { count - OLDEST_SHOWN } else { 0 };
        for (index, frame) in self.iter_frames(thread).skip(skip).enumerate() {
            if hidden.contains(&index) {
                if index == hidden.start {
                    _ = write!(text, "\n\t...\t(skipping {} levels)", hidden.len());
                }
                continue;
            }
            let chunk = frame.get_script().map_or("[C]", |script| script.chunk());
            let line = frame.line().map_or_else(String::new, |line| format!("{line}:"));
            _ = write!(text, "\n\t{chunk}:{line} in {}", self.describe_function(&frame));
            if frame.tail_called {
                text.extend_from_slice(b"\n\t(...tail calls...)");
            }
        }
        text
    }
}
