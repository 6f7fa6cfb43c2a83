//! Keeps floats in float registers where they travel as payloads.
//!
//! `NumberToFloat` of a merged number moves up to where the kinds are known. Then parameters and loads that are
//! mostly used as floats become floats. The casts that this leaves cancel in the next numbering.

use hashbrown::HashMap;

use super::rewrite::Rewrites;
use crate::ir::{Block, Builder, Cfg, Edge, Function, LoopForest, MemoryKind, Op, Place, Type, UnaryOp, Value};

pub fn run(b: &mut Builder, cfg: &Cfg) -> bool {
    convert_before_merging(b, cfg) | retype_payloads(b, cfg)
}

/// Replaces each argument list to `block` with `edit`'s, which may emit at the end of the edge's source.
fn edit_entries(b: &mut Builder, cfg: &Cfg, block: Block, mut edit: impl FnMut(&mut Builder, &mut Edge)) {
    for from in cfg.predecessors(block).chunk_by(PartialEq::eq).map(|repeats| repeats[0]) {
        b.switch_to(from);
        let mut terminator = std::mem::take(&mut b[from].terminator);
        terminator.edges_mut().into_iter().filter(|edge| edge.block == block).for_each(|edge| edit(b, edge));
        b[from].terminator = terminator;
    }
}

/// A conversion of two parameters of one block. The kind is the flag itself, or what it compares with a constant.
struct Merged {
    block: Block,
    kind: usize,
    payload: usize,
    test: Option<Op>,
}

fn as_merged(function: &Function, cfg: &Cfg, definitions: &[Option<Block>], inst: Value) -> Option<Merged> {
    let Op::NumberToFloat { is_int, payload } = *function.op(inst) else { return None };
    let block = definitions.get(payload.index()).copied()??;
    let (kind, test) = match *function.op(is_int) {
        Op::Compare { left, right, .. } if function.is_constant(right) => (left, Some(function.op(is_int).clone())),
        _ => (is_int, None),
    };
    let [kind, payload] = [kind, payload].map(|value| function[block].params.iter().position(|&param| param == value));
    let (kind, payload) = (kind?, payload?);
    // Moving the conversion to a latch where the kind is unknown would gain nothing.
    let is_settled =
        |edge: &Edge| matches!(function.op(edge.args[kind]), Op::Constant(_) | Op::Param | Op::Select { .. });
    let mut entries = cfg.entries(function, block).peekable();
    let gains = entries.peek().is_some()
        && entries.all(|(from, edge)| is_settled(edge) || cfg.starts_cycle(block) && !cfg.is_backward(from, block));
    gains.then_some(Merged { block, kind, payload, test })
}

fn convert_before_merging(b: &mut Builder, cfg: &Cfg) -> bool {
    let definitions = cfg.definitions(b);
    let insts = cfg.order().iter().flat_map(|&block| &b[block].insts).copied();
    let mut pending: Vec<Value> = insts.filter(|&inst| matches!(b.op(inst), Op::NumberToFloat { .. })).collect();
    let (mut floats, mut rewrites) = (HashMap::new(), Rewrites::default());
    while let Some(inst) = pending.pop() {
        let Some(Merged { block, kind, payload, test }) = as_merged(b, cfg, &definitions, inst) else { continue };
        b.set_origin(b[inst].origin);
        let float = *floats.entry((block, kind, payload, test.clone())).or_insert_with(|| {
            let tested = b[block].params[kind];
            edit_entries(b, cfg, block, |b, edge| {
                let is_int = test.clone().map_or(edge.args[kind], |mut test| {
                    test.map_operands(|operand| if operand == tested { edge.args[kind] } else { operand });
                    b.emit(test)
                });
                let converted = b.number_to_float(is_int, edge.args[payload]);
                edge.args.push(converted);
                pending.push(converted);
            });
            b.add_param(block, Type::F64)
        });
        rewrites.replace(inst, float);
    }
    let changed = !rewrites.is_empty();
    rewrites.apply(b, cfg);
    changed
}

