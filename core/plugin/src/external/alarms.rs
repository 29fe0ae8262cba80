//! Picks out the lines in which a simulator or its program reports a failure, however much else is printed.

/// What Chisel, Verilator, C and the RISC-V front-end server say. It may begin in the middle of the program's line.
const SIMULATOR_SAYS: [&str; 5] = ["Assertion failed", "Assertion `", "*** FAILED ***", "%Error", "%Fatal"];
/// How the lines of Merlin's runtime begin.
const PROGRAM_SAYS: [&str; 2] = ["ERROR ", "TRAP "];

const MOST_LINES: usize = 6;
const LINE_BYTES: usize = 400;
/// What is kept of a long line, in case a mark straddles two reads.
const OVERLAP: usize = 32;

/// The failures on one output.
#[derive(Default)]
pub(super) struct Alarms {
    /// The simulator's first ones.
    pub simulator: Vec<String>,
    /// The program's last.
    pub program: Option<String>,
    line: Vec<u8>,
    /// Whether `line` has lost its beginning.
    is_cut: bool,
    follows_alarm: bool,
}

impl Alarms {
    pub fn hear(&mut self, text: &[u8]) {
        for piece in text.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend(piece);
            if piece.ends_with(b"\n") {
                self.end_line();
            } else if self.line.len() > LINE_BYTES {
                self.shorten_line();
            }
        }
    }

    pub fn end_line(&mut self) {
        if self.line.len() > LINE_BYTES {
            self.shorten_line();
        }
        let line = String::from_utf8_lossy(&self.line).trim_end().to_owned();
        // Chisel gives the assertion's place and condition on a line of their own.
        let is_place = self.follows_alarm && line.trim_start().starts_with("at ");
        self.follows_alarm = self.mark().is_some();
        if (self.follows_alarm || is_place) && self.simulator.len() < MOST_LINES {
            self.simulator.push(line);
        } else if self.is_the_programs() {
            self.program = Some(line);
        }
        self.line.clear();
        self.is_cut = false;
    }

    fn shorten_line(&mut self) {
        let start = match self.mark() {
            Some(start) => start,
            None if self.is_the_programs() => 0,
            None => self.line.len() - OVERLAP,
        };
        self.is_cut |= start > 0;
        self.line.drain(..start);
        self.line.truncate(LINE_BYTES);
    }

    fn mark(&self) -> Option<usize> {
        let begins_mark = |&at: &usize| SIMULATOR_SAYS.iter().any(|mark| self.line[at..].starts_with(mark.as_bytes()));
        (0..self.line.len()).find(begins_mark)
    }

    fn is_the_programs(&self) -> bool {
        !self.is_cut && PROGRAM_SAYS.iter().any(|mark| self.line.starts_with(mark.as_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn heard(text: &str, bytes_at_once: usize) -> Alarms {
        let mut alarms = Alarms::default();
        text.as_bytes().chunks(bytes_at_once).for_each(|piece| alarms.hear(piece));
        alarms.end_line();
        alarms
    }

    #[test]
    fn alarms_are_found_however_the_text_is_cut() {
        let values = " 12".repeat(1000);
        let text = format!("TRAP 2\r\nOUT y{values}Assertion failed\r\n    at A.scala:7\n  at home\n{values}\n%Fatal");
        for bytes_at_once in [1, 7, 399, 401, text.len()] {
            let alarms = heard(&text, bytes_at_once);
            assert!(alarms.simulator[0].ends_with("Assertion failed") && alarms.simulator[0].len() <= LINE_BYTES);
            assert_eq!(alarms.simulator[1..], ["    at A.scala:7", "%Fatal"]);
            assert_eq!(alarms.program.as_deref(), Some("TRAP 2"));
        }
    }

    #[test]
    fn warnings_are_no_alarms_and_a_flood_is_bounded() {
        let quiet = heard("%Warning: slow\nOUT ERROR 1 1 0\n*** PASSED ***\n", 5);
        assert_eq!((quiet.simulator, quiet.program), (Vec::new(), None));
        assert_eq!(heard(&"%Error: again\n".repeat(100), 64).simulator.len(), MOST_LINES);
    }
}
