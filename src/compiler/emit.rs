//! Writes the files that the host asked the compiler to emit, and remembers the first failure.

use std::path::Path;
use std::sync::Arc;

use once_cell::race::OnceBox;

/// Clones share the failure.
#[derive(Clone, Debug, Default)]
pub struct EmitStatus(Arc<OnceBox<String>>);

impl EmitStatus {
    /// Creates `directory` and its parents, if they are missing.
    pub fn create_directory(directory: &Path) -> Result<(), String> {
        std::fs::create_dir_all(directory).map_err(|error| format!("cannot create {}: {error}", directory.display()))
    }

    /// Writes `text` to `path`, whose directory need not exist.
    pub fn write_file(&self, path: &Path, text: &str) -> Result<(), String> {
        let write =
            |()| std::fs::write(path, text).map_err(|error| format!("cannot write {}: {error}", path.display()));
        let written = path.parent().map_or(Ok(()), Self::create_directory).and_then(write);
        written.inspect_err(|message| _ = self.0.set(Box::new(message.clone())))
    }

    /// The message of the first write that failed.
    pub fn get_failure(&self) -> Option<&String> {
        self.0.get()
    }
}
