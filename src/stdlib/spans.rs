//! The `tracing` module, with which a script opens its own spans.

use super::support::table_of;
use crate::heap::{Gc, Table};
use crate::runtime::{Call, Result, Returned, Vm, builtin};

pub fn open(vm: &mut Vm) -> Result<Gc<Table>> {
    table_of(vm, &[("span", builtin!(span))])
}

/// `span(name, f, ...)` is `f(...)` inside a span. Since a call bounds it, no script can leave it open.
fn span(call: &mut Call) -> Result<Returned> {
    let (name, callee) = (call.string(1)?, call.any(2)?);
    let span = |vm: &Vm| {
        let (file, line) = vm.script_line();
        tracing::info_span!(target: "trufa", "script", name = &*String::from_utf8_lossy(name.as_bytes(&vm.heap)), file, line)
    };
    let arguments = call.args().skip(2);
    call.vm.in_span(span, |vm| vm.call_yieldable(callee, arguments))?;
    Ok(Returned::RESULTS)
}
