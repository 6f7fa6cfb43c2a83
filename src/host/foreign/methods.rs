//! Methods, constructors, getters and operators of the host's types.
//!
//! They go in a metatype, which each context makes when it first meets the type. Methods lie in its `__index` table,
//! where sites cache them. Getters, setters and handlers of any other key lie in slots that only `RustType` reads.

#![expect(unsafe_code)]

use std::fmt;
use std::ptr::NonNull;

use super::Foreign;
use super::behaviour::RustType;
use crate::heap::{Event, Gc, Table};
use crate::host::{Error, ErrorKind, HostFunction, Raw, Result, Scope, Value, out_of_memory};
use crate::interop::{self, Cause};
use crate::runtime::{self, Call, Returned, builtin};

/// A type that [`Scope::class`] takes. Deriving [`Foreign`] implements it, for a generic type wherever that has [`Methods`].
pub trait Class: Foreign {
    /// The exports that the type's layout lacks if they need more bounds than the type has.
    #[doc(hidden)]
    fn get_bounded_exports() -> Option<Exports> {
        None
    }
}

/// Exports a [`Foreign`] type's functions by hand. [`#[trufa::methods]`](macro@crate::methods) implements it for a generic
/// type, and needs no trait for any other.
pub trait Methods: Foreign {
    /// What editors are told.
    #[doc(hidden)]
    const SIGNATURES: &'static [Signature] = &[];

    /// Adds the type's functions to `table`. It is called once in each context that meets the type.
    fn export(table: &mut MethodTable);
}

/// One exported function, with its types as LuaLS spells them.
#[doc(hidden)]
pub struct Signature {
    pub name: &'static str,
    pub doc: &'static str,
    pub role: Role,
    pub parameters: &'static [(&'static str, &'static str)],
    pub results: &'static [&'static str],
}

#[doc(hidden)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Method,
    Function,
    Getter,
    Setter,
    Operator,
}

#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Exports {
    pub(super) export: fn(&mut MethodTable),
    pub(in crate::host) signatures: &'static [Signature],
}

#[doc(hidden)]
impl Exports {
    pub const fn new(export: fn(&mut MethodTable), signatures: &'static [Signature]) -> Exports {
        Exports { export, signatures }
    }

    pub fn of<T: Methods>() -> Exports {
        Exports { export: T::export, signatures: T::SIGNATURES }
    }
}

/// The keys of a metatype that are not Lua's events.
pub(super) mod slot {
    use crate::host::Raw;
    use crate::interop::metatype;
    use crate::pointer::Pointer;
    use crate::runtime::Vm;

    pub const CLASS: i64 = 1;
    pub const GETTERS: i64 = 2;
    pub const SETTERS: i64 = 3;
    pub const INDEX: i64 = 4;
    pub const NEW_INDEX: i64 = 5;
    pub const COUNT: i64 = 6;

    pub fn get(vm: &Vm, view: Pointer, slot: i64) -> Option<Raw> {
        Some(metatype(vm, view.ty())?.get_int(slot)).filter(|found| !found.is_nil())
    }

    /// What the table in `slot` holds under `name`.
    pub fn named(vm: &Vm, view: Pointer, slot: i64, name: Raw) -> Option<Raw> {
        Some(get(vm, view, slot)?.as_table()?.raw_get(name)).filter(|found| !found.is_nil())
    }
}

/// Which names a type's handlers answer for. The others are the metatype's, so sites may cache them.
#[derive(Default)]
pub(super) struct Handlers {
    methods: Vec<&'static str>,
    getters: Vec<&'static str>,
    has_index: bool,
    pub has_count: bool,
    /// Whether [`Class::get_bounded_exports`] have been installed.
    has_bounded_exports: bool,
    /// The names of the type's functions, which those point to.
    #[expect(clippy::vec_box, reason = "each keeps its address")]
    causes: Vec<Box<Cause>>,
}

impl Handlers {
    pub fn answers(&self, name: &[u8]) -> bool {
        let is_among = |names: &[&str]| names.iter().any(|known| known.as_bytes() == name);
        is_among(&self.getters) || (self.has_index && !is_among(&self.methods))
    }
}

/// Collects a type's functions. Each is a closure as [`Scope::function`] takes, and all but those of
/// [`MethodTable::function`] get the receiver first.
pub struct MethodTable<'a> {
    scope: &'a mut Scope,
    metatype: Gc<Table>,
    methods: Gc<Table>,
    handlers: &'a mut Handlers,
    type_name: &'a str,
    /// The first failure, which is reported when the type is first used.
    outcome: Result<()>,
}

