//! `debug.sethook` and `debug.gethook`.

use super::subject;
use crate::heap::{Gc, Table, Value};
use crate::nodes;
use crate::runtime::{Call, HookEvent, HookMask, Result, Returned, Vm};
use crate::stdlib::State;
use crate::stdlib::support::{CallExt, put_string, registry_table};

/// Each thread's hook function, with the threads as weak keys. It has the place in the registry that it has in `lua5.4`.
fn hook_functions(vm: &mut Vm) -> Result<Gc<Table>> {
    if let Some(functions) = State::of(vm).hook_functions {
        return Ok(functions);
    }
    let (functions, metatable) = (registry_table(vm, "_HOOKKEY")?, vm.heap.new_table());
    put_string(vm, metatable, "__mode", "k")?;
    functions.set_metatable(&mut vm.heap, Some(metatable));
    Ok(*State::of(vm).hook_functions.insert(functions))
}

fn call_hook(vm: &mut Vm, event: HookEvent) -> Result<()> {
    let Some(function) = hook_functions(vm)?.raw_get(vm.thread.into()).as_function() else { return Ok(()) };
    let (name, line) = match event {
        HookEvent::Call => ("call", None),
        HookEvent::TailCall => ("tail call", None),
        HookEvent::Return => ("return", None),
        HookEvent::Line(line) => ("line", line.map(i64::from)),
        HookEvent::Count => ("count", None),
    };
    let name = vm.heap.new_string(name);
    vm.call_hook(function.into(), &[name.into(), line.into()])
}

pub fn sethook(call: &mut Call) -> Result<Returned> {
    let (thread, n) = subject(call);
    let (function, mut mask) = (call.arg(n), HookMask::default());
    if !function.is_nil() {
        let letters = call.bytes(n + 1)?;
        function.as_function().ok_or_else(|| call.expected(n, "function"))?;
        let [calls, returns, lines] = b"crl".map(|letter| letters.contains(&letter));
        mask = HookMask { calls, returns, lines, period: call.int_or(n + 2, 0)?.clamp(0, i32::MAX.into()) as u32 };
    }
    let was_hooked = call.vm.active_hook().is_some();
    hook_functions(call.vm)?
        .raw_set(&mut call.vm.heap, thread.into(), function)
        .map_err(|error| call.vm.refuse(error))?;
    nodes::set_hook(call.vm, thread, mask, call_hook);
    if !was_hooked && mask.returns {
        // This call began without a hook, so nothing else will report its end.
        call.vm.results.clear();
        nodes::fire_return(call.vm)?;
    }
    Ok(Returned::NONE)
}

pub fn gethook(call: &mut Call) -> Result<Returned> {
    let thread = subject(call).0;
    let Some(mask) = call.vm.get_hook_mask(thread) else {
        return Ok(Value::NIL.into());
    };
    let letters =
        [("c", mask.calls), ("r", mask.returns), ("l", mask.lines)].map(|(letter, on)| if on { letter } else { "" });
    let (function, letters) =
        (hook_functions(call.vm)?.raw_get(thread.into()), call.vm.heap.new_string(letters.concat()));
    call.all(&[function, letters.into(), Value::int(mask.period.into())])
}
