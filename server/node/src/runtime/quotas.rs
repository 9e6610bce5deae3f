//! Warns of subtrees that are past a quota, which is all that a soft quota does.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::runtime::handle::Handle;

/// Looking now and then costs writes nothing, and a subtree at its limit cannot flood the log.
const PERIOD: Duration = Duration::from_secs(5);
const MOST_REPORTED: usize = 100;

/// Says so once each time that a limit is found to have been passed.
pub(super) async fn warn_of_exceeded(member: Handle) {
    let mut reported = BTreeSet::new();
    loop {
        let exceeded = member.service().inspect(|it| it.tree.exceeded_quotas(MOST_REPORTED));
        let earlier = std::mem::take(&mut reported);
        for quota in exceeded {
            let limit = (quota.path.clone(), quota.unit, quota.is_hard);
            if !earlier.contains(&limit) {
                tracing::warn!("{quota}");
            }
            reported.insert(limit);
        }
        tokio::time::sleep(PERIOD).await;
    }
}
