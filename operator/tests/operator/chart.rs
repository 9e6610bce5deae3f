use serde::Deserialize;
use serde_json::{Value, json};

use crate::generated::helm_template;

fn objects(values: &[&str]) -> Vec<Value> {
    let text = helm_template(values).unwrap();
    serde_yaml::Deserializer::from_str(&text).map(|it| Value::deserialize(it).unwrap()).collect()
}

fn of_kind<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| object["kind"] == kind)
}

#[test]
fn an_operator_of_named_namespaces_gets_no_right_outside_them() {
    let objects = objects(&["watchNamespaces={a,b}", "readNodes=false"]);
    assert_eq!(of_kind(&objects, "ClusterRoleBinding").count(), 0);
    let mut bound = Vec::from_iter(
        of_kind(&objects, "RoleBinding").map(|it| it["metadata"]["namespace"].as_str().unwrap()),
    );
    bound.sort();
    assert_eq!(bound, ["a", "b", "consort-system"]);
    let pod = &of_kind(&objects, "Deployment").next().unwrap()["spec"]["template"]["spec"];
    assert!(
        pod["containers"][0]["args"]
            .as_array()
            .unwrap()
            .ends_with(&[json!("--watch=a"), json!("--watch=b")])
    );
}

#[test]
fn extra_labels_cannot_take_the_pods_from_their_deployment() {
    let objects = objects(&[r"podLabels.app\.kubernetes\.io/name=other", "podLabels.team=a: b"]);
    let deployment = of_kind(&objects, "Deployment").next().unwrap();
    let labels = &deployment["spec"]["template"]["metadata"]["labels"];
    assert_eq!(labels["app.kubernetes.io/name"], "consort-operator");
    assert_eq!(labels["team"], "a: b");
}

#[test]
fn misspelt_and_malformed_values_are_refused() {
    for (value, named) in
        [("replica=2", "replica"), ("log.format=xml", "format"), ("image.tag=a b", "tag")]
    {
        assert!(helm_template(&[value]).unwrap_err().contains(named), "{value}");
    }
}

#[test]
fn two_replicas_must_spread_over_nodes_unless_the_user_spreads_them_otherwise() {
    let deployment = |values| of_kind(&objects(values), "Deployment").next().unwrap().clone();
    let spread = |deployment: &Value| {
        deployment["spec"]["template"]["spec"]["topologySpreadConstraints"].clone()
    };
    let default = deployment(&[]);
    assert_eq!(default["spec"]["replicas"], 2);
    assert_eq!(spread(&default)[0]["topologyKey"], "kubernetes.io/hostname");
    assert_eq!(spread(&default)[0]["whenUnsatisfiable"], "DoNotSchedule");
    assert_eq!(spread(&default)[0]["labelSelector"], default["spec"]["selector"]);

    let own = deployment(&["topologySpreadConstraints[0].topologyKey=rack"]);
    assert_eq!(spread(&own), json!([{"topologyKey": "rack"}]));
}
