//! `--trace`: the library's spans and events as a Chrome JSON timeline.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fs::File;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id};
use tracing::{Level, Subscriber};
use tracing_chrome::{ChromeLayerBuilder, EventOrSpan, FlushGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

pub struct Timeline {
    writer: FlushGuard,
    failure: Arc<Mutex<io::Result<()>>>,
}

impl Timeline {
    /// Makes it the process's subscriber.
    pub fn start(file: File) -> Timeline {
        let failure = Arc::new(Mutex::new(Ok(())));
        let (chrome, writer) = ChromeLayerBuilder::new()
            .writer(Output { file, failure: failure.clone() })
            .include_args(true)
            .include_locations(false)
            .name_fn(Box::new(|entry| match entry {
                EventOrSpan::Span(span) => {
                    span.extensions().get::<Title>().map_or(span.name().into(), |it| it.0.clone())
                }
                EventOrSpan::Event(event) => Title::of(event.metadata().name(), |fields| event.record(fields)).0,
            }))
            .build();
        let wanted = Targets::new().with_target("trufa", Level::DEBUG);
        let subscriber = tracing_subscriber::registry().with(wanted).with(Titles).with(chrome);
        tracing::subscriber::set_global_default(subscriber).expect("the command has no other subscriber");
        Timeline { writer, failure }
    }

    /// Waits until all of it is written.
    pub fn finish(self) -> io::Result<()> {
        drop(self.writer);
        self.failure.lock().map_or(Ok(()), |mut failure| std::mem::replace(&mut failure, Ok(())))
    }
}

/// Keeps an error from the thread that writes, which would panic at it.
struct Output {
    file: File,
    failure: Arc<Mutex<io::Result<()>>>,
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Ok(mut failure) = self.failure.lock()
            && failure.is_ok()
        {
            *failure = self.file.write_all(bytes);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Default)]
struct Fields(BTreeMap<&'static str, String>);

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name(), value.into());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.0.insert(field.name(), format!("{value:?}"));
    }
}

/// What a slice shows without being selected, as in `compile step (sim.lua:3)`.
struct Title(String);

impl Title {
    fn of(kind: &str, record: impl FnOnce(&mut Fields)) -> Title {
        let mut fields = Fields::default();
        record(&mut fields);
        let field = |name| fields.0.get(name).cloned();
        let place = field("file").map(|file| match field("line").filter(|line| line != "0") {
            Some(line) => format!("({file}:{line})"),
            None => format!("({file})"),
        });
        let kind = (!matches!(kind, "script" | "function")).then(|| kind.into());
        let subject = ["name", "function", "member"].into_iter().find_map(field);
        Title([kind, subject, place].into_iter().flatten().collect::<Vec<String>>().join(" "))
    }
}

struct Titles;

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Titles {
    fn on_new_span(&self, attributes: &Attributes, id: &Id, context: Context<S>) {
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(Title::of(span.name(), |fields| attributes.record(fields)));
        }
    }
}
