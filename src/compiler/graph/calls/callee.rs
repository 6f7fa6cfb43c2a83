//! Finding out what a call reaches: a function that is worth knowing, a ctype, C, or a `__call`.

use super::outgoing::call_out;
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{
    check_identity, expect_type, expect_type_or_virtual, finish_with_results, try_alternatives,
};
use crate::compiler::graph::decline::{Lowering, OrDecline, require};
use crate::compiler::graph::escape::materialize;
use crate::compiler::graph::foreign::{call_c_function, call_host, construct_struct};
use crate::compiler::graph::inlining::{
    check_body, find_base_case, find_proto, inline_call, should_inline, split_off_base_case,
};
use crate::compiler::graph::intrinsics::{find_intrinsic, find_named_type, get_seen_argument};
use crate::compiler::graph::lowering::{expect_handler, find_constant_handler, find_overloads, load_metatable};
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::AbstractValue;
use crate::heap::{Event, Kind, Value, tag};
use crate::interop::{function_for_call, own_metatype};
use crate::nodes::{self, Callee, Op, ProtoRef, Run, seen};
use crate::types::TypeId;

pub fn lower_call(graph: &mut GraphBuilder, callee: nodes::Slot, arguments: Run) -> Lowering {
    let arguments = graph.get_run(arguments).or_decline()?;
    call_value(graph, callee, graph.get_slot(callee), &arguments)
}

/// Whether a recorded callee would be inlined or is an intrinsic.
pub fn is_worth_knowing(graph: &GraphBuilder, body: usize, closure: usize, arguments: &[AbstractValue]) -> bool {
    let is_intrinsic = graph
        .recall(closure, Kind::Closure)
        .and_then(Value::as_function)
        .is_some_and(|f| f.is_host_function() || f.get_builtin_name().and_then(find_intrinsic).is_some());
    let proto = graph.vm.heap.recall(body, Kind::Opaque).and_then(|body| body.downcast());
    is_intrinsic
        || proto.is_some_and(|proto| should_inline(graph, proto, arguments) || find_base_case(graph, proto).is_some())
}

/// Calls `function` from the slot `callee`, for a `Call` or an `Iterate`.
pub(super) fn call_value(
    graph: &mut GraphBuilder,
    callee: nodes::Slot,
    function: AbstractValue,
    arguments: &[AbstractValue],
) -> Lowering {
    if graph.state.as_virtual(function).is_some() || graph.as_constant(function).is_some() {
        return try_alternatives(graph, [()], true, |graph, ()| call_known(graph, callee, function, arguments));
    }
    let (callables, has_all) = find_overloads(graph, [function; 2]);
    if callables.is_empty() {
        return call_recorded(graph, callee, function, arguments);
    }
    let meets_others = graph.get_profile().is_some_and(|profile| !profile.callees.is_empty());
    let is_exhaustive = has_all && !meets_others && !graph.node().has_seen(seen::OTHER);
    let lowered = try_alternatives(graph, callables, is_exhaustive, |graph, recorded| {
        call_table(graph, callee, function, recorded.metatables[0], arguments)
    });
    lowered.or_else(|_| {
        require(meets_others && has_all)?;
        call_recorded(graph, callee, function, arguments)
    })
}

/// Calls the `__call` of a table whose metatable is known, or is the observed `metatable`.
fn call_table(
    graph: &mut GraphBuilder,
    callee: nodes::Slot,
    table: AbstractValue,
    metatable: usize,
    arguments: &[AbstractValue],
) -> Lowering {
    let handler = expect_handler(graph, table, tag::TABLE as u32, metatable, Event::Call)?;
    call_handler_with(graph, callee, handler, table, arguments)
}

/// Calls a C function, or the `__call` of other native data.
fn call_native(
    graph: &mut GraphBuilder,
    callee: nodes::Slot,
    ty: TypeId,
    native: AbstractValue,
    arguments: &[AbstractValue],
) -> Lowering {
    if function_for_call(&graph.vm.types, ty).is_some() {
        return call_c_function(graph, callee, ty, native, arguments);
    }
    let native = expect_type_or_virtual(graph, native, Ty::native(ty))?;
    let handler =
        load_metatable(graph, native).and_then(|metatype| find_constant_handler(graph, metatype, Event::Call))?;
    call_handler_with(graph, callee, handler, native, arguments)
}

/// Calls a script's function in place of `called`, which comes before the arguments.
fn call_handler_with(
    graph: &mut GraphBuilder,
    callee: nodes::Slot,
    handler: Value,
    called: AbstractValue,
    arguments: &[AbstractValue],
) -> Lowering {
    let (proto, handler) =
        (nodes::Proto::of(handler.as_function().or_decline()?).or_decline()?, graph.create_constant(handler));
    // What the checks have shown is in the value's slot, if it has one.
    let held = graph.state.slots.get(graph.get_position(callee)).filter(|_| matches!(graph.node().op, Op::Call { .. }));
    let arguments = [&[held.map_or(called, |slot| slot.value)], arguments].concat();
    call_script(graph, callee, proto, handler.into(), &arguments)
}

