//! Carries a field that an innermost loop both loads and stores in a register, so that no iteration waits for the
//! last one's store. The stores stay, since exits and other code may look.

use super::available_loads::{Held, Writes, holds_same};
use super::rewrite::Rewrites;
use crate::ir::{Alias, Block, Builder, Cfg, Loop, LoopForest, Op, Place, Value};

/// How many fields one loop may carry. More would push other values out of their registers.
const MOST_CARRIED: usize = 4;
/// In a loop with more instructions than this, the wait is hidden by other work.
const LARGEST_LOOP: usize = 150;

pub fn run(b: &mut Builder, cfg: &Cfg) -> bool {
    let (forest, definitions) = (LoopForest::new(b, cfg), cfg.definitions(b));
    let (mut rewrites, mut after) = (Rewrites::default(), vec![None; b.block_count()]);
    for (at, the_loop) in forest.loops.iter().enumerate().filter(|(_, it)| it.children.is_empty()) {
        let insts: Vec<Value> = the_loop.blocks.iter().flat_map(|&block| &b[block].insts).copied().collect();
        let is_simple = insts.len() <= LARGEST_LOOP
            && !the_loop.blocks[1..].iter().any(|&block| cfg.starts_cycle(block))
            && !insts.iter().any(|&inst| matches!(b.op(inst), Op::Call(_)));
        let Some(preheader) = the_loop.preheader.filter(|_| is_simple) else { continue };
        let writes = Writes::of(b, the_loop, |address| address);
        let is_invariant = |value: Value| {
            definitions.get(value.index()).is_some_and(|home| home.is_none_or(|it| !forest.contains(at, it)))
        };
        let mut carried: Vec<(Place, Value)> = Vec::new();
        for &inst in &insts {
            if let Op::Load { place, proof } = *b.op(inst)
                && carried.len() < MOST_CARRIED
                && matches!(place.alias, Alias::Native | Alias::Class(_))
                && place.part == 0
                && is_invariant(place.address)
                && is_invariant(proof)
                && writes.may_change(&place)
                && writes.only_replaces(&place)
                && !carried.iter().any(|other| other.0.may_overlap(&place))
            {
                carried.push((place, proof));
            }
        }
        for (place, proof) in carried {
            b.switch_to(preheader);
            after[preheader.index()] = Some(b.append(Op::Load { place, proof }));
            carry(b, cfg, the_loop, place, &mut after, &mut rewrites);
        }
    }
    let changed = !rewrites.is_empty();
    rewrites.apply(b, cfg);
    changed
}

/// Replaces the loop's loads of `place`. `after` has what it holds at the end of each block.
fn carry(
    b: &mut Builder,
    cfg: &Cfg,
    the_loop: &Loop,
    place: Place,
    after: &mut [Option<Value>],
    rewrites: &mut Rewrites,
) {
    let is_merge = |block: Block| cfg.predecessors(block).len() > 1;
    for &block in &the_loop.blocks {
        b.switch_to(block);
        let inherited = after[cfg.predecessors(block)[0].index()].filter(|_| !is_merge(block));
        let mut value = inherited.unwrap_or_else(|| b.add_param(block, place.kind.ty()));
        for inst in std::mem::take(&mut b[block].insts) {
            b[block].insts.push(inst);
            b.set_origin(b[inst].origin);
            match *b.op(inst) {
                Op::Load { place: loaded, .. } if holds_same(&loaded, &place) => {
                    let held = Held { place, value, store: None };
                    let (result, pin) =
                        (if loaded.kind == place.kind { value } else { held.as_loaded(b, loaded.kind) }, b.pin());
                    rewrites.replace(inst, result);
                    rewrites.anchor(inst, pin);
                }
                Op::Store { place: stored, value: new } if holds_same(&stored, &place) => {
                    value = Held { place, value: new, store: None }.as_loaded(b, place.kind);
                }
                _ => {}
            }
        }
        after[block.index()] = Some(value);
    }
    for &block in the_loop.blocks.iter().filter(|&&block| is_merge(block)) {
        for from in cfg.predecessors(block).chunk_by(PartialEq::eq).map(|repeats| repeats[0]) {
            b.add_argument(
                from,
                block,
                after[from.index()].expect("every way into the block is in the loop or its preheader"),
            );
        }
    }
}
