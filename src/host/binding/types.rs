//! Types that a host knows only at run time, from C declarations or from offsets.
//!
//! A type is a [`Value`] like those of `ffi.typeof`, so scripts can use it too. Describing one is safe: the promise that
//! some memory has that type is made to [`Scope::lend_raw`].

use std::ops::Range;

use crate::host::foreign::refused;
use crate::host::shield::run_hook;
use crate::host::{Error, ErrorKind, Raw, Result, Scope, Value};
use crate::interop::{Behaviour, set_host_type};
use crate::pointer::Pointer;
use crate::runtime::{self, Vm};
use crate::stdlib::adding_types;
use crate::target::Isa;
use crate::types::{
    self, ArrayLength, BitRange, Content, Member, RecordBody, RecordKind, ScalarKind, TypeError, TypeId, TypeKind,
    Types,
};

/// What the bits of a number mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NumberKind {
    /// An integer in two's complement, of 1, 2, 4 or 8 bytes.
    Signed,
    /// An integer from zero, of 1, 2, 4 or 8 bytes.
    Unsigned,
    /// A float of 4 or 8 bytes.
    Float,
    /// A byte that is 0 or 1.
    Boolean,
}

/// One level of a type. Its parts are types already.
#[derive(Clone, Debug, PartialEq)]
pub enum Description {
    /// A number, which refuses a store that does not fit.
    Number {
        /// What its bits mean.
        kind: NumberKind,
        /// In bytes.
        size: usize,
        /// Whether its bytes lie in the opposite order to this machine's.
        is_swapped: bool,
    },
    /// Elements with nothing between them.
    Array {
        /// Their type.
        element: Value,
        /// How many there are.
        length: usize,
    },
    /// A struct, or a union if its fields overlap.
    ///
    /// Bytes that no field covers are hidden. Scripts can then neither make the struct nor treat it as bytes, and
    /// assigning a whole one assigns each field in turn.
    Struct {
        /// What messages call it.
        name: String,
        /// In bytes.
        size: usize,
        /// What scripts see of it.
        fields: Vec<Field>,
    },
}

/// A member of a [`Description::Struct`].
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    /// If it is empty, the members of this struct count as the outer one's.
    pub name: String,
    /// Its type.
    pub ty: Value,
    /// In bytes, from the start of the struct.
    pub offset: usize,
    /// For a bit-field, which bits of the integer at `offset` it takes. The least significant is 0.
    pub bits: Option<Range<u32>>,
    /// Whether scripts may not write it.
    pub is_readonly: bool,
}

/// The behaviour of a struct that cannot be copied as bytes.
struct AssignedByFields;

impl Behaviour for AssignedByFields {
    fn store(&self, vm: &mut Vm, view: Pointer, value: Raw) -> runtime::Result<()> {
        run_hook(vm, |scope| {
            let (view, source) = (scope.root(view.into()), scope.root(value));
            let names = scope.member_names(&view)?;
            let parts: Result<Vec<Value>> = names.iter().map(|name| scope.get_member(&source, name)).collect();
            names.iter().zip(parts?).try_for_each(|(name, part)| scope.set_member(&view, name, part))
        })
    }
}

fn number(types: &mut Types, kind: NumberKind, size: usize, is_swapped: bool) -> Result<TypeId> {
    let scalar = match (kind, size) {
        (NumberKind::Signed | NumberKind::Unsigned, _) => ScalarKind::integer(size as u64, kind == NumberKind::Signed),
        (NumberKind::Float, 4) => Some(ScalarKind::F32),
        (NumberKind::Float, 8) => Some(ScalarKind::F64),
        (NumberKind::Boolean, 1) => Some(ScalarKind::Bool),
        _ => None,
    };
    let unknown = || Error::new(ErrorKind::UnsupportedType, format_args!("no {kind:?} number has {size} bytes"));
    let scalar = scalar.ok_or_else(unknown)?;
    if is_swapped && size > 1 { types.swapped_scalar(scalar) } else { types.strict_scalar(scalar) }.map_err(refused)
}

