//! The intrinsics of the `ffi` library.

use super::arguments::{expect_integer_argument, get_seen_argument};
use super::declaration::{ANY, Intrinsic};
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{check, check_identity, check_nonzero, expect_type, finish_with_results};
use crate::compiler::graph::decline::{Declined, Lowering, OrDecline, require};
use crate::compiler::graph::escape::materialize;
use crate::compiler::graph::foreign::{construct_struct, encode_scalar};
use crate::compiler::graph::lowering::call_string_helper;
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue, V};
use crate::compiler::helpers;
use crate::heap::Value;
use crate::interop::{Access, is_instance};
use crate::ir::{BinaryOp, CompareOp};
use crate::nodes::Callee;
use crate::pointer::RegionId;
use crate::target::Isa;
use crate::types::{Content, TypeId, TypeKind, Types};

pub(super) const INTRINSICS: &[Intrinsic] = &[
    Intrinsic::value("ffi.new", 1..=ANY, lower_new),
    Intrinsic::value("ffi.cast", 2..=2, |graph, arguments| {
        lower_cast(graph, arguments[0], arguments[1]).map(Into::into)
    }),
    Intrinsic::value("ffi.istype", 2..=2, |graph, arguments| {
        lower_istype(graph, arguments[0], arguments[1]).map(Into::into)
    }),
    Intrinsic::value("ffi.typeof", 1..=1, lower_typeof),
    Intrinsic::value("ffi.sizeof", 1..=ANY, |graph, arguments| fold_type_query(graph, arguments, get_fixed_size)),
    Intrinsic::value("ffi.alignof", 1..=ANY, |graph, arguments| {
        fold_type_query(graph, arguments, |types, ty| get_fixed_size(types, ty).map(|_| types.align_of(ty)))
    }),
    Intrinsic::value("ffi.offsetof", 2..=ANY, lower_offsetof),
    Intrinsic::node("ffi.copy", 2..=3, lower_copy),
    Intrinsic::node("ffi.fill", 2..=3, lower_fill),
    Intrinsic::value("ffi.string", 1..=2, |graph, arguments| lower_string(graph, arguments).map(Into::into)),
];

/// The type that a first argument stands for, if it is a constant, or after a check if it has been just one ctype.
pub fn find_named_type(graph: &mut GraphBuilder, value: AbstractValue) -> Option<TypeId> {
    let Some(constant) = graph.as_constant(value) else {
        let &[Callee::Ctype(ty)] = &graph.get_profile()?.subjects[..] else { return None };
        (graph.may_speculate()).then_some(())?;
        return check_identity(graph, value, Value::ctype(ty)).ok().map(|_| ty);
    };
    constant.as_ctype().or_else(|| graph.vm.types.known_type(graph.get_bytes(constant.as_string()?), Isa::HOST))
}

/// The type that the first argument has or names.
fn expect_operand_type(graph: &mut GraphBuilder, arguments: &[AbstractValue]) -> Lowering<TypeId> {
    let held = graph.state.get_type(arguments[0]);
    held.native.filter(|_| held.is(Ty::NATIVE)).or_else(|| find_named_type(graph, arguments[0])).or_decline()
}

/// The constant that `query` computes for the first argument's type.
fn fold_type_query(
    graph: &mut GraphBuilder,
    arguments: &[AbstractValue],
    query: impl FnOnce(&Types, TypeId) -> Option<u64>,
) -> Lowering<AbstractValue> {
    let ty = expect_operand_type(graph, arguments)?;
    let result = query(&graph.vm.types, ty).or_decline()?;
    Ok(graph.b.create_literal(Value::int(result as i64)).into())
}

fn lower_typeof(graph: &mut GraphBuilder, arguments: &[AbstractValue]) -> Lowering<AbstractValue> {
    let ty = expect_operand_type(graph, arguments)?;
    Ok(graph.b.create_literal(Value::ctype(ty)).into())
}

fn lower_offsetof(graph: &mut GraphBuilder, arguments: &[AbstractValue]) -> Lowering<AbstractValue> {
    let name = graph.as_constant(arguments[1]).and_then(Value::as_string).map(|name| graph.get_bytes(name));
    fold_type_query(graph, arguments, |types, ty| {
        types.find_member(ty, name?).filter(|member| member.bits.is_none()).map(|member| member.offset)
    })
}

fn lower_new(graph: &mut GraphBuilder, arguments: &[AbstractValue]) -> Lowering<AbstractValue> {
    let ty = find_named_type(graph, arguments[0]).or_decline()?;
    construct_struct(graph, ty, &arguments[1..], get_seen_argument(graph, 1))
}

/// Whether a second argument is a number, or has only been one.
fn is_number_argument(graph: &GraphBuilder, value: AbstractValue) -> bool {
    graph.state.get_type(value).is(Ty::NUMBER)
        || (graph.state.get_type(value).may_be(Ty::NUMBER) && get_seen_argument(graph, 1).is(Ty::NUMBER))
}

/// The tag and the payload.
fn get_words(graph: &mut GraphBuilder, value: AbstractValue) -> [V; 2] {
    let materialized = materialize(graph, value);
    [graph.b.get_tag(materialized), materialized.payload]
}

