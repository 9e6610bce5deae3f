//! What the scenarios are written with.

mod applications;
mod cluster;
mod command;
mod ensemble;
pub mod lab;
mod namespace;
pub mod operator;
mod pod;
mod s3;
mod wait;
mod writers;

pub use applications::{Curator, Flink, JAVA, classpath};
pub use cluster::Cluster;
pub use command::{ROOT, command, output, refused};
pub use ensemble::Ensemble;
pub use namespace::Namespace;
pub use pod::{Pod, metric};
pub use s3::S3;
pub use wait::{eventually, throughout};
pub use writers::{PERSISTENT, Writers, connect};
