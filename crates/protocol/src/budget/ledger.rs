//! The accounting of the memory budget. Nothing here blocks.
//!
//! One half of the budget is shared. An account may hold as much of it as it leaves free, so however
//! much some accounts ask for, there is always some for the next.
//!
//! The other half is the overflow, for a request that outgrows its account's share. Only one request
//! at a time grows there. That one waits for no other, so requests that each hold a part of what they
//! need cannot block each other for good.

use std::collections::HashMap;

use custody_evidence::Digest;

/// Names a request in the ledger.
pub type Id = u64;

#[derive(Default)]
pub struct Ledger {
    /// The size of each half.
    half: usize,
    shared: usize,
    overflow: usize,
    /// The request that may grow in the overflow.
    growing: Option<Id>,
    accounts: HashMap<Digest, Account>,
    requests: HashMap<Id, Request>,
    last_id: Id,
}

#[derive(Default)]
struct Account {
    requests: usize,
    shared: usize,
    /// Its one request in the overflow. A client that reads no answers can pile up no more there.
    in_overflow: Option<Id>,
}

struct Request {
    account: Digest,
    bytes: usize,
}

impl Ledger {
    pub fn set_size(&mut self, bytes: usize) {
        self.half = bytes / 2;
    }

    pub fn size(&self) -> usize {
        2 * self.half
    }

    pub fn in_use(&self) -> usize {
        self.shared + self.overflow
    }

    /// The most that one request can hold: the overflow, and the share of a lone account.
    pub fn largest(&self) -> usize {
        self.half + self.half / 2
    }

    /// Adds a request that holds nothing yet.
    pub fn open(&mut self, account: Digest) -> Id {
        self.last_id += 1;
        self.accounts.entry(account).or_default().requests += 1;
        self.requests.insert(self.last_id, Request { account, bytes: 0 });
        self.last_id
    }

    pub fn close(&mut self, id: Id) {
        self.shrink(id, 0);
        let key = self.requests.remove(&id).expect("a request is closed once").account;
        let account = self.accounts.get_mut(&key).expect("a request has an account");
        account.requests -= 1;
        if account.requests == 0 {
            self.accounts.remove(&key);
        }
    }

    pub fn held(&self, id: Id) -> usize {
        self.requests[&id].bytes
    }

    /// What all requests of an account hold. It must have one.
    pub fn bytes_of_account(&self, account: Digest) -> usize {
        let account = &self.accounts[&account];
        account.shared + account.in_overflow.map_or(0, |id| self.held(id))
    }

    /// Lets a request hold at least `bytes`, if it may.
    pub fn grow(&mut self, id: Id, bytes: usize) -> bool {
        self.grow_in_share(id, bytes) || self.grow_in_overflow(id, bytes)
    }

    /// As [`Ledger::grow`], but never moves the request to the overflow.
    pub fn grow_in_share(&mut self, id: Id, bytes: usize) -> bool {
        let free = self.free(self.shared, self.overflow);
        let (request, account) = find(&mut self.requests, &mut self.accounts, id);
        let more = bytes.saturating_sub(request.bytes);
        if more > 0 && (account.in_overflow == Some(id) || account.shared + 2 * more > free) {
            return false;
        }
        request.bytes += more;
        account.shared += more;
        self.shared += more;
        true
    }

    fn grow_in_overflow(&mut self, id: Id, bytes: usize) -> bool {
        let request = &self.requests[&id];
        let account = &self.accounts[&request.account];
        let is_there = account.in_overflow == Some(id);
        // A new request can wait for its account's others to end, and holds nothing meanwhile.
        let needs_it = request.bytes > 0 || account.shared == 0;
        let may_enter = needs_it && account.in_overflow.is_none();
        if !(is_there || may_enter) || self.growing.is_some_and(|other| other != id) {
            return false;
        }
        let moved = if is_there { 0 } else { request.bytes };
        let (shared, overflow) =
            (self.shared - moved, self.overflow + moved + bytes - request.bytes);
        // What does not fit in the overflow is taken from the account's share.
        let spilled = overflow.saturating_sub(self.half);
        if spilled > 0 && account.shared - moved + spilled > self.free(shared, overflow) {
            return false;
        }
        let (request, account) = find(&mut self.requests, &mut self.accounts, id);
        (request.bytes, account.in_overflow) = (bytes, Some(id));
        account.shared -= moved;
        (self.shared, self.overflow, self.growing) = (shared, overflow, Some(id));
        true
    }

