//! Binary decision diagrams, in which equal predicates are the same node however they were put together.
//!
//! That is how the block after an `if` is known to run as often as the one before, and how two stores under opposite
//! conditions are known to be one store.

use hashbrown::HashMap;

/// A BDD can grow exponentially. Real loop bodies need a few hundred nodes.
const MAX_STEPS: usize = 50_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Predicate(usize);

/// A test of a variable, above tests of older variables only.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Decision {
    pub variable: usize,
    pub if_true: Predicate,
    pub if_false: Predicate,
}

impl Predicate {
    pub const FALSE: Self = Self(0);
    pub const TRUE: Self = Self(1);
}

#[derive(Default)]
pub struct Bdd {
    decisions: Vec<Decision>,
    unique: HashMap<Decision, Predicate>,
    choices: HashMap<[Predicate; 3], Predicate>,
}

impl Bdd {
    /// Whether the work ran past its limit, after which answers mean nothing.
    pub fn overflowed(&self) -> bool {
        self.choices.len() >= MAX_STEPS
    }

    pub fn decision(&self, predicate: Predicate) -> Option<Decision> {
        Some(self.decisions[predicate.0.checked_sub(2)?])
    }

    fn decide(&mut self, decision: Decision) -> Predicate {
        if decision.if_true == decision.if_false {
            return decision.if_true;
        }
        *self.unique.entry(decision).or_insert_with(|| {
            self.decisions.push(decision);
            Predicate(self.decisions.len() + 1)
        })
    }

    pub fn variable(&mut self, variable: usize) -> Predicate {
        self.decide(Decision { variable, if_true: Predicate::TRUE, if_false: Predicate::FALSE })
    }

    pub fn choose(&mut self, condition: Predicate, if_true: Predicate, if_false: Predicate) -> Predicate {
        let operands = [condition, if_true, if_false];
        if condition == Predicate::TRUE || if_true == if_false || self.overflowed() {
            return if_true;
        } else if condition == Predicate::FALSE {
            return if_false;
        } else if let Some(&known) = self.choices.get(&operands) {
            return known;
        }
        let variable = operands.iter().filter_map(|&operand| self.decision(operand)).map(|top| top.variable).max();
        let [if_true, if_false] = [true, false].map(|holds| {
            let [condition, if_true, if_false] = operands.map(|operand| match self.decision(operand) {
                Some(top) if Some(top.variable) == variable => {
                    if holds {
                        top.if_true
                    } else {
                        top.if_false
                    }
                }
                _ => operand,
            });
            self.choose(condition, if_true, if_false)
        });
        let result = self.decide(Decision { variable: variable.unwrap_or_default(), if_true, if_false });
        self.choices.insert(operands, result);
        result
    }

    pub fn not(&mut self, predicate: Predicate) -> Predicate {
        self.choose(predicate, Predicate::FALSE, Predicate::TRUE)
    }

    pub fn and(&mut self, left: Predicate, right: Predicate) -> Predicate {
        self.choose(left, right, Predicate::FALSE)
    }

    pub fn or(&mut self, left: Predicate, right: Predicate) -> Predicate {
        self.choose(left, Predicate::TRUE, right)
    }

    pub fn implies(&mut self, premise: Predicate, conclusion: Predicate) -> bool {
        self.and(premise, conclusion) == premise
    }

    /// What is left of `predicate` if `variable` holds, and if it does not.
    pub fn cases(&mut self, predicate: Predicate, variable: usize) -> [Predicate; 2] {
        self.cases_with(predicate, variable, &mut HashMap::new())
    }

    fn cases_with(
        &mut self,
        predicate: Predicate,
        variable: usize,
        known: &mut HashMap<Predicate, [Predicate; 2]>,
    ) -> [Predicate; 2] {
        let Some(top) = self.decision(predicate).filter(|top| top.variable >= variable) else { return [predicate; 2] };
        if top.variable == variable {
            return [top.if_true, top.if_false];
        } else if let Some(&cases) = known.get(&predicate) {
            return cases;
        }
        let [high, low] = [top.if_true, top.if_false].map(|side| self.cases_with(side, variable, known));
        let cases = [0, 1].map(|case| self.decide(Decision { if_true: high[case], if_false: low[case], ..top }));
        known.insert(predicate, cases);
        cases
    }
}
