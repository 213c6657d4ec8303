//! A database in which version 1 of the portal stored its secrets in clear.

use custody_e2e::psql;

use super::{Hosted, start_portal};

const VERSION_1: &str = include_str!("../../../../crates/portal/src/tests/version-1.sql");

#[test]
fn secrets_are_sealed_and_gone_from_the_tables_files_and_follow_a_new_portal_secret() {
    let hosted = Hosted::new();
    let url = hosted.postgres.url("postgres");
    hosted.admin("tenant add acme");
    psql(&url, VERSION_1);
    let select = "SELECT totp_secret, client_secret FROM custody_portal_users, custody_portal_sso";
    let clear = psql(&url, select);
    let clear_in_files = || {
        psql(&url, "CHECKPOINT");
        let is_in = |(secret, table)| {
            let file =
                psql(&url, &format!("SELECT pg_relation_filepath('custody_portal_{table}')"));
            let bytes = std::fs::read(hosted.postgres.dir().join(file)).unwrap();
            String::from_utf8_lossy(&bytes).contains::<&str>(secret)
        };
        clear.split('|').zip(["users", "sso"]).map(is_in).collect::<Vec<_>>()
    };
    assert_eq!(clear_in_files(), [true, true]);

    let portal = || hosted.portal_command("--public-url https://log.example");
    drop(start_portal(&mut portal()));
    assert_eq!(clear_in_files(), [false, false]);

    let (old, new) = ("s".repeat(32), "n".repeat(32));
    for (old, is_unreadable) in [("", true), (&*old, false), ("", false)] {
        let output =
            start_portal(portal().env("SECRET", &new).env("OLD_PORTAL_SECRET", old)).output();
        assert_eq!(output.contains("2 stored secret(s)"), is_unreadable, "{output}");
    }
}
