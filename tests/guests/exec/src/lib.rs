//! `exec(action, args)`, with the imports that Greentic's older components use in place of `wasi:http`.

wit_bindgen::generate!({ generate_all, world: "test:exec/exec", inline: "
    package test:exec;

    package greentic:http@1.0.0 {
        interface http-client {
            record request { method: string, url: string, headers: list<tuple<string, string>>, body: option<list<u8>> }
            record response { status: u16, headers: list<tuple<string, string>>, body: option<list<u8>> }
            record host-error { code: string, message: string }
            record tenant-ctx { tenant: string }
            send: func(req: request, ctx: option<tenant-ctx>) -> result<response, host-error>;
        }
    }

    package wasi:logging@0.1.0-draft {
        interface logging {
            enum level { trace, debug, info, warn, error, critical }
            log: func(level: level, context: string, message: string);
        }
    }

    world exec {
        import greentic:http/http-client@1.0.0;
        import wasi:logging/logging@0.1.0-draft;
        export exec: func(action: string, args: string) -> string;
    }
" });

use greentic::http::http_client::{Request, send};
use wasi::logging::logging::{Level, log};

struct Exec;

impl Guest for Exec {
    /// An action that is a URL is fetched.
    fn exec(action: String, args: String) -> String {
        log(Level::Info, "exec", &format!("running {action}"));
        if !action.starts_with("http") {
            return format!("{{\"action\":\"{action}\",\"args\":{args}}}");
        }
        match send(&Request { method: "GET".to_owned(), url: action, headers: Vec::new(), body: None }, None) {
            Ok(response) => String::from_utf8_lossy(&response.body.unwrap_or_default()).into_owned(),
            Err(error) => error.code,
        }
    }
}

export!(Exec);
