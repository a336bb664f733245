fn main() -> std::process::ExitCode {
    galley::main()
}
