//! Direct calls of the host's functions, with unboxed arguments and no frame. See [`crate::interop::Passing`].

use std::mem::offset_of;
use std::rc::Rc;

use super::encode::encode_scalar;
use super::packed::pack_pieces;
use super::paths::{find_use_of_result, separate_until_use};
use super::structs::read_record;
use super::variant_names::{encode_variant_name, load_variant_name};
use super::views::{Location, check_aligned, get_qualified_type, locate_view, record_change};
use crate::compiler::alias::{CONTAINER, REGION_TABLE};
use crate::compiler::code::{BorrowedPlan, Cause, Form};
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{
    assign_results, check, check_nonzero, expect_type, expect_type_or_virtual, finish_with_results, fork, resume,
    suspend,
};
use crate::compiler::graph::decline::{Declined, Lowering, OrDecline, require};
use crate::compiler::graph::emitter::{Piece, WORD_SIZE};
use crate::compiler::graph::escape::{
    create_virtual_object, materialize_before_change, materialize_before_shared_borrow,
};
use crate::compiler::graph::state::Path;
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, V};
use crate::compiler::helpers;
use crate::heap::{Gc, Str, Value};
use crate::interop::{Access, BorrowedView, DirectSignature, HostCallable, Leaf, Passing, PathRef, construct_plan};
use crate::ir::{Alias, AliasSet, BinaryOp, CompareOp, Effects, Hint, Type};
use crate::nodes::Op;
use crate::pointer::{Region, Regions, Step};
use crate::runtime::{Vm, vm_layout};
use crate::types::{Content, Scalar, ScalarKind, TypeId};

/// An argument that is passed as a Rust reference.
struct Borrow {
    location: Location,
    ty: TypeId,
    is_exclusive: bool,
}

fn create_scalar_access(kind: ScalarKind) -> Access {
    Access::Scalar(Scalar { kind, strict: true, swapped: false })
}

/// The host's function that `function` is, and its signature, if it can be called directly.
pub fn find_direct_signature<'a>(
    graph: &GraphBuilder<'a>,
    function: Value,
) -> Option<(&'a HostCallable, DirectSignature)> {
    let callable = &**graph.borrow_object(HostCallable::find(function.as_function()?)?);
    (!graph.vm.is_short_of_stacks && !graph.vm.traces_functions).then_some(())?;
    Some((callable, (callable.describe)(graph.vm)?))
}

