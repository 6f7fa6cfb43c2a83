//! The table of a context's types, and adding to it.
//!
//! Scalars, pointers, arrays, functions and qualified types are interned, so equal types have equal ids.
//! Records, enumerations and opaque types are nominal: each declaration makes a new one.

mod query;

use std::any::Any;

use hashbrown::HashMap;

use super::constants::Constants;
use super::dwarf::DebugInfo;
use super::kind::Enumeration;
use super::limits::{MAX_TYPES, array_size, checked_align, one_deeper};
use super::names::Names;
use super::{
    ArrayLength, Content, Qualifiers, Record, RecordKind, Scalar, ScalarKind, Signature, TypeError, TypeId, TypeKind,
};
use crate::target::Isa;

/// What makes a type distinct.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Identity {
    kind: TypeKind,
    isa: Isa,
    qualifiers: Qualifiers,
    /// An alignment that replaces the natural one, or 0.
    align: u32,
    /// An array that C treats as one value.
    is_vector: bool,
}

/// The size, natural alignment, content and depth are read from the unqualified entry, which may be completed later.
#[derive(Clone, Copy, Debug)]
struct Entry {
    identity: Identity,
    unqualified: TypeId,
    size: Option<u64>,
    align: u32,
    content: Content,
    depth: u8,
}

/// The types of one context.
pub struct Types {
    entries: Vec<Entry>,
    interned: HashMap<Identity, TypeId>,
    records: Vec<Record>,
    enumerations: Vec<Enumeration>,
    signatures: Vec<Signature>,
    signature_indices: HashMap<Signature, u32>,
    opaque_names: Vec<Box<str>>,
    /// By unqualified type.
    extensions: Vec<Option<Box<dyn Any>>>,
    pub(super) names: [Option<Box<Names>>; Isa::ALL.len()],
    pub(super) debug_infos: Vec<DebugInfo>,
    bytes: usize,
    /// Asked while declarations are parsed, which fails once it says yes.
    pub is_stopping: Option<Box<dyn Fn() -> bool>>,
    /// Parsing also fails once the table takes more than this. Each `*` can be a new type.
    pub most_bytes: usize,
}

impl Default for Types {
    fn default() -> Types {
        let mut types = Types {
            entries: Vec::with_capacity(TypeId::VOID_POINTER.0 as usize + 1),
            interned: HashMap::new(),
            is_stopping: None,
            most_bytes: usize::MAX,
            records: Vec::new(),
            enumerations: Vec::new(),
            signatures: Vec::new(),
            signature_indices: HashMap::new(),
            opaque_names: Vec::new(),
            extensions: Vec::new(),
            names: Default::default(),
            debug_infos: Vec::new(),
            bytes: 0,
        };
        let scalars = ScalarKind::ALL.map(|kind| TypeKind::Scalar(Scalar::c(kind, Isa::HOST)));
        for kind in [TypeKind::Void].into_iter().chain(scalars).chain([TypeKind::Pointer(TypeId::VOID)]) {
            types.add(kind, Isa::HOST).expect("the built-in types are valid");
        }
        types
    }
}

impl Types {
    /// The scalar type as C declares it for `isa`.
    pub fn c_scalar(&mut self, kind: ScalarKind, isa: Isa) -> Result<TypeId, TypeError> {
        if isa == Isa::HOST {
            Ok(TypeId::c_scalar(kind))
        } else {
            self.intern(TypeKind::Scalar(Scalar::c(kind, isa)), isa)
        }
    }

    /// The scalar type as Rust declares it.
    pub fn strict_scalar(&mut self, kind: ScalarKind) -> Result<TypeId, TypeError> {
        self.intern(TypeKind::Scalar(Scalar::strict(kind)), Isa::HOST)
    }

    /// As [`Types::strict_scalar`], with its bytes in the other order. It counts as a big-endian machine's, which
    /// decides how its bit-fields are numbered.
    pub fn swapped_scalar(&mut self, kind: ScalarKind) -> Result<TypeId, TypeError> {
        self.intern(TypeKind::Scalar(Scalar { strict: true, ..Scalar::c(kind, Isa::Sparc) }), Isa::Sparc)
    }

    /// A pointer into this process.
    pub fn pointer_to(&mut self, target: TypeId) -> Result<TypeId, TypeError> {
        self.pointer_on(target, Isa::HOST)
    }

    /// A pointer as `isa` stores it. Another machine's pointer reads as an integer.
    pub fn pointer_on(&mut self, target: TypeId, isa: Isa) -> Result<TypeId, TypeError> {
        if (target, isa) == (TypeId::VOID, Isa::HOST) {
            return Ok(TypeId::VOID_POINTER);
        }
        self.intern(TypeKind::Pointer(target), isa)
    }

    pub fn reference_on(&mut self, target: TypeId, isa: Isa) -> Result<TypeId, TypeError> {
        self.intern(TypeKind::Reference(target), isa)
    }

