//! Upgrading a database in which version 1 of the portal stored its secrets in clear.

use custody_e2e::{fetch, psql};

use super::{Database, start_portal};

const VERSION_1: &str = include_str!("../../../../crates/portal/src/tests/version-1.sql");

#[tokio::test]
async fn secrets_are_sealed_and_gone_from_the_tables_files_and_follow_a_new_portal_secret() {
    let database = Database::new();
    let url = database.postgres.url("postgres");
    database.admin("tenant add acme");
    psql(&url, VERSION_1);
    let select = "SELECT totp_secret, client_secret FROM custody_portal_users, custody_portal_sso";
    let clear = psql(&url, select);
    let clear_in_files = || {
        psql(&url, "CHECKPOINT");
        let is_in = |(secret, table)| {
            let file =
                psql(&url, &format!("SELECT pg_relation_filepath('custody_portal_{table}')"));
            let bytes = std::fs::read(database.postgres.dir().join(file)).unwrap();
            String::from_utf8_lossy(&bytes).contains::<&str>(secret)
        };
        clear.split('|').zip(["users", "sso"]).map(is_in).collect::<Vec<_>>()
    };
    assert_eq!(clear_in_files(), [true, true]);

    let output_of_start = async |secret: &str, old_secret: &str| {
        let mut command = database.portal_command("--public-url https://log.example");
        let mut portal =
            start_portal(command.env("SECRET", secret).env("OLD_PORTAL_SECRET", old_secret));
        fetch(&portal.url("/health")).await;
        portal.terminate();
        portal.output()
    };
    let (old, new) = ("o".repeat(32), "n".repeat(32));
    output_of_start(&old, "").await;
    assert_eq!(clear_in_files(), [false, false]);

    for (old, is_unreadable) in [("", true), (&*old, false), ("", false)] {
        let output = output_of_start(&new, old).await;
        assert_eq!(output.contains("2 stored secret(s)"), is_unreadable, "{output}");
    }
}