/// Ends the node being lowered with a direct call of `function`. Declines if the call must be made in the usual way.
pub fn call_host(graph: &mut GraphBuilder, function: Value, arguments: &[AbstractValue]) -> Lowering {
    let (callable, signature) = find_direct_signature(graph, function).or_decline()?;
    require(arguments.len() >= signature.parameters.len())?;
    let result_plan = match signature.result {
        Passing::Value { ty, .. } => Some(construct_plan(graph.vm, ty).or_decline()?),
        Passing::Text | Passing::Reference { .. } => return Err(Declined),
        _ => None,
    };
    let borrowed = match signature.result {
        Passing::Borrowed { view, .. } => {
            Some(plan_borrowed(graph, view, *signature.parameters.first().or_decline()?, arguments[0])?)
        }
        _ => None,
    };
    materialize_before_call(graph, &signature.parameters, arguments);
    let buffer = graph.store_in_buffer(&[], result_plan.as_ref().map_or(0, |plan| plan.size));
    let (mut words, mut borrows) = (vec![graph.b.embed_address(callable), buffer], Vec::new());
    for (&passing, &argument) in signature.parameters.iter().zip(arguments) {
        words.push(encode_argument(graph, passing, argument, &mut borrows)?);
    }
    let mut writes = AliasSet::NONE.with(Alias::Native);
    if let Some(changed) = check_borrows(graph, &borrows)? {
        record_change(graph, changed.location.base, changed.ty, callable.get_cause().as_ptr());
        writes = writes.with(CONTAINER);
    }
    graph.create_constant(function);
    graph.layout.native_stack = graph.layout.native_stack.max(Vm::HOST_STACK);
    let entry = graph.b.embed_address(signature.entry);
    let word = graph.b.call(entry, &words, Type::I64, Effects::Writes(writes));
    graph.state.record_side_effect();
    let (failure, exit) =
        (graph.b.embed_address(callable.failure.as_ptr()), graph.create_exit(Cause::HostFailure(callable)));
    graph.b.poll(failure, 0, exit);

    let proof = graph.b.pin();
    let result = match (signature.result, result_plan) {
        (_, Some(plan)) if plan.size <= WORD_SIZE => {
            let word = graph.b.tag_int(word).into();
            create_virtual_object(graph, Form::Packed(plan), vec![word])
        }
        (_, Some(plan)) => {
            let load =
                |&(offset, access)| graph.b.load_native(access, graph.root_function, buffer, offset, proof).into();
            let fields = plan.fields().iter().map(load).collect();
            create_virtual_object(graph, Form::Struct(plan), fields)
        }
        (Passing::Scalar(kind), _) => decode_result(graph, word, kind),
        (Passing::Size, _) => graph.b.tag_int(word).into(),
        (Passing::OptionalScalar(kind), _) => {
            let presence = graph.b.load_word(buffer, 0, Alias::Native, proof);
            let (is_nil, index) = (graph.b.compare_imm(CompareOp::Eq, presence, 0), graph.frame().index);
            let (present, nil): (Path, _) = (fork(graph, is_nil, Hint::Unknown), graph.b.create_nil());
            _ = finish_with_results(graph, &[nil]);
            resume(graph, present);
            graph.frame_mut().index = index;
            decode_result(graph, word, kind)
        }
        (Passing::Borrowed { is_optional, .. }, _) if let Some((plan, contents, receiver)) = borrowed => {
            let present = if is_optional { split_off_nil(graph, word) } else { proof };
            let count = graph.b.load_word(buffer, 0, Alias::Native, present);
            let mut fields: Vec<AbstractValue> =
                [word, count].map(|it| graph.b.tag_payload(it, Ty::INT, present).into()).into();
            let keys =
                arguments[1..].iter().filter(|&&key| graph.state.get_type(key).may_be(Ty::NUMBER.or(Ty::STRING)));
            fields.extend([receiver].iter().chain(keys));
            let reference = create_virtual_object(graph, Form::Borrowed(plan), fields);
            contents.map_or(reference, |path| create_virtual_object(graph, Form::Projected(path), vec![reference]))
        }
        (Passing::Variant(ty), _) => {
            let names = get_variant_names(graph, ty).expect("the type was described as a fieldless enum");
            let index = graph.b.zero_extend(word, 8);
            load_variant_name(graph, names, index, proof).into()
        }
        _ => return finish_with_results(graph, &[]),
    };
    finish_with_results(graph, &[result])
}

/// Describes a result that borrows from `receiver`. Returns that, the path to its contents if it reads as those, and the
/// checked receiver. Declines unless the result reads as a view without any check.
fn plan_borrowed(
    graph: &mut GraphBuilder,
    view: BorrowedView,
    passing: Passing,
    receiver: AbstractValue,
) -> Lowering<(Rc<BorrowedPlan>, Option<PathRef>, AbstractValue)> {
    let Passing::Reference { ty: receiver_type, is_exclusive } = passing else { return Err(Declined) };
    let ty = if view.is_writable { view.ty } else { graph.vm.types.const_of(view.ty).ok().or_decline()? };
    let contents = graph.metadata.get_paths(&graph.vm.types, ty).and_then(|paths| paths.contents.as_ref());
    let is_view = contents.map_or(graph.vm.types.scalar_of(ty).is_none(), |path| {
        matches!(path.leaf, Leaf::View)
            && path.projection.steps.iter().all(|step| matches!(step, Step::Slice { .. } | Step::Pointer))
    });
    // A struct that has not been allocated would be passed as a copy.
    let is_temporary = graph.state.as_virtual(receiver).is_some() && !graph.state.is_virtual_view(receiver);
    require(is_view && !is_temporary)?;
    let receiver =
        expect_type_or_virtual(graph, receiver, Ty::native(get_qualified_type(graph, receiver_type, receiver)))?;
    let plan = BorrowedPlan { ty, view, is_receiver_exclusive: is_exclusive };
    Ok((Rc::new(plan), contents.map(PathRef::new), receiver))
}

