//! Raising errors, in Lua's words.

use std::fmt::Display;

use super::{Handler, Name, Vm};
use crate::heap::{ByteSource, Event, OutOfMemory, StoreError, Value, tag};

/// A longer message has a length that the script chose, so its allocation can be refused.
const MAX_UNCHECKED_MESSAGE_BYTES: usize = 4096;

/// An error is in flight, and its value is in [`Vm::error`].
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct Raised;

pub type Result<T, E = Raised> = std::result::Result<T, E>;

/// What went wrong, for a host to match on.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A script called `error`, or broke one of Lua's rules.
    Runtime,
    /// Source text or a declaration does not parse.
    Syntax,
    /// The memory limit was reached, or the system had no more.
    Memory,
    /// The host interrupted the script.
    Interrupted,
    /// The script ran past its deadline.
    Timeout,
    /// The value does not support the operation, as when it has no members.
    UnsupportedMessage,
    /// There is no member of that name.
    UnknownIdentifier,
    /// A value has the wrong type, or does not fit.
    UnsupportedType,
    /// A call has the wrong number of arguments.
    Arity,
    /// An index is out of bounds.
    InvalidIndex,
    /// The memory was lent, and the loan has ended.
    Expired,
    /// Host code holds a conflicting reference to the memory.
    Borrowed,
    /// A host function failed.
    Host,
}

impl Vm {
    /// The kind of an error that has just been caught.
    pub fn kind_of(&self, error: Value) -> ErrorKind {
        if self.last_error.0.is(error) { self.last_error.1 } else { ErrorKind::Runtime }
    }

    /// Raises `error`, as the `error` function does once it has added a position.
    #[cold]
    pub fn raise(&mut self, error: Value) -> Raised {
        self.raise_as(self.kind_of(error), error)
    }

    #[cold]
    #[inline(never)]
    pub fn raise_as(&mut self, kind: ErrorKind, mut error: Value) -> Raised {
        // A termination request ends the wait for a lock, and is then the cause of the failure.
        if kind == ErrorKind::Borrowed && self.is_stopping() {
            return self.raise_stop();
        }
        let runs_no_lua = matches!(kind, ErrorKind::Memory | ErrorKind::Interrupted | ErrorKind::Timeout);
        match self.state().handler {
            Handler::Function(handler) if !runs_no_lua => match self.without_yield(|vm| vm.call(handler, &[error])) {
                Ok(replacement) => error = replacement,
                Err(raised) => return raised,
            },
            Handler::Traceback => self.traceback = Some(self.format_traceback(self.thread, 0)),
            Handler::Uncaught => self.state_mut().failed_at = Some(self.frame),
            Handler::Function(_) | Handler::None => {}
        }
        self.last_error = (error, kind);
        self.error = error;
        Raised
    }

    /// Gives up on a message handler that keeps failing.
    #[cold]
    pub(super) fn handler_failed(&mut self) -> Raised {
        self.error = self.heap.new_string("error in error handling").into();
        Raised
    }

    /// `chunk:line: ` for the function at `level`, or nothing if that is not a script.
    pub fn position(&self, level: usize) -> String {
        let Some((frame, script)) = self.level(level).and_then(|frame| Some((frame, frame.get_script()?))) else {
            return String::new();
        };
        frame.line().map_or_else(|| "?:-1: ".into(), |line| format!("{}:{line}: ", script.chunk()))
    }

    /// Raises a message at the running line, or at the caller's if a native function is running.
    #[cold]
    pub fn fail(&mut self, message: impl Display) -> Raised {
        self.fail_as(ErrorKind::Runtime, message)
    }

    #[cold]
    pub fn fail_as(&mut self, kind: ErrorKind, message: impl Display) -> Raised {
        self.fail_with_bytes(kind, usize::from(self.frame.site.is_null()), message.to_string().as_bytes())
    }

