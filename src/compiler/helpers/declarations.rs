//! The signature and the effects of every runtime helper.

use std::ffi::c_int;

use super::signature::Allocation::{self, Bounded, Unbounded};
use super::signature::{AbiType, Helper, declare_helper, declare_helpers};
use super::{allocation, bytes, frames, strings, tables, views};
use crate::arithmetic;
use crate::compiler::alias::{
    self, CONTAINER, CONTEXT, FIELDS, FLAGS, FREE_LIST, REGION, REGION_TABLE, TABLE_CONTENTS,
};
use crate::compiler::code::{BorrowedPlan, CompiledCode};
use crate::heap::table_layout::SlotAddress;
use crate::heap::{Closure, Gc, Object, ShapeRef, Str, Table, Value};
use crate::interop::{ConstructPlan, Constructors, Path, PushFunction, direct};
use crate::ir::Alias::Native;
use crate::ir::{Effects, Type};
use crate::nodes::{self, Node};
use crate::pointer::{LocateFunction, Located, Projection, QueryFunction};
use crate::runtime::{Generator, Vm};

declare_helpers! {
    // The collector.
    BARRIER = allocation::barrier, fn(&mut Vm, Gc<Object>), writes(&[FLAGS]);
    TABLE_BARRIER = allocation::table_barrier, fn(&mut Vm, Gc<Table>, u64, u64), writes(&[FLAGS]);
    IS_FIELD_ASSUMED = allocation::is_field_assumed, fn(&mut Vm, Gc<Object>, Gc<Str>) -> usize, read_only();
    REFILL = allocation::refill, fn(&mut Vm, usize) -> usize, writes(&[]).allocates(Bounded);
    ADD_DEBT = allocation::add_debt, fn(&mut Vm, usize), writes(&[]);

    // Frames and calls.
    POLL = frames::poll, fn(&mut Vm, *mut Value, *const Node) -> usize, is_safepoint();
    POLL_BEFORE_RETURN = frames::poll_before_return,
        fn(&mut Vm, *mut Value, u64, u64, usize, usize) -> usize, is_safepoint();
    ENTER_SLOWLY = frames::enter_slowly, fn(&mut Vm, *mut Value, usize, usize) -> usize, is_safepoint();
    ENTER_ON_NEW_STACK = frames::enter_on_new_stack, fn(&mut Vm, *mut Value, usize, &CompiledCode) -> usize, is_safepoint();
    RUN_GENERIC = nodes::general, fn(&mut Vm, *mut Value, *const Node) -> usize, is_safepoint();
    FINISH_CALL = nodes::finish_call, fn(&mut Vm, *mut Value, *const Node, usize) -> usize, is_safepoint();
    IS_SCRIPT = frames::is_script, fn(Gc<Closure>) -> usize, pure();
    RESULT_COUNT = frames::result_count, fn(&Vm) -> usize, read_only();
    PAD_RESULTS = frames::pad_results, fn(&mut Vm, usize) -> *mut Value, writes(&[CONTEXT]);

    // Tables.
    FIND_RAW = tables::find_raw, fn(Gc<Table>, u64, u64) -> Option<SlotAddress>, read_only();
    FIND_INHERITED = tables::find_inherited, fn(&Vm, Gc<Table>, Gc<Str>) -> Option<SlotAddress>, read_only();
    STORE_RAW = tables::store_raw::<false>,
        fn(&mut Vm, Gc<Table>, u64, u64, u64, u64) -> usize, writes_set(TABLE_CONTENTS).allocates(Unbounded);
    STORE_RAW_FORCED = tables::store_raw::<true>,
        fn(&mut Vm, Gc<Table>, u64, u64, u64, u64) -> usize, writes_set(TABLE_CONTENTS).allocates(Unbounded);
    GROW_FIELDS = allocation::grow_fields, fn(&mut Vm, Gc<Table>, ShapeRef), writes(&[FIELDS]).allocates(Bounded);
    TABLE_LENGTH = tables::table_length, fn(Gc<Table>) -> i64, read_only();
    NEXT_ENTRY = tables::next_entry, fn(Gc<Table>, usize, &mut [Value; 2]) -> usize, writes(&[CONTEXT]);

    // Strings.
    COMPARE_STRINGS = strings::compare_strings, fn(Gc<Str>, Gc<Str>) -> i64, pure();
    RAW_EQUAL = strings::equal_without_metamethods, fn(u64, u64, u64, u64) -> usize, read_only();
    IS_UTF8 = strings::is_utf8, fn(Gc<Str>) -> usize, pure();
    SUBSTRING = strings::substring,
        fn(&mut Vm, Gc<Str>, i64, i64) -> Option<Gc<Str>>, writes(&[FREE_LIST]).allocates(Unbounded);
    CHARACTER = strings::character, fn(&mut Vm, usize) -> Gc<Str>, writes(&[FREE_LIST]).allocates(Unbounded);
    JOIN = strings::join,
        fn(&mut Vm, *const Value, usize) -> Option<Gc<Str>>, writes(&[FREE_LIST]).allocates(Unbounded);

    // Numbers.
    FLOAT_REMAINDER = arithmetic::float_remainder, fn(f64, f64) -> f64, pure();
    ATAN2 = arithmetic::angle, fn(f64, f64) -> f64, pure();
    RANDOM_FLOAT = Generator::float, fn(&mut Generator) -> f64, writes(&[]);
    RANDOM_UP_TO = Generator::up_to, fn(&mut Generator, u64) -> u64, writes(&[]);

    // Native data. A copy or a fill may move a megabyte, so it needs the polls of an allocation.
    ALLOCATE_STRUCT = allocation::allocate_struct,
        fn(&mut Vm, &ConstructPlan) -> u64, writes(&[REGION_TABLE]).allocates(Bounded);
    CREATE_RAW_REGION = allocation::raw_region, fn(&mut Vm, u64) -> u64, writes(&[REGION_TABLE]).allocates(Bounded);
    COPY_BYTES = bytes::copy_bytes,
        fn(&mut Vm, u64, u64, u64, u64, u64) -> usize, writes(&[Native]).allocates(Unbounded);
    FILL_BYTES = bytes::fill_bytes, fn(&mut Vm, u64, u64, u64, u64) -> usize, writes(&[Native]).allocates(Unbounded);
    READ_BYTES = bytes::read_bytes::<true>,
        fn(&mut Vm, u64, u64, u64) -> Option<Gc<Str>>, writes(&[FREE_LIST]).allocates(Unbounded);
    READ_C_STRING = bytes::read_bytes::<false>,
        fn(&mut Vm, u64, u64, u64) -> Option<Gc<Str>>, writes(&[FREE_LIST]).allocates(Unbounded);

    // Calls of C functions.
    CONVERT_ADDRESS = direct::converted_address, fn(&Vm, u64, u64, u64) -> u64, read_only();
    THREAD_ERRNO = direct::thread_errno, fn(usize) -> *mut c_int, pure();
    SAVE_ERRNO = direct::save_errno, fn(*mut c_int, u64), writes(&[]);
    OPEN_GATE = direct::open_gate, fn(&mut Vm, *const (), *mut Value, usize), is_safepoint();
    CLOSE_GATE = direct::close_gate, fn(&mut Vm, *const ()) -> usize, is_safepoint();

    // The host's containers and strings.
    GET_LOCATED_COUNT = views::get_located_count, fn(LocateFunction, u64) -> u64, pure_within_epoch();
    ARE_BYTES_EQUAL = strings::are_bytes_equal, fn(*const u8, usize, *const u8, usize) -> usize, pure_within_epoch();
    CAN_OVERWRITE_STRING = strings::can_overwrite_string,
        fn(*const String, *const u8, usize) -> usize, pure_within_epoch();
    OVERWRITE_STRING = strings::overwrite_string, fn(&mut String, *const u8, usize), writes(&[CONTAINER]);
    CREATE_STRING = views::create_string,
        fn(&mut Vm, *const u8, usize) -> Gc<Str>, writes(&[FREE_LIST]).allocates(Bounded);
    SETTLE_REGIONS = allocation::settle_regions, fn(&mut Vm, u64), writes(&[REGION, REGION_TABLE]);
    REFRESH_REGION = views::refresh_region,
        fn(&mut Vm, u64, u64) -> u64, writes(&[REGION, REGION_TABLE]).allocates(Bounded);
    FIND_CONTAINER_REGION = views::find_container_region, fn(&Vm, &Projection, u64, u64) -> u64, read_only();
    FIND_CONTAINER_ADDRESS = views::find_container_address, fn(&Vm, u64, u64) -> u64, read_only();
    CREATE_ELEMENT_REGION = views::create_element_region, fn(&mut Vm, u64, u64, u64) -> u64, writes(&[REGION_TABLE]);
    CREATE_LOCATED_REGION = views::create_located_region,
        fn(&mut Vm, &Projection, u64, u64, u64, u64) -> u64, writes(&[REGION_TABLE]).allocates(Bounded);
    CREATE_PROJECTED_REGION = views::create_projected_region,
        fn(&mut Vm, &Path, u64, u64, u64, u64) -> u64, writes(&[REGION_TABLE]).allocates(Bounded);
    CREATE_BORROWED_REGION = views::create_borrowed_region,
        fn(&mut Vm, &BorrowedPlan, *const Value, usize) -> u64, writes(&[REGION, REGION_TABLE]).allocates(Bounded);
}

