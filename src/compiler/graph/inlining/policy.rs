//! Which calls to inline.

use crate::compiler::code::Form;
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::state::BaseCase;
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::AbstractValue;
use crate::heap::Value;
use crate::nodes::{self, Callee, Op, Operand, Proto, ProtoRef, Tree, seen};

/// A function with no more nodes than this that have run costs less to inline than to call.
pub(super) const MAX_TINY_NODES: usize = 16;
const MAX_INLINED_NODES: usize = 160;
const MAX_REPEATED_NODES: usize = 80;
/// The nodes that one unit may take in from functions that are not tiny, and from all.
const NODE_BUDGET: usize = 700;
const TINY_NODE_BUDGET: usize = 2500;
/// A graph that makes calls anyway takes in only tiny functions once it has this many values. More would cost time and
/// memory to compile, and run no faster.
const MAX_VALUES_WITH_CALLS: usize = 3000;
const MAX_EXTRA_ARGUMENTS: usize = 16;
const MAX_INLINING_DEPTH: usize = 10;
/// A function is inlined in itself once if it is this small, which halves the calls of a recursion.
const MAX_RECURSIVE_NODES: usize = 40;
/// The most nodes before the test, and after it.
pub(super) const MAX_BASE_CASE_NODES: usize = 16;

impl BaseCase {
    fn of(proto: ProtoRef) -> Option<Self> {
        let tree = proto.tree().filter(|_| !proto.function().is_vararg)?;
        let test = tree.nodes.iter().take(MAX_BASE_CASE_NODES).position(|node| !is_straight(node.op))?;
        let is_parameter = |slot: nodes::Slot| {
            slot.index() < proto.parameters
                && !tree.nodes[..test].iter().any(|it| it.op.writes().contains(&slot.index()))
        };
        let is_known = |operand| !matches!(operand, Operand::Slot(slot) if !is_parameter(slot));
        match tree.nodes[test].op {
            Op::Test { value, .. } if is_parameter(value) => {}
            Op::Compare { left, right, .. } if is_known(left) && is_known(right) => {}
            _ => return None,
        }
        let side = [test + 1, tree.target_of(test)?].into_iter().find(|&side| returns_soon(tree, side))?;
        let is_entered_again = (0..tree.nodes.len()).any(|index| tree.target_of(index).is_some_and(|to| to <= test));
        (!is_entered_again).then_some(Self { test, side })
    }
}

pub(super) fn count_executed_nodes(proto: ProtoRef) -> Option<usize> {
    let nodes = &proto.tree().filter(|tree| tree.nodes.len() <= 8 * MAX_INLINED_NODES)?.nodes;
    Some(nodes.iter().filter(|node| node.has_seen(seen::EXECUTED)).count()).filter(|&size| size > 0)
}

fn calls_itself(graph: &GraphBuilder, proto: ProtoRef) -> bool {
    let nodes = proto.tree().into_iter().flat_map(|tree| tree.nodes.iter());
    let mut callees = nodes.filter_map(|node| node.profile(&graph.vm.heap)).flat_map(|profile| &profile.callees);
    callees.any(|callee| matches!(callee, Callee::Function { body, .. } if body & !1 == proto.address()))
}

pub fn find_proto(graph: &mut GraphBuilder, function: AbstractValue) -> Option<ProtoRef> {
    match graph.state.as_virtual(function) {
        Some(id) => {
            if let Form::Closure(proto) = graph.state.get_object(id).form {
                Some(proto)
            } else {
                None
            }
        }
        None => Proto::of(graph.as_constant(function)?.as_function()?),
    }
}

fn may_inline(graph: &GraphBuilder, proto: ProtoRef) -> bool {
    let is_barred = graph.vm.traces_functions || graph.denylist.never_inline.contains(&proto);
    !is_barred && count_executed_nodes(proto).is_some()
}

