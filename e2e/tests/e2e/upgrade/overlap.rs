//! A new gateway that is started while one of the last release still uses its store.

use custody_e2e::Server;

use super::released_gateway;
use crate::store::payment_site::{PaymentSite, REFUND, refund};

fn start_waiting(site: &PaymentSite) -> Server {
    let mut new = Server::spawn(&mut site.command("gateway --config gateway.json --http --port 0"));
    new.wait_for_output("waiting for an older gateway to stop");
    new
}

#[tokio::test]
async fn a_new_gateway_gives_up_and_leaves_the_store_to_an_old_one_that_keeps_running() {
    let sites = PaymentSite::on_both();
    let pairs = sites.each_ref().map(|site| (released_gateway(site), start_waiting(site)));
    for ((_old, agent), mut new) in pairs {
        assert!(!new.wait().success());
        assert!(new.output().contains("stop all of those first"), "{}", new.output());
        let answer = agent.call(REFUND, refund(1)).await;
        assert!(!answer.is_error() && !answer.is_log_pending(), "{}", answer.0);
    }
}

#[tokio::test]
async fn new_gateways_start_once_the_old_one_has_stopped_or_died() {
    for stop in [|old: &mut Server| _ = old.terminate(), Server::kill] {
        for mut site in PaymentSite::on_both() {
            let _log = Server::start(&mut site.use_remote_log());
            let (mut old, agent) = released_gateway(&site);
            let mut replicas = [start_waiting(&site), start_waiting(&site)];
            let receipt = agent.call(REFUND, refund(1)).await.receipt().to_owned();
            stop(&mut old);
            replicas.iter_mut().for_each(|new| new.wait_for_output("the gateway listens"));
            assert!(site.ok("receipts list -o json").contains(&receipt));
        }
    }
}
