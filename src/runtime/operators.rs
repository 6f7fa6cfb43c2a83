//! Every Lua operation on any values, metamethods and errors included. Specialized code falls back to these.

use std::cell::Cell;
use std::cmp::Ordering;
use std::ops::ControlFlow::{Break, Continue};

use super::index_chain::{ChainEnd, ChainLink, MAX_CHAIN_LENGTH, walk_index_chain};
use super::{ErrorKind, Raised, Result, Vm};
use crate::arithmetic::{Operator, compare_numbers};
use crate::heap::{Event, Gc, Str, Table, Value, tag};
use crate::numeral;

fn is_foreign(value: Value) -> bool {
    matches!(value.kind(), tag::NATIVE | tag::CTYPE)
}

/// Both booleans share a metatable, as do both kinds of number.
fn shared_kind(value: Value) -> usize {
    (match value.kind() {
        tag::TRUE => tag::FALSE,
        tag::FLOAT => tag::INT,
        kind => kind,
    }) as usize
}

fn write_number(text: &mut Vec<u8>, value: Value) -> Option<()> {
    match value.as_int() {
        Some(int) => numeral::write_int(text, int),
        None => numeral::write_float(text, value.as_float()?),
    }
    Some(())
}

impl Vm {
    #[inline]
    pub fn metatable(&self, value: Value) -> Option<Gc<Table>> {
        match value.kind() {
            tag::TABLE => value.as_table()?.metatable(),
            tag::USERDATA => value.as_userdata()?.metatable(),
            tag::NATIVE | tag::CTYPE => (self.native_ops.metatable)(self, value),
            _ => self.shared_metatables[shared_kind(value)],
        }
    }

    /// `debug.setmetatable`. Native data keeps its metatype, and returns false.
    pub fn set_metatable(&mut self, value: Value, metatable: Option<Gc<Table>>) -> bool {
        if let Some(table) = value.as_table() {
            table.set_metatable(&mut self.heap, metatable);
        } else if let Some(userdata) = value.as_userdata() {
            userdata.set_metatable(&mut self.heap, metatable);
        } else if !is_foreign(value) {
            self.shared_metatables[shared_kind(value)] = metatable;
            self.discard_compiled_code();
        }
        !is_foreign(value)
    }

    /// The handler for `event` in the value's metatable, or nil.
    #[inline]
    pub fn metamethod(&self, value: Value, event: Event) -> Value {
        self.metatable(value).map_or(Value::NIL, |metatable| metatable.handler(&self.heap.names, event))
    }

    /// `receiver[key]`
    pub fn index(&mut self, receiver: Value, key: Value) -> Result<Value> {
        let end = walk_index_chain(
            self,
            receiver,
            MAX_CHAIN_LENGTH,
            |vm, receiver, _| match receiver.as_table().map(|table| table.raw_get(key)) {
                Some(value) if !value.is_nil() => Break(Ok(value)),
                None if is_foreign(receiver) => Break((vm.native_ops.index)(vm, receiver, key)),
                _ => Continue(()),
            },
            |vm, receiver, _| Continue(ChainLink::classify(vm.metamethod(receiver, Event::Index))),
        );
        match end {
            ChainEnd::Break(result) => result,
            ChainEnd::Absent(receiver) if receiver.tag() == tag::TABLE => Ok(Value::NIL),
            ChainEnd::Absent(receiver) => Err(self.type_error(receiver, "index")),
            ChainEnd::Call { function, receiver } => self.call(function, &[receiver, key]),
            ChainEnd::TooLong => Err(self.fail_here(ErrorKind::Runtime, "'__index' chain too long; possible loop")),
        }
    }

    /// `owner[key] = value`
    pub fn set_index(&mut self, owner: Value, key: Value, value: Value) -> Result<()> {
        self.assign(owner, key, value, false)
    }

    /// `owner.name = value`
    pub fn set_member(&mut self, owner: Value, name: Gc<Str>, value: Value) -> Result<()> {
        self.assign(owner, name.into(), value, true)
    }

    #[inline(always)]
    fn assign(&mut self, receiver: Value, key: Value, value: Value, is_literal_key: bool) -> Result<()> {
        // The metavalue is read first, since a table without one needs no lookup before the store.
        let end = walk_index_chain(
            &mut (&mut *self, Value::NIL),
            receiver,
            MAX_CHAIN_LENGTH,
            #[inline(always)]
            |(vm, metavalue), receiver, _| {
                if is_foreign(receiver) {
                    return Break((vm.native_ops.set_index)(vm, receiver, key, value));
                }
                *metavalue = vm.metamethod(receiver, Event::NewIndex);
                match receiver.as_table().filter(|table| metavalue.is_nil() || !table.raw_get(key).is_nil()) {
                    Some(table) => Break(vm.store_raw(table, key, value, is_literal_key)),
                    None => Continue(()),
                }
            },
            |(_, metavalue), _, _| Continue(ChainLink::classify(*metavalue)),
        );
        match end {
            ChainEnd::Break(result) => result,
            ChainEnd::Absent(receiver) => Err(self.type_error(receiver, "index")),
            ChainEnd::Call { function, receiver } => self.call(function, &[receiver, key, value]).map(drop),
            ChainEnd::TooLong => Err(self.fail_here(ErrorKind::Runtime, "'__newindex' chain too long; possible loop")),
        }
    }