fn lower_copy(graph: &mut GraphBuilder, arguments: &[AbstractValue]) -> Lowering {
    let size = if arguments.len() > 2 {
        expect_integer_argument(graph, arguments, 2)?
    } else {
        let text = expect_type(graph, arguments[1], Ty::STRING)?;
        let length = graph.b.load_string_length(text);
        graph.b.binary_imm(BinaryOp::Add, length, 1)
    };
    let ([from_tag, from], [to_tag, to]) = (get_words(graph, arguments[1]), get_words(graph, arguments[0]));
    let is_done = graph.b.call_helper(helpers::COPY_BYTES, [graph.b.vm_pointer, to_tag, to, from_tag, from, size]);
    check_nonzero(graph, is_done);
    graph.state.record_side_effect();
    finish_with_results(graph, &[])
}

fn lower_fill(graph: &mut GraphBuilder, arguments: &[AbstractValue]) -> Lowering {
    let byte = if arguments.len() > 2 { expect_integer_argument(graph, arguments, 2)? } else { graph.b.int(0) };
    let (size, [to_tag, to]) = (expect_integer_argument(graph, arguments, 1)?, get_words(graph, arguments[0]));
    let is_done = graph.b.call_helper(helpers::FILL_BYTES, [graph.b.vm_pointer, to_tag, to, size, byte]);
    check_nonzero(graph, is_done);
    graph.state.record_side_effect();
    finish_with_results(graph, &[])
}

/// `ffi.string`.
fn lower_string(graph: &mut GraphBuilder, arguments: &[AbstractValue]) -> Lowering<MaterializedValue> {
    let (helper, size) = match arguments.len() {
        1 => (helpers::READ_C_STRING, graph.b.int(0)),
        _ => (helpers::READ_BYTES, expect_integer_argument(graph, arguments, 1)?),
    };
    let [tag, payload] = get_words(graph, arguments[0]);
    Ok(call_string_helper(graph, helper, [graph.b.vm_pointer, tag, payload, size]))
}

/// `ffi.cast` between numbers and pointers, where the result stays in its region.
fn lower_cast(graph: &mut GraphBuilder, ty: AbstractValue, value: AbstractValue) -> Lowering<MaterializedValue> {
    let ty = find_named_type(graph, ty).map(|ty| graph.vm.types.unqualified(ty)).or_decline()?;
    let is_number = is_number_argument(graph, value);
    if let Some(scalar) = graph.vm.types.scalar_of(ty).filter(|scalar| !scalar.strict && !scalar.swapped) {
        let bits = match is_number {
            true => encode_scalar(graph, Access::Scalar(scalar), value)?,
            false if !graph.vm.native_access || !scalar.kind.is_integer() => return Err(Declined),
            false => expect_type(graph, value, Ty::NATIVE)?.payload,
        };
        return Ok(graph.b.decode_stored_value(Access::Scalar(scalar), bits));
    }
    let target =
        graph.vm.types.pointee(ty).filter(|_| matches!(graph.vm.types.kind(ty), TypeKind::Pointer(_))).or_decline()?;
    if is_number {
        require(graph.vm.native_access)?;
        let address = expect_type(graph, value, Ty::INT)?;
        let raw = graph.b.int(RegionId::RAW.0.into());
        return Ok(graph.b.create_value(address.payload, Ty::native(ty).or(Ty::NIL), Some(raw), address.proof));
    }
    require(graph.vm.native_access || graph.vm.types.content_to_read(target) == Content::Plain)?;
    let pointer = expect_type(graph, value, Ty::NATIVE)?;
    let mut is_allowed = graph.b.compare_imm(CompareOp::Ne, pointer.payload, 0);
    if !graph.vm.native_access {
        let is_plain = graph.b.is_plain_and_live(pointer);
        is_allowed = graph.b.and(is_allowed, is_plain);
    }
    let (allowed, region) = (check(graph, is_allowed), graph.b.get_region(pointer));
    let proof = graph.b.join(pointer.proof, allowed);
    Ok(graph.b.create_value(pointer.payload, Ty::native(ty), Some(region), proof))
}

/// `ffi.istype`, where the value's type is known, or is the one that is asked about.
fn lower_istype(graph: &mut GraphBuilder, ty: AbstractValue, value: AbstractValue) -> Lowering<MaterializedValue> {
    let (ty, held) = (find_named_type(graph, ty).or_decline()?, graph.state.get_type(value));
    let holds = match held.native.filter(|_| held.is(Ty::NATIVE)) {
        Some(known) => is_instance(&graph.vm.types, ty, Value::ctype(known)),
        None if is_number_argument(graph, value) => expect_type(graph, value, Ty::NUMBER).map(|_| false)?,
        None => expect_type(graph, value, Ty::native(ty)).map(|_| true)?,
    };
    Ok(graph.b.create_literal(holds.into()))
}

/// The size of `ty` if it is complete and has no variable-length part, so that it cannot change.
fn get_fixed_size(types: &Types, ty: TypeId) -> Option<u64> {
    types.size_of(ty).filter(|_| !types.is_variable(ty))
}
