fn main() -> std::process::ExitCode {
    greentic::main()
}
