//! Reads debugging information entries, and keeps of each only the attributes that describe types.

use std::rc::Rc;

use gimli::{
    Abbreviations, AttributeValue, DebugInfoOffset, DebugStrOffsetsBase, DwAt, DwAte, DwTag, Dwarf, EndianSlice,
    RunTimeEndian, UnitHeader, UnitOffset, constants as dw,
};
use hashbrown::HashMap;

use super::file::DebugFile;
use super::{Imported, problem};
use crate::target::ByteOrder;

/// An entry's place in `.debug_info`.
pub type Offset = usize;

type Bytes<'a> = EndianSlice<'a, RunTimeEndian>;

#[derive(Clone, Debug, Default)]
pub struct Entry<'a> {
    pub offset: Offset,
    pub tag: Option<DwTag>,
    /// Empty if it has none.
    pub name: &'a str,
    pub link_name: &'a str,
    pub ty: Option<Offset>,
    /// It refers to a type unit or to a supplementary file.
    pub refers_elsewhere: bool,
    pub is_declaration: bool,
    pub is_external: bool,
    pub is_scoped_enum: bool,
    pub is_vector: bool,
    pub is_prototyped: bool,
    /// From `DW_AT_endianity`, unless that is the default.
    pub byte_order: Option<ByteOrder>,
    /// Its position is computed at run time, as a virtual base's is.
    pub is_dynamic: bool,
    pub encoding: Option<DwAte>,
    pub byte_size: Option<u64>,
    pub alignment: Option<u64>,
    pub location: Option<u64>,
    pub bit_size: Option<u64>,
    /// From the start of the record, in the order of allocation.
    pub data_bit_offset: Option<u64>,
    /// The older form: from the high bit of the storage unit at `location`.
    pub bit_offset: Option<i64>,
    pub count: Option<u64>,
    pub value: Option<i64>,
}

impl<'a> Entry<'a> {
    /// The name of a function or a variable in the symbol table.
    pub fn get_symbol_name(&self) -> &'a str {
        if self.link_name.is_empty() { self.name } else { self.link_name }
    }
}

struct Unit<'a> {
    header: UnitHeader<Bytes<'a>>,
    start: Offset,
    abbreviations: Abbreviations,
    string_offsets: DebugStrOffsetsBase,
    is_c: bool,
}

/// What a walk does after visiting an entry.
#[derive(PartialEq, Eq)]
pub enum Step {
    Enter,
    SkipChildren,
}

pub struct Reader<'a> {
    dwarf: Dwarf<Bytes<'a>>,
    pub unit_offsets: &'a [Offset],
    units: HashMap<usize, Rc<Unit<'a>>>,
}

fn load(file: &DebugFile) -> Dwarf<Bytes<'_>> {
    let Ok(dwarf) =
        Dwarf::load(|id| Ok::<_, std::convert::Infallible>(EndianSlice::new(file.section(id), file.endian)));
    dwarf
}

pub fn unit_offsets(file: &DebugFile) -> Imported<Vec<Offset>> {
    load(file).units().map(|header| Ok(header?.offset().0)).collect()
}

