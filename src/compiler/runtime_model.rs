//! Describes the runtime's alias classes and helpers to the vectorizer, which imports neither.

use std::mem::offset_of;

use super::{alias, helpers};
use crate::pointer::Region;
use crate::vectorizer::{CallKind, RegionLayout, RuntimeModel};

pub const RUNTIME_MODEL: RuntimeModel = RuntimeModel {
    region: RegionLayout {
        alias: alias::REGION,
        access_offset: offset_of!(Region, access) as i32,
        length_offset: offset_of!(Region, len) as i32,
    },
    get_record_alias: alias::neighbourhood,
    classify_call,
};

fn classify_call(callee: i64) -> CallKind {
    let is_callee = |helper: *const ()| helper.addr() == callee as usize;
    if is_callee(helpers::POLL.address) {
        CallKind::Safepoint
    } else if is_callee(helpers::ALLOCATE_STRUCT.address) || is_callee(helpers::REFILL.address) {
        CallKind::Allocation
    } else {
        CallKind::Other
    }
}
