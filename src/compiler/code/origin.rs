//! The nodes that instructions came from.

use std::hash::{BuildHasher, Hash};
use std::rc::Rc;

use super::Records;
use crate::nodes::{Node, ProtoRef, seen};
use crate::runtime::Location;

/// What lies around a node. Consecutive origins share one.
#[derive(PartialEq)]
pub struct Nesting {
    /// The loops, outermost first, by their functions and back edges.
    pub loops: Box<[(ProtoRef, usize)]>,
    /// The calls that it was inlined through, outermost first.
    pub callers: Box<[(ProtoRef, usize)]>,
}

/// The node that some instructions came from.
pub struct Origin {
    pub proto: ProtoRef,
    pub node: usize,
    /// Whether they check how the unit is entered, rather than doing the node's work.
    pub is_entry: bool,
    /// Whether they run its general form, which may return from the frame or replace it.
    pub may_end_frame: bool,
    /// If they only check that a view of the host's data may be accessed: the entry for [`Records::stale_scopes`].
    pub view_scope: Option<u32>,
    pub around: Rc<Nesting>,
    /// What the node had recorded, and how often it had failed, when it was compiled.
    pub fingerprint: u32,
    pub failures: u8,
}

impl Origin {
    pub fn new(proto: ProtoRef, node: usize, is_entry: bool, around: Rc<Nesting>) -> Origin {
        let failures = Records::of(&proto).failures(node, is_entry);
        let mut origin =
            Origin { proto, node, is_entry, may_end_frame: false, view_scope: None, around, fingerprint: 0, failures };
        origin.fingerprint = origin.current_fingerprint();
        origin
    }

    pub fn node(&self) -> &Node {
        &self.proto.tree().expect("it was compiled").nodes[self.node]
    }

    pub fn line(&self) -> u32 {
        self.proto.tree().expect("it was compiled").lines[self.node]
    }

    pub fn location(&self) -> Location {
        self.proto.location(self.line())
    }

    /// The line on which the loop starts whose back edge this is.
    pub fn loop_line(&self) -> u32 {
        self.proto.tree().expect("it was compiled").loop_line(self.node)
    }

    /// Zero if the node has not run.
    pub fn current_fingerprint(&self) -> u32 {
        let (tree, node) = (self.proto.tree().expect("it was compiled"), self.node());
        let has_run = |index: usize| tree.nodes.get(index).is_some_and(|node| node.has_seen(seen::EXECUTED));
        let record = node.get_profile_revision();
        let ways_on = tree.target_of(self.node).map(|target| (has_run(target), has_run(self.node + 1)));
        match self.is_entry {
            true => fingerprint((self.proto.closures_made.get() == 1, Records::of(&self.proto).receiver.get())),
            false if has_run(self.node) => fingerprint((node.seen.get(), record, ways_on)),
            false => 0,
        }
    }
}

fn fingerprint(parts: impl Hash) -> u32 {
    std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default().hash_one(parts) as u32 | 1
}
