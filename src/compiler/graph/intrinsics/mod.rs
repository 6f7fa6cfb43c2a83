//! Library functions that compile to a few instructions.
//!
//! The table has a section for each library, in the file that has that library's lowerings. A row is all that makes a
//! builtin an intrinsic.

mod arguments;
mod base;
mod bit;
mod declaration;
mod ffi;
mod math;
mod string;
mod table;

pub use arguments::get_seen_argument;
use declaration::Intrinsic;
pub use ffi::find_named_type;

const TABLE: [&[Intrinsic]; 6] =
    [base::INTRINSICS, math::INTRINSICS, string::INTRINSICS, table::INTRINSICS, bit::INTRINSICS, ffi::INTRINSICS];

/// The intrinsic for the builtin called `name`.
pub fn find_intrinsic(name: &str) -> Option<&'static Intrinsic> {
    TABLE.into_iter().flatten().find(|intrinsic| intrinsic.name == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_names_one_library_function() {
        let mut cx = crate::Context::new();
        for intrinsic in TABLE.into_iter().flatten() {
            let source = match intrinsic.name.split_once('.') {
                Some(("ipairs", "step")) => "return (ipairs {})".into(),
                Some((library, key)) => format!("return require('{library}').{key}"),
                None => format!("return {}", intrinsic.name),
            };
            let value: crate::Value = cx.eval("test", &source).unwrap();
            let name = cx.raw(&value).unwrap().as_function().and_then(|function| function.get_builtin_name());
            assert_eq!(name, Some(intrinsic.name));
            assert_eq!(TABLE.into_iter().flatten().filter(|other| other.name == intrinsic.name).count(), 1);
        }
    }
}
