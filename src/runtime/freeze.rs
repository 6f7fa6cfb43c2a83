//! Frozen tables.
//!
//! `Table::raw_set` refuses a frozen table. The table's other stores do not, so whatever uses one on a table that a
//! script or a host supplied checks first. Compiled code does so only once [`Vm::has_frozen_tables`] is set.

use super::{Result, Vm};
use crate::heap::{Gc, StoreError, Table};

impl Vm {
    /// Only the first call costs any compiled code.
    pub fn freeze_table(&mut self, table: Gc<Table>) {
        table.mark_as_frozen();
        if !std::mem::replace(&mut self.has_frozen_tables, true) {
            self.compiler.iter().for_each(|compiler| compiler.recompile_all());
        }
    }

    /// Raises if `table` is frozen.
    #[inline(always)]
    pub fn check_not_frozen(&mut self, table: Gc<Table>) -> Result<()> {
        if table.is_frozen() { Err(self.refuse(StoreError::Frozen)) } else { Ok(()) }
    }
}
