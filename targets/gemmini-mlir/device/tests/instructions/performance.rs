//! The performance counters.

use crate::support::*;
use merlin_sim::Coprocessor;

const RESET: u64 = 1;
const END_SNAPSHOT: u64 = 1 << 1;
const SNAPSHOT: u64 = 1 << 2;
const FOLLOW_BYTES_READ: u64 = 1 << 31 | 4 << 12 | 1 << 3;
const FOLLOW_BYTES_WRITTEN: u64 = 1 << 31 | 5 << 12 | 1 << 3;

#[test]
fn counters_follow_freeze_and_reset() {
    let access = |counter: u64, options| (126, counter << 4 | options, 0);
    let load = mvin(0, tile(0, 1, 5));
    let steps = [
        (load, 0),
        (access(7, FOLLOW_BYTES_READ), 0),
        (access(2, FOLLOW_BYTES_WRITTEN), 0),
        (mvout(tile(0, 1, 3)), 0),
        (access(2, 0), 3),
        (access(7, SNAPSHOT), 5),
        (load, 0),
        (access(7, END_SNAPSHOT), 5),
        (access(7, RESET), 10),
        (load, 0),
        (access(7, 0), 5),
        (access(2, 0), 0),
    ];
    let (mut device, mut memory) = run(16, &[], &[]).unwrap();
    let results = steps.map(|(encoded, _)| device.execute(command(encoded), &mut memory, None).unwrap().result);
    assert_eq!(results, steps.map(|(_, result)| result));
}
