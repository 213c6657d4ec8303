//! Runs the target that `FUZZ_TARGET` names, or else lists the targets.
#![no_main]

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs, process};

use custody_fuzzing::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let names = || TARGETS.map(|target| target.name).join(" ");
    let Ok(name) = env::var("FUZZ_TARGET") else {
        println!("{}", names());
        process::exit(0)
    };
    TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| {
        eprintln!("there is no target {name:?}; use one of: {}", names());
        process::exit(2)
    })
});

fn write_seeds() {
    let seeds = (TARGET.seeds)();
    let Some(corpus) = env::var_os("FUZZ_CORPUS") else { return };
    for (number, seed) in seeds.iter().enumerate() {
        let path = Path::new(&corpus).join(format!("seed-{number}"));
        fs::write(path, seed).expect("the corpus can be written");
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| {
    (TARGET.check)(input);
});
