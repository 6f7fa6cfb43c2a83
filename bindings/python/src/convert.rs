//! Values between Python and scripts. Scalars and strings are copied, and everything else is passed by reference.

#![expect(unsafe_code)]

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyFloat, PyInt, PyString, PyTuple};
use smallvec::SmallVec;
use trufa::{Bytes, Error, ErrorKind, Scope, Value, ValueKind};

use crate::buffers::{Lent, ReadOnly, is_buffer};
use crate::copies::Strings;
use crate::crossing::drop_now;
use crate::errors::Outcome;
use crate::objects::Origin;
use crate::session::Session;
use crate::value::ScriptValue;

/// Enough for nearly every call, without an allocation.
type Arguments = SmallVec<Value, 6>;

/// The views that a call has been lent, and the objects that they show.
type Loans<'py> = Vec<(Value, Bound<'py, PyAny>)>;

/// A call's results, of which there is seldom more than one.
#[derive(Default)]
pub struct Results {
    first: Option<Value>,
    rest: Vec<Value>,
}

impl Results {
    #[inline(always)]
    pub fn push(&mut self, result: Value) {
        match self.first {
            None => self.first = Some(result),
            Some(_) => self.rest.push(result),
        }
    }
}

/// A plain `float` or `int`. It cannot fail, so it stays in registers.
#[inline(always)]
fn number(object: &Bound<PyAny>) -> Option<Value> {
    if let Ok(float) = object.cast_exact::<PyFloat>() {
        return Some(float.value().into());
    }
    let mut overflow = 0;
    // SAFETY: it is an `int`, for which this raises nothing.
    let read = || unsafe { pyo3::ffi::PyLong_AsLongLongAndOverflow(object.as_ptr(), &mut overflow) };
    object.is_exact_instance_of::<PyInt>().then(read).filter(|_| overflow == 0).map(Value::from)
}

/// The bytes of a `str` or a `bytes`. A string that came from a script has the same bytes again.
pub fn with_bytes<T>(object: &Bound<PyAny>, read: impl FnOnce(&[u8]) -> T) -> PyResult<Option<T>> {
    if let Ok(text) = object.cast::<PyString>() {
        return match text.to_str() {
            Ok(text) => Ok(Some(read(text.as_bytes()))),
            Err(refusal) => {
                drop_now(object.py(), refusal);
                with_bytes(&text.call_method1("encode", ("utf-8", "surrogateescape"))?, read)
            }
        };
    }
    Ok(object.cast::<PyBytes>().ok().map(|bytes| read(bytes.as_bytes())))
}

