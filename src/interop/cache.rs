//! The inline cache that every kind of access site shares. It only moves towards generality, so sites settle.

/// The entries of a cached site.
const MOST_CACHED: usize = 3;
/// A generic site still records this many, for a compiler to switch on.
const MOST_RECORDED: usize = 8;
/// How often entries may be replaced by newer ones for the same receiver, as when a table of globals grows.
const MOST_REPLACEMENTS: u8 = 200;

#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub enum SiteState {
    #[default]
    Uninitialized,
    /// Each entry guards on the receiver's layout, and then follows its plan.
    Cached,
    /// It looks the name up whenever its recorded entries do not apply.
    Generic,
    /// It has only met values that have no members.
    Fallback,
}

pub struct InlineCache<E> {
    entries: Vec<E>,
    state: SiteState,
    replacements: u8,
    /// Whether every access so far had a plan, and that plan is among the entries.
    complete: bool,
}

impl<E> Default for InlineCache<E> {
    fn default() -> Self {
        InlineCache { entries: Vec::new(), state: SiteState::Uninitialized, replacements: 0, complete: true }
    }
}

impl<E> InlineCache<E> {
    #[inline(always)]
    pub fn entries(&self) -> &[E] {
        &self.entries
    }

    pub fn state(&self) -> SiteState {
        self.state
    }

    /// Changes whenever the cache does.
    pub fn revision(&self) -> usize {
        self.entries.len() + (MOST_RECORDED + 1) * usize::from(self.replacements) + usize::from(!self.complete)
    }

    pub fn is_complete(&self) -> bool {
        self.complete
    }

    /// Adds `entry`, in place of one that it makes obsolete if there is one.
    pub fn learn(&mut self, entry: E, obsoletes: impl Fn(&E, &E) -> bool) {
        match self.entries.iter().position(|old| obsoletes(&entry, old)) {
            Some(old) if self.replacements < MOST_REPLACEMENTS => {
                self.replacements += 1;
                self.entries[old] = entry;
            }
            None if self.entries.len() < MOST_RECORDED => {
                self.entries.reserve_exact(1);
                self.entries.push(entry);
            }
            _ => return self.give_up(),
        }
        let is_generic = self.state == SiteState::Generic || self.entries.len() > MOST_CACHED;
        self.state = if is_generic { SiteState::Generic } else { SiteState::Cached };
    }

    /// Drops the entries that have become obsolete.
    pub fn forget(&mut self, is_obsolete: impl Fn(&E) -> bool) {
        if self.replacements < MOST_REPLACEMENTS && self.entries.iter().any(&is_obsolete) {
            self.replacements += 1;
            self.entries.retain(|entry| !is_obsolete(entry));
        }
    }

    /// Notes an access that no plan can describe, or a lookup that raised.
    pub fn give_up(&mut self) {
        (self.state, self.complete) = (SiteState::Generic, false);
    }

    /// Notes a receiver that has no members.
    pub fn fall_back(&mut self) {
        if self.state == SiteState::Uninitialized {
            self.state = SiteState::Fallback;
        }
    }
}
