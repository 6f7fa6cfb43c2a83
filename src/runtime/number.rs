//! Connects [`crate::arithmetic`] to runtime values and metamethods.

use crate::arithmetic::{Numeric, Operator};
use crate::heap::{Event, Value};

impl Numeric for Value {
    #[inline(always)]
    fn from_int(int: i64) -> Value {
        Value::int(int)
    }

    #[inline(always)]
    fn from_float(float: f64) -> Value {
        Value::float(float)
    }

    #[inline(always)]
    fn as_int(self) -> Option<i64> {
        Value::as_int(self)
    }

    #[inline(always)]
    fn as_float(self) -> Option<f64> {
        Value::as_float(self)
    }
}

impl Operator {
    /// The operator's metamethod. [`Event`] lists them in the same order.
    pub fn event(self) -> Event {
        Event::ALL[Event::Add as usize + self as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operators_name_their_events() {
        assert_eq!(
            [Operator::Add, Operator::Neg, Operator::BitNot].map(Operator::event),
            [Event::Add, Event::Neg, Event::BitNot]
        );
    }
}
