fn main() -> std::process::ExitCode {
    greentic::main(greentic::Program::Dev)
}