fn member(types: &mut Types, field: &Field, ty: TypeId) -> Result<Member, TypeError> {
    let (size, offset) = (types.complete_size(ty)?, field.offset as u64);
    let ty = if field.is_readonly { types.const_of(ty)? } else { ty };
    let Some(bits) = &field.bits else { return Ok(Member { ty, offset, bits: None }) };
    let scalar = types.scalar_of(ty).filter(|_| !bits.is_empty() && u64::from(bits.end) <= 8 * size);
    let scalar = scalar.ok_or_else(|| TypeError::BadBitField(field.name.clone()))?;
    let first = if scalar.swapped { 8 * size - u64::from(bits.end) } else { bits.start.into() };
    let bits = BitRange { first: (first % 8) as u8, width: bits.len() as u8 };
    Ok(Member { ty, offset: offset.saturating_add(first / 8), bits: Some(bits) })
}

fn record(types: &mut Types, name: &str, size: u64, described: &[(&Field, TypeId)]) -> Result<TypeId, TypeError> {
    let (mut fields, mut spans, mut align) = (Vec::new(), Vec::new(), 1);
    let mut names = hashbrown::HashSet::new();
    for &(field, ty) in described {
        if !field.name.is_empty() && !names.insert(&field.name) {
            return Err(TypeError::Redefined(field.name.clone()));
        }
        let member = member(types, field, ty)?;
        let (start, width) = match member.bits {
            Some(bits) => (bits.first.into(), bits.width.into()),
            None => (0, 8 * types.complete_size(ty)?),
        };
        spans.push((member.offset.saturating_mul(8).saturating_add(start), width));
        align = types.align_of(ty).max(align);
        fields.push(types::Field { name: field.name.as_str().into(), member });
    }
    spans.sort_unstable();
    let extend = |end: u64, &(start, width): &(u64, u64)| match start <= end {
        true => end.max(start.saturating_add(width)),
        false => end,
    };
    let content = if spans.iter().fold(0, extend) / 8 < size { Content::Managed } else { Content::Plain };
    let align = 1 << align.trailing_zeros().min(size.trailing_zeros());
    let ty = types.declare_record(RecordKind::Struct, name, Isa::HOST)?;
    types.define_record(ty, RecordBody { fields, size, align, member_align: align, content })?;
    if types.content(ty) == Content::Managed {
        set_host_type(types, ty, Box::new(AssignedByFields));
    }
    Ok(ty)
}

/// For language bindings: types that are known only at run time. Each is a value like those of `ffi.typeof`.
impl Scope {
    /// Declares C types, as `ffi.cdef` does. It fails with [`ErrorKind::Syntax`].
    pub fn declare(&mut self, declarations: impl AsRef<[u8]>) -> Result<()> {
        let source = declarations.as_ref();
        self.change_types(|types| {
            types.parse_declarations(source, &[], Isa::HOST).map_err(|error| Error::new(ErrorKind::Syntax, error))
        })
    }

    /// The type that C spells so, such as `float[3]` or `struct Point`. It fails with [`ErrorKind::Syntax`].
    pub fn find_type(&mut self, name: &str) -> Result<Value> {
        let ty = self.change_types(|types| {
            types.parse_type(name.as_bytes(), &[], Isa::HOST).map_err(|error| Error::new(ErrorKind::Syntax, error))
        })?;
        Ok(self.root(Raw::ctype(ty)))
    }

