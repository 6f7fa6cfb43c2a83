//! Calls of C functions, with their arguments in registers.

use super::encode::encode_scalar;
use crate::compiler::code::Cause;
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{assign_results, check, continue_after_call, expect_type, finish_with_results};
use crate::compiler::graph::decline::{Lowering, OrDecline, require};
use crate::compiler::graph::emitter::get_memory_kind;
use crate::compiler::graph::escape::{flush_frames, materialize};
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue, V};
use crate::compiler::{alias, helpers};
use crate::heap::Str;
use crate::interop::Access;
use crate::interop::direct::{self, DirectCall, Word};
use crate::ir::{Alias, AliasSet, BinaryOp, CompareOp, Effects, MemoryKind, Type};
use crate::nodes;
use crate::pointer::Region;
use crate::runtime::vm_layout;
use crate::types::{ScalarKind, TypeId};

/// Calls `function`, which is native data of type `ty`, from the slot `callee`.
pub fn call_c_function(
    graph: &mut GraphBuilder,
    callee: nodes::Slot,
    ty: TypeId,
    function: AbstractValue,
    arguments: &[AbstractValue],
) -> Lowering {
    let plan = DirectCall::of(graph.vm, ty).filter(|plan| plan.parameters.len() == arguments.len()).or_decline()?;
    require(!graph.vm.is_short_of_stacks)?;
    let function = expect_type(graph, function, Ty::native(ty))?;
    let words = plan.parameters.iter().zip(arguments).map(|(&word, &value)| encode_c_argument(graph, word, value));
    let words = words.collect::<Lowering<Vec<V>>>()?;
    let result = match plan.result {
        Some(Word::Scalar(scalar)) if scalar.kind.is_float() => Type::F64,
        Some(_) => Type::I64,
        None => Type::Void,
    };
    graph.layout.native_stack = graph.layout.native_stack.max(DirectCall::STACK);
    let Some(stand_in) = plan.stand_in else {
        let returned = preserve_errno(graph, &plan, |graph| {
            emit_c_call(
                graph,
                &plan,
                function.payload,
                &words,
                result,
                Effects::Writes(AliasSet::NONE.with(Alias::Native)),
            )
        });
        graph.state.record_side_effect();
        let (has_thrown, exit) =
            (graph.b.embed_address(plan.has_thrown), graph.create_exit(Cause::CppException(plan.has_thrown)));
        graph.b.poll(has_thrown, 0, exit);
        let value = plan.result.map(|word| decode_c_result(graph, word, returned).into());
        return finish_with_results(graph, value.as_slice());
    };

    // A callback can do anything, so the frames are as the interpreter would have them.
    let (position, stand_in) = (graph.get_position(callee), graph.b.create_literal(stand_in));
    graph.state.slots.truncate(position);
    graph.push_call_slots(position, stand_in.into(), &[&[function.into()], arguments].concat());
    flush_frames(graph);
    graph.b.counts.calls += 1;
    let (gate, count) = (graph.b.embed_address(plan.gate), graph.b.int(arguments.len() as i64 + 1));
    let args = [graph.b.vm_pointer, gate, graph.b.get_slot_address(position + 1), count];
    graph.b.call_helper(helpers::OPEN_GATE, args);
    let returned = emit_c_call(graph, &plan, function.payload, &words, result, Effects::Anything);
    let ended = graph.b.call_helper(helpers::CLOSE_GATE, [graph.b.vm_pointer, gate]);
    graph.b.return_on_error(ended);
    graph.state.slots.truncate(position);
    let value = plan.result.map(|word| decode_c_result(graph, word, returned).into());
    assign_results(graph, value.as_slice());
    continue_after_call(graph, graph.frame().index + 1);
    Ok(())
}

/// Calls `function` with `words`, through [`direct::TRAMPOLINE`] if the host has one and the function can throw.
fn emit_c_call(
    graph: &mut GraphBuilder,
    plan: &DirectCall,
    function: V,
    words: &[V],
    result: Type,
    effects: Effects,
) -> V {
    let can_throw = graph.b.as_int(function).is_none_or(|address| plan.can_throw(address as u64));
    let Some(trampoline) = direct::TRAMPOLINE.filter(|_| can_throw) else {
        return graph.b.call(function, words, result, effects);
    };
    let (mut integers, mut floats, mut stack_words) = (Vec::new(), Vec::new(), Vec::new());
    for &word in words {
        match graph.b.ty(word) {
            Type::F64 if floats.len() < trampoline.float_register_count => floats.push(word),
            Type::I64 if integers.len() < trampoline.integer_register_count => integers.push(word),
            _ => stack_words.push(word),
        }
    }
    // With every integer register taken, the trampoline's own arguments go on the stack.
    integers.resize(trampoline.integer_register_count, graph.b.int(0));
    let header = vec![function, graph.b.embed_address(plan.has_thrown), graph.b.int(stack_words.len() as i64)];
    let target = graph.b.embed_address(trampoline.address);
    graph.b.call(target, &[integers, floats, header, stack_words].concat(), result, effects)
}

