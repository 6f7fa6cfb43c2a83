//! Spells types as C does, for messages and `tostring`.

use super::{ArrayLength, RecordKind, TypeId, TypeKind, Types};

/// Parameter lists are cut short beyond this many bytes: nested function types can double a name at each level.
const PARAMETER_TEXT_LIMIT: usize = 400;

impl Types {
    /// The type's name, such as `struct Point *` or `int (*)[3]`.
    pub fn name_of(&self, ty: TypeId) -> String {
        self.declaration_of(ty, "")
    }

    /// How C declares `name` to have this type.
    pub fn declaration_of(&self, ty: TypeId, name: &str) -> String {
        self.spell(ty, name.to_owned(), &mut 0)
    }

    fn spell(&self, ty: TypeId, declarator: String, spent: &mut usize) -> String {
        let qualifier = self.get_qualifiers(ty);
        let grouped = |text: String| if text.starts_with(['*', '&']) { format!("({text})") } else { text };
        let tagged = |keyword: &str, name: &str| match name {
            "" => format!("{keyword} {}", self.unqualified(ty).0),
            _ => format!("{keyword} {name}"),
        };
        let base = match self.kind(ty) {
            TypeKind::Pointer(target) => {
                return self.spell(target, format!("*{qualifier}{declarator}").trim_end().to_owned(), spent);
            }
            TypeKind::Reference(target) => return self.spell(target, format!("&{declarator}"), spent),
            TypeKind::Array { element, length } | TypeKind::Strided { element, length, .. } => {
                let length = match length {
                    ArrayLength::Fixed(count) => count.to_string(),
                    ArrayLength::Counted => "?".to_owned(),
                    ArrayLength::Flexible => String::new(),
                };
                return self.spell(element, format!("{}[{length}]", grouped(declarator)), spent);
            }
            TypeKind::Function(_) => {
                let signature = self.signature(ty).expect("a function type has a signature");
                let mut parameters = Vec::new();
                for &parameter in &signature.parameters {
                    if *spent > PARAMETER_TEXT_LIMIT {
                        break;
                    }
                    parameters.push(self.spell(parameter, String::new(), spent));
                }
                if signature.is_variadic || parameters.len() < signature.parameters.len() {
                    parameters.push("...".to_owned());
                }
                return self.spell(
                    signature.result,
                    format!("{}({})", grouped(declarator), parameters.join(", ")),
                    spent,
                );
            }
            TypeKind::Void => "void".to_owned(),
            TypeKind::Scalar(scalar) if scalar.strict => scalar.kind.rust_name().to_owned(),
            TypeKind::Scalar(scalar) => scalar.kind.c_name().to_owned(),
            TypeKind::Opaque(index) => self.opaque_name(index).to_owned(),
            TypeKind::Enum(_) => tagged("enum", &self.enumeration(ty).expect("an enum type has constants").name),
            TypeKind::Record(_) => {
                let record = self.record(ty).expect("a record type has a record");
                match record.kind {
                    RecordKind::Struct => tagged("struct", &record.name),
                    RecordKind::Union => tagged("union", &record.name),
                    RecordKind::Complex => record.name.to_string(),
                }
            }
        };
        *spent += base.len();
        format!("{qualifier}{base} {declarator}").trim_end().to_owned()
    }
}
