//! Cooperation with a host language's own collector: memory pressure, locks, and cycles that span both heaps.

use std::rc::Rc;

use crate::host::{Result, Scope, Value};

/// [`Scope::add_pressure`] collects no sooner than after this much, which makes even a small collection's cost slight.
const LEAST_PRESSURE: usize = 32 << 20;

/// For language bindings: cooperation with another garbage collector.
impl Scope {
    /// Says that a value which scripts were just given keeps `bytes` of the host's memory alive. That does not count
    /// against the memory limit, but enough of it starts a full collection.
    pub fn add_pressure(&mut self, bytes: usize) -> Result<()> {
        let pressure = self.state().pressure.saturating_add(bytes);
        let is_due = pressure >= self.used_memory().max(LEAST_PRESSURE);
        self.state().pressure = if is_due { 0 } else { pressure };
        if is_due { self.collect_garbage() } else { Ok(()) }
    }

    /// Has `around` run each collection that a conversion or a message sets off. One may run scripts' finalizers, so a
    /// host does there what it does around a call, such as releasing a lock. It must call what it is given.
    pub fn around_collections(
        &mut self,
        around: impl Fn(&mut Scope, &mut (dyn FnMut(&mut Scope) -> Result<()> + Send)) -> Result<()> + Send + 'static,
    ) {
        self.state().around_collections = Some(Rc::new(around));
    }

    /// Runs a full collection in which `values`, and their clones, count as unreachable unless a script reaches them.
    ///
    /// What only they reach is finalized and removed from weak values, but is then resurrected, so they stay valid.
    #[doc(hidden)]
    pub fn collect_garbage_ignoring(&mut self, values: &[&Value]) -> Result<()> {
        // The collection resurrects this table for its finalizer, and with it the values.
        let table = self.table_from((1_i64..).zip(values.iter().map(|&value| value.clone())))?;
        let finalizer = self.function(|| {})?;
        let metatable = self.table_from([("__gc", finalizer)])?;
        self.set_metatable(&table, &metatable)?;
        self.enter(|vm| {
            drop(table);
            values.iter().for_each(|value| value.set_rooted(false));
            let collected = vm.collect_without_finalizing();
            values.iter().for_each(|value| value.set_rooted(true));
            collected.and_then(|()| vm.run_finalizers())
        })
    }
}
