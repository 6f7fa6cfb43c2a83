//! Dead code elimination: removes unused instructions and parameters, and dead stores.

use hashbrown::HashMap;

use super::rewrite::retain_params;
use crate::ir::{Alias, Block, Builder, Cfg, Function, Op, Place, Value};

/// How many later stores are remembered while looking for one that is overwritten.
const STORES_TRACKED: usize = 32;

pub fn run(b: &mut Builder, cfg: &Cfg) {
    cfg.order().iter().for_each(|&block| remove_overwritten_stores(b, block));
    let live = find_live(b, cfg);
    cfg.order().iter().for_each(|&block| b[block].insts.retain(|inst| live[inst.index()]));
    retain_params(b, cfg, |param| live[param.index()]);
}

fn remove_overwritten_stores(function: &mut Function, block: Block) {
    let mut insts = std::mem::take(&mut function[block].insts);
    let mut later: Vec<Place> = Vec::new();
    insts.reverse();
    insts.retain(|&inst| {
        match *function.op(inst) {
            Op::Store { place, .. } if matches!(place.alias, Alias::Native | Alias::Class(_)) => {
                if later.iter().any(|other| other.is_same_memory(&place)) {
                    return false;
                }
                later.extend((later.len() < STORES_TRACKED).then_some(place));
            }
            Op::Load { place, .. } => later.retain(|other| !other.may_overlap(&place)),
            Op::Pin => {}
            ref op if op.is_pure() => {}
            _ => later.clear(),
        }
        true
    });
    insts.reverse();
    function[block].insts = insts;
}

fn find_live(function: &Function, cfg: &Cfg) -> Vec<bool> {
    let (mut live, mut live_exits) = (vec![false; function.value_count()], vec![false; function.exit_count()]);
    let mut places = HashMap::new();
    let mut pending: Vec<Value> = Vec::new();
    for &block in cfg.order() {
        let data = &function[block];
        places.extend(data.params.iter().enumerate().map(|(position, &param)| (param, (block, position))));
        pending.extend(data.insts.iter().filter(|&&inst| function.op(inst).has_effect()));
        pending.extend(data.terminator.operand());
        for exit in data.insts.iter().filter_map(|&inst| function.op(inst).exit()).chain(data.terminator.exit()) {
            if !std::mem::replace(&mut live_exits[exit.index()], true) {
                pending.extend(&function[exit].values);
            }
        }
    }
    while let Some(value) = pending.pop() {
        if std::mem::replace(&mut live[value.index()], true) {
            continue;
        }
        function.op(value).for_each_operand(|operand| {
            if !live[operand.index()] {
                pending.push(operand);
            }
        });
        if let Op::Param = function.op(value)
            && let Some(&(block, position)) = places.get(&value)
        {
            pending.extend(cfg.entries(function, block).map(|(_, edge)| edge.args[position]));
        }
    }
    live
}
