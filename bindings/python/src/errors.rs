//! Errors on their way between scripts and Python. Each comes out on the far side as what it was when it went in.

use std::fmt;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;
use trufa::{Error, ErrorKind};

use crate::held::Held;
use crate::session::Session;

pub type Outcome<T> = Result<T, Failure>;

pub enum Failure {
    Script(Error),
    Python(Box<PyErr>),
}

impl From<Error> for Failure {
    #[cold]
    fn from(error: Error) -> Failure {
        Failure::Script(error)
    }
}

impl From<PyErr> for Failure {
    #[cold]
    fn from(exception: PyErr) -> Failure {
        Failure::Python(Box::new(exception))
    }
}

/// A Python exception while scripts have it.
struct Raised {
    exception: Held,
    text: String,
}

impl fmt::Display for Raised {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for Raised {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Raised {}

/// The script's error that one of the package's exceptions stands for.
#[pyclass(frozen, module = "trufa._trufa")]
struct Original(Error);

fn errors(py: Python) -> PyResult<Bound<PyModule>> {
    py.import("trufa._errors")
}

/// The package's exception for an error, without its value.
pub fn exception<'py>(py: Python<'py>, error: &Error) -> PyResult<Bound<'py, PyAny>> {
    errors(py)?.call_method1("make", (format!("{:?}", error.kind()), error.message(), error.traceback()))
}

pub fn raise(py: Python, error: &Error) -> PyErr {
    exception(py, error).map_or_else(|failed| failed, PyErr::from_value)
}

#[cold]
pub fn closed(py: Python) -> PyErr {
    raise(py, &Error::new(ErrorKind::Expired, "the context is closed"))
}

pub fn with_script_traceback(py: Python, exception: PyErr, error: &Error) -> PyErr {
    // An exception that takes no notes is still the one to raise.
    _ = errors(py).and_then(|errors| errors.call_method1("annotate", (exception.value(py), error.traceback())));
    exception
}

/// What the package's own Python code refuses is the protocol's error, as if the runtime had refused it.
pub fn refusal_or(py: Python, exception: PyErr) -> Failure {
    static REFUSAL: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let is_refusal = REFUSAL.import(py, "trufa._errors", "Refusal").is_ok_and(|ty| exception.is_instance(py, ty));
    let parts =
        is_refusal.then(|| exception.value(py).getattr("args").and_then(|args| args.extract::<(String, String)>()));
    let Some(Ok((kind, message))) = parts else { return exception.into() };
    let kinds = [ErrorKind::UnknownIdentifier, ErrorKind::UnsupportedMessage, ErrorKind::InvalidIndex];
    let kind = kinds.into_iter().find(|known| format!("{known:?}") == kind).unwrap_or(ErrorKind::UnsupportedType);
    Error::new(kind, message).into()
}

impl Session<'_, '_> {
    /// What Python gets for a failure.
    pub fn exception_for(&mut self, failure: Failure) -> PyErr {
        let (py, error) = match failure {
            Failure::Python(exception) => return *exception,
            Failure::Script(error) => (self.py, error),
        };
        let passing = self.shared.state.get(py).passing.take().filter(|(value, _)| error.value() == Some(value));
        let known = error.downcast_ref::<Raised>().map(|raised| &raised.exception);
        if let Some(exception) = known.or(passing.as_ref().map(|(_, exception)| exception)) {
            return with_script_traceback(py, PyErr::from_value(exception.get(py)), &error);
        }
        let made = exception(py, &error).and_then(|exception| {
            if let Some(value) = error.value().and_then(|value| self.object_for(value.clone()).ok()) {
                exception.setattr("value", value)?;
                exception.setattr("_original", Original(error))?;
            }
            Ok(exception)
        });
        made.map_or_else(|failed| failed, PyErr::from_value)
    }

    /// What a script gets for a failure in Python code that it called.
    #[cold]
    pub fn error_for(&mut self, failure: Failure) -> Error {
        let (py, exception) = match failure {
            Failure::Script(error) => return error,
            Failure::Python(exception) => (self.py, *exception),
        };
        if !exception.is_instance_of::<PyException>(py) {
            self.shared.stop_for(py, exception);
            return Error::new(ErrorKind::Interrupted, "interrupted!");
        }
        let object = exception.into_value(py).into_bound(py).into_any();
        let held = Held::object(self.shared, &object);
        let original = object.getattr("_original").ok().and_then(|original| original.cast_into::<Original>().ok());
        if let Some(Original(error)) = original.as_ref().map(Bound::get)
            && let Some(value) = error.value().filter(|value| self.metatable(value).is_ok())
        {
            self.shared.state.get(py).passing.replace(Some((value.clone(), held)));
            return error.clone();
        }
        let text = self.heap.get().sandbox(py).call_method1("summary", (&object,)).and_then(|text| text.extract());
        Error::host(Raised { exception: held, text: text.unwrap_or_else(|_| "Python exception".into()) })
    }
}
