fn main() -> std::process::ExitCode {
    leaselab::main()
}
