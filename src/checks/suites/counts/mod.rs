//! Reads counts and failing names out of a test run's output, as it streams by.

mod cases;
mod formats;
mod printed;

use bstr::ByteSlice;

use formats::Formats;
pub use formats::{MAX_NAMES, TestCounts};
pub use printed::PrintedResults;

/// No line that holds a count or a name is longer.
const MAX_LINE_BYTES: usize = 1024;
const ESCAPE: u8 = 0x1b;

#[derive(Default)]
pub struct TestOutputReader {
    line: Vec<u8>,
    formats: Formats,
    cases: cases::Cases,
}

impl TestOutputReader {
    /// Takes the next piece of output, which may end anywhere.
    pub fn push(&mut self, mut bytes: &[u8]) {
        while let Some(end) = bytes.find_byteset(b"\r\n") {
            self.extend_line(&bytes[..end]);
            self.end_line();
            bytes = &bytes[end + 1..];
        }
        self.extend_line(bytes);
    }

    /// Call this once the output has ended.
    pub fn finish(mut self) -> PrintedResults {
        self.end_line();
        let pytest_failures = self.formats.take_pytest_failures();
        PrintedResults::new(self.formats.finish(), self.cases.finish(), pytest_failures)
    }

    fn extend_line(&mut self, bytes: &[u8]) {
        self.line.extend_from_slice(&bytes[..bytes.len().min(MAX_LINE_BYTES - self.line.len())]);
    }

    fn end_line(&mut self) {
        if self.line.contains(&ESCAPE) {
            self.line = anstream::adapter::strip_bytes(&self.line).into_vec();
        }
        if !self.line.is_empty() {
            let line = String::from_utf8_lossy(&self.line);
            self.formats.read(line.trim_end());
            self.cases.read(line.trim_end());
        }
        self.line.clear();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// What each real program printed for two passing tests, a failing one and a skipped one.
    const SAMPLES: [(&str, &str); 11] = [
        (include_str!("samples/cargo.txt"), "rounds"),
        (include_str!("samples/nextest.txt"), "cart rounds"),
        (include_str!("samples/pytest.txt"), "test_cart.py::Cart::test_rounds"),
        (include_str!("samples/unittest.txt"), "test_rounds (test_cart.Cart.test_rounds)"),
        (include_str!("samples/jest.txt"), "cart › rounds"),
        (include_str!("samples/vitest.txt"), "cart.test.js > cart > rounds"),
        (include_str!("samples/mocha.txt"), "rounds"),
        (include_str!("samples/node.txt"), "rounds"),
        (include_str!("samples/node-tap.txt"), "rounds"),
        (include_str!("samples/go.txt"), "TestRounds"),
        (include_str!("samples/ctest.txt"), "rounds"),
    ];

    fn read(output: &str, piece: usize) -> Option<TestCounts> {
        let mut reader = TestOutputReader::default();
        for piece in output.as_bytes().chunks(piece) {
            reader.push(piece);
        }
        reader.finish().counts().cloned()
    }

    #[test]
    fn each_test_is_a_case_where_the_runner_lists_them() {
        use crate::checks::junit::Verdict::*;
        let verbose = "test_adds (t.Cart.test_adds) ... ok\ntest_empty (t.Cart) ... ok\ntest_later (t.Cart) ... skipped 'x'\ntest_rounds (t.Cart) ... FAIL\n";
        for sample in [0, 6, 7, 8, 9, 10].map(|at| SAMPLES[at].0).into_iter().chain([verbose]) {
            let mut reader = TestOutputReader::default();
            reader.push(sample.as_bytes());
            let mut cases = reader.finish().into_cases();
            cases.sort_by_key(|case| case.name.to_lowercase());
            assert_eq!(
                cases.iter().map(|case| case.verdict).collect::<Vec<_>>(),
                [Passed, Passed, Skipped, Failed],
                "{sample}\n{cases:?}"
            );
        }
    }

    fn counts(failing: &str) -> Option<TestCounts> {
        Some(TestCounts { passed: 2, failed: 1, skipped: 1, failing: vec![failing.to_owned()] })
    }

    #[test]
    fn each_runner_is_read_however_its_output_is_split_or_coloured() {
        for (sample, failing) in SAMPLES {
            assert_eq!(read(sample, 4096), counts(failing), "{sample}");
            let coloured = sample.replace(' ', "\x1b[1;31m \x1b[0m").replace('\n', "\r\n");
            assert_eq!(read(&coloured, 1), counts(failing), "{sample}");
        }
    }

    #[test]
    fn plain_tap_is_counted_by_its_points() {
        assert_eq!(read("1..4\nok 1 a\nok 2 - b\nnot ok 3 - c\nnot ok 4 d # TODO", 7), counts("c"));
    }

    #[test]
    fn mavens_totals_and_runs_of_nothing_are_counted() {
        let maven = "[ERROR] Tests run: 4, Failures: 1, Errors: 0, Skipped: 1, Time elapsed: 0.1 s\n\
            [ERROR] Tests run: 4, Failures: 1, Errors: 0, Skipped: 1\n";
        assert_eq!(read(maven, 9), Some(TestCounts { passed: 2, failed: 1, skipped: 1, failing: Vec::new() }));
        for nothing in ["No tests found, exiting with code 0", "Test project /a\nNo tests were found!!!"] {
            assert_eq!(read(nothing, 9), Some(TestCounts::default()), "{nothing}");
        }
    }

    #[test]
    fn other_output_has_no_counts() {
        assert_eq!(read("ok\nerror: 3 errors\nok  \tcart\t0.1s\nCopied 3 files in 2s\n", 9), None);
    }

    #[test]
    fn names_are_bounded_but_counts_are_not() {
        let output: String = (0..5000).map(|number| format!("--- FAIL: Test{number} (0.00s)\n")).collect();
        let counts = read(&output, 4096).unwrap();
        assert_eq!((counts.failed, counts.failing.len()), (5000, formats::MAX_NAMES));
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn damaged_output_reads_the_same_in_any_pieces(sample in 0..11usize, noise in ".{0,8}", piece in 1..99usize) {
            let output = SAMPLES[sample].0.replace('1', &u64::MAX.to_string()).replace(':', &noise).repeat(2);
            prop_assert_eq!(read(&output, piece), read(&output, 1 << 20));
        }
    }
}
