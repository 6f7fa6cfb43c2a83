//! What the generic operations do when they meet native data or a ctype. The interop layer supplies it.

use super::{Result, Vm};
use crate::heap::{Event, Gc, Table, Value};

pub struct NativeOps {
    /// `owner[key]`, with the metatype's `__index`.
    pub index: fn(&mut Vm, owner: Value, key: Value) -> Result<Value>,
    pub set_index: fn(&mut Vm, owner: Value, key: Value, value: Value) -> Result<()>,
    /// What native data does by itself for an operator: pointer arithmetic, `Eq` of equal addresses, `Lt`, `Le` and
    /// `Len` (whose operand comes twice). None leaves it to the metatables, and then to the usual error.
    pub operate: fn(&mut Vm, Event, Value, Value) -> Result<Option<Value>>,
    /// The function that stands for calling `callee`, which it gets as its first argument; nil if there is none.
    pub call_handler: fn(&mut Vm, callee: Value) -> Value,
    /// The metatype's table.
    pub metatable: fn(&Vm, Value) -> Option<Gc<Table>>,
    /// What `tostring` gives when there is no `__tostring`.
    pub describe: fn(&Vm, Value) -> String,
}
