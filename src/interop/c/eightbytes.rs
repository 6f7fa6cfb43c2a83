//! Classifies the eightbytes of a record for the System V convention of AMD64.
//!
//! Where the ABI document is ambiguous this follows GCC 12 and later: unnamed bit-fields count as integers unless their
//! width is zero, and a zero-length array classifies the eightbyte that it lies inside.

use super::convention::MAX_PART_COUNT;
use crate::types::{ArrayLength, BitFieldSpan, Record, RecordKind, TypeId, TypeKind, Types};

/// Ordered so that merging two classes takes the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// Only padding.
    Empty,
    Vector,
    Integer,
}

/// The classes of a value, starting with the eightbyte that holds its first byte.
pub type Eightbytes = [Class; 2];

/// Why a value is not passed in registers.
pub enum Rejection {
    /// It is too large or has a misaligned member, so it is passed in memory.
    Memory,
    /// It cannot be passed by value.
    Unsupported,
}

pub fn classify_record(types: &Types, ty: TypeId) -> Result<Eightbytes, Rejection> {
    let mut classifier = Classifier { types, part_count: 0, has_unexplained_padding: false };
    // C leaves a record without named data undefined, and GCC gives it registers but no stack space.
    if types.size_of(ty) != Some(0) && !classifier.has_data(ty) {
        return Err(Rejection::Unsupported);
    }
    let classes = classifier.classify(ty, 0)?;
    // An unnamed bit-field in that padding would turn the class into `Integer`.
    let is_uncertain =
        classes.iter().take(count_eightbytes(0, types.size_of(ty).unwrap_or(0))).any(|&it| it != Class::Integer);
    if classifier.has_unexplained_padding && is_uncertain { Err(Rejection::Unsupported) } else { Ok(classes) }
}

/// The number of eightbytes that `size` bytes at `offset` overlap. An empty range inside an eightbyte overlaps it.
fn count_eightbytes(offset: u64, size: u64) -> usize {
    (offset % 8 + size).div_ceil(8) as usize
}

fn classify_scalar(class: Class, offset: u64, size: u64) -> Result<Eightbytes, Rejection> {
    if offset.is_multiple_of(size) { Ok([class, Class::Empty]) } else { Err(Rejection::Memory) }
}

/// Merges `part` into `whole`, starting at the eightbyte `first_index`.
fn merge_classes(whole: &mut [Class], first_index: u64, part: Eightbytes) {
    whole.iter_mut().skip(first_index as usize).zip(part).for_each(|(class, other)| *class = other.max(*class));
}

/// Classifies a bit-field of a record of `kind` that lies at `record_offset`.
fn classify_bit_field(field: BitFieldSpan, kind: RecordKind, record_offset: u64) -> Result<Eightbytes, Rejection> {
    let BitFieldSpan { bit_offset, width, is_packed } = field;
    // GCC treats these as the smallest integer that holds them, which must then be aligned.
    let is_whole_integer = matches!(width, 16 | 32 | 64) && bit_offset.is_multiple_of(width) && !is_packed;
    if kind == RecordKind::Union || is_whole_integer {
        return classify_scalar(Class::Integer, record_offset + bit_offset / 8, width.div_ceil(8).next_power_of_two());
    }
    let end = (8 * record_offset + bit_offset) % 64 + width;
    Ok([width > 0, end > 64].map(|is_covered| if is_covered { Class::Integer } else { Class::Empty }))
}

struct Classifier<'a> {
    types: &'a Types,
    /// The number of types visited, which `MAX_PART_COUNT` bounds.
    part_count: u32,
    has_unexplained_padding: bool,
}

impl Classifier<'_> {
    /// Whether `ty` contains anything but padding. Returns `false` once `MAX_PART_COUNT` is exceeded.
    fn has_data(&mut self, ty: TypeId) -> bool {
        let types = self.types;
        self.part_count += 1;
        match (types.kind(ty), types.record(ty)) {
            _ if self.part_count >= MAX_PART_COUNT || types.size_of(ty).is_none_or(|size| size == 0) => false,
            (TypeKind::Array { element, .. }, _) => self.has_data(element),
            // Debug info lists no members for an empty C++ class or a Rust enum, and a host may hide its fields.
            (_, Some(record)) if record.fields.is_empty() => record.bit_fields.is_empty(),
            (_, Some(record)) => record.fields.iter().any(|field| self.has_data(field.member.ty)),
            _ => true,
        }
    }

    /// Classifies a `ty` that lies `offset` bytes into the argument.
    fn classify(&mut self, ty: TypeId, offset: u64) -> Result<Eightbytes, Rejection> {
        let types = self.types;
        self.part_count += 1;
        // A flexible array member has no size, and is ignored.
        let count = types.size_of(ty).map_or(0, |size| count_eightbytes(offset, size));
        let mut classes = [Class::Empty; 2];
        match (types.kind(ty), types.record(ty), types.scalar_of(ty)) {
            _ if self.part_count >= MAX_PART_COUNT || types.is_vector(ty) => return Err(Rejection::Unsupported),
            _ if count > 2 => return Err(Rejection::Memory),
            _ if count == 0 => {}
            (TypeKind::Array { element, length: ArrayLength::Fixed(_) }, ..) => {
                // Only the first element is classified, and its classes repeat.
                let period = count_eightbytes(offset, types.size_of(element).unwrap_or(0)).max(1);
                let first = self.classify(element, offset)?;
                (0..count).for_each(|index| classes[index] = first[index % period]);
            }
            (_, Some(record), _) => self.classify_members(record, offset, &mut classes[..count])?,
            (_, _, Some(scalar)) => {
                let class = if scalar.kind.is_float() { Class::Vector } else { Class::Integer };
                return classify_scalar(class, offset, scalar.kind.size());
            }
            (TypeKind::Pointer(_) | TypeKind::Reference(_), ..) => return classify_scalar(Class::Integer, offset, 8),
            _ => return Err(Rejection::Unsupported),
        }
        Ok(classes)
    }

    fn classify_members(&mut self, record: &Record, offset: u64, classes: &mut [Class]) -> Result<(), Rejection> {
        self.has_unexplained_padding |= record.has_unexplained_padding;
        self.part_count += record.bit_fields.len().min(MAX_PART_COUNT as usize) as u32;
        for &field in &record.bit_fields {
            let part = classify_bit_field(field, record.kind, offset)?;
            merge_classes(classes, (offset % 8 + field.bit_offset / 8) / 8, part);
        }
        for member in record.fields.iter().map(|field| field.member).filter(|member| member.bits.is_none()) {
            let part = self.classify(member.ty, offset + member.offset)?;
            merge_classes(classes, (offset % 8 + member.offset) / 8, part);
        }
        Ok(())
    }
}
