//! Gets each frame to the terminal whole, in one write, and only if it changes something.

use std::cell::RefCell;
use std::io::{self, Write};
use std::rc::Rc;

use crossterm::queue;
use crossterm::style::{Color, SetForegroundColor};
use crossterm::terminal::{BeginSynchronizedUpdate, Clear, ClearType, EndSynchronizedUpdate};
use ratatui::backend::CrosstermBackend;
use ratatui::{Frame, Terminal};

#[derive(Clone, Default)]
struct Gathered(Rc<RefCell<Vec<u8>>>);

impl Write for Gathered {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Frames {
    terminal: Terminal<CrosstermBackend<Gathered>>,
    gathered: Gathered,
    last: Vec<u8>,
}

impl Frames {
    pub fn new() -> io::Result<Self> {
        let gathered = Gathered::default();
        Ok(Self { terminal: Terminal::new(CrosstermBackend::new(gathered.clone()))?, gathered, last: Vec::new() })
    }

    /// Makes the next frame draw everything, as after another program has had the screen.
    pub fn forget(&mut self) -> io::Result<()> {
        self.terminal.swap_buffers();
        queue!(self.gathered, Clear(ClearType::All))
    }

    /// `prefix` goes out with the frame.
    pub fn draw(&mut self, mut prefix: Vec<u8>, draw: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        self.terminal.draw(draw)?;
        let frame = self.gathered.0.take();
        let mut after_cells = Vec::new();
        queue!(after_cells, SetForegroundColor(Color::Reset))?;
        // No cell, and the cursor where it was.
        if prefix.is_empty() && frame.starts_with(&after_cells) && self.last.ends_with(&frame) {
            return Ok(());
        }
        queue!(prefix, BeginSynchronizedUpdate)?;
        prefix.extend(&frame);
        queue!(prefix, EndSynchronizedUpdate)?;
        self.last = frame;
        let mut stdout = io::stdout().lock();
        stdout.write_all(&prefix).and_then(|()| stdout.flush())
    }
}
