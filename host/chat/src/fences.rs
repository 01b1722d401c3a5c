//! Finds code in a reply. Models wrap it in Markdown even when they are told not to.

/// The content of each fenced block of `text`. A fence that is indented, or never closed, does not count.
pub fn fenced_blocks(text: &str) -> Vec<&str> {
    let (mut blocks, mut open, mut offset) = (Vec::new(), None, 0);
    for line in text.split_inclusive('\n') {
        let ticks = line.len() - line.trim_start_matches('`').len();
        match open {
            None if ticks >= 3 => open = Some((ticks, offset + line.len())),
            Some((opening, start)) if ticks >= opening && line[ticks..].trim().is_empty() => {
                blocks.push(&text[start..offset]);
                open = None;
            }
            _ => {}
        }
        offset += line.len();
    }
    blocks
}

#[test]
fn only_closed_fences_at_the_margin_make_a_block() {
    let text = "Here:\r\n```yaml\r\na: |\r\n  ```\r\n```\r\nand\n````\n```\n````\n```json\n{";
    assert_eq!(fenced_blocks(text), ["a: |\r\n  ```\r\n", "```\n"]);
}