    pub fn array_of(&mut self, element: TypeId, length: ArrayLength) -> Result<TypeId, TypeError> {
        self.intern(TypeKind::Array { element, length }, self.isa(element))
    }

    /// `element` is complete, or strided itself.
    pub fn strided(&mut self, element: TypeId, length: ArrayLength, stride: i64) -> Result<TypeId, TypeError> {
        self.intern(TypeKind::Strided { element, length, stride }, Isa::HOST)
    }

    pub fn function(&mut self, signature: Signature, isa: Isa) -> Result<TypeId, TypeError> {
        let index = match self.signature_indices.get(&signature) {
            Some(&index) => index,
            None => {
                let index = self.signatures.len() as u32;
                self.bytes += 2 * (size_of::<Signature>() + size_of_val(&*signature.parameters));
                self.signatures.push(signature.clone());
                self.signature_indices.insert(signature, index);
                index
            }
        };
        self.intern(TypeKind::Function(index), isa)
    }

    /// A new struct or union, incomplete until [`Types::define_record`] or [`Types::lay_out_record`].
    pub fn declare_record(&mut self, kind: RecordKind, name: &str, isa: Isa) -> Result<TypeId, TypeError> {
        let ty = self.add(TypeKind::Record(self.records.len() as u32), isa)?;
        self.bytes += size_of::<Record>() + name.len();
        self.records.push(Record::new(kind, name));
        Ok(ty)
    }

    /// A new enumeration, incomplete until [`Types::define_enum`].
    pub fn declare_enum(&mut self, name: &str, isa: Isa) -> Result<TypeId, TypeError> {
        let ty = self.add(TypeKind::Enum(self.enumerations.len() as u32), isa)?;
        let representation = Scalar::c(ScalarKind::U32, isa);
        self.bytes += size_of::<Enumeration>() + name.len();
        self.enumerations.push(Enumeration { name: name.into(), representation, constants: Constants::default() });
        Ok(ty)
    }

    pub fn define_enum(
        &mut self,
        ty: TypeId,
        kind: ScalarKind,
        constants: Vec<(Box<str>, i64)>,
    ) -> Result<(), TypeError> {
        let (TypeKind::Enum(index), None) = (self.kind(ty), self.size_of(ty)) else {
            return Err(TypeError::Redefined(self.name_of(ty)));
        };
        let isa = self.isa(ty);
        self.complete(ty, kind.size(), scalar_align(kind, isa), Content::Plain, 0)?;
        let constants = Constants::from(constants);
        self.bytes += constants.bytes();
        let enumeration = &mut self.enumerations[index as usize];
        (enumeration.representation, enumeration.constants) = (Scalar::c(kind, isa), constants);
        Ok(())
    }

    /// A new type with a size and no structure. Give it behaviour with [`Types::set_extension`].
    pub fn opaque(
        &mut self,
        name: &str,
        size: u64,
        align: u64,
        content: Content,
        isa: Isa,
    ) -> Result<TypeId, TypeError> {
        let ty = self.add(TypeKind::Opaque(self.opaque_names.len() as u32), isa)?;
        self.bytes += size_of::<Box<str>>() + name.len();
        self.opaque_names.push(name.into());
        self.complete(ty, size, align, content, 0)?;
        Ok(ty)
    }

    /// The read-only variant of a type. As in C, that of an array is an array of read-only elements.
    pub fn const_of(&mut self, ty: TypeId) -> Result<TypeId, TypeError> {
        self.add_qualifiers(ty, Qualifiers::CONST)
    }

    /// The variant of `ty` that also has `qualifiers`. Those of an array go to its elements.
    pub fn add_qualifiers(&mut self, ty: TypeId, qualifiers: Qualifiers) -> Result<TypeId, TypeError> {
        if qualifiers == Qualifiers::NONE {
            return Ok(ty);
        }
        let mut identity = self.entry(ty).identity;
        if let TypeKind::Array { element, length } = identity.kind {
            let element = self.add_qualifiers(element, qualifiers)?;
            let array = self.array_of(element, length)?;
            return self.variant(array, identity);
        }
        if qualifiers.contains(Qualifiers::ATOMIC) && identity.align != 0 {
            identity.align = identity.align.max(self.get_atomic_alignment(ty));
        }
        self.variant(ty, Identity { qualifiers: identity.qualifiers | qualifiers, ..identity })
    }

    /// The variant of a type that has another alignment and the same size.
    pub fn aligned(&mut self, ty: TypeId, align: u64) -> Result<TypeId, TypeError> {
        self.variant(ty, Identity { align: checked_align(align)?, ..self.entry(ty).identity })
    }

    /// The variant of an array that is a vector, which is aligned to its size as far as the target goes.
    pub fn vector(&mut self, array: TypeId, isa: Isa) -> Result<TypeId, TypeError> {
        let align = checked_align(self.complete_size(array)?.min(isa.data_layout().largest_vector_align))?;
        self.variant(array, Identity { align, is_vector: true, ..self.entry(array).identity })
    }

    pub fn is_vector(&self, ty: TypeId) -> bool {
        self.entry(ty).identity.is_vector
    }

