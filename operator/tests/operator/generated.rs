//! Files that are made from others. `make generate` rewrites them.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use consort_operator::api::{crd, crd_yaml};
use serde_json::Value;

pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

#[test]
fn generated_files_are_current() {
    let definition = crd_yaml().unwrap();
    check("crds/ensembles.yaml", &definition);
    check("charts/consort-operator/files/ensembles.yaml", &definition);
    check("docs/ensemble.md", &reference());
    let header = "# Generated from charts/consort-operator by `make generate`.\n";
    let namespace = "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: consort-system\n";
    check("manifests/install.yaml", &[header, namespace, &helm_template(&[]).unwrap()].concat());
}

#[test]
fn the_definition_fits_the_annotation_in_which_kubectl_apply_keeps_it() {
    assert!(crd().to_string().len() < 256 * 1024);
}

#[test]
fn the_definition_admits_no_number_that_the_operator_could_not_read() {
    let spec = &crd()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    let spread = &spec["properties"]["pod"]["properties"]["topologySpreadConstraints"];
    assert_eq!(spread["items"]["properties"]["maxSkew"]["maximum"], i32::MAX);
}

fn check(path: &str, wanted: &str) {
    let file = Path::new(ROOT).join(path);
    if env::var_os("CONSORT_GENERATE").is_some() {
        fs::write(&file, wanted).unwrap();
    }
    assert!(fs::read_to_string(file).unwrap() == wanted, "{path} is stale: run `make generate`");
}

/// The chart's manifests with these `--set` values, or Helm's complaint.
pub fn helm_template(values: &[&str]) -> Result<String, String> {
    let output = Command::new("helm")
        .current_dir(ROOT)
        .args(["template", "consort", "charts/consort-operator", "--namespace=consort-system"])
        .arg("--kube-version=1.33.0")
        .args(values.iter().map(|value| format!("--set={value}")))
        .output()
        .expect("helm is missing: run the tests through scripts/with-tools");
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn reference() -> String {
    let mut page = String::from(
        "<!-- Generated from operator/api by `make generate`. -->\n\
         # The Ensemble resource\n\n\
         These are the fields of `consort.dev/v1alpha1`, kind `Ensemble`. `kubectl explain ensemble.spec` \
         gives the same text,\nand [Kubernetes](kubernetes.md) shows them in use.\n",
    );
    let fields = &crd()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
    for part in ["spec", "status"] {
        section(&mut page, part, &fields[part]);
    }
    page
}

fn section(page: &mut String, path: &str, schema: &Value) {
    let fields = || schema["properties"].as_object().into_iter().flatten();
    write!(
        page,
        "\n## {path}\n\n| Field | Type | Default | Meaning |\n| --- | --- | --- | --- |\n"
    )
    .unwrap();
    for (name, field) in fields() {
        let is_required =
            schema["required"].as_array().is_some_and(|all| all.contains(&name.as_str().into()));
        let default = match &field["default"] {
            _ if is_required => "required".into(),
            Value::Null | Value::Object(_) => String::new(),
            value => format!("`{value}`"),
        };
        let meaning = field["description"]
            .as_str()
            .unwrap_or_else(|| panic!("{path}.{name} has no description"));
        writeln!(page, "| `{name}` | {} | {default} | {meaning} |", type_of(field)).unwrap();
    }
    for (name, field) in fields() {
        let inner = field.get("items").unwrap_or(field);
        // Kubernetes' own types come without descriptions, and observers' pods repeat `spec.pod`.
        let mut described = inner["properties"].as_object().into_iter().flatten();
        if described.any(|(_, it)| it["description"].is_string()) && path != "spec.observers" {
            section(page, &format!("{path}.{name}"), inner);
        }
    }
}

fn type_of(field: &Value) -> String {
    if let Some(choices) = field["enum"].as_array() {
        return Vec::from_iter(
            choices.iter().filter_map(Value::as_str).map(|it| format!("`{it}`")),
        )
        .join(", ");
    }
    match (field.get("items"), field.get("additionalProperties")) {
        (Some(item), _) => format!("list of {}s", type_of(item)),
        (_, Some(value)) => format!("map of {}s", type_of(value)),
        _ => field["type"].as_str().unwrap_or_default().into(),
    }
}
