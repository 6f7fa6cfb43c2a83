//! The instructions, with each one's operands, result and effects.

use super::{Alias, AliasSet, Effects, Exit, Function, Place, Type, Value};

/// Declares an enum with the list of its variants, from which the differential tests of every back end choose.
macro_rules! declare_operations {
    ($(#[$attribute:meta])* pub enum $name:ident { $($(#[$variant_attribute:meta])* $variant:ident,)* }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
        pub enum $name {
            $($(#[$variant_attribute])* $variant,)*
        }

        #[cfg(test)]
        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];
        }
    };
}

declare_operations! {
    pub enum UnaryOp {
        Neg,
        /// Complements an `I64` or a `Bool`.
        Not,
        /// Wraps on the smallest integer.
        Abs,
        SignExtend8,
        SignExtend16,
        SignExtend32,
        /// Reverses all eight bytes.
        ByteSwap,
        FNeg,
        FAbs,
        Sqrt,
        Floor,
        Ceil,
        /// Rounds to the nearest `f32` and widens again.
        RoundToF32,
        IntToFloat,
        /// Truncates. The result is unspecified when it does not fit.
        FloatToInt,
        FloatToBits,
        BitsToFloat,
        BoolToInt,
    }
}

impl UnaryOp {
    /// The types of the operand and the result, or `None` if they are any one integer type.
    pub fn signature(self) -> Option<(Type, Type)> {
        use UnaryOp::*;
        Some(match self {
            Not => return None,
            Neg | Abs | SignExtend8 | SignExtend16 | SignExtend32 | ByteSwap => (Type::I64, Type::I64),
            FNeg | FAbs | Sqrt | Floor | Ceil | RoundToF32 => (Type::F64, Type::F64),
            IntToFloat | BitsToFloat => (Type::I64, Type::F64),
            FloatToInt | FloatToBits => (Type::F64, Type::I64),
            BoolToInt => (Type::Bool, Type::I64),
        })
    }

    /// How many low bits a sign extension keeps.
    pub fn extended_bits(self) -> Option<u32> {
        match self {
            Self::SignExtend8 => Some(8),
            Self::SignExtend16 => Some(16),
            Self::SignExtend32 => Some(32),
            _ => None,
        }
    }
}

declare_operations! {
    /// Integer arithmetic wraps, and shifts use the low six bits of their count. `And`, `Or` and `Xor` also take
    /// `Bool`s. Zero extension is `And` with a mask.
    pub enum BinaryOp {
        Add,
        Sub,
        Mul,
        /// Rounds down. Dividing by zero gives an unspecified result and does not trap.
        FloorDiv,
        /// Has the sign of the divisor. Dividing by zero gives an unspecified result and does not trap.
        FloorMod,
        Min,
        Max,
        And,
        Or,
        Xor,
        Shl,
        /// Shifts in zeros.
        Shr,
        /// Shifts in the sign.
        Sar,
        FAdd,
        FSub,
        FMul,
        FDiv,
    }
}

impl BinaryOp {
    pub fn is_commutative(self) -> bool {
        use BinaryOp::*;
        matches!(self, Add | Mul | Min | Max | And | Or | Xor | FAdd | FMul)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::FAdd | Self::FSub | Self::FMul | Self::FDiv)
    }
}

declare_operations! {
    /// Of the float comparisons, only `FNe` holds for a NaN.
    pub enum CompareOp {
        Eq,
        Ne,
        Lt,
        Le,
        /// Unsigned `<`.
        Below,
        /// Unsigned `<=`.
        BelowEq,
        FEq,
        FNe,
        FLt,
        FLe,
    }
}

impl CompareOp {
    pub fn is_float(self) -> bool {
        matches!(self, Self::FEq | Self::FNe | Self::FLt | Self::FLe)
    }

