//! Member reads that run no script: through the context's cache, or through an inline cache that the host keeps itself.

#![expect(unsafe_code)]

use crate::host::{MemberName, Raw, Scope, Value};
use crate::interop::MemberPlan;

/// Where a member lay in one kind of owner of one context. See [`Scope::site_of`].
#[derive(Clone, Copy, Debug, Default)]
pub struct MemberSite {
    context: u64,
    place: Place,
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(u8)]
enum Place {
    #[default]
    Unknown,
    Field {
        shape: usize,
        slot: usize,
    },
    Native(MemberPlan),
}

/// For language bindings: member reads that run no script, with names that are known only at run time and so cannot be
/// `const` [`Member`](crate::host::Member)s.
impl Scope {
    /// `owner.name`, if the context's cache shows that reading it runs no script. Otherwise use [`Scope::get_member`],
    /// which also fills that cache.
    #[inline(always)]
    pub fn peek_member(&mut self, owner: &Value, name: impl MemberName) -> Option<Value> {
        self.read_cached(self.raw(owner).ok()?, name.name()).map(|found| self.root(found))
    }

    /// Where [`Scope::get_member`] has found `name` in owners like this one, if it has.
    pub fn site_of(&self, owner: &Value, name: impl MemberName) -> MemberSite {
        let (owner, name) = (self.raw(owner).unwrap_or(Raw::NIL), name.name());
        let field = |table| Some(Place::Field { slot: self.cached_slot(table, name)?, shape: table.shape().address() });
        let native = || self.cached_plan(owner.as_native()?, name).copied().map(Place::Native);
        let place = owner.as_table().map_or_else(native, field).unwrap_or_default();
        MemberSite { context: self.shared_state().roots.context(), place }
    }

    /// The member that `site` is for, if it lies there in `owner` too, and is a number or a boolean.
    #[inline(always)]
    pub fn peek_scalar(&self, owner: &Value, site: &MemberSite) -> Option<Value> {
        let context = self.shared_state().roots.context();
        let owner = owner.object_of(context).filter(|_| site.context == context)?;
        let found = match &site.place {
            &Place::Field { shape, slot } => {
                let table = owner.as_table().filter(|table| table.shape().address() == shape)?;
                // SAFETY: the slot is in the table's shape, since a shape lasts as long as its context.
                unsafe { table.get_field_unchecked(slot) }
            }
            Place::Native(plan) => plan.read(&self.vm.heap.regions, owner.as_native()?)?,
            Place::Unknown => return None,
        };
        (Value::is_scalar(found) && !found.is_nil()).then(|| Value::scalar(found))
    }
}
