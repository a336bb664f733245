//! What every pane and overlay draws with: safe text, Markdown, colours and borders.

pub mod colours;
pub mod highlight;
pub mod look;
pub mod markdown;
pub mod picture;
pub mod scene;
pub mod text;
pub mod theme;
pub mod widgets;