    /// Makes a type. A struct is a new one each time, and a type lasts as long as its context.
    ///
    /// A field that lies outside its struct fails with [`ErrorKind::UnsupportedType`].
    ///
    /// ```
    /// use trufa::{Context, Description, Field};
    /// let mut cx = Context::new();
    /// let x = Field { name: "x".into(), ty: cx.find_type("double")?, offset: 8, bits: None, is_readonly: false };
    /// let point = cx.define_type(&Description::Struct { name: "Point".into(), size: 16, fields: vec![x] })?;
    /// cx.name_type("Point", &point)?;
    /// assert_eq!(cx.eval::<i64>("offset.lua", "return require('ffi').offsetof('Point', 'x')")?, 8);
    /// # Ok::<(), trufa::Error>(())
    /// ```
    pub fn define_type(&mut self, description: &Description) -> Result<Value> {
        let ty = match description {
            &Description::Number { kind, size, is_swapped } => {
                self.change_types(|types| number(types, kind, size, is_swapped))
            }
            Description::Array { element, length } => {
                let (element, length) = (self.type_id(element)?, ArrayLength::Fixed(*length as u64));
                self.change_types(|types| types.array_of(element, length).map_err(refused))
            }
            Description::Struct { name, size, fields } => {
                let fields = fields.iter().map(|field| Ok((field, self.type_id(&field.ty)?)));
                let fields = fields.collect::<Result<Vec<_>>>()?;
                self.change_types(|types| record(types, name, *size as u64, &fields).map_err(refused))
            }
        }?;
        Ok(self.root(Raw::ctype(ty)))
    }

    /// Lets declarations and scripts spell a type as `name`. A name that is taken fails with
    /// [`ErrorKind::UnsupportedType`].
    pub fn name_type(&mut self, name: &str, ty: &Value) -> Result<()> {
        let ty = self.type_id(ty)?;
        self.change_types(|types| types.name_type(name, ty).map_err(refused))
    }

    /// A type's size in bytes. One that has none fails with [`ErrorKind::UnsupportedType`].
    pub fn size_of(&self, ty: &Value) -> Result<usize> {
        self.vm.types.complete_size(self.type_id(ty)?).map(|size| size as usize).map_err(refused)
    }

    /// The outermost level of a type. One that a [`Description`] cannot express, such as a pointer or a struct with a
    /// bit-field, fails with [`ErrorKind::UnsupportedType`].
    pub fn describe_type(&mut self, ty: &Value) -> Result<Description> {
        let (size, ty, types) = (self.size_of(ty)?, self.type_id(ty)?, &self.vm.types);
        if let Some(scalar) = types.scalar_of(ty) {
            let kind = match scalar.kind {
                ScalarKind::Bool => NumberKind::Boolean,
                kind if kind.is_float() => NumberKind::Float,
                kind if kind.is_signed() => NumberKind::Signed,
                _ => NumberKind::Unsigned,
            };
            return Ok(Description::Number { kind, size, is_swapped: scalar.swapped });
        } else if let TypeKind::Array { element, length: ArrayLength::Fixed(length) } = types.kind(ty) {
            return Ok(Description::Array { element: self.root(Raw::ctype(element)), length: length as usize });
        }
        let members = types.members(ty);
        let Some(record) = types.record(ty).filter(|_| members.iter().all(|(_, member)| member.bits.is_none())) else {
            let message = format_args!("'{}' is not made of numbers, arrays and structs alone", types.name_of(ty));
            return Err(Error::new(ErrorKind::UnsupportedType, message));
        };
        let name = record.name.to_string();
        let members: Vec<_> = members.into_iter().map(|(name, member)| (name.to_owned(), member)).collect();
        let field = |(name, Member { ty, offset, .. })| {
            let is_readonly = self.vm.types.is_const(ty);
            Field { name, ty: self.root(Raw::ctype(ty)), offset: offset as usize, bits: None, is_readonly }
        };
        Ok(Description::Struct { name, size, fields: members.into_iter().map(field).collect() })
    }

    pub(in crate::host) fn type_id(&self, ty: &Value) -> Result<TypeId> {
        self.raw(ty)?.as_ctype().ok_or_else(|| Error::expected("ctype", ty))
    }

    /// Runs a step that may add types, which count against the memory limit.
    pub(in crate::host) fn change_types<T>(&mut self, step: impl FnOnce(&mut Types) -> Result<T>) -> Result<T> {
        self.send(|vm| adding_types(vm, step))?
    }
}
