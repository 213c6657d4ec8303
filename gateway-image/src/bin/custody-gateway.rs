//! The `custody-gateway` program, which has only the commands that run a gateway. A process's
//! memory includes its program's pages, so gateway pods run this smaller one.

fn main() -> std::process::ExitCode {
    custody::run_gateway_command()
}
