//! Digests and comparisons of Kubernetes objects, by way of their JSON.

use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// Ten hexadecimal digits that tell `value` from others. Fields that are null, false or empty do
/// not count, so a release that adds such a field to the API changes no digest.
pub fn digest(value: impl Serialize) -> String {
    let mut value = json!(value);
    remove_unset_fields(&mut value);
    value.sort_all_objects();
    sha256(value.to_string().as_bytes())[..10].to_owned()
}

/// The SHA-256 of `bytes`, in hexadecimal.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Whether `actual` has everything in `wanted`. It may have more, such as the API's defaults.
pub fn covers(actual: &Value, wanted: &Value) -> bool {
    match (actual, wanted) {
        // The API server does not store empty lists and maps.
        (Value::Null, _) => is_empty(wanted),
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(name, field)| covers(&actual[name], field))
        }
        (Value::Array(actual), Value::Array(wanted)) => {
            actual.len() == wanted.len() && actual.iter().zip(wanted).all(|(a, w)| covers(a, w))
        }
        _ => actual == wanted,
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => false,
    }
}

/// Works from the inside out, so an object that holds only unset fields goes too.
fn remove_unset_fields(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_unset_fields),
        Value::Object(fields) => fields.retain(|_, field| {
            remove_unset_fields(field);
            let is_unset = is_empty(field) || *field == false;
            !is_unset
        }),
        _ => {}
    }
}
