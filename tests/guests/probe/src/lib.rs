use wasip2::http::outgoing_handler;
use wasip2::http::types::{Fields, OutgoingRequest, Scheme};

wit_bindgen::generate!({ world: "probe" });

struct Probe;

impl Guest for Probe {
    fn echo(text: String) -> String {
        serde_json::json!({ "text": text }).to_string()
    }

    fn work(millions: u32) -> String {
        let step = |sum: u64, round| std::hint::black_box(sum.wrapping_mul(31).wrapping_add(round));
        format!("done: {}", (0..u64::from(millions) * 1_000_000).fold(1, step))
    }

    fn fetch(authority: String) -> String {
        get(&authority).unwrap_or_else(|| "request failed".into())
    }
}

fn get(authority: &str) -> Option<String> {
    let request = OutgoingRequest::new(Fields::new());
    request.set_scheme(Some(&Scheme::Http)).ok()?;
    request.set_authority(Some(authority)).ok()?;
    request.set_path_with_query(Some("/v1/current.json?q=Oslo")).ok()?;
    let pending = outgoing_handler::handle(request, None).ok()?;
    pending.subscribe().block();
    let response = pending.get()?.ok()?.ok()?;
    let body = response.consume().ok()?;
    let stream = body.stream().ok()?;
    let mut bytes = Vec::new();
    while let Ok(chunk) = stream.blocking_read(65536) {
        bytes.extend(chunk);
    }
    Some(serde_json::from_slice::<serde_json::Value>(&bytes).ok()?.to_string())
}

export!(Probe);