/// Integer parameters that pass values to each other, with the loads that feed them, change type together.
struct Webs(Vec<usize>);

impl Webs {
    fn root(&mut self, value: Value) -> usize {
        let mut at = value.index();
        while self.0[at] != at {
            self.0[at] = self.0[self.0[at]];
            at = self.0[at];
        }
        at
    }
}

/// For each value, whether it is in a web that would need fewer casts as floats.
fn find_floats(function: &Function, cfg: &Cfg) -> Vec<bool> {
    let forest = LoopForest::new(function, cfg);
    let is_member = |value: Value| match function.op(value) {
        Op::Param => function.ty(value) == Type::I64 && !function[Function::ENTRY].params.contains(&value),
        op => matches!(op, Op::Load { place, .. } if place.kind == MemoryKind::I64),
    };
    let mut webs = Webs((0..function.value_count()).collect());
    let mut gains = vec![0i64; function.value_count()];
    for &block in cfg.order() {
        let weight = if function[block].cold { 0 } else { 1 << (3 * forest.depth(block).min(8)) };
        for &inst in &function[block].insts {
            match *function.op(inst) {
                Op::Unary { op: UnaryOp::BitsToFloat, value } => gains[value.index()] += weight,
                Op::Store { place, .. } if place.kind == MemoryKind::I64 => gains[place.address.index()] -= weight,
                ref op => op.for_each_operand(|operand| gains[operand.index()] -= weight),
            }
        }
        function[block].terminator.operand().into_iter().for_each(|operand| gains[operand.index()] -= weight);
        for edge in function[block].terminator.edges() {
            for (&param, &arg) in function[edge.block].params.iter().zip(&edge.args).filter(|pair| is_member(*pair.0)) {
                match function.op(arg) {
                    _ if is_member(arg) => {
                        let (a, b) = (webs.root(param), webs.root(arg));
                        webs.0[a] = b;
                    }
                    Op::Constant(_) => {}
                    Op::Unary { op: UnaryOp::FloatToBits, .. } => gains[param.index()] += weight,
                    _ => gains[param.index()] -= weight,
                }
            }
        }
    }
    let values = || (0..function.value_count()).map(Value::new);
    let mut totals = vec![0; function.value_count()];
    values().filter(|&value| is_member(value)).for_each(|value| totals[webs.root(value)] += gains[value.index()]);
    values().map(|value| totals[webs.root(value)] > 0).collect()
}

fn retype_payloads(b: &mut Builder, cfg: &Cfg) -> bool {
    let floats = find_floats(b, cfg);
    let is_float = |value: Value| floats.get(value.index()) == Some(&true);
    for &block in cfg.order() {
        let params = b[block].params.clone();
        if params.iter().any(|&param| is_float(param)) {
            edit_entries(b, cfg, block, |b, edge| {
                let args = edge.args.iter_mut().zip(&params).filter(|pair| is_float(*pair.1));
                args.for_each(|(arg, _)| *arg = b.bits_to_float(*arg));
            });
        }
    }
    // Each old value keeps its name and its uses, and becomes the bits of a new float.
    for &block in cfg.order() {
        b.switch_to(block);
        let (params, insts) = (std::mem::take(&mut b[block].params), std::mem::take(&mut b[block].insts));
        for old in params.into_iter().chain(insts) {
            b.set_origin(b[old].origin);
            let value = match *b.op(old) {
                Op::Param if is_float(old) => b.add_param(block, Type::F64),
                Op::Param => {
                    b[block].params.push(old);
                    continue;
                }
                Op::Load { place, proof } if is_float(old) => {
                    b.append(Op::Load { place: Place { kind: MemoryKind::F64, ..place }, proof })
                }
                _ => old,
            };
            if value != old {
                b[old].op = Op::Unary { op: UnaryOp::FloatToBits, value };
            }
            b[block].insts.push(old);
        }
    }
    floats.contains(&true)
}
