//! A function's tree as text, for `--emit tree`: each statement with its children indented under it, and their states.

use std::fmt::{self, Write};

use super::{Node, Op, Operand, Owner, Proto, Run, Tree, seen};
use crate::interop::SiteState;

/// Deeper children are not indented further, so that the text stays linear in size.
const DEEPEST_INDENT: usize = 32;

fn state(node: &Node) -> String {
    if !node.has_seen(seen::EXECUTED) {
        return "uninitialized".into();
    }
    let flags: &[(u16, &str)] = match node.op {
        Op::GetMember { .. } | Op::SetMember { .. } => {
            return match node.get_member_state() {
                (SiteState::Cached, entries) => format!("cached {entries}"),
                (state, _) => format!("{state:?}").to_lowercase(),
            };
        }
        Op::Arith { .. } | Op::Compare { .. } | Op::Length { .. } | Op::ForEnter { .. } | Op::ForStep { .. } => &[
            (seen::INTS, "integers"),
            (seen::FLOATS, "floats"),
            (seen::INT_FLOAT | seen::FLOAT_INT, "mixed"),
            (seen::STRINGS, "strings"),
            (seen::TABLES, "tables"),
            (seen::NATIVES, "pointers"),
            (seen::IDENTITIES, "identities"),
            (seen::OTHER, "general"),
        ],
        Op::GetIndex { .. } | Op::SetIndex { .. } => &[
            (seen::ARRAY, "array"),
            (seen::HASHED, "hash"),
            (seen::ELEMENT, "native element"),
            (seen::NAMED, "native member"),
            (seen::OTHER, "general"),
        ],
        Op::Iterate { .. } => &[(seen::NEXT, "next"), (seen::IPAIRS, "ipairs"), (seen::CALLED, "call")],
        _ => &[],
    };
    flags.iter().filter(|(flag, _)| node.has_seen(*flag)).map(|(_, word)| *word).collect::<Vec<_>>().join(", ")
}

fn describe(node: &Node) -> String {
    let operand = |operand| match operand {
        Operand::Slot(slot) => slot.to_string(),
        Operand::Constant => format!("{:?}", node.constant),
    };
    let owned = |owner| match owner {
        Owner::Slot(slot) => slot.to_string(),
        Owner::Upvalue(index) => format!("u{index}"),
    };
    let run = |run: Run| {
        let fixed = (0..run.count.into()).map(|index| run.first.plus(index).to_string());
        fixed.chain(run.spread.then(|| "...".into())).collect::<Vec<_>>().join(", ")
    };
    match node.op {
        Op::Move { to, from } => format!("{to} = {}", operand(from)),
        Op::LoadNil { first, count } => format!("{} = nil", run(Run { first, count, spread: false })),
        Op::GetUpvalue { to, index } => format!("{to} = u{index}"),
        Op::SetUpvalue { index, from } => format!("u{index} = {}", operand(from)),
        Op::Capture { local } => format!("Capture {local}"),
        Op::GetCaptured { to, local, .. } => format!("{to} = GetCaptured {local}"),
        Op::SetCaptured { local, from } => format!("SetCaptured {local}, {}", operand(from)),
        Op::GetMember { to, owner, method, name } => {
            format!(
                "{to} = {} {}, {:?}",
                if method { "GetMethod" } else { "GetMember" },
                owned(owner),
                name.to_string()
            )
        }
        Op::SetMember { owner, from, name } => {
            format!("SetMember {}, {:?}, {}", owned(owner), name.to_string(), operand(from))
        }
        Op::GetIndex { to, owner, key } => format!("{to} = GetIndex {owner}, {}", operand(key)),
        Op::SetIndex { owner, key, from } => format!("SetIndex {owner}, {}, {}", operand(key), operand(from)),
        Op::Arith { operator, to, left, right } => format!("{to} = {operator:?} {}, {}", operand(left), operand(right)),
        Op::Snapshot { value, .. } => format!("{value} = Snapshot {value}"),
        Op::Not { to, from } => format!("{to} = Not {from}"),
        Op::Length { to, from } => format!("{to} = Length {from}"),
        Op::Concat { to, first, count } => format!("{to} = Concat {}", run(Run { first, count, spread: false })),
        Op::Data { to, index } => format!("{to} = Data {index}"),
        Op::NewTable { to, .. } => format!("{to} = NewTable"),
        Op::InitField { table, field, from } => format!("InitField {table}, {field}, {}", operand(from)),
        Op::InitElements { table, values, first_index } => {
            format!("InitElements {table}, {first_index}, {}", run(values))
        }
        Op::Closure { to, inner, .. } => format!("{to} = Closure {inner}"),
        Op::Vararg { to, wanted } => format!("{to} = Vararg {wanted:?}"),
        Op::Call { callee, arguments, wanted } => format!("{callee} = Call {callee}({}) {wanted:?}", run(arguments)),
        Op::Return { values } => format!("Return {}", run(values)),
        Op::Jump { .. } => "Jump".into(),
        Op::Repeat { .. } => "Repeat".into(),
        Op::Test { value, when, .. } => format!("If {value} is {when}"),
        Op::Compare { comparison, when, left, right, .. } => {
            format!("If {comparison:?} {}, {} is {when}", operand(left), operand(right))
        }
        Op::ForEnter { state, .. } => format!("ForEnter {state}"),
        Op::ForStep { state, .. } => format!("ForStep {state}"),
        Op::IterateEnter { state } => format!("IterateEnter {state}"),
        Op::Iterate { state, .. } => format!("Iterate {state}"),
        Op::IterateTest { state, .. } => format!("IterateTest {state}"),
        Op::Open { local } => format!("Open {local}"),
        Op::Close { local, .. } => format!("Close {local}"),
    }
}