    pub fn is_commutative(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::FEq | Self::FNe)
    }

    /// The comparison that, with the operands swapped, holds exactly when this one does not.
    pub fn opposite(self) -> Option<Self> {
        use CompareOp::*;
        Some(match self {
            Eq => Ne,
            Ne => Eq,
            Lt => Le,
            Le => Lt,
            Below => BelowEq,
            BelowEq => Below,
            FEq => FNe,
            FNe => FEq,
            FLt | FLe => return None,
        })
    }
}

/// A call in the C convention, with `I64` and `F64` arguments.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Call {
    pub target: Value,
    pub args: Vec<Value>,
    /// `I64`, `F64` or `Void`.
    pub result: Type,
    pub effects: Effects,
    /// A pure call is safe wherever its arguments and this token are available.
    pub proof: Value,
}

/// A rare call that is made only if `condition` holds, and that costs the other path no registers.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct ColdCall {
    pub condition: Value,
    pub target: Value,
    /// At most [`ColdCall::MAX_ARGS`] integers.
    pub args: Vec<Value>,
    /// The `I64` result when the call is not made. Without it there is no result.
    pub otherwise: Option<Value>,
    /// What the callee changes that the function also loads. It may read anything.
    pub writes: AliasSet,
}

impl ColdCall {
    /// With the target, this many arguments fit the registers of every C convention's first six.
    pub const MAX_ARGS: usize = 4;
}

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum Op {
    /// The raw bits of a constant of the value's type.
    Constant(u64),
    /// A block parameter.
    Param,
    /// The same `I64` or `F64`, in a register of its own.
    Copy {
        value: Value,
    },
    Unary {
        op: UnaryOp,
        value: Value,
    },
    Binary {
        op: BinaryOp,
        left: Value,
        right: Value,
    },
    Compare {
        op: CompareOp,
        left: Value,
        right: Value,
    },
    Select {
        condition: Value,
        if_true: Value,
        if_false: Value,
    },
    /// Converts `payload` if it is an integer, and otherwise takes it as a float's bits.
    NumberToFloat {
        is_int: Value,
        payload: Value,
    },
    /// `index != last`, with the promise that the loop's index reaches `last` exactly, by `step`, without wrapping.
    LoopMore {
        index: Value,
        last: Value,
        step: Value,
    },
    Load {
        place: Place,
        proof: Value,
    },
    Store {
        place: Place,
        value: Value,
    },
    /// Takes `exit` unless `condition` holds. The result is a token for the condition.
    Guard {
        condition: Value,
        exit: Exit,
    },
    /// A token for all that is true whenever control is here.
    Pin,
    /// A token for what both tokens stand for.
    Join {
        left: Value,
        right: Value,
    },
    /// Takes `exit` if the 64-bit word in memory, which another thread may write, is not zero.
    Poll {
        address: Value,
        offset: i32,
        exit: Exit,
    },
    Call(Box<Call>),
    ColdCall(Box<ColdCall>),
    StackPointer,
    /// Ends a loop's preheader; only guards and instructions without effects may follow it.
    /// `exit` resumes at the first iteration.
    /// With `speculate`, the loop's guards may move here and take it, even those that might never have run.
    LoopEntry {
        exit: Exit,
        speculate: bool,
    },
}

/// Expands to a `match` that calls `$visit` with a reference to each operand.
macro_rules! operands {
    ($op:expr, $visit:ident, $iter:ident, $($mut:tt)?) => {
        match $op {
            Op::Constant(_) | Op::Param | Op::Pin | Op::StackPointer | Op::LoopEntry { .. } => {}
            Op::Copy { value: a } => $visit(a),
            Op::Unary { value: a, .. } | Op::Guard { condition: a, .. } | Op::Poll { address: a, .. } => $visit(a),
            Op::Binary { left: a, right: b, .. }
            | Op::Compare { left: a, right: b, .. }
            | Op::Join { left: a, right: b }
            | Op::NumberToFloat { is_int: a, payload: b }
            | Op::Load { place: Place { address: a, .. }, proof: b }
            | Op::Store { place: Place { address: a, .. }, value: b } => {
                $visit(a);
                $visit(b)
            }
            Op::Select { condition: a, if_true: b, if_false: c } | Op::LoopMore { index: a, last: b, step: c } => {
                $visit(a);
                $visit(b);
                $visit(c)
            }
            Op::Call(call) => {
                let Call { target, args, proof, .. } = &$($mut)? **call;
                [target].into_iter().chain(args.$iter()).chain([proof]).for_each($visit)
            }
            Op::ColdCall(call) => {
                let ColdCall { condition, target, args, otherwise, .. } = &$($mut)? **call;
                [condition, target].into_iter().chain(args.$iter()).chain(otherwise.$iter()).for_each($visit)
            }
        }
    };
}

