//! Records failed guards, so that the next compilation speculates less.

use crate::compiler::code::{CompiledCode, Origin, Records};
use crate::compiler::report;
use crate::heap::{Closure, Gc};
use crate::ir::HOISTED;
use crate::runtime::{Script, Vm, if_traced};

fn origin_of(unit: &CompiledCode, origin: u32) -> &Origin {
    &unit.layout().origins[(origin & !HOISTED) as usize]
}

/// Has the tree look again at the node whose guard failed. A function's code does not tick, so its failures do.
#[inline(never)]
pub(super) fn note_failure(vm: &mut Vm, unit: &CompiledCode, function: Gc<Closure>, origin: u32) {
    let failed = origin_of(unit, origin);
    failed.node().resample();
    let (proto, line) = (failed.proto, failed.line());
    if_traced(tracing::Level::DEBUG, || {
        tracing::debug!(name: "deoptimize", target: "trufa", function = proto.name(), file = proto.chunk(), line, "deoptimize");
    });
    {
        let mut all = unit.failed.borrow_mut();
        match all.iter_mut().find(|(known, _)| *known == origin) {
            Some((_, is_repeated)) => *is_repeated = true,
            None => all.push((origin, false)),
        }
    }
    if let Some(compiler) = vm.compiler.clone().filter(|_| unit.header.is_none()) {
        compiler.function_tick(vm, function);
    }
}

/// Learns from a unit's failures before it is replaced. A guard that has failed only once may just have done so, and
/// its node has then not had the chance to learn.
pub fn blame(vm: &mut Vm, unit: &CompiledCode) {
    for &(origin, _) in unit.failed.borrow().iter().filter(|(_, is_repeated)| *is_repeated) {
        let failed = origin_of(unit, origin);
        Records::blame(failed, origin & HOISTED != 0);
        if failed.fingerprint != 0 {
            report::note_deoptimization(vm, failed);
        }
    }
}
