//! C declarations that give a type the layout that it had in the script, on any target.
//!
//! Each record is packed and has its padding spelt out, so the target's own rules play no part.

use std::fmt::Write;

use hashbrown::{HashMap, HashSet};

use super::unused_name;
use crate::backend::llvm::identifier;
use crate::target::{ByteOrder, Target};
use crate::types::{ArrayLength, Member, ScalarKind, TypeId, TypeKind, Types};

pub struct Records<'a> {
    types: &'a Types,
    target: &'a Target,
    /// What each tag starts with.
    prefix: &'a str,
    tags: HashMap<TypeId, String>,
    used: HashSet<String>,
    pub text: String,
}

fn order_name(order: ByteOrder) -> &'static str {
    if order == ByteOrder::Big { "big-endian" } else { "little-endian" }
}

fn scalar_name(kind: ScalarKind) -> String {
    match kind {
        _ if !kind.is_integer() => kind.c_name().into(),
        _ => format!("{}int{}_t", if kind.is_signed() { "" } else { "u" }, 8 * kind.size()),
    }
}

impl<'a> Records<'a> {
    pub fn new(types: &'a Types, target: &'a Target, prefix: &'a str) -> Self {
        let used = ["row", "arguments"].map(|own| format!("{prefix}_{own}")).into();
        Self { types, target, prefix, tags: HashMap::new(), used, text: String::new() }
    }

    /// What native data of type `ty` points to, in words, and its alignment. Any record in it gets declared.
    pub fn describe(&mut self, ty: TypeId) -> (String, u64) {
        let (element, what) = self.types.element(ty).map_or((ty, "a"), |element| (element, "an array of"));
        let is_foreign = self.types.size_of(element) > Some(1) && self.order(element) != self.target.byte_order();
        let order = if is_foreign { format!(", {}", order_name(self.order(element))) } else { String::new() };
        (format!("{what} {}{order}", self.declare(element, "").trim_end()), self.types.align_of(element))
    }

    fn order(&self, ty: TypeId) -> ByteOrder {
        match (self.types.scalar_of(ty), self.types.kind(ty)) {
            (Some(scalar), _) if scalar.swapped => ByteOrder::Big,
            (_, TypeKind::Array { element, .. }) => self.order(element),
            _ => self.types.isa(ty).data_layout().byte_order,
        }
    }

    fn declare(&mut self, ty: TypeId, name: &str) -> String {
        match (self.types.scalar_of(ty), self.types.kind(ty)) {
            (Some(scalar), _) => format!("{} {name}", scalar_name(scalar.kind)),
            (_, TypeKind::Pointer(_) | TypeKind::Reference(_)) => format!("uint64_t {name}"),
            (_, TypeKind::Array { element, length: ArrayLength::Fixed(count) }) => {
                self.declare(element, &format!("{name}[{count}]"))
            }
            (_, TypeKind::Array { element, .. }) => self.declare(element, &format!("{name}[0]")),
            (_, TypeKind::Record(_)) => format!("struct {} {name}", self.record(self.types.unqualified(ty))),
            _ => format!("uint8_t {name}[{}]", self.types.size_of(ty).unwrap_or(0)),
        }
    }

    /// Declares a record once, and returns its tag.
    fn record(&mut self, ty: TypeId) -> String {
        if let Some(tag) = self.tags.get(&ty) {
            return tag.clone();
        }
        let own = self.types.record(ty).map(|record| &*record.name).filter(|name| !name.is_empty()).unwrap_or("record");
        let tag = unused_name(&mut self.used, &format!("{}_{own}", self.prefix));
        self.tags.insert(ty, tag.clone());
        let (members, alignment, order) = (self.members(ty), self.types.align_of(ty), self.order(ty));
        let attributes = format!("packed, aligned({alignment})");
        _ = match order == self.target.byte_order() {
            true => writeln!(self.text, "struct __attribute__(({attributes})) {tag} {{\n{members}}};\n"),
            false => writeln!(
                self.text,
                "// The script's data is {order}, unlike this target's, and only GCC can declare that in C. Cast\n\
                 // its address to `void *`, or have the script declare it through `ffi.target` to get the target's own layout.\n\
                 #if defined(__GNUC__) && !defined(__clang__) && !defined(__cplusplus)\n\
                 struct __attribute__(({attributes}, scalar_storage_order(\"{order}\"))) {tag} {{\n{members}}};\n\
                 #endif\n",
                order = order_name(order)
            ),
        };
        tag
    }

    fn members(&mut self, ty: TypeId) -> String {
        let first_bit = |member: &Member| 8 * member.offset + member.bits.map_or(0, |bits| u64::from(bits.first));
        let mut members = self.types.members(ty);
        members.sort_by_key(|(_, member)| first_bit(member));
        let (mut text, mut covered, mut used) = (String::new(), 0, HashSet::new());
        for (name, member) in members {
            let (start, mut declaration) = (first_bit(&member), self.declare(member.ty, &unused_name(&mut used, name)));
            if let Some(bits) = member.bits {
                _ = write!(declaration, " : {}", bits.width);
            }
            if start < covered {
                _ = writeln!(text, "  // {declaration} shares the bytes from offset {}", member.offset);
                continue;
            }
            _ = writeln!(text, "{}  {declaration};", padding(covered, start, &mut used));
            let size = self.types.size_of(member.ty).unwrap_or(0);
            covered = start + member.bits.map_or(8 * size, |bits| bits.width.into());
        }
        text + &padding(covered, 8 * self.types.size_of(ty).unwrap_or(0), &mut used)
    }
}

/// Members that take up the bits from `start` to `end`.
fn padding(start: u64, end: u64, used: &mut HashSet<String>) -> String {
    let first_byte = start.next_multiple_of(8).min(end);
    let (bytes, last_bits) = ((end - first_byte) / 8, (end - first_byte) % 8);
    let bits = |count: u64| if count > 0 { format!("  uint8_t : {count};\n") } else { String::new() };
    let name = identifier(&format!("padding_{}", first_byte / 8));
    let bytes = if bytes > 0 { format!("  uint8_t {}[{bytes}];\n", unused_name(used, &name)) } else { String::new() };
    bits(first_byte - start) + &bytes + &bits(last_bits)
}
