//! The driver and the migrations on SQLite. The end-to-end tests run them on Postgres.

use std::path::Path;
use std::thread;

use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::{Error, Migration, Pool, Schema, SqliteConnection, Tx, sql, values};

const CREATE: Migration = Migration::portable("CREATE TABLE t (n BIGINT PRIMARY KEY)");
const FILL: Migration = Migration::portable("INSERT INTO t VALUES (1)");
const BROKEN: Migration = Migration::portable("INSERT INTO t VALUES (2); INSERT INTO missing");
const FIRST: Schema = Schema { component: "test", migrations: &[CREATE] };
const SECOND: Schema = Schema { component: "test", migrations: &[CREATE, FILL] };

fn open(dir: impl AsRef<Path>) -> Box<Tx> {
    Box::new(SqliteConnection::open(&dir.as_ref().join("db")).unwrap())
}

fn numbers(db: &mut Tx) -> Vec<i64> {
    db.all("SELECT n FROM t", &[]).unwrap()
}

#[test]
fn parameters_are_bound_by_number_and_a_missing_one_is_an_error() {
    let dir = TempDir::new().unwrap();
    let mut db = open(&dir);
    let row: (String, i64, String) = db.one("SELECT $2, $1, $2", &values![7_i64, "b"]).unwrap();
    assert_eq!(row, ("b".into(), 7, "b".into()));
    assert!(db.one::<i64>("SELECT $2", &values![7_i64]).is_err());
}

#[test]
fn racing_connections_apply_each_migration_once() {
    let dir = TempDir::new().unwrap();
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| SECOND.migrate(&mut *open(&dir)).unwrap());
        }
    });
    assert_eq!(numbers(&mut *open(&dir)), [1]);
}

#[test]
fn an_interrupted_migration_leaves_the_version_before_it() {
    let dir = TempDir::new().unwrap();
    let interrupted = Schema { component: "test", migrations: &[CREATE, BROKEN] };
    assert!(interrupted.migrate(&mut *open(&dir)).is_err());
    let db = &mut *open(&dir);
    assert_eq!((SECOND.version(db).unwrap(), numbers(db)), (1, vec![]));
    SECOND.migrate(db).unwrap();
    assert_eq!((SECOND.version(db).unwrap(), numbers(db)), (2, vec![1]));
}

#[test]
fn a_later_version_is_refused_and_other_components_are_unaffected() {
    let dir = TempDir::new().unwrap();
    let db = &mut *open(&dir);
    SECOND.migrate(db).unwrap();
    assert!(matches!(FIRST.migrate(db), Err(Error::Newer("test", 2))));
    assert_eq!(Schema { component: "other", ..FIRST }.version(db).unwrap(), 0);
}

#[test]
fn a_version_in_the_files_header_is_adopted() {
    let dir = TempDir::new().unwrap();
    let db = &mut *open(&dir);
    db.execute_script(&format!("{}; PRAGMA user_version = 1", CREATE.sqlite)).unwrap();
    SECOND.migrate(db).unwrap();
    assert_eq!((SECOND.version(db).unwrap(), numbers(db)), (2, vec![1]));
}

#[tokio::test]
async fn a_change_is_made_whole_or_not_at_all() {
    let dir = TempDir::new().unwrap();
    let pool = Pool::sqlite(&dir.path().join("db")).unwrap();
    pool.with_connection(|db| SECOND.migrate(db)).await.unwrap();
    let insert = |n: u64| sql!("INSERT INTO t VALUES ($1)", n);
    assert!(pool.change(insert(2), vec![insert(1)]).await.is_err());
    assert_eq!(pool.change(sql!("DELETE FROM t WHERE n = 9"), vec![insert(3)]).await.unwrap(), 0);
    assert_eq!(pool.change(insert(4), vec![insert(5)]).await.unwrap(), 1);
    let rows: Vec<Json> = pool.rows(sql!("SELECT n FROM t ORDER BY n")).await.unwrap();
    assert_eq!(rows, [1, 4, 5].map(|n| json!({ "n": n })));
}
