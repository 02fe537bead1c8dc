fn main() -> std::process::ExitCode {
    toolgate::main()
}