fn call_recorded(
    graph: &mut GraphBuilder,
    callee: nodes::Slot,
    function: AbstractValue,
    arguments: &[AbstractValue],
) -> Lowering {
    let callees = graph.get_profile().map_or(&[][..], |profile| &profile.callees);
    let is_worth_a_check = |&callee: &Callee| match callee {
        Callee::Function { body, closure } => is_worth_knowing(graph, body, closure, arguments),
        Callee::Ctype(_) | Callee::Native(_) => true,
        Callee::Other => false,
    };
    let mut choices: Vec<_> = callees.iter().copied().filter(is_worth_a_check).collect();
    if let Some(known) = graph.find_known_callee(function).filter(|_| graph.may_speculate()) {
        choices = vec![known];
    } else if choices.len() < callees.len() || choices.len() != 1 || !graph.may_speculate() {
        choices.push(Callee::Other);
    }
    // Native data that is not called directly is left to the generic path.
    let is_exhaustive = !graph.node().has_seen(seen::OTHER)
        && (choices.len() == 1 || !choices.iter().any(|choice| matches!(choice, Callee::Native(_))));
    try_alternatives(graph, choices, is_exhaustive, |graph, choice| match choice {
        Callee::Ctype(ty) => {
            let known = check_identity(graph, function, Value::ctype(ty))?;
            call_known(graph, callee, known.into(), arguments)
        }
        Callee::Native(ty) => call_native(graph, callee, ty, function, arguments),
        Callee::Function { body, closure } => match graph.recall(closure, Kind::Closure) {
            Some(closure) => {
                let known = check_identity(graph, function, closure)?;
                call_known(graph, callee, known.into(), arguments)
            }
            None => {
                let proto =
                    graph.vm.heap.recall(body, Kind::Opaque).or_decline()?.downcast::<nodes::Proto>().or_decline()?;
                let function = check_body(graph, function, proto)?;
                call_script(graph, callee, proto, function.into(), arguments)
            }
        },
        Callee::Other => {
            let function = expect_type(graph, function, Ty::FUNCTION)?;
            call_out(graph, callee, function, arguments)
        }
    })
}

fn call_known(
    graph: &mut GraphBuilder,
    callee: nodes::Slot,
    function: AbstractValue,
    arguments: &[AbstractValue],
) -> Lowering {
    if graph.state.get_type(function) == Ty::TABLE {
        let recorded = find_overloads(graph, [function; 2]).0.first().map_or(0, |recorded| recorded.metatables[0]);
        return call_table(graph, callee, function, recorded, arguments);
    }
    let constant = graph.as_constant(function);
    if let Some(ty) = constant.and_then(Value::as_ctype) {
        graph.vm.awaits_metatypes = true;
        let metatype = graph.b.create_literal(own_metatype(graph.vm, ty).into());
        let handler = find_constant_handler(graph, metatype.into(), Event::New)?;
        if !handler.is_nil() {
            return call_handler_with(graph, callee, handler, function, arguments);
        }
        let made = construct_struct(graph, ty, arguments, get_seen_argument(graph, 0))?;
        return finish_with_results(graph, &[made]);
    }
    if let Some(ty) = graph.state.get_type(function).native {
        return call_native(graph, callee, ty, function, arguments);
    }
    // A builtin that has been bound to something, such as another machine's types, is another function.
    let builtin = constant.and_then(Value::as_function).filter(|closure| closure.upvalue_count() == 0);
    let name = builtin.and_then(|builtin| builtin.get_builtin_name());
    if let Some(host) = builtin.filter(|builtin| builtin.is_host_function()) {
        if call_host(graph, host.into(), arguments).is_ok() {
            return Ok(());
        }
    } else if let Some(intrinsic) = name.and_then(find_intrinsic).filter(|_| graph.may_speculate())
        && intrinsic.lower(graph, arguments).is_ok()
    {
        return Ok(());
    }
    graph.state.assert_node_is_repeatable();
    // The name of a type need not be looked up again.
    if let (Some("ffi.new" | "ffi.cast"), [name, rest @ ..]) = (name, arguments)
        && let Some(ty) = find_named_type(graph, *name)
    {
        let (function, ty) = (materialize(graph, function), graph.b.create_literal(Value::ctype(ty)).into());
        return call_out(graph, callee, function, &[&[ty], rest].concat());
    }
    if let Some(proto) = find_proto(graph, function) {
        return call_script(graph, callee, proto, function, arguments);
    }
    let function = expect_type(graph, function, Ty::FUNCTION)?;
    call_out(graph, callee, function, arguments)
}

/// Calls a closure of `proto`.
fn call_script(
    graph: &mut GraphBuilder,
    callee: nodes::Slot,
    proto: ProtoRef,
    function: AbstractValue,
    arguments: &[AbstractValue],
) -> Lowering {
    if should_inline(graph, proto, arguments) {
        return inline_call(graph, graph.get_position(callee), proto, function, arguments);
    }
    split_off_base_case(graph, callee, proto, function, arguments);
    let function = expect_type(graph, function, Ty::FUNCTION)?;
    call_out(graph, callee, function, arguments)
}
