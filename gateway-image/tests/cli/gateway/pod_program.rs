//! Tests of `custody-gateway`, the smaller program that gateway pods run.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use custody_e2e::{Run, Site, binary};
use tempfile::TempDir;

use super::{REFUND, refund};

#[tokio::test]
async fn the_gateway_program_serves_a_config_and_has_no_other_commands() {
    let (site, program) = (Site::default(), binary("custody-gateway"));
    let line = "gateway --config gateway.json --http --port 0";
    let (_gateway, agent) = site.start(&mut site.command_of(&program, line));
    assert!(agent.call(REFUND, refund(1)).await.text().contains("succeeded"));
    site.assert_receipts_verify(1);
    assert_eq!(site.command_of(&program, "check --config gateway.json").finish().code, 2);
}

#[test]
fn a_pod_switches_to_the_gateway_program_only_if_its_image_has_one() {
    let image = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let [custody, gateway] = ["custody", "custody-gateway"].map(|name| image.path().join(name));
    fs::hard_link(binary("custody"), &custody).unwrap();
    let line = "pod --policy p --namespace n --name r --tls-cert missing --tls-key missing";
    let pod = || Command::new(&custody).args(line.split(' ')).finish();

    let alone = pod();
    assert!(alone.code == 2 && alone.stderr.contains("missing"), "{alone:?}");
    symlink(binary("custody-gateway"), &gateway).unwrap();
    assert_eq!(pod().stderr, alone.stderr);
    fs::remove_file(&gateway).unwrap();
    symlink("/bin/echo", &gateway).unwrap();
    assert_eq!(pod().stdout.trim(), line);
}
