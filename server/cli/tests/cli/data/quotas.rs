//! What quotas do under default settings.

use consort_testkit::wait_until;

use super::consorts;
use crate::harness::cli_of;

#[test]
fn a_hard_quota_refuses_writes_and_a_soft_one_warns() {
    let mut ensemble = consorts().start();
    let cli = cli_of(&ensemble);
    cli.script("create /app\nsetquota -n 1 -N 2 /app\ncreate /app/a");
    cli.fails("create /app/b", 1, "QuotaExceeded");
    let warning = "/app holds 2 znodes, over its soft quota of 1";
    wait_until("the warning", || ensemble[1].log().contains(warning));
    assert!(!ensemble[1].log().contains("hard quota"));

    ensemble.kill();
    ensemble[1].configure("enforceQuota=false");
    ensemble.start();
    cli.ok("create /app/b");
}
