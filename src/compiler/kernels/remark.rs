//! Missed-optimization remarks: why a loop is not vectorized and what to change, in terms of the script's source.

use std::fmt;

use crate::backend::Rejection::{self, *};
use crate::dispatch::FallbackReason::{self, *};
use crate::vectorizer::VectorizationFailure::{self, *};

#[derive(Clone, PartialEq, Debug)]
pub enum Remark {
    Vectorizer(VectorizationFailure),
    Backend(Rejection),
    Dispatch(FallbackReason),
    /// The highest tier allowed is scalar.
    TierLimit,
    /// The optimizer left no loop.
    Vanished,
    /// Its code was still being compiled when it last ran.
    TooLate,
    // The remaining variants narrow one of the first two to the Lua operation that causes it.
    NativeCall(String),
    ProtectedCall,
    Substring,
    LoopingCall(String),
    LargeCall(String),
    ManyCallees,
    Pairs,
    Iterator,
    Concatenates,
    Power,
    FloatRemainder,
    GrowsTable,
    FillsFromTable,
    TableLength,
    HashedKey,
    GenericMember(String),
    /// It calls this method, getter or operator of the host.
    HostCall(String),
    /// It goes through this member of a host's type, which is a map, an enum or another container.
    HostMember(String),
    Metamethod,
    FloatCounter,
    /// The local variable of this name is a recurrence.
    NamedRecurrence(String),
    /// A scattered store, or most of the loads, access a field of a table.
    SeparateTables,
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::TierLimit => "scalar is the highest tier allowed",
            Self::Backend(NoSimd) => "SIMD code needs AVX2",
            Self::Vanished => "it was optimized into code without a loop",
            Self::Vectorizer(Allocates) => "it makes a table, closure or struct that outlives the iteration",
            Self::Vectorizer(OpaqueCall) => "an operation in it compiles to a call into the runtime",
            Self::NativeCall(name) => return write!(f, "it calls '{name}', which has no SIMD implementation"),
            Self::ProtectedCall => "it makes a protected call that is not inlined",
            Self::Substring => "it makes a string with 'sub'",
            Self::LoopingCall(name) => {
                return write!(f, "it calls '{name}', which has a large loop and so is not inlined");
            }
            Self::LargeCall(name) => return write!(f, "it calls '{name}', which is too large to inline, or recursive"),
            Self::ManyCallees => "a polymorphic call site reaches several functions, and not all are inlined",
            Self::Pairs => "it traverses a table with 'pairs' or 'next', one key at a time",
            Self::Iterator => "it calls an iterator that is not inlined",
            Self::Concatenates => "it builds a string with '..'",
            Self::Power => "'^' calls the C library, unless the exponent is 2",
            Self::FloatRemainder => "'%' of floats calls the C library for a negative divisor or a huge quotient",
            Self::GrowsTable => "it adds elements to a table",
            Self::FillsFromTable => "it fills a struct from a table",
            Self::TableLength => "it takes the length of a table in each iteration",
            Self::HashedKey => "it uses a table as a dictionary, with keys other than 1 to n",
            Self::GenericMember(name) => {
                return write!(f, "'{name}' has to be looked up each time: the site is megamorphic, or calls a metamethod");
            }
            Self::HostCall(name) => {
                return write!(f, "it calls the host's '{name}', which has no SIMD implementation");
            }
            Self::HostMember(name) => return write!(f, "accessing '{name}' calls the host"),
            Self::Metamethod => "an operation in it needs a metamethod, or converts a string to a number",
            Self::Vectorizer(NotCounted) => "its trip count is not known when it starts",
            Self::FloatCounter => "it counts in floats, so each value depends on the one before",
            Self::Vectorizer(IrregularFlow) => "its control flow is irregular: it has several entries",
            Self::Vectorizer(TooLarge) => "its body is too large",
            Self::Backend(OrderedFloatSum) => "it is a floating-point sum, which must not be reordered, and does little else",
            Self::Vectorizer(Recurrence) => "a variable carries a value to the next iteration, and is not a reduction",
            Self::NamedRecurrence(name) => {
                return write!(f, "the variable '{name}' carries a value to the next iteration, and is not a reduction");
            }
            Self::Vectorizer(CarriedDependence) => "loop-carried dependence: an iteration uses an element that an earlier one assigns",
            Self::Vectorizer(SharedStore) => "every iteration assigns the same global, upvalue, field or element",
            Self::Vectorizer(ScatteredStore) => {
                "scatter store: it assigns at an index that does not step by a constant, or in a different array each time, \
                 so iterations may collide"
            }
            Self::SeparateTables => "it uses a field of a different table in each iteration",
            Self::Vectorizer(StoreInInnerLoop) => "an inner loop assigns to memory, so only that one can be vectorized",
            Self::Vectorizer(PartialOverlap) => "it assigns some of the bytes of another member that it uses",
            Self::Vectorizer(VectorizationFailure::UnboundedRead) | Self::Dispatch(FallbackReason::UnboundedRead) => {
                "it may exit early, and SIMD code would read ahead through a pointer without bounds"
            }
            Self::Backend(MostlyGathers) => "it mostly reads at computed indices, and gathers are no faster than scalar loads",
            Self::Backend(InnerLoopIsBetter) => "its inner loop is vectorized instead",
            Self::Backend(Unsupported(message)) => message,
            Self::Dispatch(ArraysOverlap) => "the runtime alias checks failed: the arrays that it reads and writes overlap",
            Self::Dispatch(EndsEarly) => {
                "a 'break' or a failed guard ends the SIMD code within its first few iterations"
            }
            Self::Dispatch(TooShort) => "it has too few iterations at a time, or its checks on entry do not pass",
            Self::TooLate => "it ended before its kernel was ready for on-stack replacement (OSR)",
            Self::Dispatch(ScalarIsFaster { speedup }) => {
                return write!(f, "scalar code measured {speedup:.1}x faster");
            }
        })
    }
}

