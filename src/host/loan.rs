//! Loans: the host's memory, open to scripts for the length of a call.
//!
//! Loans nest. Each is opened through a [`Lender`], which only this layer can make and which is always on the stack of
//! the call that borrowed the memory, so its `Drop` ends them before that borrow does.

#![expect(unsafe_code)]

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use super::{IntoValue, Result, Scope, Value};
use crate::pointer::{Extent, PausedLoans, RegionId};

/// The [`Scope`] in which a value is converted, with the right to lend what is borrowed for `'loan`.
pub struct Lender<'scope, 'loan> {
    scope: &'scope mut Scope,
    /// How many loans it has opened. None if they last forever, and need no ending.
    open: Option<usize>,
    loan: PhantomData<fn(&'loan ()) -> &'loan ()>,
}

impl<'scope> Lender<'scope, 'static> {
    /// For a value that is stored.
    #[inline(always)]
    pub(super) fn forever(scope: &'scope mut Scope) -> Self {
        Lender { scope, open: None, loan: PhantomData }
    }
}

impl<'scope> Lender<'scope, '_> {
    #[inline(always)]
    pub(super) fn is_forever(&self) -> bool {
        self.open.is_none()
    }

    /// For loans that end when it is dropped. It must not be leaked.
    #[inline(always)]
    pub(super) fn until_dropped(scope: &'scope mut Scope) -> Self {
        Lender { scope, open: Some(0), loan: PhantomData }
    }

    /// Closes its loans in a way that [`Lender::reopen`] can undo.
    pub(super) fn pause(mut self) -> PausedLoans {
        self.scope.vm.heap.regions.pause_loans(self.open.take().unwrap_or(0))
    }

    /// # Safety
    /// The context has not been used since they were paused, and they were lent for `'loan`.
    pub(super) unsafe fn reopen(&mut self, loans: PausedLoans) {
        // SAFETY: the caller's promise.
        self.open = Some(unsafe { self.scope.vm.heap.regions.resume_loans(loans) });
    }

    /// # Safety
    /// The extent is valid as described, and left alone by the host, for `'loan`.
    #[inline(always)]
    pub(super) unsafe fn open(&mut self, extent: Extent) -> Result<RegionId> {
        let regions = &mut self.scope.vm.heap.regions;
        // SAFETY: the caller's promise; and the loan is ended within `'loan`, or that is `'static`.
        let region = unsafe {
            match &mut self.open {
                Some(open) => regions.lend(extent).inspect(|_| *open += 1),
                None => regions.tether(extent, Box::new(())),
            }
        };
        self.scope.vm.heap.check_debt();
        region.map_err(|_| super::out_of_memory())
    }
}

impl Drop for Lender<'_, '_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(count @ 1..) = self.open {
            end_loans(self.scope, count);
        }
    }
}

/// Out of line, so that dropping a lender that has lent nothing is small enough to vanish.
#[inline(never)]
fn end_loans(scope: &mut Scope, count: usize) {
    (0..count).for_each(|_| scope.vm.heap.regions.end_newest_loan());
}

impl Deref for Lender<'_, '_> {
    type Target = Scope;

    #[inline(always)]
    fn deref(&self) -> &Scope {
        self.scope
    }
}

impl DerefMut for Lender<'_, '_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Scope {
        self.scope
    }
}

impl Scope {
    /// Lends `data` for the length of `body`, which may pass the value to any number of calls or store it.
    ///
    /// Afterwards every use of that value, or of a view into it, fails with
    /// [`ErrorKind::Expired`](super::ErrorKind::Expired), except while data of the same type, address and length is lent.
    pub fn lend<'loan, T>(
        &mut self,
        data: impl IntoValue<'loan>,
        body: impl FnOnce(&mut Scope, &Value) -> Result<T>,
    ) -> Result<T> {
        let mut lender = Lender::until_dropped(self);
        let value = data.into_value(&mut lender)?;
        body(&mut lender, &value)
    }
}
