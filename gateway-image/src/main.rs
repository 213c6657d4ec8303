//! The `custody` program, which has every command.

fn main() -> std::process::ExitCode {
    custody::run_any_command()
}
