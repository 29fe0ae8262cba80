//! A numbered list of transfers, which can be issued at once, as they are needed, or spread over time.

use merlin_codegen::ir::{Builder, Counter, Index};

type Issue<'a> = Box<dyn Fn(&mut Builder, Index) + 'a>;

pub struct Transfers<'a> {
    count: Index,
    /// Of lists that were joined, the number at which the last begins.
    last_begins: Index,
    issue: Issue<'a>,
}

impl<'a> Transfers<'a> {
    pub fn new(code: &mut Builder, count: Index, issue: impl Fn(&mut Builder, Index) + 'a) -> Self {
        Self { count: code.bind("count", count), last_begins: 0.into(), issue: Box::new(issue) }
    }

    pub fn none() -> Self {
        Self { count: 0.into(), last_begins: 0.into(), issue: Box::new(|_, _| {}) }
    }

    pub fn only_if(self, code: &mut Builder, condition: Index) -> Self {
        let last_begins = code.bind("begins", condition.select(self.last_begins, 0));
        Self { count: code.bind("count", condition.select(self.count, 0)), last_begins, ..self }
    }

    /// One list after another.
    pub fn then(self, code: &mut Builder, next: Self) -> Self {
        if self.most() == 0 || next.most() == 0 {
            return if self.most() == 0 { next } else { self };
        }
        let last_begins = code.bind("begins", &self.count + &next.last_begins);
        let joined = Self::new(code, &self.count + &next.count, move |code, number| {
            let later = |code: &mut Builder| next.issue_one(code, &number - &self.count);
            code.branch(number.less(&self.count), |code| self.issue_one(code, number.clone()), later);
        });
        Self { last_begins, ..joined }
    }

    /// Each of `next` follows the transfer after the one with its number in the last list. Loads and stores of the same
    /// rows then overlap, although each queue waits for its oldest command.
    pub fn trailed_by(self, code: &mut Builder, next: Self) -> Self {
        if next.most() == 0 || self.most() == 0 {
            return if self.most() == 0 { next } else { self };
        }
        let last_begins = code.bind("begins", &self.last_begins + 1);
        let lag = last_begins.clone();
        let joined = Self::new(code, (&next.count + &lag).max(&self.count), move |code, number| {
            code.when(number.less(&self.count), |code| self.issue_one(code, number.clone()));
            let behind = code.bind("behind", number - &lag);
            code.when(Index::from(-1).less(&behind).and(behind.less(&next.count)), |code| next.issue_one(code, behind));
        });
        Self { last_begins, ..joined }
    }

    /// Has each take so many places in a paced list, for transfers that last longer than the others there.
    pub fn lasting(self, code: &mut Builder, places: usize) -> Self {
        if places <= 1 {
            return self;
        }
        Self::new(code, &self.count * places, move |code, number| {
            code.when((&number % places).equals(0), |code| self.issue_one(code, number / places));
        })
    }

    /// The share with this number, of so many that follow one another.
    pub fn share(self, code: &mut Builder, number: &Index, shares: usize) -> Self {
        if shares == 1 {
            return self;
        }
        let each = code.bind("each", self.count.div_ceil(shares));
        let first = code.bind("first", number * &each);
        Self::new(code, (&self.count - &first).clamp(0, each), move |code, number| {
            self.issue_one(code, &first + number)
        })
    }

    pub fn most(&self) -> usize {
        self.count.bounds().1 as usize
    }

    pub fn issue_all(&self, code: &mut Builder) {
        code.repeat("transfer", &self.count, |code, number| self.issue_one(code, number));
    }

    /// Issues those before `end` that `issued` has not counted yet.
    pub fn issue_up_to(&self, code: &mut Builder, issued: Counter, end: Index) {
        code.repeat_while(issued.get().less(&self.count).and(issued.get().less(end)), |code| {
            self.issue_one(code, issued.get());
            code.add_to(issued, 1);
        });
    }

    fn issue_one(&self, code: &mut Builder, number: Index) {
        if self.most() > 0 {
            let number = code.bind_within("transfer", number, self.most());
            (self.issue)(code, number);
        }
    }
}

/// Two lists, one after the other, spread evenly over some turns. Each turn earns a share of their time, and each
/// transfer spends its own, so a turn with nothing due costs an addition and a branch.
pub struct Paced<'a> {
    /// With what each transfer spends.
    lists: [(Transfers<'a>, Index); 2],
    earned_each_turn: Index,
    credit: Counter,
    issued: Counter,
}

impl<'a> Paced<'a> {
    /// Each list comes with the cycles that it takes at its longest.
    pub fn new(code: &mut Builder, turns: &Index, lists: [(Transfers<'a>, usize); 2]) -> Self {
        assert!(turns.bounds().0 > 0, "transfers need a turn");
        let mut earned = Index::from(0);
        let lists = lists.map(|(list, cycles)| {
            let each = (cycles / list.most().max(1)).max(1);
            earned = &earned + &list.count * each;
            (list, code.bind("price", turns * each))
        });
        let (credit, issued) = (code.counter("credit"), code.counter("issued"));
        Self { lists, earned_each_turn: code.bind("earned", earned), credit, issued }
    }

    pub fn take_turn(&self, code: &mut Builder) {
        let [first, second] = &self.lists;
        if self.earned_each_turn.constant() == Some(0) {
            return;
        }
        let spend = |code: &mut Builder, (list, price): &(Transfers, Index), number: Index| {
            // The remainder changes nothing. It keeps LLVM from giving every address a counter of its own, on the stack.
            let number = code.bind("number", number) % list.most().next_power_of_two();
            list.issue_one(code, number);
            code.add_to(self.credit, Index::from(0) - price);
        };
        let is_first = match (first.0.most(), second.0.most()) {
            (0, _) => false.into(),
            (_, 0) => true.into(),
            _ => self.issued.get().less(&first.0.count),
        };
        code.add_to(self.credit, &self.earned_each_turn);
        code.repeat_while(Index::from(0).less(self.credit.get()), |code| {
            code.branch(
                is_first,
                |code| spend(code, first, self.issued.get()),
                |code| spend(code, second, self.issued.get() - &first.0.count),
            );
            code.add_to(self.issued, 1);
        });
    }
}