pub fn should_inline(graph: &GraphBuilder, proto: ProtoRef, arguments: &[AbstractValue]) -> bool {
    let Some(size) = count_executed_nodes(proto).filter(|_| may_inline(graph, proto)) else { return false };
    let has_loop = proto.tree().is_some_and(|tree| {
        tree.nodes
            .iter()
            .any(|node| matches!(node.op, Op::Repeat { .. } | Op::ForStep { .. }) && node.has_seen(seen::EXECUTED))
    });
    // A loop is compiled well enough where it is, unless it is handed something that only its caller knows, or is
    // small and starts again in each iteration of another.
    let is_repeated = size <= MAX_REPEATED_NODES && graph.frames.iter().any(|frame| !frame.active.is_empty());
    // One that is written out keeps its parameters, and a recursion would bring its copy of itself along.
    let is_repeated = is_repeated && !graph.is_exporting() && !calls_itself(graph, proto);
    let gains = arguments
        .iter()
        .any(|&argument| graph.state.as_virtual(argument).is_some() || graph.state.get_type(argument) == Ty::FUNCTION);
    // Only a caller knows how many extra arguments there are.
    let is_vararg = proto.function().is_vararg;
    if is_vararg && arguments.len() > proto.parameters + MAX_EXTRA_ARGUMENTS {
        return false;
    }
    let recursions = graph.frames.iter().filter(|frame| frame.proto == proto).count();
    let fits = match size {
        ..=MAX_TINY_NODES if !has_loop => graph.inlined_nodes + size <= TINY_NODE_BUDGET,
        _ if graph.b.counts.calls > 1 && graph.b.value_count() > MAX_VALUES_WITH_CALLS => false,
        _ => {
            size <= MAX_INLINED_NODES && graph.inlined_nodes + size <= if gains { 2 * NODE_BUDGET } else { NODE_BUDGET }
        }
    };
    fits && (gains || is_vararg || !has_loop || is_repeated || recursions > 0)
        && graph.frames.len() < MAX_INLINING_DEPTH
        && recursions <= usize::from(size <= MAX_RECURSIVE_NODES)
}

pub fn find_inlinable(graph: &GraphBuilder, handler: Value, arguments: &[AbstractValue]) -> Option<ProtoRef> {
    Proto::of(handler.as_function()?).filter(|&proto| should_inline(graph, proto, arguments))
}

/// The base case of a function that is calling itself.
pub fn find_base_case(graph: &GraphBuilder, proto: ProtoRef) -> Option<BaseCase> {
    let is_recursive = graph.frames.iter().any(|frame| frame.proto == proto);
    (is_recursive && may_inline(graph, proto)).then(|| BaseCase::of(proto))?
}

/// Whether the function being lowered is inlined in itself and has a base case, so that few of its calls are made.
pub fn is_near_base_case(graph: &GraphBuilder) -> bool {
    let (frame, callers) = graph.frames.split_last().expect("there is a root");
    callers.iter().any(|caller| caller.proto == frame.proto) && BaseCase::of(frame.proto).is_some()
}

/// Whether the node, in the usual case, only goes on to the next.
fn is_straight(op: Op) -> bool {
    use Op::*;
    matches!(
        op,
        Move { .. }
            | LoadNil { .. }
            | GetUpvalue { .. }
            | SetUpvalue { .. }
            | GetMember { .. }
            | SetMember { .. }
            | GetIndex { .. }
            | SetIndex { .. }
            | Arith { .. }
            | NewTable { .. }
            | InitField { .. }
            | InitElements { .. }
    )
}

fn returns_soon(tree: &Tree, mut index: usize) -> bool {
    for _ in 0..MAX_BASE_CASE_NODES {
        let node = &tree.nodes[index];
        index = match node.op {
            Op::Return { .. } => return node.has_seen(seen::EXECUTED),
            Op::Jump { .. } => tree.target_of(index).expect("a jump has a target"),
            op if is_straight(op) => index + 1,
            _ => break,
        };
    }
    false
}
