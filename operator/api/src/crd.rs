//! The CustomResourceDefinition, in the form in which the API server stores it.

use kube::CustomResourceExt;
use serde_json::{Map, Value, json};

use super::Ensemble;

/// Fields of Kubernetes' own types. Their inner descriptions would be most of the definition, and
/// `kubectl apply` can store only 256 KiB of it.
const KUBERNETES_TYPED: [&str; 9] = [
    "affinity",
    "clients",
    "conditions",
    "imagePullSecrets",
    "metrics",
    "resources",
    "securityContext",
    "tolerations",
    "topologySpreadConstraints",
];

/// The [definition](crd()) as a file for `kubectl apply`.
pub fn crd_yaml() -> Result<String, serde_yaml::Error> {
    let yaml = serde_yaml::to_string(&crd())?;
    Ok(format!("# Generated from operator/api by `make generate`.\n{yaml}"))
}

/// The definition to install. Unlike `Ensemble::crd()`, it has the rules for the whole resource,
/// and is small enough for `kubectl apply`.
pub fn crd() -> Value {
    let mut crd = json!(Ensemble::crd());
    remove_nulls(&mut crd);
    if let Some(names) = crd["spec"]["names"].as_object_mut() {
        names.retain(|_, value| *value != json!([]));
    }
    let schema = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    tidy(&mut schema["properties"]["spec"], Keep { descriptions: true, defaults: true });
    tidy(&mut schema["properties"]["status"], Keep { descriptions: true, defaults: false });
    schema["x-kubernetes-validations"] = json!([
        {
            "rule": "self.metadata.name.matches('^[a-z]([-a-z0-9]{0,34}[a-z0-9])?$')",
            "message": "the name must start with a letter and hold at most 36 lower-case letters, \
                        digits and '-', as the names of Services, pods and Jobs are made from it",
        },
        {
            // Going back to the claims' real size undoes a growth that their class refused.
            "rule": "!quantity(self.spec.storage.size).isLessThan(quantity(oldSelf.spec.storage.size)) \
                     || has(oldSelf.status) && has(oldSelf.status.storageSize) \
                     && !quantity(self.spec.storage.size).isLessThan(quantity(oldSelf.status.storageSize))",
            "message": "volumes cannot shrink; restore a backup into a new Ensemble instead",
            "fieldPath": ".spec.storage.size",
        },
    ]);
    crd.sort_all_objects();
    crd
}

/// What [`tidy`] leaves in a schema.
#[derive(Clone, Copy)]
struct Keep {
    descriptions: bool,
    defaults: bool,
}

/// Turns the schema that schemars derives, and those within it, into what the API server needs.
fn tidy(schema: &mut Value, keep: Keep) {
    let Some(schema) = schema.as_object_mut() else { return };
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        for (name, property) in properties {
            tidy_property(name, property, keep);
        }
    }
    for key in ["items", "additionalProperties"] {
        if let Some(inner) = schema.get_mut(key) {
            tidy(inner, keep);
        }
    }
    // Without this the API server keeps a `null`, which the rules would have to allow for.
    schema.remove("nullable");
    if !keep.descriptions {
        schema.remove("description");
    }
    if keep.defaults {
        tidy_default(schema);
    } else {
        schema.remove("default");
    }
    tidy_integer(schema);
}

/// A field of one of Kubernetes' own types keeps its own description, and loses those within it.
fn tidy_property(name: &str, property: &mut Value, keep: Keep) {
    let description = property["description"].as_str().map(|text| text.replace('\n', " "));
    let keeps_inner_descriptions = keep.descriptions && !KUBERNETES_TYPED.contains(&name);
    tidy(property, Keep { descriptions: keeps_inner_descriptions, ..keep });
    if keep.descriptions
        && let Some(description) = description
    {
        property["description"] = description.into();
    }
}

/// Keeps the default of a scalar, and builds that of an object from those of its fields. They are
/// spelled out because the API server checks an object's default against the rules as it stands,
/// without filling in its fields.
fn tidy_default(schema: &mut Map<String, Value>) {
    match schema.get("default") {
        Some(Value::Object(_)) => {
            let defaults = defaults_of_fields(schema);
            if defaults.is_empty() {
                schema.remove("default");
            } else {
                schema.insert("default".into(), defaults.into());
            }
        }
        Some(Value::Array(_)) => {
            schema.remove("default");
        }
        _ => {}
    }
}

fn defaults_of_fields(schema: &Map<String, Value>) -> Map<String, Value> {
    let Some(Value::Object(properties)) = schema.get("properties") else { return Map::new() };
    properties
        .iter()
        .filter_map(|(name, property)| Some((name.clone(), property.get("default")?.clone())))
        .collect()
}

/// Gives an integer a format that Kubernetes knows, and bounds that are whole numbers.
fn tidy_integer(schema: &mut Map<String, Value>) {
    let format = schema.get("format").and_then(Value::as_str).unwrap_or_default();
    if format == "int32" || format.starts_with("uint") {
        schema.insert("format".into(), "int32".into());
        // The API server does not enforce the format, and one unreadable Ensemble would fail
        // every list.
        schema.entry("minimum").or_insert(i32::MIN.into());
        schema.entry("maximum").or_insert(i32::MAX.into());
    }
    for bound in ["minimum", "maximum"] {
        if let Some(number) = schema.get(bound).and_then(Value::as_f64) {
            schema.insert(bound.into(), (number as i64).into());
        }
    }
}

/// Optional fields come out as `"default": null`, which the API server would not store.
fn remove_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_nulls),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(remove_nulls);
        }
        _ => {}
    }
}