impl<'py> Session<'_, 'py> {
    #[inline(always)]
    pub fn object_for(&mut self, value: Value) -> Outcome<Bound<'py, PyAny>> {
        self.scalar_to_python(&value).map_or_else(|| self.reference_to_python(value), Ok)
    }

    /// It reads the value where it is. Moving one that has just been written would wait for those stores.
    #[inline(always)]
    fn scalar_to_python(&self, value: &Value) -> Option<Bound<'py, PyAny>> {
        let py = self.py;
        Some(match value.kind() {
            ValueKind::Float => PyFloat::new(py, value.as_f64()?).into_any(),
            ValueKind::Integer => PyInt::new(py, value.as_i64()?).into_any(),
            ValueKind::Nil => py.None().into_bound(py),
            ValueKind::Boolean => PyBool::new(py, value.is_truthy()).to_owned().into_any(),
            _ => return None,
        })
    }

    #[inline(never)]
    fn reference_to_python(&mut self, value: Value) -> Outcome<Bound<'py, PyAny>> {
        let py = self.py;
        if value.kind() == ValueKind::String {
            let bytes = self.bytes(&value)?;
            return Ok(match str::from_utf8(bytes) {
                Ok(text) => PyString::new(py, text).into_any(),
                Err(_) => PyBytes::new(py, bytes).call_method1("decode", ("utf-8", "surrogateescape"))?,
            });
        }
        match self.original_of(&value)? {
            Some(object) => Ok(object),
            None => Ok(ScriptValue::wrap(self.heap, value)?),
        }
    }

    /// The value for an object that needs neither a loan nor the sandbox's consent.
    fn plain_to_script(&mut self, object: &Bound<'py, PyAny>) -> Outcome<Option<Value>> {
        Ok(if let Ok(value) = object.cast::<ScriptValue>() {
            Some(self.value(&value.get().value)?)
        } else if object.is_none() {
            Some(Value::NIL)
        } else if let Ok(flag) = object.cast::<PyBool>() {
            Some(flag.is_true().into())
        } else if object.is_instance_of::<PyInt>() {
            Some(object.extract::<i64>().map_err(|_| too_large())?.into())
        } else if let Ok(float) = object.cast::<PyFloat>() {
            Some(float.value().into())
        } else {
            with_bytes(object, |bytes| self.value(Bytes(bytes)))?.transpose()?
        })
    }

    /// A value that scripts may keep. A buffer stays lent until they drop it.
    #[inline(always)]
    pub fn value_for(&mut self, object: &Bound<'py, PyAny>, origin: Origin<'_, 'py>) -> Outcome<Value> {
        number(object).map_or_else(|| self.other_to_script(object, origin, None), Ok)
    }

    /// A buffer is added to `loans`, for the caller to end, if there are any.
    #[inline(never)]
    fn other_to_script(
        &mut self,
        object: &Bound<'py, PyAny>,
        origin: Origin<'_, 'py>,
        loans: Option<&mut Loans<'py>>,
    ) -> Outcome<Value> {
        if let Ok(part) = object.cast_exact::<ReadOnly>() {
            return self.value_for(part.get().0.bind(self.py), Origin::Library);
        }
        match (self.plain_to_script(object)?, loans) {
            (Some(value), _) => Ok(value),
            _ if !is_buffer(object) => self.proxy(object, origin),
            (None, None) => self.lend_for_good(object, origin),
            (None, Some(loans)) => Ok(match self.lend_buffer(object, origin)? {
                Lent::Number(number) => number,
                Lent::View(view, _) => loans.push_mut((view, object.clone())).0.clone(),
            }),
        }
    }

    /// Makes a call with the GIL released. Buffers among the arguments are lent until it returns.
    ///
    /// No result is `None`, and several are a tuple. A buffer that is returned is the object that was lent.
    #[inline(always)]
    pub fn call_script<'a>(
        &mut self,
        arguments: impl Iterator<Item = Borrowed<'a, 'py, PyAny>>,
        call: impl FnOnce(&mut Scope, &[Value], &mut Results) -> trufa::Result<()> + Send,
    ) -> Outcome<Bound<'py, PyAny>> {
        let (mut values, mut results, mut loans) = (Arguments::new(), Results::default(), Loans::new());
        for argument in arguments {
            match number(&argument) {
                Some(number) => values.push(number),
                None => match self.other_to_script(&argument, Origin::Host, Some(&mut loans)) {
                    Ok(value) => values.push(value),
                    Err(failure) => return self.finish_call(Err(failure), loans),
                },
            }
        }
        let called = self.detached(|scope| call(scope, &values, &mut results));
        if called.is_ok()
            && loans.is_empty()
            && results.rest.is_empty()
            && let Some(scalar) = self.scalar_to_python(results.first.as_ref().unwrap_or(&Value::NIL))
        {
            return Ok(scalar);
        }
        self.finish_call(called.map(|()| results).map_err(Into::into), loans)
    }

    #[inline(never)]
    fn finish_call(&mut self, called: Outcome<Results>, loans: Loans<'py>) -> Outcome<Bound<'py, PyAny>> {
        let ended: Vec<_> = loans.iter().map(|(view, _)| self.end_loan(view)).collect();
        let (Results { first, rest }, py) = (called?, self.py);
        ended.into_iter().collect::<trufa::Result<()>>()?;
        let strings = Strings::default();
        let mut convert = |result: Value| match loans.iter().find(|(view, _)| view.is_identical(&result)) {
            Some((_, object)) => Ok(object.clone()),
            None => self.object_among(result, &strings),
        };
        if rest.is_empty() {
            return convert(first.unwrap_or_default());
        }
        Ok(PyTuple::new(py, first.into_iter().chain(rest).map(convert).collect::<Outcome<Vec<_>>>()?)?.into_any())
    }
}

#[cold]
fn too_large() -> Error {
    Error::new(ErrorKind::UnsupportedType, "int does not fit in 64 bits")
}
