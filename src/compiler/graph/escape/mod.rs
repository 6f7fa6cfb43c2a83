//! Escape analysis. A new table, closure, upvalue, struct or view is only a list of fields until a path needs its
//! address.

mod flush;
mod invalidation;
mod liveness;
mod objects;

pub use flush::{flush_frames, flush_slot, spill_results, store_results};
pub use invalidation::{materialize_before_change, materialize_before_loop, materialize_before_shared_borrow};
pub use liveness::is_slot_dead;
pub use objects::{
    count_elided_allocation, create_virtual_object, get_field_bits, limit_virtual_objects, materialize, store_values,
};
