//! Tests of the publisher together with a witness.

use std::fs;

use custody_evidence::encoding::base64;
use custody_evidence::merkle::Nodes;
use custody_evidence::note::{NoteHead, VerifierKey};
use custody_evidence::published::Checkpoint;
use custody_evidence::{Digest, Time};
use custody_log_client::Log as _;
use custody_log_client::witness::{self, Config, Settings, Target, Verdict, Witness};

use super::*;
use crate::publisher::Publisher;
use crate::testing::{leaves, tree_of};
use crate::{PushWitness, Schedule};

fn witness_in(dir: &TempDir, key: &PrivateKey) -> Arc<Witness> {
    Arc::new(Witness::open(Settings::new(key.clone(), dir.path())).unwrap())
}

async fn verdicts(witness: &Witness, target: &Target) -> Vec<(String, Verdict)> {
    let trees = witness.follow(target).await.trees;
    trees.into_iter().map(|tree| (tree.status.tenant, tree.verdict)).collect()
}

#[tokio::test]
async fn a_witness_follows_the_index_and_remembers_across_a_restart() {
    let (log, dir, key) =
        (TestServer::start().await, TempDir::new().unwrap(), PrivateKey::generate());
    let (target, witness) = (Target::new(log.url.clone()), witness_in(&dir, &key));
    assert!(matches!(verdicts(&witness, &target).await[0].1, Verdict::Unavailable(_)));
    assert!(Witness::open(Settings::new(key.clone(), dir.path())).is_err());

    log.client().append(&leaves(0..3), None).await.unwrap();
    log.service.publish_now().await.unwrap();
    assert_eq!(verdicts(&witness, &target).await, [("default".into(), Verdict::Countersigned(3))]);
    let copy: Checkpoint =
        serde_json::from_slice(&fs::read(dir.path().join("default/3.json")).unwrap()).unwrap();
    assert_eq!(copy.envelope.signers(&[log.key.public(), key.public()]).len(), 2);

    drop(witness);
    log.put_tenant("acme", json!({})).await;
    log.service.publish_now().await.unwrap();
    let witness = witness_in(&dir, &key);
    let expected =
        [("acme".into(), Verdict::Countersigned(0)), ("default".into(), Verdict::Unchanged(3))];
    assert_eq!(verdicts(&witness, &target).await, expected);

    fs::write(dir.path().join("default/state.json"), "{").unwrap();
    assert!(
        matches!(&verdicts(&witness, &target).await[1].1, Verdict::Unavailable(why) if why.contains("damaged"))
    );
}

#[tokio::test]
async fn another_key_or_log_id_is_one_alarm_that_stays() {
    let (log, dir) = (TestServer::start().await, TempDir::new().unwrap());
    let renamed = TestServer::with(|options| options.log_id = None).await;
    let witness = witness_in(&dir, &PrivateKey::generate());
    let config = |url: &Url, keys| Config {
        logs: vec![Target { keys, ..Target::new(url.clone()) }],
        c2sp_logs: vec![],
    };
    log.service.publish_now().await.unwrap();
    renamed.service.publish_now().await.unwrap();
    witness.round(&config(&log.url, vec![])).await;
    for (keys, words) in
        [(vec![log.key.public()], "none of the log's keys"), (vec![], "log id changed")]
    {
        for _ in 0..2 {
            let round = witness.round(&config(&renamed.url, keys.clone())).await.remove(0);
            assert!(
                matches!(&round.trees[0].verdict, Verdict::Refused(why) if why.contains(words))
            );
        }
    }
    let names =
        fs::read_dir(dir.path().join("default")).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(names.filter(|name| name.to_string_lossy().starts_with("ALARM-")).count(), 2);

    witness.round(&config(&log.url, vec![])).await;
    fs::write(dir.path().join("default/notes.json"), "{}").unwrap();
    let url = serve(witness::router(witness)).await;
    let get = async |path| send(log.http.get(url.join(path).unwrap())).await;
    assert!(
        get("status").await.1["logs"][0]["tenants"][0]["alarm"]
            .as_str()
            .unwrap()
            .contains("log id")
    );
    assert_eq!(get("default/ALARM.json").await.1["tenant"], "default");
    for path in ["default/notes.json", ".lock", "default/%2e%2e%2fdefault/state.json"] {
        assert_eq!(get(path).await.0, 404, "{path}");
    }
}

