//! `ffi.target`: the functions that take declarations, bound to another machine's names and layout.

use super::{data, libraries, types};
use crate::heap::{Closure, Gc, Value};
use crate::runtime::{Call, Result, Returned, builtin};
use crate::stdlib::support::{CallExt, library_entry, put, put_string, table_of};
use crate::target::{BranchOrigin, ByteOrder, Category, Isa};

/// The target of the running function, which is its upvalue. Without one it is the host.
#[inline]
pub fn isa_of(call: &Call) -> Isa {
    if call.function().upvalue_count() == 0 { Isa::HOST } else { isa_from(call.upvalue(0)) }
}

pub fn isa_value(isa: Isa) -> Value {
    Value::int(isa as i64)
}

/// `debug.setupvalue` can put anything there.
fn isa_from(value: Value) -> Isa {
    Isa::ALL.into_iter().find(|&isa| isa_value(isa).is(value)).unwrap_or(Isa::HOST)
}

pub fn functions_of_every_target() -> [(&'static str, Gc<Closure>); 9] {
    [
        library_entry!("ffi.cdef", types::cdef),
        library_entry!("ffi.typeof", types::type_of),
        library_entry!("ffi.metatype", types::metatype),
        library_entry!("ffi.istype", types::is_type),
        library_entry!("ffi.sizeof", types::size_of),
        library_entry!("ffi.alignof", types::align_of),
        library_entry!("ffi.offsetof", types::offset_of),
        library_entry!("ffi.layout", types::layout),
        library_entry!("ffi.cast", data::cast),
    ]
}

pub fn target(call: &mut Call) -> Result<Returned> {
    let name = String::from_utf8_lossy(call.bytes(1)?);
    let Some(isa) = Isa::from_name(&name) else {
        let known = Isa::ALL.map(Isa::name).join(", ");
        return Err(call.bad_argument(1, format_args!("unknown target '{name}'; there are {known}")));
    };
    let (vm, layout) = (&mut *call.vm, isa.data_layout());
    let own = [("new", builtin!(data::new)), ("import", builtin!(libraries::import_types))];
    let functions = functions_of_every_target().into_iter().chain(own);
    let functions: Vec<_> =
        functions.map(|(name, function)| (name, vm.heap.bind(function, &[isa_value(isa)]))).collect();
    let module = table_of(vm, &functions)?;
    let branch_origin = match isa.branch_origin() {
        BranchOrigin::Start(0) => "start".to_owned(),
        BranchOrigin::Start(bias) => format!("start+{bias}"),
        BranchOrigin::End => "end".to_owned(),
    };
    let texts = [
        ("name", isa.name()),
        ("category", if isa.category() == Category::Cisc { "CISC" } else { "RISC" }),
        ("branch_origin", &branch_origin),
        ("byte_order", if layout.byte_order == ByteOrder::Big { "big" } else { "little" }),
    ];
    texts.into_iter().try_for_each(|(name, text)| put_string(vm, module, name, text))?;
    let values: [(&str, Value); _] = [
        ("instruction_width", isa.instruction_width().map(i64::from).into()),
        ("return_address_offset", i64::from(isa.return_address_offset()).into()),
        ("call_pushes_return_address", isa.call_pushes_return_address().into()),
        ("char_is_signed", layout.char_is_signed.into()),
        ("C", libraries::namespace(vm, None, isa)?.into()),
    ];
    values.into_iter().try_for_each(|(name, value)| put(vm, module, name, value))?;
    Ok(module.into())
}