    #[inline(always)]
    fn store_raw(&mut self, table: Gc<Table>, key: Value, value: Value, is_literal_key: bool) -> Result<()> {
        self.check_not_frozen(table)?;
        match key.as_string().filter(|_| is_literal_key) {
            Some(name) => table.set_name(&mut self.heap, name, value).map_err(|error| self.refuse(error)),
            None => table.raw_set(&mut self.heap, key, value).map_err(|error| self.refuse(error)),
        }
    }

    /// The first operand's handler for `event`, or else the second's.
    pub fn binary_metamethod(&self, event: Event, a: Value, b: Value) -> Value {
        let first = self.metamethod(a, event);
        if first.is_nil() { self.metamethod(b, event) } else { first }
    }

    /// What native data or a metamethod makes of an operator; none if nothing handles it.
    fn overloaded(&mut self, event: Event, a: Value, b: Value) -> Result<Option<Value>> {
        if (is_foreign(a) || is_foreign(b))
            && let Some(result) = (self.native_ops.operate)(self, event, a, b)?
        {
            return Ok(Some(result));
        }
        let handler = self.binary_metamethod(event, a, b);
        if handler.is_nil() { Ok(None) } else { self.call(handler, &[a, b]).map(Some) }
    }

    /// A unary operator gets its operand twice.
    pub fn arith(&mut self, operator: Operator, a: Value, b: Value) -> Result<Value> {
        if let Some(result) = operator.on_numbers(a, b) {
            return Ok(result);
        }
        if a.is_number() && b.is_number() && !operator.is_bitwise() {
            let message =
                if operator == Operator::Mod { "attempt to perform 'n%0'" } else { "attempt to divide by zero" };
            return Err(self.fail_here(ErrorKind::Runtime, message));
        }
        self.overloaded(operator.event(), a, b)?.ok_or_else(|| self.arith_error(operator, a, b))
    }

    #[cold]
    fn arith_error(&mut self, operator: Operator, a: Value, b: Value) -> Raised {
        if a.is_number() && b.is_number() {
            let name = self.operand_suffix(if a.as_whole().is_none() { a } else { b });
            return self.fail_here(ErrorKind::Runtime, format!("number{name} has no integer representation"));
        }
        let action = if operator.is_bitwise() { "perform bitwise operation on" } else { "perform arithmetic on" };
        self.type_error(if a.is_number() { b } else { a }, action)
    }

    /// `a == b`
    #[inline]
    pub fn equals(&mut self, a: Value, b: Value) -> Result<bool> {
        // The address in a view may be out of date.
        let are_native = a.kind() == tag::NATIVE && b.kind() == tag::NATIVE;
        if if are_native { (self.native_ops.operate)(self, Event::Eq, a, b)?.is_some() } else { a.raw_equals(b) } {
            return Ok(true);
        }
        if a.kind() != b.kind() || !matches!(a.kind(), tag::TABLE | tag::USERDATA | tag::NATIVE) {
            return Ok(false);
        }
        let handler = self.binary_metamethod(Event::Eq, a, b);
        Ok(!handler.is_nil() && self.call(handler, &[a, b])?.is_truthy())
    }

    /// `a < b`
    #[inline]
    pub fn less_than(&mut self, a: Value, b: Value) -> Result<bool> {
        compare_numbers(a, b)
            .map_or_else(|| self.order(Event::Lt, a, b), |order| Ok(order.is_some_and(Ordering::is_lt)))
    }

    /// `a <= b`
    #[inline]
    pub fn less_or_equal(&mut self, a: Value, b: Value) -> Result<bool> {
        compare_numbers(a, b)
            .map_or_else(|| self.order(Event::Le, a, b), |order| Ok(order.is_some_and(Ordering::is_le)))
    }

