/// The longest tool name that model providers take.
pub const MAX_NAME_LENGTH: usize = 64;

/// `name` in at most `limit` characters of `A-Z a-z 0-9 _ -`. One that is too long ends in a hash of the whole.
pub fn safe_name(name: &str, limit: usize) -> String {
    const HASH_LENGTH: usize = 6;
    let mut safe = clean(name);
    if safe.len() > limit {
        safe.truncate(limit - HASH_LENGTH - 1);
        safe.push('_');
        safe.push_str(&blake3::hash(name.as_bytes()).to_hex()[..HASH_LENGTH]);
    }
    safe
}

/// The name of a tool across sources: `source__tool`.
pub fn qualified_name(prefix: &str, tool: &str) -> String {
    safe_name(&format!("{}{tool}", name_start(prefix)), MAX_NAME_LENGTH)
}

/// What every qualified name under `prefix` starts with.
pub(crate) fn name_start(prefix: &str) -> String {
    // Half of the name is left for the tool.
    safe_name(prefix, MAX_NAME_LENGTH / 2) + "__"
}

fn clean(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn good_names_are_left_alone_and_long_ones_stay_distinct() {
        assert_eq!(qualified_name("my.api", "get-user"), "my_api__get-user");
        let [first, second] = ["a", "b"].map(|end| qualified_name("api", &("x".repeat(70) + end)));
        assert_eq!((first.len(), second.len()), (MAX_NAME_LENGTH, MAX_NAME_LENGTH));
        assert_ne!(first, second);
    }
}
