//! Where each value of a YAML text stands, found in a pass that also enforces the limits.
//!
//! The pass must read YAML exactly as `serde_yaml` then does, so both are libyaml. A parser of YAML 1.2 refuses some
//! files that load, and sees no aliases in others that have too many.

use crate::{Error, SIZE_LIMIT};
use libyaml_safer::{EventData, Mark, Parser};
use std::borrow::Cow;
use std::collections::HashMap;

const DEPTH_LIMIT: usize = 64;

/// The most values, and the most bytes of text, in a document whose aliases are written out.
const VALUE_LIMIT: usize = 200_000;
const TEXT_LIMIT: usize = 4 << 20;

/// A line and a column, from 1.
pub(crate) type Position = (usize, usize);

#[derive(Default)]
pub(crate) struct Outline {
    start: Option<Position>,
    /// Of the key whose value this is.
    key: Option<Position>,
    /// By key, or by index in decimal.
    children: HashMap<String, Outline>,
    /// Whether the document merges maps with `<<`.
    pub merges: bool,
}

#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    text: usize,
}

/// A list or a map whose end has not come yet.
#[derive(Default)]
struct Open {
    outline: Outline,
    is_map: bool,
    anchor: Option<String>,
    before: Size,
    key: Option<(String, Option<Position>)>,
}

impl Outline {
    pub fn of(text: &str) -> Result<Self, Error> {
        if text.len() > SIZE_LIMIT {
            return Err(Error::too_large());
        }
        let text = parsable(text);
        let (mut bytes, mut parser) = (text.as_bytes(), Parser::new());
        parser.set_input_string(&mut bytes);
        let (mut open, mut anchors) = (Vec::<Open>::new(), HashMap::new());
        let (mut size, mut merges, mut root) = (Size::default(), false, None);
        for event in parser {
            let event = event.map_err(|error| {
                let cause = format!("{} {}", error.problem(), error.context().unwrap_or_default());
                Error::at(error.problem_mark().map_or((1, 1), position), format!("not valid YAML: {}", cause.trim()))
            })?;
            let here = position(event.start_mark);
            let mut node = Open { before: size, ..Open::default() };
            node.outline.start = Some(here);
            node.is_map = matches!(event.data, EventData::MappingStart { .. });
            let mut scalar = String::new();
            match event.data {
                EventData::DocumentStart { .. } if root.is_some() => {
                    return Err(Error::at(here, "a second YAML document starts here; a file holds one"));
                }
                EventData::MappingStart { anchor, .. } | EventData::SequenceStart { anchor, .. } => {
                    if open.len() == DEPTH_LIMIT {
                        return Err(Error::at(here, format!("lists and maps nest more than {DEPTH_LIMIT} deep")));
                    }
                    // An alias inside what it names would expand for ever.
                    anchors.extend(anchor.clone().map(|name| (name, Size { values: VALUE_LIMIT, text: 0 })));
                    open.push(Open { anchor, ..node });
                    size.values += 1;
                    continue;
                }
                EventData::MappingEnd | EventData::SequenceEnd => node = open.pop().unwrap_or_default(),
                EventData::Scalar { anchor, value, .. } => {
                    size = Size { values: size.values + 1, text: size.text + value.len() };
                    merges |= value == "<<";
                    (node.anchor, scalar) = (anchor, value);
                }
                EventData::Alias { anchor } => {
                    let named: Size = anchors.get(&anchor).copied().unwrap_or_default();
                    size = Size { values: size.values + named.values, text: size.text + named.text };
                }
                _ => continue,
            }
            if size.values > VALUE_LIMIT || size.text > TEXT_LIMIT {
                let limits = format!("{VALUE_LIMIT} values or {} MiB", TEXT_LIMIT >> 20);
                return Err(Error::at(here, format!("with its aliases written out, the file is over {limits}")));
            }
            let own = Size { values: size.values - node.before.values, text: size.text - node.before.text };
            anchors.extend(node.anchor.map(|name| (name, own)));
            match open.last_mut() {
                Some(parent) => parent.add(scalar, node.outline)?,
                None => root = Some(node.outline),
            }
        }
        Ok(Self { merges, ..root.unwrap_or_default() })
    }

    /// Where the value at `path` starts, or its key does. For a path that is absent, the nearest key above it.
    pub fn find(&self, path: &[String], key: bool) -> Position {
        let mut node = self;
        for step in path {
            match node.children.get(step) {
                Some(child) => node = child,
                None => return node.key.or(node.start).unwrap_or((1, 1)),
            }
        }
        node.key.filter(|_| key).or(node.start).unwrap_or((1, 1))
    }
}

impl Open {
    fn add(&mut self, scalar: String, child: Outline) -> Result<(), Error> {
        let children = &mut self.outline.children;
        if !self.is_map {
            children.insert(children.len().to_string(), child);
        } else if let Some((name, key)) = self.key.take() {
            children.insert(name, Outline { key, ..child });
        } else if let Some((line, _)) = children.get(&scalar).and_then(|first| first.key) {
            return Err(Error::at(child.start.unwrap_or((1, 1)), format!("`{scalar}` is already set on line {line}")));
        } else {
            self.key = Some((scalar, child.start));
        }
        Ok(())
    }
}

/// The parser panics at a tag that touches a comma, as in `[!a, b]`, and at a block that ends with no line break.
fn parsable(text: &str) -> String {
    let spaced = |word| match str::split_once(word, '!') {
        Some((before, tag)) => Cow::Owned(format!("{before}!{}", tag.replace(',', " ,"))),
        None => word.into(),
    };
    text.split_inclusive([' ', '\n']).map(spaced).chain(["\n".into()]).collect()
}

fn position(mark: Mark) -> Position {
    (mark.line as usize + 1, mark.column as usize + 1)
}
