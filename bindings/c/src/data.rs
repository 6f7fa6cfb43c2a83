//! Describing the host's structs, and lending them.

#![expect(unsafe_code)]

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use trufa::{Description, Dimension, Field, RawData, Scope, Value};

use crate::arguments::{array, c_string, text};
use crate::registry::{ContextHandle, with_context};
use crate::status::{Failure, Result, Status, TRUFA_INVALID_ARGUMENT, TRUFA_UNSUPPORTED_TYPE};
use crate::value::{ValueHandle, give_value};

/// Scripts may only read what is lent.
pub const TRUFA_READ_ONLY: u32 = 0;
/// Scripts may write it too.
pub const TRUFA_WRITABLE: u32 = 1;

/// A member that scripts see. TRUFA_FIELD makes one.
#[repr(C)]
pub struct FieldDescription {
    name: *const c_char,
    /// As C spells it, such as "double", "float[3]" or a struct's name. With "const", scripts cannot write it.
    r#type: *const c_char,
    offset: usize,
    /// The member's `sizeof`, which the type must match.
    size: usize,
}

fn find_sized(cx: &mut Scope, name: &str, size: usize) -> Result<Value> {
    let ty = cx.find_type(name)?;
    match cx.size_of(&ty)? {
        found if found == size => Ok(ty),
        found => Err(Failure::new(TRUFA_UNSUPPORTED_TYPE, format_args!("'{name}' has {found} bytes, not {size}"))),
    }
}

/// # Safety
/// As for [`Scope::lend_raw`].
unsafe fn lend(
    cx: &mut Scope,
    element: Value,
    start: *const c_void,
    axis: Option<Dimension>,
    access: u32,
) -> Result<Value> {
    if !matches!(access, TRUFA_READ_ONLY | TRUFA_WRITABLE) {
        return Err(Failure::new(TRUFA_INVALID_ARGUMENT, "unknown value for 'access'"));
    } else if start.is_null() && axis.is_none_or(|axis| axis.length > 0) {
        return Err(Failure::new(TRUFA_INVALID_ARGUMENT, "the data is null"));
    }
    let (start, is_writable) = (start.cast_mut().cast(), access == TRUFA_WRITABLE);
    // SAFETY: the caller's promise.
    Ok(unsafe { cx.lend_raw(&RawData { element, start, dimensions: Vec::from_iter(axis), is_writable }, ()) }?)
}

/// Declares types from C text that has been preprocessed, as `ffi.cdef` does. The first declaration of a name stands,
/// so declare the host's before any script runs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trufa_declare(context: ContextHandle, declarations: *const c_char) -> Status {
    // SAFETY: the caller passes a string.
    with_context(context, |cx| Ok(cx.declare(unsafe { c_string(declarations) }?.to_bytes())?))
}

/// The type that C spells as `name`. It must have `size` bytes, so pass the `sizeof` of the real one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trufa_find_type(
    context: ContextHandle,
    name: *const c_char,
    size: usize,
    r#type: Option<&mut MaybeUninit<ValueHandle>>,
) -> Status {
    // SAFETY: the caller passes a string.
    give_value(context, r#type, |cx| find_sized(cx, unsafe { text(name) }?, size))
}

/// Declares `name` as a struct of `size` bytes with these members. Bytes that they do not cover are hidden from scripts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trufa_describe_struct(
    context: ContextHandle,
    name: *const c_char,
    size: usize,
    fields: *const FieldDescription,
    count: usize,
    r#type: Option<&mut MaybeUninit<ValueHandle>>,
) -> Status {
    give_value(context, r#type, |cx| {
        // SAFETY: the caller passes a string, and that many fields.
        let (name, described) = unsafe { (text(name)?, array(fields, count)?) };
        let fields = described.iter().map(|field| {
            // SAFETY: a field holds two strings.
            let (name, spelling) = unsafe { (text(field.name)?, text(field.r#type)?) };
            let ty = find_sized(cx, spelling, field.size)?;
            Ok(Field { name: name.into(), ty, offset: field.offset, bits: None, is_readonly: false })
        });
        let fields = fields.collect::<Result<_>>()?;
        let ty = cx.define_type(&Description::Struct { name: name.into(), size, fields })?;
        cx.name_type(name, &ty)?;
        Ok(ty)
    })
}

/// Lends one struct in place. `access` is TRUFA_READ_ONLY or TRUFA_WRITABLE.
///
/// The memory stays the caller's, and must stay valid until trufa_end_loan() or trufa_context_free(). Releasing the
/// view does not end the loan, since a script may have kept it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trufa_lend_struct(
    context: ContextHandle,
    r#type: ValueHandle,
    data: *const c_void,
    access: u32,
    view: Option<&mut MaybeUninit<ValueHandle>>,
) -> Status {
    // SAFETY: the caller's promise.
    give_value(context, view, |cx| cx.import(r#type).and_then(|ty| unsafe { lend(cx, ty, data, None, access) }))
}

/// Lends `count` elements that lie `stride` bytes apart, which is `sizeof *data` for an array. Scripts index them from
/// 0. Otherwise as trufa_lend_struct().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trufa_lend_array(
    context: ContextHandle,
    r#type: ValueHandle,
    data: *const c_void,
    count: usize,
    stride: isize,
    access: u32,
    view: Option<&mut MaybeUninit<ValueHandle>>,
) -> Status {
    give_value(context, view, |cx| {
        let ty = cx.import(r#type)?;
        let size = cx.size_of(&ty)?;
        if stride.unsigned_abs() < size {
            let message = format_args!("a stride of {stride} is less than the type's {size} bytes");
            return Err(Failure::new(TRUFA_UNSUPPORTED_TYPE, message));
        }
        // SAFETY: the caller's promise.
        unsafe { lend(cx, ty, data, Some(Dimension { length: count, stride }), access) }
    })
}

/// Ends a loan, after which every view into it is TRUFA_EXPIRED. The handle stays the caller's to release.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_end_loan(context: ContextHandle, view: ValueHandle) -> Status {
    with_context(context, |cx| {
        let view = cx.import(view)?;
        Ok(cx.end_loan(&view)?)
    })
}
