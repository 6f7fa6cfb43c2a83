//! Asking a context where its time went, and what became of its hot loops.

use super::{Context, Error, ErrorKind, Explanation, Profile, Result, Scope};

impl Context {
    /// Starts a new profile. From now on each call is sampled, on whichever thread it runs.
    ///
    /// Hot code is compiled again, and so it is after [`Context::stop_profile`]. The first use in a process installs a
    /// handler for `SIGURG`, or for `SIGVTALRM` or `SIGPROF` if that has one.
    ///
    /// ```
    /// let mut cx = trufa::Context::new();
    /// cx.start_profile()?;
    /// while cx.profile().time.as_millis() < 100 {
    ///     cx.eval::<()>("shout.lua", "local text = ('x'):rep(9999) for _ = 1, 999 do text:upper() end")?;
    /// }
    /// let profile = cx.stop_profile();
    /// println!("{profile}");
    /// assert!(profile.functions.iter().any(|function| function.name == "string.upper"));
    /// # Ok::<(), trufa::Error>(())
    /// ```
    ///
    /// # Errors
    /// If all three signals have handlers, this thread blocks the one that was taken, or the system is not Linux.
    pub fn start_profile(&mut self) -> Result<()> {
        self.vm.start_sampling().map_err(|error| Error::new(ErrorKind::Host, format!("cannot profile: {error}")))
    }

    /// Stops sampling, and returns [`Scope::profile`].
    pub fn stop_profile(&mut self) -> Profile {
        self.vm.stop_sampling();
        self.profile()
    }
}

/// Reports.
impl Scope {
    /// What has been sampled since [`Context::start_profile`].
    pub fn profile(&mut self) -> Profile {
        self.vm.profile()
    }

    /// What the compiler has made of each hot loop and member site so far, why not more, and what to change.
    ///
    /// The loops' times come from [`Context::start_profile`]. It waits for compilations in progress, so everything that
    /// [`EngineBuilder::emit`](super::EngineBuilder::emit) asked for is written too.
    pub fn explain(&mut self) -> Explanation {
        self.vm.explain()
    }
}
