//! Scalar bodies as lines of text, such as `%2 = add.i32 %0, %1`.

use super::fields::{Result, parse_scalar, print_scalar};
use crate::generic::{Affine, Binary, Body, Comparison, Expr, Node, NodeId, Unary};
use indexmap::IndexSet;

#[rustfmt::skip]
const UNARY: [(&str, Unary); 13] = [
    ("neg", Unary::Neg), ("abs", Unary::Abs), ("not", Unary::Not), ("floor", Unary::Floor), ("ceil", Unary::Ceil),
    ("round_even", Unary::RoundEven), ("sqrt", Unary::Sqrt), ("exp", Unary::Exp), ("log", Unary::Log),
    ("tanh", Unary::Tanh), ("erf", Unary::Erf), ("sin", Unary::Sin), ("cos", Unary::Cos),
];
#[rustfmt::skip]
const BINARY: [(&str, Binary); 13] = [
    ("add", Binary::Add), ("sub", Binary::Sub), ("mul", Binary::Mul), ("div", Binary::Div), ("rem", Binary::Rem),
    ("min", Binary::Min), ("max", Binary::Max), ("and", Binary::And), ("or", Binary::Or), ("xor", Binary::Xor),
    ("shl", Binary::Shl), ("shr", Binary::Shr), ("pow", Binary::Pow),
];
#[rustfmt::skip]
const COMPARISONS: [(&str, Comparison); 6] = [
    ("eq", Comparison::Eq), ("ne", Comparison::Ne), ("lt", Comparison::Lt),
    ("le", Comparison::Le), ("gt", Comparison::Gt), ("ge", Comparison::Ge),
];

