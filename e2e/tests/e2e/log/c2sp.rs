//! Tests that Cloudflare's `signed_note` and `tlog_tiles` crates accept our notes and tiles.

use std::collections::HashMap;

use custody_e2e::{Postgres, S3, eventually, fetch};
use custody_evidence::note::VerifierKey;
use custody_plumbing::objects::Bucket;
use signed_note::{Note, StandardVerifier, VerifierList};
use tlog_tiles::{Checkpoint, Hash, Tile, TileHashReader, TileReader};

use super::test_log::{TestLog, leaves};

const HEIGHT: u8 = 8;

struct Tiles(HashMap<String, Vec<u8>>);

impl TileReader for Tiles {
    fn height(&self) -> u8 {
        HEIGHT
    }

    fn read_tiles(&self, tiles: &[Tile]) -> Result<Vec<Vec<u8>>, tlog_tiles::Error> {
        Ok(tiles.iter().map(|tile| self.0[&path(tile)].clone()).collect())
    }

    fn save_tiles(&self, _: &[Tile], _: &[Vec<u8>]) {}
}

/// The crate writes Go's paths, which also name the height.
fn path(tile: &Tile) -> String {
    tile.path().replace("tile/8/", "tile/")
}

/// Checks the bucket's note, and that its tiles prove leaves under it. Returns the note's size.
pub async fn assert_tiles_match_their_note(bucket: &Bucket, setup: &TestLog) -> u64 {
    let note = Note::from_bytes(&bucket.get("default/checkpoint").await.unwrap().unwrap()).unwrap();
    let key = VerifierKey::log("example.com/log", setup.key.public()).to_string();
    let (verified, _) = note
        .verify(&VerifierList::new(vec![Box::new(StandardVerifier::new(&key).unwrap())]))
        .unwrap();
    let checkpoint = Checkpoint::from_bytes(note.text()).unwrap();
    assert_eq!((verified.len(), checkpoint.origin()), (1, "example.com/log"));

    let (size, root, mut tiles) = (checkpoint.size(), *checkpoint.hash(), HashMap::new());
    for tile in Tile::new_tiles(HEIGHT, 0, size) {
        let hashes = bucket.get(&format!("default/{}", path(&tile))).await.unwrap();
        tiles.insert(
            path(&tile),
            hashes.unwrap_or_else(|| panic!("{} is missing", path(&tile))).to_vec(),
        );
    }
    let tiles = Tiles(tiles);
    let reader = TileHashReader::new(size, root, &tiles);
    for index in (0..size).rev().step_by(size as usize / 7 + 1) {
        let proof = tlog_tiles::prove_record(size, index, &reader).unwrap();
        let leaf = Hash(leaves(index..index + 1)[0].hash.0);
        tlog_tiles::check_record(&proof, size, root, index, leaf).unwrap();
    }
    size
}

#[tokio::test]
async fn notes_and_tiles_from_postgres_in_a_bucket_pass_an_independent_implementation() {
    let (postgres, s3, mut setup) = (Postgres::start(), S3::start().await, TestLog::new());
    setup.use_database(&postgres.database("log"));
    setup.env.extend(s3.env());
    let log = setup.start("--checkpoint-every 1 --checkpoint-bucket s3://evidence/c2sp");
    let (bucket, mut writer) = (s3.bucket("s3://evidence/c2sp"), setup.writer());
    // The last size has tiles in three tiers.
    for numbers in [0..1, 1..256, 256..66_000] {
        writer.append(&leaves(numbers.clone())).await;
        let name = format!("default/{}.json", numbers.end);
        eventually("the checkpoint is published", async || bucket.get(&name).await.unwrap()).await;
        let is_current = async || {
            (assert_tiles_match_their_note(&bucket, &setup).await == numbers.end).then_some(())
        };
        eventually("a note is published", async || bucket.get("default/checkpoint").await.unwrap())
            .await;
        eventually("it is the newest note", is_current).await;
    }

    // The log serves the same bytes itself.
    let note = fetch(&log.url("/published/default/checkpoint")).await;
    assert_eq!(note, bucket.get("default/checkpoint").await.unwrap().unwrap());
    let http = custody_plumbing::http::client(None).unwrap().build().unwrap();
    for name in ["tile/0/100", "tile/0/257.p/208", "tile/1/000", "tile/2/000.p/1"] {
        let served = http.get(log.url(&format!("/published/default/{name}"))).send().await.unwrap();
        assert_eq!(
            Some(served.bytes().await.unwrap()),
            bucket.get(&format!("default/{name}")).await.unwrap()
        );
    }
    let changed = Note::from_bytes(note.replace("66000", "66001").as_bytes()).unwrap();
    let key = VerifierKey::log("example.com/log", setup.key.public()).to_string();
    assert!(
        changed
            .verify(&VerifierList::new(vec![Box::new(StandardVerifier::new(&key).unwrap())]))
            .is_err()
    );
}
