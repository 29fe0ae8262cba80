//! Splits a `hal.executable`, as IREE prints it, into the parts that the hook reads or replaces.
//!
//! IREE's dialects have no parser outside IREE. Its printer starts each op on a line of its own, indented by its depth.

use anyhow::{Context, Result, ensure};
use merlin_mlir::Tokens;
use std::ops::Range;

pub struct Executable<'a> {
    pub lines: Vec<&'a str>,
    /// The numbers of the lines that open the variant and the function.
    pub variant: usize,
    pub function: usize,
    /// The lines inside the region that counts workgroups, and inside the function.
    pub count: Range<usize>,
    pub body: Range<usize>,
}

/// An op of the function, with all that it holds.
pub struct Statement {
    pub text: String,
    pub op: String,
    pub results: Vec<String>,
}

/// The symbol of the first executable in the text.
pub fn name(text: &str) -> Option<&str> {
    let line = text.trim_start_matches('\u{feff}').lines().find(|line| opens(line, "hal.executable"))?;
    let mut tokens = Tokens::new(line).skip_while(|token| !token.starts_with('@'));
    Some(match tokens.next()? {
        "@" => tokens.next()?.trim_matches('"'),
        symbol => &symbol[1..],
    })
}

impl<'a> Executable<'a> {
    pub fn new(text: &'a str) -> Result<Self> {
        let lines = Vec::from_iter(text.trim_start_matches('\u{feff}').lines().map(str::trim_end));
        let only = |op: &str| match Vec::from_iter((0..lines.len()).filter(|&at| opens(lines[at], op)))[..] {
            [at] if lines[at].ends_with('{') => Ok(at),
            _ => Err(anyhow::anyhow!("it does not have just one {op} with a body")),
        };
        let inside = |start: usize| {
            let closes = |&at: &usize| !lines[at].is_empty() && depth(lines[at]) <= depth(lines[start]);
            let end = (start + 1..lines.len()).find(closes).filter(|&at| lines[at].trim_start().starts_with('}'));
            end.map(|end| start + 1..end).context("it is not indented as IREE prints it")
        };
        let (variant, export, function) =
            (only("hal.executable.variant")?, only("hal.executable.export")?, only("func.func")?);
        let (count, body) = (inside(export)?, inside(function)?);
        ensure!(variant < export && count.end < function, "its parts are not in IREE's order");
        ensure!(lines[variant].ends_with(") {") && !lines[variant].contains(" objects("), "it has objects of its own");
        ensure!(
            lines[export].contains(" count(") && !lines[export].contains(" condition("),
            "its export has a condition"
        );
        ensure!(lines[function].ends_with("() {"), "its function has arguments or a configuration");
        Ok(Self { lines, variant, function, count, body })
    }

    /// Whether IREE will link it with code for the CPU of our targets.
    pub fn check_linkable(&self) -> Result<()> {
        let says = |text: &str| self.lines[..=self.variant].iter().any(|line| line.contains(text));
        ensure!(says("target_triple = \"riscv64"), "IREE compiles it for another CPU than riscv64");
        ensure!(says("target_abi = \"lp64d\""), "IREE compiles it for another ABI than lp64d");
        ensure!(says("-elf-riscv_64\"") && !says("link_static = true"), "IREE links no objects into a static library");
        Ok(())
    }

    pub fn statements(&self) -> Vec<Statement> {
        let body = &self.lines[self.body.clone()];
        let continues = |line: &str| {
            line.is_empty() || depth(line) > depth(body[0]) || line.trim_start().starts_with(['}', '^', '/'])
        };
        body.chunk_by(|_, line| continues(line)).map(|lines| Statement::new(lines.join("\n"))).collect()
    }

    /// What the function's ops may refer to: affine maps before it, and blobs after it.
    pub fn surroundings(&self) -> [String; 2] {
        let maps = self.lines.iter().filter(|line| line.starts_with('#') && line.contains(" = affine_"));
        let blobs = self.lines.iter().skip_while(|line| !line.starts_with("{-#"));
        [maps.flat_map(|line| [line, "\n"]).collect(), blobs.flat_map(|line| [line, "\n"]).collect()]
    }
}

impl Statement {
    fn new(text: String) -> Self {
        let head = text.trim_start();
        let (results, rest) = head.split_once(" = ").filter(|_| head.starts_with('%')).unwrap_or(("", head));
        let results = Tokens::new(results).filter(|token| token.starts_with('%')).map(Into::into).collect();
        Self { op: Tokens::new(rest).next().unwrap_or_default().into(), results, text }
    }

    pub fn uses(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        Tokens::new(&self.text).any(|token| token.starts_with('%') && is_wanted(token))
    }

    /// What stands between the first `before` and the next `after`, or the op's end.
    pub fn between(&self, before: &str, after: &str) -> Result<&str> {
        let bare = self.text.split(" loc(").next().unwrap_or_default();
        let rest = bare.split_once(before).with_context(|| format!("its {} is not as IREE 3.14 prints it", self.op))?.1;
        Ok(rest.split(after).next().unwrap_or_default())
    }
}

fn opens(line: &str, op: &str) -> bool {
    line.trim_start().strip_prefix(op).is_some_and(|rest| rest.starts_with(' '))
}

fn depth(line: &str) -> usize {
    line.len() - line.trim_start().len()
}
