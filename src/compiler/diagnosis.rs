//! Narrows the vectorizer's reasons, which know only IR, to what the line at fault does in Lua.

#![expect(unsafe_code)]

use std::collections::BTreeSet;

use super::code::{Origin, recall_value};
use super::kernels::Remark;
use crate::arithmetic::Operator;
use crate::backend::Rejection;
use crate::heap::{Kind, tag};
use crate::interop::{Access, HostCallable, MemberPlan, ReadPlan, Route, WritePlan, host_type};
use crate::nodes::{Callee, Op, Proto, ProtoRef, naming, seen};
use crate::pointer::{Pointer, RegionId};
use crate::runtime::{Script, Vm};
use crate::types::TypeId;
use crate::vectorizer::VectorizationFailure::{
    Allocates, NotCounted, OpaqueCall, Recurrence, ScatteredStore, SharedStore,
};

/// `cause` is the node at fault, and `edge` is the loop's back edge.
pub fn narrow(vm: &Vm, reason: &Remark, cause: &Origin, edge: &Origin) -> Remark {
    let node = cause.node();
    let narrower = match (reason, node.op) {
        (Remark::Vectorizer(OpaqueCall | Allocates | SharedStore), _)
            if let Some(reason) = find_host_access(vm, cause) =>
        {
            Some(reason)
        }
        (Remark::Vectorizer(OpaqueCall), _) => work_of(vm, cause),
        // `math.random` steps its generator in place.
        (Remark::Vectorizer(SharedStore), Op::Call { .. }) => Some(call(vm, cause)),
        (Remark::Vectorizer(ScatteredStore), Op::SetMember { .. }) if node.has_seen(seen::TABLE) => {
            Some(Remark::SeparateTables)
        }
        (Remark::Backend(Rejection::MostlyGathers), _) if reads_fields_of_elements(edge) => {
            Some(Remark::SeparateTables)
        }
        (Remark::Vectorizer(Recurrence | NotCounted), _)
            if matches!(edge.node().op, Op::ForStep { .. }) && edge.node().has_seen(seen::FLOATS) =>
        {
            Some(Remark::FloatCounter)
        }
        (Remark::Vectorizer(Recurrence), _) => carried_local(cause, edge).map(Remark::NamedRecurrence),
        _ => None,
    };
    narrower.unwrap_or_else(|| reason.clone())
}

/// The host's function or container that a node uses.
fn find_host_access(vm: &Vm, cause: &Origin) -> Option<Remark> {
    let (node, profile) = (cause.node(), cause.node().profile(&vm.heap)?);
    let called = profile.callees.iter().filter_map(|callee| match *callee {
        Callee::Function { closure, .. } => recall_value(vm, closure, Kind::Closure)?.as_function(),
        _ => None,
    });
    let accessors = profile.handlers.entries().iter().filter_map(|plan| match plan.route {
        Route::Host { function, .. } => Some(function),
        Route::Metatable { .. } => None,
    });
    let event = if let Op::Arith { operator, .. } = node.op { Some(operator.event()) } else { None };
    let operand_tags = profile.overloads.entries().iter().flat_map(|overload| overload.type_tags);
    let operators = operand_tags.filter_map(|type_tag| {
        let is_native = u64::from(type_tag & 0xff) == tag::NATIVE;
        // SAFETY: the metamethod lookup reads only the pointer's type.
        let operand = is_native.then(|| unsafe { Pointer::new(TypeId(type_tag >> 8), RegionId::RAW, 0) })?;
        vm.metamethod(operand.into(), event?).as_function()
    });
    let mut callables = called.chain(accessors).chain(operators).filter_map(HostCallable::find);
    if let Some(name) = callables.find_map(|callable| callable.get_name().map(String::from)) {
        return Some(Remark::HostCall(name));
    }
    let reads = profile.reads.entries().iter().filter_map(|entry| match entry.plan {
        ReadPlan::Native(MemberPlan { ty, access: Access::Host(_), .. }) | ReadPlan::Entry(ty) => {
            Some((ty, entry.name))
        }
        _ => None,
    });
    let writes = profile.writes.entries().iter().filter_map(|entry| match entry.plan {
        WritePlan::Native(MemberPlan { ty, .. }) | WritePlan::Entry(ty) if entry.plan.is_partial() => {
            Some((ty, entry.name))
        }
        _ => None,
    });
    let member = reads.chain(writes).find(|&(ty, _)| host_type(&vm.types, ty).is_some());
    let member = member.map(|(ty, name)| format!("{}.{}", vm.types.name_of(ty).trim_start_matches("struct "), name));
    let entry = || profile.maps.first().map(|&ty| format!("{}[key]", vm.types.name_of(ty)));
    member.or_else(entry).map(Remark::HostMember)
}

