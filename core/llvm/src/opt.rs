//! Runs `mlir-opt` on text, and reads its diagnostics.

use crate::{Dialect, Error, Llvm, Tool};
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};

/// The flags that print any dialect in one small grammar, each op with its location.
pub const GENERIC_FORM: [&str; 3] = ["--mlir-print-op-generic", "--mlir-print-debuginfo", "--mlir-print-local-scope"];

/// What `mlir-opt` calls the text that we pipe to it.
const PIPE: &str = "<stdin>";

/// `mlir-opt`, with some dialects loaded.
#[derive(Clone, Debug)]
pub struct MlirOpt {
    tool: Tool,
    plugins: Vec<(&'static str, PathBuf)>,
}

#[derive(Debug)]
pub struct Printed {
    pub text: String,
    /// Warnings, remarks and dumps.
    pub messages: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub file: PathBuf,
    pub line: usize,
    pub column: usize,
    pub message: String,
}

impl Llvm {
    /// Builds those of `dialects` that are not yet in the cache.
    pub fn mlir_opt(&self, dialects: &[Dialect]) -> Result<MlirOpt, Error> {
        let tool = self.find("mlir-opt")?;
        let plugins = dialects.iter().map(|dialect| Ok((dialect.name, dialect.plugin(self)?)));
        Ok(MlirOpt { tool, plugins: plugins.collect::<Result<_, Error>>()? })
    }
}

impl MlirOpt {
    /// Runs it on `text`, which came from `file`. Diagnostics and printed locations name that file, so what is
    /// printed with [`GENERIC_FORM`] can be run again and errors still point at the user's lines.
    pub fn run(
        &self,
        file: &Path,
        text: &str,
        arguments: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Result<Printed, Error> {
        let mut command = self.tool.command();
        for (_, plugin) in &self.plugins {
            command.arg(OsString::from_iter(["--load-dialect-plugin=".as_ref(), plugin.as_os_str()]));
        }
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let output = self.tool.feed(command.args(arguments), &without_expectations(&text))?;

        let name = file.to_string_lossy();
        let messages = String::from_utf8_lossy(&output.stderr);
        self.check_loaded(&messages)?;
        let messages = rename_locations(&messages, &name).replace(&format!("{PIPE}:"), &format!("{name}:"));
        if output.status.success() {
            let printed = rename_locations(&String::from_utf8_lossy(&output.stdout), &name);
            return Ok(Printed { text: with_resources(printed, &text), messages });
        }
        Err(match messages.lines().find_map(Diagnostic::parse_error) {
            Some(first) => Error::Rejected { first, messages },
            None => self.tool.failure(&output),
        })
    }

    /// `mlir-opt` carries on without a plugin that it cannot load, and then blames the user's ops.
    fn check_loaded(&self, messages: &str) -> Result<(), Error> {
        let mut plugins = self.plugins.iter();
        let failed = |plugin: &Path| messages.contains(&format!("load dialect plugin from '{}'", plugin.display()));
        plugins.find(|(_, plugin)| failed(plugin)).map_or(Ok(()), |(name, plugin)| {
            let (tool, plugin) = (self.tool.path().display(), plugin.display());
            let problem = format!("{tool} does not load {plugin}; delete that file to have it built again");
            Err(Error::Dialect { name, problem })
        })
    }
}

/// Even without `--verify-diagnostics`, `mlir-opt` 22 complains of each `expected-error` comment that it did not meet.
fn without_expectations(text: &str) -> String {
    let disarm = |line: &str| match line.split_once("//") {
        Some((code, comment)) if code.matches('"').count() % 2 == 0 => {
            format!("{code}//{}", comment.replace("expected-", "expected "))
        }
        _ => line.into(),
    };
    text.split_inclusive('\n').map(disarm).collect()
}

/// Under `--mlir-print-local-scope`, `mlir-opt` keeps the names of resources but drops the section with their bytes.
fn with_resources(printed: String, input: &str) -> String {
    fn section(text: &str) -> Option<&str> {
        let starts_line = |&start: &usize| text[..start].trim_end_matches([' ', '\t']).ends_with('\n');
        let rest = &text[text.rmatch_indices("{-#").map(|(start, _)| start).find(starts_line)?..];
        rest.split_inclusive("#-}").next()
    }
    match section(input) {
        Some(blobs) if printed.contains("dense_resource<") && section(&printed).is_none() => printed + blobs + "\n",
        _ => printed,
    }
}

/// Within a string a quote is printed as `\22`, so the pattern matches none of the user's text.
fn rename_locations(printed: &str, name: &str) -> String {
    let escape = |byte: u8| match byte {
        b' '..=b'~' if byte != b'"' && byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\{byte:02X}"),
    };
    printed.replace(&format!("\"{PIPE}\":"), &format!("\"{}\":", name.bytes().map(escape).collect::<String>()))
}

impl Diagnostic {
    /// Reads `file:line:column: error: message`.
    fn parse_error(line: &str) -> Option<Self> {
        let (place, message) = line.split_once(": error: ")?;
        let (place, column) = place.rsplit_once(':')?;
        let (file, line) = place.rsplit_once(':')?;
        // An unknown op's message goes on to list every dialect.
        let message = message.split(" (tried ").next()?.split(". Available dialects: ").next()?;
        Some(Self {
            file: file.into(),
            line: line.parse().ok()?,
            column: column.parse().ok()?,
            message: message.into(),
        })
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}:{}: {}", self.file.display(), self.line, self.column, self.message)
    }
}
