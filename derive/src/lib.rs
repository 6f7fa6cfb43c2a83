//! The macros behind `trufa::Foreign` and `trufa::methods`. Use them through that crate.

mod annotation;
mod attributes;
mod fields;
mod foreign;
mod methods;

use proc_macro::TokenStream;

/// Lets scripts reach a struct or an enum in place. It also implements `IntoValue` and `FromValue`.
///
/// A struct exports the fields that are at least as visible as itself, and an enum all of them. Those of a tuple are
/// named `_0`, `_1` and so on. Any `repr` will do, and type parameters; the type must be `'static`.
///
/// | `#[trufa(...)]` | On | Meaning |
/// |---|---|---|
/// | `skip` | a field | scripts do not see it, and its type need not be `Foreign` |
/// | `rename = "name"` | the type, a variant or a field | what scripts call it |
/// | `readonly` | the type or a field | scripts cannot write it, or anything in it |
/// | `opaque` | a field | scripts can only pass it on, and its type need not be `Foreign`. A type with `dyn` in it is always so |
/// | `remote = "path::Type"` | the type | it repeats the definition of another crate's type, in order to describe that |
/// | `with = "Definition"` | a field | its type is the one that `Definition` describes remotely |
///
/// A script may assign a table or a view to a whole struct or variant only if it could write each of its fields.
#[proc_macro_derive(Foreign, attributes(trufa))]
pub fn derive_foreign(input: TokenStream) -> TokenStream {
    syn::parse(input).and_then(foreign::expand).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Exports the functions of a `Foreign` type's `impl` block. A type can have several such blocks, or one if it is generic.
///
/// Those that take `self` are methods. The others, such as constructors, are in the table that `Scope::class` gives.
/// Parameters and results are as for `Scope::function`; a `&mut Scope` goes first, after any `self`. A reference
/// into the receiver, alone or in an `Option` or a `Result`, is returned as a view. Any other is copied with `ToOwned`.
///
/// | `#[trufa(...)]` | Meaning |
/// |---|---|
/// | `skip` | not exported |
/// | `rename = "name"` | what scripts call it |
/// | `getter` | `value.name` calls it |
/// | `setter` | `value.name = x` calls it; a leading `set_` is dropped from the name |
/// | `operator = "add"` | a metamethod; see `MethodTable::operator` |
#[proc_macro_attribute]
pub fn methods(arguments: TokenStream, input: TokenStream) -> TokenStream {
    let expanded = syn::parse(input).map(|block| methods::expand(arguments.into(), block));
    expanded.unwrap_or_else(syn::Error::into_compile_error).into()
}
