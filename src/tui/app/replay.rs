//! Keys that were taken for a paste, and the way to take that back.

use crossterm::event::KeyEvent;

use super::compositor::Compositor;
use crate::journal::State;
use crate::tui::input::action::Action;
use crate::tui::input::burst::{Keyboard, text_of};
use crate::tui::input::keymap::{Keymap, Scope};
use crate::tui::input::text_box::TextBox;
use crate::tui::panes::focus::Focus;

pub struct Replay {
    keys: Vec<KeyEvent>,
    /// Tells the user what happened, and how to go on.
    hint: String,
    /// The screen before the paste.
    scopes: Vec<Scope>,
    focus: Focus,
    overlay_depth: usize,
    text_box: TextBox,
}

impl Replay {
    /// Pastes the text of `keys`. `None` if that closed something, which cannot be taken back.
    pub fn paste(keys: Vec<KeyEvent>, compositor: &mut Compositor, state: &State) -> Option<Self> {
        let text = text_of(&keys);
        let scopes = compositor.scopes(state);
        let hint = if scopes.contains(&Scope::Typing) && text == "\r" {
            "Enter came with the text, as it does in a paste. Press it again to go on.".to_owned()
        } else {
            let key = compositor.keymap().name(&[Scope::Typing, Scope::Anywhere], Action::ReplayKeys);
            format!("Keys that come together are taken for a paste. Press {key} if you typed them.")
        };
        let is_reversible = !compositor.paste_would_close_something();
        let focus = compositor.panes().focus();
        let overlay_depth = compositor.overlays().depth();
        let text_box = compositor.paste_target().clone();
        compositor.paste(&text);
        is_reversible.then_some(Self { keys, hint, scopes, focus, overlay_depth, text_box })
    }

    pub fn hint(&self) -> &str {
        &self.hint
    }

    /// Adds a key from someone who typed on before they saw the paste. `None` if the whole no longer reads as keys.
    pub fn followed_by(mut self, key: KeyEvent, keymap: &Keymap) -> Option<Self> {
        self.keys.push(key);
        Keyboard::new(keymap, self.scopes.clone(), None).could_be_keys(&self.keys).then_some(self)
    }

    /// Takes the paste back, and returns its keys. `None` if an overlay has opened or closed since.
    pub fn undo_paste(self, compositor: &mut Compositor) -> Option<Vec<KeyEvent>> {
        if compositor.overlays().depth() != self.overlay_depth {
            return None;
        }
        *compositor.paste_target() = self.text_box;
        compositor.panes_mut().set_focus(self.focus);
        Some(self.keys)
    }
}