/// For each node, those that left the temporaries it reads; and the nodes that are nobody's child.
fn family(tree: &Tree) -> (Vec<Vec<usize>>, Vec<usize>) {
    let mut declared = vec![false; tree.nodes.len() + 1];
    tree.locals.iter().for_each(|local| declared[local.nodes.start] = true);
    let (mut children, mut roots, mut waiting) = (Vec::new(), Vec::new(), Vec::<usize>::new());
    for (index, node) in tree.nodes.iter().enumerate() {
        let feeds = |child: &usize| {
            let written = tree.nodes[*child].op.writes();
            (written.is_empty() && node.op.takes_results()) || node.op.reads().any(|slot| written.contains(&slot))
        };
        let first = waiting.iter().rposition(|child| !feeds(child)).map_or(0, |last| last + 1);
        children.push(waiting.split_off(first));
        waiting.push(index);
        let leaves_temporary = tree.nodes.get(index + 1).is_some_and(|next| {
            let top = usize::from(next.site.top);
            next.op.takes_results() || (node.op.writes().end == top && top > 0 && node.op.target().is_none())
        });
        if !leaves_temporary || declared[index + 1] {
            roots.append(&mut waiting);
        }
    }
    (children, roots)
}

impl fmt::Display for Proto {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "function {}", self.location(self.function().first_line).to_string().escape_debug())?;
        let Some(tree) = self.tree() else { return Ok(()) };
        let (children, roots) = family(tree);
        let mut pending: Vec<_> = roots.into_iter().rev().map(|root| (root, 0)).collect();
        while let Some((index, depth)) = pending.pop() {
            let node = &tree.nodes[index];
            let mut text = format!("{:1$}{2}", "", 2 * depth.min(DEEPEST_INDENT), describe(node));
            tree.target_of(index).map_or(Ok(()), |target| write!(text, " -> #{target}"))?;
            writeln!(
                f,
                "{}",
                format!("#{index:<4} line {:<4} {text:56} {}", tree.lines[index], state(node)).trim_end()
            )?;
            pending.extend(children[index].iter().rev().map(|&child| (child, depth + 1)));
        }
        Ok(())
    }
}
