//! The compiler's background thread.

use std::sync::{Arc, mpsc};

use crate::platform::fork::{Busy, PerProcess};
use crate::platform::threads::spawn_background;

/// Deep graphs make the passes and Cranelift recurse a little.
const STACK_BYTES: usize = 16 << 20;

pub type Task = Box<dyn FnOnce() + Send>;

type Queue = mpsc::Sender<(Task, Busy)>;

/// A thread that starts when it is first needed, and ends with the last clone of this.
#[derive(Clone, Debug, Default)]
pub struct Workers(Arc<PerProcess<Option<Queue>>>);

impl Workers {
    /// Hands the task back if there is no thread to run it.
    pub(super) fn submit(&self, task: Task) -> Result<(), Task> {
        let sender = self.0.get_or_init(|| {
            let (sender, receiver) = mpsc::channel::<(Task, Busy)>();
            let thread = std::thread::Builder::new().name("trufa-compiler".into()).stack_size(STACK_BYTES);
            spawn_background(thread, move || receiver.into_iter().for_each(|(task, _busy)| task())).ok().map(|_| sender)
        });
        match sender {
            Some(sender) => sender.send((task, Busy::new())).map_err(|refused| refused.0.0),
            None => Err(task),
        }
    }
}
