//! What is copied into each worker pod. It leaves out the operator, the store and the command line, and so is small.

fn main() -> std::process::ExitCode {
    batchrun::cli::agent::main()
}
