//! Tells a mistyped key from one that means something else.

/// Whether `given` is `known` but for case, punctuation and a slip or two.
pub fn is_near(given: &str, known: &str) -> bool {
    let letters = |word: &str| word.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let (given, known) = (letters(given), letters(known));
    let slips = (known.len() / 4).clamp(1, 3);
    given.len().abs_diff(known.len()) <= slips && strsim::osa_distance(&given, &known) <= slips
}

/// Whether `given` only leaves out words of `known`, as `required_tiers` does of `required_oracle_tiers`.
pub fn is_short_for(given: &str, known: &str) -> bool {
    given.split(['_', '-', ' ']).all(|word| known.split('_').any(|known| is_near(word, known)))
}
