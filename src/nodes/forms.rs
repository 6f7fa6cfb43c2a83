//! Which code serves each operation: its general form, and the choice among its cases.

#![expect(unsafe_code)]

use super::at::At;
use super::kind::{self, EITHER};
use super::node::{Exec, Flow};
use super::{Op, arithmetic, call, compare, element, loops, member, snapshot, table, variable};
use crate::runtime::Result;

/// Calls the form for the node's variant of [`Op`], with the kind of the same name. The call goes through a table, so
/// that no form's frame is paid for by the others.
macro_rules! dispatch {
    ($at:expr, { $($name:ident => $form:expr,)* }) => {{
        let form: unsafe fn(&mut At) -> Result<Flow> = match $at.node().op {
            $(Op::$name { .. } => |at| {
                let form: fn(&mut At<kind::$name>) -> Result<Flow> = $form;
                // SAFETY: this closure is called only for this variant, and its kind accepts operands of either form.
                form(&mut unsafe { at.cast_unchecked() })
            },)*
        };
        // SAFETY: `form` was selected for this node.
        unsafe { form($at) }
    }};
}

/// Runs a node whatever it meets, without rewriting it.
#[inline(always)]
pub(super) fn run_general_form(at: &mut At) -> Result<Flow> {
    dispatch!(at, {
        Move => |at| Ok(variable::copy::<EITHER>(at)),
        LoadNil => |at| Ok(variable::load_nil(at)),
        GetUpvalue => |at| Ok(variable::get_upvalue(at)),
        SetUpvalue => |at| Ok(variable::set_upvalue(at)),
        Capture => |at| Ok(variable::capture(at)),
        GetCaptured => |at| Ok(variable::get_captured(at)),
        SetCaptured => |at| Ok(variable::set_captured(at)),
        Closure => |at| Ok(variable::closure(at)),
        Vararg => |at| Ok(variable::vararg(at)),
        Open => variable::open,
        Close => variable::close,
        GetMember => member::get_generic,
        SetMember => member::set_generic,
        GetIndex => element::get_general,
        SetIndex => element::set_general,
        Snapshot => snapshot::run_general,
        Arith => arithmetic::general,
        Not => |at| Ok(compare::not(at)),
        Length => element::length_general,
        Concat => arithmetic::concat,
        NewTable => table::new_general,
        Data => table::data,
        InitField => |at| Ok(table::init_field::<EITHER>(at)),
        InitElements => table::init_elements,
        Call => call::general,
        Return => |at| Ok(call::return_any(at)),
        Jump => loops::jump_general,
        Repeat => |at| Ok(loops::repeat(at)),
        Test => |at| Ok(compare::test_any(at)),
        Compare => compare::general,
        ForEnter => loops::enter_general,
        ForStep => |at| Ok(loops::step_any(at)),
        IterateEnter => loops::iterate_enter,
        Iterate => loops::iterate_general,
        IterateTest => |at| Ok(loops::iterate_test(at)),
    })
}

/// Records what the node meets, and picks the narrowest case that covers all of its record.
pub(super) fn specialize(at: &mut At) -> Exec {
    match at.node().op {
        Op::GetMember { .. } => member::specialize_get(&mut at.cast()),
        Op::SetMember { .. } => member::specialize_set(&mut at.cast()),
        Op::GetIndex { .. } => element::specialize_get(&mut at.cast()),
        Op::SetIndex { .. } => element::specialize_set(&mut at.cast()),
        Op::Length { .. } => element::specialize_length(&mut at.cast()),
        Op::Snapshot { .. } => snapshot::specialize(&at.cast()),
        Op::Arith { .. } => arithmetic::specialize(&mut at.cast()),
        Op::Not { .. } | Op::Test { .. } | Op::Compare { .. } => compare::specialize(at),
        Op::Call { .. } | Op::Return { .. } => call::specialize(at),
        Op::NewTable { .. } | Op::InitField { .. } | Op::InitElements { .. } => table::specialize(at),
        Op::Jump { .. }
        | Op::Repeat { .. }
        | Op::ForEnter { .. }
        | Op::ForStep { .. }
        | Op::IterateEnter { .. }
        | Op::Iterate { .. }
        | Op::IterateTest { .. } => loops::specialize(at),
        _ => variable::specialize(at),
    }
}
