//! Calling a C function: values to words, the call, and words to a value.

#![expect(unsafe_code)]

use smallvec::SmallVec;

use super::convention::{self, Passing, Route, location};
use super::plan::{CallPlan, STACK_FOR_C, Transfer, assign, plan_of};
use crate::heap::{Value, tag};
use crate::interop::cast::{file_address, string_address};
use crate::interop::construct::with_finalizer;
use crate::interop::errors::refused;
use crate::pointer::Fault;
use crate::runtime::{Arguments, Call, ErrorKind, Result, Returned, Vm, builtin};
use crate::types::{TypeId, Types};

/// Room for the registers and a few words on the stack, so that most calls allocate nothing.
const USUAL_WORDS: usize = location::FIRST_ON_STACK + 6;

type CallWords = SmallVec<u64, USUAL_WORDS>;

/// The function type that native data of type `ty` can be called as.
#[inline]
pub(super) fn function_type(types: &Types, ty: TypeId) -> Option<TypeId> {
    Some(types.pointee(ty).unwrap_or(ty)).filter(|&function| types.signature(function).is_some())
}

/// The Lua function that stands for calling native data of type `ty`, if that is a function or points at one.
pub fn function_for_call(types: &Types, ty: TypeId) -> Option<Value> {
    function_type(types, ty).map(|_| builtin!(call_function).into())
}

/// Adds the arguments after `...`: an integer has 64 bits, a float is a `double`, and native data goes by address.
fn add_variadic(vm: &mut Vm, plan: &CallPlan, values: Arguments, words: &mut CallWords) -> Result<()> {
    let mut assigner = plan.rest;
    for value in values.iter() {
        let value = crate::interop::view::refresh_value(vm, value);
        if let Some(pointer) = value.as_native().filter(|pointer| vm.heap.regions[pointer.region()].is_expired()) {
            return Err(refused(vm, pointer.ty(), Fault::Expired));
        }
        let (passing, word) = match (value.kind(), value.as_string()) {
            (tag::FLOAT, _) => (Passing::FLOAT, value.payload()),
            (tag::NIL | tag::INT | tag::LIGHT | tag::NATIVE, _) => (Passing::INTEGER, value.payload()),
            (tag::FALSE | tag::TRUE, _) => (Passing::INTEGER, value.is_truthy().into()),
            (_, Some(string)) => (Passing::INTEGER, string_address(string)),
            _ => (Passing::INTEGER, file_address(vm, value, TypeId::VOID_POINTER)?),
        };
        let route = assign(vm, &mut assigner, passing)?;
        words.resize(assigner.end, 0);
        route.put(words, 0, word);
    }
    Ok(())
}

/// Zeroed memory for a value that travels by its address, which it puts among `words`. Pairs of words keep it aligned.
#[inline]
fn memory_for(transfer: &Transfer, words: &mut [u64]) -> Option<Vec<u128>> {
    let Route::Address(location) = transfer.route else { return None };
    let mut memory = vec![0; transfer.passing.word_count().div_ceil(2)];
    words[location] = memory.as_mut_ptr().expose_provenance() as u64;
    Some(memory)
}

fn call_function(call: &mut Call) -> Result<Returned> {
    let callee = call.arg(1).as_native().and_then(|callee| Some((callee, function_type(&call.vm.types, callee.ty())?)));
    let Some((callee, function)) = callee else { return Err(call.expected(1, "C function")) };
    let (values, vm) = (call.args().skip(1), &mut *call.vm);
    let plan = plan_of(vm, function)?;
    // After a direct call has thrown, compiled code deoptimizes to its node, which must not repeat the call.
    plan.gate.raise_pending_exception(vm)?;
    let split = values.split_at_checked(plan.parameters.len()).filter(|(_, rest)| plan.is_variadic || rest.is_empty());
    let Some((fixed, rest)) = split else {
        let (name, given) = (vm.types.name_of(function), values.len());
        return Err(vm.fail_as(ErrorKind::Arity, format!("wrong number of arguments for '{name}' (got {given})")));
    };
    let mut words = CallWords::inline_with_length([0; USUAL_WORDS], location::FIRST_ON_STACK);
    if plan.rest.end > words.len() {
        words.resize(plan.rest.end, 0);
    }
    let mut copies = Vec::new();
    for (parameter, value) in plan.parameters.iter().zip(fixed.iter()) {
        match memory_for(parameter, &mut words) {
            None => parameter.send(vm, value, |index, word| parameter.route.put(&mut words, index, word))?,
            Some(mut copy) => {
                parameter.send(vm, value, |index, word| copy[index / 2] |= u128::from(word) << (index % 2 * 64))?;
                copies.push(copy);
            }
        }
    }
    if !rest.is_empty() {
        add_variadic(vm, &plan, rest, &mut words)?;
    }
    // A result in memory goes here first, since a callback could collect a region.
    let result_memory = plan.result.as_ref().and_then(|result| memory_for(result, &mut words));
    let (on_stack, has_thrown) = (words.len() - location::FIRST_ON_STACK, &plan.gate.has_thrown);
    vm.with_native_stack(STACK_FOR_C, |vm| {
        // SAFETY: under native access the script vouches that the declaration matches the function.
        plan.gate.open_during(vm, || unsafe {
            convention::invoke(words.as_mut_ptr(), callee.address(), on_stack, has_thrown)
        })
    })?;
    let Some(result) = &plan.result else { return Ok(Returned::NONE) };
    let value = result.receive(vm, |index| match &result_memory {
        Some(memory) => (memory[index / 2] >> (index % 2 * 64)) as u64,
        // SAFETY: the route is not an address.
        None => unsafe { result.route.get(|location| words[location], index, result.passing.size) },
    })?;
    let record = value.as_native().filter(|_| vm.types.record(result.ty).is_some());
    Ok(record.map_or(value, |view| with_finalizer(vm, view).into()).into())
}