    /// Leaves a request at most `bytes`. Another may then grow in the overflow.
    pub fn shrink(&mut self, id: Id, bytes: usize) {
        let (request, account) = find(&mut self.requests, &mut self.accounts, id);
        let less = request.bytes.saturating_sub(bytes);
        request.bytes -= less;
        if account.in_overflow == Some(id) {
            self.overflow -= less;
            self.growing.take_if(|growing| *growing == id);
            account.in_overflow.take_if(|_| request.bytes == 0);
        } else {
            self.shared -= less;
            account.shared -= less;
        }
    }

    /// What would be free of the shared half, with these totals.
    fn free(&self, shared: usize, overflow: usize) -> usize {
        self.half.saturating_sub(shared + overflow.saturating_sub(self.half))
    }
}

fn find<'a>(
    requests: &'a mut HashMap<Id, Request>,
    accounts: &'a mut HashMap<Digest, Account>,
    id: Id,
) -> (&'a mut Request, &'a mut Account) {
    let request = requests.get_mut(&id).expect("the request is open");
    let account = accounts.get_mut(&request.account).expect("a request has an account");
    (request, account)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ledger() -> Ledger {
        Ledger { half: 1000, ..Ledger::default() }
    }

    /// Opens requests of `bytes` for an account until one is refused, and gives those that were not.
    fn fill(ledger: &mut Ledger, account: &str, bytes: usize) -> Vec<Id> {
        let mut admit = || {
            let id = ledger.open(Digest::of(account));
            ledger.grow(id, bytes).then_some(id).or_else(|| {
                ledger.close(id);
                None
            })
        };
        std::iter::from_fn(&mut admit).collect()
    }

    #[test]
    fn each_account_leaves_as_much_as_it_takes() {
        let mut ledger = ledger();
        let taken = ["a", "b", "c"].map(|account| fill(&mut ledger, account, 10).len());
        assert_eq!(taken, [50, 25, 12]);
    }

    #[test]
    fn requests_that_all_need_more_get_it_in_turn() {
        let mut ledger = ledger();
        let mut waiting = [fill(&mut ledger, "a", 100), fill(&mut ledger, "b", 100)].concat();
        while !waiting.is_empty() {
            let grown: Vec<_> = waiting.extract_if(.., |id| ledger.grow(*id, 900)).collect();
            assert_eq!(grown.len(), 1);
            ledger.close(grown[0]);
        }
        assert_eq!((ledger.in_use(), ledger.accounts.len()), (0, 0));
    }

    #[test]
    fn the_largest_request_leaves_room_for_others() {
        let mut ledger = ledger();
        let id = ledger.open(Digest::of("a"));
        assert!(!ledger.grow(id, ledger.largest() + 1));
        assert!(ledger.grow(id, ledger.largest()));
        assert_eq!(fill(&mut ledger, "b", 10).len(), 25);
    }

    #[test]
    fn an_unread_answer_keeps_only_its_own_account_from_the_overflow() {
        let mut ledger = ledger();
        let (own, other) = (fill(&mut ledger, "a", 100), fill(&mut ledger, "b", 100));
        assert!(ledger.grow(own[0], 900) && !ledger.grow(other[0], 800));
        ledger.shrink(own[0], 200);
        assert!(!ledger.grow(own[1], 800) && ledger.grow(other[0], 800));
    }

    #[test]
    fn no_order_of_requests_holds_more_than_the_budget() {
        let (mut ledger, mut open) = (ledger(), Vec::new());
        for step in 0..20_000_u32 {
            let [choice, account, which, high, low, ..] = Digest::of(step.to_be_bytes()).0;
            let bytes = usize::from(u16::from_be_bytes([high, low])) % (2 << (choice % 11));
            let at = usize::from(which) % open.len().max(1);
            match (choice % 4, open.get(at)) {
                (0, Some(_)) => ledger.close(open.swap_remove(at)),
                (1, Some(id)) => _ = ledger.grow(*id, bytes),
                (2, Some(id)) => ledger.shrink(*id, bytes),
                _ => open.push(ledger.open(Digest::of([account % 5]))),
            }
            let held: usize = ledger.requests.values().map(|request| request.bytes).sum();
            assert!(held == ledger.in_use() && held <= ledger.size(), "{held} at step {step}");
        }
    }
}
