//! Lowering of Lua's operators, tables, variables and numeric loops.

mod arithmetic;
mod compare;
mod concat;
mod constructor;
mod element;
mod fields;
mod index_chain;
mod length;
mod member;
mod metatable;
mod numeric_for;
mod raw;
mod snapshot;
mod varargs;
mod variable;

pub use arithmetic::{apply_to_floats, lower_arithmetic};
pub use compare::{compare_numbers, lower_compare, raw_equal};
pub use concat::{call_string_helper, join_strings, lower_concat};
pub use constructor::{lower_init_elements, lower_init_field, lower_new_table};
pub use element::{lower_get_index, lower_set_index};
pub use fields::{check_not_frozen, check_unwatched};
pub use length::lower_length;
pub use member::{lower_get_member, lower_set_member};
pub use metatable::{check_lacks, check_plain, expect_handler, find_constant_handler, find_overloads, load_metatable};
pub use numeric_for::{lower_for_enter, lower_for_step};
pub use raw::{expect_virtual_elements, get_virtual_array, locate_array_element, raw_get, raw_set, read_integer_key};
pub use snapshot::lower_snapshot;
pub use varargs::{expect_selected_position, for_each_length, is_count_selector};
pub use variable::lower_variable;
