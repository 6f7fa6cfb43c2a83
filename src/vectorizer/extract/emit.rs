//! Copies what a flattened loop needs into a kernel. Whatever is the same in every iteration becomes a parameter.

use hashbrown::{HashMap, HashSet};

use super::recurrence::Reduction;
use super::{Body, Leaf, Resume, Step};
use crate::ir::kernel::{
    self, Access, AccessGroup, AliasChecks, Carried, Id, KernelBuilder, LoopKernel, Order, OrderedSums, Term,
};
use crate::ir::{Alias, BinaryOp, CompareOp, MemoryKind, Op, Place, Type, Value};
use crate::vectorizer::{LocatedFailure, VectorizationFailure};

/// If the loop can end early, a lane may be in an iteration that the script never reaches, and whose inner loop never
/// ends. This many trips take a fraction of a second.
const MAX_TRIP_COUNT: i64 = 1 << 24;

struct Emitter<'a, 'b> {
    body: &'a mut Body<'b>,
    builder: KernelBuilder,
    live: HashSet<Value>,
    ids: HashMap<Value, Id>,
    /// The value of each parameter, and its node.
    arguments: Vec<(Value, Id)>,
    /// The loads whose addresses do not step.
    gathers: Vec<(Alias, Access)>,
}

/// Returns the kernel and its arguments, and notes in `resumes` where its state goes.
pub fn emit(
    body: &mut Body,
    mut reductions: Vec<Reduction>,
    static_order: Order,
    resumes: &mut [Resume],
    origin: u32,
) -> Result<(LoopKernel, Vec<Value>), LocatedFailure> {
    let (mut roots, mut folded) = (body.effects(), Vec::new());
    for reduction in &mut reductions {
        match reduction {
            Reduction::Fold { op, carry } => {
                roots.push(carry.next);
                folded.push((carry.value, kernel::Reduction::identity(*op).unwrap_or_default()));
            }
            Reduction::Pick { when, carries, .. } => {
                for carry in carries.iter_mut() {
                    if body.b.ty(carry.next) == Type::Bool {
                        carry.next = body.b.bool_to_int(carry.next);
                    }
                }
                roots.extend(carries.iter().map(|carry| carry.next).chain([*when]));
            }
            Reduction::Sum { terms, .. } => roots.extend(terms.iter().map(|term| term.0)),
        }
    }
    let live = body.reachable(roots);
    let is_stray = |value: &&Value| {
        matches!(body.leaves.get(*value), Some(Leaf::Recurrence)) && folded.iter().all(|fold| fold.0 != **value)
    };
    if let Some(&stray) = live.iter().filter(is_stray).min() {
        let user = live.iter().copied().filter(|&user| body.inputs(user).contains(&stray)).min();
        return Err(VectorizationFailure::Recurrence.at(body.b[user.unwrap_or(stray)].origin));
    }

    let mut builder = KernelBuilder::at(origin);
    // With the identity in place of the running value, what is left of a fold is this iteration's share.
    let ids = folded.into_iter().map(|(carry, identity)| (carry, builder.int(identity))).collect();
    let mut emitter = Emitter { body, builder, live, ids, arguments: Vec::new(), gathers: Vec::new() };
    emitter.scope(0);
    for store in emitter.body.stores.clone() {
        let (access, value, when) = (emitter.access(store.place), emitter.id(store.value), emitter.id(store.when));
        emitter.builder.origin = store.origin;
        emitter.builder.store(access, value, when);
    }
    let words = emitter.reductions(&reductions, resumes);
    let alias_checks = emitter.collect_alias_checks(static_order);
    let sums = emitter.sums(&reductions, words, resumes);
    let arguments = emitter.arguments.into_iter().map(|argument| argument.0).collect();
    Ok((LoopKernel { kernel: emitter.builder.finish(), alias_checks, sums }, arguments))
}

impl Emitter<'_, '_> {
    fn scope(&mut self, scope: usize) {
        for step in self.body.scopes[scope].steps.clone() {
            match step {
                Step::Value(value) => {
                    if self.live.contains(&value) && self.body.varies(value) {
                        self.id(value);
                    }
                }
                Step::Fail(when) => {
                    let when = self.id(when);
                    self.builder.fail(when);
                }
                Step::Poll(address) => {
                    let address = self.id(address);
                    self.builder.poll(address);
                }
                Step::Loop(inner) => self.inner_loop(inner),
            }
        }
    }

    fn inner_loop(&mut self, index: usize) {
        let scope = self.body.scopes[index].clone();
        let enter = self.id(scope.enter);
        let mut entering = Vec::new();
        for value in scope.carried {
            if let Some(&Leaf::Carried { initial, next, last }) = self.body.leaves.get(&value)
                && self.live.contains(&value)
            {
                entering.push((value, self.id(initial), next, last.map(|last| self.id(last))));
            }
        }
        self.builder.open_loop();
        for &(value, ..) in &entering {
            self.ids.insert(value, self.builder.carried(self.body.b.ty(value)));
        }
        self.scope(index);
        let carried = entering.into_iter().map(|(value, initial, next, last)| Carried {
            id: self.id(value),
            initial,
            next: self.id(next),
            last,
        });
        let (mut carried, repeat): (Vec<Carried>, Id) = (carried.collect(), self.id(scope.repeat));
        if self.body.may_end_early() {
            carried.push(self.count_trips());
        }
        let results: Vec<(Value, Value)> = scope.results.into_iter().filter(|it| self.live.contains(&it.0)).collect();
        let values: Vec<Id> = results.iter().map(|result| self.id(result.1)).collect();
        let ids = self.builder.close_loop(enter, carried, repeat, &values);
        self.ids.extend(results.iter().map(|result| result.0).zip(ids));
    }

