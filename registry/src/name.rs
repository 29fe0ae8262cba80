//! The names of targets and packages, which also name folders, branches, tags and environment variables.

pub(crate) fn is_plain(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
}

/// As the end of a variable's name spells it.
pub(crate) fn in_variable(name: &str) -> String {
    name.to_ascii_uppercase().replace(['-', '.'], "_")
}
