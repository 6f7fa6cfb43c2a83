//! `#[trufa::methods]`

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{
    Error, FnArg, Ident, ImplItem, ImplItemFn, ItemImpl, Pat, Receiver, ReceiverKind, Result, ReturnType, Safety,
    Signature, Type, parse_quote,
};

use crate::annotation;
use crate::attributes::{Options, claim_name, is_ours};

const OPERATORS: &str = "add sub mul div mod pow idiv unm band bor bxor shl shr bnot eq lt le len concat call close tostring index newindex keys count";

/// One function's registration, and what editors are told of it.
struct Export {
    registration: TokenStream,
    signature: TokenStream,
}

fn is_scope(ty: &Type) -> bool {
    let Type::Reference(reference) = ty else { return false };
    annotation::named(&reference.elem).is_some_and(|(name, _)| name == "Scope")
}

fn get_receiver_type(receiver: &Receiver) -> Type {
    match &receiver.kind {
        ReceiverKind::Reference(_, _, mutability) => parse_quote!(&#mutability Self),
        ReceiverKind::Typed(_, ty) => (**ty).clone(),
        _ => parse_quote!(Self),
    }
}

/// Whether a type has a reference in it whose lifetime is not `'static`.
fn has_borrow(tokens: TokenStream) -> bool {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    tokens.iter().enumerate().any(|(index, token)| match token {
        TokenTree::Punct(punct) => {
            punct.as_char() == '&' && tokens.get(index + 2).is_none_or(|it| it.to_string() != "static")
        }
        TokenTree::Group(group) => has_borrow(group.stream()),
        _ => false,
    })
}

/// The call of a function, whose result then borrows nothing.
fn expand_call(signature: &Signature, arguments: &[Ident]) -> TokenStream {
    let ident = &signature.ident;
    let call = quote_spanned!(signature.span()=> Self::#ident(#(#arguments),*));
    match (&signature.output, signature.receiver().map(get_receiver_type)) {
        (ReturnType::Type(_, ty), Some(Type::Reference(receiver))) if has_borrow(ty.to_token_stream()) => {
            let is_exclusive = receiver.mutability.is_some();
            quote!({
                #[allow(unused_imports)]
                use ::trufa::__derived::CopyResult as _;
                let result = ::trufa::__derived::MethodResult(#call);
                unsafe { result.detach(#is_exclusive) }
            })
        }
        (ReturnType::Type(_, ty), _) if matches!(**ty, Type::Reference(_)) => quote!(#call.to_owned()),
        _ => call,
    }
}

/// The role's name, and the function's name in that role.
fn role(function: &ImplItemFn, options: &Options, arity: usize) -> Result<(&'static str, String)> {
    let (signature, name) = (&function.sig, options.name_of(&function.sig.ident));
    let refuse = |message| Err(Error::new_spanned(signature, message));
    match (options.getter, options.setter, &options.operator, signature.receiver().is_some()) {
        (true, false, None, true) if arity == 0 => Ok(("Getter", name)),
        (true, false, None, _) => refuse("a getter takes `self` and no other argument"),
        (false, true, None, true) if arity == 1 => {
            Ok(("Setter", name.strip_prefix("set_").filter(|_| options.rename.is_none()).unwrap_or(&name).to_owned()))
        }
        (false, true, None, _) => refuse("a setter takes `self` and one argument"),
        (false, false, Some(operator), _) if OPERATORS.split(' ').any(|known| known == operator.value()) => {
            Ok(("Operator", operator.value()))
        }
        (false, false, Some(operator), _) => {
            Err(Error::new(operator.span(), format!("unknown operator; they are {}", OPERATORS.replace(' ', ", "))))
        }
        (false, false, None, true) => Ok(("Method", name)),
        (false, false, None, false) => Ok(("Function", name)),
        _ => refuse("choose one of `getter`, `setter` and `operator`"),
    }
}

/// The names in use. Setters and operators have their own.
#[derive(Default)]
struct Taken {
    members: Vec<String>,
    setters: Vec<String>,
    operators: Vec<String>,
}

fn export(function: &ImplItemFn, taken: &mut Taken) -> Result<Option<Export>> {
    let options = Options::read(&function.attrs, "a function", &["skip", "rename", "getter", "setter", "operator"])?;
    let signature = &function.sig;
    let obstacle = match signature {
        _ if options.skip => return Ok(None),
        _ if matches!(signature.safety, Safety::Unsafe(_)) => Some("an unsafe"),
        _ if signature.asyncness.is_some() => Some("an async"),
        _ if !signature.generics.params.is_empty() => Some("a generic"),
        _ => None,
    };
    if let Some(obstacle) = obstacle {
        let message = format!("{obstacle} function cannot be exported; mark it `#[trufa(skip)]`");
        return Err(Error::new_spanned(signature, message));
    }

    let (mut parameters, mut arguments, mut described) = (Vec::new(), Vec::new(), Vec::new());
    for (index, input) in signature.inputs.iter().enumerate() {
        let (argument, ty) = match input {
            FnArg::Receiver(receiver) => (format_ident!("this"), get_receiver_type(receiver)),
            FnArg::Typed(typed) => (format_ident!("argument{index}"), (*typed.ty).clone()),
        };
        let ty = &ty;
        parameters.insert(if is_scope(ty) { 0 } else { parameters.len() }, quote!(#argument: #ty));
        arguments.push(argument);
        if let (FnArg::Typed(typed), false) = (input, is_scope(ty)) {
            let name = match &*typed.pat {
                _ if annotation::named(ty).is_some_and(|(name, _)| name == "Variadic") => "...".into(),
                Pat::Ident(pattern) => pattern.ident.unraw().to_string(),
                _ => format!("argument{index}"),
            };
            let ty = annotation::of_type(ty);
            described.push(quote!((#name, #ty)));
        }
    }
    let (role, name) = role(function, &options, described.len())?;
    let names = match role {
        "Setter" => &mut taken.setters,
        "Operator" => &mut taken.operators,
        _ => &mut taken.members,
    };
    claim_name(names, &name, &signature.ident)?;

    let results = match &signature.output {
        ReturnType::Type(_, ty) => annotation::of_results(ty),
        ReturnType::Default => Vec::new(),
    };
    let (ident, doc) = (&signature.ident, &options.doc);
    let conditions = function.attrs.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    let conditions = quote!(#(#conditions)*);
    let (add, role) = (format_ident!("{}", role.to_lowercase(), span = ident.span()), format_ident!("{role}"));
    let call = expand_call(signature, &arguments);
    let closure = quote_spanned!(signature.span()=> |#(#parameters),*| #call);
    Ok(Some(Export {
        registration: quote!(#conditions table.#add(#name, #closure);),
        signature: quote!(#conditions ::trufa::__derived::Signature {
            name: #name,
            doc: #doc,
            role: ::trufa::__derived::Role::#role,
            parameters: &[#(#described),*],
            results: &[#(#results),*],
        }),
    }))
}

fn implementation(arguments: TokenStream, block: &ItemImpl) -> Result<TokenStream> {
    if !arguments.is_empty() {
        return Err(Error::new_spanned(arguments, "`#[trufa::methods]` takes no arguments"));
    } else if let Some((path, _)) = &block.trait_ {
        return Err(Error::new_spanned(path, "`#[trufa::methods]` goes on the type's own `impl`, not on a trait's"));
    }
    let (mut exports, mut taken) = (Vec::new(), Taken::default());
    for item in &block.items {
        if let ImplItem::Fn(function) = item {
            exports.extend(export(function, &mut taken)?);
        }
    }
    let (ty, (parameters, _, bounds)) = (&block.self_ty, block.generics.split_for_impl());
    let registrations = exports.iter().map(|export| &export.registration);
    let signatures = exports.iter().map(|export| &export.signature);
    let items = quote! {
        const SIGNATURES: &'static [::trufa::__derived::Signature] = &[#(#signatures),*];

        #[allow(clippy::redundant_closure, clippy::implicit_clone)]
        fn export(table: &mut ::trufa::MethodTable) {
            #(#registrations)*
        }
    };
    if !block.generics.params.is_empty() || ty.to_token_stream().to_string().contains('<') {
        return Ok(quote!(#[automatically_derived] impl #parameters ::trufa::Methods for #ty #bounds { #items }));
    }
    // A trait can be implemented only once, so each block has its own and is registered when the program starts.
    Ok(quote! {
        const _: () = {
            trait __Block: ::trufa::Foreign {
                const SIGNATURES: &'static [::trufa::__derived::Signature];

                fn export(table: &mut ::trufa::MethodTable);
            }

            impl __Block for #ty { #items }

            ::trufa::__derived::inventory::submit! {
                ::trufa::__derived::MethodBlock {
                    ty: ::core::any::TypeId::of::<#ty>(),
                    exports: ::trufa::__derived::Exports::new(<#ty as __Block>::export, <#ty as __Block>::SIGNATURES),
                }
            }
        };
    })
}

/// The block is kept even if it is refused, so that the refusal is the only error.
pub fn expand(arguments: TokenStream, mut block: ItemImpl) -> TokenStream {
    let implementation = implementation(arguments, &block).unwrap_or_else(Error::into_compile_error);
    for item in &mut block.items {
        if let ImplItem::Fn(function) = item {
            function.attrs.retain(|attribute| !is_ours(attribute));
        }
    }
    quote!(#block #implementation)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn misuse_is_refused_with_its_reason() {
        for (source, reason) in [
            ("impl Clone for S {}", "not on a trait's"),
            ("impl S { unsafe fn f() {} }", "an unsafe function cannot be exported"),
            ("impl S { fn f<T>(t: T) {} }", "a generic function cannot be exported"),
            ("impl S { #[trufa(getter)] fn f(&self, x: u8) {} }", "a getter takes `self`"),
            ("impl S { #[trufa(setter)] fn f(&self) {} }", "a setter takes `self` and one"),
            ("impl S { #[trufa(getter, setter)] fn f(&self) {} }", "choose one"),
            ("impl S { #[trufa(operator = \"+\")] fn f(&self) {} }", "unknown operator; they are add, sub"),
            ("impl S { fn f(&self) {} #[trufa(rename = \"f\")] fn g() {} }", "the name `f` is taken"),
        ] {
            let refusal = implementation(TokenStream::new(), &syn::parse_str(source).unwrap()).unwrap_err().to_string();
            assert!(refusal.contains(reason), "{source}: {refusal}");
        }
    }
}
