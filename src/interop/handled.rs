//! Plans for members that a function answers for: a host's getter or dynamic key, or an `__index` or `__newindex`.
//!
//! Such a plan only finds the function. Its user calls that with the owner, the name and any value.

use super::c::callback_method;
use super::host_type::host_type;
use super::lookup::record_of;
use super::{Probe, find_member, type_tag};
use crate::heap::{Closure, Event, Gc, Str, Value};
use crate::runtime::Vm;

#[derive(Clone, Copy)]
pub enum Route {
    /// The host's function, which lasts as long as the context.
    Host { function: Gc<Closure>, takes_name: bool },
    /// Whichever function the metatable has there. `sample` is the one that it had, as `Heap::observe` names it.
    Metatable { handler: Probe, sample: usize },
}

#[derive(Clone, Copy)]
pub struct HandlerPlan {
    pub type_tag: u32,
    /// For a table: where it would have the member itself.
    pub own: Option<Probe>,
    pub route: Route,
    /// The payload of the value that it was made for.
    pub sample: u64,
}

impl HandlerPlan {
    /// `event` is `Index` or `NewIndex`.
    pub fn find(vm: &mut Vm, owner: Value, name: Gc<Str>, event: Event) -> Option<HandlerPlan> {
        name.is_short().then_some(())?;
        let plan = |own, route| HandlerPlan { type_tag: type_tag(owner), own, route, sample: owner.payload() };
        let own = match (owner.as_table(), owner.as_native()) {
            (Some(table), _) => Some(Probe::of(table, name).filter(|_| table.get_name(name).is_nil())?),
            (_, Some(view)) => {
                let record = record_of(&vm.types, view.ty());
                let is_constant =
                    vm.types.record(record).is_some_and(|it| it.constant(name.as_bytes(&vm.heap)).is_some());
                let is_built_in = is_constant || callback_method(vm, view, name.as_bytes(&vm.heap)).is_some();
                if is_built_in || find_member(vm, view.ty(), name).is_some() {
                    return None;
                }
                if let Some(host) = host_type(&vm.types, record) {
                    let is_allowed = record == view.ty() && (event == Event::Index || !vm.types.is_const(record));
                    let route = host.behaviour.route(vm, view, name, event).filter(|_| is_allowed)?;
                    return Some(plan(None, route));
                }
                None
            }
            _ => return None,
        };
        let metatable = vm.metatable(owner)?;
        let handler = Probe::of(metatable, vm.heap.names.event(event))?;
        let function = handler.read(metatable)?.as_function()?;
        Some(plan(own, Route::Metatable { handler, sample: vm.heap.observe(function.erase()) }))
    }

    /// The function to call, and whether it takes the name; none if the plan does not apply.
    #[inline]
    pub fn function(&self, vm: &Vm, owner: Value) -> Option<(Gc<Closure>, bool)> {
        (type_tag(owner) == self.type_tag).then_some(())?;
        if let Some(own) = self.own {
            own.read(owner.as_table()?).filter(|value| value.is_nil())?;
        }
        match self.route {
            Route::Host { function, takes_name } => Some((function, takes_name)),
            Route::Metatable { handler, .. } => Some((handler.read(vm.metatable(owner)?)?.as_function()?, true)),
        }
    }
}