/// What makes a node leave compiled code.
fn work_of(vm: &Vm, cause: &Origin) -> Option<Remark> {
    let node = cause.node();
    Some(match node.op {
        Op::Call { .. } => call(vm, cause),
        Op::Iterate { .. } if node.has_seen(seen::NEXT) => Remark::Pairs,
        Op::Iterate { .. } => Remark::Iterator,
        Op::Concat { .. } => Remark::Concatenates,
        Op::NewTable { .. } | Op::InitElements { .. } | Op::Closure { .. } => Remark::Vectorizer(Allocates),
        Op::GetMember { name, .. } | Op::SetMember { name, .. } => Remark::GenericMember(name.to_string()),
        Op::SetIndex { .. } if node.has_seen(seen::ELEMENT) && follows_constructor(cause) => Remark::FillsFromTable,
        Op::GetIndex { .. } | Op::SetIndex { .. } if node.has_seen(seen::HANDLED) => Remark::Metamethod,
        _ if node.has_seen(seen::OTHER) => Remark::Metamethod,
        Op::Arith { operator: Operator::Pow, .. } => Remark::Power,
        Op::Arith { operator: Operator::Mod, .. } => Remark::FloatRemainder,
        Op::GetIndex { .. } | Op::SetIndex { .. } if node.has_seen(seen::HASHED) => Remark::HashedKey,
        Op::SetIndex { .. } if node.has_seen(seen::HOLE) => Remark::GrowsTable,
        Op::Length { .. } if leads_to_append(cause) => Remark::GrowsTable,
        Op::Length { .. } => Remark::TableLength,
        _ => return None,
    })
}

/// Whether a loop takes tables out of an array, and reads their fields.
fn reads_fields_of_elements(edge: &Origin) -> bool {
    let Some((tree, header)) = edge.proto.tree().and_then(|tree| Some((tree, tree.target_of(edge.node)?))) else {
        return false;
    };
    let mut elements = BTreeSet::new();
    tree.nodes[header..edge.node].iter().any(|node| {
        let is_field = matches!(node.op, Op::GetMember { .. }) && node.has_seen(seen::TABLE);
        let is_of_element = is_field && node.op.reads().any(|slot| elements.contains(&slot));
        for slot in node.op.writes() {
            match node.op {
                Op::GetIndex { .. } | Op::Iterate { .. } => elements.insert(slot),
                _ => elements.remove(&slot),
            };
        }
        is_of_element
    })
}

fn follows_constructor(cause: &Origin) -> bool {
    let before = cause.proto.tree().and_then(|tree| tree.nodes.get(cause.node.checked_sub(1)?));
    before.is_some_and(|node| matches!(node.op, Op::NewTable { .. } | Op::InitField { .. } | Op::InitElements { .. }))
}

/// Whether a node is the `#t` of `t[#t + 1] = x`.
fn leads_to_append(cause: &Origin) -> bool {
    let Some(tree) = cause.proto.tree() else { return false };
    let mut rest_of_line = (cause.node..tree.nodes.len()).take_while(|&at| tree.lines[at] == cause.line());
    rest_of_line.any(|at| matches!(tree.nodes[at].op, Op::SetIndex { .. }) && tree.nodes[at].has_seen(seen::HOLE))
}

fn call(vm: &Vm, cause: &Origin) -> Remark {
    let callees = cause.node().profile(&vm.heap).map_or(&[][..], |profile| &profile.callees);
    match *callees {
        [Callee::Function { body, .. }]
            if let Some(proto) = vm.heap.recall(body, Kind::Opaque).and_then(|body| body.downcast::<Proto>()) =>
        {
            return not_inlined(proto);
        }
        [Callee::Ctype(_)] => return Remark::Vectorizer(Allocates),
        [_, _, ..] => return Remark::ManyCallees,
        _ => {}
    }
    let name = cause.node().native_callee(vm, &cause.proto);
    match name.or_else(|| Some(cause.proto.callee_name(&cause.node().site)?.text.into())).as_deref() {
        Some("table.insert") => Remark::GrowsTable,
        Some("ffi.new") => Remark::Vectorizer(Allocates),
        Some("pcall" | "xpcall") => Remark::ProtectedCall,
        Some("string.sub") => Remark::Substring,
        Some(name) => Remark::NativeCall(name.into()),
        None => Remark::Vectorizer(OpaqueCall),
    }
}

fn not_inlined(callee: ProtoRef) -> Remark {
    let name = callee.name().into();
    if callee.loops().is_empty() { Remark::LargeCall(name) } else { Remark::LoopingCall(name) }
}

/// The local from outside the loop that it assigns, if there is only one or if `cause` reads only one.
fn carried_local(cause: &Origin, edge: &Origin) -> Option<String> {
    let tree = edge.proto.tree()?;
    let header = tree.target_of(edge.node)?;
    // The node before the header is outside the loop, and a `for` loop's own variables have no name there.
    let name = |slot| naming::local(&edge.proto, header.checked_sub(1)?, slot).filter(|name| !name.starts_with(b"("));
    let written: BTreeSet<usize> = tree.nodes[header..edge.node].iter().flat_map(|node| node.op.writes()).collect();
    let mut assigned: Vec<_> = written.into_iter().filter_map(|slot| Some((slot, name(slot)?))).collect();
    if assigned.len() > 1 {
        assigned.retain(|&(slot, _)| cause.proto == edge.proto && cause.node().op.reads().any(|read| read == slot));
    }
    if let [(_, name)] = assigned[..] { Some(String::from_utf8_lossy(name).into()) } else { None }
}
