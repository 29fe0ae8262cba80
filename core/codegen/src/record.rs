//! The hardware that code is for, as executables and libraries carry it.

use std::fmt::{self, Display, Write};

/// One instance of a target's hardware. The default names none, and is never recorded or checked.
///
/// ```
/// use merlin_codegen::{Need, Property, Record};
///
/// let abacus = |rods: u32| Record::new("Abacus", [Property::new("rods", rods, Need::AtLeast)]);
/// assert_eq!(abacus(9).to_string(), "Abacus rods=9");
/// assert!(abacus(13).differences(&abacus(9).to_string()).is_empty());
/// assert!(abacus(7).differences(&abacus(9).to_string())[0].is_fatal);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Record {
    /// What kind of hardware it is: one word of letters and digits.
    pub machine: String,
    pub properties: Vec<Property>,
    /// Lines for a library's header, which stop a build for other hardware.
    pub header_check: String,
}

/// Its name and value are words of letters, digits, `_` and `.`.
#[derive(Clone, Debug)]
pub struct Property {
    pub name: &'static str,
    pub value: String,
    pub need: Need,
}

/// On which values of a property code is right, given the one that it was compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Same,
    /// That number or more.
    AtLeast,
    /// The value is `on` or `off`, and code for `off` is right on both.
    Present,
}

/// A property in which the hardware at hand is not what code was compiled for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    pub name: &'static str,
    pub compiled_for: String,
    pub found: String,
    pub is_fatal: bool,
}

impl Property {
    pub fn new(name: &'static str, value: impl ToString, need: Need) -> Self {
        Self { name, value: value.to_string(), need }
    }

    pub fn switch(name: &'static str, is_on: bool) -> Self {
        Self::new(name, if is_on { "on" } else { "off" }, Need::Present)
    }
}

impl Record {
    /// It takes no memory, and holds a string that ends in a zero for each model that was linked in.
    pub const SECTION: &str = ".merlin.hardware";

    pub fn new(machine: &str, properties: impl Into<Vec<Property>>) -> Self {
        Self { machine: machine.into(), properties: properties.into(), header_check: String::new() }
    }

    /// How this hardware differs from one of the section's strings. What only one of them names does not count.
    pub fn differences(&self, recorded: &str) -> Vec<Difference> {
        let difference = |Property { name, value, need }: &Property| {
            let compiled_for = recorded.split(' ').find_map(|word| word.strip_prefix(name)?.strip_prefix('='))?;
            let is_fatal = match need {
                _ if compiled_for == value => return None,
                Need::AtLeast if value.parse::<u64>().ok()? >= compiled_for.parse().ok()? => return None,
                Need::Present => compiled_for != "off",
                Need::Same | Need::AtLeast => true,
            };
            Some(Difference { name, compiled_for: compiled_for.into(), found: value.clone(), is_fatal })
        };
        self.properties.iter().filter_map(difference).collect()
    }

    /// The directives that put it in an object file.
    pub(crate) fn assembly(&self) -> String {
        if self.machine.is_empty() {
            return String::new();
        }
        format!(".pushsection {}, \"\", @progbits\n.asciz \"{self}\"\n.popsection\n", Self::SECTION)
    }

    /// The same as C.
    pub(crate) fn source(&self) -> String {
        let assembly = self.assembly();
        if assembly.is_empty() {
            return assembly;
        }
        format!("\n/* The hardware that this is for, which `merlin run` checks. */\n__asm__({assembly:?});\n")
    }

    /// The same as LLVM's text.
    pub(crate) fn llvm(&self) -> String {
        self.assembly().lines().map(|line| format!("module asm \"{}\"\n", line.replace('"', "\\22"))).collect()
    }

    /// Macros that start with `prefix`, and the target's check.
    pub(crate) fn write_header(&self, out: &mut String, prefix: &str) -> fmt::Result {
        if self.machine.is_empty() {
            return Ok(());
        }
        writeln!(out, "\n/* The {} that the code is for. On another, its results may be wrong. */", self.machine)?;
        for Property { name, value, need } in &self.properties {
            let value = match need {
                Need::Present => u8::from(value == "on").to_string(),
                _ if value.parse::<u64>().is_ok() => value.clone(),
                _ => format!("{value:?}"),
            };
            writeln!(out, "#define {prefix}_{}_{} {value}", self.machine.to_uppercase(), name.to_uppercase())?;
        }
        out.write_str(&self.header_check)
    }
}

impl Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.machine)?;
        self.properties.iter().try_for_each(|Property { name, value, .. }| write!(f, " {name}={value}"))
    }
}