#[tokio::test]
async fn a_quiet_tree_gets_only_heartbeats_and_a_grown_one_waits_its_turn() {
    for (heartbeat, is_renewed) in [(Duration::from_secs(3600), false), (Duration::ZERO, true)] {
        let schedule = Schedule { every: Duration::from_secs(3600), heartbeat };
        let log = TestServer::with(|options| options.schedule = schedule).await;
        let latest =
            async || log.service.registry.latest_checkpoint("default").await.unwrap().unwrap();
        log.service.publish_now().await.unwrap();
        let first = latest().await;
        // Heads are dated to the millisecond.
        tokio::time::sleep(Duration::from_millis(2)).await;
        log.service.publish_now().await.unwrap();
        assert_eq!(latest().await != first, is_renewed);
        log.client().append(&leaves(0..1), None).await.unwrap();
        log.service.publish_with(schedule).await.unwrap();
        assert_eq!(latest().await.tree_size, u64::from(is_renewed));
        assert_eq!(
            log.reader().checkpoints(None).await.unwrap().len(),
            1 + usize::from(is_renewed)
        );
    }
}

#[tokio::test]
async fn publishing_goes_on_after_the_clock_has_been_ahead() {
    let log = TestServer::start().await;
    let latest = async || log.service.registry.latest("default").await.unwrap().unwrap();
    log.service.publish_now().await.unwrap();
    let mut ahead = latest().await;
    ahead.signed.head.timestamp = Time::now().plus(Duration::from_hours(1));
    ahead.signed.envelope = Arc::new(ahead.signed.head.sign(&log.key));
    log.service.registry.save_checkpoint(&ahead).await.unwrap();

    log.client().append(&leaves(0..1), None).await.unwrap();
    log.service.publish_with(Schedule::default()).await.unwrap();
    let head = latest().await.signed.head;
    assert!(head.tree_size == 1 && head.timestamp < ahead.signed.head.timestamp, "{head:?}");
}

#[tokio::test]
async fn pushed_checkpoints_keep_their_cosignatures_though_one_witness_is_broken() {
    let dir = TempDir::new().unwrap();
    let witness = witness_in(&dir, &PrivateKey::generate());
    let good = PushWitness {
        key: witness.verifier_key(),
        url: serve(witness::router(witness.clone())).await,
    };
    let key = VerifierKey::witness("liar", PrivateKey::generate().public());
    let liar = PushWitness {
        key,
        url: serve(Router::new().fallback(async || "\u{2014} liar AAAAAAAA\n")).await,
    };
    let log = TestServer::with(|options| options.witnesses = vec![liar, good.clone()]).await;
    let host = log.reader().checkpoints_host(None).unwrap();
    log.service.publish_now().await.unwrap();
    assert_eq!(host.note("default").await.unwrap().signatures.len(), 1);

    // Following the log is how the witness comes to know its origin.
    witness.follow(&Target::new(log.url.clone())).await;
    for size in [0, 5, 300] {
        log.client().append(&leaves(0..size), Some(0)).await.unwrap();
        log.service.publish_now().await.unwrap();
        let note = host.note("default").await.unwrap();
        assert_eq!((NoteHead::read(&note).unwrap().tree.0, note.signatures.len()), (size, 2));
        assert!(note.signature_of(&good.key).is_some());
        // A restarted log does not know where its witnesses are, and is told.
        *log.service.publisher.lock().await =
            Publisher::new(&log.service.options.witnesses).unwrap();
    }
}

