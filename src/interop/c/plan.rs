//! The plan for a C function type: how each argument and the result is converted, and which words carry it.

#![expect(unsafe_code)]

use std::rc::Rc;

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::callback::{Callbacks, Gate};
use super::convention::{self, Assigner, Passing, Route};
use crate::heap::{Marker, Traced, Value};
use crate::interop::access::{decode, encode};
use crate::interop::cast::stored_address;
use crate::interop::construct::allocate;
use crate::interop::errors::{allocated, checked, needs_native_access};
use crate::interop::initialize::Initializer;
use crate::interop::place::{Rules, pointer_value, scalar_bits};
use crate::pointer::Pointer;
use crate::runtime::{ErrorKind, Result, Vm};
use crate::target::Isa;
use crate::types::{Scalar, ScalarKind, TypeId, TypeKind};

/// The stack that a C function is given at least. Libraries expect what a small thread has.
pub const STACK_FOR_C: usize = 1 << 20;
/// Arguments may take a quarter of that.
const MOST_WORDS: usize = STACK_FOR_C / 4 / 8;

pub type Words = SmallVec<u64, 2>;

/// One argument, or the result.
pub struct Transfer {
    pub ty: TypeId,
    /// None for an address or a record.
    pub scalar: Option<Scalar>,
    pub passing: Passing,
    pub route: Route,
}

pub struct CallPlan {
    pub ty: TypeId,
    pub parameters: Vec<Transfer>,
    pub result: Option<Transfer>,
    pub is_variadic: bool,
    /// Where arguments after `...` go.
    pub rest: Assigner,
    pub(super) gate: Rc<Gate>,
}

#[derive(Default)]
struct CallPlans(HashMap<TypeId, Rc<CallPlan>>);

impl Traced for CallPlans {
    fn trace(&self, _: &mut Marker) {}
}

/// The plan for a function type. It raises if such functions cannot be called.
#[inline]
pub fn plan_of(vm: &mut Vm, function: TypeId) -> Result<Rc<CallPlan>> {
    if let Some(known) = vm.extension::<CallPlans>().0.get(&function) {
        return Ok(known.clone());
    }
    let plan = Rc::new(make_plan(vm, function)?);
    vm.extension::<CallPlans>().0.insert(function, plan.clone());
    Ok(plan)
}

/// Whether [`plan_of`] has a plan already, and so cannot raise.
#[cfg(feature = "jit")]
pub fn is_planned(vm: &mut Vm, function: TypeId) -> bool {
    vm.extension::<CallPlans>().0.contains_key(&function)
}

#[cold]
fn make_plan(vm: &mut Vm, function: TypeId) -> Result<CallPlan> {
    let isa = vm.types.isa(function);
    if !vm.native_access {
        return Err(needs_native_access(vm, "using a C function"));
    } else if !convention::IS_SUPPORTED || isa != Isa::HOST {
        return Err(vm.fail_as(ErrorKind::UnsupportedMessage, format!("C functions of {isa} cannot be called")));
    }
    let signature = vm.types.signature(function).expect("a function type").clone();
    let has_result = vm.types.kind(signature.result) != TypeKind::Void;
    let passing = has_result.then(|| passing_of(vm, signature.result)).transpose()?;
    let (route, mut rest) = Assigner::start(passing);
    let result = passing.zip(route).map(|(passing, route)| Transfer::new(vm, signature.result, passing, route));
    let parameter = |&ty: &TypeId| {
        let passing = passing_of(vm, ty)?;
        let route = assign(vm, &mut rest, passing)?;
        Ok(Transfer::new(vm, ty, passing, route))
    };
    let parameters = signature.parameters.iter().map(parameter).collect::<Result<_>>()?;
    let gate = vm.extension::<Callbacks>().gate.clone();
    Ok(CallPlan { ty: function, parameters, result, is_variadic: signature.is_variadic, rest, gate })
}

fn passing_of(vm: &mut Vm, ty: TypeId) -> Result<Passing> {
    Passing::of(&vm.types, ty).ok_or_else(|| {
        vm.fail_as(ErrorKind::UnsupportedType, format!("a '{}' cannot be passed by value", vm.types.name_of(ty)))
    })
}

/// The route of the next argument.
pub fn assign(vm: &mut Vm, assigner: &mut Assigner, passing: Passing) -> Result<Route> {
    let route = assigner.assign(passing);
    if assigner.end > MOST_WORDS {
        Err(vm.fail_as(ErrorKind::Arity, "too many arguments for a C function"))
    } else {
        Ok(route)
    }
}

impl Transfer {
    fn new(vm: &Vm, ty: TypeId, passing: Passing, route: Route) -> Transfer {
        Transfer { ty, scalar: vm.types.scalar_of(ty), passing, route }
    }

    /// Gives `put` each eightbyte of `value` in order, with its number. Small integers are extended, as compilers expect.
    #[inline]
    pub fn send(&self, vm: &mut Vm, value: Value, mut put: impl FnMut(usize, u64)) -> Result<()> {
        match self.scalar {
            Some(scalar) => {
                let bits =
                    encode(scalar, value).map_or_else(|| scalar_bits(vm, self.ty, scalar, value, Rules::OfType), Ok)?;
                put(0, scalar.kind.wrap(bits as i64) as u64);
            }
            None if vm.types.record(self.ty).is_none() => put(0, stored_address(vm, value, self.ty)?),
            None => self.record_words(vm, value)?.into_iter().enumerate().for_each(|(index, word)| put(index, word)),
        }
        Ok(())
    }

    fn record_words(&self, vm: &mut Vm, value: Value) -> Result<Words> {
        let view = match crate::interop::view::refresh_value(vm, value)
            .as_native()
            .filter(|view| vm.types.unqualified(view.ty()) == self.ty)
        {
            Some(view) => view,
            None => {
                let scratch = allocate(vm, self.ty)?;
                Initializer::new(vm, Rules::OfType).fill(scratch.into(), value)?;
                scratch
            }
        };
        let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        let words =
            vm.heap.regions.slice(view.span(self.passing.size)).map(|bytes| bytes.chunks(8).map(word).collect());
        checked(vm, self.ty, words)
    }

    /// The value whose eightbytes `word` gives. A pointer gets a region of its own, so that `ffi.gc` can attach to it.
    #[inline]
    pub fn receive(&self, vm: &mut Vm, word: impl Fn(usize) -> u64) -> Result<Value> {
        if let Some(Scalar { kind, .. }) = self.scalar {
            return Ok(decode(kind, if kind == ScalarKind::Bool { word(0) & 0xff } else { word(0) }));
        } else if vm.types.record(self.ty).is_none() {
            let region = vm.heap.regions.fresh_raw();
            vm.heap.check_debt();
            // SAFETY: only a context with native access calls C or receives a callback's arguments.
            let pointer = unsafe { Pointer::new(self.ty, allocated(vm, region)?, word(0)) };
            return pointer_value(vm, pointer);
        }
        let view = allocate(vm, self.ty)?;
        let bytes = vm.heap.regions.slice_mut(view.span(self.passing.size)).expect("the region is fresh");
        for (index, eightbyte) in bytes.chunks_mut(8).enumerate() {
            eightbyte.copy_from_slice(&word(index).to_le_bytes()[..eightbyte.len()]);
        }
        Ok(view.into())
    }
}