impl<'a> Reader<'a> {
    pub fn new(file: &'a DebugFile, unit_offsets: &'a [Offset]) -> Reader<'a> {
        Reader { dwarf: load(file), unit_offsets, units: HashMap::new() }
    }

    /// The number of the unit that holds `offset`.
    pub fn unit_of(&self, offset: Offset) -> usize {
        self.unit_offsets.partition_point(|&start| start <= offset).saturating_sub(1)
    }

    fn open_unit(&self, number: usize) -> Imported<Unit<'a>> {
        let start = self.unit_offsets[number];
        let header = self.dwarf.unit_header(DebugInfoOffset(start))?;
        let abbreviations = header.abbreviations(&self.dwarf.debug_abbrev)?;
        let root = header.entry(&abbreviations, header.root_offset())?;
        let string_offsets = match root.attr_value(dw::DW_AT_str_offsets_base) {
            Some(AttributeValue::DebugStrOffsetsBase(base)) => base,
            _ => DebugStrOffsetsBase(0),
        };
        let is_c = matches!(
            root.attr_value(dw::DW_AT_language),
            Some(AttributeValue::Language(
                dw::DW_LANG_C
                    | dw::DW_LANG_C89
                    | dw::DW_LANG_C99
                    | dw::DW_LANG_C11
                    | dw::DW_LANG_C17
                    | dw::DW_LANG_ObjC
            ))
        );
        Ok(Unit { header, start, abbreviations, string_offsets, is_c })
    }

    /// Whether the unit that holds `offset` was written in C, the only language that has unprototyped functions.
    pub fn is_in_c_unit(&mut self, offset: Offset) -> Imported<bool> {
        Ok(self.unit_at(offset)?.is_c)
    }

    fn unit_at(&mut self, offset: Offset) -> Imported<Rc<Unit<'a>>> {
        let number = self.unit_of(offset);
        if !self.units.contains_key(&number) {
            self.units.insert(number, Rc::new(self.open_unit(number)?));
        }
        Ok(self.units[&number].clone())
    }

    pub fn entry(&mut self, offset: Offset) -> Imported<Entry<'a>> {
        let unit = self.unit_at(offset)?;
        let mut cursor = unit.header.entries_raw(&unit.abbreviations, Some(UnitOffset(offset - unit.start)))?;
        let Some(abbreviation) = cursor.read_abbreviation()? else { return problem("damaged debug info (null entry)") };
        let mut entry = Entry { offset, tag: Some(abbreviation.tag()), ..Entry::default() };
        for &specification in abbreviation.attributes() {
            self.decode(&unit, &cursor.read_attribute(specification)?, &mut entry)?;
        }
        Ok(entry)
    }

    pub fn children(&mut self, offset: Offset) -> Imported<Vec<Entry<'a>>> {
        let (unit, mut children) = (self.unit_at(offset)?, Vec::new());
        self.walk(&unit, UnitOffset(offset - unit.start), |_| true, |_| true, &mut |entry, _| {
            children.push(entry.clone());
            Step::SkipChildren
        })?;
        Ok(children)
    }

    /// Visits the entries of a unit whose tags are `wanted`, with their depth from 1. Others are skipped whole.
    ///
    /// This may cross the whole file, so an entry has only its names and its flags.
    pub fn walk_unit(
        &self,
        number: usize,
        wanted: fn(DwTag) -> bool,
        visit: &mut dyn FnMut(&Entry<'a>, usize) -> Step,
    ) -> Imported<()> {
        let unit = self.open_unit(number)?;
        let is_needed = |name| {
            matches!(name, dw::DW_AT_name | dw::DW_AT_linkage_name | dw::DW_AT_MIPS_linkage_name)
                || matches!(name, dw::DW_AT_declaration | dw::DW_AT_external | dw::DW_AT_enum_class)
        };
        self.walk(&unit, unit.header.root_offset(), wanted, is_needed, visit)
    }

    fn walk(
        &self,
        unit: &Unit<'a>,
        root: UnitOffset,
        wanted: fn(DwTag) -> bool,
        is_needed: impl Fn(DwAt) -> bool,
        visit: &mut dyn FnMut(&Entry<'a>, usize) -> Step,
    ) -> Imported<()> {
        let mut cursor = unit.header.entries_raw(&unit.abbreviations, Some(root))?;
        // Entries deeper than `open` belong to one whose children are being skipped. The cursor starts at depth `base`.
        let (mut open, mut base) = (0, 0);
        while !cursor.is_empty() {
            let (depth, offset) = (base + cursor.next_depth(), cursor.next_offset());
            if depth <= 0 && offset != root {
                break;
            }
            let Some(abbreviation) = cursor.read_abbreviation()? else { continue };
            if offset == root || depth > open || !wanted(abbreviation.tag()) {
                cursor.skip_attributes(abbreviation.attributes())?;
                open = if offset == root { 1 } else { open.min(depth) };
                continue;
            }
            let mut entry = Entry { offset: unit.start + offset.0, tag: Some(abbreviation.tag()), ..Entry::default() };
            let mut sibling = None;
            let is_read = |name| is_needed(name) || name == dw::DW_AT_sibling;
            for run in abbreviation.attributes().split_inclusive(|specification| is_read(specification.name())) {
                let Some((&specification, skipped)) = run.split_last().filter(|(last, _)| is_read(last.name())) else {
                    cursor.skip_attributes(run)?;
                    continue;
                };
                cursor.skip_attributes(skipped)?;
                let attribute = cursor.read_attribute_inline(specification)?;
                match (attribute.name(), attribute.raw_value()) {
                    (dw::DW_AT_sibling, AttributeValue::UnitRef(next)) => sibling = Some(next),
                    _ => self.decode(unit, &attribute, &mut entry)?,
                }
            }
            let step = visit(&entry, depth as usize);
            open = if step == Step::Enter { depth + 1 } else { depth };
            if let Some(next) =
                sibling.filter(|&next| step == Step::SkipChildren && next > offset && next.is_in_bounds(&unit.header))
            {
                (cursor, base) = (unit.header.entries_raw(&unit.abbreviations, Some(next))?, depth);
            }
        }
        Ok(())
    }

    #[inline]
    fn decode(&self, unit: &Unit<'a>, attribute: &gimli::Attribute<Bytes<'a>>, entry: &mut Entry<'a>) -> Imported<()> {
        let value = attribute.raw_value();
        let is_set = matches!(value, AttributeValue::Flag(true));
        let mut reference = || match value {
            AttributeValue::UnitRef(offset) => unit.start.checked_add(offset.0),
            AttributeValue::DebugInfoRef(offset) => Some(offset.0),
            _ => {
                entry.refers_elsewhere = true;
                None
            }
        };
        // Compilers give a negative constant the signed form, so the forms of fixed size extend with zeros.
        let constant = || value.udata_value().map(|value| value as i64).or(value.sdata_value());
        match attribute.name() {
            dw::DW_AT_name => entry.name = self.string(unit, value)?,
            dw::DW_AT_linkage_name | dw::DW_AT_MIPS_linkage_name => entry.link_name = self.string(unit, value)?,
            dw::DW_AT_type => entry.ty = reference(),
            dw::DW_AT_declaration => entry.is_declaration = is_set,
            dw::DW_AT_external => entry.is_external = is_set,
            dw::DW_AT_enum_class => entry.is_scoped_enum = is_set,
            dw::DW_AT_GNU_vector => entry.is_vector = is_set,
            dw::DW_AT_prototyped => entry.is_prototyped = is_set,
            dw::DW_AT_endianity => {
                entry.byte_order = match value.u8_value().map(gimli::DwEnd) {
                    Some(dw::DW_END_default) => None,
                    Some(dw::DW_END_big) => Some(ByteOrder::Big),
                    Some(dw::DW_END_little) => Some(ByteOrder::Little),
                    _ => return problem("debug info with an unknown DW_AT_endianity is not supported"),
                }
            }
            dw::DW_AT_encoding => entry.encoding = value.u8_value().map(DwAte),
            dw::DW_AT_byte_size => entry.byte_size = value.udata_value(),
            dw::DW_AT_alignment => entry.alignment = value.udata_value(),
            dw::DW_AT_data_member_location => {
                entry.location = value.udata_value();
                entry.is_dynamic = entry.location.is_none();
            }
            dw::DW_AT_bit_size => entry.bit_size = value.udata_value(),
            dw::DW_AT_data_bit_offset => entry.data_bit_offset = value.udata_value(),
            dw::DW_AT_bit_offset => entry.bit_offset = constant(),
            dw::DW_AT_count => entry.count = value.udata_value(),
            dw::DW_AT_upper_bound => entry.count = constant().map(|last| last.wrapping_add(1) as u64),
            dw::DW_AT_const_value => entry.value = constant(),
            _ => {}
        }
        Ok(())
    }

    fn string(&self, unit: &Unit<'a>, value: AttributeValue<Bytes<'a>>) -> Imported<&'a str> {
        let bytes = match value {
            AttributeValue::String(bytes) => bytes,
            AttributeValue::DebugStrRef(offset) => self.dwarf.string(offset)?,
            AttributeValue::DebugLineStrRef(offset) => self.dwarf.line_string(offset)?,
            AttributeValue::DebugStrOffsetsIndex(index) => {
                let offsets = &self.dwarf.debug_str_offsets;
                self.dwarf.string(offsets.get_str_offset(unit.header.format(), unit.string_offsets, index)?)?
            }
            _ => return problem("debug info that dwz moved to a supplementary file is not supported"),
        };
        std::str::from_utf8(bytes.slice()).or_else(|_| problem("damaged debug info (a name is not UTF-8)"))
    }
}
