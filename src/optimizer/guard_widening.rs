//! Where a guard that a tag is not one thing comes before a guard that it is another, tests the second at once.
//!
//! Both must share their exit, so that nothing has happened between them. Numbering then removes the later one.

use hashbrown::HashMap;

use crate::ir::{Builder, Cfg, CompareOp, Exit, Op, Value};

pub fn run(b: &mut Builder, cfg: &Cfg) {
    let mut later: HashMap<(Value, Exit), (Value, u32)> = HashMap::new();
    for &block in cfg.order() {
        later.clear();
        for inst in b.take_insts(block).into_iter().rev() {
            b[block].insts.push(inst);
            let Op::Guard { condition, exit } = *b.op(inst) else { continue };
            let Op::Compare { op, left, right } = *b.op(condition) else { continue };
            match (op, later.get(&(left, exit))) {
                _ if !b.is_constant(right) => {}
                (CompareOp::Eq, _) => _ = later.insert((left, exit), (right, b[inst].origin)),
                (CompareOp::Ne, Some(&(wanted, origin))) if wanted != right => {
                    let condition = b.create(Op::Compare { op: CompareOp::Eq, left, right: wanted }, origin);
                    b[block].insts.push(condition);
                    (b[inst].op, b[inst].origin) = (Op::Guard { condition, exit }, origin);
                }
                _ => {}
            }
        }
        b[block].insts.reverse();
    }
}
