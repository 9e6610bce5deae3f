//! Puts an error into words.

/// An error and its causes on one line, for a condition, an Event or the log.
pub fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut line = String::new();
    for cause in anyhow::Chain::new(error).map(ToString::to_string) {
        if line.is_empty() {
            line = cause;
        } else if !line.contains(&cause) {
            // Many libraries' errors quote their cause as well as returning it.
            line = format!("{line}: {cause}");
        }
    }
    line
}
