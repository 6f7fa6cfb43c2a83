//! The fields of a struct or a variant, and the code that reaches each.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, Fields, Ident, Member, Result, Type, Visibility};

use crate::attributes::{Options, claim_name};

pub struct Field<'a> {
    pub member: Member,
    name: String,
    pub ty: &'a Type,
    /// The `Foreign` type that stands for `ty`, unless `ty` is that itself.
    pub proxy: Option<TokenStream>,
    is_readonly: bool,
    doc: String,
}

pub struct FieldList<'a> {
    pub exported: Vec<Field<'a>>,
    pub hidden: Vec<(Member, &'a Type)>,
}

/// Two `pub(in ...)` paths cannot be compared here, so they count only if they are the same.
fn is_as_visible(field: &Visibility, owner: &Visibility) -> bool {
    let rank = |visibility: &Visibility| match visibility {
        Visibility::Public(_) => 3,
        Visibility::Restricted(within) if within.path.is_ident("crate") => 2,
        Visibility::Restricted(within) if !within.path.is_ident("self") => 1,
        Visibility::Restricted(_) | Visibility::Inherited => 0,
    };
    match (rank(field), rank(owner)) {
        (1, 1) => field.to_token_stream().to_string() == owner.to_token_stream().to_string(),
        (field, owner) => field >= owner,
    }
}

pub fn mentions(tokens: TokenStream, name: &str) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(ident) => ident == name,
        TokenTree::Group(group) => mentions(group.stream(), name),
        _ => false,
    })
}

