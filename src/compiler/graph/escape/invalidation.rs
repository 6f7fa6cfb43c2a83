//! Materialization of the virtual views and strings that a change of the host's containers would invalidate.

use super::liveness::is_slot_dead;
use super::objects::materialize;
use crate::compiler::code::Form;
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::state::VirtualObject;
use crate::compiler::graph::value::AbstractValue;
use crate::pointer::KeyKind;

/// Creates the virtual objects that `is_selected` accepts and that may still be used, except the references on the paths
/// to `targets`.
fn materialize_matching(graph: &mut GraphBuilder, targets: &[AbstractValue], is_selected: fn(&Form) -> bool) {
    if !graph.state.objects.values().any(|object| is_selected(&object.form)) {
        return;
    }
    for position in 0..graph.state.slots.len() {
        let id = graph.state.as_virtual(graph.state.slots[position].value);
        if id.is_some_and(|id| graph.state.get_object(id).form.is_derived()) && is_slot_dead(graph, position) {
            let nil = graph.b.create_nil();
            graph.set_slot_at(position, nil);
        }
    }
    let on_path = graph.state.find_reachable_objects(targets.into());
    let live = graph.state.find_reachable_objects(graph.state.roots().chain(targets.iter().copied()).collect());
    let selected = graph.state.objects.iter().filter(|&(id, VirtualObject { form, .. })| {
        is_selected(form) && live.contains(id) && !(form.is_view() && on_path.contains(id))
    });
    for id in selected.map(|(&id, _)| id).collect::<Vec<_>>() {
        materialize(graph, AbstractValue::Virtual(id));
    }
}

/// A change through `target` may free the memory of a virtual string, or of a reference that a method has returned.
pub fn materialize_before_change(graph: &mut GraphBuilder, target: AbstractValue) {
    materialize_matching(graph, &[target], |form| matches!(form, Form::Text | Form::Borrowed(_)));
}

/// Through shared references to `targets`, the host may free what it has returned from an exclusive one.
pub fn materialize_before_shared_borrow(graph: &mut GraphBuilder, targets: &[AbstractValue]) {
    let is_exclusive = |form: &Form| matches!(form, Form::Borrowed(plan) if plan.is_receiver_exclusive);
    materialize_matching(graph, if targets.len() == 1 { targets } else { &[] }, is_exclusive);
}

/// A loop's poll can collect and run the host's code without updating the loop's state. That would leave a virtual
/// string or reference dangling, and would free a key that only a virtual view holds.
pub fn materialize_before_loop(graph: &mut GraphBuilder) {
    materialize_matching(graph, &[], |form| match form {
        Form::Projected(path) => path.with_projection(|projection| projection.key_kind) == Some(KeyKind::Text),
        _ => matches!(form, Form::Text | Form::Borrowed(_)),
    });
    graph.state.drop_unreachable_objects();
}