    /// Raises a message at the position of `level`. Use it for messages that quote a script's strings.
    #[cold]
    #[inline(never)]
    pub fn fail_with_bytes(&mut self, kind: ErrorKind, level: usize, message: impl ByteSource) -> Raised {
        let position = self.position(level);
        let bytes = message.borrow_bytes(&self.heap);
        if bytes.len() <= MAX_UNCHECKED_MESSAGE_BYTES {
            let text = [position.as_bytes(), bytes].concat();
            let message = self.heap.new_string(text);
            return self.raise_as(kind, message.into());
        }
        match self.heap.try_concat(position.as_bytes(), message) {
            Ok(joined) => self.raise_as(kind, joined.into()),
            Err(OutOfMemory) => self.out_of_memory(),
        }
    }

    /// Raises the breach of one of the language's rules, which has no position inside a native function.
    #[cold]
    pub fn fail_here(&mut self, kind: ErrorKind, message: impl Display) -> Raised {
        self.fail_with_bytes(kind, 0, message.to_string().as_bytes())
    }

    #[cold]
    pub fn out_of_memory(&mut self) -> Raised {
        self.raise_as(ErrorKind::Memory, self.heap.names.out_of_memory.into())
    }

    /// Raises for work that ended because of a stop, or else for lack of room.
    #[cold]
    pub fn given_up(&mut self) -> Raised {
        self.check_stop().err().unwrap_or_else(|| self.out_of_memory())
    }

    /// Raises what the heap refused: `table.raw_set(..).map_err(|e| vm.refuse(e))`.
    #[cold]
    pub fn refuse(&mut self, error: impl Into<StoreError>) -> Raised {
        match error.into() {
            StoreError::NilKey => self.fail_here(ErrorKind::Runtime, "table index is nil"),
            StoreError::NanKey => self.fail_here(ErrorKind::Runtime, "table index is NaN"),
            StoreError::Frozen => self.fail_as(ErrorKind::UnsupportedMessage, "attempt to modify a frozen table"),
            StoreError::OutOfMemory => self.out_of_memory(),
        }
    }

    /// `vm.allocated(vm.heap.build_string(..))` in two steps: raises if the allocation was refused.
    #[inline(always)]
    pub fn allocated<T>(&mut self, result: Result<T, OutOfMemory>) -> Result<T> {
        result.map_err(|OutOfMemory| self.out_of_memory())
    }

    /// The type's name in messages, which is the metatable's `__name` if it has one.
    pub fn type_name(&self, value: Value) -> String {
        let named = matches!(value.tag(), tag::TABLE | tag::USERDATA).then(|| self.metamethod(value, Event::Name));
        named.and_then(Value::as_string).map_or(value.type_name().into(), |name| name.to_string())
    }

    /// ` (local 'x')` if the running node has `value` as an operand with a name, and otherwise nothing.
    pub(super) fn operand_suffix(&self, value: Value) -> String {
        suffix(self.level(0).and_then(|frame| frame.get_script()?.operand_name(frame.site()?, frame.slots(), value)))
    }

    /// "attempt to index a nil value (local 'x')"
    #[cold]
    pub fn type_error(&mut self, value: Value, action: &str) -> Raised {
        let message = format!("attempt to {action} a {} value{}", self.type_name(value), self.operand_suffix(value));
        self.fail_here(if action == "index" { ErrorKind::UnsupportedMessage } else { ErrorKind::Runtime }, message)
    }

    #[cold]
    pub(super) fn call_error(&mut self, callee: Value) -> Raised {
        let name = suffix(self.level(0).and_then(|frame| frame.get_script()?.callee_name(frame.site()?)));
        self.fail_here(
            ErrorKind::UnsupportedMessage,
            format!("attempt to call a {} value{name}", self.type_name(callee)),
        )
    }
}

fn suffix(name: Option<Name>) -> String {
    name.map_or_else(String::new, |Name { role, text }| format!(" ({role} '{text}')"))
}
