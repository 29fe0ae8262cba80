//! The tags of a first-level cache: 16 KiB in four ways, with Rocket's pseudo-random replacement.

const SETS: usize = 64;
const WAYS: usize = 4;

/// What the core may do with a line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Permission {
    #[default]
    None,
    Shared,
    Exclusive,
    Dirty,
}

/// The 16-bit shift register from which each cache draws its victims.
pub(super) struct Lfsr(u16);

impl Lfsr {
    pub fn new() -> Self {
        Self(1)
    }

    /// Returns the state, and advances it.
    pub fn draw(&mut self) -> usize {
        let state = self.0;
        self.0 = state << 1 | (state & 0xb400).count_ones() as u16 & 1;
        state.into()
    }
}

/// Memory lies between 2 and 4 GiB, so a line's number fits and is never that of an empty way.
#[derive(Clone, Copy, Default)]
pub(super) struct Way {
    pub line: u32,
    pub permission: Permission,
}

pub(super) struct L1 {
    sets: [[Way; WAYS]; SETS],
    victims: Lfsr,
}

impl L1 {
    pub fn new() -> Self {
        Self { sets: [[Way::default(); WAYS]; SETS], victims: Lfsr::new() }
    }

    #[inline(always)]
    pub fn permission(&self, line: u32) -> Permission {
        // Which way hits is unpredictable, so this takes no branch.
        let ways = self.sets[line as usize % SETS].iter();
        ways.fold(Permission::None, |found, way| {
            std::hint::select_unpredictable(way.line == line, way.permission, found)
        })
    }

    /// Changes what the core may do with a line, if the cache holds it.
    pub fn set_permission(&mut self, line: u32, permission: Permission) {
        if let Some(way) = self.sets[line as usize % SETS].iter_mut().find(|way| way.line == line) {
            *way = if permission == Permission::None { Way::default() } else { Way { line, permission } };
        }
    }

    /// Brings a line in or upgrades it, and returns what its way held. An empty way is not preferred.
    pub fn fill(&mut self, line: u32, permission: Permission) -> Way {
        let (set, victim) = (&mut self.sets[line as usize % SETS], self.victims.draw() % WAYS);
        let way = set.iter().position(|way| way.line == line).unwrap_or(victim);
        std::mem::replace(&mut set[way], Way { line, permission })
    }

    pub fn clear(&mut self) {
        self.sets = [[Way::default(); WAYS]; SETS];
    }
}
