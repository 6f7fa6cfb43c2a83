//! What a host puts around scripts: their modules and files, and where their output goes.

use std::path::Path;
use std::rc::Rc;

use super::shield::{QuietDrop, run_hook};
use super::{Error, ErrorKind, IntoValue, Result, Scope, Value};
use crate::stdlib;

/// Modules, files and output.
impl Scope {
    /// Compiles a file as `loadfile` does, whether or not scripts may read files. A BOM and a `#` line are skipped.
    pub fn load_file(&mut self, path: impl AsRef<Path>) -> Result<Value> {
        self.load_from(Some(path.as_ref().as_os_str().as_encoded_bytes()))
    }

    /// As [`Scope::load_file`], from the standard input.
    pub fn load_stdin(&mut self) -> Result<Value> {
        self.load_from(None)
    }

    fn load_from(&mut self, path: Option<&[u8]>) -> Result<Value> {
        match self.enter(|vm| stdlib::load_file(vm, path, stdlib::ANY_MODE))? {
            Ok(function) => Ok(self.root(function.into())),
            Err(reason) => {
                let kind = if reason.starts_with(b"cannot ") { ErrorKind::Host } else { ErrorKind::Syntax };
                Err(Error::from_bytes(kind, reason))
            }
        }
    }

    /// Has the first `require(name)` call `loader`, and every one give what that returns.
    pub fn preload(&mut self, name: &str, loader: &Value) -> Result<()> {
        let loader = self.raw(loader)?;
        self.enter(|vm| stdlib::preload(vm, name, loader))
    }

    /// Has `require(name)` give `module`.
    pub fn add_module(&mut self, name: &str, module: impl IntoValue<'static>) -> Result<()> {
        let (module, first) = (self.value(module)?, self.function(|module: Value| module)?);
        let loader = self.bind(&first, module)?;
        self.preload(name, &loader)
    }

    /// Has `require` ask `find` for the source of any module that it would not find otherwise. The module runs in the
    /// environment of that `require`.
    pub fn add_module_source<Source: AsRef<[u8]>>(
        &mut self,
        find: impl Fn(&str) -> Result<Option<Source>> + Send + 'static,
    ) -> Result<()> {
        let searcher = self.function(move |cx: &mut Scope, name: &str| match find(name)? {
            Some(source) => cx.load(&format!("@{name}"), source),
            None => cx.value(format!("no host module '{name}'")),
        })?;
        let package = self.get_global("package")?;
        let searchers = self.get_member(&package, "searchers")?;
        let after_last = self.element_indices(&searchers)?.end;
        self.set_element(&searchers, after_last, &searcher)?;
        let searcher = self.raw(&searcher)?;
        self.enter_without_poll(|vm| stdlib::add_host_searcher(vm, searcher))
    }

    /// Sends each line of `print`, with its line feed, to `printer` instead of the standard output.
    pub fn set_print(&mut self, printer: impl Fn(&[u8]) + Send + 'static) {
        self.set_print_with_scope(move |_, line| {
            printer(line);
            Ok(())
        });
    }

    /// Whether `warn` writes to the standard error. It starts off, and scripts can change it.
    pub fn set_warnings(&mut self, are_on: bool) {
        stdlib::State::of(&mut self.vm).warnings = are_on;
    }

    /// Runs every pending `__gc`, reachable or not, as `lua` does when it exits.
    pub fn finalize(&mut self) -> Result<()> {
        self.enter(|vm| vm.finalize_everything())
    }

    /// Has `action` run when a script calls `os.exit`, before the process ends.
    pub fn before_exit(&mut self, action: impl FnOnce(&mut Scope) + Send + 'static) {
        stdlib::State::of(&mut self.vm).before_exit = Some(Box::new(|vm| {
            // The process ends whatever comes of it.
            _ = run_hook(vm, |scope| {
                action(scope);
                Ok(())
            });
        }));
    }
}

/// For language bindings: output and conversion to strings.
impl Scope {
    /// As [`Scope::set_print`], for a printer that needs the scope, or can fail.
    pub fn set_print_with_scope(&mut self, printer: impl Fn(&mut Scope, &[u8]) -> Result<()> + Send + 'static) {
        let printer = QuietDrop::from(printer);
        stdlib::State::of(&mut self.vm).printer = Some(Rc::new(move |vm, line| run_hook(vm, |cx| printer(cx, line))));
    }

    /// The string that Lua's `tostring` gives for any value, byte for byte.
    pub fn stringify(&mut self, value: &Value) -> Result<Value> {
        let raw = self.raw(value)?;
        let text = self.enter(|vm| vm.stringify(raw))?;
        Ok(self.root(text.into()))
    }
}
