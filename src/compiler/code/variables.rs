//! The names and types of the variables in a script's loops. The graph builder records them for kernel export.

use hashbrown::HashMap;

use crate::compiler::alias::{ELEMENT, UPVALUE};
use crate::heap::tag;
use crate::ir::{Alias, Value};
use crate::nodes::ProtoRef;
use crate::types::TypeId;

/// The type of a value, as far as C has one for it.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Sort {
    Integer,
    Float,
    Bool,
    Native(TypeId),
    /// Such as a table, with its tag.
    Other(u64),
}

impl Sort {
    /// The tag of a value of this sort. A boolean's is false's, and native data is in a region that has bounds.
    pub fn tag(self) -> u64 {
        match self {
            Sort::Integer => tag::INT,
            Sort::Float => tag::FLOAT,
            Sort::Bool => tag::FALSE,
            Sort::Native(ty) => tag::NATIVE | u64::from(ty.0) << 8 | 1 << 32,
            Sort::Other(tag) => tag,
        }
    }
}

/// The words of a value.
#[derive(Clone, Copy)]
pub struct Parts<T> {
    pub tag: T,
    pub payload: T,
    /// The truth of a boolean, or the region of native data.
    pub detail: Option<T>,
}

pub struct Variable {
    pub name: String,
    /// It is no variable of the script's, but the last value of the `for` loop's variable of this name.
    pub is_limit: bool,
    /// Its value on entry, as positions among the exit's values.
    pub listed: Parts<usize>,
    /// Its payload on entry and its value at the loop's header, as they were built.
    pub payload: Value,
    pub at_header: Parts<Value>,
    /// Its sort in every iteration, if the builder knew it beforehand.
    pub sort: Option<Sort>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TypeCheck {
    Exact(Sort),
    /// An integer or a float.
    Number,
}

#[derive(Default)]
pub struct Names {
    /// The variables in scope at each loop, outermost first, by the id of the exit at its entry.
    pub variables: HashMap<u32, Vec<Variable>>,
    /// The inner loops whose first iterations were peeled off, as an origin names its loops.
    pub peeled: Vec<(ProtoRef, usize)>,
    /// The types other than nil and boolean that values have been checked for, by their payloads as they were built.
    pub checked: HashMap<Value, Vec<TypeCheck>>,
}

impl Names {
    /// The sort of a value that has one of these payloads. A number is a float unless it is only ever taken for an
    /// integer, and a value that is only tested is a boolean.
    pub fn sort(&self, payloads: &[Value]) -> Sort {
        let checks: Vec<TypeCheck> = payloads.iter().filter_map(|it| self.checked.get(it)).flatten().copied().collect();
        match checks.iter().find_map(|check| if let TypeCheck::Exact(sort) = *check { Some(sort) } else { None }) {
            _ if checks.contains(&TypeCheck::Exact(Sort::Float)) => Sort::Float,
            None if checks.contains(&TypeCheck::Number) => Sort::Float,
            sort => sort.unwrap_or(Sort::Bool),
        }
    }
}

/// A word of a Lua value that lies in an upvalue or a table.
#[derive(Clone, Copy)]
pub struct HeldWord {
    /// The same for both words of a value.
    pub class: u16,
    pub is_tag: bool,
    pub is_upvalue: bool,
}

impl HeldWord {
    pub fn of(alias: Alias) -> Option<HeldWord> {
        let (Alias::Class(class), Alias::Class(first)) = (alias, ELEMENT.tag) else { return None };
        let (pair, is_upvalue) = (class.checked_sub(first)?, [UPVALUE.tag, UPVALUE.payload].contains(&alias));
        Some(HeldWord { class: pair / 2, is_tag: pair % 2 == 0, is_upvalue })
    }
}