    /// Attaches what a higher layer knows about a type, such as how to reach into a Rust container. A type keeps
    /// the first extension that it is given.
    pub fn set_extension(&mut self, ty: TypeId, extension: Box<dyn Any>) {
        let index = self.unqualified(ty).0 as usize;
        self.extensions.resize_with(self.extensions.len().max(index + 1), || None);
        self.extensions[index].get_or_insert(extension);
    }

    /// The variant of `ty` that is qualified as `like` is.
    fn variant(&mut self, ty: TypeId, like: Identity) -> Result<TypeId, TypeError> {
        let base = *self.base(ty);
        let identity = Identity { kind: base.identity.kind, isa: base.identity.isa, ..like };
        if identity == base.identity {
            return Ok(base.unqualified);
        }
        if let Some(&known) = self.interned.get(&identity) {
            return Ok(known);
        }
        let ty = self.push(Entry { identity, ..base })?;
        self.interned.insert(identity, ty);
        Ok(ty)
    }

    fn intern(&mut self, kind: TypeKind, isa: Isa) -> Result<TypeId, TypeError> {
        let identity = Identity { kind, isa, qualifiers: Qualifiers::NONE, align: 0, is_vector: false };
        if let Some(&known) = self.interned.get(&identity) {
            return Ok(known);
        }
        let ty = self.add(kind, isa)?;
        self.interned.insert(identity, ty);
        Ok(ty)
    }

    fn add(&mut self, kind: TypeKind, isa: Isa) -> Result<TypeId, TypeError> {
        let word = isa.data_layout().word_size;
        let (size, align, content, inner_depth) = match kind {
            TypeKind::Void | TypeKind::Enum(_) | TypeKind::Record(_) | TypeKind::Opaque(_) => {
                (None, 1, Content::Plain, 0)
            }
            TypeKind::Scalar(Scalar { kind: ScalarKind::Bool, strict: true, .. }) => (Some(1), 1, Content::Managed, 0),
            TypeKind::Scalar(Scalar { kind, .. }) => (Some(kind.size()), scalar_align(kind, isa), Content::Plain, 0),
            TypeKind::Pointer(target) | TypeKind::Reference(target) => {
                let content = if isa == Isa::HOST { Content::Guarded } else { Content::Plain };
                (Some(word), word, content, self.depth_behind_pointer(target))
            }
            TypeKind::Array { element, length } => {
                let stride = self.complete_size(element)?;
                let size = match length {
                    ArrayLength::Fixed(count) => Some(array_size(stride, count)?),
                    ArrayLength::Counted | ArrayLength::Flexible => None,
                };
                // In GCC, `_Atomic` raises the alignment of a type but not that of an array of it.
                let align = match self.entry(element).identity.align {
                    0 if self.record(element).is_some() => self.base(element).align.into(),
                    _ => self.align_of(element),
                };
                (size, align, self.content(element), self.depth(element))
            }
            TypeKind::Strided { element, .. } => (None, 1, Content::Managed, self.depth(element)),
            TypeKind::Function(index) => {
                let Signature { result, parameters, .. } = &self.signatures[index as usize];
                let depths = parameters.iter().chain([result]).map(|&ty| self.depth_behind_pointer(ty));
                (None, 1, Content::Guarded, depths.max().unwrap_or(0))
            }
        };
        self.push(Entry {
            identity: Identity { kind, isa, qualifiers: Qualifiers::NONE, align: 0, is_vector: false },
            unqualified: TypeId(self.entries.len() as u32),
            size,
            align: align as u32,
            content,
            depth: one_deeper(inner_depth)?,
        })
    }

    /// No walk follows a pointer into a record's fields, so a chain of records that point at each other stays shallow.
    fn depth_behind_pointer(&self, ty: TypeId) -> u8 {
        if self.record(ty).is_some() { 1 } else { self.depth(ty) }
    }

    fn push(&mut self, entry: Entry) -> Result<TypeId, TypeError> {
        if self.entries.len() == MAX_TYPES {
            return Err(TypeError::TooManyTypes);
        }
        self.bytes += size_of::<Entry>() + size_of::<(Identity, TypeId)>();
        self.entries.push(entry);
        Ok(TypeId(self.entries.len() as u32 - 1))
    }

    pub(super) fn complete(
        &mut self,
        ty: TypeId,
        size: u64,
        align: u64,
        content: Content,
        inner_depth: u8,
    ) -> Result<(), TypeError> {
        let (size, align, depth) = (array_size(size, 1)?, checked_align(align)?, one_deeper(inner_depth)?);
        let index = self.unqualified(ty).0 as usize;
        self.entries[index] = Entry { size: Some(size), align, content, depth, ..self.entries[index] };
        Ok(())
    }

    pub(super) fn count_bytes(&mut self, bytes: usize) {
        self.bytes += bytes;
    }
}

fn scalar_align(kind: ScalarKind, isa: Isa) -> u64 {
    kind.size().min(isa.data_layout().eight_byte_align)
}