/// Ends the node with nil where `address` is zero, and goes on elsewhere. Returns the evidence that it is not.
fn split_off_nil(graph: &mut GraphBuilder, address: V) -> V {
    let (is_present, nil, index) =
        (graph.b.compare_imm(CompareOp::Ne, address, 0), graph.b.create_nil(), graph.frame().index);
    let is_expected = !graph.may_speculate() || find_use_of_result(graph, false).is_some();
    if !is_expected && !matches!(graph.node().op, Op::Compare { .. }) {
        // The call must not be repeated, so the exit is to the next node.
        let state = graph.state.clone();
        assign_results(graph, &[nil]);
        graph.frame_mut().index += 1;
        let exit = graph.create_exit(Cause::Guard);
        (graph.state, graph.frame_mut().index) = (state, index);
        return graph.b.guard(is_present, exit);
    }
    let (absent, partition) = (fork(graph, is_present, Hint::Unknown), graph.frame().partition);
    let present = suspend(graph);
    resume(graph, absent);
    separate_until_use(graph);
    _ = finish_with_results(graph, &[nil]);
    resume(graph, Path { partition, ..present });
    graph.frame_mut().index = index;
    separate_until_use(graph);
    graph.b.pin()
}

/// Creates the virtual strings and references that the call could invalidate.
fn materialize_before_call(graph: &mut GraphBuilder, parameters: &[Passing], arguments: &[AbstractValue]) {
    let mut shared = Vec::new();
    for (&passing, &argument) in parameters.iter().zip(arguments) {
        match passing {
            Passing::Reference { ty, .. } if is_plain_type(graph, ty) => {}
            Passing::Reference { is_exclusive: true, .. } => materialize_before_change(graph, argument),
            Passing::Reference { .. } => shared.push(argument),
            _ => {}
        }
    }
    if !shared.is_empty() {
        materialize_before_shared_borrow(graph, &shared);
    }
}

fn get_variant_names<'a>(graph: &GraphBuilder<'a>, ty: TypeId) -> Option<&'a [Gc<Str>]> {
    let Leaf::Name { names, .. } = &graph.metadata.get_paths(&graph.vm.types, ty)?.contents.as_ref()?.leaf else {
        return None;
    };
    Some(names)
}

