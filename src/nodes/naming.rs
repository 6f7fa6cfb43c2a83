//! What a program calls the value in a slot, for messages: `local 'x'`, `field 'y'`, `method 'move'`.

use std::borrow::Cow;

use super::{Comparison, Op, Operand, Owner, Proto, Tree};
use crate::heap::{Event, Value, tag};
use crate::runtime::Name;

fn name<'a>(role: &'static str, text: impl Into<Cow<'a, str>>) -> Option<Name<'a>> {
    Some(Name { role, text: text.into() })
}

pub fn upvalue(proto: &Proto, index: u16) -> Option<Name<'_>> {
    let text = String::from_utf8_lossy(&proto.source.chunk[proto.function().upvalues[usize::from(index)].name]);
    name("upvalue", if proto.source.stripped { "?".into() } else { text })
}

/// The local that is in `slot` when the node at `index` starts.
pub fn local(proto: &Proto, index: usize, slot: usize) -> Option<&[u8]> {
    let tree = proto.tree().filter(|_| !proto.source.stripped)?;
    let found = tree.locals.iter().find(|local| local.slot.index() == slot && local.nodes.contains(&index))?;
    Some(&tree.source.chunk[found.name])
}

/// The node that last wrote `slot` on every path to the one at `index`.
fn producer(tree: &Tree, index: usize, slot: usize) -> Option<usize> {
    let writer = (0..index).rev().find(|&at| tree.nodes[at].op.writes().contains(&slot))?;
    let jumped_over = (0..writer).any(|at| tree.target_of(at).is_some_and(|target| target > writer && target <= index));
    (!jumped_over).then_some(writer)
}

fn owner(proto: &Proto, index: usize, owner: Owner) -> Option<Name<'_>> {
    match owner {
        Owner::Slot(slot) => in_slot(proto, index, slot.index(), true),
        Owner::Upvalue(upvalue_index) => upvalue(proto, upvalue_index),
    }
}

/// With `variables_only`, members are not named, which keeps a long chain of them from recursing.
fn in_slot(proto: &Proto, index: usize, slot: usize, variables_only: bool) -> Option<Name<'_>> {
    if let Some(text) = local(proto, index, slot) {
        return name("local", String::from_utf8_lossy(text));
    }
    let tree = proto.tree()?;
    let at = producer(tree, index, slot)?;
    let member = |of: Owner, text: String| {
        let is_global = owner(proto, at, of).is_some_and(|name| name.text == "_ENV");
        name(if is_global { "global" } else { "field" }, text)
    };
    let constant = tree.nodes[at].constant;
    match tree.nodes[at].op {
        Op::Move { from: Operand::Slot(from), .. } | Op::GetCaptured { local: from, .. } if from.index() < slot => {
            in_slot(proto, at, from.index(), variables_only)
        }
        Op::GetUpvalue { index, .. } => upvalue(proto, index),
        _ if variables_only => None,
        Op::Move { from: Operand::Constant, .. } => name("constant", constant.as_string()?.to_string()),
        Op::GetMember { to, method: true, name: text, .. } if to.index() == slot => name("method", text.to_string()),
        Op::GetMember { owner, method: false, name: text, .. } => member(owner, text.to_string()),
        Op::GetIndex { key: Operand::Constant, .. } if constant.tag() == tag::INT => name("field", "integer index"),
        Op::GetIndex { owner, .. } => member(Owner::Slot(owner), "?".into()),
        _ => None,
    }
}

/// The name of the first operand of the node at `index` that holds `value`.
pub(super) fn operand<'a>(proto: &'a Proto, index: usize, slots: &[Value], value: Value) -> Option<Name<'a>> {
    let node = &proto.tree()?.nodes[index];
    let candidates = match node.op {
        Op::GetMember { owner: Owner::Upvalue(at), .. } | Op::SetMember { owner: Owner::Upvalue(at), .. } => {
            return upvalue(proto, at);
        }
        Op::GetIndex { .. } | Op::SetIndex { .. } | Op::SetMember { .. } => 1,
        _ => usize::MAX,
    };
    match node.op.reads().take(candidates).find(|&slot| slots.get(slot).is_some_and(|held| held.is(value))) {
        Some(slot) => in_slot(proto, index, slot, false),
        None => name("constant", node.constant.as_string().filter(|_| node.constant.is(value))?.to_string()),
    }
}

/// The name of what the node at `index` calls.
pub(super) fn callee(proto: &Proto, index: usize) -> Option<Name<'_>> {
    let event = match proto.tree()?.nodes[index].op {
        Op::Call { callee, .. } => return in_slot(proto, index, callee.index(), false),
        Op::Iterate { .. } => return name("for iterator", "for iterator"),
        Op::GetMember { .. } | Op::GetIndex { .. } => Event::Index,
        Op::SetMember { .. } | Op::SetIndex { .. } => Event::NewIndex,
        Op::Arith { operator, .. } => operator.event(),
        Op::Length { .. } => Event::Len,
        Op::Concat { .. } => Event::Concat,
        Op::Compare { comparison: Comparison::Equal, .. } => Event::Eq,
        Op::Compare { comparison: Comparison::Less, .. } => Event::Lt,
        Op::Compare { comparison: Comparison::LessOrEqual, .. } => Event::Le,
        Op::Close { .. } => Event::Close,
        _ => return None,
    };
    name("metamethod", &event.name()[2..])
}
