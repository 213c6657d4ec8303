use super::*;

/// Case files as released versions wrote them. None of them is ever made again.
const FILES: [(&str, bool); 4] = [
    (include_str!("released/executed.case.json"), false),
    (include_str!("released/prerendered-executed.case.html"), true),
    (include_str!("released/prerendered-denied.case.html"), true),
    (include_str!("released/scripted-denied.case.html"), true),
];

fn failing(text: &str, is_page: bool) -> Vec<Check> {
    let mut checks = check_case(text, is_page, None).verification.checks;
    checks.retain(|check| !check.ok);
    checks
}

#[test]
fn every_released_case_file_still_verifies_whatever_its_line_ends() {
    for (text, is_page) in FILES {
        assert_eq!(failing(text, is_page), []);
        assert_eq!(failing(&text.replace('\n', "\r\n"), is_page), []);
    }
}

#[test]
fn the_page_that_is_written_today_is_on_record_for_later_versions() {
    let today = (Layout::Scripted, &*hash(STYLESHEET), &*hash(SCRIPT));
    assert!(RELEASED.contains(&today), "add {today:?} to RELEASED");
}

#[test]
fn a_change_of_any_one_place_that_shows_the_amount_fails() {
    for (text, is_page) in FILES {
        let places: Vec<_> = text.match_indices("4242").collect();
        assert!(!places.is_empty());
        for (at, _) in places {
            let changed = format!("{}{}", &text[..at], &text[at + 2..]);
            let found = check_case(&changed, is_page, None);
            assert!(!found.verification.ok, "byte {at}");
            assert!(found.answers.iter().all(|answer| !answer.text.starts_with("VERIFIED")));
        }
    }
}

#[test]
fn a_page_fails_with_any_addition_even_if_its_hashes_are_made_to_fit() {
    for (page, _) in FILES.into_iter().filter(|(_, is_page)| *is_page) {
        let appended = |start, end, more| {
            let old = between(page, start, end);
            let new = format!("{old}{more}");
            page.replace(old, &new).replace(&hash(old), &hash(&new))
        };
        for changed in [
            appended("<style>", "</style>", "h1::after { content: '42' }"),
            appended("<script>", "</script>", "document.title = '42';"),
            page.replace("</main>", "<p>42</p></main>"),
            page.replace("</body>", "<script>document.title = '42';</script></body>"),
        ] {
            let failing = failing(&changed, true);
            assert_eq!(failing[0].name, "page is exactly what its case data renders");
        }
    }
}

#[test]
fn a_case_verifies_although_its_maker_knew_fewer_checks() {
    let page = FILES[1].0;
    let count = between(page, "<h2>Checks<small>", "</small>").parse::<usize>().unwrap();
    let check = page.lines().find(|line| line.contains("</span>log inclusion proof")).unwrap();
    let earlier = page
        .replace(&format!("{check}\n"), "")
        .replace(&format!("<small>{count}<"), &format!("<small>{}<", count - 1))
        .replace(&format!(" {count} checks"), &format!(" {} checks", count - 1));
    assert_eq!(failing(&earlier, true), []);
}

#[test]
fn a_belief_that_the_receipt_does_not_name_fails_although_the_answers_fit_it() {
    let mut case = Case::parse(FILES[0].0, &mut Report::default()).unwrap();
    case.pack.consumed.unknown.push("approved-by-the-board".into());
    let forged = Case::new(case.pack, false, case.keys);
    assert_eq!(failing(&forged.to_json(), false)[0].name, "pack quotes its receipts");
}
