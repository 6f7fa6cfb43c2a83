//! Reading `#[trufa(...)]` and documentation comments.

use syn::ext::IdentExt;
use syn::{Attribute, Error, Expr, ExprLit, Ident, Lit, LitStr, Result, Type};

#[derive(Default)]
pub struct Options {
    pub skip: bool,
    pub readonly: bool,
    pub opaque: bool,
    pub getter: bool,
    pub setter: bool,
    pub rename: Option<LitStr>,
    pub operator: Option<LitStr>,
    pub remote: Option<Type>,
    pub with: Option<Type>,
    pub doc: String,
}

impl Options {
    /// Reads the attributes of `what`, such as "a field", which takes the `allowed` options.
    pub fn read(attributes: &[Attribute], what: &str, allowed: &[&str]) -> Result<Options> {
        let mut options = Options { doc: documentation(attributes), ..Options::default() };
        let mut seen = Vec::new();
        for attribute in attributes.iter().filter(|attribute| is_ours(attribute)) {
            attribute.parse_nested_meta(|meta| {
                let Some(&name) = allowed.iter().find(|name| meta.path.is_ident(name)) else {
                    return Err(meta.error(format!("unknown option; {what} takes `{}`", allowed.join("`, `"))));
                };
                if seen.contains(&name) {
                    return Err(meta.error(format!("`{name}` is given twice")));
                }
                seen.push(name);
                if seen.len() > 1 && seen.contains(&"skip") {
                    return Err(meta.error("`skip` leaves nothing for other options to apply to"));
                }
                let text = || {
                    let missing = |_| meta.error(format!("expected `{name} = \"...\"`"));
                    meta.value().and_then(|value| value.parse()).map(Some).map_err(missing)
                };
                match name {
                    "skip" => options.skip = true,
                    "readonly" => options.readonly = true,
                    "opaque" => options.opaque = true,
                    "remote" => options.remote = text()?.as_ref().map(LitStr::parse).transpose()?,
                    "with" => options.with = text()?.as_ref().map(LitStr::parse).transpose()?,
                    "getter" => options.getter = true,
                    "setter" => options.setter = true,
                    "rename" => options.rename = text()?,
                    _ => options.operator = text()?,
                }
                Ok(())
            })?;
        }
        match &options.rename {
            Some(name) if name.value().is_empty() => Err(Error::new(name.span(), "a name cannot be empty")),
            _ => Ok(options),
        }
    }

    /// What scripts call the item.
    pub fn name_of(&self, ident: &Ident) -> String {
        self.rename.as_ref().map_or_else(|| ident.unraw().to_string(), LitStr::value)
    }
}

pub fn is_ours(attribute: &Attribute) -> bool {
    attribute.path().is_ident("trufa")
}

fn documentation(attributes: &[Attribute]) -> String {
    let comments = attributes.iter().filter(|attribute| attribute.path().is_ident("doc"));
    let lines = comments.filter_map(|comment| match &comment.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value().trim().to_owned()),
        _ => None,
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// Refuses a name that an earlier item has.
pub fn claim_name(taken: &mut Vec<String>, name: &str, item: impl quote::ToTokens) -> Result<()> {
    if taken.iter().any(|known| known == name) {
        return Err(Error::new_spanned(item, format!("the name `{name}` is taken; use `#[trufa(rename = \"...\")]`")));
    }
    taken.push(name.to_owned());
    Ok(())
}