fn word_for<T: PartialEq>(table: &[(&'static str, T)], op: &T) -> &'static str {
    table.iter().find(|entry| entry.1 == *op).expect("the tables list every operation").0
}

fn named<T: Copy>(table: &[(&str, T)], word: &str) -> Option<T> {
    table.iter().find(|entry| entry.0 == word).map(|entry| entry.1)
}

/// Tensors are called `in0`, `in1`, ... by their place in `tensors`, so no name needs quoting.
pub(super) fn print(body: &Body, tensors: &IndexSet<&str>) -> Vec<String> {
    let list = |ids: &[NodeId]| Vec::from_iter(ids.iter().map(|id| format!("%{}", id.0))).join(", ");
    let key = |name: &str| tensors.get_index_of(name).expect("every operand is listed");
    let lines = body.nodes.iter().enumerate().map(|(index, node)| {
        let (word, arguments) = match &node.expr {
            Expr::Const(value) => ("const", print_scalar(*value)),
            Expr::Index(axis) => ("index", format!("d{axis}")),
            Expr::Accumulator(which) => ("acc", which.to_string()),
            Expr::Read { tensor, at, outside } => {
                let at = Vec::from_iter(at.iter().map(print_affine)).join(", ");
                let outside = outside.map(|value| format!(" else {}", print_scalar(value))).unwrap_or_default();
                ("read", format!("in{}[{at}]{outside}", key(tensor)))
            }
            Expr::Lookup { tensor, at } => ("lookup", format!("in{}[{}]", key(tensor), list(at))),
            Expr::Unary(op, x) => (word_for(&UNARY, op), list(&[*x])),
            Expr::Binary(op, a, b) => (word_for(&BINARY, op), list(&[*a, *b])),
            Expr::Compare(op, a, b) => (word_for(&COMPARISONS, op), list(&[*a, *b])),
            Expr::Select { condition, then, otherwise } => ("select", list(&[*condition, *then, *otherwise])),
            Expr::Cast(x) => ("cast", list(&[*x])),
            Expr::Bitcast(x) => ("bitcast", list(&[*x])),
        };
        format!("%{index} = {word}.{} {arguments}", node.dtype)
    });
    lines.chain((!body.yields.is_empty()).then(|| format!("yield {}", list(&body.yields)))).collect()
}

fn print_affine(affine: &Affine) -> String {
    let terms = affine.terms.iter().map(|&(axis, factor)| match factor {
        1 => format!("+d{axis}"),
        _ => format!("{factor:+}*d{axis}"),
    });
    let offset = (affine.offset != 0 || affine.terms.is_empty()).then(|| format!("{:+}", affine.offset));
    terms.chain(offset).collect::<String>().trim_start_matches('+').into()
}

pub(super) fn parse(lines: &[String], tensors: &[String]) -> Result<Body> {
    let mut body = Body::default();
    for (index, line) in lines.iter().enumerate() {
        let words: Vec<_> = line.split([' ', ',', '[', ']']).filter(|word| !word.is_empty()).collect();
        let parsed = match words[..] {
            ["yield", ref values @ ..] if index + 1 == lines.len() => ids(values).map(|ids| body.yields = ids),
            [name, "=", operation, ref arguments @ ..] if numbered(name, "%") == Ok(index) => {
                parse_node(operation, arguments, tensors).map(|node| body.nodes.push(node))
            }
            _ => Err(format!("expected `%{index} = operation.type ...`, or `yield ...` at the end")),
        };
        parsed.map_err(|cause| format!("in {line:?}: {cause}"))?;
    }
    Ok(body)
}

fn parse_node(operation: &str, arguments: &[&str], tensors: &[String]) -> Result<Node> {
    let (word, dtype) = operation.split_once('.').ok_or("the operation has no type")?;
    let dtype = serde_json::from_value(dtype.into()).map_err(|_| format!("`{dtype}` is not a known type"))?;
    let tensor = |key| tensors.get(numbered(key, "in")?).cloned().ok_or_else(|| format!("there is no operand `{key}`"));
    let affines = |at: &[&str]| at.iter().map(|text| parse_affine(text)).collect::<Result<_>>();
    let expr = match (word, arguments) {
        ("const", [value]) => Some(Expr::Const(parse_scalar(value)?)),
        ("index", [axis]) => Some(Expr::Index(numbered(axis, "d")?)),
        ("acc", [which]) => Some(Expr::Accumulator(numbered(which, "")?)),
        ("read", [key, at @ .., "else", value]) => {
            Some(Expr::Read { tensor: tensor(key)?, at: affines(at)?, outside: Some(parse_scalar(value)?) })
        }
        ("read", [key, at @ ..]) => Some(Expr::Read { tensor: tensor(key)?, at: affines(at)?, outside: None }),
        ("lookup", [key, at @ ..]) => Some(Expr::Lookup { tensor: tensor(key)?, at: ids(at)? }),
        _ => match (word, &ids(arguments)?[..]) {
            ("cast", &[x]) => Some(Expr::Cast(x)),
            ("bitcast", &[x]) => Some(Expr::Bitcast(x)),
            ("select", &[condition, then, otherwise]) => Some(Expr::Select { condition, then, otherwise }),
            (_, &[x]) => named(&UNARY, word).map(|op| Expr::Unary(op, x)),
            (_, &[a, b]) => (named(&BINARY, word).map(|op| Expr::Binary(op, a, b)))
                .or(named(&COMPARISONS, word).map(|op| Expr::Compare(op, a, b))),
            _ => None,
        },
    };
    let expr = expr.ok_or_else(|| format!("no operation `{word}` takes {} arguments", arguments.len()))?;
    Ok(Node { dtype, expr })
}

fn parse_affine(text: &str) -> Result<Affine> {
    let invalid = || format!("expected a coordinate such as `2*d0+d1-1`, found `{text}`");
    let mut affine = Affine::default();
    let signed = text.replace('-', "+-");
    for term in signed.strip_prefix('+').unwrap_or(&signed).split('+') {
        if let Ok(offset) = term.parse() {
            affine.offset = affine.offset.checked_add(offset).ok_or_else(invalid)?;
            continue;
        }
        let (factor, axis) =
            term.split_once('*').or(term.strip_prefix('-').map(|axis| ("-1", axis))).unwrap_or(("1", term));
        affine.terms.push(numbered(axis, "d").ok().zip(factor.parse().ok()).ok_or_else(invalid)?);
    }
    Ok(affine)
}

fn ids(words: &[&str]) -> Result<Vec<NodeId>> {
    words.iter().map(|word| numbered(word, "%").map(NodeId)).collect()
}

fn numbered(word: &str, prefix: &str) -> Result<usize> {
    let number = word.strip_prefix(prefix).and_then(|digits| digits.parse().ok());
    number.ok_or_else(|| format!("expected something like `{prefix}0`, found `{word}`"))
}
