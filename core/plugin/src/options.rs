//! How a message mentions one of the user's options without knowing which front end they use.

/// The options that a message may mention. Any other text in such marks is someone's name, and stays as it is.
#[rustfmt::skip]
const OPTIONS: [&str; 21] = [
    "approximate", "backend", "calibrate", "champion", "dim", "dump-dir", "emit", "exact", "input", "jobs", "labels",
    "layer", "mean", "record", "require-offload", "set", "sim", "std", "tiers", "timeout", "trace",
];

/// Replaces each `«option»` or `«option value»` of a message by what `spell` makes of the text between the marks.
///
/// ```
/// let as_flag = |option: &str| format!("--{option}");
/// let text = merlin_plugin::spell_options("«entrée» is too slow; raise «timeout» or «set dim=32»", as_flag);
/// assert_eq!(text, "«entrée» is too slow; raise --timeout or --set dim=32");
/// ```
pub fn spell_options(message: &str, spell: impl Fn(&str) -> String) -> String {
    let mut pieces = message.split('«');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| match piece.split_once('»') {
        Some((option, rest)) if OPTIONS.contains(&option.split(' ').next().unwrap_or_default()) => {
            text + &spell(option) + rest
        }
        _ => text + "«" + piece,
    })
}
