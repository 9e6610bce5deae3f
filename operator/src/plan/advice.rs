//! What the operator tells people: what they can do, and why it refuses what they asked for.

use std::fmt;

use crate::api::request;

/// The part of a request that accepts a survivor which is behind another, as in `POD/even-if-behind`.
pub(super) const EVEN_IF_BEHIND: &str = "even-if-behind";

/// A way out that only a person may take, mostly because it can lose data.
///
/// It displays as a sentence. One that suggests an annotation ends with it, ready to be copied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Advice {
    /// Ask for a forced recovery.
    Recover {
        /// The pod of the voter whose log reaches furthest.
        pod: String,
        /// The pod of an observer whose log reaches further still, if there is one.
        observer_ahead: Option<String>,
    },
    /// Ask for a member to be rebuilt on a new volume.
    Replace {
        /// The member's pod.
        pod: String,
    },
    /// Delete the record, so that the operator looks at every volume anew. After a forced recovery
    /// that came to nothing, the other voters still hold the old history.
    DeleteRecord {
        /// The name of the ConfigMap that holds it.
        config_map: String,
    },
    /// Give up on these volumes, and start a new Ensemble from a backup.
    RestoreBackup,
    /// Keep a volume from being deleted along with its terminating claim.
    RetainVolume,
}

impl Advice {
    /// The value of the annotation that follows this advice, if one does.
    pub fn request(&self) -> Option<String> {
        match self {
            Self::Recover { pod, observer_ahead: Some(_) } => {
                Some(format!("{pod}/{EVEN_IF_BEHIND}"))
            }
            Self::Recover { pod, observer_ahead: None } | Self::Replace { pod } => {
                Some(pod.clone())
            }
            Self::DeleteRecord { .. } | Self::RestoreBackup | Self::RetainVolume => None,
        }
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let value = self.request().unwrap_or_default();
        match self {
            Self::Recover { observer_ahead, .. } => {
                f.write_str("To recover by force, at the risk of losing recent writes")?;
                if let Some(observer) = observer_ahead {
                    write!(f, ", including some that {observer} holds")?;
                }
                write!(f, ", annotate the Ensemble {}={value}", request::RECOVER)
            }
            Self::Replace { .. } => write!(
                f,
                "To delete its volume and rebuild it, annotate the Ensemble {}={value}",
                request::REPLACE
            ),
            Self::DeleteRecord { config_map } => write!(
                f,
                "To start over, delete ConfigMap {config_map}. The operator then uses any data on \
                 the other volumes, or else spec.restore, or else starts empty. Members then take \
                 the operator's image, unless the spec names one"
            ),
            Self::RestoreBackup => f.write_str("Restore a backup into a new Ensemble"),
            Self::RetainVolume => {
                f.write_str("Set the reclaim policy of its PersistentVolume to Retain")
            }
        }
    }
}

/// Why a request is not carried out. It displays as the end of "Not doing that: ...".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// A backup was asked for, with nowhere to put it.
    #[error("spec.backup is not set")]
    NoBackupTarget,
    /// The pod to replace is not in the spec, or has no volume to replace.
    #[error("no member with a claim has that name")]
    NoSuchMember,
    /// The voter to replace is one of only one or two.
    #[error("without it, the other voters have no quorum to rebuild it from")]
    TooFewVoters,
    /// The pod to recover from is an observer's, or no member's.
    #[error("that is not the name of a voter's pod")]
    NotAVoter,
    /// A forced recovery could lose writes that the ensemble can still keep.
    #[error("the ensemble has a quorum, or may have")]
    MayHaveQuorum,
    /// A forced recovery stops every pod, and the survivor's volume would go with its pod.
    #[error("its claim has been deleted, so stopping it would lose its data")]
    SurvivorClaimTerminating,
    /// Nothing is known of the data of the member to recover from.
    #[error("that member does not answer")]
    SurvivorSilent,
    /// The member to recover from is empty, or holds another ensemble's data.
    #[error("that member holds none of this ensemble's data")]
    SurvivorWithoutData,
    /// Another member holds writes that recovering from this one would lose.
    #[error(
        "it got to zxid {zxid:#x}, and {ahead} to {ahead_zxid:#x}. To give up the writes in \
         between, ask for {pod}/{EVEN_IF_BEHIND}"
    )]
    SurvivorBehind {
        /// The pod that the request names.
        pod: String,
        /// The end of its log.
        zxid: u64,
        /// The pod of the member that got furthest.
        ahead: String,
        /// The end of that member's log.
        ahead_zxid: u64,
    },
}