    fn order(&mut self, event: Event, a: Value, b: Value) -> Result<bool> {
        if let (Some(a), Some(b)) = (a.as_string(), b.as_string()) {
            if a.is_slow_to_compare() {
                self.check_stop()?;
            }
            return Ok(if event == Event::Lt { a.compare(b).is_lt() } else { a.compare(b).is_le() });
        }
        if let Some(result) = self.overloaded(event, a, b)? {
            return Ok(result.is_truthy());
        }
        // `lua5.4` is built to keep this rule of Lua 5.3.
        if event == Event::Le
            && let Some(reversed) = self.overloaded(Event::Lt, b, a)?
        {
            return Ok(!reversed.is_truthy());
        }
        Err(match (self.type_name(a), self.type_name(b)) {
            (a, b) if a == b => self.fail_here(ErrorKind::Runtime, format!("attempt to compare two {a} values")),
            (a, b) => self.fail_here(ErrorKind::Runtime, format!("attempt to compare {a} with {b}")),
        })
    }

    /// `#value`
    pub fn length(&mut self, value: Value) -> Result<Value> {
        if let Some(string) = value.as_string() {
            return Ok(Value::int(string.len() as i64));
        }
        let length = self.overloaded(Event::Len, value, value)?;
        length.or_else(|| Some(value.as_table()?.len().into())).ok_or_else(|| self.type_error(value, "get length of"))
    }

    /// `values[0] .. values[1] .. ...`, from the right. They are roots, and are overwritten with partial results.
    #[expect(unsafe_code)]
    pub fn concat(&mut self, mut values: &[Cell<Value>]) -> Result<Value> {
        while let [.., a, b] = values {
            let (a, b) = (a.get(), b.get());
            let run = values.iter().rev().take_while(|value| value.get().is_text()).count();
            let first = values.len() - run.max(2);
            values[first].set(if run >= 2 {
                // SAFETY: a cell has the layout of its value, and `join` runs no Lua that could store to one.
                self.join(unsafe { &*(&raw const values[first..] as *const [Value]) })?.into()
            } else {
                let culprit = if a.is_text() { b } else { a };
                self.overloaded(Event::Concat, a, b)?.ok_or_else(|| self.type_error(culprit, "concatenate"))?
            });
            values = &values[..=first];
        }
        Ok(values[0].get())
    }

    /// Joins strings and numbers.
    pub fn join(&mut self, values: &[Value]) -> Result<Gc<Str>> {
        let joined = self.try_join(values);
        self.allocated(joined)
    }

    /// As [`Vm::join`], without raising.
    #[inline]
    pub fn try_join(&mut self, values: &[Value]) -> Result<Gc<Str>, crate::heap::OutOfMemory> {
        // Floats are spelt first, each with a space after it.
        self.digits.clear();
        let mut len = 0;
        for &value in values {
            len += match (value.as_string(), value.as_int()) {
                (Some(string), _) => string.len(),
                (_, Some(int)) => usize::from(int < 0) + numeral::digit_count(int.unsigned_abs()),
                _ => {
                    let before = self.digits.len();
                    write_number(&mut self.digits, value);
                    self.digits.push(b' ');
                    self.digits.len() - before - 1
                }
            };
        }
        let mut floats = self.digits.split(|&byte| byte == b' ');
        self.heap.compose_string(len, |text| {
            for &value in values {
                match (value.as_string(), value.as_int()) {
                    (Some(string), _) => text.push_string(string),
                    (_, Some(int)) => {
                        let mut rest = int.unsigned_abs();
                        text.push(if int < 0 { b"-" } else { b"" });
                        text.push_backward(numeral::digit_count(rest), || numeral::pop_digit(&mut rest));
                    }
                    _ => text.push(floats.next().unwrap_or_default()),
                }
            }
        })
    }

    /// The string that this is, or that spells this number.
    pub fn coerce_to_string(&mut self, value: Value) -> Option<Gc<Str>> {
        value.as_string().or_else(|| {
            self.digits.clear();
            write_number(&mut self.digits, value)?;
            Some(self.heap.new_string(&self.digits))
        })
    }

    /// Lua's `tostring`.
    pub fn stringify(&mut self, value: Value) -> Result<Gc<Str>> {
        let handler = self.metamethod(value, Event::ToString);
        if !handler.is_nil() && value.tag() != tag::CTYPE {
            let text = self.call(handler, &[value])?;
            return self.coerce_to_string(text).ok_or_else(|| self.fail("'__tostring' must return a string"));
        }
        if let Some(string) = self.coerce_to_string(value) {
            return Ok(string);
        }
        let text = match value.kind() {
            tag::NIL | tag::FALSE | tag::TRUE => format!("{value:?}"),
            tag::NATIVE | tag::CTYPE => (self.native_ops.describe)(self, value),
            _ => format!("{}: {:#x}", self.type_name(value), self.get_visible_address(value)),
        };
        Ok(self.heap.new_string(text))
    }
}