// The address or the effects of each remaining helper depend on the call site.

/// The helper that overwrites the member `name`, whose alias classes it writes.
pub fn declare_replace_member(name: Gc<Str>) -> Helper<5> {
    let field = alias::field(name);
    declare_helper!(tables::replace_member, fn(&mut Vm, Gc<Table>, Gc<Str>, u64, u64) -> usize).writes(&[
        field.tag,
        field.payload,
        FLAGS,
    ])
}

pub fn declare_float_function(function: extern "C" fn(f64) -> f64) -> Helper<1> {
    declare_helper!(function, fn(f64) -> f64).pure()
}

pub fn declare_float_operator(function: extern "C" fn(f64, f64) -> f64) -> Helper<2> {
    declare_helper!(function, fn(f64, f64) -> f64).pure()
}

pub fn declare_locate(function: LocateFunction) -> Helper<3> {
    declare_helper!(function, fn(u64, u64, u64) -> Located).pure_within_epoch()
}

pub fn declare_discriminant_query(function: QueryFunction) -> Helper<1> {
    declare_helper!(function, fn(u64) -> u64).pure_within_epoch()
}

pub fn declare_variant_assignment(constructors: &Constructors) -> Helper<3> {
    declare_helper!(constructors.assign, fn(u64, u64, u64)).writes(&[CONTAINER, Native])
}

pub fn declare_push(function: PushFunction) -> Helper<3> {
    declare_helper!(function, fn(&mut Vm, u64, u64) -> u64).writes(&[CONTAINER, Native])
}
