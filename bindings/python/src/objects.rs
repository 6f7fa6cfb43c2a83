//! Python's objects in scripts: a function as a Lua function with nothing to look into, and any other as a proxy whose
//! operators ask the sandbox.
//!
//! Every object that is neither a scalar nor a buffer enters a script through [`Session::proxy`].

use std::sync::Arc;

use pyo3::exceptions::PyAttributeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};
use trufa::{Error, ErrorKind, Foreign, MethodTable, Methods, Scope, Value, ValueKind, Variadic};

use crate::copies::Strings;
use crate::errors::{Outcome, refusal_or};
use crate::held::Held;
use crate::session::{Session, Shared};

/// How an object came to be given to a script.
#[derive(Clone, Copy)]
pub enum Origin<'a, 'py> {
    /// The host passed or stored it.
    Host,
    /// A script got it as an element, an entry or a result.
    Script,
    /// The same, from a library's object, into whose buffers it may not write.
    Library,
    /// A script read it as this attribute of this owner.
    Attribute(&'a Bound<'py, PyAny>, &'a Bound<'py, PyString>),
}

/// What the sandbox admits an object as. `trufa/_sandbox.py` has the same numbers.
mod role {
    pub const MAPPING: u8 = 1;
    pub const FUNCTION: u8 = 2;
    /// A function that is bound to its owner already, and so drops the receiver of `owner:name()`.
    pub const METHOD: u8 = 3;
    /// A method that is called through what the sandbox's `guard` gives for it.
    pub const GUARDED: u8 = 4;
    pub const COUNT: i64 = 5;
}

/// Lua's operators that the sandbox's `operate` knows by the same names.
const OPERATORS: [&str; 11] = ["add", "sub", "mul", "div", "idiv", "mod", "pow", "unm", "eq", "lt", "le"];

#[derive(Foreign)]
#[trufa(rename = "PythonObject")]
struct Proxy {
    #[trufa(skip)]
    object: Held,
    #[trufa(skip)]
    is_mapping: bool,
}

/// The context of the first operand that is a proxy.
fn shared_of(scope: &Scope, operands: &[Value]) -> trufa::Result<Arc<Shared>> {
    let proxy = operands.iter().find_map(|operand| scope.borrow::<Proxy>(operand).ok());
    proxy.map(|proxy| proxy.object.shared.clone()).ok_or_else(|| Error::new(ErrorKind::Arity, "Python object expected"))
}

/// Passes an operator on to the sandbox's method of that name, with `leading` before the operands.
fn forward(scope: &mut Scope, method: &str, leading: Option<&str>, operands: Vec<Value>) -> trufa::Result<Variadic> {
    shared_of(scope, &operands)?.call_back(scope, |cx| {
        let mut arguments = cx.arguments_to_python(operands)?;
        arguments.splice(..0, leading.map(|name| PyString::new(cx.py, name).into_any()));
        let result = cx.ask(&PyString::new(cx.py, method), PyTuple::new(cx.py, arguments)?)?;
        match method {
            "call" => cx.results_to_script(&result),
            "walk" => Ok(Variadic(vec![cx.function_for(Held::object(cx.shared, &result), None)?])),
            _ => Ok(Variadic(vec![cx.value_for(&result, Origin::Script)?])),
        }
    })
}

fn index(scope: &mut Scope, owner: Value, key: Value) -> trufa::Result<Value> {
    let proxy: &Proxy = scope.borrow(&owner)?;
    let (slot, is_mapping) = (proxy.object.index, proxy.is_mapping);
    // A clone would take a tenth of the time.
    // SAFETY: `owner` keeps the proxy alive and in place, and nothing changes a proxy.
    #[expect(unsafe_code)]
    let shared = unsafe { &*std::ptr::from_ref(&proxy.object.shared) };
    shared.call_back(scope, |cx| {
        let (py, is_private) = (cx.py, cx.bytes_if_string(&key).is_some_and(|name| name.starts_with(b"_")));
        let (object, key) = (shared.held.get(py, slot), cx.object_for(key)?);
        let name = match key.cast_exact::<PyString>() {
            Ok(name) if !is_mapping || cx.ask(intern!(py, "is_attribute"), (&object, name))?.is_truthy()? => name,
            _ => {
                return cx
                    .ask(intern!(py, "item"), (&object, &key))
                    .and_then(|item| cx.value_for(&item, Origin::Script));
            }
        };
        let is_missing = |exception: &PyErr| {
            let names_it = || exception.value(py).getattr("name").and_then(|missing| missing.eq(name));
            exception.is_instance_of::<PyAttributeError>(py) && names_it().unwrap_or(false)
        };
        match (!is_private).then(|| object.getattr(name)) {
            Some(Ok(found)) => cx.value_for(&found, Origin::Attribute(&object, name)),
            Some(Err(exception)) if !is_missing(&exception) => Err(exception.into()),
            _ => {
                let message = format!("Python '{}' has no public attribute '{name}'", object.get_type().name()?);
                Err(Error::new(ErrorKind::UnknownIdentifier, message).into())
            }
        }
    })
}

