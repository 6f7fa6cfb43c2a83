//! Interleaves independent chains of instructions.
//!
//! A processor looks only a few dozen vector instructions ahead, so two long polynomials in a row would run one after
//! the other, each waiting on its own latency. Only runs of instructions without effects are reordered.

use hashbrown::HashMap;

use super::machine::{Inst, Machine};
use super::{Isa, forms};
use crate::target::kind::RegisterClass;

/// The processor's own window covers a shorter run.
const SHORTEST_RUN: usize = 48;

/// Times are in the time it takes to issue one instruction, which is about half a cycle.
fn latency(inst: &Inst, isa: Isa) -> u32 {
    let is_any = |forms: &[forms::Form]| forms.iter().any(|&form| isa.pick(form) == inst.action.operation.code);
    if is_any(&[forms::FLOAT_DIVIDE, forms::FLOAT_SQRT]) {
        40
    } else if is_any(&[forms::FLOAT_ADD, forms::FLOAT_SUBTRACT, forms::FLOAT_MULTIPLY, forms::SINGLE_TO_DOUBLE]) {
        8
    } else {
        3
    }
}

pub fn schedule(machine: &mut Machine, isa: Isa) {
    for block in &mut machine.blocks {
        for run in block.insts.split_mut(|inst| inst.result.is_none()).filter(|run| run.len() >= SHORTEST_RUN) {
            let ordered: Vec<Inst> = Scheduler::new(run, isa).order().into_iter().map(|at| run[at].clone()).collect();
            run.clone_from_slice(&ordered);
        }
    }
}

/// An instruction of the run. Others are named by their positions there.
#[derive(Clone, Default)]
struct Node {
    inputs: Vec<usize>,
    users: Vec<usize>,
    is_vector: bool,
    latency: u32,
    /// The longest chain of latencies from it to the end of the run.
    height: u32,
    /// When its inputs will be there, and how many have not been issued.
    ready: u32,
    missing: usize,
    /// How many of its users have not been issued.
    wanted: usize,
    is_issued: bool,
}

struct Scheduler {
    nodes: Vec<Node>,
    order: Vec<usize>,
    available: Vec<usize>,
    now: u32,
    live: usize,
    registers: usize,
}

impl Scheduler {
    fn new(run: &[Inst], isa: Isa) -> Self {
        let (mut nodes, mut positions) = (Vec::<Node>::new(), HashMap::new());
        for (at, inst) in run.iter().enumerate() {
            let inputs: Vec<usize> = inst.action.reads().filter_map(|reg| positions.get(&reg).copied()).collect();
            for &input in &inputs {
                nodes[input].users.push(at);
                nodes[input].wanted += 1;
            }
            positions.extend(inst.result.map(|result| (result.number, at)));
            let is_vector = inst.result.is_some_and(|result| result.kind.class() == RegisterClass::Vector);
            // What needs nothing from the run, such as a constant, waits until its first user is issued.
            let missing = inputs.iter().filter(|&&input| !nodes[input].inputs.is_empty()).count();
            nodes.push(Node { inputs, is_vector, missing, latency: latency(inst, isa), ..Node::default() });
        }
        for at in (0..nodes.len()).rev() {
            nodes[at].height =
                nodes[at].latency + nodes[at].users.iter().map(|&it| nodes[it].height).max().unwrap_or(0);
        }
        let available = (0..nodes.len()).filter(|&at| nodes[at].missing == 0 && !nodes[at].inputs.is_empty()).collect();
        Self { nodes, order: Vec::new(), available, now: 0, live: 0, registers: isa.vector_registers() }
    }

    /// Takes the most urgent instruction that need not wait, or with the registers full, the first as it was written.
    fn order(mut self) -> Vec<usize> {
        while let Some(choice) = (0..self.available.len()).min_by_key(|&choice| self.rank(self.available[choice])) {
            let at = self.available.swap_remove(choice);
            self.issue(at);
            for user in self.nodes[at].users.clone() {
                self.nodes[user].ready = self.nodes[user].ready.max(self.now + self.nodes[at].latency);
                self.nodes[user].missing -= 1;
                if self.nodes[user].missing == 0 {
                    self.available.push(user);
                }
            }
        }
        (0..self.nodes.len()).for_each(|at| self.issue(at));
        self.order
    }

    fn rank(&self, at: usize) -> (bool, u32, u32, usize) {
        let node = &self.nodes[at];
        let frees = |&input: &usize| {
            self.nodes[input].is_issued && self.nodes[input].is_vector && self.nodes[input].wanted == 1
        };
        if self.live < self.registers || node.inputs.iter().any(frees) && node.ready <= self.now {
            (false, node.ready.max(self.now), u32::MAX - node.height, at)
        } else {
            (true, 0, 0, at)
        }
    }

    fn issue(&mut self, at: usize) {
        if std::mem::replace(&mut self.nodes[at].is_issued, true) {
            return;
        }
        for input in self.nodes[at].inputs.clone() {
            self.issue(input);
            self.nodes[input].wanted -= 1;
            self.live -= usize::from(self.nodes[input].is_vector && self.nodes[input].wanted == 0);
        }
        self.live += usize::from(self.nodes[at].is_vector);
        self.now = self.now.max(self.nodes[at].ready) + 1;
        self.order.push(at);
    }
}