impl Op {
    /// Visits each operand. The values of an exit are not operands.
    #[inline]
    pub fn for_each_operand(&self, mut visit: impl FnMut(Value)) {
        let visit = &mut |operand: &Value| visit(*operand);
        operands!(self, visit, iter,)
    }

    #[inline]
    pub fn map_operands(&mut self, mut map: impl FnMut(Value) -> Value) {
        let visit = &mut |operand: &mut Value| *operand = map(*operand);
        operands!(self, visit, iter_mut, mut)
    }

    pub fn all_operands(&self, mut test: impl FnMut(Value) -> bool) -> bool {
        let mut all = true;
        self.for_each_operand(|operand| all = all && test(operand));
        all
    }

    pub fn exit(&self) -> Option<Exit> {
        match *self {
            Self::Guard { exit, .. } | Self::Poll { exit, .. } | Self::LoopEntry { exit, .. } => Some(exit),
            _ => None,
        }
    }

    /// Whether the result depends on the operands alone, and computing it anywhere they are available is harmless.
    pub fn is_pure(&self) -> bool {
        match self {
            Self::Constant(_) | Self::Unary { .. } | Self::Binary { .. } | Self::Compare { .. } => true,
            Self::Select { .. } | Self::NumberToFloat { .. } | Self::LoopMore { .. } | Self::Join { .. } => true,
            Self::StackPointer | Self::Copy { .. } => true,
            Self::Load { place, .. } => place.alias == Alias::Immutable,
            Self::Call(call) => call.effects == Effects::Pure,
            _ => false,
        }
    }

    /// Whether it is pure, or a load that only stores hold in place.
    pub fn is_movable(&self) -> bool {
        self.is_pure() || matches!(self, Self::Load { place, .. } if place.alias != Alias::Volatile)
    }

    /// Whether it must run even if its result is unused.
    pub fn has_effect(&self) -> bool {
        match self {
            Self::Param | Self::Pin => false,
            Self::Call(call) => !matches!(call.effects, Effects::Pure | Effects::Reads),
            _ => !self.is_movable(),
        }
    }

    /// The aliases that it may write.
    pub fn writes(&self) -> AliasSet {
        match self {
            Self::Store { place, .. } => AliasSet::NONE.with(place.alias),
            Self::Call(call) => call.effects.writes(),
            Self::ColdCall(call) => call.writes,
            _ => AliasSet::NONE,
        }
    }

    pub(super) fn result_type(&self, function: &Function) -> Type {
        match self {
            Self::Constant(_) | Self::Param => unreachable!("constants and parameters are made with their type"),
            Self::Unary { op, value } => op.signature().map_or(function.ty(*value), |signature| signature.1),
            Self::Copy { value } | Self::Binary { left: value, .. } | Self::Select { if_true: value, .. } => {
                function.ty(*value)
            }
            Self::Compare { .. } | Self::LoopMore { .. } => Type::Bool,
            Self::NumberToFloat { .. } => Type::F64,
            Self::Load { place, .. } => place.kind.ty(),
            Self::Guard { .. } | Self::Pin | Self::Join { .. } => Type::Token,
            Self::Store { .. } | Self::Poll { .. } | Self::LoopEntry { .. } => Type::Void,
            Self::Call(call) => call.result,
            Self::ColdCall(call) => call.otherwise.map_or(Type::Void, |_| Type::I64),
            Self::StackPointer => Type::I64,
        }
    }
}
