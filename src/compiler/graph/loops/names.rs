//! Records the names of a loop's variables, for kernel export. Their values are appended to the exit at the loop's
//! entry, since the passes keep an exit's values up to date.

use crate::compiler::code::variables::{Parts, Variable};
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::state::AbstractState;
use crate::compiler::graph::value::{AbstractValue, V};
use crate::ir;
use crate::nodes::{Op, for_slot, naming};

pub(super) fn record_peeled(graph: &mut GraphBuilder, id: usize) {
    if graph.is_exporting() {
        graph.layout.names.peeled.push((graph.frame().proto, graph.frame().loops[id].end));
    }
}

/// Lists the variables in `exit`, which is at the entry of a loop of the frame being lowered.
pub(super) fn name_variables(graph: &mut GraphBuilder, exit: ir::Exit, id: usize, header: &AbstractState) {
    if !graph.is_exporting() {
        return;
    }
    let mut named = Vec::new();
    for frame in &graph.frames {
        for slot in 0..frame.tree.frame_size {
            let name = naming::local(&frame.proto, frame.index, slot).filter(|name| !name.starts_with(b"("));
            named.extend(name.map(|name| (frame.base + slot, String::from_utf8_lossy(name).into_owned(), false)));
        }
    }
    if let Op::ForStep { state, .. } = graph.frame().tree.nodes[graph.frame().loops[id].edge].op {
        let variable = graph.get_position(state.plus(for_slot::VARIABLE));
        let name = named.iter().find(|it| it.0 == variable).map_or("index".into(), |it| it.1.clone());
        named.push((graph.get_position(state.plus(for_slot::LAST)), name, true));
    }
    let mut variables = Vec::new();
    for (position, name, is_limit) in named {
        let abstract_value = |state: &AbstractState| state.slots.get(position).map(|slot| slot.value);
        let (Some(AbstractValue::Materialized(first)), Some(AbstractValue::Materialized(later))) =
            (abstract_value(&graph.state), abstract_value(header))
        else {
            continue;
        };
        let mut list = |value: V| {
            graph.b[exit].values.push(value);
            graph.b[exit].values.len() - 1
        };
        variables.push(Variable {
            name,
            is_limit,
            listed: Parts { tag: list(first.tag), payload: list(first.payload), detail: first.detail.map(list) },
            payload: first.payload,
            at_header: Parts { tag: later.tag, payload: later.payload, detail: later.detail },
            sort: later.ty.to_sort(),
        });
    }
    graph.layout.names.variables.insert(graph.b[exit].id, variables);
}
