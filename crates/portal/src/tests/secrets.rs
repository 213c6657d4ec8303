//! Tests of stored secrets, starting from a database that version 1 wrote.

use custody_evidence::Time;
use custody_log::registry::TenantSettings;

use super::*;
use crate::copy_accounts;
use crate::sealing::OpeningKey;

const TOTP_SECRET: &str = "YTMBUX224ERIEFAQVTLIWSQO2TMRSBPX";

async fn empty_registry() -> (TempDir, Registry) {
    let dir = TempDir::new().unwrap();
    let registry = Registry::open(&Location::File(dir.path().join("log.jsonl"))).await.unwrap();
    registry.add_tenant("test", "acme", &TenantSettings::default()).await.unwrap();
    (dir, registry)
}

/// The tables of version 1, with a leftover invitation for somebody who is already a member.
async fn version_1() -> (TempDir, Registry) {
    let (dir, registry) = empty_registry().await;
    let invitation = "INSERT INTO custody_portal_invitations
                      VALUES ('acme', 'owner@acme.example', 'owner', 'hash', 'cli', '2999')";
    let script = [include_str!("version-1.sql"), invitation].concat();
    registry.database().with_connection(move |db| db.execute_script(&script)).await.unwrap();
    (dir, registry)
}

fn holds_a_clear_secret(dir: &TempDir) -> bool {
    let files = std::fs::read_dir(dir.path()).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|path| path.is_file()).any(|path| {
        let text = String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned();
        text.contains(TOTP_SECRET) || text.contains(CLIENT_SECRET)
    })
}

impl TestPortal {
    async fn start((dir, registry): (TempDir, Registry), options: Options) -> Self {
        let router = Portal::open(registry.clone(), options).await.unwrap().router();
        Self { dir, accounts: Accounts::open(registry).await.unwrap(), router }
    }

    async fn restart(self, options: Options) -> Self {
        Self::start((self.dir, self.accounts.registry().clone()), options).await
    }

    /// The status of the owner's second step, with the present code or else `recovery_code`.
    async fn second_step(&self, recovery_code: Option<&str>) -> u16 {
        self.run("UPDATE custody_portal_users SET totp_step = 0").await;
        let secret = totp_rs::Secret::try_from_base32(TOTP_SECRET).unwrap();
        let totp = totp_rs::Builder::new().with_secret(secret).build().unwrap();
        let mut client = self.client();
        client.login("owner@acme.example", PASSWORD).await.ok();
        let code = totp.generate(Time::now().millis() as u64 / 1000).to_string();
        client.post("/api/login/mfa", json!({"code": recovery_code.unwrap_or(&code)})).await.status
    }

    async fn client_secret(&self, options: &Options) -> Option<String> {
        let (sso, key) =
            (self.accounts.existing_sso("acme").await, OpeningKey::derive(&options.secret));
        let secret = self.accounts.client_secret("acme", &sso.unwrap(), &key.unwrap()).await;
        secret.ok().map(|secret| secret.expose().to_owned())
    }

    async fn assert_secrets_work_and_are_sealed(&self, options: &Options) {
        assert!(!holds_a_clear_secret(&self.dir));
        assert_eq!(self.second_step(None).await, 200);
        assert_eq!(self.client_secret(options).await.as_deref(), Some(CLIENT_SECRET));
    }
}

#[tokio::test]
async fn the_first_start_seals_what_version_1_stored_and_leaves_no_clear_copy() {
    let (old, options) = (version_1().await, options());
    assert!(holds_a_clear_secret(&old.0));
    let portal = TestPortal::start(old, options.clone()).await;
    portal.assert_secrets_work_and_are_sealed(&options).await;
    assert!(portal.accounts.invitations("acme").await.unwrap().is_empty());
}

#[tokio::test]
async fn a_backup_over_an_old_one_and_a_restore_from_an_old_one_are_sealed() {
    let options = options();
    let portal = TestPortal::start(version_1().await, options.clone()).await;
    let (backup, old_backup) = (version_1().await, version_1().await);
    copy_accounts(portal.accounts.registry(), &backup.1).await.unwrap();
    assert!(!holds_a_clear_secret(&backup.0));
    TestPortal::start(backup, options.clone())
        .await
        .assert_secrets_work_and_are_sealed(&options)
        .await;

    copy_accounts(&old_backup.1, portal.accounts.registry()).await.unwrap();
    portal.assert_secrets_work_and_are_sealed(&options).await;
}

#[tokio::test]
async fn a_new_portal_secret_opens_nothing_until_it_is_given_the_old_one() {
    let (first, second) = (options(), options());
    let portal =
        TestPortal::start(version_1().await, first.clone()).await.restart(second.clone()).await;
    assert_eq!((portal.second_step(None).await, portal.client_secret(&second).await), (409, None));
    let user = &portal.accounts.users().await.unwrap()[0];
    let recovery_codes = portal.accounts.renew_recovery_codes(user).await.unwrap();
    assert_eq!(portal.second_step(Some(&recovery_codes[0])).await, 200);

    let both = Options { old_secret: Some(first.secret.clone()), ..second.clone() };
    let portal = portal.restart(both).await.restart(second.clone()).await;
    portal.assert_secrets_work_and_are_sealed(&second).await;
    assert_eq!(portal.client_secret(&first).await, None);
}

#[tokio::test]
async fn a_sealed_secret_opens_only_in_its_own_row() {
    let options = options();
    let portal = TestPortal::start(version_1().await, options.clone()).await;
    portal.run("UPDATE custody_portal_users SET id = 'another'").await;
    portal.run("UPDATE custody_portal_sso SET issuer = 'https://another.example'").await;
    assert_eq!((portal.second_step(None).await, portal.client_secret(&options).await), (409, None));
}

#[tokio::test]
async fn new_secrets_are_sealed_and_before_the_first_start_that_takes_the_portals_secret() {
    let (example, options) = (TestPortal::start(version_1().await, options()).await, options());
    let sso = example.accounts.existing_sso("acme").await.unwrap();
    let (new, secret) = (empty_registry().await, Secret::new(CLIENT_SECRET));
    let accounts = Accounts::open(new.1.clone()).await.unwrap();
    let error = accounts.set_sso("test", "acme", &sso, &secret, None).await.unwrap_err();
    assert!(error.to_string().contains("--secret-env"), "{error}");
    accounts.set_sso("test", "acme", &sso, &secret, Some(&options.secret)).await.unwrap();
    assert!(!holds_a_clear_secret(&new.0));

    let portal = TestPortal::start(new, options.clone()).await;
    assert_eq!(portal.client_secret(&options).await.as_deref(), Some(CLIENT_SECRET));
    let totp = portal.owner("beta").await.post("/api/mfa/setup", json!({})).await.string("secret");
    assert!(!portal.dump().await.concat().contains(&totp));
}