/// Checks that `argument` converts as `passing` says, and returns its word.
fn encode_argument(
    graph: &mut GraphBuilder,
    passing: Passing,
    argument: AbstractValue,
    borrows: &mut Vec<Borrow>,
) -> Lowering<V> {
    Ok(match passing {
        Passing::Scalar(ScalarKind::Bool) => {
            let truth = graph.is_truthy(argument);
            graph.b.bool_to_int(truth)
        }
        Passing::Scalar(kind) => {
            let bits = encode_scalar(graph, create_scalar_access(kind), argument)?;
            if kind.is_float() { graph.b.float_to_bits(bits) } else { bits }
        }
        Passing::Size => {
            let (size, zero) = (encode_scalar(graph, create_scalar_access(ScalarKind::I64), argument)?, graph.b.int(0));
            let is_size = graph.b.le(zero, size);
            check(graph, is_size);
            size
        }
        Passing::Variant(ty) => encode_variant_name(graph, get_variant_names(graph, ty).or_decline()?, argument)?,
        Passing::Text => {
            let string = expect_type(graph, argument, Ty::STRING)?;
            let verdict = graph.b.call_pure_helper(helpers::IS_UTF8, [string.payload], string.proof);
            check_nonzero(graph, verdict);
            string.payload
        }
        Passing::Value { ty, accepts_number } => {
            let size = graph.vm.types.size_of(ty).or_decline()?;
            let pieces = if accepts_number && graph.state.get_type(argument).is(Ty::NUMBER) {
                let plan = construct_plan(graph.vm, ty).or_decline()?;
                let splat = plan
                    .fields()
                    .iter()
                    .map(|&(at, access)| Some((at, access, encode_scalar(graph, access, argument).ok()?)));
                splat.collect::<Option<_>>().or_decline()?
            } else {
                read_argument(graph, ty, argument)?
            };
            if size <= WORD_SIZE { pack_pieces(graph, &pieces) } else { graph.store_in_buffer(&pieces, size) }
        }
        Passing::Reference { ty, is_exclusive } => {
            let alignment = graph.vm.types.align_of(ty);
            let is_temporary = graph
                .state
                .as_virtual(argument)
                .is_some_and(|id| matches!(graph.state.get_object(id).form, Form::Struct(_) | Form::Packed(_)));
            if is_temporary && !is_exclusive && alignment <= WORD_SIZE && is_plain_type(graph, ty) {
                let pieces = read_argument(graph, ty, argument)?;
                return Ok(graph.store_in_buffer(&pieces, graph.vm.types.size_of(ty).or_decline()?));
            }
            let location = match is_exclusive {
                true => locate_view(graph, argument, ty, Region::WRITE)?,
                false => locate_view(graph, argument, get_qualified_type(graph, ty, argument), Region::READ)?,
            };
            check_aligned(graph, location, alignment);
            borrows.push(Borrow { location, ty, is_exclusive });
            location.address
        }
        Passing::Nothing | Passing::OptionalScalar(_) | Passing::Borrowed { .. } => return Err(Declined),
    })
}

fn read_argument(graph: &mut GraphBuilder, ty: TypeId, argument: AbstractValue) -> Lowering<Vec<Piece>> {
    read_record(
        graph,
        Access::View(ty),
        u32::try_from(graph.vm.types.size_of(ty).or_decline()?).ok().or_decline()?,
        argument,
    )
}

fn is_plain_type(graph: &GraphBuilder, ty: TypeId) -> bool {
    graph.vm.types.content(ty) == Content::Plain
}

/// Checks that the references may exist together. Returns the one through which containers may change, if any.
fn check_borrows<'a>(graph: &mut GraphBuilder, borrows: &'a [Borrow]) -> Lowering<Option<&'a Borrow>> {
    let are_plain = borrows.iter().all(|borrow| is_plain_type(graph, borrow.ty));
    if !borrows.iter().any(|borrow| borrow.is_exclusive) {
        if !are_plain {
            let offset = vm_layout::REGIONS_OFFSET + offset_of!(Regions, exclusive_pin_count);
            let pin_count = graph.b.load_context(offset, REGION_TABLE);
            let has_no_pins = graph.b.compare_imm(CompareOp::Eq, pin_count, 0);
            check(graph, has_no_pins);
        }
        return Ok(None);
    } else if !are_plain {
        // One reference may lead into a container that another holds, which only the locks detect.
        return (borrows.len() == 1).then_some(borrows.first()).or_decline();
    }
    for (index, first) in borrows.iter().enumerate() {
        for second in borrows[..index].iter().filter(|second| first.is_exclusive || second.is_exclusive) {
            let (first_size, second_size) =
                (graph.vm.types.size_of(first.ty).or_decline()?, graph.vm.types.size_of(second.ty).or_decline()?);
            let distance = graph.b.sub(second.location.address, first.location.address);
            let biased = graph.b.binary_imm(BinaryOp::Add, distance, second_size as i64 - 1);
            let overlaps = graph.b.compare_imm(CompareOp::Below, biased, (first_size + second_size) as i64 - 1);
            let is_disjoint = graph.b.not(overlaps);
            check(graph, is_disjoint);
        }
    }
    Ok(None)
}

/// The value of a result that travels as [`Passing::Scalar`].
fn decode_result(graph: &mut GraphBuilder, word: V, kind: ScalarKind) -> AbstractValue {
    let value = if kind.is_float() { graph.b.bits_to_float(word) } else { word };
    graph.b.decode_stored_value(create_scalar_access(kind), value).into()
}
