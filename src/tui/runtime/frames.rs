//! Gets each frame to the terminal whole, in one write, and only if it changes something.

use std::cell::RefCell;
use std::io::{self, Write};
use std::rc::Rc;

use crossterm::queue;
use crossterm::style::{Color, SetForegroundColor};
use crossterm::terminal::{BeginSynchronizedUpdate, Clear, ClearType, EndSynchronizedUpdate};
use ratatui::backend::CrosstermBackend;
use ratatui::{Frame, Terminal};

/// Collects what ratatui writes. Its backend owns one clone, and `Frames` reads another.
#[derive(Clone, Default)]
struct SharedBuffer(Rc<RefCell<Vec<u8>>>);

impl Write for SharedBuffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Frames {
    terminal: Terminal<CrosstermBackend<SharedBuffer>>,
    buffer: SharedBuffer,
    before_next: Vec<u8>,
    last_frame: Vec<u8>,
}

impl Frames {
    pub fn new() -> io::Result<Self> {
        let buffer = SharedBuffer::default();
        let terminal = Terminal::new(CrosstermBackend::new(buffer.clone()))?;
        Ok(Self { terminal, buffer, before_next: Vec::new(), last_frame: Vec::new() })
    }

    /// Escape sequences that go out ahead of the next frame, in the same write.
    pub fn before_next(&mut self) -> &mut Vec<u8> {
        &mut self.before_next
    }

    /// Makes the next frame draw everything, as it must after another program has had the screen.
    pub fn forget_screen(&mut self) -> io::Result<()> {
        self.terminal.swap_buffers();
        queue!(self.buffer, Clear(ClearType::All))
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        self.terminal.draw(draw)?;
        let frame = self.buffer.0.take();
        if self.before_next.is_empty() && self.changes_nothing(&frame)? {
            return Ok(());
        }
        let mut output = std::mem::take(&mut self.before_next);
        queue!(output, BeginSynchronizedUpdate)?;
        output.extend(&frame);
        queue!(output, EndSynchronizedUpdate)?;
        self.last_frame = frame;
        let mut stdout = io::stdout().lock();
        stdout.write_all(&output)?;
        stdout.flush()
    }

    /// Ratatui writes the changed cells, then resets the colours and places the cursor. A frame that starts with the
    /// reset has no cells, and if the last frame ended the same way, the cursor stays too.
    fn changes_nothing(&self, frame: &[u8]) -> io::Result<bool> {
        let mut reset = Vec::new();
        queue!(reset, SetForegroundColor(Color::Reset))?;
        Ok(frame.starts_with(&reset) && self.last_frame.ends_with(frame))
    }
}