/// Gives C the `errno` that it last left, and keeps what it leaves now. That seldom changes, so no call waits for
/// the one before.
fn preserve_errno(graph: &mut GraphBuilder, plan: &DirectCall, call: impl FnOnce(&mut GraphBuilder) -> V) -> V {
    let thread = graph.b.load_context(vm_layout::THREAD_OFFSET, alias::CONTEXT);
    let errno = graph.b.call_helper(helpers::THREAD_ERRNO, [thread]);
    let (saved, proof) = (graph.b.embed_address(plan.saved_errno), graph.b.always());
    let load = |graph: &mut GraphBuilder, from| graph.b.load(MemoryKind::U32, from, 0, Alias::Volatile, proof);
    let before = load(graph, saved);
    graph.b.store(MemoryKind::U32, errno, 0, before, Alias::Volatile);
    let returned = call(graph);
    let (before, after) = (load(graph, saved), load(graph, errno));
    let has_changed = graph.b.ne(before, after);
    graph.b.call_helper_if(has_changed, helpers::SAVE_ERRNO, [saved, after]);
    returned
}

/// Checks that `value` converts, and returns what its register holds.
fn encode_c_argument(graph: &mut GraphBuilder, word: Word, value: AbstractValue) -> Lowering<V> {
    let (ty, target, takes_strings) = match word {
        Word::Scalar(scalar) => {
            let bits = encode_scalar(graph, Access::Scalar(scalar), value)?;
            return Ok(match scalar.kind {
                ScalarKind::F32 => {
                    let single = graph.b.single_to_bits(bits);
                    graph.b.bits_to_float(single)
                }
                kind => graph.b.narrow(get_memory_kind(kind), bits),
            });
        }
        Word::Address { ty, target, takes_strings } => (ty, target, takes_strings),
    };
    // A Lua function needs a callback.
    require(graph.state.get_type(value) != Ty::FUNCTION)?;
    let value = materialize(graph, value);
    let held = value.ty.native.filter(|&held| crate::interop::points_as(&graph.vm.types, held, ty)).unwrap_or(ty);
    let [is_held, is_target] = [held, target].map(|ty| graph.b.has_type(value, Ty::native(ty)));
    let (fits, is_live) = (graph.b.or(is_held, is_target), graph.b.is_granted(value, Region::READ));
    let (is_pointer, is_nil) = (graph.b.and(fits, is_live), graph.b.has_type(value, Ty::NIL));
    let is_string = if takes_strings { graph.b.has_type(value, Ty::STRING) } else { graph.b.bool(false) };
    let text = graph.b.binary_imm(BinaryOp::Add, value.payload, Str::BYTES_OFFSET as i64);
    let (address, is_plain) = (graph.b.select(is_string, text, value.payload), graph.b.or(is_pointer, is_nil));
    let is_plain = graph.b.or(is_plain, is_string);
    if value.ty.native.is_some_and(|known| known == held || known == target) || !value.ty.may_be(Ty::NATIVE) {
        check(graph, is_plain);
        return Ok(address);
    }
    let args = [graph.b.vm_pointer, graph.b.get_tag(value), value.payload, graph.b.int(ty.0.into())];
    let address = graph.b.select_or_call_helper(is_plain, address, helpers::CONVERT_ADDRESS, args);
    let converts = graph.b.compare_imm(CompareOp::Ne, address, DirectCall::NO_ADDRESS as i64);
    check(graph, converts);
    Ok(address)
}

/// The value that a result's register stands for.
fn decode_c_result(graph: &mut GraphBuilder, word: Word, returned: V) -> MaterializedValue {
    match word {
        Word::Scalar(scalar) if scalar.kind == ScalarKind::F32 => {
            let bits = graph.b.float_to_bits(returned);
            let float = graph.b.bits_to_single(bits);
            graph.b.tag_float(float)
        }
        Word::Scalar(scalar) => graph.b.decode_stored_value(Access::Scalar(scalar), returned),
        // A pointer gets a region of its own, so that `ffi.gc` can attach to it.
        Word::Address { ty, .. } => {
            let region = graph.b.call_helper(helpers::CREATE_RAW_REGION, [graph.b.vm_pointer, returned]);
            let proof = graph.b.pin();
            graph.b.create_value(returned, Ty::native(ty).or(Ty::NIL), Some(region), proof)
        }
    }
}
