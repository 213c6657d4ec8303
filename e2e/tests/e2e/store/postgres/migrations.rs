//! Schema migrations on Postgres, with processes that race, die or are too old.

use std::thread;

use custody_e2e::{Postgres, psql, wait_until};
use custody_sql::{Error, Migration, PostgresConfig, Schema};
use custody_store::{Database, Reader};
use futures_util::future::join_all;

use crate::store::contract::open;
use crate::store::schema_of;

const CREATE: Migration = Migration::portable("CREATE TABLE t (n BIGINT)");
const FILL: Migration = Migration::portable("INSERT INTO t VALUES (1)");
const STALL: Migration = Migration::portable("INSERT INTO t VALUES (2); SELECT pg_sleep(600)");

fn migrate(url: &str, migrations: &'static [Migration]) -> Result<(), Error> {
    let mut db = PostgresConfig::from_url(url)?.connect()?;
    Schema { component: "test", migrations }.migrate(&mut db)
}

#[test]
fn racing_processes_migrate_once_and_an_older_one_refuses() {
    let server = Postgres::start();
    let url = server.database("app");
    psql(&url, "ALTER DATABASE app SET default_transaction_isolation = serializable");
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| migrate(&url, &[CREATE, FILL]).unwrap());
        }
    });
    assert_eq!(psql(&url, "SELECT n FROM t"), "1");
    assert!(matches!(migrate(&url, &[CREATE]), Err(Error::Newer("test", 2))));
}

#[test]
fn a_process_that_waited_for_a_killed_one_continues_from_the_last_whole_migration() {
    let server = Postgres::start();
    let url = server.url("postgres");
    let backend_in = |event: &str| {
        let select = format!("SELECT pid FROM pg_stat_activity WHERE wait_event = '{event}'");
        wait_until(event, || Some(psql(&url, &select)).filter(|pid| !pid.is_empty()))
    };
    thread::scope(|scope| {
        scope.spawn(|| migrate(&url, &[CREATE, STALL]).unwrap_err());
        let stalled = backend_in("PgSleep");
        assert_eq!(psql(&url, "SELECT version FROM custody_versions"), "1");
        scope.spawn(|| migrate(&url, &[CREATE, FILL]).unwrap());
        backend_in("advisory");
        psql(&url, &format!("SELECT pg_terminate_backend({stalled})"));
    });
    assert_eq!(psql(&url, "SELECT n, version FROM t, custody_versions"), "1|2");
}

#[tokio::test]
async fn replicas_create_a_store_together_and_refuse_one_of_a_later_version() {
    let server = Postgres::start();
    let location = schema_of(&server, "custody");
    join_all([&location; 8].map(open)).await;
    psql(&server.url("postgres"), "UPDATE custody.custody_versions SET version = 99");
    for error in [Database::open(&location).await.err(), Reader::open(&location).await.err()] {
        let message = error.unwrap().to_string();
        assert!(message.contains("a newer Custody (version 99); upgrade this one"), "{message}");
    }
}
