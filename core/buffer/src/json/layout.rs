//! Lays JSON out for reading: one tensor, command or node of a body to a line.

use serde_json::Value;

pub(super) fn one_item_a_line(document: &Value) -> String {
    let mut text = String::new();
    write(&mut text, "", document, 0);
    text + "\n"
}

fn write(text: &mut String, key: &str, value: &Value, depth: usize) {
    let (brackets, items): (_, Vec<_>) = match value {
        Value::Object(map) => (['{', '}'], map.iter().map(|(key, value)| (Some(key.as_str()), value)).collect()),
        Value::Array(list) => (['[', ']'], list.iter().map(|value| (None, value)).collect()),
        _ => return text.push_str(&value.to_string()),
    };
    let is_tall = !items.is_empty()
        && match depth {
            0 => true,
            1 => ["tensors", "commands", "composites"].contains(&key),
            2 => value["opcode"] == "GENERIC",
            3 => value["body"].is_array(),
            _ => key == "init" || key == "body",
        };
    let new_line = |text: &mut String, depth: usize| {
        text.push('\n');
        text.push_str(&"  ".repeat(depth));
    };
    text.push(brackets[0]);
    for (index, (key, item)) in items.into_iter().enumerate() {
        if index > 0 {
            text.push_str(if is_tall { "," } else { ", " });
        }
        if is_tall {
            new_line(text, depth + 1);
        }
        if let Some(key) = key {
            text.push_str(&format!("{}: ", Value::from(key)));
        }
        write(text, key.unwrap_or_default(), item, depth + 1);
    }
    if is_tall {
        new_line(text, depth);
    }
    text.push(brackets[1]);
}
