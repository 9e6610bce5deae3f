//! Every scenario, the longest first, so that none is left to run on its own at the end.

mod admission;
mod backup;
mod clients;
mod documented;
mod fit;
mod homes;
mod measure;
mod nodes;
mod release;
mod repair;
mod resize;
mod roll;
mod security;
mod sessions;

use crate::runner::{Kind, Scenario};

macro_rules! scenario {
    ($kind:ident, $area:ident::$function:ident) => {
        Scenario {
            name: concat!(stringify!($area), "::", stringify!($function)),
            kind: Kind::$kind,
            needs_lab: false,
            run: |namespace| Box::pin($area::$function(namespace)),
        }
    };
}

fn in_the_lab(scenario: Scenario) -> Scenario {
    Scenario { needs_lab: true, ..scenario }
}

pub fn all() -> Vec<Scenario> {
    vec![
        in_the_lab(scenario!(
            Contained,
            homes::a_copy_in_another_namespace_becomes_an_ensemble_of_its_own
        )),
        scenario!(Contained, security::certificates_and_their_ca_renew_with_no_restart),
        in_the_lab(scenario!(Contained, backup::a_scheduled_backup_restores_into_a_new_ensemble)),
        scenario!(Contained, clients::kazoo_and_java_keep_their_writes_when_pods_are_deleted),
        scenario!(Contained, security::deleted_secrets_are_reissued_with_no_restart),
        scenario!(Contained, repair::a_lost_quorum_waits_for_a_request_to_recover),
        in_the_lab(scenario!(
            Contained,
            repair::a_damaged_log_is_set_aside_and_a_second_waits_for_a_person
        )),
        scenario!(Contained, backup::a_backup_on_request_goes_to_a_claim),
        scenario!(Contained, repair::a_wiped_volume_is_rebuilt_from_the_quorum),
        scenario!(Contained, repair::a_deleted_ensemble_comes_back_with_its_data),
        scenario!(Contained, backup::a_zookeeper_directory_becomes_a_ready_ensemble),
        in_the_lab(scenario!(Contained, fit::claims_grow_once_their_class_allows_it)),
        scenario!(Contained, fit::pods_are_confined_and_observable_and_left_in_peace),
        in_the_lab(scenario!(
            Contained,
            security::clients_need_tls_and_a_password_once_both_are_required
        )),
        scenario!(Contained, homes::an_ensemble_at_home_restarts_for_no_change_of_record_or_object),
        in_the_lab(scenario!(
            Contained,
            documented::java_curator_and_kazoo_connect_as_the_manual_says
        )),
        scenario!(Contained, admission::bad_specs_are_refused_with_the_reason),
        scenario!(Contained, admission::the_examples_are_accepted_and_the_fields_explained),
        in_the_lab(scenario!(
            Alone,
            clients::curator_and_flink_run_through_a_resize_a_roll_and_a_dead_node
        )),
        scenario!(Alone, resize::voters_go_from_1_to_3_to_7_to_3),
        scenario!(Alone, roll::a_new_setting_reaches_observers_first_and_the_leader_last),
        scenario!(Alone, roll::a_bad_image_takes_one_member_until_it_is_reverted),
        scenario!(Alone, resize::observers_go_from_0_to_3_to_0),
        in_the_lab(scenario!(Alone, resize::a_resize_outlives_the_operator_that_began_it)),
        in_the_lab(scenario!(Alone, nodes::a_drain_takes_one_voter_and_is_refused_a_second)),
        in_the_lab(scenario!(Alone, nodes::a_leader_that_is_cut_off_acknowledges_nothing)),
        in_the_lab(scenario!(
            Alone,
            nodes::a_dead_node_stops_no_writes_and_its_member_is_replaced_on_request
        )),
        in_the_lab(scenario!(
            Alone,
            sessions::java_sessions_survive_the_node_of_the_leader_and_the_operator
        )),
        in_the_lab(scenario!(
            Alone,
            release::a_released_ensemble_is_upgraded_and_outlives_the_chart
        )),
        // It deletes the CRD, and so every Ensemble in the cluster.
        in_the_lab(scenario!(Alone, release::the_plain_manifests_do_the_main_job)),
        scenario!(Measurement, measure::apply_to_ready),
        scenario!(Measurement, measure::five_member_roll),
        in_the_lab(scenario!(Measurement, measure::killed_leader_to_status)),
        in_the_lab(scenario!(Measurement, measure::two_hundred_ensembles_and_one_that_hangs)),
    ]
}