impl Field<'_> {
    /// The type whose `Foreign` describes the field.
    pub fn get_foreign_type(&self) -> TokenStream {
        self.proxy.clone().unwrap_or_else(|| self.ty.to_token_stream())
    }

    /// A reference of that type, from `binding`, which refers to the field.
    fn borrow(&self, binding: &Ident) -> TokenStream {
        let (ty, foreign) = (self.ty, self.get_foreign_type());
        quote_spanned!(ty.span()=> <#foreign as __trufa::Proxy<#ty>>::from_reference(#binding))
    }

    /// The field's value, from `value` of that type.
    fn unwrap(&self, value: TokenStream) -> TokenStream {
        let (ty, foreign) = (self.ty, self.get_foreign_type());
        quote_spanned!(ty.span()=> <#foreign as __trufa::Proxy<#ty>>::into_inner(#value))
    }
}

impl<'a> FieldList<'a> {
    /// `taken` are the names that no field may have.
    pub fn parse(fields: &'a Fields, owner: &Visibility, is_readonly: bool, mut taken: Vec<String>) -> Result<Self> {
        let (mut exported, mut hidden) = (Vec::new(), Vec::new());
        for (field, member) in fields.iter().zip(fields.members()) {
            let options = Options::read(&field.attrs, "a field", &["skip", "rename", "readonly", "opaque", "with"])?;
            let has_options = options.readonly || options.rename.is_some() || options.opaque || options.with.is_some();
            if !is_as_visible(&field.vis, owner) && has_options {
                let message = "this field is less visible than its struct, so scripts do not see it; \
                               make it as visible, or export a getter";
                return Err(Error::new_spanned(field, message));
            } else if options.skip || !is_as_visible(&field.vis, owner) {
                hidden.push((member, &field.ty));
                continue;
            }
            let name = options.name_of(&match &member {
                Member::Named(ident) => ident.clone(),
                Member::Unnamed(index) => format_ident!("_{}", index.index),
            });
            claim_name(&mut taken, &name, field)?;
            let ty = &field.ty;
            let proxy = match &options.with {
                Some(_) if options.opaque => {
                    return Err(Error::new_spanned(field, "choose one of `opaque` and `with`"));
                }
                Some(definition) => Some(quote!(<#definition as __trufa::RemoteDefinition>::Proxy)),
                None => (options.opaque || mentions(ty.to_token_stream(), "dyn")).then(|| quote!(__trufa::Opaque<#ty>)),
            };
            let is_readonly = is_readonly || options.readonly;
            exported.push(Field { member, name, ty, proxy, is_readonly, doc: options.doc });
        }
        Ok(FieldList { exported, hidden })
    }

    /// An expression for the `Vec` of the exported fields.
    pub fn describe(&self, get_offset: impl Fn(&Member) -> TokenStream) -> TokenStream {
        let fields = self.exported.iter().map(|field @ Field { member, name, ty, is_readonly, doc, .. }| {
            let (offset, foreign) = (get_offset(member), field.get_foreign_type());
            let ty = quote_spanned!(ty.span()=> __trufa::TypeRef::of::<#foreign>());
            quote!(__trufa::Field { name: #name, doc: #doc, ty: #ty, offset: #offset, is_readonly: #is_readonly })
        });
        quote!(::std::vec![#(#fields),*])
    }

    /// An expression that creates `Self` from `path` and the value that `get_value` gives for each exported field.
    fn create(&self, path: &TokenStream, get_value: impl Fn(usize, &Field) -> TokenStream) -> TokenStream {
        let members = self.exported.iter().map(|field| &field.member);
        let values = self.exported.iter().enumerate().map(|(index, field)| field.unwrap(get_value(index, field)));
        quote!(__trufa::Proxy::from_inner(#path { #(#members: #values),* }))
    }

    /// An expression that builds `path` from the members of `value`.
    pub fn build(&self, path: &TokenStream) -> TokenStream {
        if !self.hidden.is_empty() || self.exported.iter().any(|field| field.is_readonly) {
            return quote!(::core::result::Result::Err(__trufa::only_the_host::<Self>(&value)));
        }
        let created = self.create(path, |_, field| {
            let (foreign, name) = (field.get_foreign_type(), &field.name);
            let take = quote_spanned!(field.ty.span()=> __trufa::member::<#foreign>);
            quote!(#take(&value, #name, cx)?)
        });
        quote!(__trufa::from_members(&value, cx, |cx| ::core::result::Result::Ok(#created)))
    }

    /// An expression that reads `path` from the packed `fields`. None if it has hidden ones.
    pub fn construct(&self, path: &TokenStream) -> Option<TokenStream> {
        self.hidden.is_empty().then(|| self.create(path, |_, _| quote!(unsafe { fields.read_next() })))
    }

    /// A pattern that binds a reference to each exported field, and the names that it binds.
    pub fn bind(&self, path: &TokenStream) -> (TokenStream, Vec<Ident>) {
        let members = self.exported.iter().map(|field| &field.member);
        let names: Vec<_> = (0..self.exported.len()).map(|index| format_ident!("__field{index}")).collect();
        (quote!(#path { #(#members: ref #names,)* .. }), names)
    }

    /// A match arm that copies each field.
    pub fn duplicate(&self, path: &TokenStream) -> TokenStream {
        let (pattern, names) = self.bind(path);
        let created = self.create(path, |index, field| {
            let borrowed = field.borrow(&names[index]);
            quote!(::trufa::Foreign::duplicate(#borrowed)?)
        });
        match self.hidden.is_empty() {
            true => quote!(#pattern => ::core::option::Option::Some(#created),),
            false => quote!(#path { .. } => ::core::option::Option::None,),
        }
    }

    /// A match arm that adds what the fields own to `measure`.
    pub fn measure(&self, path: &TokenStream) -> TokenStream {
        let (pattern, names) = self.bind(path);
        let borrowed = self.exported.iter().zip(&names).map(|(field, name)| field.borrow(name));
        quote!(#pattern => { #(::trufa::Foreign::measure(#borrowed, measure);)* })
    }

    /// Statements that fail to compile unless the fields of the remote type have the types that its definition gives.
    pub fn assert_types(&self, path: &TokenStream) -> TokenStream {
        let (pattern, names) = self.bind(path);
        let assertions = self.exported.iter().zip(&names).map(|(Field { ty, .. }, name)| {
            quote_spanned!(ty.span()=> let pointer = ::core::ptr::from_ref(#name); let _: *const *const #ty = &raw const pointer;)
        });
        quote!(#pattern => { #(#assertions)* })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn visibility_is_compared_by_reach() {
        let visibility = |text| syn::parse_str::<Visibility>(text).unwrap();
        let order = ["", "pub(super)", "pub(crate)", "pub"];
        for (field_rank, field) in order.into_iter().enumerate() {
            for (owner_rank, owner) in order.into_iter().enumerate() {
                assert_eq!(is_as_visible(&visibility(field), &visibility(owner)), field_rank >= owner_rank);
            }
        }
        assert!(!is_as_visible(&visibility("pub(super)"), &visibility("pub(in crate::a)")));
    }
}
