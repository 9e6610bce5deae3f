//! Works on the directories of a member that is not running: seeding them for a new ensemble, and
//! setting aside what they hold.

mod seed;
mod set_aside;

pub use self::seed::{Directories, Seed, SeedError, Survivor};
pub use self::set_aside::SetAsideError;
