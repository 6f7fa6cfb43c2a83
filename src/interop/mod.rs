//! How scripts and hosts reach into values: access plans, and making, converting and casting native data.
//!
//! An access starts by locating a member or an element, which gives a typed [`Place`]; reading and writing are built on
//! that. A *plan* is the same lookup done ahead for one type. Executing a plan never raises: whatever it cannot do, it
//! leaves to the complete operations in [`NATIVE_OPS`], which agree with it wherever both apply.
//!
//! Without native access, every pointer that a script holds is bounded by a region, and one whose region is not plain
//! has the type of the elements that fill that region.

mod access;
mod bytes;
mod c;
mod cache;
mod cast;
mod construct;
mod copy;
mod errors;
mod expiry;
mod handled;
mod host_call;
mod host_type;
mod initialize;
mod list;
mod locate;
mod lookup;
mod metadata;
mod named;
mod operations;
mod pairs;
mod path;
mod place;
mod plan;
mod protection;
mod view;

pub use access::{Access, BitField};
pub use bytes::{copy_bytes, fill_bytes, read_bytes, whole_span};
pub use c::{Library, swap_errno, track_float_modes};
pub use cache::{InlineCache, SiteState};
pub use cast::{FileAddress, cast, is_instance};
pub use construct::{construct, construct_plan, metatype, set_finalizer, set_metatype};
pub use copy::{Storage, copy_for_store, copy_view, encode_key, get_storage, is_rust_view, swap_views};
pub use errors::{built, describe_fault, describe_misalignment, needs_native_access};
pub use handled::{HandlerPlan, Route};
pub use host_call::{BorrowedView, DirectSignature, HostCallable, Passing};
pub use host_type::{
    Behaviour, Cause, Constructors, ListOperations, Paths, PushFunction, RustOperations, VariantFields, get_paths,
    get_rust_operations, host_type, record_change, set_host_type,
};
pub use list::{insert_element, is_list, permute_elements, raise_bad_index, remove_element};
pub use locate::{array_length, as_count, bounded_size, get_member_pointer, locate_element, locate_member};
pub use lookup::{element_plan, find_member, offset_plan};
pub use metadata::Metadata;
pub use named::{
    Hop, Probe, ReadCache, ReadPlan, WriteCache, WritePlan, find_native_member, inherit, takes_new_keys, type_tag,
};
pub use operations::{NATIVE_OPS, assign, is_left_to_metatype};
pub use pairs::{create_key_iterator, iterate_members};
pub use path::{Leaf, Path, PathKey, PathRef, VARIANT, try_read_entry, try_write_entry};
pub use place::{Place, Rules};
pub use plan::{Bound, ConstructPlan, ElementPlan, MemberPlan, OffsetPlan};
pub use view::{
    describe_refusal, get_source, has_container, is_qualified, refresh, try_refresh, with_container, with_view,
};
#[cfg(feature = "jit")]
pub use {bytes::quick, c::direct, c::function_for_call, cast::points_as, construct::own_metatype};
