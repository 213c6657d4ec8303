use crate::scratch::Scratch;

#[test]
fn an_unknown_command_exits_2() {
    let run = Scratch::new().run("frobnicate");
    assert_eq!(run.code, 2);
    assert!(run.stderr.contains("frobnicate"));
}

#[test]
fn completions_name_the_commands() {
    assert!(Scratch::new().ok("completions bash").contains("completions"));
}
