//! Runs each `sh` block of docs/recipes.md, and expects the `text` block that follows it.

use consort_testkit::{Running, succeeded};

use crate::harness::{cli_of, consort, servers};

#[test]
fn every_recipe_prints_what_the_page_says() {
    let page = include_str!("../../../../docs/recipes.md");
    let blocks: Vec<_> = page.split("```").skip(1).step_by(2).collect();
    assert!(blocks.len() >= 8 && blocks.len() % 2 == 0);
    let server = servers(consort()).start();
    for pair in blocks.chunks(2) {
        let mut bash = cli_of(&server).program("bash");
        bash.current_dir(server.dir()).args(["-ec", pair[0].strip_prefix("sh\n").unwrap()]);
        let printed = succeeded(Running::start(bash).finish());
        assert_eq!(printed.trim_end(), pair[1].strip_prefix("text\n").unwrap().trim_end());
    }
}
