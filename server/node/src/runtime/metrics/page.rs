//! Turns figures that were counted elsewhere into Prometheus's model of them.

use prometheus::proto::{self, Bucket, LabelPair, Metric, MetricFamily, MetricType};

use crate::logic::statistics::{BUCKET_BOUNDS_US, Histogram};

/// The labels of one series, and its value.
pub(super) type Series<T> = (Vec<(&'static str, String)>, T);

/// Names get the prefix `consort_`.
#[derive(Default)]
pub(super) struct Page(pub Vec<MetricFamily>);

impl Page {
    pub fn gauge(&mut self, name: &str, help: &str, value: u64) {
        self.gauges(name, help, [(Vec::new(), value)]);
    }

    pub fn counter(&mut self, name: &str, help: &str, value: u64) {
        self.counters(name, help, [(Vec::new(), value)]);
    }

    pub fn histogram(&mut self, name: &str, help: &str, value: Histogram) {
        self.histograms(name, help, [(Vec::new(), value)]);
    }

    pub fn gauges(&mut self, name: &str, help: &str, all: impl IntoIterator<Item = Series<u64>>) {
        self.add(name, help, MetricType::GAUGE, all, |metric, value| {
            let mut gauge = proto::Gauge::default();
            gauge.set_value(value as f64);
            metric.set_gauge(gauge);
        });
    }

    pub fn counters(&mut self, name: &str, help: &str, all: impl IntoIterator<Item = Series<u64>>) {
        self.add(name, help, MetricType::COUNTER, all, |metric, value| {
            let mut counter = proto::Counter::default();
            counter.set_value(value as f64);
            metric.set_counter(counter);
        });
    }

    pub fn histograms(
        &mut self,
        name: &str,
        help: &str,
        all: impl IntoIterator<Item = Series<Histogram>>,
    ) {
        self.add(name, help, MetricType::HISTOGRAM, all, |metric, times| {
            let mut so_far = 0;
            let buckets = BUCKET_BOUNDS_US.into_iter().zip(times.buckets).map(|(bound, count)| {
                so_far += count;
                let mut bucket = Bucket::default();
                bucket.set_upper_bound(seconds(bound));
                bucket.set_cumulative_count(so_far);
                bucket
            });
            let mut histogram = proto::Histogram::default();
            histogram.set_bucket(buckets.collect());
            histogram.set_sample_count(times.summary.count);
            histogram.set_sample_sum(seconds(times.summary.total_us));
            metric.set_histogram(histogram);
        });
    }

    fn add<T>(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        all: impl IntoIterator<Item = Series<T>>,
        set: impl Fn(&mut Metric, T),
    ) {
        let metrics = all.into_iter().map(|(labels, value)| {
            let mut metric = Metric::default();
            metric.set_label(labels.into_iter().map(label).collect());
            set(&mut metric, value);
            metric
        });
        let mut family = MetricFamily::default();
        family.set_name(format!("consort_{name}"));
        family.set_help(help.to_owned());
        family.set_field_type(kind);
        family.set_metric(metrics.collect());
        // The encoder refuses a family with no series.
        if !family.get_metric().is_empty() {
            self.0.push(family);
        }
    }
}

fn label((name, value): (&str, String)) -> LabelPair {
    let mut pair = LabelPair::default();
    pair.set_name(name.to_owned());
    pair.set_value(value);
    pair
}

fn seconds(micros: u64) -> f64 {
    micros as f64 / 1e6
}
