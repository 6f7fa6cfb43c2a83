//! `#[derive(Foreign)]`

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Data, DataEnum, DeriveInput, Error, Fields, Generics, Result, Type, Visibility, parse_quote};

use crate::annotation;
use crate::attributes::{Options, claim_name};
use crate::fields::{FieldList, mentions};

/// The parts of the `impl` that depend on the kind of type.
struct Body<'a> {
    shape: TokenStream,
    build: TokenStream,
    /// More items of the `impl`.
    items: TokenStream,
    /// The struct or each variant, with its path.
    cases: Vec<(TokenStream, FieldList<'a>)>,
}

fn is_packed(input: &DeriveInput) -> bool {
    let lists = input.attrs.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.filter(|list| list.path.is_ident("repr")).any(|list| mentions(list.tokens.clone(), "packed"))
}

fn probe(ty: &impl ToTokens) -> TokenStream {
    quote!(__trufa::Probe::<#ty>(::core::marker::PhantomData))
}

/// `inner` is the type that has the fields: `Self`, or the remote type.
fn expand_struct<'a>(
    input: &DeriveInput,
    fields: &'a Fields,
    options: &Options,
    inner: &TokenStream,
) -> Result<Body<'a>> {
    let list = FieldList::parse(fields, &input.vis, options.readonly, Vec::new())?;
    let fields = list.describe(|member| quote!(::core::mem::offset_of!(#inner, #member)));
    // A packed struct's fields cannot be borrowed, and a remote type's hidden fields may be private.
    let hidden_fields =
        list.hidden.iter().map(|(member, ty)| match (probe(ty), options.remote.is_some() || is_packed(input)) {
            (probe, false) => quote!((::core::mem::offset_of!(Self, #member), #probe.get_type())),
            (_, true) => quote!((0, ::core::option::Option::None)),
        });
    let shape = quote!(Struct { fields: #fields, hidden_fields: ::std::vec![#(#hidden_fields),*] });
    Ok(Body { shape, build: list.build(inner), items: TokenStream::new(), cases: vec![(inner.clone(), list)] })
}

fn expand_enum<'a>(data: &'a DataEnum, options: &Options, inner: &TokenStream) -> Result<Body<'a>> {
    let (mut names, mut cases) = (Vec::new(), Vec::new());
    let [mut variants, mut builds, mut constructs, mut locates] = [const { Vec::new() }; 4];
    for (index, variant) in data.variants.iter().enumerate() {
        let (ident, own) = (&variant.ident, Options::read(&variant.attrs, "a variant", &["rename"])?);
        let (name, path) = (own.name_of(ident), quote!(#inner::#ident));
        claim_name(&mut names, &name, ident)?;
        let list = FieldList::parse(&variant.fields, &Visibility::Inherited, options.readonly, vec!["variant".into()])?;
        let (fields, hides_fields) = (list.describe(|_| quote!(0)), !list.hidden.is_empty());
        variants.push(quote!(__trufa::Variant { name: #name, fields: #fields, hides_fields: #hides_fields }));
        let build = match variant.fields.is_empty() {
            true => quote!(::core::result::Result::Ok(__trufa::Proxy::from_inner(#path {}))),
            false => list.build(&path),
        };
        builds.push(quote!(#index => #build,));
        constructs.extend(list.construct(&path).map(|construct| quote!(#index => #construct,)));
        let ((pattern, bindings), indices) = (list.bind(&path), 0_u64..list.exported.len() as u64);
        locates.push(quote!(#pattern => match key.0 {
            #(#indices => __trufa::Located::from_reference(::core::option::Option::Some(#bindings)),)*
            _ => __trufa::Located::ABSENT,
        },));
        cases.push((path, list));
    }
    let (paths, indices): (Vec<_>, _) = (cases.iter().map(|case| &case.0).collect(), 0..cases.len());
    let subject = quote!(*<Self as __trufa::Proxy<#inner>>::get_inner(self));
    let mut items = quote! {
        #[inline]
        fn get_variant(&self) -> usize {
            match #subject { #(#paths { .. } => #indices,)* }
        }
    };
    let shape = if data.variants.iter().all(|variant| variant.fields.is_empty()) {
        items.extend(quote! {
            const KEY_KIND: __trufa::KeyKind = __trufa::KeyKind::Text;

            fn from_name(name: &str) -> ::core::option::Option<Self> {
                match name {
                    #(#names => ::core::option::Option::Some(__trufa::Proxy::from_inner(#paths {})),)*
                    _ => ::core::option::Option::None,
                }
            }
        });
        let is_index = quote!(__trufa::is_stored_as_index::<#inner>(&[#(::core::mem::ManuallyDrop::new(#paths {})),*]));
        quote!(Choice { names: ::std::vec![#(#names),*], is_index: #is_index })
    } else {
        items.extend(quote! {
            unsafe fn locate(&self, key: __trufa::Key) -> __trufa::Located {
                match #subject { #(#locates)* }
            }

            #[inline]
            unsafe fn construct(variant: usize, fields: &mut __trufa::PackedFields) -> Self {
                match variant { #(#constructs)* _ => ::core::unreachable!() }
            }
        });
        quote!(Enum(::std::vec![#(#variants),*]))
    };
    let build = quote!(match __trufa::variant_of::<Self>(&value, &[#(#names),*], cx)? {
        #(#builds)*
        _ => ::core::unreachable!(),
    });
    Ok(Body { shape, build, items, cases })
}

/// The type's generics, where a parameter is `Foreign` if the type of an exported field mentions it.
fn add_bounds(input: &DeriveInput, body: &Body) -> Generics {
    let mut generics = input.generics.clone();
    for parameter in input.generics.type_params().map(|parameter| &parameter.ident) {
        let mut fields = body.cases.iter().flat_map(|case| &case.1.exported).filter(|field| field.proxy.is_none());
        let is_exported = fields.any(|field| mentions(field.ty.to_token_stream(), &parameter.to_string()));
        let bound = if is_exported { quote!(::trufa::Foreign) } else { quote!('static) };
        generics.make_where_clause().predicates.push(parse_quote!(#parameter: #bound));
    }
    generics
}

/// Whether `ty` is `PhantomData<T>` for a parameter `T`, which holds no data that could be shared between threads.
fn is_type_marker(ty: &Type, generics: &Generics) -> bool {
    let is_parameter = |ty: &Type| generics.type_params().any(|it| it.ident == ty.to_token_stream().to_string());
    annotation::named(ty)
        .is_some_and(|(name, arguments)| name == "PhantomData" && arguments.into_iter().all(is_parameter))
}

/// The items of `impl Foreign`. `exports` is an expression for those of its methods.
fn expand_items(
    input: &DeriveInput,
    options: &Options,
    body: &Body,
    inner: &TokenStream,
    exports: TokenStream,
) -> TokenStream {
    let (Body { shape, build, items, cases }, doc, inner_probe) = (body, &options.doc, probe(inner));
    let remote_name = options.remote.as_ref().and_then(annotation::named).map(|(name, _)| name);
    let name = options.rename.as_ref().map(|name| name.value()).or(remote_name);
    let name = name.map_or(quote!(None), |name| quote!(Some(#name)));
    let thread_safety = [quote!(is_send), quote!(is_sync)].map(|test| {
        let hidden =
            cases.iter().flat_map(|case| &case.1.hidden).filter(|(_, ty)| !is_type_marker(ty, &input.generics));
        let (hidden, is_local) = (hidden.map(|(_, ty)| probe(ty)), options.remote.is_none());
        quote!(__trufa::get_thread_safety(#inner_probe.#test(), #is_local #(&& #hidden.#test())*))
    });
    let subject = quote!(<Self as __trufa::Proxy<#inner>>::get_inner(self));
    let (duplicates, measures): (Vec<_>, Vec<_>) = match is_packed(input) {
        true => (vec![quote!(_ => ::core::option::Option::None)], vec![quote!(_ => {})]),
        false => cases.iter().map(|(path, list)| (list.duplicate(path), list.measure(path))).unzip(),
    };
    quote! {
        fn layout() -> __trufa::Layout {
            let export_traits = |table: &mut ::trufa::MethodTable| {
                #inner_probe.export_equality::<Self>(table);
                #inner_probe.export_display::<Self>(table);
            };
            #inner_probe.add_hash::<Self>(__trufa::Layout::new::<Self>(__trufa::Shape::#shape))
                .declared(::core::option::Option::#name, #doc, #exports)
                .with_traits(export_traits, #inner_probe.export_debug::<Self>())
                .with_thread_safety([#(#thread_safety),*])
        }

        fn build(value: ::trufa::Value, cx: &mut ::trufa::Scope) -> ::trufa::Result<Self> {
            #build
        }

        fn duplicate(&self) -> ::core::option::Option<Self> {
            match #inner_probe.clone_value(#subject) {
                ::core::option::Option::Some(clone) => ::core::option::Option::Some(__trufa::Proxy::from_inner(clone)),
                ::core::option::Option::None => match *#subject { #(#duplicates)* },
            }
        }

        fn measure(&self, measure: &mut __trufa::Measure) {
            match *#subject { #(#measures)* }
        }

        #items
    }
}

/// A transparent wrapper of `remote` that is `Foreign`, and that the definition names.
fn expand_remote(input: &DeriveInput, options: &Options, body: &Body, remote: &Type) -> TokenStream {
    let (ident, items) = (&input.ident, expand_items(input, options, body, &quote!(__Remote), quote!(::std::vec![])));
    let assertions = body.cases.iter().map(|(path, list)| list.assert_types(path));
    let definitions: Vec<(TokenStream, &Fields)> = match &input.data {
        Data::Enum(data) => data
            .variants
            .iter()
            .map(|it| (it.ident.clone(), &it.fields))
            .map(|(name, fields)| (quote!(#ident::#name), fields))
            .collect(),
        Data::Struct(data) => vec![(quote!(#ident), &data.fields)],
        Data::Union(_) => Vec::new(),
    };
    let uses = definitions.iter().map(|(path, fields)| {
        let members: Vec<_> = fields.members().collect();
        let names: Vec<_> = (0..members.len()).map(|index| quote::format_ident!("__field{index}")).collect();
        // The lint ignores a variant that is constructed in an arm which matches it.
        quote! {
            let _ = |#(#names),*| #path { #(#members: #names),* };
            let _ = |definition: #ident| if let #path { #(#members: #names),* } = definition {};
        }
    });
    quote! {
        type __Remote = #remote;

        #[repr(transparent)]
        pub struct __Proxy(__Remote);

        // It also keeps the definition, which nothing else constructs, from being reported as dead code.
        #[allow(dead_code, irrefutable_let_patterns)]
        fn __assert_types(remote: &__Remote) {
            match *remote { #(#assertions)* }
            #(#uses)*
        }

        #[automatically_derived]
        unsafe impl ::trufa::Foreign for __Proxy { type Loan<'__loan> = &'__loan (); #items }

        #[automatically_derived]
        unsafe impl __trufa::Proxy<__Remote> for __Proxy {
            fn from_inner(inner: __Remote) -> Self {
                __Proxy(inner)
            }

            fn into_inner(self) -> __Remote {
                self.0
            }
        }

        #[automatically_derived]
        impl __trufa::RemoteDefinition for #ident {
            type Proxy = __Proxy;
        }
    }
}

fn expand_local(input: &DeriveInput, options: &Options, body: &Body) -> TokenStream {
    let (ident, own_probe, generics) = (&input.ident, probe(&quote!(Self)), add_bounds(input, body));
    let exports = quote!(__trufa::collect_exports::<Self>(#own_probe.get_exports()));
    let items = expand_items(input, options, body, &quote!(Self), exports);
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let mut lending = generics.clone();
    lending.params.insert(0, parse_quote!('__loan));
    // The binder keeps the bound from being an error for a type that is not `Send`.
    lending.make_where_clause().predicates.push(parse_quote!(for<'__any> Self: ::core::marker::Send));
    let (lending_parameters, _, lending_bounds) = lending.split_for_impl();
    let mut class = generics.clone();
    let class_items = (!generics.params.is_empty()).then(|| {
        class.make_where_clause().predicates.push(parse_quote!(Self: ::trufa::Methods));
        quote! {
            fn get_bounded_exports() -> ::core::option::Option<__trufa::Exports> {
                ::core::option::Option::Some(__trufa::Exports::of::<Self>())
            }
        }
    });
    let class_bounds = &class.where_clause;
    quote! {
        #[automatically_derived]
        unsafe impl #parameters ::trufa::Foreign for #ident #arguments #bounds { type Loan<'__loan> = &'__loan (); #items }

        #[automatically_derived]
        impl #parameters ::trufa::Class for #ident #arguments #class_bounds { #class_items }

        #[automatically_derived]
        impl #lending_parameters ::trufa::IntoValue<'__loan> for #ident #arguments #lending_bounds {
            #[inline]
            fn into_value(self, cx: &mut ::trufa::Lender<'_, '__loan>) -> ::trufa::Result<::trufa::Value> {
                cx.wrap(self)
            }

            #[inline(always)]
            fn get_direct_result() -> ::core::option::Option<__trufa::Direct<Self>> {
                __trufa::Direct::for_value()
            }
        }

        #[automatically_derived]
        impl #parameters ::trufa::FromValue for #ident #arguments #bounds {
            #[inline]
            fn from_value(value: ::trufa::Value, cx: &mut ::trufa::Scope) -> ::trufa::Result<Self> {
                #own_probe.copy_out(value, cx)
            }

            #[inline(always)]
            fn get_direct_parameter() -> ::core::option::Option<__trufa::Direct<Self>> {
                __trufa::Direct::for_value()
            }
        }
    }
}

pub fn expand(input: DeriveInput) -> Result<TokenStream> {
    if let Some(lifetime) = input.generics.lifetimes().next() {
        let message = "a `Foreign` type cannot borrow; lend what it would borrow as an argument of its own";
        return Err(Error::new_spanned(lifetime, message));
    }
    let options = Options::read(&input.attrs, "a type", &["rename", "readonly", "remote"])?;
    let inner = if options.remote.is_some() { quote!(__Remote) } else { quote!(Self) };
    let body = match &input.data {
        Data::Struct(data) => expand_struct(&input, &data.fields, &options, &inner)?,
        Data::Enum(data) => expand_enum(data, &options, &inner)?,
        Data::Union(data) => {
            let message = "a union cannot be `Foreign`, since nothing says which of its fields is valid; use an enum";
            return Err(Error::new_spanned(data.union_token, message));
        }
    };
    let implementations = match &options.remote {
        Some(_) if !input.generics.params.is_empty() => {
            let message = "a remote definition cannot have parameters; define one for each instantiation";
            return Err(Error::new_spanned(&input.generics, message));
        }
        Some(remote) => expand_remote(&input, &options, &body, remote),
        None => expand_local(&input, &options, &body),
    };
    Ok(quote! {
        #[allow(unused_variables, unreachable_code, clippy::init_numbered_fields)]
        const _: () = {
            use ::trufa::__derived as __trufa;
            use __trufa::Fallback as _;

            #implementations
        };
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(source: &str) -> String {
        expand(syn::parse_str(source).unwrap()).unwrap_err().to_string()
    }

    #[test]
    fn misuse_is_refused_with_its_reason() {
        for (source, reason) in [
            ("union U { a: u8 }", "a union cannot be `Foreign`"),
            ("struct S<'a> { a: &'a u8 }", "cannot borrow"),
            ("struct S { #[trufa(hide)] a: u8 }", "a field takes `skip`, `rename`, `readonly`"),
            ("#[trufa(skip)] struct S;", "a type takes `rename`, `readonly`"),
            ("struct S { #[trufa(rename)] a: u8 }", "expected `rename = \"...\"`"),
            ("struct S { #[trufa(rename = \"\")] a: u8 }", "cannot be empty"),
            ("struct S { #[trufa(skip, readonly)] a: u8 }", "`skip` leaves nothing"),
            ("struct S { #[trufa(readonly)] #[trufa(readonly)] a: u8 }", "given twice"),
            ("struct S { a: u8, #[trufa(rename = \"a\")] b: u8 }", "the name `a` is taken"),
            ("pub struct S { #[trufa(readonly)] a: u8 }", "less visible than its struct"),
            ("struct S { #[trufa(opaque, with = \"D\")] a: u8 }", "choose one of `opaque` and `with`"),
            ("#[trufa(remote = \"R\")] struct S<T> { a: T }", "cannot have parameters"),
            ("enum E { A { variant: u8 } }", "the name `variant` is taken"),
        ] {
            let refusal = refusal(source);
            assert!(refusal.contains(reason), "{source}: {refusal}");
        }
    }
}
