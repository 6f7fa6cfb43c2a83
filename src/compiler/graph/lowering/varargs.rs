//! `...`. An inlined function knows its extra arguments. Elsewhere a node is compiled for each length that it has seen.

use crate::compiler::alias::{SLOT, VALUE_BYTES};
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{check, continue_at_next, expect_type, finish_with_results, try_alternatives};
use crate::compiler::graph::decline::{Declined, Lowering, OrDecline, require};
use crate::compiler::graph::state::{Partition, PendingResults};
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, V};
use crate::heap::{Value, table_layout};
use crate::ir::{BinaryOp, CompareOp};
use crate::nodes::{self, Lengths, Op, Run, Wanted};
use crate::runtime::link;

/// The next node is compiled again for each length.
const MAX_LENGTH_CASES: usize = 3;

/// The address of the root's extra arguments, their number, and the evidence for both.
fn load_varargs(graph: &mut GraphBuilder) -> (V, V, V) {
    let proof = graph.root_function.proof;
    let record = graph.b.load_value(graph.b.base, -(link::RECORD_SLOTS as i32 + 1) * VALUE_BYTES, SLOT, proof);
    (record.tag, record.payload, proof)
}

/// The root's extra argument at `position`, from zero, or nil.
fn load_extra_argument(graph: &mut GraphBuilder, position: V) -> AbstractValue {
    let (first, count, proof) = load_varargs(graph);
    let (offset, is_given) =
        (graph.b.binary_imm(BinaryOp::Mul, position, VALUE_BYTES.into()), graph.b.below(position, count));
    let (given, nil) = (graph.b.add(first, offset), graph.b.int(table_layout::SlotAddress::NIL.address() as i64));
    let address = graph.b.select(is_given, given, nil);
    // The slots lie below the frame, where only `debug.setlocal` writes.
    graph.b.load_value(address, 0, SLOT, proof).into()
}

pub(super) fn lower_vararg(graph: &mut GraphBuilder, to: nodes::Slot, wanted: Wanted) -> Lowering {
    let values: Vec<AbstractValue> = match wanted {
        _ if graph.frames.len() > 1 => graph.state.slots[graph.frame().extra()].iter().map(|it| it.value).collect(),
        Wanted::All => return lower_select_of_varargs(graph).or_else(|_| lower_all_varargs(graph)),
        Wanted::Exactly(count) => Vec::from_iter((0..count).map(|position| {
            let position = graph.b.int(position.into());
            load_extra_argument(graph, position)
        })),
    };
    match wanted {
        Wanted::Exactly(count) => graph.set_slots(to, count.into(), &values),
        Wanted::All => graph.state.pending = PendingResults::Known(values),
    }
    continue_at_next(graph)
}

fn lower_all_varargs(graph: &mut GraphBuilder) -> Lowering {
    let (first, count, _) = load_varargs(graph);
    for_each_length(graph, graph.get_profile().or_decline()?.lengths, |graph, length| {
        let is_it = graph.b.compare_imm(CompareOp::Eq, count, length as i64);
        let proof = check(graph, is_it);
        let values = (0..length as i32).map(|at| graph.b.load_value(first, at * VALUE_BYTES, SLOT, proof).into());
        graph.state.pending = PendingResults::Known(values.collect());
        continue_at_next(graph)
    })
}

/// Lowers the node for each length, and keeps those paths apart through the next node, which takes the values.
pub fn for_each_length(
    graph: &mut GraphBuilder,
    lengths: Lengths,
    mut lower: impl FnMut(&mut GraphBuilder, usize) -> Lowering,
) -> Lowering {
    let lengths = lengths.all().filter(|all| all.len() <= MAX_LENGTH_CASES && graph.may_speculate()).or_decline()?;
    let is_switch = lengths.len() > 1;
    try_alternatives(graph, lengths, true, |graph, length| {
        if is_switch {
            graph.frame_mut().partition = Partition { id: graph.create_id(), until: graph.frame().index + 1 };
        }
        lower(graph, length)
    })
}

pub fn is_count_selector(graph: &mut GraphBuilder, selector: AbstractValue) -> bool {
    graph.as_constant(selector).and_then(Value::as_string).is_some_and(|text| graph.get_bytes(text) == b"#")
}

/// The position, from zero, of the first value that a positive selector picks.
pub fn expect_selected_position(graph: &mut GraphBuilder, selector: AbstractValue) -> Lowering<V> {
    let (index, zero) = (expect_type(graph, selector, Ty::INT)?.payload, graph.b.int(0));
    let is_positive = graph.b.lt(zero, index);
    check(graph, is_positive);
    Ok(graph.b.binary_imm(BinaryOp::Sub, index, 1))
}

/// The root's `select(n, ...)` for one value, and `select("#", ...)`, without copying the arguments.
fn lower_select_of_varargs(graph: &mut GraphBuilder) -> Lowering {
    let call = graph.frame().index + 1;
    let Op::Call { callee, arguments: Run { first, count: 1, .. }, wanted } = graph.frame().tree.nodes[call].op else {
        return Err(Declined);
    };
    let function = graph.as_constant(graph.get_slot(callee)).or_decline()?.as_function().or_decline()?;
    require(function.get_builtin_name() == Some("select") && graph.may_speculate())?;
    let result = if is_count_selector(graph, graph.get_slot(first)) {
        let count = load_varargs(graph).1;
        graph.b.tag_int(count).into()
    } else {
        require(wanted == Wanted::Exactly(1))?;
        let position = expect_selected_position(graph, graph.get_slot(first))?;
        load_extra_argument(graph, position)
    };
    graph.frame_mut().index = call;
    finish_with_results(graph, &[result])
}
