//! The error that hosts see, and its passage into and out of scripts.

use std::borrow::Cow;
use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;

use super::{ErrorKind, Raw, Scope, Value};
use crate::heap::{Event, Gc, Heap, Table};
use crate::runtime::{self, Call, Handler, Raised, Returned, builtin};

/// The result of most things that a host does.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure in a script, in a conversion or in a host function.
///
/// It displays as its message, and with `{:#}` as its message and traceback.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: Vec<u8>,
    traceback: Option<String>,
    value: Option<Value>,
    host: Option<Arc<dyn StdError + Send + Sync>>,
}

impl Error {
    /// An error that scripts see as a string, with the position of the call before it.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Error {
        Error::from_bytes(kind, message.to_string().into_bytes())
    }

    pub(super) fn from_bytes(kind: ErrorKind, message: Vec<u8>) -> Error {
        Error(Box::new(Details { kind, message, traceback: None, value: None, host: None }))
    }

    /// Wraps the host's own error, which [`Error::downcast_ref`] gives back after it has passed through scripts.
    ///
    /// Its kind is [`ErrorKind::Host`]. Scripts see a userdata that `tostring` and `..` accept. An [`Error`] is not
    /// wrapped again.
    #[cold]
    pub fn host(error: impl Into<Box<dyn StdError + Send + Sync>>) -> Error {
        error.into().downcast::<Error>().map(|error| *error).unwrap_or_else(|error| {
            let mut wrapped = Error::new(ErrorKind::Host, &error);
            wrapped.0.host = Some(error.into());
            wrapped
        })
    }

    /// "number expected, got nil", as [`ErrorKind::UnsupportedType`].
    #[cold]
    pub fn expected(wanted: &str, got: &Value) -> Error {
        Error::new(ErrorKind::UnsupportedType, format_args!("{wanted} expected, got {}", got.type_name()))
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The message, with the script's file and line if a script failed.
    pub fn message(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.0.message)
    }

    /// The message as the script gave it, which need not be UTF-8.
    pub fn message_bytes(&self) -> &[u8] {
        &self.0.message
    }

    /// The calls that were in progress, as `debug.traceback` lists them. None if there were none.
    pub fn traceback(&self) -> Option<&str> {
        self.0.traceback.as_deref()
    }

    /// The value that a script raised, such as the table in `error { code = 7 }`.
    pub fn value(&self) -> Option<&Value> {
        self.0.value.as_ref()
    }

    /// The host's own error, if this wraps an `E`.
    pub fn downcast_ref<E: StdError + 'static>(&self) -> Option<&E> {
        self.0.host.as_deref()?.downcast_ref()
    }

    /// Whether it says no more than its message, and so may be reworded.
    pub(super) fn is_plain(&self) -> bool {
        self.0.value.is_none() && self.0.host.is_none()
    }

    /// Says where in a larger value a conversion failed.
    #[cold]
    pub(super) fn within(mut self, place: impl fmt::Display) -> Error {
        if self.is_plain() {
            self.0.message = format!("{place}: {}", self.message()).into_bytes();
        }
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message())?;
        self.traceback().filter(|_| f.alternate()).map_or(Ok(()), |traceback| write!(f, "\n{traceback}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}: {self:#}", self.kind())
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.0.host.as_deref()?.source()
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Error {
        Error::host(error)
    }
}

/// A host's error while scripts hold it.
struct Carried(super::shield::QuietDrop<Error>);

fn get_carried_error(heap: &Heap, value: Raw) -> Option<&Error> {
    value.as_userdata()?.data::<Carried>(heap).map(|carried| &*carried.0)
}

/// The `__tostring` and the `__concat` of a host's error.
fn join_as_text(call: &mut Call) -> runtime::Result<Returned> {
    let mut parts: Vec<Raw> = Vec::new();
    for n in 1..=call.count() {
        parts.push(match get_carried_error(&call.vm.heap, call.arg(n)).map(|error| error.message_bytes().to_vec()) {
            Some(message) => call.vm.heap.new_string(message).into(),
            None => call.string(n)?.into(),
        });
    }
    Ok(call.vm.join(&parts)?.into())
}

impl Scope {
    /// The error that a script's failure with `raw` is to the host.
    #[cold]
    pub(super) fn error_from(&mut self, raw: Raw) -> Error {
        let traceback = self.vm.traceback.take().filter(|text| text.contains(&b'\n'));
        let mut error = get_carried_error(&self.vm.heap, raw).cloned().unwrap_or_else(|| {
            let (kind, value) = (self.vm.kind_of(raw), self.root(raw));
            let mut error = Error::from_bytes(kind, self.message_of(raw));
            error.0.value = Some(value);
            error
        });
        error.0.traceback = traceback.map(|text| String::from_utf8_lossy(&text).into_owned());
        error
    }

    fn message_of(&mut self, error: Raw) -> Vec<u8> {
        let mut text = self.vm.coerce_to_string(error);
        if text.is_none() && !self.vm.is_stopping() && !self.vm.metamethod(error, Event::ToString).is_nil() {
            let described = self.vm.with_native_stack(0, |vm| vm.protect(Handler::None, |vm| vm.stringify(error)));
            text = described.ok().and_then(Result::ok);
        }
        let unspeakable = || format!("(error object is a {} value)", error.type_name()).into_bytes();
        text.map_or_else(unspeakable, |text| text.as_bytes(&self.vm.heap).to_vec())
    }

    /// Raises `error` in the script that called the host.
    #[cold]
    pub(super) fn raise(&mut self, mut error: Error) -> Raised {
        let (kind, traceback) = (error.kind(), error.0.traceback.take());
        let raised = match error.value().and_then(|value| self.raw(value).ok()) {
            Some(original) => self.vm.raise_as(kind, original),
            None if error.0.host.is_some() => {
                let metatable = self.carried_metatable();
                let carrier = self.vm.heap.new_userdata(Carried(error.into()), metatable);
                self.vm.raise_as(kind, carrier.into())
            }
            None => {
                let level = usize::from(self.vm.frame.site.is_null());
                self.vm.fail_with_bytes(kind, level, error.message_bytes())
            }
        };
        // The first traceback reaches deeper, and holds all of this one.
        if let Some(traceback) = traceback {
            self.vm.traceback = Some(traceback.into_bytes());
        }
        raised
    }

    fn carried_metatable(&mut self) -> Option<Gc<Table>> {
        let (heap, join) = (&mut self.vm.heap, Raw::from(builtin!(join_as_text)));
        let metatable = heap.new_table();
        for (event, value) in [(Event::ToString, join), (Event::Concat, join), (Event::Metatable, Raw::FALSE)] {
            metatable.set_name(heap, heap.names.event(event), value).ok()?;
        }
        Some(metatable)
    }
}
