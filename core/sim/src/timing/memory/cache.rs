//! The tags of a cache.

/// What the core may do with a line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Permission {
    #[default]
    None,
    Shared,
    Exclusive,
    Dirty,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Line {
    /// When the data is there, which for a line on its way lies ahead.
    pub arrival: u64,
    pub permission: Permission,
    /// Whether a prefetcher brought it, and nothing has asked for it yet.
    pub is_prefetched: bool,
}

impl Line {
    pub fn new(permission: Permission) -> Self {
        Self { permission, ..Self::default() }
    }
}

#[derive(Clone, Copy)]
struct Set<const WAYS: usize> {
    /// Memory lies between 2 and 4 GiB, so a line's number is never the zero of an empty way.
    numbers: [u32; WAYS],
    used: [u64; WAYS],
    lines: [Line; WAYS],
}

impl<const WAYS: usize> Set<WAYS> {
    fn empty() -> Self {
        Self { numbers: [0; WAYS], used: [0; WAYS], lines: [Line::default(); WAYS] }
    }

    /// `WAYS` or more if the set lacks the line. Which way hits is unpredictable, so this takes no branch.
    #[inline(always)]
    fn way(&self, number: u32) -> usize {
        let ways = self.numbers.iter().enumerate();
        ways.fold(0, |hits, (way, &held)| hits | u32::from(held == number) << way).trailing_zeros() as usize
    }
}

pub(crate) type L1 = Cache<4>;

pub(crate) struct Cache<const WAYS: usize> {
    sets: Box<[Set<WAYS>]>,
    uses: u64,
    victims: Lfsr,
}

impl<const WAYS: usize> Cache<WAYS> {
    /// `kib` is a power of two.
    pub fn new(kib: usize) -> Self {
        let sets = (kib << 10) / crate::LINE_BYTES as usize / WAYS;
        Self { sets: vec![Set::empty(); sets].into(), uses: 0, victims: Lfsr::new() }
    }

    #[inline(always)]
    fn index(&self, number: u32) -> usize {
        number as usize & (self.sets.len() - 1)
    }

    #[inline(always)]
    pub fn permission(&self, number: u32) -> Permission {
        let set = &self.sets[self.index(number)];
        set.lines.get(set.way(number)).map_or(Permission::None, |line| line.permission)
    }

    /// A line that the cache holds, which thereby counts as used.
    #[inline(always)]
    pub fn find(&mut self, number: u32) -> Option<&mut Line> {
        let set = &mut self.sets[self.index(number)];
        let way = set.way(number);
        self.uses += 1;
        *set.used.get_mut(way)? = self.uses;
        Some(&mut set.lines[way])
    }

    /// Leaves the core no more than `limit` on a line, and returns what it had.
    pub fn restrict(&mut self, number: u32, limit: Permission) -> Permission {
        let set = &mut self.sets[self.index(number)];
        let way = set.way(number);
        let Some(line) = set.lines.get_mut(way) else { return Permission::None };
        let held = line.permission;
        line.permission = held.min(limit);
        if limit == Permission::None {
            (set.numbers[way], set.used[way]) = (0, 0);
        }
        held
    }

    /// Brings in a line that the cache lacks. Returns the number of the one that it replaces, if that is dirty.
    #[inline]
    pub fn replace_oldest(&mut self, number: u32, line: Line) -> Option<u32> {
        let set = &self.sets[self.index(number)];
        self.replace((0..WAYS).min_by_key(|&way| set.used[way]).unwrap_or_default(), number, line)
    }

    /// Likewise by Rocket's rule, which prefers no empty way. A line that the cache holds is upgraded in place.
    pub fn replace_any(&mut self, number: u32, line: Line) -> Option<u32> {
        let (way, victim) = (self.sets[self.index(number)].way(number), self.victims.draw() % WAYS);
        self.replace(if way < WAYS { way } else { victim }, number, line)
    }

    #[inline]
    fn replace(&mut self, way: usize, number: u32, line: Line) -> Option<u32> {
        let set = &mut self.sets[self.index(number)];
        let victim = (set.lines[way].permission == Permission::Dirty).then_some(set.numbers[way]);
        self.uses += 1;
        (set.numbers[way], set.used[way], set.lines[way]) = (number, self.uses, line);
        victim
    }

    pub fn clear(&mut self) {
        self.sets.fill(Set::empty());
    }
}

/// The 16-bit shift register from which Chipyard's caches draw their victims.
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
