//! From source text to a function.

use std::rc::Rc;

use super::proto::NESTING_STACK;
use super::{Proto, Source};
use crate::heap::{BodyRef, Closure, Gc, Value};
use crate::runtime::{ErrorKind, Result, Vm};
use crate::subscriber::enter_span;
use crate::syntax::{self, Chunk, SyntaxError};

/// The room that `lua5.4` gives a chunk's name in messages.
const SHORT_NAME_BYTES: usize = 59;
/// About how many bytes of syntax and nodes a byte of dense source, such as a data file, becomes.
const TREE_BYTES_PER_BYTE: usize = 24;

/// Compiles a chunk whose `_ENV` is the globals. Its name is `@file`, `=label`, or its own text.
pub fn load(vm: &mut Vm, source: &[u8], name: &[u8]) -> Result<Gc<Closure>> {
    let short_name = short_name(name);
    let chunk = parse(vm, &short_name, source.len(), |options| syntax::parse(source, options))?;
    Ok(function_of(vm, chunk, name, short_name, false))
}

/// The source that holds the body of a function that came from a dump, as its main function.
pub(super) fn parse_body(vm: &mut Vm, proto: &Proto) -> Result<Source> {
    let Source { chunk, name, short_name, stripped, .. } = &*proto.source;
    let chunk =
        parse(vm, short_name, proto.function().source.len(), |options| syntax::parse_body(chunk, proto.id, options))?;
    proto.count_bytes(&mut vm.heap, chunk.bytes());
    let long_strings = vm.heap.new_table();
    Ok(Source::new(chunk, name.clone(), short_name.clone(), *stripped, long_strings))
}

/// A chunk whose main function is `proto` without its comments and its variables' names.
pub fn strip(vm: &mut Vm, proto: &Proto) -> Result<Chunk> {
    let Source { chunk, short_name, .. } = &*proto.source;
    parse(vm, short_name, proto.function().source.len(), |options| syntax::strip(chunk, proto.id, options))
}

fn parse(
    vm: &mut Vm,
    short_name: &str,
    bytes: usize,
    parse: impl FnOnce(syntax::Options) -> Result<Chunk, SyntaxError>,
) -> Result<Chunk> {
    let admitted = vm.heap.admit(bytes.saturating_mul(TREE_BYTES_PER_BYTE));
    vm.allocated(admitted)?;
    let parsed = vm.with_native_stack(NESTING_STACK, |vm| {
        let _span = enter_span(|| tracing::info_span!(target: "trufa", "load", file = short_name));
        // A line hook sees each line of a constructor.
        let (packs_tables, room) = (!vm.has_hooks(), vm.heap.room());
        Ok(parse(syntax::Options { packs_tables, room, is_stopping: &|| vm.is_stopping() }))
    })?;
    parsed.or_else(|error| {
        vm.check_stop()?;
        if error.is_lack_of_room() {
            return Err(vm.out_of_memory());
        }
        let message = vm.heap.new_string(error.render(short_name.as_bytes()));
        Err(vm.raise_as(ErrorKind::Syntax, message.into()))
    })
}

/// Makes a function of a chunk. Its first upvalue is the globals, and any others are nil.
pub fn instantiate(vm: &mut Vm, chunk: Chunk, name: &[u8], stripped: bool) -> Gc<Closure> {
    function_of(vm, chunk, name, short_name(name), stripped)
}

fn function_of(vm: &mut Vm, chunk: Chunk, name: &[u8], short_name: String, stripped: bool) -> Gc<Closure> {
    let (main, bytes) = (chunk.main(), size_of::<Source>() + name.len() + short_name.len() + chunk.bytes());
    let (upvalues, long_strings) = (chunk[main].upvalues.len(), vm.heap.new_table());
    let source = Rc::new(Source::new(chunk, name.into(), short_name, stripped, long_strings));
    let (proto, globals) = (Proto::create(&mut vm.heap, source, main, bytes), vm.globals.into());
    proto.closures_made.set(1);
    vm.heap.new_function(BodyRef::new(proto), upvalues, |heap, at| {
        heap.new_upvalue(if at == 0 { globals } else { Value::NIL })
    })
}

fn short_name(name: &[u8]) -> String {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    match name {
        [b'=', label @ ..] => text(&label[..label.len().min(SHORT_NAME_BYTES)]),
        [b'@', file @ ..] if file.len() <= SHORT_NAME_BYTES => text(file),
        [b'@', file @ ..] => format!("...{}", text(&file[file.len() - (SHORT_NAME_BYTES - 3)..])),
        _ => {
            let room = SHORT_NAME_BYTES - r#"[string "..."]"#.len();
            let shown = name.iter().take(room).take_while(|&&byte| byte != b'\n').count();
            let ellipsis = if shown < name.len() || name.len() == room { "..." } else { "" };
            ["[string \"", &String::from_utf8_lossy(&name[..shown]), ellipsis, "\"]"].concat()
        }
    }
}
