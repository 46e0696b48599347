//! The `binferry` program.

fn main() -> std::process::ExitCode {
    binferry::run_command_line()
}
