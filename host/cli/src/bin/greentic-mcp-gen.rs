#[path = "../other_name.rs"]
mod other_name;

fn main() -> std::process::ExitCode {
    other_name::run_greentic_as(env!("CARGO_BIN_NAME"))
}
