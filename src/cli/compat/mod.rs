//! DevIt's, OpenDev's and Dext's commands, variables, settings and journals, translated into Galley's own.

pub mod devit_journal;
mod names;
mod settings;

pub use names::{Identity, link_names, translate_arguments, translate_variables};
pub use settings::other_tools;
