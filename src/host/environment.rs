//! Isolating scripts of one context from each other: environments and frozen tables.

use super::{FromValues, Result, Scope, Value};
use crate::stdlib;

/// Environments and frozen tables.
impl Scope {
    /// Creates a table of globals for [`Scope::load_in`], with its own copy of each granted library.
    ///
    /// Its `_G`, `load`, `require` and `package` refer to it, so a script that changes any library table affects no
    /// other environment. It has the host's modules, and none of the context's other globals.
    pub fn create_environment(&mut self) -> Result<Value> {
        let globals = self.enter(stdlib::create_environment)?;
        Ok(self.root(globals.into()))
    }

    /// As [`Scope::load`], for a chunk whose globals are `environment`. That may be any table.
    pub fn load_in(&mut self, environment: &Value, name: &str, source: impl AsRef<[u8]>) -> Result<Value> {
        let globals = self.raw_table(environment)?;
        let function = self.load(name, source)?;
        let chunk = self.raw(&function)?.as_function().expect("load returns a function");
        stdlib::set_environment(&mut self.vm, chunk, globals.into());
        Ok(function)
    }

    /// As [`Scope::eval`], for a chunk whose globals are `environment`.
    pub fn eval_in<R: FromValues>(&mut self, environment: &Value, name: &str, source: impl AsRef<[u8]>) -> Result<R> {
        let function = self.load_in(environment, name, source)?;
        self.call(&function, ())
    }

    /// Makes `table` read-only, permanently. Its metatable and the tables that it holds stay writable.
    ///
    /// A later store to it or change of its metatable, by a script or by the host, fails with
    /// [`ErrorKind::UnsupportedMessage`](super::ErrorKind::UnsupportedMessage). The first call in a context discards
    /// its compiled code.
    pub fn freeze_table(&mut self, table: &Value) -> Result<()> {
        let table = self.raw_table(table)?;
        self.vm.freeze_table(table);
        Ok(())
    }

    /// Whether `value` is a table that [`Scope::freeze_table`] has frozen.
    pub fn is_frozen(&self, value: &Value) -> bool {
        self.raw_table(value).is_ok_and(|table| table.is_frozen())
    }
}
