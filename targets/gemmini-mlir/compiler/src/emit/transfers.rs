//! A numbered list of transfers, which can be issued at once or spread over time.

use merlin_codegen::ir::{Builder, Index};

/// Fixed-point one, for rates below a transfer a turn.
const UNIT: usize = 1 << 12;

type Issue<'a> = Box<dyn Fn(&mut Builder, Index) + 'a>;

pub struct Transfers<'a> {
    count: Index,
    issue: Issue<'a>,
}

impl<'a> Transfers<'a> {
    pub fn new(code: &mut Builder, count: Index, issue: impl Fn(&mut Builder, Index) + 'a) -> Self {
        Self { count: code.bind("count", count), issue: Box::new(issue) }
    }

    pub fn none() -> Self {
        Self { count: 0.into(), issue: Box::new(|_, _| {}) }
    }

    pub fn only_if(self, code: &mut Builder, condition: Index) -> Self {
        Self { count: code.bind("count", condition.select(self.count, 0)), ..self }
    }

    pub fn followed_by(self, rest: Self) -> Self {
        let count = &self.count + &rest.count;
        let issue = move |code: &mut Builder, number: Index| {
            let is_first = if rest.count.constant() == Some(0) { true.into() } else { number.less(&self.count) };
            code.branch(
                is_first,
                |code| self.issue_one(code, number.clone()),
                |code| rest.issue_one(code, &number - &self.count),
            );
        };
        Self { count, issue: Box::new(issue) }
    }

    pub fn issue_all(&self, code: &mut Builder) {
        code.repeat("transfer", &self.count, |code, number| self.issue_one(code, number));
    }

    /// Spreads the transfers over the turns `first..end`, of which there is at least one.
    pub fn paced(self, code: &mut Builder, first: Index, end: Index) -> Paced<'a> {
        let turns = (end - &first).max(1);
        let rate = code.bind("rate", (&self.count * UNIT + &turns - 1) / turns);
        Paced { transfers: self, first, rate }
    }

    fn issue_one(&self, code: &mut Builder, number: Index) {
        let most = self.count.bounds().1;
        if most > 0 {
            let number = code.bind_within("transfer", number, most as usize);
            (self.issue)(code, number);
        }
    }
}

pub struct Paced<'a> {
    transfers: Transfers<'a>,
    first: Index,
    rate: Index,
}

impl Paced<'_> {
    pub fn issue_due(&self, code: &mut Builder, turn: &Index) {
        let due_by = |turn: Index| ((turn - &self.first).max(0) * &self.rate).div_ceil(UNIT);
        let (start, end) = (due_by(turn.clone()), due_by(turn + 1).min(&self.transfers.count));
        code.repeat_from("transfer", start, end, |code, number| self.transfers.issue_one(code, number));
    }
}
