/// Whether a caller needs this reply header in order to go on: to the next page, to what was created, to a safe update
/// or to a later try. `name` is in lower case.
///
/// APIs invent their own paging headers, such as `x-total-count`, `opc-next-page` and `x-ms-continuation`, so those are
/// recognised by their words.
pub fn is_navigation_header(name: &str) -> bool {
    let is_paging_word = |word: &[u8]| match word {
        b"continuation" | b"count" | b"cursor" | b"location" | b"locator" | b"marker" | b"more" | b"offset" => true,
        b"scroll" | b"next" | b"prev" | b"previous" => true,
        _ => ["page", "pagin", "total", "nextpage", "nextlink", "nexttoken", "nextcursor", "hasmore"]
            .iter()
            .any(|start| word.starts_with(start.as_bytes())),
    };
    match name {
        "content-type" | "content-length" | "date" | "server" => false,
        "etag" | "link" | "content-range" | "retry-after" | "azure-asyncoperation" => true,
        _ => name.as_bytes().split(|byte| *byte == b'-').any(is_paging_word),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paging_headers_are_known_by_their_words_and_others_are_not() {
        for name in ["link", "x-wp-totalpages", "x-pagination-limit", "x-next-token", "operation-location", "x-hasmore"]
        {
            assert!(is_navigation_header(name), "{name}");
        }
        for name in ["set-cookie", "x-nextjs-cache", "x-account-id", "x-country", "authorization", "x-request-id"] {
            assert!(!is_navigation_header(name), "{name}");
        }
    }
}
