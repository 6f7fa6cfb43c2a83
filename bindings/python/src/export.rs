//! A script's native data as a Python buffer, whose memory stays even if the context is closed.

#![expect(unsafe_code)]

use std::ffi::{CString, c_char, c_int};
use std::fmt::Write;
use std::ptr;

use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use trufa::{Description, Error, ErrorKind, Keeper, NumberKind, Scope, Value};

use crate::errors::Outcome;
use crate::session::Session;

/// Real structs need a few kilobytes, but nested ones can double the text at each level.
const LONGEST_FORMAT: usize = 1 << 20;

/// What a `Py_buffer` points to.
struct Export {
    format: CString,
    shape: Vec<isize>,
    strides: Vec<isize>,
    _keeper: Keeper,
}

fn unfit(message: &str) -> Error {
    Error::new(ErrorKind::UnsupportedType, message)
}

/// Spells a type as PEP 3118 does. Inside a struct each size and order is explicit, and so is the padding.
fn write_format(scope: &mut Scope, ty: &Value, is_member: bool, format: &mut String) -> trufa::Result<()> {
    let (mut description, mut lengths) = (scope.describe_type(ty)?, Vec::new());
    while let Description::Array { element, length } = description {
        lengths.push(length.to_string());
        description = scope.describe_type(&element)?;
    }
    if !lengths.is_empty() {
        _ = write!(format, "({})", lengths.join(","));
    }
    match description {
        Description::Number { kind, size, is_swapped } => {
            let codes = match kind {
                NumberKind::Signed => b"bhiq",
                NumberKind::Unsigned => b"BHIQ",
                NumberKind::Float => b"  fd",
                NumberKind::Boolean => b"?   ",
            };
            let other_order = if cfg!(target_endian = "little") { '>' } else { '<' };
            format.extend(is_swapped.then_some(other_order).or(is_member.then_some('=')));
            format.push(codes[size.ilog2() as usize].into());
        }
        Description::Struct { size, mut fields, .. } => {
            let pad = |format: &mut String, bytes| {
                format.push_str(&if bytes > 0 { format!("={bytes}x") } else { String::new() })
            };
            let mut end = 0;
            fields.sort_by_key(|field| field.offset);
            format.push_str(if is_member { "=T{" } else { "T{" });
            for field in fields {
                pad(format, field.offset.checked_sub(end).ok_or_else(|| unfit("a buffer's members cannot overlap"))?);
                write_format(scope, &field.ty, true, format)?;
                if field.name.contains([':', '\0']) || format.len() > LONGEST_FORMAT {
                    return Err(unfit("the members of this struct cannot be expressed in a buffer format string"));
                }
                _ = write!(format, ":{}:", field.name);
                end = field.offset + scope.size_of(&field.ty)?;
            }
            pad(format, size - end);
            format.push('}');
        }
        Description::Array { .. } => unreachable!("its elements were taken"),
    }
    Ok(())
}

impl Session<'_, '_> {
    /// Fills all of `view` but its `obj`, as `flags` ask.
    pub fn export(&mut self, value: &Value, view: &mut ffi::Py_buffer, flags: c_int) -> Outcome<()> {
        let ((data, keeper), mut format) = (self.share_raw(value)?, String::new());
        write_format(self, &data.element, false, &mut format)?;
        let itemsize = self.size_of(&data.element)? as isize;
        let mut export = Box::new(Export {
            format: CString::new(format).expect("no name has a zero byte"),
            shape: data.dimensions.iter().map(|dimension| dimension.length as isize).collect(),
            strides: data.dimensions.iter().map(|dimension| dimension.stride).collect(),
            _keeper: keeper,
        });
        let len = export.shape.iter().try_fold(itemsize, |len, &length| len.checked_mul(length));
        *view = ffi::Py_buffer {
            buf: data.start.cast(),
            len: len
                .filter(|_| itemsize > 0)
                .ok_or_else(|| unfit("this data is too large, or its elements are empty"))?,
            itemsize,
            readonly: (!data.is_writable).into(),
            ndim: export.shape.len() as c_int,
            format: export.format.as_ptr().cast_mut(),
            shape: export.shape.as_mut_ptr(),
            strides: export.strides.as_mut_ptr(),
            ..ffi::Py_buffer::new()
        };
        let asks = |flag| flags & flag == flag;
        let orders = [
            (b'C', asks(ffi::PyBUF_C_CONTIGUOUS) || !asks(ffi::PyBUF_STRIDES)),
            (b'F', asks(ffi::PyBUF_F_CONTIGUOUS)),
            (b'A', asks(ffi::PyBUF_ANY_CONTIGUOUS)),
        ];
        // SAFETY: the view has just been filled.
        let lacks = |order| unsafe { ffi::PyBuffer_IsContiguous(view, order as c_char) } == 0;
        if orders.iter().any(|&(order, is_asked)| is_asked && lacks(order)) {
            return Err(PyBufferError::new_err("the data is not contiguous").into());
        } else if asks(ffi::PyBUF_WRITABLE) && !data.is_writable {
            return Err(PyBufferError::new_err("the data is read-only").into());
        }
        if !asks(ffi::PyBUF_FORMAT) {
            view.format = ptr::null_mut();
        }
        if !asks(ffi::PyBUF_STRIDES) || view.ndim == 0 {
            view.strides = ptr::null_mut();
        }
        if !asks(ffi::PyBUF_ND) || view.ndim == 0 {
            (view.shape, view.ndim) = (ptr::null_mut(), (!asks(ffi::PyBUF_ND)).into());
        }
        view.internal = Box::into_raw(export).cast();
        Ok(())
    }
}

/// # Safety
/// [`Session::export`] filled the view, which is not used again.
pub unsafe fn release(view: &mut ffi::Py_buffer) {
    // SAFETY: the caller's promise.
    drop(unsafe { Box::from_raw(view.internal.cast::<Export>()) });
}