impl Methods for Proxy {
    fn export(table: &mut MethodTable) {
        table.operator("index", index);
        let methods = [
            ("newindex", "assign"),
            ("count", "count"),
            ("len", "length"),
            ("pairs", "walk"),
            ("call", "call"),
            ("tostring", "text"),
        ];
        for (operator, method) in methods {
            table.operator(operator, move |scope: &mut Scope, Variadic(mut operands): Variadic| {
                // Lua passes the operand of `#` twice.
                operands.truncate(if operator == "len" { 1 } else { usize::MAX });
                forward(scope, method, None, operands)
            });
        }
        for operator in OPERATORS {
            table.operator(operator, move |scope: &mut Scope, left: Value, right: Value| {
                forward(scope, "operate", Some(operator), vec![left, right])
            });
        }
    }
}

impl<'py> Session<'_, 'py> {
    fn bytes_if_string(&self, value: &Value) -> Option<&[u8]> {
        (value.kind() == ValueKind::String).then(|| self.bytes(value).ok())?
    }

    /// Calls one of the sandbox's methods.
    pub fn ask(
        &mut self,
        method: &Bound<'py, PyString>,
        arguments: impl pyo3::call::PyCallArgs<'py>,
    ) -> Outcome<Bound<'py, PyAny>> {
        let sandbox = self.heap.get().sandbox(self.py);
        sandbox.call_method1(method, arguments).map_err(|exception| refusal_or(self.py, exception))
    }

    fn arguments_to_python(&mut self, arguments: Vec<Value>) -> Outcome<Vec<Bound<'py, PyAny>>> {
        let strings = Strings::default();
        arguments.into_iter().map(|argument| self.object_among(argument, &strings)).collect()
    }

    /// A plain tuple is several results.
    fn results_to_script(&mut self, result: &Bound<'py, PyAny>) -> Outcome<Variadic> {
        Ok(Variadic(match result.cast_exact::<PyTuple>() {
            Ok(all) => all.iter_borrowed().map(|one| self.value_for(&one, Origin::Script)).collect::<Outcome<_>>()?,
            Err(_) => vec![self.value_for(result, Origin::Script)?],
        }))
    }

    fn function_for(&mut self, callable: Held, receiver: Option<Held>) -> trufa::Result<Value> {
        self.function(move |scope: &mut Scope, Variadic(arguments): Variadic| {
            callable.shared.call_back(scope, |cx| {
                let arguments = cx.arguments_to_python(arguments)?;
                let has_receiver =
                    receiver.as_ref().zip(arguments.first()).is_some_and(|(held, first)| held.get(cx.py).is(first));
                let arguments = PyTuple::new(cx.py, &arguments[usize::from(has_receiver)..])?;
                let result = callable.get(cx.py).call1(arguments).map_err(|exception| refusal_or(cx.py, exception))?;
                cx.results_to_script(&result)
            })
        })
    }

    /// What stands for an object in scripts, if the sandbox admits it. It is the same value for as long as they keep it.
    pub fn proxy(&mut self, object: &Bound<'py, PyAny>, origin: Origin<'_, 'py>) -> Outcome<Value> {
        let (py, shared) = (self.py, self.shared);
        let role: u8 = match origin {
            Origin::Attribute(owner, name) => self.ask(intern!(py, "admit_attribute"), (owner, name, object))?,
            Origin::Library => self.ask(intern!(py, "admit_library_part"), (object,))?,
            _ => self.ask(intern!(py, "admit"), (object, matches!(origin, Origin::Host)))?,
        }
        .extract()?;
        let key = (role < role::METHOD).then(|| object.as_ptr().addr() as i64 * role::COUNT + i64::from(role));
        if let Some(key) = key
            && let Some(known) = self.get_entry(&shared.proxies, key)?
        {
            return Ok(known);
        }
        self.collect_cycles_if_due()?;
        let guard = (role == role::GUARDED).then(|| self.ask(intern!(py, "guard"), (object,))).transpose()?;
        let held = Held::object(shared, guard.as_ref().unwrap_or(object));
        let index = held.index;
        let proxy = match (role, origin) {
            (role::METHOD | role::GUARDED, Origin::Attribute(owner, _)) => {
                self.function_for(held, Some(Held::object(shared, owner)))
            }
            (role::FUNCTION, _) => self.function_for(held, None),
            _ => self.wrap(Proxy { object: held, is_mapping: role == role::MAPPING }),
        }?;
        self.set_entry(&shared.originals, &proxy, index)?;
        key.map_or(Ok(()), |key| self.set_entry(&shared.proxies, key, &proxy))?;
        Ok(proxy)
    }

    /// The object that a value stands for, if it is a proxy.
    pub fn original_of(&mut self, value: &Value) -> trufa::Result<Option<Bound<'py, PyAny>>> {
        if !matches!(value.kind(), ValueKind::Function | ValueKind::Native) {
            return Ok(None);
        }
        let shared = self.shared;
        let index: Option<usize> = self.get_entry(&shared.originals, value)?;
        Ok(index.map(|index| shared.held.get(self.py, index)))
    }
}
