//! Lowering of foreign data and calls: native memory, the host's containers, C functions and host functions.

mod access;
mod c_call;
mod encode;
mod host_call;
mod named;
mod packed;
mod paths;
mod structs;
mod text;
mod variant_names;
mod variants;
mod views;

pub use access::{load_array_length, offset_pointer, read_element, read_member, write_element, write_member};
pub use c_call::call_c_function;
pub use encode::encode_scalar;
pub use host_call::{call_host, find_direct_signature};
pub use named::{read_named, write_named};
pub use paths::{check_entry_key, read_path, write_path};
pub use structs::{construct_struct, copy_fields, element_as_member, read_virtual_member};
pub use text::{compare_texts, get_text};
pub use variant_names::is_identical;
pub use variants::push_element;
pub use views::{locate_view, recover_path};