    /// Fails after [`MAX_TRIP_COUNT`].
    fn count_trips(&mut self) -> Carried {
        let builder = &mut self.builder;
        let (id, [initial, one, most]) = (builder.carried(Type::I64), [0, 1, MAX_TRIP_COUNT].map(|it| builder.int(it)));
        let is_endless = builder.compare(CompareOp::Eq, id, most);
        builder.fail(is_endless);
        Carried { id, initial, next: builder.binary(BinaryOp::Add, id, one), last: None }
    }

    /// The index and the node of the parameter for `value`.
    fn parameter(&mut self, value: Value) -> (usize, Id) {
        let index = self.arguments.iter().position(|argument| argument.0 == value).unwrap_or_else(|| {
            self.arguments.push((value, self.builder.parameter(self.body.b.ty(value))));
            self.arguments.len() - 1
        });
        (index, self.arguments[index].1)
    }

    fn access(&mut self, place: Place) -> Access {
        Access { kind: place.kind, address: self.id(place.address), offset: place.offset }
    }

    fn id(&mut self, value: Value) -> Id {
        if let Some(&id) = self.ids.get(&value) {
            return id;
        }
        let inputs: Vec<Id> = self.body.inputs(value).into_iter().map(|input| self.id(input)).collect();
        let (ty, varies) = (self.body.b.ty(value), self.body.varies(value));
        self.builder.origin = self.body.b[value].origin;
        let id = match (self.body.leaves.get(&value).copied(), self.body.b.op(value)) {
            (Some(Leaf::Iteration), _) => self.builder.iteration(),
            (Some(Leaf::Address { base, stride }), _) => {
                let base = self.parameter(base).1;
                self.builder.linear(base, stride)
            }
            (Some(Leaf::Load { place, .. }), _) => {
                let access = self.access(place);
                if !matches!(self.body.leaves.get(&place.address), Some(Leaf::Address { .. })) {
                    self.gathers.push((place.alias, access));
                }
                self.builder.load(access, inputs[1])
            }
            (Some(Leaf::Bounded { .. }), _) => self.builder.bounded(inputs[0], inputs[1]),
            (None, &Op::Constant(bits)) => self.builder.constant(ty, bits),
            _ if !varies => self.parameter(value).1,
            (None, &Op::Unary { op, .. }) => self.builder.unary(op, inputs[0]),
            (None, &Op::Binary { op, .. }) => self.builder.binary(op, inputs[0], inputs[1]),
            (None, &Op::Compare { op, .. }) => self.builder.compare(op, inputs[0], inputs[1]),
            (None, Op::Select { .. }) => self.builder.select(inputs[0], inputs[1], inputs[2]),
            (None, Op::NumberToFloat { .. }) => self.builder.number_to_float(inputs[0], inputs[1]),
            (_, op) => unreachable!("{value:?} = {op:?} is used outside its loop"),
        };
        self.ids.insert(value, id);
        id
    }

    /// Returns how many words the state has.
    fn reductions(&mut self, reductions: &[Reduction], resumes: &mut [Resume]) -> usize {
        let mut word = 0;
        for reduction in reductions {
            let (carries, reduction) = match reduction {
                Reduction::Fold { op, carry } => {
                    (std::slice::from_ref(carry), kernel::Reduction::Fold { op: *op, value: self.id(carry.next) })
                }
                Reduction::Pick { when, rule, carries } => {
                    let values = carries.iter().map(|carry| self.id(carry.next)).collect();
                    (&carries[..], kernel::Reduction::Pick { when: self.id(*when), rule: *rule, values })
                }
                Reduction::Sum { .. } => continue,
            };
            for (index, carry) in carries.iter().enumerate() {
                resumes[carry.position] = Resume::State(word + index);
            }
            word += reduction.words();
            self.builder.reduce(reduction);
        }
        word
    }

    /// Stores each term through a parameter of its own, which the launch fills in.
    fn sums(&mut self, reductions: &[Reduction], first_word: usize, resumes: &mut [Resume]) -> OrderedSums {
        let (mut sums, unset, always) =
            (OrderedSums::default(), self.body.b.int(0), self.builder.constant(Type::Bool, 1));
        for reduction in reductions {
            let Reduction::Sum { carry, terms } = reduction else { continue };
            resumes[carry.position] = Resume::State(first_word + sums.0.len());
            let terms = terms.iter().map(|&(value, subtracts)| {
                let (value, base) = (self.id(value), self.builder.parameter(Type::I64));
                let address = self.builder.linear(base, 8);
                self.builder.store(Access { kind: MemoryKind::F64, address, offset: 0 }, value, always);
                self.arguments.push((unset, base));
                Term { parameter: self.arguments.len() - 1, subtracts }
            });
            sums.0.push(terms.collect());
        }
        sums
    }

    fn collect_alias_checks(&mut self, static_order: Order) -> AliasChecks {
        let written: Vec<Alias> = self.body.stores.iter().map(|store| store.place.alias).collect();
        let mut streams = std::mem::take(&mut self.body.streams);
        streams.retain(|stream| written.contains(&stream.alias));
        let mut checks = AliasChecks { static_order, ..AliasChecks::default() };
        for (index, stream) in streams.iter().enumerate() {
            checks.groups.push(AccessGroup::new(self.parameter(stream.base).0, stream.stride, stream.accesses.clone()));
            if stream.accesses.iter().any(|access| access.writes) {
                let others = (0..streams.len()).filter(|&other| other != index && streams[other].alias == stream.alias);
                checks.pairs.extend(others.map(|other| (index, other)));
                let gathers = self.gathers.iter().filter(|gather| gather.0 == stream.alias);
                checks.gathers.extend(gathers.map(|gather| (index, gather.1)));
            }
        }
        checks
    }
}