impl Remark {
    /// What to change, if anything helps. `tests/suite/advice.rs` follows each.
    pub fn advice(&self) -> Option<&'static str> {
        Some(match self {
            Self::TierLimit => "allow the vector tier, which is the default",
            Self::Vectorizer(Allocates) => {
                "make the objects before the loop, best as one 'ffi' array of structs, and assign to them"
            }
            Self::NativeCall(_) => {
                "call it before the loop, or in a loop of its own that fills an array, so that the rest is vectorized"
            }
            Self::ProtectedCall => "put one 'pcall' around the whole loop",
            Self::Substring => "read a character as a number, with 's:byte(i)'",
            Self::LoopingCall(_) => "write its loop inside this one",
            Self::LargeCall(_) => "write its body in the loop",
            Self::ManyCallees => "give each function a loop of its own",
            Self::Pairs => "if the table is an array, use 'for i = 1, #t' or 'ipairs'",
            Self::Iterator => "use a numeric 'for' over an array",
            Self::Concatenates => {
                "compute into an array of numbers, and build the text afterwards, with 'table.concat'"
            }
            Self::Power => "write 'x * x * x' or 'math.sqrt(x)', which may differ in the last digit",
            Self::FloatRemainder => "write 'x - x // y * y', which may round differently",
            Self::GrowsTable => "assign 't[i]' in a table that is already full, or in an 'ffi' array",
            Self::FillsFromTable => "assign the members one by one",
            Self::TableLength => "take it once, before the loop, or keep the lengths in an array",
            Self::HashedKey => "number the keys, and use an array with an element for each number",
            Self::GenericMember(_) => {
                "make the tables with the same fields in the same order, and no '__index' function"
            }
            Self::HostCall(_) => "compute with the fields in the script, or have the host loop over all the elements",
            Self::HostMember(_) => "use it outside the loop, or keep the number in a plain field",
            Self::Metamethod => "convert the values to plain numbers before the loop",
            Self::Vectorizer(NotCounted) => "use a numeric 'for' up to a bound, and 'break' out of it",
            Self::FloatCounter => "count in integers, and compute the float from the index, as in 'x = i * step'",
            Self::Vectorizer(TooLarge) => "split it into several loops",
            Self::Vectorizer(Recurrence) | Self::NamedRecurrence(_) => {
                "compute it from the index if you can, as in 't = i * dt'; if not, move the other work to a second loop"
            }
            Self::Vectorizer(CarriedDependence) => "if the old values will do, write the new ones to a second array",
            Self::Vectorizer(SharedStore) => "work in a local, and assign it once after the loop",
            Self::Vectorizer(ScatteredStore) => {
                "let the inner loop step the last index by a constant, as in 'grid[y][x]'; \
                 if the index depends on the data, move the other work to a loop of its own"
            }
            Self::SeparateTables => "keep the objects in one 'ffi' array of structs, or each field in its own array",
            Self::Vectorizer(PartialOverlap) => "use one of the members, with '&', '|' and shifts for its parts",
            Self::Vectorizer(VectorizationFailure::UnboundedRead) | Self::Dispatch(FallbackReason::UnboundedRead) => {
                "keep the data in an array from 'ffi.new'"
            }
            Self::Dispatch(ArraysOverlap) => "write to an array that the loop does not read",
            Self::Dispatch(TooShort) => "merge short loops into one of 24 iterations or more",
            Self::Backend(NoSimd)
            | Self::Vanished
            | Self::Vectorizer(OpaqueCall)
            | Self::Vectorizer(IrregularFlow)
            | Self::Backend(OrderedFloatSum)
            | Self::Vectorizer(StoreInInnerLoop)
            | Self::Backend(MostlyGathers)
            | Self::Backend(InnerLoopIsBetter)
            | Self::Backend(Unsupported(_))
            | Self::Dispatch(EndsEarly)
            | Self::TooLate
            | Self::Dispatch(ScalarIsFaster { .. }) => return None,
        })
    }
}
