//! Text for people to read, and columns of it.

pub use merlin_buffer::{distinct, one_line as printable};

/// A message of the driver's, with the options that it mentions spelled as flags.
pub fn with_flags(message: &str) -> String {
    merlin_driver::spell_options(message, |option| format!("--{option}"))
}

/// A heading and its cells. A column with nothing in it is left out.
pub struct Column {
    pub heading: String,
    pub cells: Vec<String>,
    pub right_aligned: bool,
}

impl Column {
    pub fn text(heading: &str, cells: impl Iterator<Item = impl AsRef<str>>) -> Self {
        Self {
            heading: heading.into(),
            cells: cells.map(|cell| printable(cell.as_ref())).collect(),
            right_aligned: false,
        }
    }

    pub fn counts(heading: &str, cells: impl Iterator<Item = Option<u64>>) -> Self {
        let cells = cells.map(|count| count.map(|count| indicatif::HumanCount(count).to_string()).unwrap_or_default());
        Self::numbers(heading, cells)
    }

    pub fn numbers(heading: &str, cells: impl Iterator<Item = String>) -> Self {
        Self { right_aligned: true, ..Self::text(heading, cells) }
    }

    pub fn is_empty(&self) -> bool {
        self.cells.iter().all(String::is_empty)
    }
}

pub fn render(mut columns: Vec<Column>) -> String {
    columns.retain(|column| !column.is_empty());
    let mut lines = vec![String::new(); columns.first().map_or(0, |column| column.cells.len() + 1)];
    for column in &columns {
        let cells = || std::iter::once(&column.heading).chain(&column.cells);
        let width = cells().map(|cell| cell.chars().count()).max().unwrap_or(0);
        for (line, cell) in lines.iter_mut().zip(cells()) {
            *line += &if column.right_aligned { format!("{cell:>width$}  ") } else { format!("{cell:width$}  ") };
        }
    }
    lines.iter().flat_map(|line| [line.trim_end(), "\n"]).collect()
}
