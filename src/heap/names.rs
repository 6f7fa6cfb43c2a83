//! The strings that the runtime itself looks up.

use super::{Gc, Heap, Str};

macro_rules! events {
    ($($event:ident $name:literal)*) => {
        /// A key in a metatable.
        #[derive(Clone, Copy, PartialEq, Eq, Debug)]
        #[repr(u8)]
        pub enum Event { $($event),* }

        impl Event {
            pub const ALL: &[Event] = &[$(Event::$event),*];

            /// The key, with its underscores.
            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }
        }
    };
}

events! {
    Index "__index" NewIndex "__newindex" Call "__call" Len "__len" Eq "__eq" Lt "__lt" Le "__le" Concat "__concat"
    Add "__add" Sub "__sub" Mul "__mul" Div "__div" Mod "__mod" Pow "__pow" FloorDiv "__idiv" Neg "__unm"
    BitAnd "__band" BitOr "__bor" BitXor "__bxor" Shl "__shl" Shr "__shr" BitNot "__bnot"
    Gc "__gc" Mode "__mode" Close "__close" Name "__name" ToString "__tostring" Metatable "__metatable"
    Pairs "__pairs" New "__new"
}

pub struct Names {
    events: [Gc<Str>; Event::ALL.len()],
    /// The message of a memory error, made ahead since it is needed when nothing can be.
    pub out_of_memory: Gc<Str>,
}

impl Names {
    /// # Safety
    /// The result is replaced by that of [`Names::new`] before any name is read.
    #[expect(unsafe_code)]
    pub(super) unsafe fn placeholder() -> Names {
        // SAFETY: the caller guarantees that the names are replaced before they are read.
        let dangling = unsafe { Gc::dangling() };
        Names { events: [dangling; Event::ALL.len()], out_of_memory: dangling }
    }

    pub(super) fn new(heap: &mut Heap) -> Names {
        Names {
            events: std::array::from_fn(|index| heap.permanent_name(Event::ALL[index].name())),
            out_of_memory: heap.permanent_name("not enough memory"),
        }
    }

    #[inline(always)]
    pub fn event(&self, event: Event) -> Gc<Str> {
        self.events[event as usize]
    }

    pub(super) fn as_event(&self, name: Gc<Str>) -> Option<Event> {
        name.contents()
            .starts_with(b"__")
            .then(|| Event::ALL.iter().copied().find(|&e| self.event(e) == name))
            .flatten()
    }
}