#[tokio::test]
async fn add_checkpoint_answers_as_specified_and_of_racing_forks_one_wins() {
    let (dir, log_key) = (TempDir::new().unwrap(), PrivateKey::generate());
    let witness = witness_in(&dir, &PrivateKey::generate());
    witness.accept(&[VerifierKey::log("log", log_key.public())]);
    let url = serve(witness::router(witness)).await.join("add-checkpoint").unwrap();
    let client = http::client(None).unwrap().build().unwrap();
    let push = async |origin: &str, key: &PrivateKey, old: u64, tree: &[Digest]| {
        let size = tree.len() as u64;
        let note =
            NoteHead { origin: origin.into(), tree: (size, tree.root(size).unwrap()) }.sign(key);
        let proof: String =
            tree.consistency(old, size).unwrap().iter().map(|hash| base64(hash.0) + "\n").collect();
        let answer = client
            .post(url.clone())
            .body(format!("old {old}\n{proof}\n{note}"))
            .send()
            .await
            .unwrap();
        (answer.status().as_u16(), answer.text().await.unwrap())
    };
    let tree = |numbers| leaves(numbers).iter().map(|leaf| leaf.hash).collect::<Vec<_>>();
    assert_eq!(push("other", &log_key, 0, &tree(0..3)).await.0, 404);
    assert_eq!(push("log", &PrivateKey::generate(), 0, &tree(0..3)).await.0, 403);
    assert_eq!(push("log", &log_key, 4, &tree(0..3)).await.0, 400);
    assert_eq!(push("log", &log_key, 0, &tree(0..3)).await.0, 200);
    assert_eq!(push("log", &log_key, 0, &tree(0..5)).await, (409, "3\n".into()));
    assert_eq!(push("log", &log_key, 3, &tree(1..6)).await.0, 422);
    assert_eq!(push("log", &log_key, 3, &tree(1..4)).await.0, 422);
    assert_eq!(client.post(url.clone()).body("old 3\n").send().await.unwrap().status(), 400);

    let forks: Vec<_> = (10..18).map(|n| [tree(0..3), tree(n..n + 1)].concat()).collect();
    let answers =
        futures_util::future::join_all(forks.iter().map(|fork| push("log", &log_key, 3, fork)))
            .await;
    assert_eq!(answers.iter().filter(|(status, _)| *status == 200).count(), 1);
    let kept =
        fs::read_to_string(dir.path().join(format!("{}/checkpoint", Digest::of("log")))).unwrap();
    assert!(answers.iter().any(|(status, line)| *status == 200 && kept.ends_with(line)));
}

#[tokio::test]
async fn a_witness_signs_no_fork_whether_it_is_pushed_before_or_after_the_other_is_fetched() {
    for is_pushed_first in [false, true] {
        let (log, dir) = (TestServer::start().await, TempDir::new().unwrap());
        let witness = witness_in(&dir, &PrivateKey::generate());
        witness.accept(&[VerifierKey::log("example.com/log", log.key.public())]);
        let url = serve(witness::router(witness.clone())).await.join("add-checkpoint").unwrap();
        log.client().append(&leaves(0..2), None).await.unwrap();
        log.service.publish_now().await.unwrap();
        log.client().append(&leaves(2..3), None).await.unwrap();
        let fork = NoteHead { origin: "example.com/log".into(), tree: tree_of(&leaves(7..10)) };
        let push = send(log.http.post(url).body(format!("old 0\n\n{}", fork.sign(&log.key))));
        let target = Target::new(log.url.clone());
        if is_pushed_first {
            assert_eq!(push.await.0, 200);
            let verdict = verdicts(&witness, &target).await.remove(0).1;
            assert!(
                matches!(&verdict, Verdict::Refused(why) if why.contains("pushed")),
                "{verdict}"
            );
            assert!(!dir.path().join("default/latest.json").exists());
        } else {
            assert_eq!(verdicts(&witness, &target).await[0].1, Verdict::Countersigned(2));
            assert_eq!(push.await.0, 422);
        }
    }
}