impl MethodTable<'_> {
    fn put(&mut self, table: Gc<Table>, name: &str, value: Raw) {
        let heap = &mut self.scope.vm.heap;
        let name = heap.new_string(name);
        if table.set_name(heap, name, value).is_err() {
            self.outcome = Err(out_of_memory());
        }
    }

    fn put_slot(&mut self, slot: i64, value: Raw) {
        if self.metatype.set_int(&mut self.scope.vm.heap, slot, value).is_err() {
            self.outcome = Err(out_of_memory());
        }
    }

    fn put_in_slot(&mut self, slot: i64, name: &str, value: Raw) {
        let table = self.metatype.get_int(slot).as_table().unwrap_or_else(|| self.scope.vm.heap.new_table());
        self.put_slot(slot, table.into());
        self.put(table, name, value);
    }

    /// A function that messages call the type's name followed by `suffix`.
    fn create_function<F: HostFunction<S>, S>(&mut self, suffix: fmt::Arguments, closure: F) -> Raw {
        let cause = self.handlers.causes.push_mut(Box::new(Cause(format!("{}{suffix}", self.type_name).into())));
        // SAFETY: the cause is boxed in the type's handlers, which the context keeps. If the import fails
        // and drops them, the function is unreachable.
        unsafe { self.scope.new_function_that::<F, S, false>(closure, NonNull::from(&**cause)) }
    }

    /// Refuses a name that another block has given to a method or a getter.
    fn claim_name(&mut self, name: &str) {
        if self.handlers.methods.contains(&name) || self.handlers.getters.contains(&name) {
            let message = format_args!("{} exports the name '{name}' twice", self.type_name);
            self.outcome = Err(Error::new(ErrorKind::UnsupportedType, message));
        }
    }

    /// `value:name(...)`
    pub fn method<F: HostFunction<S>, S>(&mut self, name: &'static str, method: F) {
        let method = self.create_function(format_args!(":{name}()"), method);
        self.claim_name(name);
        self.handlers.methods.push(name);
        self.put(self.methods, name, method);
        self.put_in_slot(slot::CLASS, name, method);
    }

    /// `Class.name(...)`, in the table that [`Scope::class`] gives.
    pub fn function<F: HostFunction<S>, S>(&mut self, name: &'static str, function: F) {
        let function = self.create_function(format_args!(".{name}()"), function);
        self.put_in_slot(slot::CLASS, name, function);
    }

    /// `value.name`
    pub fn getter<F: HostFunction<S>, S>(&mut self, name: &'static str, getter: F) {
        let getter = self.create_function(format_args!(".{name}"), getter);
        self.claim_name(name);
        self.handlers.getters.push(name);
        self.put_in_slot(slot::GETTERS, name, getter);
    }

    /// `value.name = x`
    pub fn setter<F: HostFunction<S>, S>(&mut self, name: &'static str, setter: F) {
        let setter = self.create_function(format_args!(".{name}"), setter);
        self.put_in_slot(slot::SETTERS, name, setter);
    }

    /// A metamethod, by its name without the underscores: `add`, `len`, `call`, `tostring` and so on.
    ///
    /// `index` and `newindex` get the keys that name no field, method or getter. `keys` returns a `Vec` of such keys,
    /// which `pairs` then visits. `count` returns how many elements `index` has from 0, or `None`, and `#` and `ipairs`
    /// follow it as they do an array's length. There is no `gc`: implement `Drop`.
    pub fn operator<F: HostFunction<S>, S>(&mut self, name: &'static str, operator: F) {
        let operator = self.create_function(format_args!(".__{name}"), operator);
        let event = Event::ALL.iter().copied().find(|event| &event.name()[2..] == name);
        match event {
            Some(Event::Index) => {
                self.handlers.has_index = true;
                self.put_slot(slot::INDEX, operator);
            }
            Some(Event::NewIndex) => self.put_slot(slot::NEW_INDEX, operator),
            None if name == "count" => {
                self.handlers.has_count = true;
                self.put_slot(slot::COUNT, operator);
            }
            None if name == "keys" => {
                let pairs = self.scope.vm.heap.bind(builtin!(pairs_by_keys), &[operator]);
                self.put(self.metatype, Event::Pairs.name(), pairs.into());
            }
            None | Some(Event::Gc | Event::Mode | Event::Name | Event::Metatable | Event::New) => {
                self.outcome = Err(Error::new(ErrorKind::UnknownIdentifier, format_args!("no operator '{name}'")));
            }
            Some(event) => self.put(self.metatype, event.name(), operator),
        }
    }
}

/// A `__pairs` that visits the keys that its upvalue lists now.
fn pairs_by_keys(call: &mut Call) -> runtime::Result<Returned> {
    let owner = call.any(1)?;
    let keys = call.vm.call(call.upvalue(0), &[owner])?;
    let step = interop::create_key_iterator(call.vm, keys);
    call.all(&[step, owner, Raw::NIL])
}

impl Scope {
    /// Adds to the type's metatype, which it creates if the type has none and there is something to add.
    pub(super) fn install_methods(&mut self, rust_type: &RustType, exports: &[fn(&mut MethodTable)]) -> Result<()> {
        if exports.is_empty() {
            return Ok(());
        }
        let heap = &mut self.vm.heap;
        let metatype = self.vm.metatypes.get(&rust_type.ty).copied().unwrap_or_else(|| heap.new_table());
        let [methods, class] = [metatype.handler(&heap.names, Event::Index), metatype.get_int(slot::CLASS)]
            .map(|table| table.as_table().unwrap_or_else(|| heap.new_table()));
        let (handlers, type_name) = (&mut *rust_type.handlers.borrow_mut(), &rust_type.layout.name);
        let mut table = MethodTable { scope: self, metatype, methods, handlers, type_name, outcome: Ok(()) };
        table.put_slot(slot::CLASS, class.into());
        table.put(metatype, Event::Index.name(), methods.into());
        exports.iter().for_each(|export| export(&mut table));
        table.outcome?;
        self.vm.metatypes.insert(rust_type.ty, metatype);
        Ok(())
    }

    /// The table of a type's constructors, other associated functions and methods, to give to scripts under its name.
    ///
    /// A generic type whose methods need more bounds than the type itself has them only once this has been called.
    pub fn class<T: Class>(&mut self) -> Result<Value> {
        let ty = self.import::<T>()?.ty;
        if let Some((rust_type, exports)) = self.get_rust_type(ty).zip(T::get_bounded_exports())
            && rust_type.layout.exports.is_empty()
            && !std::mem::replace(&mut rust_type.handlers.borrow_mut().has_bounded_exports, true)
        {
            self.install_methods(&rust_type, &[exports.export])?;
        }
        match interop::metatype(&self.vm, ty) {
            Some(metatype) => self.adopt(metatype.get_int(slot::CLASS)),
            None => self.table(),
        }
    }
}
