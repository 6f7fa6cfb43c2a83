//! `pcall` and `xpcall` of a function that is inlined and calls nothing.
//!
//! Such code raises nothing, since whatever would is left to the tree. So only an exit has to protect anything, and it
//! makes the frame of the `pcall` then.

use super::inline::inline_call_as;
use super::policy::{find_proto, should_inline};
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{check, expect_type};
use crate::compiler::graph::decline::{Declined, Lowering, OrDecline};
use crate::compiler::graph::state::CallKind;
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue};
use crate::heap::Kind;
use crate::nodes::{Callee, Op, Proto, ProtoRef};
use crate::runtime::link;

/// `own` is how many of the arguments the builtin takes for itself: the function, and perhaps a handler.
pub fn inline_protected_call(graph: &mut GraphBuilder, own: usize, arguments: &[AbstractValue]) -> Lowering {
    let Op::Call { callee, .. } = graph.node().op else { return Err(Declined) };
    let (mut kept, passed) =
        arguments.split_at_checked(own).map(|(kept, passed)| (kept.to_vec(), passed)).or_decline()?;
    let proto = find_proto(graph, kept[0]).or_else(|| {
        let &[Callee::Function { body, .. }] = &graph.get_profile()?.subjects[..] else { return None };
        graph.vm.heap.recall(body, Kind::Opaque)?.downcast::<Proto>()
    });
    let proto = proto
        .filter(|&it| should_inline(graph, it, passed) && !graph.denylist.never_protected.contains(&it))
        .or_decline()?;
    if find_proto(graph, kept[0]).is_none() {
        kept[0] = check_body(graph, kept[0], proto)?.into();
    }
    if kept.get(1).is_some_and(|&handler| graph.state.get_type(handler) != Ty::FUNCTION) {
        kept[1] = expect_type(graph, kept[1], Ty::FUNCTION)?.into();
    }
    let position = graph.get_position(callee);
    let builtin = graph.get_slot(callee);
    graph.state.slots.truncate(position);
    graph.push_call_slots(position, builtin, &kept);
    inline_call_as(graph, CallKind::Protected(own), position + 1 + own + link::RECORD_SLOTS, proto, kept[0], passed)
}

/// Checks that `function` is a closure of `proto`.
pub fn check_body(graph: &mut GraphBuilder, function: AbstractValue, proto: ProtoRef) -> Lowering<MaterializedValue> {
    let function = expect_type(graph, function, Ty::FUNCTION)?;
    let same = graph.b.has_body(function, proto.address());
    let proof = check(graph, same);
    Ok(MaterializedValue { proof: graph.b.join(function.proof, proof), ..function })
}
